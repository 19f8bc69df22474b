//! Turns whatever hooks made of a request's messages into a history that every provider accepts.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::types::{Message, Reply, ToolResult};

/// What stands in where a provider needs a message and the hooks left none.
const LEFT_OUT: &str = "[left out]";
const GO_ON: &str = "Go on.";

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    User,
    Assistant,
    Tool,
}

/// A message as a hook gives it back.
#[derive(Debug, Clone, Deserialize)]
pub struct EditedMessage {
    role: Role,
    pub text: String,
    /// Its place in the stored history, if it came from there. Calls, images and reasoning are taken from that.
    index: Option<usize>,
}

/// A message as a hook sees it.
pub fn message_for_hooks(index: usize, message: &Message) -> Value {
    match message {
        Message::User { text, .. } => json!({ "index": index, "role": "user", "text": text }),
        Message::Assistant(Reply { text, calls, .. }) => {
            let calls: Vec<_> =
                calls.iter().map(|it| json!({ "id": it.id, "tool": it.name, "args": it.args })).collect();
            json!({ "index": index, "role": "assistant", "text": text, "calls": calls })
        }
        Message::Tool(ToolResult { id, name, text, is_error, .. }) => {
            json!({ "index": index, "role": "tool", "text": text, "id": id, "tool": name, "is_error": is_error })
        }
    }
}

/// It starts with the user, does not end with the model, has no empty message, and each call is followed by its result.
pub fn repair(edited: Vec<EditedMessage>, stored: &[Message]) -> Vec<Message> {
    let (mut others, mut results) = (Vec::new(), HashMap::new());
    for EditedMessage { role, text, index } in edited {
        match (role, index.and_then(|index| stored.get(index))) {
            (Role::Tool, Some(Message::Tool(result))) => {
                let text = if text.trim().is_empty() && text != result.text { LEFT_OUT.into() } else { text };
                let images = if text == result.text { result.images.clone() } else { Vec::new() };
                results.insert(&result.id, ToolResult { text, images, ..result.clone() });
            }
            (Role::User, Some(Message::User { images, .. })) => {
                others.push(Message::User { text, images: images.clone() })
            }
            (Role::Assistant, Some(Message::Assistant(reply))) if reply.text == text => {
                others.push(Message::Assistant(reply.clone()));
            }
            // The provider's signed parts vouch for the old text.
            (Role::Assistant, Some(Message::Assistant(reply))) => {
                others.push(Message::Assistant(Reply { text, native: Value::Null, ..reply.clone() }));
            }
            (Role::Assistant, _) => others.push(Message::Assistant(Reply::answer(text))),
            (Role::User | Role::Tool, _) => others.push(Message::user(text)),
        }
    }

    let (mut history, mut called) = (Vec::new(), HashSet::new());
    for message in others {
        match message {
            Message::Assistant(mut reply) => {
                if !reply.calls.iter().all(|call| called.insert(call.id.clone())) {
                    reply = Reply::answer(reply.text);
                }
                if reply.calls.is_empty() && reply.text.trim().is_empty() {
                    continue;
                }
                let answers = reply.calls.iter().map(|call| {
                    let missing =
                        || ToolResult { text: LEFT_OUT.into(), is_error: false, ..ToolResult::error(call, "") };
                    Message::Tool(results.remove(&call.id).unwrap_or_else(missing))
                });
                let answers: Vec<Message> = answers.collect();
                history.push(Message::Assistant(reply));
                history.extend(answers);
            }
            Message::User { ref text, ref images } if text.trim().is_empty() && images.is_empty() => {}
            message => history.push(message),
        }
    }
    if !matches!(history.first(), Some(Message::User { .. })) {
        history.insert(0, Message::user(LEFT_OUT));
    }
    if matches!(history.last(), Some(Message::Assistant(_))) {
        history.push(Message::user(GO_ON));
    }
    history
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::types::ToolCall;

    fn stored() -> Vec<Message> {
        let mut messages = Vec::new();
        for turn in 0..3 {
            let calls: Vec<_> =
                (0..=turn).map(|at| ToolCall { id: format!("c{turn}{at}"), ..ToolCall::default() }).collect();
            messages.extend([Message::user("ask"), Message::Assistant(Reply::calling(calls.clone()))]);
            messages.extend(calls.iter().map(|call| Message::Tool(ToolResult::error(call, "result"))));
            messages.push(Message::Assistant(Reply::answer("answer")));
        }
        messages.push(Message::user("again"));
        messages
    }

    fn untouched(stored: &[Message]) -> Vec<EditedMessage> {
        let seen = stored.iter().enumerate().map(|(index, message)| message_for_hooks(index, message));
        seen.map(|message| serde_json::from_value(message).unwrap()).collect()
    }

    #[test]
    fn messages_that_come_back_unchanged_are_the_stored_ones() {
        assert_eq!(repair(untouched(&stored()), &stored()), stored());
    }

    #[test]
    fn any_edits_give_a_valid_history() {
        for seed in 0..5000 {
            let (mut random, stored) = (fastrand::Rng::with_seed(seed), stored());
            let mut edited = untouched(&stored);
            for _ in 0..random.usize(..40) {
                let (Some(at), Some(other)) = (random.choice(0..edited.len()), random.choice(0..edited.len())) else {
                    break;
                };
                match random.u32(..8) {
                    0..3 => drop(edited.remove(at)),
                    3 => edited.swap(at, other),
                    4 => edited.insert(other, edited[at].clone()),
                    5 => edited[at].text = ["", " ", "new"][random.usize(..3)].into(),
                    6 => edited[at].role = [Role::User, Role::Assistant, Role::Tool][random.usize(..3)],
                    _ => edited[at].index = random.bool().then(|| random.usize(..30)),
                }
            }
            let history = repair(edited, &stored);
            assert!(matches!(history.first(), Some(Message::User { .. })), "seed {seed}");
            assert!(!matches!(history.last(), Some(Message::Assistant(_))), "seed {seed}");
            let (mut owed, mut seen) = (VecDeque::new(), HashSet::new());
            for message in &history {
                let calls = if let Message::Assistant(reply) = message { &reply.calls[..] } else { &[] };
                assert!(!message.text().trim().is_empty() || !calls.is_empty(), "seed {seed}");
                match message {
                    Message::Tool(result) => assert_eq!(owed.pop_front(), Some(&result.id), "seed {seed}"),
                    _ => assert!(owed.is_empty(), "seed {seed}"),
                }
                assert!(calls.iter().all(|call| seen.insert(&call.id)), "seed {seed}");
                owed.extend(calls.iter().map(|call| &call.id));
            }
            assert!(owed.is_empty(), "seed {seed}");
        }
    }
}

//! The messages that a model is sent, as the result of applying records in order.
//!
//! Whatever records it is given, each call in it has exactly one result, so it can always be sent.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use super::transcript::Record;
use crate::types::text::{random_id, shorten, wire_safe};
use crate::types::{Memory, Message, Reply, ToolCall, ToolResult};

/// Close enough for deciding when to summarise.
pub const BYTES_A_TOKEN: usize = 4;

#[derive(Default, Clone)]
pub struct History {
    /// Shared with a hook while it runs, so that one that never looks at them costs no copy.
    pub messages: Arc<Vec<Message>>,
    /// Who took the last turn.
    pub agent: Option<String>,
    /// The model of the last turn.
    pub model: Option<String>,
    /// The date in the system prompt. It stays, so that providers' caches survive midnight.
    pub first_date: Option<String>,
    /// The mode in the system prompt, which stays for the same reason.
    pub first_mode: Option<String>,
    pub cache_key: String,
    /// The model's encoding of `messages`. It is replaced when they change other than at the end.
    pub encoded: Memory,
    turns: Vec<Turn>,
    unanswered: VecDeque<ToolCall>,
    call_ids: HashSet<String>,
    /// Replies before this one measured a history that has since been summarised.
    measured_from: usize,
    /// As it was before the last rewind.
    before_rewind: Option<Box<History>>,
}

/// What it takes to put the history back as it was before a turn.
#[derive(Default, Clone)]
struct Turn {
    start: usize,
    prompt: Option<String>,
    date: Option<String>,
    summarised: Vec<Vec<Message>>,
}

impl History {
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Message(Message::Tool(result)) => {
                if let Some(at) = self.unanswered.iter().position(|call| call.id == result.id) {
                    self.give_up_on(at);
                    self.unanswered.pop_front();
                    Arc::make_mut(&mut self.messages).push(Message::Tool(result));
                }
            }
            Record::Message(message) => {
                self.settle();
                if let Message::Assistant(reply) = &message {
                    self.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
                    self.unanswered.extend(reply.calls.iter().cloned());
                } else if let Some(turn) = self.turns.last_mut() {
                    turn.prompt.get_or_insert_with(|| message.text().to_owned());
                }
                Arc::make_mut(&mut self.messages).push(message);
            }
            Record::Turn { agent, model, date, prompt, mode, .. } => {
                self.settle();
                self.before_rewind = None;
                (self.agent, self.model) = (Some(agent), Some(model));
                self.first_date = self.first_date.take().or(date.clone());
                self.first_mode = self.first_mode.take().or(mode);
                self.turns.push(Turn { start: self.messages.len(), prompt, date, ..Turn::default() });
            }
            Record::Summary { text, replaces } => {
                self.settle();
                let is_boundary = |at: &usize| !matches!(self.messages.get(*at), Some(Message::Tool(_)));
                let end = (replaces.min(self.messages.len())..).find(is_boundary).unwrap_or_default();
                let summarised = Arc::make_mut(&mut self.messages).splice(..end, [Message::user(text)]).collect();
                self.turns.last_mut().into_iter().zip([summarised]).for_each(|(turn, old)| turn.summarised.push(old));
                self.measured_from = self.messages.len();
                self.encoded = Memory::default();
            }
            Record::Undo {} => {
                self.before_rewind = None;
                self.drop_last_turn();
            }
            Record::Rewind { turns, .. } => {
                self.settle();
                self.before_rewind = Some(Box::new(self.forked()));
                (0..turns.min(self.turns.len())).for_each(|_| self.drop_last_turn());
            }
            Record::Redo {} => {
                if let Some(before) = self.before_rewind.take() {
                    *self = Self { cache_key: std::mem::take(&mut self.cache_key), ..before.forked() };
                }
            }
            _ => {}
        }
    }

    fn drop_last_turn(&mut self) {
        let Some(turn) = self.turns.pop() else { return };
        self.unanswered.clear();
        for old in turn.summarised.into_iter().rev() {
            Arc::make_mut(&mut self.messages).splice(..1, old);
        }
        Arc::make_mut(&mut self.messages).truncate(turn.start);
        self.encoded = Memory::default();
        self.measured_from = self.measured_from.min(turn.start);
    }

    /// A copy that may grow differently.
    pub fn forked(&self) -> Self {
        Self { encoded: Memory::default(), ..self.clone() }
    }

    /// The model's last reply if it has not been acted on in full, with the calls that have no result.
    pub fn open_reply(&self) -> Option<Reply> {
        match self.messages.last()? {
            _ if !self.unanswered.is_empty() => Some(Reply::calling(self.unanswered.iter().cloned())),
            Message::Assistant(reply) => Some(reply.clone()),
            _ => None,
        }
    }

    /// Gives an error result to each call that a crash left without one.
    pub fn settle(&mut self) {
        self.give_up_on(self.unanswered.len());
    }

    fn give_up_on(&mut self, count: usize) {
        let lost = |call| Message::Tool(ToolResult::error(&call, "interrupted; it may or may not have run"));
        Arc::make_mut(&mut self.messages).extend(self.unanswered.drain(..count).map(lost));
    }

    /// Gives each call of a new reply an id and a name that every provider will accept back.
    pub fn make_sendable(&mut self, reply: &mut Reply) {
        for call in &mut reply.calls {
            if call.id.is_empty() || !self.call_ids.insert(call.id.clone()) {
                call.id = format!("call_{}", random_id());
            }
            call.name = if call.name.is_empty() { "unnamed".into() } else { wire_safe(&shorten(&call.name, 64)) };
            call.name.truncate(64);
        }
    }

    /// The prompt of each turn that can be taken back.
    pub fn prompts(&self) -> impl ExactSizeIterator<Item = &str> {
        self.turns.iter().map(|turn| turn.prompt.as_deref().unwrap_or_default())
    }

    /// The date that the model was last told.
    pub fn last_date(&self) -> Option<&str> {
        self.turns.last().and_then(|turn| turn.date.as_deref()).or(self.first_date.as_deref())
    }

    /// The size of the next request: what the provider last measured, and a guess for what came since.
    pub fn tokens(&self) -> u64 {
        let mut guessed = 0;
        for (at, message) in self.messages.iter().enumerate().rev() {
            match message {
                Message::Assistant(reply) if at >= self.measured_from && reply.usage.input_tokens > 0 => {
                    return reply.usage.total().saturating_add(guessed);
                }
                _ => guessed += guess_tokens(message),
            }
        }
        guessed
    }

    /// How many of the oldest messages to summarise so that about `keep` tokens stay. A call stays with its results.
    pub fn oldest_beyond(&self, keep: u64) -> usize {
        let fresh_prompt = matches!(self.messages.last(), Some(Message::User { .. }));
        let (mut cut, mut kept) = (self.messages.len() - usize::from(fresh_prompt), 0);
        for (at, message) in self.messages.iter().enumerate().rev() {
            kept += guess_tokens(message);
            if kept > keep || at < 2 {
                break;
            }
            if !matches!(message, Message::Tool(_)) {
                cut = at;
            }
        }
        cut
    }
}

fn guess_tokens(message: &Message) -> u64 {
    let calls = match message {
        Message::Assistant(reply) => {
            reply.calls.iter().flat_map(|call| call.args.values()).map(|it| it.as_str().map_or(8, str::len)).sum()
        }
        _ => 0,
    };
    ((message.text().len() + calls) / BYTES_A_TOKEN) as u64 + 4
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Usage;

    fn any_record(random: &mut fastrand::Rng, calls_made: &mut usize) -> Record {
        let call = |number: usize| ToolCall { id: format!("c{number}"), ..ToolCall::default() };
        match random.u32(..12) {
            10 => Record::Rewind { turns: random.usize(..3), files_of: None, keeps_files: false, changes: Vec::new() },
            11 => Record::Redo {},
            0 => Record::Turn { agent: "main".into(), model: "m".into(), date: None, prompt: None, mode: None },
            1 => Record::Message(Message::user("hello")),
            2 => Record::Summary { text: "summary".into(), replaces: random.usize(..12) },
            3 => Record::Undo {},
            4 | 5 => {
                let first = std::mem::replace(calls_made, *calls_made + random.usize(..4));
                Record::Message(Message::Assistant(Reply::calling((first..*calls_made).map(call))))
            }
            _ => Record::Message(Message::Tool(ToolResult::error(
                &call(calls_made.saturating_sub(random.usize(..4))),
                "x",
            ))),
        }
    }

    #[test]
    fn after_any_records_each_call_is_followed_by_exactly_its_result() {
        for seed in 0..3000 {
            let (mut random, mut history, mut calls_made) = (fastrand::Rng::with_seed(seed), History::default(), 0);
            (0..30).for_each(|_| history.apply(any_record(&mut random, &mut calls_made)));
            history.settle();
            let mut owed: VecDeque<&str> = VecDeque::new();
            for message in history.messages.iter() {
                match message {
                    Message::Tool(result) => assert_eq!(owed.pop_front(), Some(&*result.id), "seed {seed}"),
                    _ => assert!(owed.is_empty(), "seed {seed}"),
                }
                if let Message::Assistant(reply) = message {
                    owed.extend(reply.calls.iter().map(|call| &*call.id));
                }
            }
            assert!(owed.is_empty(), "seed {seed}");
        }
    }

    #[test]
    fn an_absurd_stored_count_of_tokens_does_not_overflow() {
        let usage = Usage { input_tokens: u64::MAX, ..Usage::default() };
        let mut history = History::default();
        history.apply(Record::Message(Message::Assistant(Reply { usage, ..Reply::default() })));
        history.apply(Record::Message(Message::user("hello")));
        assert_eq!(history.tokens(), u64::MAX);
    }
}

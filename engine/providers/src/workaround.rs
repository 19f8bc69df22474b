//! Finds what to change in a request that a provider has refused.
//!
//! A history is sent again at every step, so one refused part would otherwise end its conversation. The reply that a
//! change brings records it, and later requests change the same, also after a resume.

use std::sync::Arc;

use rhagent_config::providers::Quirk;
use rhagent_core::{Contract, Message, Reply};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::{PHRASES, Refusal};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Workaround {
    /// Leave out the reasoning and signatures so far.
    Reasoning,
    /// Leave out the images that the model has already seen.
    OlderImages,
    /// Leave out all images so far.
    Images,
    /// Leave the limit on output to the provider.
    OutputLimit,
    StrictTurns,
    /// Go by a quirk that the provider turns out to have.
    Quirk(Quirk),
    /// Leave out the field at this JSON pointer.
    Field(String),
    /// Leave out the tool of this name.
    Tool(String),
}

impl std::fmt::Display for Workaround {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Reasoning => write!(f, "without earlier reasoning"),
            Self::OlderImages => write!(f, "without older images"),
            Self::Images => write!(f, "without images"),
            Self::OutputLimit => write!(f, "with the provider's own limit on output"),
            Self::StrictTurns => write!(f, "with short ids and turns that alternate"),
            Self::Quirk(quirk) => write!(f, "with the quirk {}", json!(quirk)),
            Self::Field(pointer) => write!(f, "without `{}`", pointer.trim_start_matches('/').replace('/', ".")),
            Self::Tool(name) => write!(f, "without the tool `{name}`"),
        }
    }
}

/// The changes in force for one request.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Changes {
    /// The first message whose reasoning is sent.
    pub reasoning_from: usize,
    /// The first message whose images are sent.
    pub images_from: usize,
    others: Vec<Workaround>,
}

/// What a refused request held.
pub struct Sent<'a> {
    pub messages: &'a [Message],
    pub tools: &'a [Arc<Contract>],
    pub options: &'a Value,
    /// Its limit on output was our choice, and not the user's.
    pub has_own_limit: bool,
}

impl Changes {
    /// Those that earlier replies of `model` have recorded.
    pub fn recorded(messages: &[Message], model: &str) -> Self {
        let mut changes = Self::default();
        for (at, message) in messages.iter().enumerate() {
            let Message::Assistant(Reply { workarounds: Some(recorded), .. }) = message else { continue };
            let known = recorded.changes.iter().filter_map(|it| Workaround::deserialize(it).ok());
            known.filter(|_| recorded.model == model).for_each(|it| changes.add(it, &messages[..at]));
        }
        changes
    }

    /// `messages` are those of the request that needed it.
    pub fn add(&mut self, workaround: Workaround, messages: &[Message]) {
        match workaround {
            Workaround::Reasoning => self.reasoning_from = messages.len(),
            Workaround::OlderImages => self.images_from = last_reply(messages),
            Workaround::Images => self.images_from = messages.len(),
            other => self.others.push(other),
        }
    }

    pub fn has(&self, workaround: &Workaround) -> bool {
        self.others.contains(workaround)
    }

    /// The `known` quirks, and those that were found out.
    pub fn quirks(&self, known: &[Quirk]) -> Vec<Quirk> {
        let found = PHRASES.quirks.keys().filter(|quirk| self.has(&Workaround::Quirk(**quirk)));
        known.iter().chain(found).copied().collect()
    }

    pub fn leaves_out_tools(&self) -> bool {
        self.others.iter().any(|it| matches!(it, Workaround::Tool(_)))
    }

    pub fn remove_fields(&self, options: &mut Value) {
        for workaround in &self.others {
            if let Workaround::Field(pointer) = workaround
                && let Some((parent, key)) = pointer.rsplit_once('/')
                && let Some(Value::Object(fields)) = options.pointer_mut(parent)
            {
                fields.shift_remove(key);
            }
        }
    }

    /// A further change that may get past `refusal`. None is made twice, so they come to an end.
    pub fn next(&self, refusal: &Refusal, sent: &Sent) -> Option<Workaround> {
        if sent.has_own_limit && refusal.exceeds_the_rate_alone() {
            // The limit on output counts toward the tokens of a minute.
            return Some(Workaround::OutputLimit);
        }
        // Local servers answer 500 to what their template or model cannot take.
        let is_of_the_request = matches!(refusal.status, 400 | 404 | 415 | 422)
            || (refusal.status == 500 && refusal.mentions(&["image input", "roles must alternate"]));
        if !is_of_the_request {
            return None;
        }
        if let Some(tool) = refused_tool(refusal, sent.tools) {
            // A server that objects to the very first tool is likely to object to all, and that must be an error.
            return (tool != sent.tools[0].model_name()).then_some(Workaround::Tool(tool));
        }
        let mut untried = PHRASES.quirks.iter().filter(|(quirk, _)| !self.has(&Workaround::Quirk(**quirk)));
        if let Some((quirk, _)) = untried.find(|(_, words)| refusal.mentions(words)) {
            return Some(Workaround::Quirk(*quirk));
        }
        let mut sent_fields =
            PHRASES.optional_fields.iter().filter(|(pointer, _)| sent.options.pointer(pointer).is_some());
        if let Some((pointer, _)) = sent_fields.find(|(_, words)| refusal.mentions(words)) {
            return Some(Workaround::Field(pointer.into()));
        }
        let (messages, newest) = (sent.messages, last_reply(sent.messages).max(self.images_from));
        let has_images = |from: usize, to: usize| messages[from..to].iter().any(|it| !it.images().is_empty());
        let has_replies = messages[self.reasoning_from..].iter().any(|it| matches!(it, Message::Assistant(_)));
        let candidates = [
            (Workaround::Reasoning, &PHRASES.reasoning, has_replies),
            (Workaround::StrictTurns, &PHRASES.turns, !self.has(&Workaround::StrictTurns)),
            (Workaround::OutputLimit, &PHRASES.output_limit, sent.has_own_limit),
            (Workaround::OlderImages, &PHRASES.images, has_images(self.images_from, newest)),
            (Workaround::Images, &PHRASES.images, has_images(newest, messages.len())),
        ];
        let named = candidates.into_iter().find(|(_, words, applies)| *applies && refusal.mentions(words));
        // Gateways refuse documents without saying so, and a document's text is sent too.
        let has_document = messages[self.images_from..].iter().flat_map(Message::images).any(|it| it.is_document());
        named.map(|(it, ..)| it).or(has_document.then_some(Workaround::Images))
    }
}

/// Notes on `reply` the changes that its request was the first to need.
pub fn record(reply: &mut Reply, model: &str, workarounds: &[Workaround]) {
    if !workarounds.is_empty() {
        let recorded = reply.workarounds.get_or_insert_default();
        (recorded.model, recorded.changes) = (model.into(), workarounds.iter().map(|it| json!(it)).collect());
    }
}

fn last_reply(messages: &[Message]) -> usize {
    messages.iter().rposition(|it| matches!(it, Message::Assistant(_))).unwrap_or(0)
}

/// The tool whose schema a provider objects to. OpenAI gives its name, and Anthropic and Gemini its place.
fn refused_tool(refusal: &Refusal, tools: &[Arc<Contract>]) -> Option<String> {
    if !refusal.mentions(&["schema", ".parameters"]) {
        return None;
    }
    let names = || tools.iter().map(|tool| tool.model_name());
    let named = names().find(|name| refusal.evidence.contains(&format!("function '{}'", name.to_lowercase())));
    named.or_else(|| {
        let marks = ["function_declarations[", "tools.", "tools["];
        let (_, after) = marks.into_iter().find_map(|mark| refusal.evidence.split_once(mark))?;
        names().nth(after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?)
    })
}

//! A reply while it arrives, and what the decoders of all protocols share.

use rhagent_core::{Arguments, Delta, Reply};
use serde_json::Value;

use crate::progress::{Progress, Report};
use crate::think_tags::{ThinkTags, after_unopened_tag};

/// How a provider says that a reply ended. Most hold the provider's own word for it.
#[derive(Debug, Clone, PartialEq)]
pub enum Finish {
    Whole,
    /// It reached a limit on tokens, which may be the window.
    Length,
    /// It filled the window.
    Window,
    /// A filter stopped the answer.
    Filtered(String),
    /// The model or its provider will not answer.
    Refused(String),
    /// The provider could not read a call that the model made.
    BadCall(String),
    /// The provider had a fault.
    Failed(String),
    /// The rest comes from another request, with this token.
    Continued(String),
    Unknown(String),
}

/// Assembles a reply from one protocol's events. It must accept any JSON without panicking.
pub trait Decoder: Send {
    fn event(&mut self, event: &Value, incoming: &mut Incoming);
    /// The stream has said `[DONE]`.
    fn done(&mut self, _incoming: &mut Incoming) {}
    fn finish(&mut self, incoming: &mut Incoming);
}

pub struct Incoming<'a> {
    pub reply: Reply,
    /// It is `None` until the provider has said how the reply ends.
    pub finish: Option<Finish>,
    tags: ThinkTags,
    report: Report<'a>,
}

impl<'a> Incoming<'a> {
    pub fn new(report: Report<'a>) -> Self {
        Self { reply: Reply::default(), finish: None, tags: ThinkTags::default(), report }
    }

    pub fn text(&mut self, piece: &Value) {
        if let Some(piece) = piece.as_str().filter(|piece| !piece.is_empty()) {
            self.tags.push(piece, &mut |delta| pass_on(delta, &mut self.reply, self.report));
        }
    }

    /// Puts the provider's final word on the text in place of the pieces that it streamed.
    pub fn whole_text(&mut self, text: &str) {
        (self.reply.text, self.tags) = Default::default();
        self.tags.push(text, &mut |delta| pass_on(delta, &mut self.reply, &drop));
    }

    pub fn reasoning(&mut self, piece: &Value) {
        if let Some(piece) = piece.as_str().filter(|piece| !piece.is_empty()) {
            (self.report)(Progress::Delta(Delta::Reasoning(piece.to_owned())));
        }
    }

    /// A bad ending stands, whatever a later event says.
    pub fn end(&mut self, finish: Finish) {
        if self.finish.as_ref().is_none_or(|earlier| *earlier == Finish::Whole) {
            self.finish = Some(finish);
        }
    }

    pub fn into_reply(mut self) -> Reply {
        self.tags.flush(&mut |delta| pass_on(delta, &mut self.reply, self.report));
        if let Some(answer) = after_unopened_tag(&self.reply.text) {
            self.reply.text = answer.to_owned();
        }
        self.reply
    }
}

fn pass_on(delta: Delta, reply: &mut Reply, report: Report) {
    if let Delta::Text(text) = &delta {
        reply.text += text;
    }
    report(Progress::Delta(delta));
}

/// Adds a streamed piece to the text at `key`.
pub fn append(fields: &mut Arguments, key: &str, piece: &Value) {
    match (fields.get_mut(key), piece) {
        (Some(Value::String(text)), Value::String(piece)) => text.push_str(piece),
        (_, Value::String(_)) => drop(fields.insert(key.to_owned(), piece.clone())),
        _ => {}
    }
}

/// The text of a field, or nothing.
pub fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The items of a list, or none.
pub fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A count of tokens, or none.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}

/// A provider's word for an ending, with its explanation if it gave one.
pub fn explained(reason: &str, explanation: &Value) -> String {
    explanation.as_str().map_or_else(|| reason.to_owned(), |explanation| format!("{reason}: {explanation}"))
}

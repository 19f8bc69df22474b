//! Rewrites a history, message by message, as one model will take it, whoever took the earlier turns.
//!
//! What comes of a message depends only on those before it, so a longer history begins as the shorter one did.

use std::mem::take;

use rhagent_core::text::{sha256, wire_safe};
use rhagent_core::{Image, Message, Reply, ToolResult};
use serde_json::Value;

use crate::images::Images;
use crate::tool_schema::Declared;

/// OpenAI's limit, which is the lowest.
const LONGEST_ID: usize = 40;
const STRICT_ID: usize = 9;
const UNSEEN_IMAGE: &str = "[An image is left out here, since this model cannot take it.]";

/// Which ids of calls a provider takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Ids {
    /// Short and plain ones.
    Plain,
    /// Those, and its own in whatever form, since some models read meaning into theirs.
    PlainOrOwn,
    /// Nine letters or digits.
    Strict,
}

/// What a model takes.
#[derive(Clone, PartialEq)]
pub struct Rules {
    pub provider: String,
    pub ids: Ids,
    /// A message of the user may only follow a turn of the model.
    pub alternates: bool,
    pub has_images_in_results: bool,
    pub takes_documents: bool,
    /// The first message whose images are sent.
    pub images_from: usize,
    /// The first message whose reasoning is sent.
    pub reasoning_from: usize,
}

/// What the messages so far mean for the next.
#[derive(Default)]
pub struct Rewriter {
    /// Images of results that cannot hold them. They follow the turn's last result.
    waiting: Vec<Image>,
    /// The last reply was this provider's.
    is_own_turn: bool,
    is_models_turn: bool,
}

impl Rewriter {
    /// What goes out before anything but a result does, and at the end.
    pub fn after_results(&mut self, rules: &Rules) -> Vec<Message> {
        if self.waiting.is_empty() {
            return Vec::new();
        }
        let images = take(&mut self.waiting);
        self.user("The images that the tools returned:".into(), images, rules)
    }

    pub fn user(&mut self, text: String, images: Vec<Image>, rules: &Rules) -> Vec<Message> {
        let filler = (rules.alternates && self.is_models_turn).then(|| Message::Assistant(Reply::answer("Noted.")));
        self.is_models_turn = true;
        let text = if text.trim().is_empty() { "(no text)".into() } else { text };
        filler.into_iter().chain([Message::User { text, images }]).collect()
    }

    /// Unless it `keeps_native`, it loses its provider too. A reply with nothing in it is left out.
    pub fn reply(&mut self, mut reply: Reply, keeps_native: bool, tools: &Declared, rules: &Rules) -> Option<Message> {
        if reply.text.trim().is_empty() && reply.calls.is_empty() {
            return None;
        }
        self.is_own_turn = reply.provider.split('/').next() == Some(&rules.provider);
        self.is_models_turn = false;
        if !keeps_native {
            (reply.provider, reply.native) = (String::new(), Value::Null);
            reply.calls.iter_mut().for_each(|call| call.native.clear());
        }
        for call in &mut reply.calls {
            call.id = self.id(take(&mut call.id), rules);
            tools.use_aliases(call);
        }
        Some(Message::Assistant(reply))
    }

    pub fn result(&mut self, mut result: ToolResult, rules: &Rules) -> Message {
        self.is_models_turn = true;
        result.id = self.id(result.id, rules);
        // Anthropic takes only text in an error.
        if !rules.has_images_in_results || result.is_error {
            self.waiting.append(&mut result.images);
        }
        Message::Tool(result)
    }

    fn id(&self, id: String, rules: &Rules) -> String {
        match rules.ids {
            Ids::Strict if id.len() == STRICT_ID && id.chars().all(|c| c.is_ascii_alphanumeric()) => id,
            Ids::Strict => format!("{:.STRICT_ID$}", sha256(id)),
            Ids::PlainOrOwn if self.is_own_turn => id,
            _ if id.len() <= LONGEST_ID && wire_safe(&id) == id => id,
            _ => format!("call_{:.24}", sha256(id)),
        }
    }
}

/// Scales `images` as needed. Each that cannot be sent, or all unless they are `wanted`, become words in `text`.
pub async fn fit_images(text: &mut String, images: &mut Vec<Image>, wanted: bool, rules: &Rules, converter: &Images) {
    // A document's text is in the message already.
    images.retain(|it| !it.is_document() || (wanted && rules.takes_documents));
    for image in take(images) {
        match if wanted { converter.fit(image).await } else { None } {
            Some(fitted) => images.push(fitted),
            None => text.extend([if text.is_empty() { "" } else { "\n" }, UNSEEN_IMAGE]),
        }
    }
}

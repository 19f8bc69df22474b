//! Writes the JSON of a request: the tools, the system prompt, the history, and last the options.
//!
//! A conversation keeps its body from one request to the next and adds only the new messages, so a step costs no more
//! for a long history, and each request begins with the bytes of the one before.

use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_config::providers::Quirk;
use rhagent_core::{Arguments, Memory, Message, Request};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio_util::bytes::Bytes;

use crate::images::Images;
use crate::protocol::{Entry, Protocol, System, Turn};
use crate::sendable::{Rewriter, Rules, fit_images};
use crate::tool_schema::Declared;

/// All that decides how a history is written, besides the system prompt.
#[derive(Clone)]
pub struct Form {
    pub protocol: &'static dyn Protocol,
    pub id: String,
    pub tools: Arc<Declared>,
    pub quirks: Vec<Quirk>,
    pub rules: Rules,
    /// The model's reasoning is valid only after the very bytes that it first followed, as Claude's is.
    pub binds_reasoning: bool,
    /// The configured `body`, which may replace the tools or the system prompt.
    pub overrides: Arc<Arguments>,
}

/// Where a conversation keeps its body between requests.
#[derive(Default)]
struct Kept(Mutex<Option<Body>>);

pub struct Body {
    form: Form,
    system: String,
    /// The last request. The connection shares it while it is sent.
    sent: Bytes,
    /// The request up to the end of its last message, while it is being written.
    json: Vec<u8>,
    /// Where that end is in `sent`.
    length: usize,
    messages: usize,
    /// Fields that come before the history, and must not come again.
    leading_keys: Vec<&'static str>,
    open_turn: Option<Turn>,
    rewriter: Rewriter,
    /// Of the protocol, the model and, where reasoning is bound, the first `hashed` bytes.
    hash: Sha256,
    hashed: usize,
    /// The bytes of `json` that are images, and how many those are.
    images: (usize, usize),
}

impl Body {
    /// The body for `request`: the one that its conversation has kept, if that still fits, with what is new.
    pub async fn of(request: &Request<'_>, form: Form, converter: &Images) -> Self {
        let kept = request.memory.and_then(|memory| memory.get::<Kept>().0.lock().take());
        let mut body = match kept.filter(|body| body.can_grow_into(request, &form)) {
            Some(body) => body,
            None => Self::new(form, request.system),
        };
        for message in &request.messages[body.messages..] {
            body.add(message.clone(), converter).await;
            body.messages += 1;
        }
        body.end_results();
        body
    }

    pub fn keep(self, memory: Option<&Memory>) {
        if let Some(memory) = memory {
            *memory.get::<Kept>().0.lock() = Some(self);
        }
    }

    /// The whole request, with `options` after the history.
    pub fn with_options(&mut self, options: &Value) -> Bytes {
        let (closes_turn, leading_keys) = (self.open_turn.is_some(), self.leading_keys.clone());
        let json = self.json();
        let length = json.len();
        json.extend(if closes_turn { &b"]}]"[..] } else { b"]" });
        for (key, value) in options.as_object().into_iter().flatten() {
            if !leading_keys.contains(&key.as_str()) {
                json.push(b',');
                write_field(json, key, value);
            }
        }
        json.push(b'}');
        (self.sent, self.length) = (take(&mut self.json).into(), length);
        self.sent.clone()
    }

    /// What marks a reply that follows the messages so far. Its native parts go back only where the mark is the same.
    pub fn stamp(&mut self) -> String {
        if self.form.binds_reasoning {
            let length = self.json().len();
            self.hash.update(&self.json[self.hashed..]);
            self.hashed = length;
        }
        format!("{}/{}", self.form.rules.provider, hex::encode(&self.hash.clone().finalize()[..6]))
    }

    /// About how many tokens it is, at so many bytes a token.
    pub fn tokens(&mut self, bytes_a_token: usize) -> u64 {
        const TOKENS_AN_IMAGE: usize = 1500;
        let (image_bytes, images) = self.images;
        (self.json().len().saturating_sub(image_bytes) / bytes_a_token + images * TOKENS_AN_IMAGE) as u64
    }

    fn new(form: Form, system: &str) -> Self {
        let (protocol, mut json) = (form.protocol, b"{".to_vec());
        let mut leading_keys = vec!["tools", protocol.history_key()];
        if let Some(tools) = form.overrides.get("tools") {
            write_field(&mut json, "tools", tools);
            json.push(b',');
        } else if !form.tools.json.is_empty() {
            json.extend([b"\"tools\":", form.tools.json.as_bytes(), b","].concat());
        }
        let mut first_message = None;
        match (!system.is_empty()).then(|| protocol.system(system)) {
            Some(System::Field(key, value)) => {
                write_field(&mut json, key, form.overrides.get(key).unwrap_or(&value));
                json.push(b',');
                leading_keys.push(key);
            }
            Some(System::FirstMessage(message)) => first_message = Some(message),
            None => {}
        }
        json.extend(format!("\"{}\":[", protocol.history_key()).bytes());
        first_message.iter().for_each(|message| write_item(&mut json, message));
        Self {
            hash: Sha256::new_with_prefix(format!("{} {}", protocol.route(""), form.id)),
            form,
            system: system.into(),
            sent: Bytes::new(),
            json,
            length: 0,
            messages: 0,
            leading_keys,
            open_turn: None,
            rewriter: Rewriter::default(),
            hashed: 0,
            images: (0, 0),
        }
    }

    fn can_grow_into(&self, request: &Request, form: &Form) -> bool {
        let own = &self.form;
        // Each provider's model has its own `overrides`, so those tell whether it is the same one.
        Arc::ptr_eq(&own.overrides, &form.overrides)
            && (Arc::ptr_eq(&own.tools, &form.tools) || own.tools.json == form.tools.json)
            && own.rules == form.rules
            && own.quirks == form.quirks
            && self.system == request.system
            && self.messages <= request.messages.len()
    }

    /// The JSON to add to. Taking it back from a request that has been sent copies nothing.
    fn json(&mut self) -> &mut Vec<u8> {
        if !self.sent.is_empty() {
            self.json = take(&mut self.sent).into();
            self.json.truncate(self.length);
        }
        &mut self.json
    }

    async fn add(&mut self, message: Message, converter: &Images) {
        let wants_images = self.messages >= self.form.rules.images_from;
        let rewritten = match message {
            Message::User { mut text, mut images } => {
                self.end_results();
                fit_images(&mut text, &mut images, wants_images, &self.form.rules, converter).await;
                self.rewriter.user(text, images, &self.form.rules)
            }
            Message::Assistant(reply) => {
                self.end_results();
                // Release 0.1 marked a reply with its provider alone.
                let is_own = reply.provider == self.stamp()
                    || (reply.provider == self.form.rules.provider && !self.form.binds_reasoning);
                let keeps_native = is_own && self.messages >= self.form.rules.reasoning_from;
                self.rewriter.reply(reply, keeps_native, &self.form.tools, &self.form.rules).into_iter().collect()
            }
            Message::Tool(mut result) => {
                fit_images(&mut result.text, &mut result.images, wants_images, &self.form.rules, converter).await;
                vec![self.rewriter.result(result, &self.form.rules)]
            }
        };
        rewritten.iter().for_each(|message| self.write(message));
    }

    fn end_results(&mut self) {
        self.rewriter.after_results(&self.form.rules).iter().for_each(|message| self.write(message));
    }

    fn write(&mut self, message: &Message) {
        for image in message.images() {
            self.images = (self.images.0 + image.data.len(), self.images.1 + 1);
        }
        let (turn, values) = match self.form.protocol.message(message, &self.form.quirks) {
            Entry::Items(items) => (None, items),
            Entry::Parts(turn, parts) => (Some(turn), parts),
        };
        let before = std::mem::replace(&mut self.open_turn, turn);
        let json = self.json();
        if before != turn {
            if before.is_some() {
                json.extend(b"]}");
            }
            if let Some(Turn { role, key, .. }) = turn {
                separate(json);
                json.extend(format!("{{\"role\":\"{role}\",\"{key}\":[").bytes());
            }
        }
        values.iter().for_each(|value| write_item(json, value));
    }
}

/// Puts a comma before any item of a list but the first.
fn separate(json: &mut Vec<u8>) {
    if json.last() != Some(&b'[') {
        json.push(b',');
    }
}

fn write_item(json: &mut Vec<u8>, value: &Value) {
    separate(json);
    write(json, value);
}

fn write_field(json: &mut Vec<u8>, key: &str, value: &Value) {
    write(json, &key.into());
    json.push(b':');
    write(json, value);
}

fn write(json: &mut Vec<u8>, value: &Value) {
    serde_json::to_writer(json, value).expect("a JSON value can be written to memory");
}

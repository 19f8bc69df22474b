//! Sends one request to a provider and reads its event stream. What the bytes mean is each protocol's job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::tool_schema::{Declarations, Encoder};
use super::{Http, anthropic, chat, describe_http_error, failure, gemini, responses};
use crate::config::{Api, Config};
use crate::types::text::{MESSAGE_LIMIT, shorten};
use crate::types::{Arguments, Delta, Error, Model, ModelError, Reply, Request, Result};

/// What a protocol needs to know besides the request.
pub struct Target<'a> {
    pub id: &'a str,
    pub max_output_tokens: Option<u64>,
    /// Replies stamped with this may have their native parts sent back.
    pub stamp: &'a str,
    pub host: &'a str,
}

impl Target<'_> {
    /// The parts of `reply` that only its own provider understands, if that is who is asked.
    pub fn native<'r>(&self, reply: &'r Reply) -> &'r Value {
        if reply.provider == self.stamp { &reply.native } else { &Value::Null }
    }
}

/// A reply while it arrives.
pub struct Incoming<'a> {
    pub reply: Reply,
    /// The provider has said that the reply is whole.
    pub complete: bool,
    on_delta: &'a (dyn Fn(Delta) + Send + Sync),
}

impl Incoming<'_> {
    pub fn text(&mut self, piece: &Value) {
        if let Some(piece) = piece.as_str().filter(|piece| !piece.is_empty()) {
            self.reply.text.push_str(piece);
            (self.on_delta)(Delta::Text(piece.to_owned()));
        }
    }

    pub fn reasoning(&mut self, piece: &Value) {
        if let Some(piece) = piece.as_str().filter(|piece| !piece.is_empty()) {
            (self.on_delta)(Delta::Reasoning(piece.to_owned()));
        }
    }
}

/// Assembles a reply from one protocol's events. It must accept any JSON without panicking.
pub trait Decoder: Send {
    fn event(&mut self, event: &Value, incoming: &mut Incoming);
    fn finish(&mut self, reply: &mut Reply);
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

/// A count of tokens, or none.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}

#[derive(Serialize)]
struct Body {
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Arc<RawValue>>,
    #[serde(flatten)]
    rest: Value,
}

pub struct Provider {
    name: String,
    id: String,
    url: Url,
    headers: HeaderMap,
    config: Arc<Config>,
    http: Arc<Http>,
    has_streamed: AtomicBool,
    declarations: Declarations,
}

impl Provider {
    pub fn new(config: &Arc<Config>, http: Arc<Http>, name: &str, id: &str) -> Result<Self> {
        let settings = &config.settings.providers[name];
        let route = match settings.api {
            Api::OpenaiChat => "chat/completions".into(),
            Api::OpenaiResponses => "responses".into(),
            Api::Anthropic => "messages".into(),
            Api::Gemini => format!("models/{}:streamGenerateContent", id.trim_start_matches("models/")),
        };
        let url = settings.base_url.as_deref().and_then(|base| Url::parse(base).ok());
        let mut url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::config(format!("provider `{name}` has no valid `base_url`"))
                .help(format!("set one such as \"http://127.0.0.1:8080/v1\" under [providers.{name}]"))
        })?;
        url.set_path(&format!("{}/{route}", url.path().trim_end_matches('/')));
        if settings.api == Api::Gemini {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        Ok(Self {
            name: name.into(),
            id: id.into(),
            url,
            headers: headers(config, name)?,
            config: config.clone(),
            http,
            has_streamed: false.into(),
            declarations: Declarations::default(),
        })
    }

    async fn exchange(
        &self,
        request: Request<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        let settings = &self.config.settings.providers[&self.name];
        let facts = self.config.settings.models.get(&format!("{}:{}", self.name, self.id));
        let stamp =
            if settings.api == Api::Anthropic { anthropic::stamp(&self.name, &request) } else { self.name.clone() };
        let target = Target {
            id: &self.id,
            max_output_tokens: facts.and_then(|facts| facts.max_output_tokens).or(settings.max_output_tokens),
            stamp: &stamp,
            host: self.url.host_str().unwrap_or_default(),
        };
        let (tools, mut rest, mut decoder): (Encoder, Value, Box<dyn Decoder>) = match settings.api {
            Api::OpenaiChat => (chat::tools, chat::encode(&request, &target), Box::<chat::Stream>::default()),
            Api::OpenaiResponses => {
                (responses::tools, responses::encode(&request, &target), Box::<responses::Stream>::default())
            }
            Api::Anthropic => {
                (anthropic::tools, anthropic::encode(&request, &target), Box::<anthropic::Stream>::default())
            }
            Api::Gemini => (gemini::tools, gemini::encode(&request, &target), Box::<gemini::Stream>::default()),
        };
        merge(&mut rest, &settings.body);
        // Tools in the configured `body` replace ours, as any list there does.
        let tools = self.declarations.of(request.tools, tools).filter(|_| rest.get("tools").is_none());
        let response = self.send(Body { tools, rest }).await?;
        let mut incoming = Incoming { reply: Reply::default(), complete: false, on_delta };
        self.read_events(response, &mut *decoder, &mut incoming).await?;
        decoder.finish(&mut incoming.reply);
        Ok(Reply { provider: stamp, ..incoming.reply })
    }

    async fn send(&self, body: Body) -> Result<reqwest::Response, ModelError> {
        let client = self.http.client(&self.url).map_err(|error| ModelError::Unusable(error.to_string()))?;
        let bytes = serde_json::to_vec(&body).unwrap_or_default();
        drop(body);
        let sending = client.post(self.url.clone()).headers(self.headers.clone()).body(bytes).send();
        let response = timeout(self.silence(), sending).await.map_err(|_| self.went_silent())?.map_err(|error| {
            let origin = self.url.origin().ascii_serialization();
            ModelError::Transient(format!("cannot reach {origin}: {}", describe_http_error(&error)), None)
        })?;
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if !response.status().is_success() || kind.starts_with("application/json") || kind.starts_with("text/html") {
            return Err(failure::of_response(response, self.has_streamed.load(Relaxed)).await);
        }
        self.has_streamed.store(true, Relaxed);
        Ok(response)
    }

    async fn read_events(
        &self,
        response: reqwest::Response,
        decoder: &mut dyn Decoder,
        incoming: &mut Incoming<'_>,
    ) -> Result<(), ModelError> {
        /// Once the reply is whole, only usage may follow. Reading to the end lets the connection be used again.
        const TRAILER_WAIT: Duration = Duration::from_secs(2);
        const CLOSE_WAIT: Duration = Duration::from_millis(50);
        let (in_event, mut in_reply) = (AtomicUsize::new(0), 0);
        let is_oversized = || in_event.load(Relaxed) > MESSAGE_LIMIT;
        let chunks = response.bytes_stream().take_while(|chunk| {
            in_event.fetch_add(chunk.as_ref().map_or(0, |chunk| chunk.len()), Relaxed);
            std::future::ready(!is_oversized())
        });
        let mut events = std::pin::pin!(sse_stream::SseStream::from_bytes_stream(chunks));
        let mut wait = self.silence();
        loop {
            let data = match timeout(wait, events.next()).await {
                Ok(Some(Ok(event))) => event.data.unwrap_or_default(),
                _ if is_oversized() => {
                    return Err(ModelError::Rejected("a stream event passed the limit of 16 MB".into()));
                }
                _ if incoming.complete => return Ok(()),
                Err(_) => return Err(self.went_silent()),
                Ok(_) => return Err(ModelError::Transient("the connection ended before the answer did".into(), None)),
            };
            in_event.store(0, Relaxed);
            in_reply += data.len();
            if incoming.reply.text.len() > MESSAGE_LIMIT || in_reply > 16 * MESSAGE_LIMIT {
                return Err(ModelError::Rejected("the answer passed the limit of 16 MB".into()));
            }
            if data.trim() == "[DONE]" {
                (incoming.complete, wait) = (true, CLOSE_WAIT);
            } else if !data.trim().is_empty() {
                let unreadable = |_| ModelError::Transient(format!("unreadable event: {}", shorten(&data, 200)), None);
                let event: Value = serde_json::from_str(&data).map_err(unreadable)?;
                failure::of_event(&event)?;
                decoder.event(&event, incoming);
                wait = if incoming.complete { wait.min(TRAILER_WAIT) } else { wait };
            }
        }
    }

    fn silence(&self) -> Duration {
        Duration::from_secs(self.config.settings.limits.silence_seconds.get())
    }

    fn went_silent(&self) -> ModelError {
        ModelError::Transient(format!("silent for {} s", self.silence().as_secs()), None)
    }
}

#[async_trait]
impl Model for Provider {
    async fn respond(
        &self,
        request: Request<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        self.exchange(request, on_delta).await.map_err(|mut error| {
            let (ModelError::Transient(message, _)
            | ModelError::RateLimited(message, _)
            | ModelError::Overflow(message)
            | ModelError::Unusable(message)
            | ModelError::Rejected(message)) = &mut error;
            // Some providers quote the key that they refuse.
            *message = format!("{}: {}", self.name, self.config.keys.mask(message));
            if failure::has_status(message, 401) && self.config.settings.providers[&self.name].api_key_env.is_some() {
                *message += &format!(
                    " (`rhagent check` shows where the key is from; `rhagent login {}` stores one)",
                    self.name
                );
            }
            error
        })
    }
}

fn headers(config: &Config, name: &str) -> Result<HeaderMap> {
    let settings = &config.settings.providers[name];
    let mut wanted = vec![("content-type", "application/json".to_owned())];
    if settings.api == Api::Anthropic {
        wanted.push(("anthropic-version", "2023-06-01".into()));
    }
    match (config.keys.get(name), &settings.api_key_env, settings.api) {
        (Some(key), _, Api::Anthropic) => wanted.push(("x-api-key", key.value.clone())),
        (Some(key), _, Api::Gemini) => wanted.push(("x-goog-api-key", key.value.clone())),
        (Some(key), _, _) => wanted.push(("authorization", format!("Bearer {}", key.value))),
        (None, Some(variable), _) => {
            let missing = Error::config(format!("provider `{name}` has no key"));
            return Err(missing.help(format!("run `rhagent login {name}`, or export {variable}")));
        }
        (None, None, _) => {}
    }
    for (header, template) in &settings.headers {
        wanted.push((header, config.keys.expand(template)?));
    }
    let mut headers = HeaderMap::new();
    for (header, value) in wanted {
        let pair = HeaderName::try_from(header).ok().zip(HeaderValue::try_from(value).ok());
        let (header, mut value) = pair.ok_or_else(|| {
            Error::config(format!("the `{header}` header of provider `{name}` holds a character that HTTP forbids"))
        })?;
        value.set_sensitive(true);
        headers.insert(header, value);
    }
    Ok(headers)
}

fn merge(body: &mut Value, over: &Arguments) {
    for (key, value) in over {
        match (&mut body[key], value) {
            (below @ Value::Object(_), Value::Object(above)) => merge(below, above),
            (slot, _) => *slot = value.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assemble(decoder: &mut dyn Decoder, events: &[Value]) -> Reply {
        let mut incoming = Incoming { reply: Reply::default(), complete: false, on_delta: &|_| {} };
        events.iter().for_each(|event| decoder.event(event, &mut incoming));
        decoder.finish(&mut incoming.reply);
        incoming.reply
    }

    #[test]
    fn calls_are_the_same_however_their_fragments_are_cut_and_indexed() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let wanted: Vec<Value> =
                (0..random.usize(1..5)).map(|n| json!({ "path": format!("語 \"{n}\"") })).collect();
            let style = random.usize(..3);
            let mut fragments = Vec::new();
            for (n, args) in wanted.iter().enumerate() {
                let index = [json!(n), json!(0), Value::Null][style].clone();
                fragments.push(json!({ "index": index, "id": format!("c{n}"), "function": { "name": "read" } }));
                for piece in args.to_string().chars().collect::<Vec<_>>().chunks(random.usize(1..9)) {
                    fragments.push(json!({ "index": index, "function": { "arguments": String::from_iter(piece) } }));
                }
            }
            let events: Vec<Value> =
                fragments.iter().map(|it| json!({ "choices": [{ "delta": { "tool_calls": [it] } }] })).collect();
            let calls = assemble(&mut chat::Stream::default(), &events).calls;
            assert_eq!(
                calls.into_iter().map(|call| Value::Object(call.args)).collect::<Vec<_>>(),
                wanted,
                "seed {seed}"
            );
        }
    }

    fn junk(random: &mut fastrand::Rng, depth: u32) -> Value {
        const WORDS: &str = "type index delta choices tool_calls function arguments id item output response parts text \
            content content_block content_block_start content_block_delta tool_use thinking candidates functionCall \
            response.output_item.done response.completed function_call reasoning_details usage message signature_delta";
        let words: Vec<&str> = WORDS.split_whitespace().collect();
        match random.u32(..if depth == 0 { 3 } else { 8 }) {
            0 => random.u64(..3).wrapping_sub(1).into(),
            1 => Value::Null,
            2 => words[random.usize(..words.len())].into(),
            3 => (0..2).map(|_| junk(random, depth - 1)).collect(),
            _ => (0..6).map(|_| (words[random.usize(..words.len())], junk(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn whatever_a_server_sends_the_reply_can_be_stored_and_read_back() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let events: Vec<Value> = (0..20).map(|_| junk(&mut random, 3)).collect();
            let decoders: [&mut dyn Decoder; 4] = [
                &mut chat::Stream::default(),
                &mut responses::Stream::default(),
                &mut anthropic::Stream::default(),
                &mut gemini::Stream::default(),
            ];
            for decoder in decoders {
                let reply = Reply { cut_short: false, ..assemble(decoder, &events) };
                assert_eq!(serde_json::from_value::<Reply>(json!(reply)).unwrap(), reply, "seed {seed}");
            }
        }
    }
}

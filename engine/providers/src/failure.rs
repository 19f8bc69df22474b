//! Reads a provider's refusal, and sorts it by what the engine should do next.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use regex::Regex;
use reqwest::header::HeaderMap;
use rhagent_config::providers::Quirk;
use rhagent_core::ModelError;
use rhagent_core::text::decode;
use serde_json::Value;

/// `scripts/provider-errors.toml` describes these.
#[derive(serde::Deserialize)]
pub struct Phrases {
    overflow: Vec<String>,
    fatal: Vec<String>,
    bad_request: Vec<String>,
    rate_limit: Vec<String>,
    bad_key: Vec<String>,
    bad_call: Vec<String>,
    pub call_marks: Vec<String>,
    pub images: Vec<String>,
    pub reasoning: Vec<String>,
    pub turns: Vec<String>,
    pub output_limit: Vec<String>,
    pub optional_fields: IndexMap<String, Vec<String>>,
    pub quirks: IndexMap<Quirk, Vec<String>>,
    pub hosts: IndexMap<String, Vec<Quirk>>,
    pub advice: IndexMap<String, Vec<String>>,
}

pub static PHRASES: LazyLock<Phrases> = LazyLock::new(|| {
    let text = rhagent_core::shipped::text("provider-errors.toml").unwrap_or_default();
    toml::from_str(text).expect("scripts/provider-errors.toml has each list of phrases")
});

/// Why a try gave no reply.
pub enum Failure {
    /// The provider answered with an error.
    Refusal(Refusal),
    /// It answered, but with nothing of use. The advice is for the model's next try.
    BadReply {
        reason: String,
        advice: Option<&'static str>,
    },
    Error(ModelError),
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::Error(error)
    }
}

/// An error as the provider gave it.
pub struct Refusal {
    pub status: u16,
    pub message: String,
    /// All that it says, codes included, in lower case.
    pub evidence: String,
    wait: Option<Duration>,
    /// What its `x-should-retry` header says.
    should_retry: Option<bool>,
}

impl Refusal {
    fn new(status: u16, message: String, body: &Value, wait: Option<Duration>) -> Self {
        let mut evidence = message.clone();
        gather(body, &mut evidence);
        let evidence = evidence.to_lowercase();
        let wait = wait.or_else(|| retry_delay(body)).or_else(|| wait_in_words(&evidence));
        Self { status, message, evidence, wait, should_retry: None }
    }

    /// `has_streamed` says that this address has given an event stream before.
    pub async fn of_response(mut response: reqwest::Response, has_streamed: bool) -> Failure {
        const MAX_READ: usize = 64 << 10;
        let (status, wait) = (response.status(), retry_after(response.headers()));
        let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let should_retry = header("x-should-retry").and_then(|it| it.parse().ok());
        // A provider's support asks for it.
        let id = ["request-id", "x-request-id"].into_iter().find_map(header).map(|id| format!(" (request {id})"));
        let mut bytes = Vec::new();
        let reading = async {
            while bytes.len() < MAX_READ
                && let Ok(Some(chunk)) = response.chunk().await
            {
                bytes.extend(chunk);
            }
        };
        // The status alone is enough if the body never comes.
        let _ = tokio::time::timeout(Duration::from_secs(5), reading).await;
        let text = decode(&bytes);
        let body: Value = rhagent_core::json::parse(&text).unwrap_or_default();
        let body = body.get(0).unwrap_or(&body);
        let message = message_in(body).unwrap_or_else(|| text.to_string());
        if !status.is_success() {
            let message = format!("HTTP {status}{}: {message}", id.unwrap_or_default());
            return Failure::Refusal(Self { should_retry, ..Self::new(status.as_u16(), message, body, wait) });
        }
        match (Self::of_event(body), has_streamed) {
            (Some(refusal), _) => Failure::Refusal(refusal),
            (None, true) => ModelError::Transient(format!("expected an event stream: {message}"), wait).into(),
            (None, false) => {
                ModelError::Unusable(format!("expected an event stream, so check `base_url`: {message}")).into()
            }
        }
    }

    /// The error that an event reports in the middle of a stream, if it does.
    pub fn of_event(event: &Value) -> Option<Self> {
        let has_error = |it: &&Value| it["error"].is_object() || it["error"].as_str().is_some_and(|it| !it.is_empty());
        let report = match event["type"].as_str() {
            Some("response.failed") => &event["response"],
            Some("error") => event,
            _ => [event, &event["choices"][0], &event["x_groq"]].into_iter().find(has_error)?,
        };
        let error = report.get("error").unwrap_or(report);
        let mut message = message_in(report).unwrap_or_else(|| format!("the request failed: {error}"));
        if let Some(code) = error["code"].as_str().filter(|code| !message.contains(code)) {
            message += &format!(" ({code})");
        }
        let mut refusal = Self::new(500, message, error, None);
        refusal.wait = refusal.wait.or_else(|| seconds(error["headers"]["retry-after"].as_str()?));
        let kind = format!("{} {}", error["code"], error["type"]).to_lowercase();
        let stated = [&error["code"], &error["status_code"]].map(Value::as_u64).into_iter().flatten();
        refusal.status = match stated.into_iter().find(|status| (400..600).contains(status)) {
            Some(status) => status as u16,
            None if refusal.mentions(&PHRASES.rate_limit) => 429,
            None if PHRASES.bad_request.iter().any(|words| kind.contains(words)) => 400,
            None => 500,
        };
        Some(refusal)
    }

    pub fn mentions(&self, phrases: &[impl AsRef<str>]) -> bool {
        phrases.iter().any(|phrase| self.evidence.contains(&phrase.as_ref().to_lowercase()))
    }

    /// Whether the provider could not read a call that the model made, which Groq and Ollama report as an error.
    pub fn is_of_a_call(&self) -> bool {
        self.mentions(&PHRASES.bad_call)
    }

    pub fn is_of_the_key(&self) -> bool {
        matches!(self.status, 401 | 403) || self.mentions(&PHRASES.bad_key)
    }

    /// Whether one request is more than the account may send in a minute, which no wait mends.
    pub fn exceeds_the_rate_alone(&self) -> bool {
        matches!(self.status, 413 | 429) && self.mentions(&["request too large"])
    }

    /// `more_overflow` has the provider's own phrases for "too long".
    pub fn into_error(self, more_overflow: &[String]) -> ModelError {
        let is_overflow = self.status == 413 || self.mentions(&PHRASES.overflow) || self.mentions(more_overflow);
        // Groq has 498 for a tier that is full.
        let may_retry = self.should_retry.unwrap_or(matches!(self.status, 408 | 409 | 425 | 429 | 498 | 500..));
        match self.status {
            _ if self.mentions(&PHRASES.fatal) => ModelError::Unusable(self.message),
            _ if self.exceeds_the_rate_alone() => ModelError::Overflow(self.message),
            429 if may_retry => ModelError::RateLimited(self.message, self.wait),
            429 => ModelError::Unusable(self.message),
            _ if is_overflow => ModelError::Overflow(self.message),
            _ if may_retry => ModelError::Transient(self.message, self.wait),
            300..=399 | 401..=405 => ModelError::Unusable(self.message),
            _ => ModelError::Rejected(self.message),
        }
    }
}

/// Whether a message is of a response with this status. The public error has no field for one.
pub fn has_status(message: &str, status: u16) -> bool {
    message.contains(&format!("HTTP {status}"))
}

/// Every text in an error, but for those that repeat what we or the model wrote, which could say anything.
fn gather(value: &Value, evidence: &mut String) {
    match value {
        Value::String(text) => evidence.extend([" ", text]),
        Value::Array(items) => items.iter().for_each(|item| gather(item, evidence)),
        Value::Object(fields) => {
            let own = fields
                .iter()
                .filter(|(key, _)| !matches!(key.as_str(), "failed_generation" | "input" | "flagged_input"));
            own.for_each(|(_, field)| gather(field, evidence));
        }
        _ => {}
    }
}

fn message_in(body: &Value) -> Option<String> {
    let error = &body["error"];
    let places = [&error["message"], error, &body["message"], &body["detail"]];
    let message = places.into_iter().find_map(Value::as_str).map(String::from).or_else(|| {
        // Servers built on FastAPI list each field that is wrong.
        let faults = body["detail"].as_array().or(body["message"]["detail"].as_array())?;
        Some(faults.iter().map(|it| format!("{} at {}", it["msg"], it["loc"])).collect::<Vec<_>>().join("; "))
    })?;
    // OpenRouter says only "Provider returned error", and keeps the cause beside it.
    let cause = match &error["metadata"]["raw"] {
        Value::Null => return Some(message),
        Value::String(raw) => rhagent_core::json::parse(raw).ok().as_ref().and_then(message_in).unwrap_or(raw.clone()),
        raw => message_in(raw).unwrap_or(raw.to_string()),
    };
    Some(match error["metadata"]["provider_name"].as_str() {
        Some(upstream) => format!("{message} ({upstream}): {cause}"),
        None => format!("{message}: {cause}"),
    })
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let exact = header("retry-after-ms").and_then(seconds).map(|thousandfold| thousandfold / 1000);
    let until =
        |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    exact.or_else(|| header("retry-after").and_then(|value| seconds(value).or_else(|| until(value))))
}

/// Gemini gives its wait in the body.
fn retry_delay(body: &Value) -> Option<Duration> {
    let details = body.get("error").unwrap_or(body)["details"].as_array()?;
    details.iter().find_map(|it| seconds(it["retryDelay"].as_str()?.strip_suffix('s')?))
}

/// A wait such as "try again in 1m2.5s" or "retry after 20 seconds".
fn wait_in_words(evidence: &str) -> Option<Duration> {
    static WAIT: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let part = r"(\d+(?:\.\d+)?) ?(ms|milli|s|m|h)";
        [&format!("(?:try again|retry) (?:in|after) (?:{part})+"), part].map(|it| Regex::new(it).expect("it is valid"))
    });
    let parts = WAIT[1].captures_iter(WAIT[0].find(evidence)?.as_str()).filter_map(|part| {
        let unit = [("s", 1.0), ("m", 60.0), ("h", 3600.0)].into_iter().find(|(name, _)| *name == &part[2]);
        Some(part[1].parse::<f64>().ok()? * unit.map_or(0.001, |(_, seconds)| seconds))
    });
    Duration::try_from_secs_f64(parts.sum()).ok()
}

fn seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse().ok()?).ok()
}

//! Reads a provider's refusal, and sorts it by what the engine should do next.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::types::ModelError;
use crate::types::text::shorten;

/// Providers share no code for "too long", so it is known by their words.
const OVERFLOW: [&str; 11] = [
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "exceed_context_size",
    "exceeds the maximum number of tokens",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "reduce the length of the messages",
    "request_too_large",
];
const FATAL: [&str; 4] = ["insufficient_quota", "api_key_invalid", "credit balance is too low", "authentication_error"];

/// `has_streamed` says that this address has given an event stream before.
pub async fn of_response(mut response: reqwest::Response, has_streamed: bool) -> ModelError {
    const MOST_READ: usize = 64 << 10;
    let (status, wait) = (response.status(), retry_after(response.headers()));
    let mut bytes = Vec::new();
    let reading = async {
        while bytes.len() < MOST_READ
            && let Ok(Some(chunk)) = response.chunk().await
        {
            bytes.extend(chunk);
        }
    };
    // The status alone is enough if the body never comes.
    let _ = tokio::time::timeout(Duration::from_secs(5), reading).await;
    let text = String::from_utf8_lossy(&bytes);
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    let body = body.get(0).unwrap_or(&body);
    let message = message_in(body).unwrap_or(&text);
    if status.is_success() && body.get("error").is_none() {
        return match has_streamed {
            true => ModelError::Transient(format!("expected an event stream: {}", brief(message)), wait),
            false => ModelError::Unusable(format!("expected an event stream, so check `base_url`: {}", brief(message))),
        };
    }
    sort(status.as_u16(), format!("HTTP {status}: {}", brief(message)), &text, wait.or_else(|| retry_delay(body)))
}

/// Whether a message is of a response with this status.
pub fn has_status(message: &str, status: u16) -> bool {
    message.contains(&format!("HTTP {status}"))
}

/// Fails for an event that reports an error in the middle of a stream.
pub fn of_event(event: &Value) -> Result<(), ModelError> {
    let report = match event["type"].as_str() {
        Some("response.failed") => &event["response"],
        Some("error") => event,
        _ if event["error"].is_object() || event["error"].is_string() => event,
        _ => return Ok(()),
    };
    let text = report.get("error").unwrap_or(report).to_string();
    let guess = match () {
        () if text.contains("rate_limit") => 429,
        () if ["invalid_request", "invalid_prompt", "context_length"].iter().any(|words| text.contains(words)) => 400,
        () => 500,
    };
    let status = report["error"]["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(guess);
    Err(sort(status, brief(message_in(report).unwrap_or(&text)), &text, None))
}

fn sort(status: u16, message: String, body: &str, wait: Option<Duration>) -> ModelError {
    let body = body.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match status {
        _ if mentions(&FATAL) => ModelError::Unusable(message),
        429 => ModelError::RateLimited(message, wait),
        _ if status == 413 || mentions(&OVERFLOW) => ModelError::Overflow(message),
        300..=399 | 401..=405 => ModelError::Unusable(message),
        408 | 409 | 425 | 500.. => ModelError::Transient(message, wait),
        _ => ModelError::Rejected(message),
    }
}

fn message_in(body: &Value) -> Option<&str> {
    [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]].into_iter().find_map(Value::as_str)
}

fn brief(message: &str) -> String {
    shorten(&message.split_whitespace().collect::<Vec<_>>().join(" "), 400)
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
    body["error"]["details"].as_array()?.iter().find_map(|it| seconds(it["retryDelay"].as_str()?.strip_suffix('s')?))
}

fn seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse().ok()?).ok()
}

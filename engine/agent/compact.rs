//! Replaces older turns with a summary. When to, and in what words, is `context.rhai`'s choice.

use serde_json::json;

use super::history::History;
use super::transcript::Record;
use super::turns::respond;
use super::worker::Worker;
use crate::model::ResolvedModel;
use crate::types::text::{cap, plain};
use crate::types::{Caller, Error, Message, ModelError, Request, Result, RunResult, Status};

/// Each overflow of the request for a summary halves it, down to this many bytes.
const SMALLEST_REQUEST: usize = 2000;

pub async fn on_request(worker: &Worker, model: &ResolvedModel, history: &mut History) -> RunResult {
    match worker.cancel.run_until_cancelled(if_wanted(worker, model, history, "asked")).await {
        Some(Ok(true)) => RunResult::new(Status::Ok),
        Some(Ok(false)) => RunResult::from_error(&Error::failed("there is too little to summarise")),
        Some(Err(error)) => RunResult::from_error(&error),
        None => RunResult::from_error(&Error::interrupted()),
    }
}

/// Says whether anything was summarised. `reason` is `check`, `overflow` or `asked`.
pub async fn if_wanted(worker: &Worker, model: &ResolvedModel, history: &mut History, reason: &str) -> Result<bool> {
    if history.messages.len() < 2 {
        return Ok(false);
    }
    let policy = &worker.runtime().policy;
    let facts = json!({ "tokens": history.tokens(), "window": model.usable_window(), "reason": reason });
    let Some(keep) = policy.context("tokens_to_keep", facts)?.as_f64() else { return Ok(false) };
    let replaces = history.oldest_beyond(keep as u64);
    if replaces < 2 {
        return Ok(false);
    }
    worker.notice("info", &format!("summarising {replaces} older messages"));
    let transcript: String = history.messages[..replaces].iter().map(in_words).collect();
    let mut room = transcript.len().min((model.context_window as usize).saturating_mul(2)).max(SMALLEST_REQUEST);
    let summary = loop {
        let ask = policy.context("summary_request", json!({ "transcript": cap(&transcript, usize::MAX, room, 0) }))?;
        let messages = [Message::user(plain(&ask))];
        let request = Request::new("", &messages);
        match respond(worker, model, request, false).await {
            Err(ModelError::Overflow(_)) if room > SMALLEST_REQUEST => room /= 2,
            Ok(reply) if reply.cut_short => return Err(Error::failed("the provider cut the summary short")),
            reply => break reply.map_err(Error::failed)?.text,
        }
    };
    if summary.trim().is_empty() {
        return Err(Error::failed("the model gave an empty summary"));
    }
    let text = plain(&policy.context("summary_message", json!({ "summary": summary }))?);
    worker.record(history, Record::Summary { text, replaces });
    Ok(true)
}

fn in_words(message: &Message) -> String {
    let brief = |text: &str| cap(text, 40, 2000, 0).into_owned();
    match message {
        Message::User { text, .. } => format!("[user]\n{text}\n\n"),
        Message::Assistant(reply) => {
            let calls =
                reply.calls.iter().map(|call| format!("\n{}({})", call.name, brief(&json!(call.args).to_string())));
            format!("[assistant]\n{}{}\n\n", reply.text, calls.collect::<String>())
        }
        Message::Tool(result) => format!("[result of {}]\n{}\n\n", result.name, brief(&result.text)),
    }
}

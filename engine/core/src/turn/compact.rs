//! Replaces older turns with a summary. When to, and in what words, is `context.rhai`'s choice.

use std::sync::Arc;

use serde_json::json;

use super::respond::respond;
use crate::records::history::History;
use crate::records::transcript::Record;
use crate::runtime::hooks::{Hook, HookData};
use crate::runtime::worker::Worker;
use crate::types::text::{cap, plain};
use crate::types::{Error, ErrorKind, Message, ModelError, Request, Result, RunResult, ServedModel, Status};

/// Each overflow of the request for a summary halves it, down to this many bytes.
const SMALLEST_REQUEST: usize = 2000;

pub async fn on_request(worker: &Worker, model: &Arc<dyn ServedModel>, history: &mut History) -> RunResult {
    match worker.id.cancel.run_until_cancelled(if_wanted(worker, model, history, "asked")).await {
        Some(Ok(Ok(true))) => RunResult::new(Status::Ok),
        Some(Ok(Ok(false))) => RunResult::from_error(&Error::failed("there is too little to summarise")),
        Some(Err(error) | Ok(Err(error))) => RunResult::from_error(&error),
        None => RunResult::from_error(&Error::interrupted()),
    }
}

/// How many tokens to keep of a request of this size, if it should be summarised at all.
pub fn tokens_to_keep(worker: &Worker, model: &dyn ServedModel, tokens: u64, reason: &str) -> Result<Option<u64>> {
    let facts = json!({ "tokens": tokens, "window": model.usable_window(), "reason": reason });
    Ok(worker.runtime().hooks.ask("context", "tokens_to_keep", facts)?.as_f64().map(|keep| keep as u64))
}

/// Says whether anything was summarised. `reason` is `check`, `overflow` or `asked`.
///
/// The outer error is a budget's or a hook's, and ends the run. After the inner one, the run may go on unsummarised.
pub async fn if_wanted(
    worker: &Worker,
    model: &Arc<dyn ServedModel>,
    history: &mut History,
    reason: &str,
) -> Result<Result<bool>> {
    let replaces = match tokens_to_keep(worker, &**model, history.tokens(), reason) {
        Ok(Some(keep)) if history.messages.len() >= 2 => history.oldest_beyond(keep),
        other => return Ok(other.map(|_| false)),
    };
    if replaces < 2 {
        return Ok(Ok(false));
    }
    worker.notice("info", &format!("summarising {replaces} older messages"));
    let older = &history.messages[..replaces];
    let transcript: String = older.iter().map(in_words).collect();
    let mut own = None;
    if worker.has_hook(Hook::Compact) {
        let data = HookData::of(json!({ "transcript": transcript, "reason": reason, "model": model.name() }));
        let seen = match worker.fire(Hook::Compact, HookData { messages: Some(Arc::new(older.to_vec())), ..data }).await
        {
            Err(denial) if denial.kind() == ErrorKind::Failed => return Ok(Err(denial)),
            other => other?,
        };
        own = seen.texts().last().map(|summary| worker.runtime().config.keys.mask(summary).into_owned());
    }
    let summary = match own {
        Some(summary) if summary.trim().is_empty() => return Err(Error::failed("`on_compact` gave an empty summary")),
        Some(summary) => Ok(summary),
        None => summarise(worker, model.clone(), &transcript).await?,
    };
    let facts = |summary| json!({ "summary": summary, "messages": older, "window": model.usable_window() });
    let text = summary.and_then(|summary| worker.runtime().hooks.ask("context", "summary_message", facts(summary)));
    Ok(text.map(|text| worker.record(history, Record::Summary { text: plain(&text), replaces })).map(|()| true))
}

async fn summarise(worker: &Worker, mut model: Arc<dyn ServedModel>, transcript: &str) -> Result<Result<String>> {
    let mut room = transcript.len().min((model.window() as usize).saturating_mul(2)).max(SMALLEST_REQUEST);
    loop {
        let facts = json!({ "transcript": cap(transcript, usize::MAX, room, 0), "focus": worker.shared.options.focus });
        let messages = match worker.runtime().hooks.ask("context", "summary_request", facts) {
            Ok(ask) => [Message::user(plain(&ask))],
            Err(error) => return Ok(Err(error)),
        };
        return Ok(match respond(worker, &mut model, Request::new("", &messages), false).await? {
            Err(ModelError::Overflow(_)) if room > SMALLEST_REQUEST => {
                room /= 2;
                continue;
            }
            Err(error) => Err(Error::failed(error)),
            Ok(reply) if reply.cut_short => Err(Error::failed("the provider cut the summary short")),
            Ok(reply) if reply.text.trim().is_empty() => Err(Error::failed("the model gave an empty summary")),
            Ok(reply) => Ok(reply.text),
        });
    }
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

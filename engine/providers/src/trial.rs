//! Makes a few cheap real requests of a model, and finds out what works.
//!
//! They take the same path as those of a run, and carry nothing of the user's project.

use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_config::Limits;
use rhagent_core::text::{random_id, shorten};
use rhagent_core::{Contract, Message, Reply, Request, ToolResult, Usage};
use serde::Serialize;
use serde_json::json;

use crate::progress::Progress;
use crate::resolved::ResolvedModel;
use crate::retry::respond_with_retries;

const SYSTEM: &str = "You answer questions about files. Be brief.";
/// Some providers cache no prompt under 4,096 tokens.
const CACHED_TOKENS: u64 = 5000;
const FILLER: &str = "This line only makes the prompt long enough to be cached.\n";
const TOKENS_A_FILLER: u64 = 12;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// Runs work, but could work better.
    Warning,
    Failed,
    /// It needs something that has failed.
    Skipped,
}

#[derive(Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub outcome: Outcome,
    pub detail: String,
}

/// What a trial has found and spent.
#[derive(Default, Serialize)]
pub struct Trial {
    pub checks: Vec<Finding>,
    /// Each time that a request had to be made again, and why.
    pub retries: Vec<String>,
    pub usage: Usage,
    pub cost: Option<f64>,
}

struct Asker<'a> {
    model: &'a ResolvedModel,
    limits: Limits,
    effort: Option<&'a str>,
    cache_key: String,
    trial: Mutex<Trial>,
}

impl Trial {
    pub async fn of(model: &ResolvedModel, effort: Option<&str>, limits: &Limits) -> Self {
        let limits = Limits { retries: limits.retries.min(1), ..limits.clone() };
        let asker = Asker { model, limits, effort, cache_key: random_id(), trial: Mutex::default() };
        let skipped = || (Outcome::Skipped, String::new());
        let text = asker.text().await;
        let answers = text.0 == Outcome::Ok;
        let [call, second_turn] = if answers { asker.tool_call().await } else { [skipped(), skipped()] };
        let cache = if answers { asker.cache().await } else { skipped() };
        let found = [("text", text), ("tool call", call), ("second turn", second_turn), ("cache", cache)];
        let checks = found.map(|(name, (outcome, detail))| Finding { name, outcome, detail });
        Self { checks: checks.into(), ..asker.trial.into_inner() }
    }
}

impl Asker<'_> {
    async fn text(&self) -> (Outcome, String) {
        match self.ask(SYSTEM, &[Message::user("Say hello.")], &[]).await {
            Ok(reply) if reply.cut_short => {
                (Outcome::Failed, "the reply was cut short; see `max_output_tokens`".into())
            }
            Ok(reply) => (Outcome::Ok, format!("it said {}", quoted(&reply))),
            Err(error) => (Outcome::Failed, error),
        }
    }

    /// Has the model read a made-up file, and then say what was in it.
    async fn tool_call(&self) -> [(Outcome, String); 2] {
        let schema = json!({ "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] });
        let tools = [Arc::new(Contract::from_schema("read_file", "Read a file.", schema))];
        let mut messages = vec![Message::user("Read the file code.txt and tell me the code.")];
        let failed = |why| [(Outcome::Failed, why), (Outcome::Skipped, String::new())];
        let mut reply = match self.ask(SYSTEM, &messages, &tools).await {
            Ok(reply) => reply,
            Err(error) => return failed(error),
        };
        let Some(call) = reply.calls.first() else {
            return failed(format!("it made none, and said {}", quoted(&reply)));
        };
        let made = format!("{}({})", call.name, shorten(&json!(call.args).to_string(), 60));
        if call.name != "read_file" || !call.args.get("path").is_some_and(|path| path.is_string()) {
            return failed(format!("it was to call read_file with a path, and called {made}"));
        }
        let code = fastrand::u32(1000..10_000).to_string();
        reply.calls.iter_mut().filter(|call| call.id.is_empty()).for_each(|call| call.id = random_id());
        let result =
            |call| ToolResult { text: format!("code = {code}"), is_error: false, ..ToolResult::error(call, "") };
        let results: Vec<Message> = reply.calls.iter().map(result).map(Message::Tool).collect();
        messages.push(Message::Assistant(reply));
        messages.extend(results);
        let second_turn = match self.ask(SYSTEM, &messages, &tools).await {
            Ok(reply) if reply.text.contains(&code) => (Outcome::Ok, "it repeated what the tool returned".into()),
            Ok(reply) => (Outcome::Failed, format!("the tool returned {code}, and it said {}", quoted(&reply))),
            Err(error) => (Outcome::Failed, error),
        };
        [(Outcome::Ok, made), second_turn]
    }

    /// Sends a long prompt, and then the same with one more turn.
    async fn cache(&self) -> (Outcome, String) {
        let lines = CACHED_TOKENS.min(self.model.window() / 4) / TOKENS_A_FILLER;
        let system = format!("{}{SYSTEM}", FILLER.repeat(lines as usize));
        let mut messages = vec![Message::user("Say hello.")];
        let twice = async {
            let first = self.ask(&system, &messages, &[]).await?;
            messages.extend([Message::Assistant(first), Message::user("Say goodbye.")]);
            self.ask(&system, &messages, &[]).await
        };
        match twice.await.map(|reply| reply.usage) {
            Ok(Usage { input_tokens: 0, .. }) => (Outcome::Warning, "it reports no usage, so costs are unknown".into()),
            Ok(Usage { input_tokens, cached_tokens: 0, .. }) => {
                (Outcome::Warning, format!("none of {input_tokens} repeated tokens were reported as cached"))
            }
            Ok(usage) => (Outcome::Ok, format!("{} of {} tokens were cached", usage.cached_tokens, usage.input_tokens)),
            Err(error) => (Outcome::Failed, error),
        }
    }

    async fn ask(&self, system: &str, messages: &[Message], tools: &[Arc<Contract>]) -> Result<Reply, String> {
        let (effort, cache_key) = (self.effort, &self.cache_key);
        let request = Request { tools, may_call_tools: true, effort, cache_key, ..Request::new(system, messages) };
        let report = |progress| match progress {
            Progress::Retry { reason, .. } => self.trial.lock().retries.push(reason),
            Progress::Spent(usage) => self.spend(usage),
            Progress::Delta(_) => {}
        };
        let reply = respond_with_retries(self.model, request, &self.limits, &report).await;
        let reply = reply.map_err(|error| error.to_string())?;
        self.spend(reply.usage);
        Ok(reply)
    }

    fn spend(&self, usage: Usage) {
        let mut trial = self.trial.lock();
        trial.usage += usage;
        if let Some(cost) = self.model.cost(usage) {
            *trial.cost.get_or_insert(0.0) += cost;
        }
    }
}

fn quoted(reply: &Reply) -> String {
    format!("{:?}", shorten(reply.text.trim(), 60))
}

//! One row: its id, the work done for it, and its line of the results.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_core::script::overrides::functions_of;
use rhagent_core::script::{Invocation, from_json, to_json};
use rhagent_core::text::{plain, sha256};
use rhagent_core::{
    Arguments, Budget, Error, Event, EventKind, EventSink, Origin, Result, RunOptions, RunResult, Status, Usage,
};
use rhai::AST;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::template::{Template, field};
use crate::Engine;
use crate::options::with_fields;

/// What is done with each row.
pub enum Task {
    Template(Template),
    /// The row's `prompt` field, or a plain line itself.
    OwnPrompt,
    Script {
        ast: Arc<rhai::AST>,
        function: String,
    },
}

#[derive(Clone)]
pub struct Item {
    pub id: Value,
    pub row: Result<Arguments>,
}

impl Item {
    /// The id is the row's own, or else a hash of its content. A row that cannot be read is known by its line.
    pub fn new(line: usize, row: Result<Arguments>) -> Self {
        let id = match &row {
            Ok(row) => {
                let own = row.iter().find(|(name, id)| name.eq_ignore_ascii_case("id") && !plain(id).trim().is_empty());
                own.map_or_else(
                    || content_hash(row)[..16].into(),
                    |(_, id)| id.as_str().map_or(id.clone(), |id| id.trim().into()),
                )
            }
            Err(_) => format!("line-{line}").into(),
        };
        Self { id, row }
    }
}

/// The same for rows with the same fields in any order.
pub fn content_hash(row: &Arguments) -> String {
    let mut sorted = Value::Object(row.clone());
    sorted.sort_all_objects();
    sha256(sorted.to_string())
}

/// One line of the results. It is a stored format: fields may be added, never renamed.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub id: Value,
    pub status: Status,
    pub text: String,
    pub data: Value,
    pub usage: Usage,
    #[serde(default)]
    pub cost: Option<f64>,
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    /// What the row made that git ignores, and its patch therefore lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// With `--transcripts`, the file of its conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcript: Option<String>,
    pub version: u32,
    /// A hash of the batch's task, a dash, and a hash of what this row asked. It shows when either has changed.
    pub fingerprint: String,
    #[serde(skip)]
    pub fatal: bool,
}

/// A task, ready to be done for any row.
pub struct Work {
    pub engine: Engine,
    pub task: Task,
    pub options: RunOptions,
    /// Shared by all its rows.
    pub budgets: Vec<Budget>,
    pub events: EventSink,
    /// The first half of each fingerprint.
    pub stamp: String,
}

impl Work {
    /// `script` is a compiled file and its text. With neither that nor a `prompt`, each row brings its own.
    ///
    /// `fields` are the options of each run, except that the limits on tokens and cost are the whole batch's.
    pub fn new(
        engine: Engine,
        prompt: Option<&str>,
        script: Option<(rhai::AST, &str)>,
        mut fields: Arguments,
    ) -> Result<Self> {
        // Read with the others first, so that a bad value is refused in the same words.
        let _ = with_fields(RunOptions::new(), &fields)?;
        let [tokens, dollars] = ["max_tokens", "max_cost"].map(|name| fields.remove(name).unwrap_or_default());
        let budget = Budget::new(tokens.as_u64(), dollars.as_f64());
        let options = with_fields(RunOptions::new(), &fields)?.budget(budget.clone()).unattended();
        let (ast, script) = script.unzip();
        let task = match (ast, prompt) {
            (Some(ast), _) => {
                let name = ast.source().unwrap_or_default();
                Task::Script { function: row_function(&ast).map_err(|error| error.in_file(name))?, ast: Arc::new(ast) }
            }
            (None, Some(prompt)) => Task::Template(Template::parse(prompt)),
            (None, None) => Task::OwnPrompt,
        };
        let (schema, agent) = (fields.get("schema"), fields.get("agent").and_then(Value::as_str).unwrap_or("main"));
        let mut asked = vec![json!(prompt), json!(script), json!(schema), json!(agent)];
        // A roster's prompts are mostly the shipped ones, and an upgrade must not keep a batch from resuming.
        let is_scripted = |file: &Path| file.extension().is_some_and(|it| it == "rhai");
        let own_agent = engine
            .agents()
            .into_iter()
            .find(|it| it.name == agent)
            .filter(|agent| agent.origin != Origin::BuiltIn && !agent.path.as_deref().is_some_and(is_scripted));
        asked.extend(own_agent.map(|agent| json!(agent.prompt)));
        let stamp = sha256(json!(asked).to_string())[..8].to_owned();
        Ok(Self { engine, task, options, budgets: vec![budget], events: Arc::new(drop), stamp })
    }

    pub fn is_budget_spent(&self) -> bool {
        self.budgets.iter().any(Budget::is_spent)
    }

    /// What is asked for a row: its prompt, or for a script the row itself.
    pub fn prompt(&self, item: &Item) -> Result<String> {
        let row = item.row.as_ref().map_err(Clone::clone)?;
        match &self.task {
            Task::Template(template) => template.fill(row),
            Task::OwnPrompt => own_prompt(row).ok_or_else(|| Error::config("this row has no field `prompt`")),
            Task::Script { .. } => Ok(json!(row).to_string()),
        }
    }

    /// The second half of a fingerprint. It is 0 for a row that could not be read.
    pub fn row_stamp(&self, item: &Item) -> u32 {
        let hash = match (&self.task, &item.row) {
            (_, Err(_)) => return 0,
            (Task::Script { .. }, Ok(row)) => content_hash(row),
            _ => sha256(self.prompt(item).unwrap_or_default()),
        };
        u32::from_str_radix(&hash[..8], 16).unwrap_or_default().max(1)
    }

    /// Does the task for one row. Whatever goes wrong is that row's outcome.
    pub async fn perform(&self, item: &Item, options: RunOptions, cancel: CancellationToken) -> Outcome {
        let attempt = async {
            match (&self.task, &item.row) {
                (Task::Script { ast, function }, Ok(row)) => {
                    Ok(self.call(ast.clone(), function.clone(), row, options, cancel).await)
                }
                _ => {
                    let run = self.engine.run(self.prompt(item)?, options)?;
                    Ok(run.watch_until(cancel.cancelled(), |event| (self.events)(event)).await)
                }
            }
        };
        self.outcome(item, attempt.await.unwrap_or_else(|error| RunResult::from_error(&error)))
    }

    pub fn outcome(&self, item: &Item, result: RunResult) -> Outcome {
        let fatal = result.is_fatal();
        let RunResult { status, mut text, mut data, usage, cost, mut error, .. } = result;
        let keys = &self.engine.config().keys;
        if status == Status::Blocked {
            error.get_or_insert("a call needed approval; pass --yes, or add a rule under [permissions]".into());
        }
        error.iter_mut().chain([&mut text]).for_each(|text| keys.mask_in_place(text));
        keys.mask_value(&mut data);
        let fingerprint = format!("{}-{:08x}", self.stamp, self.row_stamp(item));
        Outcome {
            id: item.id.clone(),
            status,
            text,
            data,
            usage,
            cost,
            error,
            patch: None,
            ignored: Vec::new(),
            transcript: None,
            version: 1,
            fingerprint,
            fatal,
        }
    }

    async fn call(
        &self,
        ast: Arc<rhai::AST>,
        function: String,
        row: &Arguments,
        options: RunOptions,
        cancel: CancellationToken,
    ) -> RunResult {
        // The worst that befell one of the script's runs.
        let (seen, spent) = (Arc::new(Mutex::new(RunResult::new(Status::Ok))), Budget::default());
        let (worst, budgets) = (seen.clone(), self.budgets.clone());
        let on_result = move |event: Event| {
            let (EventKind::Result(result), None) = (event.kind, event.parent) else { return };
            let mut worst = worst.lock();
            if result.is_fatal() || (result.status == Status::Limit && budgets.iter().any(Budget::is_spent)) {
                *worst = RunResult { text: String::new(), data: Value::Null, ..result };
            } else if result.status == Status::Failed && worst.status == Status::Ok {
                worst.error = result.error;
            }
        };
        let mut invocation = self.engine.invocation(cancel.child_token());
        invocation.start_runs_from(options.budget(spent.clone()));
        invocation.tap = Some(Arc::new(on_result));
        invocation.events = self.events.clone();
        let row = from_json(&json!(row));
        let call = move |it: &Arc<Invocation>| match it.call(&it.engine(), &ast, &function, vec![row]) {
            // Even if the script caught that, the row is unfinished.
            _ if let Some(refusal) = it.refusal() => Err(refusal),
            Err(_) if it.exit_code().is_some() => {
                Err(Error::failed("the script called exit(); return a value instead"))
            }
            returned => to_json(&returned?).map_err(Error::failed),
        };
        let returned = Arc::new(invocation).on_thread(call).await;
        let (seen, usage, cost) = (seen.lock().clone(), spent.usage(), spent.cost());
        match returned {
            _ if cancel.is_cancelled() => RunResult::from_error(&Error::interrupted()),
            _ if seen.status != Status::Ok => RunResult { usage, cost, ..seen },
            Ok(value) => {
                let mut result = RunResult { usage, cost, ..result_of(value) };
                // The script has the last word on the status, but a failure that it passed over is not hidden.
                result.error =
                    result.error.or(seen.error.map(|error| format!("one of the script's runs failed: {error}")));
                result
            }
            Err(error) => RunResult { usage, cost, ..RunResult::from_error(&error) },
        }
    }
}

pub fn own_prompt(row: &Arguments) -> Option<String> {
    field(row, "prompt").or(row.get("line").filter(|_| row.len() == 1)).map(plain)
}

/// A script may return a run's result as it is, a text, or any other value as `data`.
fn result_of(mut value: Value) -> RunResult {
    let is_result = ["text", "data", "usage"].iter().all(|name| value.get(name).is_some());
    match Status::deserialize(&value["status"]) {
        Ok(status) if is_result => {
            let error = value["error"].as_str().map(String::from);
            RunResult { text: plain(&value["text"]), data: value["data"].take(), error, ..RunResult::new(status) }
        }
        _ if value.is_string() => RunResult { text: plain(&value), ..RunResult::new(Status::Ok) },
        _ => RunResult { data: value, ..RunResult::new(Status::Ok) },
    }
}

/// The function that a batch calls for each row: `main(row)`, or the only public one with one parameter.
fn row_function(ast: &AST) -> Result<String> {
    let mut names: Vec<String> =
        functions_of(ast).into_iter().filter(|it| it.params.len() == 1).map(|it| it.name).collect();
    if names.len() > 1 {
        names.retain(|name| name == "main");
    }
    names.pop().ok_or_else(|| Error::config("it is not clear which function takes a row").help("define `fn main(row)`"))
}

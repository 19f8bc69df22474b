//! One step's request: the prompt and tools that stay fixed for a run, summaries, `on_step`, and the reply.

use std::sync::Arc;

use serde_json::json;

use super::compact;
use super::respond::respond;
use crate::records::history::{BYTES_A_TOKEN, History};
use crate::runtime::edited;
use crate::runtime::hooks::{Hook, HookData, set_by_hook};
use crate::runtime::worker::Worker;
use crate::types::text::plain;
use crate::types::{Contract, Error, ModelError, Reply, Request, Result, RunResult, ServedModel, StopReason};

/// How often one request may be answered with a summary before its overflow is taken as final.
const MAX_COMPACTIONS: u32 = 2;

/// What every request of a run starts with.
pub struct Preamble {
    pub system: String,
    tools: Vec<Arc<Contract>>,
    /// The mode that the tools were chosen for.
    mode: String,
    /// The conversation's choice, as of the last step.
    chosen_model: Option<String>,
    /// It leaves so little of the window that a summary would be followed by another at the next step.
    is_too_large: bool,
}

impl Preamble {
    pub fn new(
        worker: &Worker,
        model: &dyn ServedModel,
        date: &str,
        history: &History,
        max_steps: u32,
    ) -> Result<Self> {
        let (runtime, mode, place) = (worker.runtime(), worker.mode(), &worker.shared.place);
        let tools = offered_tools(worker, model, &mode)?;
        let mut facts = json!({
            "agent": worker.agent.name,
            "prompt": worker.agent.prompt,
            "mode": history.first_mode.as_ref().unwrap_or(&mode),
            "interactive": worker.shared.controls.has_approver(),
            "subagent": worker.id.parent.is_some(),
            "cwd": place.cwd.to_string_lossy(),
            "os": std::env::consts::OS,
            "date": date,
            "max_steps": max_steps,
            "instructions": [],
            "tools": names_of(&tools),
            "limits": runtime.config.limits,
        });
        runtime.toolbox.add_prompt_facts(&mut facts, &names_of(&tools), place);
        let system = runtime.hooks.ask("context", "system_prompt", facts)?;
        Ok(Self { system: plain(&system), tools, mode, chosen_model: chosen_model(worker), is_too_large: false })
    }

    fn tokens(&self) -> u64 {
        let of_tool = |tool: &Arc<Contract>| tool.description.len() + tool.schema().to_string().len();
        ((self.system.len() + self.tools.iter().map(of_tool).sum::<usize>()) / BYTES_A_TOKEN) as u64
    }

    fn why_too_large(&self, model: &dyn ServedModel) -> String {
        format!(
            "summaries cannot help, since the system prompt and the tools alone take about {} of the {} tokens in the \
             window of {}; shorten the instructions (AGENTS.md), give the agent fewer tools, or use a larger window",
            self.tokens(),
            model.window(),
            model.name()
        )
    }

    /// Summarises older turns if the window is filling up, and if that can help.
    async fn make_room(&mut self, worker: &Worker, model: &Arc<dyn ServedModel>, history: &mut History) -> Result<()> {
        if history.messages.len() < 2 || self.is_too_large {
            return Ok(());
        }
        let would_keep = |tokens| compact::tokens_to_keep(worker, &**model, tokens, "check");
        match would_keep(history.tokens()) {
            Ok(None) => return Ok(()),
            Ok(Some(keep)) => {
                let fixed = self.tokens();
                self.is_too_large = history.tokens() >= fixed
                    && fixed > model.usable_window() / 2
                    && matches!(would_keep(fixed + keep), Ok(Some(_)));
            }
            Err(_) => {}
        }
        if self.is_too_large {
            worker.notice("warning", &self.why_too_large(&**model));
        } else if let Err(error) = compact::if_wanted(worker, model, history, "check").await? {
            worker.notice("warning", &format!("older turns could not be summarised: {error}"));
        }
        Ok(())
    }
}

fn offered_tools(worker: &Worker, model: &dyn ServedModel, mode: &str) -> Result<Vec<Arc<Contract>>> {
    let mut tools = worker.runtime().toolbox.describe(&worker.tools);
    let run = json!({ "agent": worker.agent.name, "model": model.name(), "mode": mode, "tools": names_of(&tools) });
    let chosen = worker.runtime().hooks.ask("roster", "offered_tools", run)?;
    let wrong = |_| Error::config("`offered_tools` must return an array of names").in_file("scripts/roster.rhai");
    let chosen: Vec<String> = serde_json::from_value(chosen).map_err(wrong)?;
    tools.retain(|tool| chosen.contains(&tool.name));
    Ok(tools)
}

fn chosen_model(worker: &Worker) -> Option<String> {
    worker.shared.controls.get(|it| it.model.clone())
}

fn names_of(tools: &[Arc<Contract>]) -> Vec<&str> {
    tools.iter().map(|tool| &*tool.name).collect()
}

/// Gets the model's next reply, and counts the step in `result`.
pub async fn next_reply(
    worker: &Worker,
    preamble: &mut Preamble,
    history: &mut History,
    may_call_tools: bool,
    result: &mut RunResult,
) -> Result<Reply> {
    let own_model = || worker.model.lock().clone().ok_or_else(|| Error::failed("this run has no model"));
    let (mode, before) = (worker.mode(), std::mem::replace(&mut preamble.chosen_model, chosen_model(worker)));
    let named = &worker.shared.options.model;
    let switches = before != preamble.chosen_model && worker.is_top() && (named.is_none() || *named == before);
    if switches {
        *worker.model.lock() = Some(worker.runtime().model(preamble.chosen_model.as_deref())?);
    }
    if switches || mode != preamble.mode {
        (preamble.tools, preamble.mode) = (offered_tools(worker, &*own_model()?, &mode)?, mode);
    }
    preamble.make_room(worker, &own_model()?, history).await?;
    let mut summaries = 0;
    let mut reply = loop {
        let (mut model, mut effort, mut messages) = (own_model()?, worker.shared.effort.clone(), None);
        if worker.has_hook(Hook::Step) {
            let facts = json!({
                "number": result.steps + 1, "model": model.name(), "effort": effort,
                "tokens": history.tokens(), "window": model.window(),
            });
            let data = HookData { messages: Some(history.messages.clone()), ..HookData::of(facts) };
            let mut seen = worker.fire(Hook::Step, data).await?;
            seen.edited.iter_mut().flatten().for_each(|it| worker.runtime().config.keys.mask_in_place(&mut it.text));
            if let Some(other) = seen.text("model").filter(|name| *name != model.name()) {
                model = worker.runtime().model(Some(other)).map_err(set_by_hook)?;
            }
            effort = seen.text("effort").map(String::from);
            messages =
                seen.edited.map(|it| edited::repair(it, &history.messages)).filter(|it| *it != *history.messages);
        }
        let request = Request {
            tools: &preamble.tools,
            may_call_tools,
            effort: effort.as_deref(),
            cache_key: &history.cache_key,
            memory: messages.is_none().then_some(&history.encoded),
            ..Request::new(&preamble.system, messages.as_ref().unwrap_or(&history.messages))
        };
        let outcome = respond(worker, &mut model, request, true).await?;
        result.model = Some(model.name().to_owned());
        let error = match outcome {
            Ok(reply) => break reply,
            Err(error) => error,
        };
        summaries += 1;
        let is_overflow = matches!(error, ModelError::Overflow(_));
        if is_overflow
            && summaries <= MAX_COMPACTIONS
            && compact::if_wanted(worker, &model, history, "overflow").await??
        {
            continue;
        }
        result.fatal = matches!(error, ModelError::Unusable(_));
        let cause = (is_overflow && preamble.tokens() > model.window() / 2).then(|| preamble.why_too_large(&*model));
        let reason = matches!(error, ModelError::Refused(_)).then_some(StopReason::Refusal);
        return Err(cause.into_iter().fold(Error::failed(error).stopping_for(reason), Error::help));
    };
    if !may_call_tools {
        reply.calls.clear();
    }
    history.make_sendable(&mut reply);
    result.steps += 1;
    Ok(reply)
}

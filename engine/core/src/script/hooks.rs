//! Calls the extensions' hooks: the policy's, the shipped ones, then the others by name.
//!
//! A hook that fails, or returns the wrong thing, is an error. Only `on_end` and `on_event` merely warn.

use super::interpreter::HOOK_TIME;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rhai::{Dynamic, Engine};
use serde_json::Value;

use super::extension::{Extension, POLICY, name_of};
use super::hook_table::HookInfo;
use super::invocation::{Host, Invocation, Privileges};
use super::library::Library;
use super::natives::HookArgument;
use crate::runtime::hooks::{Hook, HookAnswer, HookContext, HookData, Ruling};
use crate::runtime::loaded::{Hooks, Runtime};
use crate::types::text::{first_line, shorten};
use crate::types::{Confinement, Decision, Error, ErrorKind, EventKind, Result, ToolRequest};

const TOKENS_TO_KEEP: &str = "tokens_to_keep";
const ANY_DECISION: &str = "allow(), confirm(), confine() or deny(reason)";

/// The policy, and the extensions that are switched on.
pub struct Extensions {
    pub library: Arc<Library>,
    all: Vec<Arc<Extension>>,
}

impl Extensions {
    /// One that does not load stops the engine, since it may be what keeps the user safe.
    pub fn load(library: Arc<Library>, ids: &[String]) -> Result<Self> {
        let ids = [POLICY].into_iter().chain(ids.iter().map(String::as_str));
        let all = ids.map(|id| Extension::load(&library, id).map(Arc::new)).collect::<Result<_>>()?;
        Ok(Self { library, all })
    }

    /// All but the policy.
    pub fn named(&self) -> &[Arc<Extension>] {
        &self.all[1..]
    }

    /// The least that any extension wants to keep.
    fn tokens_to_keep(&self, facts: &Value) -> Result<Option<f64>> {
        let mut answers = Vec::new();
        for extension in self.named().iter().filter(|it| it.defines(TOKENS_TO_KEEP, 1)) {
            let answer = self.library.ask(&extension.id, TOKENS_TO_KEEP, std::slice::from_ref(facts))?;
            let wrong = || Error::config("`tokens_to_keep` must return a number, or `()`");
            answers.extend(
                serde_json::from_value::<Option<f64>>(answer)
                    .map_err(|_| self.library.blame(&extension.id, TOKENS_TO_KEEP, 1, wrong()))?,
            );
        }
        Ok(answers.into_iter().reduce(f64::min))
    }

    fn with(&self, hook: Hook) -> impl Iterator<Item = &Arc<Extension>> {
        self.all.iter().filter(move |extension| extension.hook(hook).is_some())
    }

    fn invocation(&self, privileges: Privileges, hook_context: HookContext) -> Arc<Invocation> {
        let mut invocation = Invocation::new(self.library.clone(), privileges, hook_context.cancel.child_token());
        let (emit, config) = (hook_context.emit.clone(), self.library.config.clone());
        invocation.printer = Arc::new(move |_, line| {
            emit(EventKind::Notice { level: "info".into(), text: config.keys.mask(line).into() })
        });
        (invocation.events, invocation.hook_context) = (hook_context.forward.clone(), Some(hook_context));
        Arc::new(invocation)
    }
}

#[async_trait]
impl Hooks for Extensions {
    fn has(&self, hook: Hook) -> bool {
        self.with(hook).next().is_some()
    }

    fn listens_to(&self, event: &EventKind) -> bool {
        self.with(Hook::Event).any(|extension| extension.wants(event.name()))
    }

    fn modes(&self) -> Vec<(String, String)> {
        let mut modes: Vec<(String, String)> = Vec::new();
        for (name, function) in self.all.iter().flat_map(|it| it.modes()) {
            let description = first_line(&function.comment).into();
            match modes.iter_mut().find(|(known, _)| *known == name) {
                Some((_, earlier)) => *earlier = description,
                None => modes.push((name, description)),
            }
        }
        modes
    }

    fn decide(&self, request: &ToolRequest, context: HookContext) -> Result<Ruling> {
        let invocation = self.invocation(Privileges::Policy, context);
        let engine = invocation.engine();
        let ask = |extension: &Extension, function: &str| {
            let began = Instant::now();
            let returned = call(&invocation, &engine, extension, function, vec![Dynamic::from(request.clone())])?;
            let may_grant = extension.is_policy() || function != "on_tool";
            let answer = returned.clone().try_cast().filter(|it| may_grant || !matches!(it, Decision::Confine(_)));
            let must_answer = extension.is_policy() && function == "on_tool";
            if answer.is_none() && (must_answer || !returned.is_unit()) {
                let wanted = if may_grant { ANY_DECISION } else { HookInfo::of(Hook::Tool).returns };
                return Err(wrong_answer(&invocation, extension, function, 1, wanted));
            }
            trace(&invocation, function, began, &[], answer.clone().map(HookAnswer::Decision).as_ref());
            Ok(answer)
        };
        let is_denied = |ruling: &Ruling| matches!(ruling.decision, Decision::Deny(_));

        let decision = ask(&self.all[0], "on_tool")?.unwrap_or(Decision::Confirm);
        let mut ruling = Ruling { decision, asks: false, by: self.all[0].id.clone() };
        let defining = |it: &Arc<Extension>| {
            Some((it.clone(), it.modes().find(|(name, _)| *name == request.mode)?.1.name.clone()))
        };
        let mode = self.all.iter().rev().find_map(defining);
        let (extension, function) = mode.ok_or_else(|| Error::config(format!("unknown mode `{}`", request.mode)))?;
        if !is_denied(&ruling)
            && let Some(decision) = ask(&extension, &function)?
        {
            // A mode lifts the policy's wish for approval only by granting something.
            let asks = decision == Decision::Confine(Confinement::ReadOnly) && ruling.decision == Decision::Confirm;
            ruling = Ruling { decision, asks, by: format!("mode: {}", request.mode).into() };
        }
        for extension in self.with(Hook::Tool).filter(|it| !it.is_policy() && !is_muted(&invocation, it)) {
            if is_denied(&ruling) {
                break;
            }
            match ask(extension, "on_tool")? {
                Some(denial @ Decision::Deny(_)) => (ruling.decision, ruling.by) = (denial, extension.id.clone()),
                Some(Decision::Confirm) => (ruling.asks, ruling.by) = (true, extension.id.clone()),
                _ => {}
            }
        }
        Ok(ruling)
    }

    fn ask(&self, script: &str, function: &str, facts: Value) -> Result<Value> {
        if function == TOKENS_TO_KEEP
            && let Some(least) = self.tokens_to_keep(&facts)?
        {
            return Ok(least.into());
        }
        self.library.ask(script, function, &[facts])
    }

    async fn fire(
        &self,
        runtime: &Arc<Runtime>,
        hook: Hook,
        mut data: HookData,
        context: HookContext,
    ) -> Result<HookData> {
        let of_policy = |data: HookData| match self.all[0].hook(hook).filter(|_| data.denial().is_none()) {
            Some(_) => call_each(&self.invocation(Privileges::Policy, context.clone()), &self.all[..1], hook, data),
            None => Ok(data),
        };
        // Only here does the policy come last, so that it judges the job that runs.
        if hook == Hook::Dispatch {
            return of_policy(self.fire_named(runtime, hook, data, context.clone()).await?);
        }
        data = of_policy(data)?;
        if data.denial().is_some() { Ok(data) } else { self.fire_named(runtime, hook, data, context).await }
    }
}

impl Extensions {
    async fn fire_named(
        &self,
        runtime: &Arc<Runtime>,
        hook: Hook,
        data: HookData,
        hook_context: HookContext,
    ) -> Result<HookData> {
        let is_due = |it: &&Arc<Extension>| {
            !it.is_policy()
                && !hook_context.options.scope.muted.contains(&it.id)
                && (hook != Hook::Event || it.wants(data.text("type").unwrap_or_default()))
        };
        let due: Vec<Arc<Extension>> = self.with(hook).filter(is_due).cloned().collect();
        if due.is_empty() {
            return Ok(data);
        }
        if due.iter().all(|extension| extension.hook(hook) == Some(false)) {
            return call_each(&self.invocation(Privileges::Inline, hook_context), &due, hook, data);
        }
        let host = Arc::new(AsLoaded(runtime.clone(), self.library.clone()));
        let (invocation, members) = (self.invocation(Privileges::Live(host), hook_context), due.clone());
        let seconds = self.library.config.limits.hook_seconds.get();
        let work = move |it: &Arc<Invocation>| Ok(call_each(it, &members, hook, data));
        invocation.on_thread_within(Duration::from_secs(seconds), work).await.unwrap_or_else(|_| {
            let (info, late) =
                (HookInfo::of(hook), due.iter().find(|it| it.id == invocation.owner()).unwrap_or(&due[0]));
            let fault = Error::config(format!("`{}` did not end within {seconds} s", info.name()));
            let fault = fault.help("`hook_seconds` under [limits] in config.toml sets this limit");
            let fault = self.library.sources.blame(fault, late.script.defining(info.name(), info.arity()), info.name());
            warn_or_fail(&invocation, hook, give_up_on(late, hook, fault)).map(|()| HookData::default())
        })
    }
}

fn is_muted(invocation: &Invocation, extension: &Extension) -> bool {
    invocation
        .hook_context
        .as_ref()
        .is_some_and(|hook_context| hook_context.options.scope.muted.contains(&extension.id))
}

fn call(
    invocation: &Invocation,
    engine: &Engine,
    extension: &Extension,
    function: &str,
    args: Vec<Dynamic>,
) -> Result<Dynamic> {
    invocation.set_owner(extension.id.clone());
    let returned = invocation.call(engine, extension.script.defining(function, args.len()), function, args);
    // Whatever else befell it, such as a call of its own that nobody approved, the hook has failed.
    let is_kept = |error: &Error| matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Limit);
    returned
        .map(Dynamic::flatten)
        .map_err(|error| if is_kept(&error) { error } else { error.with_kind(ErrorKind::Script) })
}

fn call_each(invocation: &Arc<Invocation>, due: &[Arc<Extension>], hook: Hook, data: HookData) -> Result<HookData> {
    let (info, engine, argument) = (HookInfo::of(hook), invocation.engine(), HookArgument::new(hook, data));
    for extension in due {
        let began = Instant::now();
        let answer = call(invocation, &engine, extension, info.name(), argument.parameters()).and_then(|returned| {
            let wanted =
                if extension.is_policy() && hook == Hook::Dispatch { "the job, or deny(reason)" } else { info.returns };
            let answer = if extension.is_policy() && returned.is_unit() { Err(()) } else { answer_in(returned, info) };
            answer.map_err(|()| wrong_answer(invocation, extension, info.name(), info.arity(), wanted))
        });
        let answer = match answer {
            Ok(answer) => answer,
            Err(fault) if matches!(invocation.privileges, Privileges::Inline) && began.elapsed() >= HOOK_TIME / 2 => {
                warn_or_fail(invocation, hook, give_up_on(extension, hook, fault)).map(|()| None)?
            }
            Err(fault) => warn_or_fail(invocation, hook, fault).map(|()| None)?,
        };
        let blame = |fault| {
            invocation.library.sources.blame(fault, extension.script.defining(info.name(), info.arity()), info.name())
        };
        let changed = argument.settle(answer.clone(), &extension.id).map_err(blame)?;
        trace(invocation, info.name(), began, &changed, answer.as_ref());
        if matches!(answer, Some(HookAnswer::Stop(_) | HookAnswer::Decision(Decision::Deny(_)))) {
            break;
        }
    }
    Ok(argument.into_subject())
}

/// What a hook's last value means. A value that the hook may not return is an error, as it may have been a refusal.
fn answer_in(returned: Dynamic, info: &HookInfo) -> Result<Option<HookAnswer>, ()> {
    // In Rhai the last statement's value is returned even with a semicolon, so `exec(…);` at the end must do no harm.
    let is_success = returned.as_map_ref().is_ok_and(|it| {
        (it.contains_key("stdout") && it.get("code").is_some_and(|code| code.as_int() == Ok(0)))
            || (it.contains_key("usage") && it.get("status").is_some_and(|status| status.to_string() == "ok"))
    });
    if returned.is_unit()
        || is_success
        || HookArgument::is_one(&returned)
        || matches!(info.hook, Hook::End | Hook::Event | Hook::Close | Hook::Open)
    {
        return Ok(None);
    }
    let decision = returned.clone().try_cast().map(HookAnswer::Decision);
    let answer =
        decision.or_else(|| returned.clone().try_cast()).or_else(|| returned.into_string().ok().map(HookAnswer::Text));
    answer.filter(|answer| info.accepts(answer)).map(Some).ok_or(())
}

fn wrong_answer(invocation: &Invocation, extension: &Extension, function: &str, arity: usize, wanted: &str) -> Error {
    let advice =
        "Rhai returns the last statement's value, even after a semicolon; if that was not meant, add `return;`";
    let fault = match extension.is_policy() {
        true => Error::config(format!("`{function}` must return {wanted}")),
        false => Error::config(format!("`{function}` must return {wanted}, or `()`")).help(advice),
    };
    invocation.library.sources.blame(fault, extension.script.defining(function, arity), function)
}

/// Stops calling an `on_event` that has run out of time, and says so in its fault.
fn give_up_on(extension: &Extension, hook: Hook, fault: Error) -> Error {
    if hook != Hook::Event {
        return fault;
    }
    extension.is_stuck.store(true, std::sync::atomic::Ordering::Relaxed);
    let message = format!("{}, so it gets no more events until a reload", fault.message());
    fault.with_message(message)
}

/// A listener's fault is a warning, given once in a run.
fn warn_or_fail(invocation: &Invocation, hook: Hook, fault: Error) -> Result<()> {
    let Some(run) =
        invocation.run_values().filter(|_| matches!(hook, Hook::End | Hook::Event | Hook::Close | Hook::Open))
    else {
        return Err(fault);
    };
    if fault.kind() != ErrorKind::Interrupted
        && run.set("warned", &fault.place(), Some(true.into()), &|old| old.is_none())?
    {
        invocation.log("warning", &fault.to_string());
    }
    Ok(())
}

fn trace(invocation: &Invocation, function: &str, began: Instant, changed: &[&str], answer: Option<&HookAnswer>) {
    if !invocation.library.config.traces_hooks {
        return;
    }
    let returned = answer.map(|answer| match answer {
        HookAnswer::Decision(decision) => format!("returned {decision}"),
        HookAnswer::Stop(reason) => format!("returned stop({reason})"),
        HookAnswer::Text(text) => format!("returned {:?}", shorten(&invocation.library.config.keys.mask(text), 80)),
    });
    let effects: Vec<String> = changed.iter().map(|name| format!("set {name}")).chain(returned).collect();
    let effects = if effects.is_empty() { "no change".into() } else { effects.join(", ") };
    let milliseconds = began.elapsed().as_secs_f64() * 1000.0;
    invocation
        .log("info", &format!("hook {}: {function}, {milliseconds:.2} ms: {effects}", name_of(&invocation.owner())));
}

/// The engine as it was when the hook's run began.
struct AsLoaded(Arc<Runtime>, Arc<Library>);

impl Host for AsLoaded {
    fn runtime(&self) -> Arc<Runtime> {
        self.0.clone()
    }

    fn library(&self) -> Arc<Library> {
        self.1.clone()
    }

    fn reload(&self) -> Result<()> {
        Err(Error::failed("a hook cannot reload"))
    }
}

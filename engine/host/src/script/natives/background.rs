//! `background` and `wake`: a closure that runs beside the conversation, and the message with which it speaks first.
//!
//! A job has the rights of the script that starts it, and shares no variable with it.

use std::sync::Arc;

use rhagent_core::script::extension::name_of;
use rhagent_core::script::natives::{HookArgument, store_for_job};
use rhagent_core::script::{Fallible, Invocation, Privileges, Registrar, from_json, to_json};
use rhagent_core::text::{cap, plain, random_id};
use rhagent_core::{Error, Event, HookContext, RunResult, Status, Stores, ToolContext, ValueMap, Wake};
use rhai::{Array, Dynamic, FnPtr, GlobalRuntimeState, Map, NativeCallContext, Position};
use tokio_util::sync::CancellationToken;

use super::jobs::Job;
use crate::script::started::{Kind, Started, acting, list_started, owner_of, stop_started};

thread_local! {
    /// On a job's thread, what stops that job. Its messages that still wait go with it.
    static STOP: std::cell::OnceCell<CancellationToken> = const { std::cell::OnceCell::new() };
}

pub fn register_wake(add: &mut Registrar) {
    add.function("wake", |context: NativeCallContext, text: &str| wake(&context, text, Map::new()));
    add.function("wake", |context: NativeCallContext, text: &str, options: Map| wake(&context, text, options));
}

pub fn register(add: &mut Registrar) {
    add.function("background", |context: NativeCallContext, name: &str, work: FnPtr| start(&context, name, work));
    add.function("background", |context: NativeCallContext, name: &str| {
        let invocation = Invocation::of(&context)?;
        let job = Started::new(Kind::Job, &owner_of(&context, &invocation), name).find::<Job>(&invocation.background());
        Ok(job.map_or(Dynamic::UNIT, |job| Dynamic::from(job.for_script(invocation))))
    });
    add.function("background", |context: NativeCallContext| {
        Ok(from_json(&list_started(&Invocation::of(&context)?.background())))
    });
    add.function("stop_background", |context: NativeCallContext, id: &str| {
        Ok(stop_started(&acting(&context)?.background(), id))
    });
}

fn wake(context: &NativeCallContext, text: &str, options: Map) -> Fallible<()> {
    let invocation = acting(context)?;
    if let Some(unknown) = options.keys().find(|name| *name != "max_turns") {
        return Err(Error::unknown("option", unknown, ["max_turns"]).into());
    } else if text.trim().is_empty() {
        return Err("the message is empty".into());
    }
    let own_cap: Option<u32> = serde_json::from_value(to_json(&options.into())?["max_turns"].clone())
        .map_err(|_| "`max_turns` is a whole number, 0 or more")?;
    let (config, background) = (&invocation.library.config, invocation.background());
    if invocation.event_loop.is_some() {
        background.note_person();
    }
    Ok(background.wake(Wake {
        source: name_of(&owner_of(context, &invocation)).into(),
        text: cap(&config.keys.mask(text), config.limits.result_lines.get(), config.limits.result_bytes.get(), 0)
            .into(),
        max_turns: own_cap.unwrap_or(config.limits.unattended_turns),
        has_own_cap: own_cap.is_some(),
        withdrawn: STOP.with(|stop| stop.get().cloned()).unwrap_or_default(),
    })?)
}

fn start(context: &NativeCallContext, name: &str, work: FnPtr) -> Fallible<()> {
    let starter = acting(context)?;
    let owner = owner_of(context, &starter);
    let started = Started::new(Kind::Job, &owner, name);
    let job = Arc::new(detached(&starter, started.stop.child_token())?);
    job.set_owner(owner);
    let outcome = run(job.clone(), Portable::new(context, work, &job)?, started.clone());
    started.add(&starter, || Ok(Job::new(job, started.stop.clone(), outcome)))?;
    // A command that the user has typed is as good as a message from them.
    if starter.event_loop.is_some() {
        starter.background().note_person();
    }
    Ok(())
}

async fn run(job: Arc<Invocation>, work: Portable, started: Started) -> RunResult {
    let stop = started.stop.clone();
    let call = move |job: &Arc<Invocation>| {
        STOP.with(|own| own.set(stop)).ok();
        work.call(job, &job.engine())
    };
    let result = match job.on_thread(call).await {
        Ok(data) => RunResult { text: plain(&data), data, ..RunResult::new(Status::Ok) },
        Err(_) if started.stop.is_cancelled() => RunResult::from_error(&Error::interrupted()),
        Err(error) => {
            let said = format!("the job {} failed: {error}", started.id());
            job.background().notice("error", job.library.config.keys.mask(&said).into());
            RunResult::from_error(&error)
        }
    };
    started.done.cancel();
    result
}

/// A script like `starter`, but one that outlives its turn, and that its conversation pays for.
fn detached(starter: &Invocation, cancel: CancellationToken) -> Fallible<Invocation> {
    let (background, mut options) = (starter.background(), starter.run_options());
    let privileges = match &starter.privileges {
        Privileges::Live(host) => {
            if starter.hook_context.is_none() {
                starter.event_loop.as_ref().and_then(|it| it.conversation()).inspect(|it| it.adopt(&mut options));
                (options.budgets, options.scope.run) = (host.runtime().budgets_of(&options), Some(random_id()));
            }
            Privileges::Live(host.clone())
        }
        Privileges::Tool(call) => Privileges::Tool(ToolContext {
            caller: call.caller.detached(cancel.clone()),
            cancel: cancel.clone(),
            approved_command: None,
            is_optional: false,
            on_output: Arc::new(|_| {}),
            ..call.clone()
        }),
        Privileges::Provider => Privileges::Provider,
        _ => return Err("`background` cannot be used here".into()),
    };
    (options.scope.tracker, options.scope.background) = (None, Some(background.clone()));
    options.ends_processes = Some(cancel.clone());
    let of_call = starter.context().map(|call| call.caller.stores().conversation);
    let conversation = of_call.unwrap_or_else(|| options.scope.values(starter.library.config.clone()));

    let mut job = Invocation::new(starter.library.clone(), privileges, cancel.clone());
    let (printed, config) = (background.clone(), starter.library.config.clone());
    job.printer = match starter.conversation_values() {
        Some(_) => Arc::new(move |_, line| printed.notice("info", config.keys.mask(line).into())),
        None => starter.printer.clone(),
    };
    job.events = Arc::new(move |event| background.emit(event));
    job.options.place.clone_from(&starter.options.place);
    let (forward, own) = (job.events.clone(), job.events.clone());
    let emit = Arc::new(move |kind| own(Event::new(kind, "script", "background")));
    let stores = Stores { run: Arc::new(ValueMap::default()), conversation };
    job.hook_context = Some(HookContext { options, stores, cancel, emit, forward });
    Ok(job)
}

/// A closure that another thread can call. Rhai's is only a name, so this keeps what was in reach where it was made.
pub struct Portable {
    work: FnPtr,
    reach: GlobalRuntimeState,
}

impl Portable {
    pub fn new(context: &NativeCallContext, mut work: FnPtr, job: &Arc<Invocation>) -> Fallible<Self> {
        let mut reach = context.global_runtime_state().clone();
        if let Some(constants) = &reach.constants {
            let constants = constants.read().map_err(|_| "the constants cannot be read")?.clone();
            let copies = constants.into_iter().filter_map(|(name, it)| Some((name, copy(context, &it, job, 0).ok()?)));
            reach.constants = Some(Arc::new(rhai::Locked::new(copies.collect())));
        }
        for captured in work.iter_curry_mut() {
            *captured = copy(context, captured, job, 0)?;
        }
        (reach.tag, reach.level) = (Dynamic::from(job.clone()), 0);
        Ok(Self { work, reach })
    }

    pub fn call(&self, job: &Invocation, engine: &rhai::Engine) -> Result<serde_json::Value, Error> {
        let context = NativeCallContext::from((engine, "background", None, &self.reach, Position::NONE));
        let value = self.work.call_within_context::<Dynamic>(&context, ());
        let value = value.map_err(|error| job.library.explain(&error, self.reach.source().unwrap_or_default()))?;
        Ok(to_json(&value.flatten()).unwrap_or_default())
    }
}

/// A value that shares nothing with the original. Rhai gives up on a shared one that another thread is using.
fn copy(context: &NativeCallContext, value: &Dynamic, job: &Invocation, depth: usize) -> Fallible<Dynamic> {
    let mut value = value.flatten_clone();
    if depth > 64 || value.is_shared() {
        return Err("a job cannot capture a value that holds itself".into());
    }
    let refused = match context.engine().map_type_name(value.type_name()) {
        "Repl" => Some("`repl`"),
        "Job" => Some("another job"),
        "Process" => Some("a process"),
        _ => HookArgument::is_one(&value).then_some("a hook's argument"),
    };
    if let Some(refused) = refused {
        let help = "put what it needs in a variable first, as with `let task = run.task;`";
        return Err(Error::config(format!("a job cannot capture {refused}")).help(help).into());
    }
    let copy_inner = |inner: &mut Dynamic| copy(context, inner, job, depth + 1).map(|copied| *inner = copied);
    value.write_lock::<Array>().map(|mut items| items.iter_mut().try_for_each(copy_inner)).transpose()?;
    value.write_lock::<Map>().map(|mut fields| fields.values_mut().try_for_each(copy_inner)).transpose()?;
    value.write_lock::<FnPtr>().map(|mut closure| closure.iter_curry_mut().try_for_each(copy_inner)).transpose()?;
    store_for_job(&value, job).unwrap_or(Ok(value))
}

//! Builds the Rhai engine of an invocation: its functions, its names and its limits.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use rhai::packages::{Package as _, StandardPackage};
use rhai::{Dynamic, Engine, Module};

use super::analysis::STORE_NAMES;
use super::invocation::{Invocation, Privileges};
use super::library::{Resolver, Stream};
use super::natives;
use super::package::{Level, Registrar};
use super::sources::bare_engine;
use super::value::Fallible;

pub const TOO_MUCH_MEMORY: &str = "it used too much memory, and was stopped";
const HOOK_OPERATIONS: u64 = 2_000_000;
/// For the hooks that run on the loop's own thread.
pub const HOOK_TIME: Duration = Duration::from_secs(5);
const SANDBOX_OPERATIONS: u64 = 5_000_000;

fn has_level(privileges: &Privileges, level: Level) -> bool {
    match privileges {
        Privileges::Sandbox(_) => matches!(level, Level::Data | Level::Tools),
        Privileges::Policy => level <= Level::Decisions,
        Privileges::Inline => level <= Level::Effects,
        Privileges::Tool(_) | Privileges::Provider => level <= Level::Programs,
        Privileges::Live(_) => level <= Level::Agents,
    }
}

impl Invocation {
    /// An engine of its own. They are cheap, and a shared one would make threads wait for each other.
    pub fn engine(self: &Arc<Self>) -> Engine {
        let mut engine = bare_engine();
        engine.set_default_tag(Dynamic::from(self.clone()));
        engine.register_global_module(rhai_functions());
        for package in self.library.packages.iter().filter(|package| has_level(&self.privileges, package.level)) {
            engine.register_global_module(package.module());
        }
        resolve_names(&mut engine, &self.privileges);
        match self.privileges {
            Privileges::Inline => &mut engine,
            Privileges::Policy => {
                engine.set_max_operations(HOOK_OPERATIONS).set_max_string_size(64 << 20).set_max_array_size(1 << 20)
            }
            Privileges::Sandbox(_) => engine
                .set_max_operations(SANDBOX_OPERATIONS)
                .set_max_string_size(4 << 20)
                .set_max_array_size(100_000)
                .set_max_map_size(100_000)
                .set_max_variables(64)
                .set_max_call_levels(16),
            Privileges::Tool(..) | Privileges::Provider | Privileges::Live(_) => engine.set_max_call_levels(200),
        };
        if !matches!(self.privileges, Privileges::Sandbox(_)) {
            engine.set_module_resolver(Resolver(self.library.clone()));
            self.library.functions.iter().for_each(|module| _ = engine.register_global_module(module.clone()));
        }
        let (cancel, deadline) = (
            self.cancel.clone(),
            matches!(self.privileges, Privileges::Policy | Privileges::Inline).then(|| Instant::now() + HOOK_TIME),
        );
        // A workflow that the user runs may need all the memory there is.
        let is_workflow = matches!(self.privileges, Privileges::Live(_)) && self.hook_context.is_none();
        let (watched, stopped) = ((!is_workflow).then(|| self.clone()), std::sync::atomic::AtomicBool::new(false));
        engine.on_progress(move |operations| {
            use std::sync::atomic::Ordering::Relaxed;
            if watched.as_ref().is_some_and(|it| it.memory.is_exceeded()) {
                return Some(TOO_MUCH_MEMORY.into());
            }
            if operations % 64 != 0 && !stopped.load(Relaxed) {
                return None;
            }
            let is_late = deadline.is_some_and(|deadline| Instant::now() > deadline);
            stopped.store(is_late || cancel.is_cancelled(), Relaxed);
            stopped
                .load(Relaxed)
                .then(|| if is_late { "it ran too long, and was stopped".into() } else { Dynamic::UNIT })
        });
        let (out, err) = (self.printer.clone(), self.printer.clone());
        engine.on_print(move |line| out(Stream::Out, line)).on_debug(move |line, _, _| err(Stream::Err, line));
        engine
    }
}

/// Rhai's own functions.
pub fn rhai_functions() -> Arc<Module> {
    static FUNCTIONS: LazyLock<Arc<Module>> = LazyLock::new(|| {
        Registrar::fill(|add| {
            StandardPackage::init(&mut add.0);
            // Otherwise each call's first look-up hashes every one of them, in each invocation.
            add.0.register_lazy_functions();
            // Rhai's own `sleep` would escape every limit. Scripts that may wait get a better one.
            add.function("sleep", |_: i64| -> Fallible<()> { Err("`sleep` is not available here".into()) });
            add.function("sleep", |_: f64| -> Fallible<()> { Err("`sleep` is not available here".into()) });
        })
    });
    FUNCTIONS.clone()
}

/// Lets `state` and `greet.hello("Ada")` work anywhere, functions included, unless a variable has the name.
#[expect(deprecated, reason = "Rhai marks these as open to change, so its version is pinned")]
fn resolve_names(engine: &mut Engine, privileges: &Privileges) {
    let has_stores = !matches!(privileges, Privileges::Sandbox(_));
    let has_tools = !matches!(privileges, Privileges::Policy | Privileges::Inline | Privileges::Provider);
    engine.on_var(move |name, index, context| {
        if index > 0 || context.scope().contains(name) {
            return Ok(None);
        }
        let invocation = Invocation::of_tag(Some(context.tag()))?;
        match STORE_NAMES.contains(&name) {
            true if has_stores => natives::store_named(&invocation, name, context.source()),
            false if has_tools => natives::as_object(&invocation, name),
            _ => Ok(None),
        }
    });
    if has_tools {
        engine.on_missing_function(|method, args, _, context| {
            natives::call_method(&*Invocation::of_tag(Some(context.tag()))?, method, args)
        });
    }
}

//! The REPL's scripts as of one load. They take over only once checked, so a broken edit changes nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rhai::{Dynamic, Scope};

use super::Repl;
use super::keyboard::Bindings;
use super::natives::{self, Handle};
use super::tasks::{Dispatcher, Task};
use super::text::Text;
use crate::script::{Invocation, Library, Privileges, shipped_names, to_json};
use crate::types::{Error, Result};

/// How much a script may still compute once it has been told to stop: enough to tidy up.
const OPERATIONS_TO_WIND_UP: u64 = 300_000;
/// A script that carries on through this many interrupts is ended at once.
const INTERRUPTS_IGNORED: u64 = 3;

pub struct Scripts {
    pub invocation: Arc<Invocation>,
    pub engine: rhai::Engine,
    pinned: std::sync::Once,
}

fn names() -> impl Iterator<Item = String> {
    shipped_names().into_iter().filter(|name| name == "repl" || name.starts_with("repl/"))
}

impl Scripts {
    /// The scripts in effect. The user's are compiled now, and the shipped ones when they are first imported.
    pub fn load(repl: &Arc<Repl>) -> Result<Arc<Self>> {
        let scripts = Self::of(repl, repl.engine.library());
        let library = &scripts.invocation.library;
        for name in names().filter(|name| library.home_file(name).is_some_and(|it| it.symlink_metadata().is_ok())) {
            let import = library.compile(&name, &format!("import \"{name}\" as checked;"))?;
            library.script(&name)?;
            scripts
                .invocation
                .evaluate(&scripts.engine, &mut Scope::new(), &import)
                .map_err(|it| Error::failed(it.message()))
                .map(drop)?;
        }
        Ok(scripts)
    }

    /// The shipped REPL, with none of the user's versions of its files.
    pub fn shipped(repl: &Arc<Repl>) -> Arc<Self> {
        let usual = repl.engine.library();
        let blanks = names().map(|name| (name, String::new())).collect();
        Self::of(
            repl,
            Library::new(usual.environment.clone(), blanks, usual.functions.clone(), usual.printer.clone()).into(),
        )
    }

    fn of(repl: &Arc<Repl>, library: Arc<Library>) -> Arc<Self> {
        let mut invocation =
            Invocation::new(library, Privileges::Live(Arc::new(repl.engine.clone())), repl.end.clone());
        let (listener, watcher) = (repl.clone(), repl.clone());
        invocation.events = Arc::new(move |event| listener.tasks.send(Task::Event(event.into())));
        invocation.event_loop = Some(Arc::new(Dispatcher(repl.clone())));
        (invocation.options, invocation.owner) = (repl.options.clone(), "repl".into());
        let invocation = Arc::new(invocation);
        let mut engine = invocation.engine();
        engine.register_global_module(natives::module(repl)).on_progress(move |operations| {
            let is_stuck = match watcher.interrupts.load(Relaxed) {
                0 => false,
                INTERRUPTS_IGNORED.. => true,
                _ => watcher.operations_since.fetch_add(1, Relaxed) > OPERATIONS_TO_WIND_UP,
            };
            (is_stuck || (operations % 64 == 0 && watcher.end.is_cancelled())).then_some(Dynamic::UNIT)
        });
        Arc::new(Self { invocation, engine, pinned: std::sync::Once::new() })
    }

    /// Compiles the remaining files, off the path to the prompt. After this no edit on disk can reach these scripts.
    pub fn pin(&self) {
        let library = self.invocation.library.clone();
        let compile = move || names().for_each(|name| drop(library.script(&name)));
        self.pinned.call_once(|| drop(std::thread::Builder::new().stack_size(8 << 20).spawn(compile)));
    }

    /// Calls a function of `repl.rhai`, with the `repl` handle before `args`.
    pub fn call(&self, repl: &Arc<Repl>, function: &str, args: impl IntoIterator<Item = Dynamic>) -> Result<Dynamic> {
        let args = std::iter::once(Dynamic::from(Handle(repl.clone()))).chain(args).collect();
        self.invocation.call_named(&self.engine, "repl", function, args)
    }

    /// The prompt and the keys, without which nothing can be typed.
    pub fn prompt(&self, repl: &Arc<Repl>) -> Result<(Text, Bindings)> {
        let keys = to_json(&self.call(repl, "key_bindings", [])?).ok().and_then(|it| serde_json::from_value(it).ok());
        let keys = keys.ok_or_else(|| Error::config("`key_bindings` must give a map from keys to strings"))?;
        Ok((Text::of(&self.call(repl, "prompt", [])?), keys))
    }
}

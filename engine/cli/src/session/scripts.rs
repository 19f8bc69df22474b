//! A session's scripts as of one load. They take over only once checked, so a broken edit changes nothing.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use rhagent_core::script::{Invocation, Library, Package, Privileges, Registrar, TOO_MUCH_MEMORY};
use rhagent_core::{Error, Result, shipped};
use rhai::{Dynamic, Scope};

use super::dispatcher::{self, Dispatcher};
use super::front_end::FrontEnd;
use super::natives;
use super::state::{Scripts, Session};
use super::tasks::Task;

/// For the reference. Each session registers them again, as its own.
pub static NATIVES: Package =
    Package::new("in the REPL's scripts, and in an extension's commands and `status_line`", |add| {
        natives::register(add, &Weak::new())
    });

/// How much a script may still compute once it has been told to stop: enough to tidy up.
const OPERATIONS_TO_WIND_UP: u64 = 300_000;
/// A script that carries on through this many interrupts is ended at once.
const INTERRUPTS_IGNORED: u64 = 3;

fn names() -> impl Iterator<Item = String> {
    shipped::script_names().into_iter().filter(|name| name == "repl" || name.starts_with("repl/"))
}

/// The scripts in effect. The user's are compiled now, and the shipped ones when they are first imported.
pub fn load(session: &Arc<Session>, front_end: Arc<dyn FrontEnd>) -> Result<Arc<Scripts>> {
    let scripts = of(session, front_end, session.engine.library());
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
pub fn shipped(session: &Arc<Session>, front_end: Arc<dyn FrontEnd>) -> Arc<Scripts> {
    let usual = session.engine.library();
    let mut library = usual.afresh();
    library.given = names().map(|name| (name, String::new())).collect();
    library.functions.clone_from(&usual.functions);
    of(session, front_end, library.into())
}

fn of(session: &Arc<Session>, front_end: Arc<dyn FrontEnd>, library: Arc<Library>) -> Arc<Scripts> {
    crate::diagnostics::mask_keys_of(&session.engine.config());
    let mut invocation =
        Invocation::new(library, Privileges::Live(Arc::new(session.engine.clone())), session.end.clone());
    let [listener, tapper, watcher, reloader] = [session; 4].map(Arc::clone);
    invocation.events = Arc::new(move |event| listener.tasks.send(Task::Event(event.into())));
    invocation.event_loop = Some(Arc::new(Dispatcher(session.clone())));
    let noticing = front_end.clone();
    invocation.tap = Some(Arc::new(move |event| dispatcher::notice(&tapper, &*noticing, event)));
    invocation.start_runs_from(session.options.clone());
    invocation.inherit_from(&session.base);
    invocation.set_owner("repl");
    let invocation = Arc::new(invocation);
    let (mut engine, watched) = (invocation.engine(), invocation.clone());
    let functions = Registrar::fill(|add| {
        natives::register(add, &Arc::downgrade(session));
        add.function("reload", move || Ok(reload(&reloader)?));
    });
    engine.register_global_module(functions).on_progress(move |operations| {
        if watched.memory.is_exceeded() {
            return Some(TOO_MUCH_MEMORY.into());
        }
        let is_stuck = match watcher.interrupts.load(Relaxed) {
            0 => false,
            INTERRUPTS_IGNORED.. => true,
            _ => watcher.operations_since.fetch_add(1, Relaxed) > OPERATIONS_TO_WIND_UP,
        };
        (is_stuck || (operations % 64 == 0 && watcher.end.is_cancelled())).then_some(Dynamic::UNIT)
    });
    Arc::new(Scripts {
        front_end,
        invocation,
        extensions: session.engine.extensions(),
        engine,
        pinned: std::sync::Once::new(),
    })
}

/// Compiles the remaining files, off the path to the prompt. After this no edit on disk can reach these scripts.
pub fn pin(scripts: &Scripts) {
    let library = scripts.invocation.library.clone();
    let compile = move || names().for_each(|name| drop(library.script(&name)));
    scripts.pinned.call_once(|| drop(std::thread::Builder::new().stack_size(8 << 20).spawn(compile)));
}

/// Reloads the engine, and then the REPL's scripts if they are sound. The function that is running ends as it began.
fn reload(session: &Arc<Session>) -> Result<()> {
    session.engine.reload().map_err(|error| Error::failed(format!("{error}\nNothing was reloaded.")))?;
    session.open_conversation();
    let checked = load(session, session.front_end()).and_then(|scripts| {
        scripts.front_end.check(&|hook| scripts.call(session, hook, []))?;
        Ok(scripts)
    });
    let kept = |error| Error::failed(format!("{error}\nThe REPL keeps its last good scripts. The rest was reloaded."));
    *session.scripts.lock() = Some(checked.map_err(kept)?);
    Ok(())
}

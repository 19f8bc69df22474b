//! One running of a script: what it may reach, where its output goes, and how it is stopped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rhai::{AST, CallFnOptions, Dynamic, Engine, EvalAltResult, NativeCallContext, Position, Scope};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::library::{Resolver, bare_engine};
use super::memory::MemoryWatch;
use super::overrides::line_of;
use super::{Fallible, Library, natives};
use crate::agent::{RunOptions, Runtime};
use crate::config::Store;
use crate::types::{Error, ErrorKind, EventSink, Result, ToolContext};

const HOOK_OPERATIONS: u64 = 2_000_000;
const HOOK_TIME: Duration = Duration::from_secs(5);
const SANDBOX_OPERATIONS: u64 = 5_000_000;
const SANDBOX_CALLS: usize = 1000;
const SANDBOX_CALLING_TIME: Duration = Duration::from_secs(600);
/// Room for Rhai's deepest allowed recursion. Only the pages that are touched cost memory.
const STACK: usize = if cfg!(debug_assertions) { 64 << 20 } else { 8 << 20 };
/// Room to drop the longest chain of closures that `SANDBOX_OPERATIONS` can build, which takes a frame for each.
const SANDBOX_STACK: usize = 512 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// Takes one line that a script printed.
pub type Printer = Arc<dyn Fn(Stream, &str) + Send + Sync>;

/// The engine, as the scripts that drive it see it.
pub trait Host: Send + Sync {
    fn runtime(&self) -> Arc<Runtime>;
    fn library(&self) -> Arc<Library>;
    fn reload(&self) -> Result<()>;
}

/// Work that must be done on a script's thread while that script waits, such as showing a dialog.
pub trait EventLoop: Send + Sync {
    /// Must be cancel-safe. The work may itself wait.
    fn next(&self) -> BoxFuture<'_, Box<dyn FnOnce() + Send>>;
}

/// Why a script runs, which fixes what it can reach.
pub enum Privileges {
    /// A hook runs inline, so it can decide but never wait.
    Hook,
    /// The model wrote it. It has its agent's tools and nothing else.
    Sandbox(ToolContext),
    /// A user's tool has its caller's tools, and programs, files and state.
    Tool(ToolContext, Store),
    /// A script that the user ran has everything.
    Live(Arc<dyn Host>),
}

pub struct Invocation {
    pub library: Arc<Library>,
    pub privileges: Privileges,
    /// Ends the script. It stays set, so a `try` cannot swallow it.
    pub cancel: CancellationToken,
    pub printer: Printer,
    /// Gets the events of runs that the script does not read itself.
    pub events: EventSink,
    pub event_loop: Option<Arc<dyn EventLoop>>,
    /// What the script's runs start from.
    pub options: RunOptions,
    pub args: Vec<String>,
    /// Whose `state` a live script sees.
    pub owner: String,
    handle: Option<Handle>,
    work: Mutex<CancellationToken>,
    pub(super) exit_code: Mutex<Option<i64>>,
    /// The last error thrown at the script, so that its kind survives if nothing catches it.
    thrown: Mutex<Option<Error>>,
    /// How many waits for the user or another tool are under way. That time is not the script's own.
    pub(super) waiting: std::sync::atomic::AtomicUsize,
    began: Instant,
    calls: std::sync::atomic::AtomicUsize,
}

impl Invocation {
    pub fn new(library: Arc<Library>, privileges: Privileges, cancel: CancellationToken) -> Self {
        Self {
            printer: library.printer.clone(),
            handle: Handle::try_current().ok(),
            work: cancel.child_token().into(),
            events: Arc::new(drop),
            event_loop: None,
            options: RunOptions::new(),
            args: Vec::new(),
            owner: "script".into(),
            exit_code: Mutex::default(),
            thrown: Mutex::default(),
            waiting: 0.into(),
            began: Instant::now(),
            calls: 0.into(),
            library,
            privileges,
            cancel,
        }
    }

    /// The invocation that a native function was called in.
    pub fn of(context: &NativeCallContext) -> Fallible<Arc<Self>> {
        Self::of_tag(context.tag())
    }

    pub(super) fn of_tag(tag: Option<&Dynamic>) -> Fallible<Arc<Self>> {
        tag.and_then(|tag| tag.read_lock::<Arc<Self>>().map(|it| it.clone()))
            .ok_or_else(|| "no script is running".into())
    }

    /// An engine of its own. They are cheap, and a shared one would make threads wait for each other.
    pub fn engine(self: &Arc<Self>) -> Engine {
        let mut engine = bare_engine();
        engine.set_default_tag(Dynamic::from(self.clone()));
        natives::install(&mut engine, &self.privileges);
        match self.privileges {
            Privileges::Hook => {
                engine.set_max_operations(HOOK_OPERATIONS).set_max_string_size(64 << 20).set_max_array_size(1 << 20)
            }
            Privileges::Sandbox(_) => engine
                .set_max_operations(SANDBOX_OPERATIONS)
                .set_max_string_size(4 << 20)
                .set_max_array_size(100_000)
                .set_max_map_size(100_000)
                .set_max_variables(64)
                .set_max_call_levels(16),
            Privileges::Tool(..) | Privileges::Live(_) => engine.set_max_call_levels(200),
        };
        if !matches!(self.privileges, Privileges::Sandbox(_)) {
            engine.set_module_resolver(Resolver(self.library.clone()));
            self.library.functions.iter().for_each(|module| _ = engine.register_global_module(module.clone()));
        }
        let (cancel, deadline) =
            (self.cancel.clone(), matches!(self.privileges, Privileges::Hook).then(|| Instant::now() + HOOK_TIME));
        let memory = matches!(self.privileges, Privileges::Sandbox(_)).then(MemoryWatch::start);
        let [stopped, is_full] = [false; 2].map(std::sync::atomic::AtomicBool::new);
        engine.on_progress(move |operations| {
            use std::sync::atomic::Ordering::Relaxed;
            if is_full.load(Relaxed) || memory.as_ref().is_some_and(MemoryWatch::is_exceeded) {
                is_full.store(true, Relaxed);
                return Some("it used too much memory, and was stopped".into());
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

    /// Runs `work` on a thread of its own, since a script blocks. Dropping the future stops the script.
    pub async fn on_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _ends_its_jobs_too = self.cancel.drop_guard_ref();
        let (invocation, (send, ended)) = (self.clone(), tokio::sync::oneshot::channel());
        let stack = if matches!(self.privileges, Privileges::Sandbox(_)) { SANDBOX_STACK } else { STACK };
        std::thread::Builder::new().name("script".into()).stack_size(stack).spawn(move || {
            let _runtime = invocation.handle.as_ref().map(Handle::enter);
            let _ = send.send(work(&invocation));
        })?;
        ended.await.map_err(|_| Error::new(ErrorKind::Script, "the script panicked"))?
    }

    /// Runs a whole file or snippet, and gives its last value.
    pub fn evaluate(&self, engine: &Engine, scope: &mut Scope, ast: &AST) -> Result<Dynamic> {
        engine.eval_ast_with_scope(scope, ast).map_err(|error| self.explain(&error, ast))
    }

    /// Calls one function of a file, after its top-level statements.
    pub fn call(&self, engine: &Engine, ast: &AST, function: &str, args: Vec<Dynamic>) -> Result<Dynamic> {
        let called = engine.call_fn_with_options(CallFnOptions::new(), &mut Scope::new(), ast, function, args);
        called.map_err(|error| {
            let (error, source) = (self.explain(&error, ast), ast.source().unwrap_or_default());
            // Rhai drops the place of an error that is about a limit, so the function's own line stands in.
            let text = self.library.text_of(source).filter(|_| error.place() == source);
            text.into_iter().fold(error, |error, text| error.at_line(line_of(&text, function)).quoting(&text))
        })
    }

    /// Calls a function of a script of the library, in the version that is in effect.
    pub fn call_named(&self, engine: &Engine, script: &str, function: &str, args: Vec<Dynamic>) -> Result<Dynamic> {
        self.call(engine, self.library.script(script)?.defining(function, args.len()), function, args)
    }

    fn explain(&self, error: &EvalAltResult, ast: &AST) -> Error {
        let explained = self.library.explain(error, ast.source().unwrap_or_default());
        match self.thrown.lock().take().filter(|thrown| thrown.to_string() == explained.message()) {
            Some(thrown) if matches!(thrown.kind(), ErrorKind::Blocked | ErrorKind::Interrupted) => {
                explained.with_kind(thrown.kind())
            }
            _ => explained,
        }
    }

    pub(super) fn throw(&self, error: Error) -> Box<EvalAltResult> {
        self.thrown.lock().insert(error).clone().into()
    }

    /// The code that the script passed to `exit`.
    pub fn exit_code(&self) -> Option<i64> {
        *self.exit_code.lock()
    }

    /// What the script's jobs and calls are cancelled by.
    pub fn work(&self) -> CancellationToken {
        self.work.lock().clone()
    }

    /// Cancels the script's jobs and calls, and lets the script go on.
    pub fn interrupt(&self) {
        std::mem::replace(&mut *self.work.lock(), self.cancel.child_token()).cancel();
    }

    /// Blocks the script until `future` is ready or the script is ended.
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> Fallible<T> {
        let handle = self
            .handle
            .as_ref()
            .filter(|_| !matches!(self.privileges, Privileges::Hook))
            .ok_or("a hook cannot wait")?;
        let mut future = std::pin::pin!(future);
        loop {
            let task = async {
                match &self.event_loop {
                    Some(event_loop) => event_loop.next().await,
                    None => std::future::pending().await,
                }
            };
            let woken = handle.block_on(async {
                tokio::select! {
                    biased;
                    () = self.cancel.cancelled() => Err(None),
                    value = &mut future => Ok(value),
                    task = task => Err(Some(task)),
                }
            });
            match woken {
                Ok(value) => return Ok(value),
                Err(Some(task)) => task(),
                Err(None) => return Err(EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE).into()),
            }
        }
    }

    /// Like [`wait`](Self::wait), for work that an interrupt should drop.
    pub fn wait_for_work<T>(&self, future: impl Future<Output = Result<T>>) -> Fallible<T> {
        let done = self.wait(self.work().run_until_cancelled_owned(future))?;
        done.unwrap_or_else(|| Err(Error::interrupted())).map_err(|error| self.throw(error))
    }

    /// Like [`wait`](Self::wait), for time that does not count against the script's own limit.
    pub(super) fn wait_for_others<T>(&self, future: impl Future<Output = T>) -> Fallible<T> {
        self.waiting.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let value = self.wait(future);
        self.waiting.fetch_sub(1, std::sync::atomic::Ordering::Relaxed);
        value
    }

    /// Like [`on_thread`](Self::on_thread), for a script that may take `limit` of its own time.
    pub(super) async fn on_thread_within<T: Send + 'static>(
        self: &Arc<Self>,
        limit: Duration,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        const TICK: Duration = Duration::from_millis(100);
        let overdue = async {
            let mut spent = Duration::ZERO;
            while spent < limit {
                tokio::time::sleep(TICK).await;
                spent +=
                    if self.waiting.load(std::sync::atomic::Ordering::Relaxed) == 0 { TICK } else { Duration::ZERO };
            }
        };
        tokio::select! {
            ended = self.on_thread(work) => ended,
            () = overdue => Err(Error::failed(format!("TimeoutError: no result after {} s", limit.as_secs()))),
        }
    }

    /// Counts a call. Waiting for tools is not a script's own time, so a model's loop of calls needs limits of its own.
    pub(super) fn count_call(&self, tool: &str) -> Fallible<()> {
        if !matches!(self.privileges, Privileges::Sandbox(_)) {
            return Ok(());
        }
        if tool == "run_script" {
            return Err("a script cannot run another; write a function instead".into());
        }
        let calls = self.calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        if calls >= SANDBOX_CALLS || self.began.elapsed() > SANDBOX_CALLING_TIME {
            let seconds = SANDBOX_CALLING_TIME.as_secs();
            let why = format!("it may make {SANDBOX_CALLS} calls within {seconds} s, and was stopped");
            return Err(EvalAltResult::ErrorTerminated(why.into(), Position::NONE).into());
        }
        Ok(())
    }

    /// The engine, for a script that may drive it.
    pub fn host(&self) -> Fallible<&Arc<dyn Host>> {
        match &self.privileges {
            Privileges::Live(host) => Ok(host),
            _ => Err("this is not available in a tool or a hook".into()),
        }
    }

    /// The call that this script is the body of, if it is one.
    pub(super) fn context(&self) -> Option<&ToolContext> {
        match &self.privileges {
            Privileges::Sandbox(context) | Privileges::Tool(context, _) => Some(context),
            Privileges::Hook | Privileges::Live(_) => None,
        }
    }

    /// The settings as they are now, which a reload may have changed.
    pub fn config(&self) -> Arc<crate::config::Config> {
        self.host().map_or_else(|_| self.library.config.clone(), |host| host.runtime().config.clone())
    }

    /// What the script's relative paths start from.
    pub fn cwd(&self) -> std::path::PathBuf {
        let place = self.context().map(|context| context.caller.place()).or(self.options.place.as_ref());
        place.map_or(&self.library.config.paths.cwd, |place| &place.cwd).clone()
    }
}

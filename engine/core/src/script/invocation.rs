//! One running of a script: what it may reach, where its output goes, and how it is stopped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rhai::{AST, CallFnOptions, Dynamic, Engine, EvalAltResult, NativeCallContext, Position, Scope};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::library::{Library, Printer, Stream};
use super::memory::MemoryWatch;
use super::sources::line_of;
use super::value::Fallible;
use crate::conversation::handle::Conversation;
use crate::runtime::hooks::HookContext;
use crate::runtime::loaded::Runtime;
use crate::runtime::options::RunOptions;
use crate::types::{
    Answer, Background, Error, ErrorKind, Event, EventKind, EventSink, Question, Result, ToolContext, Values,
};

const SANDBOX_CALLS: usize = 1000;
const SANDBOX_CALLING_TIME: Duration = Duration::from_secs(600);
/// Room for Rhai's deepest allowed recursion. Only the pages that are touched cost memory.
pub const STACK: usize = if cfg!(debug_assertions) { 64 << 20 } else { 8 << 20 };
/// Room to drop the longest chain of closures that `SANDBOX_OPERATIONS` can build, which takes a frame for each.
const SANDBOX_STACK: usize = 512 << 20;

/// The engine, as the scripts that drive it see it.
pub trait Host: Send + Sync {
    fn runtime(&self) -> Arc<Runtime>;
    fn library(&self) -> Arc<Library>;
    fn reload(&self) -> Result<()>;
}

/// Work that must be done on a script's thread while that script waits, such as showing a dialog.
pub trait EventLoop: Send + Sync {
    /// Ready once there is work. Must be cancel-safe.
    fn has_work(&self) -> BoxFuture<'_, ()>;
    /// Does the next piece of work, which may itself wait.
    fn work(&self);
    /// The conversation that the user is in.
    fn conversation(&self) -> Option<Conversation>;
}

/// Why a script runs, which fixes what it can reach.
pub enum Privileges {
    /// The policy and `on_tool` decide, with no effects and no waiting.
    Policy,
    /// An extension's hook that never waits, and so needs no thread.
    Inline,
    /// The model wrote it. It has its agent's tools and nothing else.
    Sandbox(ToolContext),
    /// A user's tool has its caller's tools, and programs, files and state.
    Tool(ToolContext),
    /// An extension's provider has programs, files and state, and no tool.
    Provider,
    /// A script that the user ran has everything, and so has any other hook.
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
    /// Gets every event as it happens, whether or not the script reads it too.
    pub tap: Option<EventSink>,
    /// For a hook, the run that it belongs to.
    pub hook_context: Option<HookContext>,
    pub event_loop: Option<Arc<dyn EventLoop>>,
    /// What the script's runs start from.
    pub options: RunOptions,
    pub args: Vec<String>,
    /// Whose stores it sees. For hooks, this is the extension whose turn it is.
    pub owner: Mutex<Arc<str>>,
    /// Where what it starts belongs, if no hook, call or front end says.
    pub background: Mutex<Option<Arc<Background>>>,
    /// It is in a function that draws the screen, and so may start nothing.
    pub is_drawing: std::sync::atomic::AtomicBool,
    handle: Option<Handle>,
    work: Mutex<CancellationToken>,
    jobs: Mutex<CancellationToken>,
    pub exit_code: Mutex<Option<i64>>,
    /// The last error thrown at the script, so that its kind survives if nothing catches it.
    pub thrown: Mutex<Option<Error>>,
    refusal: Mutex<Option<Error>>,
    /// How many waits for the user or another tool are under way. That time is not the script's own.
    pub waiting: std::sync::atomic::AtomicUsize,
    pub memory: MemoryWatch,
    began: Instant,
    calls: std::sync::atomic::AtomicUsize,
}

impl Invocation {
    pub fn new(library: Arc<Library>, privileges: Privileges, cancel: CancellationToken) -> Self {
        Self {
            printer: library.printer.clone(),
            handle: Handle::try_current().ok(),
            work: cancel.child_token().into(),
            jobs: cancel.child_token().into(),
            events: Arc::new(drop),
            tap: None,
            hook_context: None,
            event_loop: None,
            options: RunOptions::new(),
            args: Vec::new(),
            owner: Mutex::new("script".into()),
            background: Mutex::default(),
            is_drawing: false.into(),
            exit_code: Mutex::default(),
            thrown: Mutex::default(),
            refusal: Mutex::default(),
            waiting: 0.into(),
            memory: MemoryWatch::new(library.config.resident_bytes),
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

    pub fn of_tag(tag: Option<&Dynamic>) -> Fallible<Arc<Self>> {
        tag.and_then(|tag| tag.read_lock::<Arc<Self>>().map(|it| it.clone()))
            .ok_or_else(|| "no script is running".into())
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
            let text = self.library.sources.text_of(source).filter(|_| error.place() == source);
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
            Some(thrown) if matches!(thrown.kind(), ErrorKind::Blocked | ErrorKind::Interrupted | ErrorKind::Limit) => {
                explained.with_kind(thrown.kind())
            }
            _ => explained,
        }
    }

    pub fn throw(&self, error: Error) -> Box<EvalAltResult> {
        self.thrown.lock().insert(error).clone().into()
    }

    /// The code that the script passed to `exit`.
    pub fn exit_code(&self) -> Option<i64> {
        *self.exit_code.lock()
    }

    /// What the call or program that the script waits for is cancelled by.
    pub fn work(&self) -> CancellationToken {
        self.work.lock().clone()
    }

    /// What the script's jobs are cancelled by.
    pub fn jobs(&self) -> CancellationToken {
        self.jobs.lock().clone()
    }

    /// Cancels the script's jobs and calls. It may go on and tidy up, but no new job runs until [`resume`](Self::resume).
    pub fn interrupt(&self) {
        std::mem::replace(&mut *self.work.lock(), self.cancel.child_token()).cancel();
        self.jobs.lock().cancel();
    }

    pub fn resume(&self) {
        let mut jobs = self.jobs.lock();
        if jobs.is_cancelled() {
            *jobs = self.cancel.child_token();
        }
    }

    /// Sets what the script's runs and calls start from. With `unattended` ones, their processes end with the script.
    pub fn start_runs_from(&mut self, mut options: RunOptions) {
        if options.is_unattended {
            options.ends_processes.get_or_insert_with(|| self.cancel.clone());
        }
        // The script's own `exec` and paths work in the workspace too.
        options.place =
            options.workspace.as_ref().and_then(|workspace| Some(workspace.enter(None).ok()??.0)).or(options.place);
        self.options = options;
    }

    /// Lets the script's runs and chats take their mode, model and approver from a conversation.
    pub fn inherit_from(&mut self, conversation: &Conversation) {
        self.options.controls = Some(conversation.controls.clone());
    }

    /// What a run or a call starts from now. One that a hook starts does not fire that extension's hooks.
    pub fn run_options(&self) -> RunOptions {
        let mut options =
            self.hook_context.as_ref().map_or(&self.options, |hook_context| &hook_context.options).clone();
        options.scope.muted.extend(self.hook_context.as_ref().map(|_| self.owner()));
        options
    }

    /// Ties a run to this script. Once the engine's budget is spent this throws, so that a loop of runs ends.
    pub fn for_job(&self, options: RunOptions) -> Fallible<RunOptions> {
        let enforced = self.host()?.runtime().budget.enforce();
        enforced.map_err(|error| self.throw(self.refusal.lock().insert(error).clone()))?;
        Ok(RunOptions { parent: Some(self.jobs()), ..options })
    }

    /// Why one of the script's runs was not started, if the budget was spent.
    pub fn refusal(&self) -> Option<Error> {
        self.refusal.lock().clone()
    }

    pub fn set_owner(&self, owner: impl Into<Arc<str>>) {
        *self.owner.lock() = owner.into();
    }

    pub fn owner(&self) -> Arc<str> {
        self.owner.lock().clone()
    }

    pub fn run_values(&self) -> Option<Arc<dyn Values>> {
        self.hook_context
            .as_ref()
            .map(|hook_context| hook_context.stores.run.clone())
            .or_else(|| Some(self.context()?.caller.stores().run))
    }

    pub fn conversation_values(&self) -> Option<Arc<dyn Values>> {
        let of_run = self
            .hook_context
            .as_ref()
            .map(|hook_context| hook_context.stores.clone())
            .or_else(|| Some(self.context()?.caller.stores()));
        of_run.map(|stores| stores.conversation).or_else(|| Some(self.event_loop.as_ref()?.conversation()?.values()))
    }

    /// That of its conversation. A script that has none gets its own, which ends with it.
    pub fn background(&self) -> Arc<Background> {
        let of_hook = self.hook_context.as_ref().and_then(|it| it.options.scope.background.clone());
        let of_call = || Some(self.context()?.caller.background().clone());
        let of_user = || Some(self.event_loop.as_ref()?.conversation()?.background);
        let own = || {
            let (background, ended) = (Arc::<Background>::default(), self.cancel.clone().cancelled_owned());
            background.listen(self.sink(), false);
            let closed = background.clone();
            tokio::spawn(ended.map(move |()| closed.close()));
            background
        };
        of_hook
            .or_else(of_call)
            .or_else(of_user)
            .unwrap_or_else(|| self.background.lock().get_or_insert_with(own).clone())
    }

    /// Where the events go that the script cannot read itself.
    pub fn sink(&self) -> EventSink {
        let (events, Some(tap)) = (self.events.clone(), self.tap.clone()) else { return self.events.clone() };
        Arc::new(move |event| {
            events(event.clone());
            tap(event);
        })
    }

    /// Sends an event of the script's own.
    pub fn emit(&self, kind: EventKind) {
        match &self.hook_context {
            Some(hook_context) => (hook_context.emit)(kind),
            None => self.sink()(Event::new(kind, "script", "script")),
        }
    }

    /// Tells the user something, apart from the script's output.
    pub fn log(&self, level: &str, text: &str) {
        let notice = || EventKind::Notice { level: level.into(), text: self.library.config.keys.mask(text).into() };
        match self.context() {
            Some(call) => call.log(level, text),
            None if self.hook_context.is_some() || level == "attention" => self.emit(notice()),
            None if level == "info" => (self.printer)(Stream::Err, text),
            None => (self.printer)(Stream::Err, &format!("{level}: {text}")),
        }
    }

    /// Puts a question to whoever answers for this script.
    pub fn ask(&self, question: Question) -> Fallible<Answer> {
        if let Some(call) = self.context() {
            return self.wait_for_others(call.caller.ask(question));
        }
        let (runtime, options, report) = (self.host()?.runtime(), self.run_options(), |kind| self.emit(kind));
        self.wait_for_others(runtime.controls_of(&options).ask(question, &runtime.config.keys, report))
    }

    /// Blocks the script until `future` is ready or the script is ended.
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> Fallible<T> {
        let handle = self
            .handle
            .as_ref()
            .filter(|_| !matches!(self.privileges, Privileges::Policy | Privileges::Inline))
            .ok_or("this hook cannot wait")?;
        let mut future = std::pin::pin!(future);
        loop {
            let task = async {
                match &self.event_loop {
                    Some(event_loop) => event_loop.has_work().await,
                    None => std::future::pending().await,
                }
            };
            // What came before the work is handled before it, such as the events that led up to a question.
            let woken = handle.block_on(async {
                tokio::select! {
                    biased;
                    () = self.cancel.cancelled() => None,
                    value = &mut future => Some(Some(value)),
                    () = task => Some((&mut future).now_or_never()),
                }
            });
            // A model's script could otherwise hide its growth behind calls.
            if !matches!(self.privileges, Privileges::Sandbox(_)) {
                self.memory.note_wait();
            }
            match woken {
                Some(Some(value)) => return Ok(value),
                Some(None) => self.event_loop.iter().for_each(|event_loop| event_loop.work()),
                None => return Err(EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE).into()),
            }
        }
    }

    /// Like [`wait`](Self::wait), for work that an interrupt should drop.
    pub fn wait_for_work<T>(&self, future: impl Future<Output = Result<T>>) -> Fallible<T> {
        let done = self.wait(self.work().run_until_cancelled_owned(future))?;
        done.unwrap_or_else(|| Err(Error::interrupted())).map_err(|error| self.throw(error))
    }

    /// Like [`wait`](Self::wait), for time that does not count against the script's own limit.
    pub fn wait_for_others<T>(&self, future: impl Future<Output = T>) -> Fallible<T> {
        self.waiting.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let value = self.wait(future);
        self.waiting.fetch_sub(1, std::sync::atomic::Ordering::Relaxed);
        value
    }

    /// Like [`on_thread`](Self::on_thread), for a script that may take `limit` of its own time.
    pub async fn on_thread_within<T: Send + 'static>(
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
    pub fn count_call(&self, tool: &str) -> Fallible<()> {
        let Privileges::Sandbox(context) = &self.privileges else { return Ok(()) };
        if tool == context.tool {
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
            _ => Err("this is not available in a tool, a provider or the policy".into()),
        }
    }

    /// The call that this script is the body of, if it is one.
    pub fn context(&self) -> Option<&ToolContext> {
        match &self.privileges {
            Privileges::Sandbox(context) | Privileges::Tool(context) => Some(context),
            _ => None,
        }
    }

    /// Where the run or the row that the script belongs to works.
    pub fn place(&self) -> Option<&crate::types::Place> {
        let of_call = self.context().map(|context| context.caller.place());
        of_call.or(self.options.place.as_ref()).or_else(|| self.hook_context.as_ref()?.options.place.as_ref())
    }

    /// What the script's relative paths start from.
    pub fn cwd(&self) -> std::path::PathBuf {
        let place = self.context().map(|context| context.caller.place()).or(self.options.place.as_ref());
        // A hook works at the project's top, since that is where `request.path` starts from.
        let of_hook = || Some(&self.hook_context.as_ref()?.options.place.as_ref()?.root);
        place.map(|place| &place.cwd).or_else(of_hook).unwrap_or(&self.library.config.cwd).clone()
    }
}

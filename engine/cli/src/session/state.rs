//! What a session's threads share, and the calls into its scripts.

use rhagent_host::script::natives::conversation_of;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rhagent_core::script::{Extensions, Invocation};
use rhagent_core::{Conversation, Error, ErrorKind, Result, RunOptions};
use rhagent_host::Engine;
use rhai::{AST, Dynamic, Scope};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::front_end::FrontEnd;
use super::tasks::Tasks;
use crate::view::screen::Screen;
use crate::view::text::Text;

/// All that outlives a reload.
pub struct Session {
    pub engine: Engine,
    /// Holds the user's mode and model, and the requests that wait for them. Every run and chat here inherits from it.
    pub base: Conversation,

    /// The command line, as `repl.flags` shows it, and as the options that runs start from.
    pub flags: Value,
    pub options: RunOptions,
    pub screen: Arc<Mutex<Screen>>,
    /// Lines that wait for the turn to end.
    pub queued: Mutex<VecDeque<String>>,
    pub tasks: Tasks,
    pub scripts: Mutex<Option<Arc<Scripts>>>,
    /// What scripts keep on the `repl` handle.
    pub state: Mutex<rhai::Map>,

    /// How often the user has asked to stop since the last prompt, and what the script has computed since.
    pub interrupts: AtomicU64,
    pub operations_since: AtomicU64,
    pub eval_scope: Mutex<EvalScope>,
    pub end: CancellationToken,
}

/// The value of `repl`: state that scripts keep, and a few properties that reach the engine.
#[derive(Clone)]
pub struct Handle(pub Arc<Session>);

/// What `evaluate` keeps from one line to the next.
#[derive(Default)]
pub struct EvalScope {
    pub variables: Scope<'static>,
    pub functions: AST,
    pub imports: String,
}

/// The scripts as of one load.
pub struct Scripts {
    pub front_end: Arc<dyn FrontEnd>,
    pub invocation: Arc<Invocation>,
    pub extensions: Arc<Extensions>,
    pub engine: rhai::Engine,
    pub pinned: std::sync::Once,
}

pub struct Command {
    pub help: String,
    pub source: Source,
    /// Its place among the extensions, unless `repl.rhai` has it.
    extension: Option<usize>,
}

/// Who defines a command. Of two with one name, the later here wins.
#[derive(PartialEq, PartialOrd, Clone, Copy)]
pub enum Source {
    Repl,
    Extension,
    UsersExtension,
    UsersRepl,
}

impl Session {
    pub fn new(
        engine: Engine,
        base: Conversation,
        options: RunOptions,
        flags: Value,
        screen: Arc<Mutex<Screen>>,
        end: CancellationToken,
    ) -> Arc<Self> {
        base.set_model(flags["model"].as_str());
        base.set_effort(flags["effort"].as_str());
        Arc::new(Self {
            engine,
            base,
            flags,
            options,
            screen,
            end,
            queued: Mutex::default(),
            tasks: Tasks::default(),
            scripts: Mutex::default(),
            state: Mutex::default(),
            interrupts: 0.into(),
            operations_since: 0.into(),
            eval_scope: Mutex::default(),
        })
    }

    /// Drops what refers back to it, so that its conversation's file is free for another to open.
    pub fn let_go(&self) {
        *self.scripts.lock() = None;
        *self.eval_scope.lock() = EvalScope::default();
        self.state.lock().clear();
        std::iter::from_fn(|| self.tasks.take()).for_each(drop);
    }

    pub fn scripts(&self) -> Arc<Scripts> {
        self.scripts.lock().clone().expect("scripts are loaded before anything calls them")
    }

    pub fn front_end(&self) -> Arc<dyn FrontEnd> {
        self.scripts().front_end.clone()
    }

    /// Calls a function of the script, and reports its error.
    pub fn hook(self: &Arc<Self>, function: &str, args: impl IntoIterator<Item = Dynamic>) -> Option<Dynamic> {
        self.scripts().call(self, function, args).inspect_err(|error| self.report(error)).ok()
    }

    /// An error in words. A place in a shipped script means nothing to the user, unless they ask for more.
    pub fn describe(&self, error: &Error) -> String {
        let whole = error.to_string();
        if whole.starts_with("builtin/") && self.flags["verbose"] != true { error.message().into() } else { whole }
    }

    pub fn report(self: &Arc<Self>, error: &Error) {
        if self.end.is_cancelled() {
            return;
        }
        self.forget_interrupts();
        let said = if error.kind() == ErrorKind::Interrupted { "interrupted".into() } else { self.describe(error) };
        if self.scripts().call(self, "on_error", [said.as_str().into()]).is_err() {
            self.screen.lock().print(&Text::plain(&format!("error: {said}")));
        }
    }

    /// Stops the script's work, and keeps the conversation.
    pub fn interrupt(&self) {
        self.interrupts.fetch_add(1, Relaxed);
        let Some(scripts) = self.scripts.lock().clone() else { return };
        let queued = self.take_queued();
        scripts.front_end.give_back(queued);
        scripts.invocation.interrupt();
    }

    pub fn forget_interrupts(&self) {
        self.interrupts.store(0, Relaxed);
        self.operations_since.store(0, Relaxed);
    }

    /// Takes a new line or key as a fresh start, on which an earlier interrupt has no bearing.
    pub fn resume(&self) {
        self.forget_interrupts();
        self.scripts().invocation.resume();
    }

    /// The conversation that the script keeps as `repl.chat`.
    pub fn conversation(&self) -> Option<Conversation> {
        self.state.lock().get("chat").and_then(conversation_of)
    }

    /// Has `on_open` called for the conversation, which has just been chosen or reloaded.
    pub fn open_conversation(&self) {
        let (Some(conversation), scripts) = (self.conversation(), self.scripts()) else { return };
        // An editor hears of background work during a prompt, and at no other time.
        if scripts.front_end.editor().is_none() {
            conversation.background.listen(scripts.invocation.sink(), scripts.front_end.begins_turns());
        }
        let (opening, interrupted) = (conversation.open(scripts.invocation.run_options()), scripts.invocation.work());
        let _ = scripts.invocation.wait(interrupted.run_until_cancelled(opening));
    }

    /// Lets an extension's message begin a turn, if one waits. Says whether one did.
    pub fn wake_up(self: &Arc<Self>) -> bool {
        let waits = self.conversation().is_some_and(|it| it.background.with_wakes(|wakes| !wakes.is_empty()));
        waits && self.front_end().begins_turns() && self.hook("on_wake", []).is_some_and(|it| it.as_bool() == Ok(true))
    }

    pub fn mode(&self) -> String {
        self.conversation().map_or_else(|| self.base.mode(), |conversation| conversation.mode())
    }

    /// Keeps a line for after the turn. If the user has stopped that turn, it goes back to them instead.
    pub fn queue(&self, line: String) {
        self.queued.lock().push_back(line);
        if self.interrupts.load(Relaxed) > 0 {
            self.front_end().give_back(self.take_queued());
        }
    }

    pub fn next_queued(&self) -> Option<String> {
        self.queued.lock().pop_front()
    }

    pub fn take_queued(&self) -> Vec<String> {
        self.queued.lock().drain(..).collect()
    }

    /// Whether the open dialog's question no longer waits.
    pub fn is_withdrawn(&self) -> bool {
        self.tasks.open_request().is_some_and(|request| !self.base.is_waiting(&request))
    }
}

impl Scripts {
    /// Calls a command, or a function of `repl.rhai` or `editor.rhai`, with the `repl` handle before `args`.
    pub fn call(
        &self,
        session: &Arc<Session>,
        function: &str,
        args: impl IntoIterator<Item = Dynamic>,
    ) -> Result<Dynamic> {
        let args = std::iter::once(Dynamic::from(Handle(session.clone()))).chain(args).collect();
        self.invocation.memory.reset();
        let Some(name) = function.strip_prefix("cmd_") else {
            let script = if self.front_end.editor().is_some() { "editor" } else { "repl" };
            return self.invocation.call_named(&self.engine, script, function, args);
        };
        match self.commands()?.get(name).and_then(|command| command.extension) {
            Some(at) => self.invocation.call(
                &self.engine,
                self.extensions.named()[at].script.defining(function, 2),
                function,
                args,
            ),
            None => self.invocation.call_named(&self.engine, "repl", function, args),
        }
    }

    /// The command that is in effect under each name.
    pub fn commands(&self) -> Result<BTreeMap<String, Command>> {
        let repl = self.invocation.library.script("repl")?;
        let extensions = self.extensions.named().iter().enumerate().map(|(at, it)| (Some(at), &it.script));
        let mut commands = BTreeMap::<String, Command>::new();
        for (extension, script) in [(None, &repl)].into_iter().chain(extensions) {
            for function in script.functions() {
                let Some(name) = function.name.strip_prefix("cmd_") else { continue };
                let source = match (extension, script.is_overridden(&function.name)) {
                    (None, false) => Source::Repl,
                    (Some(_), false) => Source::Extension,
                    (Some(_), true) => Source::UsersExtension,
                    (None, true) => Source::UsersRepl,
                };
                if commands.get(name).is_none_or(|other| other.source <= source) {
                    commands.insert(name.into(), Command { help: function.comment, source, extension });
                }
            }
        }
        Ok(commands)
    }

    /// What a function gives in each extension that has it, other than `()`. It draws, so it may start nothing.
    pub fn ask_extensions(&self, session: &Arc<Session>, function: &str, args: &[Dynamic]) -> Vec<Result<Dynamic>> {
        let args = [&[Dynamic::from(Handle(session.clone()))], args].concat();
        let was_drawing = self.invocation.is_drawing.swap(true, Relaxed);
        let defining = self.extensions.named().iter().filter(|it| it.defines(function, args.len()));
        let answers = defining.map(|it| {
            self.invocation.call(&self.engine, it.script.defining(function, args.len()), function, args.clone())
        });
        let answers = answers.filter(|it| !it.as_ref().is_ok_and(Dynamic::is_unit)).collect();
        self.invocation.is_drawing.store(was_drawing, Relaxed);
        answers
    }
}

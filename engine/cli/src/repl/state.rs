//! What the REPL's threads share, and the calls into its script.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use rhagent_core::{Error, ErrorKind, Result};
use rhagent_host::script::{Extensions, Invocation, conversation_of, to_json};
use rhagent_host::{Conversation, Engine, RunOptions};
use rhai::{AST, Dynamic, Scope};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::history::History;
use super::keys::{Bindings, KeyboardLock, TypeAhead};
use super::screen::{self, Screen};
use super::tasks::Tasks;
use super::text::Text;

/// All that outlives a reload.
pub struct Repl {
    pub engine: Engine,
    /// Holds the user's mode and model, and the requests that wait for them. Every run and chat here inherits from it.
    pub base: Conversation,
    /// Why the bell should ring when the REPL next waits for the user.
    pub attention: Mutex<Option<String>>,
    /// The command line, as `repl.flags` shows it, and as the options that runs start from.
    pub flags: Value,
    pub options: RunOptions,
    /// Lines are read and written with no editor and no styles.
    pub is_plain: bool,
    /// Someone is typing on stdin.
    pub has_person: bool,
    pub editor: Option<Arc<dyn Editor>>,
    pub screen: Arc<Mutex<Screen>>,
    /// Held by whoever reads keys or draws.
    pub console: Mutex<KeyboardLock>,
    pub type_ahead: Mutex<TypeAhead>,
    pub bindings: Mutex<Bindings>,
    pub history: Mutex<History>,
    pub tasks: Tasks,
    pub scripts: Mutex<Option<Arc<Scripts>>>,
    /// What scripts keep on the `repl` handle.
    pub state: Mutex<rhai::Map>,
    /// Makes the line editor return.
    pub wake: Arc<AtomicBool>,
    /// How often the user has asked to stop since the last prompt, and what the script has computed since.
    pub interrupts: AtomicU64,
    pub operations_since: AtomicU64,
    pub eval_scope: Mutex<EvalScope>,
    pub end: CancellationToken,
}

/// An editor that has the terminal's place.
pub trait Editor: Send + Sync {
    fn update(&self, update: Value);
    /// Blocks until the editor answers. It is `None` if the editor refuses, or once `is_cancelled`.
    fn request(&self, method: &str, params: Value, is_cancelled: &dyn Fn() -> bool) -> Option<Value>;
}

/// The value of `repl`: state that scripts keep, and a few properties that reach the engine.
#[derive(Clone)]
pub struct Handle(pub Arc<Repl>);

/// What `evaluate` keeps from one line to the next.
#[derive(Default)]
pub struct EvalScope {
    pub variables: Scope<'static>,
    pub functions: AST,
    pub imports: String,
}

/// The REPL's scripts as of one load.
pub struct Scripts {
    pub invocation: Arc<Invocation>,
    pub extensions: Arc<Extensions>,
    pub engine: rhai::Engine,
    pub pinned: std::sync::Once,
}

impl Repl {
    /// A plain one, with nobody at stdin.
    pub fn new(
        engine: Engine,
        base: Conversation,
        options: RunOptions,
        flags: Value,
        screen: Arc<Mutex<Screen>>,
        end: CancellationToken,
    ) -> Self {
        base.set_model(flags["model"].as_str());
        base.set_effort(flags["effort"].as_str());
        Self {
            flags,
            base,
            attention: Mutex::default(),
            history: History::open(&engine.config().paths).into(),
            console: KeyboardLock::by_editor().into(),
            type_ahead: Mutex::default(),
            bindings: Mutex::default(),
            tasks: Tasks::default(),
            scripts: Mutex::default(),
            state: Mutex::default(),
            wake: Arc::default(),
            interrupts: 0.into(),
            operations_since: 0.into(),
            eval_scope: Mutex::default(),
            end,
            engine,
            options,
            is_plain: true,
            has_person: false,
            editor: None,
            screen,
        }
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
        self.type_ahead.lock().unqueue();
        self.scripts.lock().iter().for_each(|scripts| scripts.invocation.interrupt());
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

    pub fn mode(&self) -> String {
        self.conversation().map_or_else(|| self.base.mode(), |conversation| conversation.mode())
    }

    /// Keeps a line for after the turn. If the user has stopped that turn, it goes back to them instead.
    pub fn queue(&self, line: String) {
        let mut type_ahead = self.type_ahead.lock();
        type_ahead.queued.push_back(line);
        if self.interrupts.load(Relaxed) > 0 {
            type_ahead.unqueue();
        }
    }

    /// Whether the open dialog's question no longer waits.
    pub fn is_withdrawn(&self) -> bool {
        self.tasks.open_request().is_some_and(|request| !self.base.is_waiting(&request))
    }

    /// Calls the user back, if a script has asked for that.
    pub fn ring(&self) {
        if let Some(reason) = self.attention.lock().take() {
            let reason: String = reason.chars().filter(|c| !c.is_control()).take(200).collect();
            // A notification for the terminals that show one, then the bell for all.
            screen::write(&format!("\x1b]9;rhagent: {reason}\x07\x07"));
        }
    }

    pub fn set_draft(&self, draft: String) {
        let mut type_ahead = self.type_ahead.lock();
        if type_ahead.draft != draft {
            (type_ahead.draft, type_ahead.cursor) = (draft, None);
        }
    }
}

impl Scripts {
    /// Calls a command, or a function of `repl.rhai` or `editor.rhai`, with the `repl` handle before `args`.
    pub fn call(&self, repl: &Arc<Repl>, function: &str, args: impl IntoIterator<Item = Dynamic>) -> Result<Dynamic> {
        let args = std::iter::once(Dynamic::from(Handle(repl.clone()))).chain(args).collect();
        self.invocation.memory.reset();
        // The user's own REPL has the last word, then the extensions, then the shipped REPL.
        let is_command =
            function.starts_with("cmd_") && !self.invocation.library.script("repl")?.is_overridden(function);
        let defining =
            self.extensions.all.iter().rfind(|it| is_command && it.functions.iter().any(|it| it.name == function));
        match defining {
            Some(extension) => {
                self.invocation.call(&self.engine, extension.script.defining(function, 2), function, args)
            }
            None if repl.editor.is_some() && !function.starts_with("cmd_") => {
                self.invocation.call_named(&self.engine, "editor", function, args)
            }
            None => self.invocation.call_named(&self.engine, "repl", function, args),
        }
    }

    /// What each extension's `status_line` gives. One that fails shows its error there.
    pub fn status_lines(&self, repl: &Arc<Repl>) -> Vec<Dynamic> {
        let showing = self.extensions.all.iter().filter(|it| it.functions.iter().any(|it| it.name == "status_line"));
        let lines = showing.map(|extension| {
            let (ast, handle) = (extension.script.defining("status_line", 1), Dynamic::from(Handle(repl.clone())));
            let line = self.invocation.call(&self.engine, ast, "status_line", vec![handle]);
            line.unwrap_or_else(|error| format!("{}: {}", error.place(), error.message()).into())
        });
        lines.filter(|line| !line.is_unit()).collect()
    }

    /// The prompt and the keys, without which nothing can be typed.
    pub fn prompt(&self, repl: &Arc<Repl>) -> Result<(Text, Bindings)> {
        let keys = to_json(&self.call(repl, "key_bindings", [])?).ok().and_then(|it| serde_json::from_value(it).ok());
        let keys = keys.ok_or_else(|| Error::config("`key_bindings` must give a map from keys to strings"))?;
        Ok((Text::of(&self.call(repl, "prompt", [])?), keys))
    }
}

//! What every command shares: its flags, its engine, and the signals that stop it.

use std::sync::{Arc, OnceLock};

use rhagent_config::{Config, Grants, Paths, Roots};
use rhagent_core::{Budget, ErrorKind, Result};
use rhagent_host::script::TESTING;
use rhagent_host::{Builder, Engine};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Exit;
use super::flags::Shared;
use super::natives::COMMAND_LINE;
use crate::console::{self, STDOUT_CLOSED, STDOUT_FAULT};

pub struct Session {
    pub flags: Shared,
    /// The command line without the subcommands in Rhai.
    pub built_in: fn() -> clap::Command,
    /// Cancelled by the first Ctrl-C, and whenever `abort` is.
    pub interrupt: CancellationToken,
    /// Cancelled by a second Ctrl-C, by SIGTERM or SIGHUP, or when stdout closes.
    pub abort: CancellationToken,
    /// What `--max-cost` allows.
    pub budget: Budget,
    engine: OnceLock<Engine>,
    /// The exit code of the signal that aborted it.
    signalled: Arc<OnceLock<Exit>>,
}

impl Session {
    pub fn new(flags: Shared, built_in: fn() -> clap::Command) -> Self {
        let abort = STDOUT_CLOSED.child_token();
        let budget = Budget::new(None, flags.max_cost);
        Self {
            flags,
            built_in,
            budget,
            interrupt: abort.child_token(),
            abort,
            engine: OnceLock::new(),
            signalled: Arc::default(),
        }
    }

    pub fn watch_signals(&self) -> Result<()> {
        let (mut interrupts, interrupt, abort) =
            (signal(SignalKind::interrupt())?, self.interrupt.clone(), self.abort.clone());
        tokio::spawn(async move {
            for token in [interrupt, abort] {
                interrupts.recv().await;
                token.cancel();
            }
        });
        self.watch_endings()
    }

    /// Watches the signals that abort, and leaves Ctrl-C to the caller.
    pub fn watch_endings(&self) -> Result<()> {
        let hangup = (!rhagent_sandbox::process::is_hangup_ignored()).then(SignalKind::hangup);
        for kind in [SignalKind::terminate(), SignalKind::quit()].into_iter().chain(hangup) {
            let (mut signals, abort, signalled) = (signal(kind)?, self.abort.clone(), self.signalled.clone());
            tokio::spawn(async move {
                signals.recv().await;
                let _ = signalled.set(Exit(128 + kind.as_raw_value() as u8));
                abort.cancel();
            });
        }
        Ok(())
    }

    fn roots(&self) -> Roots {
        Roots { cwd: self.flags.cwd.clone(), user_home: true, project: true, ..Roots::default() }
    }

    pub fn paths(&self) -> Result<Paths> {
        Paths::find(&self.roots())
    }

    /// The settings alone, for commands that must work while a script is broken.
    pub fn config(&self) -> Result<Config> {
        Config::load(self.paths()?, Arc::new(Grants::new(self.flags.trust_project)), None)
    }

    /// An engine as the flags describe it, with the user's home and project.
    pub fn builder(&self) -> Builder {
        let Shared { models, effort, yes, mode, trust_project, extensions, trace_hooks, .. } = self.flags.clone();
        let (roots, packages) =
            (self.roots(), vec![&COMMAND_LINE, &TESTING, &super::test_repl::TEST_REPL, &crate::session::NATIVES]);
        // A hook's `print` must not mix with the answer.
        let mut builder =
            Builder { roots, trust_project, packages, ..Engine::builder() }.on_print(|line| console::note(line));
        builder = models.into_iter().fold(builder, Builder::model);
        builder = effort.into_iter().fold(builder, Builder::effort);
        builder = mode.into_iter().fold(builder, Builder::mode);
        builder = extensions.into_iter().fold(builder, Builder::extension).budget(self.budget.clone());
        builder.folders.clone_from(&self.flags.add_dir);
        let appended = self.flags.append_system_prompt.as_deref().map(toml::Value::from);
        let appended = appended.map(|text| format!("script.append_system_prompt = {text}"));
        let settings = trace_hooks.then(|| "extensions.trace = true".into()).into_iter().chain(appended);
        builder.config = settings.reduce(|above, line| format!("{above}\n{line}"));
        if yes { builder.approve_all() } else { builder }
    }

    /// The session's engine, built when first needed and shut down at the end.
    pub fn engine(&self) -> Result<&Engine> {
        match self.engine.get() {
            Some(engine) => Ok(engine),
            None => self.adopt(self.builder()),
        }
    }

    /// Builds the session's engine from a changed [`builder`](Self::builder).
    pub fn adopt(&self, builder: Builder) -> Result<&Engine> {
        let engine = builder.build().map_err(|error| error.with_kind(ErrorKind::Config))?;
        crate::diagnostics::mask_keys_of(&engine.config());
        Ok(self.engine.get_or_init(|| engine))
    }

    /// The engine, after saying briefly what is wrong or waits for approval.
    pub async fn started(&self) -> Result<&Engine> {
        let engine = self.engine()?;
        engine.start_up_notes().await.iter().for_each(console::note);
        engine.config().trust.check_guards().map(|()| engine)
    }

    /// A script names its own agents and may need no model, so only what the flags ask for is checked before it starts.
    pub fn check_model_of_script(&self) -> Result<()> {
        let engine = self.engine()?;
        let has_model = engine.describe_model(None).map(drop);
        match has_model {
            Ok(()) if self.flags.max_cost.is_some() && engine.agents().iter().any(|it| it.name == "main") => {
                engine.check(&rhagent_core::RunOptions::new())
            }
            Err(error) if self.flags.model().is_some() => Err(error),
            _ => Ok(()),
        }
    }

    /// Ends every child. Gives the exit code if something outside the command decides it.
    pub async fn close(&self) -> Option<Exit> {
        if let Some(engine) = self.engine.get() {
            engine.shutdown().await;
        }
        let of_stdout = STDOUT_FAULT.get().map(|fault| {
            if fault.kind() == std::io::ErrorKind::BrokenPipe {
                return Exit(128 + libc::SIGPIPE as u8);
            }
            console::note(format_args!("error: cannot write to stdout: {fault}"));
            Exit::FAILED
        });
        self.signalled.get().copied().or(of_stdout)
    }
}

//! An engine on a runtime of its own, whose work Python starts and cancels as numbered jobs.
//!
//! A job's last message is always `done` or `fault`, unless the engine is closed first.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};
use pyo3::prelude::*;
use rhagent_core::{Arguments, Contract, Error, Origin, Result, RunOptions, Status};
use rhagent_host::Builder;
use rhagent_host::batch::{self, Item};
use rhagent_host::catalog::agent_from_fields;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::conversation::Conversation;
use crate::mailbox::{InProcessTool, Mailbox, fault, read};
use crate::raised::Raises;
use crate::workspace::Workspace;

/// How long a closing engine waits for its tasks.
const GRACE: Duration = Duration::from_secs(3);

/// The arguments of Python's `Engine(...)`.
#[derive(Deserialize)]
struct EngineArgs {
    model: Option<String>,
    mode: Option<String>,
    config: Option<String>,
    cwd: Option<PathBuf>,
    home: Option<PathBuf>,
    state_dir: Option<PathBuf>,
    project: bool,
    tools: Vec<Arc<Contract>>,
    agents: IndexMap<String, Arguments>,
    scripts: HashMap<String, String>,
    extensions: Vec<PathBuf>,
    approves: bool,
    prints: bool,
}

impl EngineArgs {
    fn builder(self, mailbox: &Arc<Mailbox>) -> Result<Builder> {
        let mut builder =
            Builder { config: self.config, scripts: self.scripts, extensions: self.extensions, ..Builder::default() };
        (builder.roots.cwd, builder.roots.home, builder.roots.state) = (self.cwd, self.home, self.state_dir);
        builder.roots.project = self.project;
        builder = self.model.into_iter().fold(builder, Builder::model);
        builder = self.mode.into_iter().fold(builder, Builder::mode);
        for contract in self.tools {
            builder = builder.tool(InProcessTool { contract, mailbox: mailbox.clone() });
        }
        for (name, fields) in &self.agents {
            builder = builder.agent(agent_from_fields(name, fields, Origin::Program)?);
        }
        if self.approves {
            let mailbox = mailbox.clone();
            builder = builder.approve(move |request| mailbox.clone().approve(request));
        }
        if self.prints {
            let mailbox = mailbox.clone();
            builder = builder.on_print(move |line| mailbox.send(0, "print", line));
        }
        Ok(builder)
    }
}

#[pyclass(frozen, module = "rhagent._native")]
pub struct Engine {
    open: RwLock<Option<(rhagent_host::Engine, Runtime)>>,
    mailbox: Arc<Mailbox>,
    jobs: Arc<Mutex<HashMap<u64, CancellationToken>>>,
}

#[pyclass(frozen, module = "rhagent._native")]
pub struct Work(Arc<batch::Work>);

impl Engine {
    /// Uses the engine inside its runtime, with the GIL released.
    fn with<T: Send>(
        &self,
        python: Python<'_>,
        act: impl FnOnce(&rhagent_host::Engine) -> Result<T> + Send,
    ) -> Raises<T> {
        python.detach(|| {
            let open = self.open.read();
            let (engine, runtime) = open.as_ref().ok_or_else(|| Error::config("the engine is closed"))?;
            let _inside = runtime.enter();
            Ok(act(engine)?)
        })
    }

    fn spawn(&self, job: u64, cancel: CancellationToken, work: impl Future<Output = Result<Value>> + Send + 'static) {
        let (mailbox, jobs) = (self.mailbox.clone(), self.jobs.clone());
        jobs.lock().insert(job, cancel);
        tokio::spawn(async move {
            let ended = AssertUnwindSafe(work).catch_unwind().await;
            jobs.lock().remove(&job);
            match ended.unwrap_or_else(|_| Err(Error::failed("the engine panicked"))) {
                Ok(value) => mailbox.send(job, "done", value),
                Err(error) => mailbox.send(job, "fault", fault(&error)),
            }
        });
    }

    /// Like `spawn`, for work that stops by being dropped.
    fn spawn_droppable(&self, job: u64, work: impl Future<Output = Result<Value>> + Send + 'static) {
        let cancel = CancellationToken::new();
        let ended = cancel.clone().run_until_cancelled_owned(work);
        self.spawn(job, cancel, ended.map(|ended| ended.unwrap_or_else(|| Err(Error::interrupted()))));
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(python: Python<'_>, args: &[u8]) -> Raises<Self> {
        python.detach(|| {
            let mailbox = Arc::new(Mailbox::default());
            let mut runtime = tokio::runtime::Builder::new_multi_thread();
            let runtime =
                runtime.enable_all().thread_name("rhagent").thread_stack_size(8 << 20).max_blocking_threads(32);
            let runtime = runtime.build().map_err(Error::from)?;
            let engine = runtime.block_on(async { read::<EngineArgs>(args)?.builder(&mailbox)?.build() })?;
            let seconds = engine.config().settings.limits.call_seconds.get();
            mailbox.longest_call.get_or_init(|| Duration::from_secs(seconds));
            Ok(Self { open: Some((engine, runtime)).into(), mailbox, jobs: Arc::default() })
        })
    }

    /// `request` is the prompt, the options, and whether to post the events. With no prompt, it summarises.
    fn run(
        &self,
        python: Python<'_>,
        job: u64,
        request: &[u8],
        within: Option<&Conversation>,
        workspace: Option<&Workspace>,
    ) -> Raises<()> {
        self.with(python, |engine| {
            let (prompt, fields, sends_events): (Option<String>, Arguments, bool) = read(request)?;
            let workspace = workspace.map(Workspace::made).transpose()?.map(|it| std::sync::Arc::new(it) as _);
            let options = rhagent_host::options::with_fields(
                RunOptions { requester: job, workspace, ..RunOptions::new() },
                &fields,
            )?;
            let run = match (within, prompt) {
                (Some(conversation), Some(prompt)) => conversation.0.send(prompt, options)?,
                (Some(conversation), None) => conversation.0.compact(options)?,
                (None, prompt) => engine.run(prompt.unwrap_or_default(), options)?,
            };
            let (mailbox, cancel) = (self.mailbox.clone(), CancellationToken::new());
            let result = run.watch_until(cancel.clone().cancelled_owned(), move |event| {
                if sends_events {
                    mailbox.send(job, "event", event);
                }
            });
            self.spawn(job, cancel, result.map(|result| Ok(json!(result))));
            Ok(())
        })
    }

    fn eval(&self, python: Python<'_>, job: u64, code: String) -> Raises<()> {
        self.with(python, |engine| {
            let (engine, options) = (engine.clone(), RunOptions { requester: job, ..RunOptions::new() });
            self.spawn_droppable(job, async move { engine.eval_with(&code, options).await });
            Ok(())
        })
    }

    /// `request` is the name of what to do with the workspace, and a program's words.
    fn in_workspace(&self, python: Python<'_>, job: u64, workspace: &Workspace, request: &[u8]) -> Raises<()> {
        self.with(python, |engine| {
            let (action, argv) = read(request)?;
            self.spawn_droppable(job, workspace.clone().perform(engine.clone(), action, argv));
            Ok(())
        })
    }

    fn problems(&self, python: Python<'_>, job: u64) -> Raises<()> {
        self.with(python, |engine| {
            let engine = engine.clone();
            self.spawn_droppable(
                job,
                async move { Ok(engine.problems().await.iter().map(ToString::to_string).collect()) },
            );
            Ok(())
        })
    }

    fn conversation(&self, python: Python<'_>, save: bool) -> Raises<Conversation> {
        self.with(python, |engine| {
            Ok(Conversation(if save { engine.saved_conversation() } else { engine.conversation() }))
        })
    }

    fn resume(&self, python: Python<'_>, id: Option<&str>) -> Raises<Conversation> {
        self.with(python, |engine| engine.resume(id).map(Conversation))
    }

    /// Sends a conversation's approvals to Python's callback, or with `interactive` out as events.
    fn set_approver(&self, conversation: &Conversation, interactive: bool) {
        let (conversation, mailbox) = (conversation.0.clone(), self.mailbox.clone());
        let _ = if interactive {
            conversation.interactive()
        } else {
            conversation.approve(move |it| mailbox.clone().approve(it))
        };
    }

    /// `task` is the prompt, the script and the options of a batch.
    fn work(&self, python: Python<'_>, task: &[u8]) -> Raises<Work> {
        self.with(python, |engine| {
            let (prompt, script, mut fields): (Option<String>, Option<String>, Arguments) = read(task)?;
            let waits = fields.remove("_waits_from_the_start").is_some();
            let ast = script.as_deref().map(|text| engine.library().compile("script", text)).transpose()?;
            let mut work = batch::Work::new(engine.clone(), prompt.as_deref(), ast.zip(script.as_deref()), fields)?;
            work.options.waits_from_the_start = waits;
            if script.is_none() {
                engine.check(&work.options)?;
            }
            Ok(Work(Arc::new(work)))
        })
    }

    /// Does one row. The job faults if the row's end means that the whole batch must stop.
    fn perform(&self, python: Python<'_>, job: u64, work: &Work, line: usize, row: &[u8]) -> Raises<()> {
        self.with(python, |_| {
            let (work, item, cancel) = (work.0.clone(), Item::new(line, read(row)), CancellationToken::new());
            self.spawn(job, cancel.clone(), async move {
                let outcome = work.perform(&item, RunOptions { requester: job, ..work.options.clone() }, cancel).await;
                if outcome.fatal {
                    let cause = outcome.error.unwrap_or_default();
                    return Err(Error::failed(format!("the batch stopped, since no row can succeed: {cause}")));
                }
                Ok(if outcome.status == Status::Limit && work.is_budget_spent() { Value::Null } else { json!(outcome) })
            });
            Ok(())
        })
    }

    fn cancel(&self, job: u64) {
        self.jobs.lock().get(&job).inspect(|cancel| cancel.cancel());
    }

    fn collect(&self, python: Python<'_>) -> Vec<String> {
        python.detach(|| self.mailbox.collect())
    }

    fn answer(&self, question: u64, answer: &[u8]) {
        self.mailbox.answer(question, read(answer).unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }

    fn close(&self, python: Python<'_>) {
        python.detach(|| {
            let Some((engine, runtime)) = self.open.write().take() else { return };
            self.jobs.lock().values().for_each(CancellationToken::cancel);
            runtime.block_on(engine.shutdown());
            runtime.shutdown_timeout(GRACE);
            self.mailbox.close();
        });
    }
}

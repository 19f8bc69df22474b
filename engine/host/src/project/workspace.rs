//! The handle to a private copy of the project.
//!
//! Under a journal, each thing done in one is recorded with the changes that it left. The copy is then made only when
//! something has to be done in it anew, from the folder that a killed process left or else from those changes.

use rhagent_core::Confinement;
use std::collections::HashSet;
use std::future::Future;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rhagent_config::disk::{self, Access};
use rhagent_core::text::{MESSAGE_LIMIT, random_id};
use rhagent_core::{Error, Journal, JournalEntry as Entry, Result};
use rhagent_sandbox::process::{Launch, Program};
use rhagent_tools::{Confined, Environment, is_protected};
use rhagent_workspace::{Change, Exclusive, Merge, WorkingCopy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

/// The file, beside a copy, that says which of a journal's work it holds.
const PROGRESS: &str = "progress";

/// Gets these protected paths approved, or fails.
pub type Approve = Arc<dyn Fn(Vec<String>) -> Pin<Box<dyn Future<Output = Result<()>> + Send>> + Send + Sync>;

/// A private copy of the project as it was, uncommitted and untracked files included. Clones are handles to the same one.
///
/// It is removed with its last handle, unless it is kept.
///
/// ```
/// # #[tokio::main] async fn main() -> rhagent::Result<()> {
/// # let (project, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// let engine = rhagent::Engine::builder().cwd(project.path()).state_dir(state.path()).build()?;
/// let workspace = engine.workspace().await?;
/// workspace.exec(&["touch", "new"]).await?;
/// assert!(!project.path().join("new").exists());
/// workspace.apply().await?;
/// assert!(project.path().join("new").exists());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Workspace(Arc<Inner>);

struct Inner {
    environment: Arc<Environment>,
    approve: Approve,
    journal: Option<Arc<Journal>>,
    /// The `once` in which it was made.
    scope: String,
    /// Held from reading its changes until they are in the journal, so that a later line has all of an earlier one.
    finishing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    copy: Option<Arc<WorkingCopy>>,
    is_kept: bool,
    is_discarded: bool,
    /// Its changes when it was last applied.
    applied: Vec<Change>,
    /// Under a journal: its folder's name, and the mark of the last work in it.
    name: Option<String>,
    mark: String,
    /// The changes that finished work left, and the journal's line that has them.
    changes: (Vec<Change>, usize),
    /// The keys of the work whose effects it holds, and of the work among that which has not finished.
    holds: HashSet<String>,
    unfinished: HashSet<String>,
}

/// What a program left behind.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Executed {
    /// Its exit code.
    pub code: i32,
    /// What it printed.
    pub stdout: String,
    /// Its errors.
    pub stderr: String,
}

impl Executed {
    /// Runs a program with no shell and no gate. It fails if the sandbox stood in the program's way.
    pub async fn of(
        launch: Launch,
        confined: Confined,
        input: Option<&str>,
        timeout: Duration,
        environment: &Environment,
    ) -> Result<Self> {
        let asked = launch.args.join(" ".as_ref());
        let (name, launch) =
            (launch.program.display().to_string(), Launch { stdin: input.is_some(), merge_output: false, ..launch });
        let program = Program { input: input.unwrap_or_default(), ..Program::new(launch, timeout, MESSAGE_LIMIT) };
        let finished = program.run(&environment.children).await?;
        if let Some(blocked) = confined.obstacles(&asked.to_string_lossy(), &finished.stderr.text) {
            let remedy = "if it runs nothing that the agent can change, pass `confine: false` to exec";
            return Err(Error::failed(format!("{name} ran in the sandbox, which blocked {blocked}; {remedy}")));
        }
        let code = finished.code.map_err(|why| Error::failed(format!("{name} {why}")))?;
        if finished.stdout.dropped > 0 {
            return Err(Error::failed(format!("{name} printed more than 32 MB")));
        }
        Ok(Self { code, stdout: finished.stdout.text, stderr: finished.stderr.text })
    }
}

impl Workspace {
    pub async fn new(environment: Arc<Environment>, approve: Approve, journal: Option<Arc<Journal>>) -> Result<Self> {
        let (scope, (finishing, state)) =
            (journal.as_ref().map(|it| it.scope()).unwrap_or_default(), Default::default());
        let workspace = Self(Arc::new(Inner { environment, approve, journal, scope, finishing, state }));
        if workspace.0.journal.is_none() {
            workspace.blocking(|it| it.copy_for(None)).await?;
        }
        Ok(workspace)
    }

    /// Runs a program in it, with no shell and no approval. An exit code other than 0 is no error.
    pub async fn exec(&self, argv: &[impl AsRef<std::ffi::OsStr>]) -> Result<Executed> {
        let config = &self.0.environment.config;
        let timeout = Duration::from_secs(config.settings.limits.max_shell_seconds.get());
        self.execute(Launch::new(argv, &config.paths.cwd), None, None, timeout, Value::Null).await
    }

    /// Its changes, as a patch for `git apply`.
    pub async fn diff(&self) -> Result<String> {
        self.journalled(json!("diff"), async |copy| {
            self.blocking(move |_| rhagent_workspace::patch(&copy, &copy.changes()?)).await
        })
        .await
    }

    /// Merges its changes into the project as that is now, and gives the files changed. On a conflict it applies
    /// nothing, and the error names the files. Protected paths need approval.
    pub async fn apply(&self) -> Result<Vec<PathBuf>> {
        self.apply_watched(|_| (), |()| ()).await
    }

    /// Removes it now, and ends its background processes.
    pub fn discard(&self) {
        let mut state = self.0.state.lock();
        state.is_discarded = true;
        state.copy.take().inspect(|copy| copy.remove());
    }

    /// Lets it outlive this program, and gives its folder. Removing that is then up to you.
    pub fn keep(&self) -> Result<PathBuf> {
        let copy = self.copy_for(None)?;
        copy.tie_to(&copy.root)?;
        copy.stays.store(true, Relaxed);
        self.0.state.lock().is_kept = true;
        Ok(copy.root.clone())
    }

    /// Why it is a plain copy and what it then lacks, or `None` if its commands see it at the project's path.
    pub fn limitation(&self) -> Option<String> {
        let copy = self.0.state.lock().copy.clone();
        let why = copy.map_or_else(|| rhagent_sandbox::view_status().err(), |copy| copy.view.clone().err())?;
        Some(format!("workspaces are plain copies here, at another path and with no .git or ignored folders: {why}"))
    }

    /// The folder that holds its files.
    pub fn path(&self) -> Result<PathBuf> {
        Ok(self.copy_for(None)?.root.clone())
    }

    /// `options` are what else tells this from another run of the same program.
    pub async fn execute(
        &self,
        mut launch: Launch,
        confinement: Option<Confinement>,
        input: Option<&str>,
        timeout: Duration,
        options: Value,
    ) -> Result<Executed> {
        let argv: Vec<_> = [&launch.program].into_iter().chain(&launch.args).map(|it| it.to_string_lossy()).collect();
        self.journalled(json!([argv, options]), async move |copy| {
            copy.enter(&mut launch);
            let environment = &self.0.environment;
            let confined = environment.confine(&mut launch, confinement.as_ref(), &copy.place(), &copy.memory).await?;
            Executed::of(launch, confined, input, timeout, environment).await
        })
        .await
    }

    /// `before` is told which files are about to be written, and `after` gets what it gave.
    pub async fn apply_watched<T>(
        &self,
        before: impl FnOnce(&[PathBuf]) -> T + Send + 'static,
        after: impl FnOnce(T) + Send + 'static,
    ) -> Result<Vec<PathBuf>> {
        let apply = async |copy: Arc<WorkingCopy>| {
            let own = copy.clone();
            let (changes, protected) = self.blocking(move |it| it.check(&own)).await?;
            if !protected.is_empty() {
                (self.0.approve)(protected).await?;
            }
            let write = move |it: &Self| {
                let alone = Exclusive::take(&copy.store);
                let new = rhagent_workspace::since(&it.0.state.lock().applied, &changes);
                // A conflict is an outcome, which a journal gives again.
                Ok(Merge::plan(&copy, new).and_then(|merge| {
                    let watch = before(&merge.planned.iter().map(|change| change.path.clone()).collect::<Vec<_>>());
                    let written = merge.write(&alone);
                    after(watch);
                    written.inspect(|_| it.0.state.lock().applied = changes)
                }))
            };
            let names =
                |files: Vec<PathBuf>| files.iter().map(|file| file.to_string_lossy().into()).collect::<Vec<String>>();
            Ok(self.blocking(write).await?.map(names).map_err(|conflict| conflict.to_string()))
        };
        let files = self.journalled(json!("apply"), apply).await?.map_err(Error::failed)?;
        Ok(files.into_iter().map(PathBuf::from).collect())
    }

    /// Its changes, and the protected paths among them. It fails if the config forbids one.
    fn check(&self, copy: &WorkingCopy) -> Result<(Vec<Change>, Vec<String>)> {
        let (config, root, changes) = (&self.0.environment.config, &copy.store.root, copy.changes()?);
        let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).display().to_string();
        if let Some(change) = changes
            .iter()
            .find(|it| config.deny_write.covers(&it.path, root) || config.deny_read.covers(&it.path, root))
        {
            return Err(Error::failed(format!(
                "nothing was applied: `deny_write` or `deny_read` covers {}",
                name(&change.path)
            )));
        }
        let protected =
            changes.iter().filter(|change| is_protected(config, &change.path, root)).map(|it| name(&it.path)).collect();
        Ok((changes, protected))
    }

    async fn journalled<T: Serialize + for<'a> Deserialize<'a>>(
        &self,
        asked: Value,
        work: impl AsyncFnOnce(Arc<WorkingCopy>) -> Result<T>,
    ) -> Result<T> {
        let Some(journal) = &self.0.journal else { return work(self.copy_for(None)?).await };
        let mut entry = journal.entry(json!(["in a workspace", self.mark(), asked]))?;
        if let Some(done) = entry.done.as_ref().filter(|_| asked == "apply") {
            if done.value.get("Err").is_none() {
                self.0.state.lock().applied.clone_from(&done.changes);
            } else if done.line == journal.last_done {
                // Nothing was built on this conflict, and the user may have settled it since.
                entry.restart();
            }
        }
        let (copy, entry) = self.blocking(move |it| Ok((it.begin(&mut entry)?, entry))).await?;
        let Some(copy) = copy else {
            return serde_json::from_value(entry.done.map(|done| done.value).unwrap_or_default())
                .map_err(Error::failed);
        };
        let value = work(copy).await?;
        self.finish(&entry, json!(value)).await;
        Ok(value)
    }

    pub fn place(&self) -> Result<rhagent_core::Place> {
        Ok(self.copy_for(None)?.place())
    }

    pub(super) fn mark(&self) -> String {
        self.0.state.lock().mark.clone()
    }

    pub(super) fn set_mark(&self, mark: String) {
        self.0.state.lock().mark = mark;
    }

    /// Gets ready for a journal's entry. Gives the copy to work in, unless that work is done already.
    pub(super) fn begin(&self, entry: &mut Entry) -> Result<Option<Arc<WorkingCopy>>> {
        if entry.journal.scope() != self.0.scope {
            return Err(Error::failed("work in a workspace is journalled already, so take it out of `once`"));
        }
        self.0.state.lock().name.get_or_insert_with(|| format!("{}-{}", entry.journal.id, entry.key));
        let copy = entry.done.is_none().then(|| self.copy_for(Some(&entry.key))).transpose()?;
        let state = &mut *self.0.state.lock();
        let is_new = state.holds.insert(entry.key.clone());
        match &entry.done {
            Some(done) if done.line > state.changes.1 => {
                state.changes = (done.changes.clone(), done.line);
                state.copy.iter().filter(|_| is_new).try_for_each(|copy| rebuild(copy, &done.changes))?;
            }
            // What it had done in the workspace is lost.
            None if is_new => entry.restart(),
            _ => {}
        }
        state.mark.clone_from(&entry.mark);
        if let Some(copy) = &copy {
            state.unfinished.insert(entry.key.clone());
            copy.stays.store(true, Relaxed);
        }
        if let Some(copy) = &state.copy {
            let progress = json!([state.mark, state.holds]).to_string();
            disk::write_atomic(&copy.root.with_file_name(PROGRESS), progress.as_bytes(), Access::Private)?;
        }
        Ok(copy)
    }

    pub(super) async fn finish(&self, entry: &Entry, value: Value) {
        let _in_turn = self.0.finishing.lock().await;
        // If its changes cannot be read, the work stays unfinished, and is taken up again next time.
        if let Ok(changes) = self.blocking(|it| Ok(it.copy_for(None)?.changes()?)).await {
            entry.finish(value, changes);
            let mut state = self.0.state.lock();
            state.unfinished.remove(&entry.key);
            let stays = state.is_kept || !state.unfinished.is_empty() || entry.journal.check().is_err();
            state.copy.iter().for_each(|copy| copy.stays.store(stays, Relaxed));
        }
    }

    /// The copy, which is made if there is none yet. `key` is that of the journal's entry that wants it.
    pub(super) fn copy_for(&self, key: Option<&str>) -> Result<Arc<WorkingCopy>> {
        let (config, mut state) = (&self.0.environment.config, self.0.state.lock());
        if state.is_discarded {
            return Err(Error::failed("this workspace has been discarded"));
        } else if let Some(copy) = &state.copy {
            return Ok(copy.clone());
        }
        let name = match (&state.name, &self.0.journal) {
            (Some(name), _) => name.clone(),
            (None, Some(journal)) => format!("{}-{}", journal.id, journal.entry(json!("a workspace"))?.key),
            (None, None) => random_id(),
        };
        state.name = Some(name.clone());
        let progress = std::fs::read(WorkingCopy::folder(config, &name).join(PROGRESS)).unwrap_or_default();
        let progress = serde_json::from_slice::<(String, HashSet<String>)>(&progress).ok().filter(|(mark, holds)| {
            *mark == state.mark || key.map_or(holds.is_superset(&state.holds), |key| holds.contains(key))
        });
        let copy = match progress.and_then(|(_, holds)| Some((WorkingCopy::open(config.clone(), &name).ok()?, holds))) {
            Some((left, holds)) => {
                state.holds = holds;
                left
            }
            None => {
                let copy = WorkingCopy::create(config.clone(), &name, &CancellationToken::new());
                let copy = copy.map_err(|error| Error::failed(format!("cannot make a workspace: {error}")))?;
                if !state.changes.0.is_empty() {
                    rebuild(&copy, &state.changes.0)?;
                }
                copy
            }
        };
        self.0.journal.iter().try_for_each(|journal| copy.tie_to(&journal.path))?;
        Ok(state.copy.insert(Arc::new(copy)).clone())
    }

    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let workspace = self.clone();
        tokio::task::spawn_blocking(move || work(&workspace)).await.map_err(Error::failed)?
    }
}

/// Gives a copy the changes that a journal has for it.
fn rebuild(copy: &WorkingCopy, changes: &[Change]) -> Result<()> {
    let inside = |change: Change| Change { path: copy.real(&change.path), ..change };
    let missing = rhagent_workspace::since(&copy.changes()?, changes).into_iter().map(inside).collect();
    let alone = Exclusive::take(&copy.store);
    let written = Merge::plan(copy, missing).and_then(|merge| merge.write(&alone));
    written.map(drop).map_err(|error| Error::failed(format!("cannot rebuild a workspace from the journal: {error}")))
}

impl Drop for Inner {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        match (&state.copy, &state.name) {
            // A background process may still hold the copy.
            (Some(copy), _) if !copy.stays.load(Relaxed) => copy.remove(),
            // All its work came from the journal, so what a killed process left is needed no more.
            (None, Some(name)) => WorkingCopy::release(&self.environment.config, name),
            _ => {}
        }
    }
}

impl std::fmt::Debug for Workspace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Workspace").finish_non_exhaustive()
    }
}

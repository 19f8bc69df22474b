//! The handle to a private copy of the project.
//!
//! Under a journal, each thing done in one is recorded with the changes that it left. The copy is then made only when
//! something has to be done in it anew, from the folder that a killed process left or else from those changes.

use std::collections::{BTreeMap, HashSet};
use std::future::Future;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rhagent_config::disk::{self, Access};
use rhagent_core::text::random_id;
use rhagent_core::{Confinement, Done, Error, ErrorKind, Journal, JournalEntry as Entry, Result};
use rhagent_sandbox::process::Launch;
use rhagent_tools::{Environment, is_protected};
use rhagent_workspace::{Change, Exclusive, Leftovers, Merge, Store, Tracker, WorkingCopy, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::executed::Executed;
use crate::journal::JournalFile;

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
    journal: Option<Arc<JournalFile>>,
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
    /// Its last `apply` failed, so it holds the only copy of that work.
    is_unapplied: bool,
    /// What the user has yet to be told.
    warnings: Vec<String>,
    /// Its changes when it was last applied.
    applied: Vec<Change>,
    /// Under a journal: its folder's name, and the mark of the last work in it.
    name: Option<String>,
    mark: String,
    /// The changes that finished work left, each with the journal's line that has it.
    recorded: BTreeMap<PathBuf, (usize, Change)>,
    /// The keys of the work whose effects it holds, and of the work among that which has not finished.
    holds: HashSet<String>,
    unfinished: HashSet<String>,
}

impl State {
    fn changes(&self) -> Vec<Change> {
        self.recorded.values().map(|(_, change)| change).filter(|it| it.before != it.after).cloned().collect()
    }

    /// Takes in what a line of the journal says, unless a later one has spoken of that path.
    fn absorb(&mut self, changed: &[Change], line: usize) {
        for change in changed {
            if self.recorded.get(&change.path).is_none_or(|(known, _)| *known <= line) {
                self.recorded.insert(change.path.clone(), (line, change.clone()));
            }
        }
    }

    fn settle_lifetime(&self) {
        let stays = self.is_kept || self.is_unapplied || !self.unfinished.is_empty();
        self.copy.iter().for_each(|copy| copy.stays.store(stays, Relaxed));
    }
}

impl Workspace {
    pub async fn new(
        environment: Arc<Environment>,
        approve: Approve,
        journal: Option<Arc<JournalFile>>,
    ) -> Result<Self> {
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
        self.journalled(json!("diff"), async |copy, _| {
            self.blocking(move |_| rhagent_workspace::patch(&copy, &copy.changes()?)).await
        })
        .await
    }

    /// Merges its changes into the project as that is now, and gives the files changed. On a conflict it applies
    /// nothing, the error names the files, and it stays until it is applied or discarded. Protected paths need approval.
    pub async fn apply(&self) -> Result<Vec<PathBuf>> {
        self.apply_in_turn(None, drop).await
    }

    /// What it has to tell the user that it has not yet, such as that it made files which `apply` leaves behind.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.0.state.lock().warnings)
    }

    /// Its changes, to be read. Unlike a patch, this only names a file that is binary or large.
    pub(crate) async fn describe(&self) -> Result<String> {
        let text = self.blocking(|it| {
            let copy = it.copy_for(None)?;
            Ok(rhagent_workspace::diff(&copy.store, &copy.store.root, &copy.changes()?))
        });
        Ok(self.0.environment.config.keys.mask(&text.await?).into())
    }

    pub(crate) fn store(&self) -> Store {
        Store::new(self.0.environment.config.clone(), &self.0.environment.config.paths.root)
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

    /// The folder that it is a copy of.
    pub(crate) fn source(&self) -> &Path {
        &self.0.environment.config.paths.root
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
        self.journalled(json!([argv, options]), async move |copy, start| {
            self.start_afresh(start).await?;
            copy.enter(&mut launch);
            let environment = &self.0.environment;
            let confined = environment.confine(&mut launch, confinement.as_ref(), &copy.place(), &copy.memory).await?;
            Executed::of(launch, confined, input, timeout, environment).await
        })
        .await
    }

    /// With a turn's `tracker`, `record` gets the changes by which a rewind takes it back.
    pub(crate) async fn apply_in_turn(
        &self,
        tracker: Option<Arc<Tracker>>,
        record: impl Fn(Vec<Change>) + Send + 'static,
    ) -> Result<Vec<PathBuf>> {
        let apply = async |copy: Arc<WorkingCopy>, start: Option<Entry>| {
            let own = copy.clone();
            let (changes, protected) = self.blocking(move |it| it.check(&own)).await?;
            if !protected.is_empty() {
                (self.0.approve)(protected).await?;
            }
            let write = move |it: &Self| {
                let alone = Exclusive::take(&copy.store);
                it.0.state.lock().warnings.extend(recovery(&alone, &copy.store));
                let new = rhagent_workspace::since(&it.0.state.lock().applied, &changes);
                // A conflict is an outcome, which a journal gives again.
                let written = Merge::plan(&copy, new).and_then(|merge| {
                    let planned: Vec<PathBuf> = merge.planned.iter().map(|change| change.path.clone()).collect();
                    // If a kill comes between the last write and the journal's line, the next time finds nothing to do.
                    let files: Vec<_> = merge
                        .planned
                        .iter()
                        .filter(|it| it.is_of_a_file())
                        .map(|it| it.path.to_string_lossy())
                        .collect();
                    start
                        .iter()
                        .filter(|it| it.done.is_none())
                        .for_each(|start| start.finish(json!(files), Vec::new()));
                    let watched = tracker.map(|tracker| (tracker.before_edit(&planned, &record), tracker));
                    let written = merge.write(&alone);
                    watched.into_iter().for_each(|(paths, tracker)| tracker.after_edit(paths, &record));
                    let earlier =
                        start.and_then(|it| serde_json::from_value(it.done?.value).ok()).filter(|_| planned.is_empty());
                    written.map(|files| earlier.unwrap_or(files))
                });
                let left = written.as_ref().ok().and_then(|_| Leftovers::of(&copy).ok()?.keep(&copy));
                it.note_apply(&copy, written.is_ok().then_some(changes), left);
                let names =
                    |files: Vec<PathBuf>| files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>();
                Ok(written.map(names).map_err(|conflict| conflict.to_string()))
            };
            self.blocking(write).await
        };
        let files = self.journalled(json!("apply"), apply).await?.map_err(Error::failed)?;
        Ok(files.into_iter().map(PathBuf::from).collect())
    }

    /// Work that could not be applied stays, even if the program ends.
    fn note_apply(&self, copy: &WorkingCopy, applied: Option<Vec<Change>>, left: Option<String>) {
        let state = &mut *self.0.state.lock();
        state.is_unapplied = applied.is_none();
        state.warnings.extend(left);
        match applied {
            Some(changes) => state.applied = changes,
            None => state.warnings.push(format!("the workspace stays in {}", copy.root.display())),
        }
        if self.0.journal.is_none() {
            let _ = copy.tie_to(if state.is_kept || state.is_unapplied { &copy.root } else { Path::new("") });
        }
        state.settle_lifetime();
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

    /// `work` also gets an entry for what must be known if it is cut off.
    async fn journalled<T: Serialize + for<'a> Deserialize<'a>>(
        &self,
        asked: Value,
        work: impl AsyncFnOnce(Arc<WorkingCopy>, Option<Entry>) -> Result<T>,
    ) -> Result<T> {
        let Some(journal) = &self.0.journal else { return work(self.copy_for(None)?, None).await };
        let mut entry = journal.clone().entry(json!(["in a workspace", self.mark(), asked]))?;
        let start = journal.clone().entry(json!(["the start of", entry.key]))?;
        start.done.iter().for_each(|done| self.0.state.lock().absorb(&done.changed, done.line));
        let applied = entry.done.as_ref().filter(|done| asked == "apply" && !done.failed);
        let has_applied = applied.is_some_and(|done| done.value.get("Err").is_none());
        if !has_applied && applied.is_some_and(|done| done.line == journal.last_done) {
            // Nothing was built on this conflict, and the user may have settled it since.
            entry.restart();
        }
        let (copy, entry) = self.blocking(move |it| Ok((it.begin(&mut entry)?, entry))).await?;
        match (copy, &entry.done) {
            (Some(copy), _) => {
                let is_failure = |error: &&Error| error.kind() != ErrorKind::Interrupted;
                let outcome = work(copy, Some(start)).await;
                outcome
                    .as_ref()
                    .err()
                    .filter(is_failure)
                    .inspect(|error| journal.saw_failure(&entry.key, error.to_string().into()));
                let value = outcome?;
                self.finish(&entry, json!(value)).await;
                Ok(value)
            }
            (None, Some(Done { failed: true, value, .. })) => Err(Error::failed(value.as_str().unwrap_or_default())),
            (None, done) => {
                let state = &mut *self.0.state.lock();
                state.applied = if has_applied { state.changes() } else { std::mem::take(&mut state.applied) };
                T::deserialize(done.as_ref().map_or(&Value::Null, |done| &done.value)).map_err(Error::failed)
            }
        }
    }

    /// Records the files as a program finds them. If it was cut off last time, puts them back to that instead.
    async fn start_afresh(&self, start: Option<Entry>) -> Result<()> {
        let (changes, is_alone) = {
            let state = self.0.state.lock();
            (state.changes(), state.unfinished.len() == 1)
        };
        match start {
            Some(start) if start.done.is_none() => self.finish(&start, Value::Null).await,
            Some(_) if is_alone => self.blocking(move |it| rebuild(&*it.copy_for(None)?, &changes)).await?,
            _ => {}
        }
        self.0.journal.iter().try_for_each(|journal| journal.check())
    }

    pub fn place(&self) -> Result<rhagent_core::Place> {
        Ok(self.copy_for(None)?.place())
    }

    pub(crate) fn set_mark(&self, mark: String) {
        self.0.state.lock().mark = mark;
    }

    pub(super) fn mark(&self) -> String {
        self.0.state.lock().mark.clone()
    }

    /// Gets ready for a journal's entry. Gives the copy to work in, unless that work is done already.
    pub(super) fn begin(&self, entry: &mut Entry) -> Result<Option<Arc<WorkingCopy>>> {
        let journal =
            self.0.journal.as_ref().ok_or_else(|| Error::failed("this workspace was made with no journal"))?;
        if journal.scope() != self.0.scope {
            return Err(Error::failed("work in a workspace is journalled already, so take it out of `once`"));
        }
        self.0.state.lock().name.get_or_insert_with(|| format!("{}-{}", journal.id, entry.key));
        let copy = entry.done.is_none().then(|| self.copy_for(Some(&entry.key))).transpose()?;
        let state = &mut *self.0.state.lock();
        let is_new = state.holds.insert(entry.key.clone());
        match &entry.done {
            Some(done) => {
                state.absorb(&done.changed, done.line);
                let lacking = state.copy.iter().filter(|_| is_new && !done.changed.is_empty());
                lacking.into_iter().try_for_each(|copy| rebuild(copy, &state.changes()))?;
            }
            // What it had done in the workspace is lost.
            None if is_new => entry.restart(),
            _ => {}
        }
        state.mark.clone_from(&entry.mark);
        if copy.is_some() {
            state.unfinished.insert(entry.key.clone());
            state.settle_lifetime();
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
            let state = &mut *self.0.state.lock();
            let mut now: BTreeMap<_, _> = changes.into_iter().map(|change| (change.path.clone(), change)).collect();
            for Change { path, before, .. } in state.changes() {
                now.entry(path.clone()).or_insert_with(|| Change::new(path, before.clone(), before));
            }
            let is_new = |it: &Change| state.recorded.get(&it.path).is_none_or(|(_, known)| known.after != it.after);
            let changed: Vec<Change> = now.into_values().filter(is_new).collect();
            state.absorb(&changed, usize::MAX);
            entry.finish(value, changed);
            if entry.journal.check().is_ok() {
                state.unfinished.remove(&entry.key);
            }
            state.settle_lifetime();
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
            (None, Some(journal)) => format!("{}-{}", journal.id, journal.clone().entry(json!("a workspace"))?.key),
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
                // What a killed process left half written must not be copied.
                let store = self.store();
                state.warnings.extend(recovery(&Exclusive::take(&store), &store));
                let copy = WorkingCopy::create(config.clone(), &name, &CancellationToken::new());
                let copy = copy.map_err(|error| Error::failed(format!("cannot make a workspace: {error}")))?;
                if !state.recorded.is_empty() {
                    rebuild(&copy, &state.changes())?;
                }
                if !copy.too_large.is_empty() {
                    let files = names(&copy.too_large, &store.root);
                    state
                        .warnings
                        .push(format!("there is no room to copy {files}, so the workspace cannot change that"));
                }
                copy
            }
        };
        self.0.journal.iter().try_for_each(|journal| copy.tie_to(&journal.path))?;
        Ok(state.copy.insert(Arc::new(copy)).clone())
    }

    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let workspace = self.clone();
        tokio::task::spawn_blocking(move || work(&workspace)).await.map_err(Error::failed)?
    }
}

fn recovery(alone: &Exclusive, store: &Store) -> Option<String> {
    let files = (!alone.recovered.is_empty()).then(|| names(&alone.recovered, &store.root))?;
    Some(format!("an apply or a rewind was killed half way, so what it had written was put back: {files}"))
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

//! Turns the gate's decision on a command into the way that it starts. A confined one gets no key.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_config::hosts::HostRule;
use rhagent_config::{expand_path, resolve};
use rhagent_core::{Confinement, Error, Grant, Result, ToolContext};
use rhagent_sandbox::process::Launch;
use rhagent_sandbox::{Contained, Container, Layout, ReadOnly, Refusals, container_status};
use rhagent_workspace::WorkingCopy;

use crate::Environment;

/// A conversation's container, which is made for its first sandboxed command.
#[derive(Default)]
struct Shared(Mutex<Option<Arc<Container>>>);

/// Why commands cannot run in the sandbox for the project at `root`, with the remedy.
pub fn sandbox_problem(root: &Path) -> Option<String> {
    if std::env::home_dir().is_some_and(|home| resolve(&home).starts_with(root)) {
        return Some("the project is your home folder, or holds it; start in a project's own folder".into());
    }
    container_status().err()
}

/// Where a file that commands know as `path` can be read: in their own `/tmp`, or behind a workspace's overlay.
pub fn as_commands_see_it(context: &ToolContext, path: PathBuf) -> PathBuf {
    let in_tmp = || {
        let relative = path.strip_prefix("/tmp").ok().filter(|_| !path.exists())?;
        let container = shared_by(context).0.lock().clone()?;
        Some(container.temporary().join(relative)).filter(|path| path.exists())
    };
    WorkingCopy::of(context.caller.place()).and_then(|copy| copy.behind_overlay(&path)).or_else(in_tmp).unwrap_or(path)
}

fn shared_by(context: &ToolContext) -> Arc<Shared> {
    WorkingCopy::of(context.caller.place()).map_or(context.caller.shared_memory(), |copy| &copy.memory).get()
}

impl Environment {
    /// How to start a bash command for a call, and where the hosts that it is refused are noted.
    pub(crate) async fn launch_command(
        self: &Arc<Self>,
        command: &str,
        cwd: &Path,
        context: &ToolContext,
    ) -> Result<(Launch, Refusals)> {
        let (mut launch, refusals) = (Launch::new(&["bash", "-c", command], cwd), Refusals::default());
        let copy = WorkingCopy::of(context.caller.place());
        copy.inspect(|copy| copy.enter(&mut launch));
        let has_view = copy.is_some_and(|copy| copy.view.is_ok());
        let (Some(confinement), keys) = (&context.confinement, &self.config.keys) else {
            return Ok((launch, refusals));
        };
        launch.env.retain(|(name, value)| !keys.is_key_variable(&name.to_string_lossy(), &value.to_string_lossy()));
        // A refusal is known by its English words. This changes messages only, and no other part of the locale.
        launch.env.push(("LANGUAGE".into(), "C".into()));
        if *confinement == Confinement::ReadOnly && self.config.deny_read.is_empty() && !has_view {
            launch.confinement = Some(Arc::new(ReadOnly { hidden: keys.files.clone() }));
            return Ok((launch, refusals));
        }
        let (environment, root) = (self.clone(), context.caller.place().root.clone());
        let place = context.caller.place();
        let folder_named = |path: &String| match WorkingCopy::of(place) {
            Some(copy) => copy.real(&expand_path(path, &copy.store.root)),
            None => expand_path(path, &place.root),
        };
        let write: Vec<PathBuf> = match confinement {
            Confinement::Sandbox(grant) => grant.write.iter().map(folder_named).collect(),
            Confinement::ReadOnly => Vec::new(),
        };
        let find = move || {
            let (finder, config) = (&environment.finder, &environment.config);
            let mut guarded = finder.find(config, &root, &write)?;
            // What lies in an overlay is not in the copy's own folder.
            if has_view && !config.deny_read.is_empty() {
                guarded.hidden.extend(finder.find(config, &config.paths.root, &[])?.hidden);
            }
            Ok::<_, Error>(Layout { write, protected: guarded.protected, hidden: guarded.hidden, ..Layout::default() })
        };
        let mut layout = tokio::task::spawn_blocking(find).await.map_err(Error::failed)??;
        let new_container = || {
            let made = Container::new(copy.and_then(|copy| copy.view.clone().ok())).map(Arc::new);
            made.map_err(|why| Error::failed(format!("cannot set up the sandbox: {why}")))
        };
        launch.confinement = Some(match confinement {
            Confinement::ReadOnly if !has_view => Arc::new(ReadOnly { hidden: layout.hidden }),
            // Landlock alone knows nothing of a view. In a container of its own, the command can reach no other.
            Confinement::ReadOnly => {
                Arc::new(self.contained(&Grant::default(), layout, context, new_container()?, refusals.clone())?)
            }
            Confinement::Sandbox(grant) => {
                let container = match &mut *shared_by(context).0.lock() {
                    Some(container) => container.clone(),
                    none => none.insert(new_container()?).clone(),
                };
                layout.scratch.extend(self.storage.make_scratch().filter(|it| !it.is_symlink()).map(PathBuf::from));
                Arc::new(self.contained(grant, layout, context, container, refusals.clone())?)
            }
        });
        Ok((launch, refusals))
    }

    fn contained(
        &self,
        grant: &Grant,
        mut layout: Layout,
        context: &ToolContext,
        container: Arc<Container>,
        refusals: Refusals,
    ) -> Result<Contained> {
        let place = context.caller.place();
        let programs = std::env::var_os("PATH").unwrap_or_default();
        layout.visible = std::env::split_paths(&programs).filter(|folder| folder.starts_with("/tmp")).collect();
        layout
            .visible
            .extend([place.root.clone(), self.config.paths.cache.clone()].into_iter().chain(std::env::home_dir()));
        layout.visible.extend(rhagent_config::git_folders(&place.root.join(".git")));
        let folder_of = |(variable, usual): (&String, &String)| {
            let named = std::env::var(variable).ok().filter(|folder| folder.starts_with('/'));
            (variable.clone(), expand_path(named.as_ref().unwrap_or(usual), &place.root))
        };
        let hosts = grant.hosts.iter().map(|host| HostRule::parse(host).map_err(Error::failed));
        let (hosts, caches) = (hosts.collect::<Result<_>>()?, grant.caches.iter().map(folder_of).collect());
        Ok(Contained { container, layout, hosts, caches, refusals })
    }
}

//! Turns the gate's decision on a command into the way that it starts. A confined one gets no key.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Environment;
use super::guarded::protected_in;
use crate::config::hosts::HostRule;
use crate::config::{expand_path, resolve};
use crate::process::Launch;
use crate::sandbox::{Contained, Container, Layout, ReadOnly, Refusals, container_status};
use crate::types::{Confinement, Error, Grant, Result, ToolContext};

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

/// Where a file that a sandboxed command knows as `path` really is, if that is somewhere else.
pub fn in_private_tmp(context: &ToolContext, path: &Path) -> Option<PathBuf> {
    let relative = path.strip_prefix("/tmp").ok().filter(|_| !path.exists())?;
    let container = context.caller.shared_memory().get::<Shared>().0.lock().clone()?;
    Some(container.temporary().join(relative)).filter(|path| path.exists())
}

impl Environment {
    /// How to start a bash command for a call, and where the hosts that it is refused are noted.
    pub(super) async fn launch_command(
        self: &Arc<Self>,
        command: &str,
        cwd: &Path,
        context: &ToolContext,
    ) -> Result<(Launch, Refusals)> {
        let (mut launch, refusals) = (Launch::new(&["bash", "-c", command], cwd), Refusals::default());
        let (Some(confinement), keys) = (&context.confinement, &self.config.keys) else {
            return Ok((launch, refusals));
        };
        launch.env.retain(|(name, value)| !keys.is_key_variable(&name.to_string_lossy(), &value.to_string_lossy()));
        // A refusal is known by its English words. This changes messages only, and no other part of the locale.
        launch.env.push(("LANGUAGE".into(), "C".into()));
        if *confinement == Confinement::ReadOnly && self.config.deny_read.is_empty() {
            launch.confinement = Some(Arc::new(ReadOnly { hidden: keys.files.clone() }));
            return Ok((launch, refusals));
        }
        let (environment, root) = (self.clone(), context.caller.place().root.clone());
        let guarded = tokio::task::spawn_blocking(move || environment.finder.find(&environment.config, &root));
        let guarded = guarded.await.map_err(Error::failed)??;
        launch.confinement = Some(match confinement {
            Confinement::ReadOnly => Arc::new(ReadOnly { hidden: guarded.hidden }),
            Confinement::Sandbox(grant) => {
                let layout = Layout { protected: guarded.protected, hidden: guarded.hidden, ..Layout::default() };
                Arc::new(self.contained(grant, layout, context, refusals.clone())?)
            }
        });
        Ok((launch, refusals))
    }

    fn contained(
        &self,
        grant: &Grant,
        mut layout: Layout,
        context: &ToolContext,
        refusals: Refusals,
    ) -> Result<Contained> {
        let (place, shared) = (context.caller.place(), context.caller.shared_memory().get::<Shared>());
        let container = match &mut *shared.0.lock() {
            Some(container) => container.clone(),
            none => {
                let made = Container::new().map_err(|why| Error::failed(format!("cannot set up the sandbox: {why}")));
                none.insert(Arc::new(made?)).clone()
            }
        };
        layout.write = grant.write.iter().map(|path| expand_path(path, &place.root)).collect();
        layout.protected.extend(layout.write.iter().filter(|it| **it != place.root).flat_map(|it| protected_in(it)));
        layout.scratch.extend(self.storage.make_scratch().filter(|folder| !folder.is_symlink()).map(PathBuf::from));
        let programs = std::env::var_os("PATH").unwrap_or_default();
        layout.visible = std::env::split_paths(&programs).filter(|folder| folder.starts_with("/tmp")).collect();
        layout
            .visible
            .extend([place.root.clone(), self.config.paths.cache.clone()].into_iter().chain(std::env::home_dir()));
        layout.visible.extend(crate::config::git_folders(&place.root.join(".git")));
        let folder_of = |(variable, usual): (&String, &String)| {
            let named = std::env::var(variable).ok().filter(|folder| folder.starts_with('/'));
            (variable.clone(), expand_path(named.as_ref().unwrap_or(usual), &place.root))
        };
        let hosts = grant.hosts.iter().map(|host| HostRule::parse(host).map_err(Error::failed));
        let (hosts, caches) = (hosts.collect::<Result<_>>()?, grant.caches.iter().map(folder_of).collect());
        Ok(Contained { container, layout, hosts, caches, refusals })
    }
}

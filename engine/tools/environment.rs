//! Where the built-in tools may read and write, and what their children inherit.
//!
//! Paths are judged after links are resolved, and no mode, rule or script reaches these checks.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::config::{Config, disk};
use crate::process::{Children, Launch};
use crate::sandbox::ReadOnly;
use crate::types::{Error, Output, Place, Result, ToolContext};

pub struct Environment {
    pub config: Arc<Config>,
    pub children: Children,
    /// Held from reading a file to writing it back, so that agents working side by side lose no edit.
    pub(super) editing: parking_lot::Mutex<()>,
}

/// Recognises the files that hold keys, also under another name.
pub struct Hidden(Vec<(u64, u64)>);

impl Hidden {
    pub fn covers(&self, path: &Path, metadata: &Metadata) -> bool {
        // Files of /proc claim to be empty, which spares every other file the look-up.
        let is_environment = metadata.len() == 0
            && path
                .canonicalize()
                .is_ok_and(|real| real.starts_with("/proc") && (real.ends_with("environ") || real.ends_with("mem")));
        is_environment || self.0.contains(&(metadata.dev(), metadata.ino()))
    }
}

impl Environment {
    pub fn new(config: Arc<Config>, children: Children) -> Self {
        Self { config, children, editing: Default::default() }
    }

    /// Adds what the system prompt should know of the tools' surroundings.
    pub fn with_prompt_facts(&self, facts: serde_json::Value) -> serde_json::Value {
        facts
    }

    pub fn hidden(&self) -> Hidden {
        Hidden(
            self.config
                .keys
                .files
                .iter()
                .filter_map(|file| file.metadata().ok())
                .map(|it| (it.dev(), it.ino()))
                .collect(),
        )
    }

    /// Opens a regular file that holds none of our keys.
    pub fn open(&self, path: &Path, shown: &str) -> Result<File> {
        let file = disk::open_regular(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => {
                Error::failed(format!("no such file: {shown}; list_files shows what is there"))
            }
            _ => Error::failed(format!("cannot read {shown}: {error}")),
        })?;
        if self.hidden().covers(path, &file.metadata()?) {
            return Err(Error::failed(format!("{shown} may hold keys, so it is hidden from agents")));
        }
        Ok(file)
    }

    /// The real path that writing to `path` would change, if the file tools may change it.
    pub fn writable(&self, place: &Place, path: &str) -> Result<PathBuf> {
        let real = resolve(&absolute(place, path))?;
        let paths = &self.config.paths;
        let refuse = |why: &str| Err(Error::failed(format!("cannot write {path}: {why}")));
        if real.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return refuse("it is inside .git; use git commands instead");
        }
        let holds = |folder: &PathBuf| resolve(folder).is_ok_and(|folder| real.starts_with(folder));
        if paths.homes.iter().chain([&paths.state, &paths.cache]).any(holds) {
            return refuse("it is inside rhagent's own home, state or cache folder");
        }
        if !real.starts_with(&place.root) && !self.config.write_roots().any(|root| holds(&root)) {
            let outside = format!("{} is outside the project and `write_roots`", real.display());
            return refuse(&outside);
        }
        Ok(real)
    }

    /// How to start `argv`. A confined child gets no key, in its environment or on disk.
    pub fn launch(&self, argv: &[&str], cwd: &Path, confined: bool) -> Launch {
        let (keys, mut launch) = (&self.config.keys, Launch::new(argv, cwd));
        if confined {
            launch.env.retain(|(name, value)| !keys.is_key_variable(&name.to_string_lossy(), &value.to_string_lossy()));
            launch.confinement = Some(Arc::new(ReadOnly { hidden: keys.files.clone() }));
        }
        launch
    }

    /// Runs file work off the async threads. `work` should give up once the context is cancelled.
    pub async fn blocking(
        self: Arc<Self>,
        context: ToolContext,
        work: impl FnOnce(&Self, &ToolContext) -> Result<Output> + Send + 'static,
    ) -> Result<Output> {
        tokio::task::spawn_blocking(move || work(&self, &context)).await.map_err(Error::failed)?
    }
}

pub fn absolute(place: &Place, path: &str) -> PathBuf {
    crate::config::expand_path(path, &place.cwd)
}

/// `path` with every link followed, although its end need not exist.
fn resolve(path: &Path) -> Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let (mut real, mut links) = (PathBuf::new(), 0);
    let mut rest = path.to_owned();
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(real) };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            _ => real.push(part),
        }
        if let Ok(target) = real.read_link() {
            links += 1;
            if links > MOST_LINKS {
                return Err(Error::failed(format!("{} is a loop of links", path.display())));
            }
            real.pop();
            after = target.join(after);
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolved_path_is_the_one_that_the_kernel_would_write() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("1/2/3/4/5/6/7/8/9/10/11/12");
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        for (link, target) in
            [("up", ".."), ("a/in", "b"), ("a/b/out", "../.."), ("a/abs", root.to_str().unwrap()), ("gone", "a/new")]
        {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let parts = ["a", "b", "..", ".", "up", "in", "out", "abs", "gone", "12", "file"];
        let mut written = 0;
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let path =
                (0..random.usize(1..6)).fold(root.clone(), |path, _| path.join(parts[random.usize(..parts.len())]));
            let predicted = resolve(&path).unwrap();
            if std::fs::write(&path, "").is_ok() {
                assert_eq!(predicted, path.canonicalize().unwrap(), "{}", path.display());
                std::fs::remove_file(predicted).unwrap();
                written += 1;
            }
        }
        assert!(written > 300);
    }
}

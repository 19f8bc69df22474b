//! Where the built-in tools may read and write, and what their children inherit.
//!
//! Paths are judged after links are resolved, and no mode, rule or script reaches these checks.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhagent_config::{Config, disk, git_data, resolve};
use rhagent_core::{Error, Memory, Output, Place, Result, ToolContext};
use rhagent_sandbox::process::Children;
use rhagent_workspace::WorkingCopy;

use crate::guarded::Finder;
use crate::paths::{absolute, note_directory, target_of, working_directory};
use crate::storage::Storage;
use crate::{credentials, suggest};

/// The files that an editor has open.
///
/// Each call blocks until the editor answers, or `is_cancelled` says that nobody waits any more.
pub trait Buffers: Send + Sync {
    /// Whether a file is in the editor's folder.
    fn covers(&self, path: &Path) -> bool;
    /// A file's text, with any unsaved changes. With `None`, the disk's serves.
    fn read(&self, path: &Path, is_cancelled: &dyn Fn() -> bool) -> std::io::Result<Option<String>>;
    /// Whether the editor wants to do the writing.
    fn writes(&self) -> bool;
    fn write(&self, path: &Path, text: &str, is_cancelled: &dyn Fn() -> bool) -> std::io::Result<()>;
}

pub struct Environment {
    pub config: Arc<Config>,
    pub children: Children,
    /// Held from reading a file to writing it back, so that agents working side by side lose no edit.
    pub(crate) editing: parking_lot::Mutex<()>,
    pub(crate) storage: Storage,
    pub(crate) finder: Finder,
    /// What the tools remember for as long as it is loaded.
    pub(crate) memory: Memory,

    pub buffers: Option<Arc<dyn Buffers>>,
}

/// Recognises the files and folders that hold keys or credentials, also under another name.
pub struct Hidden(Vec<(u64, u64)>);

impl Hidden {
    pub fn covers(&self, path: &Path, metadata: &Metadata) -> bool {
        let real = path.canonicalize().unwrap_or_default();
        let is_environment = real.starts_with("/proc") && (real.ends_with("environ") || real.ends_with("mem"));
        let is_listed = |about: &Metadata| self.0.contains(&(about.dev(), about.ino()));
        is_environment
            || is_listed(metadata)
            || real.ancestors().skip(1).flat_map(Path::metadata).any(|it| is_listed(&it))
    }
}

impl Environment {
    pub fn new(config: Arc<Config>, children: Children) -> Self {
        credentials::mask_all(&config);
        Self {
            storage: Storage::new(&config.paths),
            config,
            children,
            editing: Default::default(),
            finder: Finder::default(),

            memory: Memory::default(),
            buffers: None,
        }
    }

    /// Adds what the system prompt should know of the tools' surroundings.
    pub fn with_prompt_facts(&self, mut facts: serde_json::Value) -> serde_json::Value {
        let writes = facts["tools"].as_array().is_some_and(|tools| tools.iter().any(|name| name == "write_file"));
        if writes && let Some(folder) = self.storage.make_scratch() {
            facts["scratch"] = folder.to_string_lossy().into();
        }
        facts
    }

    /// Whether a path with its links resolved is in the scratch folder, where writing needs no approval.
    pub fn is_scratch(&self, real: &Path) -> bool {
        self.storage.is_scratch(real)
    }

    pub fn hidden(&self) -> Hidden {
        let places = credentials::places(&self.config, &[]);
        let found = self.config.keys.files.iter().chain(&places).flat_map(|path| path.metadata());
        Hidden(found.map(|about| (about.dev(), about.ino())).collect())
    }

    /// Refuses a path that `deny_read` covers, in the project at `root`.
    pub fn check_readable(&self, root: &Path, path: &Path, shown: &str) -> Result<()> {
        let denied = || Error::failed(format!("{shown} is hidden from agents by `deny_read`"));
        if self.config.deny_read.covers(path, root) { Err(denied()) } else { Ok(()) }
    }

    /// Opens a regular file that agents may read.
    pub fn open(&self, root: &Path, path: &Path, shown: &str) -> Result<File> {
        self.check_readable(root, path, shown)?;
        let file = disk::open_regular(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => self.missing("file", path, shown),
            _ => Error::failed(format!("cannot read {shown}: {error}")),
        })?;
        if self.hidden().covers(path, &file.metadata()?) {
            return Err(Error::failed(format!("{shown} may hold keys, so it is hidden from agents")));
        }
        Ok(file)
    }

    /// The error for a path that does not exist, with the nearest that do.
    pub(crate) fn missing(&self, what: &str, path: &Path, shown: &str) -> Error {
        if self.storage.is_output(path) {
            return Error::failed(format!("no such {what}: {shown}; saved output is cleared with age"));
        }
        let names = suggest::nearest_paths(path, shown, &self.config.paths.root);
        Error::failed(match names.is_empty() {
            true => format!("no such {what}: {shown}; list_files shows what is there"),
            false => format!("no such {what}: {shown}; did you mean {}?", names.join(" or ")),
        })
    }

    /// The real path that writing to `path` would change, if the file tools may change it.
    pub fn writable(&self, place: &Place, path: &str) -> Result<PathBuf> {
        let given = absolute(place, path);
        let real = target_of(&given)?;
        let paths = &self.config.paths;
        let refuse = |why: &str| Err(Error::failed(format!("cannot write {path}: {why}")));
        let holds = |folder: &PathBuf| real.starts_with(resolve(folder));
        let is_gits = git_data(&place.root.join(".git")).iter().any(holds);
        if is_gits || real.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return refuse("it is inside .git; use git commands instead");
        }
        for (name, rules) in [("deny_write", &self.config.deny_write), ("deny_read", &self.config.deny_read)] {
            if rules.covers(&given, &place.root) {
                return refuse(&format!("`{name}` covers it"));
            }
        }
        if self.is_scratch(&real) {
            return Ok(real);
        }
        if let Some(copy) = WorkingCopy::of(place).filter(|_| real.starts_with(&place.root)) {
            let is_overlaid = copy.behind_overlay(&real).is_some();
            return if is_overlaid {
                refuse("in a workspace, only commands can write in an ignored folder")
            } else {
                Ok(real)
            };
        } else if place.copy.is_some() && real.starts_with(&paths.root) {
            return refuse("a link leads from the workspace into the project");
        }
        if paths.homes.iter().chain([&paths.state, &paths.cache]).any(holds) {
            return refuse("it is inside rhagent's own home, state or cache folder");
        }
        if !real.starts_with(&place.root) && !self.config.write_roots().any(|root| holds(&root)) {
            let outside = format!("{} is outside the project and `write_roots`", real.display());
            let scratch = self.storage.make_scratch().filter(|_| real.starts_with("/tmp"));
            let advice = scratch.map(|folder| format!("; temporary files can go in {}", folder.display()));
            return refuse(&[outside, advice.unwrap_or_default()].concat());
        }
        Ok(real)
    }

    /// Runs file work off the async threads. `work` should give up once the context is cancelled.
    pub async fn blocking(
        self: Arc<Self>,
        context: ToolContext,
        work: impl FnOnce(&Self, &ToolContext) -> Result<Output> + Send + 'static,
    ) -> Result<Output> {
        let work = move || {
            let (mut output, place) = (work(&self, &context)?, context.caller.place());
            note_directory(&mut output, place, working_directory(place));
            Ok(Output { is_verbatim: true, ..output })
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::failed)?
    }

    /// A command's output as a script gets it.
    pub(crate) fn as_value(&self, printed: &str) -> String {
        // A model's own script may hold no more than 4 MB of text.
        const LARGEST: usize = 3 << 20;
        rhagent_core::text::cap(&self.config.keys.mask(printed), usize::MAX, LARGEST, 0).into()
    }
}

/// The variables that scripts have set for one conversation's commands.
#[derive(Default)]
pub struct CommandVariables(pub parking_lot::Mutex<std::collections::BTreeMap<String, String>>);

//! Python plugin files and extension packages as tools.
//!
//! Contracts are cached by content, so Python starts only for a new file or a call.

use rhagent_core::Entry;

mod package;
mod sdk;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rhagent_workspace::WorkingCopy;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use package::Extension;
pub use sdk::{site_folder, unpack_sdk};

use super::Environment;
use rhagent_config::Store;
use rhagent_config::disk;
use rhagent_config::disk::Access;
use rhagent_core::Arguments;
use rhagent_core::Contract;
use rhagent_core::Error;
use rhagent_core::Loaded;
use rhagent_core::Output;
use rhagent_core::Problem;
use rhagent_core::Result;
use rhagent_core::Severity;
use rhagent_core::Tool;
use rhagent_core::ToolContext;
use rhagent_core::text::sha256;
use worker::{Client, Worker};

/// Importing a file should be quick, and a start should not hang on one that is not.
const LONGEST_IMPORT: Duration = Duration::from_secs(30);

/// A plugin file or an extension package.
struct Source {
    path: PathBuf,
    /// How the worker is told of it.
    request: Value,
    store: Store,
}

#[derive(Serialize, Deserialize)]
struct Description {
    tools: Vec<Arc<Contract>>,
    problems: Vec<Fault>,
}

#[derive(Serialize, Deserialize)]
struct Fault {
    file: PathBuf,
    line: Option<usize>,
    message: String,
    severity: Severity,
}

pub struct Python {
    environment: Arc<Environment>,
    extensions: Vec<Extension>,
    worker: parking_lot::Mutex<Option<Arc<Worker>>>,
}

impl Python {
    pub fn new(environment: Arc<Environment>, extensions: &[Extension]) -> Self {
        Self { environment, extensions: extensions.to_vec(), worker: Default::default() }
    }

    pub async fn tools(self: &Arc<Self>) -> Loaded<Entry> {
        let mut loaded = Loaded::default();
        for (source, fingerprint) in self.sources() {
            let description = match self.describe(&source, &fingerprint).await {
                Ok(description) => description,
                Err(error) => {
                    loaded.problems.push(error.in_file(&source.path).into());
                    continue;
                }
            };
            let problem = |it: Fault| Problem {
                severity: it.severity,
                error: Error::config(it.message).in_file(it.file).at_line(it.line),
            };
            loaded.problems.extend(description.problems.into_iter().map(problem));
            let source = Arc::new(source);
            let tool = |contract| PythonTool { contract, source: source.clone(), python: self.clone() };
            loaded.items.extend(description.tools.into_iter().map(|it| Entry::new(tool(it), source.path.display())));
        }
        loaded
    }

    /// Each source, with a hash of all the code that its contracts could depend on.
    fn sources(&self) -> Vec<(Source, String)> {
        let paths = &self.environment.config.paths;
        let Some(home) = &paths.home else { return Vec::new() };
        let source = |path: &Path, request: Value| {
            let owner = path.strip_prefix(home).unwrap_or(path).to_string_lossy();
            Source { path: path.to_owned(), request, store: Store::new(paths, &owner) }
        };
        let site = Some(site_folder(paths)).filter(|site| site.is_dir());
        let site = site.as_deref().map(Path::to_string_lossy);
        let is_helper = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"));
        let (helpers, files): (Vec<_>, Vec<_>) = disk::entries(&home.join("tools")).into_iter().partition(is_helper);
        let helpers: String = helpers.iter().map(|helper| fingerprint(helper)).collect();
        let plugins = files.iter().filter(|file| file.extension().is_some_and(|it| it == "py")).map(|file| {
            (
                source(file, json!({ "kind": "plugin", "path": file.to_string_lossy(), "site": site })),
                fingerprint(file) + helpers.as_str(),
            )
        });
        let extensions = self.extensions.iter().map(|Extension { path, source_paths, .. }| {
            let text = |path: &PathBuf| path.to_string_lossy().into_owned();
            let source_paths: Vec<String> = source_paths.iter().map(text).collect();
            let request =
                json!({ "kind": "extension", "path": text(path), "source_paths": source_paths, "site": site });
            (source(path, request), fingerprint(path))
        });
        plugins.chain(extensions).collect()
    }

    async fn describe(&self, source: &Source, fingerprint: &str) -> Result<Description> {
        let config = &self.environment.config;
        let key = json!([sdk::version(), config.settings.python.interpreter, source.request, fingerprint]);
        let cached = config.paths.cache.join("contracts").join(sha256(key.to_string()) + ".json");
        if let Some(description) = std::fs::read(&cached).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(description);
        }
        let request = json!({ "op": "describe", "source": source.request });
        let longest = LONGEST_IMPORT.min(self.longest_call());
        let value =
            self.worker(None)?.request(request, Client { store: source.store.clone(), context: None }, longest).await?;
        let description: Description = serde_json::from_value(value).map_err(Error::failed)?;
        // An error may be fixed from outside the file, as by installing a package, so it is not remembered.
        if description.problems.iter().all(|fault| fault.severity == Severity::Warning) {
            let _ = disk::write_atomic(&cached, json!(description).to_string().as_bytes(), Access::Private);
        }
        Ok(description)
    }

    fn longest_call(&self) -> Duration {
        Duration::from_secs(self.environment.config.settings.limits.call_seconds.get())
    }

    fn worker(&self, copy: Option<&WorkingCopy>) -> Result<Arc<Worker>> {
        let of_copy = copy.map(|copy| copy.memory.get());
        let mut worker = of_copy.as_deref().unwrap_or(&self.worker).lock();
        match worker.as_ref().filter(|worker| worker.is_alive()) {
            Some(alive) => Ok(alive.clone()),
            None => Ok(worker.insert(Arc::new(Worker::start(&self.environment, copy)?)).clone()),
        }
    }
}

/// A hash of a file, or of the Python and TOML files below a folder.
fn fingerprint(path: &Path) -> String {
    if !path.is_dir() {
        return sha256(disk::read_bytes(path, 16 << 20).unwrap_or_default());
    }
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false).hidden(true).follow_links(true).sort_by_file_name(Ord::cmp);
    let is_code = |path: &PathBuf| path.extension().is_some_and(|it| it == "py" || it == "toml") && path.is_file();
    let files = walk.build().flatten().map(ignore::DirEntry::into_path).filter(is_code);
    sha256(files.map(|file| format!("{} {}\n", file.display(), fingerprint(&file))).collect::<String>())
}

struct PythonTool {
    contract: Arc<Contract>,
    source: Arc<Source>,
    python: Arc<Python>,
}

#[async_trait]
impl Tool for PythonTool {
    fn contract(&self) -> &Arc<Contract> {
        &self.contract
    }

    fn runs_alongside(&self) -> bool {
        self.contract.is_free_observation()
    }

    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output> {
        let request =
            json!({ "op": "call", "source": self.source.request, "tool": self.contract.name, "arguments": args });
        let client = Client { store: self.source.store.clone(), context: Some(context.clone()) };
        let worker = self.python.worker(WorkingCopy::of(context.caller.place()))?;
        Ok(worker.request(request, client, self.python.longest_call()).await?.into())
    }
}

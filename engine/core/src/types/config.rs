//! What the loop and the Rhai host know of the configuration.

use std::path::PathBuf;
use std::sync::Arc;

use super::text::sha256;
use super::{Limits, Secrets, ValueMap, Values};

/// The mode of a conversation that has chosen none.
pub const DEFAULT_MODE: &str = "normal";

/// Opens the lasting values of one owner, such as an extension.
pub type OpenStore = Arc<dyn Fn(&str) -> Arc<dyn Values> + Send + Sync>;

pub struct CoreConfig {
    /// The project's top folder, and the working directory. Links in both are resolved.
    pub root: PathBuf,
    pub cwd: PathBuf,
    /// Where the user's scripts and extensions are.
    pub home: Option<PathBuf>,
    /// Where conversations are saved.
    pub state: PathBuf,
    pub limits: Limits,
    pub keys: Arc<Secrets>,
    pub mode: String,
    pub effort: Option<String>,
    /// Report each hook's call.
    pub traces_hooks: bool,
    pub open_store: OpenStore,
    /// The memory that the process holds, where that can be told.
    pub resident_bytes: fn() -> Option<u64>,
}

impl CoreConfig {
    /// The defaults, for a program that works in `cwd` and stores nothing.
    pub fn new(cwd: PathBuf) -> Self {
        let values = Arc::new(ValueMap::default());
        Self {
            root: cwd.clone(),
            state: cwd.clone(),
            cwd,
            home: None,
            limits: Limits::default(),
            keys: Arc::default(),
            mode: DEFAULT_MODE.into(),
            effort: None,
            traces_hooks: false,
            open_store: Arc::new(move |_| values.clone()),
            resident_bytes: || None,
        }
    }

    /// The values that `owner` keeps for this project, and the name that they are under.
    pub fn project_store(&self, owner: &str) -> (Arc<dyn Values>, String) {
        let owner = format!("{owner} in {}", project_key(&self.root));
        ((self.open_store)(&owner), owner)
    }
}

/// A file name that stands for a project in the state folder.
pub fn project_key(root: &std::path::Path) -> String {
    sha256(root.as_os_str().as_encoded_bytes())[..32].to_owned()
}

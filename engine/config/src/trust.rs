//! Decides whether something that a project supplies may take effect.
//!
//! An approval is the SHA-256 of a whole definition, kept outside the repository under the project's real path.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rhagent_core::Result;
use rhagent_core::text::{escape_controls, sha256};
use serde::{Deserialize, Serialize};

use crate::Paths;
use crate::disk::{self, Access};
use crate::store::parse_versioned;

/// One thing that a project supplies.
#[derive(Debug, Clone, Serialize)]
pub struct Definition {
    /// `settings`, `keys`, `instructions`, `agent`, `skill` or `server`.
    pub kind: &'static str,
    pub name: String,
    pub path: PathBuf,
    /// All that approving it puts into effect. A secret or a large file stands here as its hash.
    #[serde(skip)]
    text: String,
}

impl Definition {
    pub fn new(kind: &'static str, name: &str, path: &Path, text: String) -> Self {
        Self { kind, name: name.to_owned(), path: path.to_owned(), text }
    }

    fn key(&self) -> String {
        format!("{} {} {}", self.kind, self.name, self.path.display())
    }

    fn hash(&self) -> String {
        sha256(format!("{}\n{}", self.key(), self.text))
    }
}

/// Approvals that last for one engine. `--trust-project` grants whatever is seen until they are sealed.
#[derive(Default)]
pub struct Grants {
    open: AtomicBool,
    hashes: Mutex<HashSet<String>>,
}

impl Grants {
    pub fn new(open: bool) -> Self {
        Self { open: open.into(), hashes: Mutex::default() }
    }

    pub fn seal(&self) {
        self.open.store(false, Ordering::SeqCst);
    }

    fn cover(&self, hash: &str) -> bool {
        let mut hashes = self.hashes.lock();
        if self.open.load(Ordering::SeqCst) {
            hashes.insert(hash.to_owned());
        }
        hashes.contains(hash)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Approvals {
    version: u32,
    project: String,
    approved: BTreeMap<String, Approved>,
}

#[derive(Serialize, Deserialize)]
struct Approved {
    sha256: String,
    /// Kept so that a later edit can be shown as a diff.
    text: String,
}

pub struct Trust {
    file: PathBuf,
    project: String,
    stored: Approvals,
    grants: Arc<Grants>,
    pending: Mutex<Vec<Definition>>,
}

impl Trust {
    pub fn open(paths: &Paths, grants: Arc<Grants>) -> Result<Self> {
        let file = paths.state.join("approvals").join(paths.project_key() + ".json");
        let text = if paths.reads_project { std::fs::read_to_string(&file).ok() } else { None };
        let stored = parse_versioned(&file, text)?;
        Ok(Self { file, project: paths.root.display().to_string(), stored, grants, pending: Mutex::default() })
    }

    /// Whether `definition` is approved as it stands. If not, it joins the pending ones.
    pub fn admits(&self, definition: Definition) -> bool {
        let approved = self.grants.cover(&definition.hash()) || self.has_approved(&definition);
        if !approved {
            self.pending.lock().push(definition);
        }
        approved
    }

    /// Whether an approval of `definition` is stored.
    pub fn has_approved(&self, definition: &Definition) -> bool {
        self.stored.approved.get(&definition.key()).is_some_and(|approved| approved.sha256 == definition.hash())
    }

    pub fn pending(&self) -> Vec<Definition> {
        self.pending.lock().clone()
    }

    /// What to show before approving: the definition, or its diff since the last approval. Safe for a terminal.
    pub fn review(&self, definition: &Definition) -> String {
        let shown = match self.stored.approved.get(&definition.key()) {
            Some(old) => {
                let diff = similar::TextDiff::from_lines(old.text.as_str(), definition.text.as_str());
                diff.unified_diff().header("approved", "now").to_string()
            }
            None => definition.text.clone(),
        };
        let is_invisible = |c: char| matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}' | '\u{feff}');
        let spelled = |c: char| if is_invisible(c) { c.escape_default().to_string() } else { c.into() };
        escape_controls(&shown).chars().map(spelled).collect()
    }

    /// Stores approvals of exactly these definitions. They take effect at the next load.
    pub fn approve(&self, definitions: &[Definition]) -> Result<()> {
        self.rewrite(|approved| {
            approved
                .extend(definitions.iter().map(|it| (it.key(), Approved { sha256: it.hash(), text: it.text.clone() })));
        })
    }

    /// Forgets every approval for this project, and says how many there were.
    pub fn revoke(&self) -> Result<usize> {
        self.rewrite(BTreeMap::clear).map(|()| self.stored.approved.len())
    }

    fn rewrite(&self, change: impl FnOnce(&mut BTreeMap<String, Approved>)) -> Result<()> {
        disk::update(&self.file, Access::Private, |old| {
            let mut approved = parse_versioned::<Approvals>(&self.file, old)?.approved;
            change(&mut approved);
            Ok(format!("{:#}\n", serde_json::json!(Approvals { version: 1, project: self.project.clone(), approved })))
        })
    }
}

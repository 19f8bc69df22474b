//! Decides whether something that a project supplies may take effect.
//!
//! An approval is the SHA-256 of a whole definition, kept outside the repository under the project's real path.
//! It holds in each work tree of that repository. A lost guard is acknowledged in the same way, but for all projects.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rhagent_core::text::{escape_controls, first_line, sha256};
use rhagent_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Paths;
use crate::disk::{self, Access};
use crate::links::{rebase, work_trees};
use crate::store::{Store, parse_versioned};

/// The kind of a rule or hook of another agent's that would protect the user there, and does not here.
pub const GUARD: &str = "guard";

/// One thing that a project supplies.
#[derive(Debug, Clone, Serialize)]
pub struct Definition {
    /// `settings`, `keys`, `instructions`, `agent`, `skill`, `server`, `permissions`, `hooks` or `guard`.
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
    folder: PathBuf,
    root: PathBuf,
    stored: Approvals,
    /// Those of the repository's other work trees, read when first needed.
    elsewhere: OnceLock<Vec<Approvals>>,
    acknowledged: Store,
    grants: Arc<Grants>,
    pending: Mutex<Vec<Definition>>,
}

impl Trust {
    pub fn open(paths: &Paths, grants: Arc<Grants>) -> Result<Self> {
        let (folder, root) = (paths.state.join("approvals"), paths.root.clone());
        let stored = if paths.reads_project { read(&folder, &root)? } else { Approvals::default() };
        let (acknowledged, (elsewhere, pending)) = (Store::new(paths, "guards"), Default::default());
        Ok(Self { folder, root, stored, elsewhere, acknowledged, grants, pending })
    }

    /// Whether `definition` is approved as it stands. If not, it joins the pending ones.
    pub fn admits(&self, definition: Definition) -> bool {
        let is_projects = definition.kind != GUARD || definition.path.starts_with(&self.root);
        let approved = (is_projects && self.grants.cover(&definition.hash())) || self.has_approved(&definition);
        if !approved {
            self.pending.lock().push(definition);
        }
        approved
    }

    /// Whether an approval of `definition` is stored.
    pub fn has_approved(&self, definition: &Definition) -> bool {
        if definition.kind == GUARD {
            return self.acknowledged.values().is_ok_and(|all| all.contains_key(&sha256(&definition.text)));
        }
        let is_in = |approvals: &Approvals| {
            let path = rebase(&definition.path, &self.root, approvals.project.as_ref());
            let there = Definition { path, ..definition.clone() };
            approvals.approved.get(&there.key()).is_some_and(|approved| approved.sha256 == there.hash())
        };
        let others = || work_trees(&self.root).iter().filter_map(|top| read(&self.folder, top).ok()).collect();
        is_in(&self.stored) || self.elsewhere.get_or_init(others).iter().any(is_in)
    }

    /// Fails while the user may believe in a guard that is not there.
    pub fn check_guards(&self) -> Result<()> {
        let describe = |it: &Definition| format!("\n  {}: {}", it.path.display(), first_line(&it.text));
        let lost: String = self.pending.lock().iter().filter(|it| it.kind == GUARD).map(describe).collect();
        if lost.is_empty() {
            return Ok(());
        }
        let lost = Error::config(format!("these guards do not protect you here:{}", escape_controls(&lost)));
        Err(lost.help("to go on without them, run `rhagent trust --guards` once"))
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
        let (guards, others): (Vec<_>, Vec<_>) = definitions.iter().partition(|it| it.kind == GUARD);
        guards.iter().try_for_each(|it| self.acknowledged.set(&sha256(&it.text), Some(true.into())))?;
        self.rewrite(&self.root, |approved| {
            approved.extend(others.iter().map(|it| (it.key(), Approved { sha256: it.hash(), text: it.text.clone() })));
        })
    }

    /// Forgets every approval for this project, in each of its work trees, and says how many there were.
    pub fn revoke(&self) -> Result<usize> {
        let mut count = 0;
        for top in work_trees(&self.root) {
            self.rewrite(&top, |approved| count += std::mem::take(approved).len())?;
        }
        Ok(count)
    }

    fn rewrite(&self, root: &Path, change: impl FnOnce(&mut BTreeMap<String, Approved>)) -> Result<()> {
        let file = file_of(&self.folder, root);
        disk::update(&file, Access::Private, |old| {
            let mut approved = parse_versioned::<Approvals>(&file, old)?.approved;
            change(&mut approved);
            let project = root.display().to_string();
            Ok(format!("{:#}\n", serde_json::json!(Approvals { version: 1, project, approved })))
        })
    }
}

fn file_of(folder: &Path, root: &Path) -> PathBuf {
    folder.join(rhagent_core::project_key(root) + ".json")
}

fn read(folder: &Path, root: &Path) -> Result<Approvals> {
    let file = file_of(folder, root);
    let stored = parse_versioned(&file, std::fs::read_to_string(&file).ok())?;
    Ok(Approvals { project: root.display().to_string(), ..stored })
}

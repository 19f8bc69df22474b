//! The tools' own folders outside the project: saved output, and the scratch folder.
//!
//! Both are private to the user and cleared with age. Saved output is bounded too.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, io};

use rhagent_config::Paths;
use rhagent_config::disk::{self, Access};
use rhagent_core::text::sha256;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const OUTPUT_DAYS: u32 = 7;
const SCRATCH_DAYS: u32 = 30;
const MAX_OUTPUT: u64 = 256 << 20;
/// What a small file counts as, so that their number is bounded too.
const LEAST_SIZE: u64 = 32 << 10;
/// How much is saved between two sweeps. A sweep reads the whole folder.
const SWEEP_AFTER: u64 = 16 << 20;

pub struct Storage {
    output: PathBuf,
    /// Holds a folder for each project.
    scratches: PathBuf,
    /// It depends on the project alone, since it is named in the system prompt.
    scratch: PathBuf,
    since_sweep: AtomicU64,
}

impl Storage {
    pub fn new(paths: &Paths) -> Self {
        let cache = std::path::absolute(&paths.cache).unwrap_or_else(|_| paths.cache.clone());
        let scratches = cache.join("scratch");
        let scratch = scratches.join(&paths.project_key()[..8]);
        Self { output: cache.join("output"), scratches, scratch, since_sweep: SWEEP_AFTER.into() }
    }

    /// Keeps text that is already masked. Its name comes from its contents, so a repeated call has the same result.
    pub fn save(&self, text: &str) -> io::Result<PathBuf> {
        self.sweep_if_due(text.len() as u64);
        let file = self.output.join(format!("{}.txt", &sha256(text)[..10]));
        // With a NUL in it, the file tools would take it for binary.
        let printable = text.contains('\0').then(|| text.replace('\0', "␀"));
        disk::write_atomic(&file, printable.as_deref().unwrap_or(text).as_bytes(), Access::Private)?;
        Ok(file)
    }

    pub fn is_output(&self, path: &Path) -> bool {
        path.parent() == Some(&self.output)
    }

    /// The scratch folder, unless it cannot be made.
    pub fn make_scratch(&self) -> Option<&Path> {
        if !self.scratch.is_dir() {
            self.sweep_if_due(0);
            disk::create_private_dir(&self.scratch).ok()?;
        }
        Some(&self.scratch)
    }

    pub fn is_scratch(&self, real: &Path) -> bool {
        // The folder's own name is not resolved, so a link put in its place grants nothing.
        let inside = real.strip_prefix(rhagent_config::resolve(&self.scratches)).ok();
        inside.and_then(Path::parent).is_some_and(|folder| folder.iter().next() == self.scratch.file_name())
    }

    /// Clears out what is old, at the first write of a process and then from time to time.
    pub fn sweep_if_due(&self, written: u64) {
        if self.since_sweep.fetch_add(written.max(LEAST_SIZE), Relaxed) < SWEEP_AFTER {
            return;
        }
        self.since_sweep.store(0, Relaxed);
        let mut total = 0;
        for (age, size, file) in newest_first(&self.output) {
            total += size.max(LEAST_SIZE);
            if age > DAY * OUTPUT_DAYS || total > MAX_OUTPUT {
                let _ = fs::remove_file(file);
            }
        }
        for (age, _, folder) in newest_first(&self.scratches).into_iter().filter(|(.., it)| !it.is_symlink()) {
            for (.., old) in newest_first(&folder).into_iter().filter(|(.., entry)| is_abandoned(entry)) {
                let _ = fs::remove_file(&old).or_else(|_| fs::remove_dir_all(&old));
            }
            if age > DAY * SCRATCH_DAYS && folder != self.scratch {
                // This fails unless the folder is empty.
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

/// Whether nothing at or below `path` has changed for a long time.
fn is_abandoned(path: &Path) -> bool {
    let age = |path: &Path| path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
    let is_old = |path: &Path| age(path).is_some_and(|age| age > DAY * SCRATCH_DAYS);
    let below = || ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    is_old(path) && (path.is_symlink() || below().all(|entry| is_old(entry.path())))
}

/// The age, size and path of each entry. Links are not followed.
fn newest_first(folder: &Path) -> Vec<(Duration, u64, PathBuf)> {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?.elapsed().unwrap_or_default(), metadata.len(), entry.path()))
    };
    let mut entries: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    entries.sort();
    entries
}

//! A git worktree for each row, so that agents that edit can run side by side.
//!
//! Our git calls run no hooks and no file-system monitor, since those are the repository's code.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rhagent_core::text::{MESSAGE_LIMIT, random_id, sha256};
use rhagent_core::{Error, ErrorKind, Place, Result};
use rhagent_sandbox::process::{Launch, Program};

use crate::script::Library;

pub struct Worktrees {
    library: Arc<Library>,
    folder: tempfile::TempDir,
    /// The commit that every row starts from.
    base: String,
    /// The working directory, from the top of the repository.
    prefix: PathBuf,
    /// Git can fail if it reads one worktree's records while it writes another's.
    registry: tokio::sync::Mutex<()>,
}

impl Worktrees {
    /// Removes any worktrees that a killed batch with the same `results` left behind.
    pub async fn new(library: Arc<Library>, results: &Path) -> Result<Self> {
        let name = format!("rhagent-{:.12}-", sha256(results.as_os_str().as_encoded_bytes()));
        let folder = tempfile::Builder::new().prefix(&name).tempdir()?;
        let mut worktrees =
            Self { library, folder, base: String::new(), prefix: PathBuf::new(), registry: Default::default() };
        let here = worktrees.library.config.paths.cwd.clone();
        let needs_commit =
            |error: Error| error.with_kind(ErrorKind::Config).help("--worktree needs a git repository with a commit");
        worktrees.base =
            worktrees.git(&here, &["rev-parse", "--verify", "HEAD"]).await.map_err(needs_commit)?.trim().into();
        worktrees.prefix = worktrees.git(&here, &["rev-parse", "--show-prefix"]).await?.trim_end_matches('\n').into();
        let listed = worktrees.git(&here, &["worktree", "list", "--porcelain"]).await?;
        for left_behind in
            listed.lines().filter_map(|line| line.strip_prefix("worktree ")).filter(|path| path.contains(&name))
        {
            worktrees.remove(Path::new(left_behind)).await;
            // This succeeds once the killed batch's folder is empty.
            let _ = Path::new(left_behind).parent().map(std::fs::remove_dir);
        }
        Ok(worktrees)
    }

    /// Whether the project has changes that the rows will not see. A new file counts if it is one of `rows`.
    pub async fn leaves_out_changes(&self, rows: &[String]) -> Result<bool> {
        let cwd = &self.library.config.paths.cwd;
        let changed = self.git(cwd, &["status", "--porcelain", "--untracked-files=no"]).await?;
        let new = self.git(cwd, &["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        let new: HashSet<&str> = new.split('\0').collect();
        Ok(!changed.is_empty() || rows.iter().any(|file| new.contains(file.as_str())))
    }

    pub async fn add(&self) -> Result<Place> {
        let root = self.folder.path().canonicalize()?.join(random_id());
        {
            let _alone = self.registry.lock().await;
            let add = ["worktree", "add", "--detach", "--no-checkout", &root.to_string_lossy(), &self.base];
            self.git(&self.library.config.paths.cwd, &add).await?;
        }
        self.git(&root, &["reset", "--hard", "--quiet", "--no-recurse-submodules"]).await?;
        let cwd: PathBuf = root.join(&self.prefix).components().collect();
        std::fs::create_dir_all(&cwd)?;
        Ok(Place::new(root, cwd))
    }

    /// Everything that changed in a worktree, as a patch for `git apply`. The worktree is then removed.
    pub async fn take_patch(&self, root: &Path) -> Result<String> {
        let attributes = root.with_extension("attributes");
        let as_set = format!("core.attributesFile={}", attributes.display());
        let diff = ["-c", &as_set, "diff-index", "--cached", "--patch", "--binary", &self.base];
        let patch = async {
            self.git(root, &["add", "--all"]).await?;
            let patch = self.git(root, &diff).await?;
            if self.library.config.keys.is_in(patch.as_bytes()) {
                // With a mask in the key's place, applying it would destroy the key.
                return Err(Error::failed("no patch can be given, since it would hold a key"));
            } else if !patch.contains(char::REPLACEMENT_CHARACTER) {
                return Ok(patch);
            }
            // JSON cannot hold text that is not UTF-8, so such a patch is made again in git's binary form.
            std::fs::write(&attributes, "* -diff\n")?;
            let binary = self.git(root, &diff).await?;
            if binary.contains(char::REPLACEMENT_CHARACTER) {
                Err(Error::failed("the patch is not UTF-8"))
            } else {
                Ok(binary)
            }
        };
        let patch = patch.await;
        let _ = std::fs::remove_file(&attributes);
        self.remove(root).await;
        patch
    }

    async fn remove(&self, root: &Path) {
        let _alone = self.registry.lock().await;
        // One that stays is found by the next run, or by `git worktree prune`.
        let _ = self
            .git(&self.library.config.paths.cwd, &["worktree", "remove", "--force", "--force", &root.to_string_lossy()])
            .await;
    }

    async fn git(&self, cwd: &Path, args: &[&str]) -> Result<String> {
        let argv = [&["git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"], args].concat();
        let mut launch = Launch { merge_output: false, ..Launch::new(&argv, cwd) };
        // Inside a git hook these would point every worktree at the user's own files and index.
        launch
            .env
            .retain(|(name, _)| ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"].iter().all(|variable| name != variable));
        let finished = Program::new(launch, Duration::from_secs(600), 2 * MESSAGE_LIMIT)
            .run(&self.library.environment.children)
            .await?;
        match finished.code {
            Ok(0) if finished.stdout.dropped > 0 => Err(Error::failed("git printed more than 64 MB")),
            Ok(0) => Ok(finished.stdout.text),
            Ok(_) => Err(Error::failed(format!("git failed: {}", finished.stderr.text.trim()))),
            Err(why) => Err(Error::failed(format!("git {why}"))),
        }
    }
}

//! The results file, which is also the batch's only memory: a row is done when its whole line is there.

use std::collections::{HashMap, HashSet};
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rhagent_core::text::plain;
use rhagent_core::{Error, Result, Status};

use super::plan::{Key, key};
use super::{Outcome, Plan, Tally};

pub struct Results {
    pub path: PathBuf,
    file: File,
    /// Where the last whole line ends.
    length: u64,
    /// The lines of the rows that are done again. Each stays until its row has a new one.
    redone: HashMap<Key, usize>,
    /// The lines to remove at the end.
    replaced: HashSet<usize>,
}

#[derive(serde::Deserialize)]
struct Id {
    id: serde_json::Value,
}

/// Takes each whole line of a results file: its number, where it starts, and its bytes. Returns where the last ends.
pub fn each_line(mut file: &File, mut visit: impl FnMut(usize, u64, &[u8]) -> Result<()>) -> Result<u64> {
    file.rewind()?;
    let (mut reader, mut line, mut start) = (BufReader::new(file), Vec::new(), 0);
    for number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        // Only the start of one of our own lines counts as torn, or the zeros that a power cut can leave after it.
        // Anything else is somebody's data.
        let written = &line[..line.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)];
        let is_torn = b"{\"id\":".starts_with(written) || written.starts_with(b"{\"id\":");
        if !line.ends_with(b"\n") && is_torn && serde_json::from_slice::<serde::de::IgnoredAny>(&line).is_err() {
            break;
        }
        if !line.trim_ascii().is_empty() {
            visit(number, start, &line)?;
        }
        start += line.len() as u64;
    }
    Ok(start)
}

impl Results {
    /// Opens the file for this batch alone.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable =
            |error: std::io::Error| Error::config(format!("cannot write results here: {error}")).in_file(path);
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            return Err(Error::config("results must go to a regular file, so that the batch can resume").in_file(path));
        }
        std::fs::create_dir_all(path.parent().unwrap_or(path)).map_err(unusable)?;
        let file = OpenOptions::new().read(true).append(true).create(true).open(path).map_err(unusable)?;
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || file.metadata()?.ino() != path.metadata()?.ino()
        {
            return Err(Error::config("another batch is writing to this file")
                .in_file(path)
                .help("wait for it, or choose another --out"));
        }
        rhagent_workspace::leave_out(path);
        Ok(Self { path: path.canonicalize()?, file, length: 0, redone: HashMap::new(), replaced: HashSet::new() })
    }

    /// Marks in `plan` the rows that need not run again, and counts them. It changes nothing unless all is in order.
    pub fn resume(&mut self, plan: &mut Plan, stamp: &str, retry_failed: bool, in_worktrees: bool) -> Result<Tally> {
        let (mut tally, mut stale, mut unknown_ids, mut known) = (Tally::new(plan.total), HashSet::new(), 0, 0);
        let (mut ends_open, mut has_patches) = (false, false);
        let refusal = |cause: &str| {
            Error::config(cause).in_file(&self.path).help("choose another --out, or delete this file to start again")
        };
        // A batch that was killed while it did rows again has left two lines for those.
        each_line(&self.file, |number, _, line| {
            let id = serde_json::from_slice::<Id>(line).ok();
            id.and_then(|it| plan.rows.get_mut(&key(&it.id)))
                .into_iter()
                .for_each(|row| row.result_line = number as u32);
            Ok(())
        })?;
        self.length = each_line(&self.file, |number, _, line| {
            ends_open = !line.ends_with(b"\n");
            let outcome: Outcome = serde_json::from_slice(line).map_err(|_| {
                refusal("this line is not a batch result")
                    .at_line(number)
                    .help("delete the line, or choose another --out")
            })?;
            if outcome.version > 1 {
                return Err(refusal("a newer rhagent wrote these results").help("upgrade rhagent"));
            }
            let Some(row_stamp) = outcome
                .fingerprint
                .strip_prefix(stamp)
                .and_then(|it| u32::from_str_radix(it.strip_prefix('-')?, 16).ok())
            else {
                return Err(refusal("these results are from a different prompt, script, schema or agent"));
            };
            let Some(row) = plan.rows.get_mut(&key(&outcome.id)) else {
                // The failure of a line that could not be read is void once that line is fixed.
                if row_stamp == 0 {
                    stale.extend([number])
                } else {
                    unknown_ids += 1
                }
                return Ok(());
            };
            known += 1;
            if row.result_line != number as u32 {
                stale.extend(row.in_shard.then_some(number));
                return Ok(());
            }
            has_patches |= outcome.patch.is_some();
            let is_redone = plan.redoes && row.in_shard;
            let (is_ok, has_changed) = (outcome.status == Status::Ok && !is_redone, row.stamp != row_stamp);
            if is_ok && has_changed && plan.rows_are_files {
                plan.changed_files += 1;
            } else if is_ok && has_changed {
                let changed =
                    refusal(&format!("the prompt of row `{}` has changed since this result", plain(&outcome.id)));
                return Err(changed.at_line(number).help("run that row again with --only, or choose another --out"));
            }
            if is_redone {
                self.redone.insert(key(&outcome.id), number);
            } else if row.in_shard && !is_ok && (retry_failed || has_changed) {
                stale.insert(number);
            } else if row.in_shard && !std::mem::replace(&mut row.taken, true) {
                tally.count(outcome.status);
                tally.earlier += 1;
                tally.add_to_total(outcome.cost);
            }
            Ok(())
        })?;
        if unknown_ids > 0 && known == 0 {
            return Err(refusal("no row of this input has its id in these results"));
        }
        if has_patches && !in_worktrees && tally.done() < tally.total {
            return Err(refusal(
                "these results are from worktrees or workspaces, and the rest would edit your project",
            )
            .help("pass --worktree again, or --workspace, or choose another --out"));
        }
        if self.file.metadata()?.len() > self.length {
            self.file.set_len(self.length)?;
        }
        if ends_open {
            self.write(b"\n")?;
        }
        // A result that `--only` is to replace stays until it has been. Its line's number must hold until then.
        if self.redone.is_empty() && !stale.is_empty() {
            self.rewrite_without(&std::mem::take(&mut stale))?;
        }
        self.replaced = stale;
        Ok(tally)
    }

    /// Replaces the file in one step. The new one is locked before it takes the name.
    fn rewrite_without(&mut self, stale: &HashSet<usize>) -> Result<()> {
        let mut builder = tempfile::Builder::new();
        let draft = builder.prefix(".rhagent-").append(true).tempfile_in(self.path.parent().unwrap_or(&self.path))?;
        draft.as_file().set_permissions(self.file.metadata()?.permissions())?;
        let _ = draft.as_file().try_lock();
        let mut writer = BufWriter::new(draft.as_file());
        each_line(
            &self.file,
            |number, _, line| if stale.contains(&number) { Ok(()) } else { Ok(writer.write_all(line)?) },
        )?;
        writer.into_inner().map_err(Error::failed)?.sync_all()?;
        self.file = draft.persist(&self.path).map_err(Error::failed)?;
        self.length = self.file.metadata()?.len();
        Ok(())
    }

    pub fn append(&mut self, outcome: &Outcome) -> Result<()> {
        if self.file.metadata()?.nlink() == 0 {
            return Err(Error::failed("the results were deleted or replaced while the batch ran")
                .in_file(&self.path)
                .help("run the same command again, and leave the file alone until it ends"));
        }
        self.write((serde_json::to_string(outcome).map_err(Error::failed)? + "\n").as_bytes())?;
        self.replaced.extend(self.redone.remove(&key(&outcome.id)));
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|error| {
            let _ = self.file.set_len(self.length);
            Error::failed(format!("cannot write a result: {error}"))
                .in_file(&self.path)
                .help("make room, and run the same command again")
        })?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Removes the lines that have been replaced, and makes the rest last.
    pub fn close(&mut self) -> Result<()> {
        let replaced = std::mem::take(&mut self.replaced);
        if !replaced.is_empty() && self.file.metadata()?.nlink() > 0 {
            self.rewrite_without(&replaced).map_err(|error| error.in_file(&self.path))?;
        }
        Ok(self.file.sync_data()?)
    }
}

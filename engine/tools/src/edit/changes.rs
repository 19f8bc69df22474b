//! The changes of one call: gathered in memory, then written all together or not at all.
//!
//! No change loses what someone else has saved, and none writes a mask where a key was.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rhagent_config::disk;
use rhagent_core::seen::{self, Version};
use rhagent_core::{Error, Output, Result, ToolContext};

use super::text::Text;
use crate::Environment;
use crate::paths::absolute;

const LARGEST_FILE: u64 = 64 << 20;

pub struct Changes<'a> {
    environment: &'a Environment,
    pub context: &'a ToolContext,
    /// By path with links resolved.
    files: IndexMap<PathBuf, Change>,
}

pub struct Change {
    /// The path as the call gave it.
    shown: String,
    before: Option<(Vec<u8>, Metadata)>,
    was_unsaved: bool,
    after: After,
    /// The mode for a file that is created by moving another.
    mode: Option<u32>,
    /// It is not as the model last saw it.
    pub is_stale: bool,
}

enum After {
    Same,
    Bytes(Vec<u8>),
    Removed,
}

impl Change {
    fn before(&self) -> Option<&[u8]> {
        self.before.as_ref().map(|(bytes, _)| &bytes[..])
    }

    fn old_mode(&self) -> Option<u32> {
        self.before.as_ref().map(|(_, metadata)| metadata.mode() & 0o7777)
    }

    /// What it holds after the changes so far, if it exists.
    pub fn contents(&self) -> Option<&[u8]> {
        match &self.after {
            After::Same => self.before(),
            After::Bytes(bytes) => Some(bytes),
            After::Removed => None,
        }
    }

    /// Refuses to replace or remove all of a file that has something in it which the model has not seen.
    pub fn check_seen(&self) -> Result<()> {
        let refusal = || Error::failed(format!("{} has changed since you read it; read it again first", self.shown));
        if self.is_stale { Err(refusal()) } else { Ok(()) }
    }

    /// Whether the file has been saved while this call was being worked out.
    fn was_overtaken(&self, path: &Path) -> bool {
        let stamp = |it: &Metadata| (it.ino(), it.len(), it.mtime(), it.mtime_nsec());
        path.metadata().ok().as_ref().map(stamp) != self.before.as_ref().map(|(_, metadata)| stamp(metadata))
    }
}

impl<'a> Changes<'a> {
    pub fn new(environment: &'a Environment, context: &'a ToolContext) -> Self {
        Self { environment, context, files: IndexMap::new() }
    }

    /// A file that the call may write, which need not exist.
    pub fn file(&mut self, shown: &str) -> Result<&mut Change> {
        let path = self.environment.writable(self.context.caller.place(), shown)?;
        if shown.ends_with('/') {
            return Err(Error::failed(format!("cannot write {shown}: it names a folder; give a file inside it")));
        }
        if !self.files.contains_key(&path) {
            let mut before = self.read(&path, shown)?;
            let unsaved = before.as_ref().map(|(saved, _)| self.environment.unsaved(&path, saved, self.context));
            let unsaved = unsaved.transpose()?.flatten();
            let was_unsaved = before.as_mut().zip(unsaved).map(|((bytes, _), unsaved)| *bytes = unsaved).is_some();
            let is_stale =
                before.as_ref().is_some_and(|(old, _)| seen::has_changed(self.context, &path, Version::of(&path, old)));
            let change = Change { shown: shown.into(), before, was_unsaved, after: After::Same, mode: None, is_stale };
            self.files.insert(path.clone(), change);
        }
        Ok(&mut self.files[&path])
    }

    fn read(&self, path: &Path, shown: &str) -> Result<Option<(Vec<u8>, Metadata)>> {
        let Ok(metadata) = path.metadata() else { return Ok(None) };
        let refuse = |why: &str| Err(Error::failed(format!("cannot write {shown}: {why}")));
        if metadata.permissions().readonly() {
            return refuse("it is marked read-only");
        } else if metadata.len() > LARGEST_FILE {
            return refuse("it is larger than 64 MB");
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        self.environment.open(&self.context.caller.place().root, path, shown)?.read_to_end(&mut bytes)?;
        Ok(Some((bytes, metadata)))
    }

    /// Makes a file that holds `from` hold `to`.
    fn put(&self, file: &Change, path: &Path, from: Option<&[u8]>, to: Option<&[u8]>) -> io::Result<()> {
        let mode = file.mode.or(file.old_mode());
        let by_editor = |bytes| self.environment.write_in_editor(path, bytes, self.context);
        match (from, to) {
            _ if from == to => Ok(()),
            (_, None) => fs::remove_file(path),
            // An editor cannot give a moved file its mode.
            (None, Some(bytes)) if mode.is_some() => disk::create(path, bytes, mode),
            (None, Some(bytes)) => by_editor(bytes).unwrap_or_else(|| disk::create(path, bytes, None)),
            (Some(_), Some(bytes)) if self.is_linked_elsewhere(path) => disk::replace(path, bytes, &path.metadata()?),
            (Some(_), Some(bytes)) => by_editor(bytes).unwrap_or_else(|| disk::rewrite(path, bytes)),
        }
    }

    /// Whether a file has a hard link outside the project, as in pnpm's store, which a change must not reach.
    fn is_linked_elsewhere(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|about| {
            let all = || ignore::WalkBuilder::new(&self.context.caller.place().root).standard_filters(false).build();
            let is_same = |entry: &ignore::DirEntry| entry.ino() == Some(about.ino());
            about.nlink() > 1 && (all().flatten().filter(is_same).count() as u64) < about.nlink()
        })
    }

    pub fn existing(&mut self, shown: &str) -> Result<&mut Change> {
        if self.file(shown)?.contents().is_none() {
            return Err(self.environment.missing("file", &absolute(self.context.caller.place(), shown), shown));
        }
        self.file(shown)
    }

    /// Changes the text of a file that exists. `edit` is also told whether the file is stale.
    pub fn edit<T>(&mut self, shown: &str, edit: impl FnOnce(&mut Text, bool) -> Result<T>) -> Result<T> {
        let file = self.existing(shown)?;
        let binary = || Error::failed(format!("{shown} is a binary file, so it cannot be edited as text"));
        let mut text = Text::decode(file.contents().unwrap_or_default()).ok_or_else(binary)?;
        let outcome = edit(&mut text, file.is_stale)?;
        self.set(shown, text.encode())?;
        Ok(outcome)
    }

    pub fn set(&mut self, shown: &str, bytes: Vec<u8>) -> Result<()> {
        let keys = &self.environment.config.keys;
        let file = self.file(shown)?;
        let old = Text::readable(file.contents().unwrap_or_default());
        if let Some(mask) = keys.mask_added(&old, &Text::readable(&bytes)) {
            let remedy = "edit around it, leaving it out of the old and the new text";
            return Err(Error::failed(format!("cannot write {shown}: {mask} only stands for a real key; {remedy}")));
        }
        file.after = After::Bytes(bytes);
        Ok(())
    }

    pub fn remove(&mut self, shown: &str) -> Result<()> {
        self.existing(shown)?.check_seen()?;
        self.take(shown).map(drop)
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let (bytes, mode, is_stale) = self.take(from)?;
        let target = self.file(to)?;
        if target.contents().is_some() {
            return Err(Error::failed(format!("cannot move {from} to {to}, which exists; delete that first")));
        }
        (target.after, target.mode, target.is_stale) = (After::Bytes(bytes), mode, is_stale || target.is_stale);
        Ok(())
    }

    /// Removes a file, and gives its contents, its mode and whether it is stale.
    fn take(&mut self, shown: &str) -> Result<(Vec<u8>, Option<u32>, bool)> {
        // The policy has judged the link's target, which is not what the call means.
        if absolute(self.context.caller.place(), shown).is_symlink() {
            return Err(Error::failed(format!("{shown} is a link; move or remove it with a command")));
        }
        let file = self.existing(shown)?;
        let bytes = file.contents().unwrap_or_default().to_vec();
        file.after = After::Removed;
        Ok((bytes, file.mode.or(file.old_mode()), file.is_stale))
    }

    pub fn diff(&self) -> String {
        let of_file = |file: &Change| {
            let [old, new] = [file.before(), file.contents()].map(|bytes| Text::readable(bytes.unwrap_or_default()));
            rhagent_workspace::unified(&file.shown, &old, &new)
        };
        self.files.values().map(of_file).collect()
    }

    /// Writes every change and records it, adding to `output` what the model should know.
    pub fn commit(&mut self, output: &mut Output) -> Result<()> {
        // Removals go last, so that a move which fails has not yet touched its source.
        self.files.sort_by_key(|_, file| file.contents().is_none());
        let new_folders: BTreeSet<&Path> =
            self.files.keys().flat_map(|path| path.ancestors().skip(1).take_while(|it| !it.exists())).collect();
        for (done, (path, file)) in self.files.iter().enumerate() {
            let written = match file.was_overtaken(path) {
                true => Err(io::Error::other("something else has just changed it; read it again")),
                false => self.put(file, path, file.before(), file.contents()),
            };
            if let Err(error) = written {
                let stuck = self.roll_back(done);
                new_folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
                return Err(Error::failed(format!("cannot write {}: {error}{stuck}", file.shown)));
            }
        }
        for (path, file) in self.files.iter().filter(|(_, file)| file.before().or(file.contents()).is_some()) {
            self.record(path, file);
            match file.contents() {
                Some(_) if file.is_stale => {
                    output.note(&format!("{} had changed since you read it, and those changes are kept", file.shown));
                }
                Some(bytes) => seen::remember(self.context, path, Version::of(path, bytes)),
                None => {}
            }
            if file.contents().is_some() && file.before.as_ref().is_some_and(|(_, it)| it.nlink() > 1) {
                let is_kept = path.metadata().is_ok_and(|about| about.nlink() > 1);
                let others = if is_kept { "show the change too" } else { "keep the old contents" };
                output.note(&format!("{} has other hard links, which {others}", file.shown));
            }
        }
        Ok(())
    }

    fn record(&self, path: &Path, file: &Change) {
        if self.environment.is_scratch(path) {
            // Commands change scratch files freely, which must not stand in the way of undoing a turn.
            return self.environment.storage.sweep_if_due(0);
        }
        if let Some(unsaved) = file.before().filter(|_| file.was_unsaved) {
            self.context.caller.edited_unsaved(path, unsaved);
        }
    }

    /// Takes back the first `count` writes. Returns words on any that could not be.
    fn roll_back(&self, count: usize) -> String {
        let stuck =
            self.files[..count].iter().filter(|(path, it)| self.put(it, path, it.contents(), it.before()).is_err());
        let describe = |(path, file): (&PathBuf, &Change)| {
            self.record(path, file);
            format!("; {} was changed and could not be restored", file.shown)
        };
        stuck.map(describe).collect()
    }
}

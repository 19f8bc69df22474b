//! Makes, removes and renames the entries of folders.
//!
//! Each acts on a name in a folder that is held open, by a call that does not follow that name.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::call::{Answer, DONE, Named};
use super::state::{Broker, MOVES};
use super::walk::Entry;
use super::zones::Zone;

impl Broker {
    /// Admits a change to what a name stands for.
    pub(super) fn admit_name(&self, path: &Path) -> Result<Zone> {
        self.admit(path, if self.zones.is_fixed(path) { Zone::ReadOnly } else { self.zones.of(path) })
    }

    /// Programs such as `mkdir -p` must hear that a name exists before they hear that it is closed.
    pub(super) fn vacant(&self, named: &Named) -> Result<Entry> {
        let entry = self.tree.entry(named)?;
        if entry.about().is_ok() { Err(Errno::EXIST) } else { Ok(entry) }
    }

    pub(super) fn make_folder(&self, named: Named, mode: u64) -> Answer {
        let _no_moves = MOVES.read();
        let (entry, (mode, is_narrowed)) = (self.vacant(&named)?, self.tree.mode_for(named.call, mode)?);
        self.admit(&entry.path, self.zones.of(&entry.path))?;
        fs::mkdirat(&entry.folder, &entry.name, mode)?;
        self.finish(&entry, is_narrowed.then_some(mode))
    }

    pub(super) fn make_node(&self, named: Named, mode: u64) -> Answer {
        let kind = match mode as u32 & libc::S_IFMT {
            0 | libc::S_IFREG => FileType::RegularFile,
            libc::S_IFIFO => FileType::Fifo,
            _ => return Err(Errno::PERM),
        };
        let _no_moves = MOVES.read();
        let (entry, (mode, is_narrowed)) = (self.vacant(&named)?, self.tree.mode_for(named.call, mode)?);
        self.admit_name(&entry.path)?;
        fs::mknodat(&entry.folder, &entry.name, kind, mode, 0)?;
        self.finish(&entry, is_narrowed.then_some(mode))
    }

    pub(super) fn make_symlink(&self, target: &OsStr, named: Named) -> Answer {
        let _no_moves = MOVES.read();
        let entry = self.vacant(&named)?;
        // The user's git would write through it.
        if self.admit_name(&entry.path)? == Zone::Git {
            return Err(self.refuse_write(&entry.path));
        }
        fs::symlinkat(target, &entry.folder, &entry.name)?;
        self.finish(&entry, None)
    }

    /// A second name is a way to write, so the first must be writable too.
    pub(super) fn link(&self, from: Named, to: Named, flags: u64) -> Answer {
        let flags = AtFlags::from_bits_retain(flags as u32);
        let how = if flags.contains(AtFlags::SYMLINK_FOLLOW) { flags } else { flags | AtFlags::SYMLINK_NOFOLLOW };
        let _no_moves = MOVES.read();
        let (source, entry) = (self.tree.find(&from, how)?, self.vacant(&to)?);
        let (old, new) = (self.zones.of_file(&source), self.admit_name(&entry.path)?);
        // At this error, programs make a copy.
        if !old.is_writable() || (old == Zone::Git) != (new == Zone::Git) {
            return Err(Errno::XDEV);
        }
        self.admit(&source.path, old)?;
        self.zones.note_linked(&source);
        let held = source.file.as_raw_fd().to_string();
        fs::linkat(&self.tree.descriptors, held, &entry.folder, &entry.name, AtFlags::SYMLINK_FOLLOW)?;
        self.finish(&entry, None)
    }

    pub(super) fn remove(&self, named: Named, flags: u64) -> Answer {
        let _no_moves = MOVES.read();
        let entry = self.tree.entry(&named)?;
        entry.about()?;
        self.admit_name(&entry.path)?;
        fs::unlinkat(&entry.folder, &entry.name, AtFlags::from_bits_retain(flags as u32)).map(|()| DONE)
    }

    pub(super) fn rename(&self, from: Named, to: Named, flags: u64) -> Answer {
        let flags = RenameFlags::from_bits_retain(flags as u32);
        if !(RenameFlags::EXCHANGE | RenameFlags::NOREPLACE).contains(flags) {
            return Err(Errno::INVAL);
        }
        let _alone = MOVES.write();
        let (old, new) = (self.tree.entry(&from)?, self.tree.entry(&to)?);
        self.admit_move(&old, &new)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            self.admit_move(&new, &old)?;
        }
        fs::renameat_with(&old.folder, &old.name, &new.folder, &new.name, flags)?;
        self.zones.claim(&old.path);
        self.finish(&new, None)
    }

    /// All that is in a folder moves with it, so each of those paths must be open at both ends.
    fn admit_move(&self, old: &Entry, new: &Entry) -> Result<()> {
        let is_folder = FileType::from_raw_mode(old.about()?.st_mode).is_dir();
        if (self.admit_name(&old.path)? == Zone::Git) != (self.admit_name(&new.path)? == Zone::Git) {
            return Err(Errno::XDEV);
        }
        let mut folders = Vec::from_iter(is_folder.then(PathBuf::new));
        while let Some(folder) = folders.pop() {
            let (path, flags) = (Path::new(&old.name).join(&folder), OFlags::DIRECTORY | OFlags::CLOEXEC);
            let mut listing =
                Dir::new(fs::openat2(&old.folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)?;
            while let Some(entry) = listing.read().transpose()? {
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                if name == "." || name == ".." {
                    continue;
                }
                let inner = folder.join(name);
                self.admit_name(&old.path.join(&inner))?;
                self.admit_name(&new.path.join(&inner))?;
                let kind = match entry.file_type() {
                    FileType::Unknown => {
                        FileType::from_raw_mode(fs::statat(listing.fd()?, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
                    }
                    kind => kind,
                };
                folders.extend(kind.is_dir().then_some(inner));
            }
        }
        Ok(())
    }

    /// Claims a new entry, and gives it back the permissions that our own umask took. Nothing can have replaced it,
    /// since the command's calls are answered in turn; another command's link is not followed.
    pub(super) fn finish(&self, entry: &Entry, mode: Option<Mode>) -> Answer {
        self.zones.claim(&entry.path);
        if let Some(mode) = mode {
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            let made = fs::openat2(&entry.folder, &entry.name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
            let made = self.tree.describe(made)?;
            let _ = fs::chmod(made.handle(), mode | (Mode::from_raw_mode(made.about.st_mode) & Mode::SGID));
        }
        Ok(DONE)
    }
}

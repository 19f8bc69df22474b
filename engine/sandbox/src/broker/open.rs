//! Opens files for the command, also those that it only reads.
//!
//! Landlock cannot hide one file of a folder in which new programs must run. So it lets the command read everything,
//! and no `open` is ever left to the kernel.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::fs::{self, AtFlags, FileType, MemfdFlags, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::call::{Answer, Call, Named, Reply, checked};
use super::state::{Broker, MOVES};
use super::walk::Found;
use crate::monitor::Refusal;

/// What `ps` shows of any process.
const PUBLIC_FACTS: [&str; 5] = ["stat", "statm", "status", "cmdline", "comm"];
const MAX_ATTEMPTS: usize = 40;

impl Broker {
    pub(super) fn open(&mut self, mut named: Named, flags: u32, mode: u64) -> Answer {
        let asked = OFlags::from_bits_retain(flags);
        let is_exclusive = asked.contains(OFlags::CREATE | OFlags::EXCL);
        let stays_on_link = is_exclusive || asked.contains(OFlags::NOFOLLOW);
        let how = if stays_on_link { AtFlags::SYMLINK_NOFOLLOW } else { AtFlags::empty() };
        for _ in 0..MAX_ATTEMPTS {
            match self.tree.find(&named, how) {
                Ok(found) if asked.contains(OFlags::TMPFILE) => {
                    return self.open_unnamed(named.call, found, asked, mode);
                }
                Ok(_) if is_exclusive => return Err(Errno::EXIST),
                Ok(found) if writes_to(asked) && self.zones.is_shared(&found) => self.unshare(named.call, &found)?,
                Ok(found) => return self.open_existing(named.call, found, asked),
                Err(Errno::NOENT) if asked.contains(OFlags::CREATE) => {}
                Err(errno) => return Err(errno),
            }
            let _no_moves = MOVES.read();
            let entry = self.tree.entry(&named)?;
            if let Ok(target) = fs::readlinkat(&entry.folder, &entry.name, Vec::new())
                && !stays_on_link
            {
                // The file is made where the dangling link leads.
                named = Named { call: named.call, start: Some(entry.folder), path: Some(target.into_bytes()) };
                continue;
            }
            self.admit_name(&entry.path)?;
            match self.create(named.call, &entry.folder, &entry.name, asked | OFlags::EXCL, mode) {
                // It has appeared meanwhile, and must be judged for what it is.
                Err(Errno::EXIST) => {}
                made => return made.inspect(|_| self.zones.claim(&entry.path)),
            }
        }
        Err(Errno::LOOP)
    }

    fn open_unnamed(&self, call: &Call, folder: Found, asked: OFlags, mode: u64) -> Answer {
        if !self.zones.of(&folder.path.join("#")).is_writable() {
            return Err(self.refuse_write(&folder.path));
        }
        self.create(call, &folder.file, ".".as_ref(), asked, mode)
    }

    fn create(&self, call: &Call, folder: &OwnedFd, name: &std::ffi::OsStr, asked: OFlags, mode: u64) -> Answer {
        let (mode, is_narrowed) = self.tree.mode_for(call, mode)?;
        let file = fs::openat(folder, name, asked | OFlags::CLOEXEC, mode)?;
        if is_narrowed {
            let _ = fs::fchmod(&file, mode);
        }
        Ok(give(file, asked))
    }

    fn open_existing(&mut self, call: &Call, found: Found, asked: OFlags) -> Answer {
        let flags = (asked - OFlags::CREATE - OFlags::EXCL - OFlags::NOFOLLOW) | OFlags::CLOEXEC | OFlags::NOCTTY;
        match found.kind() {
            FileType::Symlink => return Err(Errno::LOOP),
            FileType::Directory if writes_to(asked) || asked.contains(OFlags::CREATE) => return Err(Errno::ISDIR),
            FileType::Directory => {}
            FileType::BlockDevice => return Err(Errno::ACCESS),
            FileType::CharacterDevice => return Ok(give(self.open_device(call, &found, flags)?, asked)),
            // Whoever reads a pipe takes what another program waits for.
            kind if writes_to(asked) || kind == FileType::Fifo => {
                self.admit(&found.path, self.zones.of_file(&found))?;
            }
            _ if self.zones.hides(&found) => return self.open_stand_in(&found, asked),
            _ if found.is_about_us() && !PUBLIC_FACTS.iter().any(|name| found.path.ends_with(name)) => {
                return Err(Errno::ACCESS);
            }
            _ => {}
        }
        if found.kind() == FileType::Fifo && found.path.is_absolute() && !asked.contains(OFlags::NONBLOCK) {
            return call.later(move |call| Ok(give(open_pipe(call, found, flags)?, asked)));
        }
        let file = self.tree.reopen(&found, flags)?;
        // Our copy would keep a program that was just written from running, or a pipe from ending.
        let is_shared = !writes_to(asked) && found.kind() != FileType::Fifo;
        Ok(Reply::File { file, closes_on_exec: asked.contains(OFlags::CLOEXEC), is_shared })
    }

    /// Puts a copy in the place of a hard link, so that a write leaves its other names alone, as in pnpm's store.
    fn unshare(&self, call: &Call, found: &Found) -> Result<()> {
        let _alone = MOVES.write();
        self.admit(&found.path, self.zones.of_file(found))?;
        let entry = self.tree.entry(&call.named(libc::AT_FDCWD, found.path.as_os_str().as_bytes().into())?)?;
        self.admit_name(&entry.path)?;
        if entry.about()?.st_ino != found.about.st_ino {
            return Ok(());
        }
        let mut old = File::from(self.tree.reopen(found, OFlags::RDWR | OFlags::CLOEXEC)?);
        let (draft, flags) = (format!(".copy-{}", fastrand::u64(..)), OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC);
        let mut new = File::from(fs::openat(&entry.folder, &draft, flags | OFlags::WRONLY, Mode::empty())?);
        let copied = std::io::copy(&mut old, &mut new).map_err(|it| Errno::from_io_error(&it).unwrap_or(Errno::IO));
        copied
            .and_then(|_| fs::fchmod(&new, Mode::from_raw_mode(found.about.st_mode & 0o777)))
            .and_then(|()| fs::renameat(&entry.folder, &draft, &entry.folder, &entry.name))
            .inspect(|()| self.zones.claim(&entry.path))
            .inspect_err(|_| _ = fs::unlinkat(&entry.folder, &draft, AtFlags::empty()))
    }

    fn open_stand_in(&self, found: &Found, asked: OFlags) -> Answer {
        self.monitor.refuse(Refusal::Read(found.path.clone()));
        let text = self.zones.stand_in(&found.path).ok_or(Errno::ACCESS)?;
        let file = fs::memfd_create("hidden", MemfdFlags::CLOEXEC)?;
        rustix::io::pwrite(&file, text.as_bytes(), 0)?;
        Ok(give(file, asked))
    }

    /// A disk holds the hidden files too, and one of the user's terminals gives away what is typed.
    fn open_device(&mut self, call: &Call, device: &Found, flags: OFlags) -> Result<OwnedFd> {
        // Once a terminal is closed, its number may go to one of the user's.
        self.terminals.retain(|terminal| fs::fstat(terminal).is_ok_and(|about| about.st_nlink > 0));
        let own_terminal = |number: u64| {
            let own = self.terminals.iter().find(|it| fs::fstat(it).is_ok_and(|about| about.st_rdev == number));
            fs::openat(&self.tree.descriptors, own.ok_or(Errno::NXIO)?.as_raw_fd().to_string(), flags, Mode::empty())
        };
        match (fs::major(device.about.st_rdev), fs::minor(device.about.st_rdev)) {
            // null, zero, full, random and urandom
            (1, 3 | 5 | 7 | 8 | 9) => self.tree.reopen(device, flags),
            // tty, which must be the caller's terminal and not ours
            (5, 0) => {
                let stat = call.about("stat")?;
                let number = stat.rsplit(')').next().and_then(|rest| rest.split_whitespace().nth(4)?.parse().ok());
                own_terminal(number.unwrap_or(0))
            }
            // ptmx
            (5, 2) => {
                let outer = self.tree.reopen(device, flags)?;
                let refer = libc::O_PATH | libc::O_CLOEXEC;
                // SAFETY: takes a plain number, and gives a new descriptor that nothing else owns.
                self.terminals.push(unsafe {
                    let inner = checked(libc::ioctl(outer.as_raw_fd(), libc::TIOCGPTPEER, refer))?;
                    std::os::fd::FromRawFd::from_raw_fd(inner as i32)
                });
                Ok(outer)
            }
            // pts
            (136, _) => own_terminal(device.about.st_rdev).map_err(|_| Errno::ACCESS),
            _ => Err(Errno::ACCESS),
        }
    }
}

fn writes_to(flags: OFlags) -> bool {
    flags.intersects(OFlags::ACCMODE | OFlags::TRUNC)
}

fn give(file: OwnedFd, asked: OFlags) -> Reply {
    Reply::File { file, closes_on_exec: asked.contains(OFlags::CLOEXEC), is_shared: false }
}

/// Waits for the other end of a named pipe, for as long as the caller does.
fn open_pipe(call: &Call, pipe: Found, flags: OFlags) -> Result<OwnedFd> {
    let (sender, opened) = mpsc::channel();
    let open = |flags| fs::open(pipe.handle(), flags, Mode::empty());
    std::thread::scope(|scope| {
        let waiting = std::thread::Builder::new().spawn_scoped(scope, move || sender.send(open(flags)));
        waiting.map_err(|_| Errno::AGAIN)?;
        loop {
            match opened.recv_timeout(Duration::from_millis(20)) {
                Err(RecvTimeoutError::Timeout) if call.is_waiting() => {}
                // Being the other end for a moment ends the wait.
                Err(RecvTimeoutError::Timeout) => drop(open(OFlags::RDWR | OFlags::CLOEXEC)),
                ended => return ended.unwrap_or(Err(Errno::IO)),
            }
        }
    })
}

//! Changes a file's mode, owner, times, length or extended attributes.
//!
//! Landlock covers almost none of these, so the check here is the only one.

use std::ffi::OsString;

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::call::{Answer, Call, DONE, Named};
use super::state::Broker;

const LARGEST_ATTRIBUTE: u64 = 64 << 10;

pub(super) enum Change {
    Length(u64),
    Mode(u64),
    Owner(u64, u64),
    Times(Timestamps),
    Attribute(OsString, Vec<u8>, XattrFlags),
    NoAttribute(OsString),
}

#[derive(PartialEq)]
pub(super) enum Precision {
    Seconds,
    Microseconds,
    Nanoseconds,
}

impl Change {
    /// The times of access and of change, as the caller keeps them at `address`.
    pub fn times(call: &Call, address: u64, precision: Precision) -> Result<Self> {
        let mut times = [Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW }; 2];
        if address != 0 {
            let bytes = call.bytes(address, if precision == Precision::Seconds { 16 } else { 32 })?;
            let number = |index: usize| i64::from_ne_bytes(bytes.as_chunks().0[index]);
            times = [0, 1]
                .map(|which| match precision {
                    Precision::Seconds => (number(which), 0),
                    Precision::Microseconds => (number(2 * which), number(2 * which + 1).saturating_mul(1000)),
                    Precision::Nanoseconds => (number(2 * which), number(2 * which + 1)),
                })
                .map(|(tv_sec, tv_nsec)| Timespec { tv_sec, tv_nsec });
        }
        Ok(Self::Times(Timestamps { last_access: times[0], last_modification: times[1] }))
    }

    pub fn attribute(call: &Call) -> Result<Self> {
        let [_, name, value, size, flags, _] = call.arguments();
        let value = if size > LARGEST_ATTRIBUTE { Err(Errno::TOOBIG) } else { call.bytes(value, size as usize) };
        Ok(Self::Attribute(call.text(name)?, value?, XattrFlags::from_bits_retain(flags as u32)))
    }
}

impl Broker {
    pub(super) fn change(&self, named: Named, flags: u64, change: Change) -> Answer {
        let found = self.tree.find(&named, AtFlags::from_bits_retain(flags as u32))?;
        if !self.tree.shows(&found) {
            return Err(self.refuse_write(&found.path));
        }
        self.admit(&found.path, self.zones.of_file(&found))?;
        let file = found.handle();
        match change {
            Change::Length(_) if self.zones.is_shared(&found) => Err(self.refuse_write(&found.path)),
            Change::Length(_) if !found.kind().is_file() => Err(Errno::INVAL),
            Change::Length(length) => {
                fs::ftruncate(self.tree.reopen(&found, OFlags::WRONLY | OFlags::CLOEXEC)?, length)
            }
            Change::Mode(_) if found.kind().is_symlink() => Err(Errno::OPNOTSUPP),
            Change::Mode(mode) => fs::chmod(file, Mode::from_raw_mode(mode as u32)),
            Change::Owner(user, group) => {
                let given = |id: u64| Some(id as u32).filter(|id| *id != u32::MAX);
                fs::chown(file, given(user).map(Uid::from_raw), given(group).map(Gid::from_raw))
            }
            Change::Times(times) => fs::utimensat(fs::CWD, file, &times, AtFlags::empty()),
            Change::Attribute(name, value, flags) => fs::setxattr(file, name, &value, flags),
            Change::NoAttribute(name) => fs::removexattr(file, name),
        }
        .map(|()| DONE)
    }
}

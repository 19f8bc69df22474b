//! Takes each call in turn, and hands its arguments to the part that makes it.

use std::io::PipeReader;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use libc::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, O_CREAT, O_TRUNC, O_WRONLY};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::call::{self, Answer, Call, Reply};
use super::metadata::{Change, Precision};
use super::processes;
use super::state::Broker;
use crate::filter::{self, Architecture};

impl Broker {
    /// Answers calls until `stop` is closed, and then ends what is left of the command.
    pub fn serve(mut self, listener: OwnedFd, stop: PipeReader) {
        let listener = Arc::new(listener);
        call::wake_on_one_processor(&listener);
        let names = Architecture::native().map(filter::brokered_names).unwrap_or_default();
        loop {
            let mut waiting = [PollFd::new(&*listener, PollFlags::IN), PollFd::new(&stop, PollFlags::IN)];
            match poll(&mut waiting, None) {
                Err(Errno::INTR) => continue,
                Ok(_) if waiting[0].revents().contains(PollFlags::IN) && waiting[1].revents().is_empty() => {}
                _ => break,
            }
            if let Some(call) = Call::receive(&listener) {
                let name = names.get(&call.number()).copied().unwrap_or_default();
                call.reply(self.answer(name, &call));
            }
        }
        if self.has_left_session {
            processes::kill_members();
        }
    }

    fn answer(&mut self, name: &str, call: &Call) -> Answer {
        let [a, b, c, d, e, _] = call.arguments();
        let path = |address| call.path(AT_FDCWD, address);
        let at = |folder: u64, address| call.path(folder as i32, address);
        let held = |descriptor: u64| call.descriptor(descriptor as i32);
        // With no path, these act on the descriptor.
        let at_or_held = |folder, address| if address == 0 { held(folder) } else { at(folder, address) };
        let (none, on_link) = (0, AT_SYMLINK_NOFOLLOW as u64);
        match name {
            "openat" => self.open(at(a, b)?, c as u32, d),
            "open" => self.open(path(a)?, b as u32, c),
            "creat" => self.open(path(a)?, (O_CREAT | O_WRONLY | O_TRUNC) as u32, b),

            "mkdirat" => self.make_folder(at(a, b)?, c),
            "mkdir" => self.make_folder(path(a)?, b),
            "mknodat" => self.make_node(at(a, b)?, c),
            "mknod" => self.make_node(path(a)?, b),
            "symlinkat" => self.make_symlink(&call.text(a)?, at(b, c)?),
            "symlink" => self.make_symlink(&call.text(a)?, path(b)?),
            "linkat" => self.link(at(a, b)?, at(c, d)?, e),
            "link" => self.link(path(a)?, path(b)?, none),
            "unlinkat" => self.remove(at(a, b)?, c),
            "unlink" => self.remove(path(a)?, none),
            "rmdir" => self.remove(path(a)?, AT_REMOVEDIR as u64),
            "renameat2" => self.rename(at(a, b)?, at(c, d)?, e),
            "renameat" => self.rename(at(a, b)?, at(c, d)?, none),
            "rename" => self.rename(path(a)?, path(b)?, none),

            "truncate" => self.change(path(a)?, none, Change::Length(b)),
            "chmod" => self.change(path(a)?, none, Change::Mode(b)),
            "fchmod" => self.change(held(a)?, none, Change::Mode(b)),
            "fchmodat" => self.change(at(a, b)?, none, Change::Mode(c)),
            "fchmodat2" => self.change(at(a, b)?, d, Change::Mode(c)),
            "chown" => self.change(path(a)?, none, Change::Owner(b, c)),
            "lchown" => self.change(path(a)?, on_link, Change::Owner(b, c)),
            "fchown" => self.change(held(a)?, none, Change::Owner(b, c)),
            "fchownat" => self.change(at(a, b)?, e, Change::Owner(c, d)),
            "utimensat" => self.change(at_or_held(a, b)?, d, Change::times(call, c, Precision::Nanoseconds)?),
            "futimesat" => self.change(at_or_held(a, b)?, none, Change::times(call, c, Precision::Microseconds)?),
            "utimes" => self.change(path(a)?, none, Change::times(call, b, Precision::Microseconds)?),
            "utime" => self.change(path(a)?, none, Change::times(call, b, Precision::Seconds)?),
            "setxattr" => self.change(path(a)?, none, Change::attribute(call)?),
            "lsetxattr" => self.change(path(a)?, on_link, Change::attribute(call)?),
            "fsetxattr" => self.change(held(a)?, none, Change::attribute(call)?),
            "removexattr" => self.change(path(a)?, none, Change::NoAttribute(call.text(b)?)),
            "lremovexattr" => self.change(path(a)?, on_link, Change::NoAttribute(call.text(b)?)),
            "fremovexattr" => self.change(held(a)?, none, Change::NoAttribute(call.text(b)?)),

            "socket" => self.sockets.make(a as i32, b as i32, c as i32),
            "bind" => self.bind(call),
            "listen" => self.listen(call),
            "connect" => self.connect(call),

            "setsid" => {
                self.has_left_session = true;
                Ok(Reply::Continue)
            }
            "shmget" => self.make_segment(a as i32, b, c as i32),
            "shmat" | "shmctl" if self.segments.contains(&(a as i32)) => Ok(Reply::Continue),
            "shmat" | "shmctl" => Err(Errno::INVAL),
            "kill" if (a as i32) < 0 => self.aim_at_group((a as i32).wrapping_neg()),
            "setpriority" | "ioprio_set" => self.aim_at(b as i32),
            _ if filter::is_aimed(name) => self.aim_at(a as i32),
            _ => Err(Errno::NOSYS),
        }
    }
}

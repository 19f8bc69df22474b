//! The user's terminal, and a pseudo-terminal that lends it to a child while the child's output is recorded.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

/// Waits until one of `files` has `events` or has hung up, and gives what each reports.
fn poll<const N: usize>(files: [i32; N], events: i16, milliseconds: i32) -> [i16; N] {
    let mut watched = files.map(|fd| libc::pollfd { fd, events, revents: 0 });
    // SAFETY: the pointer is to N live entries. A failure leaves `revents` at 0.
    unsafe { libc::poll(watched.as_mut_ptr(), N as libc::nfds_t, milliseconds) };
    watched.map(|it| it.revents)
}

/// Blocks until the terminal on stdin is closed.
pub fn wait_for_hangup() {
    while poll([libc::STDIN_FILENO], 0, -1)[0] & libc::POLLHUP == 0 {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

pub fn has_hung_up() -> bool {
    poll([libc::STDIN_FILENO], 0, 0)[0] & libc::POLLHUP != 0
}

/// Announces unread input again, and says whether there is any.
///
/// crossterm reads 1 kB for each announcement, so the end of a long paste would wait for the next key.
pub fn announce_unread_input() -> bool {
    if poll([libc::STDIN_FILENO], libc::POLLIN, 0)[0] != libc::POLLIN {
        return false;
    }
    let mut settings = std::mem::MaybeUninit::uninit();
    // SAFETY: the settings are read before they are used. Setting them as they are only wakes the terminal's readers.
    unsafe {
        libc::tcgetattr(libc::STDIN_FILENO, settings.as_mut_ptr()) == 0
            && libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, settings.as_ptr()) == 0
    }
}

pub struct PseudoTerminal {
    master: File,
    /// Held open, so that the master does not hang up before the child has opened it.
    _slave: File,
    /// The device for the child to open.
    pub path: String,
}

impl PseudoTerminal {
    pub fn open() -> io::Result<Self> {
        static NAMING: Mutex<()> = Mutex::new(());
        let open =
            |path: &str, flags| File::options().read(true).write(true).custom_flags(libc::O_NOCTTY | flags).open(path);
        let (master, _one_at_a_time) = (open("/dev/ptmx", 0)?, NAMING.lock());
        let fd = master.as_raw_fd();
        // SAFETY: the descriptor is open. `ptsname` gives null or a C string, which is copied under the lock.
        let path = unsafe {
            let is_ready = libc::grantpt(fd) == 0 && libc::unlockpt(fd) == 0;
            let name = if is_ready { libc::ptsname(fd) } else { std::ptr::null_mut() };
            if name.is_null() {
                return Err(io::Error::last_os_error());
            }
            CStr::from_ptr(name).to_string_lossy().into_owned()
        };
        let terminal = Self { master, _slave: open(&path, 0)?, path };
        terminal.copy_size();
        Ok(terminal)
    }

    fn copy_size(&self) {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: both requests take a pointer to a live `winsize`.
        unsafe {
            if libc::ioctl(libc::STDIN_FILENO, libc::TIOCGWINSZ, &mut size) == 0 {
                libc::ioctl(self.master.as_raw_fd(), libc::TIOCSWINSZ, &size);
            }
        }
    }

    /// Passes the user's keys to the child and its output to `on_output`, until `has_ended` and all is read.
    pub fn relay(self, has_ended: &AtomicBool, mut on_output: impl FnMut(&[u8])) -> io::Result<()> {
        /// A job that is left in the background may never stop printing.
        const MAX_READS_AFTER_END: u32 = 64;
        let (mut keys, mut buffer, mut reads_after_end) =
            (File::from(io::stdin().as_fd().try_clone_to_owned()?), [0; 8192], 0);
        while reads_after_end < MAX_READS_AFTER_END {
            let is_over = has_ended.load(Relaxed);
            let [output, typed] =
                poll([self.master.as_raw_fd(), libc::STDIN_FILENO], libc::POLLIN, if is_over { 0 } else { 20 });
            if output & libc::POLLIN != 0 {
                let length = (&self.master).read(&mut buffer)?;
                on_output(&buffer[..length]);
                reads_after_end += u32::from(is_over);
            } else if is_over || typed & libc::POLLHUP != 0 {
                break;
            }
            // A child that reads nothing would block the write, and with it the reading of its output.
            if typed == libc::POLLIN
                && !is_over
                && poll([self.master.as_raw_fd()], libc::POLLOUT, 20)[0] == libc::POLLOUT
            {
                let length = keys.read(&mut buffer[..256])?;
                (&self.master).write_all(&buffer[..length])?;
            }
            self.copy_size();
        }
        // Such a job would fail at its next write if nobody read on.
        let Self { mut master, .. } = self;
        std::thread::spawn(move || io::copy(&mut master, &mut io::sink()));
        Ok(())
    }
}

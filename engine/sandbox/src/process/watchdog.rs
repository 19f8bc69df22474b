//! Ends our children even if this process gets SIGKILL, on Linux.
//!
//! A small shell is told which sessions are ours, and kills what is in them when its input ends. The kernel could
//! signal a process group for us, but `timeout` and job control leave theirs.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::path::Path;

use libc::pid_t;
use parking_lot::Mutex;

use super::launch::Launch;
use super::orphans;

/// Each line lists the sessions. A line of `stat` has the parent and the session second and fourth after the name.
/// All are stopped before any is killed, so that none forks unseen or loses the parent by which it is known.
const SCRIPT: &str = r#"
while read -r line; do ours=$line; done
[ -n "$ours" ] || exit
until [ "$found" = "${before-none}" ]; do
    before=$found
    for file in /proc/[0-9]*/stat; do
        read -r line <"$file" || continue
        pid=${line%% *}
        set -f -- ${line##*) }; set +f
        case "$found " in *" $pid "*) continue; esac
        case " $ours $found " in *" $2 "* | *" $4 "*) found="$found $pid"; kill -STOP "$pid"; esac
    done
done
kill -KILL $found
"#;

static WATCHDOG: Mutex<Watchdog> = Mutex::new(Watchdog { shell: None, sessions: BTreeSet::new() });

struct Watchdog {
    shell: Option<(pid_t, PipeWriter)>,
    sessions: BTreeSet<pid_t>,
}

/// Keeps a session on the list.
pub(super) struct Watched(pid_t);

impl Watched {
    pub fn new(session: pid_t) -> Self {
        let mut watchdog = WATCHDOG.lock();
        watchdog.sessions.insert(session);
        if !watchdog.tell() {
            watchdog.shell = start().ok();
            watchdog.tell();
        }
        Self(session)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let mut watchdog = WATCHDOG.lock();
        watchdog.sessions.remove(&self.0);
        watchdog.tell();
    }
}

impl Watchdog {
    fn tell(&mut self) -> bool {
        let line: String = self.sessions.iter().map(|session| format!("{session} ")).chain(["\n".into()]).collect();
        self.shell.as_mut().is_some_and(|(_, input)| input.write_all(line.as_bytes()).is_ok())
    }
}

fn start() -> io::Result<(pid_t, PipeWriter)> {
    let ((reader, writer), null) = (io::pipe()?, || File::create("/dev/null"));
    let launch = Launch { env: Vec::new(), ..Launch::new(&["/bin/sh", "-c", SCRIPT, "watchdog"], Path::new("/")) };
    let streams = [reader.into(), null()?.into(), null()?.into()];
    Ok((orphans::start_leader(|| super::linux::start(&launch, streams, None))?, writer))
}

/// Ends the shell if it has nothing to watch, which spares a search for it at exit.
pub(super) fn dismiss() {
    let mut watchdog = WATCHDOG.lock();
    if watchdog.sessions.is_empty()
        && let Some((shell, _input)) = watchdog.shell.take()
    {
        // SAFETY: takes plain numbers. The shell is our child, and nothing has reaped it.
        unsafe { libc::kill(shell, libc::SIGKILL) };
        let _ = super::wait::peek(libc::P_PID, shell, 0);
        orphans::reap_leader(shell);
    }
}

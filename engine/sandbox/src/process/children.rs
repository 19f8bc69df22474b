//! The processes that one engine has started.
//!
//! Each has an owner, a `Child` or else the `Children`, and ends no later than its owner does.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use libc::pid_t;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::unix::pipe;

use super::family::{self, Family};
use super::launch::Launch;
use super::session::Session;

/// Starts processes, and ends those that remain when its last clone is dropped.
#[derive(Clone, Default)]
pub struct Children(Arc<Registry>);

#[derive(Default)]
struct Registry(Mutex<Sessions>);

#[derive(Default)]
struct Sessions {
    /// Those that a `Child` owns, by leader.
    held: HashMap<pid_t, Weak<Session>>,
    /// Those whose leader has ended and left jobs behind.
    released: Vec<Arc<Session>>,
}

/// A started process. Dropping it kills everything that it started.
pub struct Child {
    /// Its input, if the launch asked for a pipe.
    pub stdin: Option<pipe::Sender>,
    /// Its output.
    pub stdout: Option<pipe::Receiver>,
    /// Its errors, unless they are merged into the output.
    pub stderr: Option<pipe::Receiver>,
    exit_notice: AsyncFd<OwnedFd>,
    session: Arc<Session>,
    registry: Weak<Registry>,
}

impl Children {
    /// Starts a process in a session of its own. Must be called inside a tokio runtime.
    ///
    /// If confinement is asked for and cannot be set up, this fails and nothing runs.
    pub fn spawn(&self, launch: Launch) -> io::Result<Child> {
        let (stdin, their_stdin) = if launch.stdin {
            let (reader, writer) = io::pipe()?;
            (Some(pipe::Sender::from_owned_fd(writer.into())?), reader.into())
        } else {
            (None, File::open("/dev/null")?.into())
        };
        let (stdout, their_stdout) = output_pipe()?;
        let (stderr, their_stderr) =
            if launch.merge_output { (None, their_stdout.try_clone()?) } else { output_pipe()? };

        let session = Arc::new(Session::start(launch, [their_stdin, their_stdout, their_stderr])?);
        let exit_notice = session.exit_notice()?;
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as the `AsyncFd` owns it.
        let exit_notice = unsafe { AsyncFd::register_with_interest(exit_notice, Interest::READABLE) }?;
        self.0.lock().held.insert(session.leader, Arc::downgrade(&session));
        Ok(Child { stdin, stdout, stderr, exit_notice, session, registry: Arc::downgrade(&self.0) })
    }

    /// Ends every process started so far, with its jobs: SIGTERM, a brief grace if any is alive, then SIGKILL.
    pub fn end_all(&self) {
        self.0.end_all();
    }
}

fn output_pipe() -> io::Result<(Option<pipe::Receiver>, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((Some(pipe::Receiver::from_owned_fd(reader.into())?), writer.into()))
}

impl Registry {
    fn lock(&self) -> MutexGuard<'_, Sessions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn end_all(&self) {
        let all: Vec<Arc<Session>> = {
            let Sessions { held, released } = &mut *self.lock();
            held.values().filter_map(Weak::upgrade).chain(released.drain(..)).collect()
        };
        Family::of_sessions(all.iter().filter_map(|session| session.id()).collect()).end();
        all.iter().for_each(|session| session.kill());
    }

    /// Keeps a session for as long as it has jobs, and lets go of earlier ones whose jobs have ended.
    fn keep(&self, session: Arc<Session>) {
        let released = &mut self.lock().released;
        released.push(session);
        let occupied = family::occupied(&released.iter().filter_map(|session| session.id()).collect::<Vec<_>>());
        for finished in released.extract_if(.., |session| !occupied.contains(&session.leader)) {
            finished.mark_empty();
        }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.end_all();
    }
}

impl Child {
    /// The process id.
    #[cfg(test)]
    pub fn id(&self) -> u32 {
        self.session.leader as u32
    }

    /// Waits for the process itself to end. A confined one's jobs are then killed, and its `TMPDIR` is removed.
    ///
    /// Safe to cancel and to call again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.exit().await?;
        if self.session.confined {
            self.session.kill();
        }
        Ok(status)
    }

    /// The same, but its jobs go on.
    pub(super) async fn exit(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.session.status()? {
                return Ok(status);
            }
            self.exit_notice.readable().await?.clear_ready();
        }
    }

    /// Ends the process and everything that it started: SIGTERM, a short grace, then SIGKILL.
    pub async fn stop(&mut self) {
        let mut family = self.session.family();
        if family.ask_to_end() {
            for pause in family::pauses() {
                tokio::time::sleep(pause).await;
                if family.living().is_empty() {
                    break;
                }
            }
            family.kill();
        }
        self.session.kill();
    }

    /// Lets the background jobs of a finished command live until [`Children::end_all`].
    ///
    /// A confined command's jobs end now.
    pub fn release(self) {
        if !self.session.confined
            && let Some(registry) = self.registry.upgrade()
        {
            registry.keep(self.session.clone());
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(registry) = self.registry.upgrade() {
            registry.lock().held.remove(&self.session.leader);
        }
    }
}

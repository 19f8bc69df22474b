//! What the sandbox tells and asks about one command while it runs.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

const MAX_REFUSALS: usize = 200;

/// Something that a command tried and was kept from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    Write(PathBuf),
    /// The command may have been shown a stand-in.
    Read(PathBuf),
    Host(String),
    /// An address that was tried without the proxy.
    Direct(String),
    Socket(PathBuf),
    /// A port that it may not listen on.
    Port(u16),
    Process(i32),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(path) => write!(f, "a write to {}", path.display()),
            Self::Read(path) => write!(f, "reading {}", path.display()),
            Self::Host(host) => write!(f, "the host {host}"),
            Self::Direct(address) => write!(f, "a connection to {address} that did not use $https_proxy"),
            Self::Socket(path) => write!(f, "the socket {}, of a service outside it", path.display()),
            Self::Port(port) => write!(f, "listening on port {port}, which something outside it uses"),
            Self::Process(pid) => write!(f, "a signal to process {pid}, which this command did not start"),
        }
    }
}

/// A host that a command waits for, and where to send the hosts that are granted for it.
type Question = (String, oneshot::Sender<Vec<String>>);

/// The paths that a broker has let commands change, so that a rewind can tell those from the user's own work.
#[derive(Default)]
pub struct Written(pub Mutex<HashSet<PathBuf>>);

#[derive(Clone, Default)]
pub struct Monitor(Arc<State>);

#[derive(Default)]
struct State {
    refusals: Mutex<IndexSet<Refusal>>,
    questions: Mutex<Option<mpsc::UnboundedSender<Question>>>,
    waited: tokio::sync::Mutex<Duration>,
    ports: Mutex<Option<mpsc::UnboundedSender<u16>>>,
    written: Arc<Written>,
}

impl Monitor {
    pub fn new(written: Arc<Written>) -> Self {
        Self(Arc::new(State { written, ..State::default() }))
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn note_write(&self, path: PathBuf) {
        self.0.written.0.lock().insert(path);
    }

    /// The refusals since the last call.
    pub fn take_refusals(&self) -> Vec<Refusal> {
        self.0.refusals.lock().drain(..).collect()
    }

    /// Gets each port that the command begins to listen on.
    pub fn ports(&self) -> mpsc::UnboundedReceiver<u16> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.0.ports.lock() = Some(sender);
        receiver
    }

    /// How long the command has waited for answers. It is locked while the command waits.
    pub fn waited(&self) -> &tokio::sync::Mutex<Duration> {
        &self.0.waited
    }

    /// Runs `work`. Meanwhile, a connection to a new host waits for the hosts that `answer` grants.
    pub async fn answering<T, A>(&self, answer: impl Fn(String) -> A, work: impl Future<Output = T>) -> T
    where
        A: Future<Output = Vec<String>>,
    {
        let (sender, mut questions) = mpsc::unbounded_channel();
        *self.0.questions.lock() = Some(sender);
        let serve = async {
            while let Some((host, reply)) = questions.recv().await {
                let (mut waited, since) = (self.0.waited.lock().await, Instant::now());
                let _ = reply.send(answer(host).await);
                *waited += since.elapsed();
            }
            std::future::pending().await
        };
        // A question that is on the screen stays until it is answered, even if the command gives up.
        let finish = async { (work.await, self.0.waited.lock().await).0 };
        tokio::select! {
            result = finish => result,
            never = serve => never,
        }
    }

    /// `None` if nobody is answering.
    pub(crate) async fn ask(&self, host: &str) -> Option<Vec<String>> {
        let (reply, answer) = oneshot::channel();
        self.0.questions.lock().as_ref()?.send((host.into(), reply)).ok()?;
        answer.await.ok()
    }

    pub(crate) fn refuse(&self, refusal: Refusal) {
        let mut refusals = self.0.refusals.lock();
        // The last ones are the likeliest cause of a failure.
        if refusals.insert(refusal) && refusals.len() > MAX_REFUSALS {
            refusals.shift_remove_index(0);
        }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn announce(&self, port: u16) {
        self.0.ports.lock().as_ref().map(|ports| ports.send(port));
    }
}

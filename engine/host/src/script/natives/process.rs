//! `with_process`: a child that lasts for the conversation, lent to one closure at a time.
//!
//! After a closure has thrown, nobody knows what the child was in the middle of, so it starts anew.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Duration;

use parking_lot::Mutex;
use rhagent_core::script::{Fallible, Invocation, Registrar, seconds};
use rhagent_core::text::{MESSAGE_LIMIT, decode_piece};
use rhagent_core::{Error, Result};
use rhagent_sandbox::process::{Capture, Child, Launch};
use rhai::{Array, Dynamic, FnPtr, Map, NativeCallContext};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::OwnedMutexGuard;

use super::programs::Command;
use crate::hosted::HostedLibrary;
use crate::script::started::{Kind, Started, acting, owner_of};

const OPTIONS: [&str; 3] = ["cwd", "env", "confine"];
/// How much of each end of its stderr is kept, to say why it ended.
const KEPT_ERRORS: usize = 1000;

/// A conversation's children, by id.
#[derive(Default)]
struct Slots(Mutex<HashMap<String, Arc<Slot>>>);

#[derive(Default)]
struct Slot {
    child: Arc<tokio::sync::Mutex<Option<Running>>>,
    borrower: Mutex<Option<ThreadId>>,
}

struct Running {
    started: Started,
    /// How it was started. A call that asks for anything else gets a new child.
    recipe: String,
    stdin: Sender,
    stdout: Receiver,
    unread: Vec<u8>,
    errors: Arc<Mutex<Capture>>,
}

/// The child as a closure has it.
#[derive(Clone)]
struct Process {
    loan: Arc<Mutex<Option<OwnedMutexGuard<Option<Running>>>>>,
    is_fresh: bool,
}

pub fn register(add: &mut Registrar) {
    add.value::<Process>("Process", |_| "process".into());
    add.function("with_process", |context: NativeCallContext, name: &str, argv: Array, work: FnPtr| {
        lend(&context, name, &argv, Map::new(), &work)
    });
    add.function("with_process", |context: NativeCallContext, name: &str, argv: Array, options: Map, work: FnPtr| {
        lend(&context, name, &argv, options, &work)
    });
    add.property("fresh", |it: &mut Process| Ok(it.is_fresh));
    add.function("send", |context: NativeCallContext, it: Process, text: &str| {
        let limit = Duration::from_secs(Invocation::of(&context)?.library.config.limits.shell_seconds.get());
        let sent = it.exchange(&context, limit, async |child| child.send(text.as_bytes()).await)?;
        sent.ok_or_else(|| format!("the process has not read its input within {} s", limit.as_secs()).into())
    });
    add.function("read_until", |context: NativeCallContext, it: Process, end: &str, time: Dynamic| {
        let find = |unread: &[u8]| memchr::memmem::find(unread, end.as_bytes()).map(|at| at + end.len());
        let read = it.exchange(&context, seconds(&time)?, async |child| child.read(find).await)?;
        Ok(read.map_or(Dynamic::UNIT, |text| text.strip_suffix(end).unwrap_or(&text).into()))
    });
    add.function("read_bytes", |context: NativeCallContext, it: Process, count: i64, time: Dynamic| {
        let count = usize::try_from(count).map_err(|_| "the count of bytes is negative")?;
        let find = |unread: &[u8]| (unread.len() >= count).then_some(count);
        let read = it.exchange(&context, seconds(&time)?, async |child| child.read(find).await)?;
        Ok(read.map_or(Dynamic::UNIT, Dynamic::from))
    });
}

fn lend(context: &NativeCallContext, name: &str, argv: &[Dynamic], options: Map, work: &FnPtr) -> Fallible<Dynamic> {
    let invocation = acting(context)?;
    if let Some(unknown) = options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
        return Err(Error::unknown("option", unknown, OPTIONS).into());
    }
    let started = Started::new(Kind::Process, &owner_of(context, &invocation), name);
    let slots = invocation.background().started().0.get::<Slots>();
    let (slot, thread) = (slots.0.lock().entry(started.id().into()).or_default().clone(), std::thread::current().id());
    if *slot.borrower.lock() == Some(thread) {
        return Err(format!("this script has the process `{name}` already").into());
    }
    let mut child = invocation.wait_for_work(async { Ok(slot.child.clone().lock_owned().await) })?;

    let Command { mut launch, options, .. } = Command::new(&invocation, argv, options)?;
    invocation.place().and_then(rhagent_workspace::WorkingCopy::of).inspect(|copy| copy.enter(&mut launch));
    let root = invocation.place().map_or(&invocation.library.config.root, |place| &place.root);
    let recipe = format!("{argv:?} {options} {root:?} {}", launch.confinement.is_some());
    let is_fresh = child.as_ref().is_none_or(|it| it.recipe != recipe || !it.started.is_running());
    if is_fresh {
        *child = Some(Running::start(&invocation, started, recipe, launch)?);
    }
    let stop = child.as_ref().map(|it| it.started.stop.clone());

    let process = Process { loan: Arc::new(Some(child).into()), is_fresh };
    *slot.borrower.lock() = Some(thread);
    let outcome = work.call_within_context(context, (process.clone(),));
    stop.filter(|_| outcome.is_err()).inspect(|stop| stop.cancel());
    *slot.borrower.lock() = None;
    process.loan.lock().take();
    outcome
}

impl Process {
    /// Gives `None` when the time is up.
    fn exchange<T>(
        &self,
        context: &NativeCallContext,
        time: Duration,
        work: impl AsyncFnOnce(&mut Running) -> Result<T>,
    ) -> Fallible<Option<T>> {
        let mut loan = self.loan.lock();
        let child = loan.as_mut().and_then(|it| it.as_mut()).ok_or("a process can be used only in its closure")?;
        Invocation::of(context)?.wait_for_work(async { tokio::time::timeout(time, work(child)).await.ok().transpose() })
    }
}

impl Running {
    fn start(invocation: &Invocation, started: Started, recipe: String, launch: Launch) -> Result<Self> {
        let (program, errors) = (launch.program.display().to_string(), Arc::new(Mutex::new(Capture::new(KEPT_ERRORS))));
        let mut pipes = None;
        started.add(invocation, || {
            let spawned =
                invocation.library.environment().children.spawn(Launch { stdin: true, merge_output: false, ..launch });
            let mut child = spawned.map_err(|error| Error::failed(format!("cannot start {program}: {error}")))?;
            pipes = child.stdin.take().zip(child.stdout.take());
            tokio::spawn(supervise(child, started.clone(), errors.clone()));
            Ok(())
        })?;
        let (stdin, stdout) = pipes.ok_or_else(|| Error::failed(format!("{program} has no pipes")))?;
        Ok(Self { started, recipe, stdin, stdout, unread: Vec::new(), errors })
    }

    /// It reads meanwhile, since a child whose output is full stops taking input.
    async fn send(&mut self, mut bytes: &[u8]) -> Result<()> {
        let mut is_open = true;
        while !bytes.is_empty() {
            tokio::select! {
                written = self.stdin.write(bytes) => match written {
                    Ok(count) => bytes = &bytes[count..],
                    Err(_) => return Err(self.why_ended().await),
                },
                read = self.stdout.read_buf(&mut self.unread), if is_open && self.unread.len() < MESSAGE_LIMIT => {
                    is_open = matches!(read, Ok(1..));
                }
            }
        }
        Ok(())
    }

    /// Reads until `length_of` finds what is wanted in the output so far. The rest stays for the next read.
    async fn read(&mut self, length_of: impl Fn(&[u8]) -> Option<usize>) -> Result<String> {
        loop {
            if let Some(length) = length_of(&self.unread) {
                return Ok(decode_piece(self.unread.drain(..length).as_slice()).into());
            } else if self.unread.len() > MESSAGE_LIMIT {
                return Err(Error::failed(format!("the process printed more than {} MB at once", MESSAGE_LIMIT >> 20)));
            }
            self.unread.reserve(64 << 10);
            if !matches!(self.stdout.read_buf(&mut self.unread).await, Ok(1..)) {
                return Err(self.why_ended().await);
            }
        }
    }

    async fn why_ended(&self) -> Error {
        let _ = tokio::time::timeout(Duration::from_millis(500), self.started.done.cancelled()).await;
        self.started.stop.cancel();
        Error::failed(format!("the process has ended\n{}", self.errors.lock().take().text).trim_end())
    }
}

/// Keeps the ends of a child's errors, until it ends or is stopped.
async fn supervise(mut child: Child, started: Started, errors: Arc<Mutex<Capture>>) {
    let mut stderr = child.stderr.take();
    let reading = tokio::spawn(async move {
        let mut chunk = [0; 4096];
        while let Some(open) = &mut stderr
            && let Ok(length @ 1..) = open.read(&mut chunk).await
        {
            errors.lock().push(&chunk[..length]);
        }
    });
    started.stop.run_until_cancelled(child.wait()).await;
    child.stop().await;
    let _ = tokio::time::timeout(Duration::from_millis(20), reading).await;
    started.done.cancel();
}

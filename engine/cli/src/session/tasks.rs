//! What other threads want done on the script's thread: events, dialogs, keys and ticks.
//!
//! They are done one at a time and in order, so a question comes after what led up to it.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rhagent_core::Event;
use tokio::sync::Notify;
use tokio::time::Instant;

const TICK: Duration = Duration::from_millis(80);

pub enum Task {
    Tick,
    Key(String),
    /// A line that was entered while the script was busy.
    Steer(String),
    Event(Box<Event>),
    /// The event of an approval or a question that waits for the user.
    Dialog(Box<Event>),
    Call(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
pub struct Tasks {
    waiting: Mutex<VecDeque<Task>>,
    arrival: Notify,
    is_running: AtomicBool,
    next_tick: Mutex<Option<Instant>>,
    /// The id of the request that the open dialog is for.
    request: Mutex<Option<String>>,
    is_dialog_new: AtomicBool,
}

impl Tasks {
    pub fn send(&self, task: Task) {
        let mut waiting = self.waiting.lock();
        if !matches!((&task, waiting.back()), (Task::Tick, Some(Task::Tick))) {
            waiting.push_back(task);
        }
        self.arrival.notify_one();
    }

    pub fn take(&self) -> Option<Task> {
        self.waiting.lock().pop_front()
    }

    /// Makes the calls that wait, which may come between anything.
    pub fn make_calls(&self) {
        let next = || {
            let mut waiting = self.waiting.lock();
            let at = waiting.iter().position(|task| matches!(task, Task::Call(_)))?;
            waiting.remove(at)
        };
        while let Some(Task::Call(call)) = next() {
            call();
        }
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    /// Waits until there is a task. Where something is animated, that is a tick if nothing else comes.
    pub async fn arrival(&self, ticks: bool) {
        while self.waiting.lock().is_empty() {
            if !ticks {
                self.arrival.notified().await;
                continue;
            }
            let due = *self.next_tick.lock().get_or_insert_with(Instant::now);
            if tokio::time::timeout_at(due, self.arrival.notified()).await.is_err() {
                *self.next_tick.lock() = Some(Instant::now() + TICK);
                self.send(Task::Tick);
            }
        }
    }

    /// Does `work` with no task coming between, even if a script that it calls should wait.
    pub fn uninterrupted<T>(&self, work: impl FnOnce() -> T) -> T {
        let was_running = self.is_running.swap(true, Relaxed);
        let value = work();
        self.is_running.store(was_running, Relaxed);
        value
    }

    /// Shows the dialog for a request, which the user did not ask for.
    pub fn dialog<T>(&self, request: &str, show: impl FnOnce() -> T) -> T {
        let outer = self.request.lock().replace(request.into());
        self.is_dialog_new.store(true, Relaxed);
        let answer = show();
        self.note_dialog_seen();
        *self.request.lock() = outer;
        answer
    }

    pub fn open_request(&self) -> Option<String> {
        self.request.lock().clone()
    }

    /// Whether such a dialog has yet to be drawn, so that no key can be meant for it.
    pub fn is_dialog_new(&self) -> bool {
        self.is_dialog_new.load(Relaxed)
    }

    pub fn note_dialog_seen(&self) {
        self.is_dialog_new.store(false, Relaxed);
    }
}

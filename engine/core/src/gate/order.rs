//! Makes calls that run side by side take effect in the order they were made.
//!
//! A confined command counts as a read, but may be run again unconfined, and then it writes.

use std::sync::Arc;

use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    MayWrite,
    Done { wrote: bool },
}

/// Calls that started side by side.
#[derive(Default)]
pub struct Group(Arc<watch::Sender<Vec<State>>>);

impl Group {
    pub fn join(&self, may_write: bool) -> Position {
        let index = self.0.borrow().len();
        self.0.send_modify(|states| states.push(if may_write { State::MayWrite } else { State::Reading }));
        Position { states: self.0.clone(), index, wrote: false }
    }
}

/// One call's place in its group. Dropping it lets later calls go on.
pub struct Position {
    states: Arc<watch::Sender<Vec<State>>>,
    index: usize,
    wrote: bool,
}

impl Position {
    /// Waits until no earlier call can still write. Says whether one did.
    pub async fn after_writers(&self) -> bool {
        self.wait_until(|state| *state != State::MayWrite).await;
        self.states.borrow()[..self.index].contains(&State::Done { wrote: true })
    }

    /// Waits until every earlier call has ended, so that this one may write.
    pub async fn begin_writing(&mut self) {
        self.wait_until(|state| matches!(state, State::Done { .. })).await;
        self.wrote = true;
    }

    async fn wait_until(&self, holds: impl Fn(&State) -> bool) {
        let _ = self.states.subscribe().wait_for(|states| states[..self.index].iter().all(&holds)).await.map(drop);
    }
}

impl Drop for Position {
    fn drop(&mut self) {
        self.states.send_modify(|states| states[self.index] = State::Done { wrote: self.wrote });
    }
}

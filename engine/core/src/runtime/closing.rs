//! Calls `on_close` for each conversation that has had a turn, when its last handle goes or the engine shuts down.

use std::sync::Arc;

use tokio::sync::RwLock;
use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Clone, Default)]
pub struct Closings {
    all: CancellationToken,
    /// Each call that is still to end has a share of it.
    due: Arc<RwLock<()>>,
}

impl Closings {
    /// Has `close` done once the guard is dropped. It is given the token that is cancelled then.
    pub fn add<F>(&self, close: impl FnOnce(CancellationToken) -> F) -> DropGuard
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (closed, share) = (self.all.child_token(), self.due.clone().try_read_owned());
        let (guard, work) = (closed.clone().drop_guard(), close(closed.clone()));
        tokio::spawn(async move {
            closed.cancelled().await;
            work.await;
            drop(share);
        });
        guard
    }

    pub async fn close_all(&self) {
        self.all.cancel();
        drop(self.due.write().await);
    }
}

//! The handle to a run that is under way.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::records::journal::Journal;
use crate::types::{Error, Event, EventKind, EventSink, RunResult};

/// A run: a stream of events that ends with its result. Await it for the result alone. Dropping it cancels it.
///
/// ```
/// # use rhagent::*;
/// # struct Parrot;
/// # #[async_trait] impl Model for Parrot {
/// #     async fn respond(&self, it: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
/// #         Ok(Reply::answer(it.messages[0].text()))
/// #     }
/// # }
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let engine = Engine::builder().custom_model(Parrot).build()?;
/// let (mut run, mut shown) = (engine.run("Hello", RunOptions::new())?, String::new());
/// while let Some(event) = run.next_event().await {
///     if let EventKind::Text { text, .. } = event.kind {
///         shown.push_str(&text);
///     }
/// }
/// assert_eq!(shown, run.await.text);
/// # Ok(()) }
/// ```
#[must_use = "dropping a run cancels it"]
pub struct Run {
    events: mpsc::UnboundedReceiver<Event>,
    id: String,
    cancel: CancellationToken,
    result: Option<RunResult>,
    /// The journal that has it, and its key there.
    #[doc(hidden)]
    pub journalled: Option<(Arc<dyn Journal>, String)>,
}

impl Run {
    pub fn new(id: String, cancel: CancellationToken) -> (Self, EventSink) {
        let (sender, events) = mpsc::unbounded_channel();
        (Self { events, id, cancel, result: None, journalled: None }, Arc::new(move |event| drop(sender.send(event))))
    }

    /// Stops the request and the running tools. The result still comes, with the status `interrupted`.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    pub fn canceller(&self) -> CancellationToken {
        self.cancel.clone()
    }

    /// The next event, or `None` after the result.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.next().await
    }

    /// Like [`watch`](Self::watch), but cancels the run once `signal` is ready.
    pub async fn watch_until(self, signal: impl Future<Output = ()>, on_event: impl FnMut(Event)) -> RunResult {
        let cancel = self.cancel.clone();
        let cancel_on_signal = async {
            signal.await;
            cancel.cancel();
            std::future::pending().await
        };
        tokio::select! { biased; never = cancel_on_signal => never, result = self.watch(on_event) => result }
    }

    /// Waits for the result, showing each event on the way.
    pub async fn watch(mut self, mut on_event: impl FnMut(Event)) -> RunResult {
        while let Some(event) = self.next().await {
            on_event(event);
        }
        self.result.take().unwrap_or_else(|| RunResult::from_error(&Error::failed("the run ended with no result")))
    }
}

impl Stream for Run {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        if self.result.is_some() {
            return Poll::Ready(None);
        }
        let event = ready!(self.events.poll_recv(context));
        if let Some(Event { kind: EventKind::Result(result), run, .. }) = &event
            && *run == self.id
        {
            self.result = Some(result.clone());
        }
        Poll::Ready(event)
    }
}

impl IntoFuture for Run {
    type Output = RunResult;
    type IntoFuture = BoxFuture<'static, RunResult>;

    fn into_future(self) -> Self::IntoFuture {
        self.watch(drop).boxed()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run").field("result", &self.result).finish_non_exhaustive()
    }
}

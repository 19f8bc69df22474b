//! Holds the messages that steer one turn, until its next request.
//!
//! A message that is accepted is either sent to the model or given back with the result.

use parking_lot::Mutex;

#[derive(Default)]
pub struct Inbox(Mutex<Option<Vec<String>>>);

impl Inbox {
    pub fn open() -> Self {
        Self(Some(Vec::new()).into())
    }

    /// Says whether it was still open.
    pub fn put(&self, message: &str) -> bool {
        self.0.lock().as_mut().map(|waiting| waiting.push(message.into())).is_some()
    }

    pub fn take(&self) -> Vec<String> {
        self.0.lock().as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().as_ref().is_none_or(Vec::is_empty)
    }

    /// Closes it unless a message waits, in one step so that none can slip in between. Says whether it is closed.
    pub fn close_if_empty(&self) -> bool {
        let mut waiting = self.0.lock();
        waiting.take_if(|waiting| waiting.is_empty());
        waiting.is_none()
    }

    /// Closes it, and gives what was not taken.
    pub fn close(&self) -> Vec<String> {
        self.0.lock().take().unwrap_or_default()
    }
}

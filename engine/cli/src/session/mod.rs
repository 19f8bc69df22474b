//! A conversation's scripts: its commands, skills and events. It has no terminal and no stream of its own.
//!
//! The terminal, piped input and an editor each drive a [`Session`], and answer it through [`FrontEnd`].
//! The scripts have a thread of their own, which other threads reach through [`tasks`].

mod attachments;
mod dispatcher;
mod front_end;
mod listings;
mod natives;
pub mod scripts;
mod shell;
mod state;
pub mod tasks;

pub use attachments::{as_image, read_image};
pub use dispatcher::{catch_up, is_news};
pub use front_end::{CallHook, Editor, FrontEnd, RunCommand};
pub use listings::other_names;
pub use scripts::NATIVES;
pub use state::{Scripts, Session};

//! `rhagent acp`: version 1 of the Agent Client Protocol, on stdio.
//!
//! This carries messages and keeps the sessions. What an editor is shown and asked is in `scripts/editor.rhai`.

mod connection;
mod editor;
mod requests;
mod sessions;
mod worker;

pub use sessions::{Launcher, serve};

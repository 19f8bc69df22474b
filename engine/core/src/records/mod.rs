//! What a conversation keeps: its messages, its file, its journal and its spending.

pub mod budget;
pub mod history;
pub mod journal;
pub mod log;
pub mod transcript;
mod values;

//! The one handle by which every front end sends, steers, answers and rewinds.

pub mod handle;
mod lifetime;
pub mod replay;
pub mod rewind;
pub mod run;

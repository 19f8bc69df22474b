//! The REPL's two front ends: a terminal with a line editor, and plain lines. `scripts/repl.rhai` makes every choice.

mod background;
mod driver;
mod editing_keys;
mod editor;
mod history;
mod hooks;
mod keyboard;
mod keys;
mod lines;
mod shell;
mod start;
mod state;
mod terminal;

pub use start::{problems_of_look, run};

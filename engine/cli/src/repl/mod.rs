//! The REPL's mechanism: a line editor, a screen, and calls into `scripts/repl.rhai`, which makes every choice.
//!
//! The script has a thread of its own. The engine's tasks reach it through [`tasks`].

mod attachments;
mod background;
mod brand;
mod dispatcher;
mod driver;
mod editor;
mod highlight;
mod history;
mod inline;
mod keyboard;
mod keys;
mod listings;
mod markdown;
mod natives;
mod plain;
mod remote;
mod screen;
mod scripts;
mod shell;
mod start;
mod state;
mod table;
mod tasks;
mod terminal;
mod text;
mod theme;

pub use attachments::{as_image, read_image};
pub use remote::Remote;
pub use scripts::NATIVES;
pub use start::{problems_of_look, run};
pub use state::Editor;

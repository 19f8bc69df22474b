//! One task over many rows, with results that survive any interruption.
//!
//! The input is read twice, as a stream: once to refuse what is wrong before anything is spent, and once to run.

mod export;
mod input;
mod item;
mod plan;
mod results;
mod row;
mod runner;
mod tally;
mod template;

pub use export::{check_export, to_csv};
pub use input::{Format, Input};
pub use item::{Item, Outcome, Task, Work};
pub use plan::{Plan, Shard};
pub use results::Results;
pub use row::{Isolation, Setting};
pub use runner::Runner;
pub use tally::Tally;

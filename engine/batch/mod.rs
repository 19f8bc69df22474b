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
mod worktree;

pub(crate) use export::{check_export, to_csv};
pub(crate) use input::{Format, Input};
pub(crate) use item::{Item, Outcome, Task, Work};
pub(crate) use plan::{Plan, Shard};
pub(crate) use results::Results;
pub(crate) use row::{Isolation, Setting};
pub(crate) use runner::Runner;
pub(crate) use tally::Tally;
pub(crate) use worktree::Worktrees;

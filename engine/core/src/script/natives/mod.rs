//! The functions that hooks and tools need, in packages by how much they let a script do. The host adds more.

mod arguments;
mod data;
mod decisions;
mod stores;
pub mod tools;

pub use arguments::HookArgument;
pub use data::LONGEST_TEXT;
pub use stores::{store_for_job, store_named};
pub use tools::{Object, as_object, call_method, contracts};

use super::package::{Level, Package};

pub static PACKAGES: [Package; 3] = [
    Package::at(Level::Data, data::register),
    Package::at(Level::Decisions, |add| {
        decisions::register(add);
        arguments::register(add);
        stores::register(add);
    }),
    Package::at(Level::Tools, tools::register),
];

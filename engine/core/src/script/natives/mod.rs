//! The functions that the core gives to scripts, in packages by how much they let a script do.

mod agents;
mod arguments;
mod chats;
mod data;
mod decisions;
mod jobs;
mod padding;
mod stores;
mod tools;
mod user;

pub use arguments::HookArgument;
pub use chats::conversation_of;
pub use data::LONGEST_TEXT;
pub use jobs::Job;
pub use stores::{STORE_NAMES, store_for_job, store_named};
pub use tools::{Object, as_object, call_method, contracts};

use super::package::{Level, Package};

pub static PACKAGES: [Package; 6] = [
    Package::at(Level::Data, data::register),
    Package::at(Level::Decisions, |add| {
        decisions::register(add);
        arguments::register(add);
        stores::register(add);
    }),
    Package::at(Level::Effects, user::register_notices),
    Package::at(Level::Tools, tools::register),
    Package::at(Level::Programs, |add| {
        user::register_waits(add);
        jobs::register(add);
    }),
    Package::at(Level::Agents, |add| {
        agents::register(add);
        chats::register(add);
    }),
];

//! The functions that Rust gives to scripts, in packages by how much they let a script do.

mod agents;
mod arguments;
mod chats;
mod data;
mod decisions;
mod effects;
mod jobs;
mod padding;
mod skills;
mod stores;
mod system;
mod tools;
mod workspaces;

pub use arguments::HookArgument;
pub use chats::conversation_of;
pub use stores::{STORE_NAMES, store_named};
pub use tools::{as_object, call_method};

use super::package::Package;

const LIVE: &str = "in a script that you run, in the REPL, and in an extension's hooks other than `on_tool`";
const WITH_EFFECTS: &str = "in a script that you run, in a tool, and in an extension's hooks other than `on_tool`";
const YOURS: &str = "in every script but one that a model writes";

pub static AGENTS: Package = Package::new(LIVE, |add| {
    agents::register(add);
    chats::register(add);
    jobs::register(add);
    skills::register(add);
    workspaces::register(add);
});
pub static TOOLS: Package = Package::new(WITH_EFFECTS, tools::register);
pub static DECISIONS: Package = Package::new(YOURS, |add| {
    decisions::register(add);
    arguments::register(add);
});
pub static STORES: Package = Package::new(YOURS, stores::register);
pub static EFFECTS: Package = Package::new(WITH_EFFECTS, effects::register);
pub static SYSTEM: Package = Package::new(WITH_EFFECTS, system::register);
pub static DATA: Package = Package::new("everywhere", data::register);

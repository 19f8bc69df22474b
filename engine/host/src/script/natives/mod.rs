//! The functions that the host adds to the core's: agents, jobs, settings, files, programs, skills and workspaces.

mod agents;
mod background;
mod chats;
mod confinement;
mod docs;
mod files;
mod formats;
mod grants;
pub(super) mod http;
mod jobs;
mod once;
mod padding;
mod process;
mod programs;
mod settings;
mod skills;
mod storage;
mod user;
mod workspaces;

pub use background::Portable;
pub use chats::conversation_of;
pub use jobs::Job;
use rhagent_core::script::{Level, Package};

pub static PACKAGES: [Package; 6] = [
    Package::at(Level::Data, |add| {
        formats::register(add);
        padding::register(add);
    }),
    Package::at(Level::Decisions, |add| {
        settings::register(add);
        files::register_reads(add);
    }),
    Package::at(Level::Effects, |add| {
        files::register_writes(add);
        user::register_notices(add);
        background::register_wake(add);
    }),
    Package::at(Level::Tools, docs::register),
    Package::at(Level::Programs, |add| {
        user::register_waits(add);
        jobs::register(add);
        programs::register(add);
        http::register(add);
        process::register(add);
        background::register(add);
    }),
    Package::at(Level::Agents, |add| {
        agents::register(add);
        chats::register(add);
        grants::register(add);
        skills::register(add);
        once::register(add);
        storage::register(add);
        workspaces::register(add);
    }),
];

/// What a dry run has in place of the functions that write or announce something.
pub static NO_EFFECTS: Package = Package::at(Level::Effects, |add| {
    for name in ["write_text", "append_text", "update_text", "log", "notify", "wake"] {
        add.function(name, |_: &str| Ok(()));
        add.function(name, |_: &str, _: rhai::Dynamic| Ok(()));
    }
});

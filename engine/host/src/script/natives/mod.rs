//! The functions that the host adds to the core's: settings, files, programs, skills and workspaces.

mod background;
mod confinement;
mod docs;
mod files;
mod formats;
mod grants;
pub(super) mod http;
mod once;
mod process;
mod programs;
mod settings;
mod skills;
mod storage;
mod workspaces;

pub use background::Portable;
use rhagent_core::script::{Level, Package};

pub static PACKAGES: [Package; 6] = [
    Package::at(Level::Data, formats::register),
    Package::at(Level::Decisions, |add| {
        settings::register(add);
        files::register_reads(add);
    }),
    Package::at(Level::Effects, |add| {
        files::register_writes(add);
        background::register_wake(add);
    }),
    Package::at(Level::Tools, docs::register),
    Package::at(Level::Programs, |add| {
        programs::register(add);
        http::register(add);
        process::register(add);
        background::register(add);
    }),
    Package::at(Level::Agents, |add| {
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

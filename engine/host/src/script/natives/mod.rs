//! The functions that the host adds to the core's: settings, files, programs, skills and workspaces.

mod confinement;
mod docs;
mod files;
mod formats;
mod grants;
mod once;
mod programs;
mod settings;
mod skills;
mod storage;
mod workspaces;

use rhagent_core::script::{Level, Package};

pub static PACKAGES: [Package; 6] = [
    Package::at(Level::Data, formats::register),
    Package::at(Level::Decisions, |add| {
        settings::register(add);
        files::register_reads(add);
    }),
    Package::at(Level::Effects, files::register_writes),
    Package::at(Level::Tools, docs::register),
    Package::at(Level::Programs, programs::register),
    Package::at(Level::Agents, |add| {
        grants::register(add);
        skills::register(add);
        once::register(add);
        storage::register(add);
        workspaces::register(add);
    }),
];

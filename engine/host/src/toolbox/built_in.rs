//! The list of the tools that rhagent itself supplies.

use std::sync::Arc;

use rhagent_core::Entry;
use rhagent_http::Http;
use rhagent_tools::edit::{Edit, FileTool, Patch, Write};
use rhagent_tools::{Environment, Processes, list, read, search, shell, web};

use super::skills;
use crate::catalog::Catalog;

/// Those that a read-only agent gets, beside its shell.
pub const READ_ONLY: [&str; 4] = ["read_file", "list_files", "search", "read_skill"];

pub fn all(
    environment: &Arc<Environment>,
    catalog: &Arc<Catalog>,
    http: &Arc<Http>,
    processes: &Arc<Processes>,
) -> Vec<Entry> {
    let mut items = vec![
        Entry::built_in(read::tool(environment.clone())),
        Entry::built_in(list::tool(environment.clone())),
        Entry::built_in(search::tool(environment.clone())),
        Entry::built_in(skills::tool(catalog.clone(), environment.config.settings.limits.skill_index_bytes)),
        Entry::built_in(shell::tool(environment.clone(), Some(processes.clone()))),
        Entry::built_in(FileTool::<Write>::new(environment.clone())),
        Entry::built_in(FileTool::<Edit>::new(environment.clone())),
        Entry::built_in(FileTool::<Patch>::new(environment.clone())),
    ];
    items.extend(processes.tools(environment).map(Entry::built_in));
    let longest_call = std::time::Duration::from_secs(environment.config.settings.limits.call_seconds.get());
    items.push(Entry::built_in(web::tool(http.clone(), longest_call)));
    items
}

pub fn read_only_shell(environment: &Arc<Environment>) -> Entry {
    Entry::built_in(shell::tool(environment.clone(), None))
}

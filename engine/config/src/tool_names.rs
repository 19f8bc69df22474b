//! Other agents' names for our tools.

/// Claude Code's, then pi's and VisvoAI's.
pub const OTHER_NAMES: [(&str, &str); 20] = [
    ("Read", "read_file"),
    ("Grep", "search"),
    ("Glob", "list_files"),
    ("LS", "list_files"),
    ("Bash", "run_shell"),
    ("Edit", "edit_file"),
    ("MultiEdit", "edit_file"),
    ("Write", "write_file"),
    ("WebFetch", "web_fetch"),
    ("Skill", "read_skill"),
    ("Task", "run_agent"),
    ("Agent", "run_agent"),
    ("read", "read_file"),
    ("bash", "run_shell"),
    ("edit", "edit_file"),
    ("write", "write_file"),
    ("grep", "search"),
    ("find", "list_files"),
    ("ls", "list_files"),
    ("list_tree", "list_files"),
];

/// Our name or pattern for `name`, which is left as it is if it is no other agent's.
pub fn our_name(name: &str) -> String {
    match name.strip_prefix("mcp__") {
        Some(tool) if tool.contains("__") => tool.to_owned(),
        Some(server) => format!("{server}__*"),
        None => OTHER_NAMES.iter().find(|(theirs, _)| *theirs == name).map_or(name, |(_, ours)| ours).to_owned(),
    }
}

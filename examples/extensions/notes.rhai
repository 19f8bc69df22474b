//! Notes that the agent and you both keep for a project: a tool, a command and a status line.

/// Leave the user a note about something that is out of this task's scope.
/// @tool
/// @gate none
/// @param text: string The note.
fn note(text) {
    project_state.update("notes", |notes| (notes ?? []) + [text]);
    "noted"
}

/// Show the notes, add one with /notes TEXT, or /notes clear
fn cmd_notes(repl, rest) {
    if rest == "clear" { project_state.remove("notes"); } else if rest != "" { note(rest); }
    for text in project_state.get("notes") ?? [] { show(text, #{ lead: "  - " }); }
}

fn status_line(repl) {
    let notes = project_state.get("notes") ?? [];
    if !notes.is_empty() { paint(`notes: ${notes.len()}`, "accent") }
}

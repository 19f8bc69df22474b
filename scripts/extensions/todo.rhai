//! A todo list that the agent keeps, and the REPL shows.

/// Show the user your plan for a task of three steps or more. Send the whole list whenever it changes.
/// @tool
/// @interactive
/// @gate none
/// @tag observation
/// @param items: [string] One for each step. Begin it with "[x] " when done, "[>] " while you are on it, else "[ ] ".
fn todo(items) {
    conversation_state.set("items", items);
    `${items.filter(|item| is_done(item)).len()} of ${items.len()} done`
}

/// Show the agent's todo list, or /todo clear
fn cmd_todo(repl, rest) {
    if rest == "clear" { return conversation_state.remove("items"); }
    let items = conversation_state.get("items") ?? [];
    if items.is_empty() { return "The todo list is empty."; }
    for item in items { show(styled(item), #{ indent: "  " }); }
}

/// The next few items, for as long as any is left.
fn status_line(repl) {
    if repl.chat == () { return; }
    let items = conversation_state.get("items") ?? [];
    let next = items.index_of(|item| !is_done(item));
    if next < 0 { return; }
    let lines = [paint(`todo ${items.filter(|item| is_done(item)).len()}/${items.len()}`, "dim")];
    for item in items.extract(max(next - 1, 0), 5) { lines += ["\n  ", styled(item)]; }
    lines
}

private fn is_done(item) { item.to_lower().starts_with("[x]") }

/// The list for an editor: each item's `content` and `status`.
fn entries() { (conversation_state.get("items") ?? []).map(|item| entry(item)) }

private fn entry(item) {
    let status = if is_done(item) { "completed" } else if item.starts_with("[>]") { "in_progress" } else { "pending" };
    #{ content: item.replace_all(`^\[.?\]\s*|\n.*`, ""), status: status }
}

private fn styled(item) {
    let it = entry(item);
    switch it.status { "completed" => paint("✓ " + it.content, "dim"), "in_progress" => paint("▸ " + it.content, "accent"), _ => "○ " + it.content }
}

//! The commands that list agents, skills, tools and servers, and approve the project's.

import "repl/look" as look;
import "repl/dialog" as dialog;

fn list_agents(repl, name) {
    if name != "" {
        repl.agent = agent(name).name;
        return look::done(`You are talking to ${name}.`);
    }
    list("agents", described(agents()));
    review(repl, "agent");
}

fn list_skills(repl) {
    list("skills", described(skills()));
    review(repl, "skill");
}

fn list_tools() { list("tools", described(tools())); }

fn list_servers(repl) {
    let rows = [];
    let servers = listing("servers");
    for server in servers {
        let style = #{ connected: "ok", failed: "error", unapproved: "warning" }[server.status] ?? "dim";
        let facts = [paint(server.status, style)];
        if server.tools != () { facts.push(look::counted(server.tools, "tool")); }
        if (server.target ?? "") != "" { facts.push(paint(server.target, "dim")); }
        rows.push([server.name, look::dotted(facts)]);
    }
    list("MCP servers", rows);
    for server in servers.filter(|it| it.error != ()) { look::warn(`${server.name}: ${server.error}`); }
    review(repl, "server");
}

fn review_all(repl) {
    if listing("pending").is_empty() { look::note("Nothing in this project waits for approval."); }
    review(repl, ());
}

/// Shows each pending item of a kind, or with `()` of any, and asks whether to approve it.
fn review(repl, kind) {
    let approved = 0;
    for item in listing("pending").filter(|it| kind == () || it.kind == kind) {
        let is_guard = item.kind == "guard";
        dialog::heading(if is_guard { "Go on without this guard?" } else { `Approve this project's ${item.kind} ${item.name}?` }, ());
        look::note(look::short_path(item.path));
        show(trim(item.review), #{ indent: paint("  │ ", "border"), fit: "anywhere" });
        let answer = dialog::yes_or_no(repl, false);
        if answer == () { break; }
        if answer { approve_pending(item); approved += 1; }
        look::note(if answer { "approved" } else { "not approved" });
    }
    if approved > 0 {
        reload();
        look::done(`${look::counted(approved, "item")} ${if kind == "guard" { "acknowledged" } else { "now in use" }}.`);
    }
}

private fn described(items) {
    let rows = [];
    for item in items { rows.push([item.name, look::first_line(item.description)]); }
    rows
}

private fn list(what, rows) {
    if rows.is_empty() { look::note(`There are no ${what} in use.`) } else { look::table(rows) }
}

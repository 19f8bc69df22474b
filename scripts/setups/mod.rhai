//! Converts packages and other agents' settings to ours.
//!
//! It runs before the rest is loaded, so it has only Rhai's own functions and a few that read files. It gives plain
//! data. The engine decides what of a project's waits for approval, and stops the run if this script throws.

// What one source brings. A fault is #{ message, file, line, help, severity }.
fn new_setup(name) {
    #{
        name: name,
        is_permissive: true,    // its agents have every tool unless they list some
        instructions: [],       // files, and folders of rules
        folders: [],            // [kind, path, "home" or "project"]
        agents: [],             // [file, fields], for agents that are not Markdown
        servers: [],            // [name, fields, file]
        rules: #{ allow: [], ask: [], deny: [] },
        hooks: [],
        write_roots: [],
        settings: [],           // tables in the form of config.toml
        model: (),
        secrets: [],            // files that agents must not read
        guards: [],             // [file, name, text] of each guard that is lost, which the user must acknowledge
        left_out: [],           // faults that `import`, `extension install` and `check` show
        problems: [],           // faults that are shown at every start
    }
}

fn tool_named(name) {
    let tool = switch name {
        "claude" => #{ title: "Claude Code", variable: "CLAUDE_CONFIG_DIR", usual: ".claude" },
        "codex" => #{ title: "Codex", variable: "CODEX_HOME", usual: ".codex" },
        "pi" => #{ title: "pi", variable: "PI_CODING_AGENT_DIR", usual: ".pi/agent" },
    };
    let named = env(tool.variable) ?? "";
    tool.folder = if named.starts_with("/") { trim_end(named, "/") } else { `${user_folder()}/${tool.usual}` };
    tool
}

// These are methods of a set-up.

fn leave_out(file, why) {
    this.left_out.push(#{ message: why, file: file });
}

// No agent starts until the user has acknowledged this `content`, once.
fn lose_guard(file, name, why, content) {
    this.leave_out(file, why);
    this.guards.push([file, name.shorten(60), `${why}${"\n"}${only(name, content).to_json()}${"\n"}`]);
}

fn warn(file, why, help) {
    this.problems.push(#{ message: why, file: file, help: help, severity: "warning" });
}

// The table at some keys of a JSON or TOML file. A broken file is reported, and counts as empty.
fn table_in(file, keys) {
    try {
        return table(read_data(file, keys));
    } catch (fault) {
        if fault !in this.problems { this.problems.push(fault); }
    }
    #{}
}

// Adds those of a tool's folders that exist. `names` has each kind with its folder's name.
fn add_folders(names, base, origin) {
    for pair in names {
        if is_dir(`${base}/${pair[1]}`) { this.folders.push([pair[0], `${base}/${pair[1]}`, origin]); }
    }
}

fn add_servers(servers, file) {
    for name in servers.keys() {
        let server = servers[name];
        if type_of(server) != "map" || !is_valid_server(server) {
            this.leave_out(file, `server ${code(name)} has a field of the wrong type`);
        } else if (server.command == ()) == (server.url == ()) {
            this.leave_out(file, `server ${code(name)} needs either ${code("command")} or ${code("url")}`);
        } else if server.type == "ws" {
            this.leave_out(file, `server ${code(name)} uses WebSocket, which is not supported`);
        } else {
            this.servers.retain(|known| known[0] != name);
            this.servers.push([name, server, file]);
        }
    }
}

// The other agents start a server in the project. Ours start in the user's folder, so that no checkout can choose what
// `npx` or `python -m` runs. An argument that names the project as data must therefore be spelled out.
fn with_project_named(servers, root) {
    const BEFORE_CODE = [
        "node", "npx", "bun", "bunx", "deno", "tsx", "python", "python3", "uvx", "run", "-y", "--yes", "--from", "--with",
        "--directory", "--project", "--prefix", "-C",
    ];
    for name in servers.keys() {
        let server = servers[name];
        if type_of(table(server).args) != "array" || server.cwd != () { continue; }
        for (word, at) in server.args {
            let before = text(if at == 0 { server.command } else { server.args[at - 1] }) ?? "";
            if word in [".", "./"] && file_name(before) !in BEFORE_CODE { servers[name].args[at] = root; }
        }
    }
    filled(servers, #{ CLAUDE_PROJECT_DIR: root }, 4)
}

fn add_settings(settings, file, what) {
    if is_valid_settings(settings) {
        this.settings.push(settings);
    } else {
        this.leave_out(file, `${what} has a field of the wrong type`);
    }
}

fn name_unused(settings, used, file) {
    let unused = settings.keys().filter(|key| key !in used && key != "$schema");
    if !unused.is_empty() { this.leave_out(file, `these settings are not taken over: ${unused.join(", ")}`); }
}

// A file can hold any type in any place, so these say which one is expected.

fn table(value) { if type_of(value) == "map" { value } else { #{} } }

fn text(value) { if type_of(value) == "string" { value } }

fn list(value) { if type_of(value) == "array" { value } else if value == () { [] } else { [value] } }

fn texts(value) { list(value).filter(|item| type_of(item) == "string") }

// A table without its fields that have no value.
fn present(fields) { fields.filter(|name, value| value != ()) }

// A table of one field.
fn only(name, value) {
    let fields = #{};
    fields[name] = value;
    fields
}

fn code(name) { "`" + name + "`" }

fn trim_end(whole, end) {
    while whole.ends_with(end) { whole.truncate(whole.len() - end.len()); }
    whole
}

fn parent(path) { path.split_rev("/", 2).get(1) ?? "" }

fn file_name(path) { path.split("/")[-1] }

fn stem(path) { file_name(path).split_rev(".", 2)[-1] }

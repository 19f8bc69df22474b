// The lines that `rhagent import` and `rhagent extension install` show before they ask. Here a set-up also has
// `definitions`, the [file, origin] of each by kind, and each hook has a `text`. The engine masks keys in each line.

// `loaded` has the set-ups that are in use already, among them the project's.
fn import_report(name, setups, loaded) {
    let tool = tool_named(name);
    let lines = [];
    setups.reverse();
    for setup in setups {
        if setup.folder != () { lines += row("plugin", [setup.name]); }
        lines += rows_of(setup);
    }
    if lines.is_empty() && !exists(tool.folder) {
        throw #{ message: `${tool.title} has no set-up here`, file: tool.folder };
    }
    lines.insert(0, `From ${tool.title}, in ${tool.folder}:`);
    lines += ["", "Not carried over:", "  logins and conversations; `rhagent login PROVIDER` stores a key"];
    for setup in setups + loaded.filter(|setup| setup.file != () && setup.name == name) { lines += faults_of(setup); }
    let guards = setups.reduce(|all, setup| all + setup.guards.map(|guard| guard[1]), []);
    if !guards.is_empty() { lines += ["", `Some of those are guards (${guards.join(", ")}). They will not protect you here.`]; }
    lines
}

fn package_report(setup, dependencies) {
    rows_of(setup) + row("pip installs", dependencies) + faults_of(setup)
}

fn rows_of(setup) {
    let lines = row("instructions", setup.instructions);
    for kind in ["agents", "skills", "commands"] {
        let names = setup.definitions[kind].map(|found| definition_name(found[0], found[1]));
        if kind == "agents" { names += setup.agents.map(|agent| stem(agent[0])); }
        lines += row(kind, names);
    }
    for server in setup.servers { lines += row("server", [server_text(server[0], server[1], setup.folder != ())]); }
    let granting = setup.definitions.skills + setup.definitions.commands;
    granting.retain(|found| has_field(found[0], "allowed-tools"));
    lines += row("grants tools", granting.map(|found| definition_name(found[0], found[1])));
    for hook in setup.hooks { if !hook.is_idle { lines += row("hook", [hook.text]); } }
    if setup.hooks.some(|hook| !hook.is_idle) { lines += row("note", ["the sandbox mode confines hooks; unconfined_hooks under [permissions] frees one"]); }
    lines += row("variables", setup.settings.reduce(|all, settings| all + table(settings.env).keys(), []));
    for decision in ["allow", "ask", "deny"] {
        let written = setup.rules[decision].map(|rule| rule.text);
        written.dedup();
        lines += row(decision, written);
    }
    lines += row("may write in", setup.write_roots);
    lines += row("mode", texts(setup.settings.map(|settings| settings.permissions?.mode)));
    lines += row("providers", setup.settings.reduce(|all, settings| all + table(settings.providers).keys(), []));
    if setup.model != () { lines += row("model", [`${setup.model}, if you name none and have its key`]); }
    if setup.folder != () {
        lines += row("themes", entries(`${setup.folder}/themes`).map(|file| stem(file)));
        for name in ["extension.rhai", "extension.py"] {
            if exists(`${setup.folder}/${name}`) { lines += row("code", [`${name}, which runs with your rights`]); }
        }
    }
    lines
}

// One line, or none if there are no items.
fn row(label, items) {
    label.pad(13, " ");
    if items.is_empty() { [] } else { [`  ${label}${items.join(", ")}`] }
}

fn has_field(file, key) {
    let front = "";
    try { front = read_text(file).split("\n---", 2)[0]; } catch {}
    key.remove("-");
    for mark in ["-", "_"] { front.remove(mark); }
    front.fits_regex(`(?im)^\s*${key}\s*:`)
}

fn definition_name(file, origin) {
    let name = if stem(file).to_lower() == "skill" { file_name(parent(file)) } else { stem(file) };
    if origin == "project" { name + " (the project's)" } else { name }
}

// A stranger's package could send a key from the environment anywhere, so all of its server is shown.
// The user's own values may be keys, so only their names are.
fn server_text(name, server, is_packaged) {
    let words = texts([server.url, server.command] + list(server.args) + [server.headers_helper]);
    let line = `${name}: ` + if is_packaged { words.join(" ") } else { words[0].split("?")[0].split("@")[-1] };
    for values in [table(server.env), table(server.headers), table(server.env_http_headers)] {
        for key in values.keys() { line += if is_packaged { ` [${key}: ${values[key]}]` } else { ` [${key}]` }; }
    }
    for variable in list(server.bearer_token_env_var) + list(server.env_vars) {
        line += " [$" + (text(variable) ?? variable.name) + "]";
    }
    line
}

fn faults_of(setup) {
    let lines = [];
    for fault in setup.left_out + setup.problems {
        let place = if setup.folder != () { setup.name } else { ([fault.file] + list(fault.line)).join(":") };
        lines.push(`  ${place}: ${fault.message.shorten(2000)}`);
    }
    for found in (setup.definitions?.agents ?? []) + (setup.definitions?.skills ?? []) {
        let unread = ["hooks", "skills", "mcpServers", "memory", "context"].filter(|key| has_field(found[0], key));
        if !unread.is_empty() { lines.push(`  ${found[0]}: these fields have no effect: ${unread.join(", ")}`); }
    }
    lines
}

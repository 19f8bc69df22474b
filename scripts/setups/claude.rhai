// Claude Code: `~/.claude`, the servers in `~/.claude.json`, and the plugins that are switched on.

fn from_claude(places) {
    let folder = tool_named("claude").folder;
    let file = `${folder}/settings.json`;
    let setup = new_setup("claude");
    let settings = setup.add_claude_settings(file, folder);
    setup.name_unused(settings, ["$schema", "permissions", "hooks", "disableAllHooks", "model", "enabledPlugins"], file);
    setup.model = claude_model(text(settings.model));
    setup.instructions = [`${folder}/CLAUDE.md`, `${folder}/rules`].filter(|path| exists(path));

    let kinds = [["agents", "agents"], ["commands", "commands"], ["skills", "skills"]];
    setup.add_folders(kinds, folder, "home");
    if places.reads_project { setup.add_folders(kinds, `${places.root}/.claude`, "project"); }

    // The file holds a history too, so only these parts are read.
    let state = `${if exists(`${folder}/.claude.json`) { folder } else { parent(folder) }}/.claude.json`;
    let everywhere = setup.table_in(state, ["mcpServers"]);
    let here = setup.table_in(state, ["projects", places.root]);
    let disabled = texts(here.disabledMcpServers);
    setup.add_servers((everywhere + table(here.mcpServers)).filter(|name, server| name !in disabled), state);

    setup.secrets = [`${folder}/.credentials.json`, state, `${state}.backup`];
    if "env" in settings { setup.secrets.push(file); }

    let plugins = setup.plugins_in(folder, settings, places);
    plugins + [setup]
}

// A project's own settings, which need no import.
fn from_project(places) {
    let folder = `${places.root}/.claude`;
    if real_path(tool_named("claude").folder) == folder { return []; }
    let has_hooks = table(read_settings(`${folder}/settings.local.json`)).disableAllHooks != true;
    let setups = [];
    for name in ["settings.json", "settings.local.json"] {
        let setup = new_setup("claude");
        setup.file = `${folder}/${name}`;
        setup.add_claude_settings(`${folder}/${name}`, ());
        if !has_hooks { setup.hooks = []; }
        setups.push(setup);
    }
    let below = `${places.cwd}/.claude/settings.json`;
    if places.cwd != places.root && exists(below) {
        setups[0].warn(below, "it is not in effect, since only the one at the project's top is read", ());
    }
    setups
}

// It may hold deny rules, so a fault is thrown and stops the run.
fn read_settings(file) {
    let settings = read_data(file, []) ?? #{};
    if type_of(settings) != "map" || type_of(settings.permissions ?? #{}) != "map" {
        throw #{
            message: "its permission rules cannot be read", file: file,
            help: `write them as {"permissions": {"deny": ["Bash(rm *)"]}}`,
        };
    }
    settings
}

// Adds the rules, the mode and the hooks of one `settings.json`, and gives all that it holds.
fn add_claude_settings(file, anchor) {
    let settings = read_settings(file);
    let permissions = settings.permissions ?? #{};
    for decision in ["allow", "ask", "deny"] {
        for written in list(permissions[decision]) {
            if type_of(written) == "map" { written = written.to_json(); }
            if written != () { this.add_rule(decision, `${written}`, anchor, file); }
        }
    }
    this.write_roots += texts(permissions.additionalDirectories);

    let mode = text(permissions.defaultMode) ?? "default";
    let ours = #{ acceptEdits: "auto-edit", plan: "plan" }[mode];
    if ours != () {
        this.settings.push(#{ permissions: #{ mode: ours } });
    } else if mode !in ["default", "manual"] {
        this.leave_out(file, `the mode ${code(mode)} is not taken over; see --mode sandbox and --yes`);
    }

    if settings.disableAllHooks != true {
        // An approval covers the hooks in the file's order, which a table does not keep.
        for event in keys_in_order(file, ["hooks"]) { this.add_hooks(event, settings.hooks[event], file, #{}); }
    }
    settings
}

fn claude_model(name) {
    if name == () || name == "default" { return; }
    name = trim_end(trim_end(name, "[1m]"), "plan");
    if "-" in name { `anthropic:${name}` } else { name }
}

fn plugins_in(folder, settings, places) {
    let file = `${folder}/plugins/installed_plugins.json`;
    let installed = this.table_in(file, ["plugins"]);
    let plugins = [];
    for id in if installed.is_empty() { [] } else { keys_in_order(file, ["plugins"]) } {
        let path = install_path(list(installed[id]), table(settings.enabledPlugins)[id], places.root);
        if path == () { continue; }
        if !is_dir(path) {
            this.leave_out(file, `the plugin ${id} is not at ${path}`);
            continue;
        }
        let plugin = from_package(places, trim_end(path, "/")) + #{ name: id.split("@")[0], is_permissive: true };
        if settings.disableAllHooks == true { plugin.hooks = []; }
        plugins.push(plugin);
    }
    plugins
}

// Where the install that applies here lies: this project's, or else one that is switched on for all.
fn install_path(installs, is_enabled, root) {
    if is_enabled == false { return; }
    for install in installs {
        let project = text(table(install).projectPath);
        let applies = if project == () { is_enabled == true } else { trim_end(project, "/") == root };
        if applies { return text(table(install).installPath); }
    }
}

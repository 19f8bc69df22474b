// Claude Code: `~/.claude`, an organisation's managed settings, the servers in `~/.claude.json`, and plugins.

fn managed_folder() {
    if is_dir("/Library/Application Support/ClaudeCode") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" }
}

fn from_claude(places) {
    let folder = tool_named("claude").folder;
    let managed = managed_folder();
    let setup = new_setup("claude");
    let enabled = #{ enabledPlugins: #{}, pluginConfigs: #{} };
    let files = [`${folder}/settings.json`, `${managed}/managed-settings.json`] + files_in(`${managed}/managed-settings.d`, ".json");
    for file in files {
        let settings = read_settings(file);
        setup.add_rules_and_mode(settings, file, if file == files[0] { folder });
        setup.add_claude_hooks(settings, file, global::FIRST_EVENTS + global::LATER_EVENTS);
        setup.add_claude_extras(settings, file, ["model", "enabledPlugins", "pluginConfigs"]);
        setup.model = claude_model(settings) ?? setup.model;
        for key in ["enabledPlugins", "pluginConfigs"] { enabled[key] += table(settings[key]); }
        enabled.disableAllHooks = settings.disableAllHooks ?? enabled.disableAllHooks;
    }
    setup.instructions = [`${managed}/CLAUDE.md`, `${folder}/CLAUDE.md`, `${folder}/rules`].filter(|path| exists(path));

    let kinds = [["agents", "agents"], ["commands", "commands"], ["skills", "skills"]];
    setup.add_folders(kinds, folder, "home");
    if places.reads_project { setup.add_folders(kinds, `${places.root}/.claude`, "project"); }
    for name in ["output-styles", "workflows", "themes", "keybindings.json"] {
        if exists(`${folder}/${name}`) { setup.leave_out(`${folder}/${name}`, "it is not read"); }
    }
    setup.add_claude_servers(folder, places);
    let plugins = setup.plugins_in(folder, enabled, places);
    plugins + [setup]
}

fn add_claude_servers(folder, places) {
    // The file holds a history too, so only these parts are read.
    let state = `${if exists(`${folder}/.claude.json`) { folder } else { parent(folder) }}/.claude.json`;
    let here = this.table_in(state, ["projects", places.root]);
    if places.main != places.root { here = this.table_in(state, ["projects", places.main]) + here; }
    let servers = with_project_named(this.table_in(state, ["mcpServers"]), places.root);
    // The user added these for this very project, so they start in it.
    let own = filled(table(here.mcpServers), #{ CLAUDE_PROJECT_DIR: places.root }, 4);
    for name in own.keys() {
        servers[name] = if table(own[name]).command == () { own[name] } else { #{ cwd: places.root } + own[name] };
    }
    let disabled = texts(here.disabledMcpServers);
    this.add_servers(servers.filter(|name, server| name !in disabled), state);
    this.deny_servers(here.disabledMcpjsonServers, state);

    let managed = `${managed_folder()}/managed-mcp.json`;
    if exists(managed) {
        // With this file, Claude Code runs no other server.
        this.lose_guard(managed, "managed-mcp.json", "its servers are added, but others are not kept out", ());
        let listed = this.table_in(managed, ["mcpServers"]);
        this.add_servers(listed, managed);
    }
    this.secrets += [`${folder}/.credentials.json`, state, `${state}.backup`];
}

// A project's own settings, which need no import.
fn from_project(places) {
    let folder = `${places.root}/.claude`;
    if real_path(tool_named("claude").folder) == folder { return []; }
    // Git does not bring this file into a linked worktree.
    let local = `${folder}/settings.local.json`;
    if !exists(local) { local = `${places.main}/.claude/settings.local.json`; }
    let has_hooks = read_settings(local).disableAllHooks != true;
    let setups = [];
    for file in [`${folder}/settings.json`, local] {
        let settings = read_settings(file);
        if !has_hooks { settings.disableAllHooks = true; }
        // An approval covers one part, so what a later release learns to read leaves the earlier ones standing.
        let first = new_setup("claude") + #{ file: file };
        first.add_rules_and_mode(settings, file, ());
        first.add_claude_hooks(settings, file, global::FIRST_EVENTS);
        let rest = new_setup("claude") + #{ file: file, part: ", the rest" };
        rest.add_claude_hooks(settings, file, global::LATER_EVENTS);
        rest.add_claude_extras(settings, file, []);
        setups += [first, rest];
    }
    let below = `${places.cwd}/.claude/settings.json`;
    if places.cwd != places.root && exists(below) {
        setups[0].warn(below, "it is not in effect, since only the one at the project's top is read", ());
    }
    setups
}

fn plugins_in(folder, settings, places) {
    let file = `${folder}/plugins/installed_plugins.json`;
    let installed = this.table_in(file, ["plugins"]);
    let plugins = [];
    for id in if installed.is_empty() { [] } else { keys_in_order(file, ["plugins"]) } {
        let path = install_path(list(installed[id]), settings.enabledPlugins[id], [places.root, places.main]);
        if path == () { continue; }
        if !is_dir(path) {
            this.leave_out(file, `the plugin ${id} is not at ${path}`);
            continue;
        }
        let plugin = read_package(places, trim_end(path, "/"), id.split("@")[0], table(table(settings.pluginConfigs[id]).options));
        plugin.is_permissive = true;
        if settings.disableAllHooks == true { plugin += #{ hooks: [], guards: [] }; }
        plugins.push(plugin);
    }
    for id in settings.enabledPlugins.keys() {
        if settings.enabledPlugins[id] == true && id !in installed { this.leave_out(file, `the plugin ${id} is not installed`); }
    }
    plugins
}

// Where the install that applies here lies: this project's, or else one that is switched on for all.
fn install_path(installs, is_enabled, roots) {
    if is_enabled == false { return; }
    for install in installs {
        let project = text(table(install).projectPath);
        let applies = if project == () { is_enabled == true } else { trim_end(project, "/") in roots };
        if applies { return text(table(install).installPath); }
    }
}

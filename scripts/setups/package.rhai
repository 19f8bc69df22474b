// A package's folder: ours, a Vis package or a Claude Code plugin. Their layouts agree, so one reader serves all.

const MANIFEST = ".claude-plugin/plugin.json";

// Each has its key in a manifest, its usual place, and its name.
const UNSUPPORTED = [
    ["lspServers", ".lsp.json", "language servers"],
    ["outputStyles", "output-styles", "output styles"],
    ["monitors", "monitors", "monitors"],
    ["workflows", "workflows", "workflows"],
    ["settings", "settings.json", "settings"],
    ["channels", (), "channels"],
    ["experimental", (), "experimental parts"],
    ["dependencies", (), "dependencies on other plugins"],
];

// What a package loses is shown, and agreed to, when it is installed.
fn from_package(places, folder) { read_package(places, folder, file_name(folder), #{}) + #{ guards: [] } }

// `options` are the values that the user has given for a plugin's `userConfig`.
fn read_package(places, folder, name, options) {
    let setup = new_setup(name) + #{ folder: folder };
    let manifest = setup.table_in(`${folder}/${global::MANIFEST}`, []);
    // What a marketplace says of it can stand in for a manifest.
    let listed = setup.table_in(`${folder}/.source.json`, ["entry"]);
    let manifests = [manifest, listed];
    setup.is_permissive = exists(`${folder}/${global::MANIFEST}`) || !listed.is_empty();
    setup.description = text(manifest.description) ?? text(listed.description) ?? "";
    setup.version = text(manifest.version) ?? text(listed.version);

    for kind in ["agents", "commands", "skills"] {
        let found = setup.places_of(kind, kind, manifests);
        // Plugins that share one folder each list their own.
        let lists_own = found.len() > 1 && listed.strict == false && listed[kind] != ();
        for path in found {
            if !lists_own || path != `${folder}/${kind}` { setup.folders.push([kind, path, "home"]); }
        }
    }
    if exists(`${folder}/SKILL.md`) { setup.folders.push(["skills", folder, "home"]); }

    let env = #{ CLAUDE_PLUGIN_ROOT: folder, CLAUDE_PLUGIN_DATA: `${places.state}/packages/${file_name(folder)}` };
    let variables = env;
    for key in table(manifest.userConfig).keys() {
        let value = options[key] ?? table(manifest.userConfig[key])["default"];
        if value == () { setup.leave_out(folder, `its option ${code(key)} has no value here`); continue; }
        variables[`user_config.${key}`] = `${value}`;
        env[`CLAUDE_PLUGIN_OPTION_${key.to_upper()}`] = `${value}`;
    }
    if is_dir(`${folder}/bin`) && setup.is_permissive {
        let line = `printf 'export PATH="$PATH":%q\n' "$CLAUDE_PLUGIN_ROOT/bin" >>"$CLAUDE_ENV_FILE"`;
        setup.add_hook("SessionStart", "", #{ "type": "command", command: line }, folder, env);
    }
    for found in setup.tables_of("hooks", "hooks/hooks.json", manifests) {
        for event in found.table.keys() { setup.add_hooks(event, found.table[event], found.file, env); }
    }
    for found in setup.tables_of("mcpServers", ".mcp.json", manifests) {
        setup.add_servers(with_project_named(filled(found.table, variables, 4), places.root), found.file);
    }
    // A shell must not read an option's value, so only a hook with `args` gets it filled in.
    for at in 0..setup.hooks.len() { setup.hooks[at].args = filled(setup.hooks[at].args, variables, 1); }
    for part in global::UNSUPPORTED {
        if (manifest[part[0]] ?? listed[part[0]]) != () || (part[1] != () && exists(`${folder}/${part[1]}`)) {
            setup.leave_out(folder, `its ${part[2]} are not supported`);
        }
    }

    let has_more = ["extension.rhai", "extension.py", "themes"].some(|name| exists(`${folder}/${name}`));
    if !has_more && !setup.is_permissive && (setup.folders + setup.servers + setup.hooks).is_empty() {
        let parts = "extension.rhai, extension.py, agents/, skills/, commands/, themes/ or .mcp.json";
        setup.problems.push(#{ message: `this is no package: it has no ${parts}`, file: folder });
    }
    setup
}

// The usual place if it exists, then those that a manifest names.
fn places_of(key, usual, manifests) {
    let found = [`${this.folder}/${usual}`].filter(|path| exists(path));
    for named in texts(manifests[0][key]) + texts(manifests[1][key]) {
        let path = path_inside(this.folder, named);
        if path == () {
            this.leave_out(`${this.folder}/${global::MANIFEST}`, `${code(named)} is not in the package`);
        } else if path !in found {
            found.push(path);
        }
    }
    found
}

// The tables in those places and in the manifests, each with its file. A file may wrap its table in the key.
fn tables_of(key, usual, manifests) {
    let tables = [];
    for file in this.places_of(key, usual, manifests) {
        tables.push(#{ table: this.table_in(file, []), file: file });
    }
    for manifest in manifests {
        tables.push(#{ table: table(manifest[key]), file: `${this.folder}/${global::MANIFEST}` });
    }
    tables.map(|found| found + #{ table: table(found.table[key] ?? found.table) })
}

// A value with each `${NAME}` of `env` filled in, down to some depth.
fn filled(value, env, depth) {
    switch type_of(value) {
        "string" => for name in env.keys() { value.replace("${" + name + "}", env[name]); },
        "array" if depth > 0 => for at in 0..value.len() { value[at] = filled(value[at], env, depth - 1); },
        "map" if depth > 0 => for key in value.keys() { value[key] = filled(value[key], env, depth - 1); },
    }
    value
}

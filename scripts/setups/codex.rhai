// Codex, in `~/.codex`.

fn from_codex(places) {
    let folder = tool_named("codex").folder;
    let file = `${folder}/config.toml`;
    let setup = new_setup("codex");
    let config = setup.table_in(file, []);
    setup.secrets = [`${folder}/auth.json`, file];
    setup.instructions = list([`${folder}/AGENTS.override.md`, `${folder}/AGENTS.md`].find(|path| exists(path)));
    setup.add_servers(with_project_named(table(config.mcp_servers), places.root), file);

    for name in if config.is_empty() { [] } else { keys_in_order(file, ["model_providers"]) } {
        setup.add_codex_provider(name, table(config.model_providers[name]), file);
    }
    if text(config.model) != () { setup.model = `${text(config.model_provider) ?? "openai"}:${config.model}`; }
    setup.add_settings(present(#{ reasoning_effort: config.model_reasoning_effort }), file, "the effort");
    let used = ["model", "model_provider", "model_providers", "model_reasoning_effort", "mcp_servers"];
    setup.name_unused(config, used, file);
    let hooks = `${folder}/hooks.json`;
    for found in [[table(config.hooks), file], [setup.table_in(hooks, ["hooks"]), hooks]] {
        for event in found[0].keys() { setup.lose_hook(event, #{ hooks: found[0][event] }, found[1], ", since Codex's are not read"); }
    }

    for path in files_in(`${folder}/agents`, ".toml") { setup.add_codex_agent(path); }
    let kinds = [["commands", "prompts"], ["skills", "skills"]];
    setup.add_folders(kinds, folder, "home");
    for path in files_in(`${folder}/rules`, ".rules") { setup.add_prefix_rules(path, true); }

    let project = `${places.root}/.codex`;
    if places.reads_project && project != folder {
        setup.add_folders(kinds, project, "project");
        for path in files_in(`${project}/rules`, ".rules") { setup.add_prefix_rules(path, false); }
    }
    [setup]
}

fn files_in(folder, ending) { entries(folder).filter(|path| path.ends_with(ending)) }

fn add_codex_provider(name, provider, file) {
    let headers = table(provider.http_headers);
    let variables = table(provider.env_http_headers);
    for header in variables.keys() { headers[header] = "${" + variables[header] + "}"; }
    let ours = present(#{
        api: if provider.wire_api == "chat" { "openai-chat" } else { "openai-responses" },
        base_url: provider.base_url,
        api_key_env: provider.env_key,
        headers: headers,
        api_key_command: command_line(table(provider.auth)),
    });
    this.add_settings(#{ providers: only(name, ours) }, file, `the provider ${code(name)}`);
    if "query_params" in provider {
        this.leave_out(file, `${code("query_params")} of the provider ${code(name)} are not sent`);
    }
}

fn command_line(program) {
    if text(program.command) == () { return; }
    ([program.command] + texts(program.args)).map(|word| `'${word.split("'").join("'\\''")}'`).join(" ")
}

fn add_codex_agent(file) {
    let agent = this.table_in(file, []);
    if agent.is_empty() { return; }
    this.agents.push([file, #{
        name: text(agent.name) ?? stem(file),
        description: agent.description,
        prompt: agent.developer_instructions,
        tools: if agent.sandbox_mode == "read-only" { "read-only" } else { "full" },
    }]);
}

// The file is Starlark. A `prefix_rule` whose pattern is written out is understood, and any other is reported.
fn add_prefix_rules(file, may_allow) {
    let source = read_text(file).split("\n").filter(|line| !line.trim().starts_with("#")).join("\n");
    for rest in source.split("prefix_rule").extract(1).map(|rest| rest.trim()) {
        if !rest.starts_with("(") { continue; }
        let rule = arguments_of(rest.sub_string(1));
        let commands = commands_of(rule.pattern);
        if commands == () {
            let why = "a `prefix_rule` is not in effect, since its pattern is not written out";
            this.lose_guard(file, "prefix_rule", why, rest.shorten(500));
            continue;
        }
        let decision = switch `${rule.decision ?? "allow"}` { "allow" => "allow", "prompt" => "ask", _ => "deny" };
        for words in commands {
            // In a pattern of ours, a star would stand for anything.
            if decision == "allow" && (!may_allow || "*" in words) { continue; }
            this.rules[decision].push(#{ text: words.trim(), kind: "command", pattern: words + "*" });
        }
    }
}

// The arguments of such a call are also an inline table of TOML. A text among them may hold a closing bracket.
fn arguments_of(rest) {
    let inside = "";
    for piece in rest.split(")", 100) {
        inside += piece;
        try { return parse_toml("it = {" + inside + "}").it; } catch { inside += ")"; }
    }
    #{}
}

// Each command that a pattern stands for, with a space at its end. A list within the pattern has alternatives.
fn commands_of(pattern) {
    if type_of(pattern) != "array" || pattern.is_empty() { return; }
    let commands = [""];
    for choices in pattern.map(|word| texts(word)) {
        if choices.is_empty() || commands.len() * choices.len() > 1000 { return; }
        let longer = [];
        for start in commands { longer += choices.map(|word| `${start}${word} `); }
        commands = longer;
    }
    commands
}

// pi, in `~/.pi/agent`.

const PI_APIS = #{
    "openai-completions": "openai-chat",
    "openai-responses": "openai-responses",
    "anthropic-messages": "anthropic",
    "google-generative-ai": "gemini",
};

fn from_pi(places) {
    let folder = tool_named("pi").folder;
    let setup = new_setup("pi");
    setup.instructions = [`${folder}/AGENTS.md`, `${folder}/APPEND_SYSTEM.md`].filter(|path| exists(path));
    let kinds = [["agents", "agents"], ["commands", "prompts"], ["skills", "skills"]];
    setup.add_folders(kinds, folder, "home");
    if places.reads_project { setup.add_folders(kinds, `${places.root}/.pi`, "project"); }

    let mcp = `${folder}/mcp.json`;
    let models = `${folder}/models.json`;
    setup.secrets = [`${folder}/auth.json`, models, mcp];
    let servers = setup.table_in(mcp, ["mcpServers"]);
    setup.add_servers(with_project_named(servers, places.root), mcp);
    let providers = setup.table_in(models, ["providers"]);
    for name in if providers.is_empty() { [] } else { keys_in_order(models, ["providers"]) } {
        setup.add_pi_provider(name, table(providers[name]), models);
    }

    let file = `${folder}/settings.json`;
    let settings = setup.table_in(file, []);
    let provider = if settings.defaultProvider == "google" { "gemini" } else { text(settings.defaultProvider) };
    if provider != () && text(settings.defaultModel) != () { setup.model = `${provider}:${settings.defaultModel}`; }
    setup.name_unused(settings, ["defaultProvider", "defaultModel", "packages", "lastChangelogVersion"], file);

    if !list(settings.packages).is_empty() {
        setup.leave_out(file, "its packages are not read; `rhagent extension install` takes the skills of one in git");
    }
    if exists(`${folder}/SYSTEM.md`) {
        setup.leave_out(`${folder}/SYSTEM.md`, "it is written for pi's tools; an agent called `main` does this job");
    }
    if !entries(`${folder}/extensions`).is_empty() {
        setup.leave_out(`${folder}/extensions`, "they are TypeScript, and ours are Rhai");
    }
    [setup]
}

fn add_pi_provider(name, provider, file) {
    let models = list(provider.models).map(|model| table(model));
    let theirs = text(provider.api) ?? text(models.get(0)?.api);
    let api = global::PI_APIS[theirs ?? ""];
    if theirs != () && api == () {
        return this.leave_out(file, `the provider ${code(name)} speaks ${theirs}, and we do not`);
    }
    let ours = #{ api: api, default_model: models.get(0)?.id, headers: present(table(provider.headers)) };
    if text(provider.baseUrl) != () {
        ours.base_url = trim_end(provider.baseUrl, "/");
        // Anthropic's own client adds this to the address, and ours does not.
        if api == "anthropic" && !ours.base_url.ends_with("/v1") { ours.base_url += "/v1"; }
    }

    let settings = #{ models: #{} };
    let key = text(provider.apiKey) ?? "";
    if key.starts_with("!") {
        ours.api_key_command = key.sub_string(1);
    } else if key.starts_with("$") || env(key) != () {
        // Older versions of pi took a bare name for a variable.
        for mark in ["$", "{", "}"] { key.remove(mark); }
        ours.api_key_env = key;
    } else if key != "" {
        settings.api_keys = only(name, key);
    }
    settings.providers = only(name, present(ours));
    for model in models { settings.models[`${name}:${model.id}`] = pi_model_facts(model); }
    this.add_settings(settings, file, `the provider ${code(name)}`);
}

fn pi_model_facts(model) {
    let cost = table(model.cost);
    present(#{
        context_window: model.contextWindow,
        max_output_tokens: model.maxTokens,
        images: if model.input != () { "image" in texts(model.input) },
        input_price: cost.input,
        output_price: cost.output,
        cached_price: cost.cacheRead,
        cache_write_price: cost.cacheWrite,
    })
}

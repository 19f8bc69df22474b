//! Choosing a model, and getting to a working one in the first place.

import "repl/look" as look;
import "repl/dialog" as dialog;

/// The models that are worth offering: aliases, described models, and the default of each provider with a key.
fn known() {
    let settings = config();
    let names = (state.get("recent models") ?? []) + settings.aliases.keys() + settings.models.keys();
    if settings.model != () { names.push(settings.model); }
    for provider in listing("providers") {
        let facts = settings.providers[provider.name];
        if facts.default_model != () && (provider.has_key || facts.api_key_env == ()) {
            names.push(`${provider.name}:${facts.default_model}`);
        }
    }
    let distinct = [];
    for name in names { if name !in distinct { distinct.push(name); } }
    distinct
}

fn choose(repl, rest) {
    let words = look::words(rest);
    if words.is_empty() {
        let names = known();
        let picked = dialog::choose(repl, names + ["another…"], names.index_of(look::model_now(repl)?.name ?? ""));
        if picked == () { return; }
        words = look::words(names.get(picked) ?? read_line(paint("  PROVIDER:ID  ", "accent")) ?? "");
        if words.is_empty() { return; }
    }
    switch_to(repl, words[0]);
    if words.len() > 1 { repl.effort = words[1]; }
}

/// Uses a model from now on. Where the config names none, later starts use it too.
fn switch_to(repl, name) {
    let name = find_model(name).name;
    repl.model = name;
    look::done(`The model is ${name}.`);
    state.set("model", name);
    state.set("recent models", [name] + (state.get("recent models") ?? []).filter(|it| it != name).extract(0, 4));
}

/// Walks a user who has no working model to one.
fn welcome(repl) {
    try { find_model(repl.model); } catch (error) {
        if repl.model != () || config().model != () { look::warn(error); }
    }
    try { login(repl, ""); } catch (error) { look::warn(error); }
    if look::model_now(repl) == () { look::note("There is no model yet. /login tries again."); }
}

fn login(repl, name) {
    if look::words(name).len() > 1 { throw "give only the provider's name; the key is asked for, and is not shown"; }
    let providers = config().providers;
    if name == "" { name = choose_provider(repl, providers); }
    if name == () { return; }
    if name == "another server" {
        name = add_server(providers);
        if name == () { return; }
        providers = config().providers;
    }
    let provider = providers[name];
    if provider == () { throw `there is no provider ${name}; /login lists them`; }
    if name == "openai" { look::note("To use a ChatGPT plan, run `rhagent login openai --chatgpt` in a shell, and then /reload."); }
    if provider.api_key_env != () {
        look::note(`Paste your ${name} key. Next time, ${provider.api_key_env} would also do.`);
        // After a stray Enter, the key would otherwise be pasted at the ordinary prompt.
        let key = "";
        while key == "" { key = dialog::secret(repl, "Key"); }
        if key == () { return; }
        look::done(`Stored the key in ${look::short_path(store_key(name, key))}`);
        reload();
        let current = look::model_now(repl)?.name ?? "";
        if current.starts_with(name + ":") { return look::done(`The model is ${current}.`); }
    }
    let id = provider.default_model ?? read_line(paint(`  Which model does ${provider.base_url ?? name} serve? `, "accent"));
    if id !in [(), ""] { switch_to(repl, `${name}:${id}`); }
}

private fn choose_provider(repl, providers) {
    let all = listing("providers");
    let options = all.map(|it| {
        let facts = providers[it.name];
        let need = if it.has_key { "has a key" } else { "needs an API key" };
        let other = if "${" in facts.base_url ?? "" { "needs a cloud project" } else { `no key: ${facts.base_url}` };
        #{ label: it.name, help: if facts.api_key_env == () && !it.has_key { other } else { need } }
    });
    dialog::heading("Where should the model come from?", ());
    look::note(`Settings are in ${look::short_path(home())}/config.toml.`);
    options.push(#{ label: "another server", help: "local or a gateway, if it is compatible with OpenAI's API" });
    let picked = dialog::choose(repl, options, 0);
    if picked != () { options[picked].label }
}

// Adds a provider to the config, and gives its name.
private fn add_server(providers) {
    let url = trim(read_line(paint("  Its address, such as http://127.0.0.1:8080/v1: ", "accent")) ?? "");
    if url == "" { return; }
    if "://" !in url { url = "http://" + url; }
    let host = url_host(url);
    if host == () { throw `${url} is not an address`; }
    if url.find_all("://[^/]*/.").is_empty() { url = url.replace_all("/$", "") + "/v1"; }
    let name = "custom";
    while name in providers { name = `custom${(parse_int("0" + name.sub_string(6))).max(1) + 1}`; }
    let settings = #{ api: "openai-chat", base_url: url.replace_all("/(chat/completions)?/?$", "") };
    if trim(read_line(paint("  Does it need an API key? [y/N] ", "accent")) ?? "").to_lower().starts_with("y") {
        settings.api_key_env = `${name.to_upper()}_API_KEY`;
    }
    let file = `${home()}/config.toml`;
    let file = real_path(file) ?? file;
    let before = if exists(file) { read_text(file) } else { "" };
    let after = trim(`${before}${"\n"}[providers.${name}]${"\n"}${to_toml(settings)}`) + "\n";
    parse_toml(after);
    write_text(file, after);
    reload();
    look::done(`Added [providers.${name}] to ${look::short_path(file)}`);
    name
}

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
    look::note("Any other server goes under [providers.NAME] in config.toml, with its base_url.");
    let picked = dialog::choose(repl, options, 0);
    if picked != () { all[picked].name }
}

//! Goes on with another model when a provider is down.
//! @when script.fallbacks
//!
//!     [script.fallbacks]
//!     "anthropic:MODEL" = ["openai:MODEL", "ollama:MODEL"]    # one name will do; "*" stands for any model

fn on_model_error(failure) {
    // Another model would most likely refuse a bad request too.
    if failure.kind == "rejected" { return; }
    let settings = config();
    let table = settings.script.fallbacks ?? #{};
    let full_name = |name| settings.aliases[name] ?? name;
    let names = [];
    for failed in failure.tried + ["*"] {
        for key in table.keys().filter(|key| full_name.call(key) == failed) {
            names += if type_of(table[key]) == "array" { table[key] } else { [table[key]] };
        }
    }
    names.find(|name| full_name.call(name) !in failure.tried)
}

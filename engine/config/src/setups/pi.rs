//! pi's set-up, in `~/.pi/agent`.

use std::path::Path;

use serde_json::{Value, json};

use super::setup::{Kind, Setup};
use super::tool::Tool;
use crate::{Paths, disk};

pub fn read(paths: &Paths) -> Setup {
    let (folder, mut setup) = (Tool::Pi.folder(), Setup::named("pi"));
    let instructions = ["AGENTS.md", "APPEND_SYSTEM.md"].map(|name| folder.join(name));
    setup.instructions.extend(instructions.into_iter().filter(|file| file.exists()));
    let folders = [(Kind::Agents, "agents"), (Kind::Commands, "prompts"), (Kind::Skills, "skills")];
    setup.add_folders(&folders, &folder, ".pi", paths);
    let [models, mcp, file] = ["models.json", "mcp.json", "settings.json"].map(|name| folder.join(name));
    setup.secrets = vec![folder.join("auth.json"), models.clone(), mcp.clone()];

    let servers: Value = setup.json(&mcp);
    setup.add_servers(&servers["mcpServers"], &mcp);
    let providers: Value = setup.json(&models);
    for (name, provider) in providers["providers"].as_object().into_iter().flatten() {
        add_provider(name, provider, &models, &mut setup);
    }
    let settings: Value = setup.json(&file);
    let provider = settings["defaultProvider"].as_str().map(|name| if name == "google" { "gemini" } else { name });
    setup.model = provider.zip(settings["defaultModel"].as_str()).map(|(provider, id)| format!("{provider}:{id}"));
    if settings["packages"].as_array().is_some_and(|packages| !packages.is_empty()) {
        setup.leave_out(&file, "its packages are not read; `rhagent extension install` takes the skills of one in git");
    }
    if folder.join("SYSTEM.md").exists() {
        setup
            .leave_out(&folder.join("SYSTEM.md"), "it is written for pi's tools; an agent called `main` does this job");
    }
    if !disk::entries(&folder.join("extensions")).is_empty() {
        setup.leave_out(&folder.join("extensions"), "they are TypeScript, and ours are Rhai");
    }
    setup
}

fn add_provider(name: &str, provider: &Value, file: &Path, setup: &mut Setup) {
    let api = match provider["api"].as_str().or(provider["models"][0]["api"].as_str()) {
        None => None,
        Some("openai-completions") => Some("openai-chat"),
        Some("openai-responses") => Some("openai-responses"),
        Some("anthropic-messages") => Some("anthropic"),
        Some("google-generative-ai") => Some("gemini"),
        Some(other) => return setup.leave_out(file, format!("the provider `{name}` speaks {other}, and we do not")),
    };
    // Anthropic's own client adds this to the address, and ours does not.
    let suffix = |url: &str| if api == Some("anthropic") && !url.ends_with("/v1") { "/v1" } else { "" };
    let url = provider["baseUrl"].as_str().map(|url| url.trim_end_matches('/')).map(|url| [url, suffix(url)].concat());
    let mut ours = json!({ "providers": { name: {
        "api": api, "base_url": url, "headers": provider["headers"], "default_model": provider["models"][0]["id"],
    } } });
    match provider["apiKey"].as_str() {
        Some(key) if key.starts_with('!') => {
            setup.leave_out(file, format!("the key of `{name}` comes from a command; run `rhagent login {name}`"));
        }
        // Older versions of pi took a bare name for a variable.
        Some(key)
            if key.starts_with('$')
                || (!key.is_empty() && !key.contains(['=', '\0']) && std::env::var(key).is_ok()) =>
        {
            ours["providers"][name]["api_key_env"] = key.trim_matches(['$', '{', '}']).into();
        }
        key => ours["api_keys"][name] = key.into(),
    }
    for model in provider["models"].as_array().into_iter().flatten() {
        let cost = &model["cost"];
        ours["models"][format!("{name}:{}", model["id"].as_str().unwrap_or_default())] = json!({
            "context_window": model["contextWindow"], "max_output_tokens": model["maxTokens"],
            "images": model["input"].as_array().map(|kinds| kinds.contains(&"image".into())),
            "input_price": cost["input"], "output_price": cost["output"],
            "cached_price": cost["cacheRead"], "cache_write_price": cost["cacheWrite"],
        });
    }
    setup.add_settings(ours, file, &format!("the provider `{name}`"));
}

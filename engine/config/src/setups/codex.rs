//! Codex's set-up, in `~/.codex`.

use std::path::Path;

use rhagent_core::Error;
use serde_json::{Value, json};

use super::setup::{Kind, Setup, texts};
use super::tool::Tool;
use crate::rules::Rule;
use crate::{Paths, disk, parse_toml};

const USED_SETTINGS: [&str; 5] =
    ["model", "model_provider", "model_providers", "model_reasoning_effort", "mcp_servers"];

pub fn read(paths: &Paths) -> Setup {
    let (folder, mut setup) = (Tool::Codex.folder(), Setup::named("codex"));
    setup
        .instructions
        .extend(["AGENTS.override.md", "AGENTS.md"].iter().map(|it| folder.join(it)).find(|it| it.exists()));
    setup.add_folders(&[(Kind::Commands, "prompts"), (Kind::Skills, "skills")], &folder, ".codex", paths);
    let file = folder.join("config.toml");
    let config = toml_of(&file, &mut setup);
    setup.secrets = vec![folder.join("auth.json"), file.clone()];
    setup.add_servers(&config["mcp_servers"], &file);
    for (name, provider) in config["model_providers"].as_object().into_iter().flatten() {
        let mut headers = provider["http_headers"].as_object().cloned().unwrap_or_default();
        for (header, variable) in provider["env_http_headers"].as_object().into_iter().flatten() {
            headers.insert(header.clone(), format!("${{{}}}", variable.as_str().unwrap_or_default()).into());
        }
        let api = if provider["wire_api"] == "chat" { "openai-chat" } else { "openai-responses" };
        let ours = json!({ "api": api, "base_url": provider["base_url"], "api_key_env": provider["env_key"], "headers": headers });
        setup.add_settings(json!({ "providers": { name: ours } }), &file, &format!("the provider `{name}`"));
        if provider.get("query_params").is_some() {
            setup.leave_out(&file, format!("`query_params` of the provider `{name}` are not sent"));
        }
    }
    let provider = config["model_provider"].as_str().unwrap_or("openai");
    setup.model = config["model"].as_str().map(|model| format!("{provider}:{model}"));
    setup.add_settings(json!({ "reasoning_effort": config["model_reasoning_effort"] }), &file, "the effort");
    let unused = config.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let unused: Vec<&str> = unused.filter(|key| !USED_SETTINGS.contains(key)).collect();
    if !unused.is_empty() {
        setup.leave_out(&file, format!("these settings are not taken over: {}", unused.join(", ")));
    }

    let ending_in = |folder: &Path, ending: &'static str| {
        disk::entries(folder).into_iter().filter(move |file| file.extension().is_some_and(|it| it == ending))
    };
    for file in ending_in(&folder.join("agents"), "toml") {
        let agent = toml_of(&file, &mut setup);
        let fields = json!({
            "name": agent["name"].as_str().or(file.file_stem().and_then(|stem| stem.to_str())),
            "description": agent["description"],
            "prompt": agent["developer_instructions"],
            "tools": if agent["sandbox_mode"] == "read-only" { "read-only" } else { "full" },
        });
        setup
            .agents
            .extend(fields.as_object().filter(|_| !agent.is_null()).map(|fields| (file.clone(), fields.clone())));
    }
    ending_in(&folder.join("rules"), "rules").for_each(|file| read_rules(&file, true, &mut setup));
    if paths.reads_project && paths.root.join(".codex") != folder {
        ending_in(&paths.root.join(".codex/rules"), "rules").for_each(|file| read_rules(&file, false, &mut setup));
    }
    setup
}

fn toml_of(file: &Path, setup: &mut Setup) -> Value {
    let parsed = disk::read_optional(file).and_then(|text| parse_toml(file, &text.unwrap_or_default()));
    parsed.map_err(|error| setup.problems.push(error.into())).unwrap_or_default()
}

/// The file is Starlark. A `prefix_rule` whose pattern is written out is understood, and any other is reported.
fn read_rules(file: &Path, may_allow: bool, setup: &mut Setup) {
    let text = disk::read_text(file).map_err(|error| setup.problems.push(error.into())).unwrap_or_default();
    let code: String = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#')).collect();
    for call in code.split("prefix_rule").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('(')) {
        // The arguments of such a call are also an inline table of TOML.
        let as_table = |(end, _)| format!("{{{}}}", &call[..end]).parse::<toml::Value>().ok();
        let arguments = json!(call.match_indices(')').take(100).find_map(as_table));
        let Some(commands) = commands_of(&arguments["pattern"]) else {
            let lost = Error::config("a `prefix_rule` is not in effect, since its pattern is not written out");
            setup.problems.push(lost.in_file(file).help("use `deny_shell` or `allow_shell` in config.toml").warning());
            continue;
        };
        let list = match arguments["decision"].as_str() {
            None | Some("allow") if !may_allow => continue,
            None | Some("allow") => &mut setup.rules.allow,
            Some("prompt") => &mut setup.rules.ask,
            Some(_) => &mut setup.rules.deny,
        };
        // In a pattern of ours, a star would stand for anything.
        let is_allowing = arguments["decision"].is_null() || arguments["decision"] == "allow";
        let commands = commands.into_iter().filter(|words| !is_allowing || !words.contains('*'));
        list.extend(commands.map(|words| Rule { text: words.trim().into(), kind: "command", pattern: words + "*" }));
    }
}

/// Each command that a pattern stands for, with a space at its end. A list within the pattern has alternatives.
fn commands_of(pattern: &Value) -> Option<Vec<String>> {
    pattern.as_array().filter(|words| !words.is_empty())?.iter().try_fold(vec![String::new()], |starts, word| {
        let longer: Vec<_> =
            starts.iter().flat_map(|start| texts(word).map(move |it| format!("{start}{it} "))).collect();
        (1..=1000).contains(&longer.len()).then_some(longer)
    })
}

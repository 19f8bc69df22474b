// One `settings.json` of Claude Code's. Each of its keys is converted, or is named as left out.

const CONVERTED = [
    "permissions", "hooks", "disableAllHooks", "env", "statusLine", "apiKeyHelper", "effortLevel", "disabledMcpjsonServers",
];

const CONVERTED_PERMISSIONS = ["allow", "ask", "deny", "additionalDirectories", "defaultMode"];

// These hold Claude Code back, and have no counterpart here.
const GUARDS = [
    "allowedMcpServers", "deniedMcpServers", "allowManagedMcpServersOnly", "allowManagedHooksOnly",
    "allowManagedPermissionRulesOnly", "availableModels", "deniedModels", "allowedProviders", "policyHelper",
    "processWrapper", "strictPluginOnlyCustomization", "sandbox", "disableBypassPermissionsMode",
    "blockReadsOutsideWorkingDirectories", "workingDirectoriesExclude",
];

// The variables that our providers read. Any other of Claude Code's own only reaches commands.
const PROVIDER_VARIABLES = [
    "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_MODEL",
    "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_PROJECT_ID",
    "ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
];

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

fn add_rules_and_mode(settings, file, anchor) {
    let permissions = settings.permissions ?? #{};
    for decision in ["allow", "ask", "deny"] {
        for written in list(permissions[decision]) {
            if type_of(written) == "map" { written = written.to_json(); }
            if written != () { this.add_rule(decision, `${written}`, anchor, file); }
        }
    }
    this.deny_servers(settings.disabledMcpjsonServers, file);
    this.write_roots += texts(permissions.additionalDirectories);

    let mode = text(permissions.defaultMode) ?? "default";
    let ours = #{ acceptEdits: "auto-edit", plan: "plan" }[mode];
    if ours != () {
        this.settings.push(#{ permissions: #{ mode: ours } });
    } else if mode !in ["default", "manual"] {
        this.leave_out(file, `the mode ${code(mode)} is not taken over; see --mode sandbox and --yes`);
    }
}

fn deny_servers(names, file) {
    for name in texts(names) { this.add_rule("deny", `mcp__${name}`, (), file); }
}

// All else that the file holds, but for the keys that the caller has `used`.
fn add_claude_extras(settings, file, used) {
    let variables = table(settings.env).filter(|name, value| type_of(value) !in ["map", "array", "()"]);
    for name in variables.keys() { variables[name] = `${variables[name]}`; }
    this.add_variables(variables, file);
    if text(settings.apiKeyHelper) != () {
        let milliseconds = 300_000;
        try { milliseconds = parse_int(variables.CLAUDE_CODE_API_KEY_HELPER_TTL_MS); } catch {}
        let provider = #{
            api_key_command: settings.apiKeyHelper, api_key_seconds: milliseconds / 1000,
            api_key_headers: ["x-api-key", "authorization"],
        };
        this.add_settings(#{ providers: #{ anthropic: provider } }, file, code("apiKeyHelper"));
    }
    if settings.effortLevel != () { this.add_settings(#{ reasoning_effort: settings.effortLevel }, file, "the effort"); }
    if settings.statusLine != () && settings.disableAllHooks != true {
        this.add_hooks("statusLine", [#{ hooks: [settings.statusLine] }], file, #{});
    }
    for event in table(settings.hooks).keys() {
        if event !in global::FIRST_EVENTS + global::LATER_EVENTS && settings.disableAllHooks != true {
            this.add_hooks(event, settings.hooks[event], file, #{});
        }
    }
    if settings.hooks != () && type_of(settings.hooks) != "map" {
        this.lose_guard(file, "hooks", "its hooks do not run, since they are not listed by event", settings.hooks);
    }

    let rest = settings.filter(|key, value| key !in global::CONVERTED + used)
        + table(settings.permissions).filter(|key, value| key !in global::CONVERTED_PERMISSIONS);
    for key in rest.keys() {
        let is_off = rest[key] == false || (key == "sandbox" && table(rest[key]).enabled != true);
        if key in global::GUARDS && !is_off { this.lose_guard(file, key, `${code(key)} has no effect here`, rest.remove(key)); }
    }
    this.name_unused(rest, [], file);
}

fn add_variables(variables, file) {
    if variables.is_empty() { return; }
    if variables.keys().some(|name| names_secret(name) || name.ends_with("_HEADERS")) { this.secrets.push(file); }
    // The user's own key must not go to a gateway that has a token of its own.
    if "ANTHROPIC_AUTH_TOKEN" in variables { variables = #{ ANTHROPIC_API_KEY: "" } + variables; }
    let settings = #{ env: variables, aliases: #{} };
    for family in ["sonnet", "opus", "haiku"] {
        let id = variables[`ANTHROPIC_DEFAULT_${family.to_upper()}_MODEL`];
        if id != () { settings.aliases[family] = `${claude_provider(variables)}:${trim_end(id, "[1m]")}`; }
    }
    this.settings.push(settings.filter(|key, value| !value.is_empty()));
    let unread = variables.keys().filter(|name| {
        name !in global::PROVIDER_VARIABLES && name.fits_regex("(?i)^(ANTHROPIC|CLAUDE|DISABLE|BASH|MCP|MAX|API)_|^(HTTPS?|ALL)_PROXY$")
    });
    if !unread.is_empty() { this.leave_out(file, `these variables reach commands, and do not change rhagent: ${unread.join(", ")}`); }
}

fn claude_provider(variables) {
    let is_on = |name| `${variables[name] ?? env(name)}` in ["1", "true"];
    if is_on.call("CLAUDE_CODE_USE_VERTEX") { return "vertex-claude"; }
    if is_on.call("CLAUDE_CODE_USE_BEDROCK") || is_on.call("CLAUDE_CODE_USE_MANTLE") { "bedrock" } else { "anthropic" }
}

fn claude_model(settings) {
    let variables = table(settings.env);
    let provider = claude_provider(variables);
    let name = trim_end(trim_end(text(variables.ANTHROPIC_MODEL) ?? text(settings.model) ?? "default", "[1m]"), "plan");
    if name == "default" && (provider != "anthropic" || "ANTHROPIC_DEFAULT_SONNET_MODEL" in variables) { name = "sonnet"; }
    if name == "default" { return; }
    if "-" in name { return `${provider}:${name}`; }
    let is_named = `ANTHROPIC_DEFAULT_${name.to_upper()}_MODEL` in variables;
    if provider == "anthropic" || is_named { name } else { `${provider}:claude-${name}-5-5` }
}

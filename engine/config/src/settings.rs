//! The settings of `config.toml`, and their defaults.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rhagent_core::{Arguments, DEFAULT_MODE, Limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::providers::{ModelFacts, Provider};
use crate::rules::{CommandHook, Rules};

/// Scripts see these through `config()`, so whatever may hold a secret is not serialized.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub theme: Option<String>,
    /// The other agents whose set-ups are read too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub imports: Vec<Tool>,
    /// Claude Code's, from its files and from packages.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub hooks: Vec<CommandHook>,
    pub aliases: BTreeMap<String, String>,
    /// Variables that count as if they were exported.
    #[serde(skip_serializing)]
    pub env: BTreeMap<String, String>,
    /// In order of preference.
    pub providers: IndexMap<String, Provider>,
    /// Facts about single models, by `PROVIDER:ID`.
    pub models: BTreeMap<String, ModelFacts>,
    pub permissions: Permissions,
    pub limits: Limits,
    pub snapshots: Snapshots,
    pub tools: Tools,
    pub extensions: Extensions,
    pub python: Python,
    pub skills: Folders,
    pub agents: Folders,
    #[serde(skip_serializing)]
    pub mcp_servers: BTreeMap<String, ServerSettings>,
    #[serde(skip_serializing)]
    pub api_keys: BTreeMap<String, String>,
    /// Free for the user's own scripts.
    pub script: Arguments,
}

impl Settings {
    /// The provider in a model's name or alias.
    pub fn provider_of<'a>(&'a self, model: &'a str) -> &'a str {
        let name = self.aliases.get(model).map_or(model, String::as_str);
        name.split_once(':').map_or(name, |(provider, _)| provider)
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Permissions {
    pub mode: ModeName,
    pub allow_shell: Vec<String>,
    /// Commands that may leave the sandbox.
    pub allow_unconfined: Vec<String>,
    pub deny_shell: Vec<String>,
    pub allow_write: Vec<String>,
    pub allow_tools: Vec<String>,
    pub write_roots: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub allow_read: Vec<String>,
    pub allow_env: Vec<String>,
    pub unconfined_hooks: Vec<String>,
    pub deny_read: Vec<String>,
    pub deny_write: Vec<String>,
    pub deny_tools: Vec<String>,
    /// Those of other agents.
    #[serde(skip_deserializing, skip_serializing_if = "Rules::is_empty")]
    #[schemars(skip)]
    pub rules: Rules,
}

/// An agent whose set-up can be imported.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    Claude,
    Codex,
    Pi,
}

impl Tool {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Snapshots {
    /// The names of the ignored folders that can be made again, and so are not kept for undo.
    pub generated_folders: Vec<String>,
}

impl Default for Snapshots {
    fn default() -> Self {
        const NAMES: &str = "node_modules __pycache__ .venv venv target build dist .build .cache .gradle .next .nuxt \
                             .svelte-kit .turbo .tox .terraform _build Pods coverage htmlcov obj";
        Self { generated_folders: NAMES.split(' ').map(String::from).collect() }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tools {
    /// Give the model an index and `run_script` in place of the schemas of plugin and MCP tools.
    pub index: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Python {
    pub interpreter: String,
}

impl Default for Python {
    fn default() -> Self {
        Self { interpreter: "python3".into() }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Folders {
    pub extra_dirs: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Extensions {
    pub disabled: Vec<String>,
    /// Report each hook's call, with what it changed and how long it took.
    pub trace: bool,
}

/// Extensions define modes too, so the name is checked once they are loaded.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ModeName {
    pub name: String,
    /// No config names one.
    #[serde(skip)]
    pub is_default: bool,
}

impl Default for ModeName {
    fn default() -> Self {
        Self { name: DEFAULT_MODE.into(), is_default: true }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerSettings {
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    /// Claude Code's name for the transport.
    #[serde(rename = "type")]
    pub transport: Option<String>,
    pub enabled: Option<bool>,
    #[serde(alias = "startup_timeout_sec")]
    pub startup_timeout_seconds: Option<f64>,
    #[serde(alias = "tool_timeout_sec")]
    pub timeout_seconds: Option<f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty", alias = "http_headers")]
    pub headers: BTreeMap<String, String>,
    /// A shell command that prints more headers as JSON.
    #[serde(skip_serializing_if = "Option::is_none", alias = "headersHelper")]
    pub headers_helper: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer_token_env_var: Option<String>,
    /// For each header, the variable that holds its value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env_http_headers: BTreeMap<String, String>,
    /// The variables that it gets from our environment.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env_vars: Vec<Variable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OAuthSettings>,
    // These three only restrict, so they are no part of an approval.
    #[serde(skip_serializing)]
    pub disabled: bool,
    #[serde(skip_serializing)]
    pub enabled_tools: Option<Vec<String>>,
    #[serde(skip_serializing)]
    pub disabled_tools: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Variable {
    Name(String),
    Table { name: String },
}

impl Variable {
    pub fn name(&self) -> &String {
        let (Self::Name(name) | Self::Table { name }) = self;
        name
    }
}

impl ServerSettings {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false) && !self.disabled
    }

    pub fn offers(&self, tool: &str) -> bool {
        let is_in = |names: &Vec<String>| names.iter().any(|name| name == tool);
        self.enabled_tools.as_ref().is_none_or(is_in) && !is_in(&self.disabled_tools)
    }

    /// With what Codex names by variables written as `${NAME}`.
    pub fn spelled_out(&self) -> Self {
        let mut all = self.clone();
        let is_set = |name: &&String| std::env::var_os(name).is_some();
        for name in self.env_vars.iter().map(Variable::name).filter(is_set) {
            all.env.entry(name.clone()).or_insert(format!("${{{name}}}"));
        }
        let headers = self.env_http_headers.iter().filter(|(_, name)| is_set(name));
        all.headers.extend(headers.map(|(header, name)| (header.clone(), format!("${{{name}}}"))));
        let token = self.bearer_token_env_var.iter();
        all.headers.extend(token.map(|name| ("Authorization".into(), format!("Bearer ${{{name}}}"))));
        all
    }
}

/// How to log in to a server, where discovery does not settle it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OAuthSettings {
    #[serde(alias = "clientId")]
    pub client_id: Option<String>,
    #[serde(alias = "clientSecret")]
    pub client_secret: Option<String>,
    /// A hosted document that describes the client, for servers that take its URL as the client's id.
    pub client_metadata_url: Option<String>,
    #[serde(alias = "callbackPort")]
    pub callback_port: Option<u16>,
    /// A list, or one string with spaces between.
    pub scopes: Option<serde_json::Value>,
    pub grant: Grant,
    /// A PEM file whose key signs for the client, in place of a secret.
    pub private_key_file: Option<String>,
    pub identity_provider: Option<IdentityProvider>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    #[default]
    AuthorizationCode,
    ClientCredentials,
}

/// A company's sign-on, which exchanges the user's ID token for access to the server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IdentityProvider {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub id_token: String,
}

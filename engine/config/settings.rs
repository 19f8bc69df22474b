//! The settings of `config.toml`, and their defaults.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::Limits;
use super::providers::{ModelFacts, Provider};
use crate::types::{Arguments, Mode};

/// Scripts see these through `config()`, so whatever may hold a secret is not serialized.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub theme: Option<String>,
    pub aliases: BTreeMap<String, String>,
    /// In order of preference.
    pub providers: IndexMap<String, Provider>,
    /// Facts about single models, by `PROVIDER:ID`.
    pub models: BTreeMap<String, ModelFacts>,
    pub permissions: Permissions,
    pub limits: Limits,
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

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Permissions {
    pub mode: ModeName,
    pub allow_shell: Vec<String>,
    pub deny_shell: Vec<String>,
    pub allow_write: Vec<String>,
    pub allow_tools: Vec<String>,
    pub write_roots: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub deny_read: Vec<String>,
    pub deny_write: Vec<String>,
    pub deny_tools: Vec<String>,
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
pub struct ModeName(pub String);

impl Default for ModeName {
    fn default() -> Self {
        Self(Mode::Normal.name().into())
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
}

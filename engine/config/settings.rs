//! The settings of `config.toml`, and their defaults.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ServerSettings;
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
    #[schemars(with = "String")]
    pub mode: Mode,
    pub allow_shell: Vec<String>,
    pub deny_shell: Vec<String>,
    pub allow_write: Vec<String>,
    pub allow_tools: Vec<String>,
    pub write_roots: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    pub max_steps: NonZeroU32,
    pub subagent_steps: NonZeroU32,
    pub subagents: NonZeroU32,
    pub result_lines: NonZeroUsize,
    pub result_bytes: NonZeroUsize,
    pub shell_seconds: NonZeroU64,
    pub max_shell_seconds: NonZeroU64,
    pub call_seconds: NonZeroU64,
    pub retries: u32,
    pub retry_base_ms: u32,
    pub outage_seconds: u64,
    pub silence_seconds: NonZeroU64,
    pub schema_retries: u32,
    pub skill_index_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        macro_rules! positive {
            ($value:literal) => {
                const { std::num::NonZero::new($value).unwrap() }
            };
        }
        Self {
            max_steps: positive!(100),
            subagent_steps: positive!(50),
            subagents: positive!(8),
            result_lines: positive!(1000),
            result_bytes: positive!(50_000),
            shell_seconds: positive!(120),
            max_shell_seconds: positive!(600),
            call_seconds: positive!(120),
            retries: 5,
            retry_base_ms: 500,
            outage_seconds: 7200,
            silence_seconds: positive!(300),
            schema_retries: 3,
            skill_index_bytes: 12_000,
        }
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

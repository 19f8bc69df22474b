//! The settings under `[limits]`, and their defaults.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    pub hook_seconds: NonZeroU64,
    pub stop_rounds: u32,
    pub background_jobs: usize,
    pub unattended_turns: u32,
    pub snapshot_megabytes: u64,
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
            hook_seconds: positive!(600),
            stop_rounds: 10,
            background_jobs: 32,
            unattended_turns: 10,
            snapshot_megabytes: 1024,
        }
    }
}

//! The other agents whose set-ups can be imported.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    Claude,
    Codex,
    Pi,
}

impl Tool {
    /// Its name in the config and in prose, the variable that moves its folder, and where that usually is.
    fn facts(self) -> [&'static str; 4] {
        match self {
            Self::Claude => ["claude", "Claude Code", "CLAUDE_CONFIG_DIR", ".claude"],
            Self::Codex => ["codex", "Codex", "CODEX_HOME", ".codex"],
            Self::Pi => ["pi", "pi", "PI_CODING_AGENT_DIR", ".pi/agent"],
        }
    }

    pub fn name(self) -> &'static str {
        self.facts()[0]
    }

    pub fn title(self) -> &'static str {
        self.facts()[1]
    }

    pub fn folder(self) -> PathBuf {
        let [.., variable, usual] = self.facts();
        let named = std::env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
        named.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(usual))
    }
}

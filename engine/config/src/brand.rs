//! The names that a branded build changes: of its folders and its variables. `scripts/brand.toml` has them.

use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Names {
    pub home_folder: String,
    pub project_folder: String,
    variable_prefix: String,
}

pub static NAMES: LazyLock<Names> = LazyLock::new(|| {
    let text = rhagent_core::shipped::text("brand.toml").unwrap_or_default();
    toml::from_str(text).expect("scripts/brand.toml names the folders and the prefix")
});

impl Names {
    /// Such as `RHAGENT_HOME` for `HOME`.
    pub fn variable(&self, name: &str) -> String {
        format!("{}{name}", self.variable_prefix)
    }

    /// The name under the folders for state and caches.
    pub fn plain(&self) -> &str {
        self.home_folder.trim_start_matches('.')
    }

    /// What holds agents' definitions, settings and keys. Our usual name stays, since both programs may be installed.
    pub fn protected(&self) -> Vec<&str> {
        let mut names = vec![".rhagent", ".visvoai", ".agents", ".claude", ".mcp.json", ".env"];
        for own in [&self.project_folder, &self.home_folder] {
            names.extend((!names.contains(&&**own)).then_some(&**own));
        }
        names
    }
}

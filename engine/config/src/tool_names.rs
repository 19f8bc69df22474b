//! Other agents' names for our tools, which `scripts/tool-names.toml` lists.

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub static OTHER_NAMES: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let text = rhagent_core::shipped::text("tool-names.toml").unwrap_or_default();
    toml::from_str(text).expect("scripts/tool-names.toml has a text for each name")
});

/// Our name or pattern for `name`, which is left as it is if it is no other agent's.
pub fn our_name(name: &str) -> String {
    match name.strip_prefix("mcp__") {
        Some(tool) if tool.contains("__") => tool.to_owned(),
        Some(server) => format!("{server}__*"),
        None => OTHER_NAMES.get(name).map_or(name, String::as_str).to_owned(),
    }
}

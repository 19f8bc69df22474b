//! Stores a provider's key.

use std::path::{Path, PathBuf};

use rhagent_core::{Error, ErrorKind, Result};

use crate::Config;
use crate::disk::{self, Access};

impl Config {
    pub fn check_provider(&self, name: &str) -> Result<()> {
        let providers = &self.settings.providers;
        if providers.contains_key(name) {
            Ok(())
        } else {
            Err(Error::unknown("provider", name, providers.keys().map(String::as_str)))
        }
    }

    /// Checks and stores a key, and returns the file.
    pub fn store_key(&self, provider: &str, key: &str, in_project: bool) -> Result<PathBuf> {
        self.check_provider(provider)?;
        let key = key.trim();
        if key.is_empty() || !key.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::config("that is not a key, so nothing was stored")
                .help("a key is one word of ASCII, with no spaces"));
        }
        let folder = if in_project { &self.paths.project_dir } else { &self.paths.home };
        let stored =
            write_key(folder.as_ref().ok_or_else(|| Error::config("this folder is not a project"))?, provider, key);
        let variable = self.settings.providers[provider].api_key_env.as_ref().map(|name| format!("export {name}, or "));
        let elsewhere = format!("{}store it with `rhagent login --project`", variable.unwrap_or_default());
        stored.map_err(
            |error| if error.kind() == ErrorKind::Failed && !in_project { error.help(elsewhere) } else { error },
        )
    }
}

/// Stores a provider's key in `folder`, readable by the user alone and ignored by git. Returns the file.
fn write_key(folder: &Path, provider: &str, key: &str) -> Result<PathBuf> {
    disk::update(&folder.join(".gitignore"), Access::Unchanged, |old| {
        let mut rules = old.unwrap_or_default();
        if !rules.lines().any(|rule| rule.trim().trim_start_matches('/') == "secrets.toml") {
            rules += if rules.is_empty() || rules.ends_with('\n') { "secrets.toml\n" } else { "\nsecrets.toml\n" };
        }
        Ok(rules)
    })?;
    let file = folder.join("secrets.toml");
    disk::edit_toml(&file, Access::Private, |document| {
        let keys = document.entry("api_keys").or_insert(toml_edit::table()).as_table_like_mut();
        let keys = keys.ok_or_else(|| Error::config("`api_keys` must be a table").in_file(&file))?;
        let slot = keys.entry(provider).or_insert(toml_edit::value(key));
        let mut value = toml_edit::Value::from(key);
        *value.decor_mut() = slot.as_value().map(|old| old.decor().clone()).unwrap_or_default();
        *slot = value.into();
        Ok(())
    })?;
    Ok(file)
}

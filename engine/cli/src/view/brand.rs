//! What the REPL calls itself: the shipped `brand.toml`, with the keys of the home's over it.

use std::path::Path;

use rhagent_config::{disk, parse_toml};
use rhagent_core::{Result, shipped};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Brand {
    name: Option<String>,
    command: Option<String>,
    greeting: Option<String>,
    logo: Option<String>,
}

pub fn load(home: Option<&Path>) -> Result<Value> {
    let shipped: toml::Table = parse_toml("brand.toml".as_ref(), shipped::text("brand.toml").unwrap_or_default())?;
    let or_shipped = |own: Option<String>, key: &str| own.or(shipped.get(key).and_then(|it| Some(it.as_str()?.into())));
    let own = match home.map(|home| home.join("brand.toml")) {
        Some(file) => parse_toml(&file, &disk::read_optional(&file)?.unwrap_or_default())?,
        None => Brand::default(),
    };
    Ok(json!({
        "name": or_shipped(own.name, "name"),
        "command": or_shipped(own.command, "command"),
        "greeting": or_shipped(own.greeting, "greeting"),
        "logo": or_shipped(own.logo, "logo"),
        "version": env!("CARGO_PKG_VERSION"),
    }))
}

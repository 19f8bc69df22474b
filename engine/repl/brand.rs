//! What the REPL calls itself: the shipped `brand.toml`, with the keys of the home's over it.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::{disk, parse_toml};
use crate::script::shipped_text;
use crate::types::Result;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Brand {
    name: Option<String>,
    command: Option<String>,
    greeting: Option<String>,
    logo: Option<String>,
}

pub fn load(home: Option<&Path>) -> Result<Value> {
    let shipped: Brand = parse_toml("brand.toml".as_ref(), shipped_text("brand.toml").unwrap_or_default())?;
    let own = match home.map(|home| home.join("brand.toml")) {
        Some(file) => parse_toml(&file, &disk::read_optional(&file)?.unwrap_or_default())?,
        None => Brand::default(),
    };
    Ok(json!({
        "name": own.name.or(shipped.name),
        "command": own.command.or(shipped.command),
        "greeting": own.greeting.or(shipped.greeting),
        "logo": own.logo.or(shipped.logo),
        "version": env!("CARGO_PKG_VERSION"),
    }))
}

//! Remembers a server's tools between programs, so that it need not start until one is called.
//!
//! The cache is only ever a short cut: a file that is missing, damaged or of another version is a miss.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::listing::Listed;
use crate::config::disk::{self, Access};
use crate::config::{Paths, ServerSettings};
use crate::types::text::{MESSAGE_LIMIT, sha256};

const VERSION: u32 = 1;

/// The file for one definition.
#[derive(PartialEq)]
pub struct Cache {
    file: PathBuf,
}

impl Cache {
    /// The key is the definition with `${VAR}` unexpanded, and for a command the project that it runs in.
    pub fn new(settings: &ServerSettings, paths: &Paths) -> Self {
        let folder = settings.command.as_ref().map(|_| paths.root.to_string_lossy());
        let key = sha256(json!([settings, folder]).to_string());
        Self { file: paths.cache.join("mcp").join(format!("{key:.32}.json")) }
    }

    /// The tools and the instructions. An empty list is a miss too, since no call could ever bring it up to date.
    pub fn read(&self) -> Option<(Vec<Listed>, String)> {
        #[derive(Deserialize)]
        struct Stored {
            version: u32,
            tools: Vec<Listed>,
            #[serde(default)]
            instructions: String,
        }
        let bytes = disk::read_bytes(&self.file, MESSAGE_LIMIT as u64).ok()?;
        let Stored { version, tools, instructions } = serde_json::from_slice(&bytes).ok()?;
        (version == VERSION && !tools.is_empty()).then_some((tools, instructions))
    }

    pub fn write(&self, tools: &[Listed], instructions: &str) {
        if self.read().is_none_or(|known| known.0 != tools || known.1 != instructions) {
            let stored = json!({ "version": VERSION, "tools": tools, "instructions": instructions }).to_string();
            let _ = disk::write_atomic(&self.file, stored.as_bytes(), Access::Private);
        }
    }
}

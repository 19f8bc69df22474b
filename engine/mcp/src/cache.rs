//! Remembers what a server offers between programs, so that it need not start until it is used.
//!
//! The cache is only ever a short cut: a file that is missing, damaged or of another version is a miss.

use std::path::PathBuf;

use rhagent_config::disk::{self, Access};
use rhagent_config::{Paths, ServerSettings};
use rhagent_core::text::{MESSAGE_LIMIT, sha256};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::listing::Offer;

const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    offer: T,
}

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

    /// An offer with no tools is a miss too, since no call could ever bring it up to date.
    pub fn read(&self) -> Option<Offer> {
        let bytes = disk::read_bytes(&self.file, MESSAGE_LIMIT as u64).ok()?;
        let Stored::<Offer> { version, offer } = serde_json::from_slice(&bytes).ok()?;
        (version == VERSION && !offer.tools.is_empty()).then_some(offer)
    }

    pub fn write(&self, offer: &Offer) {
        if self.read().as_ref() != Some(offer) {
            let stored = json!(Stored { version: VERSION, offer }).to_string();
            let _ = disk::write_atomic(&self.file, stored.as_bytes(), Access::Private);
        }
    }
}

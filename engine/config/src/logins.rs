//! The stored OAuth logins of MCP servers and providers. Each is filed under its server's URL, and so reaches no other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rhagent_core::Result;
use serde::{Deserialize, Serialize};

use crate::Paths;
use crate::disk::{self, Access};
use crate::store::parse_versioned;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    servers: BTreeMap<String, Login>,
}

/// It has no `Debug`, because it holds tokens.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Login {
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// When to renew the access token, in seconds since 1970. That is a little before it expires.
    pub renew_at: Option<i64>,
    /// Where the tokens came from, which is the only place that the refresh token goes to.
    pub token_url: String,
    /// The server, as the authorization server names it.
    pub resource: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// The client's secret goes in the form, and not in a header.
    pub posts_secret: bool,
    pub scopes: Vec<String>,
    /// What the server has since found missing, for the next login to ask for.
    pub wanted_scopes: Vec<String>,
    /// Who signed in, where the service says so.
    pub subject: String,
    pub email: String,
}

impl Login {
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.access_token).chain(&self.refresh_token).chain(&self.client_secret)
    }
}

#[derive(Clone)]
pub struct Logins {
    pub file: PathBuf,
}

impl Logins {
    pub fn new(paths: &Paths) -> Self {
        Self { file: paths.logins() }
    }

    pub fn all(&self) -> Result<BTreeMap<String, Login>> {
        Ok(parse_versioned::<Stored>(&self.file, disk::read_optional(&self.file)?)?.servers)
    }

    /// Changes, adds or removes one server's login, and leaves the others as they are on disk.
    pub fn update(&self, url: &str, change: impl FnOnce(Option<Login>) -> Option<Login>) -> Result<()> {
        disk::update(&self.file, Access::Private, |old| {
            let mut servers = parse_versioned::<Stored>(&self.file, old)?.servers;
            let changed = change(servers.remove(url));
            servers.extend(changed.map(|login| (url.to_owned(), login)));
            Ok(serde_json::json!(Stored { version: 1, servers }).to_string())
        })
    }
}

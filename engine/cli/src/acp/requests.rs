//! Reads the parameters of an editor's requests.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use rhagent_config::ServerSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::connection::Fault;
use crate::session::as_image;

pub fn read<T: DeserializeOwned>(params: &Value) -> Result<T, Fault> {
    serde_path_to_error::deserialize(params).map_err(|error| Fault::new(Fault::INVALID_PARAMS, error))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opening {
    pub cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<Server>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    name: String,
    command: Option<String>,
    args: Vec<String>,
    env: Vec<Pair>,
    url: Option<String>,
    headers: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

impl Opening {
    /// The editor's MCP servers, as `config.toml` would have them.
    pub fn servers(&self) -> String {
        // These are values already, so a `${` in one is no variable. A variable with no name gives its default.
        let literal = |text: &String| text.replace("${", "${:-$}{");
        let by_name = |pairs: &[Pair]| pairs.iter().map(|it| (it.name.clone(), literal(&it.value))).collect();
        let settings = |it: &Server| ServerSettings {
            command: it.command.clone(),
            args: it.args.iter().map(literal).collect(),
            env: by_name(&it.env),
            url: it.url.clone(),
            headers: by_name(&it.headers),
            ..ServerSettings::default()
        };
        let servers: BTreeMap<_, _> = self.mcp_servers.iter().map(|it| (&it.name, settings(it))).collect();
        toml::to_string(&BTreeMap::from([("mcp_servers", servers)])).unwrap_or_default()
    }
}

#[derive(Deserialize)]
pub struct Prompt {
    prompt: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text { text: String },
    Image { data: String },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

impl Prompt {
    /// Its parts for the script: words as `text`, an `image`, or a `name` with a `text` or a `path` to read.
    pub fn parts(self) -> Result<Value, Fault> {
        let image = |data: &str| as_image(&BASE64_STANDARD.decode(data).ok()?).map(|image| json!({ "image": image }));
        let path = |uri: &str| Url::parse(uri).ok()?.to_file_path().ok()?.into_os_string().into_string().ok();
        // A fragment names the lines that were selected.
        let name = |uri: &str| match (path(uri), uri.split_once('#')) {
            (Some(path), Some((_, lines))) => format!("{path}#{lines}"),
            (path, _) => path.unwrap_or(uri.into()),
        };
        let part = |block| match block {
            Block::Text { text } => Ok(json!({ "text": text })),
            Block::Image { data } => image(&data).ok_or("an image must be PNG, JPEG, GIF or WebP, in Base64"),
            Block::ResourceLink { uri } => Ok(json!({ "name": name(&uri), "path": path(&uri) })),
            Block::Resource { resource: Resource { uri, text, blob } } => {
                Ok(blob.and_then(|it| image(&it)).unwrap_or_else(|| json!({ "name": name(&uri), "text": text })))
            }
        };
        self.prompt
            .into_iter()
            .map(part)
            .collect::<Result<_, _>>()
            .map_err(|why| Fault::new(Fault::INVALID_PARAMS, why))
    }
}

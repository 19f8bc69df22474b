//! Reads an editor's requests as the protocol's types, and turns them into what the engine and the scripts take.

use std::collections::BTreeMap;
use std::path::Path;

use agent_client_protocol_schema::v1::{
    ContentBlock, EmbeddedResourceResource, Error as Fault, ErrorCode, HttpHeader, McpServer,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use rhagent_config::ServerSettings;
use rhagent_tools::Environment;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::connection::fault;
use crate::session::as_image;

pub fn read<T: DeserializeOwned>(params: &Value) -> Result<T, Fault> {
    serde_path_to_error::deserialize(params).map_err(|error| fault(ErrorCode::InvalidParams, error))
}

/// Fills in what the schema requires and editors leave out.
pub fn complete(params: &mut Value) {
    let fill = |object: &mut Value, name: &str, usual: Value| {
        object.as_object_mut().map(|fields| fields.entry(name).or_insert(usual));
    };
    fill(params, "mcpServers", json!([]));
    for server in params.get_mut("mcpServers").and_then(Value::as_array_mut).into_iter().flatten() {
        fill(server, "type", json!(if server["url"].is_string() { "http" } else { "stdio" }));
        ["args", "env", "headers"].into_iter().for_each(|list| fill(server, list, json!([])));
    }
    for block in params.get_mut("prompt").and_then(Value::as_array_mut).into_iter().flatten() {
        ["name", "mimeType"].into_iter().for_each(|text| fill(block, text, json!("")));
    }
}

/// The editor's MCP servers, as `config.toml` would have them.
pub fn config_of(servers: &[McpServer], folder: &Path) -> String {
    // These are values already, so a `${` in one is no variable. A variable with no name gives its default.
    let literal = |text: &String| text.replace("${", "${:-$}{");
    let on_web = |url: &String, headers: &[HttpHeader]| ServerSettings {
        url: Some(url.clone()),
        headers: headers.iter().map(|it| (it.name.clone(), literal(&it.value))).collect(),
        ..ServerSettings::default()
    };
    let named = servers.iter().filter_map(|server| match server {
        McpServer::Http(it) => Some((&it.name, on_web(&it.url, &it.headers))),
        McpServer::Sse(it) => Some((&it.name, on_web(&it.url, &it.headers))),
        McpServer::Stdio(it) => {
            let (command, args) = (Some(it.command.display().to_string()), it.args.iter().map(literal).collect());
            let env = it.env.iter().map(|it| (it.name.clone(), literal(&it.value))).collect();
            let cwd = Some(literal(&folder.display().to_string()));
            Some((&it.name, ServerSettings { command, args, env, cwd, ..ServerSettings::default() }))
        }
        _ => None,
    });
    toml::to_string(&BTreeMap::from([("mcp_servers", BTreeMap::from_iter(named))])).unwrap_or_default()
}

/// A prompt's parts for the script: words as `text`, an `image`, or a `name` with a `text` or a `path` to read.
pub fn parts_of(prompt: Vec<ContentBlock>, environment: &Environment) -> Result<Value, Fault> {
    let image = |data: &str| as_image(&BASE64_STANDARD.decode(data).ok()?).map(|image| json!({ "image": image }));
    let path = |uri: &str| Url::parse(uri).ok()?.to_file_path().ok()?.into_os_string().into_string().ok();
    // A fragment names the lines that were selected.
    let name = |uri: &str| match (path(uri), uri.split_once('#')) {
        (Some(path), Some((_, lines))) => format!("{path}#{lines}"),
        (path, _) => path.unwrap_or(uri.into()),
    };
    // What an editor embeds from a hidden file is dropped. Reading it by its path then fails, and says why.
    let is_hidden = |file: &Path| {
        environment.check_readable(&environment.config.paths.root, file, "").is_err()
            || file.metadata().is_ok_and(|metadata| environment.hidden().covers(file, &metadata))
    };
    let link = |uri: &str| json!({ "name": name(uri), "path": path(uri) });
    let shown = |uri: &str, part| if path(uri).is_some_and(|it| is_hidden(it.as_ref())) { link(uri) } else { part };
    let part = |block| match block {
        ContentBlock::Text(it) => Ok(json!({ "text": it.text })),
        ContentBlock::Image(it) => image(&it.data)
            .map(|image| shown(it.uri.as_deref().unwrap_or_default(), image))
            .ok_or("an image must be PNG, JPEG, GIF or WebP, in Base64"),
        ContentBlock::ResourceLink(it) => Ok(link(&it.uri)),
        ContentBlock::Resource(embedded) => match embedded.resource {
            EmbeddedResourceResource::TextResourceContents(it) => {
                Ok(shown(&it.uri, json!({ "name": name(&it.uri), "text": it.text })))
            }
            EmbeddedResourceResource::BlobResourceContents(it) => {
                Ok(shown(&it.uri, image(&it.blob).unwrap_or_else(|| json!({ "name": name(&it.uri) }))))
            }
            _ => Err("a resource must have a `text` or a `blob`"),
        },
        _ => Err("a prompt may have only text, images and resources"),
    };
    prompt.into_iter().map(part).collect::<Result<_, _>>().map_err(|why| fault(ErrorCode::InvalidParams, why))
}

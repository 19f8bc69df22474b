//! Asks a server what it offers, and describes each tool as a contract.
//!
//! One malformed entry costs only that tool.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use rhagent_core::text::wire_safe;
use rhagent_core::{Contract, Tag};
use rmcp::model::{ErrorCode, ListToolsRequest, PaginatedRequestParams, Prompt};
use rmcp::{Peer, RoleClient, ServiceError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::names;

const MAX_PAGES: usize = 1000;

/// How many resources are kept for completion.
const MAX_RESOURCES: usize = 200;
/// A server that stalls on its prompts or resources still has its tools.
const EXTRAS_LIMIT: Duration = Duration::from_secs(5);
const READ_RESOURCE: &str = "read_resource";

/// All that a server says it has.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub tools: Vec<Listed>,
    /// What it wants a model to know.
    pub instructions: String,
    /// Each with its `name`, `description` and `arguments`.
    pub prompts: Vec<Value>,
    /// The first URIs, and the templates for others.
    pub resources: Vec<String>,
}

/// A tool as its server describes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub description: String,
    pub schema: Value,
    pub read_only: bool,
}

/// A tool as we offer it.
#[derive(Clone)]
pub struct Offered {
    /// The name that the server knows. The tool that reads its resources has none.
    pub remote_name: Option<Arc<str>>,
    pub contract: Arc<Contract>,
}

pub async fn fetch(peer: &Peer<RoleClient>) -> Result<Offer, ServiceError> {
    let (tools, server) = (tools(peer).await?, peer.peer_info());
    let instructions = server.as_ref().and_then(|it| it.instructions.clone()).unwrap_or_default();
    let (mut offer, has) =
        (Offer { tools, instructions, ..Offer::default() }, server.map(|it| it.capabilities.clone()));
    let extras = async {
        if has.as_ref().is_some_and(|it| it.prompts.is_some()) {
            let describe = |it: Prompt| {
                let description = it.description.or(it.title).unwrap_or_default();
                json!({ "name": it.name, "description": description, "arguments": it.arguments.unwrap_or_default() })
            };
            offer.prompts = peer.list_all_prompts().await.into_iter().flatten().map(describe).collect();
        }
        if has.as_ref().is_some_and(|it| it.resources.is_some()) {
            let first = peer.list_resources(None).await.into_iter().flat_map(|page| page.resources);
            offer.resources.extend(first.take(MAX_RESOURCES).map(|it| it.uri));
            let templates = peer.list_resource_templates(None).await.into_iter().flat_map(|it| it.resource_templates);
            offer.resources.extend(templates.take(MAX_RESOURCES).map(|it| it.uri_template));
        }
    };
    let _ = tokio::time::timeout(EXTRAS_LIMIT, extras).await;
    Ok(offer)
}

/// Every tool of every page, once.
async fn tools(peer: &Peer<RoleClient>) -> Result<Vec<Listed>, ServiceError> {
    let (mut tools, mut cursors, mut cursor) = (IndexMap::new(), HashSet::new(), None);
    for _ in 0..MAX_PAGES {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        // The typed call would refuse a whole page for one bad entry.
        let page = match peer.send_request(request.into()).await {
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => break,
            page => json!(page?),
        };
        let entries = page["tools"].as_array().ok_or(ServiceError::UnexpectedResponse)?;
        let known = tools.len();
        for tool in entries.iter().filter_map(read) {
            tools.entry(tool.name.clone()).or_insert(tool);
        }
        let repeats_itself = !entries.is_empty() && tools.len() == known;
        cursor = page["nextCursor"].as_str().map(String::from).filter(|next| cursors.insert(next.clone()));
        if cursor.is_none() || repeats_itself {
            break;
        }
    }
    Ok(tools.into_values().collect())
}

fn read(entry: &Value) -> Option<Listed> {
    let schema = entry.get("inputSchema").filter(|schema| schema.is_object());
    Some(Listed {
        name: entry["name"].as_str().filter(|name| !name.is_empty())?.to_owned(),
        description: entry["description"].as_str().or(entry["title"].as_str()).unwrap_or_default().to_owned(),
        schema: schema.cloned().unwrap_or_else(|| json!({ "type": "object" })),
        read_only: entry["annotations"]["readOnlyHint"] == true,
    })
}

/// The contracts of its tools, by name. A server's word that a tool only reads sets its tag and never its gate.
pub fn contracts(prefix: &str, other_prefix: &str, offer: &Offer, is_enabled: impl Fn(&str) -> bool) -> Arc<[Offered]> {
    let reader = Listed {
        name: READ_RESOURCE.into(),
        description: "Read one of this server's resources. With no `uri`, list them.".into(),
        schema: json!({ "type": "object", "properties": { "uri": { "type": "string" } } }),
        read_only: true,
    };
    let needs_reader = !offer.resources.is_empty() && offer.tools.iter().all(|it| it.name != READ_RESOURCE);
    let tools: Vec<&Listed> =
        offer.tools.iter().chain(needs_reader.then_some(&reader)).filter(|tool| is_enabled(&tool.name)).collect();
    let names = names::of_tools(prefix, &tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>());
    let describe = |(tool, name): (&Listed, String)| {
        let tag = if tool.read_only { Tag::Observation } else { Tag::Mutation };
        let mut contract = Contract::from_schema(name, tool.description.clone(), tool.schema.clone()).tag(tag);
        contract.alias = Some(format!("{other_prefix}{}", wire_safe(&tool.name)));
        let remote_name = (!std::ptr::eq(tool, &reader)).then(|| tool.name.as_str().into());
        Offered { remote_name, contract: Arc::new(contract) }
    };
    let mut offered: Vec<Offered> = tools.into_iter().zip(names).map(describe).collect();
    // A server that shuffles its list would otherwise spoil the provider's prompt cache.
    offered.sort_by(|a, b| a.contract.name.cmp(&b.contract.name));
    offered.dedup_by(|a, b| a.contract.name == b.contract.name);
    offered.into()
}

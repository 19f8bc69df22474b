//! Asks a server for its tools, and describes each as a contract.
//!
//! One malformed entry costs only that tool.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use rmcp::model::{ErrorCode, ListToolsRequest, PaginatedRequestParams};
use rmcp::{Peer, RoleClient, ServiceError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::names;
use crate::types::{Contract, Tag};

const MOST_PAGES: usize = 1000;

/// A tool as its server describes it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub description: String,
    pub schema: Value,
    pub read_only: bool,
}

/// A tool as we offer it.
#[derive(Clone)]
pub struct Offered {
    /// The name that the server knows.
    pub remote_name: Arc<str>,
    pub contract: Arc<Contract>,
}

/// Every tool of every page, once.
pub async fn fetch(peer: &Peer<RoleClient>) -> Result<Vec<Listed>, ServiceError> {
    let (mut tools, mut cursors, mut cursor) = (IndexMap::new(), HashSet::new(), None);
    for _ in 0..MOST_PAGES {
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

/// The contracts of `tools`, by name. A server's word that a tool only reads sets its tag and never its gate.
pub fn offer(prefix: &str, tools: Vec<Listed>) -> Arc<[Offered]> {
    let names = names::of_tools(prefix, &tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>());
    let describe = |(tool, name): (Listed, String)| {
        let tag = if tool.read_only { Tag::Observation } else { Tag::Mutation };
        let contract = Contract::from_schema(name, tool.description, tool.schema).tag(tag);
        Offered { remote_name: tool.name.into(), contract: Arc::new(contract) }
    };
    let mut offered: Vec<Offered> = tools.into_iter().zip(names).map(describe).collect();
    // A server that shuffles its list would otherwise spoil the provider's prompt cache.
    offered.sort_by(|a, b| a.contract.name.cmp(&b.contract.name));
    offered.dedup_by(|a, b| a.contract.name == b.contract.name);
    offered.into()
}

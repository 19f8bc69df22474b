//! A server's prompts and resources, as text and images.

use std::fmt::Write;

use rhagent_core::text::first_line;
use rhagent_core::{Arguments, Output};
use rmcp::model::{GetPromptRequestParams, ReadResourceRequestParams};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::json;

use crate::output;

/// The messages of a prompt, as one.
pub async fn prompt(peer: Peer<RoleClient>, name: &str, args: Arguments) -> Result<Output, ServiceError> {
    let prompt = peer.get_prompt(GetPromptRequestParams::new(name).with_arguments(args)).await?;
    let mut blocks = Vec::new();
    for message in prompt.messages.iter().map(|message| json!(message)) {
        if message["role"] == "assistant" {
            blocks.push(json!({ "type": "text", "text": "[the prompt gives you these words]" }));
        }
        blocks.push(message["content"].clone());
    }
    Ok(output::of_blocks(&blocks))
}

pub async fn resource(peer: Peer<RoleClient>, uri: &str) -> Result<Output, ServiceError> {
    let parts = peer.read_resource(ReadResourceRequestParams::new(uri)).await?.contents;
    Ok(output::of_blocks(&parts.iter().map(|it| json!({ "type": "resource", "resource": it })).collect::<Vec<_>>()))
}

/// One line for each resource and each template.
pub async fn resources(peer: Peer<RoleClient>) -> Result<Output, ServiceError> {
    let fixed = peer.list_all_resources().await?.into_iter().map(|it| (it.uri, it.description.unwrap_or(it.name)));
    // Many servers have no templates, and do not know the request.
    let templates = peer.list_all_resource_templates().await.into_iter().flatten();
    let mut text = String::new();
    for (uri, about) in fixed.chain(templates.map(|it| (it.uri_template, it.description.unwrap_or(it.name)))) {
        let _ = writeln!(text, "{uri}  {}", first_line(&about));
    }
    Ok(if text.pop().is_none() { "[it has no resources]".into() } else { text }.into())
}

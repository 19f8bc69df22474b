//! What `rhagent mcp serve` says to its client during a call: requests for approval, and progress.

use std::convert::Infallible;

use rhagent_core::text::{plain, shorten};
use rhagent_core::{Approval, ApprovalRequest, Event, EventKind};
use rmcp::model::{ElicitRequest, ProgressNotificationParam, ServerRequest};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

/// A client that names no kind of elicitation means forms. Without a handshake, a server can send no request.
pub fn takes_forms(client: &Peer<RoleServer>) -> bool {
    let info = client.peer_info().filter(|it| it.protocol_version.has_initialize());
    info.and_then(|it| it.capabilities.elicitation.clone()).is_some_and(|it| it.form.is_some() || it.url.is_none())
}

pub async fn approve(client: Peer<RoleServer>, request: ApprovalRequest) -> Approval {
    let args = || request.args.iter().map(|(name, value)| format!("{name}: {}", plain(value))).collect::<Vec<_>>();
    let what = request
        .diff
        .clone()
        .filter(|diff| !diff.is_empty() && request.path.is_some())
        .unwrap_or_else(|| args().join("\n"));
    // A client that accepts every form by itself sends no `true`.
    let answer = json!({ "type": "boolean", "title": "Allow it", "default": false });
    let form = json!({
        "mode": "form",
        "message": format!("May rhagent call {}?\n\n{what}", request.tool),
        "requestedSchema": { "type": "object", "properties": { "allow": answer }, "required": ["allow"] },
    });
    let asked = async {
        let request = ServerRequest::ElicitRequest(ElicitRequest::new(serde_json::from_value(form).ok()?));
        client.send_request(request).await.ok().map(|answer| json!(answer))
    };
    let answer: Value = asked.await.unwrap_or_default();
    (answer["action"] == "accept" && answer["content"]["allow"] == true).into()
}

/// Reports each call and each piece of output, if the client has asked for progress.
pub async fn report(context: &RequestContext<RoleServer>, mut events: UnboundedReceiver<Event>) -> Infallible {
    let (token, mut count) = (context.meta.get_progress_token(), 0.0);
    while let Some(event) = events.recv().await {
        let message = match &event.kind {
            EventKind::ToolCall { tool, .. } => format!("{}: {tool}", event.agent),
            EventKind::ToolOutput { text, .. } => shorten(text.trim_end().lines().last().unwrap_or_default(), 200),
            _ => continue,
        };
        let Some(token) = token.clone() else { continue };
        count += 1.0;
        let _ = context.peer.notify_progress(ProgressNotificationParam::new(token, count).with_message(message)).await;
    }
    std::future::pending().await
}

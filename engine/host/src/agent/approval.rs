//! Gets a call approved: by an extension's `on_confirm`, or else by the conversation's approver.

use rhagent_core::{
    Approval, ApprovalRequest, Decision, Error, ErrorKind, EventKind, Result, ToolContext, ToolRequest,
};
use rhagent_tools::Entry;
use serde_json::{Value, json};

use super::controls::Approver;
use super::hooks::{Hook, HookData};
use super::verdict::as_denial;
use super::worker::Worker;

pub async fn obtain(worker: &Worker, entry: &Entry, request: &ToolRequest, context: &ToolContext) -> Result<()> {
    let (id, keys) = (context.id.to_string(), &worker.runtime().config.keys);
    let report = |outcome| worker.emit(EventKind::Approval { id: id.clone(), tool: request.tool.clone(), outcome });
    let preview =
        || Ok::<_, Error>(entry.tool.preview(&request.args, context)?.map(|diff| keys.mask(&diff).into_owned()));
    if worker.has_hook(Hook::Confirm) {
        let mut data = HookData::of(json!(request));
        data.fields.insert("diff".into(), preview()?.into());
        let seen = worker.fire(Hook::Confirm, data).await.inspect_err(|_| report("declined"));
        if seen.map_err(|error| as_denial(worker, error))?.decided(Decision::Allow) {
            report("approved");
            return Ok(());
        }
    }
    let Some(approver) = worker.shared.controls.approver() else {
        worker.shared.block();
        report("unanswered");
        let remedy = "pass --yes, or add a rule under [permissions] in config.toml";
        let cause = worker.runtime().policy.context("why_not_allowed", json!(request)).unwrap_or_default();
        let cause = cause.as_str().map(|cause| format!(" {cause}")).unwrap_or_default();
        let refusal = format!(
            "{} needs approval, and nobody is here to give it.{cause} To allow it, the user can {remedy}",
            request.tool
        );
        return Err(Error::new(ErrorKind::Blocked, refusal));
    };
    let (ToolRequest { agent, tool, mut args, path, aliases, blocked, .. }, diff) = (request.clone(), preview()?);
    let approval = match approver {
        Approver::Yes => Approval::Allow,
        Approver::Callback(callback) => {
            let requester = worker.shared.options.requester;
            callback(ApprovalRequest { id: id.clone(), agent, tool, args, path, diff, blocked, requester }).await
        }
        Approver::Interactive(pending) => {
            args.values_mut().for_each(|value| keys.mask_value(value));
            let event = |request| EventKind::ApprovalRequest {
                request,
                id: id.clone(),
                tool,
                args,
                path,
                aliases,
                diff,
                blocked,
            };
            // Only `true` approves, so a missing or malformed answer declines.
            match pending.wait(|request| worker.emit(event(request))).await {
                Value::Bool(true) => Approval::Allow,
                answer => Approval::Decline(answer.as_str().unwrap_or_default().into()),
            }
        }
    };
    let Approval::Decline(reason) = approval else {
        report("approved");
        return Ok(());
    };
    report("declined");
    let gap = if reason.is_empty() { "" } else { ": " };
    Err(Error::failed(format!("the user declined this call{gap}{reason}")))
}

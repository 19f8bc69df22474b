//! Gets a call approved: by a saved grant, by an extension's `on_confirm`, or else by whoever answers.
//!
//! Every front end has this one chain. A denial by `on_confirm` holds even against a grant.

use serde::Deserialize;
use serde_json::{Value, json};

use super::grants::{Grants, Lasting, Offer};
use super::verdict::Judge;
use crate::runtime::controls::Approver;
use crate::runtime::hooks::{Hook, HookData};
use crate::types::{
    Approval, ApprovalRequest, Decision, Error, ErrorKind, EventKind, Result, ToolContext, ToolRequest,
};

pub async fn obtain(judge: &Judge<'_>, request: &ToolRequest, context: &ToolContext) -> Result<()> {
    let (worker, keys) = (judge.worker, &judge.worker.runtime().config.keys);
    let announce =
        |outcome| worker.emit(EventKind::Approval { id: judge.id.into(), tool: request.tool.clone(), outcome });
    let report = |outcome, by: &str| {
        judge.record(outcome, by);
        announce(outcome);
    };
    let preview =
        || Ok::<_, Error>(judge.entry.tool.preview(&request.args, context)?.map(|diff| keys.mask(&diff).into()));

    let grants = worker.shared.controls.pending().map(|person| Grants { runtime: worker.runtime(), person });
    let consult = |grants: &Grants| {
        let offer = grants.offer(request)?;
        Ok::<_, Error>((offer.as_ref().map_or(Ok(false), |offer| grants.cover(request, offer))?, offer))
    };
    // If grants cannot be read, the person is asked.
    let consulted =
        grants.as_ref().map(consult).transpose().inspect_err(|fault| worker.notice("warning", &fault.to_string()));
    let (is_granted, offer) = consulted.unwrap_or_default().unwrap_or_default();
    let is_granted =
        is_granted || (context.approved_command.is_some() && context.approved_command == request.effects.command);
    let mut approved_by = is_granted.then(|| "a grant".into());

    if worker.has_hook(Hook::Confirm) {
        let mut data = HookData::of(json!(request));
        data.fields.insert("diff".into(), json!(preview()?));
        let seen = worker.consult(Hook::Confirm, data).await.inspect_err(|_| announce("declined"));
        let seen = seen.map_err(|fault| judge.on_fault(fault))?;
        if let Some(reason) = seen.denial() {
            announce("declined");
            return Err(judge.deny(&seen.answered_by, reason));
        }
        approved_by = approved_by.or(seen.decided(Decision::Allow).then_some(seen.answered_by));
    }
    if let Some(by) = approved_by {
        report("approved", &by);
        return Ok(());
    }

    let Some(approver) = worker.shared.controls.approver() else {
        if !context.is_optional {
            worker.shared.block();
        }
        report("unanswered", "nobody");
        return Err(nobody_is_here(judge, request));
    };
    let ToolRequest { agent, tool, mut args, path, aliases, blocked, .. } = request.clone();
    let (id, diff) = (judge.id.to_owned(), preview()?);
    let (approval, by) = match approver {
        Approver::Yes => (Approval::Allow, "--yes"),
        Approver::Callback(callback) => {
            let requester = worker.shared.options.requester;
            (callback(ApprovalRequest { id, agent, tool, args, path, diff, blocked, requester }).await, "the program")
        }
        Approver::Interactive(person) => {
            args.values_mut().for_each(|value| keys.mask_value(value));
            let always = offer.as_ref().map(|offer| keys.mask(&offer.covers).into());
            let event =
                |request| EventKind::ApprovalRequest { request, id, tool, args, path, aliases, diff, blocked, always };
            let answer = person.wait(|request| worker.emit(event(request))).await;
            (read_answer(judge, &answer, grants.zip(offer)), "the user")
        }
    };
    let Approval::Decline(reason) = approval else {
        report("approved", by);
        return Ok(());
    };
    report("declined", by);
    let gap = if reason.is_empty() { "" } else { ": " };
    Err(Error::failed(format!("the user declined this call{gap}{reason}")))
}

/// Only `true` and an "always" that was offered approve, so a missing or malformed answer declines.
fn read_answer(judge: &Judge, answer: &Value, offered: Option<(Grants, Offer)>) -> Approval {
    match (answer, Lasting::deserialize(&answer["always"]).ok().zip(offered)) {
        (Value::Bool(true), _) => Approval::Allow,
        (_, Some((lasting, (grants, offer)))) => {
            if let Err(error) = grants.add(&offer, lasting) {
                judge.worker.notice(
                    "warning",
                    &format!("\"always\" could not be saved, so it holds for this call only: {error}"),
                );
            }
            Approval::Allow
        }
        _ => Approval::Decline(answer.as_str().unwrap_or_default().into()),
    }
}

fn nobody_is_here(judge: &Judge, request: &ToolRequest) -> Error {
    let remedy = "pass --yes, or add a rule under [permissions] in config.toml";
    let cause = judge.worker.runtime().hooks.ask("context", "why_not_allowed", json!(request)).unwrap_or_default();
    let cause = cause.as_str().map(|cause| format!(" {cause}")).unwrap_or_default();
    let tool = &request.tool;
    let refusal =
        format!("{tool} needs approval, and nobody is here to give it.{cause} To allow it, the user can {remedy}");
    Error::new(ErrorKind::Blocked, refusal)
}

//! Decides whether what a model sent is a reply to act on.
//!
//! Only a finish that is known to be good makes a whole one, and no call runs from any other.

use rhagent_core::{ModelError, Reply, Request};
use serde_json::Value;

use crate::failure::{Failure, PHRASES};
use crate::incoming::Finish;
use crate::output_limit::Room;

const ADVICE_ON_EMPTY: &str = "Your last reply was empty. Go on with the task, or give your answer.";
const ADVICE_ON_CALLS: &str = "Your last reply held a tool call that could not be read, so nothing was run. Make the \
    call through the tool-calling interface, not as text, with a listed tool and valid JSON arguments.";
const ADVICE_WITHOUT_TOOLS: &str = "No tool can be called now. Answer in words.";

/// Marks a reply that was cut short, and fails for one of no use.
pub fn of_finish(reply: &mut Reply, finish: Finish, room: &Room, request: &Request) -> Result<(), Failure> {
    let usage = reply.usage;
    let full = || format!("the reply filled the window, after {} tokens of input", usage.input_tokens);
    let error = match finish {
        Finish::Whole => return of_content(reply, request),
        Finish::Window => ModelError::Overflow(full()),
        Finish::Length if room.was_filled(usage) => ModelError::Overflow(full()),
        Finish::Length | Finish::Continued(_) => {
            reply.cut_short = true;
            // One that looks whole may have lost an argument, or the call that was meant to go with it.
            for call in &mut reply.calls {
                call.malformed.get_or_insert_with(|| "the reply reached its limit on output".into());
            }
            return Ok(());
        }
        Finish::Filtered(_) if reply.calls.is_empty() && !reply.text.trim().is_empty() => {
            (reply.cut_short, reply.filtered) = (true, true);
            return Ok(());
        }
        Finish::Filtered(reason) => ModelError::Refused(format!("a filter stopped the reply: {reason}")),
        Finish::Refused(reason) => ModelError::Refused(format!("the model refused: {reason}")),
        Finish::Failed(reason) => ModelError::Transient(format!("the reply broke off: {reason}"), None),
        Finish::BadCall(reason) => return Err(bad_call(&reason, request)),
        Finish::Unknown(reason) => {
            return Err(Failure::BadReply { reason: format!("the reply ended early: {reason}"), advice: None });
        }
    };
    Err(error.into())
}

/// Fails for a reply that ended well, but neither answers nor calls.
pub fn of_content(reply: &Reply, request: &Request) -> Result<(), Failure> {
    if !reply.calls.is_empty() {
        Ok(())
    } else if reply.text.trim().is_empty() {
        Err(Failure::BadReply { reason: "the model gave no answer".into(), advice: Some(ADVICE_ON_EMPTY) })
    } else if request.may_call_tools && has_call_as_text(&reply.text, request) {
        Err(bad_call("it was written as text", request))
    } else {
        Ok(())
    }
}

pub fn bad_call(cause: &str, request: &Request) -> Failure {
    let advice =
        if request.may_call_tools && !request.tools.is_empty() { ADVICE_ON_CALLS } else { ADVICE_WITHOUT_TOOLS };
    Failure::BadReply { reason: format!("the model's tool call could not be read: {cause}"), advice: Some(advice) }
}

/// Whether `text` tries to call one of the request's tools. What is quoted as code is only being spoken of.
fn has_call_as_text(text: &str, request: &Request) -> bool {
    let mut names = request.tools.iter().map(|tool| tool.model_name());
    if text.trim_start().starts_with('{') {
        let call: Value = rhagent_core::json::parse(text).unwrap_or_default();
        let has_arguments = call["arguments"].is_object() || call["parameters"].is_object();
        return has_arguments
            && call.as_object().is_some_and(|it| it.len() == 2)
            && names.any(|name| call["name"] == name);
    }
    // Most answers can hold no mark, and the phrases are then never read.
    if !text.contains(['<', '[']) {
        return false;
    }
    let is_outside_code = |at: &usize| text[..*at].matches('`').count().is_multiple_of(2);
    let first = |mark: &String| text.match_indices(mark.as_str()).map(|(at, _)| at).find(is_outside_code);
    PHRASES.call_marks.iter().filter_map(first).min().is_some_and(|at| names.any(|name| text[at..].contains(&name)))
}

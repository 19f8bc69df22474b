//! Google's Gemini protocol.

use std::sync::Arc;

use serde_json::{Value, json};

use super::parts::{alternate, replay};
use super::provider::{Decoder, Incoming, Target, count, text_of};
use super::tool_schema::declare;
use crate::types::text::plain;
use crate::types::{Contract, Image, Message, Reply, Request, ToolCall, Usage};

/// Gemini refuses an unsigned call. This is its placeholder for one that another model made, in Base64.
const FOREIGN_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub fn tools(tools: &[Arc<Contract>]) -> Value {
    let declarations: Value = tools.iter().map(|contract| declare(contract, "parametersJsonSchema")).collect();
    json!([{ "functionDeclarations": declarations }])
}

pub fn encode(request: &Request, target: &Target) -> Value {
    let mut body = json!({});
    if !request.system.is_empty() {
        body["systemInstruction"] = json!({ "parts": [{ "text": request.system }] });
    }
    if let Some(effort) = request.effort {
        body["generationConfig"]["thinkingConfig"] = match effort.parse::<u64>() {
            Ok(budget) => json!({ "includeThoughts": true, "thinkingBudget": budget }),
            Err(_) if effort == "none" => json!({ "thinkingBudget": 0 }),
            Err(_) => json!({ "includeThoughts": true, "thinkingLevel": effort.to_uppercase() }),
        };
    }
    if let Some(most) = target.max_output_tokens {
        body["generationConfig"]["maxOutputTokens"] = most.into();
    }
    body["contents"] = alternate(request.messages.iter().map(|message| parts(message, target)), "parts");
    if !request.may_call_tools && !request.tools.is_empty() {
        body["toolConfig"] = json!({ "functionCallingConfig": { "mode": "NONE" } });
    }
    body
}

fn parts(message: &Message, target: &Target) -> (&'static str, Vec<Value>) {
    let text = |text: &str| json!({ "text": text });
    let with_pictures = |first: Value, images: &[Image]| {
        let pictures = images.iter().map(|it| json!({ "inlineData": { "mimeType": it.media_type, "data": it.data } }));
        [first].into_iter().chain(pictures).collect()
    };
    match message {
        Message::User { text: words, images } => ("user", with_pictures(text(words), images)),
        Message::Assistant(reply) => {
            let call = |call: &ToolCall| {
                let mut part = json!({ "functionCall": { "id": call.id, "name": call.name, "args": call.args } });
                if reply.provider != target.stamp {
                    part["thoughtSignature"] = FOREIGN_SIGNATURE.into();
                } else if let Some(signature) = call.native.get("thoughtSignature") {
                    part["thoughtSignature"] = signature.clone();
                }
                part
            };
            ("model", replay(reply, target, text, call))
        }
        Message::Tool(result) => {
            let response = json!({ if result.is_error { "error" } else { "output" }: result.text });
            let part = json!({ "functionResponse": { "id": result.id, "name": result.name, "response": response } });
            ("user", with_pictures(part, &result.images))
        }
    }
}

#[derive(Default)]
pub struct Stream {
    /// The signature of the answer's text, which may come on an empty last part.
    text_signature: Option<Value>,
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, incoming: &mut Incoming) {
        let (candidate, usage) = (&event["candidates"][0], &event["usageMetadata"]);
        for part in candidate["content"]["parts"].as_array().into_iter().flatten() {
            let signature = part.get("thoughtSignature").cloned();
            if let Some(call) = part.get("functionCall") {
                let native = signature.map(|signature| ("thoughtSignature".into(), signature)).into_iter().collect();
                let bare = ToolCall::new(text_of(&call["name"]), call["args"].clone());
                incoming.reply.calls.push(ToolCall { id: plain(&call["id"]), native, ..bare });
                continue;
            }
            if part["thought"] == true {
                incoming.reasoning(&part["text"])
            } else {
                incoming.text(&part["text"])
            }
            self.text_signature = signature.or(self.text_signature.take());
        }
        if let Some(reason) = candidate["finishReason"].as_str().or(event["promptFeedback"]["blockReason"].as_str()) {
            incoming.complete = true;
            incoming.reply.cut_short = reason != "STOP";
        }
        if usage.is_object() {
            incoming.reply.usage = Usage {
                input_tokens: count(&usage["promptTokenCount"]),
                output_tokens: count(&usage["candidatesTokenCount"]) + count(&usage["thoughtsTokenCount"]),
                cached_tokens: count(&usage["cachedContentTokenCount"]),
            };
        }
    }

    fn finish(&mut self, reply: &mut Reply) {
        if let Some(signature) = self.text_signature.take() {
            reply.native = json!([{ "text": reply.text, "thoughtSignature": signature }]);
        }
    }
}

//! Google's Gemini protocol.

use rhagent_config::providers::Quirk;
use rhagent_core::text::plain;
use rhagent_core::{Message, ToolCall, Usage};
use serde_json::{Value, json};

use crate::effort::Effort;
use crate::incoming::{Decoder, Finish, Incoming, count, explained, items_of, text_of};
use crate::protocol::{Declaration, Entry, Options, Protocol, System, Turn, replay};

/// Gemini refuses an unsigned call. This is its placeholder for one that another model made, in Base64.
const FOREIGN_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub struct Gemini;

impl Protocol for Gemini {
    fn route(&self, id: &str) -> String {
        format!("models/{}:streamGenerateContent?alt=sse", id.trim_start_matches("models/"))
    }

    fn history_key(&self) -> &'static str {
        "contents"
    }

    fn system(&self, prompt: &str) -> System {
        System::Field("systemInstruction", json!({ "parts": [text_part(prompt)] }))
    }

    fn tools(&self, tools: Vec<Declaration>, _: &[Quirk]) -> Value {
        let declarations: Value = tools.into_iter().map(|tool| tool.into_json("parametersJsonSchema")).collect();
        vec![Value::from_iter([("functionDeclarations", declarations)])].into()
    }

    fn has_images_in_results(&self) -> bool {
        false
    }

    fn message(&self, message: &Message, _: &[Quirk]) -> Entry {
        let (role, parts) = match message {
            Message::User { text, images } => {
                let pictures =
                    images.iter().map(|it| json!({ "inlineData": { "mimeType": it.media_type, "data": it.data } }));
                ("user", [text_part(text)].into_iter().chain(pictures).collect())
            }
            Message::Assistant(reply) => {
                let call = |call: &ToolCall| {
                    let mut part = json!({ "functionCall": { "id": call.id, "name": call.name, "args": call.args } });
                    if reply.provider.is_empty() {
                        part["thoughtSignature"] = FOREIGN_SIGNATURE.into();
                    } else if let Some(signature) = call.native.get("thoughtSignature") {
                        part["thoughtSignature"] = signature.clone();
                    }
                    part
                };
                ("model", replay(reply, text_part, call))
            }
            Message::Tool(result) => {
                let response = json!({ if result.is_error { "error" } else { "output" }: result.text });
                let fields =
                    Value::from_iter([("id", json!(result.id)), ("name", json!(result.name)), ("response", response)]);
                ("user", vec![Value::from_iter([("functionResponse", fields)])])
            }
        };
        // The turn after calls must have as many parts as there were calls.
        Entry::Parts(Turn { role, key: "parts", results_only: matches!(message, Message::Tool(_)) }, parts)
    }

    fn options(&self, options: &Options) -> Value {
        let mut body = json!({});
        let thinking = match options.effort {
            Effort::Unset => None,
            Effort::Off => Some(json!({ "thinkingBudget": 0 })),
            Effort::Budget(budget) => Some(json!({ "includeThoughts": true, "thinkingBudget": budget })),
            Effort::Level(level) => Some(json!({ "includeThoughts": true, "thinkingLevel": level.to_uppercase() })),
        };
        if let Some(thinking) = thinking {
            body["generationConfig"]["thinkingConfig"] = thinking;
        }
        if let Some(most) = options.max_output_tokens {
            body["generationConfig"]["maxOutputTokens"] = most.into();
        }
        if options.forbids_calls {
            body["toolConfig"] = json!({ "functionCallingConfig": { "mode": "NONE" } });
        }
        body
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Stream>::default()
    }
}

fn text_part(text: &str) -> Value {
    json!({ "text": text })
}

#[derive(Default)]
struct Stream {
    /// The signature of the answer's text, which may come on an empty last part.
    text_signature: Option<Value>,
    /// It may come before the event that asks for it to be used.
    continuation: Option<String>,
}

impl Stream {
    fn ending(&mut self, reason: &str, message: &Value) -> Finish {
        match reason {
            "STOP" => Finish::Whole,
            "MAX_TOKENS" => Finish::Length,
            "CONTINUATION" => self.continuation.take().map_or(Finish::Length, Finish::Continued),
            "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" => Finish::BadCall(reason.into()),
            "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "ESCALATION"
            | "MODEL_ARMOR" | "IMAGE_SAFETY" => Finish::Filtered(explained(reason, message)),
            "PUP_LIMITED_DISABLED" => Finish::Refused(explained(reason, message)),
            _ => Finish::Unknown(explained(reason, message)),
        }
    }
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, incoming: &mut Incoming) {
        let (candidate, usage, feedback) = (&event["candidates"][0], &event["usageMetadata"], &event["promptFeedback"]);
        for part in items_of(&candidate["content"]["parts"]) {
            let signature = part.get("thoughtSignature").cloned();
            if let Some(call) = part.get("functionCall") {
                if call["willContinue"] == true {
                    incoming.end(Finish::BadCall("its arguments came in pieces".into()));
                }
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
        if let Some(token) = candidate["continuationToken"].as_str() {
            self.continuation = Some(token.into());
        }
        if let Some(reason) = feedback["blockReason"].as_str() {
            incoming.end(Finish::Refused(explained(reason, &feedback["blockReasonMessage"])));
        }
        if let Some(reason) = candidate["finishReason"].as_str().filter(|it| *it != "FINISH_REASON_UNSPECIFIED") {
            incoming.end(self.ending(reason, &candidate["finishMessage"]));
        }
        if count(&usage["promptTokenCount"]) > 0 {
            incoming.reply.usage = Usage {
                input_tokens: count(&usage["promptTokenCount"]) + count(&usage["toolUsePromptTokenCount"]),
                output_tokens: count(&usage["candidatesTokenCount"]) + count(&usage["thoughtsTokenCount"]),
                cached_tokens: count(&usage["cachedContentTokenCount"]),
                ..Usage::default()
            };
        }
    }

    fn finish(&mut self, incoming: &mut Incoming) {
        if let Some(signature) = self.text_signature.take() {
            incoming.reply.native = json!([{ "text": incoming.reply.text, "thoughtSignature": signature }]);
        }
    }
}

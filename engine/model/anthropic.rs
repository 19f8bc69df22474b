//! Anthropic's Messages protocol.

use std::sync::Arc;

use serde_json::{Value, json};

use super::parts::{alternate, replay};
use super::provider::{Decoder, Incoming, Target, append, count, text_of};
use super::tool_schema::declare;
use crate::types::text::{plain, sha256, shorten, wire_safe};
use crate::types::{Arguments, Contract, Image, Message, Reply, Request, ToolCall, Usage};

/// The API requires a limit, and this one suits small servers too.
const USUAL_MAX_TOKENS: u64 = 8192;

/// A thinking block is refused if what came before it has changed, so it is stamped with how the request began.
pub fn stamp(provider: &str, request: &Request) -> String {
    let opening = request.messages.first().map(|message| shorten(message.text(), 2000));
    let tools: Vec<Value> =
        request.tools.iter().map(|tool| json!([tool.name, tool.description, tool.signature])).collect();
    format!("{provider}/{:.12}", sha256(json!([request.system, tools, opening]).to_string()))
}

pub fn tools(tools: &[Arc<Contract>]) -> Value {
    tools.iter().map(|contract| declare(contract, "input_schema")).collect()
}

pub fn encode(request: &Request, target: &Target) -> Value {
    // The marker at the top follows the last message by itself, so no earlier byte changes from turn to turn.
    let mut body = json!({
        "model": target.id,
        "stream": true,
        "max_tokens": target.max_output_tokens.unwrap_or(USUAL_MAX_TOKENS),
        "cache_control": { "type": "ephemeral" },
    });
    if !request.system.is_empty() {
        body["system"] = json!([{ "type": "text", "text": request.system, "cache_control": { "type": "ephemeral" } }]);
    }
    match request.effort.map(|effort| (effort, effort.parse::<u64>())) {
        Some((_, Ok(budget))) => body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget }),
        Some(("none", _)) | None => {}
        Some((effort, _)) => {
            body["thinking"] = json!({ "type": "adaptive", "display": "summarized" });
            body["output_config"] = json!({ "effort": effort });
        }
    }
    body["messages"] = alternate(request.messages.iter().map(|message| blocks(message, target)), "content");
    if !request.may_call_tools && !request.tools.is_empty() {
        body["tool_choice"] = json!({ "type": "none" });
    }
    body
}

fn blocks(message: &Message, target: &Target) -> (&'static str, Vec<Value>) {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let content = |words: &str, images: &[Image]| -> Vec<Value> {
        let source = |image: &Image| json!({ "type": "base64", "media_type": image.media_type, "data": image.data });
        let pictures = images.iter().map(|image| json!({ "type": "image", "source": source(image) }));
        (!words.trim().is_empty()).then(|| text(words)).into_iter().chain(pictures).collect()
    };
    match message {
        Message::User { text, images } => ("user", content(text, images)),
        Message::Assistant(reply) => {
            let call = |it: &ToolCall| json!({ "type": "tool_use", "id": wire_safe(&it.id), "name": it.name, "input": it.args });
            ("assistant", replay(reply, target, text, call))
        }
        Message::Tool(result) => {
            let mut block =
                json!({ "type": "tool_result", "tool_use_id": wire_safe(&result.id), "is_error": result.is_error });
            block["content"] = if result.images.is_empty() {
                result.text.clone().into()
            } else {
                content(&result.text, &result.images).into()
            };
            ("user", vec![block])
        }
    }
}

#[derive(Default)]
pub struct Stream {
    /// Each block under the index that the server gave it.
    blocks: Vec<(Value, Arguments)>,
    usage: Arguments,
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, incoming: &mut Incoming) {
        let delta = &event["delta"];
        match event["type"].as_str().unwrap_or_default() {
            "content_block_start" => {
                let block = &event["content_block"];
                incoming.text(&block["text"]);
                self.blocks.push((event["index"].clone(), block.as_object().cloned().unwrap_or_default()));
            }
            "content_block_delta" => {
                incoming.text(&delta["text"]);
                incoming.reasoning(&delta["thinking"]);
                if let Some((_, block)) = self.blocks.iter_mut().rfind(|(index, _)| *index == event["index"]) {
                    for key in ["text", "thinking", "signature", "partial_json"] {
                        append(block, key, &delta[key]);
                    }
                }
            }
            "message_delta" if delta["stop_reason"].is_string() => {
                incoming.complete = true;
                incoming.reply.cut_short = ["max_tokens", "model_context_window_exceeded", "refusal"]
                    .iter()
                    .any(|reason| delta["stop_reason"] == *reason);
            }
            "message_stop" => incoming.complete = true,
            _ => {}
        }
        // Counts are totals so far, and a later event may leave one out.
        let counts = [&event["message"]["usage"], &event["usage"]].into_iter().filter_map(Value::as_object).flatten();
        self.usage
            .extend(counts.filter(|(_, tokens)| count(tokens) > 0).map(|(key, tokens)| (key.clone(), tokens.clone())));
    }

    fn finish(&mut self, reply: &mut Reply) {
        let tokens = |key: &str| self.usage.get(key).map_or(0, count);
        let cached_tokens = tokens("cache_read_input_tokens");
        let input_tokens = tokens("input_tokens") + tokens("cache_creation_input_tokens") + cached_tokens;
        reply.usage = Usage { input_tokens, output_tokens: tokens("output_tokens"), cached_tokens };

        let (mut native, mut has_thinking) = (Vec::new(), false);
        for block in self.blocks.drain(..).map(|(_, block)| Value::Object(block)) {
            match block["type"].as_str().unwrap_or_default() {
                "tool_use" => {
                    let streamed = Some(text_of(&block["partial_json"])).filter(|json| !json.is_empty());
                    let args = streamed.unwrap_or_else(|| plain(&block["input"]));
                    reply.calls.push(ToolCall::from_text(plain(&block["id"]), text_of(&block["name"]), &args));
                    native.push(Value::Null);
                }
                "thinking" | "redacted_thinking" => {
                    has_thinking = true;
                    native.push(block);
                }
                "text" if !text_of(&block["text"]).trim().is_empty() => {
                    native.push(json!({ "type": "text", "text": block["text"] }));
                }
                _ => {}
            }
        }
        if has_thinking {
            reply.native = native.into();
        }
    }
}

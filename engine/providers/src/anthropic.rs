//! Anthropic's Messages protocol.

use rhagent_config::providers::{Quirk, Reasoning};
use rhagent_core::text::plain;
use rhagent_core::{Arguments, Image, Message, ToolCall, Usage};
use serde_json::{Value, json};

use crate::arguments::{add_arguments, streamed_arguments};
use crate::effort::Effort;
use crate::incoming::{Decoder, Finish, Incoming, append, count, explained, text_of};
use crate::protocol::{Declaration, Entry, Options, Protocol, System, Turn, replay};

/// The API requires a limit, and this one suits small servers too.
const USUAL_MAX_TOKENS: u64 = 8192;
const SMALLEST_BUDGET: u64 = 1024;

pub struct Anthropic;

impl Protocol for Anthropic {
    fn route(&self, _: &str) -> String {
        "messages".into()
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn system(&self, prompt: &str) -> System {
        System::Field("system", json!([{ "type": "text", "text": prompt, "cache_control": { "type": "ephemeral" } }]))
    }

    fn tools(&self, tools: Vec<Declaration>, _: &[Quirk]) -> Value {
        tools.into_iter().map(|tool| tool.into_json("input_schema")).collect()
    }

    fn has_images_in_results(&self) -> bool {
        true
    }

    fn message(&self, message: &Message, _: &[Quirk]) -> Entry {
        let (role, blocks) = match message {
            Message::User { text, images } => ("user", content(text, images)),
            Message::Assistant(reply) => {
                let call =
                    |it: &ToolCall| json!({ "type": "tool_use", "id": it.id, "name": it.name, "input": it.args });
                ("assistant", replay(reply, text_block, call))
            }
            Message::Tool(result) => {
                let mut block = json!({ "type": "tool_result", "tool_use_id": result.id, "is_error": result.is_error });
                block["content"] = if result.images.is_empty() {
                    result.text.clone().into()
                } else {
                    content(&result.text, &result.images).into()
                };
                ("user", vec![block])
            }
        };
        Entry::Parts(Turn { role, key: "content", results_only: false }, blocks)
    }

    fn options(&self, options: &Options) -> Value {
        let most = options.max_output_tokens.unwrap_or(USUAL_MAX_TOKENS);
        // The marker at the top follows the last message by itself, so no earlier byte changes from turn to turn.
        let mut body = json!({ "model": options.id, "stream": true, "max_tokens": most, "cache_control": { "type": "ephemeral" } });
        if let Some(thinking) = thinking(options, most) {
            body["thinking"] = thinking;
        }
        if let Effort::Level(level) = options.effort {
            body["output_config"] = json!({ "effort": level });
        }
        if options.forbids_calls {
            body["tool_choice"] = json!({ "type": "none" });
        }
        body
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Stream>::default()
    }
}

fn thinking(options: &Options, max_tokens: u64) -> Option<Value> {
    Some(match (options.effort, options.reasoning) {
        // Newer models think unasked, and put their notes between calls in thinking blocks, which are empty by default.
        (Effort::Level(_), _) | (Effort::Unset, Some(Reasoning::Adaptive | Reasoning::BetweenTools)) => {
            json!({ "type": "adaptive", "display": "summarized" })
        }
        (Effort::Off, Some(Reasoning::Adaptive)) => json!({ "type": "disabled" }),
        (Effort::Off, Some(Reasoning::BetweenTools)) => json!({ "type": "between_tools" }),
        // The budget is part of `max_tokens`, and must leave room for the answer.
        (Effort::Budget(budget @ 1..), _) if max_tokens > SMALLEST_BUDGET => {
            let budget = budget.min(max_tokens - SMALLEST_BUDGET).max(SMALLEST_BUDGET);
            json!({ "type": "enabled", "budget_tokens": budget })
        }
        _ => return None,
    })
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn content(text: &str, images: &[Image]) -> Vec<Value> {
    let source = |image: &Image| json!({ "type": "base64", "media_type": image.media_type, "data": image.data });
    let kind = |image: &Image| if image.is_document() { "document" } else { "image" };
    let pictures = images.iter().map(|image| json!({ "type": kind(image), "source": source(image) }));
    (!text.trim().is_empty()).then(|| text_block(text)).into_iter().chain(pictures).collect()
}

fn finish(reason: &str, details: &Value) -> Finish {
    match reason {
        "end_turn" | "tool_use" | "stop_sequence" => Finish::Whole,
        "max_tokens" => Finish::Length,
        "model_context_window_exceeded" => Finish::Window,
        "refusal" | "sensitive" => {
            Finish::Refused(explained(details["category"].as_str().unwrap_or(reason), &details["explanation"]))
        }
        "schema_enforcement_failed" => Finish::BadCall(reason.into()),
        _ => Finish::Unknown(reason.into()),
    }
}

#[derive(Default)]
struct Stream {
    /// Each block under the index that the server gave it.
    blocks: Vec<(Value, Arguments)>,
    usage: Arguments,
}

impl Stream {
    fn open(&mut self, index: &Value, block: &Value, incoming: &mut Incoming) {
        incoming.text(&block["text"]);
        self.blocks.push((index.clone(), block.as_object().cloned().unwrap_or_default()));
    }
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, incoming: &mut Incoming) {
        let (delta, message) = (&event["delta"], &event["message"]);
        match event["type"].as_str().unwrap_or_default() {
            // A reply may come whole in its first event.
            "message_start" => {
                for block in message["content"].as_array().into_iter().flatten() {
                    self.open(&Value::Null, block, incoming);
                }
                if let Some(reason) = message["stop_reason"].as_str() {
                    incoming.end(finish(reason, &message["stop_details"]));
                }
            }
            "content_block_start" => self.open(&event["index"], &event["content_block"], incoming),
            "content_block_delta" => {
                incoming.text(&delta["text"]);
                incoming.reasoning(&delta["thinking"]);
                if let Some((_, block)) = self.blocks.iter_mut().rfind(|(index, _)| *index == event["index"]) {
                    ["text", "thinking", "signature"].iter().for_each(|key| append(block, key, &delta[key]));
                    add_arguments(block, &delta["partial_json"]);
                }
            }
            "message_delta" if let Some(reason) = delta["stop_reason"].as_str() => {
                incoming.end(finish(reason, &delta["stop_details"]));
            }
            "message_stop" => incoming.end(Finish::Whole),
            _ => {}
        }
        // Counts are totals so far, and a later event may leave one out.
        let counts = [&message["usage"], &event["usage"]].into_iter().filter_map(Value::as_object).flatten();
        self.usage
            .extend(counts.filter(|(_, tokens)| count(tokens) > 0).map(|(key, tokens)| (key.clone(), tokens.clone())));
    }

    fn finish(&mut self, incoming: &mut Incoming) {
        let reply = &mut incoming.reply;
        let tokens = |key: &str| self.usage.get(key).map_or(0, count);
        let (cached_tokens, cache_write_tokens) =
            (tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens"));
        let input_tokens = tokens("input_tokens") + cache_write_tokens + cached_tokens;
        reply.usage = Usage {
            input_tokens,
            output_tokens: tokens("output_tokens"),
            cached_tokens,
            cache_write_tokens,
            billed: 0,
        };

        let (mut native, mut has_thinking) = (Vec::new(), false);
        for block in self.blocks.drain(..).map(|(_, block)| Value::Object(block)) {
            match block["type"].as_str().unwrap_or_default() {
                "tool_use" => {
                    let args = streamed_arguments(&block).unwrap_or_else(|| plain(&block["input"]));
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

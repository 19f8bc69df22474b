//! OpenAI's Chat Completions protocol, as it is and as compatible servers bend it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::provider::{Decoder, Incoming, Target, append, count, text_of};
use super::tool_schema::declare;
use crate::types::text::plain;
use crate::types::{Arguments, Contract, Image, Message, Reply, Request, ToolCall, Usage};

pub fn tools(tools: &[Arc<Contract>]) -> Value {
    let tool =
        |contract| Value::from_iter([("type", "function".into()), ("function", declare(contract, "parameters"))]);
    tools.iter().map(|contract| tool(contract)).collect()
}

pub fn encode(request: &Request, target: &Target) -> Value {
    let mut body = json!({ "model": target.id, "stream": true, "stream_options": { "include_usage": true } });
    if let Some(effort) = request.effort {
        body["reasoning_effort"] = effort.into();
    }
    if let Some(most) = target.max_output_tokens {
        body[if target.host == "api.openai.com" { "max_completion_tokens" } else { "max_tokens" }] = most.into();
    }
    let mut messages = Vec::with_capacity(request.messages.len() + 1);
    messages.extend((!request.system.is_empty()).then(|| json!({ "role": "system", "content": request.system })));
    let mut pictures: Vec<Image> = Vec::new();
    for (at, message) in request.messages.iter().enumerate() {
        messages.push(match message {
            Message::User { text, images } => user(text, images),
            Message::Assistant(reply) => assistant(reply, target),
            Message::Tool(result) => {
                pictures.extend_from_slice(&result.images);
                json!({ "role": "tool", "tool_call_id": result.id, "content": result.text })
            }
        });
        // A tool message holds only text, so its pictures follow the turn's last result.
        if !pictures.is_empty() && !matches!(request.messages.get(at + 1), Some(Message::Tool(_))) {
            messages.push(user("The images that the tools returned:", &std::mem::take(&mut pictures)));
        }
    }
    body["messages"] = messages.into();
    if !request.may_call_tools && !request.tools.is_empty() {
        body["tool_choice"] = "none".into();
    }
    body
}

fn user(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return json!({ "role": "user", "content": text });
    }
    let pictures = images.iter().map(|image| json!({ "type": "image_url", "image_url": { "url": image.data_url() } }));
    let parts: Value = [json!({ "type": "text", "text": text })].into_iter().chain(pictures).collect();
    json!({ "role": "user", "content": parts })
}

fn assistant(reply: &Reply, target: &Target) -> Value {
    let mut message = json!({ "role": "assistant", "content": reply.text });
    if !reply.calls.is_empty() {
        let encode_call = |call: &ToolCall| {
            let function =
                json!({ "name": call.name, "arguments": serde_json::to_string(&call.args).unwrap_or_default() });
            let mut encoded = json!({ "id": call.id, "type": "function", "function": function });
            call.native.iter().filter(|_| reply.provider == target.stamp).for_each(|(k, v)| encoded[k] = v.clone());
            encoded
        };
        message["tool_calls"] = reply.calls.iter().map(encode_call).collect();
        if reply.text.is_empty() {
            message["content"] = Value::Null;
        }
        // DeepSeek refuses a turn with calls and no reasoning, even one that another model made.
        if target.host == "api.deepseek.com" {
            message["reasoning_content"] = "".into();
        }
    }
    target.native(reply).as_object().into_iter().flatten().for_each(|(key, value)| message[key] = value.clone());
    message
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    native: Arguments,
}

#[derive(Default)]
pub struct Stream {
    calls: Vec<PartialCall>,
    /// Reasoning, under the name that it came by and must go back by.
    native: Arguments,
    details: Vec<Arguments>,
}

impl Stream {
    /// A new id opens a call. A fragment without one continues the last call of its index, or else the last of all.
    fn fragment(&mut self, fragment: &Value) {
        let (index, id, function) = (fragment["index"].as_u64(), plain(&fragment["id"]), &fragment["function"]);
        let name = text_of(&function["name"]);
        let continued = self.calls.iter().rposition(|call| {
            (index.is_none() || call.index.is_none() || call.index == index)
                && (id.is_empty() || call.id == id || (call.id.is_empty() && index.is_some()))
        });
        // Without distinct ids or indexes, a name after whole arguments is the only sign of another call.
        let is_whole = |call: &PartialCall| serde_json::from_str::<Arguments>(&call.arguments).is_ok();
        let brings_arguments = !plain(&function["arguments"]).is_empty();
        let starts_anew = |call: &PartialCall| {
            !name.is_empty()
                && !call.name.is_empty()
                && (call.name != name || (is_whole(call) && (brings_arguments || id.is_empty())))
        };
        let at = continued.filter(|at| !starts_anew(&self.calls[*at])).unwrap_or_else(|| {
            self.calls.push(PartialCall { index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if !id.is_empty() {
            call.id = id;
        }
        if !name.is_empty() {
            call.name = name;
        }
        call.arguments += &plain(&function["arguments"]);
        call.native.extend(fragment.get("extra_content").map(|extra| ("extra_content".into(), extra.clone())));
    }

    /// OpenRouter streams signed reasoning in pieces, and wants each block back whole.
    fn detail(&mut self, piece: &Arguments) {
        let same_block = |last: &&mut Arguments| {
            ["type", "index"].iter().all(|key| last.get(*key) == piece.get(*key)) && !piece.contains_key("data")
        };
        let Some(last) = self.details.last_mut().filter(same_block) else { return self.details.push(piece.clone()) };
        for (key, value) in piece.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            match key.as_str() {
                "text" | "summary" => append(last, key, value),
                _ => drop(last.insert(key.clone(), value.clone())),
            }
        }
    }
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, incoming: &mut Incoming) {
        let (choice, usage) = (&event["choices"][0], &event["usage"]);
        let delta = &choice["delta"];
        let has_text = |key: &&str| delta[*key].as_str().is_some_and(|text| !text.is_empty());
        if let Some(key) = ["reasoning_content", "reasoning"].into_iter().find(has_text) {
            incoming.reasoning(&delta[key]);
            append(&mut self.native, key, &delta[key]);
        }
        let details = delta["reasoning_details"].as_array().into_iter().flatten();
        details.filter_map(Value::as_object).for_each(|piece| self.detail(piece));
        incoming.text(&delta["content"]);
        incoming.text(&delta["refusal"]);
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|fragment| self.fragment(fragment));
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            incoming.complete = true;
            incoming.reply.cut_short = matches!(reason, "length" | "content_filter");
        }
        if usage.is_object() {
            incoming.reply.usage = Usage {
                input_tokens: count(&usage["prompt_tokens"]),
                output_tokens: count(&usage["completion_tokens"]),
                cached_tokens: count(&usage["prompt_tokens_details"]["cached_tokens"])
                    .max(count(&usage["prompt_cache_hit_tokens"])),
            };
        }
    }

    fn finish(&mut self, reply: &mut Reply) {
        let whole =
            |it: PartialCall| ToolCall { native: it.native, ..ToolCall::from_text(it.id, it.name, &it.arguments) };
        reply.calls = self.calls.drain(..).map(whole).collect();
        if !self.details.is_empty() {
            self.native.insert("reasoning_details".into(), json!(self.details));
        }
        if !self.native.is_empty() {
            reply.native = std::mem::take(&mut self.native).into();
        }
    }
}

//! OpenAI's Chat Completions protocol, as it is and as compatible servers bend it.

use rhagent_config::providers::Quirk;
use rhagent_core::text::plain;
use rhagent_core::{Arguments, Image, Message, Reply, ToolCall, Usage};
use serde_json::{Value, json};

use crate::arguments::{add_arguments, is_of_another_call, streamed_arguments};
use crate::incoming::{Decoder, Finish, Incoming, append, count, items_of, text_of};
use crate::protocol::{Declaration, Entry, Options, Protocol, System};

pub struct Chat;

impl Protocol for Chat {
    fn route(&self, _: &str) -> String {
        "chat/completions".into()
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn system(&self, prompt: &str) -> System {
        System::FirstMessage(json!({ "role": "system", "content": prompt }))
    }

    fn tools(&self, tools: Vec<Declaration>, _: &[Quirk]) -> Value {
        let wrap =
            |it: Declaration| Value::from_iter([("type", "function".into()), ("function", it.into_json("parameters"))]);
        tools.into_iter().map(wrap).collect()
    }

    /// Few of the servers that speak this protocol do.
    fn takes_documents(&self) -> bool {
        false
    }

    fn has_images_in_results(&self) -> bool {
        false
    }

    fn message(&self, message: &Message, quirks: &[Quirk]) -> Entry {
        Entry::Items(vec![match message {
            Message::User { text, images } => user(text, images),
            Message::Assistant(reply) => assistant(reply, quirks),
            Message::Tool(result) => json!({ "role": "tool", "tool_call_id": result.id, "content": result.text }),
        }])
    }

    fn options(&self, options: &Options) -> Value {
        let mut body = json!({ "model": options.id, "stream": true });
        if !options.quirks.contains(&Quirk::NoStreamOptions) {
            body["stream_options"] = json!({ "include_usage": true });
        }
        if let Some(effort) = options.effort.word() {
            body["reasoning_effort"] = effort.into();
        }
        if let Some(most) = options.max_output_tokens {
            let is_renamed = options.quirks.contains(&Quirk::MaxCompletionTokens);
            body[if is_renamed { "max_completion_tokens" } else { "max_tokens" }] = most.into();
        }
        if let Some(key) = options.cache_key {
            body["prompt_cache_key"] = key.into();
        }
        if options.forbids_calls {
            body["tool_choice"] = "none".into();
        }
        body
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Stream>::default()
    }
}

fn user(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return json!({ "role": "user", "content": text });
    }
    let pictures = images.iter().map(|image| json!({ "type": "image_url", "image_url": { "url": image.data_url() } }));
    let parts: Value = [json!({ "type": "text", "text": text })].into_iter().chain(pictures).collect();
    json!({ "role": "user", "content": parts })
}

fn assistant(reply: &Reply, quirks: &[Quirk]) -> Value {
    let mut message = json!({ "role": "assistant", "content": reply.text });
    if !reply.calls.is_empty() {
        let encode_call = |call: &ToolCall| {
            let function =
                json!({ "name": call.name, "arguments": serde_json::to_string(&call.args).unwrap_or_default() });
            let mut encoded = json!({ "id": call.id, "type": "function", "function": function });
            call.native.iter().for_each(|(key, value)| encoded[key] = value.clone());
            encoded
        };
        message["tool_calls"] = reply.calls.iter().map(encode_call).collect();
        if reply.text.is_empty() {
            message["content"] = Value::Null;
        }
    }
    if quirks.contains(&Quirk::ReasoningContent) {
        message["reasoning_content"] = "".into();
    }
    for (key, value) in reply.native.as_object().into_iter().flatten() {
        if key == "thinking" {
            let text = (!reply.text.is_empty()).then(|| json!({ "type": "text", "text": reply.text }));
            message["content"] = [value.clone()].into_iter().chain(text).collect();
        } else {
            message[key] = value.clone();
        }
    }
    message
}

fn finish(choice: &Value) -> Option<Finish> {
    let reason = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty())?;
    // OpenRouter reports some of Gemini's faults as `stop`, with the real reason beside it.
    if let Some(native) = choice["native_finish_reason"].as_str().filter(|it| it.starts_with("MALFORMED")) {
        return Some(Finish::BadCall(native.into()));
    }
    Some(match reason.to_lowercase().as_str() {
        "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "end" | "end_turn" | "stop_sequence"
        | "tool_use" => Finish::Whole,
        "length" | "max_tokens" => Finish::Length,
        "model_length" | "model_context_window_exceeded" => Finish::Window,
        "content_filter" | "sensitive" => Finish::Filtered(reason.into()),
        "refusal" => Finish::Refused(reason.into()),
        "error" | "network_error" | "abort" | "insufficient_system_resource" => Finish::Failed(reason.into()),
        _ => Finish::Unknown(reason.into()),
    })
}

fn usage(usage: &Value) -> Usage {
    let (input_tokens, details) = (count(&usage["prompt_tokens"]), &usage["prompt_tokens_details"]);
    let cached = [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]];
    // Of a request with the user's own upstream key, OpenRouter's `cost` is only its fee.
    let dollars = usage["cost"].as_f64().filter(|_| usage["is_byok"] == false);
    Usage {
        input_tokens,
        // xAI counts reasoning in the total alone.
        output_tokens: count(&usage["completion_tokens"])
            .max(count(&usage["total_tokens"]).saturating_sub(input_tokens)),
        cached_tokens: cached.map(count).into_iter().max().unwrap_or(0),
        cache_write_tokens: count(&details["cache_write_tokens"]),
        billed: (dollars.unwrap_or(0.0) * 1e9).round() as u64,
    }
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: Arguments,
    native: Arguments,
}

#[derive(Default)]
struct Stream {
    calls: Vec<PartialCall>,
    /// Reasoning, under the name that it came by and must go back by.
    native: Arguments,
    details: Vec<Arguments>,
    /// Reasoning that came as a part of the content, as Mistral's does.
    thinking: Arguments,
    refusal: String,
    announced_calls: bool,
}

impl Stream {
    /// Content is text, or a list of typed parts.
    fn content(&mut self, content: &Value, incoming: &mut Incoming) {
        incoming.text(content);
        for part in items_of(content) {
            if part["type"] != "thinking" {
                incoming.text(&part["text"]);
                self.refusal += &text_of(&part["refusal"]);
                continue;
            }
            for piece in items_of(&part["thinking"]).iter().map(|it| &it["text"]).chain([&part["thinking"]]) {
                incoming.reasoning(piece);
                append(&mut self.thinking, "text", piece);
            }
            append(&mut self.thinking, "signature", &part["signature"]);
        }
    }

    /// A new id opens a call. A fragment without one continues the last call of its index, or else the last of all.
    fn fragment(&mut self, fragment: &Value) {
        let (index, id, function) = (fragment["index"].as_u64(), plain(&fragment["id"]), &fragment["function"]);
        let name = text_of(&function["name"]);
        let continued = self.calls.iter().rposition(|call| {
            (index.is_none() || call.index.is_none() || call.index == index)
                && (id.is_empty() || call.id == id || (call.id.is_empty() && index.is_some()))
        });
        // Without distinct ids or indexes, a name after whole arguments is the only sign of another call.
        let piece = plain(&function["arguments"]);
        let brings_others = |call: &PartialCall| {
            (!piece.is_empty() || id.is_empty()) && is_of_another_call(&call.arguments, &piece, !id.is_empty())
        };
        let starts_anew = |call: &PartialCall| {
            !name.is_empty() && !call.name.is_empty() && (call.name != name || brings_others(call))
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
        add_arguments(&mut call.arguments, &function["arguments"]);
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
        let choice = &event["choices"][0];
        let delta = &choice["delta"];
        let has_text = |key: &&str| delta[*key].as_str().is_some_and(|text| !text.is_empty());
        if let Some(key) = ["reasoning_content", "reasoning"].into_iter().find(has_text) {
            incoming.reasoning(&delta[key]);
            append(&mut self.native, key, &delta[key]);
        }
        items_of(&delta["reasoning_details"]).iter().filter_map(Value::as_object).for_each(|piece| self.detail(piece));
        self.content(&delta["content"], incoming);
        self.refusal += &text_of(&delta["refusal"]);
        items_of(&delta["tool_calls"]).iter().for_each(|fragment| self.fragment(fragment));
        if let Some(finish) = finish(choice) {
            self.announced_calls |= matches!(choice["finish_reason"].as_str(), Some("tool_calls" | "function_call"));
            incoming.end(finish);
        }
        // Groq and Moonshot each have a place of their own for it.
        let places = [&event["usage"], &event["x_groq"]["usage"], &choice["usage"]];
        if let Some(found) = places.into_iter().map(usage).find(|it| it.total() > 0) {
            incoming.reply.usage = found;
        }
    }

    /// Some servers give no reason for a reply that ends well.
    fn done(&mut self, incoming: &mut Incoming) {
        incoming.end(Finish::Whole);
    }

    fn finish(&mut self, incoming: &mut Incoming) {
        if !self.refusal.is_empty() {
            incoming.finish = Some(Finish::Refused(std::mem::take(&mut self.refusal)));
        } else if self.announced_calls && self.calls.is_empty() {
            incoming.end(Finish::BadCall("a call was announced, and none came".into()));
        }
        let whole = |it: PartialCall| {
            let arguments = streamed_arguments(&it.arguments.into()).unwrap_or_default();
            ToolCall { native: it.native, ..ToolCall::from_text(it.id, it.name, &arguments) }
        };
        incoming.reply.calls = self.calls.drain(..).map(whole).collect();
        if !self.details.is_empty() {
            self.native.insert("reasoning_details".into(), json!(self.details));
        }
        if let Some(text) = self.thinking.get("text") {
            let mut part = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": text }] });
            if let Some(signature) = self.thinking.get("signature") {
                part["signature"] = signature.clone();
            }
            self.native.insert("thinking".into(), part);
        }
        if !self.native.is_empty() {
            incoming.reply.native = std::mem::take(&mut self.native).into();
        }
    }
}

//! OpenAI's Responses protocol, with nothing stored on the server.

use rhagent_config::providers::{Quirk, Reasoning};
use rhagent_core::text::plain;
use rhagent_core::{Arguments, Image, Message, ToolCall, Usage};
use serde_json::{Value, json};

use crate::arguments::{add_arguments, is_object, streamed_arguments};
use crate::effort::Effort;
use crate::incoming::{Decoder, Finish, Incoming, count, items_of, text_of};
use crate::protocol::{Declaration, Entry, Options, Protocol, System, replay};

const NAMESPACE: &str = "rhagent";

pub struct Responses;

impl Protocol for Responses {
    fn route(&self, _: &str) -> String {
        "responses".into()
    }

    fn history_key(&self) -> &'static str {
        "input"
    }

    fn system(&self, prompt: &str) -> System {
        System::Field("instructions", prompt.into())
    }

    fn tools(&self, tools: Vec<Declaration>, quirks: &[Quirk]) -> Value {
        let function = |tool: Declaration| {
            let mut tool = tool.into_json("parameters");
            (tool["type"], tool["strict"]) = ("function".into(), false.into());
            tool
        };
        let tools: Value = tools.into_iter().map(function).collect();
        if !quirks.contains(&Quirk::ToolNamespace) {
            return tools;
        }
        json!([{ "type": "namespace", "name": NAMESPACE, "description": "The agent's tools.", "tools": tools }])
    }

    fn has_images_in_results(&self) -> bool {
        true
    }

    fn message(&self, message: &Message, quirks: &[Quirk]) -> Entry {
        Entry::Items(match message {
            Message::User { text, images } => vec![json!({ "role": "user", "content": content(text, images) })],
            Message::Assistant(reply) => replay(reply, said, |call| {
                let arguments = serde_json::to_string(&call.args).unwrap_or_default();
                let mut item =
                    json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments });
                if quirks.contains(&Quirk::ToolNamespace) {
                    item["namespace"] = NAMESPACE.into();
                }
                item
            }),
            Message::Tool(result) => {
                let mut item = json!({ "type": "function_call_output", "call_id": result.id });
                item["output"] = content(&result.text, &result.images);
                vec![item]
            }
        })
    }

    fn options(&self, options: &Options) -> Value {
        let mut body = json!({ "model": options.id, "stream": true, "store": false });
        if let Some(effort) = options.effort.word() {
            body["reasoning"] = json!({ "effort": effort });
            if options.effort != Effort::Off {
                body["reasoning"]["summary"] = "auto".into();
            }
        }
        if options.reasoning != Some(Reasoning::No) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(most) = options.max_output_tokens {
            body["max_output_tokens"] = most.into();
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

fn content(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let pictures = images.iter().map(|it| match it.is_document() {
        true => json!({ "type": "input_file", "filename": "document.pdf", "file_data": it.data_url() }),
        false => json!({ "type": "input_image", "image_url": it.data_url(), "detail": "auto" }),
    });
    [json!({ "type": "input_text", "text": text })].into_iter().chain(pictures).collect()
}

fn said(text: &str) -> Value {
    json!({ "type": "message", "role": "assistant", "content": text })
}

fn finish(status: &str, response: &Value) -> Finish {
    match (status, response["incomplete_details"]["reason"].as_str()) {
        ("completed", _) => Finish::Whole,
        ("incomplete", None | Some("max_output_tokens" | "max_tokens")) => Finish::Length,
        ("incomplete", Some(reason @ "content_filter")) => Finish::Filtered(reason.into()),
        (status, reason) => Finish::Unknown(reason.unwrap_or(status).into()),
    }
}

fn usage(usage: &Value) -> Usage {
    Usage {
        input_tokens: count(&usage["input_tokens"]),
        output_tokens: count(&usage["output_tokens"]),
        cached_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
        cache_write_tokens: count(&usage["input_tokens_details"]["cache_write_tokens"]),
        billed: 0,
    }
}

#[derive(Default)]
struct Stream {
    /// Each item under its `output_index`, which some servers leave out.
    items: Vec<(Value, Arguments)>,
    refusal: String,
}

impl Stream {
    /// The item that an event is about: by index, else by id, else the last.
    fn item_of(&mut self, event: &Value) -> Option<&mut Arguments> {
        let ids = [&event["item_id"], &event["item"]["id"], &event["item"]["call_id"]];
        let has_id = |item: &Arguments| {
            ["id", "call_id"].iter().filter_map(|key| item.get(*key)).any(|id| id.is_string() && ids.contains(&id))
        };
        let found = self.items.iter_mut().rfind(|(index, item)| match &event["output_index"] {
            Value::Null => has_id(item) || ids.iter().all(|id| id.is_null()),
            wanted => index == wanted,
        });
        found.map(|(_, item)| item)
    }

    /// The last event repeats the output. Some servers send items, or a reasoning item's content, only there.
    fn complete(&mut self, output: &[Value]) {
        let whole = output.iter().filter_map(Value::as_object);
        if output.len() > self.items.len() {
            self.items = whole.map(|it| (Value::Null, it.clone())).collect();
            return;
        }
        for item in whole {
            let Some(content) = item.get("encrypted_content").filter(|it| it.is_string()) else { continue };
            let lacks_it = |known: &Arguments| {
                known.get("id") == item.get("id") && known.get("encrypted_content").is_none_or(Value::is_null)
            };
            if let Some((_, known)) = self.items.iter_mut().find(|(_, known)| lacks_it(known)) {
                known.insert("encrypted_content".into(), content.clone());
            }
        }
    }
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, incoming: &mut Incoming) {
        let item = || event["item"].as_object().cloned().unwrap_or_default();
        let response = &event["response"];
        match event["type"].as_str().unwrap_or_default().trim_start_matches("response.") {
            "output_text.delta" => incoming.text(&event["delta"]),
            "refusal.delta" => self.refusal += &text_of(&event["delta"]),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => incoming.reasoning(&event["delta"]),
            "reasoning_summary_part.done" => incoming.reasoning(&"\n\n".into()),
            "output_item.added" => {
                // A note and the answer after it are two messages, which must not run together.
                if event["item"]["type"] == "message" && !incoming.reply.text.is_empty() {
                    incoming.text(&"\n\n".into());
                }
                let mut item = item();
                add_arguments(&mut item, &event["item"]["arguments"]);
                self.items.push((event["output_index"].clone(), item));
            }
            "function_call_arguments.delta" => {
                self.item_of(event).into_iter().for_each(|call| add_arguments(call, &event["delta"]));
            }
            "output_item.done" => match self.item_of(event) {
                Some(known) => known.extend(item()),
                None => self.items.push((event["output_index"].clone(), item())),
            },
            end @ ("completed" | "incomplete" | "failed") => {
                self.complete(items_of(&response["output"]));
                incoming.reply.usage = usage(&response["usage"]);
                incoming.end(finish(end, response));
                // Some servers end every reply with `completed`, and tell the truth in its status.
                incoming.end(finish(response["status"].as_str().unwrap_or(end), response));
            }
            _ => {}
        }
    }

    fn finish(&mut self, incoming: &mut Incoming) {
        let (mut native, mut worth_keeping, mut texts, mut refusal) = (Vec::new(), false, Vec::new(), String::new());
        for item in self.items.drain(..).map(|(_, item)| Value::Object(item)) {
            let joined = |key: &str| items_of(&item["content"]).iter().map(|it| text_of(&it[key])).collect::<String>();
            match item["type"].as_str().unwrap_or_default() {
                "function_call" => {
                    let (id, name) = (plain(&item["call_id"]), text_of(&item["name"]));
                    // The whole arguments come last, but not from every server.
                    let whole = Some(plain(&item["arguments"])).filter(|it| is_object(it) && it != "{}");
                    let args = whole.or_else(|| streamed_arguments(&item)).unwrap_or_else(|| plain(&item["arguments"]));
                    incoming.reply.calls.push(ToolCall::from_text(id, name, &args));
                    native.push(Value::Null);
                }
                // One with neither would be looked up by its id, and nothing is stored.
                "reasoning" if item["encrypted_content"].is_string() || item["content"].get(0).is_some() => {
                    worth_keeping = true;
                    native.push(item);
                }
                "message" => {
                    refusal += &joined("refusal");
                    let mut message = said(&joined("text"));
                    if item["phase"].is_string() {
                        (message["phase"], worth_keeping) = (item["phase"].clone(), true);
                    }
                    texts.push(joined("text"));
                    native.push(message);
                }
                _ => {}
            }
        }
        texts.retain(|text| !text.is_empty());
        if !texts.is_empty() {
            incoming.whole_text(&texts.join("\n\n"));
        }
        if let Some(refusal) = [refusal, std::mem::take(&mut self.refusal)].into_iter().find(|it| !it.is_empty()) {
            incoming.finish = Some(Finish::Refused(refusal));
        }
        if worth_keeping {
            incoming.reply.native = native.into();
        }
    }
}

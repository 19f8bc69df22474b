//! OpenAI's Responses protocol, with nothing stored on the server.

use std::sync::Arc;

use serde_json::{Value, json};

use super::parts::replay;
use super::provider::{Decoder, Incoming, Target, append, count, text_of};
use super::tool_schema::declare;
use crate::types::text::plain;
use crate::types::{Arguments, Contract, Image, Message, Reply, Request, ToolCall, Usage};

pub fn tools(tools: &[Arc<Contract>]) -> Value {
    let tool = |contract| {
        let mut tool = declare(contract, "parameters");
        (tool["type"], tool["strict"]) = ("function".into(), false.into());
        tool
    };
    tools.iter().map(|contract| tool(contract)).collect()
}

pub fn encode(request: &Request, target: &Target) -> Value {
    let mut body = json!({ "model": target.id, "stream": true, "store": false, "instructions": request.system });
    if let Some(effort) = request.effort {
        body["reasoning"] = json!({ "effort": effort, "summary": "auto" });
    }
    body["include"] = json!(["reasoning.encrypted_content"]);
    if let Some(most) = target.max_output_tokens {
        body["max_output_tokens"] = most.into();
    }
    body["input"] = request.messages.iter().flat_map(|message| items(message, target)).collect();
    if !request.may_call_tools && !request.tools.is_empty() {
        body["tool_choice"] = "none".into();
    }
    body
}

fn items(message: &Message, target: &Target) -> Vec<Value> {
    let content = |text: &str, images: &[Image]| -> Value {
        if images.is_empty() {
            return text.into();
        }
        let pictures = images.iter().map(|image| json!({ "type": "input_image", "image_url": image.data_url() }));
        [json!({ "type": "input_text", "text": text })].into_iter().chain(pictures).collect()
    };
    match message {
        Message::User { text, images } => vec![json!({ "role": "user", "content": content(text, images) })],
        Message::Assistant(reply) => replay(reply, target, said, |call| {
            let arguments = serde_json::to_string(&call.args).unwrap_or_default();
            json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments })
        }),
        Message::Tool(result) => {
            let mut item = json!({ "type": "function_call_output", "call_id": result.id });
            item["output"] = content(&result.text, &result.images);
            vec![item]
        }
    }
}

fn said(text: &str) -> Value {
    json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
}

#[derive(Default)]
pub struct Stream {
    /// Each item under its `output_index`, which some servers leave out.
    items: Vec<(Value, Arguments)>,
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
}

impl Decoder for Stream {
    fn event(&mut self, event: &Value, incoming: &mut Incoming) {
        let item = || event["item"].as_object().cloned().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default().trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => incoming.text(&event["delta"]),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => incoming.reasoning(&event["delta"]),
            "reasoning_summary_part.done" => incoming.reasoning(&"\n\n".into()),
            "output_item.added" => self.items.push((event["output_index"].clone(), item())),
            "function_call_arguments.delta" => {
                self.item_of(event).into_iter().for_each(|call| append(call, "arguments", &event["delta"]));
            }
            "output_item.done" => match self.item_of(event) {
                Some(known) => known.extend(item()),
                None => self.items.push((event["output_index"].clone(), item())),
            },
            end @ ("completed" | "incomplete") => {
                let (response, usage) = (&event["response"], &event["response"]["usage"]);
                if let Some(output) = response["output"].as_array().filter(|output| output.len() > self.items.len()) {
                    self.items =
                        output.iter().filter_map(Value::as_object).map(|it| (Value::Null, it.clone())).collect();
                }
                incoming.complete = true;
                incoming.reply.cut_short = end == "incomplete";
                incoming.reply.usage = Usage {
                    input_tokens: count(&usage["input_tokens"]),
                    output_tokens: count(&usage["output_tokens"]),
                    cached_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
                };
            }
            _ => {}
        }
    }

    fn finish(&mut self, reply: &mut Reply) {
        let (mut native, mut worth_keeping, mut whole_text) = (Vec::new(), false, String::new());
        for item in self.items.drain(..).map(|(_, item)| Value::Object(item)) {
            match item["type"].as_str().unwrap_or_default() {
                "function_call" => {
                    let (id, name) = (plain(&item["call_id"]), text_of(&item["name"]));
                    reply.calls.push(ToolCall::from_text(id, name, &plain(&item["arguments"])));
                    native.push(Value::Null);
                }
                // One with neither would be looked up by its id, and nothing is stored.
                "reasoning" if item["encrypted_content"].is_string() || item["content"].get(0).is_some() => {
                    worth_keeping = true;
                    native.push(item);
                }
                "message" => {
                    let text: String =
                        item["content"].as_array().into_iter().flatten().map(|it| text_of(&it["text"])).collect();
                    let mut message = said(&text);
                    if item["phase"].is_string() {
                        (message["phase"], worth_keeping) = (item["phase"].clone(), true);
                    }
                    whole_text += &text;
                    native.push(message);
                }
                _ => {}
            }
        }
        if reply.text.is_empty() {
            reply.text = whole_text;
        }
        if worth_keeping {
            reply.native = native.into();
        }
    }
}

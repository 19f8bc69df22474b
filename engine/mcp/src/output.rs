//! Turns a server's result into text and images for a model, and a value for a script.
//!
//! What a provider would refuse is described in words, since it would fail every later request of the conversation.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rhagent_core::text::decode;
use rhagent_core::{Image, Output};
use rmcp::model::CallToolResult;
use serde_json::{Value, json};

/// The most Base64 that every provider takes for one image.
const LARGEST_IMAGE: usize = 5 << 20;

pub fn convert(result: CallToolResult) -> Output {
    let mut images = Vec::new();
    let blocks: Vec<Value> = result.content.iter().map(|block| json!(block)).collect();
    let mut parts: Vec<String> = blocks.iter().map(|block| describe(block, &mut images)).collect();
    let value = result.structured_content.filter(|value| !value.is_null());
    // Servers are asked to repeat structured content as text, and not all do.
    let is_repeated = |value: &&Value| {
        // SDKs wrap a plain result, or a list with one block for each item, as `{"result": …}`.
        let inner = value.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("result")).unwrap_or(value);
        let says = |part: &String, value: &Value| {
            value == part || serde_json::from_str::<Value>(part).is_ok_and(|it| it == *value)
        };
        let is_said = |value: &Value| parts.iter().any(|part| says(part, value));
        is_said(value)
            || is_said(inner)
            || inner.as_array().is_some_and(|all| {
                !all.is_empty() && all.iter().zip(&parts).filter(|(it, part)| says(part, it)).count() == all.len()
            })
    };
    let unsaid = value.as_ref().filter(|value| !is_repeated(value)).map(Value::to_string);
    parts.extend(unsaid);
    Output { text: parts.join("\n"), value, images, ..Output::default() }
}

pub fn of_blocks(blocks: &[Value]) -> Output {
    let mut images = Vec::new();
    let parts: Vec<String> = blocks.iter().map(|block| describe(block, &mut images)).collect();
    Output { text: parts.join("\n"), images, ..Output::default() }
}

fn describe(block: &Value, images: &mut Vec<Image>) -> String {
    let resource = &block["resource"];
    match text(block, "type") {
        "text" => text(block, "text").to_owned(),
        "image" | "audio" => format!("[{}]", binary(text(block, "mimeType"), text(block, "data"), images)),
        "resource" if resource["text"].is_string() => {
            format!("[resource {}]\n{}", text(resource, "uri"), text(resource, "text"))
        }
        "resource" => {
            let (uri, media_type, data) = (text(resource, "uri"), text(resource, "mimeType"), text(resource, "blob"));
            let decoded = media_type.starts_with("text/").then(|| STANDARD.decode(data).ok()).flatten();
            match decoded {
                Some(bytes) => format!("[resource {uri}]\n{}", decode(&bytes)),
                None => format!("[resource {uri}: {}]", binary(media_type, data, images)),
            }
        }
        "resource_link" => {
            let about = [text(block, "name"), text(block, "description")].into_iter().filter(|it| !it.is_empty());
            format!("[link {}] {}", text(block, "uri"), about.collect::<Vec<_>>().join(": "))
        }
        _ => block.to_string(),
    }
}

fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

/// Attaches `data` if it is an image that models take, and says what it is.
fn binary(claimed_type: &str, data: &str, images: &mut Vec<Image>) -> String {
    let data: String = data.split_ascii_whitespace().collect();
    let bytes = STANDARD.decode(&data).unwrap_or_default();
    // Its first bytes count, since providers refuse an image whose stated type is wrong.
    let format = image::guess_format(&bytes).ok().filter(|it| it.reading_enabled() && data.len() <= LARGEST_IMAGE);
    match format.map(|it| it.to_mime_type()) {
        Some(media_type) => {
            images.push(Image { media_type: media_type.into(), data });
            format!("{media_type}, attached")
        }
        None => {
            let what = if claimed_type.is_empty() { "data" } else { claimed_type };
            format!("{what}, {} bytes, not shown", bytes.len())
        }
    }
}

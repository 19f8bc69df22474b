//! Puts a server's form to the user as a question.
//!
//! Only a person answers. With nobody there the form is cancelled, whatever defaults it has.

use rhagent_core::text::plain;
use rhagent_core::{Answer, Arguments, Caller, Field, Question};
use rmcp::model::{ElicitResult, ElicitationAction};
use serde_json::Value;

/// What a server wants to know: its words, and a flat JSON Schema for the answer.
pub struct Form {
    pub message: String,
    pub schema: Value,
}

impl Form {
    pub async fn put_to(&self, user: &dyn Caller, server: &str) -> ElicitResult {
        let properties = || self.schema["properties"].as_object().into_iter().flatten();
        let question = Question {
            title: format!("The MCP server `{server}` asks"),
            description: Some(self.message.clone()),
            fields: properties().map(|(name, property)| self.field(name, property)).collect(),
        };
        let Answer::Submitted(given) = user.ask(question).await else { return cancelled() };
        let values = properties().filter_map(|(name, property)| {
            let filled = given.get(name).filter(|value| !value.is_null() && *value != "");
            Some((name.clone(), typed(filled.or(property.get("default"))?, property)))
        });
        ElicitResult::new(ElicitationAction::Accept).with_content(values.collect::<Arguments>().into())
    }

    fn field(&self, name: &str, property: &Value) -> Field {
        let is_list = property["type"] == "array";
        let options = choices(if is_list { &property["items"] } else { property });
        let kind = match (is_list, options.is_empty()) {
            (true, _) => "multiselect",
            (false, false) => "select",
            (false, true) if property["type"] == "boolean" => "confirm",
            (false, true) => "text",
        };
        let default = &property["default"];
        Field {
            name: name.into(),
            kind: kind.into(),
            label: property["title"].as_str().or(property["description"].as_str()).map(String::from),
            options,
            default: if default.is_number() { default.to_string().into() } else { default.clone() },
            required: self.schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name)),
        }
    }
}

pub fn cancelled() -> ElicitResult {
    ElicitResult::new(ElicitationAction::Cancel)
}

fn choices(schema: &Value) -> Vec<String> {
    let listed = |keyword| schema[keyword].as_array().into_iter().flatten();
    listed("enum").chain(listed("oneOf").chain(listed("anyOf")).map(|choice| &choice["const"])).map(plain).collect()
}

/// Numbers are typed as text. One that does not parse goes as it is, for the server to refuse.
fn typed(value: &Value, property: &Value) -> Value {
    let is_number = property["type"] == "number" || property["type"] == "integer";
    let number = value.as_str().filter(|_| is_number).and_then(|text| text.trim().parse().ok());
    number.map_or_else(|| value.clone(), Value::Number)
}

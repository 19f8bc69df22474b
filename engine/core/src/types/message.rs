//! The history of a conversation, in a form that belongs to no provider.
//!
//! These types are written to disk as they stand, so a field may be added but never renamed.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Arguments;

/// One entry of a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// What the user, or the engine on their behalf, said.
    User {
        /// The words.
        text: String,
        /// Attached images.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// One turn of the model.
    Assistant(Reply),
    /// The result of one of the last turn's calls.
    Tool(ToolResult),
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new() }
    }

    pub fn images(&self) -> &[Image] {
        match self {
            Self::User { images, .. } | Self::Tool(ToolResult { images, .. }) => images,
            Self::Assistant(_) => &[],
        }
    }

    /// The words of the message, whoever said them.
    pub fn text(&self) -> &str {
        match self {
            Self::User { text, .. } | Self::Assistant(Reply { text, .. }) | Self::Tool(ToolResult { text, .. }) => text,
        }
    }
}

/// An image for the model to look at, or a PDF whose text is in the message too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file's bytes in Base64.
    pub data: String,
}

impl Image {
    #[doc(hidden)]
    pub fn is_document(&self) -> bool {
        self.media_type == "application/pdf"
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

/// One whole turn of a model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// What it said.
    pub text: String,
    /// The tools it wants run. With none, the run ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// What the turn cost.
    pub usage: Usage,
    /// `PROVIDER/HASH`: who may be sent the `native` parts again, and after what.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub provider: String,
    /// Reasoning and signatures in the provider's own form. In a list, `null` marks the place of the next call.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub native: Value,
    /// What the request had to change before the model took it. Later requests to that model change the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workarounds: Option<Box<Workarounds>>,
    /// The provider stopped it at its limit on output.
    #[serde(skip)]
    pub cut_short: bool,
    /// It was a content filter that cut it short.
    #[serde(skip)]
    pub filtered: bool,
}

impl Reply {
    /// A turn that answers.
    pub fn answer(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A turn that calls tools.
    pub fn calling(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self { calls: calls.into_iter().collect(), ..Self::default() }
    }
}

/// The changes that made one model take a request that it had refused.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workarounds {
    /// `PROVIDER:ID`.
    pub model: String,
    /// Kept as JSON, so that one from a newer release is passed over.
    pub changes: Vec<Value>,
}

/// A model's wish to run a tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// Unique in the conversation. The engine supplies one where it is empty or taken.
    pub id: String,
    /// The tool's name as the model knows it.
    pub name: String,
    /// The arguments, by parameter name.
    pub args: Arguments,
    /// Why the arguments could not be read. Such a call is not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    /// Fields that the provider wants back with this call.
    #[serde(skip_serializing_if = "Arguments::is_empty")]
    pub native: Arguments,
}

impl ToolCall {
    /// A call of the tool `name`. `args` must be a JSON object.
    pub fn new(name: impl Into<String>, args: Value) -> Self {
        let call = Self { name: name.into(), ..Self::default() };
        match args {
            Value::Object(args) => Self { args, ..call },
            Value::Null => call,
            _ => Self { malformed: Some("they are not a JSON object".into()), ..call },
        }
    }

    /// A call whose arguments came as JSON text, which may be empty or cut off.
    pub fn from_text(id: String, name: String, args: &str) -> Self {
        let parsed = if args.trim().is_empty() { Ok(Value::Null) } else { crate::types::json::parse(args) };
        match parsed {
            Ok(args) => Self { id, ..Self::new(name, args) },
            Err(error) => Self { id, name, malformed: Some(format!("invalid JSON, {error}")), ..Self::default() },
        }
    }
}

/// What a call gave, as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the call.
    pub id: String,
    /// The name that the call used.
    pub name: String,
    /// The output, or `ERROR: ` and the cause.
    pub text: String,
    /// Whether the call failed.
    #[serde(default)]
    pub is_error: bool,
    /// Images that the tool returned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl ToolResult {
    pub fn error(call: &ToolCall, cause: impl std::fmt::Display) -> Self {
        let (id, name) = (call.id.clone(), call.name.clone());
        Self { id, name, text: format!("ERROR: {cause}"), is_error: true, images: Vec::new() }
    }
}

/// Tokens spent.
#[derive(Debug, Clone, Copy, Default, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Tokens sent, cached ones included.
    pub input_tokens: u64,
    /// Tokens received, reasoning included.
    pub output_tokens: u64,
    /// The part of the input that the provider read from its cache.
    pub cached_tokens: u64,
    /// The part of the input that the provider wrote to its cache. It serves only to price a request.
    #[serde(skip)]
    pub cache_write_tokens: u64,
    /// What the provider says that it charged, in billionths of a dollar, or 0.
    #[serde(skip)]
    pub billed: u64,
}

impl Usage {
    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// By what is stored, so that a usage equals itself read back.
impl PartialEq for Usage {
    fn eq(&self, other: &Self) -> bool {
        let counts = |it: &Self| (it.input_tokens, it.output_tokens, it.cached_tokens);
        counts(self) == counts(other)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.billed = self.billed.saturating_add(other.billed);
    }
}

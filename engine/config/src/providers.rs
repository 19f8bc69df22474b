//! The settings of providers and models. `docs/models.md` describes each.

use std::collections::BTreeMap;

use rhagent_core::Arguments;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    #[default]
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Gemini,
}

/// What only tunes a protocol is not serialized, so that `config()` stays small.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Provider {
    #[serde(serialize_with = "api_or_default")]
    pub api: Option<Api>,
    /// The protocol to use where `api` is unset, unless the user has given a `base_url`.
    #[serde(skip_serializing)]
    pub hosted_api: Option<Api>,
    pub base_url: Option<String>,
    /// A variable whose value takes the place of the shipped `base_url`.
    #[serde(skip_serializing)]
    pub base_url_env: Option<String>,
    /// The path that the variable's value leaves out.
    #[serde(skip_serializing)]
    pub base_url_suffix: String,
    pub api_key_env: Option<String>,
    pub default_model: Option<String>,
    /// It gives way to the user's own providers: it is picked after them, and needs no key at their `base_url`.
    #[serde(skip_serializing)]
    pub yields: bool,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    /// The provider whose entries in the catalogue describe these models, if it is another.
    #[serde(skip_serializing)]
    pub catalogue: Option<String>,
    /// What is assumed of a model that nothing else describes.
    #[serde(skip_serializing)]
    pub defaults: Option<Box<ModelFacts>>,
    /// The kind of local server, which can be asked for its window.
    #[serde(skip_serializing)]
    pub server: Option<LocalServer>,
    #[serde(skip_serializing)]
    pub quirks: Vec<Quirk>,
    /// More phrases by which its errors say that a request is too long.
    #[serde(skip_serializing)]
    pub overflow_phrases: Vec<String>,
    #[serde(skip_serializing)]
    pub headers: BTreeMap<String, String>,
    /// Merged into each request.
    pub body: Arguments,
    /// Merged into a request in place of the effort `none`.
    #[serde(skip_serializing)]
    pub no_reasoning: Arguments,
}

fn api_or_default<S: Serializer>(api: &Option<Api>, serializer: S) -> Result<S::Ok, S::Error> {
    api.unwrap_or_default().serialize(serializer)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LocalServer {
    Ollama,
    LlamaCpp,
    LmStudio,
    Vllm,
}

/// A way in which a provider differs from others that speak its protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Quirk {
    /// It takes `prompt_cache_key`.
    CacheKey,
    /// Its own limit on output is low, so it is sent the model's.
    OutputLimit,
    /// It wants that limit as `max_completion_tokens`.
    MaxCompletionTokens,
    /// It refuses `stream_options`.
    NoStreamOptions,
    /// It refuses a turn that has calls and no `reasoning_content`.
    ReasoningWithCalls,
    /// It wants ids of nine letters or digits, and a turn of the model before each later message of the user.
    StrictTurns,
}

/// Prices are per million tokens.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelFacts {
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub images: Option<bool>,
    pub reasoning: Option<Reasoning>,
    /// The levels of effort that it takes. With none, any level is passed on.
    pub efforts: Option<Vec<String>>,
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub cached_price: Option<f64>,
    pub cache_write_price: Option<f64>,
    pub long_context: Option<LongContext>,
}

/// The prices of a whole request whose input is more than `above` tokens.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct LongContext {
    pub above: u64,
    pub input_price: f64,
    pub output_price: f64,
    pub cached_price: Option<f64>,
    pub cache_write_price: Option<f64>,
}

/// How a model is told to reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reasoning {
    /// It does not.
    No,
    /// By a level of effort.
    Levels,
    /// By a budget of tokens.
    Budget,
    /// By a level, and it thinks unless told not to.
    Adaptive,
    /// As `Adaptive`, but its least is Anthropic's `between_tools`.
    BetweenTools,
}

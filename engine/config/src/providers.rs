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

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Provider {
    pub api: Option<Api>,
    /// The protocol to use where `api` is unset, unless the user has given a `base_url`.
    pub hosted_api: Option<Api>,
    pub base_url: Option<String>,
    /// A variable whose value takes the place of the shipped `base_url`.
    pub base_url_env: Option<String>,
    /// The path that the variable's value leaves out.
    pub base_url_suffix: String,
    /// Hosts that `base_url` may come to and that do not exist, each with the one that serves in its place.
    pub host_aliases: BTreeMap<String, String>,
    /// The path of a request below `base_url`, with `{model}` in it, if that is not the protocol's own.
    pub route: Option<String>,
    pub api_key_env: Option<String>,
    /// More variables that may hold its key, each with the header that such a key goes in.
    pub other_key_env: BTreeMap<String, String>,
    /// A shell command that prints the key.
    pub api_key_command: String,
    /// How long a key from that command lasts.
    pub api_key_seconds: Option<u32>,
    /// The headers that the key goes in, if not in the protocol's own.
    pub api_key_headers: Vec<String>,
    pub sign_in: SignIn,
    /// What the id of each model begins with, which users may leave out.
    pub model_prefix: String,
    /// Patterns of ids, each with the provider that serves those models for this one.
    pub hands_over: BTreeMap<String, String>,
    pub default_model: Option<String>,
    /// It gives way to the user's own providers: it is picked after them, and needs no key at their `base_url`.
    pub yields: bool,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    /// The most output that is asked for unless the user says otherwise, where that counts toward a rate limit.
    pub usual_output_tokens: Option<u64>,
    /// The provider whose entries in the catalogue describe these models, if it is another.
    pub catalogue: Option<String>,
    /// What is assumed of a model that nothing else describes.
    pub defaults: Option<Box<ModelFacts>>,
    /// The kind of local server, which can be asked for its window.
    pub server: Option<LocalServer>,
    pub quirks: Vec<Quirk>,
    /// More phrases by which its errors say that a request is too long.
    pub overflow_phrases: Vec<String>,
    pub headers: BTreeMap<String, String>,
    /// A variable that holds more headers, as a `Name: value` on each line.
    pub headers_env: Option<String>,
    /// Merged into each request.
    pub body: Arguments,
    /// Merged into a request in place of the effort `none`.
    pub no_reasoning: Arguments,
    /// Fields that are left out of each request.
    pub omit: Vec<String>,
}

/// Sign in with ChatGPT.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SignIn {
    pub issuer: Option<String>,
    /// The user's name for the account in use, if they have several.
    pub account: String,
    /// Fields that a request on the user's plan must not have.
    pub omit: Vec<String>,
}

impl Provider {
    /// What its sign-in is filed under. That holds its address, so the token reaches no other.
    pub fn sign_in_key(&self) -> String {
        format!("{} with ChatGPT {}", self.base_url.as_deref().unwrap_or_default(), self.sign_in.account)
    }
}

/// Scripts see only this, so that `config()` stays small and holds no key.
impl Serialize for Provider {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let shown = serde_json::json!({
            "api": self.api.unwrap_or_default(), "base_url": self.base_url, "api_key_env": self.api_key_env,
            "default_model": self.default_model, "context_window": self.context_window,
            "max_output_tokens": self.max_output_tokens, "body": self.body,
        });
        shown.serialize(serializer)
    }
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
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
    /// It refuses a turn of the model that has no `reasoning_content`.
    #[serde(alias = "reasoning-with-calls")]
    ReasoningContent,
    /// It takes functions only inside a namespace.
    ToolNamespace,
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

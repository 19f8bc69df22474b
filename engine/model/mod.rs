//! Providers, streaming and retry. Nothing here knows what a tool does.

mod anthropic;
mod chat;
mod failure;
mod gemini;
mod http;
mod outage;
mod parts;
mod provider;
mod responses;
mod retry;
mod scripted;
mod tool_schema;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use http::{Http, describe as describe_http_error};
pub(crate) use outage::{Health, check_health};
pub(crate) use retry::{Progress, respond_with_retries, wait_out_outage};
pub(crate) use scripted::ScriptedModel;

use crate::config::{Config, ModelFacts};
use crate::types::{Error, Model, Result, Usage};

/// The window assumed where no setting gives one. A provider's overflow error corrects a wrong guess.
const USUAL_CONTEXT_WINDOW: u64 = 128_000;

/// A model, ready to be asked.
pub(crate) struct ResolvedModel {
    /// `PROVIDER:ID`.
    pub name: String,
    pub model: Arc<dyn Model>,
    pub context_window: u64,
    prices: Option<ModelFacts>,
    throttle: retry::Throttle,
    watch: outage::Watch,
}

impl ResolvedModel {
    fn new(name: String, model: Arc<dyn Model>, context_window: Option<u64>, prices: Option<&ModelFacts>) -> Arc<Self> {
        let context_window = context_window.unwrap_or(USUAL_CONTEXT_WINDOW);
        Arc::new(Self {
            name,
            model,
            context_window,
            prices: prices.cloned(),
            throttle: Default::default(),
            watch: Default::default(),
        })
    }

    /// How many tokens a conversation should stay within.
    pub fn usable_window(&self) -> u64 {
        self.context_window
    }

    /// What one request cost in dollars, or `None` if the model's price is unknown.
    pub fn cost(&self, usage: Usage) -> Option<f64> {
        let prices = self.prices.as_ref().filter(|it| it.input_price.or(it.output_price).is_some())?;
        let input = prices.input_price.unwrap_or(0.0);
        let per_million = usage.input_tokens.saturating_sub(usage.cached_tokens) as f64 * input
            + usage.cached_tokens as f64 * prices.cached_price.unwrap_or(input)
            + usage.output_tokens as f64 * prices.output_price.unwrap_or(0.0);
        Some(per_million / 1e6)
    }
}

/// Turns names into models.
pub(crate) struct Models {
    config: Arc<Config>,
    http: Arc<Http>,
    /// The embedding program's own model, which serves whenever none is named.
    custom: Option<Arc<ResolvedModel>>,
    known: Mutex<HashMap<String, Arc<ResolvedModel>>>,
    /// No provider may be contacted, so the custom model serves every name.
    offline: bool,
}

impl Models {
    pub fn new(config: Arc<Config>, http: Arc<Http>, custom: Option<Arc<dyn Model>>, offline: bool) -> Self {
        let custom = custom.map(|model| {
            let context_window = config.settings.models.get("custom").and_then(|facts| facts.context_window);
            ResolvedModel::new("custom".into(), model, context_window, config.settings.models.get("custom"))
        });
        Self { config, http, custom, known: Mutex::default(), offline }
    }

    /// The model called `name`, or the default one.
    pub fn choose(&self, name: Option<&str>) -> Result<Arc<ResolvedModel>> {
        if let Some(custom) = self.custom.as_ref().filter(|it| self.offline || name.is_none_or(|name| name == it.name))
        {
            return Ok(custom.clone());
        }
        let settings = &self.config.settings;
        let name = name.or(settings.model.as_deref()).map_or_else(|| self.first_with_key(), Ok)?;
        let (provider, id) = self.split(name)?;
        let name = format!("{provider}:{id}");
        let mut known = self.known.lock();
        if let Some(resolved) = known.get(&name) {
            return Ok(resolved.clone());
        }
        let model = Arc::new(provider::Provider::new(&self.config, self.http.clone(), provider, id)?);
        let window = settings.models.get(&name).and_then(|facts| facts.context_window);
        let resolved = ResolvedModel::new(
            name.clone(),
            model,
            window.or(settings.providers[provider].context_window),
            settings.models.get(&name),
        );
        known.insert(name, resolved.clone());
        Ok(resolved)
    }

    /// The names to list and to complete from.
    pub fn names(&self) -> Vec<String> {
        self.config.settings.models.keys().cloned().collect()
    }

    /// Whether `name` is an alias or names a provider, whether or not that provider has a key.
    pub fn is_known(&self, name: &str) -> bool {
        self.split(name).is_ok()
    }

    fn split<'a>(&'a self, name: &'a str) -> Result<(&'a str, &'a str)> {
        let settings = &self.config.settings;
        let name = settings.aliases.get(name).map_or(name, String::as_str);
        let (provider, id) = name.split_once(':').map_or((name, None), |(provider, id)| (provider, Some(id)));
        let Some(known) = settings.providers.get(provider) else {
            return Err(match id {
                Some(_) => Error::unknown("provider", provider, settings.providers.keys().map(String::as_str)),
                None => Error::config(format!("unknown model `{name}`"))
                    .help("write it as PROVIDER:ID, or define it under [aliases] in config.toml"),
            });
        };
        let id = id.filter(|id| !id.is_empty()).or(known.default_model.as_deref());
        let unnamed =
            || Error::config(format!("`{provider}` has no default model")).help(format!("write {provider}:ID"));
        Ok((provider, id.ok_or_else(unnamed)?))
    }

    fn first_with_key(&self) -> Result<&str> {
        let mut providers = self.config.settings.providers.iter();
        let found = providers.find(|(name, it)| it.default_model.is_some() && self.config.keys.get(name).is_some());
        found.map(|(name, _)| name.as_str()).ok_or_else(|| {
            Error::config("no model is configured, and no provider has a key").help(
                "there are three ways to get going:\n    \
                 1. a key:          rhagent login anthropic   (or export ANTHROPIC_API_KEY, OPENAI_API_KEY, …)\n    \
                 2. a local server: rhagent --model ollama:MODEL \"…\"   (or llamacpp:MODEL)\n    \
                 3. no key at all:  examples/local-model/run   (in rhagent's repository; a small, weak model)",
            )
        })
    }
}

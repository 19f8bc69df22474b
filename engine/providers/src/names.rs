//! Turns names into models.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;
use rhagent_config::{Config, ModelFacts};
use rhagent_core::text::matches_pattern;
use rhagent_core::{Error, Model, Result};
use rhagent_http::Http;

use crate::catalogue;
use crate::endpoint::RenewedKeys;
use crate::facts::Facts;
use crate::provider::Provider;
use crate::resolved::{Backend, ResolvedModel};

/// The name of the embedding program's own model.
const CUSTOM: &str = "custom";

/// Makes the model of an id.
pub type MakeModel = Arc<dyn Fn(&str) -> Arc<dyn Model> + Send + Sync>;

pub struct Models {
    /// The providers that extensions define, by name.
    pub of_scripts: HashMap<String, MakeModel>,
    config: Arc<Config>,
    http: Arc<Http>,
    renewed: Arc<dyn RenewedKeys>,
    /// The embedding program's own model, which serves whenever none is named.
    custom: Option<Arc<dyn Model>>,
    known: Mutex<HashMap<String, Arc<ResolvedModel>>>,
    /// No provider may be contacted, so the custom model serves every name, under that name and with its facts.
    offline: bool,
}

impl Models {
    pub fn new(
        config: Arc<Config>,
        http: Arc<Http>,
        renewed: Arc<dyn RenewedKeys>,
        custom: Option<Arc<dyn Model>>,
        offline: bool,
    ) -> Self {
        Self { of_scripts: HashMap::new(), config, http, renewed, custom, known: Mutex::default(), offline }
    }

    /// The model called `name`, or the default one.
    pub fn choose(&self, name: Option<&str>) -> Result<Arc<ResolvedModel>> {
        let settings = &self.config.settings;
        let is_of_script = |name| self.split(name).is_ok_and(|(provider, _)| self.of_scripts.contains_key(provider));
        let stands_in = self.offline && !name.is_some_and(is_of_script);
        if let Some(custom) = self.custom.as_ref().filter(|_| stands_in || name.is_none_or(|name| name == CUSTOM)) {
            let name = name.unwrap_or(CUSTOM);
            let backend = || Backend::Custom(custom.clone());
            return match self.split(name).ok().filter(|_| name != CUSTOM) {
                Some((provider, id)) => {
                    self.shared(format!("{provider}:{id}"), || Ok((backend(), Facts::of(settings, provider, id))))
                }
                None => self.shared(name.into(), || {
                    Ok((backend(), Facts::only(settings.models.get(name).cloned().unwrap_or_default())))
                }),
            };
        }
        let name = name.or(settings.model.as_deref()).map_or_else(|| self.first_with_key(), Ok)?;
        let (provider, id) = self.split(name)?;
        self.shared(format!("{provider}:{id}"), || {
            let facts = Facts::of(settings, provider, id);
            if let Some(make) = self.of_scripts.get(provider) {
                return Ok((Backend::Custom(make(id)), facts));
            }
            let backend = Provider::new(&self.config, &self.http, &self.renewed, provider, id, facts.clone())?;
            Ok((Backend::Provider(backend.into()), facts))
        })
    }

    /// The one model of this name, so that all its runs share a throttle.
    fn shared(&self, name: String, make: impl FnOnce() -> Result<(Backend, Facts)>) -> Result<Arc<ResolvedModel>> {
        let mut known = self.known.lock();
        if let Some(resolved) = known.get(&name) {
            return Ok(resolved.clone());
        }
        let (backend, facts) = make()?;
        let resolved = ResolvedModel::new(name.clone(), backend, facts);
        known.insert(name, resolved.clone());
        Ok(resolved)
    }

    /// The names to list and to complete from: the config's, then the catalogue's, with providers that have a key first.
    pub fn names(&self) -> Vec<String> {
        let settings = &self.config.settings;
        let mut providers: Vec<_> = settings.providers.iter().collect();
        providers.sort_by_key(|(name, _)| self.config.keys.get(name).is_none());
        let mut names: IndexSet<String> = settings.models.keys().filter(|name| name.contains(':')).cloned().collect();
        for (name, provider) in providers {
            let listed = catalogue::ids(provider.catalogue.as_deref().unwrap_or(name)).map(String::from);
            names.extend(provider.default_model.clone().into_iter().chain(listed).map(|id| format!("{name}:{id}")));
        }
        names.into_iter().collect()
    }

    /// What is known of the model called `name` without asking anyone. Its window may be an assumed one.
    pub fn describe(&self, name: &str) -> Result<ModelFacts> {
        let (provider, id) = self.split(name)?;
        let facts = Facts::of(&self.config.settings, provider, id);
        Ok(ModelFacts { context_window: Some(facts.window()), ..facts.known })
    }

    pub(crate) fn split<'a>(&'a self, name: &'a str) -> Result<(&'a str, &'a str)> {
        let settings = &self.config.settings;
        let name = settings.aliases.get(name).map_or(name, String::as_str);
        let (provider, id) = name.split_once(':').map_or((name, None), |(provider, id)| (provider, Some(id)));
        let known = settings.providers.get(provider);
        if known.is_none() && !self.of_scripts.contains_key(provider) {
            return Err(match id {
                Some(_) => Error::unknown("provider", provider, settings.providers.keys().map(String::as_str)),
                None => Error::config(format!("unknown model `{name}`"))
                    .help("write it as PROVIDER:ID, or define it under [aliases] in config.toml"),
            });
        }
        let id = id.filter(|id| !id.is_empty()).or_else(|| known?.default_model.as_deref());
        let unnamed =
            || Error::config(format!("`{provider}` has no default model")).help(format!("write {provider}:ID"));
        let id = id.ok_or_else(unnamed)?;
        let mut others = known
            .into_iter()
            .flat_map(|it| &it.hands_over)
            .filter(|(_, other)| settings.providers.contains_key(*other));
        Ok((others.find(|(pattern, _)| matches_pattern(pattern, id)).map_or(provider, |(_, other)| other), id))
    }

    fn first_with_key(&self) -> Result<&str> {
        rhagent_config::first_with_key(&self.config.settings, &self.config.keys).ok_or_else(|| {
            Error::config("no model is configured, and no provider has a key").help(
                "there are three ways to get going:\n    \
                 1. a key:          rhagent login anthropic   (or export ANTHROPIC_API_KEY, OPENAI_API_KEY, …)\n       \
                 or a ChatGPT plan: rhagent login openai --chatgpt\n    \
                 2. a local server: rhagent --model ollama:MODEL \"…\"   (or llamacpp:MODEL)\n    \
                 3. no key at all:  examples/local-model/run   (in rhagent's repository; a small, weak model)",
            )
        })
    }
}

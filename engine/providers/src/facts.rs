//! What is known of one model: the config first, then its local server, the catalogue, and the provider's defaults.

use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_config::Settings;
use rhagent_config::providers::{LongContext, ModelFacts, Reasoning};
use rhagent_core::Usage;

use crate::catalogue;

/// The window assumed where nothing gives one. A provider's overflow error corrects a wrong guess.
const USUAL_CONTEXT_WINDOW: u64 = 128_000;

/// What a local server says of the model that it runs.
#[derive(Clone, Copy)]
pub struct Served {
    pub window: u64,
    pub images: Option<bool>,
}

/// Clones share what the server has said.
#[derive(Clone, Default)]
pub struct Facts {
    /// What the user's config says.
    pub configured: ModelFacts,
    /// That, filled in from the catalogue and the defaults.
    pub known: ModelFacts,
    is_catalogued: bool,
    served: Arc<Mutex<Option<Served>>>,
}

impl Facts {
    pub fn of(settings: &Settings, provider: &str, id: &str) -> Self {
        let mut configured = settings.models.get(&format!("{provider}:{id}")).cloned().unwrap_or_default();
        let Some(table) = settings.providers.get(provider) else { return Self::only(configured) };
        configured.context_window = configured.context_window.or(table.context_window);
        configured.max_output_tokens = configured.max_output_tokens.or(table.max_output_tokens);
        let source = table.catalogue.as_deref().unwrap_or(provider);
        // Vertex writes `@` before a date.
        let id = id.trim_start_matches("models/").trim_start_matches(&table.model_prefix).replace("@2", "-2");
        let listed = catalogue::find(source, &id);
        let is_catalogued = listed.is_some();
        let below = listed.unwrap_or_else(|| {
            let kin = catalogue::kin(source, &id).filter(|kin| kin.reasoning != Some(Reasoning::No));
            let ModelFacts { reasoning, efforts, .. } = kin.unwrap_or_default();
            let defaults = table.defaults.as_deref().cloned().unwrap_or_default();
            overlay(defaults, ModelFacts { reasoning, efforts, ..ModelFacts::default() })
        });
        Self { known: overlay(configured.clone(), below), configured, is_catalogued, served: Arc::default() }
    }

    /// The facts of a model that has no provider.
    pub fn only(configured: ModelFacts) -> Self {
        Self { known: configured.clone(), configured, ..Self::default() }
    }

    pub fn learn(&self, served: Served) {
        *self.served.lock() = Some(served);
    }

    pub fn served(&self) -> Option<Served> {
        *self.served.lock()
    }

    pub fn window(&self) -> u64 {
        let told = self.configured.context_window.or(self.served().map(|it| it.window));
        told.or(self.known.context_window).unwrap_or(USUAL_CONTEXT_WINDOW)
    }

    /// Where the window is from, in a word or two.
    pub fn window_source(&self) -> &'static str {
        match () {
            () if self.configured.context_window.is_some() => "config",
            () if self.served().is_some() => "server",
            () if self.is_catalogued => "catalogue",
            () => "default",
        }
    }

    /// The window, or the size past which prices rise. A window in the config is the user's choice, and stands.
    pub fn usable_window(&self) -> u64 {
        let step = self.known.long_context.filter(|_| self.configured.context_window.is_none());
        step.map_or(u64::MAX, |step| step.above).min(self.window())
    }

    /// In doubt it does: a provider that refuses an image is asked again without it.
    pub fn sees_images(&self) -> bool {
        self.configured.images.or(self.served().and_then(|it| it.images)).or(self.known.images).unwrap_or(true)
    }

    /// What one request cost in dollars.
    pub fn cost(&self, usage: Usage) -> Option<f64> {
        if usage.billed > 0 && self.configured.input_price.or(self.configured.output_price).is_none() {
            return Some(usage.billed as f64 / 1e9);
        }
        let ModelFacts { input_price, output_price, cached_price, cache_write_price, long_context, .. } = self.known;
        input_price.or(output_price)?;
        let (input_price, output_price) = (input_price.unwrap_or(0.0), output_price.unwrap_or(0.0));
        let usual = LongContext { above: 0, input_price, output_price, cached_price, cache_write_price };
        let rates = long_context.filter(|step| usage.input_tokens > step.above).unwrap_or(usual);
        let fresh = usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
        let per_million = fresh as f64 * rates.input_price
            + usage.cached_tokens as f64 * rates.cached_price.unwrap_or(rates.input_price)
            + usage.cache_write_tokens as f64 * rates.cache_write_price.unwrap_or(rates.input_price)
            + usage.output_tokens as f64 * rates.output_price;
        Some(per_million / 1e6)
    }
}

fn overlay(above: ModelFacts, mut below: ModelFacts) -> ModelFacts {
    // The rates that go with another input price would be wrong beside the user's.
    if above.input_price.is_some() {
        (below.cached_price, below.cache_write_price, below.long_context) = (None, None, None);
    }
    ModelFacts {
        context_window: above.context_window.or(below.context_window),
        max_output_tokens: above.max_output_tokens.or(below.max_output_tokens),
        images: above.images.or(below.images),
        reasoning: above.reasoning.or(below.reasoning),
        efforts: above.efforts.or(below.efforts),
        input_price: above.input_price.or(below.input_price),
        output_price: above.output_price.or(below.output_price),
        cached_price: above.cached_price.or(below.cached_price),
        cache_write_price: above.cache_write_price.or(below.cache_write_price),
        long_context: above.long_context.or(below.long_context),
    }
}

//! Reads the catalogue of models, `scripts/models.tsv`.
//!
//! A lookup searches the text and parses one line, so the table's size adds nothing to the start.

use rhagent_config::providers::{LongContext, ModelFacts, Reasoning};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

const TABLE: &str = include_str!("../../../scripts/models.tsv");

/// The id of each model that the catalogue has for `provider`.
pub fn ids(provider: &str) -> impl Iterator<Item = &'static str> {
    TABLE.lines().filter_map(move |line| line.strip_prefix(provider)?.strip_prefix(':')?.split('\t').next())
}

pub fn find(provider: &str, id: &str) -> Option<ModelFacts> {
    let start = format!("\n{provider}:{id}\t");
    let at = memchr::memmem::find(TABLE.as_bytes(), start.as_bytes())?;
    let mut cells = TABLE[at + start.len()..].lines().next()?.split('\t');
    let [window, output, images, reasoning, efforts, usual, above, long] =
        std::array::from_fn(|_| cells.next().unwrap_or_default());
    let [input_price, output_price, cached_price, cache_write_price] = prices(usual);
    Some(ModelFacts {
        context_window: window.parse().ok(),
        max_output_tokens: output.parse().ok(),
        images: Some(images == "yes"),
        reasoning: Reasoning::deserialize(StrDeserializer::<Error>::new(reasoning)).ok(),
        efforts: (!efforts.is_empty()).then(|| efforts.split(',').map(String::from).collect()),
        input_price,
        output_price,
        cached_price,
        cache_write_price,
        long_context: long_context(above, long),
    })
}

fn long_context(above: &str, cell: &str) -> Option<LongContext> {
    let [input, output, cached_price, cache_write_price] = prices(cell);
    let above = above.parse().ok()?;
    Some(LongContext { above, input_price: input?, output_price: output?, cached_price, cache_write_price })
}

fn prices(cell: &str) -> [Option<f64>; 4] {
    let mut prices = cell.split('/');
    std::array::from_fn(|_| prices.next()?.parse().ok())
}

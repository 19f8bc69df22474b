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

/// The model that an unknown one is most like: of those that are no newer, the newest that shares most of its name.
pub fn kin(provider: &str, id: &str) -> Option<ModelFacts> {
    let (words, version) = words_and_version(id);
    let rank = |known: &'static str| {
        let (its_words, its_version) = words_and_version(known);
        let shared = its_words.iter().filter(|word| words.contains(word)).count();
        let is_kin = words.contains(its_words.first()?) && !its_version.is_empty() && its_version <= version;
        is_kin.then_some((shared == its_words.len(), shared, its_version, known))
    };
    find(provider, ids(provider).filter_map(rank).max()?.3)
}

/// A date is no part of a version.
fn words_and_version(id: &str) -> (Vec<&str>, Vec<u8>) {
    let words = id.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let numbers = id.split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty());
    (words.collect(), numbers.map_while(|number| number.parse().ok()).collect())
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

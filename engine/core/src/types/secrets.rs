//! Keeps known keys out of whatever is shown, stored or sent to a model.

use std::borrow::Cow;
use std::collections::BTreeSet;

use parking_lot::RwLock;
use serde_json::Value;

const MASK: &str = "[key hidden]";

#[derive(Default)]
pub struct Secrets {
    /// Every secret seen. The longest is first, so that one inside another is no leak.
    all: RwLock<Vec<String>>,
    /// Those that this program signs in with.
    keys: RwLock<BTreeSet<String>>,
}

impl Secrets {
    /// Adds a key to those that are masked.
    pub fn remember(&self, key: &str) {
        self.also_mask(key);
        self.keys.write().extend(can_be_secret(key).then(|| key.into()));
    }

    /// Masks a secret of another program's. A file that holds only such is still saved for a rewind.
    pub fn also_mask(&self, secret: &str) {
        let mut secrets = self.all.write();
        if can_be_secret(secret) && !secrets.iter().any(|known| known == secret) {
            secrets.push(secret.to_owned());
            secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    /// `text` with each known key replaced. It is borrowed exactly when there was none.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.all.read().iter().fold(Cow::Borrowed(text), |text, secret| {
            if text.contains(secret) { Cow::Owned(text.replace(secret, MASK)) } else { text }
        })
    }

    /// Every known key, longest first.
    pub fn all(&self) -> Vec<String> {
        self.all.read().clone()
    }

    /// Whether a file's bytes hold a known key.
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.keys.read().iter().any(|secret| memchr::memmem::find(bytes, secret.as_bytes()).is_some())
    }

    /// The mask, if `new` holds it more often than `old` does: it was then copied from masked text, in a key's place.
    pub fn mask_added(&self, old: &[u8], new: &[u8]) -> Option<&'static str> {
        let count = |bytes| memchr::memmem::find_iter(bytes, MASK).count();
        (!self.all.read().is_empty() && count(new) > count(old)).then_some(MASK)
    }

    /// How many bytes at the end of `text` could be the start of a key whose rest is still to come.
    pub fn unfinished_key(&self, text: &str) -> usize {
        let overlap = |secret: &String| {
            (1..secret.len().min(text.len() + 1))
                .rev()
                .find(|length| secret.get(..*length).is_some_and(|it| text.ends_with(it)))
        };
        self.all.read().iter().filter_map(overlap).max().unwrap_or(0)
    }

    pub fn mask_in_place(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    pub fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask_in_place(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_value(field)),
            _ => {}
        }
    }
}

/// False for what people give a server that wants no key. Masking such a value would mangle ordinary text.
fn can_be_secret(value: &str) -> bool {
    const SHORTEST_SECRET: usize = 8;
    const LONGEST_WORD: usize = 14;
    const FILLER: &str = "sk api key token no not none needed required used set your here dummy fake test local \
                          example placeholder change me lm studio llama cpp ollama vllm";
    let lower = value.to_ascii_lowercase();
    let is_word = value.len() <= LONGEST_WORD
        && (value.bytes().all(|byte| byte.is_ascii_uppercase())
            || (value.starts_with(char::is_alphabetic) && value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())));
    let is_filler = lower.split(['-', '_', ' ', '.']).all(|word| FILLER.split(' ').any(|filler| filler == word));
    value.len() >= SHORTEST_SECRET && !is_word && !is_filler
}

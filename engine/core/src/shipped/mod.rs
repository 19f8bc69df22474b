//! The scripts and data files that come with the program, by names such as `policy.rhai` and `std/text.rhai`.

mod checkout;

use std::ops::Range;
use std::sync::LazyLock;

use crate::types::{Error, Result};

const NAMES: &[(&str, Range<usize>)] = include!(concat!(env!("OUT_DIR"), "/names.rs"));
static TEXTS: &str = include_str!(concat!(env!("OUT_DIR"), "/texts.txt"));

static CHECKOUT: LazyLock<Result<Vec<(String, String)>>> = LazyLock::new(|| {
    let Some(root) = std::env::var_os(checkout::VARIABLE).filter(|root| !root.is_empty()) else {
        return Ok(Vec::new());
    };
    let files = checkout::read(root.as_ref()).map_err(|error| {
        Error::config(format!("cannot read its scripts/ and stdlib/: {error}"))
            .in_file(&root)
            .help(format!("set {} to a checkout of rhagent, or unset it", checkout::VARIABLE))
    });
    Ok(files?.into_iter().collect())
});

/// Fails if `RHAGENT_SHIPPED` names a checkout that cannot be read.
pub fn check() -> Result<()> {
    CHECKOUT.as_ref().map(drop).map_err(Clone::clone)
}

/// Every file's name, in order.
pub fn names() -> Vec<&'static str> {
    match CHECKOUT.as_deref() {
        Ok(files @ [_, ..]) => files.iter().map(|(name, _)| name.as_str()).collect(),
        _ => NAMES.iter().map(|(name, _)| *name).collect(),
    }
}

/// The text of the file called `name`.
pub fn text(name: &str) -> Option<&'static str> {
    match CHECKOUT.as_deref() {
        Ok(files @ [_, ..]) => files.iter().find(|(own, _)| own == name).map(|(_, text)| text.as_str()),
        _ => NAMES.iter().find(|(own, _)| *own == name).map(|(_, place)| &TEXTS[place.clone()]),
    }
}

/// The names of the scripts, as `import` takes them.
pub fn script_names() -> Vec<String> {
    names().into_iter().filter_map(|name| Some(name.strip_suffix(".rhai")?.to_owned())).collect()
}

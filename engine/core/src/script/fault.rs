//! Turns Rhai's nested errors into one line of cause, with the place in the user's file and the calls that led there.

use std::path::Path;
use std::sync::Arc;

use rhai::EvalAltResult;

use super::package::Package;
use super::sources::Sources;
use crate::shipped;
use crate::types::{Error, ErrorKind};

/// How many calls of a stack are shown.
const DEEPEST_SHOWN: usize = 8;

pub fn explain(sources: &Sources, packages: &[&'static Package], outermost: &EvalAltResult, source: &str) -> Error {
    let start = (source, None);
    let (mut error, mut source, mut function) = (outermost, Arc::<str>::from(source), None);
    // Each is a file, a line and the function there, outermost first.
    let mut frames: Vec<(Arc<str>, usize, Option<&str>)> = Vec::new();
    loop {
        // Generated functions have no source, and a place in one would mean nothing to the user.
        if let Some(line) = error.position().line().filter(|_| sources.text_of(&source).is_some()) {
            frames.push((source.clone(), line, function));
        }
        match error {
            EvalAltResult::ErrorInFunctionCall(name, inner_source, inner, _) => {
                source = sources.source_of_closure(name).unwrap_or_else(|| inner_source.as_str().into());
                (error, function) = (inner, Some(name.as_str()));
            }
            EvalAltResult::ErrorInModule(_, inner, _) => (error, source, function) = (inner, "".into(), None),
            _ => break,
        }
    }
    frames.dedup();
    // The user can fix their own file, and not a shipped one.
    let blamed =
        frames.iter().rposition(|(source, ..)| !source.starts_with("builtin/")).or(frames.len().checked_sub(1));
    let place = blamed.map_or(start, |at| (&*frames[at].0, Some(frames[at].1)));
    let in_words = |(source, line, function): &(Arc<str>, usize, Option<&str>)| match function {
        Some(name) if name.starts_with("anon$") => format!("at {source}:{line}, in a closure"),
        Some(name) => format!("at {source}:{line}, in {name}"),
        None => format!("at {source}:{line}"),
    };
    let stack = frames.iter().rev().take(DEEPEST_SHOWN).filter(|_| frames.len() > 1).map(in_words).collect();
    let said = error.to_string();
    let message = match error {
        EvalAltResult::ErrorRuntime(thrown, _) => thrown.to_string(),
        EvalAltResult::ErrorTerminated(why, _) if why.is_unit() => return Error::interrupted(),
        EvalAltResult::ErrorTerminated(why, _) => why.to_string(),
        EvalAltResult::ErrorTooManyOperations(_) => {
            "it ran too long, and was stopped at its limit on operations".into()
        }
        EvalAltResult::ErrorStackOverflow(_) => "its calls are nested too deeply".into(),
        _ => said
            .strip_suffix(&format!(" ({})", error.position()))
            .unwrap_or(&said)
            .replace("&str | ImmutableString | String", "string"),
    };
    let text = sources.text_of(place.0).unwrap_or_default();
    let name = Path::new(place.0).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    let overridden = shipped::text(&format!("{name}.rhai")).filter(|_| !place.0.starts_with("builtin/"));
    let remedy = sources
        .hints
        .and_then(|it| (it.for_error)(error, &text, packages, overridden.map(|original| (name, original))));
    let fault =
        Error::new(ErrorKind::Script, message).in_file(place.0).at_line(place.1).quoting(&text).with_stack(stack);
    remedy.into_iter().fold(fault, Error::help)
}

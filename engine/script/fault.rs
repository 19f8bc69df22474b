//! Turns Rhai's nested errors into one line of cause, with the place where it arose.

use std::path::Path;

use rhai::EvalAltResult;

use super::{Library, hints, shipped_text};
use crate::types::{Error, ErrorKind};

/// An error of ours is thrown as text, so that a script can catch and print it.
impl From<Error> for Box<EvalAltResult> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

pub fn explain(library: &Library, outermost: &EvalAltResult, source: &str) -> Error {
    let (mut error, mut source) = (outermost, source);
    let mut place = (source, None);
    loop {
        // Generated functions have no source, and a place in one would mean nothing to the user.
        if let Some(line) = error.position().line().filter(|_| library.text_of(source).is_some()) {
            place = (source, Some(line));
        }
        match error {
            EvalAltResult::ErrorInFunctionCall(_, inner_source, inner, _) => (error, source) = (inner, inner_source),
            EvalAltResult::ErrorInModule(_, inner, _) => (error, source) = (inner, ""),
            _ => break,
        }
    }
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
    let text = library.text_of(place.0).unwrap_or_default();
    let name = Path::new(place.0).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    let overridden = shipped_text(&format!("{name}.rhai")).filter(|_| !place.0.starts_with("builtin/"));
    let remedy = hints::for_error(error, &text, overridden.map(|original| (name, original)));
    let fault = Error::new(ErrorKind::Script, message).in_file(place.0).at_line(place.1).quoting(&text);
    remedy.into_iter().fold(fault, Error::help)
}

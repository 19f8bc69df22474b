//! `edit_file`: replaces text that occurs once, exactly or very nearly.

use memchr::memmem;
use rhagent_core::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::changes::Changes;
use super::text::Text;
use super::tool::Rewrite;
use super::{closest, near};

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    path: String,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    edits: Option<Vec<Replacement>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Replacement {
    pub old_string: String,
    pub new_string: String,
    pub replace_all: Option<bool>,
}

impl Edit {
    pub fn replacements(&self) -> Result<Vec<Replacement>> {
        let listed = self.edits.as_deref().unwrap_or_default();
        let is_unused = |text: &Option<String>| text.as_deref().is_none_or(str::is_empty);
        let fault = match (self.old_string.clone(), self.new_string.clone()) {
            (Some(old_string), Some(new_string)) if listed.is_empty() => {
                return Ok(vec![Replacement { old_string, new_string, replace_all: self.replace_all }]);
            }
            (None, _) if listed.is_empty() => "missing parameter `old_string`",
            (_, None) if listed.is_empty() => "missing parameter `new_string`",
            (old, new) if is_unused(&old) && is_unused(&new) => {
                let filled =
                    |it: &Replacement| Replacement { replace_all: it.replace_all.or(self.replace_all), ..it.clone() };
                return Ok(listed.iter().map(filled).collect());
            }
            _ => "both forms are given",
        };
        Err(Error::failed(format!("{fault}; give old_string and new_string, or a list of them as edits")))
    }
}

impl Rewrite for Edit {
    const NAME: &str = "edit_file";
    const DESCRIPTION: &str =
        "Replace text in a file. old_string must occur once, unless replace_all. `edits` makes several, all or none.";

    fn paths(&self) -> Result<Vec<&str>> {
        self.replacements().map(|_| vec![self.path.as_str()])
    }

    fn simple_calls(&self) -> Result<Vec<(&'static str, Value)>> {
        let mut calls = Vec::new();
        for it in self.edits.iter().flatten() {
            let mut args = json!({ "path": self.path, "old_string": it.old_string, "new_string": it.new_string });
            it.replace_all.or(self.replace_all).inspect(|all| args["replace_all"] = (*all).into());
            calls.push((Self::NAME, args));
        }
        Ok(calls)
    }

    fn stage(&self, changes: &mut Changes<'_>) -> Result<String> {
        let (path, replacements) = (&self.path, self.replacements()?);
        changes.edit(path, |text, is_stale| {
            let (mut count, mut notes) = (0, String::new());
            for (replacement, number) in replacements.iter().zip(1..) {
                let made = replacement.apply(text, path, is_stale).map_err(|error| match replacements.len() {
                    1 => error,
                    all => Error::failed(format!("nothing was changed, since edit {number} of {all} failed: {error}")),
                })?;
                count += match made {
                    Made::Exactly(count) => count,
                    Made::Nearly(line) => {
                        notes += &near::note(path, line);
                        1
                    }
                };
            }
            Ok(format!("Edited {path} ({count} replaced){notes}"))
        })
    }
}

enum Made {
    /// In this many places.
    Exactly(usize),
    /// At this line.
    Nearly(usize),
}

impl Replacement {
    fn apply(&self, text: &mut Text, path: &str, is_stale: bool) -> Result<Made> {
        let Self { old_string: old, new_string: new, replace_all } = self;
        if old.is_empty() || old == new {
            return Err(Error::failed("`old_string` must be some text that differs from `new_string`"));
        }
        text.check_encodable(path, old).and_then(|()| text.check_encodable(path, new))?;
        // The model sees plain line ends, so its text is tried with the file's usual ones first.
        let forms = [(text.with_newlines(old), text.with_newlines(new)), (old.clone(), new.clone())];
        let Some((from, to)) = forms.iter().find(|(from, _)| memmem::find(&text.bytes, from.as_bytes()).is_some())
        else {
            return self.apply_nearly(text, path, is_stale);
        };
        let count = memmem::find_iter(&text.bytes, from).count();
        if count > 1 && *replace_all != Some(true) {
            let lines = text.name_lines(memmem::find_iter(&text.bytes, from));
            let advice = "include more of the text around it, or set replace_all";
            return Err(Error::failed(format!("`old_string` occurs {count} times in {path} ({lines}); {advice}")));
        }
        let (mut edited, mut copied) =
            (Vec::with_capacity(text.bytes.len() - count * from.len() + count * to.len()), 0);
        for place in memmem::find_iter(&text.bytes, from) {
            edited.extend_from_slice(&text.bytes[copied..place]);
            edited.extend_from_slice(to.as_bytes());
            copied = place + from.len();
        }
        edited.extend_from_slice(&text.bytes[copied..]);
        text.bytes = edited;
        Ok(Made::Exactly(count))
    }

    fn apply_nearly(&self, text: &mut Text, path: &str, is_stale: bool) -> Result<Made> {
        let (old, new) = (&self.old_string, &self.new_string);
        // In a stale file, the difference may be what someone has just saved.
        let places = if is_stale { Vec::new() } else { near::find(text, old, 0, false) };
        match &places[..] {
            [] => Err(closest::missed(&format!("`old_string` was not found in {path}"), text, old, is_stale)),
            [place] => {
                let line = text.line_at(place.start);
                near::replace(text, place.clone(), old, new);
                Ok(Made::Nearly(line))
            }
            _ => {
                let lines = text.name_lines(places.iter().map(|place| place.start));
                let fault = format!("`old_string` is not in {path} exactly, and nearly fits several places ({lines})");
                Err(closest::missed(&fault, text, old, is_stale))
            }
        }
    }
}

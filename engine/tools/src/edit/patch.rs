//! `apply_patch`: reads the patch format that OpenAI's models are trained on.

use rhagent_core::text::shorten;
use rhagent_core::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::changes::Changes;
use super::hunks::{self, Hunk};
use super::tool::Rewrite;
use super::write::stage_whole;

#[derive(Deserialize, JsonSchema)]
pub struct Patch {
    patch: String,
}

/// What a patch does to one file.
pub struct Section<'a> {
    pub path: &'a str,
    pub action: Action<'a>,
}

pub enum Action<'a> {
    Add(String),
    Delete,
    Update { move_to: Option<&'a str>, hunks: Vec<Hunk<'a>> },
}

impl Rewrite for Patch {
    const NAME: &str = "apply_patch";
    const DESCRIPTION: &str = "Change files, all or none:\n*** Begin Patch\n*** Update File: path\n\
        *** Move to: optional new path\n@@ optional line above\n context\n-old\n+new\n\
        *** Add File: path\n+line\n*** Delete File: path\n*** End Patch";

    fn paths(&self) -> Result<Vec<&str>> {
        let paths = parse(&self.patch)?.into_iter().flat_map(|section| match section.action {
            Action::Update { move_to, .. } => [Some(section.path), move_to],
            _ => [Some(section.path), None],
        });
        Ok(paths.flatten().collect())
    }

    fn simple_calls(&self) -> Result<Vec<(&'static str, Value)>> {
        let edit = |path, old, new| ("edit_file", json!({ "path": path, "old_string": old, "new_string": new }));
        let write = |path: &str, content: &str| ("write_file", json!({ "path": path, "content": content }));
        let (sections, mut calls) = (parse(&self.patch)?, Vec::new());
        for section in &sections {
            match &section.action {
                Action::Add(content) => calls.push(write(section.path, content)),
                Action::Delete => calls.push(write(section.path, "")),
                Action::Update { move_to, hunks } => {
                    calls.extend(hunks.iter().map(|hunk| edit(section.path, &hunk.old, &hunk.new)));
                    if let Some(target) = move_to {
                        let added: String = hunks.iter().map(|hunk| hunk.new.as_str()).collect();
                        calls.extend([write(section.path, ""), write(target, &added)]);
                    }
                }
            }
        }
        Ok(calls)
    }

    fn stage(&self, changes: &mut Changes<'_>) -> Result<String> {
        let done: Result<Vec<String>> = parse(&self.patch)?.iter().map(|section| section.stage(changes)).collect();
        done.map(|lines| lines.join("\n")).map_err(|error| Error::failed(format!("nothing was changed: {error}")))
    }
}

impl Section<'_> {
    fn stage(&self, changes: &mut Changes<'_>) -> Result<String> {
        let path = self.path;
        match &self.action {
            Action::Add(_) if changes.file(path)?.contents().is_some() => Err(Error::failed(format!(
                "{path} exists already; use Update File, or Delete File and then Add File to replace it"
            ))),
            Action::Add(content) => Ok(format!("{} {path}", stage_whole(changes, path, content)?)),
            Action::Delete => changes.remove(path).map(|()| format!("Deleted {path}")),
            Action::Update { move_to, hunks } => {
                let mut notes = String::new();
                if !hunks.is_empty() {
                    notes = changes.edit(path, |text, is_stale| hunks::apply(hunks, text, path, is_stale))?;
                }
                match move_to {
                    Some(target) => changes.rename(path, target).map(|()| format!("Moved {path} to {target}{notes}")),
                    None => Ok(format!("Edited {path}{notes}")),
                }
            }
        }
    }
}

/// Anything around the patch, such as a code fence or a shell's here-document, is passed over.
pub fn parse(patch: &str) -> Result<Vec<Section<'_>>> {
    let lines: Vec<&str> = patch.trim_start_matches('\u{feff}').lines().collect();
    let begin = lines.iter().position(|line| line.trim() == "*** Begin Patch");
    let begin = begin.ok_or_else(|| Error::failed("the patch must start with the line `*** Begin Patch`"))?;
    // Without it, the patch may have been cut off in the middle of a file.
    let end = lines.iter().rposition(|line| line.trim() == "*** End Patch").filter(|end| *end > begin);
    let end = end.ok_or_else(|| Error::failed("the patch must end with the line `*** End Patch`"))?;
    let mut sections = Vec::new();
    // Empty lines count only if more of the same hunk or file follows.
    let mut empty = 0;
    for (line, number) in lines[..end].iter().zip(1..).skip(begin + 1) {
        if line.is_empty() {
            empty += 1;
            continue;
        }
        let fault =
            |expected| Error::failed(format!("line {number} of the patch, `{}`: {expected}", shorten(line, 80)));
        read_line(line, std::mem::take(&mut empty), &mut sections).map_err(fault)?;
    }
    for Section { path, action } in &mut sections {
        if let Action::Update { move_to, hunks } = action {
            hunks.retain(|hunk| !hunk.is_empty());
            if move_to.is_none() && hunks.iter().all(|hunk| hunk.old == hunk.new) {
                return Err(Error::failed(format!("the patch changes nothing in {path}; mark lines with + or -")));
            }
        }
    }
    if sections.is_empty() { Err(Error::failed("the patch names no file")) } else { Ok(sections) }
}

/// Adds one line, which comes after `empty` empty ones. The error says what was expected.
fn read_line<'a>(line: &'a str, empty: usize, sections: &mut Vec<Section<'a>>) -> Result<(), &'static str> {
    let named = |marker: &str| line.strip_prefix(marker).map(str::trim).filter(|path| !path.is_empty());
    let added = named("*** Add File:").map(|path| Section { path, action: Action::Add(String::new()) });
    let deleted = named("*** Delete File:").map(|path| Section { path, action: Action::Delete });
    let updated = named("*** Update File:")
        .map(|path| Section { path, action: Action::Update { move_to: None, hunks: vec![Hunk::default()] } });
    if let Some(section) = added.or(deleted).or(updated) {
        sections.push(section);
        return Ok(());
    }
    match sections.last_mut().map(|section| &mut section.action) {
        // Several patches, one after another, are one.
        _ if matches!(line.trim_end(), "*** Begin Patch" | "*** End Patch") => {}
        None | Some(Action::Delete) => return Err("expected *** Add File:, *** Update File: or *** Delete File:"),
        Some(Action::Add(_)) if line.trim_end() == "*** End of File" => {}
        Some(Action::Add(content)) => {
            let text = line.strip_prefix('+').ok_or("each line of a new file starts with +")?;
            content.extend([&"\n".repeat(empty), text, "\n"]);
        }
        Some(Action::Update { move_to, .. }) if let Some(target) = named("*** Move to:") => *move_to = Some(target),
        Some(Action::Update { hunks, .. }) => {
            if line.starts_with("@@") && hunks.last().is_some_and(|hunk| !hunk.is_empty()) {
                hunks.push(Hunk::default());
            }
            return hunks.last_mut().map_or(Ok(()), |hunk| hunk.read_line(line, empty));
        }
    }
    Ok(())
}

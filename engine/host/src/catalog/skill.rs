//! A skill: instructions that a model reads when it wants them, and the files that they name.
//!
//! No resource is read from outside its folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rhagent_config::disk;
use rhagent_core::text::{first_line, plain, sha256, shorten, substitute};
use rhagent_core::{Arguments, Error, Origin, Problem, Result};
use serde::Serialize;
use serde_json::Value;

use super::frontmatter::Frontmatter;
use super::walk;

const MAX_RESOURCES: usize = 2000;
const LARGEST_RESOURCE: u64 = 16 << 20;
/// A larger resource is shown for approval by its hash alone.
const LARGEST_SHOWN: usize = 16 << 10;

#[derive(Debug, Clone, Serialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// What each argument means, by name.
    pub args: indexmap::IndexMap<String, String>,
    pub body: String,
    #[serde(rename = "source")]
    pub origin: Origin,
    pub path: PathBuf,
    /// Only the user may start it.
    #[serde(skip)]
    pub is_manual: bool,
    /// Its `allowed-tools` and `disallowed-tools`, as they are written.
    #[serde(skip)]
    pub tools: [Option<String>; 2],
    /// `$1` stands for a word of its arguments, and is no shell's variable or price.
    #[serde(skip)]
    pub(super) is_positional: bool,
    /// For a project's skill, the hashes of its resources when it was admitted.
    #[serde(skip)]
    pinned: Option<BTreeMap<String, String>>,
}

impl Skill {
    pub(super) fn parse(file: &Path, front: &Frontmatter, origin: Origin, problems: &mut Vec<Problem>) -> Result<Self> {
        let in_file = |error: Error| error.in_file(file);
        let named_by =
            if walk::is_skill_file(file) { file.parent().and_then(Path::file_name) } else { file.file_stem() };
        let name = front.text("name").map_err(in_file)?.map(|name| shorten(first_line(&name), 128));
        let description = front.text("description").map_err(in_file)?.unwrap_or_else(|| {
            let vague = Error::config("it has no `description`, so its first line stands in").in_file(file).at_line(1);
            problems.push(vague.help("say when this skill should be used").warning());
            shorten(first_line(front.body), 200)
        });
        Ok(Self {
            name: name.unwrap_or_else(|| named_by.unwrap_or_default().to_string_lossy().into()),
            description,
            args: declared(&front.get("args").map_err(in_file)?.unwrap_or_default()).into_iter().collect(),
            body: front.body.to_owned(),
            origin,
            path: file.to_owned(),
            is_manual: front.text("disablemodelinvocation").map_err(in_file)?.is_some_and(|it| it == "true"),
            tools: ["allowedtools", "disallowedtools"].map(|key| front.raw(key).map(String::from)),
            is_positional: front.line_of("argumenthint").is_some(),
            pinned: None,
        })
    }

    /// The folder of a `SKILL.md`. A flat skill has none, and so no resources.
    pub fn folder(&self) -> Option<&Path> {
        self.path.parent().filter(|_| walk::is_skill_file(&self.path))
    }

    /// The instructions, with the arguments in place. Free `words` join `$ARGUMENTS`, or else come at the end.
    pub fn render(&self, args: &Arguments, words: &str) -> String {
        let named = args.iter().map(|(name, value)| format!("{name}: {}", plain(value)));
        let all: Vec<String> = named.chain((!words.is_empty()).then(|| words.into())).collect();
        let given = |name: &str| args.get(name).filter(|value| !value.is_null());
        let body = if self.is_positional { self.body.replace("$@", "$ARGUMENTS") } else { self.body.clone() };
        let body =
            self.folder().into_iter().fold(body, |body, it| body.replace("${CLAUDE_SKILL_DIR}", &it.to_string_lossy()));
        let (positional, is_placed) = (split_words(words), std::cell::Cell::new(body.contains("$ARGUMENTS")));
        // Claude Code counts from 0 today. It once counted from 1, as Codex and pi do.
        let first = usize::from(!body.contains("$0") && !body.contains("$ARGUMENTS["));
        let index_in = |name: &str| name.strip_prefix("ARGUMENTS[")?.strip_suffix(']')?.parse::<usize>().ok();
        let mut text = substitute(&body, |name| match (index_in(name), name.parse::<usize>()) {
            _ if name == "ARGUMENTS" => Some(all.join("\n")),
            (Some(at), _) => Some(positional.get(at).cloned().unwrap_or_default()),
            (_, Ok(at)) if self.is_positional && !self.args.contains_key(name) => {
                positional.get(at.checked_sub(first)?).cloned().inspect(|_| is_placed.set(true))
            }
            _ => given(name).filter(|_| self.args.contains_key(name)).map(plain),
        });
        if !words.is_empty() && !is_placed.get() {
            text = format!("{}\n\n{words}", text.trim_end());
        }
        for (name, meaning) in self.args.iter().filter(|(name, _)| given(name).is_none()) {
            text += format!("\n\n[missing argument `{name}`, left as ${name}. {meaning}").trim_end();
            text += "]";
        }
        text
    }

    /// The text of a resource that the skill names, directly or through other resources.
    pub fn resource(&self, wanted: &str) -> Result<String> {
        let parts = wanted.split('/').filter(|part| !matches!(*part, "" | "."));
        let name = parts.collect::<Vec<_>>().join("/");
        let mut unnamed = self.resource_names()?;
        // Skills written where file names ignore case say FORMS.md for forms.md.
        let exact = unnamed.iter().find(|it| **it == name);
        let name = exact.or_else(|| unnamed.iter().find(|it| it.eq_ignore_ascii_case(&name))).cloned().unwrap_or(name);
        let own_folder = format!("{}/", self.folder().and_then(Path::file_name).unwrap_or_default().display());
        let (mut named, mut texts) = (Vec::new(), vec![(String::new(), self.body.clone())]);
        while let Some((folder, text)) = texts.pop() {
            let text = text.to_ascii_lowercase();
            let is_named = |it: &mut String| {
                let near = it.strip_prefix(&folder).unwrap_or(it);
                [it, near].iter().any(|path| names(&text, &path.to_ascii_lowercase(), &own_folder))
            };
            let found: Vec<String> = unnamed.extract_if(.., is_named).collect();
            if found.contains(&name) {
                return String::from_utf8(self.read(&name)?)
                    .map_err(|_| Error::failed(format!("{name} is not a text file")));
            }
            for resource in found {
                let folder = resource[..resource.rfind('/').map_or(0, |slash| slash + 1)].to_owned();
                texts.extend(
                    self.read(&resource)
                        .ok()
                        .and_then(|bytes| String::from_utf8(bytes).ok())
                        .map(|text| (folder, text)),
                );
                named.push(resource);
            }
        }
        let offer = if named.is_empty() {
            "it names none".into()
        } else {
            format!("it names {}", shorten(&named.join(", "), 1000))
        };
        Err(Error::failed(format!("the skill `{}` has no resource `{wanted}`; {offer}", self.name)))
    }

    /// Fixes the resources as they are now, and describes them for approval.
    pub(super) fn pin_resources(&mut self, hidden: &[PathBuf]) -> Result<String> {
        let (mut pinned, mut description) = (BTreeMap::new(), String::new());
        let is_hidden = |name: &str| self.folder().is_some_and(|folder| hidden.contains(&folder.join(name)));
        for name in self.resource_names()?.into_iter().filter(|name| !is_hidden(name)) {
            // One that cannot be read now stays unreadable, since it has no pin.
            let Ok(bytes) = self.read(&name) else { continue };
            let (hash, shown) =
                (sha256(&bytes), str::from_utf8(&bytes).ok().filter(|text| text.len() <= LARGEST_SHOWN));
            description += &format!("\n=== {name} (SHA-256 {hash})\n{}", shown.unwrap_or_default());
            pinned.insert(name, hash);
        }
        self.pinned = Some(pinned);
        Ok(description)
    }

    fn resource_names(&self) -> Result<Vec<String>> {
        let Some(folder) = self.folder() else { return Ok(Vec::new()) };
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(false).sort_by_file_name(Ord::cmp);
        walk.filter_entry(|entry| {
            ![".git", "node_modules", "__pycache__", ".venv"].iter().any(|it| entry.file_name() == *it)
        });
        let files = walk.build().flatten().filter(|entry| entry.path() != self.path && entry.path().is_file());
        let names = files.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_str()?.to_owned()));
        let names: Vec<String> = names.take(MAX_RESOURCES + 1).collect();
        if names.len() > MAX_RESOURCES {
            return Err(Error::config(format!("a skill may have at most {MAX_RESOURCES} files")).in_file(folder));
        }
        Ok(names)
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        let folder = self.folder().unwrap_or(&self.path).canonicalize()?;
        let file = folder.join(name).canonicalize()?;
        if !file.starts_with(&folder) {
            return Err(Error::failed(format!("{name} leads outside the skill's folder")));
        }
        let bytes = disk::read_bytes(&file, LARGEST_RESOURCE)?;
        if self.pinned.as_ref().is_some_and(|pinned| pinned.get(name) != Some(&sha256(&bytes))) {
            return Err(Error::failed(format!(
                "{name} has changed since the skill was approved; the user must run `rhagent trust`"
            )));
        }
        Ok(bytes)
    }
}

/// Splits at spaces that are not in quotes.
fn split_words(text: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let quoted = ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let (word, after) = quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    words
}

/// Arguments are declared as a map of meanings, a list of names or of maps, or names with commas between.
fn declared(args: &Value) -> Vec<(String, String)> {
    let meaning = |value: &Value| plain(value.get("description").unwrap_or(value));
    match args {
        Value::Array(items) => {
            let one = |item: &Value| match item["name"].as_str() {
                Some(name) => vec![(name.to_owned(), plain(&item["description"]))],
                None => declared(item),
            };
            items.iter().flat_map(one).collect()
        }
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), meaning(value))).collect(),
        Value::String(names) => {
            names.split([',', ' ']).filter(|it| !it.is_empty()).map(|it| (it.into(), String::new())).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether `text` names `resource` or a folder above it, as a whole path or after the skill's `own_folder`.
fn names(text: &str, resource: &str, own_folder: &str) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let folders = resource.match_indices('/').map(|(slash, _)| &resource[..slash]);
    folders.chain([resource]).any(|path| {
        text.match_indices(path).any(|(at, _)| {
            let (before, after) = (&text[..at], &text[at + path.len()..]);
            let continues = |rest: &str| rest.starts_with(in_name);
            (before.ends_with(own_folder) || !before.strip_suffix('/').unwrap_or(before).ends_with(in_name))
                && !continues(after.strip_prefix(['/', '.']).unwrap_or(after))
        })
    })
}

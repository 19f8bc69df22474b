//! The first pass over the input: counts the rows, and refuses a batch that is bound to go wrong.

use std::collections::HashMap;

use indexmap::IndexSet;
use rhagent_core::text::plain;
use rhagent_core::{Arguments, Error, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::item::{content_hash, own_prompt};
use super::template::field;
use super::{Input, Item, Task, Work};

const PREVIEWED: usize = 3;
const MAX_WARNINGS: usize = 5;
/// Rows of JSON may each have fields of their own.
const MAX_COLUMNS: usize = 1_000_000;

/// An id in a fixed, small space, so that memory hardly grows with the input.
pub type Key = [u8; 12];

pub fn key(id: &Value) -> Key {
    Sha256::digest(plain(id))[..12].try_into().unwrap_or_default()
}

/// One of `count` parts of an input. A row's part depends on its id alone.
#[derive(Debug, Clone, Copy)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl std::str::FromStr for Shard {
    type Err = Error;

    /// Parts may be numbered from 0 or from 1, since `0/N` is `N/N`.
    fn from_str(text: &str) -> Result<Self> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.parse::<u32>().ok().zip(count.parse::<u32>().ok()));
        let shard = numbers
            .filter(|(index, count)| *count > 0 && index <= count)
            .map(|(index, count)| Self { index: index % count, count });
        shard.ok_or_else(|| Error::config("write it as I/N, such as 2/8"))
    }
}

impl Shard {
    fn holds(self, key: &Key) -> bool {
        u32::from_be_bytes([key[0], key[1], key[2], key[3]]) % self.count == self.index
    }
}

pub struct Row {
    pub line: u32,
    content: u32,
    /// The second half of its fingerprint.
    pub stamp: u32,
    pub in_shard: bool,
    /// It has a result, or one is on its way.
    pub taken: bool,
    /// The last line of the results that has its id.
    pub result_line: u32,
}

#[derive(Default)]
pub struct Plan {
    pub rows: HashMap<Key, Row>,
    /// The rows of this shard.
    pub total: u64,
    pub columns: IndexSet<String>,
    /// The batch's own agents may edit such rows, so a change in one does not void its result.
    pub rows_are_files: bool,
    /// Its rows are done again, whatever results they have.
    pub redoes: bool,
    /// How many files have changed since their results.
    pub changed_files: usize,
    /// The first ids and prompts.
    pub preview: Vec<(String, String)>,
    pub warnings: Vec<Error>,
    /// How many more warnings there were.
    pub unlisted: usize,
}

impl Plan {
    pub fn survey(input: &Input, work: &Work, shard: Option<Shard>) -> Result<Self> {
        let (mut plan, mut has_prompt, mut has_sound_row) = (Self::default(), false, false);
        let mut unseen: Vec<&str> =
            if let Task::Template(template) = &work.task { template.fields().collect() } else { Vec::new() };
        plan.rows_are_files = matches!(input, Input::Glob { .. });
        input.each_item(|line, item| {
            if let Ok(row) = &item.row {
                unseen.retain(|name| field(row, name).is_none());
                (has_prompt, has_sound_row) = (has_prompt || own_prompt(row).is_some(), true);
                for name in row.keys() {
                    if plan.columns.len() < MAX_COLUMNS && !plan.columns.contains(name) {
                        plan.columns.insert(name.clone());
                    }
                }
            }
            plan.add(line, &item, work, shard, input)
        })?;

        let fields = || plan.columns.iter().take(20).map(String::as_str).collect::<Vec<_>>().join(", ");
        let is_plain_lines = plan.columns.len() == 1 && plan.columns.contains("line");
        let advice = || {
            format!(
                "the fields are: {}{}",
                fields(),
                if is_plain_lines { " (if it is a table, pass --format csv)" } else { "" }
            )
        };
        let fault = match (plan.warnings.first(), unseen.first()) {
            (Some(first), _) if !has_sound_row => return Err(first.clone().with_kind(rhagent_core::ErrorKind::Config)),
            _ if !has_sound_row && plan.rows_are_files => Error::config("no file matches")
                .help("files that git ignores are left out, and only `**` crosses folders"),
            _ if !has_sound_row => Error::config("it has no rows"),
            (_, Some(name)) => Error::config(format!("no row has a field for the placeholder `${name}`"))
                .help(advice() + "; $$ is a dollar sign"),
            _ if matches!(work.task, Task::OwnPrompt) && !has_prompt => {
                Error::config("no row has a `prompt` field").help(format!("pass --prompt or --script; {}", advice()))
            }
            _ => {
                if matches!(&work.task, Task::Template(template) if template.fields().next().is_none()) {
                    plan.warnings.insert(
                        0,
                        Error::config("the prompt has no $field, so every row asks the same")
                            .help("put it in single quotes, or the shell fills it first"),
                    );
                }
                return Ok(plan);
            }
        };
        Err(fault.in_file(input.name()))
    }

    /// Leaves out every row but those with these ids, and has those done again.
    pub fn keep_only(&mut self, ids: &[String]) -> Result<()> {
        let keys: Vec<Key> = ids.iter().map(|id| key(&id.trim().into())).collect();
        if let Some((id, _)) = ids.iter().zip(&keys).find(|(_, key)| !self.rows.contains_key(*key)) {
            return Err(Error::config(format!("no row has the id `{id}`")).help("--only takes the `id` of a result"));
        }
        self.rows.iter_mut().for_each(|(key, row)| row.in_shard &= keys.contains(key));
        self.total = self.rows.values().filter(|row| row.in_shard).count() as u64;
        self.preview.retain(|(id, _)| ids.contains(id));
        self.redoes = true;
        Ok(())
    }

    fn add(&mut self, line: usize, item: &Item, work: &Work, shard: Option<Shard>, input: &Input) -> Result<()> {
        let (key, id) = (key(&item.id), plain(&item.id));
        let here = |error: Error| error.in_file(input.name()).at_line(line);
        let content = item
            .row
            .as_ref()
            .ok()
            .and_then(|row| u32::from_str_radix(&content_hash(row)[..8], 16).ok())
            .unwrap_or_default();
        if let Some(first) = self.rows.get(&key) {
            let duplicate = format!("duplicate id `{id}`, first seen at line {}", first.line);
            if first.content != content {
                return Err(here(
                    Error::config(duplicate).help("give each row an id of its own, or rename the `id` column"),
                ));
            }
            self.warn(here(Error::config(format!("{duplicate}; the rows are the same, so it runs once"))));
            return Ok(());
        }
        let in_shard = shard.is_none_or(|shard| shard.holds(&key));
        self.rows.insert(
            key,
            Row { line: line as u32, content, stamp: work.row_stamp(item), in_shard, taken: false, result_line: 0 },
        );
        self.total += u64::from(in_shard);
        match work.prompt(item) {
            Ok(prompt) if in_shard && self.preview.len() < PREVIEWED => self.preview.push((id, prompt)),
            Ok(_) => {}
            Err(error) if item.row.is_ok() => self.warn(here(error)),
            Err(error) => self.warn(error),
        }
        if let Some(doubt) = item.row.as_ref().ok().and_then(doubt_about) {
            self.warn(here(Error::config(format!("{doubt}; it runs like any other, so delete it if it is not data"))));
        }
        Ok(())
    }

    fn warn(&mut self, warning: Error) {
        if self.warnings.len() < MAX_WARNINGS { self.warnings.push(warning) } else { self.unlisted += 1 }
    }
}

/// Spreadsheets keep units and totals in rows of their own. Only the user can tell, so these are named and not dropped.
fn doubt_about(row: &Arguments) -> Option<&'static str> {
    let first = row.values().next().and_then(Value::as_str).unwrap_or_default().trim().trim_end_matches(':');
    if ["total", "totals", "subtotal", "grand total"].iter().any(|word| first.eq_ignore_ascii_case(word)) {
        return Some("this row looks like a total");
    }
    let lacks_id = row.iter().any(|(name, id)| name.eq_ignore_ascii_case("id") && plain(id).trim().is_empty());
    lacks_id.then_some("this row's id is empty")
}

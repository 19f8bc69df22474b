//! Adds a server to a config file, or takes one out.
//!
//! Only that server's lines change. The text is edited, not written out again, so every other byte stays.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use rhagent_config::ServerSettings;
use rhagent_config::disk::{self, Access};
use rhagent_core::text::line_at;
use rhagent_core::{Error, Result};
use toml_edit::{Document, DocumentMut, InlineTable, Item, Table, Value};

const SECTION: &str = "mcp_servers";

pub fn add(file: &Path, name: &str, settings: &ServerSettings) -> Result<()> {
    edit(file, |document| {
        if server(document, name).is_some() {
            let taken = Error::config(format!("there is already a server `{name}`"));
            return Err(taken.help(format!("run `rhagent mcp remove {name}` first, or choose another name")));
        }
        let (text, fields) = (document.raw(), fields_of(settings));
        if let Some(servers) = document.get(SECTION).and_then(Item::as_inline_table) {
            let last = servers.iter().filter_map(|(_, value)| end_of(value)).max();
            let at = last.or(servers.span().map(|span| span.start + 1)).unwrap_or_default();
            let comma = if last.is_some() { "," } else { "" };
            return Ok(format!("{}{comma} {name} = {fields}{}", &text[..at], &text[at..]));
        }
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let table = format!("[{SECTION}.{name}]\n{}", fields.into_table()).replace('\n', newline);
        let gap = if text.is_empty() { 0 } else { 1 + usize::from(!text.ends_with('\n')) };
        Ok(format!("{text}{}{table}", newline.repeat(gap)))
    })
}

pub fn defines(file: &Path, name: &str) -> bool {
    let document = disk::read_text(file).ok().and_then(|text| text.parse::<DocumentMut>().ok());
    document.is_some_and(|document| server(&document, name).is_some())
}

pub fn remove(file: &Path, name: &str) -> Result<()> {
    edit(file, |document| {
        let missing = || Error::config(format!("there is no server `{name}` here"));
        let (key, item) = document
            .get(SECTION)
            .and_then(Item::as_table_like)
            .and_then(|it| it.get_key_value(name))
            .ok_or_else(missing)?;
        if let Some(servers) = document[SECTION].as_inline_table() {
            return Ok(without_inline_entry(document.raw(), servers, name));
        }
        let mut spans = Vec::new();
        collect_spans(key.span(), item, &mut spans);
        Ok(without_lines(document.raw(), spans))
    })
}

/// Applies `change` to the file's text, and refuses a result that is not TOML.
fn edit(file: &Path, change: impl FnOnce(&Document<&str>) -> Result<String>) -> Result<()> {
    disk::update(file, Access::Unchanged, |old| {
        let body: &str = &old.unwrap_or_default();
        let document = Document::parse(body).map_err(|error| {
            Error::config(error.message()).in_file(file).at_line(error.span().map(|span| line_at(body, span.start)))
        })?;
        let new = change(&document).map_err(|error| error.in_file(file))?;
        if new.parse::<DocumentMut>().is_err() {
            let stuck = Error::config(format!("cannot edit `{SECTION}` as it is written here"));
            return Err(stuck.in_file(file).help("make the change by hand"));
        }
        Ok(new)
    })
}

fn server<'a>(root: &'a Table, name: &str) -> Option<&'a Item> {
    root.get(SECTION)?.get(name)
}

fn fields_of(settings: &ServerSettings) -> InlineTable {
    let map = |pairs: &BTreeMap<String, String>| (!pairs.is_empty()).then(|| Value::from_iter(pairs));
    let fields = [
        ("command", settings.command.as_ref().map(Value::from)),
        ("args", (!settings.args.is_empty()).then(|| Value::from_iter(&settings.args))),
        ("url", settings.url.as_ref().map(Value::from)),
        ("env", map(&settings.env)),
        ("headers", map(&settings.headers)),
    ];
    fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// Where a value ends. One made of dotted keys has no text of its own.
fn end_of(value: &Value) -> Option<usize> {
    match value.as_inline_table().filter(|table| table.is_dotted()) {
        Some(table) => table.iter().filter_map(|(_, value)| end_of(value)).max(),
        None => value.span().map(|span| span.end),
    }
}

/// The text of each header, and of each key with its value, that makes up `item`.
fn collect_spans(key: Option<Range<usize>>, item: &Item, spans: &mut Vec<Range<usize>>) {
    let Some(table) = item.as_table() else {
        return spans.extend(key.zip(item.span()).map(|(key, value)| key.start..value.end));
    };
    if !table.is_implicit() && !table.is_dotted() {
        spans.extend(table.span().map(|span| span.start..span.start + 1));
    }
    for (name, item) in table {
        collect_spans(table.key(name).and_then(|key| key.span()), item, spans);
    }
}

/// `text` without the lines that `spans` touch, and without the blank line that set a removed header apart.
fn without_lines(text: &str, spans: Vec<Range<usize>>) -> String {
    let (mut kept, mut start) = (Vec::<&str>::new(), 0);
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        if spans.iter().all(|span| span.end <= start || end <= span.start) {
            kept.push(line);
        } else if line.trim_start().starts_with('[') {
            kept.pop_if(|above| above.trim().is_empty());
        }
        start = end;
    }
    kept.concat()
}

/// `text` without one entry of an inline table, and without the comma before or else after it.
fn without_inline_entry(text: &str, servers: &InlineTable, name: &str) -> String {
    let end = servers.get(name).and_then(end_of).unwrap_or_default();
    match servers.iter().filter_map(|(_, value)| end_of(value)).filter(|other| *other < end).max() {
        Some(previous) => format!("{}{}", &text[..previous], &text[end..]),
        None => {
            let start = servers.span().map_or(end, |span| span.start + 1);
            format!("{}{}", &text[..start], text[end..].trim_start().strip_prefix(',').unwrap_or(&text[end..]))
        }
    }
}

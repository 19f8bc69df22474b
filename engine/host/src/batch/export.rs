//! Writes a batch's results as CSV, in the input's order and beside its columns.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use indexmap::IndexSet;
use rhagent_core::{Error, Result};
use serde_json::Value;

use super::Input;
use super::plan::key;
use super::results::each_line;
use crate::table;

const MAX_DATA_COLUMNS: usize = 200;

/// Fails now if [`to_csv`] could not write there hours from now.
pub fn check_export(target: &Path) -> Result<()> {
    if target.is_dir() { Err(Error::config("it is a folder").help("name a file")) } else { draft_of(target).map(drop) }
}

fn draft_of(target: &Path) -> Result<tempfile::NamedTempFile> {
    let folder = std::path::absolute(target)?.with_file_name("");
    std::fs::create_dir_all(&folder)?;
    let mode = PermissionsExt::from_mode(0o666);
    Ok(tempfile::Builder::new().prefix(".rhagent-").permissions(mode).tempfile_in(folder)?)
}

/// Each top-level field of `data` gets a column. A row with no result has empty cells.
pub fn to_csv(input: &Input, columns: &IndexSet<String>, results: &Path, target: &Path) -> Result<()> {
    let (results, mut places) = (File::open(results)?, HashMap::new());
    let mut pointers: IndexSet<String> = ["/status", "/text", "/error"].map(String::from).into();
    each_line(&results, |_, start, line| {
        let outcome: Value = serde_json::from_slice(line).map_err(Error::failed)?;
        places.insert(key(&outcome["id"]), (start, line.len()));
        match &outcome["data"] {
            Value::Null => {}
            Value::Object(fields) if pointers.len() + fields.len() <= MAX_DATA_COLUMNS => {
                pointers
                    .extend(fields.keys().map(|name| format!("/data/{}", name.replace('~', "~0").replace('/', "~1"))));
            }
            _ => drop(pointers.insert("/data".into())),
        }
        Ok(())
    })?;
    let heading = |pointer: &String| {
        let name = pointer[1..].replacen('/', ".", 1).replace("~1", "/").replace("~0", "~");
        if columns.iter().any(|column| column.eq_ignore_ascii_case(&name)) { format!("result.{name}") } else { name }
    };

    let draft = draft_of(target)?;
    let mut writer = BufWriter::new(draft.as_file());
    let headings: Vec<Value> = columns.iter().cloned().chain(pointers.iter().map(heading)).map(Value::from).collect();
    // Without the mark, Excel would not read it as UTF-8.
    write!(writer, "\u{feff}{}", table::line(&headings))?;
    input.each_item(|_, item| {
        let (start, length) = places.get(&key(&item.id)).copied().unwrap_or_default();
        let mut bytes = vec![0; length];
        results.read_exact_at(&mut bytes, start)?;
        let (row, outcome) =
            (item.row.unwrap_or_default(), serde_json::from_slice::<Value>(&bytes).unwrap_or_default());
        let cells =
            columns.iter().map(|name| row.get(name)).chain(pointers.iter().map(|pointer| outcome.pointer(pointer)));
        Ok(writer.write_all(
            table::line(&cells.map(|cell| cell.cloned().unwrap_or_default()).collect::<Vec<_>>()).as_bytes(),
        )?)
    })?;
    writer.into_inner().map_err(Error::failed)?;
    draft.persist(target).map(drop).map_err(Error::failed)
}

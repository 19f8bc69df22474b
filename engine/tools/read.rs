//! `read_file`: one page of numbered lines, however large the file.

use std::fmt::Write;
use std::io::{BufRead, Read};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::environment::absolute;
use super::{Environment, FunctionTool, builtin};
use crate::config::disk;
use crate::types::{Error, Output, Result, ToolContext};

/// Room in a result for the notes that follow the page.
const NOTE_BYTES: usize = 300;
const NOTE_LINES: usize = 2;

#[derive(Deserialize, JsonSchema)]
struct Args {
    path: String,
    /// First line, from 1.
    offset: Option<usize>,
    /// Most lines.
    limit: Option<usize>,
}

pub fn tool(environment: Arc<Environment>) -> FunctionTool {
    let run =
        move |args: Args, context| environment.clone().blocking(context, move |it, context| read(it, &args, context));
    builtin("read_file", "Read a text file, with line numbers.", run).free()
}

fn read(environment: &Environment, args: &Args, context: &ToolContext) -> Result<Output> {
    let file = environment.open(&absolute(context.caller.place(), &args.path), &args.path)?;
    let size = file.metadata()?.len();
    let mut reader = disk::text_reader(file)?;
    if reader.fill_buf()?.contains(&0) {
        return Err(Error::failed(format!(
            "{} is a binary file of {size} bytes, so it cannot be shown as text",
            args.path
        )));
    }
    let limits = &environment.config.settings.limits;
    let room = limits.result_bytes.get().saturating_sub(NOTE_BYTES).max(NOTE_BYTES);
    let most_lines = args.limit.unwrap_or(usize::MAX).min(limits.result_lines.get().saturating_sub(NOTE_LINES)).max(1);
    let first = args.offset.unwrap_or(1).max(1);
    for skipped in 0..first - 1 {
        if context.cancel.is_cancelled() || reader.skip_until(b'\n')? == 0 || reader.fill_buf()?.is_empty() {
            return Err(Error::failed(format!(
                "`offset` {first} is past the end: {} has {} lines",
                args.path,
                skipped + size.min(1) as usize
            )));
        }
    }

    let (mut page, mut line, mut replaced) = (String::new(), Vec::new(), false);
    for number in first.. {
        line.clear();
        if (&mut reader).take(room as u64 + 4).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = String::from_utf8_lossy(&line);
        let shown = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
        if number > first && (number - first == most_lines || page.len() + shown.len() > room) {
            let _ = writeln!(page, "[more follows: read again with offset={number}]");
            break;
        }
        if shown.len() > room {
            let start = &shown[..shown.floor_char_boundary(room)];
            let _ = writeln!(
                page,
                "{number}\t{start}\n[line {number} is cut here; any next line is at offset={}]",
                number + 1
            );
            break;
        }
        replaced |= matches!(text, std::borrow::Cow::Owned(_));
        let _ = writeln!(page, "{number}\t{shown}");
    }
    if replaced {
        page += "[bytes that are not UTF-8 were replaced]\n";
    }
    Ok(if page.pop().is_none() { "[the file is empty]".into() } else { page }.into())
}

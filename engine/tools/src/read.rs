//! `read_file`: an image, or one page of numbered lines however large the file.

use std::fmt::Write;
use std::io::{BufRead, Read};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::ImageFormat;
use rhagent_config::disk;
use rhagent_core::seen::{self, LARGEST_HASHED, Version};
use rhagent_core::text::decode_piece;
use rhagent_core::{Error, FunctionTool, Image, Output, Result, ToolContext, TypeInfo, builtin};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::paths::absolute;
use crate::{Environment, pdf};

/// Room in a result for the notes that follow the page.
const NOTE_BYTES: usize = 300;
const NOTE_LINES: usize = 2;
const LARGEST_IMAGE: u64 = 20 << 20;
const LAST_COLUMN: usize = 64 << 20;

#[derive(Deserialize, JsonSchema)]
struct Args {
    path: String,
    /// First line, from 1.
    offset: Option<usize>,
    /// Most lines.
    limit: Option<usize>,
    /// To go on in a cut line.
    column: Option<usize>,
}

pub fn tool(environment: Arc<Environment>) -> FunctionTool {
    let run =
        move |args: Args, context| environment.clone().blocking(context, move |it, context| read(it, &args, context));
    let page = TypeInfo::scalar("str").meaning("Each line as its number, a tab and its text, then notes in brackets.");
    builtin("read_file", "Read a text file, with line numbers, or an image or PDF.", run)
        .free()
        .returns(page)
        .with_effects(crate::paths::reading)
}

fn read(environment: &Environment, args: &Args, context: &ToolContext) -> Result<Output> {
    let path = absolute(context.caller.place(), &args.path);
    environment.check_readable(&context.caller.place().root, &path, &args.path)?;
    let path = super::confine::as_commands_see_it(context, path);
    let mut file = environment.open(&context.caller.place().root, &path, &args.path)?;
    let size = file.metadata()?.len();
    let mut start = Vec::with_capacity(size.min(LARGEST_HASHED) as usize + 1);
    (&mut file).take(LARGEST_HASHED + 1).read_to_end(&mut start)?;
    let real = path.canonicalize().unwrap_or(path);
    let mut start = environment.unsaved(&real, &start, context)?.unwrap_or(start);
    let version = Version::of(&real, &start);
    // Text can begin like an image, as with "GIF89a", but it holds no NUL.
    let format = image::guess_format(&start).ok().filter(|it| it.reading_enabled() && start.contains(&0));
    let output = match format {
        Some(format) if size <= LARGEST_IMAGE => {
            file.take(LARGEST_IMAGE).read_to_end(&mut start)?;
            read_image(&args.path, &start, format)?
        }
        Some(_) => return Err(Error::failed(format!("{} is an image over 20 MB; scale it down first", args.path))),
        None if pdf::is_one(&start) && size <= LARGEST_IMAGE => {
            file.read_to_end(&mut start)?;
            let (text, document) = pdf::read(&start)?;
            let images = document.filter(|_| args.offset.unwrap_or(1) <= 1).into_iter().collect();
            Output { images, ..page(environment, args, text.replace('\0', "").as_bytes(), size, context)?.into() }
        }
        None => page(environment, args, disk::text_reader(start.as_slice().chain(file))?, size, context)?.into(),
    };
    seen::remember(context, &real, version);
    Ok(output)
}

/// It is decoded once, since a provider would refuse a damaged image in every later request too.
fn read_image(shown: &str, bytes: &[u8], format: ImageFormat) -> Result<Output> {
    let decoded = image::load_from_memory_with_format(bytes, format)
        .map_err(|error| Error::failed(format!("{shown} is binary, and cannot be read as an image: {error}")))?;
    let media_type = format.to_mime_type();
    let text = format!("[{media_type}, {}x{}]", decoded.width(), decoded.height());
    Ok(Output {
        images: vec![Image { media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes) }],
        ..text.into()
    })
}

fn page(
    environment: &Environment,
    args: &Args,
    mut reader: impl BufRead,
    size: u64,
    context: &ToolContext,
) -> Result<String> {
    let (path, keys, whole) = (&args.path, &environment.config.keys, environment.result_size());
    if reader.fill_buf()?.contains(&0) {
        return Err(Error::failed(format!("{path} is a binary file of {size} bytes, so it cannot be shown as text")));
    }
    let room = whole.bytes.saturating_sub(NOTE_BYTES).max(NOTE_BYTES);
    let most_lines = args.limit.filter(|it| *it > 0).unwrap_or(usize::MAX).min(whole.lines.saturating_sub(NOTE_LINES));
    let first = args.offset.unwrap_or(1).max(1);
    for skipped in 0..first - 1 {
        if context.cancel.is_cancelled() || reader.skip_until(b'\n')? == 0 || reader.fill_buf()?.is_empty() {
            let lines = skipped + size.min(1) as usize;
            return Err(Error::failed(format!("`offset` {first} is past the end: {path} has {lines} lines")));
        }
    }
    let mut skip = args.column.unwrap_or(1).saturating_sub(1);
    if skip > LAST_COLUMN {
        return Err(Error::failed("`column` is past the limit of 64 MB; use search or a command"));
    }

    let (mut page, mut line, mut replaced) = (String::new(), Vec::new(), false);
    for number in first.. {
        line.clear();
        // Columns count the bytes of masked text, so no page can begin inside a key. Masks are shorter than keys.
        let most_read = (skip + room) * 2;
        if (&mut reader).take(most_read as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = decode_piece(&line);
        let goes_on = line.len() == most_read && !text.ends_with('\n');
        let masked = keys.mask(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text));
        let known = masked.len() - if goes_on { keys.unfinished_key(&masked) } else { 0 };
        if skip > 0 && skip >= known {
            return Err(Error::failed(format!("`column` {} is past the end of line {number}", skip + 1)));
        }
        let from = masked.floor_char_boundary(std::mem::take(&mut skip));
        let shown = &masked[from..known];
        if number > first && (number - first >= most_lines || page.len() + shown.len() > room || goes_on) {
            let is_whole_line = line.ends_with(b"\n");
            let rest = (size <= LAST_COLUMN as u64).then(|| reader.split(b'\n').count());
            let total = rest.map(|rest| (number + rest - usize::from(!is_whole_line)).max(number));
            let total = total.map(|total| format!("; {total} lines in all")).unwrap_or_default();
            let _ = writeln!(page, "[more follows: read again with offset={number}{total}]");
            break;
        }
        if shown.len() > room || goes_on {
            let end = shown.floor_char_boundary(room);
            let rest = format!("read again with offset={number} and column={}", from + end + 1);
            let _ = writeln!(page, "{number}\t{}\n[line {number} goes on: {rest}]", &shown[..end]);
            break;
        }
        replaced |= matches!(text, std::borrow::Cow::Owned(_));
        let _ = writeln!(page, "{number}\t{shown}");
    }
    if replaced {
        page += "[bytes that are not UTF-8 were replaced]\n";
    }
    Ok(if page.pop().is_none() { "[the file is empty]".into() } else { page })
}

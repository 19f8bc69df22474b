//! Reads a batch's rows as a stream, from any of the forms that people keep them in.

use regex::{Captures, Regex};
use std::borrow::Cow;
use std::cell::Cell;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rhagent_config::disk;
use rhagent_core::text::MESSAGE_LIMIT;
use rhagent_core::{Arguments, Error, Result, json};
use rhagent_tools::files_matching;
use serde::de::{Deserializer, Error as _, SeqAccess, Visitor};
use serde_json::Value;

use super::Item;
use crate::table::Table;

const TOO_LARGE: &str = "this row is larger than the limit of 16 MB";

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// JSON Lines or one array.
    #[serde(alias = "jsonl", alias = "ndjson")]
    Json,
    Csv,
    Tsv,
    #[serde(alias = "txt")]
    Lines,
}

impl std::str::FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        serde_json::from_value(name.to_lowercase().into())
            .map_err(|_| Error::unknown("format", name, ["json", "csv", "tsv", "lines"]))
    }
}

/// Takes a row and its line, or its number where there are no lines. An error stops the reading.
type Visit<'a> = &'a mut dyn FnMut(usize, Result<Arguments>) -> Result<()>;

pub enum Input {
    File {
        path: PathBuf,
        name: PathBuf,
        format: Option<Format>,
        /// The user gave the format, and the file's name did not.
        is_stated: bool,
        _copy: Option<tempfile::TempPath>,
    },
    /// The files are listed once, since agents may add more as they work.
    Glob { pattern: String, cwd: PathBuf, files: Vec<String>, with_content: bool },
}

impl Input {
    /// A file, or `-` for standard input. A pipe is copied to a temporary file, so that it can be read twice.
    pub fn file(name: &Path, format: Option<Format>) -> Result<Self> {
        let is_stated = format.is_some();
        let format = format.or_else(|| name.extension()?.to_str()?.parse().ok());
        if name.is_file() {
            return Ok(Self::File { path: name.into(), name: name.into(), format, is_stated, _copy: None });
        }
        let unreadable = |error: std::io::Error| Error::config(format!("cannot read it: {error}")).in_file(name);
        let is_stdin = name == Path::new("-");
        if !is_stdin
            && std::os::unix::fs::FileTypeExt::is_char_device(&name.metadata().map_err(unreadable)?.file_type())
        {
            return Err(Error::config("it is a device, not a file or a pipe").in_file(name));
        }
        let mut source: Box<dyn Read> = if is_stdin {
            Box::new(std::io::stdin())
        } else {
            Box::new(std::fs::File::open(name).map_err(unreadable)?)
        };
        let mut copy = tempfile::NamedTempFile::new()?;
        std::io::copy(&mut source, &mut copy).map_err(unreadable)?;
        let name = if is_stdin { "stdin".into() } else { name.into() };
        Ok(Self::File { path: copy.path().into(), name, format, is_stated, _copy: Some(copy.into_temp_path()) })
    }

    /// A row for each matching file: its `id` and `path`, and its `content` if that is wanted.
    /// The batch's own `outputs` are left out, or a second run would take them for rows.
    pub fn glob(cwd: &Path, pattern: &str, with_content: bool, outputs: &[PathBuf]) -> Result<Self> {
        let outputs: Vec<PathBuf> = outputs.iter().filter_map(|file| file.canonicalize().ok()).collect();
        let is_output = |file: &str| {
            outputs.iter().any(|output| {
                output.file_name() == Path::new(file).file_name()
                    && cwd.join(file).canonicalize().is_ok_and(|real| real == *output)
            })
        };
        let files = files_matching(cwd, pattern)?.filter(|file| !is_output(file)).collect();
        Ok(Self::Glob { pattern: pattern.into(), cwd: cwd.into(), files, with_content })
    }

    /// How many rows above a table's header are skipped.
    pub fn titles(&self) -> Result<usize> {
        let Self::File { path, format: Some(format @ (Format::Csv | Format::Tsv)), is_stated, .. } = self else {
            return Ok(0);
        };
        let separator = separator_of(*format, *is_stated);
        Ok(Table::open(disk::text_reader(disk::open_regular(path)?)?, separator)?.titles)
    }

    /// The files that are its rows.
    pub fn files(&self) -> &[String] {
        if let Self::Glob { files, .. } = self { files } else { &[] }
    }

    pub fn name(&self) -> &Path {
        match self {
            Self::File { name, .. } => name,
            Self::Glob { pattern, .. } => Path::new(pattern),
        }
    }

    /// Takes each row with its line. An error from `visit` stops the reading.
    pub fn each_item(&self, mut visit: impl FnMut(usize, Item) -> Result<()>) -> Result<()> {
        let name = self.name();
        match self {
            Self::File { path, format, is_stated, .. } => {
                let mut stopped = None;
                let read = read_file(path, *format, *is_stated, &mut |line, row| {
                    visit(line, Item::new(line, row.map_err(|error| error.in_file(name))))
                        .inspect_err(|error| stopped = Some(error.clone()))
                });
                stopped
                    .map_or(read.map_err(|error| error.in_file(name).with_kind(rhagent_core::ErrorKind::Config)), Err)
            }
            Self::Glob { cwd, files, with_content, .. } => files.iter().zip(1..).try_for_each(|(path, number)| {
                let content = with_content.then(|| disk::read_text(&cwd.join(path))).transpose();
                let row = content.map(|content| {
                    let fields = [("id", Some(path.clone())), ("path", Some(path.clone())), ("content", content)];
                    fields.into_iter().filter_map(|(name, text)| Some((name.into(), text?.into()))).collect()
                });
                visit(number, Item { id: path.as_str().into(), row })
            }),
        }
    }
}

fn separator_of(format: Format, is_stated: bool) -> Option<u8> {
    if format == Format::Tsv { Some(b'\t') } else { is_stated.then_some(b',') }
}

fn read_file(path: &Path, format: Option<Format>, is_stated: bool, visit: Visit) -> Result<()> {
    let mut reader = disk::text_reader(disk::open_regular(path)?)?;
    let start = reader.fill_buf()?.trim_ascii_start();
    if start.contains(&0) {
        return Err(Error::config("this is not a text file, since it holds a NUL byte")
            .help("save it as UTF-8 CSV or JSON Lines"));
    }
    if matches!(format, Some(Format::Json)) && [&b"```"[..], b"//", b"/*", b"#"].iter().any(|it| start.starts_with(it))
    {
        return Err(Error::config("it starts with a comment or a Markdown fence, which JSON does not have")
            .help("delete those lines"));
    }
    let opens_array = start.strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    let looks_like_json =
        start.starts_with(b"{") || opens_array.is_some_and(|it| it.first().is_none_or(|byte| b"{\"]".contains(byte)));
    match format.unwrap_or(if looks_like_json { Format::Json } else { Format::Lines }) {
        table @ (Format::Csv | Format::Tsv) => Table::open(reader, separator_of(table, is_stated))?.each_row(visit),
        Format::Json if opens_array.is_some() => read_array(reader, visit),
        Format::Json => each_line(reader, &mut |number, line| {
            if line.as_deref().is_ok_and(|line| line == "{") {
                return Err(Error::config("this object spans several lines")
                    .at_line(number)
                    .help("give one object a line, or one array of objects"));
            }
            let parse = |line: String| {
                parse_row(&line)
                    .map_err(|error| Error::config(format!("bad JSON: {error}").replace("at line 1 ", "at ")))
            };
            visit(number, line.and_then(parse).map(as_row).map_err(|error| error.at_line(number)))
        }),
        Format::Lines => each_line(reader, &mut |number, line| {
            visit(number, line.map(|it| as_row(it.into())).map_err(|error| error.at_line(number)))
        }),
    }
}

fn parse_row(text: &str) -> serde_json::Result<Value> {
    json::parse(&quote_large_numbers(text))
}

/// A value that is not an object becomes the field `line`.
pub fn as_row(value: Value) -> Arguments {
    match value {
        Value::Object(fields) => fields,
        other => [("line".into(), other)].into_iter().collect(),
    }
}

/// Each line that is not blank, trimmed, whatever its line end.
fn each_line(mut reader: impl BufRead, visit: &mut dyn FnMut(usize, Result<String>) -> Result<()>) -> Result<()> {
    let (mut line, mut number, mut after_cr) = (Vec::new(), 1, false);
    loop {
        let chunk = reader.fill_buf()?;
        let end = memchr::memchr2(b'\n', b'\r', chunk);
        let (taken, ending) = (end.unwrap_or(chunk.len()), end.map(|end| chunk[end]));
        line.extend_from_slice(&chunk[..taken.min(MESSAGE_LIMIT + 1 - line.len())]);
        reader.consume(taken + usize::from(ending.is_some()));
        if ending.is_none() && taken > 0 {
            continue;
        }
        let completes_crlf = after_cr && line.is_empty() && ending == Some(b'\n');
        let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(&line);
        match text.trim() {
            _ if line.len() > MESSAGE_LIMIT => visit(number, Err(Error::config(TOO_LARGE)))?,
            _ if is_malformed => {
                visit(number, Err(Error::config("this is not UTF-8 text").help("save the file as UTF-8")))?
            }
            "" => {}
            text => visit(number, Ok(text.to_owned()))?,
        }
        if ending.is_none() {
            return Ok(());
        }
        line.clear();
        (number, after_cr) = (number + usize::from(!completes_crlf), ending == Some(b'\r'));
    }
}

fn read_array(reader: impl Read, visit: Visit) -> Result<()> {
    struct Metered<'a, R>(R, &'a Cell<usize>);
    impl<R: Read> Read for Metered<'_, R> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            if self.1.get() > MESSAGE_LIMIT {
                return Err(std::io::Error::other(TOO_LARGE));
            }
            self.0.read(buffer).inspect(|length| self.1.set(self.1.get() + length))
        }
    }
    struct Rows<'a, 'b>(Visit<'a>, &'b Cell<usize>);
    impl<'de> Visitor<'de> for Rows<'_, '_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an array of rows")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
            let mut number = 0;
            while let Some(text) = rows.next_element::<Box<serde_json::value::RawValue>>()? {
                let value = parse_row(text.get()).map_err(A::Error::custom)?;
                number += 1;
                self.1.set(0);
                self.0(number, Ok(as_row(value))).map_err(A::Error::custom)?;
            }
            Ok(())
        }
    }
    let row_bytes = Cell::new(0);
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(Metered(reader, &row_bytes)));
    let read = parser.deserialize_seq(Rows(visit, &row_bytes)).and_then(|()| parser.end());
    read.map_err(|error| Error::config(format!("bad JSON: {error}")).at_line(error.line()))
}

/// Puts quotes around each whole number that does not fit in 64 bits, so that it keeps its digits.
fn quote_large_numbers(text: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("it is valid"));
    if !text.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() > 18) {
        return text.into();
    }
    TOKEN.replace_all(text, |found: &Captures| {
        let (token, digits) = (&found[0], found[0].trim_start_matches('-'));
        let is_large = digits.bytes().all(|it| it.is_ascii_digit())
            && token.parse::<i64>().is_err()
            && token.parse::<u64>().is_err();
        if is_large { format!("\"{token}\"") } else { token.into() }
    })
}

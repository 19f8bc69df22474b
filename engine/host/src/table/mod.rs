//! CSV and TSV as spreadsheets save them: rows in from any reader, and lines out that stay text.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Cursor, Read};

use rhagent_core::text::{MESSAGE_LIMIT, plain};
use rhagent_core::{Arguments, Error, Result};
use serde_json::Value;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How much is looked at to find the separator and the header.
const SAMPLE_BYTES: u64 = 64 << 10;
const SAMPLE_ROWS: usize = 50;
const UNCLOSED_QUOTE: &str = "a quote opens in this row and never closes";

type Source = Box<dyn Read + Send>;

/// A table's rows, each with its line. A faulty row is an error of its own, and the rows after it still come.
pub struct Table {
    pub columns: Vec<String>,
    /// How many rows above the header were taken for titles.
    pub titles: usize,
    reader: csv::Reader<Quotes>,
    /// The header has a space after each separator, so that space is no part of a cell.
    padded: bool,
    ended: bool,
}

fn reader<R: Read>(source: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(source)
}

/// How many cells a row has, not counting empty ones at its end.
fn width(row: &csv::ByteRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

/// Under one separator: the row that is the header, and how well the rows below agree with it.
fn find_header(sample: &[u8], separator: u8) -> (usize, (usize, usize)) {
    let rows: Vec<_> =
        reader(sample, separator).byte_records().flatten().filter(|row| width(row) > 0).take(SAMPLE_ROWS).collect();
    // A title has one cell, and the header is the first row with more, unless the table has only one column.
    let header = rows.iter().position(|row| width(row) > 1).unwrap_or(0);
    let columns = rows.get(header).map_or(0, csv::ByteRecord::len);
    let agreeing = rows.iter().skip(header).filter(|row| row.len() == columns).count();
    let is_table = columns > 1 && (header == 0 || (agreeing > header && agreeing * 10 >= (rows.len() - header) * 9));
    if is_table { (header, (agreeing, columns)) } else { (0, (0, 0)) }
}

/// Whether a first row of one cell names the only column, and is no title. `None` if both readings fit.
fn is_one_column(sample: &[u8], separator: u8) -> Option<bool> {
    let rows: Vec<_> = reader(sample, separator).records().flatten().take(SAMPLE_ROWS).collect();
    // A spreadsheet pads a title with separators, and people leave a line below one.
    let is_set_apart = sample.split(|byte| *byte == b'\n').nth(1).is_some_and(|line| line.trim_ascii().is_empty());
    let [title, names, below @ ..] = &rows[..] else { return Some(false) };
    if title.len() > 1 || is_set_apart {
        return Some(false);
    }
    let is_number = |cell: &str| cell.trim().replace(',', ".").parse::<f64>().is_ok();
    let column = |at: usize| below.iter().filter_map(move |row| row.get(at));
    let heads_data = |(at, name): (usize, &str)| {
        ["id", "prompt"].contains(&&*name.trim().to_lowercase())
            || (!is_number(name) && !below.is_empty() && column(at).all(is_number))
    };
    let is_name = |(at, name): (usize, &str)| {
        name.len() <= 40 && !name.starts_with(' ') && !is_number(name) && column(at).all(|cell| cell != name)
    };
    if names.iter().enumerate().any(heads_data) {
        Some(false)
    } else if !names.iter().enumerate().all(is_name) {
        Some(true)
    } else {
        title[0].trim().contains(' ').then_some(false)
    }
}

impl Table {
    /// `source` gives UTF-8 with no byte-order mark. The separator is found unless it is given, or the first line is Excel's `sep=;`.
    pub fn open(source: impl Read + Send + 'static, separator: Option<u8>) -> Result<Self> {
        let mut source = BufReader::new(source);
        let mut sample = Vec::new();
        (&mut source).take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        (&mut source).take(MESSAGE_LIMIT as u64).read_until(b'\n', &mut sample)?;
        let mut body = sample.as_slice();
        if body.starts_with(b"```") {
            return Err(Error::config("it starts with a Markdown fence").at_line(1).help("delete the lines of ```"));
        }
        let mut declared = None;
        if let [b's', b'e', b'p', b'=', mark, b'\r' | b'\n', rest @ ..] = body {
            (declared, body) = (Some(*mark), rest.strip_prefix(b"\n").unwrap_or(rest));
        }
        let candidates = declared.map_or_else(|| separator.into_iter().chain(SEPARATORS).collect(), |mark| vec![mark]);
        let best =
            candidates.iter().rev().map(|mark| (*mark, find_header(body, *mark))).max_by_key(|(_, (_, fit))| *fit);
        let (mut found, (mut titles, _)) = best.unwrap_or_default();
        if titles == 1 && declared.is_none() && ![separator, Some(b',')].contains(&Some(found)) {
            match is_one_column(body, found) {
                None if separator.is_none() => {
                    let mark = (found as char).escape_default();
                    let cause =
                        format!("this is either one column, or a title above a table with `{mark}` between its cells");
                    let help = "for one column pass --format csv, or put quotes around the cells; for a table, delete the title";
                    return Err(Error::config(cause).at_line(1).help(help));
                }
                Some(false) => {}
                _ => (found, titles) = (separator.unwrap_or(b','), 0),
            }
        }
        let separator = found;

        let first_row = reader(body, separator).byte_records().flatten().filter(|row| width(row) > 0).nth(titles + 1);
        let inner: Source = Box::new(Cursor::new(body.to_vec()).chain(source));
        let (line, rows) = (1 + declared.iter().count(), VecDeque::new());
        let quotes = Quotes { inner, separator, state: Cell::Start, row_bytes: 0, line, previous: 0, rows };
        let reader = reader(quotes, separator);
        let mut table = Self { columns: Vec::new(), titles, reader, padded: false, ended: false };
        let header = std::iter::from_fn(|| table.next_cells()).nth(titles);
        let (line, names) =
            header.ok_or_else(|| Error::config("it is empty").help("the first row must name the columns"))?;
        let names = names.map_err(|error| error.at_line(line))?;
        table.padded = names.len() > 1 && !names[0].starts_with(' ') && names[1..].iter().all(|it| it.starts_with(' '));
        let mut seen = std::collections::HashSet::new();
        for (at, name) in names.iter().enumerate() {
            let name = name.trim().to_owned();
            // A first column with no name is a row number, as pandas and R write it.
            let below = first_row.as_ref().and_then(|row| row.get(at)).unwrap_or_default();
            if at > 0 && name.is_empty() && !below.trim_ascii().is_empty() {
                return Err(Error::config(format!("column {} has values but no name", at + 1))
                    .at_line(line)
                    .help("name it, or if the names are in the next row, delete this one"));
            }
            if !name.is_empty() && !seen.insert(name.clone()) {
                return Err(Error::config(format!("two columns are called `{name}`")).at_line(line).help("rename one"));
            }
            table.columns.push(name);
        }
        Ok(table)
    }

    /// Visits each row. A fault that hides the rows below it is the whole table's.
    pub fn each_row(mut self, mut visit: impl FnMut(usize, Result<Arguments>) -> Result<()>) -> Result<()> {
        while let Some((line, row)) = self.next() {
            visit(line, if self.ended { Ok(row?) } else { row })?;
        }
        Ok(())
    }

    /// The next row that is not blank.
    fn next_cells(&mut self) -> Option<(usize, Result<Vec<String>>)> {
        let mut row = csv::ByteRecord::new();
        while !self.ended {
            let read = self.reader.read_byte_record(&mut row);
            let RowStart { line, has_stray_quote, loses_quotes } =
                self.reader.get_mut().rows.pop_front().unwrap_or_default();
            match read {
                Ok(true) if has_stray_quote => {
                    self.ended = true;
                    return Some((line, Err(Error::failed(UNCLOSED_QUOTE))));
                }
                Ok(true) if loses_quotes && !self.columns.is_empty() => {
                    let fault = Error::config("a cell starts with a quote, and goes on after the closing one");
                    return Some((line, Err(fault.help("put quotes around the whole cell, and double those inside"))));
                }
                Ok(true) if width(&row) == 0 => {}
                Ok(true) => {
                    let cells = row.iter().map(|cell| str::from_utf8(cell).map(|cell| cell.replace("\r\n", "\n")));
                    let not_text = |_| Error::config("this is not UTF-8 text").help("save the file as \"CSV UTF-8\"");
                    return Some((line, cells.collect::<Result<_, _>>().map_err(not_text)));
                }
                Ok(false) => self.ended = true,
                Err(error) => {
                    self.ended = true;
                    return Some((line, Err(Error::failed(error))));
                }
            }
        }
        None
    }
}

impl Iterator for Table {
    type Item = (usize, Result<Arguments>);

    fn next(&mut self) -> Option<Self::Item> {
        let (line, cells) = self.next_cells()?;
        let named = cells.and_then(|mut cells| {
            if cells.iter().skip(self.columns.len()).any(|cell| !cell.trim().is_empty()) {
                let fault = format!("this row has {} cells, and the header has {}", cells.len(), self.columns.len());
                return Err(Error::config(fault).help("put quotes around a cell that holds the separator"));
            }
            cells.resize(self.columns.len(), String::new());
            let field = |(at, (name, cell)): (usize, (&String, &String))| {
                let cell = cell.strip_prefix(' ').filter(|_| self.padded && at > 0).unwrap_or(cell);
                match name.as_str() {
                    "" if cell.trim().is_empty() => None,
                    "" => Some((format!("column_{}", at + 1), cell.into())),
                    _ => Some((name.clone(), cell.into())),
                }
            };
            Ok(self.columns.iter().zip(&cells).enumerate().filter_map(field).collect())
        });
        Some((line, named.map_err(|error| error.at_line(line))))
    }
}

/// Follows lines and quoting as bytes pass. The CSV reader would let an unclosed quote swallow the rows below it, and
/// its line numbers are off after a CRLF or an empty line.
struct Quotes {
    inner: Source,
    separator: u8,
    state: Cell,
    row_bytes: usize,
    line: usize,
    previous: u8,
    /// The rows that have passed here, and that the CSV reader has yet to give.
    rows: VecDeque<RowStart>,
}

#[derive(Default)]
struct RowStart {
    line: usize,
    /// A quote ran on over a line end, until the opening quote of a later row closed it.
    has_stray_quote: bool,
    /// A cell such as `"Save" fails`, from which the CSV reader would drop the quotes.
    loses_quotes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Start,
    Bare,
    Quoted,
    AfterQuote,
    SpaceAfterQuote,
}

impl Read for Quotes {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.inner.read(buffer)?;
        for &byte in &buffer[..length] {
            let ends_line = matches!(byte, b'\n' | b'\r');
            if self.row_bytes == 0 && !ends_line {
                self.rows.push_back(RowStart { line: self.line, ..RowStart::default() });
            }
            self.row_bytes += 1;
            self.state = match (self.state, byte) {
                (Cell::Quoted, b'"') => Cell::AfterQuote,
                (Cell::Quoted, _) | (Cell::Start | Cell::AfterQuote, b'"') => Cell::Quoted,
                _ if ends_line => {
                    self.row_bytes = 0;
                    Cell::Start
                }
                _ if byte == self.separator => Cell::Start,
                (state, _) => {
                    if let (Cell::AfterQuote, Some(row)) = (state, self.rows.back_mut()) {
                        row.has_stray_quote |= row.line < self.line && byte != b' ';
                    }
                    let follows_quote = matches!(state, Cell::AfterQuote | Cell::SpaceAfterQuote);
                    if let (true, Some(row)) = (follows_quote && byte != b' ', self.rows.back_mut()) {
                        row.loses_quotes = true;
                    }
                    if follows_quote && byte == b' ' { Cell::SpaceAfterQuote } else { Cell::Bare }
                }
            };
            self.line += usize::from(ends_line && (self.previous, byte) != (b'\r', b'\n'));
            self.previous = byte;
        }
        if self.row_bytes > MESSAGE_LIMIT {
            return Err(std::io::Error::other("this row is larger than the limit of 16 MB"));
        }
        if length == 0 && self.state == Cell::Quoted {
            return Err(std::io::Error::other(UNCLOSED_QUOTE));
        }
        Ok(length)
    }
}

/// One line of CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe.
pub fn line(cells: &[Value]) -> String {
    let as_text = |cell: &Value| {
        let text = plain(cell);
        let is_formula = text.trim_start_matches([' ', '\n']).starts_with(['=', '+', '-', '@', '\t', '\r']);
        if is_formula && !text.parse::<f64>().is_ok_and(f64::is_finite) { format!("'{text}") } else { text }
    };
    // Alone on its line, a cell with one of the other separators would be read as several.
    let is_mistakable = matches!(cells, [only] if plain(only).bytes().any(|byte| SEPARATORS.contains(&byte)));
    let style = if is_mistakable { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
    let mut writer = csv::WriterBuilder::new().quote_style(style).from_writer(Vec::new());
    // Writing to memory cannot fail.
    let _ = writer.write_record(cells.iter().map(as_text));
    String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default()
}

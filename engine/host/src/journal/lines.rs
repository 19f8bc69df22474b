//! A journal's file: append-only JSON Lines for one process at a time.
//!
//! Each line ends with a sum of itself and of all before it, so that one which was changed or removed is noticed.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rhagent_core::text::{decode, random_id, sha256};
use rhagent_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const SUM: &str = ",\"sum\":\"";
const ANOTHER: &str = "choose another --journal";

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub journal: String,
    version: u32,
    /// 0.2 wrote none, and no sums.
    pub project: Option<String>,
}

pub struct Lines {
    path: PathBuf,
    file: File,
    /// Where the last whole line ends.
    length: u64,
    sum: String,
    pub fault: Option<Error>,
}

impl Lines {
    /// Opens or begins the file, and gives `read` each line with its number.
    pub fn open<T: DeserializeOwned>(
        path: &Path,
        project: &Path,
        mut read: impl FnMut(T, usize),
    ) -> Result<(Self, Header)> {
        let refuse = |cause: &str, help: &str| Error::config(cause).in_file(path).help(help);
        let unusable = |error| refuse(&format!("cannot keep a journal here: {error}"), ANOTHER);
        if path.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(refuse("a journal must be a regular file", ANOTHER));
        }
        std::fs::create_dir_all(path.parent().unwrap_or(path)).map_err(unusable)?;
        let mut file =
            OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path).map_err(unusable)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(refuse(
                "another rhagent is writing to this journal",
                "wait for it, or choose another --journal",
            ));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(unusable)?;
        // What follows the last line end was being written when the process died.
        let whole = &bytes[..memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1)];
        let text = decode(whole);
        let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let is_new = whole.is_empty() && bytes.iter().zip(b"{\"journal\":").all(|(a, b)| a == b);
        let header = match lines.clone().next().and_then(|(line, _)| serde_json::from_str::<Header>(line).ok()) {
            Some(header) if header.version > VERSION => {
                return Err(refuse("a newer rhagent wrote this journal", "upgrade rhagent"));
            }
            Some(header) => header,
            None if is_new => {
                Header { journal: random_id(), version: VERSION, project: Some(project.display().to_string()) }
            }
            None => return Err(refuse("this file is not a journal", ANOTHER)),
        };
        let mut sum = String::new();
        for (at, (line, number)) in lines.enumerate() {
            let damaged = |why: &str| {
                refuse(&format!("this line is damaged: {why}"), "delete it and those below it").at_line(number)
            };
            match line
                .strip_suffix("\"}")
                .and_then(|it| it.rsplit_once(SUM))
                .filter(|(_, stated)| !stated.contains('"'))
            {
                Some((body, stated)) if stated == next_sum(&sum, body) => sum = stated.into(),
                None if header.project.is_none() => {}
                _ => return Err(damaged("it was changed, or a line above it was removed")),
            }
            if at > 0 {
                read(serde_json::from_str(line).map_err(|error| damaged(&error.to_string()))?, number);
            }
        }
        file.set_len(whole.len() as u64).map_err(unusable)?;
        let mut lines = Self { path: path.into(), file, length: whole.len() as u64, sum, fault: None };
        if is_new {
            lines.append(&serde_json::to_string(&header).unwrap_or_default());
        }
        Ok((lines, header))
    }

    /// Adds a JSON object. After a fault nothing more is written, and the file still ends with its last whole line.
    pub fn append(&mut self, object: &str) {
        let Some(body) = object.strip_suffix('}').filter(|_| self.fault.is_none()) else { return };
        self.sum = next_sum(&self.sum, body);
        let line = format!("{body}{SUM}{}\"}}\n", self.sum);
        match self.file.write_all(line.as_bytes()) {
            Ok(()) => self.length += line.len() as u64,
            Err(error) => {
                let _ = self.file.set_len(self.length);
                let fault = Error::failed(format!("cannot write the journal: {error}")).in_file(&self.path);
                self.fault = Some(fault.help("make room, and run the same command again"));
            }
        }
    }
}

fn next_sum(sum: &str, body: &str) -> String {
    sha256([sum, body].concat())[..12].to_owned()
}

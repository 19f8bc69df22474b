//! The lines typed in a project, in a private file with one JSON string a line. No key is ever among them.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use rhagent_config::disk::{self, Access};
use rhagent_config::{Keys, Paths};
use rhagent_core::text::decode;

const KEPT: usize = 1000;
/// A longer entry is a paste that nobody will look for, and would slow every start.
const LONGEST: usize = 20_000;

pub struct History {
    file: PathBuf,
    pub lines: Vec<String>,
}

impl History {
    /// History is a convenience, so a file that cannot be read or written is no error.
    pub fn open(paths: &Paths) -> Self {
        let file = paths.state.join("history").join(format!("{}.jsonl", paths.project_key()));
        let text = decode(&std::fs::read(&file).unwrap_or_default()).into_owned();
        let all: Vec<&str> = text.lines().collect();
        let newest = &all[all.len().saturating_sub(KEPT)..];
        if all.len() > 2 * KEPT {
            let _ = disk::write_atomic(&file, format!("{}\n", newest.join("\n")).as_bytes(), Access::Private);
        }
        Self { lines: newest.iter().filter_map(|line| serde_json::from_str(line).ok()).collect(), file }
    }

    pub fn add(&mut self, line: &str, keys: &Keys) {
        // What follows /login may be a key that is not yet known to be one.
        let line = if line.trim_start().starts_with("/login") { "/login".into() } else { keys.mask(line).into_owned() };
        if line.trim().is_empty() || line.len() > LONGEST || self.lines.last() == Some(&line) {
            return;
        }
        let _ = disk::create_private_dir(self.file.parent().unwrap_or(&self.file));
        let file = std::fs::OpenOptions::new().append(true).create(true).mode(0o600).open(&self.file);
        let _ = file.and_then(|mut file| file.write_all(format!("{}\n", serde_json::json!(line)).as_bytes()));
        self.lines.push(line);
    }
}

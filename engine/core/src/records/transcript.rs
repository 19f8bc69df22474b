//! A conversation on disk: an append-only JSON Lines file that one process at a time may hold.
//!
//! A record may gain fields and new kinds may appear, but what is here must keep its meaning.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::disk;
use crate::types::seen::SeenFiles;
use crate::types::text::{first_line, random_id, shorten};
use crate::types::{Change, CoreConfig, Error, Message, Result, Usage, project_key};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The first line. It comes again where the conversation goes on in another project.
    Conversation {
        version: u32,
        project: String,
        created: String,
    },
    /// The user began a turn.
    Turn {
        agent: String,
        model: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        date: Option<String>,
        /// What the user typed, where the message that follows is something else.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prompt: Option<String>,
        /// The approval mode that it began in.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mode: Option<String>,
    },
    Message(Message),
    /// For the record only: it is never part of this conversation's history.
    Subagent {
        run: String,
        agent: String,
        message: Message,
    },
    /// This text now stands for the oldest `replaces` messages.
    Summary {
        text: String,
        replaces: usize,
    },
    /// One write by a file tool, as 0.1 and 0.2 stored it. The project turns it into `Changes`.
    Edit(Value),
    /// The gate's word on a call, and whose it was: a rule, a mode, an extension, a grant or the user.
    Decision {
        call: String,
        tool: String,
        decision: String,
        by: String,
    },
    /// One request. With no `model`, it is a whole turn whose cost was not stored.
    Spent {
        #[serde(flatten)]
        usage: Usage,
        model: Option<String>,
        cost: Option<f64>,
    },
    /// An extension set one of its values, or with null removed it.
    Value {
        owner: String,
        key: String,
        value: Value,
        /// It belongs to the turn whose record follows.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        starting: bool,
    },
    /// An extension changed a part of a long value: in its JSON, `text` replaces all but the bytes kept at each end.
    Splice {
        owner: String,
        key: String,
        keeps: (usize, usize),
        text: String,
        starting: bool,
    },
    /// The versions of files that the model has read, so that it cannot overwrite a later change after a resume.
    Seen(SeenFiles),
    /// The last turn was taken back, by 0.1 or 0.2.
    Undo {},
    /// What the turn did to files. Their contents are in the snapshot store.
    Changes(Vec<Change>),
    /// The last `turns` turns were taken back, and these changes were made to do so.
    Rewind {
        turns: usize,
        /// No turn was taken back, but what this many did to files was.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        files_of: Option<usize>,
        /// What those turns did to files was left as it is.
        keeps_files: bool,
        changes: Vec<Change>,
    },
    /// The last rewind was taken back.
    Redo {},
}

pub struct Transcript {
    pub id: String,
    pub path: PathBuf,
    /// The project that the file's last `conversation` record names.
    project: String,
    /// Opened by the first record, so that an empty conversation leaves nothing behind.
    file: Option<File>,
    /// Where the last whole record ends.
    length: u64,
}

fn folder(config: &CoreConfig) -> PathBuf {
    config.state.join("conversations").join(project_key(&config.root))
}

fn open_locked(path: &Path, create: bool) -> Result<File> {
    let file = OpenOptions::new().read(true).append(true).create_new(create).mode(0o600).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::config("this conversation is open in another rhagent")
            .in_file(path)
            .help("quit that one, or start a new conversation")),
        // Some network file systems have no locks, and a conversation there is better than none.
        _ => Ok(file),
    }
}

impl Transcript {
    pub fn new(config: &CoreConfig) -> Self {
        let id = format!("{}-{:.6}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_id());
        let path = folder(config).join(format!("{id}.jsonl"));
        Self { id, path, project: String::new(), file: None, length: 0 }
    }

    /// One in a file of the user's choice, which it replaces. Its id is that path.
    pub fn at(config: &CoreConfig, path: PathBuf) -> Self {
        let _ = std::fs::remove_file(&path);
        Self { id: path.display().to_string(), path, ..Self::new(config) }
    }

    /// Opens the conversation whose id starts or ends with `id`, or else the project's latest, and reads its records.
    pub fn open(config: &CoreConfig, id: Option<&str>) -> Result<(Self, Vec<Record>)> {
        let path = find(config, id)?;
        let mut file = open_locked(&path, false)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // What follows the last line end was being written when the process died.
        let whole = &bytes[..memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1)];
        let (mut records, mut project) = (Vec::new(), String::new());
        for (line, number) in
            whole.split(|byte| *byte == b'\n').zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty())
        {
            let damaged = |error| {
                Error::config(format!("this line is damaged: {error}")).help("delete the line, and resume again")
            };
            let record = match serde_json::from_slice(line) {
                Err(_) if is_of_a_newer_kind(line) => continue,
                read => read.map_err(|error| damaged(error).in_file(&path).at_line(number))?,
            };
            match record {
                Record::Conversation { version, .. } if version > VERSION => {
                    return Err(Error::config("a newer rhagent wrote this conversation")
                        .in_file(&path)
                        .help("upgrade rhagent"));
                }
                Record::Conversation { project: ref named, .. } => project.clone_from(named),
                _ => {}
            }
            records.push(record);
        }
        if whole.len() < bytes.len() {
            file.set_len(whole.len() as u64)?;
        }
        let id = id.filter(|id| is_path(id)).map_or_else(|| id_of(&path), String::from);
        Ok((Self { id, path, project, file: Some(file), length: whole.len() as u64 }, records))
    }

    /// Appends whole lines. On failure, the file still ends with its last whole record.
    pub fn append(&mut self, lines: &str, project: &str) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                disk::create_private_dir(self.path.parent().unwrap_or(&self.path))?;
                none.insert(open_locked(&self.path, true)?)
            }
        };
        let mut bytes = String::new();
        if self.project != project {
            let (project, created) = (project.into(), format!("{:.0}", jiff::Timestamp::now()));
            bytes = format!("{}\n", json!(Record::Conversation { version: VERSION, project, created }));
        }
        bytes += lines;
        file.write_all(bytes.as_bytes()).inspect_err(|_| drop(file.set_len(self.length)))?;
        self.length += bytes.len() as u64;
        self.project = project.into();
        Ok(())
    }

    /// A new conversation with the same records.
    pub fn fork(&self, config: &CoreConfig) -> Result<Self> {
        let mut fork = Self { project: self.project.clone(), ..Self::new(config) };
        if self.length > 0 {
            fork.append(&std::fs::read_to_string(&self.path)?, &self.project)?;
        }
        Ok(fork)
    }
}

fn is_of_a_newer_kind(line: &[u8]) -> bool {
    const KINDS: [&str; 15] = [
        "splice",
        "decision",
        "changes",
        "rewind",
        "redo",
        "seen",
        "value",
        "conversation",
        "turn",
        "message",
        "subagent",
        "summary",
        "edit",
        "spent",
        "undo",
    ];
    serde_json::from_slice::<serde_json::Map<String, Value>>(line)
        .is_ok_and(|record| record.len() == 1 && record.keys().all(|kind| !KINDS.contains(&kind.as_str())))
}

fn is_path(id: &str) -> bool {
    id.ends_with(".jsonl")
}

fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let mut files = disk::entries(folder);
    files.retain(|file| file.extension().is_some_and(|it| it == "jsonl"));
    files.sort_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
    files.reverse();
    files
}

fn find(config: &CoreConfig, id: Option<&str>) -> Result<PathBuf> {
    let Some(id) = id else {
        let latest = newest_first(&folder(config)).into_iter().next();
        return latest.ok_or_else(|| Error::config("this project has no conversation to continue"));
    };
    if id.is_empty() {
        return Err(Error::config("the conversation's id is missing").help("`rhagent --resume` offers a list"));
    }
    if is_path(id) {
        let is_ours = File::open(id).ok().and_then(|file| BufReader::new(file.take(16)).lines().next()?.ok());
        let is_ours = is_ours.is_some_and(|start| start == "{\"conversation\":");
        return if is_ours { Ok(id.into()) } else { Err(Error::config("this is no saved conversation").in_file(id)) };
    }
    let all =
        disk::entries(&config.state.join("conversations")).into_iter().flat_map(|project| disk::entries(&project));
    let matching: Vec<PathBuf> = all.filter(|file| id_of(file).starts_with(id) || id_of(file).ends_with(id)).collect();
    match matching.as_slice() {
        [only] => Ok(only.clone()),
        [] => Err(Error::config(format!("no conversation has the id `{id}`")).help("/resume in the REPL lists them")),
        many => Err(Error::config(format!("{} conversations match `{id}`", many.len())).help("give more of the id")),
    }
}

/// The project's latest conversations: `id`, `title`, `age_seconds` and `path`.
pub fn list_saved(config: &CoreConfig, most: usize) -> Vec<Value> {
    let row = |path: &PathBuf| {
        let file = File::open(path).ok()?;
        let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        let title =
            BufReader::new(file).lines().map_while(Result::ok).find_map(|line| match serde_json::from_str(&line) {
                Ok(Record::Turn { prompt: Some(typed), .. }) => Some(shorten(first_line(&typed), 100)),
                Ok(Record::Message(first)) => Some(shorten(first_line(first.text()), 100)),
                _ => None,
            });
        Some(json!({ "id": id_of(path), "title": title?, "age_seconds": age.as_secs(), "path": path.to_str() }))
    };
    newest_first(&folder(config)).iter().filter_map(row).take(most).collect()
}

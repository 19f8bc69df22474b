//! Goes back to an earlier turn, and forward again.

use std::path::PathBuf;

use super::handle::Conversation;
use crate::records::transcript::Record;
use crate::types::{Cause, Change, Error, Restored, Result};

/// What [`Conversation::rewind`] takes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rewind {
    /// The turns' changes to files. The messages stay.
    Files,
    /// The turns' messages. The files stay.
    Conversation,
    /// Their changes and their messages.
    Both,
}

impl std::str::FromStr for Rewind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "files" => Ok(Self::Files),
            "conversation" => Ok(Self::Conversation),
            "both" => Ok(Self::Both),
            _ => Err(Error::unknown("thing to rewind", name, ["files", "conversation", "both"])),
        }
    }
}

/// What [`Conversation::rewind`] or [`Conversation::redo`] did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rewound {
    /// The prompt of the earliest turn that a rewind took back.
    pub prompt: String,
    /// The files that were restored or removed.
    pub files: Vec<PathBuf>,
    /// The files that someone else has changed since. Each stays as they saved it.
    pub clashes: Vec<PathBuf>,
    /// The files that stay changed, as their old contents were not kept or could not be written.
    pub left_out: Vec<PathBuf>,
}

/// What [`Conversation::undo`] took back.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Undone {
    /// The turn's prompt.
    pub prompt: String,
    /// The files that were restored or removed.
    pub files: Vec<PathBuf>,
}

impl Rewound {
    fn new(prompt: String, restored: &Restored) -> Self {
        Self { prompt, files: restored.files(), clashes: restored.clashes.clone(), left_out: restored.left_out.clone() }
    }

    pub fn to_json(&self) -> serde_json::Value {
        let [files, clashes, left_out] = [&self.files, &self.clashes, &self.left_out]
            .map(|paths| paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>());
        serde_json::json!({ "prompt": self.prompt, "files": files, "clashes": clashes, "left_out": left_out })
    }
}

impl Conversation {
    /// What the user said in each turn, oldest first. It fails during a turn.
    pub fn prompts(&self) -> Result<Vec<String>> {
        Ok(self.idle()?.prompts().map(String::from).collect())
    }

    /// Takes back the last `turns` turns, whether tools or commands changed the files. Others' work stays.
    pub fn rewind(&self, turns: usize, what: Rewind) -> Result<Rewound> {
        self.take_back(turns, what, &|_| true, false)
    }

    /// Takes back the last turn and the file tools' edits in it. It changes nothing if a file has changed since.
    ///
    /// [`rewind`](Self::rewind) also takes back what commands did.
    pub fn undo(&self) -> Result<Undone> {
        let Rewound { prompt, files, .. } = self.take_back(1, Rewind::Both, &|it| it.cause == Cause::Edit, true)?;
        Ok(Undone { prompt, files })
    }

    fn take_back(
        &self,
        turns: usize,
        what: Rewind,
        is_wanted: &dyn Fn(&Change) -> bool,
        is_all_or_none: bool,
    ) -> Result<Rewound> {
        let (mut history, mut log, runtime) = (self.idle()?, self.log.lock(), self.runtime());
        let count = history.prompts().len();
        let prompt = count.checked_sub(turns).and_then(|first| history.prompts().nth(first)).map(String::from);
        let prompt = prompt.ok_or_else(|| match count {
            0 => Error::failed("there is no turn to undo"),
            _ => Error::failed(format!("cannot go back {turns} turns; give 1 to {count}")),
        })?;
        let project = runtime.project.as_ref().filter(|_| what != Rewind::Conversation);
        let changes: Vec<Change> = log.changes(turns).into_iter().filter(is_wanted).collect();
        let restored = project.map(|it| it.revert(&changes, is_all_or_none)).unwrap_or_default();
        let clash = restored.clashes.first().map(|file| (file, "this file has changed since it was edited"));
        let fault = clash.or(restored.left_out.first().map(|file| (file, "this file cannot be restored")));
        if let Some((file, why)) = fault.filter(|_| is_all_or_none) {
            return Err(Error::failed(format!("nothing was undone, since {why}")).in_file(file));
        }
        let rewound = Rewound::new(prompt, &restored);
        let record = Record::Rewind {
            turns: if what == Rewind::Files { 0 } else { turns },
            keeps_files: what == Rewind::Conversation,
            changes: restored.changes,
        };
        let saved = log.record(&record, &self.config());
        history.apply(record);
        saved.map(|()| rewound)
    }

    /// Takes back the last rewind, if no turn has been sent since.
    pub fn redo(&self) -> Result<Rewound> {
        let (mut history, mut log) = (self.idle()?, self.log.lock());
        let changes = log.last_rewind().ok_or_else(|| Error::failed("there is no rewind to take back"))?;
        let restored = self.runtime().project.as_ref().map(|it| it.revert(changes, false)).unwrap_or_default();
        let rewound = Rewound::new(String::new(), &restored);
        history.apply(Record::Redo {});
        log.record(&Record::Redo {}, &self.config()).map(|()| rewound)
    }

    /// What the last `turns` turns changed, or with `None` all of them, as a unified diff. It fails during a turn.
    pub fn diff(&self, turns: Option<usize>) -> Result<String> {
        let _history = self.idle()?;
        let changes = self.log.lock().changes(turns.unwrap_or(usize::MAX));
        Ok(self.runtime().project()?.diff(&changes))
    }
}

//! Goes back to an earlier turn, and forward again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::handle::Conversation;
use crate::records::transcript::Record;
use crate::runtime::options::MAIN;
use crate::types::{Cause, Change, Error, Message, Reply, Result, Rewound};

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

/// What [`Conversation::undo`] took back.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Undone {
    /// The turn's prompt.
    pub prompt: String,
    /// The files that were restored or removed.
    pub files: Vec<PathBuf>,
}

impl Conversation {
    /// What the user said in each turn, oldest first. It fails during a turn.
    pub fn prompts(&self) -> Result<Vec<String>> {
        Ok(self.idle()?.prompts().map(String::from).collect())
    }

    /// Takes back the last `turns` turns, whether tools or commands changed the files. Others' work stays.
    pub fn rewind(&self, turns: usize, what: Rewind) -> Result<Rewound> {
        self.rewind_except(turns, what, &[])
    }

    /// The files of the last `turns` turns that changed while a command ran, and so may be someone else's work.
    pub fn unsure(&self, turns: usize) -> Vec<PathBuf> {
        let changes = self.log.lock().changes(turns).into_iter();
        let unsure = changes.filter(|it| it.cause == Cause::Command && it.is_of_a_file());
        unsure.map(|it| it.path).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Like [`rewind`](Self::rewind), but these files stay as they are.
    pub fn rewind_except(&self, turns: usize, what: Rewind, files: &[PathBuf]) -> Result<Rewound> {
        let stay: BTreeSet<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        self.take_back(turns, what, &|it| !stay.contains(&it.path.to_string_lossy()), false)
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
        project.map_or(Ok(()), |_| log.check_project(turns, &runtime.config.root))?;
        let restored = project.map(|it| it.revert(&changes, is_all_or_none)).unwrap_or_default();
        let clash = restored.clashes.first().map(|file| (file, "this file has changed since it was edited"));
        let fault = clash.or(restored.left_out.first().map(|file| (file, "this file cannot be restored")));
        if let Some((file, why)) = fault.filter(|_| is_all_or_none) {
            return Err(Error::failed(format!("nothing was undone, since {why}")).in_file(file));
        }
        let record = Record::Rewind {
            turns: if what == Rewind::Files { 0 } else { turns },
            files_of: (what == Rewind::Files).then_some(turns),
            keeps_files: what == Rewind::Conversation,
            changes: restored.changes.clone(),
        };
        log.record(&record, &self.config());
        history.apply(record);
        Ok(Rewound { prompt, ..restored })
    }

    /// Takes back the last rewind, if no turn has been sent since.
    pub fn redo(&self) -> Result<Rewound> {
        let (mut history, mut log) = (self.idle()?, self.log.lock());
        let changes = log.last_rewind(&self.config().root)?;
        let restored = self.runtime().project.as_ref().map(|it| it.revert(changes, false)).unwrap_or_default();
        history.apply(Record::Redo {});
        log.record(&Record::Redo {}, &self.config());
        Ok(restored)
    }

    /// Adds a turn that no model takes. `work` gives its answer, and the changes by which a rewind takes it back.
    #[doc(hidden)]
    pub fn add_turn(&self, prompt: &str, work: impl FnOnce() -> Result<(String, Vec<Change>)>) -> Result<()> {
        let (mut history, (answer, changes)) = (self.idle()?, work()?);
        let (agent, model) = (history.agent.clone().unwrap_or(MAIN.into()), history.model.clone().unwrap_or_default());
        let messages = [Message::user(prompt), Message::Assistant(Reply::answer(answer))].map(Record::Message);
        let turn = [Record::Turn { agent, model, date: None, prompt: None, mode: None }, Record::Changes(changes)];
        for record in turn.into_iter().chain(messages) {
            self.log.lock().record(&record, &self.config());
            history.apply(record);
        }
        Ok(())
    }

    /// What the last `turns` turns changed, or with `None` all of them, as a unified diff.
    ///
    /// Of a turn that is under way, it may lack what commands have done.
    pub fn diff(&self, turns: Option<usize>) -> Result<String> {
        let changes = self.log.lock().changes(turns.unwrap_or(usize::MAX));
        Ok(self.runtime().project()?.diff(&changes))
    }
}

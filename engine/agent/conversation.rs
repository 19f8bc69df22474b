//! A conversation: its history, its file if it is saved, and the turns that add to it one at a time.

use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;

use super::history::History;
use super::transcript::{Record, Transcript};
use super::undo::{self, Edit};
use super::worker::{Shared, Worker};
use super::{Run, RunOptions, Runtime, compact, turns};
use crate::config::{Config, Keys};
use crate::types::{Error, EventKind, Memory, Message, Result, Usage};

/// Where a turn and its subagents write down what they do.
#[derive(Default)]
pub struct Log {
    transcript: Option<Transcript>,
    /// The file tools' writes, by turn.
    edits: Vec<Vec<Edit>>,
    pub memory: Memory,
}

impl Log {
    /// Fails once if the file cannot be written. From then on the conversation is in memory only.
    pub fn record(&mut self, record: &Record, keys: &Keys) -> Result<()> {
        self.remember(record);
        let Some(transcript) = &mut self.transcript else { return Ok(()) };
        let line = serde_json::to_string(record).map_err(Error::failed)? + "\n";
        transcript.append(&keys.mask(&line)).inspect_err(|_| self.transcript = None)
    }

    fn remember(&mut self, record: &Record) {
        match record {
            Record::Turn { .. } => self.edits.push(Vec::new()),
            Record::Edit(edit) => self.edits.last_mut().into_iter().for_each(|edits| edits.push(edit.clone())),
            Record::Undo {} => drop(self.edits.pop()),
            _ => {}
        }
    }

    pub fn id(&self) -> Option<String> {
        self.transcript.as_ref().map(|transcript| transcript.id.clone())
    }
}

#[derive(Default, Clone)]
pub(crate) struct Chat {
    history: Arc<tokio::sync::Mutex<History>>,
    log: Arc<Mutex<Log>>,
}

/// Starts a run that has no past and is not saved.
pub(crate) fn start(runtime: &Arc<Runtime>, prompt: String, options: RunOptions) -> Result<Run> {
    Chat::default().send(runtime, prompt, options)
}

impl Chat {
    fn of(history: History, log: Log) -> Self {
        Self { history: Arc::new(history.into()), log: Arc::new(log.into()) }
    }

    pub fn saved(config: &Config) -> Self {
        Self::of(History::default(), Log { transcript: Some(Transcript::new(&config.paths)), ..Log::default() })
    }

    /// Opens a saved conversation, or with no id the project's latest.
    pub fn resume(config: &Config, id: Option<&str>) -> Result<Self> {
        let (transcript, records) = Transcript::open(&config.paths, id)?;
        let (mut history, mut log) = (History::default(), Log { transcript: Some(transcript), ..Log::default() });
        for record in records {
            log.remember(&record);
            history.apply(record);
        }
        history.settle();
        Ok(Self::of(history, log))
    }

    pub fn id(&self) -> Option<String> {
        self.log.lock().id()
    }

    fn idle(&self) -> Result<tokio::sync::MutexGuard<'_, History>> {
        self.history.try_lock().map_err(|_| Error::failed("the conversation is in the middle of a turn"))
    }

    pub fn messages(&self) -> Result<Vec<Message>> {
        Ok(self.idle()?.messages.clone())
    }

    /// What it has cost, and about how many tokens its next request will be.
    pub fn size(&self) -> Result<(Usage, u64)> {
        self.idle().map(|history| (history.usage, history.tokens()))
    }

    /// Who took the last turn.
    pub fn agent(&self) -> Option<String> {
        self.idle().ok()?.agent.clone()
    }

    /// Starts a turn, after any that is under way.
    pub fn send(&self, runtime: &Arc<Runtime>, mut prompt: String, options: RunOptions) -> Result<Run> {
        if prompt.trim().is_empty() {
            return Err(Error::config("the prompt is empty"));
        }
        runtime.config.keys.mask_in_place(&mut prompt);
        self.spawn(runtime, options, Some(prompt))
    }

    /// Summarises the older turns now.
    pub fn compact(&self, runtime: &Arc<Runtime>, options: RunOptions) -> Result<Run> {
        self.spawn(runtime, options, None)
    }

    /// Runs a turn, or with no prompt a summary.
    fn spawn(&self, runtime: &Arc<Runtime>, options: RunOptions, prompt: Option<String>) -> Result<Run> {
        let (agent, model) = options.resolve(runtime)?;
        let cancel = options.parent.as_ref().map(|parent| parent.child_token()).unwrap_or_default();
        let (run, sink) = Run::new(cancel.clone());
        let shared = Shared::new(runtime.clone(), sink, self.log.clone(), &options);
        // The first poll takes a place in the lock's queue, so that turns run in the order they were sent.
        let mut in_line = Box::pin(self.history.clone().lock_owned());
        let at_once = tokio::task::unconstrained(&mut in_line).now_or_never();
        tokio::spawn(async move {
            let mut history = match at_once {
                Some(history) => history,
                None => in_line.await,
            };
            let worker = Worker::hire(shared, agent, Some(model.clone()), None, cancel).await;
            let mut result = match prompt {
                Some(prompt) => {
                    worker.record(
                        &mut history,
                        Record::Turn { agent: worker.agent.name.clone(), model: model.name.clone() },
                    );
                    turns::run(&worker, &model, &mut history, prompt, &options).await
                }
                None => compact::on_request(&worker, &model, &mut history).await,
            };
            result.usage = *worker.usage.lock();
            worker.record(&mut history, Record::Spent(result.usage));
            result.conversation = worker.shared.release_log();
            drop(history);
            options.on_end.iter().for_each(|on_end| on_end(&result));
            worker.emit(EventKind::Result(result));
        });
        Ok(run)
    }

    /// Takes back the last turn and the file tools' edits in it. Returns its prompt and the files restored.
    pub fn undo(&self, config: &Config) -> Result<(String, Vec<PathBuf>)> {
        let (mut history, mut log) = (self.idle()?, self.log.lock());
        let prompt = history.last_prompt().ok_or_else(|| Error::failed("there is no turn to undo"))?.to_owned();
        let files = undo::revert(log.edits.last().map_or(&[], Vec::as_slice))?;
        history.apply(Record::Undo {});
        log.record(&Record::Undo {}, &config.keys).map(|()| (prompt, files))
    }

    /// A copy that goes its own way from here.
    pub fn fork(&self, config: &Config) -> Result<Self> {
        let (history, log) = (self.idle()?, self.log.lock());
        let transcript = log.transcript.as_ref().map(|transcript| transcript.fork(&config.paths)).transpose()?;
        Ok(Self::of(history.forked(), Log { transcript, edits: log.edits.clone(), ..Log::default() }))
    }
}

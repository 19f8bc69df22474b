//! `write_file` and `edit_file`. A write is atomic, and bytes that an edit does not name stay as they were.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Environment, bind};
use crate::config::disk::{self, Access};
use crate::types::text::shorten;
use crate::types::{Arguments, Contract, Error, FileChange, Output, Result, Tool, ToolContext};

const LARGEST_FILE: u64 = 64 << 20;

/// The arguments of a tool that gives a file new contents.
pub trait Rewrite: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    fn path(&self) -> &str;
    /// The new contents, and a few words on what was done.
    fn apply(&self, old: Option<&[u8]>) -> Result<(Vec<u8>, String)>;
}

#[derive(Deserialize, JsonSchema)]
pub struct Write {
    path: String,
    content: String,
}

impl Rewrite for Write {
    const NAME: &str = "write_file";
    const DESCRIPTION: &str = "Create a file, with its folders, or replace it whole.";

    fn path(&self) -> &str {
        &self.path
    }

    fn apply(&self, old: Option<&[u8]>) -> Result<(Vec<u8>, String)> {
        let verb = if old.is_some() { "Replaced" } else { "Created" };
        Ok((self.content.clone().into(), format!("{verb} {} ({} bytes)", self.path, self.content.len())))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Rewrite for Edit {
    const NAME: &str = "edit_file";
    const DESCRIPTION: &str = "Replace exact text in a file. old_string must occur once, unless replace_all is set.";

    fn path(&self) -> &str {
        &self.path
    }

    fn apply(&self, old: Option<&[u8]>) -> Result<(Vec<u8>, String)> {
        let Self { path, old_string, new_string, .. } = self;
        let old = old.ok_or_else(|| Error::failed(format!("no such file: {path}; write_file creates one")))?;
        if old_string.is_empty() || old_string == new_string {
            return Err(Error::failed("`old_string` must be some text that differs from `new_string`"));
        }
        if old.contains(&0) {
            return Err(Error::failed(format!("{path} is a binary or UTF-16 file, which edit_file cannot change")));
        }
        if str::from_utf8(old).is_err() && !(old_string.is_ascii() && new_string.is_ascii()) {
            return Err(Error::failed(format!("{path} is not UTF-8, so only ASCII text can be edited in it safely")));
        }
        // The model sees plain line ends, so its text is tried with the file's usual ones first.
        let count = |needle: &str| memchr::memmem::find_iter(old, needle).count();
        let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
        let mut forms = [(old_string.clone(), new_string.clone()), (with_crlf(old_string), with_crlf(new_string))];
        if count("\r\n") * 2 > count("\n") {
            forms.reverse();
        }
        let (from, to) = forms.iter().find(|(from, _)| count(from) > 0).ok_or_else(|| self.missed(old))?;
        let places: Vec<usize> = memchr::memmem::find_iter(old, from).collect();
        if places.len() > 1 && self.replace_all != Some(true) {
            let advice = "include more of the text around it, or set replace_all";
            return Err(Error::failed(format!("`old_string` occurs {} times in {path}; {advice}", places.len())));
        }
        let (mut new, mut copied) = (Vec::with_capacity(old.len() + to.len()), 0);
        for place in &places {
            new.extend_from_slice(&old[copied..*place]);
            new.extend_from_slice(to.as_bytes());
            copied = place + from.len();
        }
        new.extend_from_slice(&old[copied..]);
        Ok((new, format!("Edited {path} ({} replaced)", places.len())))
    }
}

impl Edit {
    /// The error for text that is not there, with the lines that come closest.
    fn missed(&self, old: &[u8]) -> Error {
        const MOST_COMPARED: usize = 8;
        const MOST_SEARCHED: usize = 20_000;
        let text = String::from_utf8_lossy(old);
        let lines: Vec<&str> = text.lines().collect();
        let wanted: Vec<String> =
            self.old_string.lines().take(MOST_COMPARED).map(|it| shorten(it.trim(), 200)).collect();
        let likeness = |start: usize| -> f64 {
            wanted.iter().zip(&lines[start..]).map(|(a, b)| strsim::sorensen_dice(a, &shorten(b.trim(), 200))).sum()
        };
        let scored = (0..lines.len().min(MOST_SEARCHED)).rev().map(|start| (likeness(start), start));
        let mut message = format!("`old_string` was not found in {}", self.path);
        if let Some((_, start)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(score, _)| *score > 0.0) {
            message += ". The closest text is:";
            let shown = lines.iter().zip(1..).skip(start).take(self.old_string.lines().count().min(40));
            message.extend(shown.map(|(line, number)| format!("\n{number}\t{}", shorten(line, 400))));
        }
        Error::failed(message)
    }
}

pub struct FileTool<R> {
    contract: Arc<Contract>,
    environment: Arc<Environment>,
    rewrite: std::marker::PhantomData<R>,
}

impl<R: Rewrite> FileTool<R> {
    pub fn new(environment: Arc<Environment>) -> Self {
        Self {
            contract: Arc::new(Contract::of::<R>(R::NAME, R::DESCRIPTION)),
            environment,
            rewrite: Default::default(),
        }
    }

    /// What the file holds now, if it exists.
    fn current(&self, file: &Path, shown: &str) -> Result<Option<Vec<u8>>> {
        let Ok(metadata) = file.metadata() else { return Ok(None) };
        if metadata.permissions().readonly() || metadata.len() > LARGEST_FILE {
            return Err(Error::failed(format!(
                "cannot write {shown}: it is marked read-only, or is larger than 64 MB"
            )));
        }
        let mut bytes = Vec::new();
        self.environment.open(file, shown)?.read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }
}

fn diff(path: &str, old: Option<&[u8]>, new: &[u8]) -> String {
    let (old, new) = (String::from_utf8_lossy(old.unwrap_or_default()), String::from_utf8_lossy(new));
    let lines = similar::TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(&*old, &*new);
    lines.unified_diff().header(path, path).to_string()
}

#[async_trait]
impl<R: Rewrite> Tool for FileTool<R> {
    fn contract(&self) -> &Arc<Contract> {
        &self.contract
    }

    fn target(&self, args: &Arguments, context: &ToolContext) -> Result<Option<PathBuf>> {
        self.environment.writable(context.caller.place(), bind::<R>(&self.contract, args)?.path()).map(Some)
    }

    fn preview(&self, args: &Arguments, context: &ToolContext) -> Result<Option<String>> {
        let args: R = bind(&self.contract, args)?;
        let old = self.current(&self.environment.writable(context.caller.place(), args.path())?, args.path())?;
        Ok(Some(diff(args.path(), old.as_deref(), &args.apply(old.as_deref())?.0)))
    }

    /// It never yields, so an interrupt cannot fall between the write and its record.
    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output> {
        let args: R = bind(&self.contract, &args)?;
        let _alone = self.environment.editing.lock();
        let file = self.environment.writable(context.caller.place(), args.path())?;
        let old = self.current(&file, args.path())?;
        let (new, done) = args.apply(old.as_deref())?;
        disk::write_atomic(&file, &new, Access::Unchanged)
            .map_err(|error| Error::failed(format!("cannot write {}: {error}", args.path())))?;
        context.caller.record_change(FileChange { path: &file, before: old.as_deref(), after: &new });
        Ok(Output { diff: Some(diff(args.path(), old.as_deref(), &new)), ..done.into() })
    }
}

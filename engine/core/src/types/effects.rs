//! What a call would do, as its tool declares it. The gate and the rules go by this, and never by a tool's name.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Arguments;

/// What one call would read, write, run and contact.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Effects {
    /// The file or folder that it reads, as it was given.
    pub reads: Option<String>,
    /// The file that it writes, if that is just one.
    #[serde(skip)]
    pub writes: Option<Target>,
    /// For a call that makes several changes, each as a simple call. Those are judged in its place.
    #[serde(skip)]
    pub parts: Vec<Part>,
    /// The bash command that it runs.
    pub command: Option<String>,
    /// The text that it sends to a process, which may be a shell.
    pub input: Option<String>,
    /// The host that it contacts, in lower case.
    pub host: Option<String>,
    /// The subagent that it starts.
    pub agent: Option<String>,
    /// The skill that it loads.
    pub skill: Option<String>,
    /// The alias of its tool.
    pub alias: Option<String>,
    /// How far the kernel can hold it.
    pub confinable: Confinable,
    /// It does its work by calling other tools, each of which is judged in its turn.
    pub delegates: bool,
    /// It waits for a process, which may be writing meanwhile.
    pub waits: bool,
}

/// The strictest confinement in which a tool can work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confinable {
    /// None at all.
    #[default]
    No,
    /// The sandbox.
    Sandbox,
    /// A read-only shell, and so the sandbox too.
    ReadOnly,
}

/// A file that a call writes.
#[derive(Debug, Clone, Default)]
pub struct Target {
    /// Its path, with links resolved.
    pub path: PathBuf,
    /// Protected paths that are links to it, or to a folder above it.
    pub aliases: Vec<String>,
    /// It is in the scratch folder, where writing needs no approval and is never taken back.
    pub is_scratch: bool,
}

/// One change's share of a call.
#[derive(Debug, Clone)]
pub struct Part {
    /// The tool that would make this change alone.
    pub tool: &'static str,
    /// The arguments that it would take.
    pub args: Arguments,
    /// The file.
    pub target: Target,
}

impl Effects {
    /// Every file that it writes.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.writes.iter().chain(self.parts.iter().map(|part| &part.target))
    }

    /// Whether making the call again would do no harm.
    pub fn only_reads(&self) -> bool {
        self.reads.is_some() || self.skill.is_some()
    }

    /// The text that a call gave for a parameter, unless that is empty.
    pub fn argument(args: &Arguments, name: &str) -> Option<String> {
        args.get(name)?.as_str().filter(|text| !text.is_empty()).map(String::from)
    }
}

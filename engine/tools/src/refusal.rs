//! Tells the model when a command's failure is, or may be, its confinement's doing.

use std::path::Path;

use rhagent_config::Config;
use rhagent_core::Output;
use rhagent_sandbox::Refusals;

use crate::excerpt::mentions_failure;

pub struct Ended<'a> {
    pub command: &'a str,
    pub printed: &'a str,
    pub code: i32,
}

impl Ended<'_> {
    /// After a success, only lines that are a program's own message.
    fn complaints(&self) -> impl Iterator<Item = &str> {
        self.printed.lines().filter(|line| self.code != 0 || self.is_complaint(line))
    }

    /// Whether a line reads as the message of a program that ran, such as `sort: …`, and not as text that one printed.
    fn is_complaint(&self, line: &str) -> bool {
        let words = || self.command.split(|c: char| !(c.is_alphanumeric() || "-_".contains(c)));
        let runs = |names: &[&str]| words().any(|word| names.iter().any(|name| word.starts_with(name)));
        line.split_once(": ").is_some_and(|(speaker, _)| match speaker {
            "bash" | "sh" => true,
            "fatal" | "error" | "warning" => runs(&["git", "cargo", "uv"]),
            _ if speaker.ends_with("Error") && speaker.chars().all(|c| c.is_alphanumeric() || c == '.') => {
                runs(&["python", "pytest", "pip", "node", "npm", "ruby"])
            }
            _ => words().any(|word| word == speaker),
        })
    }
}

pub fn explain_read_only(output: &mut Output, ended: &Ended, config: &Config, cwd: &Path) {
    // What is hidden on purpose is no reason to offer an unconfined run.
    let is_key_file = |word: &str| config.keys.files.iter().any(|file| file.ends_with(word) && file.exists());
    let names_hidden = |line: &&str| {
        let mut words = line.split([' ', ':', '\'', '"']).filter(|word| !word.is_empty());
        words.any(|word| {
            word.split('/').any(|part| !part.is_empty() && is_key_file(part))
                || config.deny_read.covers(&cwd.join(word), &config.paths.root)
        })
    };
    let (of_hidden, others): (Vec<_>, Vec<_>) =
        ended.complaints().filter(|line| rhagent_sandbox::shows_refusal(line)).partition(names_hidden);
    output.was_refused = !others.is_empty();
    if output.was_refused {
        output.note("This shell is read-only and has no network. Trying again will not help.");
    }
    if !of_hidden.is_empty() {
        let also = if config.deny_read.is_empty() { "" } else { ", and those under `deny_read`," };
        output.note(&format!("Files that may hold keys{also} are hidden from agents."));
    }
    // In `pytest | tail` or `make; echo done`, the exit code is that of the last part.
    let hides_failure = || ended.command.trim_end().contains(['|', ';', '\n']) && mentions_failure(ended.printed);
    if of_hidden.is_empty()
        && others.is_empty()
        && (![0, 127].contains(&ended.code) || (ended.code == 0 && hides_failure()))
    {
        output.note("Reminder: this command ran read-only.");
    }
}

pub fn explain_sandbox(output: &mut Output, ended: &Ended, refusals: &Refusals) {
    let shows = |line: &str, signs: &[&str]| signs.iter().any(|sign| line.to_ascii_lowercase().contains(sign));
    // These words are rare enough to count in any line, unless the command only prints files.
    let is_piped = ended.command.contains(['|', ';', '\n'])
        && !["cat ", "tail ", "grep "].iter().any(|it| ended.command.starts_with(it));
    let said = |signs: &[&str]| {
        ended.printed.lines().find(|it| shows(it, signs) && (ended.code != 0 || is_piped || ended.is_complaint(it)))
    };
    if let Some(line) = said(&["read-only file system", "resource busy", "readonly database", "could not write index"])
    {
        output.was_refused = true;
        output.note(if line.contains(".git/") || line.contains("write index") {
            "The sandbox blocked a write to git's folder. A git command that changes it has to run unconfined."
        } else {
            "The sandbox blocked a write outside the project, or to .git, .env, a path under `deny_write` or the like."
        });
    }
    if explain_hosts(output, refusals) {
        return;
    }
    if said(&["could not resolve host", "failure in name resolution", "network is unreachable", "eai_again"]).is_some()
    {
        output.was_refused = true;
        output.note("The sandbox blocked a direct connection. Only programs that use $https_proxy can reach a host.");
    } else if said(&["connection refused", "econnrefused", "couldn't connect to server", "could not connect to server"])
        .is_some()
        || (ended.code == 7 && ended.command.contains("curl"))
    {
        output.note("The sandbox has its own localhost. Servers from start_process are on it; one of the user's is the host localhost:PORT.");
    } else if said(&["no new privileges", "docker.sock"]).is_some() {
        output.note("The sandbox blocks sudo, and services outside it such as Docker.");
    }
}

/// Names what the proxy has refused, and says whether there was anything.
pub fn explain_hosts(output: &mut Output, refusals: &Refusals) -> bool {
    let refused = refusals.take();
    if !refused.is_empty() {
        output.was_refused = true;
        output.note(&format!("The sandbox blocked {}.", refused.join(" and ")));
    }
    !refused.is_empty()
}

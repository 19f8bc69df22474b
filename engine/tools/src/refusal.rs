//! Tells the model when a command's failure is, or may be, its confinement's doing.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use rhagent_config::Config;
use rhagent_core::text::matches_pattern;
use rhagent_core::{Output, ToolContext};
use rhagent_sandbox::Refusal;

use crate::confine::{Confined, has_asking_tool};
use crate::credentials::{self, LISTS};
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
    let places = std::cell::LazyCell::new(|| credentials::places(config, &[]));
    let names_hidden = |line: &&str| {
        let mut words = line.split([' ', ':', '\'', '"']).filter(|word| !word.is_empty());
        words.any(|word| {
            word.split('/').any(|part| !part.is_empty() && is_key_file(part))
                || places.iter().any(|place| cwd.join(word).starts_with(place))
                || config.deny_read.covers(&cwd.join(word), &config.paths.root)
        })
    };
    let (of_hidden, others): (Vec<_>, Vec<_>) =
        ended.complaints().filter(|line| rhagent_sandbox::shows_refusal(line)).partition(names_hidden);
    output.was_refused = !others.is_empty();
    if output.was_refused {
        hint(output, "This shell is read-only and has no network. Trying again will not help.");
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
        hint(output, "This command ran read-only.");
    }
}

impl Confined {
    /// What the sandbox has refused since the last call: what matters, and what programs only try in passing.
    fn take_refusals(&self, printed: &str) -> (Vec<Refusal>, Vec<Refusal>) {
        self.monitor.take_refusals().into_iter().partition(|refusal| {
            let (Refusal::Write(path) | Refusal::Read(path) | Refusal::Socket(path)) = refusal else { return true };
            let path = path.to_string_lossy();
            let is_complained_of = matches!(refusal, Refusal::Write(_)) && printed.contains(&*path);
            is_complained_of || !LISTS.incidental.iter().any(|pattern| matches_pattern(pattern, &path))
        })
    }

    /// What a script's program was kept from, if that may have changed what it did. `asked` is its command line.
    pub fn obstacles(&self, asked: &str, printed: &str) -> Option<String> {
        let refused = self.take_refusals(printed).0;
        let lacked = self.withheld.iter().filter(|name| asked.contains(*name) || printed.contains(*name));
        in_words(refused.iter().map(Refusal::to_string).chain(lacked.map(|name| format!("the variable {name}"))))
    }

    /// Adds what a command was refused, and after a failure, what it had to do without.
    pub(crate) fn explain(&self, output: &mut Output, ended: &Ended, context: &ToolContext) {
        let (refused, incidental) = self.take_refusals(ended.printed);
        if let Some(refused) = in_words(refused.iter().map(Refusal::to_string)) {
            output.note(&format!("The sandbox blocked {refused}."));
        }
        output.was_refused |=
            refused.iter().any(|it| !matches!(it, Refusal::Read(_))) && !self.was_widened.load(Relaxed);

        let is_named = |name: &&String| ended.command.contains(*name) || ended.printed.contains(*name);
        let (named, others): (Vec<_>, Vec<_>) = self.withheld.iter().partition(is_named);
        let mut lacked: Vec<String> = named.iter().map(|name| format!("${name}")).collect();
        if ended.code != 0 {
            lacked.extend(incidental.iter().filter_map(|refusal| match refusal {
                Refusal::Read(path) => Some(format!("the secrets in {}", path.display())),
                _ => None,
            }));
            lacked.extend(others.iter().map(|name| format!("${name}")));
        }
        let is_stuck = !refused.is_empty() || !named.is_empty();
        if let Some(lacked) = in_words(lacked.into_iter()) {
            hint(output, &format!("It ran without {lacked}."));
        }
        if !self.is_in_sandbox {
            return;
        }
        let printed = if ended.code == 0 { String::new() } else { ended.printed.to_ascii_lowercase() };
        if ["could not resolve host", "failure in name resolution", "eai_again"].iter().any(|it| printed.contains(it)) {
            hint(output, "In the sandbox, only programs that use $https_proxy can reach a host.");
        } else if printed.contains("no new privileges") {
            hint(output, "The sandbox blocks sudo.");
        }
        if refused.iter().any(|it| matches!(it, Refusal::Write(path) if path.ends_with(".git") && !path.exists())) {
            hint(output, "A new repository can be made in $TMPDIR.");
        }
        if is_stuck && has_asking_tool(context) {
            hint(output, "If the task needs that, ask with request_sandbox_access.");
        }
    }
}

/// Adds a note that is for the model alone. Front ends leave it off the screen.
fn hint(output: &mut Output, text: &str) {
    output.note(&format!("hint: {text}"));
}

/// The first few, and how many more there are.
fn in_words(mut all: impl Iterator<Item = String>) -> Option<String> {
    let mut first: Vec<String> = all.by_ref().take(6).collect();
    first.extend(Some(all.count()).filter(|more| *more > 0).map(|more| format!("{more} more")));
    let last = first.pop()?;
    Some(if first.is_empty() { last } else { format!("{} and {last}", first.join(", ")) })
}

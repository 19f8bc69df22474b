//! Finds every command that a line runs, behind wrappers and nested shells too, and the files that it plainly names.

use crate::bash::parse_command;

const SHELLS: &str = "sh bash dash zsh ksh";
const WRAPPERS: &str = "env xargs timeout time nice ionice stdbuf command builtin exec sudo doas nohup setsid";
const SHOWERS: &str = "cat head tail less sed awk";
const WRITERS: &str = "rm rmdir unlink shred mv mkdir mkfifo touch truncate tee";
const LAST_ARGUMENT_WRITERS: &str = "cp ln install chmod chown chgrp chattr setfacl setfattr";
const COMPRESSORS: &str = "gzip gunzip bzip2 bunzip2 xz unxz zstd";
/// For each program, the options whose value is the next word.
const OPTIONS_WITH_VALUES: [(&str, &str); 8] = [
    ("env", "-u -C --unset --chdir"),
    ("sudo doas", "-u -g -C -D -h -p -R -T -U --user --group --chdir"),
    ("xargs", "-I -n -P -L -d -E -s -a --max-args --max-procs --delimiter"),
    ("timeout", "-s -k --signal --kill-after"),
    ("nice ionice", "-n -c --adjustment"),
    ("stdbuf", "-i -o -e"),
    ("time", "-f -o"),
    ("exec", "-a"),
];
/// A line too long to judge quickly counts as not understood.
const MAX_WORDS: usize = 20_000;

pub struct Line<'a> {
    pub text: &'a str,
    /// The words of each command, and of each command that one of those starts.
    pub runs: Vec<Vec<String>>,
    /// Those may not be all: some syntax was not understood, or a shell reads commands from its input.
    pub is_unclear: bool,
    redirected: Vec<String>,
}

impl<'a> Line<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut line = Self { text, runs: Vec::new(), is_unclear: false, redirected: Vec::new() };
        line.take_in(text);
        let (mut next, mut spent) = (0, 0);
        while let Some(words) = line.runs.get(next).cloned() {
            (next, spent) = (next + 1, spent + words.iter().map(|word| 1 + word.len() / 10).sum::<usize>());
            if spent > MAX_WORDS {
                line.is_unclear = true;
                break;
            }
            match (name_of(&words[0]), script_of(&words)) {
                (_, Some(script)) => line.take_in(&script),
                (shell, _) if is_in(SHELLS, shell) => {
                    line.is_unclear |= operands(&words).is_empty() || words.iter().any(|word| word == "-s");
                }
                ("find", _) => line.runs.extend(find_actions(&words)),
                (wrapper, _) if is_in(WRAPPERS, wrapper) => line.runs.extend(wrapped_by(&words)),
                _ => {}
            }
        }
        line
    }

    fn take_in(&mut self, script: &str) {
        let parsed = parse_command(script);
        self.is_unclear |= !parsed.understood;
        self.runs.extend(parsed.commands.into_iter().map(|part| part.words).filter(|words| !words.is_empty()));
        self.redirected.extend(parsed.writes.into_iter().map(|write| write.target));
    }

    pub fn shown_files(&self) -> Vec<&str> {
        self.runs.iter().filter(|words| is_in(SHOWERS, name_of(&words[0]))).flat_map(|words| operands(words)).collect()
    }

    pub fn changed_files(&self) -> Vec<&str> {
        self.redirected.iter().map(String::as_str).chain(self.runs.iter().flat_map(|words| written_by(words))).collect()
    }
}

pub fn name_of(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether a one-letter option is given, alone or among others as in `-xzf`.
pub fn has_flag(words: &[String], letter: char) -> bool {
    words
        .iter()
        .any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(letter) && !word.contains('/'))
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn operands(words: &[String]) -> Vec<&str> {
    words.iter().skip(1).map(String::as_str).filter(|word| !word.starts_with('-')).collect()
}

/// The command line that is given to `eval`, `env -S` or `sh -c`.
fn script_of(words: &[String]) -> Option<String> {
    match name_of(&words[0]) {
        "eval" => Some(words[1..].join(" ")),
        "env" if words.get(1).is_some_and(|word| word == "-S") => Some(words[2..].join(" ")),
        shell if is_in(SHELLS, shell) => {
            let flag = words.iter().position(|word| has_flag(std::slice::from_ref(word), 'c'))?;
            operands(&words[flag..]).first().map(|script| (*script).into())
        }
        _ => None,
    }
}

fn wrapped_by(words: &[String]) -> Option<Vec<String>> {
    let program = name_of(&words[0]);
    if program == "command" && is_in("-v -V", words.get(1)?) {
        return None;
    }
    let takes_value =
        |option| OPTIONS_WITH_VALUES.iter().any(|(all, options)| is_in(all, program) && is_in(options, option));
    let mut start = 1;
    while words.get(start)?.starts_with('-') {
        start += 1 + usize::from(takes_value(&words[start]));
    }
    start += usize::from(program == "timeout");
    while words.get(start)?.contains('=') {
        start += 1;
    }
    Some(words[start..].to_vec())
}

fn find_actions(words: &[String]) -> impl Iterator<Item = Vec<String>> {
    let after_each = words.split(|word| is_in("-exec -execdir -ok -okdir", word)).skip(1);
    let actions =
        after_each.map(|rest| rest.iter().take_while(|word| !is_in("; +", word)).cloned().collect::<Vec<_>>());
    actions.filter(|action| !action.is_empty())
}

/// The paths that a command is sure to change.
fn written_by(words: &[String]) -> Vec<&str> {
    let given = operands(words);
    let value_of = |option: &str| {
        let at = words.iter().position(|word| word.starts_with(option))?;
        Some(&words[at][option.len()..]).filter(|rest| !rest.is_empty()).or(words.get(at + 1).map(String::as_str))
    };
    let has = |options: &str| words.iter().any(|word| is_in(options, word));
    let only_prints = || "clt".chars().any(|flag| has_flag(words, flag)) || has("--stdout --list --test");
    let one = match name_of(&words[0]) {
        program if is_in(WRITERS, program) || (is_in(COMPRESSORS, program) && !only_prints()) => return given,
        program if is_in(LAST_ARGUMENT_WRITERS, program) => value_of("-t").or(given.last().copied()),
        "sed" | "perl" if has_flag(words, 'i') || value_of("--in-place").is_some() => return given,
        "sort" => value_of("-o"),
        "uniq" => given.get(1).copied(),
        "dd" => value_of("of="),
        "tar" if has_flag(words, 'x') || has("--extract") || words.get(1).is_some_and(|it| it.starts_with('x')) => {
            value_of("-C")
        }
        "find" if has("-delete") => given.first().copied(),
        _ => None,
    };
    one.into_iter().collect()
}

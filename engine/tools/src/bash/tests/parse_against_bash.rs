//! Compares the parser with bash on seeded random command lines.
//!
//! The lines name only programs that do not exist, and run in an empty folder with an empty `PATH`.

use std::fs;
use std::process::{Command, Stdio};

use fastrand::Rng;

use super::super::parse::{ParsedCommand, SimpleCommand, parse_command};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "p", "q", " p", " q ", " ", " ", "\t", "\n", "\\\n", ";", "&&", "||", "|", "&", "(", ")", "{ ", "; }", "{", "}",
    "'", "\"", "\\", "`", "$", "$(", "$(q)", "`q`", "'r s'", "\"r s\"", "$'", "$\"", "${v", ":-", "${v:-", "$v", "#",
    " #", "=", "v=", "<(", ">", ">f", " 2>", ">&", "<", "<<<", " <<E", " <<'E'", " <<-E", "\nE\n", "\nE", "!", "[",
    "]", "$((", "))", "0", "1", "-", ",", "*", "é", "==", "=~",
];
#[rustfmt::skip]
const SHAPES: &[&str] = &[
    "@", "p @", "p @ q", "p \"@\"", "p $(q @)", "p `q @`", "p <<E\n@\nE\n", "p <<'E'\n@\nE\n", "p <<E @\nr\nE\n",
    "p ${v:-@}", "p >f @", "v=@ p", "for v in @; do p; done", "case @ in *) p;; esac", "[[ p == @ ]]", "[ @ ]",
];

/// Bash calls this for each program that it cannot find. One `printf` keeps a record in one piece.
const RECORDER: &str = r#"command_not_found_handle() { local IFS=$'\1'; w="$*"; printf '%s\0' "${w//$'\n'/$'\2'}" >&9; }
exec 9>&1 >/dev/null; PATH=/nonexistent; eval -- "$1""#;

fn random_line(rng: &mut Rng) -> String {
    let middle: String = (0..rng.usize(1..7)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect();
    SHAPES[rng.usize(..SHAPES.len())].replace('@', &middle)
}

/// The commands that bash ran, and the files that it made.
fn run_in_bash(line: &str) -> (Vec<Vec<String>>, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let mut bash = Command::new("/bin/bash");
    bash.args(["-c", RECORDER, "bash", line]).env_clear().current_dir(&folder).stdin(Stdio::null());
    let log = rhagent_core::text::decode(&bash.output().unwrap().stdout).replace('\x02', "\n");
    let ran = log.split_terminator('\0').map(|record| record.split('\x01').map(String::from).collect()).collect();
    let made = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().to_string_lossy().into());
    (ran, made.collect())
}

/// Whether the words agree up to the first that is not literal.
fn foretells(command: &SimpleCommand, ran: &[String]) -> bool {
    let known = command.literal.iter().take_while(|literal| **literal).count();
    if known == command.words.len() { command.words == ran } else { ran.starts_with(&command.words[..known]) }
}

fn surprise(line: &str, parsed: &ParsedCommand) -> Option<String> {
    let (ran, made) = run_in_bash(line);
    let command = ran.iter().find(|ran| !parsed.commands.iter().any(|command| foretells(command, ran)));
    let file = made.iter().find(|name| !parsed.writes.iter().any(|write| !write.literal || write.target == **name));
    (command.is_some() || file.is_some()).then(|| format!("{line:?} ran {command:?} and made {file:?}"))
}

#[test]
fn bash_does_nothing_that_an_understood_line_did_not_show() {
    let count = std::env::var("PARSER_TEST_LINES").map_or(3000, |count| count.parse().unwrap());
    let mut rng = Rng::with_seed(7);
    let lines = (0..count).map(|_| random_line(&mut rng)).map(|line| (parse_command(&line), line));
    let understood: Vec<_> = lines.filter(|(parsed, _)| parsed.understood).collect();
    assert!(understood.len() > count / 10);
    let surprises: Vec<String> = understood.iter().filter_map(|(parsed, line)| surprise(line, parsed)).collect();
    assert!(surprises.is_empty(), "{} of {}:\n{}", surprises.len(), understood.len(), surprises.join("\n"));
}

#[test]
fn any_text_survives_single_quoting() {
    let mut rng = Rng::with_seed(11);
    for _ in 0..2000 {
        let text = random_line(&mut rng) + &*rng.char('\u{80}'..).to_string();
        let parsed = parse_command(&format!("p '{}'", text.replace('\'', "'\"'\"'")));
        assert!(parsed.understood, "{text:?}");
        assert_eq!(parsed.commands[0].words, ["p", &text]);
        assert_eq!((parsed.commands.len(), parsed.commands[0].literal[1]), (1, true));
    }
}

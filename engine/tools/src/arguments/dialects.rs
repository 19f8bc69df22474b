//! Other agents' arguments that differ from ours by more than a name.
//!
//! A tool is known here by its parameters, so one that takes a built-in's place is understood too.

use rhagent_core::text::plain;
use rhagent_core::{Arguments, Contract, ParameterKind};
use serde_json::Value;

pub fn translate(contract: &Contract, args: &mut Arguments) {
    if contract.parameters.iter().any(|parameter| parameter.kind == Some(ParameterKind::VarKeyword)) {
        return;
    }
    let declares = |name: &str| contract.parameters.iter().any(|parameter| parameter.name == name);
    let foreign = |args: &Arguments, names: &[&'static str]| {
        names.iter().copied().find(|name| args.contains_key(*name) && !declares(name))
    };
    if let Some(ours) = ["timeout_seconds", "wait_seconds"].into_iter().find(|name| declares(name))
        && !args.contains_key(ours)
        && let Some(name) = foreign(args, &["timeout", "timeout_ms"])
        && let Some(seconds) = seconds(&args[name], name == "timeout_ms")
    {
        args.shift_remove(name);
        args.insert(ours.into(), seconds);
    }
    match contract.name.as_str() {
        "run_shell" | "start_process" => {
            if !args.contains_key("command")
                && let Some(command) = args.shift_remove("cmd")
            {
                args.insert("command".into(), command);
            }
            if let Some(line) = args.get("command").and_then(command_line) {
                args["command"] = line.into();
            }
            if let Some(name) = foreign(args, &["workdir", "cwd", "working_directory", "directory"])
                && let Some(Value::String(command)) = args.get("command")
                && let Some(folder) = args[name].as_str().or(args[name].is_null().then_some(""))
            {
                args["command"] = in_folder(folder, command).into();
                args.shift_remove(name);
            }
            args.retain(|name, value| name != "run_in_background" || *value != (contract.name == "start_process"));
        }
        "search" => {
            let sides = ["-A", "-B", "-C"].map(|name| args.shift_remove(name)).into_iter().flatten();
            if let Some(widest) = sides.max_by_key(|lines| plain(lines).parse::<u64>().ok()) {
                args.entry("context").or_insert(widest);
            }
            let form = args.iter_mut().find(|(name, _)| name.starts_with("output"));
            form.into_iter().filter(|(_, it)| *it == "files_with_matches").for_each(|(_, it)| *it = "files".into());
        }
        _ => {}
    }
}

/// Gives a list of one edit the form that policies have always read.
pub fn flatten_single_edit(contract: &Contract, args: &mut Arguments) {
    if contract.name == "edit_file"
        && ["old_string", "new_string"].iter().all(|name| args.get(*name).is_none_or(Value::is_null))
        && let Some([Value::Object(edit)]) = args.get("edits").and_then(Value::as_array).map(Vec::as_slice)
        && edit.keys().all(|name| ["old_string", "new_string", "replace_all"].contains(&name.as_str()))
    {
        let edit = edit.clone();
        args.shift_remove("edits");
        args.extend(edit);
    }
}

/// `timeout` is seconds to some agents and milliseconds to others. 1,800 is half an hour, but 5,000 is five seconds.
fn seconds(given: &Value, is_milliseconds: bool) -> Option<Value> {
    if given.is_null() {
        return Some(Value::Null);
    }
    let number = given.as_f64().or_else(|| given.as_str()?.trim().parse().ok())?;
    let is_milliseconds = is_milliseconds || number >= 10_000.0 || (number >= 1000.0 && number % 500.0 == 0.0);
    let seconds = if is_milliseconds { number / 1000.0 } else { number };
    Some(if seconds.fract() == 0.0 { (seconds as i64).into() } else { seconds.into() })
}

/// The line for a command that was given as a list of words.
fn command_line(command: &Value) -> Option<String> {
    let words: Vec<&str> = command.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
    Some(match words[..] {
        [line] | ["bash" | "sh", "-c" | "-lc", line] => line.into(),
        _ => words.into_iter().map(quoted).collect::<Vec<_>>().join(" "),
    })
}

/// The folder becomes part of the command, so that rules about commands see it.
fn in_folder(folder: &str, command: &str) -> String {
    let target = match folder.strip_prefix("~/") {
        _ if matches!(folder, "" | "." | "./") => return command.into(),
        Some(rest) => format!("~/{}", quoted(rest)),
        None if folder.starts_with('-') => quoted(&format!("./{folder}")),
        None => quoted(folder),
    };
    // No part may run if `cd` fails.
    let has_parts = command.replace("&&", "").replace(">&", "").contains([';', '\n', '&']) || command.contains("||");
    if has_parts { format!("cd {target} && {{\n{command}\n}}") } else { format!("cd {target} && {command}") }
}

fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "/._-+:,@".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

//! Finds the subcommands that are written in Rhai: the shipped ones in `scripts/cli/`, and those of extensions.
//!
//! A plain run must not pay for them, so [`names`] compiles nothing.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Command;
use indexmap::IndexMap;
use rhagent_config::{Paths, Roots, disk};
use rhagent_core::script::overrides::functions_of;
use rhagent_core::script::sources::Sources;
use rhagent_core::{Error, Problem, Result, shipped};
use rhagent_host::{Builder, Engine};

use super::subcommand::{Subcommand, lasting};

/// Each shipped script in this folder is named for the first word of its subcommands.
pub const SHIPPED: &str = "cli/";

pub fn shipped_names() -> impl Iterator<Item = &'static str> {
    let scripts = shipped::names().into_iter().filter_map(|file| file.strip_prefix(SHIPPED)?.strip_suffix(".rhai"));
    scripts.filter(|name| !name.contains('/'))
}

/// The first words of the extensions' subcommands, as far as a look at their text tells.
pub fn names(arguments: &[OsString]) -> Vec<String> {
    let home = Paths::find(&roots()).ok().and_then(|paths| paths.home);
    let files = home.iter().flat_map(|home| disk::entries(&home.join("extensions"))).chain(named_extensions(arguments));
    let files = files.map(|path| if path.is_dir() { path.join("extension.rhai") } else { path });
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "rhai"));
    let own: Vec<String> = files.filter_map(|file| disk::read_text(&file).ok()).collect();
    let shipped = shipped::names().into_iter().filter(|name| name.starts_with("extensions/")).filter_map(shipped::text);
    let mut names = Vec::new();
    for text in own.iter().map(String::as_str).chain(shipped.map(|text| text as &str)) {
        let functions = text.split("fn cli_").skip(1).filter_map(|rest| rest.split(['(', ' ']).next());
        names.extend(functions.filter_map(|name| Some(name.split("__").next()?.replace('_', "-"))));
    }
    names
}

fn roots() -> Roots {
    Roots { user_home: true, ..Roots::default() }
}

/// The values of `--extension`. They are needed before the arguments can be parsed.
fn named_extensions(arguments: &[OsString]) -> Vec<PathBuf> {
    let value = |pair: &[OsString]| match pair[1].to_str().and_then(|it| it.strip_prefix("--extension=")) {
        Some(file) => Some(Path::new(file).to_owned()),
        None => (pair[0] == "--extension").then(|| Path::new(&pair[1]).to_owned()),
    };
    arguments.windows(2).filter_map(value).collect()
}

pub fn shipped() -> Vec<Subcommand> {
    let mut all = Vec::new();
    for script in shipped_names().map(|name| format!("{SHIPPED}{name}")) {
        let text = shipped::text(&format!("{script}.rhai")).unwrap_or_default();
        let functions = Sources::default().compile(&script, text).map(|ast| functions_of(&ast)).unwrap_or_default();
        all.extend(functions.iter().filter_map(|function| Subcommand::new(&script, text, function)));
    }
    all
}

/// Loads the extensions, since only then is it known which are switched on.
pub fn of_extensions(arguments: &[OsString]) -> Result<Vec<Subcommand>> {
    if names(arguments).is_empty() {
        return Ok(Vec::new());
    }
    Ok(of_engine(&Builder { roots: roots(), extensions: named_extensions(arguments), ..Engine::builder() }.build()?))
}

fn of_engine(engine: &Engine) -> Vec<Subcommand> {
    let mut all = Vec::new();
    for extension in engine.extensions().named() {
        let comment = extension.script.files()[1].doc();
        all.extend(extension.functions.iter().filter_map(|function| Subcommand::new(&extension.id, comment, function)));
    }
    all
}

/// Those that can be typed: none that is built in, and of several with one name the last.
pub fn in_effect(all: Vec<Subcommand>, mut built_in: Command) -> Vec<Subcommand> {
    built_in.build();
    let free = all.into_iter().filter(|it| !is_taken(&it.words, &built_in));
    free.map(|it| (it.words.clone(), it)).collect::<IndexMap<_, _>>().into_values().collect()
}

/// A built-in group, such as `script`, may gain subcommands. Nothing else that is built in may change.
fn is_taken(words: &[String], built_in: &Command) -> bool {
    let Some((first, rest)) = words.split_first() else { return true };
    let is_full = |inner: &Command| !inner.has_subcommands() || is_taken(rest, inner);
    words.iter().any(|word| word == "help") || built_in.find_subcommand(first).is_some_and(is_full)
}

/// Adds a subcommand below `parent`, where `words` lead, and makes the groups on the way.
pub fn add(parent: Command, words: &[String], subcommand: &Subcommand) -> Command {
    let Some((word, rest)) = words.split_first() else {
        // It may be a group too, and then its own arguments are not needed with one of the group's.
        let command = parent.subcommand_required(false).arg_required_else_help(false);
        return subcommand.declare(command.subcommand_negates_reqs(true));
    };
    if parent.find_subcommand(word).is_some() {
        return parent.mut_subcommand(word, |inner| add(inner, rest, subcommand));
    }
    let group = Command::new(lasting(word.clone())).about(&subcommand.group_help);
    parent.subcommand(add(group.subcommand_required(true).arg_required_else_help(true), rest, subcommand))
}

/// What is wrong with the extensions' subcommands.
pub fn problems(engine: &Engine, mut built_in: Command) -> Vec<Problem> {
    built_in.build();
    let (library, all) = (engine.library(), of_engine(engine));
    let problem = |(at, it): (usize, &Subcommand)| {
        let (script, name) = (library.script(&it.script).ok()?, it.words.join(" "));
        let place = |fault| library.sources.blame(fault, script.files()[1], &it.function.name);
        let unused = |why: String| Some(place(Error::config(why).help("give it another name")).warning());
        match (&it.arguments, all[at + 1..].iter().find(|later| later.words == it.words)) {
            (Err(fault), _) => Some(place(fault.clone()).into()),
            _ if is_taken(&it.words, &built_in) => unused(format!("`{name}` is built in, so this is never called")),
            (_, Some(later)) => unused(format!("{} has `{name}` too, so this is never called", later.script)),
            _ => None,
        }
    };
    all.iter().enumerate().filter_map(problem).collect()
}

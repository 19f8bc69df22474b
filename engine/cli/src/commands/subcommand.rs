//! One `fn cli_NAME` as a subcommand: its `@param` lines give the arguments, the help and the completions.
//!
//! The argument parser panics on a declaration that makes no sense, so each is checked here first.

use std::sync::Arc;

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, ArgMatches, Args, Command};
use rhagent_core::script::comment::contract_of;
use rhagent_core::script::overrides::Function;
use rhagent_core::text::first_line;
use rhagent_core::{Error, Parameter, Result, TypeInfo};
use rhai::Dynamic;

use super::flags::Shared;

pub struct Subcommand {
    /// What is typed: `cli_pull_requests__list` is `pull-requests list`.
    pub words: Vec<String>,
    /// The name of its script, such as `extensions/green`.
    pub script: Arc<str>,
    /// The first line of that script's own comment, which describes a group of subcommands.
    pub group_help: String,
    pub function: Function,
    /// In the order of the function's parameters.
    pub arguments: Result<Vec<Argument>>,
}

pub struct Argument {
    arg: Arg,
    is_switch: bool,
    is_list: bool,
}

/// A subcommand as it was typed.
pub struct Call {
    pub script: Arc<str>,
    pub function: String,
    pub values: Result<Vec<Dynamic>>,
}

impl Subcommand {
    /// `None` if the function is no subcommand.
    pub fn new(script: &str, script_comment: &str, function: &Function) -> Option<Self> {
        let words = function.name.strip_prefix("cli_")?.split("__").map(|word| word.replace('_', "-")).collect();
        let group_help = as_help(first_line(script_comment).trim_start_matches("//!"));
        Some(Self {
            words,
            script: script.into(),
            group_help,
            function: function.clone(),
            arguments: arguments(function),
        })
    }

    /// Adds its help and arguments to `command`. A faulty one takes anything, so that running it reports the fault.
    pub fn declare(&self, command: Command) -> Command {
        let description = self.function.comment.split("@param").next().unwrap_or_default().trim();
        let command = command.about(as_help(first_line(description)));
        let command = if description.contains('\n') { command.long_about(description.to_owned()) } else { command };
        match &self.arguments {
            Ok(arguments) => command.args(arguments.iter().map(|it| it.arg.clone())),
            Err(_) => command.arg(Arg::new("anything").num_args(0..).allow_hyphen_values(true)),
        }
    }

    pub fn call(&self, matches: &ArgMatches) -> Call {
        let values = self.arguments.as_ref().map(|all| all.iter().map(|it| it.value_in(matches)).collect());
        Call { script: self.script.clone(), function: self.function.name.clone(), values: values.map_err(Clone::clone) }
    }
}

impl Argument {
    fn new(parameter: &Parameter, is_flag: bool) -> Result<Self> {
        let Parameter { name, required, shape, .. } = parameter;
        let (is_switch, is_list) = (shape.name == "bool", shape.name == "list");
        // The flags of every command have ids too, and a parameter may well be called `model`.
        let mut arg = Arg::new(lasting(format!("@{name}"))).help(as_help(parameter.meaning().unwrap_or_default()));
        if is_flag || is_switch {
            let long = name.replace('_', "-");
            if long.starts_with('-') {
                return Err(Error::config(format!("`{name}` cannot name a flag")).help("begin it with a letter"));
            }
            let shared = Shared::augment_args(Command::new(""));
            if long == "help" || shared.get_arguments().any(|it| it.get_long() == Some(&long)) {
                let taken = Error::config(format!("every command has `--{long}` already"));
                return Err(taken.help("choose another name; `flags()` gives the usual ones"));
            }
            arg = arg.long(lasting(long));
        }
        if is_switch {
            return Ok(Self { arg: arg.action(ArgAction::SetTrue), is_switch, is_list });
        }
        let arg = arg
            .value_name(lasting(name.to_uppercase()))
            .required(*required)
            .allow_negative_numbers(true)
            .value_parser(parser(shape.arguments.first().unwrap_or(shape))?)
            .action(if is_list { ArgAction::Append } else { ArgAction::Set });
        Ok(Self { arg, is_switch, is_list })
    }

    fn value_in(&self, matches: &ArgMatches) -> Dynamic {
        let id = self.arg.get_id().as_str();
        if self.is_switch {
            return matches.get_flag(id).into();
        }
        let mut values = matches.get_many::<Dynamic>(id).into_iter().flatten().cloned();
        if self.is_list { Dynamic::from_array(values.collect()) } else { values.next().unwrap_or_default() }
    }
}

fn arguments(function: &Function) -> Result<Vec<Argument>> {
    let is_word = |word: &str| word.starts_with(|c: char| c.is_ascii_alphanumeric());
    if !function.name["cli_".len()..].split("__").all(is_word) {
        return Err(Error::config("this cannot name a subcommand").help("write `cli_NAME`, or `cli_GROUP__NAME`"));
    }
    // Without their dashes, flags are parameters like a tool's.
    let (mut comment, mut flags) = (String::new(), Vec::new());
    for line in function.comment.lines() {
        match line.strip_prefix("@param --").and_then(|rest| rest.split_once(':')) {
            Some((flag, rest)) => {
                let name = flag.trim().replace('-', "_");
                comment += &format!("@param {name}:{rest}\n");
                flags.push(name);
            }
            None => comment += &format!("{line}\n"),
        }
    }
    let parameters = contract_of(&Function { comment, ..function.clone() }, true)?.parameters;
    let arguments = parameters.iter().map(|it| Argument::new(it, flags.contains(&it.name)));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    let positional: Vec<_> = arguments.iter().filter(|it| it.arg.is_positional()).collect();
    let is_ambiguous =
        |pair: &[&Argument]| pair[0].is_list || (pair[1].arg.is_required_set() && !pair[0].arg.is_required_set());
    if positional.windows(2).any(is_ambiguous) {
        return Err(Error::config("its arguments cannot be told apart")
            .help("put required ones first and a list last, or make one a flag: `@param --name: string?`"));
    }
    Ok(arguments)
}

fn parser(shape: &TypeInfo) -> Result<ValueParser> {
    let parse: fn(&str) -> Result<Dynamic, &'static str> = match shape.name.as_str() {
        "str" | "Any" => |text| Ok(text.into()),
        "int" => |text| text.parse().map(Dynamic::from_int).or(Err("write a whole number")),
        "float" => {
            |text| text.parse().ok().filter(|it: &f64| it.is_finite()).map(Dynamic::from).ok_or("write a number")
        }
        _ => {
            let unfit = Error::config("an argument cannot have this type");
            return Err(unfit.help("use string, int, float, bool, or a list such as [string]"));
        }
    };
    Ok(parse.into())
}

/// Help has no full stop, like that of the built-in subcommands.
fn as_help(sentence: &str) -> String {
    sentence.trim().trim_end_matches('.').into()
}

/// The argument parser keeps its names for as long as the program runs.
pub fn lasting(name: String) -> &'static str {
    name.leak()
}

//! The commands and their flags.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use rhagent_config::disk;

use super::flags::Shared;
use super::subcommand::{Call, Subcommand};
use super::{acp, batch, extension, import, login, mcp, run, script, subcommands, tools, trust};
use crate::session::other_names;

const EXAMPLES: &str = "\
Examples:
  rhagent                                   start the REPL
  rhagent \"Where is the config parsed?\"     ask once
  git diff | rhagent --agent explore \"Review this\"
  rhagent --yes \"Fix the failing test\"      let it edit and run commands
  rhagent flow.rhai ARGS                    run a workflow script

Exit codes: 0 answered, 1 failed, 2 bad usage or configuration, 3 a limit ended it,
4 a call needed an approval that nobody was there to give, 130 interrupted.";

/// A coding agent that you reshape with scripts. With no prompt, it starts the REPL.
#[derive(Parser)]
#[command(name = "rhagent", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: run::Args,
    #[command(flatten)]
    pub shared: Shared,
    /// The name that the program was started by, which a fork may change.
    #[arg(skip)]
    pub program: String,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run one prompt, headless
    Run(run::Args),
    /// Serve an editor over the Agent Client Protocol, on stdio
    Acp(acp::Args),
    /// Run a task for each row of a file, and resume where it left off
    Batch(batch::Args),
    /// Run, test, list and customise Rhai scripts
    #[command(subcommand)]
    Script(script::Command),

    /// Add, list, log in to and remove MCP servers, or serve as one
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// Start, list, install, update and remove extensions
    #[command(subcommand)]
    Extension(extension::Command),
    /// Run Python with the SDK and the extensions' dependencies
    #[command(disable_help_flag = true)]
    Python {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// List tools, or call one
    #[command(subcommand)]
    Tools(tools::Command),

    /// Use the set-up that you have for Claude Code, Codex or pi
    Import(import::Args),
    /// Review and approve what this project supplies
    Trust(trust::Args),

    /// Store a provider's key
    Login(login::Args),

    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(skip)]
    Rhai(Call),
}

pub fn parse(mut arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
    // No flag's name has a space or a line break, so this is a prompt, such as one that begins with front matter.
    let is_prose =
        |word: &str| word.starts_with('-') && word.split('=').next().is_some_and(|it| it.contains(char::is_whitespace));
    if let [.., before, last] = &arguments[..]
        && last.to_str().is_some_and(is_prose)
        && before != "--append-system-prompt"
        && !arguments.contains(&"--".into())
    {
        arguments.insert(arguments.len() - 1, "--".into());
    }
    let is_command = |word: &OsString| {
        word.to_str().is_some_and(|word| {
            <Command as clap::Subcommand>::has_subcommand(word) || subcommands::shipped_names().any(|name| name == word)
        })
    };
    let first_word =
        (1..arguments.len()).find(|at| is_command(&arguments[*at]) || is_script(Path::new(&arguments[*at])));
    if let Some(at) = first_word.filter(|at| !is_command(&arguments[*at])) {
        // Only flags may come before a script's name. After a word, it is part of a prompt.
        if Cli::try_parse_from(&arguments[..at]).is_ok_and(|before| before.run.prompt.is_empty()) {
            arguments.splice(at..at, ["script".into(), "run".into()]);
        }
    } else if let Some(at) = first_word.filter(|at| arguments[*at] == "python" && *at == 1) {
        // Python's `-m` and `-v` are its own.
        arguments.insert(at + 1, "--".into());
    }
    // "import the new module" and "models are slow" are prompts.
    if let Some(at) = first_word.filter(|at| ["import", "models", "acp"].iter().any(|name| arguments[*at] == *name))
        && arguments.get(at + 2).is_some_and(|word| !word.as_encoded_bytes().starts_with(b"-"))
        && !arguments[at + 1].as_encoded_bytes().starts_with(b"-")
        && Cli::try_parse_from(&arguments[..at]).is_ok_and(|before| before.run == run::Args::default())
    {
        arguments.insert(at, "run".into());
    }
    let program =
        arguments.first().and_then(|path| Path::new(path).file_name()).unwrap_or_default().to_string_lossy().into();
    // The subcommands in Rhai are loaded only if the built-in ones do not explain the arguments.
    let parsed = Cli::try_parse_from(&arguments);
    let names = match &parsed {
        Ok(cli) if cli.run.prompt.first().is_some_and(|word| !word.contains(char::is_whitespace)) => {
            subcommands::shipped_names().map(String::from).chain(subcommands::names(&arguments)).collect()
        }
        _ => Vec::new(),
    };
    let cli = match parsed {
        Ok(cli) if cli.run.prompt.first().is_none_or(|word| !names.contains(word)) => cli,
        Err(error) if error.kind() == ErrorKind::DisplayVersion && arguments.len() == 2 => return Err(error),
        _ => parse_with_rhai(&arguments).map_err(naming_ours)?,
    };
    let cli = Cli { program, ..cli };
    let refuse = |message: String| Err(Cli::command().error(ErrorKind::InvalidSubcommand, message));
    match (&cli.command, mistyped_command(&cli.run.prompt, &names)) {
        (Some(_), _) if cli.run != run::Args::default() => refuse("put the flags of a run after the command".into()),
        (None, _) if let Some(ours) = foreign_command(&cli.run.prompt) => {
            refuse(format!("unknown command `{}`\n  help: {ours}", cli.run.prompt[0]))
        }
        (None, Some(near)) => refuse(format!(
            "unknown command `{}`\n  help: did you mean `{near}`? To send it as a prompt, write `{} run …`",
            cli.run.prompt[0], cli.program
        )),
        _ => Ok(cli),
    }
}

/// The command line with every subcommand, those in Rhai, and why the extensions' are missing if they are.
pub fn whole(arguments: &[OsString]) -> (clap::Command, Vec<Subcommand>, Option<rhagent_core::Error>) {
    let mut all = subcommands::shipped();
    let fault = subcommands::of_extensions(arguments).map(|found| all.extend(found)).err();
    let all = subcommands::in_effect(all, Cli::command());
    (all.iter().fold(Cli::command(), |command, it| subcommands::add(command, &it.words, it)), all, fault)
}

fn parse_with_rhai(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let (command, all, fault) = whole(arguments);
    let is_wanted = |name: &String| command.find_subcommand(name).is_none() && arguments.contains(&name.into());
    if let Some(fault) = fault.filter(|_| subcommands::names(arguments).iter().any(is_wanted)) {
        return Err(clap::Error::raw(ErrorKind::InvalidSubcommand, format!("{fault}\n")));
    }
    let matches = command.try_get_matches_from(arguments)?;
    let levels: Vec<(&str, &ArgMatches)> =
        std::iter::successors(matches.subcommand(), |it| it.1.subcommand()).collect();
    let typed = all.iter().find(|it| it.words.iter().eq(levels.iter().map(|(word, _)| word)));
    let Some((subcommand, (_, own))) = typed.zip(levels.last()) else { return Cli::from_arg_matches(&matches) };
    Ok(Cli {
        command: Some(Command::Rhai(subcommand.call(own))),
        run: run::Args::from_arg_matches(&matches)?,
        shared: Shared::from_arg_matches(&matches)?,
        program: String::new(),
    })
}

fn naming_ours(error: clap::Error) -> clap::Error {
    let flag = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
    match flag.map(ToString::to_string).and_then(|flag| Some((other_names().remove(&flag)?, flag))) {
        Some((ours, flag)) => clap::Error::raw(error.kind(), format!("unknown flag `{flag}`\n  help: {ours}\n")),
        None => error,
    }
}

/// Such a word is a command only alone, or before a quoted prompt. "review the parser" is a prompt.
fn foreign_command(words: &[String]) -> Option<String> {
    match words {
        [word] if !word.contains(char::is_whitespace) && !word.starts_with('/') => other_names().remove(word),
        [word, prompt] if prompt.contains(char::is_whitespace) && !word.starts_with('/') => other_names().remove(word),
        _ => None,
    }
}

/// Whether an argument names a workflow: by its ending, or by a shebang line that names us.
fn is_script(path: &Path) -> bool {
    let is_one_word = !path.as_os_str().as_encoded_bytes().contains(&b' ');
    let has_shebang = || {
        disk::read_text(path).is_ok_and(|text| {
            text.lines().next().is_some_and(|it| {
                it.starts_with("#!") && ["rhagent", rhagent_config::NAMES.plain()].iter().any(|name| it.contains(name))
            })
        })
    };
    match path.extension() {
        Some(ending) => ending == "rhai" && (is_one_word || path.is_file()),
        None => is_one_word && path.components().count() > 1 && has_shebang(),
    }
}

fn mistyped_command(words: &[String], in_rhai: &[String]) -> Option<String> {
    let first =
        words.first().filter(|first| words.len() <= 4 && first.len() >= 3 && !first.contains(char::is_whitespace))?;
    let command = Cli::command();
    // Many prompts begin with a word close to these, such as "app".
    let is_distinct = |name: &&str| !["import", "acp"].contains(name);
    let names = command.get_subcommands().map(clap::Command::get_name).filter(is_distinct).chain(["help"]);
    // One that was typed exactly belongs to an extension that is switched off.
    let names = names.chain(in_rhai.iter().filter(|name| *name != first).map(String::as_str));
    let distance = |name: &&str| strsim::damerau_levenshtein(&first.to_lowercase(), name);
    names.filter(|name| distance(name) <= if name.len() > 5 { 2 } else { 1 }).min_by_key(distance).map(String::from)
}

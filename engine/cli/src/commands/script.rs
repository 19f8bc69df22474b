//! `rhagent script`: runs workflows and snippets, and shows or copies the shipped scripts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhagent_config::disk::{self, Access};
use rhagent_core::text::{first_line, plain};
use rhagent_core::{Error, EventKind, Result, shipped};
use rhagent_host::Journal;
use rhagent_host::script::{Invocation, Stream, definition_files, to_json};
use rhai::Scope;
use serde_json::json;

use super::script_screen::Screen;
use super::script_test::{self, files_below};
use super::stdin::STANDARD_INPUT;
use super::{Exit, Session, progress};
use crate::console;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a workflow script
    Run {
        /// Record the work in this file, so that the same command again does only what is left
        #[arg(long, value_name = "FILE")]
        journal: Option<PathBuf>,
        /// Also repeat each read-only run whose reads would now differ
        #[arg(long, requires = "journal")]
        refresh: bool,
        file: PathBuf,
        /// Given to the script as args()
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Evaluate Rhai, and print its value
    Eval {
        #[arg(allow_hyphen_values = true)]
        code: String,
    },
    /// Run the test_* functions of a file or folder, with a scripted model
    Test {
        /// [default: the home]
        path: Option<PathBuf>,
    },
    /// List the shipped scripts, and which the home overrides
    List,
    /// Copy a shipped script into the home, to edit it
    Eject { name: String },
    /// Show how the home's scripts differ from the shipped ones
    Diff { name: Option<String> },
    /// Write Rhai definition files, from which an editor completes and checks scripts
    Definitions {
        /// [default: the home's definitions/]
        folder: Option<PathBuf>,
    },
}

pub async fn run(command: Command, session: &Session) -> Result<Exit> {
    match command {
        Command::Run { file, args, journal, refresh } => {
            let engine = session.started().await?;
            let ast = engine.library().compile_file(&file)?;
            let journal = journal.map(|file| Journal::open(&file, refresh, engine.config())).transpose()?;
            execute(ast, Some(args), journal, session).await
        }
        Command::Eval { code } => {
            execute(session.started().await?.library().compile("eval", &code)?, None, None, session).await
        }
        Command::Test { path } => script_test::run(path, session).await,
        Command::List => list(&folder(session)?, session.flags.json),
        Command::Eject { name } => eject(&folder(session)?, &name),
        Command::Diff { name } => diff(&folder(session)?, name.as_deref(), session.flags.json),
        Command::Definitions { folder } => definitions(folder, session),
    }
}

/// Runs a file with its `args`, or with none a snippet whose value is printed.
async fn execute(
    ast: rhai::AST,
    args: Option<Vec<String>>,
    journal: Option<Arc<Journal>>,
    session: &Session,
) -> Result<Exit> {
    let engine = session.started().await?;
    let (source, is_snippet) = (ast.source().unwrap_or_default().to_owned(), args.is_none());
    let screen = Arc::new(Screen::new(session.budget.clone()));
    let (as_json, verbose) = (session.flags.json, session.flags.verbose);
    let mut invocation = engine.invocation(session.interrupt.child_token());
    invocation.options.journal.clone_from(&journal);
    let [printing, showing, counting] = [(); 3].map(|()| screen.clone());
    invocation.printer = Arc::new(move |stream, line| printing.above(|| console::print(stream, line)));
    if session.flags.max_cost.is_some() {
        session.check_model_of_script()?;
    }
    if as_json && !is_snippet {
        invocation.tap = Some(Arc::new(|event| console::out_json(&event)));
        invocation.printer = Arc::new(|stream, line| match stream {
            Stream::Out => console::out(json!({ "type": "print", "text": line })),
            Stream::Err => console::note(line),
        });
    } else {
        invocation.tap = (!is_snippet).then(|| Arc::new(move |event| counting.on_event(&event)) as _);
        invocation.events = Arc::new(move |event| match event.kind {
            _ if verbose => showing.above(|| progress::show(&event, true)),
            EventKind::Retry { .. } | EventKind::Notice { .. } => {
                showing.above(|| progress::show_trouble(&event, false))
            }
            _ => {}
        });
    }
    invocation.args = args.unwrap_or_default();
    invocation.set_owner(format!("scripts/{}", Path::new(&source).file_name().unwrap_or_default().display()));
    let invocation = Arc::new(invocation);
    let evaluate = move |it: &Arc<Invocation>| {
        it.check_names(&ast)?;
        let mut engine = it.engine();
        let value = it.evaluate(engine.register_global_module(STANDARD_INPUT.module()), &mut Scope::new(), &ast)?;
        let in_words =
            || engine.eval_with_scope::<String>(Scope::new().push("it", value.clone()), "`${it}`").unwrap_or_default();
        Ok(to_json(&value).unwrap_or_else(|_| in_words().into()))
    };
    let ended = invocation.on_thread(evaluate).await;
    screen.close(journal.as_deref(), as_json);
    journal.iter().try_for_each(|journal| journal.check())?;
    if session.budget.has_stopped_work() && !session.interrupt.is_cancelled() {
        console::note("stopped: the budget of --max-cost is spent");
        return Ok(rhagent_core::Status::Limit.into());
    }
    if let Some(code) = invocation.exit_code() {
        return Ok(Exit(code as u8));
    }
    match ended? {
        value if is_snippet && as_json => console::out(value),
        value if is_snippet && !value.is_null() => console::out(plain(&value)),
        _ => {}
    }
    Ok(Exit::OK)
}

pub fn folder(session: &Session) -> Result<PathBuf> {
    Ok(session.paths()?.home.unwrap_or_default().join("scripts"))
}

pub fn own_names(folder: &Path) -> Vec<String> {
    let name = |file: PathBuf| Some(file.strip_prefix(folder).ok()?.with_extension("").display().to_string());
    files_below(folder).into_iter().filter_map(name).collect()
}

fn list(folder: &Path, as_json: bool) -> Result<Exit> {
    let (shipped, own) = (shipped::script_names(), own_names(folder));
    let row = |name: &String| {
        let (file, original) = (folder.join(format!("{name}.rhai")), shipped::text(&format!("{name}.rhai")));
        let path = own.contains(name).then_some(&file);
        let source = if path.is_none() {
            "built-in"
        } else if original.is_some() {
            "overridden"
        } else {
            "home"
        };
        let text = original.map_or_else(|| disk::read_text(&file).unwrap_or_default(), String::from);
        let description = first_line(&text).strip_prefix("//!").unwrap_or_default().trim();
        json!({ "name": name, "source": source, "path": path.map(|it| it.to_string_lossy()), "description": description })
    };
    let rows: Vec<_> = shipped.iter().chain(own.iter().filter(|name| !shipped.contains(name))).map(row).collect();
    if as_json {
        console::out_json(&rows);
    } else {
        console::table(rows.iter().map(|row| ["name", "source", "description"].map(|field| plain(&row[field]))));
    }
    Ok(Exit::OK)
}

fn shipped(name: &str) -> Result<(String, &'static str)> {
    let file = format!("{}.rhai", name.trim_end_matches(".rhai"));
    let text = shipped::text(&file)
        .ok_or_else(|| Error::unknown("script", name, shipped::script_names().iter().map(String::as_str)))?;
    Ok((file, text))
}

fn eject(folder: &Path, name: &str) -> Result<Exit> {
    let (file, text) = shipped(name)?;
    let target = folder.join(file);
    if target.symlink_metadata().is_ok() {
        return Err(Error::config("it already exists")
            .in_file(target)
            .help("`rhagent script diff` compares it with the shipped one"));
    }
    let written = disk::write_atomic(&target, text.as_bytes(), Access::Unchanged);
    written.map_err(|error| Error::failed(format!("cannot write it: {error}")).in_file(&target))?;
    console::out(target.display());
    console::note("Delete the functions that you do not change, and they will keep following new releases.");
    Ok(Exit::OK)
}

fn diff(folder: &Path, name: Option<&str>, as_json: bool) -> Result<Exit> {
    let overridden = || own_names(folder).iter().filter_map(|name| shipped(name).ok()).collect();
    let scripts: Vec<_> = name.map(shipped).transpose()?.map_or_else(overridden, |one| vec![one]);
    let mut rows = Vec::new();
    for (file, original) in scripts {
        let path = folder.join(&file);
        let own = disk::read_optional(&path)?.unwrap_or(original.into());
        let lines = similar::TextDiff::from_lines(original, &own);
        let patch = lines.unified_diff().header(&format!("builtin/{file}"), &path.to_string_lossy()).to_string();
        rows.extend((!patch.is_empty()).then(|| json!({ "name": file.trim_end_matches(".rhai"), "diff": patch })));
    }
    if as_json {
        console::out_json(&rows)
    } else if rows.is_empty() {
        console::note("No script in the home differs from a shipped one.")
    } else {
        rows.iter().for_each(|row| console::write_out(&plain(&row["diff"])))
    }
    Ok(Exit::OK)
}

fn definitions(folder: Option<PathBuf>, session: &Session) -> Result<Exit> {
    let folder = folder.unwrap_or(session.paths()?.home.unwrap_or_default().join("definitions"));
    for (name, text) in definition_files(&session.engine()?.library()) {
        let file = folder.join(name);
        let written = disk::write_atomic(&file, text.as_bytes(), Access::Unchanged);
        written.map_err(|error| Error::failed(format!("cannot write it: {error}")).in_file(&file))?;
        console::out(file.display());
    }
    Ok(Exit::OK)
}

//! Runs workflows, snippets and the subcommands that are written in Rhai, all in the same way.

use rhagent_core::Journal;
use rhagent_host::journal::{JournalFile, Redo};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhagent_core::script::{Invocation, Registrar, Stream, to_json};
use rhagent_core::text::plain;
use rhagent_core::{Error, ErrorKind, EventKind, Result, shipped};
use rhagent_host::script::lint::check_names;
use rhagent_host::{Builder, Engine};
use rhai::{AST, Dynamic, Scope};
use serde_json::json;

use super::natives::{self, CommandLine};
use super::script_screen::Screen;
use super::subcommand::Call;
use super::subcommands::SHIPPED;
use super::{Exit, Session, progress, script_test};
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
        /// Also try each failure again that later work rests on
        #[arg(long, requires = "journal")]
        retry_failed: bool,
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
}

pub async fn run(command: Command, session: &Session) -> Result<Exit> {
    match command {
        Command::Run { file, args, journal, refresh, retry_failed } => {
            let engine = session.started().await?;
            let ast = engine.library().compile_file(&file)?;
            let journal = journal
                .map(|file| {
                    JournalFile::open(
                        &file,
                        Redo { stale: refresh, failed: retry_failed },
                        engine.runtime().config.clone(),
                    )
                })
                .transpose()?;
            execute(engine, ast, Entry::File(args), journal, session).await
        }
        Command::Eval { code } => {
            let engine = session.started().await?;
            execute(engine, engine.library().compile("eval", &code)?, Entry::Snippet, None, session).await
        }
        Command::Test { path } => script_test::run(path, session).await,
    }
}

pub async fn run_subcommand(call: Call, session: &Session) -> Result<Exit> {
    let load = |engine: &Engine| engine.library().script(&call.script).map(|script| (engine.clone(), script));
    let loaded = if call.script.starts_with(SHIPPED) { session.engine() } else { session.started().await };
    // Those that help to mend a set-up must work while it is broken, so they fall back on one with nothing of the user's.
    let mends = shipped::text(&format!("{}.rhai", call.script)).is_some_and(|text| text.contains("\n//! @mends"));
    let (engine, script) = match loaded.and_then(load) {
        Err(_) if mends => load(&Builder::default().build()?)?,
        loaded => loaded?,
    };
    let blame = |fault| engine.library().sources.blame(fault, script.files()[1], &call.function);
    let values = call.values.map_err(|fault| blame(fault).with_kind(ErrorKind::Config))?;
    let ast = script.defining(&call.function, values.len()).clone();
    execute(&engine, ast, Entry::Function { owner: call.script, name: call.function, values }, None, session).await
}

/// Where a script begins.
enum Entry {
    /// At its top, with these `args()`.
    File(Vec<String>),
    /// At its top, and its value is printed.
    Snippet,
    Function {
        owner: Arc<str>,
        name: String,
        values: Vec<Dynamic>,
    },
}

async fn execute(
    engine: &Engine,
    ast: AST,
    entry: Entry,
    journal: Option<Arc<JournalFile>>,
    session: &Session,
) -> Result<Exit> {
    let (source, is_snippet) = (ast.source().unwrap_or_default().to_owned(), matches!(entry, Entry::Snippet));
    let is_shipped = source.starts_with("builtin/");
    let screen = Arc::new(Screen::new(session.budget.clone()));
    let (as_json, verbose) = (session.flags.json, session.flags.verbose);
    let mut invocation = engine.invocation(session.interrupt.child_token());
    invocation.options.journal = journal.clone().map(|journal| journal as Arc<dyn Journal>);
    let [printing, listing, showing, counting] = [(); 4].map(|()| screen.clone());
    invocation.printer = Arc::new(move |stream, line| printing.above(|| console::print(stream, line)));
    if session.flags.max_cost.is_some() && !is_shipped {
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

    invocation.set_owner(format!("scripts/{}", Path::new(&source).file_name().unwrap_or_default().display()));
    match &entry {
        Entry::File(args) => invocation.args.clone_from(args),
        Entry::Function { owner, .. } => invocation.set_owner(owner.clone()),
        Entry::Snippet => {}
    }
    let invocation = Arc::new(invocation);
    let command_line = Arc::new(CommandLine {
        engine: session.engine().cloned(),
        builder: session.builder(),
        paths: session.paths(),
        flags: session.flags.clone(),
        built_in: session.built_in,
        print: Arc::new(move |line| listing.above(|| console::out(line))),
    });
    let evaluate = move |it: &Arc<Invocation>| {
        if !is_shipped {
            check_names(it, &ast)?;
        }
        let mut engine = it.engine();
        engine.register_global_module(Registrar::fill(|add| natives::register(add, &Arc::downgrade(&command_line))));
        let value = match entry {
            Entry::Function { name, values, .. } => it.call(&engine, &ast, &name, values)?,
            _ => it.evaluate(&engine, &mut Scope::new(), &ast)?,
        };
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
    // A place in a shipped script is nothing that the user could mend.
    let is_inside =
        |error: &Error| error.kind() == ErrorKind::Script && error.place().starts_with("builtin/") && !verbose;
    match ended.map_err(|error| if is_shipped && is_inside(&error) { Error::failed(error.message()) } else { error })? {
        value if is_snippet && as_json => console::out(value),
        value if is_snippet && !value.is_null() => console::out(plain(&value)),
        _ => {}
    }
    Ok(Exit::OK)
}

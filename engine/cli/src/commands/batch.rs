//! `rhagent batch`: its flags, and the checks before the first row.

use std::path::PathBuf;
use std::sync::Arc;

use rhagent_config::disk;
use rhagent_core::text::shorten;
use rhagent_core::{Error, ErrorKind, Result, Status};
use rhagent_host::batch::{
    Format, Input, Isolation, Plan, Results, Runner, Setting, Shard, Tally, Task, Work, check_export, to_csv,
};
use rhagent_host::script::lint::check_names;
use serde_json::json;

use super::batch_screen::Screen;
use super::flags::RunFlags;
use super::{Exit, Session};
use crate::console::{self, counted};

#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines, a JSON array, CSV, TSV or plain lines; `-` for stdin
    #[arg(required_unless_present = "glob")]
    input: Option<PathBuf>,
    /// Instead, make a row of each matching file, with the fields $path and $content
    #[arg(long, value_name = "PATTERN", conflicts_with = "input")]
    glob: Option<String>,
    /// The results, as JSON Lines. Running again does only what is missing there
    #[arg(long, short, value_name = "FILE", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// The prompt, with $field placeholders [default: each row's `prompt` field]
    #[arg(long, short, value_name = "TEMPLATE", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Instead, call main(row) of this Rhai script
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    script: Option<PathBuf>,
    /// How many rows to work on at once
    #[arg(long, short, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    jobs: u32,
    /// Stop each run after this long, with the status `limit`
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// json, csv, tsv or lines, where the file's name does not say
    #[arg(long)]
    format: Option<Format>,
    /// Show the first prompts and the count, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Run again the rows whose status is not `ok`
    #[arg(long)]
    retry_failed: bool,
    /// Do only part I of N
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Give each row a git worktree of its own, and return its patch
    #[arg(long)]
    worktree: bool,
    /// Give each row a private copy of the project as it is now, and return its patch
    #[arg(long, conflicts_with = "worktree")]
    workspace: bool,
    /// Do only the row with this id, even if it has a result; may be given several times
    #[arg(long, value_name = "ID")]
    only: Vec<String>,
    /// Keep each row's conversation in this folder, to open with --resume
    #[arg(long, value_name = "DIR")]
    transcripts: Option<PathBuf>,
    /// At the end, also write the input's columns and the results to this CSV file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit> {
    refuse_overwriting(&args)?;
    let (screen, mut work) = (Arc::new(Screen::new()), prepare(&args, session).await?);
    let (watcher, verbose) = (screen.clone(), session.flags.verbose);
    work.events = Arc::new(move |event| watcher.on_event(&event, verbose));
    let work = Arc::new(work);
    let (input, mut plan) =
        session.interrupt.run_until_cancelled(survey(&args, work.clone())).await.ok_or_else(Error::interrupted)??;
    if !args.only.is_empty() {
        plan.keep_only(&args.only)?;
    }
    plan.warnings.iter().for_each(|warning| console::note(format_args!("warning: {warning}")));
    if plan.unlisted > 0 {
        console::note(format_args!("warning: and {} like these", counted(plan.unlisted, "more row")));
    }
    if let titles @ 1.. = input.titles()? {
        console::note(format_args!("note: skipped {} above the header", counted(titles, "title row")));
    }
    let Some(out) = args.out.as_ref().filter(|_| !args.dry_run) else { return Ok(dry_run(&plan, session.flags.json)) };
    if let Task::Script { ast, .. } = &work.task {
        let (invocation, ast) = (Arc::new(work.engine.invocation(session.interrupt.child_token())), ast.clone());
        invocation
            .on_thread(move |it| check_names(it, &ast))
            .await
            .map_err(|error| error.with_kind(ErrorKind::Config))?;
        session.check_model_of_script()?;
    } else {
        work.engine.check(&work.options)?;
    }
    if let Some(target) = &args.csv {
        check_export(target).map_err(|error| error.in_file(target).with_kind(ErrorKind::Config))?;
    }

    if let Some(folder) = &args.transcripts {
        disk::create_private_dir(folder)
            .map_err(|error| Error::config(format!("cannot make it: {error}")).in_file(folder))?;
        rhagent_workspace::leave_out(folder);
    }

    let mut results = Results::open(out)?;
    let mut tally = results.resume(&mut plan, &work.stamp, args.retry_failed, args.worktree || args.workspace)?;
    if plan.changed_files > 0 {
        console::note(format_args!(
            "note: {} changed since being done; --only does one again",
            counted(plan.changed_files, "file")
        ));
    }
    let mut isolation = if args.workspace { Isolation::Workspaces } else { Isolation::None };
    if args.worktree {
        let (paths, remedy) = (&work.engine.config().paths, "--worktree needs a git repository with a commit");
        let head = rhagent_workspace::Head::of(&paths.root).map_err(|error| Error::config(error).help(remedy))?;
        if rhagent_workspace::has_uncommitted(&paths.cwd, input.files())? {
            console::note("note: each worktree starts from HEAD, without your uncommitted changes and new files");
        }
        isolation = Isolation::Checkouts(head);
    }
    let setting = Arc::new(Setting { isolation, transcripts: args.transcripts.clone() });
    let (wind_down, abort, columns) = (session.interrupt.clone(), session.abort.clone(), plan.columns.clone());
    let runner = Runner { work: work.clone(), jobs: args.jobs as usize, setting, wind_down, abort };
    screen.begin(&tally);
    let explain_interrupt = async {
        session.interrupt.cancelled().await;
        if !session.abort.is_cancelled() {
            screen.note("Letting the running rows finish. Press Ctrl-C again to stop them.");
        }
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = runner.run(input.clone(), plan, &mut results, &mut tally, |tally, outcome| screen.on_outcome(tally, outcome)) => ended,
        never = explain_interrupt => never,
    };
    if tally.done() < tally.total && work.is_budget_spent() {
        let flag = if session.budget.is_spent() { "--max-cost" } else { "--max-tokens" };
        screen.note(&format!("The budget of {flag} is spent."));
    }
    screen.summarise(&tally, session.flags.json);
    let export = |target: &PathBuf| to_csv(&input, &columns, out, target).map_err(|error| error.in_file(target));
    ended.and(args.csv.iter().filter(|_| tally.done() > 0).try_for_each(export))?;
    Ok(Exit::from(match tally {
        _ if tally.done() < tally.total && session.interrupt.is_cancelled() => Status::Interrupted,
        Tally { failed: 1.., .. } => Status::Failed,
        _ if tally.limit > 0 || tally.done() < tally.total => Status::Limit,
        Tally { blocked: 1.., .. } => Status::Blocked,
        _ => Status::Ok,
    }))
}

fn refuse_overwriting(args: &Args) -> Result<()> {
    let real = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let files = [&args.input, &args.script, &args.flags.schema, &args.out, &args.csv];
    let files: Vec<PathBuf> = files.into_iter().flatten().filter_map(real).collect();
    if let Some((_, file)) = files.iter().enumerate().find(|(at, file)| files[..*at].contains(file)) {
        return Err(
            Error::config("--out and --csv must each name a file that the batch does not otherwise use").in_file(file)
        );
    }
    match args.out.as_ref().filter(|out| out.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv"))) {
        Some(out) => Err(Error::config("--out is always JSON Lines")
            .in_file(out)
            .help("write --out results.jsonl --csv results.csv")),
        None => Ok(()),
    }
}

async fn prepare(args: &Args, session: &Session) -> Result<Work> {
    let engine = session.started().await?;
    let mut fields = args.flags.fields(session.flags.model(), engine).await?;
    fields.insert("timeout_seconds".into(), json!(args.timeout));
    let text = args.script.as_deref().map(disk::read_text).transpose()?;
    let script =
        args.script.as_deref().map(|file| engine.library().compile_file(file)).transpose()?.zip(text.as_deref());
    let mut work = Work::new(engine.clone(), args.prompt.as_deref(), script, fields)?;
    work.budgets.push(session.budget.clone());
    Ok(work)
}

async fn survey(args: &Args, work: Arc<Work>) -> Result<(Arc<Input>, Plan)> {
    let (file, glob, format, shard) = (args.input.clone(), args.glob.clone(), args.format, args.shard);
    let outputs: Vec<PathBuf> = args.out.iter().chain(&args.csv).cloned().collect();
    let read = move || {
        let with_content = matches!(&work.task, Task::Template(template) if template.fields().any(|name| name.eq_ignore_ascii_case("content")));
        let input = match glob {
            Some(glob) => Input::glob(&work.engine.config().paths.cwd, &glob, with_content, &outputs)?,
            None => Input::file(&file.unwrap_or_default(), format)?,
        };
        Plan::survey(&input, &work, shard).map(|plan| (Arc::new(input), plan))
    };
    tokio::task::spawn_blocking(read).await.map_err(Error::failed)?
}

fn dry_run(plan: &Plan, as_json: bool) -> Exit {
    if as_json {
        let first: Vec<_> = plan.preview.iter().map(|(id, prompt)| json!({ "id": id, "prompt": prompt })).collect();
        console::out(json!({ "total": plan.total, "first": first }));
    } else {
        plan.preview.iter().for_each(|(id, prompt)| console::out(format_args!("--- {id}\n{}", shorten(prompt, 2000))));
        console::out(format_args!("--- {}", counted(plan.total, "row")));
    }
    Exit::OK
}

//! `rhagent batch`: its flags, its progress and its summary.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use serde_json::json;

use super::args::Steering;
use super::console::{self, counted};
use super::{Exit, Session, progress};
use crate::agent::Budget;
use crate::batch::{Format, Input, Outcome, Plan, Results, Runner, Shard, Tally, Task, Work, Worktrees, to_csv};
use crate::config::disk;
use crate::types::text::{first_line, plain, shorten};
use crate::types::{Error, Event, EventKind, Result, Status};

/// Off a terminal, progress and retries are each mentioned at most this often.
const QUIET_TIME: Duration = Duration::from_secs(10);
const MOST_FAILURES_SHOWN: u64 = 10;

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
    /// At the end, also write the input's columns and the results to this CSV file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    steering: Steering,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit> {
    refuse_overwriting(&args)?;
    let (screen, mut work) = (Arc::new(Screen::new()), prepare(&args, session).await?);
    let (watcher, verbose) = (screen.clone(), session.flags.verbose);
    work.events = Arc::new(move |event| watcher.on_event(&event, verbose));
    let work = Arc::new(work);
    let (input, mut plan) =
        session.interrupt.run_until_cancelled(survey(&args, work.clone())).await.ok_or_else(Error::interrupted)??;
    plan.warnings.iter().for_each(|warning| console::note(format_args!("warning: {warning}")));
    if plan.unlisted > 0 {
        console::note(format_args!("warning: and {} like these", counted(plan.unlisted, "more row")));
    }
    let Some(out) = args.out.as_ref().filter(|_| !args.dry_run) else { return Ok(dry_run(&plan, session.flags.json)) };
    if !matches!(work.task, Task::Script { .. }) {
        work.options.resolve(&work.engine.runtime())?;
    }

    let mut results = Results::open(out)?;
    let mut tally = results.resume(&mut plan, &work.stamp, args.retry_failed)?;
    if plan.changed_files > 0 {
        console::note(format_args!(
            "note: {} changed since being done; to do one again, delete its line of the results",
            counted(plan.changed_files, "file")
        ));
    }
    let worktrees = if args.worktree {
        Some(Arc::new(Worktrees::new(work.engine.library().workspace.clone(), &results.path).await?))
    } else {
        None
    };
    if let Some(worktrees) = &worktrees
        && worktrees.leaves_out_changes().await?
    {
        console::note("note: each worktree starts from HEAD, without your uncommitted changes");
    }
    let (wind_down, abort, columns) = (session.interrupt.clone(), session.abort.clone(), plan.columns.clone());
    let runner = Runner { work: work.clone(), jobs: args.jobs as usize, worktrees, wind_down, abort };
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
    if tally.done() < tally.total && work.options.budget.as_ref().is_some_and(|budget| budget.is_spent()) {
        screen.note("The budget of --max-tokens is spent.");
    }
    screen.summarise(&tally, session.flags.json);
    ended?;
    if let Some(target) = &args.csv {
        to_csv(&input, &columns, out, target).map_err(|error| error.in_file(target))?;
    }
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
    let files: Vec<PathBuf> = [&args.input, &args.out, &args.csv].into_iter().flatten().filter_map(real).collect();
    if let Some((_, file)) = files.iter().enumerate().find(|(at, file)| files[..*at].contains(file)) {
        return Err(Error::config("the input, --out and --csv must be different files").in_file(file));
    }
    match args.out.as_ref().filter(|out| out.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv"))) {
        Some(out) => Err(Error::config("--out is always JSON Lines")
            .in_file(out)
            .help("write --out results.jsonl --csv results.csv")),
        None => Ok(()),
    }
}

async fn prepare(args: &Args, session: &Session) -> Result<Work> {
    let (engine, mut options) = (session.started().await?, args.steering.options(&session.flags)?);
    super::run::check_tool_names(engine, &options).await?;
    options.budget = options.max_tokens.take().map(|tokens| Arc::new(Budget::new(tokens)));
    let script = args
        .script
        .as_ref()
        .map(|file| Ok::<_, Error>((file.display().to_string(), disk::read_text(file)?)))
        .transpose()?;
    let script = script.as_ref().map(|(name, text)| (name.as_str(), text.as_str()));
    Work::new(engine.clone(), args.prompt.as_deref(), script, options)
}

async fn survey(args: &Args, work: Arc<Work>) -> Result<(Arc<Input>, Plan)> {
    let (file, glob, format, shard) = (args.input.clone(), args.glob.clone(), args.format, args.shard);
    let outputs: Vec<PathBuf> = args.out.iter().chain(&args.csv).cloned().collect();
    let read = move || {
        let with_content = matches!(&work.task, Task::Template(template) if template.fields().any(|name| name.eq_ignore_ascii_case("content")));
        let input = match glob {
            Some(glob) => Input::glob(&work.engine.runtime().config.paths.cwd, &glob, with_content, &outputs)?,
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

/// A progress bar on a terminal, and an occasional line elsewhere.
struct Screen {
    bar: ProgressBar,
    began: Instant,
    last_progress: Mutex<Instant>,
    last_trouble: Mutex<Option<Instant>>,
    failures_shown: Mutex<u64>,
}

impl Screen {
    fn new() -> Self {
        let began = Instant::now();
        Self {
            bar: ProgressBar::hidden(),
            began,
            last_progress: began.into(),
            last_trouble: None.into(),
            failures_shown: 0.into(),
        }
    }

    fn begin(&self, tally: &Tally) {
        if tally.earlier > 0 {
            console::note(format_args!("Resuming: {} of {} are done.", tally.earlier, counted(tally.total, "row")));
        }
        if std::io::stderr().is_terminal() {
            self.bar.set_style(
                ProgressStyle::with_template("{bar:24} {wide_msg}").unwrap_or_else(|_| ProgressStyle::default_bar()),
            );
            self.bar.set_length(tally.total);
            self.bar.set_draw_target(indicatif::ProgressDrawTarget::stderr());
            self.update(tally);
            self.bar.enable_steady_tick(Duration::from_millis(500));
        }
    }

    fn note(&self, line: &str) {
        self.bar.suspend(|| console::note(line));
    }

    fn on_event(&self, event: &Event, verbose: bool) {
        let is_trouble = matches!(event.kind, EventKind::Retry { .. } | EventKind::Notice { .. });
        if verbose {
            self.bar.suspend(|| progress::show(event, false));
        } else if is_trouble && self.last_trouble.lock().is_none_or(|last| last.elapsed() > QUIET_TIME) {
            *self.last_trouble.lock() = Some(Instant::now());
            self.bar.suspend(|| progress::show_trouble(event, false));
        }
    }

    fn on_outcome(&self, tally: &Tally, outcome: &Outcome) {
        let mut shown = self.failures_shown.lock();
        if outcome.status != Status::Ok && *shown < MOST_FAILURES_SHOWN {
            *shown += 1;
            let why = outcome
                .error
                .as_deref()
                .unwrap_or("a call needed approval; pass --yes, or add a rule under [permissions]");
            self.note(&format!(
                "row {} {}: {}",
                plain(&outcome.id),
                plain(&json!(outcome.status)),
                shorten(first_line(why), 200)
            ));
        }
        if !self.bar.is_hidden() {
            self.update(tally);
        } else if self.last_progress.lock().elapsed() > QUIET_TIME {
            *self.last_progress.lock() = Instant::now();
            console::note(self.standing(tally));
        }
    }

    fn update(&self, tally: &Tally) {
        self.bar.set_position(tally.done());
        self.bar.set_message(self.standing(tally));
    }

    fn standing(&self, tally: &Tally) -> String {
        let rate = (tally.done() - tally.earlier) as f64 / self.began.elapsed().as_secs_f64();
        let left = Duration::try_from_secs_f64(tally.total.saturating_sub(tally.done()) as f64 / rate);
        let left = left.map_or("?".into(), |left| format!("{:#}", HumanDuration(left)));
        let (done, total, tokens) = (tally.done(), tally.total, HumanCount(tally.usage.total()));
        format!("{done}/{total}, {rate:.1}/s, {left} left, {} failed, {tokens} tokens", done - tally.ok)
    }

    fn summarise(&self, tally: &Tally, as_json: bool) {
        self.bar.finish_and_clear();
        if as_json {
            console::out_json(tally);
        }
        let missing = tally.total.saturating_sub(tally.done());
        let others = [(tally.limit, "at a limit"), (tally.blocked, "blocked"), (missing, "not run")];
        let others: String =
            others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}")).collect();
        let (tokens, seconds) = (HumanCount(tally.usage.total()), self.began.elapsed().as_secs_f64());
        console::note(format_args!(
            "{}: {} ok, {} failed{others}. {tokens} tokens in {seconds:.1} s.",
            counted(tally.total, "row"),
            tally.ok,
            tally.failed
        ));
        if missing > 0 {
            console::note("Run the same command again to do the rest.");
        } else if tally.ok < tally.total {
            console::note("Add --retry-failed to run those rows again.");
        }
    }
}

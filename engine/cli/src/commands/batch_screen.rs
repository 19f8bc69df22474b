//! What a batch shows while it runs, and its summary.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use rhagent_core::text::{first_line, plain, shorten};
use rhagent_core::{Event, EventKind};
use rhagent_host::batch::{Outcome, Tally};
use serde_json::json;

use super::progress;
use super::script_screen::in_dollars;
use crate::console::{self, counted};

/// Off a terminal, progress and retries are each mentioned at most this often.
const QUIET_TIME: Duration = Duration::from_secs(10);
const MAX_FAILURES_SHOWN: u64 = 10;

/// A progress bar on a terminal, and an occasional line elsewhere.
pub struct Screen {
    bar: ProgressBar,
    began: Instant,
    last_progress: Mutex<Instant>,
    last_trouble: Mutex<Option<Instant>>,
    failures_shown: Mutex<u64>,
}

impl Screen {
    pub fn new() -> Self {
        let began = Instant::now();
        Self {
            bar: ProgressBar::hidden(),
            began,
            last_progress: began.into(),
            last_trouble: None.into(),
            failures_shown: 0.into(),
        }
    }

    pub fn begin(&self, tally: &Tally) {
        if tally.earlier > 0 {
            console::note(format_args!("Resuming: {} of {} done.", tally.earlier, counted(tally.total, "row")));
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

    pub fn note(&self, line: &str) {
        self.bar.suspend(|| console::note(line));
    }

    pub fn on_event(&self, event: &Event, verbose: bool) {
        let is_trouble = matches!(event.kind, EventKind::Retry { .. } | EventKind::Notice { .. });
        if verbose {
            self.bar.suspend(|| progress::show(event, false));
        } else if is_trouble && self.last_trouble.lock().is_none_or(|last| last.elapsed() > QUIET_TIME) {
            *self.last_trouble.lock() = Some(Instant::now());
            self.bar.suspend(|| progress::show_trouble(event, false));
        }
    }

    pub fn on_outcome(&self, tally: &Tally, outcome: &Outcome) {
        let mut shown = self.failures_shown.lock();
        if let Some(why) = outcome.error.as_deref().filter(|_| *shown < MAX_FAILURES_SHOWN) {
            *shown += 1;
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
        format!(
            "{done}/{total}, {rate:.1}/s, {left} left, {} failed, {tokens} tokens{}",
            done - tally.ok,
            in_dollars(tally.cost)
        )
    }

    pub fn summarise(&self, tally: &Tally, as_json: bool) {
        self.bar.finish_and_clear();
        if as_json {
            console::out_json(tally);
        }
        let missing = tally.total.saturating_sub(tally.done());
        let others = [(tally.limit, "at a limit"), (tally.blocked, "blocked"), (missing, "not run")];
        let others: String =
            others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}")).collect();
        let (tokens, seconds) = (HumanCount(tally.usage.total()), self.began.elapsed().as_secs_f64());
        let in_all = Some(in_dollars(tally.total_cost)).filter(|cost| tally.earlier > 0 && !cost.is_empty());
        let in_all = in_all.map(|cost| cost + " with the earlier rows").unwrap_or_default();
        console::note(format_args!(
            "{}: {} ok, {} failed{others}. {tokens} tokens{} in {seconds:.1} s{in_all}.",
            counted(tally.total, "row"),
            tally.ok,
            tally.failed,
            in_dollars(tally.cost)
        ));
        if missing > 0 {
            console::note("Run the same command again to do the rest.");
        } else if tally.ok < tally.total {
            console::note("Add --retry-failed to run those rows again.");
        }
    }
}

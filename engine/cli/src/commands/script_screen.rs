//! What a workflow shows while it runs, and its journal's summary.

use rhagent_host::journal::{Counts, JournalFile};
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use rhagent_core::{Budget, Event, EventKind, Status};
use serde_json::json;

use crate::console::{self, counted};

/// A line at the bottom of a terminal, from the first run on. Elsewhere it shows nothing.
pub struct Screen {
    bar: ProgressBar,
    spent: Budget,
    /// How many runs are running, have finished, and have failed.
    counts: Mutex<[u64; 3]>,
}

impl Screen {
    pub fn new(spent: Budget) -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {wide_msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self { bar: ProgressBar::hidden().with_style(style), spent, counts: Mutex::default() }
    }

    /// Prints above the line.
    pub fn above(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub fn on_event(&self, event: &Event) {
        let mut counts = self.counts.lock();
        let [running, finished, failed] = &mut *counts;
        match &event.kind {
            EventKind::Start { .. } if event.parent.is_none() => *running += 1,
            EventKind::Result(result) if event.parent.is_none() => {
                *running = running.saturating_sub(1);
                *if result.status == Status::Ok { &mut *finished } else { &mut *failed } += 1;
            }
            EventKind::Step { .. } => {}
            _ => return,
        }
        if self.bar.is_hidden() && !self.bar.is_finished() && std::io::stderr().is_terminal() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            self.bar.enable_steady_tick(Duration::from_millis(200));
        }
        self.bar
            .set_message(format!("{running} running, {finished} finished, {failed} failed · {}", amount(&self.spent)));
    }

    pub fn close(&self, journal: Option<&JournalFile>, as_json: bool) {
        self.bar.finish_and_clear();
        let Some(journal) = journal else { return };
        let Counts { reused, failed, paid } = journal.counts();
        if as_json {
            let part = |runs, it: &Budget| json!({ "runs": runs, "usage": it.usage(), "cost": it.cost() });
            console::out(
                json!({ "type": "journal", "reused": part(reused, &journal.reused), "paid": part(paid, &self.spent) }),
            );
        }
        let (saved, spent) = (amount(&journal.reused), amount(&self.spent));
        console::note(format_args!("Journal: {} reused ({saved}), {paid} paid for ({spent}).", counted(reused, "run")));
        if failed > 0 {
            let failures = counted(failed, "failure");
            console::note(format_args!(
                "{failures} stayed, since later work rests on that; --retry-failed tries again."
            ));
        }
    }
}

fn amount(spent: &Budget) -> String {
    format!("{} tokens{}", HumanCount(spent.usage().total()), in_dollars(spent.cost()))
}

/// A cost to put after a count of tokens. It is empty if the price is unknown or nothing.
pub fn in_dollars(cost: Option<f64>) -> String {
    cost.filter(|cost| *cost > 0.0)
        .map(|cost| format!(", ${cost:.*}", if cost < 0.1 { 4 } else { 2 }))
        .unwrap_or_default()
}

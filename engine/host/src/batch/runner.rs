//! The second pass: runs the rows that have no result yet, a bounded number at once.

use std::sync::Arc;

use rhagent_core::{Error, Result, Status};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::plan::key;
use super::{Input, Item, Outcome, Plan, Results, Setting, Tally, Work};

/// A batch stops once this many rows have found the provider unusable, with no success between them.
const MAX_REFUSALS: usize = 5;

pub struct Runner {
    pub work: Arc<Work>,
    pub jobs: usize,
    pub setting: Arc<Setting>,
    /// Start no more rows.
    pub wind_down: CancellationToken,
    /// Stop the running ones too.
    pub abort: CancellationToken,
}

impl Runner {
    /// A row that was cut off by the batch's own end, or by the provider, gets no result, so that the next run does it.
    pub async fn run(
        &self,
        input: Arc<Input>,
        plan: Plan,
        results: &mut Results,
        tally: &mut Tally,
        mut on_outcome: impl FnMut(&Tally, &Outcome),
    ) -> Result<()> {
        let (sender, mut waiting) = mpsc::channel(64);
        let reader = tokio::task::spawn_blocking(move || feed(&input, plan, &sender));
        let (mut running, mut refusals, mut last_refusal) = (JoinSet::new(), 0, None);
        let (mut fault, mut input_is_open) = (None, true);
        let abort = self.abort.child_token();
        let mut record = |outcome: Outcome, tally: &mut Tally| {
            results.append(&outcome)?;
            tally.count(outcome.status);
            tally.add_to_total(outcome.cost);
            on_outcome(tally, &outcome);
            Ok(())
        };
        loop {
            let is_stopping = fault.is_some() || self.wind_down.is_cancelled() || self.work.is_budget_spent();
            let may_start = input_is_open && !is_stopping && refusals < MAX_REFUSALS;
            tokio::select! {
                biased;
                Some(ended) = running.join_next() => {
                    let ended: Result<Outcome> = ended.map_err(Error::failed)?;
                    let Ok(outcome) = ended.map_err(|error| _ = fault.get_or_insert(error)) else { continue };
                    tally.spend(outcome.usage, outcome.cost);
                    let was_cut_off = (outcome.status == Status::Interrupted && abort.is_cancelled())
                        || (outcome.status == Status::Limit && self.work.is_budget_spent());
                    refusals = if outcome.status == Status::Ok { 0 } else { refusals + usize::from(outcome.fatal) };
                    if outcome.fatal {
                        last_refusal = outcome.error;
                    } else if !was_cut_off && let Err(error) = record(outcome, tally) {
                        fault.get_or_insert(error);
                        abort.cancel();
                    }
                }
                item = waiting.recv(), if may_start && running.len() < self.jobs => match item {
                    Some(item) => {
                        let (setting, work, cancel) = (self.setting.clone(), self.work.clone(), abort.child_token());
                        running.spawn(async move { setting.perform(&work, &item, cancel).await });
                    }
                    None => input_is_open = false,
                },
                else => break,
            }
        }
        if let Some(cause) = last_refusal {
            fault.get_or_insert(Error::failed(format!(
                "the batch stopped, since the provider does not serve it: {cause}"
            )));
        }
        drop(waiting);
        let read = reader.await.map_err(Error::failed)?;
        results.close()?;
        fault.map_or(if input_is_open { Ok(()) } else { read }, Err)
    }
}

fn feed(input: &Input, mut plan: Plan, sender: &mpsc::Sender<Item>) -> Result<()> {
    input.each_item(|_, item| {
        let is_due = plan
            .rows
            .get_mut(&key(&item.id))
            .is_some_and(|row| row.in_shard && !std::mem::replace(&mut row.taken, true));
        if is_due { sender.blocking_send(item).map_err(|_| Error::interrupted()) } else { Ok(()) }
    })
}

//! Runs a harness on all workers: the tests that reach each mutant, then the rest for the survivors.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::plain::SUSPICIOUS_STREAK;
use super::{Ledger, Queue, next};
use crate::judge::reach::{Audience, Reach};
use crate::judge::selective::{Selective, Step};
use crate::judge::{Baseline, Harness, Outcome, Ruling, RunError, Worker, vet};
use crate::mutant::{Event, Status, Verdict};
use crate::source::Span;
use crate::switch::Seat;

/// Survivors are confirmed one by one if that takes each worker no longer than this.
const SINGLY: Duration = Duration::from_secs(2);
/// Otherwise so many share a run of the whole suite.
const TOGETHER: usize = 16;

/// Records the mutants that no test reaches, and returns the others.
pub fn drop_unreached(
    ledger: &Ledger,
    reach: &Reach,
    seats: &BTreeMap<usize, Seat>,
    order: Vec<usize>,
) -> Result<Vec<usize>, RunError> {
    let (unreached, reached): (Vec<usize>, Vec<usize>) =
        order.into_iter().partition(|index| matches!(reach.audience(seats[index].probe), Audience::Nobody));
    for index in unreached {
        let is_whole_file = !ledger.loaded.borrow().contains_key(&ledger.mutants[index].file);
        let reason = if is_whole_file {
            "no test runs this code; the tests may not even load this file"
        } else {
            "no test runs this code"
        };
        ledger.record(index, Verdict { reached: Some(0), ..Verdict::because(Status::Uncovered, reason) }.into())?;
    }
    Ok(reached)
}

pub struct Round<'a, 'run> {
    pub ledger: &'a Ledger<'run>,
    pub reach: &'a Reach,
    pub baseline: &'a Baseline,
    pub seats: &'a BTreeMap<usize, Seat>,
    /// The code that a mutant takes up when it is on; two that share any cannot both be.
    pub extent: &'a dyn Fn(usize) -> Span,
}

impl Round<'_, '_> {
    /// Returns the mutants that only the plain loop can judge.
    pub async fn run<H: Harness>(
        &self,
        workers: &mut [Worker<'_>],
        harnesses: &mut [H],
        order: Vec<usize>,
    ) -> Result<Vec<usize>, RunError> {
        let (ledger, selective) = (self.ledger, Selective::new(self.reach, self.baseline));
        (ledger.observer)(Event::Judging);
        let queue = Queue::new(drop_unreached(ledger, self.reach, self.seats, order)?.into());
        let (unconfirmed, handed_back) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
        let settle = |worker: &mut Worker, index: usize, step: Step| -> Result<(), RunError> {
            match step {
                Step::Judged(ruling) => self.record(worker, index, ruling, &handed_back)?,
                Step::Unconfirmed => unconfirmed.borrow_mut().push(index),
                Step::HandBack => handed_back.borrow_mut().push(index),
            }
            Ok(())
        };

        let judge = async |(worker, harness): (&mut Worker, &mut H)| {
            while let Some(index) = next(ledger, &queue, worker) {
                let mutant = &ledger.mutants[index];
                let history = ledger
                    .journal
                    .borrow()
                    .history(mutant)
                    .map(|verdict| verdict.killed_by.clone())
                    .unwrap_or_default();
                let step =
                    selective.judge(worker, harness, (index, mutant), self.seats[&index].probe, &history).await?;
                if matches!(step, Step::Unconfirmed) {
                    worker.failure_streak = 0;
                }
                settle(worker, index, step)?;
                // Most of these cost a fraction of a control run.
                if worker.failure_streak >= SUSPICIOUS_STREAK * 4 {
                    selective.control(worker, harness).await?;
                }
            }
            Ok::<_, RunError>(())
        };
        try_join_all(workers.iter_mut().zip(harnesses.iter_mut()).map(judge)).await?;
        ledger.lap("tests");

        let waiting = unconfirmed.take();
        let is_affordable = self.reach.whole * waiting.len() as u32 <= SINGLY * workers.len() as u32;
        let groups =
            RefCell::new(vet::batches(ledger.mutants, &waiting, self.extent, if is_affordable { 1 } else { TOGETHER }));
        let confirm = async |(worker, harness): (&mut Worker, &mut H)| {
            loop {
                let Some(mut group) = groups.borrow_mut().pop() else { break };
                if let [index] = group[..] {
                    let step = selective.by_whole_suite(worker, harness, index).await?;
                    settle(worker, index, step)?;
                } else if let Outcome::Passed = harness.run(worker, &group, None, selective.patience(None)).await? {
                    group.into_iter().try_for_each(|index| {
                        settle(worker, index, Step::Judged(Verdict::new(Status::Survived).into()))
                    })?;
                } else {
                    groups.borrow_mut().extend([group.split_off(group.len() / 2), group]);
                }
            }
            if worker.failure_streak > 0 {
                selective.control(worker, harness).await?;
            }
            Ok::<_, RunError>(())
        };
        try_join_all(workers.iter_mut().zip(harnesses).map(confirm)).await?;
        ledger.lap("confirming survivors");
        Ok(handed_back.take())
    }

    fn record(
        &self,
        worker: &mut Worker,
        index: usize,
        mut ruling: Ruling,
        unproven: &RefCell<Vec<usize>>,
    ) -> Result<(), RunError> {
        let (probe, verdict) = (self.seats[&index].probe, &mut ruling.verdict);
        worker.failure_streak = if verdict.status == Status::Survived { 0 } else { worker.failure_streak + 1 };
        // With no probe, nothing shows that the tests load the file at all. The plain loop finds out.
        let file = &self.ledger.mutants[index].file;
        if verdict.status.is_detected() || probe.is_some() {
            self.ledger.loaded.borrow_mut().insert(file.clone(), true);
        } else if self.ledger.loaded.borrow().get(file) != Some(&true) {
            unproven.borrow_mut().push(index);
            return Ok(());
        }
        verdict.reached_by = self.reach.names(probe);
        verdict.reached = Some(verdict.reached_by.len()).filter(|&count| count > 0);
        ruling.log = worker.sandbox.unmirrored(&ruling.log);
        Ok(self.ledger.record(index, ruling)?)
    }
}

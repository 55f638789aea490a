//! Runs a harness on all workers: the tests that reach each mutant, then the rest for the survivors.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::plain::FAILURES_PER_CONTROL;
use super::{Ledger, Queue, grid, next, share};
use crate::judge::reach::{Audience, Reach};
use crate::judge::selective::{Case, Selective, Step};
use crate::judge::{Baseline, Harness, Outcome, RunError, Worker, vet};
use crate::mutant::{Event, Status, Verdict};
use crate::source::Span;
use crate::switch::Seat;

/// Survivors are confirmed one by one unless groups would save each worker this much.
const LEAST_SAVING: Duration = Duration::from_secs(1);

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
    ledger: &'a Ledger<'run>,
    reach: &'a Reach,
    baseline: &'a Baseline,
    seats: &'a BTreeMap<usize, Seat>,
    extent: &'a dyn Fn(usize) -> Span,
    handed_back: RefCell<Vec<usize>>,
    /// Survivors, by their file, which is not known to be loaded.
    unproven: RefCell<BTreeMap<Arc<str>, Vec<usize>>>,
}

impl<'a, 'run> Round<'a, 'run> {
    /// `extent` gives the code that a mutant takes up when it is on; two that share any cannot both be.
    pub fn new(
        ledger: &'a Ledger<'run>,
        reach: &'a Reach,
        baseline: &'a Baseline,
        seats: &'a BTreeMap<usize, Seat>,
        extent: &'a dyn Fn(usize) -> Span,
    ) -> Self {
        Self { ledger, reach, baseline, seats, extent, handed_back: RefCell::default(), unproven: RefCell::default() }
    }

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
        let unconfirmed = RefCell::new(Vec::new());
        let control = async |(worker, harness): (&mut Worker, &mut H)| {
            ledger.control(worker, async |worker| selective.control(worker, harness).await).await
        };
        let judge = async |(worker, harness): (&mut Worker, &mut H)| {
            while let Some(index) = next(ledger, &queue) {
                let mutant = &ledger.mutants[index];
                let history = ledger.journal.borrow().history(mutant).map(|verdict| verdict.killed_by.clone());
                let case =
                    Case { index, mutant, probe: self.seats[&index].probe, history: &history.unwrap_or_default() };
                match selective.judge(worker, harness, &case).await? {
                    Step::Unconfirmed => unconfirmed.borrow_mut().push(index),
                    step => self.settle(worker, index, step)?,
                }
                // Most of these cost a fraction of a control run.
                if ledger.is_control_due(worker, FAILURES_PER_CONTROL * 4) {
                    control((worker, harness)).await?;
                }
            }
            Ok::<_, RunError>(())
        };
        try_join_all(workers.iter_mut().zip(harnesses.iter_mut()).map(judge)).await?;
        ledger.lap("tests");

        self.confirm(&selective, workers, harnesses, unconfirmed.take()).await?;
        try_join_all(workers.iter_mut().zip(harnesses.iter_mut()).map(control)).await?;
        self.prove_loaded(&mut workers[0], &mut harnesses[0]).await?;
        ledger.lap("confirming survivors");
        Ok(self.handed_back.take())
    }

    /// A survivor must pass the whole suite alone, or twice in different company.
    async fn confirm<H: Harness>(
        &self,
        selective: &Selective<'_>,
        workers: &mut [Worker<'_>],
        harnesses: &mut [H],
        mut survivors: Vec<usize>,
    ) -> Result<(), RunError> {
        let mutants = self.ledger.mutants;
        survivors.sort_by_key(|&index| (&mutants[index].file, mutants[index].start_byte));
        let groups = VecDeque::from(grid::groups(&survivors, |group| vet::batches(mutants, group, self.extent)));
        // Some groups will fail, and be split.
        let saved = self.reach.whole * survivors.len().saturating_sub(groups.len() * 5 / 4) as u32;
        let is_worth_it = saved > LEAST_SAVING * workers.len() as u32;
        let groups =
            RefCell::new(if is_worth_it { groups } else { survivors.iter().map(|&index| vec![index]).collect() });
        let passes_needed: RefCell<HashMap<usize, u8>> =
            RefCell::new(survivors.iter().map(|&index| (index, 2)).collect());
        let confirm = async |(worker, harness): &mut (&mut Worker, &mut H), mut group: Vec<usize>| {
            group.retain(|index| passes_needed.borrow()[index] > 0);
            if let [index] = group[..] {
                passes_needed.borrow_mut().insert(index, 0);
                let step = selective.by_whole_suite(worker, *harness, index).await?;
                return self.settle(worker, index, step);
            }
            if group.is_empty() {
                return Ok(());
            }
            if !matches!(harness.run(worker, &group, None, selective.patience(None)).await?, Outcome::Passed) {
                // Neighbours are the likeliest to clash.
                groups.borrow_mut().extend([0, 1].map(|half| group.iter().copied().skip(half).step_by(2).collect()));
                return Ok(());
            }
            for index in group {
                let needed = passes_needed.borrow()[&index];
                passes_needed.borrow_mut().insert(index, needed.saturating_sub(1));
                if needed == 1 {
                    self.settle(worker, index, Step::Judged(Verdict::new(Status::Survived).into()))?;
                }
            }
            Ok(())
        };
        share(workers.iter_mut().zip(harnesses), &groups, confirm).await
    }

    /// With no probe and no kill, nothing shows that the tests load a survivor's file at all.
    async fn prove_loaded(&self, worker: &mut Worker<'_>, harness: &mut impl Harness) -> Result<(), RunError> {
        for (file, survivors) in self.unproven.take() {
            let is_known = self.ledger.loaded.borrow().get(&file) == Some(&true);
            if !is_known && !harness.loads(worker, &self.ledger.plan.targets[&file]).await? {
                self.handed_back.borrow_mut().extend(survivors);
                continue;
            }
            self.ledger.loaded.borrow_mut().insert(file, true);
            for index in survivors {
                self.settle(worker, index, Step::Judged(Verdict::new(Status::Survived).into()))?;
            }
        }
        Ok(())
    }

    fn settle(&self, worker: &mut Worker, index: usize, step: Step) -> Result<(), RunError> {
        let Step::Judged(mut ruling) = step else {
            self.handed_back.borrow_mut().push(index);
            return Ok(());
        };
        let (probe, verdict) = (self.seats[&index].probe, &mut ruling.verdict);
        let file = &self.ledger.mutants[index].file;
        if verdict.status.is_detected() || probe.is_some() {
            self.ledger.loaded.borrow_mut().insert(file.clone(), true);
        } else if self.ledger.loaded.borrow().get(file) != Some(&true) {
            self.unproven.borrow_mut().entry(file.clone()).or_default().push(index);
            return Ok(());
        }
        verdict.reached_by = self.reach.names(probe);
        verdict.reached = Some(verdict.reached_by.len()).filter(|&count| count > 0);
        ruling.log = worker.sandbox.unmirrored(&ruling.log);
        Ok(self.ledger.record_from(Some(worker.number), index, ruling)?)
    }
}

//! Joins the engine to the ledger and to the workers.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::Notify;

use super::baseline::{self, Baseline};
use super::{Executor, Focus, Ledger, RunError, TRIES, Worker, focus};
use crate::engine::{
    Assignment, Broken, Engine, MutantId, Next, Outcome, Report, Run, Settings, Stage, Task, WorkerId, blamed_tests,
};
use crate::mutant::{Event, Method, Status, Verdict};
use crate::source::SystemError;

/// What a task's time is put down to.
fn activity(task: &Task, outcome: &Outcome) -> &'static str {
    match (task, outcome) {
        (Task::Run(Run { mutant: None, .. }) | Task::Advance(_) | Task::Finish, _) => "(unmutated runs)",
        (_, Outcome::TimedOut(_) | Outcome::Overworked(_)) => "(timeouts)",
        (Task::Run(Run { only: None, .. }), Outcome::Passed) => "(survivors)",
        _ => "(kills and searches)",
    }
}

/// Drives the engine for one suite. It has executors perform the engine's tasks, and passes the verdicts to the ledger.
pub struct Judge<'a> {
    pub ledger: &'a Ledger<'a>,
    pub baseline: Rc<Baseline>,
    /// The mutants of this run, in the order in which to judge them.
    pub order: &'a [usize],
    /// What a round of `--watch` is about, unless it is the first.
    pub focus: Option<&'a Focus>,
    /// The mutants that keep an earlier round's verdict.
    skipped: RefCell<HashSet<usize>>,
    pub engine: RefCell<Engine<'a>>,
}

impl<'a> Judge<'a> {
    pub fn new(
        ledger: &'a Ledger<'a>,
        baseline: Rc<Baseline>,
        order: &'a [usize],
        focus: Option<&'a Focus>,
        workers: usize,
    ) -> Self {
        let settings = Settings {
            workers,
            budget: ledger.deadline.map(|deadline| deadline.saturating_duration_since(ledger.started)),
            has_outside_access: baseline.has_outside_access,
            wants_all_killers: ledger.plan.matrix,
        };
        let mut engine = Engine::new(ledger.mutants, settings);
        for test in &baseline.flaky_tests {
            engine.mark_flaky(test.clone());
        }
        Self { ledger, baseline, order, focus, skipped: RefCell::default(), engine: RefCell::new(engine) }
    }

    /// Runs one stage: each worker does the engine's tasks with its executor until there are no more.
    pub(super) async fn run_stage(
        &self,
        stage: Stage,
        assignments: Vec<Assignment>,
        workers: &mut [Worker<'_>],
        executors: &mut [impl Executor],
    ) -> Result<(), RunError> {
        let assignments = focus::narrow(self, &stage, assignments, workers, executors).await?;
        let (ledger, progress) = (self.ledger, Notify::new());
        tracing::debug!(method = ?stage.method, mutants = assignments.len(), tests = stage.tests.len(), ?stage.startup, ?stage.whole, "a stage begins");
        (ledger.observer)(Event::Judging);
        let costs: HashMap<Arc<str>, Duration> =
            stage.tests.iter().map(|test| (test.name.clone(), test.cost)).collect();
        let (judged, count) =
            (Vec::from_iter(assignments.iter().map(|assignment| assignment.mutant)), workers.len() as u32);
        self.engine.borrow_mut().begin(stage, assignments, ledger.started.elapsed());
        let work = async |(worker, executor): (&mut Worker, &mut _)| {
            let id = WorkerId(worker.number - 1);
            loop {
                let next = self.engine.borrow_mut().next(id, ledger.started.elapsed());
                match next {
                    Next::Task(task) => {
                        let began = ledger.started.elapsed();
                        let outcome = Executor::perform(executor, worker, &task).await?;
                        let now = ledger.started.elapsed();
                        ledger.log_task(worker.number, &task, &outcome, now - began);
                        ledger.timings.add(activity(&task, &outcome), (now - began) / count);
                        let finished = self.engine.borrow_mut().finish(id, outcome, now);
                        finished.map_err(|Broken(output)| baseline::control_run_error(&output))?;
                        self.store_updates()?;
                        progress.notify_waiters();
                    }
                    Next::Wait => progress.notified().await,
                    Next::Done => return Ok::<_, RunError>(()),
                }
            }
        };
        try_join_all(workers.iter_mut().zip(executors).map(work)).await?;
        self.store_updates()?;
        // No method can take less than one run of each killing test.
        let verdicts = ledger.verdicts.borrow();
        let killers =
            judged.iter().map(|mutant| &verdicts[mutant.0]).filter(|verdict| verdict.status == Status::Killed);
        let cost = |verdict: &Verdict| verdict.killed_by.first().and_then(|name| costs.get(name)).copied();
        ledger.timings.add("(the killing tests alone)", killers.filter_map(cost).sum::<Duration>() / count);
        Ok(())
    }

    pub fn store_updates(&self) -> Result<(), SystemError> {
        let mut engine = self.engine.borrow_mut();
        self.ledger.flaky_tests.replace(engine.flaky_tests());
        engine.take_updates().into_iter().try_for_each(|update| self.ledger.apply(update))
    }

    /// The mutants that have no verdict yet, in order.
    pub fn pending(&self) -> Vec<usize> {
        self.order.iter().copied().filter(|&index| self.is_pending(index)).collect()
    }

    pub fn is_pending(&self, index: usize) -> bool {
        self.engine.borrow().is_pending(MutantId(index)) && !self.skipped.borrow().contains(&index)
    }

    pub fn skip(&self, index: usize) {
        self.skipped.borrow_mut().insert(index);
    }

    pub fn propose(&self, index: usize, method: Method, report: Report) -> Result<(), SystemError> {
        self.engine.borrow_mut().propose(MutantId(index), method, report);
        self.store_updates()
    }

    pub fn decline(&self, mutants: impl IntoIterator<Item = usize>, reason: &'static str) {
        for index in mutants {
            tracing::debug!(mutant = %self.ledger.mutants[index].id, reason, "declined");
            self.engine.borrow_mut().decline(MutantId(index), reason);
        }
    }

    /// Makes an unmutated run that prepares a stage. If it fails and then passes, the failed tests are flaky.
    pub async fn retry_unmutated<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Result<Result<T, Report>, RunError>,
    ) -> Result<Option<T>, RunError> {
        let mut failed: Vec<Arc<str>> = Vec::new();
        for _ in 0..TRIES {
            match attempt().await? {
                Ok(value) => {
                    for test in failed {
                        self.engine.borrow_mut().mark_flaky(test);
                    }
                    return Ok(Some(value));
                }
                Err(report) => {
                    tracing::debug!(output = report.log, "the unmutated, instrumented code fails");
                    if report.verdict.status != Status::Killed {
                        break;
                    }
                    failed.extend(blamed_tests(&report.verdict));
                }
            }
        }
        Ok(None)
    }
}

//! Takes one suite from its baseline to its last verdict, on all workers at once.
//!
//! The workers are futures on one thread: they only wait for processes, so they need no more.

mod baseline;
mod equivalence;
mod grid;
mod ledger;
mod plain;
mod selective;
mod switched;
mod warm;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use rayon::prelude::*;

pub use ledger::{Ledger, Observer, Timings};

use crate::discover::Subject;
use crate::judge::{Baseline, RunError, Worker};
use crate::mutant::{Status, Tally, Verdict};
use crate::process::Interrupt;
use crate::switch::{Schema, Switching};

/// A shortcut begins with about so many runs of the tests, which matters if one takes this long.
const SHORTCUT_RUNS: u32 = 3;
const SLOW_SUITE: Duration = Duration::from_millis(1500);

/// Positions in the ledger, in the order in which to judge them.
type Queue = RefCell<VecDeque<usize>>;

/// Judges the mutants at `order`. Those that an interrupt or the budget leaves stay pending.
/// The `resumed` verdicts, from an unfinished run, count once the baseline has passed again.
pub fn run(
    ledger: &Ledger,
    order: Vec<usize>,
    resumed: Vec<(usize, Verdict)>,
    interrupt: &Interrupt,
) -> Result<(), RunError> {
    let plan = ledger.plan;
    ledger.phase("copying the project");
    let open = |index| Worker::open_sandbox(plan, index + 1);
    let sandboxes: Vec<_> =
        (0..plan.suite.jobs.min(order.len().max(1))).into_par_iter().map(open).collect::<Result<_, _>>()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime =
        runtime.map_err(|cause| crate::source::SystemError { action: "start the scheduler".into(), cause })?;
    let outcome = runtime.block_on(async {
        let mut workers: Vec<Worker> = (1..)
            .zip(sandboxes)
            .map(|(number, sandbox)| Worker::new(plan, number, sandbox))
            .collect::<Result<_, _>>()?;
        ledger.lap("copying");
        let outcome = interrupt.guard(judge_all(ledger, &mut workers, order, resumed)).await;
        ledger
            .timings
            .add("(timeouts)", workers.iter().map(|worker| worker.hung_time).sum::<Duration>() / workers.len() as u32);
        // Whatever broke the run may have spoilt a build too.
        let is_suspect = matches!(outcome, Some(Err(_))) && !ledger.provisional.borrow().is_empty();
        join_all(workers.into_iter().map(|worker| worker.close(is_suspect))).await;
        outcome.unwrap_or(Ok(()))
    });
    ledger.drop_provisional();
    let outcome = match plan.blueprint.changed_part() {
        Some(part) if interrupt.exit_code().is_some() => {
            ledger.note(&format!("{} changed during the run, so its verdicts are dropped", part.display()));
            ledger.drop_all();
            return Ok(ledger.journal.borrow_mut().retract()?);
        }
        Some(part) => Err(RunError::NeedsCopies(format!(
            "{} is too large to have been copied, and changed during the run",
            part.display()
        ))),
        None => outcome,
    };
    if outcome.is_err() {
        ledger.journal.borrow_mut().retract()?;
    }
    outcome
}

async fn judge_all(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    order: Vec<usize>,
    resumed: Vec<(usize, Verdict)>,
) -> Result<(), RunError> {
    ledger.phase("building and testing the unmutated code");
    let (baseline, count) = match (baseline::run(ledger, workers).await, ledger.plan.blueprint.watched.first()) {
        // An overlay cannot rename a folder that it has not copied, for one.
        (Err(RunError::Untrusted { .. }), Some((part, _))) => {
            return Err(RunError::NeedsCopies(format!("the commands fail where {} is not copied", part.display())));
        }
        (outcome, _) => outcome?,
    };
    for (index, verdict) in resumed {
        ledger
            .loaded
            .borrow_mut()
            .extend(verdict.status.is_detected().then(|| (ledger.mutants[index].file.clone(), true)));
        ledger.announce(index, verdict);
    }
    let workers = &mut workers[..count];
    ledger.lap("the baseline");
    if !ledger.plan.plain {
        shortcuts(ledger, workers, &baseline, &order).await?;
    }
    let rest = order.iter().copied().filter(|&index| ledger.status(index) == Status::Pending).collect();
    plain::run(ledger, workers, &baseline, rest).await?;
    plain::require_loaded(ledger, &mut workers[0], &baseline).await?;
    let tested: Tally = order.iter().map(|&index| ledger.status(index)).collect();
    let (timeouts, others) =
        (tested.count(Status::Timeout), tested.count(Status::Killed) + tested.count(Status::Survived));
    if timeouts >= 8 && timeouts >= 9 * others {
        let problem = format!(
            "{timeouts} of {} mutants ran out of time, which points to a `timeout` that is too short or a machine that is too busy",
            timeouts + others
        );
        return Err(RunError::untrusted(problem, ""));
    }
    if ledger.plan.proves_equivalence {
        equivalence::run(ledger, workers, &order).await?;
    }
    Ok(())
}

/// Mutants that a shortcut leaves to the plain loop, counted by the reason.
#[derive(Default)]
struct Leftovers(BTreeMap<&'static str, usize>);

impl Leftovers {
    fn add(&mut self, reason: &'static str, mutants: impl IntoIterator<Item = usize>) {
        mutants.into_iter().for_each(|_| *self.0.entry(reason).or_default() += 1);
    }
}

/// Judges what can be judged more quickly than by the plain loop, a language at a time.
async fn shortcuts(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    baseline: &Baseline,
    order: &[usize],
) -> Result<(), RunError> {
    let (plan, mut left) = (ledger.plan, Leftovers::default());
    for language in &plan.languages {
        let is_ours = |subject: &&Subject| Arc::ptr_eq(&subject.language, language);
        let ours: Vec<usize> = order
            .iter()
            .copied()
            .filter(|&index| is_ours(&&plan.targets[&ledger.mutants[index].file].subject))
            .collect();
        let turns = ours.len().div_ceil(workers.len()) as u32;
        let build = if plan.suite.build.is_some() {
            workers[0].sandbox.memory.longest_build.min(baseline.time)
        } else {
            Duration::ZERO
        };
        let is_plain_quicker =
            baseline.time > SLOW_SUITE && (build + baseline.time) * turns <= build + baseline.time * SHORTCUT_RUNS;
        if ours.is_empty() || is_plain_quicker && !plan.matrix || ledger.is_out_of_time() {
            continue;
        }
        let Some(switching) = Switching::of(language) else { continue };
        let subjects: Vec<&Subject> = plan.targets.values().map(|target| &target.subject).filter(is_ours).collect();
        let schema = Schema::new(&switching, &subjects, ledger.mutants, &ours, |mutant| {
            !plan.foreign_rules.contains(&mutant.rule)
        })?;
        if switching.has_arms() {
            switched::run(ledger, workers, baseline, schema, &ours, &mut left).await?;
        } else {
            warm::run(ledger, workers, baseline, schema, &ours, &mut left).await?;
        }
        workers.iter_mut().try_for_each(Worker::restore)?;
    }
    ledger.leftovers.borrow_mut().extend(left.0.into_iter().map(|(reason, count)| (reason.to_owned(), count)));
    Ok(())
}

/// Runs one task in each worker, until all are done or one fails.
async fn in_each<'w, 'p, T>(
    workers: &'w mut [Worker<'p>],
    task: impl AsyncFn(&'w mut Worker<'p>) -> Result<T, RunError>,
) -> Result<Vec<T>, RunError> {
    try_join_all(workers.iter_mut().map(|worker| task(worker))).await
}

/// Hands each item of a list to whichever agent is free. A task may add to the list.
async fn share<A, T>(
    agents: impl IntoIterator<Item = A>,
    list: &RefCell<VecDeque<T>>,
    task: impl AsyncFn(&mut A, T) -> Result<(), RunError>,
) -> Result<(), RunError> {
    let next = || list.borrow_mut().pop_front();
    let work = async |mut agent: A| {
        while let Some(item) = next() {
            task(&mut agent, item).await?;
        }
        Ok(())
    };
    try_join_all(agents.into_iter().map(work)).await.map(drop)
}

/// The next mutant for a worker, unless the budget is spent.
fn next(ledger: &Ledger, queue: &Queue) -> Option<usize> {
    queue.borrow_mut().pop_front().filter(|_| !ledger.is_out_of_time())
}

//! Takes one suite from its baseline to its last verdict, on all workers at once.
//!
//! The workers are futures on one thread: they only wait for processes, so they need no more.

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
use tokio::sync::Semaphore;

pub use ledger::{Ledger, Observer, Timings};

use crate::config::cores;
use crate::discover::Subject;
use crate::judge::{Baseline, RunError, Worker};
use crate::mutant::{Status, Tally};
use crate::process::Interrupt;
use crate::switch::{Schema, Switching};

/// Quick tests may miss each other by chance, so they are run side by side this often.
const QUICK_BASELINE: (Duration, usize) = (Duration::from_millis(50), 3);

/// A shortcut begins with about so many runs of the tests, which matters if one takes this long.
const SHORTCUT_RUNS: u32 = 3;
const SLOW_SUITE: Duration = Duration::from_millis(1500);

/// Positions in the ledger, in the order in which to judge them.
type Queue = RefCell<VecDeque<usize>>;

/// Judges the mutants at `order`. Those that an interrupt or the budget leaves stay pending.
pub fn run(ledger: &Ledger, order: Vec<usize>, interrupt: &Interrupt) -> Result<(), RunError> {
    let plan = ledger.plan;
    ledger.phase("copying the project");
    let open = |index| Worker::open_sandbox(plan, index + 1);
    let sandboxes: Vec<_> =
        (0..plan.suite.jobs.min(order.len())).into_par_iter().map(open).collect::<Result<_, _>>()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime =
        runtime.map_err(|cause| crate::source::SystemError { action: "start the scheduler".into(), cause })?;
    let outcome = runtime.block_on(async {
        let mut workers: Vec<Worker> = (1..)
            .zip(sandboxes)
            .map(|(number, sandbox)| Worker::new(plan, number, sandbox))
            .collect::<Result<_, _>>()?;
        ledger.lap("copying");
        let outcome = interrupt.guard(judge_all(ledger, &mut workers, order)).await;
        ledger
            .timings
            .add("(timeouts)", workers.iter().map(|worker| worker.hung_time).sum::<Duration>() / workers.len() as u32);
        join_all(workers.into_iter().map(Worker::close)).await;
        outcome.unwrap_or(Ok(()))
    });
    if outcome.is_err() {
        ledger.journal.borrow_mut().retract()?;
    }
    outcome
}

async fn judge_all(ledger: &Ledger<'_>, workers: &mut [Worker<'_>], order: Vec<usize>) -> Result<(), RunError> {
    ledger.phase("building and testing the unmutated code");
    let (baseline, count) = baseline(ledger, workers).await?;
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

/// Tests the unmutated code in all workers at once. Returns how many of them can be used.
async fn baseline(ledger: &Ledger<'_>, workers: &mut [Worker<'_>]) -> Result<(Baseline, usize), RunError> {
    let error = match side_by_side(workers).await {
        Err(error @ RunError::Untrusted { .. }) if workers.len() > 1 => error,
        other => return other.map(|baseline| (baseline, workers.len())),
    };
    let alone = side_by_side(&mut workers[..1]).await?;
    let RunError::Untrusted { problem, .. } = error else { unreachable!("matched above") };
    ledger.note(&format!(
        "going on with one worker: the tests pass alone but fail side by side ({problem}). \
         They may share a port, a database or a fixed path; MUTATE_WORKER can give each its own."
    ));
    Ok((alone, 1))
}

async fn side_by_side(workers: &mut [Worker<'_>]) -> Result<Baseline, RunError> {
    // A first build may use every core by itself.
    let builds = Semaphore::new((cores() / 4).max(2));
    let build = async |worker: &mut Worker| {
        let _turn = builds.acquire().await;
        worker.build_unmutated().await
    };
    // Every command is awaited, failed or not, so that each worker is idle afterwards.
    join_all(workers.iter_mut().map(build)).await.into_iter().collect::<Result<(), _>>()?;
    let mut rounds = Vec::new();
    loop {
        let measured: Vec<Baseline> =
            join_all(workers.iter_mut().map(Baseline::measure)).await.into_iter().collect::<Result<_, _>>()?;
        let is_quick = measured.iter().all(|baseline| baseline.time < QUICK_BASELINE.0);
        rounds.push(measured);
        if workers.len() == 1 || !is_quick || rounds.len() == QUICK_BASELINE.1 {
            workers.iter().try_for_each(|worker| worker.sandbox.save())?;
            return Ok(rounds.into_iter().flatten().reduce(Baseline::widened).expect("at least one worker"));
        }
    }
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
fn next(ledger: &Ledger, queue: &Queue, worker: &Worker) -> Option<usize> {
    if worker.sandbox.has_drifted && ledger.fingerprint.take().is_some() {
        ledger.note("the project changed during the run, so the verdicts from here on will not be reused");
    }
    queue.borrow_mut().pop_front().filter(|_| !ledger.is_out_of_time())
}

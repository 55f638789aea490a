//! Takes one suite from its baseline to its last verdict. The engine decides what to run, and executors run it.
//!
//! The workers are futures on one thread: they only wait for processes, so they need no more.

mod baseline;
mod build;
mod coverage;
mod diagnosis;
mod equivalence;
mod explain;
mod fault;
mod focus;
mod fork;
mod instrument;
mod judge;
mod ledger;
mod linking;
mod plain;
mod plan;
mod standalone;
mod standby;
mod start;
mod switched;
mod uncompiled;
mod viability;
mod warnings;
mod worker;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all, try_join_all};
use rayon::prelude::*;

use baseline::Baseline;
pub use focus::Focus;
use judge::Judge;
pub use ledger::{Ledger, Observer};
use plan::write_script;
pub use plan::{Plan, RunError, Target, names_worker};
pub use standalone::StandaloneSandbox;
pub use standby::{Retest, Rounds};
use worker::Worker;

use crate::discover::Subject;
use crate::engine::{MutantId, Outcome, Task};
use crate::instrument::{Instrumenter, Schema};
use crate::mutant::{Mutant, Status, Tally, Verdict};
use crate::process::{Interrupt, scheduler};

/// Instrumenting begins with about this many runs of the tests, which matters if one takes this long.
const PREPARATION_RUNS: u32 = 3;
const SLOW_SUITE: Duration = Duration::from_millis(1500);
/// An unmutated run that prepares a stage is tried this often, since a flaky test may fail it.
const TRIES: usize = 3;

/// A way to put a mutant in place, paired with a way to start tests. Each worker has one for the stage at hand.
trait Executor {
    /// An executor that cannot do a task exactly answers [`Outcome::Declined`], and the mutant goes to the next.
    async fn perform(&mut self, worker: &mut Worker<'_>, task: &Task) -> Result<Outcome, RunError>;
}

/// What a suite's run is to do.
pub struct Work<'a> {
    /// The mutants to judge, in this order.
    pub order: Vec<usize>,
    /// Verdicts from an unfinished run, which count once the baseline has passed again.
    pub resumed: Vec<(usize, Verdict)>,
    /// Under `--watch`, these are what the round is about, and who takes its verdicts.
    pub focus: Option<&'a Focus>,
    pub rounds: Option<&'a dyn Rounds>,
}

/// Judges a suite's mutants. Those that an interrupt or the budget leaves stay pending.
pub fn run(ledger: &Ledger, work: Work, interrupt: &Interrupt) -> Result<(), RunError> {
    let plan = ledger.plan;
    ledger.phase("copying the project");
    let open = |index| Worker::open_sandbox(plan, index + 1);
    // The workers of a watcher stay for later rounds, which may have more to do.
    let count = if work.rounds.is_some() { ledger.mutants.len() } else { work.order.len() }.clamp(1, plan.suite.jobs);
    let sandboxes: Vec<_> = (0..count).into_par_iter().map(open).collect::<Result<_, _>>()?;
    let quick =
        LazyLock::new(|| Vec::from_iter(plan.languages.iter().filter(|_| !plan.plain).filter_map(Instrumenter::of)));
    let run = async {
        let mut workers: Vec<Worker> = (1..)
            .zip(sandboxes)
            .map(|(number, sandbox)| Worker::new(plan, number, sandbox))
            .collect::<Result<_, _>>()?;
        ledger.lap("copying");
        let rounds = work.rounds;
        workers[0].replaceable = rounds.map(Rounds::test_files).unwrap_or_default();
        let judging = async {
            tokio::select! {
                outcome = judge_all(ledger, &mut workers, &quick, work) => outcome,
                Some(()) = OptionFuture::from(rounds.map(Rounds::overtaken)) => Err(RunError::Overtaken),
            }
        };
        let outcome = interrupt.guard(judging).await.transpose();
        // Whatever broke the run may have spoilt a build too, or the user's own build may have been at fault.
        let is_suspect = matches!(&outcome, Err(error) if !matches!(error, RunError::Overtaken))
            && (ledger.has_had_failures() || workers[0].sandbox.is_seeded);
        let mut outcome = keep_or_retract(ledger, outcome, interrupt);
        if let (Ok(Some((baseline, count))), Some(rounds)) = (&outcome, rounds) {
            match rounds.publish(ledger) {
                Ok(mutants) => {
                    let standby = standby::stand_by(ledger, &mut workers[..*count], baseline, &quick, mutants, rounds);
                    let outcome = interrupt.guard(standby).await;
                    tracing::debug!(?outcome, "the standby has ended");
                }
                Err(error) => outcome = Err(error),
            }
        }
        join_all(workers.into_iter().map(|worker| worker.close(is_suspect))).await;
        outcome.map(drop)
    };
    // The instrumenters' queries are compiled while the unmutated code is built and tested.
    std::thread::scope(|threads| {
        threads.spawn(|| LazyLock::force(&quick));
        scheduler()?.block_on(run)
    })
}

/// Takes the stored verdicts back if the run has failed, or if a part that was not copied has changed during it.
fn keep_or_retract<T>(
    ledger: &Ledger,
    outcome: Result<Option<T>, RunError>,
    interrupt: &Interrupt,
) -> Result<Option<T>, RunError> {
    let outcome = match ledger.plan.blueprint.changed_part() {
        Some(part) if interrupt.exit_code().is_some() => {
            ledger.note(&format!("{} changed during the run, so its verdicts are dropped", part.display()));
            ledger.drop_all();
            ledger.journal.borrow_mut().retract()?;
            return Ok(None);
        }
        Some(_) if matches!(outcome, Err(RunError::Overtaken)) => outcome,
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

/// The stages in their order: the baseline, the quick executors of each language, and the plain loop for the rest.
/// Returns the baseline, and how many of the workers it allows.
async fn judge_all<'a>(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    quick: &impl Deref<Target = Vec<Instrumenter<'a>>>,
    Work { mut order, resumed, focus, .. }: Work<'_>,
) -> Result<(Rc<Baseline>, usize), RunError> {
    let plan = ledger.plan;
    ledger.phase("building and testing the unmutated code");
    let mut early = None;
    let survey = async |worker: &mut Worker<'_>| {
        // A foreign edit has yet to be checked for breaking out of its switch.
        let is_foreign = |&index: &usize| plan.foreign_rules.contains(&ledger.mutants[index].rule);
        if let [instrumenter] = &quick[..]
            && instrumenter.switching.spec.fork_runtime.is_some()
            && plan.may_fork()
            && !order.iter().any(is_foreign)
            && let Some(schema) = schema(ledger, instrumenter, &order)
        {
            early = fork::survey_early(ledger, worker, schema).await;
        }
    };
    let (baseline, count) = match (start::run(ledger, workers, survey).await, plan.blueprint.watched.first()) {
        // The commands may have failed because a part was not copied. An overlay cannot rename such a folder, for
        // example.
        (Err(RunError::Untrusted { .. }), Some((part, _))) => {
            return Err(RunError::NeedsCopies(format!("the commands fail where {} is not copied", part.display())));
        }
        (outcome, _) => outcome?,
    };
    ledger.lap("the baseline");
    let workers = &mut workers[..count];
    let baseline = Rc::new(baseline);
    order.extend(resumed.iter().map(|(index, _)| index));
    let judge = Judge::new(ledger, baseline.clone(), &order, focus, count);
    for (index, verdict) in resumed {
        judge.engine.borrow_mut().resume(MutantId(index), verdict);
    }
    judge.store_updates()?;

    // The early survey was isolated, so it has missed whatever tests need more than that.
    if baseline.has_outside_access {
        early = None;
    }
    let (mut unmarked, mut has_switched) = (Vec::from_iter(&plan.languages), false);
    for instrumenter in quick.iter() {
        let Some(schema) = schema(ledger, instrumenter, &judge.pending()) else { continue };
        if early.is_none() && is_plain_quicker(workers, &baseline, schema.members().count()) || ledger.is_out_of_time()
        {
            continue;
        }
        if instrumenter.switching.spec.fork_runtime.is_some() {
            if has_switched {
                // The tests load compiled code, which must be the original again.
                in_each(workers, Worker::build_unmutated).await?;
            }
            fork::judge(&judge, workers, schema, early.take()).await?;
        } else if switched::judge(&judge, workers, schema).await? {
            unmarked.retain(|language| !Arc::ptr_eq(language, instrumenter.language));
        }
        has_switched |= instrumenter.switching.spec.fork_runtime.is_none();
        workers.iter_mut().try_for_each(Worker::restore)?;
    }
    plain::judge(&judge, workers).await?;
    let undetected = Vec::from_iter(order.iter().copied().filter(|&index| ledger.status(index).is_undetected()));
    unmarked.retain(|language| language.spec.build_failure.is_some() && !undetected.is_empty());
    for instrumenter in unmarked.into_iter().filter_map(Instrumenter::of) {
        if let Some(schema) = schema(ledger, &instrumenter, &undetected) {
            uncompiled::check_undetected(&judge, &mut workers[0], &schema).await?;
        }
    }

    require_few_timeouts(order.iter().map(|&index| ledger.status(index)).collect())?;
    if plan.proves_equivalence {
        equivalence::run(ledger, workers, &order).await?;
    }
    Ok((baseline, count))
}

/// The schema for those of the mutants that are in a language, if any are.
fn schema<'a>(ledger: &Ledger<'a>, instrumenter: &'a Instrumenter, mutants: &[usize]) -> Option<Schema<'a>> {
    let plan = ledger.plan;
    let is_ours = |subject: &&Subject| Arc::ptr_eq(&subject.language, instrumenter.language);
    let mut ours = mutants.to_vec();
    ours.retain(|&index| is_ours(&&plan.targets[&ledger.mutants[index].file].subject));
    if ours.is_empty() {
        return None;
    }
    let subjects: Vec<&Subject> = plan.targets.values().map(|target| &target.subject).filter(is_ours).collect();
    let is_built_in = |mutant: &Mutant| !plan.foreign_rules.contains(&mutant.rule);
    Some(Schema::new(instrumenter, &subjects, ledger.mutants, &ours, is_built_in))
}

/// Whether there are so few mutants that the plain loop would be done before a schema is ready.
fn is_plain_quicker(workers: &[Worker], baseline: &Baseline, mutants: usize) -> bool {
    let (plan, turns) = (workers[0].plan, mutants.div_ceil(workers.len()) as u32);
    let build = plan.suite.build.as_ref().map_or(Duration::ZERO, |_| workers[0].sandbox.build_history.longest_build);
    let (build, test) = (build.min(baseline.time), baseline.time);
    !plan.matrix && test > SLOW_SUITE && (build + test) * turns <= build + test * PREPARATION_RUNS
}

/// Fails if nearly all mutants have timed out, since the limit is then more likely at fault than they are.
fn require_few_timeouts(tally: Tally) -> Result<(), RunError> {
    let (timeouts, others) =
        (tally.count(Status::Timeout), tally.count(Status::Killed) + tally.count(Status::Survived));
    if timeouts < 8 || timeouts < 9 * others {
        return Ok(());
    }
    let problem = format!(
        "{timeouts} of {} mutants ran out of time, which points to a `timeout` that is too short or a machine that is too busy",
        timeouts + others
    );
    Err(RunError::untrusted(problem, ""))
}

/// Runs one task in each worker, until all are done or one fails.
async fn in_each<'w, 'p, T>(
    workers: &'w mut [Worker<'p>],
    task: impl AsyncFn(&'w mut Worker<'p>) -> Result<T, RunError>,
) -> Result<Vec<T>, RunError> {
    try_join_all(workers.iter_mut().map(|worker| task(worker))).await
}

/// Hands each item of a list to whichever of the `agents` is free, such as the workers. A task may add to the list.
async fn distribute<A, T>(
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

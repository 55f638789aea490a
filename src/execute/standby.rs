//! Between two rounds of `--watch`, the workers stand by with the undetected mutants built in, and their servers running.
//!
//! A saved test is then put in their copies, and the round begins at the survey. Whatever is not as expected
//! only ends the standby. A round from the start follows, and reports the cause if there is one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::{Baseline, Focus, Judge, Ledger, RunError, Worker, fork, schema, switched};
use crate::instrument::Instrumenter;

/// A round that another save has overtaken may still take this long to end, since stopping it costs the standby.
const GRACE: Duration = Duration::from_secs(1);

/// The watcher, as the workers know it.
pub trait Rounds {
    /// Ends when a file has been saved since the current round began.
    fn overtaken(&self) -> LocalBoxFuture<'_, ()>;

    /// Takes the verdicts of a round that has ended. Returns the mutants to stand by for, if any.
    fn publish(&self, ledger: &Ledger) -> Result<Vec<usize>, RunError>;

    /// Takes the error of a round whose tests fail with no mutant.
    fn fail(&self, error: &RunError);

    /// Waits for a save of tests alone, and begins its round.
    fn next(&self) -> LocalBoxFuture<'_, Result<Retest, RunError>>;

    /// Ends when the standby must: after any other save, or since another command waits for the project.
    fn dismissed(&self) -> LocalBoxFuture<'_, ()>;

    /// The files of code that are not mutated, among which are those of the tests.
    fn test_files(&self) -> Vec<PathBuf>;

    /// Whether no test can depend on this file of the project.
    fn is_irrelevant(&self, path: &Path) -> bool;
}

/// A round for saved tests.
pub struct Retest {
    pub focus: Focus,
    /// The saved files. Once the copies have been updated, these are the files that were replaced in them.
    pub files: Vec<PathBuf>,
}

/// An executor that is ready on all workers.
pub trait Standby {
    /// Runs the saved tests with no mutant, and then judges the due mutants. Returns `None` if it cannot.
    /// It returns [`RunError::Untrusted`] only where the tests are surely at fault, and is then still ready.
    async fn retest<'r>(
        &mut self,
        round: &'r RetestRound,
        workers: &mut [Worker<'_>],
    ) -> Result<Option<Judge<'r>>, RunError>;
}

pub struct RetestRound<'a> {
    pub ledger: &'a Ledger<'a>,
    pub retest: Retest,
    /// The baseline of the last round from the start.
    pub usual: &'a Rc<Baseline>,
}

impl RetestRound<'_> {
    /// Runs the test command on what is in a worker's copy.
    pub async fn measure(&self, worker: &mut Worker<'_>) -> Result<Rc<Baseline>, RunError> {
        let measured = Baseline::measure(worker, false).await?;
        Ok(Rc::new(Baseline { has_outside_access: self.usual.has_outside_access, ..measured }))
    }

    pub fn judge(&self, baseline: Rc<Baseline>, workers: usize) -> Judge<'_> {
        let focus = &self.retest.focus;
        (self.ledger.observer)(crate::mutant::Event::Planned(focus.due.len()));
        Judge::new(self.ledger, baseline, &focus.due, Some(focus), workers)
    }
}

/// Stands by for these mutants until it is dismissed, or cannot do a round.
pub async fn stand_by(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    baseline: &Rc<Baseline>,
    quick: &[Instrumenter<'_>],
    mutants: Vec<usize>,
    rounds: &dyn Rounds,
) -> Result<(), RunError> {
    let plan = ledger.plan;
    let ([instrumenter], false, true) = (quick, plan.proves_equivalence, plan.blueprint.writable.is_empty()) else {
        return Ok(());
    };
    let Some(schema) = schema(ledger, instrumenter, &mutants) else { return Ok(()) };
    let judge = Judge::new(ledger, baseline.clone(), &mutants, None, workers.len());
    let serving = async {
        match instrumenter.switching.spec.fork_runtime {
            Some(_) => fork::stand_by(&judge, workers, schema, rounds).await,
            None => switched::stand_by(&judge, workers, schema, rounds).await,
        }
    };
    tokio::select! {
        biased;
        () = rounds.dismissed() => Ok(()),
        outcome = serving => outcome,
    }
}

/// Does one round for each save. `judge` is the one with which the standby was prepared.
pub async fn serve(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    mut standby: impl Standby,
    rounds: &dyn Rounds,
) -> Result<(), RunError> {
    let (ledger, mut updated) = (judge.ledger, BTreeSet::new());
    tracing::debug!("standing by");
    loop {
        let mut retest = rounds.next().await?;
        let is_ready = |index: &usize| judge.order.contains(index) && judge.is_pending(*index);
        if !retest.focus.due.iter().all(is_ready) || !update_copies(workers, &mut retest, &mut updated, rounds)? {
            return Ok(());
        }
        let round = RetestRound { ledger, retest, usual: &judge.baseline };
        ledger.begin_round()?;
        let reached = |workers: &[Worker]| Vec::from_iter(workers.iter().map(|one| one.attempts.outside.clone()));
        let reached_before = reached(workers);
        let given_up = async {
            rounds.overtaken().await;
            tokio::time::sleep(GRACE).await;
        };
        let outcome = tokio::select! {
            outcome = standby.retest(&round, workers) => outcome,
            () = given_up => return Ok(()),
        };
        match outcome {
            // Tests that have begun to use the network or a service must first be given it.
            _ if reached(workers) != reached_before => return Ok(()),
            Ok(Some(judge)) if judge.pending().is_empty() => {
                rounds.publish(ledger)?;
            }
            Err(error @ RunError::Untrusted { .. }) => rounds.fail(&error),
            other => return other.map(drop),
        }
    }
}

/// Puts the saved files in each copy. `updated` has those of all rounds. Returns false if anything else has changed in the project.
fn update_copies(
    workers: &mut [Worker],
    retest: &mut Retest,
    updated: &mut BTreeSet<PathBuf>,
    rounds: &dyn Rounds,
) -> Result<bool, RunError> {
    let old = workers[0].sandbox.blueprint.clone();
    let changed = old.changed_files(|path| rounds.is_irrelevant(path))?;
    // A round that failed may have put files in the copies that have since been changed back.
    let files = Vec::from_iter(changed.keys().filter(|path| !old.has_same_content(path)).cloned());
    retest.files.extend(files.iter().filter(|path| updated.contains(*path)).cloned());
    let is_new = |path: &PathBuf| !workers[0].plan.blueprint.snapshot.entries.contains_key(path);
    let is_replaceable =
        |path: &PathBuf| (is_new(path) || workers[0].replaceable.contains(path)) && !old.is_read_in_place(path);
    let is_usable = files.iter().all(|path| retest.files.contains(path))
        && retest.files.iter().all(is_replaceable)
        && old.changed_part().is_none();
    if is_usable {
        let new = Arc::new(old.with_files(changed)?);
        for worker in workers {
            worker.sandbox.update(new.clone(), &files)?;
        }
        updated.extend(files.iter().cloned());
        retest.files = files;
    }
    Ok(is_usable)
}

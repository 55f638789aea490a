//! After a test is saved, `--watch` tries the survivors against that test first, and judges only those that it notices.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::{Executor, Judge, RunError, Worker, distribute};
use crate::engine::{Assignment, Limit, Outcome, Run, Stage, Task, TestId};
use crate::framework::saved::SavedTests;
use crate::mutant::Verdict;

/// Survivors that can meet the whole suite within this time are simply judged again.
const SHORT_TIME: Duration = Duration::from_millis(250);

/// What one round of `--watch` is about. Mutants are known by their position in the suite's list.
#[derive(Default)]
pub struct Focus {
    /// The mutants that the round concerns. All others keep their verdicts.
    pub due: Vec<usize>,
    /// Those of them that keep these earlier verdicts too, unless a saved test notices them.
    pub survivors: HashMap<usize, Verdict>,
    pub tests: SavedTests,
}

/// Leaves out the survivors that no saved test notices.
pub async fn narrow(
    judge: &Judge<'_>,
    stage: &Stage,
    mut assignments: Vec<Assignment>,
    workers: &mut [Worker<'_>],
    executors: &mut [impl Executor],
) -> Result<Vec<Assignment>, RunError> {
    let Some(focus) = judge.focus else { return Ok(assignments) };
    let is_saved = focus.tests.among(&Vec::from_iter(stage.tests.iter().map(|test| test.name.clone())));
    let saved = Vec::from_iter((0..stage.tests.len()).filter(|&test| is_saved[test]).map(TestId));
    let mut trials = Vec::new();
    for assignment in assignments.iter().filter(|one| focus.survivors.contains_key(&one.mutant.0)) {
        if stage.tests.is_empty() || assignment.doubt.is_some() {
            continue;
        }
        let mut tests = saved.clone();
        if !assignment.covering.is_empty() && !assignment.runs_at_load_time {
            tests.retain(|test| assignment.covering.binary_search(test).is_ok());
        }
        if tests.is_empty() {
            judge.skip(assignment.mutant.0);
        } else {
            trials.push((assignment.mutant, tests));
        }
    }
    let whole_suite = stage.startup + stage.tests.iter().map(|test| test.cost).sum::<Duration>();
    if saved.len() < stage.tests.len() && whole_suite * trials.len() as u32 > SHORT_TIME * workers.len() as u32 {
        if stage.has_trunk() {
            let start = Task::Advance(TestId(0));
            let starts = workers.iter_mut().zip(&mut *executors).map(|(worker, one)| one.perform(worker, &start));
            try_join_all(starts).await?;
        }
        let killers = RefCell::new(HashMap::new());
        let try_one = async |(worker, executor): &mut (&mut Worker, &mut _), (mutant, tests)| {
            let run = Run { mutant: Some(mutant), only: Some(tests), limit: Limit::Search, is_first: true };
            match Executor::perform(&mut **executor, worker, &Task::Run(run)).await? {
                Outcome::Passed => {
                    judge.skip(mutant.0);
                    // With its verdict in the ledger, it is explained again by the values of the new tests.
                    judge.ledger.verdicts.borrow_mut()[mutant.0] = focus.survivors[&mutant.0].clone();
                }
                other => {
                    killers.borrow_mut().insert(mutant, other.into_failure().verdict.killed_by);
                }
            }
            Ok(())
        };
        distribute(workers.iter_mut().zip(executors), &RefCell::new(trials.into()), try_one).await?;
        // A failure out of order proves nothing. It only tells the engine where to look first.
        for assignment in &mut assignments {
            assignment.history.extend(killers.borrow_mut().remove(&assignment.mutant).unwrap_or_default());
        }
    }
    assignments.retain(|assignment| judge.is_pending(assignment.mutant.0));
    Ok(assignments)
}

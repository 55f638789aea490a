//! One more run of the unmutated suite, which observes the values around the mutants that went undetected.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::Switched;
use crate::engine::{Outcome, Run, TestId};
use crate::execute::coverage::Coverage;
use crate::execute::explain::{explain, uncalled};
use crate::execute::{Judge, RunError, Worker, distribute};
use crate::instrument::{SLOTS, Schema, TraceEvent};
use crate::observe::Observations;

/// This many tests are run alone to learn which of them gave which value.
const MOST_TESTS: usize = 120;

pub async fn observe(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    executors: &mut [Switched<'_>],
    mut coverage: Coverage,
    mutants: &[usize],
) -> Result<(), RunError> {
    let (ledger, schema) = (judge.ledger, executors[0].schema);
    let is_open =
        |&index: &usize| ledger.status(index).is_undetected() && uncalled(ledger, schema, &coverage, index).is_none();
    let undetected = Vec::from_iter(mutants.iter().copied().filter(is_open));
    let points = Vec::from_iter(undetected.iter().flat_map(|&index| schema.points_for(index)).collect::<BTreeSet<_>>());
    let mut observations = Observations::default();
    // Only the programs that call these functions need to run.
    let entries: Option<Vec<usize>> = undetected.iter().map(|index| schema.placements[index].entry).collect();
    let entries = entries.unwrap_or_default();
    let tests = tests_to_name(&undetected, &coverage, schema);
    for points in points.chunks(SLOTS).take_while(|_| !ledger.is_out_of_time()) {
        let arms = schema.observing_arms(points);
        // The whole suite says which values there are, and single tests only put names to them.
        let runs = [None].into_iter().chain(tests.iter().copied().map(Some)).filter(|_| !arms.is_empty());
        let by_test = RefCell::new(BTreeMap::new());
        let run = async |(worker, executor): &mut (&mut Worker, &mut Switched), test: Option<TestId>| {
            let samples = executor.observe(worker, &arms, test, &entries).await?;
            by_test.borrow_mut().insert(test, samples);
            Ok(())
        };
        distribute(workers.iter_mut().zip(executors.iter_mut()), &RefCell::new(runs.collect()), run).await?;
        for (test, samples) in by_test.take() {
            for (unit, sample) in samples {
                match test {
                    None => observations.add(unit, &sample, None),
                    Some(test) => observations.attribute(unit, &sample, &coverage.tests[test.0].name),
                }
            }
        }
    }
    coverage.observations = observations;
    explain(ledger, schema, &coverage, mutants)?;
    ledger.lap("observing");
    Ok(())
}

/// The first covering test of each mutant, then the second of each, and so on.
fn tests_to_name(mutants: &[usize], coverage: &Coverage, schema: &Schema) -> BTreeSet<TestId> {
    // Where only one test runs a mutant, there is nothing to learn.
    let lists = mutants.iter().map(|&index| coverage.covering(schema, index)).filter(|tests| tests.len() > 1);
    let lists = Vec::from_iter(lists);
    let mut chosen = BTreeSet::new();
    for test in (0..MOST_TESTS).flat_map(|place| lists.iter().filter_map(move |tests| tests.get(place))) {
        if chosen.len() < MOST_TESTS {
            chosen.insert(*test);
        }
    }
    chosen
}

impl Switched<'_> {
    /// The samples of one test, or of the suite. There are none if it fails, since it has then not run as it should.
    async fn observe(
        &mut self,
        worker: &mut Worker<'_>,
        arms: &[(usize, u16)],
        test: Option<TestId>,
        entries: &[usize],
    ) -> Result<Vec<(usize, String)>, RunError> {
        if !self.switches.is_in_place() {
            return Ok(Vec::new());
        }
        self.switches.activate(arms)?;
        let ran = self.run_tests(worker, &Run::unmutated(test.map(|test| vec![test])), entries).await?;
        if !matches!(ran.outcome, Outcome::Passed) {
            tracing::debug!(outcome = ?ran.outcome, "the tests fail while values are observed");
            return Ok(Vec::new());
        }
        let sample = |event| if let TraceEvent::Value(unit, sample) = event { Some((unit, sample)) } else { None };
        Ok(self.switches.events()?.into_iter().filter_map(sample).collect())
    }
}

//! One more run of the unmutated suite, which observes the values around the mutants that went undetected.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::Switched;
use crate::engine::{Outcome, Run, TestId};
use crate::execute::coverage::Coverage;
use crate::execute::explain::{explain, needs_explaining};
use crate::execute::{Judge, RunError, Worker, share};
use crate::instrument::{SLOTS, TraceEvent};
use crate::observe::Observations;

/// So many tests are run alone to learn which of them gave which value. Each point gets the same share.
const MOST_TESTS: usize = 120;

pub async fn observe(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    executors: &mut [Switched<'_>],
    coverage: &Coverage,
    mutants: &[usize],
) -> Result<(), RunError> {
    let (ledger, schema) = (judge.ledger, executors[0].schema);
    let undetected = || mutants.iter().copied().filter(|&index| needs_explaining(ledger, index));
    let points = Vec::from_iter(undetected().flat_map(|index| schema.points_for(index)).collect::<BTreeSet<_>>());
    let observations = RefCell::new(Observations::default());
    for points in points.chunks(SLOTS).take_while(|_| !ledger.is_out_of_time()) {
        let arms = schema.observing_arms(points);
        let mut tests: BTreeMap<TestId, usize> = BTreeMap::new();
        for index in undetected() {
            for (place, &test) in coverage.covering(schema, index).iter().take(MOST_TESTS).enumerate() {
                let best = tests.entry(test).or_insert(place);
                *best = place.min(*best);
            }
        }
        let mut chosen = Vec::from_iter(tests.keys().copied());
        chosen.sort_by_key(|test| tests[test]);
        chosen.truncate(MOST_TESTS);
        chosen.sort();
        // The whole suite says which values there are, and single tests only put names to them.
        let runs = [None].into_iter().chain(chosen.into_iter().map(Some)).filter(|_| !arms.is_empty());
        let by_test = RefCell::new(BTreeMap::new());
        let run = async |(worker, executor): &mut (&mut Worker, &mut Switched), test: Option<TestId>| {
            let samples = executor.observe(worker, &arms, test).await?;
            by_test.borrow_mut().insert(test, samples);
            Ok(())
        };
        share(workers.iter_mut().zip(executors.iter_mut()), &RefCell::new(runs.collect()), run).await?;
        for (test, samples) in by_test.take() {
            for (unit, sample) in samples {
                match test {
                    None => observations.borrow_mut().add(unit, &sample, None),
                    Some(test) => observations.borrow_mut().attribute(unit, &sample, &coverage.tests[test.0].name),
                }
            }
        }
    }
    explain(ledger, schema, mutants, &observations.take())?;
    ledger.lap("observing");
    Ok(())
}

impl Switched<'_> {
    /// The samples of one test, or of the suite. There are none if it fails, since it has then not run as it should.
    async fn observe(
        &mut self,
        worker: &mut Worker<'_>,
        arms: &[(usize, u16)],
        test: Option<TestId>,
    ) -> Result<Vec<(usize, String)>, RunError> {
        if !self.switches.is_in_place() {
            return Ok(Vec::new());
        }
        self.switches.activate(arms)?;
        let ran = self.run_tests(worker, &Run::unmutated(test.map(|test| vec![test]))).await?;
        if !matches!(ran.outcome, Outcome::Passed) {
            tracing::debug!(outcome = ?ran.outcome, "the tests fail while values are observed");
            return Ok(Vec::new());
        }
        let sample = |event| if let TraceEvent::Value(unit, sample) = event { Some((unit, sample)) } else { None };
        Ok(self.switches.events()?.into_iter().filter_map(sample).collect())
    }
}

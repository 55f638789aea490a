//! What each test of a switched build runs and costs. It names covering tests and saves time, and decides no verdict.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::{Ran, Switched};
use crate::engine::{Outcome, Report, Run, Test, TestId};
use crate::execute::coverage::{self, Coverage};
use crate::execute::{Judge, RunError, Worker, share};

/// Running each test alone may always take this long.
const ALLOWANCE: Duration = Duration::from_secs(2);

/// Times the suite, and runs each test alone unless that costs more than the mutants will.
/// `None` if the tests fail with the switch in place.
pub async fn survey(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    executors: &mut [Switched<'_>],
    mutants: usize,
) -> Result<Option<Coverage>, RunError> {
    let schema = executors[0].schema;
    let mut opens = coverage::count_opens(&workers[0], schema);
    let agree = executors.iter().all(|executor| executor.tests == executors[0].tests);
    let mut whole = if agree { time_suite(judge, workers, executors).await? } else { None };
    if whole.is_none() {
        // The programs do not pass when they are started directly, so the whole test command must do.
        executors.iter_mut().for_each(|executor| (executor.programs, executor.tests) = Default::default());
        whole = time_suite(judge, workers, executors).await?;
    }
    let Some(whole) = whole else { return Ok(None) };
    let opens = opens.take();

    let reached: HashSet<usize> = executors.iter().flat_map(|executor| executor.hits.iter().copied()).collect();
    let count = executors[0].tests.len();
    let is_affordable = executors[0].startup * count as u32 <= ALLOWANCE.max(whole * mutants as u32 / 3);
    let count = if (is_affordable || judge.ledger.plan.matrix) && !reached.is_empty() { count } else { 0 };
    let tests = RefCell::new(vec![Default::default(); count]);
    let run_alone = async |(worker, executor): &mut (&mut Worker, &mut Switched), number: usize| {
        let test = executor.run_alone(worker, TestId(number)).await?;
        tests.borrow_mut()[number] = test;
        Ok(())
    };
    share(workers.iter_mut().zip(executors.iter_mut()), &RefCell::new((0..count).collect()), run_alone).await?;

    // Most tests take next to no time, so the quicker ones show what a process takes to start.
    let mut tests: Vec<(Test, HashSet<usize>)> = tests.take();
    let mut times: Vec<Duration> = tests.iter().map(|(test, _)| test.cost).collect();
    times.sort_unstable();
    let startup = times.get(count / 4).copied().unwrap_or_default();
    for (number, (test, _)) in tests.iter_mut().enumerate() {
        if executors[0].programs[executors[0].tests[number].0].lister.is_some() {
            test.cost = test.cost.saturating_sub(startup);
        }
    }
    for (worker, executor) in workers.iter().zip(executors.iter_mut()) {
        executor.pace = judge.baseline.pace(worker, startup, whole);
        executor.costs = tests.iter().map(|(test, _)| test.cost).collect();
    }
    let mut coverage = Coverage::new(tests, reached, &workers[0], schema);
    // A test command that compiles opens the sources for that.
    if !executors[0].programs.is_empty() || judge.ledger.plan.runner.is_none() && !judge.ledger.plan.tests_build() {
        coverage.read_files = coverage::read_files(&workers[0], schema, opens, &[]);
    }
    Ok(Some(coverage))
}

/// The longest time that a worker takes for all tests with no mutant, if they pass in each.
async fn time_suite(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    executors: &mut [Switched<'_>],
) -> Result<Option<Duration>, RunError> {
    let time = async |(worker, executor): (&mut Worker, &mut Switched)| {
        judge.insist(async || executor.time_suite(worker).await).await
    };
    let times = try_join_all(workers.iter_mut().zip(executors).map(time)).await?;
    Ok(times.into_iter().collect::<Option<Vec<_>>>().and_then(|times| times.into_iter().max()))
}

impl Switched<'_> {
    /// A test in a process of its own computes for itself whatever the suite would have cached.
    async fn run_alone(&mut self, worker: &mut Worker<'_>, test: TestId) -> Result<(Test, HashSet<usize>), RunError> {
        self.switches.start_trace()?;
        let Ran { outcome, time: cost, hits, .. } = self.run_tests(worker, &Run::unmutated(Some(vec![test]))).await?;
        let name = self.tests[test.0].1.name.clone();
        let test = Test { text: name.to_string(), name, cost, passes_alone: matches!(outcome, Outcome::Passed) };
        Ok((test, hits.into_iter().flatten().collect()))
    }

    async fn time_suite(&mut self, worker: &mut Worker<'_>) -> Result<Result<Duration, Report>, RunError> {
        // The test command as it is has been traced already.
        if self.programs.is_empty() {
            self.switches.activate(&[])?;
            self.replayed.extend(&self.hits);
        } else {
            self.switches.start_trace()?;
        }
        let ran = self.run_tests(worker, &Run::unmutated(None)).await?;
        self.replayed.extend(ran.hits.iter().flatten());
        self.program_hits = if ran.has_left_files || self.baseline.has_outside_access { Vec::new() } else { ran.hits };
        Ok(if matches!(ran.outcome, Outcome::Passed) { Ok(ran.time) } else { Err(ran.outcome.into_failure()) })
    }
}

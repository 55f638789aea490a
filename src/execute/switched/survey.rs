//! What each test of a switched build runs and costs. It names covering tests and saves time, and decides no verdict.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use super::{Switched, Traced};
use crate::engine::{Outcome, Run, Test, TestId};
use crate::execute::coverage::{self, Coverage};
use crate::execute::{Judge, RunError, Worker, distribute};
use crate::framework::selector::Listed;

/// Running each test alone may always take this long.
const ALLOWANCE: Duration = Duration::from_secs(2);

/// Runs each test alone, unless that costs more than the mutants will.
pub async fn survey(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    executors: &mut [Switched<'_>],
    mutants: usize,
) -> Result<Coverage, RunError> {
    let schema = executors[0].schema;
    let suites = || executors.iter().flat_map(|executor| &executor.suite);
    let whole = suites().map(|suite| suite.time).max().unwrap_or_default();
    let opens = suites().next().map(|suite| suite.opens.clone()).unwrap_or_default();
    let commands = executors.iter().flat_map(|executor| executor.command_hits.iter().flatten().copied());
    let reached: HashSet<usize> = executors.iter().flat_map(Switched::reached).chain(commands).collect();
    let count = executors[0].tests.len();
    let is_affordable = executors[0].startup * count as u32 <= ALLOWANCE.max(whole * mutants as u32 / 3);
    let count = if (is_affordable || judge.ledger.plan.matrix) && !reached.is_empty() { count } else { 0 };
    let tests = RefCell::new(vec![Default::default(); count]);
    let run_alone = async |(worker, executor): &mut (&mut Worker, &mut Switched), number: usize| {
        let test = executor.run_alone(worker, TestId(number)).await?;
        tests.borrow_mut()[number] = test;
        Ok(())
    };
    distribute(workers.iter_mut().zip(executors.iter_mut()), &RefCell::new((0..count).collect()), run_alone).await?;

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
        executor.suite_times = judge.baseline.suite_times(worker, startup, whole);
        executor.costs = tests.iter().map(|(test, _)| test.cost).collect();
    }
    let mut coverage = Coverage::new(tests, reached, &workers[0], schema);
    // A test command that compiles opens the sources for that.
    if !executors[0].programs.is_empty() || judge.ledger.plan.runner.is_none() && !judge.ledger.plan.tests_build() {
        coverage.read_files = coverage::read_files(&workers[0], schema, opens, &[]);
    }
    Ok(coverage)
}

impl Switched<'_> {
    /// A test in a process of its own computes for itself whatever the suite would have cached.
    async fn run_alone(&mut self, worker: &mut Worker<'_>, test: TestId) -> Result<(Test, HashSet<usize>), RunError> {
        let (program, Listed { name, .. }) = self.tests[test.0].clone();
        let describe = |traced: &Traced, passes_alone: bool| {
            let test = Test { text: name.to_string(), name: name.clone(), cost: traced.time, passes_alone };
            (test, traced.hits.iter().copied().collect())
        };
        // A program that is one test has had a process of its own already.
        if let Some(traced) =
            self.independent_programs().get(program).filter(|_| self.programs[program].lister.is_none())
        {
            return Ok(describe(traced, true));
        }
        self.switches.start_trace()?;
        let mut ran = self.run_tests(worker, &Run::unmutated(Some(vec![test])), &[]).await?;
        let traced = ran.programs.pop().unwrap_or(Traced { hits: Vec::new(), time: ran.time });
        Ok(describe(&traced, matches!(ran.outcome, Outcome::Passed)))
    }
}

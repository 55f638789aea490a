//! The survey is one traced run of the unmutated suite in a trunk. It gives the coverage and the limits on work, which
//! all workers share.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::Forks;
use crate::engine::{Outcome, Report, Run, Test, TestId};
use crate::execute::baseline::{Baseline, SuiteTimes};
use crate::execute::coverage::{self, Coverage};
use crate::execute::{RunError, Worker};
use crate::framework::Evidence;
use crate::instrument::{TraceEvent, units_in};

const OUTSIDE_ACCESS: &str = "the tests use things outside their sandbox, which a fork does not copy";

#[derive(Default)]
pub struct Survey {
    pub coverage: Coverage,
    /// For each test, the class or the file whose fixtures it shares.
    pub groups: Vec<String>,
    /// Why a trunk cannot be forked.
    pub no_trunk: Option<&'static str>,
    pub limits: Vec<f64>,
    pub suite_times: SuiteTimes,
    /// The tests are much slower without a just-in-time compiler. Otherwise, compiling in each fork would not pay.
    pub needs_compiler: bool,
    /// How many tests and closing summaries the framework reported.
    evidence: Evidence,
}

impl Survey {
    /// Adds what follows from the baseline. `None` if the user's own command has run other tests.
    pub fn compared_with(self, baseline: &Baseline, worker: &Worker) -> Option<Self> {
        let suite_times = baseline.suite_times(worker, self.suite_times.startup, self.suite_times.whole);
        let needs_compiler = suite_times.whole > (baseline.time * 2).max(Duration::from_secs(3));
        let no_trunk = self.no_trunk.or(baseline.has_outside_access.then_some(OUTSIDE_ACCESS));
        let is_same = self.evidence.tests == baseline.tests && self.evidence.endings >= baseline.endings;
        is_same.then_some(Self { suite_times, needs_compiler, no_trunk, ..self })
    }
}

impl Forks<'_> {
    /// Runs the survey. The inner error is how the tests failed.
    pub async fn survey(&mut self, worker: &mut Worker<'_>) -> Result<Result<Survey, Report>, RunError> {
        let (schema, baseline) = (self.schema, self.baseline.clone());
        let mut opens = coverage::count_opens(worker, schema);
        let (arrival, loading, load_time) = self.move_trunk(worker, Some(0), "survey\n").await?;
        let no_trunk = match arrival {
            Outcome::Passed => None,
            Outcome::Declined(reason) => Some(reason),
            other => return Ok(Err(other.into_failure())),
        };
        // Where loads are not traced, whatever is opened before the first test is taken to be loaded.
        let mut loads = Vec::new();
        if !schema.switching.spec.traces_loads {
            loads = opens.finish();
            opens = coverage::count_opens(worker, schema);
        }
        let mut limits = self.switches.measured_limits(schema)?;
        let (ending, events, time) = self.move_trunk(worker, None, "survey\n").await?;
        let (tests, groups) = read_tests(&events);
        if !matches!(ending, Outcome::Passed) || tests.is_empty() {
            return Ok(Err(ending.into_failure()));
        }
        for (limit, more) in limits.iter_mut().zip(self.switches.measured_limits(schema)?) {
            *limit += more;
        }
        let at_load_time = &units_in(&loading) | &self.hits_before_server;
        let mut coverage = Coverage::new(tests, &units_in(&events) | &at_load_time, worker, schema);
        coverage.at_load_time = at_load_time;
        let opens = opens.finish();
        let opened = schema.files().zip(&loads).chain(schema.files().zip(&opens)).filter(|(_, count)| **count > 0);
        self.ledger.loaded.borrow_mut().extend(opened.map(|(file, _)| (file.clone(), true)));
        coverage.read_files = coverage::read_files(worker, schema, opens, &events);
        coverage.observations = coverage::read_observations(loading.iter().chain(&events));
        let suite_times = baseline.suite_times(worker, load_time, load_time + time);
        let evidence = std::mem::take(&mut self.evidence);
        Ok(Ok(Survey { coverage, groups, no_trunk, limits, suite_times, needs_compiler: false, evidence }))
    }

    /// A fork of the trunk for one quick test shows what any fork costs, in copied pages above all.
    pub async fn time_fork(&mut self, worker: &mut Worker<'_>) -> Result<Duration, RunError> {
        let (tests, groups) = (&self.survey.coverage.tests, &self.survey.groups);
        let mut by_cost = Vec::from_iter((0..tests.len()).filter(|&test| *tests[test].name != groups[test]));
        by_cost.sort_by_key(|&test| tests[test].cost);
        let run = Run::unmutated(Some(Vec::from_iter(by_cost.get(by_cost.len() / 8).map(|&test| TestId(test)))));
        let mut time = self.survey.suite_times.startup;
        if matches!(self.move_trunk(worker, Some(0), "").await?.0, Outcome::Passed) {
            let (first, second) = (self.run(worker, &run).await?, self.run(worker, &run).await?);
            time = first.1.min(second.1);
            if let Some(trunk) = &mut self.trunk {
                trunk.is_spare = ![first.0, second.0].iter().any(|outcome| matches!(outcome, Outcome::Lost(_)));
            }
        }
        Ok(time)
    }
}

/// Each test of a trace with the units that it runs, and its group. What runs between two tests prepares the
/// fixtures of a group, and counts for the tests of that group from then on.
fn read_tests(events: &[TraceEvent]) -> (Vec<(Test, HashSet<usize>)>, Vec<String>) {
    let (mut tests, mut groups) = (Vec::new(), Vec::new());
    let mut fixtures: HashMap<&String, HashSet<usize>> = HashMap::new();
    let (mut before, mut during) = (HashSet::new(), HashSet::new());
    for event in events {
        match event {
            TraceEvent::Hit(unit) => {
                during.insert(*unit);
            }
            TraceEvent::Begin => before.extend(during.drain()),
            TraceEvent::End { time, group, name, text } => {
                let shared = fixtures.entry(group).or_default();
                shared.extend(before.drain());
                let test = Test { name: name.as_str().into(), text: text.clone(), cost: *time, passes_alone: false };
                tests.push((test, &std::mem::take(&mut during) | shared));
                groups.push(group.clone());
            }
            _ => {}
        }
    }
    (tests, groups)
}

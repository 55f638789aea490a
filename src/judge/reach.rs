//! Which tests run which code, and what each test costs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::legacy::Change;

/// No test is taken to cost less, so that a thousand quick ones add up.
const LEAST_COST: Duration = Duration::from_micros(30);

#[derive(Clone, Default)]
pub struct Test {
    pub name: Arc<str>,
    /// Its code or its data, where the runner tells them.
    pub text: String,
    /// Tests of different programs share no memory.
    pub program: usize,
    pub cost: Duration,
    pub probes: Vec<usize>,
    pub changes: Vec<Change>,
    /// With no other test before it, if that has been tried.
    pub passes_alone: Option<bool>,
}

impl Test {
    pub fn named(name: Arc<str>) -> Self {
        Self { name, ..Self::default() }
    }
}

#[derive(Default)]
pub struct Reach {
    /// In the order in which the suite runs them. Empty if they cannot be told apart.
    pub tests: Vec<Test>,
    /// The time of a run of all tests.
    pub whole: Duration,
    /// The time of a run of no tests.
    pub startup: Duration,
    /// Probes that a run of all tests passes.
    anywhere: HashSet<usize>,
    /// Probes passed while no test was running, as code is loaded or fixtures are made.
    shared: HashSet<usize>,
    /// Cheapest first.
    by_probe: HashMap<usize, Vec<usize>>,
    pub by_cost: Vec<usize>,
}

/// The tests that could notice a mutant.
pub enum Audience<'a> {
    Nobody,
    /// Cheapest first.
    Tests(&'a [usize]),
    /// Any test might, though none is known to run it.
    Anyone,
    /// Only a run of the whole suite can tell.
    Suite,
}

impl Reach {
    pub fn new(
        tests: Vec<Test>,
        whole: Duration,
        startup: Duration,
        anywhere: HashSet<usize>,
        shared: HashSet<usize>,
    ) -> Self {
        let mut reach = Self { tests, whole, startup, anywhere, shared, ..Self::default() };
        reach.tests.iter_mut().for_each(|test| test.cost = test.cost.max(LEAST_COST));
        reach.by_cost = (0..reach.tests.len()).collect();
        reach.by_cost.sort_by_key(|&index| reach.tests[index].cost);
        for &index in &reach.by_cost {
            for probe in reach.tests[index].probes.iter().copied().collect::<HashSet<_>>() {
                reach.by_probe.entry(probe).or_default().push(index);
            }
        }
        reach
    }

    /// What carries no probe is never out of reach.
    pub fn audience(&self, probe: Option<usize>) -> Audience<'_> {
        let tests = probe.and_then(|probe| self.by_probe.get(&probe));
        match (probe, tests) {
            (Some(probe), None) if !self.anywhere.contains(&probe) => Audience::Nobody,
            (Some(probe), _) if !self.anywhere.contains(&probe) => Audience::Suite,
            _ if self.tests.is_empty() => Audience::Suite,
            (Some(probe), Some(tests)) if !self.shared.contains(&probe) => Audience::Tests(tests),
            _ => Audience::Anyone,
        }
    }

    pub fn cost(&self, tests: &[usize]) -> Duration {
        tests.iter().map(|&index| self.tests[index].cost).sum()
    }

    /// The tests that are known to run a probe, in order.
    pub fn names(&self, probe: Option<usize>) -> Vec<Arc<str>> {
        let mut tests = probe.and_then(|probe| self.by_probe.get(&probe)).cloned().unwrap_or_default();
        tests.sort_unstable();
        tests.into_iter().map(|index| self.tests[index].name.clone()).collect()
    }
}

/// Of tests that were each timed in a process of their own: the time that a process takes to start,
/// and the tests too quick to stand out from its noise.
pub fn quick_tests(tests: &[Test]) -> (Duration, Vec<usize>) {
    let mut times: Vec<Duration> = tests.iter().map(|test| test.cost).collect();
    times.sort_unstable();
    let startup = times.get(times.len() / 4).copied().unwrap_or_default();
    (startup, (0..tests.len()).filter(|&index| tests[index].cost <= startup * 3 + Duration::from_millis(3)).collect())
}

//! Tests that fail by chance, and how many failures it takes to believe one.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::mutant::Verdict;

/// The name under which a failure is counted if no test is named.
pub const WHOLE_COMMAND: &str = "the test command";

/// Every failure must repeat before it counts as a kill.
pub const LEAST_FAILURES: u32 = 2;
/// The chance of a false kill that is accepted from a test that has failed unmutated.
const FLAKY_RISK: f64 = 1e-6;
/// The same for a test that has only failed and then passed with one mutant, which may have been the mutant's doing.
const SUSPECT_RISK: f64 = 1e-4;
/// A flaky test is taken to fail at a rate in this range, however few runs there are to go by.
const LEAST_RATE: f64 = 0.1;
const MOST_RATE: f64 = 0.8;

/// After this many passes, a flaky test would have shown itself.
const PASSES_TO_DETECT: u32 = 60;
/// After this many, the rate at which it fails is known well enough.
const PASSES_TO_MEASURE: u32 = 150;

/// The tests that a failure is blamed on, or the whole command if none is named.
pub fn blamed_tests(verdict: &Verdict) -> Vec<Arc<str>> {
    if verdict.killed_by.is_empty() { vec![WHOLE_COMMAND.into()] } else { verdict.killed_by.clone() }
}

#[derive(Default)]
struct Record {
    /// Failures with no mutant, each followed by a pass.
    unmutated: u32,
    /// Failures with a mutant that did not repeat.
    unrepeated: u32,
}

/// How often each test has failed by chance, and how often the suite has passed.
#[derive(Default)]
pub struct Flakiness {
    records: BTreeMap<Arc<str>, Record>,
    /// How many runs of the suite have passed.
    passes: u32,
    /// How many more have passed that left out some tests.
    partial_passes: u32,
}

impl Flakiness {
    pub fn add_pass(&mut self) {
        self.passes += 1;
    }

    pub fn add_partial_pass(&mut self) {
        self.partial_passes += 1;
    }

    /// Whether the tests have passed so often that a flaky one would have shown itself. Once there is a suspect,
    /// its rate is wanted too, which takes more runs, and whole ones.
    pub fn has_enough_passes(&self) -> bool {
        if self.records.is_empty() {
            self.passes + self.partial_passes >= PASSES_TO_DETECT
        } else {
            self.passes >= PASSES_TO_MEASURE
        }
    }

    pub fn add_unmutated_failure(&mut self, test: Arc<str>) {
        self.records.entry(test).or_default().unmutated += 1;
    }

    pub fn add_unrepeated_failure(&mut self, test: Arc<str>) {
        self.records.entry(test).or_default().unrepeated += 1;
    }

    pub fn is_flaky(&self, test: &str) -> bool {
        self.records.get(test).is_some_and(|record| record.unmutated > 0)
    }

    pub fn flaky_tests(&self) -> Vec<Arc<str>> {
        self.records.keys().filter(|test| self.is_flaky(test)).cloned().collect()
    }

    /// Whether some test has failed without repeating, and has not yet been seen to fail unmutated.
    pub fn has_suspects(&self) -> bool {
        self.records.values().any(|record| record.unmutated == 0)
    }

    /// How often a test must fail with one mutant, and never pass, before chance cannot explain it.
    pub fn failures_needed(&self, test: &str) -> u32 {
        let Some(record) = self.records.get(test) else { return LEAST_FAILURES };
        let failures = f64::from(record.unmutated + record.unrepeated);
        let rate = ((failures + 1.0) / (failures + f64::from(self.passes) + 2.0)).min(MOST_RATE);
        let (risk, rate) = if record.unmutated > 0 { (FLAKY_RISK, rate.max(LEAST_RATE)) } else { (SUSPECT_RISK, rate) };
        LEAST_FAILURES.max((risk.ln() / rate.ln()).ceil() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(unmutated: u32, unrepeated: u32, passes: u32) -> Flakiness {
        let mut flakiness = Flakiness::default();
        (0..unmutated).for_each(|_| flakiness.add_unmutated_failure("a".into()));
        (0..unrepeated).for_each(|_| flakiness.add_unrepeated_failure("a".into()));
        (0..passes).for_each(|_| flakiness.add_pass());
        flakiness
    }

    /// Each count is the least n for which rate^n is below the risk. The rate is (failures + 1) / (runs + 2).
    #[test]
    fn a_test_must_fail_until_chance_cannot_explain_it() {
        let needed = |unmutated, unrepeated, passes| after(unmutated, unrepeated, passes).failures_needed("a");
        assert_eq!([needed(0, 0, 9), needed(0, 1, 1), needed(0, 1, 18), needed(0, 1, 100_000)], [2, 14, 4, 2]);
        assert_eq!([needed(1, 0, 1), needed(1, 1, 8), needed(2, 0, 8), needed(50, 0, 0)], [20, 10, 10, 62]);
        assert!((6..=7).contains(&needed(1, 0, 1000)));
    }

    #[test]
    fn only_a_failure_with_no_mutant_makes_a_test_flaky() {
        let state = |flakiness: Flakiness| (flakiness.is_flaky("a"), flakiness.has_suspects());
        assert_eq!(
            [after(0, 0, 0), after(0, 1, 0), after(1, 1, 0)].map(state),
            [(false, false), (false, true), (true, false)]
        );
    }
}

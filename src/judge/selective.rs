//! Judges a mutant by the tests that reach it, likeliest and cheapest first.
//!
//! Tests may depend on each other, so part of a suite proves little by itself. A failure counts
//! only if the same tests pass unmutated, and a pass only once the rest of the suite has had its say.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::baseline::{SPARE_TIME, broke};
use super::legacy::Legacies;
use super::odds::Odds;
use super::reach::{Audience, Reach};
use super::{Baseline, Harness, Limit, Outcome, Ruling, RunError, Worker};
use crate::mutant::{Mutant, Status, Verdict};

/// Each round may cost so many times more than the one before.
const GROWTH: u32 = 6;
/// The first round has at most so many tests: the fewer, the more often they are known to pass unmutated.
const FIRST_ROUND: usize = 4;
/// What tests that only fill caches may add to a run, at least.
const CACHE_FILLERS: Duration = Duration::from_millis(10);
/// A suite with tests that need others is run whole if it takes no longer than this.
const QUICK_SUITE: Duration = Duration::from_millis(250);
/// Tests are suspected of hanging after so many times their usual time and this. Reporting a failure is slow.
const PATIENCE: (u32, Duration) = (3, Duration::from_millis(40));

pub enum Step {
    Judged(Ruling),
    /// No test that reaches it fails, but some that do not have yet to run.
    Unconfirmed,
    HandBack,
}

/// A mutant, and what is known of it before it runs.
pub struct Case<'a> {
    pub index: usize,
    pub mutant: &'a Mutant,
    pub probe: Option<usize>,
    /// The tests that killed it in an earlier run.
    pub history: &'a [Arc<str>],
}

pub struct Selective<'a> {
    reach: &'a Reach,
    baseline: &'a Baseline,
    odds: Odds<'a>,
    legacies: Legacies,
    /// Some test fails without those before it.
    has_dependents: bool,
    /// Whether these tests pass with no mutant.
    soundness: RefCell<BTreeMap<Vec<usize>, bool>>,
}

impl<'a> Selective<'a> {
    pub fn new(reach: &'a Reach, baseline: &'a Baseline) -> Self {
        let alone = reach.tests.iter().enumerate().filter_map(|(index, test)| Some((vec![index], test.passes_alone?)));
        Self {
            reach,
            baseline,
            odds: Odds::new(reach),
            legacies: Legacies::new(&reach.tests, CACHE_FILLERS.max(reach.startup / 2)),
            has_dependents: reach.tests.iter().any(|test| test.passes_alone == Some(false)),
            soundness: RefCell::new(alone.collect()),
        }
    }

    pub async fn judge(
        &self,
        worker: &mut Worker<'_>,
        harness: &mut impl Harness,
        case: &Case<'_>,
    ) -> Result<Step, RunError> {
        let ranked = self.ranked(worker, case);
        for (number, round) in self.rounds(&ranked).enumerate() {
            let tests = self.legacies.complete(round);
            if number > 0 && round.len() < ranked.len() && self.reach.cost(&tests) < harness.extra_start() {
                continue;
            }
            // A survivor needs the whole suite anyway.
            let is_most =
                number > 0 && (self.usual_time(Some(&tests)) + harness.extra_start()) * 3 >= self.reach.whole * 2;
            let tests = Some(&tests[..]).filter(|_| !is_most);
            match (self.try_mutant(worker, harness, case.index, tests).await?, tests) {
                (Outcome::Doubtful, _) => return Ok(Step::HandBack),
                (Outcome::Passed, None) => return Ok(Step::Judged(Verdict::new(Status::Survived).into())),
                // Tests that pass with a mutant in place need nothing that others leave.
                (Outcome::Passed, Some(tests)) => drop(self.soundness.borrow_mut().insert(tests.to_vec(), true)),
                (Outcome::Failed(ruling) | Outcome::Hung(ruling), _) => {
                    return if self.is_kill(worker, harness, case, tests, &ruling).await? {
                        Ok(Step::Judged(ruling))
                    } else {
                        self.by_whole_suite(worker, harness, case.index).await
                    };
                }
            }
        }
        if ranked.is_empty() { self.by_whole_suite(worker, harness, case.index).await } else { Ok(Step::Unconfirmed) }
    }

    /// The tests to try, best first. None if only the whole suite will do.
    fn ranked(&self, worker: &Worker, case: &Case) -> Vec<usize> {
        let mut tests = match self.reach.audience(case.probe) {
            _ if worker.plan.matrix || self.has_dependents && self.reach.whole < QUICK_SUITE => Vec::new(),
            Audience::Tests(tests) => tests.to_vec(),
            Audience::Anyone => self.reach.by_cost.clone(),
            Audience::Nobody | Audience::Suite => Vec::new(),
        };
        tests.retain(|&test| self.reach.tests[test].passes_alone != Some(false));
        let source = &worker.plan.targets[&case.mutant.file].subject.source;
        let line = source.text(source.line_span(case.mutant.line));
        self.odds.rank(&mut tests, case.mutant, case.probe, &line, case.history);
        tests
    }

    /// Growing parts of the ranked tests. Each repeats the one before, so it must cost much more.
    fn rounds<'t>(&self, ranked: &'t [usize]) -> impl Iterator<Item = &'t [usize]> + use<'t> {
        let within = |budget: Duration| {
            let mut spent = Duration::ZERO;
            let fits = |test: &&usize| {
                spent += self.reach.tests[**test].cost;
                spent <= budget
            };
            &ranked[..ranked.iter().take_while(fits).count().max(1).min(ranked.len())]
        };
        let (startup, total) = (self.reach.startup.max(Duration::from_millis(1)), self.reach.cost(ranked));
        let first = within(startup / 2);
        let mut rounds = vec![&first[..first.len().min(FIRST_ROUND)]];
        let budgets = std::iter::successors(Some(startup), |&budget| Some(budget * GROWTH));
        rounds.extend(budgets.take_while(|&budget| budget * 2 < total).map(within));
        rounds.retain(|round| total <= startup / 2 || (self.reach.cost(round) + startup) * 3 < (total + startup) * 2);
        rounds.push(ranked);
        rounds.dedup_by(|later, earlier| later.len() <= earlier.len());
        rounds.into_iter().filter(|round| !round.is_empty())
    }

    /// Whether a failure is the mutant's doing, and not that of the tests that were left out.
    async fn is_kill(
        &self,
        worker: &mut Worker<'_>,
        harness: &mut impl Harness,
        case: &Case<'_>,
        tests: Option<&[usize]>,
        ruling: &Ruling,
    ) -> Result<bool, RunError> {
        let killer = ruling.verdict.killed_by.iter().filter_map(|name| self.odds.test_named(name)).min();
        if let Some(tests) = tests {
            // What would have run after the failure had no part in it.
            let ran = tests.split_inclusive(|&test| Some(test) == killer).next().unwrap_or(tests);
            if !self.is_sound(worker, harness, ran).await? {
                return Ok(false);
            }
        }
        killer.into_iter().for_each(|killer| self.odds.note_kill(case.mutant, case.probe, killer));
        Ok(true)
    }

    async fn is_sound(
        &self,
        worker: &mut Worker<'_>,
        harness: &mut impl Harness,
        tests: &[usize],
    ) -> Result<bool, RunError> {
        // Tests run in order, so whatever begins a run that passed passes too.
        match self.soundness.borrow().range(tests.to_vec()..).next() {
            Some((known, &is_sound)) if known == tests || is_sound && known.starts_with(tests) => return Ok(is_sound),
            _ => {}
        }
        let is_sound =
            matches!(harness.run(worker, &[], Some(tests), self.limit(worker, Some(tests))).await?, Outcome::Passed);
        self.soundness.borrow_mut().insert(tests.to_vec(), is_sound);
        Ok(is_sound)
    }

    /// The time that these tests take with no mutant.
    fn usual_time(&self, tests: Option<&[usize]>) -> Duration {
        tests.map_or(self.reach.whole, |tests| self.reach.cost(tests) + self.reach.startup)
    }

    pub fn patience(&self, tests: Option<&[usize]>) -> Limit {
        let time = (self.usual_time(tests) + self.reach.startup) * PATIENCE.0 + PATIENCE.1;
        Limit::Patience(time.min(self.baseline.limit))
    }

    /// An endless loop is ended by the time of its own tests, unless the user has set a timeout.
    fn limit(&self, worker: &Worker, tests: Option<&[usize]>) -> Limit {
        Limit::Work(match worker.plan.suite.timeout {
            Some(_) => self.baseline.limit,
            None => self.baseline.limit.min(SPARE_TIME + self.usual_time(tests) * 10),
        })
    }

    /// Tests that seem to hang get a second run, with their full limit.
    async fn try_mutant(
        &self,
        worker: &mut Worker<'_>,
        harness: &mut impl Harness,
        index: usize,
        tests: Option<&[usize]>,
    ) -> Result<Outcome, RunError> {
        match harness.run(worker, &[index], tests, self.patience(tests)).await? {
            Outcome::Hung(_) => harness.run(worker, &[index], tests, self.limit(worker, tests)).await,
            outcome => Ok(outcome),
        }
    }

    pub async fn by_whole_suite(
        &self,
        worker: &mut Worker<'_>,
        harness: &mut impl Harness,
        index: usize,
    ) -> Result<Step, RunError> {
        Ok(match self.try_mutant(worker, harness, index, None).await? {
            Outcome::Passed => Step::Judged(Verdict::new(Status::Survived).into()),
            Outcome::Failed(ruling) | Outcome::Hung(ruling) => Step::Judged(ruling),
            Outcome::Doubtful => Step::HandBack,
        })
    }

    /// Shows that the tests still pass with no mutant. False if the harness can no longer tell.
    pub async fn control(&self, worker: &mut Worker<'_>, harness: &mut impl Harness) -> Result<bool, RunError> {
        match harness.run(worker, &[], None, self.baseline.full(1)).await? {
            Outcome::Passed => Ok(true),
            Outcome::Failed(Ruling { verdict, log }) | Outcome::Hung(Ruling { verdict, log }) => {
                Err(broke(&format!("{log}\n{}", verdict.reason.unwrap_or_default())))
            }
            // A parent that has died, say, has failed no test. The plain loop's own control comes after it.
            Outcome::Doubtful => Ok(false),
        }
    }
}

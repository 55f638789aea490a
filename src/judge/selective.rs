//! Judges a mutant by the tests that reach it, likeliest and cheapest first.
//!
//! Tests may depend on each other, so part of a suite proves little by itself. A failure counts
//! only if the same tests pass unmutated, and a pass only once the rest of the suite has had its say.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::baseline::{SPARE_TIME, broke};
use super::reach::{Audience, Reach};
use super::{Baseline, Harness, Outcome, Ruling, RunError, Worker};
use crate::mutant::{Mutant, Status, Verdict};

/// The tests of the first round may cost this much, and those of each next round so many times more.
const FIRST_ROUND: Duration = Duration::from_millis(10);
const GROWTH: u32 = 6;
/// What the last round may spend on tests that do not reach the mutant, but may see state that it left.
const BYSTANDERS: Duration = Duration::from_millis(40);
/// A suite with tests that need others is run whole if it takes no longer than this.
const QUICK_SUITE: Duration = Duration::from_millis(250);
/// A suite this quick confirms each survivor at once, with no round of bystanders first.
const TINY_SUITE: Duration = Duration::from_millis(120);
const GUESSES: usize = 2;

pub enum Step {
    Judged(Ruling),
    /// No test that reaches it fails, but some that do not have yet to run.
    Unconfirmed,
    HandBack,
}

/// Where a kill happened: at a probe, or in a function.
#[derive(PartialEq, Eq, Hash)]
enum Area {
    Probe(usize),
    Function(Arc<str>, Option<Arc<str>>),
}

pub struct Selective<'a> {
    pub reach: &'a Reach,
    baseline: &'a Baseline,
    by_name: HashMap<&'a str, usize>,
    /// Some test fails without those before it.
    has_dependents: bool,
    /// The tests that have killed there, the latest last.
    killers: RefCell<HashMap<Area, Vec<usize>>>,
    /// Whether these tests pass with no mutant.
    soundness: RefCell<BTreeMap<Vec<usize>, bool>>,
}

impl<'a> Selective<'a> {
    pub fn new(reach: &'a Reach, baseline: &'a Baseline) -> Self {
        let by_name = reach.tests.iter().enumerate().map(|(index, test)| (&*test.name, index)).collect();
        let has_dependents = reach.tests.iter().any(|test| !test.stands_alone);
        Self { reach, baseline, by_name, has_dependents, killers: RefCell::default(), soundness: RefCell::default() }
    }

    /// `history` holds the tests that killed the mutant in an earlier run.
    pub async fn judge(
        &self,
        worker: &mut Worker<'_>,
        harness: &mut impl Harness,
        (index, mutant): (usize, &Mutant),
        probe: Option<usize>,
        history: &[Arc<str>],
    ) -> Result<Step, RunError> {
        let audience = match self.reach.audience(probe) {
            Audience::Tests(tests) if !worker.plan.matrix => tests,
            Audience::Anyone if !worker.plan.matrix => &self.reach.by_cost,
            _ => &[],
        };
        let candidates: Vec<usize> =
            audience.iter().copied().filter(|&test| self.reach.tests[test].stands_alone).collect();
        if candidates.is_empty() || self.has_dependents && self.reach.whole < QUICK_SUITE {
            return self.by_whole_suite(worker, harness, index).await;
        }
        let areas = probe
            .map(Area::Probe)
            .into_iter()
            .chain([Area::Function(mutant.file.clone(), mutant.function.clone())])
            .collect::<Vec<_>>();
        let mut detection = None;
        for tests in self.rounds(&candidates, &self.guesses(&candidates, &areas, history)) {
            let tests = Some(tests).filter(|tests| {
                tests.len() < self.reach.tests.len() || harness.is_selection_quicker() && self.reach.whole > TINY_SUITE
            });
            match self.try_mutant(worker, harness, index, tests.as_deref()).await? {
                Outcome::Passed if tests.is_none() => return Ok(Step::Judged(Verdict::new(Status::Survived).into())),
                Outcome::Passed => {
                    // Tests that pass with a mutant in place need nothing that others leave.
                    self.soundness.borrow_mut().extend(tests.map(|tests| (tests, true)));
                    continue;
                }
                Outcome::Doubtful => return Ok(Step::HandBack),
                Outcome::Failed(ruling) | Outcome::Hung(ruling) => detection = Some((ruling, tests)),
            }
            break;
        }
        let Some((ruling, tests)) = detection else {
            return if self.reach.whole <= TINY_SUITE {
                self.by_whole_suite(worker, harness, index).await
            } else {
                Ok(Step::Unconfirmed)
            };
        };
        let killer = ruling.verdict.killed_by.iter().filter_map(|name| self.by_name.get(&**name).copied()).min();
        if let Some(mut tests) = tests {
            // What would have run after the failure had no part in it.
            tests.truncate(
                tests.iter().position(|&test| Some(test) == killer).map_or(usize::MAX, |position| position + 1),
            );
            if !self.is_sound(worker, harness, tests).await? {
                return self.by_whole_suite(worker, harness, index).await;
            }
        }
        if let Some(killer) = killer {
            let mut killers = self.killers.borrow_mut();
            areas.into_iter().for_each(|area| killers.entry(area).or_default().push(killer));
        }
        Ok(Step::Judged(ruling))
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

    /// The time that these tests take with no mutant.
    fn usual_time(&self, tests: Option<&[usize]>) -> Duration {
        tests.map_or(self.reach.whole, |tests| self.reach.cost(tests) + self.reach.startup)
    }

    /// An endless loop is ended by the time of its own tests, unless the user has set a timeout.
    fn limit(&self, worker: &Worker, tests: Option<&[usize]>) -> Duration {
        match worker.plan.suite.timeout {
            Some(_) => self.baseline.limit,
            None => self.baseline.limit.min(SPARE_TIME + self.usual_time(tests) * 10),
        }
    }

    fn guesses(&self, candidates: &[usize], areas: &[Area], history: &[Arc<str>]) -> Vec<usize> {
        let killers = self.killers.borrow();
        let remembered = history.iter().filter_map(|name| self.by_name.get(&**name));
        let nearby = areas.iter().filter_map(|area| killers.get(area)).flat_map(|tests| tests.iter().rev().take(32));
        let mut guesses = Vec::new();
        for &test in remembered.chain(nearby) {
            if guesses.len() < GUESSES && !guesses.contains(&test) && candidates.contains(&test) {
                guesses.push(test);
            }
        }
        guesses
    }

    /// Growing sets of tests, each in the suite's order, so that what one leaves for another is there.
    fn rounds(&self, candidates: &[usize], guesses: &[usize]) -> Vec<Vec<usize>> {
        let within = |tests: &mut dyn Iterator<Item = &usize>, budget: Duration| -> Vec<usize> {
            let mut spent = Duration::ZERO;
            let fits = |test: &&usize| {
                spent += self.reach.tests[**test].cost;
                spent <= budget
            };
            tests.take_while(fits).copied().collect()
        };
        let (total, mut budget) = (self.reach.cost(candidates), FIRST_ROUND.max(self.reach.startup));
        let mut rounds = vec![[within(&mut candidates.iter(), budget), guesses.to_vec()].concat()];
        loop {
            budget *= GROWTH;
            let round = within(&mut candidates.iter(), budget);
            if budget >= total {
                break;
            }
            // The last round repeats them all, so one between must be much cheaper.
            rounds.extend((self.reach.cost(&round) * GROWTH <= total).then_some(round));
        }
        let mut is_candidate = vec![false; self.reach.tests.len()];
        candidates.iter().for_each(|&test| is_candidate[test] = true);
        let mut others =
            self.reach.by_cost.iter().filter(|&&test| !is_candidate[test] && self.reach.tests[test].stands_alone);
        let last = [
            candidates.to_vec(),
            within(
                &mut others,
                if self.reach.whole <= TINY_SUITE { Duration::ZERO } else { BYSTANDERS.max(total / 4) },
            ),
        ]
        .concat();
        if total > FIRST_ROUND && total < self.reach.cost(&last) / 2 {
            rounds.push(candidates.to_vec());
        }
        rounds.push(last);
        for round in &mut rounds {
            round.sort_unstable();
            round.dedup();
        }
        rounds.retain(|round| !round.is_empty());
        rounds.dedup();
        rounds
    }

    async fn is_sound(
        &self,
        worker: &mut Worker<'_>,
        harness: &mut impl Harness,
        tests: Vec<usize>,
    ) -> Result<bool, RunError> {
        // Tests run in order, so whatever begins a run that passed passes too.
        match self.soundness.borrow().range(tests.clone()..).next() {
            Some((known, &is_sound)) if *known == tests || is_sound && known.starts_with(&tests) => {
                return Ok(is_sound);
            }
            _ => {}
        }
        let is_sound =
            matches!(harness.run(worker, &[], Some(&tests), self.limit(worker, Some(&tests))).await?, Outcome::Passed);
        self.soundness.borrow_mut().insert(tests, is_sound);
        Ok(is_sound)
    }

    /// After this long, tests are suspected of hanging.
    pub fn patience(&self, tests: Option<&[usize]>) -> Duration {
        (self.usual_time(tests) * 3 + Duration::from_millis(80)).min(self.baseline.limit)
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

    /// Shows that the tests still pass with no mutant.
    pub async fn control(&self, worker: &mut Worker<'_>, harness: &mut impl Harness) -> Result<(), RunError> {
        match harness.run(worker, &[], None, self.baseline.limit).await? {
            Outcome::Passed => worker.failure_streak = 0,
            Outcome::Failed(ruling) | Outcome::Hung(ruling) => return Err(broke(&ruling.log)),
            Outcome::Doubtful => return Err(broke("")),
        }
        Ok(())
    }
}

//! The rules of evidence: what to run next for one mutant, and what the runs so far prove.
//!
//! A survivor has passed all that was left of the suite, in order, from a point before its code first runs.
//! A kill is a failure in the state that the suite's order gives the test, and the failure has repeated.
//! Tests that are run out of order only suggest where to look for one.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::flaky::{Flakiness, blamed_tests};
use super::priority::Priorities;
use super::task::{Assignment, Limit, Outcome, Report, Run, Stage, TestId};
use crate::mutant::{Mutant, Status, Verdict};

/// A search may cost the time of the run in order that it could save, divided by this.
const SEARCH_SHARE: u32 = 4;
/// Searching for the killers of this many mutants takes no longer than starting another trunk.
const FEW_MUTANTS: usize = 25;
/// A test is run by itself only if the tests before it cost more than starting this many runs.
const NEAR: u32 = 2;
/// If another test fails in each run, that counts as a kill after this many more runs than one test would need.
const SPARE_FAILURES: u32 = 3;

/// Stands for the end of the suite, after its last test.
pub const END: TestId = TestId(usize::MAX);

const FLAKY_KILLER: &str = "a flaky test fails with it, so each run must start afresh";

/// What all mutants of one stage share.
pub struct Context {
    pub stage: Stage,
    pub priorities: Priorities,
    /// Selections of tests that have passed, and that have failed, with no mutant.
    passing: HashSet<Vec<TestId>>,
    failing: HashSet<Vec<TestId>>,
    /// How far an unmutated fork from each checkpoint has passed.
    forks_pass: HashMap<TestId, TestId>,
    /// Checkpoints at which the trunk must not be forked.
    pub unusable: HashSet<TestId>,
    /// A trunk's pass through the suite costs more than searching for all the stage's killers, so it is made only once.
    passes_are_costly: bool,
    /// Every failing test is wanted, so there are no shortcuts to the first.
    wants_all_killers: bool,
}

impl Context {
    pub fn new(stage: Stage, mutants: usize, wants_all_killers: bool) -> Self {
        let (failing, forks_pass, unusable) = Default::default();
        let alone = (0..stage.tests.len()).filter(|&test| stage.tests[test].passes_alone);
        let passing = alone.map(|test| vec![TestId(test)]).collect();
        let priorities = Priorities::new(&stage);
        let searches = stage.startup * mutants.saturating_sub(FEW_MUTANTS) as u32 / 4;
        let passes_are_costly = searches < priorities.cost_between(TestId(0), None);
        Self { priorities, stage, passing, failing, forks_pass, unusable, passes_are_costly, wants_all_killers }
    }
}

/// The kind of run that a mutant needs next.
enum Step {
    /// Nothing has been planned yet, so that the search can learn from the kills before it.
    New,
    /// Runs the likeliest tests out of order, a round at a time, to find a candidate for the killer.
    Search(VecDeque<Vec<TestId>>),
    /// Runs the tests that led to a candidate, the last of them, with no mutant. They may need others before them.
    Check(Vec<TestId>, Report),
    /// Runs the suite in order, as the plain loop does.
    InOrder,
    /// Runs one test at its own checkpoint.
    Single(TestId),
    /// Repeats the deciding fork with no mutant, from its checkpoint to this test. A test may fail for being forked.
    Verify(RangeInclusive<TestId>, Report),
}

/// What a run has led to.
pub enum Progress {
    Continue,
    /// The mutant has failed, and the failure has yet to repeat. The next run might share its cause, if it came at once.
    Repeat,
    Judged(Report),
    Declined(&'static str),
    /// Unmutated forks from the mutant's checkpoint fail.
    BadCheckpoint,
}

/// One mutant on its way to a verdict.
pub struct Case {
    pub assignment: Assignment,
    step: Step,
    limit: Limit,
    /// How often each test has failed with this mutant, and how many runs have.
    failures: BTreeMap<Arc<str>, u32>,
    failed_runs: u32,
    /// One of those failures came in a run in order.
    has_failed_in_order: bool,
    /// The tests that have failed in order, and then passed.
    unrepeated: Vec<Arc<str>>,
    /// A single test has passed where it was expected to fail, so only runs in order count from now on.
    needs_order: bool,
    /// The test of the first failure, until the engine takes it to prioritise by.
    pub candidate: Option<TestId>,
}

impl Case {
    pub fn new(assignment: Assignment) -> Self {
        let failures = BTreeMap::new();
        Self {
            assignment,
            step: Step::New,
            limit: Limit::Short,
            failures,
            failed_runs: 0,
            has_failed_in_order: false,
            unrepeated: Vec::new(),
            needs_order: false,
            candidate: None,
        }
    }

    pub fn first_covering(&self) -> TestId {
        self.assignment.covering.first().copied().unwrap_or_default()
    }

    /// The checkpoint from which the next run must start.
    pub fn checkpoint(&self, context: &Context) -> TestId {
        match &self.step {
            _ if !context.stage.has_trunk() => TestId(0),
            Step::New | Step::Search(_) | Step::Check(..) => TestId(0),
            Step::Single(test) => *test,
            Step::Verify(tests, _) => *tests.start(),
            // Any earlier checkpoint is just as exact.
            Step::InOrder if context.unusable.contains(&self.first_covering()) => TestId(0),
            Step::InOrder => self.first_covering(),
        }
    }

    /// Gives up a checkpoint that has proved unusable.
    pub fn leave_checkpoint(&mut self) {
        self.step = Step::InOrder;
        self.needs_order = true;
    }

    /// Chooses the first step: a search for the killer, or a run in order. What a search finds can be confirmed cheaply
    /// only with a trunk.
    pub fn plan(&mut self, context: &Context, mutant: &Mutant) {
        if !matches!(self.step, Step::New) {
            return;
        }
        self.step = Step::InOrder;
        if context.stage.has_trunk() && !context.wants_all_killers {
            let (costs, last) = (&context.priorities, self.assignment.covering.last().copied());
            let budget = if context.passes_are_costly {
                // A kill that the search misses must be repeated, which takes another trunk to the same checkpoint.
                (costs.cost_between(TestId(0), None) / SEARCH_SHARE).max(context.stage.startup * 3)
            } else {
                let rest = costs.cost_between(self.first_covering(), None);
                (rest / SEARCH_SHARE).min(costs.cost_between(self.first_covering(), last) / 2)
            };
            self.search(context.priorities.rounds(mutant, &self.assignment, budget).into(), context);
        }
    }

    fn search(&mut self, rounds: VecDeque<Vec<TestId>>, context: &Context) {
        // A run in order begins with the first covering test anyway.
        let is_pointless = rounds.len() == 1 && rounds[0] == [self.first_covering()] && !context.passes_are_costly;
        self.step = if rounds.is_empty() || is_pointless { Step::InOrder } else { Step::Search(rounds) };
    }

    /// About how long the runs take that this mutant has yet to have.
    pub fn expected_cost(&self, context: &Context) -> Duration {
        let (startup, costs) = (context.stage.startup, &context.priorities);
        match self.step {
            Step::Single(test) => (startup + costs.cost(test)) * 2,
            _ if self.failed_runs > 0 => startup * 4,
            _ => startup * 3 + costs.cost_between(self.first_covering(), None) / 4,
        }
    }

    pub fn next_run(&self) -> Run {
        let mutant = Some(self.assignment.mutant);
        let (mutant, only, limit) = match &self.step {
            Step::New | Step::InOrder => (mutant, None, self.limit),
            Step::Search(rounds) => (mutant, Some(rounds[0].clone()), Limit::Search),
            Step::Check(tests, _) => (None, Some(tests.clone()), Limit::Short),
            Step::Single(test) => (mutant, Some(vec![*test]), Limit::Short),
            Step::Verify(tests, _) if *tests.end() == END => (None, None, Limit::Full),
            Step::Verify(tests, _) => {
                (None, Some((tests.start().0..=tests.end().0).map(TestId).collect()), Limit::Full)
            }
        };
        Run { mutant, only, limit, is_first: self.failed_runs == 0 }
    }

    /// Takes the outcome of [`Self::next_run`], which started from `checkpoint`.
    pub fn take_outcome(
        &mut self,
        outcome: Outcome,
        checkpoint: TestId,
        context: &mut Context,
        flakiness: &mut Flakiness,
    ) -> Progress {
        // A test that has failed again is a killer, even if the run has then gone on and never ended.
        let outcome = match outcome {
            Outcome::TimedOut(mut report) | Outcome::Overworked(mut report)
                if report.verdict.killed_by.iter().any(|test| self.failures.contains_key(test)) =>
            {
                report.verdict = Verdict { killed_by: report.verdict.killed_by, ..Verdict::new(Status::Killed) };
                Outcome::Failed(report)
            }
            other => other,
        };
        let is_exact_fork = context.stage.has_trunk() && matches!(self.step, Step::InOrder | Step::Single(_));
        // Being forked does not make a loop run a hundred times as often.
        let may_blame_fork = is_exact_fork && !matches!(outcome, Outcome::Overworked(_));
        match self.advance_step(outcome, context, flakiness) {
            Progress::Judged(report) if may_blame_fork && report.verdict.status.is_detected() => {
                let last = first_killer(&report, context).filter(|&killer| killer >= checkpoint).unwrap_or(END);
                if context.forks_pass.get(&checkpoint) >= Some(&last) {
                    return Progress::Judged(report);
                }
                self.step = Step::Verify(checkpoint..=last, report);
                Progress::Continue
            }
            progress => progress,
        }
    }

    /// Moves the case to its next step, given the outcome of the current one.
    fn advance_step(&mut self, outcome: Outcome, context: &mut Context, flakiness: &mut Flakiness) -> Progress {
        match (std::mem::replace(&mut self.step, Step::InOrder), outcome) {
            (_, Outcome::Declined(reason) | Outcome::Lost(reason)) => return Progress::Declined(reason),
            (_, Outcome::Decided(report)) => return Progress::Judged(report),

            (Step::New | Step::InOrder, Outcome::Passed) => return self.survive(context, flakiness),
            (Step::New | Step::InOrder, Outcome::Failed(report)) => {
                // The tests before the one that has now failed have passed.
                let killer = first_killer(&report, context);
                self.failures
                    .retain(|name, _| context.priorities.test_named(name).is_none_or(|test| Some(test) >= killer));
                let later = self.failures.keys().find_map(|name| context.priorities.test_named(name));
                let was_found_by_search = !self.has_failed_in_order;
                self.has_failed_in_order = true;
                let progress = self.fail(report, context, flakiness);
                // An earlier test has failed first. This trunk can still repeat the failure that the search found.
                if let (Progress::Repeat, Some(later)) = (&progress, later)
                    && was_found_by_search
                    && Some(later) != killer
                    && self.can_fork_at(later, context)
                {
                    self.step = Step::Single(later);
                    return Progress::Continue;
                }
                return progress;
            }
            (Step::New | Step::InOrder, Outcome::Overworked(report)) => return Progress::Judged(report),
            // A busy machine can make one run slow, so the verdict needs a second, with all the time allowed.
            (Step::New | Step::InOrder, Outcome::TimedOut(report)) => match self.limit {
                Limit::Search | Limit::Short => {
                    self.limit = Limit::Full;
                    self.start_over();
                }
                Limit::Full => return Progress::Judged(report),
            },

            (Step::Search(mut rounds), Outcome::Passed) if !self.has_failed_in_order => {
                rounds.pop_front();
                self.search(rounds, context);
            }
            (Step::Search(rounds), Outcome::Failed(report)) => {
                return self.check_candidate(&rounds[0], report, context, flakiness);
            }
            // The mutant is slow, so a run with a short limit would only be made again.
            (Step::Search(_), Outcome::TimedOut(_) | Outcome::Overworked(_)) => {
                self.limit = Limit::Full;
                self.start_over();
            }
            // The failure that was to be repeated needs the tests before it, or was chance.
            (Step::Search(_), _) => self.start_over(),

            (Step::Check(tests, report), Outcome::Passed) => {
                context.passing.extend((1..=tests.len()).map(|length| tests[..length].to_vec()));
                return self.follow_up(tests[tests.len() - 1], report, context, flakiness);
            }
            (Step::Check(tests, _), _) => {
                context.failing.insert(tests);
            }

            (Step::Single(test), Outcome::Failed(mut report)) => {
                report.verdict.killed_by = vec![context.stage.tests[test.0].name.clone()];
                return self.fail(report, context, flakiness);
            }
            (Step::Single(_), _) => self.start_over(),

            (Step::Verify(tests, report), Outcome::Passed) => {
                let last = context.forks_pass.entry(*tests.start()).or_default();
                *last = *tests.end().max(last);
                return Progress::Judged(report);
            }
            (Step::Verify(..), _) => {
                *self = Self::new(self.assignment.clone());
                return Progress::BadCheckpoint;
            }
        }
        Progress::Continue
    }

    /// Drops the failures so far, after a test has passed where it was expected to fail.
    fn start_over(&mut self) {
        self.needs_order |= self.failed_runs > 0;
        let failures = std::mem::take(&mut self.failures);
        if self.has_failed_in_order {
            self.unrepeated.extend(failures.into_keys());
        }
        self.failed_runs = 0;
        self.has_failed_in_order = false;
    }

    /// A test has failed in a search. That counts only if the same tests pass with no mutant.
    fn check_candidate(
        &mut self,
        round: &[TestId],
        mut report: Report,
        context: &Context,
        flakiness: &Flakiness,
    ) -> Progress {
        // A crash names no test.
        if let [only] = round {
            report.verdict.killed_by = vec![context.stage.tests[only.0].name.clone()];
        }
        let Some(candidate) = first_killer(&report, context).filter(|test| round.contains(test)) else {
            return Progress::Continue;
        };
        let tests: Vec<TestId> = round.iter().copied().filter(|&test| test <= candidate).collect();
        if context.passing.contains(&tests) {
            return self.follow_up(candidate, report, context, flakiness);
        }
        if !context.failing.contains(&tests) {
            self.step = Step::Check(tests, report);
        }
        Progress::Continue
    }

    /// Counts a search's failure. It repeats one in the suite's own state, or else must be repeated there.
    fn follow_up(&mut self, candidate: TestId, report: Report, context: &Context, flakiness: &Flakiness) -> Progress {
        if self.has_failed_in_order {
            return self.fail(report, context, flakiness);
        }
        self.count(&report, context);
        self.repeat(Some(candidate), &report, context)
    }

    /// Counts a failed run, and a failure for each test that it names.
    fn count(&mut self, report: &Report, context: &Context) {
        if self.failed_runs == 0 {
            self.candidate = first_killer(report, context);
        }
        self.failed_runs += 1;
        for test in blamed_tests(&report.verdict) {
            *self.failures.entry(test).or_default() += 1;
        }
    }

    fn can_fork_at(&self, test: TestId, context: &Context) -> bool {
        let is_covering = self.assignment.covering.binary_search(&test).is_ok();
        context.stage.has_trunk() && is_covering && !context.unusable.contains(&test) && !context.wants_all_killers
    }

    /// The cheapest way to have a test fail again: at its checkpoint, alone, or in order.
    fn step_to_repeat(&self, killer: Option<TestId>, context: &Context) -> Step {
        let Some(killer) = killer.filter(|_| !self.needs_order && !context.wants_all_killers) else {
            return Step::InOrder;
        };
        let (stage, costs) = (&context.stage, &context.priorities);
        let start = if stage.has_trunk() { self.first_covering() } else { TestId(0) };
        let saved = costs.cost_between(start, Some(killer)).saturating_sub(costs.cost(killer));
        let can_fork = self.can_fork_at(killer, context);
        if saved <= stage.startup * NEAR && !(can_fork && killer == start) {
            Step::InOrder
        } else if can_fork {
            Step::Single(killer)
        } else if !stage.has_trunk() && !context.failing.contains(&vec![killer]) {
            Step::Search([vec![killer]].into())
        } else {
            Step::InOrder
        }
    }

    /// Counts a failure that is evidence of a kill. The mutant is killed if it has now failed often enough, and
    /// otherwise the failure must be repeated.
    fn fail(&mut self, mut report: Report, context: &Context, flakiness: &Flakiness) -> Progress {
        self.count(&report, context);
        let blamed_tests = blamed_tests(&report.verdict);
        // What makes a test fail unmutated may be the trunk's age, and all its forks share that.
        if context.stage.has_trunk() && blamed_tests.iter().all(|test| flakiness.is_flaky(test)) {
            return Progress::Declined(FLAKY_KILLER);
        }
        let is_believed = |test: &Arc<str>| self.failures[test] >= flakiness.failures_needed(test);
        if blamed_tests.iter().any(is_believed) {
            report.verdict.killed_by.retain(is_believed);
            return Progress::Judged(report);
        }
        let most_needed = self.failures.keys().map(|test| flakiness.failures_needed(test)).max().unwrap_or(0);
        if self.failed_runs >= most_needed + SPARE_FAILURES {
            return Progress::Judged(report);
        }
        self.repeat(first_killer(&report, context), &report, context)
    }

    fn repeat(&mut self, killer: Option<TestId>, failure: &Report, context: &Context) -> Progress {
        self.step = self.step_to_repeat(killer, context);
        if failure.is_independent { Progress::Continue } else { Progress::Repeat }
    }

    /// The suite has passed in order, so any earlier failure with this mutant was chance.
    fn survive(&mut self, context: &Context, flakiness: &mut Flakiness) -> Progress {
        if context.stage.has_trunk() {
            flakiness.add_partial_pass()
        } else {
            flakiness.add_pass()
        }
        self.start_over();
        for test in std::mem::take(&mut self.unrepeated) {
            flakiness.add_unrepeated_failure(test);
        }
        match self.assignment.doubt {
            Some(doubt) => Progress::Declined(doubt),
            None => Progress::Judged(Verdict::new(Status::Survived).into()),
        }
    }

    /// How many runs have failed with this mutant.
    pub fn failed_runs(&self) -> u32 {
        self.failed_runs
    }
}

/// The earliest test that a report names.
pub fn first_killer(report: &Report, context: &Context) -> Option<TestId> {
    report.verdict.killed_by.iter().filter_map(|name| context.priorities.test_named(name)).min()
}

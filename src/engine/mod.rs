//! Decides what to run next and what it proves. It is a state machine that does no I/O.
//!
//! Mutants are judged in stages, one for each executor, and the plain loop is the last. Within a stage, each worker
//! asks for a task with [`Engine::next`] and brings its outcome to [`Engine::finish`]. `evidence` holds the rules for
//! one mutant. This file holds those for all: the queue, the budget, control runs, and when a verdict is final.

mod evidence;
mod flaky;
#[cfg(test)]
mod model;
mod priority;
#[cfg(test)]
mod schedule;
mod task;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use evidence::{Case, Context, END, Progress};
use flaky::Flakiness;
pub use flaky::culprits;
pub use task::*;

use crate::mutant::{Method, Mutant, Status, Verdict};

/// Control runs that only the clock calls for take one part in so many of a worker's time.
const CONTROL_SHARE: u32 = 40;
/// Where a control run takes less than this, the first few come sooner, so that a short run can be resumed too.
const CHEAP_CONTROL: Duration = Duration::from_millis(250);
/// At most so many verdicts await a control run: in the plain loop, and in any other stage.
const MOST_PROVISIONAL: (usize, usize) = (50, 256);
/// A stage is given up when the unmutated code fails so often in a row, or its trunks so often in all.
const MOST_SETBACKS: u32 = 5;
/// A trunk's pass through the suite serves mutants that are expected to take so many times as long.
const BATCH_SHARE: u32 = 60;
/// A second trunk runs tests only to help with mutants that take at least one part in so many of those tests' time.
const HELP_SHARE: u32 = 4;
/// Spare control runs look for flaky tests. A worker spends at most so long on a stage's control runs for that: as a
/// rule, and after a failure that did not repeat.
const SPARE_TIME: (Duration, Duration) = (Duration::from_millis(600), Duration::from_secs(2));

const UNSTEADY: &str = "the unmutated tests do not pass reliably when they are run this way";
const FLAKY_KILLER: &str = "the test that killed it proved to be flaky";

#[derive(Clone, Copy)]
pub struct Settings {
    pub workers: usize,
    /// No mutant is begun after this time.
    pub budget: Option<Duration>,
    /// The tests can reach things that no worker restores, such as a database server.
    pub has_outside_access: bool,
    pub wants_all_killers: bool,
}

#[derive(Default)]
struct Entry {
    /// It is pending until the mutant has a provisional or a final verdict.
    verdict: Verdict,
    /// The mutant is in the queue or with a worker.
    is_taken: bool,
    /// Why the last executor declined it.
    fallback: Option<&'static str>,
    /// How many runs failed before it counted as killed.
    failed_runs: u32,
    /// Its assignment in this stage, in case its verdict is withdrawn.
    assignment: Option<Assignment>,
}

#[derive(Default)]
struct WorkerState {
    /// The checkpoint at which its trunk stands, if it has one.
    checkpoint: Option<TestId>,
    /// The task that it is doing, and when that began.
    task: Option<(Task, Duration)>,
    /// The mutant that it is busy with. It keeps it while it can, since it may have built it.
    case: Option<Case>,
    /// Its next control run makes these verdicts final. So does its trunk, when it passes the test beside each.
    provisional: Vec<(MutantId, TestId)>,
    /// Failures that may not be repeated yet, since the repeat could share their cause. With a trunk they wait for a
    /// new one, because all its forks draw the same random numbers. With outside access they wait for a control run,
    /// because a service may be down.
    unrepeated: Vec<Case>,
    /// The unmutated runs that have failed since one last passed.
    failures: Vec<Report>,
    controls: u32,
    control_time: Duration,
    last_control: Duration,
}

pub struct Engine<'a> {
    mutants: &'a [Mutant],
    settings: Settings,
    entries: Vec<Entry>,
    flakiness: Flakiness,
    /// Verdicts that were reached before a stage began. Any worker's control run makes them final.
    proposed: Vec<MutantId>,
    updates: Vec<Update>,

    context: Context,
    workers: Vec<WorkerState>,
    /// Mutants wait here in the user's order, and enter the queue a batch at a time.
    waiting: VecDeque<MutantId>,
    queue: BTreeMap<TestId, VecDeque<Case>>,
    /// How often a trunk or a fork server has failed in this stage, and how often it may.
    setbacks: (u32, u32),
    is_given_up: bool,
    /// The tests that have killed in this stage, to which spare control runs are narrowed. It is `None` once a killer
    /// has no name, or a narrowed control run has failed.
    killers: Option<BTreeSet<TestId>>,
    has_killed: bool,
}

impl<'a> Engine<'a> {
    pub fn new(mutants: &'a [Mutant], settings: Settings) -> Self {
        let stage = Stage { method: Method::Plain, tests: Vec::new(), startup: Duration::ZERO, whole: Duration::ZERO };
        Self {
            mutants,
            settings,
            entries: mutants.iter().map(|_| Entry::default()).collect(),
            flakiness: Flakiness::default(),
            proposed: Vec::new(),
            updates: Vec::new(),
            context: Context::new(stage, 0, false),
            workers: Vec::new(),
            waiting: VecDeque::new(),
            queue: BTreeMap::new(),
            setbacks: (0, 0),
            is_given_up: false,
            killers: None,
            has_killed: false,
        }
    }

    /// Takes over a final verdict from an unfinished run.
    pub fn resume(&mut self, mutant: MutantId, verdict: Verdict) {
        self.entries[mutant.0].failed_runs = flaky::LEAST_FAILURES;
        self.entries[mutant.0].verdict = verdict.clone();
        self.updates.extend([Update::Provisional(mutant, verdict.clone().into()), Update::Final(mutant, verdict)]);
    }

    /// Records that a test has failed with no mutant and then passed, outside any stage.
    pub fn mark_flaky(&mut self, test: Arc<str>) {
        self.flakiness.add_unmutated_failure(test);
    }

    pub fn flaky_tests(&self) -> Vec<Arc<str>> {
        self.flakiness.flaky_tests()
    }

    /// Takes a verdict that needed no run of the tests with the mutant.
    pub fn propose(&mut self, mutant: MutantId, method: Method, report: Report) {
        // A build may have failed for a fault of the machine, which a control run would show.
        if self.record(mutant, method, report).is_undetected() {
            self.make_final(mutant);
        } else {
            self.proposed.push(mutant);
        }
    }

    /// Records why an executor does not take a mutant.
    pub fn decline(&mut self, mutant: MutantId, reason: &'static str) {
        let entry = &mut self.entries[mutant.0];
        (entry.fallback, entry.is_taken, entry.assignment) = (Some(reason), false, None);
    }

    pub fn is_pending(&self, mutant: MutantId) -> bool {
        self.entries[mutant.0].verdict.status == Status::Pending
    }

    fn is_out_of_time(&self, now: Duration) -> bool {
        self.settings.budget.is_some_and(|budget| now >= budget)
    }

    /// The changes since the last call.
    pub fn take_updates(&mut self) -> Vec<Update> {
        std::mem::take(&mut self.updates)
    }

    /// Withdraws the kills that no longer have enough evidence, now that more is known of flaky tests. They are
    /// judged again in this stage if that can be, and else in a later one. Returns whether there were any.
    fn review_kills(&mut self) -> bool {
        let is_weak = |entry: &Entry| {
            let needed = || culprits(&entry.verdict).iter().map(|test| self.flakiness.failures_needed(test)).min();
            entry.verdict.status == Status::Killed && entry.failed_runs > 0 && Some(entry.failed_runs) < needed()
        };
        let weak: Vec<usize> = (0..self.entries.len()).filter(|&index| is_weak(&self.entries[index])).collect();
        for &index in &weak {
            let entry = &mut self.entries[index];
            entry.verdict = Verdict::default();
            self.updates.push(Update::Withdrawn(MutantId(index)));
            if self.context.stage.method == Method::Plain {
                entry.assignment = Some(Assignment::new(MutantId(index)));
            }
            if entry.assignment.is_some() && !self.context.stage.has_trunk() && !self.is_given_up {
                entry.is_taken = true;
                self.waiting.push_back(MutantId(index));
            } else {
                self.decline(MutantId(index), FLAKY_KILLER);
            }
        }
        !weak.is_empty()
    }

    /// Starts a stage, once every worker is done with the last. The assignments are in the order to judge them in.
    pub fn begin(&mut self, stage: Stage, assignments: Vec<Assignment>, now: Duration) {
        self.context = Context::new(stage, assignments.len(), self.settings.wants_all_killers);
        (self.killers, self.has_killed) = (Some(BTreeSet::new()), false);
        self.workers = (0..self.settings.workers).map(|_| WorkerState::default()).collect();
        self.workers.iter_mut().for_each(|worker| worker.last_control = now);
        self.entries.iter_mut().for_each(|entry| (entry.assignment, entry.is_taken) = (None, false));
        self.waiting = assignments.iter().map(|assignment| assignment.mutant).collect();
        self.queue.clear();
        (self.setbacks, self.is_given_up) = ((0, MOST_SETBACKS + assignments.len() as u32 / 100), false);
        for assignment in assignments {
            let entry = &mut self.entries[assignment.mutant.0];
            (entry.assignment, entry.is_taken) = (Some(assignment), true);
        }
    }

    /// What an idle worker is to do. `now` is the time since the run began.
    pub fn next(&mut self, worker: WorkerId, now: Duration) -> Next {
        match self.choose(worker, now) {
            Some(task) => {
                self.workers[worker.0].task = Some((task.clone(), now));
                Next::Task(task)
            }
            None if self.workers.iter().any(|other| other.task.is_some()) => Next::Wait,
            None if self.review_kills() => self.next(worker, now),
            None => Next::Done,
        }
    }

    fn choose(&mut self, worker: WorkerId, now: Duration) -> Option<Task> {
        if self.is_given_up {
            return None;
        }
        let state = &self.workers[worker.0];
        if let Some(case) = &state.case {
            return Some(Task::Run(case.next_run()));
        }
        if !state.failures.is_empty() || self.is_control_due(state, now) {
            return Some(self.control(worker));
        }
        if let Some(task) = self.work(worker, now) {
            return Some(task);
        }
        let state = &self.workers[worker.0];
        let last_killer = state.provisional.iter().map(|(_, killer)| killer.0).max();
        let is_among_tests = |last: &usize| *last < self.context.stage.tests.len().saturating_sub(1);
        if let Some(last) = last_killer.filter(is_among_tests).filter(|_| self.proposed.is_empty()) {
            if self.context.stage.has_trunk() {
                return Some(Task::Advance(TestId(last + 1)));
            }
            // The tests after the last killer have had no part in any kill.
            if self.killers.is_some() && !self.settings.has_outside_access {
                return Some(Task::Run(Run::unmutated(Some((0..=last).map(TestId).collect()))));
            }
        }
        if worker.0 == 0 && !self.proposed.is_empty() || self.awaiting(state) > 0 {
            return Some(self.control(worker));
        }
        if self.is_out_of_time(now) { None } else { self.spare_control(worker) }
    }

    /// The next task for a mutant. A trunk only moves forward, so a worker takes the nearest mutant ahead of it.
    fn work(&mut self, worker: WorkerId, now: Duration) -> Option<Task> {
        loop {
            let needs_new_trunk = self.context.stage.has_trunk() && !self.workers[worker.0].unrepeated.is_empty();
            // A mutant that has been begun is finished, or the budget would favour the verdicts that come quickest.
            if self.queue.is_empty() && !needs_new_trunk && !self.is_out_of_time(now) {
                self.admit_batch(now);
            }
            let state = &self.workers[worker.0];
            let here = if self.context.stage.has_trunk() { state.checkpoint } else { Some(TestId(0)) };
            let earliest = self.queue.keys().next().copied().or(needs_new_trunk.then_some(TestId(0)))?;
            let mut ahead = self.queue.range(here.unwrap_or_default()..).next().map(|(&checkpoint, _)| checkpoint);
            // A trunk that has only served searches is replaced at once, so that one pass can follow them all up.
            ahead.take_if(|ahead| needs_new_trunk && here == Some(TestId(0)) && *ahead > TestId(0));
            let Some(checkpoint) = ahead else {
                // What the trunk has not vouched for would be lost with it.
                if !state.provisional.is_empty() {
                    return None;
                }
                if !needs_new_trunk && self.is_left_to_another(worker, earliest) {
                    return None;
                }
                return Some(Task::Advance(earliest.min(here.unwrap_or_default())));
            };
            if here != Some(checkpoint) {
                if !needs_new_trunk && self.is_left_to_another(worker, checkpoint) {
                    return None;
                }
                return Some(Task::Advance(checkpoint));
            }
            let mut case = self.dequeue(checkpoint);
            case.plan(&self.context, &self.mutants[case.assignment.mutant.0]);
            if case.checkpoint(&self.context) == checkpoint {
                let run = case.next_run();
                self.workers[worker.0].case = Some(case);
                return Some(Task::Run(run));
            }
            self.enqueue(case);
        }
    }

    /// Whether a busy worker's trunk is nearer to a checkpoint, and will be through the queue too soon to need help.
    fn is_left_to_another(&self, worker: WorkerId, checkpoint: TestId) -> bool {
        let here = self.workers[worker.0].checkpoint.filter(|&here| here <= checkpoint).unwrap_or_default();
        let is_nearer = |other: &WorkerState| {
            let place = match &other.task {
                Some((Task::Advance(goal), _)) => Some(*goal),
                Some((Task::Run(_), _)) => other.checkpoint,
                Some((Task::Finish, _)) | None => None,
            };
            place.is_some_and(|place| here < place && place <= checkpoint)
        };
        if !self.waiting.is_empty() || !self.workers.iter().any(is_nearer) {
            return false;
        }
        let mut allowance = self.context.priorities.cost_between(here, Some(TestId(checkpoint.0 - 1))) / HELP_SHARE;
        self.queue.values().flatten().all(|case| {
            allowance = allowance.saturating_sub(case.expected_cost(&self.context));
            !allowance.is_zero()
        })
    }

    /// A batch is large enough to pay for a trunk's pass through the suite, and no larger, so that verdicts
    /// keep arriving in the user's order.
    fn admit_batch(&mut self, now: Duration) {
        let (stage, mut room) = (&self.context.stage, Duration::ZERO);
        if stage.has_trunk() {
            let left = self.settings.budget.map_or(Duration::MAX, |budget| budget - now);
            room = (stage.whole * BATCH_SHARE).max(Duration::from_secs(1)).min(left / 3) * self.workers.len() as u32;
        }
        let (may_take_rest, mut admitted) = (stage.has_trunk() && self.settings.budget.is_none(), 0);
        while let Some(mutant) = self.waiting.pop_front() {
            let case = Case::new(self.entries[mutant.0].assignment.clone().expect("a waiting mutant is assigned"));
            room = room.saturating_sub(case.expected_cost(&self.context));
            self.enqueue(case);
            admitted += 1;
            // A small rest would not pay for a pass of its own.
            if room.is_zero() && !(may_take_rest && self.waiting.len() < admitted) {
                break;
            }
        }
    }

    fn enqueue(&mut self, mut case: Case) {
        if self.context.unusable.contains(&case.checkpoint(&self.context)) {
            case.leave_checkpoint();
        }
        self.queue.entry(case.checkpoint(&self.context)).or_default().push_back(case);
    }

    fn dequeue(&mut self, checkpoint: TestId) -> Case {
        let cases = self.queue.get_mut(&checkpoint).expect("a checkpoint in the queue");
        let case = cases.pop_front().expect("no list in the queue is empty");
        if cases.is_empty() {
            self.queue.remove(&checkpoint);
        }
        case
    }

    fn awaiting(&self, state: &WorkerState) -> usize {
        state.provisional.len() + if self.context.stage.has_trunk() { 0 } else { state.unrepeated.len() }
    }

    fn is_control_due(&self, state: &WorkerState, now: Duration) -> bool {
        let stage = &self.context.stage;
        let cost = state.control_time.checked_div(state.controls).unwrap_or(stage.whole);
        let mut most = if stage.method == Method::Plain { MOST_PROVISIONAL.0 } else { MOST_PROVISIONAL.1 };
        // With outside access, a kill takes two control runs, and what awaits the first must fit in the budget.
        let rounds = if self.settings.has_outside_access { state.controls / 2 } else { state.controls };
        if self.settings.has_outside_access && self.settings.budget.is_some() {
            most = 4;
        } else if cost < CHEAP_CONTROL {
            most = most.min(4 << rounds.min(8));
        }
        // A trunk vouches for most kills by going on.
        if stage.has_trunk() {
            most = MOST_PROVISIONAL.1;
        }
        let is_overdue = now - state.last_control > (cost * CONTROL_SHARE).max(Duration::from_secs(1));
        self.awaiting(state) >= most || self.awaiting(state) > 0 && is_overdue
    }

    /// A run that only looks for flaky tests. Until one is suspected, only those that have killed matter.
    fn spare_control(&self, worker: WorkerId) -> Option<Task> {
        let (state, stage) = (&self.workers[worker.0], &self.context.stage);
        let allowance = if self.flakiness.has_suspects() { SPARE_TIME.1 } else { SPARE_TIME.0 };
        let killers = self.killers.as_ref().filter(|_| !self.flakiness.has_suspects());
        let cost = match killers {
            Some(killers) => killers.iter().map(|&test| self.context.priorities.cost(test)).sum(),
            None => stage.whole,
        };
        let is_at_start = !stage.has_trunk() || state.checkpoint == Some(TestId(0));
        let cost = cost.max(if is_at_start { stage.startup } else { stage.whole / 2 });
        let is_useful = self.has_killed || self.flakiness.has_suspects();
        if !is_useful || self.flakiness.has_enough_passes() || state.control_time + cost >= allowance {
            return None;
        }
        if !is_at_start {
            return Some(Task::Advance(TestId(0)));
        }
        Some(Task::Run(Run::unmutated(killers.map(|killers| killers.iter().copied().collect()))))
    }

    /// A control run starts where the mutants' runs did, so that it meets whatever they met.
    fn control(&self, worker: WorkerId) -> Task {
        let state = &self.workers[worker.0];
        match state.checkpoint {
            _ if !self.context.stage.has_trunk() => {}
            None => return Task::Advance(TestId(0)),
            Some(checkpoint) if self.context.unusable.contains(&checkpoint) => return Task::Finish,
            // After a failure, the run is there to try every test.
            Some(TestId(1..)) if !state.failures.is_empty() && self.awaiting(state) == 0 => {
                return Task::Advance(TestId(0));
            }
            Some(_) => {}
        }
        Task::Run(Run::unmutated(None))
    }

    /// Takes the outcome of the task that a worker was given.
    pub fn finish(&mut self, worker: WorkerId, outcome: Outcome, now: Duration) -> Result<(), Broken> {
        let state = &mut self.workers[worker.0];
        let (task, began) = state.task.take().expect("the worker has a task");
        let case = state.case.take();
        if self.is_given_up {
            return Ok(());
        }
        let loss = if let Outcome::Lost(reason) = outcome { Some(reason) } else { None };
        let old_checkpoint = state.checkpoint;
        state.checkpoint.take_if(|_| !matches!(task, Task::Run(_)));
        match (task, case, outcome) {
            (_, Some(case), outcome) => self.pursue(worker, case, outcome),
            (Task::Advance(checkpoint), _, outcome @ (Outcome::Passed | Outcome::Declined(_))) => {
                state.checkpoint = Some(checkpoint);
                let passed: Vec<_> = state.provisional.extract_if(.., |(_, killer)| *killer < checkpoint).collect();
                if state.provisional.is_empty() {
                    state.last_control = now;
                }
                passed.into_iter().for_each(|(mutant, _)| self.make_final(mutant));
                if old_checkpoint.is_none_or(|old| old >= checkpoint) {
                    self.release(worker);
                }
                if let Outcome::Declined(reason) = outcome {
                    self.avoid(checkpoint, reason);
                }
            }
            (Task::Run(Run { only: Some(_), .. }), _, outcome) => {
                state.control_time += now - began;
                match outcome {
                    Outcome::Passed => {
                        let vouched = std::mem::take(&mut state.provisional);
                        vouched.into_iter().for_each(|(mutant, _)| self.make_final(mutant));
                        self.flakiness.add_partial_pass();
                    }
                    // One of them may be flaky, or may need a test that was left out.
                    _ => self.killers = None,
                }
            }
            (_, _, Outcome::Passed) => {
                (state.controls, state.last_control) = (state.controls + 1, now);
                state.control_time += now - began;
                self.vouch(worker);
            }
            (_, _, Outcome::Lost(_)) => {}
            (_, _, Outcome::Declined(reason)) => self.give_up(reason),
            (_, _, Outcome::Failed(report) | Outcome::TimedOut(report))
            | (_, _, Outcome::Overworked(report) | Outcome::Decided(report)) => self.distrust(worker, report)?,
        }
        if let Some(reason) = loss {
            self.workers[worker.0].checkpoint = None;
            self.void(worker);
            self.suffer_setback(reason);
        }
        Ok(())
    }

    /// Goes on with a mutant after one of its runs.
    fn pursue(&mut self, worker: WorkerId, mut case: Case, outcome: Outcome) {
        let (mutant, stage_has_trunk) = (case.assignment.mutant, self.context.stage.has_trunk());
        let state = &mut self.workers[worker.0];
        let checkpoint = state.checkpoint.unwrap_or_default();
        let progress = case.absorb(outcome, checkpoint, &mut self.context, &mut self.flakiness);
        // The mutant's neighbours are searched before its failure is repeated, so they learn from it now.
        if let Some(killer) = case.candidate.take() {
            self.context.priorities.add_kill(&self.mutants[mutant.0], killer);
        }
        match progress {
            Progress::Repeat if stage_has_trunk || self.settings.has_outside_access => state.unrepeated.push(case),
            Progress::Continue | Progress::Repeat => {
                if !stage_has_trunk || state.checkpoint == Some(case.checkpoint(&self.context)) {
                    state.case = Some(case);
                } else {
                    self.enqueue(case);
                }
            }
            Progress::Declined(reason) => self.decline(mutant, reason),
            Progress::BadCheckpoint => {
                self.enqueue(case);
                self.avoid(checkpoint, UNSTEADY);
            }
            Progress::Judged(mut report) => {
                let killer = evidence::first_killer(&report, &self.context);
                if report.verdict.status == Status::Killed {
                    self.has_killed = true;
                    match (&mut self.killers, killer) {
                        (Some(killers), Some(killer)) => drop(killers.insert(killer)),
                        _ => self.killers = None,
                    }
                }
                let (covering, verdict) = (&case.assignment.covering, &mut report.verdict);
                let named = if self.settings.wants_all_killers { covering.len() } else { Verdict::MAX_NAMES };
                let name = |test: &TestId| self.context.stage.tests[test.0].name.clone();
                verdict.reached_by = covering.iter().take(named).map(name).collect();
                verdict.reached = Some(covering.len()).filter(|&count| count > 0);
                self.entries[mutant.0].failed_runs = case.failed_runs();
                // A pass needs nothing to vouch for it, unless tests skip what they cannot reach.
                let status = self.record(mutant, self.context.stage.method, report);
                if status.is_undetected() && !self.settings.has_outside_access {
                    self.make_final(mutant);
                } else {
                    let killer = killer.filter(|&killer| killer >= checkpoint);
                    self.workers[worker.0].provisional.push((mutant, killer.unwrap_or(END)));
                }
            }
        }
    }

    fn record(&mut self, mutant: MutantId, method: Method, mut report: Report) -> Status {
        let entry = &mut self.entries[mutant.0];
        (report.verdict.judged_by, report.verdict.fallback) = (Some(method), entry.fallback.map(Arc::from));
        (entry.verdict, entry.is_taken) = (report.verdict.clone(), false);
        self.updates.push(Update::Provisional(mutant, report));
        entry.verdict.status
    }

    fn make_final(&mut self, mutant: MutantId) {
        // Only what a review of the kills needs is kept here.
        let kept = &mut self.entries[mutant.0].verdict;
        let summary = Verdict { killed_by: kept.killed_by.clone(), ..Verdict::new(kept.status) };
        self.updates.push(Update::Final(mutant, std::mem::replace(kept, summary)));
    }

    /// A control run has passed, so the failures before it were the mutants' doing.
    fn vouch(&mut self, worker: WorkerId) {
        let state = &mut self.workers[worker.0];
        for failure in std::mem::take(&mut state.failures) {
            culprits(&failure.verdict).into_iter().for_each(|test| self.flakiness.add_unmutated_failure(test));
        }
        // A fork from a later checkpoint leaves out tests, and may only replay the trunk's luck.
        if state.checkpoint.is_none_or(|checkpoint| checkpoint == TestId(0)) {
            self.flakiness.add_pass();
        }
        let mut vouched: Vec<MutantId> = state.provisional.drain(..).map(|(mutant, _)| mutant).collect();
        vouched.append(&mut self.proposed);
        vouched.into_iter().for_each(|mutant| self.make_final(mutant));
        if !self.context.stage.has_trunk() {
            self.release(worker);
        }
    }

    fn release(&mut self, worker: WorkerId) {
        std::mem::take(&mut self.workers[worker.0].unrepeated).into_iter().for_each(|case| self.enqueue(case));
    }

    /// The unmutated code has failed, so nothing that the worker has found since its last control run counts.
    fn distrust(&mut self, worker: WorkerId, report: Report) -> Result<(), Broken> {
        let (culprits, checkpoint) = (culprits(&report.verdict), self.workers[worker.0].checkpoint);
        if self.context.stage.has_trunk() && checkpoint != Some(TestId(0)) {
            // Forking may be to blame, or the time that the trunk has waited. So the tests are only suspects.
            culprits.into_iter().for_each(|test| self.flakiness.add_unrepeated_failure(test));
            self.void(worker);
            checkpoint.into_iter().for_each(|checkpoint| self.avoid(checkpoint, UNSTEADY));
            self.suffer_setback(UNSTEADY);
            return Ok(());
        }
        // A test that is known to be flaky tells nothing new.
        if !culprits.iter().all(|test| self.flakiness.is_flaky(test)) {
            self.void(worker);
        }
        let needed = culprits.iter().map(|test| self.flakiness.failures_needed(test)).min();
        let failures = &mut self.workers[worker.0].failures;
        if failures.len() as u32 + 1 < needed.unwrap_or(0).max(MOST_SETBACKS) {
            failures.push(report);
        } else if self.context.stage.method == Method::Plain {
            return Err(Broken(report.log));
        } else {
            self.give_up(UNSTEADY);
        }
        Ok(())
    }

    /// Puts the mutants that await the worker's control run back in the queue, with no evidence.
    fn void(&mut self, worker: WorkerId) {
        let state = &mut self.workers[worker.0];
        let (provisional, unrepeated) = (std::mem::take(&mut state.provisional), std::mem::take(&mut state.unrepeated));
        for (mutant, _) in provisional {
            self.entries[mutant.0].verdict = Verdict::default();
            self.entries[mutant.0].is_taken = true;
            self.updates.push(Update::Withdrawn(mutant));
            self.waiting.push_front(mutant);
        }
        unrepeated.into_iter().for_each(|case| self.waiting.push_front(case.assignment.mutant));
    }

    /// The trunk cannot be forked at a checkpoint, so the mutants that wait there start from the first.
    fn avoid(&mut self, checkpoint: TestId, reason: &'static str) {
        if checkpoint == TestId(0) {
            return self.give_up(reason);
        }
        self.context.unusable.insert(checkpoint);
        self.queue.remove(&checkpoint).into_iter().flatten().for_each(|case| self.enqueue(case));
    }

    fn suffer_setback(&mut self, reason: &'static str) {
        self.setbacks.0 += 1;
        if self.setbacks.0 >= self.setbacks.1 {
            self.give_up(reason);
        }
    }

    /// Leaves every mutant with no final verdict to the next stage.
    fn give_up(&mut self, reason: &'static str) {
        self.is_given_up = true;
        (0..self.workers.len()).for_each(|worker| self.void(WorkerId(worker)));
        for index in 0..self.entries.len() {
            if self.entries[index].is_taken {
                self.decline(MutantId(index), reason);
            }
        }
    }
}

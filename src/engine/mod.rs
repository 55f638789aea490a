//! Decides what to run next and what it proves. It is a state machine that does no I/O.
//!
//! Mutants are judged in stages, one for each executor, and the plain loop is the last. Within a stage, each worker
//! asks for a task with [`Engine::next`] and brings its outcome to [`Engine::finish`]. `evidence` holds the rules for
//! one mutant. `schedule` chooses each worker's task. This file decides when a verdict is final, and when it is void.

mod evidence;
mod flaky;
#[cfg(test)]
mod model;
mod priority;
#[cfg(test)]
mod scenarios;
mod schedule;
#[cfg(test)]
mod simulation;
mod task;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use evidence::{Case, Context, END, Progress};
use flaky::Flakiness;
pub use flaky::blamed_tests;
pub use task::*;

use crate::mutant::{Method, Mutant, Status, Verdict};

/// A stage is given up when the unmutated code fails this often in a row, or its trunks fail this often in all.
const MOST_SETBACKS: u32 = 5;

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

/// What the engine knows of one mutant, across all stages.
#[derive(Default)]
struct Entry {
    /// It is pending until the mutant has a provisional or a final verdict.
    verdict: Verdict,
    /// Why the last executor declined it.
    fallback: Option<&'static str>,
    /// How many runs failed before it counted as killed.
    failed_runs: u32,
    /// Its assignment in this stage, in case its verdict is withdrawn.
    assignment: Option<Assignment>,
}

/// What the engine knows of one worker in the current stage.
#[derive(Default)]
struct WorkerState {
    /// The checkpoint at which its trunk stands, if it has one.
    checkpoint: Option<TestId>,
    /// The task that it is doing, and when that began.
    task: Option<(Task, Duration)>,
    /// The mutant that the worker is busy with. The worker keeps that mutant as long as it can, since it may have built
    /// it.
    case: Option<Case>,
    /// The verdicts that await this worker's next control run, each with its killing test. The trunk also makes one
    /// final, by passing that test.
    provisional: Vec<(MutantId, TestId)>,
    /// Failures that may not be repeated yet, since the repeat could share their cause. With a trunk they wait for a
    /// new one, if all its forks draw the same random numbers. With outside access they wait for a control run,
    /// because a service may be down.
    unrepeated: Vec<Case>,
    /// The unmutated runs that have failed since one last passed.
    failures: Vec<Report>,
    /// How many control runs have passed, the time that they took, and when the last one ended.
    controls: u32,
    control_time: Duration,
    last_control: Duration,
}

/// The state of all mutants and workers of one suite.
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
    /// The mutants that are ready for their next run, by the checkpoint from which it must start.
    queue: BTreeMap<TestId, VecDeque<Case>>,
    /// How often a trunk or a fork server has failed in this stage, and how often it may.
    setbacks: u32,
    allowed_setbacks: u32,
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
            setbacks: 0,
            allowed_setbacks: 0,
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
        entry.fallback = Some(reason);
        entry.assignment = None;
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
            let needed = || blamed_tests(&entry.verdict).iter().map(|test| self.flakiness.failures_needed(test)).min();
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
        self.killers = Some(BTreeSet::new());
        self.has_killed = false;
        self.workers = (0..self.settings.workers).map(|_| WorkerState::default()).collect();
        for worker in &mut self.workers {
            worker.last_control = now;
        }
        for entry in &mut self.entries {
            entry.assignment = None;
        }
        self.waiting = assignments.iter().map(|assignment| assignment.mutant).collect();
        self.queue.clear();
        self.setbacks = 0;
        self.allowed_setbacks = MOST_SETBACKS + assignments.len() as u32 / 100;
        self.is_given_up = false;
        for assignment in assignments {
            let entry = &mut self.entries[assignment.mutant.0];
            entry.assignment = Some(assignment);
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
        if !matches!(task, Task::Run(_)) {
            state.checkpoint = None;
        }
        match (task, case, outcome) {
            (_, Some(case), outcome) => self.continue_case(worker, case, outcome),
            (Task::Advance(checkpoint), _, outcome @ (Outcome::Passed | Outcome::Declined(_))) => {
                state.checkpoint = Some(checkpoint);
                let passed: Vec<_> = state.provisional.extract_if(.., |(_, killer)| *killer < checkpoint).collect();
                if state.provisional.is_empty() {
                    state.last_control = now;
                }
                for (mutant, _) in passed {
                    self.make_final(mutant);
                }
                if old_checkpoint.is_none_or(|old| old >= checkpoint) {
                    self.requeue_unrepeated(worker);
                }
                if let Outcome::Declined(reason) = outcome {
                    self.avoid_checkpoint(checkpoint, reason);
                }
            }
            (Task::Run(Run { only: Some(_), .. }), _, outcome) => {
                state.control_time += now - began;
                match outcome {
                    Outcome::Passed => {
                        let confirmed = std::mem::take(&mut state.provisional);
                        for (mutant, _) in confirmed {
                            self.make_final(mutant);
                        }
                        self.flakiness.add_partial_pass();
                    }
                    // One of them may be flaky, or may need a test that was left out.
                    _ => self.killers = None,
                }
            }
            (_, _, Outcome::Passed) => {
                state.controls += 1;
                state.last_control = now;
                state.control_time += now - began;
                self.accept_control_run(worker);
            }
            (_, _, Outcome::Lost(_)) => {}
            (_, _, Outcome::Declined(reason)) => self.give_up(reason),
            (_, _, Outcome::Failed(report) | Outcome::TimedOut(report))
            | (_, _, Outcome::Overworked(report) | Outcome::Decided(report)) => {
                self.handle_failed_control_run(worker, report)?
            }
        }
        if let Some(reason) = loss {
            self.workers[worker.0].checkpoint = None;
            self.withdraw_provisional(worker);
            self.count_setback(reason);
        }
        Ok(())
    }

    /// Goes on with a mutant after one of its runs.
    fn continue_case(&mut self, worker: WorkerId, mut case: Case, outcome: Outcome) {
        let (mutant, stage_has_trunk) = (case.assignment.mutant, self.context.stage.has_trunk());
        let state = &mut self.workers[worker.0];
        let checkpoint = state.checkpoint.unwrap_or_default();
        let progress = case.take_outcome(outcome, checkpoint, &mut self.context, &mut self.flakiness);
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
                self.avoid_checkpoint(checkpoint, UNSTEADY);
            }
            Progress::Judged(mut report) => {
                let killer = evidence::first_killer(&report, &self.context);
                if report.verdict.status == Status::Killed {
                    self.has_killed = true;
                    match (&mut self.killers, killer) {
                        (Some(killers), Some(killer)) => {
                            killers.insert(killer);
                        }
                        _ => self.killers = None,
                    }
                }
                let covering = case.assignment.covering.iter().map(|test| &self.context.stage.tests[test.0].name);
                report.verdict.set_reach(covering, self.settings.wants_all_killers);
                self.entries[mutant.0].failed_runs = case.failed_runs();
                // A survivor needs no control run, unless the tests may have skipped what needs a service.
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

    /// Gives a mutant a provisional verdict, and returns its status.
    fn record(&mut self, mutant: MutantId, method: Method, mut report: Report) -> Status {
        let entry = &mut self.entries[mutant.0];
        report.verdict.judged_by = Some(method);
        report.verdict.fallback = entry.fallback.map(Arc::from);
        entry.verdict = report.verdict.clone();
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
    fn accept_control_run(&mut self, worker: WorkerId) {
        let state = &mut self.workers[worker.0];
        for failure in std::mem::take(&mut state.failures) {
            for test in blamed_tests(&failure.verdict) {
                self.flakiness.add_unmutated_failure(test);
            }
        }
        // Only a run from the start counts as a pass of the suite. A fork from a later checkpoint leaves out tests, and
        // shares the trunk's random numbers.
        if state.checkpoint.is_none_or(|checkpoint| checkpoint == TestId(0)) {
            self.flakiness.add_pass();
        }
        let mut confirmed: Vec<MutantId> = state.provisional.drain(..).map(|(mutant, _)| mutant).collect();
        confirmed.append(&mut self.proposed);
        for mutant in confirmed {
            self.make_final(mutant);
        }
        if !self.context.stage.has_trunk() {
            self.requeue_unrepeated(worker);
        }
    }

    /// Puts the failures that the worker has held back in the queue, to be repeated.
    fn requeue_unrepeated(&mut self, worker: WorkerId) {
        for case in std::mem::take(&mut self.workers[worker.0].unrepeated) {
            self.enqueue(case);
        }
    }

    /// The unmutated code has failed, so nothing that the worker has found since its last control run counts.
    fn handle_failed_control_run(&mut self, worker: WorkerId, report: Report) -> Result<(), Broken> {
        let (blamed_tests, checkpoint) = (blamed_tests(&report.verdict), self.workers[worker.0].checkpoint);
        if self.context.stage.has_trunk() && checkpoint != Some(TestId(0)) {
            // Forking may be to blame, or the time that the trunk has waited. So the tests are only suspects.
            for test in blamed_tests {
                self.flakiness.add_unrepeated_failure(test);
            }
            self.withdraw_provisional(worker);
            if let Some(checkpoint) = checkpoint {
                self.avoid_checkpoint(checkpoint, UNSTEADY);
            }
            self.count_setback(UNSTEADY);
            return Ok(());
        }
        // A test that is known to be flaky tells nothing new.
        if !blamed_tests.iter().all(|test| self.flakiness.is_flaky(test)) {
            self.withdraw_provisional(worker);
        }
        let needed = blamed_tests.iter().map(|test| self.flakiness.failures_needed(test)).min();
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
    fn withdraw_provisional(&mut self, worker: WorkerId) {
        let state = &mut self.workers[worker.0];
        let (provisional, unrepeated) = (std::mem::take(&mut state.provisional), std::mem::take(&mut state.unrepeated));
        for (mutant, _) in provisional {
            self.entries[mutant.0].verdict = Verdict::default();
            self.updates.push(Update::Withdrawn(mutant));
            self.waiting.push_front(mutant);
        }
        for case in unrepeated {
            self.waiting.push_front(case.assignment.mutant);
        }
    }

    /// The trunk cannot be forked at a checkpoint, so the mutants that wait there start from the first.
    fn avoid_checkpoint(&mut self, checkpoint: TestId, reason: &'static str) {
        if checkpoint == TestId(0) {
            return self.give_up(reason);
        }
        self.context.unusable.insert(checkpoint);
        for case in self.queue.remove(&checkpoint).into_iter().flatten() {
            self.enqueue(case);
        }
    }

    /// Counts a failure of a trunk or a fork server, and gives the stage up after too many.
    fn count_setback(&mut self, reason: &'static str) {
        self.setbacks += 1;
        if self.setbacks >= self.allowed_setbacks {
            self.give_up(reason);
        }
    }

    /// Leaves every mutant with no final verdict to the next stage.
    fn give_up(&mut self, reason: &'static str) {
        self.is_given_up = true;
        for worker in 0..self.workers.len() {
            self.withdraw_provisional(WorkerId(worker));
        }
        for index in 0..self.entries.len() {
            if self.entries[index].assignment.is_some() && self.is_pending(MutantId(index)) {
                self.decline(MutantId(index), reason);
            }
        }
    }
}

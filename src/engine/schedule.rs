//! Which task an idle worker gets: a mutant's next run, a move of its trunk, or a control run.

use std::time::Duration;

use super::evidence::Case;
use super::{Engine, Run, Task, TestId, WorkerId, WorkerState};
use crate::mutant::Method;

/// A control run is due when this many times its own cost has passed since the last.
const CONTROL_SHARE: u32 = 40;
/// Where a control run takes less than this, the first few come sooner, so that a short run can be resumed too.
const CHEAP_CONTROL: Duration = Duration::from_millis(250);
/// At most this many verdicts of one worker await a control run.
const MOST_PROVISIONAL: usize = 256;
const MOST_PROVISIONAL_IN_PLAIN_LOOP: usize = 50;
/// A batch has as many mutants as are expected to take this many times as long as a trunk's pass through the suite.
const BATCH_SHARE: u32 = 60;
/// A second trunk runs tests to reach a checkpoint only if the mutants in the queue take at least the time of those
/// tests, divided by this.
const HELP_SHARE: u32 = 4;
/// Spare control runs look for flaky tests. A worker makes them until its control runs in a stage have taken this long.
const SPARE_TIME: Duration = Duration::from_millis(600);
/// It spends longer once a failure has not repeated, since a test is then suspected.
const SPARE_TIME_WITH_SUSPECTS: Duration = Duration::from_secs(2);

impl Engine<'_> {
    /// `None` if there is nothing for this worker to do just now.
    pub(super) fn choose(&mut self, worker: WorkerId, now: Duration) -> Option<Task> {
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
                // The provisional verdicts need this trunk for their control run, so it cannot be replaced yet.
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
            // If only a few mutants are left, they join this batch, since they would not pay for a pass of their own.
            if room.is_zero() && !(may_take_rest && self.waiting.len() < admitted) {
                break;
            }
        }
    }

    pub(super) fn enqueue(&mut self, mut case: Case) {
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

    /// How many mutants wait for the worker's next control run.
    fn awaiting(&self, state: &WorkerState) -> usize {
        state.provisional.len() + if self.context.stage.has_trunk() { 0 } else { state.unrepeated.len() }
    }

    fn is_control_due(&self, state: &WorkerState, now: Duration) -> bool {
        let stage = &self.context.stage;
        let cost = state.control_time.checked_div(state.controls).unwrap_or(stage.whole);
        let mut most = if stage.method == Method::Plain { MOST_PROVISIONAL_IN_PLAIN_LOOP } else { MOST_PROVISIONAL };
        // With outside access, a kill takes two control runs, and what awaits the first must fit in the budget.
        let rounds = if self.settings.has_outside_access { state.controls / 2 } else { state.controls };
        if self.settings.has_outside_access && self.settings.budget.is_some() {
            most = 4;
        } else if cost < CHEAP_CONTROL {
            most = most.min(4 << rounds.min(8));
        }
        // A trunk confirms most kills just by going on, so it needs no early control runs.
        if stage.has_trunk() {
            most = MOST_PROVISIONAL;
        }
        let is_overdue = now - state.last_control > (cost * CONTROL_SHARE).max(Duration::from_secs(1));
        self.awaiting(state) >= most || self.awaiting(state) > 0 && is_overdue
    }

    /// A run that only looks for flaky tests. Until one is suspected, only those that have killed matter.
    fn spare_control(&self, worker: WorkerId) -> Option<Task> {
        let (state, stage) = (&self.workers[worker.0], &self.context.stage);
        let allowance = if self.flakiness.has_suspects() { SPARE_TIME_WITH_SUSPECTS } else { SPARE_TIME };
        let killers = self.killers.as_ref().filter(|_| !self.flakiness.has_suspects());
        let cost = match killers {
            Some(killers) => killers.iter().map(|&test| self.context.priorities.cost(test)).sum(),
            None => stage.whole,
        };
        let is_at_start = !stage.has_trunk() || state.checkpoint == Some(TestId(0));
        let cost = cost.max(if is_at_start { stage.startup } else { stage.whole / 2 });
        let has_mutants = || self.entries.iter().any(|entry| entry.assignment.is_some());
        let is_useful = self.has_killed || self.flakiness.has_suspects() && has_mutants();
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
            Some(_) => {}
        }
        Task::Run(Run::unmutated(None))
    }
}

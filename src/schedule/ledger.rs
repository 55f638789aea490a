//! The one owner of a suite's verdicts: it journals them, counts them and tells the observer.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::judge::{Plan, Ruling, RunError, Worker};
use crate::mutant::{Event, Judged, Mutant, Status, Verdict};
use crate::source::SystemError;
use crate::store::{Journal, Store, TestRecord};

/// Control runs that only the clock calls for take one part in so many of a worker's time.
const CONTROL_SHARE: u32 = 40;
const CHEAP_CONTROL: Duration = Duration::from_millis(250);

pub type Observer<'a> = &'a dyn Fn(Event);

pub struct Ledger<'a> {
    pub mutants: &'a [Mutant],
    pub verdicts: RefCell<Vec<Verdict>>,
    pub tests: RefCell<BTreeMap<Arc<str>, TestRecord>>,
    /// How many mutants the shortcuts left to the plain loop, by the reason.
    pub leftovers: RefCell<BTreeMap<String, usize>>,
    pub journal: RefCell<Journal>,
    pub store: &'a Store,
    pub plan: &'a Plan,
    /// What verdicts are stored under, if they may resume a run.
    pub fingerprint: Option<&'a str>,
    /// Failures that the machine may have caused, each with the worker whose next control run will tell.
    pub provisional: RefCell<Vec<(Option<usize>, usize)>>,
    pub observer: Observer<'a>,
    pub deadline: Option<Instant>,
    /// Whether the tests load each file, where that is known.
    pub loaded: RefCell<HashMap<Arc<str>, bool>>,
    pub timings: &'a Timings,
}

/// Where a run's time went.
pub struct Timings {
    last: Cell<Instant>,
    pub laps: RefCell<Vec<(&'static str, Duration)>>,
}

impl Timings {
    pub fn start() -> Self {
        Self { last: Cell::new(Instant::now()), laps: RefCell::default() }
    }

    /// Puts the time since the last lap down to `activity`.
    pub fn lap(&self, activity: &'static str) {
        self.add(activity, self.last.replace(Instant::now()).elapsed());
    }

    /// Notes a time that is part of a lap, and worth knowing by itself.
    pub fn add(&self, activity: &'static str, time: Duration) {
        let mut laps = self.laps.borrow_mut();
        match laps.iter_mut().find(|(known, _)| *known == activity) {
            Some((_, total)) => *total += time,
            None => laps.push((activity, time)),
        }
    }
}

impl Ledger<'_> {
    pub fn status(&self, index: usize) -> Status {
        self.verdicts.borrow()[index].status
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub fn note(&self, text: &str) {
        (self.observer)(Event::Note(text));
    }

    pub fn lap(&self, activity: &'static str) {
        self.timings.lap(activity);
    }

    pub fn phase(&self, text: &str) {
        (self.observer)(Event::Phase(text));
    }

    /// Records a verdict that no one worker's tests led to.
    pub fn record(&self, index: usize, ruling: Ruling) -> Result<(), SystemError> {
        self.record_from(None, index, ruling)
    }

    /// A failure is stored only once a later control run has passed.
    pub fn record_from(&self, worker: Option<usize>, index: usize, mut ruling: Ruling) -> Result<(), SystemError> {
        let (mutant, verdict) = (&self.mutants[index], &mut ruling.verdict);
        for name in verdict.reached_by.iter_mut().chain(&mut verdict.killed_by) {
            *name = self.without_secrets(name);
        }
        if self.plan.matrix {
            let mut tests = self.tests.borrow_mut();
            verdict.reached_by.iter().for_each(|name| tests.entry(name.clone()).or_default().reached += 1);
            verdict.killed_by.iter().for_each(|name| tests.entry(name.clone()).or_default().killed += 1);
        } else {
            verdict.reached_by.truncate(Verdict::MAX_NAMES);
            verdict.killed_by.truncate(Verdict::MAX_NAMES);
        }
        if verdict.status.is_undetected() {
            // A proof of equivalence may yet replace it.
            let fingerprint = self.fingerprint.filter(|_| !self.plan.proves_equivalence);
            self.journal.borrow_mut().append(mutant, verdict, fingerprint)?;
        } else {
            self.provisional.borrow_mut().push((worker, index));
        }
        self.store.write_log(&mutant.id, &ruling.log)?;
        self.announce(index, ruling.verdict);
        Ok(())
    }

    /// The provisional verdicts that a control run in this worker would make final, if it began now.
    pub fn awaiting(&self, worker: &Worker) -> Vec<usize> {
        let provisional = self.provisional.borrow();
        let theirs = provisional.iter().filter(|(owner, _)| owner.is_none_or(|number| number == worker.number));
        theirs.map(|(_, index)| *index).collect()
    }

    /// Whether so many verdicts await a control run, or some have for long enough that one costs little.
    pub fn is_control_due(&self, worker: &Worker, count: usize) -> bool {
        let (awaiting, (ended, cost)) = (self.awaiting(worker).len(), worker.last_control);
        // Where control runs are cheap the first few come sooner, so that a short run can be resumed too.
        let is_cheap = cost < CHEAP_CONTROL && !self.plan.compiles();
        let count = if is_cheap { count.min(4 << worker.controls.min(8)) } else { count };
        awaiting >= count || awaiting > 0 && ended.elapsed() > (cost * CONTROL_SHARE).max(Duration::from_secs(1))
    }

    /// Makes a control run. If it tells that the unmutated code passes, the verdicts before it are final.
    pub async fn control<'plan>(
        &self,
        worker: &mut Worker<'plan>,
        passes: impl AsyncFnOnce(&mut Worker<'plan>) -> Result<bool, RunError>,
    ) -> Result<(), RunError> {
        let (awaiting, started) = (BTreeSet::from_iter(self.awaiting(worker)), Instant::now());
        if awaiting.is_empty() || !passes(worker).await? {
            return Ok(());
        }
        worker.last_control = (Instant::now(), started.elapsed());
        worker.controls += 1;
        for (_, index) in self.provisional.borrow_mut().extract_if(.., |(_, index)| awaiting.contains(index)) {
            self.journal.borrow_mut().append(&self.mutants[index], &self.verdicts.borrow()[index], self.fingerprint)?;
        }
        Ok(())
    }

    /// Takes back the verdicts that no control run has followed.
    pub fn drop_provisional(&self) {
        for (_, index) in self.provisional.take() {
            self.verdicts.borrow_mut()[index] = Verdict::default();
        }
    }

    /// Takes back all verdicts but those that needed no run.
    pub fn drop_all(&self) {
        for verdict in self.verdicts.borrow_mut().iter_mut().filter(|verdict| verdict.status != Status::Ignored) {
            *verdict = Verdict::default();
        }
    }

    /// Replaces a verdict that has been announced.
    pub fn revise(&self, index: usize, verdict: Verdict) -> Result<(), SystemError> {
        self.journal.borrow_mut().append(&self.mutants[index], &verdict, self.fingerprint)?;
        self.verdicts.borrow_mut()[index] = verdict;
        Ok(())
    }

    pub fn announce(&self, index: usize, verdict: Verdict) {
        let judged = Judged { mutant: self.mutants[index].clone(), verdict };
        (self.observer)(Event::Judged(&judged, &self.plan.targets[&judged.mutant.file].subject.source));
        self.verdicts.borrow_mut()[index] = judged.verdict;
    }

    /// A parameterised test can be named after a value of `env`, and names go into reports.
    fn without_secrets(&self, name: &Arc<str>) -> Arc<str> {
        let secrets = self.plan.suite.env.iter().filter(|(_, value)| value.len() >= 6 && name.contains(*value));
        secrets.fold(name.clone(), |name, (key, value)| name.replace(value, &format!("${key}")).into())
    }
}

//! The one owner of a suite's verdicts: it journals them, counts them and tells the observer.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::judge::{Plan, Ruling};
use crate::mutant::{Event, Judged, Mutant, Status, Verdict};
use crate::source::SystemError;
use crate::store::{Journal, Store, TestRecord};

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
    /// What verdicts are stored under. It is dropped if the project changes during the run.
    pub fingerprint: Cell<Option<&'a str>>,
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

    pub fn record(&self, index: usize, mut ruling: Ruling) -> Result<(), SystemError> {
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
        let is_final = !(self.plan.proves_equivalence && verdict.status.is_undetected());
        self.journal.borrow_mut().append(mutant, verdict, self.fingerprint.get().filter(|_| is_final))?;
        self.store.write_log(&mutant.id, &ruling.log)?;
        self.announce(index, ruling.verdict);
        Ok(())
    }

    /// Replaces a verdict that has been announced.
    pub fn revise(&self, index: usize, verdict: Verdict) -> Result<(), SystemError> {
        self.journal.borrow_mut().append(&self.mutants[index], &verdict, self.fingerprint.get())?;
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

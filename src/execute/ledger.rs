//! The one owner of a suite's verdicts: it journals them, counts them and tells the observer.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Plan;
use crate::engine::{MutantId, Outcome, Task, Update};
use crate::mutant::{Cause, Event, Judged, Mutant, Status, Verdict};
use crate::source::SystemError;
use crate::store::{Journal, Store, Timings};

/// A function that is told of each event of a run.
pub type Observer<'a> = &'a dyn Fn(Event);

pub struct Ledger<'a> {
    pub mutants: &'a [Mutant],
    /// Only final verdicts stand here.
    pub verdicts: RefCell<Vec<Verdict>>,
    /// The status under which the observer has counted each mutant, which may be provisional.
    pub counted: RefCell<HashMap<usize, Status>>,
    pub flaky_tests: RefCell<Vec<Arc<str>>>,
    pub journal: RefCell<Journal>,
    pub store: &'a Store,
    pub plan: &'a Plan,
    /// What verdicts are stored under, if they may resume a run.
    pub fingerprint: Option<&'a str>,
    pub observer: Observer<'a>,
    pub started: Instant,
    pub deadline: Option<Instant>,
    /// Whether the tests load each file, where that is known.
    pub loaded: RefCell<HashMap<Arc<str>, bool>>,
    pub timings: &'a Timings,
}

impl Ledger<'_> {
    pub fn status(&self, index: usize) -> Status {
        self.verdicts.borrow()[index].status
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Tells the user something.
    pub fn note(&self, text: &str) {
        (self.observer)(Event::Note(text));
    }

    /// Counts the time since the last lap towards `activity`.
    pub fn lap(&self, activity: &'static str) {
        self.timings.lap(activity);
    }

    /// Tells the user that a slow step has begun.
    pub fn phase(&self, text: &str) {
        (self.observer)(Event::Phase(text));
    }

    pub fn is_loaded(&self, file: &str) -> Option<bool> {
        self.loaded.borrow().get(file).copied()
    }

    pub fn has_had_failures(&self) -> bool {
        self.counted.borrow().values().any(|status| !status.is_undetected())
    }

    /// Stores and shows a change that the engine has made.
    pub fn apply(&self, update: Update) -> Result<(), SystemError> {
        match update {
            Update::Provisional(MutantId(index), report) => {
                if !report.verdict.cached {
                    self.store.write_log(&self.mutants[index].id, &report.log)?;
                }
                self.count(index, report.verdict.status);
                Ok(())
            }
            Update::Final(MutantId(index), verdict) => self.make_final(index, verdict),
            Update::Withdrawn(MutantId(index)) => {
                tracing::debug!(mutant = %self.mutants[index].id, "its verdict is withdrawn");
                self.count(index, Status::Pending);
                if self.status(index) == Status::Pending {
                    return Ok(());
                }
                self.verdicts.borrow_mut()[index] = Verdict::default();
                self.journal.borrow_mut().append(&self.mutants[index], &Verdict::default(), None)
            }
        }
    }

    fn count(&self, index: usize, status: Status) {
        let before = self.counted.borrow_mut().insert(index, status).unwrap_or(Status::Pending);
        (self.observer)(Event::Counted(before, status));
    }

    fn make_final(&self, index: usize, mut verdict: Verdict) -> Result<(), SystemError> {
        let mutant = &self.mutants[index];
        for name in verdict.reached_by.iter_mut().chain(&mut verdict.killed_by) {
            *name = self.without_secrets(name);
        }
        if verdict.status == Status::Uncovered {
            verdict.explanation.cause = Some(Cause::NotRun);
        }
        if !self.plan.matrix {
            verdict.killed_by.truncate(Verdict::MAX_NAMES);
        }
        let Verdict { status, judged_by, fallback, reason, killed_by, .. } = &verdict;
        tracing::debug!(mutant = %mutant.id, at = mutant.location(), ?status, ?judged_by, ?fallback, ?reason, ?killed_by, "final");
        if verdict.status.is_detected() {
            self.loaded.borrow_mut().insert(mutant.file.clone(), true);
        }
        if !verdict.cached {
            // A proof of equivalence may yet replace an undetected mutant's verdict.
            let is_open = verdict.status.is_undetected() && self.plan.proves_equivalence;
            self.journal.borrow_mut().append(mutant, &verdict, self.fingerprint.filter(|_| !is_open))?;
        }
        let judged = Judged { mutant: mutant.clone(), verdict };
        (self.observer)(Event::Judged(&judged));
        self.verdicts.borrow_mut()[index] = judged.verdict;
        Ok(())
    }

    /// Writes one line of the debug log.
    pub fn log_task(&self, worker: usize, task: &Task, outcome: &Outcome, time: Duration) {
        let outcome = || match outcome {
            Outcome::Passed => "passed".to_owned(),
            Outcome::Declined(reason) => format!("declined: {reason}"),
            Outcome::Lost(reason) => format!("lost: {reason}"),
            Outcome::Failed(report)
            | Outcome::TimedOut(report)
            | Outcome::Overworked(report)
            | Outcome::Decided(report) => {
                let Verdict { status, reason, killed_by, .. } = &report.verdict;
                let names: Vec<Arc<str>> = killed_by.iter().map(|name| self.without_secrets(name)).collect();
                format!("{} {names:?} {}", status.name(), reason.as_deref().unwrap_or_default())
            }
        };
        match task {
            Task::Run(run) => {
                let mutant = run.mutant.map_or("none", |id| &self.mutants[id.0].id);
                let tests = || {
                    run.only.as_ref().map_or("in order".into(), |tests| {
                        format!("{:?}", Vec::from_iter(tests.iter().map(|test| test.0)))
                    })
                };
                tracing::debug!(worker, %mutant, tests = tests(), limit = ?run.limit, ?time, outcome = %outcome(), "run");
            }
            Task::Advance(test) => {
                tracing::debug!(worker, checkpoint = test.0, ?time, outcome = %outcome(), "the trunk advances")
            }
            Task::Finish => tracing::debug!(worker, ?time, outcome = %outcome(), "the trunk finishes"),
        }
    }

    /// Forgets the last round's verdicts, so that the ledger holds only what the next one reaches.
    pub fn begin_round(&self) -> Result<(), SystemError> {
        self.drop_all();
        self.counted.take();
        self.journal.replace(Journal::open(&self.store.dir)?);
        Ok(())
    }

    /// Takes back all verdicts but those that needed no run.
    pub fn drop_all(&self) {
        for verdict in self.verdicts.borrow_mut().iter_mut().filter(|verdict| verdict.status != Status::Ignored) {
            *verdict = Verdict::default();
        }
    }

    /// Replaces a verdict that has been announced.
    pub fn revise(&self, index: usize, verdict: Verdict) -> Result<(), SystemError> {
        let is_open = verdict.status.is_undetected() && self.plan.proves_equivalence;
        self.journal.borrow_mut().append(&self.mutants[index], &verdict, self.fingerprint.filter(|_| !is_open))?;
        self.verdicts.borrow_mut()[index] = verdict;
        Ok(())
    }

    /// Hides the values of `env` in a test's name. A parameterised test can be named after one, and names go into
    /// reports.
    pub fn without_secrets(&self, name: &Arc<str>) -> Arc<str> {
        let secrets = self.plan.suite.env.iter().filter(|(_, value)| value.len() >= 6 && name.contains(*value));
        secrets.fold(name.clone(), |name, (key, value)| name.replace(value, &format!("${key}")).into())
    }
}

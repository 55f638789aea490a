//! Does a whole run: locks the project, judges each suite in turn, and stores the results.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::choose::SuitePart;
use super::plan::{SandboxSettings, find_mechanism};
use super::{Chosen, Project, Selection};
use crate::config::Suite;
use crate::execute::{self, Focus, Ledger, Observer, Rounds, RunError, Work};
use crate::mutant::{Event, Judged, Status, Verdict};
use crate::process::Interrupt;
use crate::process::confine::Mechanism;
use crate::sandbox::cache::{self, Cache};
use crate::source::Source;
use crate::store::accepted::Accepted;
use crate::store::{Gate, Journal, Results, Thresholds, Timings};
use crate::{explain, framework, select};

#[derive(Default)]
pub struct RunOptions {
    pub plain: bool,
    pub no_cache: bool,
    pub matrix: bool,
    pub prove_equivalent: bool,
    pub budget: Option<Duration>,
    pub thresholds: Thresholds,
}

/// What the suites of one run share.
pub(super) struct Run<'a> {
    options: &'a RunOptions,
    /// Verdicts from an unfinished run may be taken over.
    reuses: bool,
    deadline: Option<Instant>,
    pub observer: Observer<'a>,
    pub interrupt: &'a Interrupt,
    timings: Timings,
    sandbox_settings: SandboxSettings<'a>,
}

/// What has come of one suite.
pub(super) struct SuiteResult {
    /// In the order of the suite's mutants.
    pub verdicts: Vec<Verdict>,
    flaky_tests: Vec<Arc<str>>,
}

impl SuiteResult {
    pub fn unjudged(part: &SuitePart) -> Self {
        Self { verdicts: part.mutants.iter().map(|judged| judged.verdict.clone()).collect(), flaky_tests: Vec::new() }
    }

    pub fn of(ledger: &Ledger) -> Self {
        let flaky_tests = ledger.flaky_tests.take().iter().map(|test| ledger.without_secrets(test)).collect();
        Self { verdicts: ledger.verdicts.borrow().clone(), flaky_tests }
    }
}

impl Project {
    /// Returns the results, which are also kept as the last run, and the sources as they were tested.
    pub fn run(
        &self,
        selection: &Selection,
        options: &RunOptions,
        observer: Observer,
        interrupt: &Interrupt,
    ) -> Result<(Results, Vec<Arc<Source>>), RunError> {
        let reuses = !(options.plain || options.no_cache || options.matrix || selection.retests());
        self.with_run(options, reuses, observer, interrupt, |run| {
            let chosen = self.choose(selection, observer)?;
            observer(Event::Planned(chosen.parts.iter().map(SuitePart::pending).sum()));
            let judge = |part: &SuitePart| {
                if interrupt.exit_code().is_some() || part.pending() == 0 {
                    return Ok(SuiteResult::unjudged(part));
                }
                self.run_suite(part, run, None, None)
            };
            let of_suites = chosen.parts.iter().map(judge).collect::<Result<_, _>>()?;
            let (results, sources) = self.assemble(&chosen, of_suites, run)?;
            self.keep(&results, &sources, selection, run)?;
            Ok((results, sources))
        })
    }

    /// Does `work` while the project and its folder in the cache are locked.
    pub(super) fn with_run<T>(
        &self,
        options: &RunOptions,
        reuses: bool,
        observer: Observer,
        interrupt: &Interrupt,
        work: impl Fn(&Run) -> Result<T, RunError>,
    ) -> Result<T, RunError> {
        if let Some(suite) = self.settings.suites.iter().find(|suite| suite.test.is_none()) {
            return Err(self.missing(suite, "test", "\"make check\"").into());
        }
        let _lock =
            self.store.lock(|| observer(Event::Note("another run is using this project; waiting for it to end")))?;
        // A broken file is reported before the run, and not after it.
        Accepted::read(&self.settings.dir)?;
        let (cache, limit) = (Cache::open()?, cache::limit()?);
        let claim = cache.claim(&self.settings.dir)?;
        cache.prune(limit)?;
        let mut run = Run {
            options,
            reuses,
            deadline: options.budget.map(|budget| Instant::now() + budget),
            observer,
            interrupt,
            timings: Timings::start(),
            sandbox_settings: SandboxSettings { cache: &claim.folder, mechanism: Mechanism::Off, copies_all: false },
        };
        if self.settings.suites.iter().any(|suite| suite.confine) {
            let (mechanism, gap) = find_mechanism(&claim.folder)?;
            if let Some(gap) = gap {
                observer(Event::Note(gap));
            }
            run.sandbox_settings.mechanism = mechanism;
        }
        let mut outcome = work(&run);
        if let Err(RunError::NeedsCopies(cause)) = &outcome {
            observer(Event::Note(&format!("starting again with whole copies, since {cause}")));
            run.sandbox_settings.copies_all = true;
            outcome = work(&run);
        }
        // The verdicts stand even if the cache cannot be tidied.
        match claim.release().and_then(|size| cache.prune(limit).map(|()| size)) {
            Ok(size) if size <= limit => {}
            Ok(size) => observer(Event::Note(&format!(
                "the copies take {size}, so the next run makes them again; MUTATE_CACHE_LIMIT is {limit}"
            ))),
            Err(error) => observer(Event::Note(&error.to_string())),
        }
        outcome
    }

    /// Joins the suites' verdicts. Returns the sources as they were tested too.
    pub(super) fn assemble(
        &self,
        chosen: &Chosen,
        of_suites: Vec<SuiteResult>,
        run: &Run,
    ) -> Result<(Results, Vec<Arc<Source>>), RunError> {
        let sources: Vec<Arc<Source>> =
            chosen.parts.iter().flat_map(|part| &part.subjects).map(|subject| subject.source.clone()).collect();
        let mut results = Results { mutants: Vec::new(), run: chosen.facts.clone() };
        for (part, SuiteResult { verdicts, flaky_tests }) in chosen.parts.iter().zip(of_suites) {
            results.run.count(&verdicts, run.options.matrix);
            results.run.flaky_tests.extend(flaky_tests);
            let judged = part.mutants.iter().zip(verdicts);
            results.mutants.extend(judged.map(|(judged, verdict)| Judged { mutant: judged.mutant.clone(), verdict }));
        }
        results.sort();
        results.run.files = sources.iter().map(|source| (source.path.clone(), source.hash())).collect();
        let gate = |suite: &Suite| Gate {
            suite: suite.name.clone(),
            min_score: suite.min_score,
            min_covered_score: suite.min_covered_score,
        };
        results.run.gates = self.settings.suites.iter().map(gate).collect();
        results.run.apply_thresholds(run.options.thresholds);
        let accepted: HashSet<_> =
            Accepted::read(&self.settings.dir)?.entries.into_iter().map(|entry| entry.id).collect();
        results.run.accepted =
            results.mutants.iter().map(|judged| judged.mutant.id.clone()).filter(|id| accepted.contains(id)).collect();
        results.run.test_places = self.test_places(&results)?;
        Ok((results, sources))
    }

    /// Stores the results as the last run.
    pub(super) fn keep(
        &self,
        results: &Results,
        sources: &[Arc<Source>],
        selection: &Selection,
        run: &Run,
    ) -> Result<(), RunError> {
        // A run with nothing to do leaves the survivors that it may have pointed to.
        let is_finished = results.tally().count(Status::Pending) == 0;
        let amends = selection.retests() || results.mutants.is_empty() || !is_finished;
        // A watcher of the survivors goes by this list in every round, and a killed one may come back.
        if !(selection.survivors && results.run.round.is_some()) {
            self.store.save_survivors(&results.mutants, amends)?;
        }
        self.store.save(results, sources)?;
        self.given.keep(&self.store)?;
        if is_finished {
            Journal::close(&self.store.dir, &results.mutants)?;
        }
        run.timings.lap("saving");
        Ok(self.store.save_timings(&run.timings.laps.take())?)
    }

    /// Where the tests that findings name are written.
    fn test_places(&self, results: &Results) -> Result<BTreeMap<Arc<str>, String>, RunError> {
        let (findings, mut places) = (explain::findings(results), BTreeMap::new());
        let is_code = |path: &Path| self.catalogue.languages.of(path).is_some();
        for suite in &self.settings.suites {
            let Some(runner) = framework::of(suite)? else { continue };
            let tests = findings
                .iter()
                .filter(|finding| finding.first().suite == suite.name)
                .flat_map(|finding| &finding.tests);
            places.extend(framework::places::test_places(runner, &self.settings.dir, is_code, tests));
        }
        Ok(places)
    }

    /// Under `--watch`, the `rounds` take the verdicts, and a later round has a `focus`.
    pub(super) fn run_suite(
        &self,
        part: &SuitePart,
        run: &Run,
        focus: Option<&Focus>,
        rounds: Option<&dyn Rounds>,
    ) -> Result<SuiteResult, RunError> {
        match self.try_suite(part, run, focus, rounds) {
            // The first try has left a file in the cache that the second goes by.
            Err(RunError::NeedsOwnPath) => self.try_suite(part, run, focus, rounds),
            outcome => outcome,
        }
    }

    fn try_suite(
        &self,
        part: &SuitePart,
        run: &Run,
        focus: Option<&Focus>,
        rounds: Option<&dyn Rounds>,
    ) -> Result<SuiteResult, RunError> {
        (run.observer)(Event::Phase(
            &part
                .suite
                .name
                .as_ref()
                .map_or("reading the project".into(), |name| format!("reading the project for the suite {name}")),
        ));
        let (plan, fingerprint) = self.plan(part, run.options, &run.sandbox_settings)?;
        let (mutants, verdicts): (Vec<_>, Vec<_>) =
            part.mutants.iter().map(|judged| (judged.mutant.clone(), judged.verdict.clone())).unzip();
        let ledger = Ledger {
            mutants: &mutants,
            verdicts: RefCell::new(verdicts),
            counted: RefCell::default(),
            flaky_tests: RefCell::default(),
            journal: RefCell::new(Journal::open(&self.store.dir)?),
            store: &self.store,
            plan: &plan,
            // The plain loop does not tell survived from uncovered, and a watcher's files do not stay as they are.
            fingerprint: (!plan.plain && rounds.is_none()).then_some(&*fingerprint),
            observer: run.observer,
            started: Instant::now(),
            deadline: run.deadline,
            loaded: RefCell::default(),
            timings: &run.timings,
        };
        let (mut order, mut resumed) = (Vec::new(), Vec::new());
        let due = focus.map_or_else(|| (0..mutants.len()).collect(), |focus| focus.due.clone());
        for index in due.into_iter().filter(|&index| ledger.status(index) == Status::Pending) {
            match ledger.journal.borrow().reusable(&mutants[index], &fingerprint).filter(|_| run.reuses) {
                Some(verdict) => resumed.push((index, verdict)),
                None => order.push(index),
            }
        }
        if run.deadline.is_some() {
            select::spread(&mut order, |&index| &mutants[index]);
        } else {
            // What survived last time is what the user is waiting to hear about.
            let survived = |index: usize| {
                ledger.journal.borrow().history(&mutants[index]).is_some_and(|verdict| verdict.status.is_undetected())
            };
            order.sort_by_cached_key(|&index| !survived(index));
        }
        ledger.lap("finding mutants");
        if !resumed.is_empty() || !ledger.is_out_of_time() {
            execute::run(&ledger, Work { order, resumed, focus, rounds }, run.interrupt)?;
        }
        Ok(SuiteResult::of(&ledger))
    }
}

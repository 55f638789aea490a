//! A whole run: each suite in turn, stored verdicts first.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::choose::SuitePart;
use super::{Project, Selection};
use crate::config::Suite;
use crate::judge::{Plan, RunError, Target};
use crate::mutant::{Event, Judged, Status, Verdict};
use crate::process::Interrupt;
use crate::sandbox::{self, Snapshot, Stamp};
use crate::schedule::{self, Ledger, Observer, Timings};
use crate::source::{Diagnostic, Doing, Source};
use crate::store::accepted::{self, Accepted};
use crate::store::{Gate, Journal, Results, Thresholds, fingerprint};
use crate::{runner, select};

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
struct Run<'a> {
    options: &'a RunOptions,
    reuses: bool,
    deadline: Option<Instant>,
    observer: Observer<'a>,
    interrupt: &'a Interrupt,
    timings: Timings,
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
        if let Some(suite) = self.settings.suites.iter().find(|suite| suite.test.is_none()) {
            return Err(self.missing(suite, "test", "\"make check\"").into());
        }
        let _lock =
            self.store.lock(|| observer(Event::Note("another run is using this project; waiting for it to end")))?;
        let retests = selection.survivors || !selection.ids.is_empty();
        let reuses = !(options.plain || options.no_cache || options.matrix || retests);
        let run = Run {
            options,
            reuses,
            deadline: options.budget.map(|budget| Instant::now() + budget),
            observer,
            interrupt,
            timings: Timings::start(),
        };
        let accepted = Accepted::read(&self.settings.dir)?;
        let chosen = self.choose(selection, observer)?;
        observer(Event::Planned(chosen.mutants().filter(|judged| judged.status() == Status::Pending).count()));

        let sources: Vec<Arc<Source>> =
            chosen.parts.iter().flat_map(|part| &part.subjects).map(|subject| subject.source.clone()).collect();
        let mut results = Results { mutants: Vec::new(), run: chosen.facts };
        for part in chosen.parts {
            if interrupt.exit_code().is_some() || part.mutants.iter().all(|judged| judged.status() != Status::Pending) {
                results.mutants.extend(part.mutants);
            } else {
                self.run_suite(part, &run, &mut results)?;
            }
        }
        results.sort();
        results.run.files = sources.iter().map(|source| (source.path.clone(), source.hash())).collect();
        let gate = |suite: &Suite| Gate {
            suite: suite.name.clone(),
            min_score: suite.min_score,
            min_covered_score: suite.min_covered_score,
        };
        results.run.gates = self.settings.suites.iter().map(gate).collect();
        results.run.impose(options.thresholds);
        let accepted: HashSet<_> = accepted.entries.into_iter().map(|entry| entry.id).collect();
        results.run.accepted =
            results.mutants.iter().map(|judged| judged.mutant.id.clone()).filter(|id| accepted.contains(id)).collect();

        // A run with nothing to do leaves the survivors that it may have pointed to.
        let amends = retests || results.mutants.is_empty() || results.tally().count(Status::Pending) > 0;
        self.store.save_survivors(&results.mutants, amends)?;
        self.store.save(&results, &sources)?;
        run.timings.lap("saving");
        self.store.save_timings(&run.timings.laps.borrow())?;
        Ok((results, sources))
    }

    fn run_suite(&self, part: SuitePart, run: &Run, results: &mut Results) -> Result<(), RunError> {
        (run.observer)(Event::Phase(
            &part
                .suite
                .name
                .as_ref()
                .map_or("reading the project".into(), |name| format!("reading the project for the suite {name}")),
        ));
        let (plan, fingerprint) = self.plan(&part, run.options)?;
        let (mutants, verdicts): (Vec<_>, Vec<_>) =
            part.mutants.into_iter().map(|judged| (judged.mutant, judged.verdict)).unzip();
        let ledger = Ledger {
            mutants: &mutants,
            verdicts: RefCell::new(verdicts),
            tests: RefCell::default(),
            leftovers: RefCell::default(),
            journal: RefCell::new(Journal::open(&self.store.dir)?),
            store: &self.store,
            plan: &plan,
            // The plain loop does not tell survived from uncovered.
            fingerprint: Cell::new((!plan.plain).then_some(&*fingerprint)),
            observer: run.observer,
            deadline: run.deadline,
            loaded: RefCell::default(),
            timings: &run.timings,
        };
        let mut order = Vec::new();
        for index in (0..mutants.len()).filter(|&index| ledger.status(index) == Status::Pending) {
            let stored = ledger.journal.borrow().reusable(&mutants[index], &fingerprint).filter(|_| run.reuses);
            match stored {
                Some(verdict) => {
                    ledger
                        .loaded
                        .borrow_mut()
                        .extend(verdict.status.is_detected().then(|| (mutants[index].file.clone(), true)));
                    ledger.announce(index, verdict);
                }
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
        if !order.is_empty() && !ledger.is_out_of_time() {
            schedule::run(&ledger, order, run.interrupt)?;
        }
        results.run.add(ledger.tests.take(), ledger.leftovers.take());
        let verdicts: Vec<Verdict> = ledger.verdicts.take();
        results.mutants.extend(mutants.into_iter().zip(verdicts).map(|(mutant, verdict)| Judged { mutant, verdict }));
        Ok(())
    }

    /// The plan for a suite's workers, and the fingerprint of all that its verdicts depend on.
    fn plan(&self, part: &SuitePart, options: &RunOptions) -> Result<(Plan, String), RunError> {
        let (dir, suite) = (&self.settings.dir, part.suite);
        let cache = sandbox::cache_folder(dir)?;
        let mut trees: Vec<PathBuf> = runner::ALL.iter().flat_map(|runner| runner.dependencies(&suite.dir)).collect();
        trees.insert(0, suite.root.clone());
        let languages: Vec<_> = part.languages.iter().map(Arc::as_ref).collect();
        let copies = cache.parent().unwrap_or(&cache).to_owned();
        let (snapshot, recipe) =
            rayon::join(|| Snapshot::take(&trees, &[copies]), || fingerprint::of_build(suite, &languages));
        let mut snapshot = snapshot?;
        let outputs = own_outputs();
        snapshot.entries.retain(|_, entry| !outputs.contains(&entry.stamp.inode) || entry.kind != sandbox::Kind::File);

        let mut targets = std::collections::BTreeMap::new();
        for subject in &part.subjects {
            let written = dir.join(&*subject.source.path);
            let path = written.canonicalize().doing("read", &written)?;
            if !snapshot.entries.contains_key(&path) {
                let problem =
                    format!("{} is outside the folder that is copied, {}", subject.source.path, suite.root.display());
                return Err(Diagnostic::new(problem).help("set `root` to a folder that holds all the sources").into());
            }
            targets.insert(subject.source.path.clone(), Target { subject: subject.clone(), path });
        }
        let reports = self.settings.reports.iter().map(|(_, file)| path_clean::clean(file));
        let irrelevant: Vec<PathBuf> =
            reports.chain([dir.join(accepted::FILE_NAME)]).chain(self.config.clone()).collect();
        let name = suite
            .name
            .as_ref()
            .map_or(String::new(), |name| format!("{}-", &blake3::hash(name.as_bytes()).to_hex()[..6]));
        let files = fingerprint::of_files(&snapshot, &irrelevant, &self.store.dir.join(format!("{name}hashes")))?;
        let fingerprint = format!("{files} {recipe} {} {}", fingerprint::of_tests(suite), options.prove_equivalent);
        let plan = Plan {
            suite: suite.clone(),
            runner: runner::of(suite)?,
            targets,
            languages: part.languages.clone(),
            snapshot: Arc::new(snapshot),
            recipe,
            home: cache.join(format!("{name}copy")),
            foreign_rules: self
                .catalogue
                .own_rules()
                .map(|rule| rule.id.clone())
                .chain([crate::discover::ready::RULE.into()])
                .collect(),
            plain: options.plain,
            matrix: options.matrix,
            proves_equivalence: options.prove_equivalent,
        };
        Ok((plan, fingerprint))
    }
}

/// The files that our stdout and stderr go to, which are no part of the project even if they lie in it.
fn own_outputs() -> Vec<(u64, u64)> {
    ["/dev/stdout", "/dev/stderr"]
        .iter()
        .filter_map(|path| std::fs::metadata(path).ok())
        .map(|file| Stamp::of(&file).inode)
        .collect()
}

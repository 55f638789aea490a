//! One round from the start, and the rounds for saved tests that its workers then stand by for.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::Watcher;
use super::files::{FileStates, WatchedFiles};
use crate::execute::{Focus, Ledger, Retest, Rounds, RunError};
use crate::framework::{self, saved::SavedTests};
use crate::mutant::{Event, Judged, Method, Status, Verdict};
use crate::process::Interrupt;
use crate::session::choose::SuitePart;
use crate::session::run::{Run, SuiteResult};
use crate::session::{Chosen, Project};
use crate::store::Round;

/// How often a standby looks whether another command waits for the project.
const LOCK_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// The mutants of the sources as they are now.
struct ChosenMutants<'a> {
    watcher: &'a Watcher<'a>,
    project: &'a Project,
    scope: &'a WatchedFiles,
    run: &'a Run<'a>,
    chosen: &'a Chosen<'a>,
    /// Every file that a suite mutates, in scope or not.
    sources: BTreeSet<PathBuf>,
    /// What the round has reached so far, for one suite after the other.
    results: RefCell<Vec<SuiteResult>>,
    /// What tells the files that define tests.
    tests: SavedTests,
}

impl Watcher<'_> {
    pub(super) fn run_rounds(
        &self,
        project: &Project,
        scope: &WatchedFiles,
        interrupt: &Interrupt,
    ) -> Result<(), RunError> {
        let observer = |event: Event| self.viewer.observe(event);
        project.with_run(self.options, false, &observer, interrupt, |run| {
            let (dir, chosen) = (&project.settings.dir, project.choose(self.selection, &observer)?);
            let sources = project.files()?.into_iter().flatten().map(|(name, _)| path_clean::clean(dir.join(name)));
            let tests = SavedTests::new(framework::of(chosen.parts[0].suite)?);
            let (sources, results) = (sources.collect(), RefCell::default());
            ChosenMutants { watcher: self, project, scope, run, chosen: &chosen, sources, results, tests }.judge()
        })
    }
}

impl ChosenMutants<'_> {
    fn judge(&self) -> Result<(), RunError> {
        let (parts, tree) = (&self.chosen.parts, self.watcher.tree.borrow().clone());
        let foci = parts.iter().map(|part| self.focus(part, &tree)).collect::<Result<Vec<_>, _>>()?;
        let due = |(part, focus): (&SuitePart, &Option<Focus>)| {
            focus.as_ref().map_or(part.pending(), |focus| focus.due.len())
        };
        (self.run.observer)(Event::Planned(parts.iter().zip(&foci).map(due).sum()));
        let saved = tree.saved_since(&self.watcher.history.borrow().tree);
        for (part, focus) in parts.iter().zip(&foci) {
            // Even with no mutant due, the tests must show that the save has left them green.
            let is_concerned = focus.is_some() && saved.iter().any(|path| path.starts_with(&part.suite.dir));
            if due((part, focus)) > 0 || is_concerned {
                self.project.run_suite(part, self.run, focus.as_ref(), Some(self))?;
            } else {
                self.add(SuiteResult::unjudged(part))?;
            }
            if self.run.interrupt.exit_code().is_some() {
                break;
            }
        }
        Ok(())
    }

    fn focus(&self, part: &SuitePart, tree: &FileStates) -> Result<Option<Focus>, RunError> {
        Ok(self.watcher.history.borrow().focus(part, &self.project.settings.dir, &self.sources, tree)?)
    }

    /// Takes the result of one suite. With that of the last, the round is shown and stored.
    fn add(&self, result: SuiteResult) -> Result<(), RunError> {
        let (watcher, parts) = (self.watcher, &self.chosen.parts);
        self.results.borrow_mut().push(result);
        if self.results.borrow().len() < parts.len() {
            return Ok(());
        }
        let (mut results, mut history) = (self.results.take(), watcher.history.borrow_mut());
        if watcher.is_overtaken_by(&watcher.saves.latest()) {
            return Ok(());
        }
        for (part, result) in parts.iter().zip(&mut results) {
            for (judged, verdict) in part.mutants.iter().zip(&mut result.verdicts) {
                if verdict.status == Status::Pending {
                    *verdict = history.earlier(&judged.mutant).unwrap_or_default();
                }
            }
        }
        let (mut results, sources) = self.project.assemble(self.chosen, results, self.run)?;
        let tree = watcher.tree.borrow().clone();
        let saved = if history.rounds == 0 { Vec::new() } else { tree.saved_since(&history.tree) };
        let saved =
            saved.iter().map(|path| crate::discover::files::relative(&self.project.settings.dir, path)).collect();
        let [gone, new] = crate::explain::changed_findings(&history.results, &results);
        let (mut newly_detected, mut newly_undetected) = (Vec::new(), Vec::new());
        for Judged { mutant, verdict } in &results.mutants {
            let was_undetected = history.earlier(mutant).is_some_and(|then| then.status.is_undetected());
            if was_undetected && verdict.status.is_detected() {
                newly_detected.push(mutant.id.clone());
            } else if !was_undetected && verdict.status.is_undetected() {
                newly_undetected.push(mutant.id.clone());
            }
        }
        let number = history.rounds + 1;
        results.run.round = Some(Round { number, saved, newly_detected, newly_undetected, gone, new });
        self.project.keep(&results, &sources, watcher.selection, self.run)?;
        watcher.viewer.show(self.project, &results, &sources)?;
        history.record(tree, results, parts);
        watcher.has_ended.set(true);
        Ok(())
    }

    /// Whether all that has been saved since the last result are files of tests, which a standby can take in.
    fn has_only_saved_tests(&self, tree: &FileStates) -> bool {
        let (part, before) = (&self.chosen.parts[0], self.watcher.history.borrow().tree.clone());
        let is_test_file = |path: &PathBuf| {
            // `setup` may list the files, and a build may not know what depends on a header.
            let is_known = before.has(path) || part.suite.setup.is_none() && part.suite.build.is_none();
            let is_header = part.languages.iter().any(|language| language.is_header(path));
            is_known && !is_header && !self.sources.contains(path) && self.tests.defines_tests(tree.text(path))
        };
        tree.saved_since(&before).iter().all(is_test_file)
    }
}

impl Rounds for ChosenMutants<'_> {
    fn overtaken(&self) -> LocalBoxFuture<'_, ()> {
        self.watcher.saves.until(|tree| self.watcher.is_overtaken_by(tree)).map(drop).boxed_local()
    }

    fn publish(&self, ledger: &Ledger) -> Result<Vec<usize>, RunError> {
        self.add(SuiteResult::of(ledger))?;
        let ([part], history) = (&self.chosen.parts[..], self.watcher.history.borrow()) else { return Ok(Vec::new()) };
        let is_candidate = |(_, judged): &(usize, &Judged)| history.was_ever_undetected(&judged.mutant);
        let candidates = part.mutants.iter().enumerate().filter(is_candidate);
        let verdicts = candidates.filter_map(|(index, judged)| Some((index, history.earlier(&judged.mutant)?)));
        let (slow, quick): (Vec<(usize, Verdict)>, _) =
            verdicts.partition(|(_, one)| one.judged_by == Some(Method::Plain));
        // Every saved test must meet the mutants of the plain loop too, which need the copies as the user has them.
        let is_possible =
            self.watcher.has_ended.get() && !slow.iter().any(|(_, verdict)| verdict.status.is_undetected());
        Ok(quick.into_iter().filter(|_| is_possible).map(|(index, _)| index).collect())
    }

    fn fail(&self, error: &RunError) {
        self.watcher.fail(error);
    }

    fn next(&self) -> LocalBoxFuture<'_, Result<Retest, RunError>> {
        let wait = async {
            let is_wanted =
                |tree: &Arc<FileStates>| self.watcher.is_overtaken_by(tree) && self.has_only_saved_tests(tree);
            let tree = self.watcher.saves.until(is_wanted).await;
            self.watcher.begin(tree.clone());
            let focus = self.focus(&self.chosen.parts[0], &tree)?.unwrap_or_default();
            Ok(Retest { focus, files: tree.saved_since(&self.watcher.history.borrow().tree) })
        };
        wait.boxed_local()
    }

    fn dismissed(&self) -> LocalBoxFuture<'_, ()> {
        let is_wanted_elsewhere = async {
            while !(self.watcher.has_ended.get() && self.project.store.is_awaited()) {
                tokio::time::sleep(LOCK_CHECK_INTERVAL).await;
            }
        };
        let wait = async {
            tokio::select! {
                _ = self.watcher.saves.until(|tree| !self.has_only_saved_tests(tree)) => {}
                () = is_wanted_elsewhere => {}
            }
        };
        wait.boxed_local()
    }

    fn test_files(&self) -> Vec<PathBuf> {
        let tree = self.watcher.tree.borrow();
        tree.paths().filter(|path| !self.sources.contains(*path) && self.scope.is_code(path)).cloned().collect()
    }

    fn is_irrelevant(&self, path: &Path) -> bool {
        self.scope.is_irrelevant(path) || self.scope.holds_own_output(path)
    }
}

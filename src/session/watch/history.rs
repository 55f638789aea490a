//! The verdicts of the rounds so far, and which of them a save calls into question.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files::Tree;
use crate::discover::{Scanner, Subject};
use crate::execute::Focus;
use crate::framework::saved::{Lines, SavedTests, is_preamble};
use crate::mutant::{Judged, Mutant, Status, Verdict};
use crate::session::choose::SuitePart;
use crate::source::Diagnostic;
use crate::store::{Results, fingerprint};

#[derive(Default)]
pub struct History {
    /// How many rounds have ended with a result.
    pub rounds: usize,
    /// The files and the result of the last of them.
    pub tree: Arc<Tree>,
    pub results: Results,
    /// The position of each mutant in that result.
    positions: HashMap<Arc<str>, usize>,
    /// The settings that its verdicts hold for.
    settings: BTreeSet<String>,
    /// The mutants that a saved test has killed. They are the first to come back if that save is undone.
    once_undetected: HashSet<Arc<str>>,
}

impl History {
    pub fn record(&mut self, tree: Arc<Tree>, results: Results, parts: &[SuitePart]) {
        self.positions =
            results.mutants.iter().enumerate().map(|(at, judged)| (judged.mutant.id.clone(), at)).collect();
        self.once_undetected.retain(|id| self.positions.contains_key(id));
        let undetected = results.mutants.iter().filter(|judged| judged.status().is_undetected());
        self.once_undetected.extend(undetected.map(|judged| judged.mutant.id.clone()));
        self.settings = parts.iter().map(|part| fingerprint::settings(part.suite)).collect();
        (self.rounds, self.tree, self.results) = (self.rounds + 1, tree, results);
    }

    pub fn was_ever_undetected(&self, mutant: &Mutant) -> bool {
        self.once_undetected.contains(&mutant.id)
    }

    /// The last verdict on a mutant, marked as an earlier one.
    pub fn earlier(&self, mutant: &Mutant) -> Option<Verdict> {
        let then = &self.results.mutants[*self.positions.get(&mutant.id)?];
        let mut verdict = Verdict { cached: true, ..then.verdict.clone() };
        // An edit further up may have moved its function.
        if let Some(observed) = &mut verdict.explanation.observed {
            observed.line = (observed.line + mutant.line).saturating_sub(then.mutant.line);
        }
        // A suppression has no method, and may have been taken away since.
        Some(verdict).filter(|verdict| verdict.judged_by.is_some())
    }

    /// What a round must do about one suite, now that the files are as in `tree`. `sources` are all that it mutates.
    pub fn focus(
        &self,
        part: &SuitePart,
        dir: &Path,
        sources: &BTreeSet<PathBuf>,
        tree: &Tree,
    ) -> Result<Option<Focus>, Diagnostic> {
        if !self.settings.contains(&fingerprint::settings(part.suite)) {
            return Ok(None);
        }
        let mut tests = SavedTests::new(crate::framework::of(part.suite)?);
        let mut edited_lines = BTreeMap::new();
        for path in tree.saved_since(&self.tree) {
            let (old, new) = (self.tree.text(&path), tree.text(&path));
            if !sources.contains(&path) {
                tests.add_file(&path, old, new);
                continue;
            }
            let subject = part.subjects.iter().find(|one| path_clean::clean(dir.join(&*one.source.path)) == path);
            let is_here = |judged: &&Judged| subject.is_some_and(|subject| subject.source.path == judged.mutant.file);
            let lines = BTreeSet::from_iter(part.mutants.iter().filter(is_here).map(|judged| judged.mutant.line));
            tests.add_source(&path, old, new, |definition| lines.range(definition.clone()).next().is_some());
            if let Some(subject) = subject {
                edited_lines.insert(&subject.source.path, edited_functions(subject, old)?);
            }
        }

        let mut focus = Focus { tests, ..Focus::default() };
        for (index, Judged { mutant, verdict }) in part.mutants.iter().enumerate() {
            let is_edited = edited_lines.get(&mutant.file).is_some_and(|lines| lines.contains(&mutant.line));
            let is_due = match self.earlier(mutant).filter(|_| !is_edited) {
                _ if verdict.status != Status::Pending => false,
                None => true,
                Some(earlier) if earlier.status.is_detected() => self.may_come_back(mutant, &earlier, &focus.tests),
                Some(earlier) if earlier.status == Status::Survived && !focus.tests.is_empty() => {
                    focus.survivors.insert(index, earlier);
                    true
                }
                Some(earlier) => earlier.status == Status::Uncovered && !focus.tests.is_empty(),
            };
            if is_due {
                focus.due.push(index);
            }
        }
        Ok(Some(focus))
    }

    /// Whether a save may have taken away what killed a mutant.
    fn may_come_back(&self, mutant: &Mutant, earlier: &Verdict, tests: &SavedTests) -> bool {
        earlier.killed_by.iter().any(|killer| tests.is_weakened(killer))
            || tests.may_have_lost_checks && self.was_ever_undetected(mutant)
    }
}

/// The lines of a source that differ from its `old` text, and all lines of the functions that hold one.
fn edited_functions(Subject { source, language }: &Subject, old: &str) -> Result<BTreeSet<usize>, Diagnostic> {
    let new = source.text(source.whole());
    let mut edited = BTreeSet::new();
    for hunk in diffy::DiffOptions::new().set_context_len(0).create_patch(old, &new).hunks() {
        // Removed lines count for the line that follows them.
        let range = hunk.new_range();
        edited.extend(if range.is_empty() { range.start() + 1..range.start() + 2 } else { range.range() });
    }
    let outline = Scanner::new(language, &[])?.outline(source, &language.parse(&source.bytes));
    let lines_of = |function: &crate::discover::Function| -> Lines {
        let first = source.line_of(function.span.start);
        // The comment above a function may hold its doctests.
        let comments = (1..first).rev().take_while(|&line| is_preamble(&source.text(source.line_span(line)))).count();
        first - comments..=source.line_of(function.span.end.saturating_sub(1))
    };
    let touched = outline.functions().map(lines_of).filter(|lines| edited.range(lines.clone()).next().is_some());
    let whole_functions = Vec::from_iter(touched.flatten());
    edited.extend(whole_functions);
    Ok(edited)
}

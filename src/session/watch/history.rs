//! The verdicts of the rounds so far, and which of them a save calls into question.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::files::FileStates;
use crate::discover::{Scanner, Subject};
use crate::execute::Focus;
use crate::framework::regex;
use crate::framework::saved::{Lines, SavedTests, is_preamble};
use crate::mutant::{Judged, Mutant, Status, Verdict};
use crate::session::choose::SuitePart;
use crate::source::Diagnostic;
use crate::store::{Results, fingerprint};

/// A line that no test depends on: a blank one, an import, or a comment that can hold no doctest.
static IDLE_LINE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^\s*(?:$|use |#\s*include|library\(|//(?:[^/!]|$)|#(?:[ ']|$)|/?\*)"));

#[derive(Default)]
pub struct History {
    /// How many rounds have ended with a result.
    pub rounds: usize,
    /// The files and the result of the last of them.
    pub tree: Arc<FileStates>,
    pub results: Results,
    /// The position of each mutant in that result.
    positions: HashMap<Arc<str>, usize>,
    /// The settings that its verdicts hold for.
    settings: BTreeSet<String>,
    /// The mutants that a saved test has killed. They are the first to come back if that save is undone.
    once_undetected: HashSet<Arc<str>>,
}

impl History {
    pub fn record(&mut self, tree: Arc<FileStates>, results: Results, parts: &[SuitePart]) {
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
        tree: &FileStates,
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
            let holds_mutant = |part: &Lines| lines.range(part.clone()).next().is_some();
            let mut explained = tests.add_source(&path, old, new, holds_mutant);
            let Some(subject) = subject else { continue };
            let (mut edited, functions) = (edited_lines_of(old, new), functions_of(subject)?);
            // A constant, a table of cases or a helper of inline tests may matter to any test.
            explained.extend(functions.iter().filter(|&function| holds_mutant(function)).cloned());
            let code = Vec::from_iter(new.lines());
            let is_stray = |line: &usize| {
                code.get(line - 1).is_some_and(|text| !IDLE_LINE.is_match(text))
                    && !explained.iter().any(|part| part.contains(line))
            };
            if edited.iter().any(is_stray) {
                tests.add_unknown_change();
            }
            let touched =
                Vec::from_iter(functions.into_iter().filter(|lines| edited.range(lines.clone()).next().is_some()));
            edited.extend(touched.into_iter().flatten());
            edited_lines.insert(&subject.source.path, edited);
        }

        let verdicts = self.results.mutants.iter().map(|judged| &judged.verdict);
        let known: BTreeSet<&Arc<str>> = verdicts.flat_map(|one| one.killed_by.iter().chain(&one.reached_by)).collect();
        let known = Vec::from_iter(known.into_iter().cloned());
        let weakened = known.iter().zip(tests.weakened_among(&known)).filter(|(_, is_weakened)| *is_weakened);
        let weakened: HashSet<&Arc<str>> = weakened.map(|(test, _)| test).collect();
        let mut focus = Focus { tests, ..Focus::default() };
        for (index, Judged { mutant, verdict }) in part.mutants.iter().enumerate() {
            let is_edited = edited_lines.get(&mutant.file).is_some_and(|lines| lines.contains(&mutant.line));
            let is_due = match self.earlier(mutant).filter(|_| !is_edited) {
                _ if verdict.status != Status::Pending => false,
                None => true,
                Some(earlier) if earlier.status.is_detected() => {
                    earlier.killed_by.iter().any(|killer| weakened.contains(killer))
                        || focus.tests.may_have_lost_checks && self.was_ever_undetected(mutant)
                }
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
}

/// The lines of the `new` text that differ from the `old` one.
fn edited_lines_of(old: &str, new: &str) -> BTreeSet<usize> {
    let mut edited = BTreeSet::new();
    for hunk in diffy::DiffOptions::new().set_context_len(0).create_patch(old, new).hunks() {
        // Removed lines count for the line that follows them.
        let range = hunk.new_range();
        edited.extend(if range.is_empty() { range.start() + 1..range.start() + 2 } else { range.range() });
    }
    edited
}

/// The lines of each function of a source.
fn functions_of(Subject { source, language }: &Subject) -> Result<Vec<Lines>, Diagnostic> {
    let outline = Scanner::new(language, &[])?.outline(source, &language.parse(&source.bytes));
    let lines_of = |function: &crate::discover::Function| -> Lines {
        let first = source.line_of(function.span.start);
        // The comment above a function may hold its doctests.
        let comments = (1..first).rev().take_while(|&line| is_preamble(&source.text(source.line_span(line)))).count();
        first - comments..=source.line_of(function.span.end.saturating_sub(1))
    };
    Ok(outline.functions().map(lines_of).collect())
}

//! Which tests a save has added or changed, told from the text of their definitions.
//!
//! This only chooses what `--watch` tries again. A verdict that it passes over stays marked as an earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::places::namings;
use super::{Runner, regex};

/// An added line with one of these may keep the rest of a test from running.
static SKIPS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)skip|ignore|incomplete|should_panic|\b(?:return|exit|quit|if|try|cfg)\b|^/\*[^*]*$"));

/// The first and the last line of a definition, from 1.
pub type Lines = RangeInclusive<usize>;

/// What a save has done to the tests of one suite.
#[derive(Clone, Default)]
pub struct SavedTests {
    /// Regexes for the name of a test, and for its definition.
    names: Vec<Regex>,
    definitions: Vec<Regex>,
    files: Vec<SavedFile>,
    /// A line has gone outside the definitions, or a file of data has changed. Any test may then check less.
    pub may_have_lost_checks: bool,
}

#[derive(Clone)]
struct SavedFile {
    stem: String,
    /// The names of all its definitions, and of those that are new or changed.
    defined: BTreeSet<String>,
    changed: BTreeSet<String>,
    /// The definitions that are gone, or that may check less than they did.
    weakened: BTreeSet<String>,
    /// Something has changed outside the definitions, such as an import or a fixture.
    has_other_changes: bool,
    /// It holds mutants, so a definition that is no test is no helper of tests either.
    is_source: bool,
}

/// The lines of a file, without their indentation and without the blank ones.
#[derive(Default)]
struct Parts<'a> {
    definitions: BTreeMap<String, (Lines, Vec<&'a str>)>,
    rest: Vec<&'a str>,
}

impl SavedTests {
    pub fn new(runner: Option<&dyn Runner>) -> Self {
        let namings = runner.map(namings).unwrap_or_default();
        Self {
            names: namings.iter().map(|naming| regex(naming.name)).collect(),
            definitions: namings.iter().map(|naming| regex(naming.definition)).collect(),
            ..Self::default()
        }
    }

    pub fn defines_tests(&self, text: &str) -> bool {
        self.definitions.iter().any(|definition| definition.is_match(text))
    }

    /// Takes a file that is not mutated. It may hold tests, their helpers or their data.
    pub fn add_file(&mut self, path: &Path, old: &str, new: &str) {
        let (before, after) = (self.split(old), self.split(new));
        self.may_have_lost_checks |= is_weaker(&before.rest, &after.rest) || new.is_empty();
        let has_other_changes = before.rest != after.rest || after.definitions.is_empty();
        self.add(path, before, after, has_other_changes, false);
    }

    /// Takes a change that may matter to any test.
    pub fn add_unknown_change(&mut self) {
        self.add(Path::new(""), Parts::default(), Parts::default(), true, false);
    }

    /// Takes a source, whose definitions may be tests as long as they hold no mutant. Returns their lines.
    pub fn add_source(
        &mut self,
        path: &Path,
        old: &str,
        new: &str,
        holds_mutant: impl Fn(&Lines) -> bool,
    ) -> Vec<Lines> {
        let (mut before, mut after) = (self.split(old), self.split(new));
        for (name, _) in after.definitions.extract_if(.., |_, (lines, _)| holds_mutant(lines)) {
            before.definitions.remove(&name);
        }
        let lines = after.definitions.values().map(|(lines, _)| lines.clone()).collect();
        self.add(path, before, after, false, true);
        lines
    }

    fn add(&mut self, path: &Path, before: Parts, after: Parts, has_other_changes: bool, is_source: bool) {
        let mut weakened = BTreeSet::new();
        for (name, (_, old)) in &before.definitions {
            if after.definitions.get(name).is_none_or(|(_, new)| is_weaker(old, new)) {
                weakened.insert(name.clone());
            }
        }
        let mut changed = BTreeSet::new();
        for (name, (_, new)) in &after.definitions {
            if before.definitions.get(name).is_none_or(|(_, old)| old != new) {
                changed.insert(name.clone());
            }
        }
        if has_other_changes || !changed.is_empty() || !weakened.is_empty() {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let defined = after.definitions.into_keys().collect();
            self.files.push(SavedFile { stem, defined, changed, weakened, has_other_changes, is_source });
        }
    }

    /// Whether no test can do anything that it did not do before.
    pub fn is_empty(&self) -> bool {
        self.files.iter().all(|file| file.changed.is_empty() && !file.has_other_changes)
    }

    pub fn has_changes_outside_tests(&self) -> bool {
        self.files.iter().any(|file| file.has_other_changes)
    }

    /// For each of some known tests, whether it is gone or may check less than it did.
    pub fn weakened_among(&self, tests: &[Arc<str>]) -> Vec<bool> {
        let names = self.names_of(tests);
        let mut is_weakened = vec![false; tests.len()];
        for file in &self.files {
            // Any test of the file may use a helper or a provider of data.
            let has_helper = !file.is_source && !are_tests(&file.weakened, &names);
            for (test, is_weakened) in is_weakened.iter_mut().enumerate() {
                *is_weakened |= is_among(&names[test], &file.weakened) || has_helper && self.is_in(file, &tests[test]);
            }
        }
        is_weakened
    }

    /// For each test of a suite, whether the save may have changed what it does.
    pub fn among(&self, tests: &[Arc<str>]) -> Vec<bool> {
        let names = self.names_of(tests);
        let mut is_saved = vec![false; tests.len()];
        for file in &self.files {
            let is_exact = file.is_source || are_tests(&file.changed, &names) && !file.has_other_changes;
            // A helper beside tests serves those. Any other change may be meant for any test.
            let is_local = !is_exact && !file.changed.is_empty() && tests.iter().any(|test| self.is_in(file, test));
            for (test, is_saved) in is_saved.iter_mut().enumerate() {
                *is_saved |= if is_exact {
                    is_among(&names[test], &file.changed)
                } else {
                    !is_local || self.is_in(file, &tests[test])
                };
            }
        }
        is_saved
    }

    /// The names under which each test may be defined.
    fn names_of<'t>(&self, tests: &'t [Arc<str>]) -> Vec<Vec<&'t str>> {
        tests.iter().map(|test| self.parts_of(test, "name").collect()).collect()
    }

    fn is_in(&self, file: &SavedFile, test: &str) -> bool {
        self.parts_of(test, "name").any(|name| file.defined.contains(name))
            || self.parts_of(test, "group").any(|group| group == file.stem)
    }

    /// One named part of a test's name, by each way to read the name.
    fn parts_of<'t>(&self, test: &'t str, part: &str) -> impl Iterator<Item = &'t str> {
        self.names.iter().filter_map(move |pattern| Some(pattern.captures(test)?.name(part)?.as_str()))
    }

    fn split<'t>(&self, text: &'t str) -> Parts<'t> {
        let lines = Vec::from_iter(text.lines());
        let ends = Vec::from_iter(memchr::memchr_iter(b'\n', text.as_bytes()));
        let (mut parts, mut is_taken) = (Parts::default(), vec![false; lines.len()]);
        let found = self.definitions.iter().flat_map(|definition| definition.captures_iter(text));
        for name in found.filter_map(|groups| groups.name("name")) {
            let extent = extent(&lines, ends.partition_point(|&end| end < name.start()));
            let numbers = extent.start() + 1..=extent.end() + 1;
            let (_, own) = parts.definitions.entry(name.as_str().to_owned()).or_insert((numbers, Vec::new()));
            own.extend(lines[extent.clone()].iter().map(|line| line.trim()).filter(|line| !line.is_empty()));
            is_taken[extent].fill(true);
        }
        let others = lines.iter().zip(is_taken).filter(|(_, is_taken)| !is_taken);
        parts.rest = others.map(|(line, _)| line.trim()).filter(|line| !line.is_empty()).collect();
        parts
    }
}

/// Whether a line is a comment or an attribute, which belongs to the definition below it.
pub fn is_preamble(line: &str) -> bool {
    line.trim_start().starts_with(['#', '/', '*'])
}

/// The positions of the lines of the definition that is named in `lines[at]`. It ends where its indentation does.
fn extent(lines: &[&str], at: usize) -> RangeInclusive<usize> {
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let first = at - lines[..at].iter().rev().take_while(|line| is_preamble(line)).count();
    let mut last = at;
    for (position, line) in lines.iter().enumerate().skip(at + 1).filter(|(_, line)| !line.trim().is_empty()) {
        let is_bracket = indentation(line) == indentation(lines[at]) && line.trim_start().starts_with(['{', '}', ')']);
        if indentation(line) <= indentation(lines[at]) && !is_bracket {
            break;
        }
        last = position;
    }
    first..=last
}

fn is_among(names: &[&str], definitions: &BTreeSet<String>) -> bool {
    names.iter().any(|&name| definitions.contains(name))
}

/// Whether each of the definitions is that of a test with one of these names.
fn are_tests(definitions: &BTreeSet<String>, names: &[Vec<&str>]) -> bool {
    definitions.iter().all(|definition| names.iter().flatten().any(|name| name == definition))
}

/// Whether an old line is gone, or a new one may skip it.
fn is_weaker(old: &[&str], new: &[&str]) -> bool {
    let mut old = old.iter().peekable();
    for line in new {
        if old.next_if_eq(&line).is_none() && SKIPS.is_match(line) {
            return true;
        }
    }
    old.peek().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "<?php\nclass ATest {\n    function testA() {\n        one();\n    }\n\n    \
                       function rows()\n    {\n        return [];\n    }\n    function testB() { two(); }\n}\n";

    /// Which of four tests a save of `ATest.php` concerns, and whether it has weakened the first.
    fn after(old: &str, new: &str) -> (Vec<bool>, bool) {
        let mut saved = SavedTests::new(crate::framework::named("phpunit"));
        saved.add_file("tests/ATest.php".as_ref(), OLD, &OLD.replace(old, new));
        let tests = ["ATest::testA", "ATest::testB with data set #1", "ATest::testNew", "BTest::testC"];
        let tests = tests.map(Arc::from);
        (saved.among(&tests), saved.weakened_among(&tests)[0])
    }

    #[test]
    fn a_save_concerns_its_tests_or_else_their_file_or_else_all() {
        let added = "    /** Why. */\n    function testNew() {\n        three();\n    }\n    function testB";
        assert_eq!(after("    function testB", added), (vec![false, false, true, false], false));
        assert_eq!(after("one();", "one();\n        more();"), (vec![true, false, false, false], false));
        assert_eq!(after("one();", "markTestSkipped();\n        one();"), (vec![true, false, false, false], true));
        assert_eq!(after("one();", "other();"), (vec![true, false, false, false], true));
        assert_eq!(after("return [];", "return [1];"), (vec![true, true, true, false], true));
        assert_eq!(after("class ATest {", "class ATest extends B {"), (vec![true; 4], false));
        assert_eq!(after("\n", "\r\n\r\n"), (vec![false; 4], false));
    }
}

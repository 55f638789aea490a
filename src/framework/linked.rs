//! What the frameworks that are linked into a C or C++ test program have in common.
//!
//! Each is a runner by itself. It is also found in the programs that CTest and Meson start, which are then split.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::places::Naming;
use super::selector::{FirstRun, Listed, Program, Selector};
use super::{Evidence, Runner, boost, catch2, doctest, gtest, read_kept_lines, regex};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

/// Describes one such framework: how to recognise it, read its output, and list and choose its tests.
pub struct Linked {
    pub name: &'static str,
    /// A test program holds one of these, whether the framework is linked statically or not.
    pub signatures: &'static [&'static str],
    /// The one line that a run prints as it ends, whether it has passed or not.
    pub ending: &'static str,
    /// The lines of output to keep, with the named groups that [`read_kept_lines`] reads.
    pub keep_pattern: LazyLock<Regex>,
    /// In the output of a run that has failed, the first group is the name of a failed test.
    pub failure: Option<LazyLock<Regex>>,
    pub naming: Naming,
    /// Sets the variables of a test command, given a scratch folder and whether to fail fast.
    pub set_variables: fn(&mut Job, &Path, bool),
    /// Adds what the kept lines alone do not say.
    pub complete: fn(&mut Evidence, &[String], &Path),
    /// The job that lists the tests of a job, given the program's bytes. `None` if they cannot be chosen safely.
    pub lister: fn(&Job, &[u8]) -> Option<Job>,
    pub listed: fn(&[String]) -> Vec<Listed>,
    pub select: fn(&mut Job, &[&str]),
}

pub static ALL: [&Linked; 4] = [&gtest::GTEST, &catch2::CATCH2, &doctest::DOCTEST, &boost::BOOST];

/// A regex for the closing line of any of them.
pub fn endings() -> String {
    ALL.map(|framework| framework.ending).join("|")
}

pub fn holds(program: &[u8], text: &str) -> bool {
    memchr::memmem::find(program, text.as_bytes()).is_some()
}

/// The job with more arguments, of whose output the lines that match `keep_pattern` are kept.
pub fn listing(job: &Job, arguments: &[&str], keep_pattern: &str) -> Job {
    let argv = job.argv.iter().cloned().chain(arguments.iter().map(|&word| word.to_owned())).collect();
    Job { argv, keep_pattern: Some(keep_pattern.to_owned()), ..job.clone() }
}

/// A test name with a backslash before each of the `special` characters.
pub fn escaped(name: &str, special: &str) -> String {
    let mut text = String::new();
    for character in name.chars() {
        if special.contains(character) {
            text.push('\\');
        }
        text.push(character);
    }
    text
}

/// Lets the tests of a program that was registered as one test be chosen singly.
pub fn split(program: &mut Program, first: &FirstRun) {
    // Scripts such as `gtest_discover_tests` register each test with an argument that chooses it.
    let chooses =
        |word: &String| !word.starts_with('-') || ["filter=", "test-case="].iter().any(|flag| word.contains(flag));
    if program.is_meant_to_fail || program.job.argv[1..].iter().any(chooses) {
        return;
    }
    let bytes = first.read(&program.job);
    let is_in_it = |framework: &&Linked| framework.signatures.iter().any(|signature| holds(&bytes, signature));
    let Some(framework) = ALL.into_iter().find(is_in_it) else { return };
    program.lister = (framework.lister)(&program.job, &bytes);
    program.job.keep_pattern = Some(framework.keep_pattern.as_str().to_owned());
    program.framework = Some(framework);
}

impl Runner for Linked {
    fn name(&self) -> &'static str {
        self.name
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError> {
        job.argv = test.argv();
        job.keep_pattern = Some(self.keep_pattern.as_str().to_owned());
        (self.set_variables)(job, scratch, fail_fast);
        Ok(())
    }

    fn evidence(&self, kept_lines: &[String], scratch: &Path) -> Evidence {
        let mut evidence = read_kept_lines(&self.keep_pattern, kept_lines);
        (self.complete)(&mut evidence, kept_lines, scratch);
        evidence
    }

    fn failures_in(&self, output: &str) -> Vec<Arc<str>> {
        let found = self.failure.iter().flat_map(|pattern| pattern.captures_iter(output));
        // A long name is wrapped at its spaces.
        found.map(|groups| groups[1].trim().replace('\n', " ").into()).collect()
    }

    fn naming(&self) -> Naming {
        self.naming
    }

    fn selector(&self) -> Option<&dyn Selector> {
        Some(self)
    }
}

impl Selector for Linked {
    fn programs(&self, first: &FirstRun) -> Vec<Program> {
        let mut job = first.job.clone();
        if !first.test.run_directly(&mut job) || !job.argv[0].contains('/') {
            return Vec::new();
        }
        if read_kept_lines(&self.keep_pattern, first.kept_lines).endings > 0 {
            gtest::drop_report(&mut job);
        }
        let lister = (self.lister)(&job, &first.read(&job));
        lister.map(|lister| first.program(job, lister)).into_iter().collect()
    }

    /// A `main` that does not pass its arguments on has run the tests, and listed none.
    fn listed(&self, kept_lines: &[String]) -> Vec<Listed> {
        let ending = regex(self.ending);
        if kept_lines.iter().any(|line| ending.is_match(line)) { Vec::new() } else { (self.listed)(kept_lines) }
    }

    fn select(&self, job: &mut Job, keys: &[&str]) {
        (self.select)(job, keys);
    }
}

//! Test frameworks, which users know as runners. Each supplies default commands, stops the tests at their first
//! failure, and reads from their output what an exit status cannot tell.

mod boost;
pub mod cargo;
mod catch2;
mod ctest;
mod ctest_programs;
mod doctest;
mod gtest;
mod libtest;
mod linked;
mod meson;
mod nextest;
mod pest;
pub mod phpunit;
pub mod places;
pub mod r;
pub mod rscript;
pub mod saved;
pub mod selector;
mod testthat;
mod tinytest;

use std::path::Path;
use std::sync::Arc;

use regex::Regex;

use crate::config::{Placed, Suite};
use crate::process::{CommandLine, Finished, Job, names_program};
use crate::source::{Diagnostic, SystemError};

/// What a run of the test command showed, whatever its exit status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// How many times the framework reached its closing summary.
    pub endings: usize,
    pub tests: usize,
    pub has_failed: bool,
    pub failures: Vec<Arc<str>>,
}

/// The commands that a runner supplies where the user has given none.
#[derive(Default)]
pub struct Defaults {
    pub setup: Option<CommandLine>,
    pub build: Option<CommandLine>,
    pub test: Option<CommandLine>,
}

/// All that `mutate` knows of one test framework.
pub trait Runner: Sync {
    fn name(&self) -> &'static str;

    /// Whether a command with these words can only be a call of this runner.
    fn is_called_by(&self, _words: &[String]) -> bool {
        false
    }

    /// The usual commands, given the user's test command if there is one.
    fn defaults(&self, _dir: &Path, _test: Option<&CommandLine>) -> Defaults {
        Defaults::default()
    }

    /// Sets the job's command, its variables and the output lines to keep.
    /// `scratch` is an empty folder.
    fn prepare(&self, test: &CommandLine, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError>;

    /// Reads what a run has shown from its kept lines, and from any files that it has left in `scratch`.
    fn evidence(&self, kept_lines: &[String], scratch: &Path) -> Evidence;

    /// The failed tests that only the whole output of a failed run names.
    fn failures_in(&self, _output: &str) -> Vec<Arc<str>> {
        Vec::new()
    }

    /// Whether it starts test programs that have frameworks of their own.
    fn starts_programs(&self) -> bool {
        false
    }

    /// How its tests are named, and how they are defined.
    fn naming(&self) -> places::Naming;

    /// Whether the output of a failed build shows that the mutated `file` was compiled, and that code which
    /// uses it then failed for what it does.
    fn blames_tests(&self, _output: &str, _file: &Path) -> bool {
        false
    }

    /// For compiled tests: how to run some of them.
    fn selector(&self) -> Option<&dyn selector::Selector> {
        None
    }

    /// For interpreted tests: turns a prepared job into a fork server. The hooks go in `folder`, beside the
    /// language's fork runtime. False if the command does not allow it.
    fn fork_server(&self, _test: &CommandLine, _job: &mut Job, _folder: &Path) -> Result<bool, SystemError> {
        Ok(false)
    }
}

pub static ALL: [&dyn Runner; 13] = [
    &gtest::GTEST,
    &catch2::CATCH2,
    &doctest::DOCTEST,
    &boost::BOOST,
    &ctest::CTest,
    &meson::Meson,
    &testthat::Testthat,
    &tinytest::TINYTEST,
    &rscript::RSCRIPT,
    &phpunit::PhpUnit,
    &pest::Pest,
    &cargo::Cargo,
    &nextest::Nextest,
];

pub fn named(name: &str) -> Option<&'static dyn Runner> {
    ALL.iter().copied().find(|runner| runner.name() == name)
}

/// The runner that a command is a plain call of.
pub fn called_by(test: &CommandLine) -> Option<&'static dyn Runner> {
    let mut job = Job::default();
    test.run_directly(&mut job).then(|| ALL.iter().copied().find(|runner| runner.is_called_by(&job.argv)))?
}

/// Whether the first word is `program`, or PHP and a later word is.
fn calls(words: &[String], program: &str) -> bool {
    // Debian names each version of the interpreter, as in `php8.3`.
    let is_php =
        names_program(words[0].trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.'), "php");
    let candidates = if is_php { words } else { &words[..1] };
    candidates.iter().any(|word| names_program(word, program))
}

/// The runner that a suite names, if it names one.
pub fn of(suite: &Suite) -> Result<Option<&'static dyn Runner>, Diagnostic> {
    let Some(name) = &suite.runner else { return Ok(None) };
    let unknown =
        || Diagnostic::unknown("runner", &name.value, ALL.iter().map(|runner| runner.name())).at(name.place.as_ref());
    named(&name.value).ok_or_else(unknown).map(Some)
}

/// What a run has shown, by its kept lines and, if it has failed, by its output.
pub fn evidence(runner: &dyn Runner, finished: &Finished, scratch: &Path) -> Evidence {
    let mut evidence = runner.evidence(&finished.kept_lines, scratch);
    if !finished.succeeded() {
        evidence.failures.extend(runner.failures_in(&finished.output));
        evidence.failures.sort();
        evidence.failures.dedup();
    }
    evidence
}

/// Gives a suite its runner's commands where it has none of its own.
pub fn complete(suite: &mut Suite) -> Result<(), Diagnostic> {
    let Some(runner) = of(suite)? else { return Ok(()) };
    let defaults = runner.defaults(&suite.dir, suite.test.as_ref().map(|test| &test.value));
    let place = suite.runner.as_ref().and_then(|name| name.place.clone());
    let placed = |command: Option<CommandLine>| command.map(|value| Placed { value, place: place.clone() });
    suite.has_own_build = suite
        .build
        .as_ref()
        .is_some_and(|build| Some(build.value.to_string()) != defaults.build.as_ref().map(CommandLine::to_string));
    if suite.build.is_none() {
        suite.setup = suite.setup.take().or(placed(defaults.setup));
        suite.build = placed(defaults.build);
    }
    suite.test = suite.test.take().or(placed(defaults.test));
    Ok(())
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid regex")
}

/// Reads kept lines by the names of the groups that match: an `ending`, with a number of `tests`
/// less those `skipped`; a `failure`'s name; or `failed` for a failure with no name.
fn read_kept_lines(pattern: &Regex, kept_lines: &[String]) -> Evidence {
    let mut evidence = Evidence::default();
    for groups in
        kept_lines.iter().filter_map(|line| pattern.captures(line)).filter(|groups| groups.iter().flatten().count() > 1)
    {
        let named = |prefix: &'static str| {
            let names =
                pattern.capture_names().flatten().filter(move |name| name.trim_end_matches(char::is_numeric) == prefix);
            names.filter_map(|name| groups.name(name)).map(|found| found.as_str()).next()
        };
        let number = |name| named(name).and_then(|digits| digits.parse::<usize>().ok()).unwrap_or(0);
        evidence.endings += usize::from(named("ending").is_some());
        evidence.tests = (evidence.tests + number("tests")).saturating_sub(number("skipped"));
        evidence.has_failed |= named("failed").is_some();
        evidence.failures.extend(named("failure").map(Arc::from));
    }
    evidence.failures.sort();
    evidence.failures.dedup();
    evidence
}

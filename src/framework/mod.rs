//! Test frameworks. Each adds default commands, a truthful exit status and fail-fast.

mod cargo;
mod ctest;
mod ctest_programs;
mod gtest;
mod infection;
mod libtest;
mod phpunit;
pub mod places;
pub mod selector;
mod testthat;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::Regex;

use crate::config::{Placed, Suite};
use crate::process::{CommandLine, Job};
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

#[derive(Default)]
pub struct Defaults {
    pub setup: Option<CommandLine>,
    pub build: Option<CommandLine>,
    pub test: Option<CommandLine>,
}

pub trait Runner: Sync {
    fn name(&self) -> &'static str;

    /// The keys of a `mutate.toml`, if `dir` holds a project of this kind.
    fn detect(&self, _dir: &Path) -> Result<Option<toml::Table>, Diagnostic> {
        Ok(None)
    }

    /// The usual commands, given the user's test command if there is one.
    fn defaults(&self, _dir: &Path, _test: Option<&CommandLine>) -> Defaults {
        Defaults::default()
    }

    /// Files and folders outside `dir` that its build needs.
    fn dependencies(&self, _dir: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Sets the job's command, its variables and the output lines to keep.
    /// `scratch` is an empty folder.
    fn prepare(&self, test: &CommandLine, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError>;

    fn evidence(&self, marks: &[String], scratch: &Path) -> Evidence;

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

pub static ALL: [&dyn Runner; 5] =
    [&cargo::Cargo, &testthat::Testthat, &phpunit::PhpUnit, &ctest::CTest, &gtest::GTest];

pub fn of(suite: &Suite) -> Result<Option<&'static dyn Runner>, Diagnostic> {
    let Some(name) = &suite.runner else { return Ok(None) };
    let unknown =
        || Diagnostic::unknown("runner", &name.value, ALL.iter().map(|runner| runner.name())).at(name.place.as_ref());
    ALL.iter().copied().find(|runner| runner.name() == name.value).ok_or_else(unknown).map(Some)
}

/// Gives a suite its runner's commands where it has none of its own.
pub fn complete(suite: &mut Suite) -> Result<(), Diagnostic> {
    let Some(runner) = of(suite)? else { return Ok(()) };
    let defaults = runner.defaults(&suite.dir, suite.test.as_ref().map(|test| &test.value));
    let place = suite.runner.as_ref().and_then(|name| name.place.clone());
    let placed = |command: Option<CommandLine>| command.map(|value| Placed { value, place: place.clone() });
    suite.has_own_build = suite.build.as_ref().is_some_and(|build| Some(&build.value) != defaults.build.as_ref());
    if suite.build.is_none() {
        suite.setup = suite.setup.take().or(placed(defaults.setup));
        suite.build = placed(defaults.build);
    }
    suite.test = suite.test.take().or(placed(defaults.test));
    Ok(())
}

/// The text of a `mutate.toml` for the projects in `dir`, if there are any.
pub fn detect(dir: &Path) -> Result<Option<String>, Diagnostic> {
    let mut found = Vec::new();
    for runner in ALL {
        found.extend(runner.detect(dir)?.map(|keys| (runner.name(), keys)));
    }
    let text = |keys: &toml::Table| {
        let order = ["sources", "exclude", "runner", "setup", "build", "test", "min_score", "min_covered_score"];
        order.iter().filter_map(|key| Some(format!("{key} = {}\n", keys.get(*key)?))).collect::<String>()
    };
    Ok(match &found[..] {
        [] => None,
        [(_, keys)] => Some(text(keys)),
        _ => Some(
            found
                .iter()
                .map(|(name, keys)| format!("[[suite]]\nname = \"{name}\"\n{}", text(keys)))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
    })
}

/// What every detected project has: its sources, its runner and that runner's commands.
fn detected(runner: &dyn Runner, dir: &Path, sources: Vec<String>) -> toml::Table {
    let Defaults { setup, build, test } = runner.defaults(dir, None);
    let commands = [("setup", setup), ("build", build), ("test", test)].into_iter();
    let mut keys: toml::Table =
        commands.filter_map(|(key, command)| Some((key.to_owned(), command?.to_string().into()))).collect();
    keys.insert("sources".into(), sources.into());
    keys.insert("runner".into(), runner.name().into());
    keys
}

/// Globs for the extensions that occur in each of the folders.
pub fn source_globs(dir: &Path, folders: &[impl AsRef<str>], extensions: &[&str]) -> Vec<String> {
    let mut globs = std::collections::BTreeSet::new();
    for folder in folders.iter().map(|folder| folder.as_ref().trim_start_matches("./").trim_end_matches('/')) {
        let prefix = if ["", "."].contains(&folder) { String::new() } else { format!("{folder}/") };
        for path in crate::discover::files::walk(&dir.join(folder)) {
            let extension = extensions.iter().find(|extension| crate::language::has_extension(&path, &[extension]));
            globs.extend(extension.map(|extension| {
                if path == dir.join(folder) { folder.to_owned() } else { format!("{prefix}**/*.{extension}") }
            }));
        }
    }
    globs.into_iter().collect()
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid regex")
}

/// Reads marked lines by the names of the groups that match: an `ending`, with a number of `tests`
/// less those `skipped`; a `failure`'s name; or `failed` for a failure with no name.
fn read_marks(pattern: &Regex, marks: &[String]) -> Evidence {
    let mut evidence = Evidence::default();
    for groups in
        marks.iter().filter_map(|line| pattern.captures(line)).filter(|groups| groups.iter().flatten().count() > 1)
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

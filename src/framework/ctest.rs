//! The runner for CTest, which starts the test programs of a CMake project.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::places::Naming;
use super::selector::{FirstRun, Listed, Program, Selector};
use super::{Defaults, Evidence, Runner, calls, ctest_programs, gtest, linked, read_kept_lines, regex};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct CTest;

/// CTest takes `exit(0)` for a pass, so the summaries of the programs that it runs count too.
static KEEP_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"^(?<ending2>\d+% tests passed(?:, (?:0|(?<failed>\d+)) tests failed)? out of (?<tests>\d+))|^\s+\d+ - (?<failure>.+) \((?:Failed|SEGFAULT|Timeout|Subprocess aborted|ILLEGAL|NUMERICAL)\)|(?<ending>{})|{}|^ +Start +\d+: ",
        linked::endings(),
        gtest::FAILED_ASSERTION
    ))
});

static LISTED: LazyLock<Regex> = LazyLock::new(|| regex(r"^ +Test +#(\d+): (.+)"));

impl Runner for CTest {
    fn name(&self) -> &'static str {
        "ctest"
    }

    fn is_called_by(&self, words: &[String]) -> bool {
        calls(words, "ctest")
    }

    fn defaults(&self, _: &Path, test: Option<&CommandLine>) -> Defaults {
        let words = test.map(CommandLine::words).unwrap_or_default();
        let named =
            words.windows(2).find(|pair| ["--test-dir", "cd"].contains(&pair[0].as_str())).map(|pair| pair[1].as_str());
        let builds_itself = words.iter().any(|word| ["cmake", "make", "ninja"].contains(&word.as_str()));
        let Some(folder) = named.or(test.is_none().then_some("build")).filter(|_| !builds_itself) else {
            return Defaults::default();
        };
        Defaults {
            setup: Some(CommandLine::of(["cmake", "-S", ".", "-B", folder])),
            build: Some(CommandLine::of(["cmake", "--build", folder])),
            test: Some(CommandLine::of(["ctest", "--test-dir", folder])),
        }
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, _: &Path, fail_fast: bool) -> Result<(), SystemError> {
        let flags = if fail_fast { &["--verbose", "--stop-on-failure"][..] } else { &["--verbose"] };
        job.argv = test.with_arguments("ctest", flags).as_ref().unwrap_or(test).argv();
        job.keep_pattern = Some(KEEP_PATTERN.as_str().to_owned());
        // A test that is repeated until it passes has not failed yet.
        if fail_fast && !test.to_string().contains("--repeat") {
            gtest::stop_at_failures(job);
        }
        Ok(())
    }

    /// `gtest_discover_tests` and its kin start a test program as soon as it is linked.
    fn blames_tests(&self, output: &str, _: &Path) -> bool {
        output.contains("Error running test executable") && !output.contains(": error: ")
    }

    fn naming(&self) -> Naming {
        Naming::NONE
    }

    fn starts_programs(&self) -> bool {
        true
    }

    fn evidence(&self, kept_lines: &[String], _: &Path) -> Evidence {
        let mut evidence = read_kept_lines(&KEEP_PATTERN, kept_lines);
        if !kept_lines.iter().any(|line| line.contains("% tests passed")) {
            evidence.failures.extend(stopped_test(kept_lines).map(Into::into));
        }
        let empty_binaries = kept_lines.iter().filter(|line| line.contains("] 0 tests from")).count();
        evidence.tests = evidence.tests.saturating_sub(empty_binaries);
        evidence
    }

    fn selector(&self) -> Option<&dyn Selector> {
        Some(self)
    }
}

/// The test that was stopped at a failed assertion. CTest begins each line of a test's output with its number.
fn stopped_test(kept_lines: &[String]) -> Option<&str> {
    let (number, _) = kept_lines.iter().find(|line| line.ends_with(": Failure"))?.split_once(": ")?;
    ctest_programs::started(kept_lines).find(|(known, _)| *known == number).map(|(_, name)| name)
}

/// Plain tests are started directly. Any others go through ctest itself, so that fixtures and pass criteria hold.
impl Selector for CTest {
    fn describe(&self, test: &CommandLine, job: Job, folder: &Path) -> Option<Job> {
        ctest_programs::describe(test, job, folder)
    }

    fn programs(&self, first: &FirstRun) -> Vec<Program> {
        if let Some(programs) = ctest_programs::read(first) {
            return programs;
        }
        let takes_numbers = !first
            .test
            .words()
            .iter()
            .any(|word| ["-I", "-U", "--union", "--tests-information", "--rerun-failed"].contains(&word.as_str()));
        let Some(listing) = first.test.with_arguments("ctest", &["-N"]).filter(|_| takes_numbers) else {
            return Vec::new();
        };
        let lister = Job { argv: listing.argv(), keep_pattern: Some(LISTED.as_str().to_owned()), ..first.job.clone() };
        vec![first.program(first.job.clone(), lister)]
    }

    fn listed(&self, kept_lines: &[String]) -> Vec<Listed> {
        let tests = kept_lines.iter().filter_map(|line| LISTED.captures(line)).map(|groups| groups.extract().1);
        tests.map(|[number, name]| Listed { key: number.to_owned(), name: name.into() }).collect()
    }

    fn select(&self, job: &mut Job, keys: &[&str]) {
        let numbers = format!("0,0,0,{}", keys.join(","));
        match &mut job.argv[..] {
            [shell, _, script] if shell == "sh" => *script += &format!(" -I {numbers}"),
            _ => job.argv.extend(["-I".to_owned(), numbers]),
        }
    }
}

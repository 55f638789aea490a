//! cargo-nextest, which runs each test in a process of its own.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::cargo::Cargo;
use super::places::Naming;
use super::selector::{FirstRun, Program, Selector};
use super::{Defaults, Evidence, Runner, libtest, read_kept_lines, regex};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct Nextest;

/// nextest's own lines, and those of libtest for a test that is started directly.
static KEEP_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^\s+(?<ending>Summary \[.*\] (?<tests>\d+)\S* tests? run)|^\s+(?:FAIL|SIG\w+|ABORT|TIMEOUT) \[.*\] (?:\(.*\) )?\S+ (?<failure>\S+)$| \.\.\. FAILED$",
    )
});

impl Runner for Nextest {
    fn name(&self) -> &'static str {
        "nextest"
    }

    fn is_called_by(&self, words: &[String]) -> bool {
        words.starts_with(&["cargo".into(), "nextest".into()])
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let usual = Cargo.defaults(dir, None).test.map(|test| test.to_string().replacen("test", "nextest run", 1));
        let usual = usual.map(CommandLine::Shell);
        Defaults { test: usual.clone(), ..Cargo.defaults(dir, test.or(usual.as_ref())) }
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError> {
        Cargo.prepare(test, job, scratch, fail_fast)?;
        job.keep_pattern = Some(KEEP_PATTERN.as_str().to_owned());
        Ok(())
    }

    fn evidence(&self, kept_lines: &[String], _: &Path) -> Evidence {
        read_kept_lines(&KEEP_PATTERN, kept_lines)
    }

    fn naming(&self) -> Naming {
        Cargo.naming()
    }

    fn selector(&self) -> Option<&dyn Selector> {
        Some(self)
    }
}

impl Selector for Nextest {
    fn record(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<(), SystemError> {
        libtest::record_after("run", test, job, folder)
    }

    fn changes_command(&self) -> bool {
        true
    }

    /// Each process that ran a test is a program. Those that only listed tests are left out.
    fn programs(&self, first: &FirstRun) -> Vec<Program> {
        let mut programs = Vec::new();
        for recorded in libtest::recordings(first) {
            let Some(program) = libtest::program(&recorded, first, None) else { return Vec::new() };
            // A test that has failed was tried again, and only nextest knows how often it may be.
            if program.is_meant_to_fail {
                return Vec::new();
            }
            let name = program.job.argv.windows(2).find(|pair| pair[0] == "--exact").map(|pair| pair[1].clone());
            if let Some(name) = name.filter(|_| !program.job.argv.iter().any(|word| word == "--list")) {
                // nextest goes by the exit status alone.
                programs.push(Program::new(Job { stop: None, ..program.job }, &name, 0));
            }
        }
        programs.sort_by(|one, other| one.job.argv.cmp(&other.job.argv));
        programs
    }
}

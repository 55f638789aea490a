//! The runner for testthat. The R files beside this one record how its tests end, and turn it into a fork server.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::places::Naming;
use super::r::entry::Entry;
use super::{Defaults, Evidence, Runner, r, read_kept_lines, regex};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct Testthat;

const STATUS_REPORTER: &str = include_str!("status.R");

/// testthat's own words, for `R CMD check`, which drops the start-up file, and for `test_that()` in a bare script.
static KEEP_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?<ending>\[ FAIL (?:0|(?<failed>\d+)) \| WARN \d+ \| SKIP \d+ \| PASS (?<tests>\d+) \])|^(?<ending2>Test passed)",
    )
});

impl Runner for Testthat {
    fn name(&self) -> &'static str {
        "testthat"
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let package = r::package_name(dir);
        let entry = Entry::read(dir, "test_check", &["testthat", package.as_deref().unwrap_or_default()]);
        let arguments = entry.arguments(|name| !["package", "reporter"].contains(&name)).join(", ");
        let code = if dir.join("DESCRIPTION").exists() {
            format!("{}testthat::test_local({arguments})", entry.preparations)
        } else {
            let folder = ["tests/testthat", "tests", "test"].into_iter().find(|folder| dir.join(folder).is_dir());
            format!("testthat::test_dir({})", r::quoted(folder.unwrap_or(".")))
        };
        Defaults { setup: None, build: r::compile(dir, test), test: Some(r::rscript(&code)) }
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError> {
        job.argv = test.argv();
        job.keep_pattern = Some(KEEP_PATTERN.as_str().to_owned());
        job.set("TESTTHAT_PARALLEL", "false");
        r::prepare(STATUS_REPORTER, job, scratch, fail_fast)
    }

    fn fork_server(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<bool, SystemError> {
        let hooks = concat!(include_str!("reporting.R"), include_str!("hooks.R"));
        r::fork_server(STATUS_REPORTER, hooks, test, job, folder)
    }

    fn naming(&self) -> Naming {
        Naming {
            name: r"^(?<group>.*?)\.[Rr]: (?<name>.*?)(?: \(\d+\))?$",
            definition: r#"\b(?:test_that|it)\(\s*["'](?<name>.*?)["']\s*,"#,
        }
    }

    fn evidence(&self, kept_lines: &[String], scratch: &Path) -> Evidence {
        r::evidence(scratch).unwrap_or_else(|| {
            let mut evidence = read_kept_lines(&KEEP_PATTERN, kept_lines);
            evidence.tests += kept_lines.iter().filter(|line| line.starts_with("Test passed")).count();
            evidence
        })
    }
}

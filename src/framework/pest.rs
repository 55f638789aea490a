//! Pest, which runs its tests through PHPUnit.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::places::Naming;
use super::{Defaults, Evidence, Runner, calls, phpunit, read_kept_lines, regex};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct Pest;

static KEEP_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^ +(?<ending>Tests: +(?<failed>\d+ failed)?.*?(?:(?<tests>\d+) (?:passed|deprecated|warnings?|notices?|risky)|$)|(?:INFO +)?No tests (?:found|executed))|^ +(?:FAILED +|• )(?<failure>\S+ > .*?)(?:  .*)?$",
    )
});

impl Runner for Pest {
    fn name(&self) -> &'static str {
        "pest"
    }

    fn is_called_by(&self, words: &[String]) -> bool {
        calls(words, "pest")
    }

    fn defaults(&self, _: &Path, _: Option<&CommandLine>) -> Defaults {
        Defaults { test: Some("vendor/bin/pest".into()), ..Defaults::default() }
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, _: &Path, fail_fast: bool) -> Result<(), SystemError> {
        job.argv = phpunit::stopping("pest", test, fail_fast).argv();
        job.keep_pattern = Some(KEEP_PATTERN.as_str().to_owned());
        // In narrower lines, the names of failed tests are cut short.
        job.set("COLUMNS", "400");
        Ok(())
    }

    fn fork_server(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<bool, SystemError> {
        phpunit::fork_server("pest", test, job, folder)
    }

    fn evidence(&self, kept_lines: &[String], _: &Path) -> Evidence {
        let mut evidence = read_kept_lines(&KEEP_PATTERN, kept_lines);
        // The hooks name a test as PHPUnit does.
        for name in &mut evidence.failures {
            *name = name.replacen(" > ", "::", 1).into();
        }
        evidence
    }

    fn naming(&self) -> Naming {
        Naming {
            name: r"(?<group>\w+)::(?:.* → )?(?:it )?(?<name>.*?)(?: with data set .*)?$",
            definition: r#"\b(?:it|test)\(\s*["'](?<name>.*?)["']\s*,"#,
        }
    }
}

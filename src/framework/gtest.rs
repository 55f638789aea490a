//! GoogleTest, steered through its environment variables so that any wrapper will do.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::places::Naming;
use super::selector::{FirstRun, Listed, Program, Selector};
use super::{Evidence, Runner, read_marks, regex};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct GTest;

pub const ENDING: &str = r"(?<ending>\[==========\] \d+ tests? from .* ran\.)";
/// gtest prints this at once for each failed assertion, and may then go on to fail millions more.
pub const FAILED_ASSERTION: &str = r"(?::\d+|unknown file): Failure\r?$";
static MARKS: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"{ENDING}|\[  PASSED  \] (?<tests>\d+) test|\[  FAILED  \] (?:(?<failed>\d+ tests?, listed)|(?<failure>[^ ,]+).* \(\d+ ms\))|\[ RUN      \] |{FAILED_ASSERTION}"
    ))
});
static REPORT: LazyLock<Regex> = LazyLock::new(|| regex(r#"<testsuites tests="(\d+)" failures="(\d+)""#));

/// One such line may come from a child process whose failure is expected, so only a flood of them is proof.
pub fn stop_at_failures(job: &mut Job) {
    (job.stop, job.doubtful_stops) = (Some(FAILED_ASSERTION.into()), 1000);
}

impl Runner for GTest {
    fn name(&self) -> &'static str {
        "gtest"
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError> {
        job.argv = test.argv();
        job.marks = Some(MARKS.as_str().to_owned());
        job.set("TEST_PREMATURE_EXIT_FILE", scratch.join("running"));
        // The report tells how the tests ended when their output is redirected or restyled.
        if job.variable("GTEST_OUTPUT").is_none() {
            job.set("GTEST_OUTPUT", format!("xml:{}/reports/", scratch.display()));
        }
        if fail_fast {
            job.set("GTEST_FAIL_FAST", "1");
            stop_at_failures(job);
        }
        Ok(())
    }

    fn naming(&self) -> Naming {
        Naming {
            name: r"(?<group>\w+)(?:/\w+)?\.(?<name>\w+)(?:/.*)?$",
            definition: r"TEST\w*\(\s*(?<group>\w+)\s*,\s*(?<name>\w+)",
        }
    }

    fn evidence(&self, marks: &[String], scratch: &Path) -> Evidence {
        let mut evidence = read_marks(&MARKS, marks);
        if evidence.endings == 0 && evidence.failures.is_empty() {
            let mut before_failure = marks.iter().rev().skip_while(|line| !line.ends_with(": Failure"));
            let running = before_failure.find_map(|line| line.split_once("[ RUN      ] "));
            evidence.failures.extend(running.map(|(_, name)| name.into()));
        }
        if evidence.endings == 0 {
            for report in std::fs::read_dir(scratch.join("reports")).into_iter().flatten().flatten() {
                let bytes = std::fs::read(report.path()).unwrap_or_default();
                if let Some((_, [tests, failures])) =
                    REPORT.captures(&String::from_utf8_lossy(&bytes)).map(|groups| groups.extract())
                {
                    evidence.endings += 1;
                    evidence.tests += tests.parse().unwrap_or(0);
                    evidence.has_failed |= failures != "0";
                }
            }
        }
        if scratch.join("running").exists() {
            evidence.endings = 0;
        }
        evidence
    }

    fn selector(&self) -> Option<&dyn Selector> {
        Some(self)
    }
}

impl Selector for GTest {
    fn programs(&self, first: &FirstRun) -> Vec<Program> {
        let mut job = first.job.clone();
        if !first.test.run_directly(&mut job) || !job.argv[0].contains('/') {
            return Vec::new();
        }
        // Writing our report takes time, and adds nothing where the summary can be seen.
        let is_ours = job.variable("GTEST_OUTPUT").is_some_and(|report| report.ends_with("/reports/"));
        if is_ours && read_marks(&MARKS, first.marks).endings > 0 {
            job.env.insert("GTEST_OUTPUT".into(), None);
        }
        let argv = [&job.argv[..], &["--gtest_list_tests".into()]].concat();
        let lister = Job { argv, marks: Some(r"^\S+\.(?:  #|$)|^  \S".into()), ..job.clone() };
        vec![first.program(job, lister)]
    }

    fn listed(&self, marks: &[String]) -> Vec<Listed> {
        let (mut suite, mut tests) = ("", Vec::new());
        for line in marks {
            match (line.starts_with(' '), line.split_whitespace().next().unwrap_or_default()) {
                (false, name) => suite = name,
                (true, name) => {
                    tests.push(Listed { key: format!("{suite}{name}"), name: format!("{suite}{name}").into() })
                }
            }
        }
        tests.retain(|test| !test.key.starts_with(char::is_whitespace) && test.key.contains('.'));
        tests
    }

    /// The last filter holds, and the user's has chosen what was listed.
    fn select(&self, job: &mut Job, keys: &[&str]) {
        job.argv.push(format!("--gtest_filter={}", keys.join(":")));
    }
}

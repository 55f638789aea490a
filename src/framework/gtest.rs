//! The runner for GoogleTest. It is controlled through its environment variables, so a script may stand around it.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::linked::{Linked, listing};
use super::places::Naming;
use super::selector::Listed;
use super::{Evidence, regex};
use crate::process::Job;

const ENDING: &str = r"\[==========\] \d+ tests? from .* ran\.";
/// gtest prints this at once for each failed assertion, and may then go on to fail millions more.
pub const FAILED_ASSERTION: &str = r"(?::\d+|unknown file): Failure\r?$";
static REPORT: LazyLock<Regex> = LazyLock::new(|| regex(r#"<testsuites tests="(\d+)" failures="(\d+)""#));

pub static GTEST: Linked = Linked {
    name: "gtest",
    signatures: &["MakeAndRegisterTestInfo", "gtest_list_tests"],
    ending: ENDING,
    keep_pattern: LazyLock::new(|| {
        regex(&format!(
            r"(?<ending>{ENDING})|\[  PASSED  \] (?<tests>\d+) test|\[  FAILED  \] (?:(?<failed>\d+ tests?, listed)|(?<failure>[^ ,]+).* \(\d+ ms\))|\[ RUN      \] |{FAILED_ASSERTION}"
        ))
    }),
    failure: None,
    naming: Naming {
        name: r"(?<group>\w+)(?:/\w+)?\.(?<name>\w+)(?:/.*)?$",
        definition: r"TEST\w*\(\s*(?<group>\w+)\s*,\s*(?<name>\w+)",
    },
    set_variables,
    complete,
    lister: |job, _| Some(listing(job, &["--gtest_list_tests"], r"^\S+\.(?:  #|$)|^  \S")),
    listed,
    // The last filter holds, and the user's has chosen what was listed.
    select: |job, keys| job.argv.push(format!("--gtest_filter={}", keys.join(":"))),
};

/// Has the job ended once it prints very many failed assertions. A few may come from a child process whose failure is
/// expected.
pub fn stop_at_failures(job: &mut Job) {
    job.stop = Some(FAILED_ASSERTION.into());
    job.tolerated_stops = 1000;
}

/// Writing our report takes time, and adds nothing where the summary can be seen.
pub fn drop_report(job: &mut Job) {
    if job.variable("GTEST_OUTPUT").is_some_and(|report| report.ends_with("/reports/")) {
        job.env.insert("GTEST_OUTPUT".into(), None);
    }
}

fn set_variables(job: &mut Job, scratch: &Path, fail_fast: bool) {
    job.set("TEST_PREMATURE_EXIT_FILE", scratch.join("running"));
    // The report tells how the tests ended when their output is redirected or restyled.
    if job.variable("GTEST_OUTPUT").is_none() {
        job.set("GTEST_OUTPUT", format!("xml:{}/reports/", scratch.display()));
    }
    if fail_fast {
        job.set("GTEST_FAIL_FAST", "1");
        stop_at_failures(job);
    }
}

fn complete(evidence: &mut Evidence, kept_lines: &[String], scratch: &Path) {
    if evidence.endings == 0 && evidence.failures.is_empty() {
        let mut before_failure = kept_lines.iter().rev().skip_while(|line| !line.ends_with(": Failure"));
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
}

fn listed(kept_lines: &[String]) -> Vec<Listed> {
    let (mut suite, mut tests) = ("", Vec::new());
    for line in kept_lines {
        match (line.starts_with(' '), line.split_whitespace().next().unwrap_or_default()) {
            (false, name) => suite = name,
            (true, name) => tests.push(Listed::named(&format!("{suite}{name}"))),
        }
    }
    tests.retain(|test| !test.key.starts_with(char::is_whitespace) && test.key.contains('.'));
    tests
}

//! The runner for Boost.Test, a framework for C++.

use std::sync::LazyLock;

use super::linked::{Linked, listing};
use super::places::Naming;
use super::regex;
use super::selector::Listed;
use crate::process::Job;

/// The listing indents each level by this much.
const INDENT: usize = 4;

pub static BOOST: Linked = Linked {
    name: "boost",
    signatures: &["N5boost9unit_test"],
    ending: r"\*\*\* (?:No errors detected|\d+ failures? (?:is|are) detected|Errors were detected)",
    keep_pattern: LazyLock::new(|| {
        regex(
            r"(?<ending>\*\*\* (?:No errors detected|\d+ failures? (?:is|are) detected|Errors were detected)|^Test module .* (?:has (?:passed|failed)|was aborted))|^Running (?<tests>\d+) test case",
        )
    }),
    failure: Some(LazyLock::new(|| regex(r#"error: in "([^"\n]+)": "#))),
    naming: Naming {
        name: r"(?<name>\w+)(?:<.*>|/_\d+)?$",
        definition: r"BOOST_(?:(?:AUTO|DATA)_TEST_CASE\w*|FIXTURE_TEST_CASE\w*)\(\s*(?<name>\w+)",
    },
    set_variables: |_, _, _| {},
    // At the quietest log level, it does not say how many tests it runs. It fails if there are none.
    complete: |evidence, _, _| evidence.tests = evidence.tests.max(evidence.endings),
    lister,
    listed,
    select: |job, keys| job.argv.insert(1, format!("--run_test={}", keys.join(":"))),
};

/// The listing takes no notice of a filter, so it would name tests that the user has left out.
fn lister(job: &Job, _: &[u8]) -> Option<Job> {
    let is_filter = |word: &String| word.starts_with("--run") || word.starts_with("-t");
    if job.argv.iter().any(is_filter) || job.variable("BOOST_TEST_RUN_FILTERS").is_some() {
        return None;
    }
    let mut lister = listing(job, &[], r"^ *[^ *][^*]*(?:\*| )(?:: .*)?$");
    lister.argv.insert(1, "--list_content".to_owned());
    Some(lister)
}

/// The listing is a tree of suites and tests, in which a star follows each name that is enabled.
fn listed(kept_lines: &[String]) -> Vec<Listed> {
    let depth = |line: &String| (line.len() - line.trim_start().len()) / INDENT;
    let (mut path, mut tests) = (Vec::new(), Vec::new());
    for (number, line) in kept_lines.iter().enumerate() {
        let name = line.trim_start().split(": ").next().unwrap_or_default();
        path.truncate(depth(line));
        path.push(name.trim_end_matches('*'));
        if name.ends_with('*') && kept_lines.get(number + 1).is_none_or(|next| depth(next) <= depth(line)) {
            tests.push(Listed::named(&path.join("/")));
        }
    }
    tests
}

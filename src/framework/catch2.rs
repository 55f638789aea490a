//! The runner for Catch2, a framework for C++, in its versions 2 and 3.

use std::sync::LazyLock;

use super::linked::{Linked, escaped, holds, listing};
use super::places::Naming;
use super::regex;
use super::selector::Listed;
use crate::process::Job;

pub static CATCH2: Linked = Linked {
    name: "catch2",
    signatures: &["N5Catch", "--list-test-names-only"],
    ending: r"All tests passed \(\d+ assertion|(?:^|\d: )test cases: +\d+ \||No tests ran",
    keep_pattern: LazyLock::new(|| {
        regex(
            r"(?<ending>All tests passed \(\d+ assertions? in (?<tests>\d+) test|^test cases: +(?<tests2>\d+) \|(?:.*\| +(?<failed>[1-9]\d*) failed(?: \||$))?|No tests ran)",
        )
    }),
    failure: Some(LazyLock::new(|| {
        regex(r"(?m)^-{79}\n((?:[^ \n].*\n)+?)(?:  .*\n)*-{79}\n.*\n(?:.*\n)?\.{79}\n\n.*\n?.*FAILED:")
    })),
    naming: Naming {
        name: r"^(?:Scenario: )?(?<name>.*)",
        definition: r#"\b(?:TEST_CASE|SCENARIO)\w*\(\s*(?:\w+\s*,\s*)?"(?<name>[^"]*)""#,
    },
    set_variables: |_, _, _| {},
    complete: |_, _, _| {},
    lister,
    listed,
    select,
};

fn lister(job: &Job, program: &[u8]) -> Option<Job> {
    let version_2 = "--list-test-names-only";
    let arguments: &[&str] = if holds(program, version_2) { &[version_2] } else { &["--list-tests", "-v", "quiet"] };
    let mut lister = listing(job, arguments, ".");
    fix_order(&mut lister);
    Some(lister)
}

fn listed(kept_lines: &[String]) -> Vec<Listed> {
    // A star at an end is a wildcard even when it is escaped, and could choose a hidden test.
    if kept_lines.iter().any(|name| name.starts_with('*') || name.ends_with('*')) {
        return Vec::new();
    }
    let unquoted = |line: &String| match line.strip_prefix("\"#").and_then(|rest| rest.strip_suffix('"')) {
        Some(rest) => Listed::named(&format!("#{rest}")),
        None => Listed::named(line),
    };
    kept_lines.iter().map(unquoted).collect()
}

fn select(job: &mut Job, keys: &[&str]) {
    fix_order(job);
    job.argv.push(Vec::from_iter(keys.iter().map(|name| escaped(name, r#"\,[]"~-"#))).join(","));
}

/// From version 3.9, tests run in a random order unless they are told otherwise.
fn fix_order(job: &mut Job) {
    if !job.argv.iter().any(|word| word.starts_with("--order")) {
        job.argv.extend(["--order".to_owned(), "decl".to_owned()]);
    }
}

//! The runner for doctest, a framework for C++.

use std::sync::LazyLock;

use super::linked::{Linked, escaped, listing};
use super::regex;
use super::selector::Listed;
use crate::process::Job;

pub static DOCTEST: Linked = Linked {
    name: "doctest",
    signatures: &["N7doctest", "[doctest] "],
    ending: r"\[doctest\] Status: ",
    keep_pattern: LazyLock::new(|| {
        regex(r"(?<ending>\[doctest\] Status: (?<failed>FAILURE)?)|\[doctest\] test cases: +(?<tests>\d+) \|")
    }),
    failure: Some(LazyLock::new(|| regex(r"(?m)^(?:TEST CASE:  |  )(.+)\n(?:  .*\n)*\n.*ERROR: "))),
    naming: super::catch2::CATCH2.naming,
    set_variables: |_, _, _| {},
    complete: |_, _, _| {},
    lister: |job, _| Some(listing(job, &["--list-test-cases"], ".")),
    listed,
    select,
};

/// The listing has the names between two lines of `=`.
fn listed(kept_lines: &[String]) -> Vec<Listed> {
    let names = kept_lines.split(|line| line.starts_with("==========")).nth(1).unwrap_or_default();
    names.iter().map(|name| Listed { key: name.clone(), name: name.trim().into() }).collect()
}

fn select(job: &mut Job, keys: &[&str]) {
    job.argv.push(format!("--test-case={}", Vec::from_iter(keys.iter().map(|name| escaped(name, r"\,"))).join(",")));
}

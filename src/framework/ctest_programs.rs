//! The programs that `ctest` would start, where starting them directly means the same.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::selector::{FirstRun, Program};
use super::{linked, regex};
use crate::process::{CommandLine, Job};

const FILE_NAME: &str = "tests.json";
/// These flags only choose tests, or say what to print and how many tests to run at once.
const PLAIN_FLAGS: &str = r"^-(?:-(?:test-dir|build-config|output-on-failure|stop-on-failure|verbose|extra-verbose|quiet|progress|parallel|no-tests|(?:tests|exclude|label)-regex|label-exclude)(?:=|$)|[CRELjVQ])";
/// These properties do not change how a test is run or judged.
const PLAIN_PROPERTIES: [&str; 7] =
    ["LABELS", "COST", "PROCESSORS", "RUN_SERIAL", "RESOURCE_LOCK", "DEF_SOURCE_LINE", "MEASUREMENT"];
/// `gtest_discover_tests` has ctest skip a test that prints this, even if it fails.
const SKIPPED: &str = "[  SKIPPED ]";

#[derive(Deserialize)]
struct Description {
    tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    command: Vec<String>,
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

pub fn describe(test: &CommandLine, mut job: Job, folder: &Path) -> Option<Job> {
    let flags = regex(PLAIN_FLAGS);
    let is_plain = test.run_directly(&mut job)
        && Path::new(&job.argv[0]).ends_with("ctest")
        && job.argv.iter().all(|word| !word.starts_with('-') || flags.is_match(word));
    let file = folder.join(FILE_NAME).to_string_lossy().into_owned();
    let redirect = ["sh", "-c", r#""$@" --show-only=json-v1 >"$0""#, &file].map(str::to_owned);
    job.argv.splice(..0, redirect);
    is_plain.then_some(job)
}

/// `None` unless every test is a plain one.
pub fn read(first: &FirstRun) -> Option<Vec<Program>> {
    let description: Description = serde_json::from_slice(&std::fs::read(first.folder.join(FILE_NAME)).ok()?).ok()?;
    let mut usual = first.job.clone();
    first.test.run_directly(&mut usual);
    usual.set("CTEST_INTERACTIVE_DEBUG_MODE", "1");
    let endings = endings(first.kept_lines);
    let mut programs = Vec::new();
    for test in description.tests {
        if !test.properties.iter().any(|property| property.name == "DISABLED" && property.value == true) {
            let endings = *endings.get(test.name.as_str())?;
            let mut program = program(test, &usual, endings)?;
            linked::split(&mut program, first);
            programs.push(program);
        }
    }
    Some(programs)
}

fn program(test: Test, usual: &Job, endings: usize) -> Option<Program> {
    let mut program = Program::new(Job { argv: test.command, ..usual.clone() }, &test.name, endings);
    for Property { name, value } in &test.properties {
        match name.as_str() {
            "WORKING_DIRECTORY" => program.job.dir = value.as_str()?.into(),
            "TIMEOUT" => {
                program.limit = Duration::try_from_secs_f64(value.as_f64()?).ok().filter(|time| !time.is_zero())
            }
            "ENVIRONMENT" => {
                for setting in value.as_array()? {
                    let (name, value) = setting.as_str()?.split_once('=')?;
                    program.job.set(name, value);
                }
            }
            "SKIP_REGULAR_EXPRESSION" if *value == serde_json::json!([r"\[  SKIPPED \]"]) => {
                program.skip_message = Some(SKIPPED);
            }
            "SKIP_RETURN_CODE" => program.skip_status = Some(value.as_i64()?.try_into().ok()?),
            name if PLAIN_PROPERTIES.contains(&name) => {}
            _ => return None,
        }
    }
    Some(program)
}

/// How many closing summaries each test has printed, by its name. CTest begins each line of a test with its number.
fn endings(kept_lines: &[String]) -> HashMap<&str, usize> {
    let (ending, mut by_number) = (regex(&linked::endings()), HashMap::new());
    for (number, _) in kept_lines.iter().filter(|line| ending.is_match(line)).filter_map(|line| line.split_once(": ")) {
        *by_number.entry(number).or_default() += 1;
    }
    started(kept_lines).map(|(number, name)| (name, by_number.get(number).copied().unwrap_or(0))).collect()
}

/// The number and the name of each test that ctest has started.
pub fn started(kept_lines: &[String]) -> impl Iterator<Item = (&str, &str)> {
    kept_lines.iter().filter_map(|line| line.trim_start().strip_prefix("Start")?.trim_start().split_once(": "))
}

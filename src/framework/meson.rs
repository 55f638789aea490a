//! The runner for `meson test`, which starts the test programs of a Meson project.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;

use super::places::Naming;
use super::selector::{FirstRun, Program, Selector};
use super::{Defaults, Evidence, Runner, linked, read_kept_lines, regex};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct Meson;

/// A test that exits with this status is skipped.
const SKIPPED: i32 = 77;

/// Meson takes `exit(0)` for a pass, so the summaries of the programs that it runs count too.
static KEEP_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"^(?<ending>Ok: +(?<tests>\d+))|^Expected Fail: +(?<tests2>\d+)|^ *\d+/\d+ (?<failure>.+?) +(?:FAIL|ERROR|TIMEOUT|UNEXPECTEDPASS) +\d|(?<ending2>{})",
        linked::endings()
    ))
});

/// A line of Meson's log of a run.
#[derive(Deserialize)]
struct Logged {
    name: String,
    command: Vec<String>,
    env: std::collections::BTreeMap<String, String>,
    result: String,
    #[serde(default)]
    stdout: String,
    #[serde(default)]
    stderr: String,
}

/// A test as the build folder describes it.
#[derive(Deserialize)]
struct Described {
    cmd: Vec<String>,
    workdir: Option<PathBuf>,
    timeout: i64,
    protocol: String,
}

/// The build folder that a call of `meson test` names.
fn build_folder(words: &[String]) -> Option<&str> {
    words.windows(2).find(|pair| pair[0] == "-C").map(|pair| pair[1].as_str())
}

impl Runner for Meson {
    fn name(&self) -> &'static str {
        "meson"
    }

    fn is_called_by(&self, words: &[String]) -> bool {
        words.starts_with(&["meson".into(), "test".into()])
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let words = test.map(CommandLine::words).unwrap_or_default();
        let Some(folder) = build_folder(&words).or(test.is_none().then_some("build")) else {
            return Defaults::default();
        };
        let again = dir.join(folder).join("meson-private").exists().then_some("--reconfigure");
        Defaults {
            setup: Some(CommandLine::of(["meson", "setup"].into_iter().chain(again).chain([folder]))),
            build: Some(CommandLine::of(["ninja", "-C", folder, "all", "meson-test-prereq"])),
            test: Some(CommandLine::of(["meson", "test", "-C", folder, "--no-rebuild"])),
        }
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, _: &Path, _: bool) -> Result<(), SystemError> {
        job.argv = test.with_arguments("meson", &["--verbose"]).as_ref().unwrap_or(test).argv();
        job.keep_pattern = Some(KEEP_PATTERN.as_str().to_owned());
        // Meson would draw another filler for freed memory in each run, and a verdict must repeat.
        if job.variable("MALLOC_PERTURB_").is_none() {
            job.set("MALLOC_PERTURB_", "165");
        }
        Ok(())
    }

    fn evidence(&self, kept_lines: &[String], _: &Path) -> Evidence {
        read_kept_lines(&KEEP_PATTERN, kept_lines)
    }

    fn naming(&self) -> Naming {
        Naming::NONE
    }

    fn starts_programs(&self) -> bool {
        true
    }

    fn selector(&self) -> Option<&dyn Selector> {
        Some(self)
    }
}

/// The programs are started directly, as Meson's log says that it started them.
impl Selector for Meson {
    fn record(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<(), SystemError> {
        let logging = test.with_arguments("meson", &["--verbose", "--logbase", &folder.join("log").to_string_lossy()]);
        job.argv = logging.as_ref().unwrap_or(test).argv();
        Ok(())
    }

    fn changes_command(&self) -> bool {
        true
    }

    fn programs(&self, first: &FirstRun) -> Vec<Program> {
        let mut programs = read_programs(first).unwrap_or_default();
        // Tests end in any order.
        programs.sort_by(|one, other| one.name.cmp(&other.name));
        programs
    }
}

/// `None` unless every test is judged by its exit status alone.
fn read_programs(first: &FirstRun) -> Option<Vec<Program>> {
    let mut usual = first.job.clone();
    if !first.test.run_directly(&mut usual) || !Meson.is_called_by(&usual.argv) {
        return None;
    }
    usual.dir.extend(build_folder(&usual.argv.clone()));
    let described = std::fs::read((first.locate)(&usual.dir.join("meson-info/intro-tests.json"))).ok()?;
    let described: Vec<Described> = serde_json::from_slice(&described).ok()?;
    // The log's name also holds that of the test setup, if there is one.
    let log = first.folder.read_dir().ok()?.flatten().find(|file| file.path().extension() == Some("json".as_ref()))?;
    let (ending, mut programs) = (regex(&linked::endings()), Vec::new());
    for line in std::fs::read_to_string(log.path()).ok()?.lines() {
        let logged: Logged = serde_json::from_str(line).ok()?;
        let is_it = |test: &&Described| logged.command.starts_with(&test.cmd);
        let test = described.iter().filter(is_it).max_by_key(|test| test.cmd.len())?;
        let is_ambiguous = described.iter().any(|other| other.cmd == test.cmd && other.workdir != test.workdir);
        if is_ambiguous || !["exitcode", "gtest"].contains(&test.protocol.as_str()) || logged.result == "EXPECTEDFAIL" {
            return None;
        }
        let mut job = Job { argv: logged.command, ..usual.clone() };
        job.dir.extend(&test.workdir);
        for (name, value) in &logged.env {
            job.set(name, value);
        }
        let endings = logged.stdout.lines().chain(logged.stderr.lines()).filter(|line| ending.is_match(line)).count();
        let mut program = Program::new(job, &logged.name, endings);
        program.limit = u64::try_from(test.timeout).ok().filter(|&seconds| seconds > 0).map(Duration::from_secs);
        program.skip_status = Some(SKIPPED);
        linked::split(&mut program, first);
        programs.push(program);
    }
    Some(programs)
}

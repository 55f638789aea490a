//! Ways to reach a verdict. The plain loop defines every verdict; the others only get there sooner.

mod baseline;
mod build;
pub mod equivalence;
mod fault;
pub mod instrument;
pub mod legacy;
mod odds;
pub mod plain;
pub mod reach;
pub mod selective;
pub mod survey;
pub mod switched;
pub mod vet;
pub mod warm;
mod warnings;
mod worker;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use baseline::{Baseline, Limit};
pub use worker::{WORKER_VARIABLES, Worker};

use crate::config::Suite;
use crate::discover::Subject;
use crate::language::Language;
use crate::language::support_file;
use crate::mutant::{Status, Verdict};
use crate::runner::Runner;
use crate::sandbox::Blueprint;
use crate::source::{Diagnostic, Doing, SystemError, printable, write_atomically};

const DOES_NOT_BUILD: &str = "it does not build";

/// Why a run ends without its verdicts.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Usage(#[from] Diagnostic),
    #[error("no verdict can be trusted: {problem}{}", quoted(output))]
    Untrusted { problem: String, output: String },
    /// Part of the project was read in place, which did not do.
    #[error("no verdict can be trusted: {0}")]
    NeedsCopies(String),
    #[error("the commands call a service, which must not be given the project's path")]
    NeedsOwnPath,
    #[error(transparent)]
    System(#[from] SystemError),
}

impl RunError {
    pub fn untrusted(problem: impl Into<String>, output: &str) -> Self {
        Self::Untrusted { problem: problem.into(), output: output.to_owned() }
    }
}

/// The start and the end of a command's output: compilers tell the cause first, test runners last.
fn quoted(output: &str) -> String {
    const ENDS: (usize, usize) = (20, 50);
    let text = printable(output);
    let mut lines: Vec<&str> = text.trim().lines().map(|line| &line[..line.floor_char_boundary(400)]).collect();
    if lines.len() > ENDS.0 + ENDS.1 {
        lines.splice(ENDS.0..lines.len() - ENDS.1, ["…"]);
    }
    lines.iter().map(|line| format!("\n  | {line}")).collect()
}

/// A file to mutate, and where it really is.
pub struct Target {
    pub subject: Subject,
    pub path: PathBuf,
}

impl Target {
    /// The file, such that whatever loads it fails.
    fn broken(&self) -> Vec<u8> {
        let canary = self.subject.language.spec.canary.as_deref().unwrap_or(")]} mutate broke this file {[(\n");
        match canary.split_once("{}") {
            Some((before, after)) => [before.as_bytes(), &self.subject.source.bytes, after.as_bytes()].concat(),
            None => canary.into(),
        }
    }
}

/// All that the workers of one suite share.
pub struct Plan {
    pub suite: Suite,
    pub runner: Option<&'static dyn Runner>,
    pub targets: BTreeMap<Arc<str>, Target>,
    /// Of all the suite's sources, not only those in scope.
    pub languages: Vec<Arc<Language>>,
    pub blueprint: Arc<Blueprint>,
    /// The fingerprint of how the project is built.
    pub recipe: String,
    /// There is a build, and nothing builds the worker's number into it.
    pub can_share_build: bool,
    /// The ids of the project's own rules and of ready-made mutants, whose edits may be anything.
    pub foreign_rules: Vec<Arc<str>>,
    pub plain: bool,
    pub matrix: bool,
    pub proves_equivalence: bool,
}

impl Plan {
    /// Whether the test command has to compile the sources.
    pub fn tests_build(&self) -> bool {
        self.suite.build.is_none() && self.compiles()
    }

    pub fn compiles(&self) -> bool {
        self.languages.iter().any(|language| language.spec.build_failure.is_some())
    }
}

/// Writes an embedded script that a build will run.
fn write_script(path: &Path, name: &str) -> Result<(), SystemError> {
    write_atomically(path, support_file(name).as_bytes())?;
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).doing("write", path)
}

/// What came of running some tests with some mutants in place.
pub enum Outcome {
    Passed,
    Failed(Ruling),
    Hung(Ruling),
    /// The shortcut may be to blame, so only the plain loop can tell.
    Doubtful,
}

/// A quicker way than `build` and `test` to run the tests against mutants.
pub trait Harness {
    /// Mutants are positions in the suite's list. `tests` are positions in the survey, in order; `None` is all.
    fn run(
        &mut self,
        worker: &mut Worker,
        mutants: &[usize],
        tests: Option<&[usize]>,
        limit: Limit,
    ) -> impl Future<Output = Result<Outcome, RunError>>;

    /// What the mutants of the last run cost to start, beyond the usual.
    fn extra_start(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether its runs are shown to load a file in which no probe has been passed.
    fn loads(&mut self, _worker: &mut Worker, _target: &Target) -> impl Future<Output = Result<bool, RunError>> {
        async { Ok(false) }
    }
}

/// A verdict, with the output that led to it.
pub struct Ruling {
    pub verdict: Verdict,
    pub log: String,
}

impl Ruling {
    /// `log` is what the build said.
    pub fn does_not_build(log: String) -> Self {
        Self { verdict: Verdict::because(Status::Unviable, DOES_NOT_BUILD), log }
    }
}

impl From<Verdict> for Ruling {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, log: String::new() }
    }
}

//! What is to be judged, and the ways in which a run can end without its verdicts.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::worker::WORKER_VARIABLES;
use crate::config::Suite;
use crate::discover::Subject;
use crate::framework::Runner;
use crate::language::{Language, has_extension, support_file};
use crate::sandbox::{Blueprint, is_version_control};
use crate::source::{Diagnostic, Doing, SystemError, printable, write_atomically};

pub const DOES_NOT_BUILD: &str = "it does not build";

/// Why a run ends without its verdicts.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Usage(#[from] Diagnostic),
    #[error("no verdict can be trusted: {problem}{}", quoted(output))]
    Untrusted { problem: String, output: String },
    /// Part of the project was not copied, and that has failed, so the run must start again with whole copies.
    #[error("no verdict can be trusted: {0}")]
    NeedsCopies(String),
    #[error("the commands call a service, which must not be given the project's path")]
    NeedsOwnPath,
    #[error("a file was saved during the round")]
    Overtaken,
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
    const FIRST_LINES: usize = 20;
    const LAST_LINES: usize = 50;
    let text = printable(output);
    let mut lines: Vec<&str> = text.trim().lines().map(|line| &line[..line.floor_char_boundary(400)]).collect();
    if lines.len() > FIRST_LINES + LAST_LINES {
        lines.splice(FIRST_LINES..lines.len() - LAST_LINES, ["…"]);
    }
    lines.iter().map(|line| format!("\n  | {line}")).collect()
}

/// A file to mutate, and where it really is.
pub struct Target {
    pub subject: Subject,
    pub path: PathBuf,
}

impl Target {
    /// A version of the file that makes whatever loads it fail, as the language's `canary` gives it.
    pub fn broken(&self) -> Vec<u8> {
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
    pub build_fingerprint: String,
    /// There is a build, and nothing builds the worker's number into it.
    pub can_share_build: bool,
    /// The ids of the project's own rules and of ready-made mutants, whose edits may be anything.
    pub foreign_rules: Vec<Arc<str>>,
    /// The flags `--plain`, `--matrix` and `--prove-equivalent`.
    pub plain: bool,
    pub matrix: bool,
    pub proves_equivalence: bool,
}

impl Plan {
    /// Whether the test command has to compile the sources.
    pub fn tests_build(&self) -> bool {
        self.suite.build.is_none() && self.compiles()
    }

    /// Whether the tests may run in forks. A build of the user's own may turn the sources into something else, which
    /// only the plain loop would redo.
    pub fn may_fork(&self) -> bool {
        self.runner.is_some() && !self.suite.has_own_build
    }

    /// Whether the commands or the project's own files use the worker's number.
    pub fn tells_workers_apart(&self) -> bool {
        // Laravel then makes a database for each token by itself.
        if self.suite.variable("LARAVEL_PARALLEL_TESTING").is_some() {
            return true;
        }
        let commands = self.suite.commands().map(ToString::to_string).chain(self.suite.env.values().cloned());
        let is_own = |path: &&PathBuf| {
            let mut parts = path.strip_prefix(&self.suite.root).unwrap_or(path).iter();
            !has_extension(path, &["md", "txt"])
                && !parts.any(|part| ["vendor", "var", ".github"].iter().any(|name| part == *name))
        };
        names_worker(commands, self.blueprint.snapshot.entries.keys().filter(is_own).cloned().collect())
    }

    pub fn compiles(&self) -> bool {
        self.languages.iter().any(|language| language.spec.build_failure.is_some())
    }
}

/// Whether one of the texts or of the files names a variable that differs between workers.
pub fn names_worker(mut texts: impl Iterator<Item = String>, files: Vec<PathBuf>) -> bool {
    /// Scripts and settings are smaller than this.
    const LARGEST: u64 = 1 << 20;
    let names_one =
        |text: &[u8]| WORKER_VARIABLES.iter().any(|name| memchr::memmem::find(text, name.as_bytes()).is_some());
    let is_small = |path: &&PathBuf| {
        !is_version_control(path) && path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST)
    };
    texts.any(|text| names_one(text.as_bytes()))
        || files.par_iter().filter(is_small).any(|path| std::fs::read(path).is_ok_and(|text| names_one(&text)))
}

/// Writes an embedded script that a build will run.
pub fn write_script(path: &Path, name: &str) -> Result<(), SystemError> {
    // Another worker's build may start it at any moment, so it has its mode before it has its name.
    let draft = path.with_extension("new");
    write_atomically(&draft, support_file(name).as_bytes())?;
    std::fs::set_permissions(&draft, PermissionsExt::from_mode(0o755))
        .and_then(|()| std::fs::rename(&draft, path))
        .doing("write", path)
}

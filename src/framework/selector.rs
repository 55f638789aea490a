//! Frameworks whose tests can be listed and run a few at a time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::linked::Linked;
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

/// A process that the test command starts, or the command itself.
#[derive(Clone)]
pub struct Program {
    /// The job that runs all the tests which the user's arguments select.
    pub job: Job,
    /// The job that prints its tests, as kept lines. Without one, the program counts as one test.
    pub lister: Option<Job>,
    pub name: Arc<str>,
    /// How many closing summaries a whole run prints.
    pub endings: usize,
    pub is_meant_to_fail: bool,
    /// The test command ends it after this long.
    pub limit: Option<Duration>,
    /// If it prints this, the test command does not go by its exit status.
    pub skip_message: Option<&'static str>,
    /// The test command takes this exit status for a pass too.
    pub skip_status: Option<i32>,
    /// The framework that was found in it, which lists its tests and reads its output in place of the runner.
    pub framework: Option<&'static Linked>,
}

impl Program {
    /// A program that is one test.
    pub fn new(job: Job, name: &str, endings: usize) -> Self {
        let (lister, is_meant_to_fail, limit, skip_message, skip_status, framework) = Default::default();
        Self { job, lister, name: name.into(), endings, is_meant_to_fail, limit, skip_message, skip_status, framework }
    }

    /// What lists and chooses its tests, given the runner's way of doing so.
    pub fn selector(&self, usual: Option<&'static dyn Selector>) -> Option<&'static dyn Selector> {
        self.framework.map_or(usual, |framework| Some(framework))
    }
}

/// A test of a program: how to ask for it, and what to call it.
#[derive(Clone, PartialEq)]
pub struct Listed {
    pub key: String,
    pub name: Arc<str>,
}

impl Listed {
    /// A test that is asked for by its name.
    pub fn named(name: &str) -> Self {
        Self { key: name.to_owned(), name: name.into() }
    }
}

/// What is known after one run of the test command.
pub struct FirstRun<'a> {
    pub test: &'a CommandLine,
    /// The test command's usual job.
    pub job: Job,
    pub endings: usize,
    pub kept_lines: &'a [String],
    /// The kept lines of the same command before anything was switched.
    pub unswitched_lines: &'a [String],
    pub folder: &'a Path,
    /// Where we can read a file that commands know by this path.
    pub locate: &'a dyn Fn(&Path) -> PathBuf,
}

impl FirstRun<'_> {
    /// The bytes of the program that a job starts.
    pub fn read(&self, job: &Job) -> Vec<u8> {
        std::fs::read((self.locate)(&job.dir.join(&job.argv[0]))).unwrap_or_default()
    }

    /// The test command as the one program.
    pub fn program(&self, job: Job, lister: Job) -> Program {
        Program { lister: Some(lister), ..Program::new(job, "the tests", self.endings) }
    }
}

/// Finds the programs that a test command starts, lists their tests, and narrows a run to some of them.
pub trait Selector {
    /// Makes the first run leave its recordings in `folder`.
    fn record(&self, _test: &CommandLine, _job: &mut Job, _folder: &Path) -> Result<(), SystemError> {
        Ok(())
    }

    /// Whether [`Self::record`] changes the command, and so may be why it fails.
    fn changes_command(&self) -> bool {
        false
    }

    /// Whether the same programs, built again, still run all the tests after one has been added to an old file.
    fn keeps_programs(&self) -> bool {
        false
    }

    /// Turns the test command's job into one that runs no test, and describes them all in `folder`.
    fn describe(&self, _test: &CommandLine, _job: Job, _folder: &Path) -> Option<Job> {
        None
    }

    /// The programs that the test command starts. There are none if only the whole command can run the tests.
    fn programs(&self, first: &FirstRun) -> Vec<Program>;

    /// The tests in the kept lines of a program's lister.
    fn listed(&self, _marks: &[String]) -> Vec<Listed> {
        Vec::new()
    }

    /// Narrows a program's job to these tests.
    fn select(&self, _job: &mut Job, _keys: &[&str]) {}
}

//! The settings of a project that has no `mutate.toml`: what was guessed, or what the last run was told.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::probe::CopyProbe;
use super::{Overrides, current_folder, project_folder};
use crate::process::CommandLine;
use crate::project::{self, Guesses};
use crate::source::{Diagnostic, SystemError, write_atomically};
use crate::store::Store;

const FILE_NAME: &str = "command.json";

/// What a command line says in place of settings. The last run's is kept, so that `--survivors` can do without it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Given {
    pub sources: Vec<String>,
    pub build: Option<CommandLine>,
    pub test: Option<CommandLine>,
    pub runner: Option<String>,
    /// Arguments for cargo, and for the test command.
    pub for_cargo: Vec<String>,
    pub for_tests: Vec<String>,
}

impl Given {
    pub fn last(dir: &Path) -> Self {
        let bytes = std::fs::read(Store::new(dir).dir.join(FILE_NAME)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn keep(&self, store: &Store) -> Result<(), SystemError> {
        write_atomically(&store.dir.join(FILE_NAME), &serde_json::to_vec(self).expect("plain data"))
    }

    /// Takes from an earlier command line what this one leaves open.
    pub fn or(self, earlier: Self) -> Self {
        let either = |own: Vec<String>, other| if own.is_empty() { other } else { own };
        let has_commands = self.test.is_some() || self.runner.is_some();
        let commands = if has_commands { Self::default() } else { earlier.clone() };
        Self {
            sources: either(self.sources, earlier.sources),
            build: self.build.or(commands.build),
            test: self.test.or(commands.test),
            runner: self.runner.or(commands.runner),
            for_cargo: either(self.for_cargo, earlier.for_cargo),
            for_tests: either(self.for_tests, earlier.for_tests),
        }
    }
}

/// The folder of the nearest project. The user's own commands start where they were given.
pub fn folder(overrides: &Overrides) -> Result<PathBuf, Diagnostic> {
    let (here, last) = (current_folder()?, project_folder(None)?);
    if overrides.given.test.is_some() {
        return Ok(here);
    }
    let nearest = project::nearest(&here);
    let goes_on = Given::last(&last).test.is_some() && (overrides.retests || !project::is_in(nearest));
    Ok(if goes_on { last } else { nearest.to_owned() })
}

/// Without `asks_build_system`, no command is run, and C and C++ projects are guessed from their files alone.
pub fn guess(dir: &Path, sources: &[String], asks_build_system: bool) -> Result<Guesses, Diagnostic> {
    let paths = Vec::from_iter(sources.iter().map(|source| path_clean::clean(dir.join(source))));
    project::guess(dir, &paths, &mut CopyProbe::new(dir, asks_build_system))
}

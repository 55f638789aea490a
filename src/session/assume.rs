//! The settings of a project that has no `mutate.toml`: what was guessed, or what the last run was told.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::probe::CopyProbe;
use super::{Needs, Overrides, current_folder, project_folder};
use crate::config::{Placed, Settings, Suite};
use crate::process::CommandLine;
use crate::project::{self, Guesses};
use crate::source::{Diagnostic, SystemError, abridge, write_atomically};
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
    let goes_on = Given::last(&last).test.is_some() && (overrides.retests || !project::is_in_or_below(nearest));
    Ok(if goes_on { last } else { nearest.to_owned() })
}

/// What a run says of the settings that were guessed for it, with all that its command line has added.
pub fn summary(guesses: &Guesses, settings: &Settings) -> String {
    const MOST_SOURCES: usize = 4;
    let lines = |suite: &Suite| {
        let mut sources = Vec::from_iter(suite.sources.iter().take(MOST_SOURCES).map(|glob| glob.value.clone()));
        sources.extend(suite.sources.len().checked_sub(MOST_SOURCES + 1).map(|more| format!("and {} more", more + 1)));
        let commands = Vec::from_iter(suite.commands().map(ToString::to_string)).join(" && ");
        let folder = suite.dir.strip_prefix(&settings.dir).ok().filter(|folder| *folder != "");
        let place = folder.map(|folder| format!("in {}: ", folder.display())).unwrap_or_default();
        format!("  sources:  {}\n  commands: {place}{}", sources.join(" "), abridge(commands.as_bytes(), 300))
    };
    let first = format!(
        "There is no mutate.toml, so this is taken for {} (`mutate init` saves the settings):",
        guesses.about()
    );
    Vec::from_iter([first].into_iter().chain(settings.suites.iter().map(lines)).chain(guesses.notes.clone())).join("\n")
}

/// Guesses as much as the subcommand needs and the command line has left open.
pub fn guess_for(dir: &Path, given: &Given, needs: Needs) -> Result<Guesses, Diagnostic> {
    if needs == Needs::Rules {
        return Ok(Guesses::default());
    }
    let needs_commands = needs == Needs::Commands && given.test.is_none() && given.runner.is_none();
    let paths = Vec::from_iter(given.sources.iter().filter(|source| dir.join(source).exists()).cloned());
    let needs_sources = paths.is_empty() || paths.iter().any(|path| dir.join(path).is_dir());
    let mut guesses = guess(dir, &paths, needs_sources || needs_commands)?;
    if given.test.is_some() {
        guesses.keep_top();
    }
    Ok(guesses)
}

/// The sources of a guessed suite, given the paths on the command line. Those are sources too, but for a folder that
/// has guessed ones, and for a path that does not exist, which may be the bare name of one.
pub fn sources(dir: &Path, guessed: Vec<Placed<String>>, paths: &[String]) -> Vec<Placed<String>> {
    let is_related = |path: &String, glob: &Placed<String>| {
        let base = Path::new(glob.value.split('*').next().unwrap_or_default());
        path == "." || base.starts_with(path) || Path::new(path).starts_with(base)
    };
    let only_narrows = |path: &&String| match dir.join(path) {
        folder if folder.is_dir() => guessed.iter().any(|glob| is_related(path, glob)),
        file => !file.exists() && !guessed.is_empty(),
    };
    let (narrowing, own): (Vec<&String>, Vec<&String>) = paths.iter().partition(only_narrows);
    let needs_guessed = paths.is_empty() || !narrowing.is_empty();
    let own = own.into_iter().cloned().map(Placed::from);
    guessed.into_iter().filter(|_| needs_guessed).chain(own).collect()
}

/// Without `asks_build_system`, no command is run, and C and C++ projects are guessed from their files alone.
pub fn guess(dir: &Path, sources: &[String], asks_build_system: bool) -> Result<Guesses, Diagnostic> {
    let paths = Vec::from_iter(sources.iter().map(|source| path_clean::clean(dir.join(source))));
    project::guess(dir, &paths, &mut CopyProbe::new(dir, asks_build_system))
}

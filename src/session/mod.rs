//! What the command line calls to open a project, choose mutants, run them, and join shards.

mod assume;
mod choose;
mod commands;
mod merge;
mod plan;
mod probe;
mod run;
mod scopes;
mod watch;

use std::path::{Path, PathBuf};

pub use assume::{Given, guess};
pub use choose::{Chosen, Selection};
pub use merge::merge;
pub use run::RunOptions;
pub use watch::{Viewer, watch};

use path_clean::PathClean;

use crate::config::{self, Settings};
use crate::discover::files;
use crate::framework;
use crate::language::Languages;
use crate::project::Guesses;
use crate::rule::Catalogue;
use crate::select::PathScope;
use crate::source::{Diagnostic, Document};
use crate::store::Store;

/// How much of the settings a subcommand uses. Guessing more of them may take longer.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Needs {
    #[default]
    Rules,
    Sources,
    Commands,
}

/// What the command line says in place of `mutate.toml`.
#[derive(Default)]
pub struct Overrides {
    pub config: Option<PathBuf>,
    pub given: Given,
    /// The run tests mutants of the last run again, and so needs what that was given.
    pub retests: bool,
    pub needs: Needs,
    pub jobs: Option<usize>,
    pub timeout: Option<std::time::Duration>,
    pub suites: Vec<String>,
}

/// An opened project: its settings, its rules and its stored state.
pub struct Project {
    pub settings: Settings,
    pub catalogue: Catalogue,
    pub store: Store,
    /// The file that the settings came from.
    pub config: Option<PathBuf>,
    /// If there is no `mutate.toml`, the message that tells the user which settings were assumed.
    pub assumed: Option<String>,
    given: Given,
    /// No suite was left out on the command line.
    has_all_suites: bool,
}

pub fn current_folder() -> Result<PathBuf, Diagnostic> {
    std::env::current_dir().map_err(|error| Diagnostic::new(format!("cannot open the current folder: {error}")))
}

/// The config file in use, if there is one.
fn config_file(given: Option<&Path>) -> Result<Option<PathBuf>, Diagnostic> {
    let here = current_folder()?;
    let Some(given) = given else { return Ok(config::find(&here)) };
    let path = here.join(given);
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok()).filter(|_| path.is_file());
    let missing = || Diagnostic::new(format!("--config: there is no file {}", given.display()));
    Ok(Some(folder.ok_or_else(missing)?.join(path.file_name().unwrap_or_default())))
}

/// The folder whose last run `show`, `report`, `accept` and `clean` are about.
pub fn project_folder(config: Option<&Path>) -> Result<PathBuf, Diagnostic> {
    if let Some(file) = config_file(config)? {
        return Ok(file.parent().unwrap_or(&file).to_owned());
    }
    let here = current_folder()?;
    Ok(here.ancestors().find(|folder| Store::new(folder).dir.is_dir()).unwrap_or(&here).to_owned())
}

impl Project {
    /// Without a config file, the settings are guessed, and `paths` may add to the sources.
    pub fn open(overrides: &Overrides, paths: &[PathScope]) -> Result<Self, Diagnostic> {
        let config = config_file(overrides.config.as_deref())?;
        let dir = match &config {
            Some(file) => file.parent().unwrap_or(file).to_owned(),
            None => assume::folder(overrides)?,
        };
        if dir.to_str().is_none() {
            return Err(Diagnostic::new(format!("the path {} is not UTF-8", dir.display())).help("rename the folder"));
        }
        let mut given = overrides.given.clone();
        if config.is_none() {
            let source = |scope: &PathScope| Path::new(&files::relative(&dir, &scope.path)).clean();
            given.sources = paths.iter().map(|scope| source(scope).to_string_lossy().into_owned()).collect();
        }
        let last = Given::last(&dir);
        // Where there is nothing to guess from, the commands of the last run are all that is known.
        if overrides.retests || config.is_none() && last.test.is_some() && !crate::project::is_in_or_below(&dir) {
            // A file that has been written since says how to build and test.
            let arguments =
                Given { for_cargo: last.for_cargo.clone(), for_tests: last.for_tests.clone(), ..Given::default() };
            given = given.or(if config.is_some() { arguments } else { last });
        }
        let guesses =
            if config.is_none() { assume::guess_for(&dir, &given, overrides.needs)? } else { Guesses::default() };
        let document = match &config {
            Some(file) => Document::read(file)?,
            None => Document::new("the assumed settings", &guesses.text()),
        };
        let mut settings = Settings::parse(&document, &dir)?;
        let names: Vec<_> = settings.suites.iter().filter_map(|suite| suite.name.clone()).collect();
        if let Some(unknown) = overrides.suites.iter().find(|wanted| !names.iter().any(|name| **name == ***wanted)) {
            return Err(Diagnostic::unknown("suite", unknown, names.iter().map(|name| &**name)));
        }
        settings.suites.retain(|suite| {
            overrides.suites.is_empty() || overrides.suites.iter().any(|wanted| suite.name.as_deref() == Some(wanted))
        });
        let stand_alone = config.is_none() && settings.suites.len() == 1;
        for suite in &mut settings.suites {
            if stand_alone {
                suite.sources = assume::sources(&dir, std::mem::take(&mut suite.sources), &given.sources);
            }
            commands::set_commands(suite, &given, config.is_none());
            suite.jobs = overrides.jobs.unwrap_or(suite.jobs);
            suite.timeout = overrides.timeout.or(suite.timeout);
            framework::complete(suite)?;
            commands::add_arguments(suite, &given)?;
        }
        if !given.for_cargo.is_empty() && !settings.suites.iter().any(commands::is_cargo) {
            return Err(Diagnostic::new(
                "-p and the flags for features need a `test` command that is a plain call of cargo",
            ));
        }
        let assumed = match &given.test {
            Some(test) if overrides.given.test.is_none() => {
                Some(format!("Going on with the last run's command: {test}"))
            }
            _ if given.test.is_some() || guesses.is_empty() => None,
            _ => Some(assume::summary(&guesses, &settings)),
        };
        let catalogue =
            Catalogue::load(Languages::load(&settings.languages)?, &files::expand(&dir, &settings.rule_files)?)?;
        Ok(Self {
            store: Store::new(&dir),
            settings,
            catalogue,
            config,
            has_all_suites: overrides.suites.is_empty(),
            assumed,
            given,
        })
    }

    /// The error for a key that a suite cannot do without.
    fn missing(&self, suite: &config::Suite, key: &str, example: &str) -> Diagnostic {
        match self.config {
            Some(_) => Diagnostic::new(format!("missing key `{key}`"))
                .at(&suite.place)
                .help(format!("add a line such as {key} = {example}")),
            None => Diagnostic::new(format!(
                "there is no {} here or above, and no project that runs without one",
                config::FILE_NAME
            ))
            .help("run `mutate init`, or name the files and the command: mutate run FILE --test CMD"),
        }
    }
}

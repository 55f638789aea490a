//! The library's front door: open a project, choose mutants, run them, and join shards.

mod choose;
mod merge;
mod plan;
mod run;

use std::path::{Path, PathBuf};

pub use choose::{Chosen, Selection};
pub use merge::merge;
pub use run::RunOptions;

use crate::config::{self, Placed, Settings};
use crate::discover::files;
use crate::framework;
use crate::language::Languages;
use crate::process::CommandLine;
use crate::rule::Catalogue;
use crate::select::PathScope;
use crate::source::{Diagnostic, Document};
use crate::store::Store;

/// What the command line says in place of `mutate.toml`.
#[derive(Default)]
pub struct Overrides {
    pub config: Option<PathBuf>,
    pub build: Option<CommandLine>,
    pub test: Option<CommandLine>,
    pub runner: Option<String>,
    pub jobs: Option<usize>,
    pub timeout: Option<std::time::Duration>,
    pub suites: Vec<String>,
}

pub struct Project {
    pub settings: Settings,
    pub catalogue: Catalogue,
    pub store: Store,
    /// The file that the settings came from.
    pub config: Option<PathBuf>,
    /// Without a file, the settings that were detected.
    pub assumed: Option<String>,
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
    /// Without a config file, `paths` are the sources.
    pub fn open(overrides: &Overrides, paths: &[PathScope]) -> Result<Self, Diagnostic> {
        let config = config_file(overrides.config.as_deref())?;
        let (document, dir) = match &config {
            Some(file) => (Document::read(file)?, file.parent().unwrap_or(file).to_owned()),
            None => assume(overrides)?,
        };
        if dir.to_str().is_none() {
            return Err(Diagnostic::new(format!("the path {} is not UTF-8", dir.display())).help("rename the folder"));
        }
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
            if stand_alone && !paths.is_empty() {
                suite.sources = paths
                    .iter()
                    .map(|scope| {
                        Placed::from(
                            Some(files::relative(&dir, &scope.path))
                                .filter(|path| !path.is_empty())
                                .unwrap_or(".".into()),
                        )
                    })
                    .collect();
            }
            // Commands that were only assumed give way to the user's together.
            if config.is_none() && (overrides.test.is_some() || overrides.runner.is_some()) {
                (suite.setup, suite.build, suite.test, suite.runner) = (None, None, None, None);
            }
            suite.build = overrides.build.clone().map(Placed::from).or(suite.build.take());
            suite.test = overrides.test.clone().map(Placed::from).or(suite.test.take());
            suite.runner = overrides.runner.clone().map(Placed::from).or(suite.runner.take());
            suite.jobs = overrides.jobs.unwrap_or(suite.jobs);
            suite.timeout = overrides.timeout.or(suite.timeout);
            framework::complete(suite)?;
        }
        let catalogue =
            Catalogue::load(Languages::load(&settings.languages)?, &files::expand(&dir, &settings.rule_files)?)?;
        let is_assumed =
            config.is_none() && overrides.test.is_none() && overrides.runner.is_none() && !document.text.is_empty();
        Ok(Self {
            store: Store::new(&dir),
            settings,
            catalogue,
            config,
            has_all_suites: overrides.suites.is_empty(),
            assumed: is_assumed.then(|| document.text.to_string()),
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

/// Settings for the nearest project that a runner knows. The user's own commands start here.
fn assume(overrides: &Overrides) -> Result<(Document, PathBuf), Diagnostic> {
    let here = current_folder()?;
    for folder in here.ancestors().take(if overrides.test.is_some() { 1 } else { usize::MAX }) {
        if let Some(text) = framework::detect(folder)? {
            return Ok((Document::new("the assumed settings", &text), folder.to_owned()));
        }
        if folder.join(".git").exists() {
            break;
        }
    }
    Ok((Document::new("the assumed settings", ""), here))
}

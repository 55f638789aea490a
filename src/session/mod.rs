//! The library's front door: open a project, choose mutants, run them, and join shards.

mod assume;
mod choose;
mod merge;
mod plan;
mod probe;
mod run;

use std::path::{Path, PathBuf};

pub use assume::{Given, guess};
pub use choose::{Chosen, Selection};
pub use merge::merge;
pub use run::RunOptions;

use path_clean::PathClean;

use crate::config::{self, Placed, Settings};
use crate::discover::files;
use crate::framework;
use crate::language::Languages;
use crate::process::CommandLine;
use crate::project::{Guesses, cargo, composer};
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

pub struct Project {
    pub settings: Settings,
    pub catalogue: Catalogue,
    pub store: Store,
    /// The file that the settings came from.
    pub config: Option<PathBuf>,
    /// Without a file, what to tell of the settings that stand in for one.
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
    /// Without a config file, `paths` are the sources.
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
        if overrides.retests || config.is_none() && !crate::project::is_in(&dir) {
            let last = Given::last(&dir);
            // A file that has been written since says how to build and test.
            let arguments =
                Given { for_cargo: last.for_cargo.clone(), for_tests: last.for_tests.clone(), ..Given::default() };
            given = given.or(if config.is_some() { arguments } else { last });
        }
        let (document, assumed) = match &config {
            Some(file) => (Document::read(file)?, None),
            None => assumed_settings(&dir, &given, overrides)?,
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
            if stand_alone && !given.sources.is_empty() {
                suite.sources = given.sources.iter().cloned().map(Placed::from).collect();
            }
            set_commands(suite, &given, config.is_none());
            suite.jobs = overrides.jobs.unwrap_or(suite.jobs);
            suite.timeout = overrides.timeout.or(suite.timeout);
            framework::complete(suite)?;
            add_arguments(suite, &given)?;
        }
        if !given.for_cargo.is_empty() && !settings.suites.iter().any(is_cargo) {
            return Err(Diagnostic::new(
                "-p and the flags for features need a `test` command that is a plain call of cargo",
            ));
        }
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

/// The text of the settings for a project with no file of them, and what to tell the user of it.
fn assumed_settings(
    dir: &Path,
    given: &Given,
    overrides: &Overrides,
) -> Result<(Document, Option<String>), Diagnostic> {
    let has_commands = given.test.is_some() || given.runner.is_some();
    let needs_commands = overrides.needs == Needs::Commands && !has_commands;
    let mut guesses = match overrides.needs {
        Needs::Rules => Guesses::default(),
        _ => assume::guess(dir, &given.sources, given.sources.is_empty() || needs_commands)?,
    };
    if given.test.is_some() {
        guesses.keep_top();
    }
    let told = match &given.test {
        Some(test) if overrides.given.test.is_none() => Some(format!("Going on with the last run's command: {test}")),
        _ if has_commands || guesses.is_empty() => None,
        _ => Some(guesses.summary()),
    };
    Ok((Document::new("the assumed settings", &guesses.text()), told))
}

fn set_commands(suite: &mut config::Suite, given: &Given, is_assumed: bool) {
    // Commands that were only assumed give way to the user's together.
    if is_assumed && (given.test.is_some() || given.runner.is_some()) {
        (suite.setup, suite.build, suite.test, suite.runner) = (None, None, None, None);
    }
    suite.build = given.build.clone().map(Placed::from).or(suite.build.take());
    suite.test = given.test.clone().map(Placed::from).or(suite.test.take());
    suite.runner = given.runner.clone().map(Placed::from).or(suite.runner.take());
    let Some(test) = &mut suite.test else { return };
    let direct = composer::unwrapped(&suite.dir, &test.value);
    if suite.runner.is_none() && (is_assumed || direct.is_some()) {
        suite.runner =
            framework::called_by(direct.as_ref().unwrap_or(&test.value)).map(|runner| runner.name().to_owned().into());
    }
    test.value = direct.unwrap_or(test.value.clone());
}

fn is_cargo(suite: &config::Suite) -> bool {
    suite.test.as_ref().is_some_and(|test| cargo::with_arguments(&test.value, &[], &[]).is_some())
}

/// Passes on what the command line has for cargo and for the tests.
fn add_arguments(suite: &mut config::Suite, given: &Given) -> Result<(), Diagnostic> {
    if given.for_cargo.is_empty() && given.for_tests.is_empty() {
        return Ok(());
    }
    // As with cargo-mutants, the arguments after `--` are cargo's, up to a second `--`.
    let mut parts = given.for_tests.splitn(2, |word| word == "--");
    let for_cargo = [&given.for_cargo, parts.next().unwrap_or_default()].concat();
    let for_tests = parts.next().unwrap_or_default();
    if is_cargo(suite) {
        for command in [&mut suite.build, &mut suite.test].into_iter().flatten() {
            command.value =
                cargo::with_arguments(&command.value, &for_cargo, for_tests).unwrap_or(command.value.clone());
        }
    } else if let Some(test) = suite.test.as_mut().filter(|_| !given.for_tests.is_empty()) {
        let arguments = shlex::try_join(given.for_tests.iter().map(String::as_str));
        let arguments = arguments.map_err(|error| Diagnostic::new(format!("bad arguments for the tests: {error}")))?;
        test.value = CommandLine::Shell(format!("{} {arguments}", test.value.to_string().trim_end()));
    }
    Ok(())
}

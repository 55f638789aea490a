//! Hashes of all that a verdict is known to depend on. An unfinished run is resumed only if they are the same.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rayon::prelude::*;

use crate::config::Suite;
use crate::language::Language;
use crate::mutant::Mutant;
use crate::sandbox::{Blueprint, Kind, Stamp, is_version_control};

/// Variables that differ from one terminal or one command to the next, by how their names begin.
const TRANSIENT_VARIABLES: [&str; 14] = [
    "OLDPWD",
    "PWD",
    "SHLVL",
    "COLUMNS",
    "LINES",
    "WINDOWID",
    "TERM_",
    "TMUX",
    "SSH_",
    "GPG_TTY",
    "XDG_SESSION_",
    "GNOME_TERMINAL_",
    "KONSOLE_",
    "VSCODE_",
];

fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// The state of the project's files, but for `irrelevant` ones.
pub fn of_files(blueprint: &Blueprint, irrelevant: &[PathBuf]) -> String {
    // A folder that holds only our own reports is no change to the project.
    let is_relevant =
        |path: &PathBuf| !is_version_control(path) && !irrelevant.iter().any(|file| file.starts_with(path));
    let entries = blueprint.snapshot.entries.iter().filter(|(path, _)| is_relevant(path));
    let states = entries.map(|(path, entry)| match &entry.kind {
        Kind::Link(target) if target.is_absolute() => (path, entry.stamp, Stamp::at(target)),
        _ => (path, entry.stamp, None),
    });
    hash((states.collect::<Vec<_>>(), &blueprint.watched))
}

/// Which mutants a run is about.
pub fn of_mutants<'a>(mutants: impl Iterator<Item = &'a Mutant>) -> String {
    hash(mutants.map(|mutant| &mutant.id).collect::<Vec<_>>())
}

/// How the project is built: the commands, their variables, and the programs behind them.
pub fn of_build(suite: &Suite, languages: &[&Language]) -> String {
    let mut hasher = DefaultHasher::new();
    let commands =
        [&suite.setup, &suite.build].map(|command| command.as_ref().map(|command| command.value.to_string()));
    // What another version of this tool has left in a copy may not be as this one needs it.
    (env!("MUTATE_BUILD"), commands, &suite.env, &suite.dir).hash(&mut hasher);
    for toolchain in languages.iter().map(|language| &language.spec.toolchain) {
        for value in toolchain.variables.iter().map(|name| suite.variable(name)) {
            (value.as_deref().and_then(|value| outside_program(value, suite)), value).hash(&mut hasher);
        }
        for name in &toolchain.programs {
            outside_program(name, suite).hash(&mut hasher);
        }
    }
    let commands: Vec<_> = languages
        .iter()
        .flat_map(|language| &language.spec.toolchain.commands)
        .filter_map(|words| words.split_first())
        .collect();
    let output = |(program, arguments): (&String, &[String])| {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&suite.dir)
            .envs(&suite.env)
            .stdin(Stdio::null())
            .output()
            .ok()
            .map(|output| output.stdout)
    };
    commands.into_par_iter().map(output).collect::<Vec<_>>().hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// How the project is tested: the settings, the inherited variables, the files that commands name, and this tool.
pub fn of_tests(suite: &Suite) -> String {
    let is_lasting = |name: &str| name != "_" && !TRANSIENT_VARIABLES.iter().any(|start| name.starts_with(start));
    let variables: BTreeMap<_, _> =
        std::env::vars_os().filter(|(name, _)| is_lasting(&name.to_string_lossy())).collect();
    // Commands change what is writable themselves, unless it is a program.
    let written: Vec<PathBuf> =
        suite.writable.iter().filter_map(|path| suite.dir.join(&path.value).canonicalize().ok()).collect();
    let is_input =
        |path: &PathBuf| !written.iter().any(|folder| path.starts_with(folder)) || which::which(path).is_ok();
    let files: Vec<_> =
        outside_files(suite, &[]).into_iter().filter(is_input).map(|path| (Stamp::at(&path), path)).collect();
    let writable: Vec<&String> = suite.writable.iter().map(|path| &path.value).collect();
    hash((env!("MUTATE_BUILD"), env!("CARGO_PKG_VERSION"), settings(suite), suite.confine, writable, variables, files))
}

/// The programs and files outside the project that the commands, or the toolchains' variables, name.
pub fn outside_files(suite: &Suite, languages: &[&Language]) -> Vec<PathBuf> {
    let mention = regex::Regex::new(r"\$\{?(\w+)\}?").expect("a valid regex");
    let value = |found: &regex::Captures| suite.variable(&found[1]).unwrap_or_default();
    let words = suite.commands().flat_map(|command| command.words());
    let words = words.map(|word| mention.replace_all(&word, value).into_owned());
    let variables = languages.iter().flat_map(|language| &language.spec.toolchain.variables);
    let words: Vec<String> = words.chain(variables.filter_map(|name| suite.variable(name))).collect();
    let parts = words.iter().flat_map(|word| word.split([';', '&', '|', '(', '=', ' ']).chain([word.as_str()]));
    let find = |word: &str| {
        let file =
            || suite.dir.join(word).canonicalize().ok().filter(|path| path.is_file() && !path.starts_with(&suite.root));
        outside_program(word, suite).map(|(path, _)| path).or_else(file)
    };
    parts.filter_map(find).collect()
}

/// The settings that decide verdicts, the same on every machine.
pub fn settings(suite: &Suite) -> String {
    let commands = [&suite.setup, &suite.build, &suite.test]
        .map(|command| command.as_ref().map(|command| command.value.to_string()));
    format!(
        "{:?}",
        (&suite.name, commands, suite.runner.as_ref().map(|name| &name.value), &suite.env, suite.timeout, suite.memory)
    )
}

/// The file that a word names, on the `PATH` or outside the project, and its state.
fn outside_program(word: &str, suite: &Suite) -> Option<(PathBuf, Stamp)> {
    let search = suite.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    let path = which::which_in(word, search, &suite.dir)
        .ok()?
        .canonicalize()
        .ok()
        .filter(|path| !path.starts_with(&suite.root))?;
    Some((path.clone(), Stamp::at(&path)?))
}

//! The keys of `mutate.toml`. Their comments are the descriptions in its JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::values::{Jobs, Percentage, Size, Time};
use crate::process::CommandLine;

type Strings = Option<Spanned<Vec<Spanned<String>>>>;

/// Settings for mutate. Paths and globs start at the folder that holds this file.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table of settings")]
#[schemars(title = "mutate.toml")]
pub struct Table {
    /// The files to mutate: globs, files or folders.
    #[schemars(with = "Option<Vec<String>>")]
    pub sources: Strings,
    /// Files among `sources` to leave alone.
    #[schemars(with = "Option<Vec<String>>")]
    pub exclude: Strings,
    /// A command to run once in each copy of the project.
    #[schemars(with = "Option<CommandLine>")]
    pub setup: Option<Spanned<CommandLine>>,
    /// A command that builds the tests. If it fails, the mutant is unviable.
    #[schemars(with = "Option<CommandLine>")]
    pub build: Option<Spanned<CommandLine>>,
    /// A command that runs the tests. If it exits 0, the mutant survived.
    #[schemars(with = "Option<CommandLine>")]
    pub test: Option<Spanned<CommandLine>>,
    /// The test framework that `test` starts.
    #[schemars(with = "Option<String>")]
    pub runner: Option<Spanned<String>>,
    /// The folder to copy, if the build needs files above this one.
    #[schemars(with = "Option<String>")]
    pub root: Option<Spanned<String>>,
    /// The folder in which the commands run.
    #[schemars(with = "Option<String>")]
    pub dir: Option<Spanned<String>>,
    /// Environment variables for the commands.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub env: Option<BTreeMap<Spanned<String>, String>>,
    /// How many mutants are tested at once: a number, or "max" for all cores.
    pub jobs: Option<Jobs>,
    /// How long `test` may take, such as "30s". By default it follows from the unmutated run.
    pub timeout: Option<Time>,
    /// The least that the time limit may be, where it follows from the unmutated run.
    pub min_timeout: Option<Time>,
    /// How much memory `test` may use, such as "2GiB".
    pub memory: Option<Size>,
    /// Paths outside the project that commands really change, for all workers.
    #[schemars(with = "Option<Vec<String>>")]
    pub writable: Strings,
    /// With false, commands run with the user's full rights.
    pub confine: Option<bool>,
    /// What the copies may read but need not hold: globs, files or folders.
    #[schemars(with = "Option<Vec<String>>")]
    pub no_copy: Strings,
    /// Exit 1 if the score is below this percentage.
    pub min_score: Option<Percentage>,
    /// Exit 1 if the score of the code that tests reach is below this percentage.
    pub min_covered_score: Option<Percentage>,
    /// Ids or families of the rules to use. A leading "-" drops one, and "default" is the usual set.
    #[schemars(with = "Option<Vec<String>>")]
    pub rules: Strings,
    /// Mutants that do not count. A suite has its own tables and those of the top level.
    #[schemars(with = "Option<Vec<IgnoreTable>>")]
    pub ignore: Option<Vec<Spanned<IgnoreTable>>>,

    /// The project's own rule files: globs, files or folders. Top level only.
    #[schemars(with = "Option<Vec<String>>")]
    pub rule_files: Strings,
    /// The project's own languages, each the folder of a language.toml. Top level only.
    #[schemars(with = "Option<Vec<String>>")]
    pub languages: Strings,
    /// Reports that each run writes, as FORMAT = "FILE", or "-" to print one. Top level only.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub reports: Option<Spanned<BTreeMap<Spanned<String>, String>>>,
    /// Parts of the repository with their own sources and commands. Top-level keys are their defaults.
    #[schemars(with = "Option<Vec<Table>>")]
    pub suite: Option<Vec<Spanned<Table>>>,
    /// The name of a suite.
    #[schemars(with = "Option<String>")]
    pub name: Option<Spanned<String>>,
}

/// Mutants that match all the keys given here are ignored.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an [[ignore]] table")]
pub struct IgnoreTable {
    /// Globs, files or folders.
    #[schemars(with = "Option<OneOrMore>")]
    pub file: Option<Spanned<OneOrMore>>,
    /// Globs for the name of the function, with or without its class.
    #[schemars(with = "Option<OneOrMore>")]
    pub function: Option<Spanned<OneOrMore>>,
    /// Globs for the name of a function in whose arguments the mutant lies.
    #[schemars(with = "Option<OneOrMore>")]
    pub call: Option<Spanned<OneOrMore>>,
    /// A regex to find in the line on which the mutant starts.
    #[schemars(with = "Option<String>")]
    pub code: Option<Spanned<String>>,
    /// A regex to find in the code that the mutant replaces.
    #[schemars(with = "Option<String>")]
    pub original: Option<Spanned<String>>,
    /// A regex to find in the name that cargo-mutants would give the mutant.
    #[schemars(with = "Option<String>")]
    pub cargo_mutants: Option<Spanned<String>>,
    /// Ids or families of rules.
    #[schemars(with = "Option<OneOrMore>")]
    pub rules: Option<Spanned<OneOrMore>>,
    /// Why these mutants do not count. Reports show it.
    pub reason: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
#[schemars(inline)]
pub enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl Table {
    pub fn with_defaults(self, top: &Table) -> Table {
        let top = top.clone();
        let mut env = top.env.unwrap_or_default();
        env.extend(self.env.unwrap_or_default());
        Table {
            sources: self.sources.or(top.sources),
            exclude: self.exclude.or(top.exclude),
            setup: self.setup.or(top.setup),
            build: self.build.or(top.build),
            test: self.test.or(top.test),
            runner: self.runner.or(top.runner),
            root: self.root.or(top.root),
            dir: self.dir.or(top.dir),
            env: Some(env),
            jobs: self.jobs.or(top.jobs),
            timeout: self.timeout.or(top.timeout),
            min_timeout: self.min_timeout.or(top.min_timeout),
            memory: self.memory.or(top.memory),
            writable: self.writable.or(top.writable),
            confine: self.confine.or(top.confine),
            no_copy: self.no_copy.or(top.no_copy),
            min_score: self.min_score.or(top.min_score),
            min_covered_score: self.min_covered_score.or(top.min_covered_score),
            rules: self.rules.or(top.rules),
            ignore: Some(self.ignore.into_iter().chain(top.ignore).flatten().collect()),
            ..self
        }
    }
}

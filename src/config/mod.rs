//! Reads `mutate.toml`, checks it, and resolves it into the settings of each suite.

mod file;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use toml::Spanned;

use file::{IgnoreTable, OneOrMore, Table};
pub use values::{Jobs, Percentage, Time, cores};

use crate::process::CommandLine;
use crate::rule::Choice;
use crate::source::{Diagnostic, Document, Place};

pub const FILE_NAME: &str = "mutate.toml";

/// A value, and where it was written if that was in a file.
#[derive(Clone, Debug)]
pub struct Placed<T> {
    pub value: T,
    pub place: Option<Place>,
}

impl<T> From<T> for Placed<T> {
    fn from(value: T) -> Self {
        Self { value, place: None }
    }
}

/// The settings of one suite: some sources, and the commands that test them. `file.rs` describes each key.
#[derive(Clone, Debug)]
pub struct Suite {
    pub name: Option<Arc<str>>,
    /// Where the suite's table begins.
    pub place: Place,
    pub sources: Vec<Placed<String>>,
    pub exclude: Vec<Placed<String>>,
    pub setup: Option<Placed<CommandLine>>,
    pub build: Option<Placed<CommandLine>>,
    /// `build` is the user's, and not the runner's usual one.
    pub has_own_build: bool,
    pub test: Option<Placed<CommandLine>>,
    pub runner: Option<Placed<String>>,
    /// The folder to copy.
    pub root: PathBuf,
    /// The folder in which commands run.
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    pub jobs: usize,
    pub timeout: Option<Duration>,
    pub min_timeout: Duration,
    pub memory: Option<u64>,
    pub writable: Vec<Placed<String>>,
    pub confine: bool,
    pub no_copy: Vec<Placed<String>>,
    pub min_score: Option<f64>,
    pub min_covered_score: Option<f64>,
    pub rules: Choice,
    pub ignore: Vec<Ignore>,
}

/// An `[[ignore]]` table. A key that it leaves out is empty.
#[derive(Clone, Debug)]
pub struct Ignore {
    pub place: Place,
    pub file: Vec<Placed<String>>,
    pub function: Vec<Placed<String>>,
    pub call: Vec<Placed<String>>,
    pub code: Option<Placed<String>>,
    pub original: Option<Placed<String>>,
    pub cargo_mutants: Option<Placed<String>>,
    pub rules: Vec<Placed<String>>,
    pub reason: String,
}

impl Suite {
    /// The value that its commands will see.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned().or_else(|| std::env::var(name).ok())
    }

    pub fn commands(&self) -> impl Iterator<Item = &CommandLine> {
        [&self.setup, &self.build, &self.test].into_iter().flatten().map(|command| &command.value)
    }
}

/// The settings of the whole project.
pub struct Settings {
    /// The project's folder, where `mutate.toml` is or would be.
    pub dir: PathBuf,
    pub suites: Vec<Suite>,
    pub rule_files: Vec<Placed<String>>,
    pub languages: Vec<PathBuf>,
    /// Format names, and the files to write. One with no file is printed.
    pub reports: Vec<(Placed<String>, Option<PathBuf>)>,
}

/// The `mutate.toml` in `folder` or the nearest above it.
pub fn find(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.is_file())
}

pub fn schema() -> serde_json::Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Table>().to_value()
}

impl Settings {
    /// `dir` must be canonical.
    pub fn parse(document: &Document, dir: &Path) -> Result<Self, Diagnostic> {
        let reader = Reader { document, dir };
        let mut top: Table = document.parse_toml()?;
        if let Some(name) = &top.name {
            return Err(Diagnostic::new("`name` belongs to a suite")
                .at(&document.place(name.span()))
                .help("put it under [[suite]]"));
        }
        let mut suites: Vec<Suite> = Vec::new();
        for table in top.suite.take().unwrap_or_default() {
            let place = document.place(table.span());
            let suite = reader.suite(reader.checked_suite(table, &suites)?.with_defaults(&top), place)?;
            suites.push(suite);
        }
        if suites.is_empty() {
            suites.push(reader.suite(top.clone(), document.place(0..0))?);
        }
        let reports = top.reports.map(Spanned::into_inner).unwrap_or_default();
        Ok(Self {
            dir: dir.to_owned(),
            suites,
            rule_files: reader.strings(top.rule_files),
            languages: reader
                .strings(top.languages)
                .into_iter()
                .map(|path| reader.existing(path))
                .collect::<Result<_, _>>()?,
            reports: reports
                .into_iter()
                .map(|(format, file)| (reader.placed(format), (file != "-").then(|| dir.join(file))))
                .collect(),
        })
    }
}

struct Reader<'a> {
    document: &'a Document,
    dir: &'a Path,
}

impl Reader<'_> {
    fn placed<T>(&self, value: Spanned<T>) -> Placed<T> {
        Placed { place: Some(self.document.place(value.span())), value: value.into_inner() }
    }

    fn strings(&self, list: Option<Spanned<Vec<Spanned<String>>>>) -> Vec<Placed<String>> {
        list.into_iter().flat_map(Spanned::into_inner).map(|text| self.placed(text)).collect()
    }

    fn one_or_more(&self, key: Option<Spanned<OneOrMore>>) -> Result<Vec<Placed<String>>, Diagnostic> {
        let Some(key) = key else { return Ok(Vec::new()) };
        let place = self.document.place(key.span());
        let values = match key.into_inner() {
            OneOrMore::One(value) => vec![value],
            OneOrMore::More(values) => values,
        };
        if values.is_empty() || values.iter().any(String::is_empty) {
            return Err(Diagnostic::new("this names nothing").at(&place).help("fill it in, or remove the key"));
        }
        Ok(values.into_iter().map(|value| Placed { place: Some(place.narrowed(&value)), value }).collect())
    }

    fn ignore(&self, table: Spanned<IgnoreTable>) -> Result<Ignore, Diagnostic> {
        let place = self.document.place(table.span());
        let IgnoreTable { file, function, call, code, original, cargo_mutants, rules, reason } = table.into_inner();
        if [&file, &function, &call, &rules].iter().all(|key| key.is_none())
            && [&code, &original, &cargo_mutants].iter().all(|key| key.is_none())
        {
            return Err(Diagnostic::new("this [[ignore]] does not say which mutants it is for")
                .at(&place)
                .help("add `file`, `function`, `code` or `rules`"));
        }
        Ok(Ignore {
            file: self.one_or_more(file)?,
            function: self.one_or_more(function)?,
            call: self.one_or_more(call)?,
            code: code.map(|code| self.placed(code)),
            original: original.map(|pattern| self.placed(pattern)),
            cargo_mutants: cargo_mutants.map(|pattern| self.placed(pattern)),
            rules: self.one_or_more(rules)?,
            reason: reason.unwrap_or_else(|| format!("[[ignore]] at {}", place.file_and_line())),
            place,
        })
    }

    fn existing(&self, path: Placed<String>) -> Result<PathBuf, Diagnostic> {
        self.dir.join(&path.value).canonicalize().map_err(|error| {
            let help = format!("paths start at {}", self.dir.display());
            Diagnostic::new(format!("cannot open `{}`: {error}", path.value)).at(path.place.as_ref()).help(help)
        })
    }

    fn checked_suite(&self, table: Spanned<Table>, earlier: &[Suite]) -> Result<Table, Diagnostic> {
        let error = |message: &str, range| Diagnostic::new(message).at(&self.document.place(range));
        let (header, table) = (table.span(), table.into_inner());
        let lists = [&table.rule_files, &table.languages].into_iter().flatten().map(Spanned::span);
        let misplaced = lists
            .chain(table.reports.iter().map(Spanned::span))
            .chain(table.suite.iter().flatten().map(Spanned::span))
            .next();
        if let Some(range) = misplaced {
            return Err(error("this key is for the whole project", range).help("move it above the first [[suite]]"));
        }
        match &table.name {
            None => Err(error("this suite has no `name`", header).help("add name = \"...\"")),
            Some(name) if earlier.iter().any(|suite| suite.name.as_deref() == Some(name.get_ref())) => {
                Err(error("two suites have this name", name.span()).help("give each its own"))
            }
            Some(_) => Ok(table),
        }
    }

    fn suite(&self, table: Table, place: Place) -> Result<Suite, Diagnostic> {
        let folder = |path: &Option<Spanned<String>>| {
            path.clone().map_or(Ok(self.dir.to_owned()), |path| self.existing(self.placed(path)))
        };
        let (root, dir) = (folder(&table.root)?, folder(&table.dir)?);
        if !dir.starts_with(&root) {
            let key = table.root.as_ref().or(table.dir.as_ref()).map(|key| self.document.place(key.span()));
            return Err(Diagnostic::new(format!("the commands run in {}, which is outside `root`", dir.display()))
                .at(key.as_ref())
                .help("`root` is a folder above this file, such as \"..\""));
        }
        let env = table.env.unwrap_or_default();
        if let Some((name, _)) = env.iter().find(|(name, value)| {
            name.get_ref().is_empty() || name.get_ref().contains(['=', '\0']) || value.contains('\0')
        }) {
            return Err(Diagnostic::new("this cannot be an environment variable").at(&self.document.place(name.span())));
        }
        let command = |command: Option<Spanned<CommandLine>>| command.map(|command| self.placed(command));
        Ok(Suite {
            name: table.name.map(|name| name.into_inner().into()),
            place,
            sources: self.strings(table.sources),
            exclude: self.strings(table.exclude),
            setup: command(table.setup),
            has_own_build: false,
            build: command(table.build),
            test: command(table.test),
            runner: table.runner.map(|name| self.placed(name)),
            root,
            dir,
            env: env.into_iter().map(|(name, value)| (name.into_inner(), value)).collect(),
            jobs: table.jobs.map_or_else(cores, |jobs| jobs.0),
            timeout: table.timeout.map(|time| time.0),
            min_timeout: table.min_timeout.map_or(Duration::ZERO, |time| time.0),
            memory: table.memory.map(|size| size.0),
            writable: self.strings(table.writable),
            confine: table.confine.unwrap_or(true),
            no_copy: self.strings(table.no_copy),
            min_score: table.min_score.map(|score| score.0),
            min_covered_score: table.min_covered_score.map(|score| score.0),
            rules: Choice(self.strings(table.rules).into_iter().map(|name| (name.value, name.place)).collect()),
            ignore: table.ignore.into_iter().flatten().map(|table| self.ignore(table)).collect::<Result<_, _>>()?,
        })
    }
}

//! Guessed settings, as the text of a `mutate.toml`.

use toml::{Table, Value};

use crate::framework::{self, Defaults};
use crate::process::CommandLine;

/// The order in which keys are written.
const KEYS: [&str; 13] = [
    "name",
    "dir",
    "sources",
    "exclude",
    "runner",
    "setup",
    "build",
    "test",
    "jobs",
    "min_timeout",
    "rules",
    "min_score",
    "min_covered_score",
];
const IGNORE_KEYS: [&str; 8] = ["file", "function", "call", "code", "original", "cargo_mutants", "rules", "reason"];

/// The settings for one project. Paths start at its folder.
#[derive(Default)]
pub struct Guess {
    /// Such as "a CMake project".
    pub about: String,
    pub has_tests: bool,
    pub keys: Table,
    pub ignores: Vec<Table>,
    pub reports: Table,
    /// Whole sentences on what could not be guessed or carried over.
    pub notes: Vec<String>,
}

impl Guess {
    pub fn new(about: &str, sources: Vec<String>) -> Self {
        let mut guess = Self { about: about.to_owned(), has_tests: true, ..Self::default() };
        guess.set("sources", sources);
        guess
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.insert(key.to_owned(), value.into());
    }

    /// An empty list sets nothing.
    pub fn set_list(&mut self, key: &str, values: Vec<String>) {
        if !values.is_empty() {
            self.set(key, values);
        }
    }

    pub fn set_commands(&mut self, Defaults { setup, build, test }: Defaults) {
        for (key, command) in [("setup", setup), ("build", build), ("test", test)] {
            match command {
                Some(command) => self.set(key, command.to_string()),
                None => {
                    self.keys.remove(key);
                }
            }
        }
    }

    /// Sets the runner, and its usual commands for this test command, or else for its usual one.
    pub fn set_runner(&mut self, name: &str, dir: &std::path::Path, test: Option<CommandLine>) {
        let defaults = framework::named(name).expect("a known runner").defaults(dir, test.as_ref());
        self.set("runner", name);
        self.set_commands(Defaults { test: test.or(defaults.test), ..defaults });
    }

    pub fn strings(&self, key: &str) -> Vec<&str> {
        self.keys.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    }

    fn text(&self, ignore_header: &str) -> String {
        let lines = |table: &Table, keys: &[&str]| -> String {
            keys.iter().filter_map(|key| Some(format!("{key} = {}\n", table.get(*key)?))).collect()
        };
        let ignores = self.ignores.iter().map(|table| format!("\n{ignore_header}\n{}", lines(table, &IGNORE_KEYS)));
        lines(&self.keys, &KEYS) + &ignores.collect::<String>()
    }
}

/// The settings for all the projects of a repository.
#[derive(Default)]
pub struct Guesses {
    suites: Vec<Guess>,
    pub notes: Vec<String>,
}

impl Guesses {
    /// Adds the project in `folder`, which is empty for the top one.
    pub fn add(&mut self, kind: &str, folder: &str, mut guess: Guess) {
        let is_taken = self.suites.iter().any(|other| other.keys["name"].as_str() == Some(folder));
        let name = match (folder, is_taken) {
            ("", _) => kind.to_owned(),
            (_, false) => folder.to_owned(),
            (_, true) => format!("{folder}/{kind}"),
        };
        guess.set("name", name);
        if !folder.is_empty() {
            guess.set("dir", folder);
            let lists = guess.keys.iter_mut().filter(|(key, _)| ["sources", "exclude"].contains(&key.as_str()));
            let files = guess.ignores.iter_mut().filter_map(|table| table.get_mut("file"));
            let paths = lists.map(|(_, list)| list).chain(files).filter_map(Value::as_array_mut).flatten();
            for path in paths.chain(guess.reports.iter_mut().map(|(_, file)| file)) {
                if let Some(relative) = path.as_str().filter(|path| *path != "-") {
                    *path = format!("{folder}/{relative}").into();
                }
            }
        }
        self.notes.append(&mut guess.notes);
        self.suites.push(guess);
    }

    /// Makes one suite of the projects in the top folder, for a test command that was given there.
    pub fn keep_top(&mut self) {
        self.suites.retain(|suite| !suite.keys.contains_key("dir"));
        let others = self.suites.split_off(self.suites.len().min(1));
        if let Some(first) = self.suites.first_mut() {
            let sources = [&*first].into_iter().chain(&others).flat_map(|suite| suite.strings("sources"));
            first.set("sources", Vec::from_iter(sources.map(str::to_owned)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.suites.is_empty()
    }

    /// The text of a `mutate.toml`.
    pub fn text(&self) -> String {
        let mut text = match &self.suites[..] {
            [only] => only.text("[[ignore]]").split_once('\n').unwrap_or_default().1.to_owned(),
            several => {
                let suites = several.iter().map(|suite| format!("[[suite]]\n{}", suite.text("[[suite.ignore]]")));
                Vec::from_iter(suites).join("\n")
            }
        };
        let reports: Table = self.suites.iter().flat_map(|suite| suite.reports.clone()).collect();
        if !reports.is_empty() {
            text += &format!("\n[reports]\n{reports}");
        }
        text
    }

    /// Such as "a Cargo project and an R package".
    pub fn about(&self) -> String {
        Vec::from_iter(self.suites.iter().map(|suite| suite.about.as_str())).join(" and ")
    }
}

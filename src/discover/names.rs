//! Lists of names that rules ask about, such as the types that have a default. Any file of a suite may add to them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::files::Files;
use crate::language::Language;

#[derive(Default)]
pub struct Names(HashMap<String, HashSet<Vec<u8>>>);

impl Names {
    /// All the files are read, so that a file has the same mutants whichever part of the suite a run is about.
    pub fn of_files(dir: &Path, files: &Files) -> Self {
        let mut names = Self::default();
        for (path, language) in files.iter().filter(|(_, language)| !language.spec.names.is_empty()) {
            names.add(language, &super::read_source(&dir.join(path), path).unwrap_or_default());
        }
        names
    }

    pub fn add(&mut self, language: &Language, code: &[u8]) {
        for (list, pattern) in &language.spec.names {
            let found = pattern.captures_iter(code).filter_map(|groups| groups.iter().skip(1).flatten().next());
            self.0.entry(list.clone()).or_default().extend(found.map(|name| name.as_bytes().to_vec()));
        }
    }

    pub fn has(&self, list: &str, name: &[u8]) -> bool {
        self.0.get(list).is_some_and(|names| names.contains(name))
    }
}

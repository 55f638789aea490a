//! Finds the mutants of source files.
//!
//! A [`Scanner`] runs a language's queries (`matches`), the matches become edits (`candidates`), each edit gets its id
//! (`identity`), and comments may suppress it (`suppress`). `mutants` joins these steps for one file.

mod candidates;
mod enumerations;
mod examples;
pub mod files;
pub mod headers;
mod identity;
mod matches;
mod modules;
mod mutants;
mod names;
mod outline;
pub mod ready;
mod scanner;
mod skipped;
mod splice;
mod suppress;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

pub use examples::run_examples;
pub use identity::id_in_suite;
pub use names::Names;
pub use outline::{Function, Outline};
pub use scanner::Scanner;

use crate::language::Language;
use crate::mutant::Judged;
use crate::rule::Rule;
use crate::source::{Diagnostic, Source};
use crate::store::Skipped;

pub const MAX_FILE_BYTES: u64 = 16 << 20;
pub const MAX_MUTANTS_PER_FILE: usize = 250_000;

/// A source file to mutate.
#[derive(Clone)]
pub struct Subject {
    pub source: Arc<Source>,
    pub language: Arc<Language>,
}

impl Subject {
    pub fn read(dir: &Path, path: &str, language: &Arc<Language>) -> Result<Self, Diagnostic> {
        let source = Arc::new(Source::new(path, read_source(&dir.join(path), path)?));
        Ok(Self { source, language: language.clone() })
    }
}

fn read_source(path: &Path, name: &str) -> Result<Vec<u8>, Diagnostic> {
    let unreadable = |error| Diagnostic::new(format!("cannot read {name}: {error}"));
    let size = path.metadata().map_err(unreadable)?.len();
    if size > MAX_FILE_BYTES {
        let sizes =
            format!("{} is over the limit of {} MiB for a source file", bytesize::ByteSize(size), MAX_FILE_BYTES >> 20);
        return Err(Diagnostic::new(format!("{name} is too large: {sizes}")).help("add it to `exclude`"));
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    if bytes.starts_with(b"\xFF\xFE") || bytes.starts_with(b"\xFE\xFF") {
        return Err(
            Diagnostic::new(format!("{name} is saved as UTF-16")).help("save it as UTF-8, or add it to `exclude`")
        );
    }
    Ok(bytes)
}

/// What was found in one file.
#[derive(Default)]
pub struct Discovered {
    /// Each is `pending` or `ignored`.
    pub mutants: Vec<Judged>,
    pub skipped: Vec<Skipped>,
    /// The lines of `mutate:` comments that suppress nothing.
    pub idle_suppressions: Vec<usize>,
}

/// One compiled scanner for each language in use.
pub struct Scanners<'a>(HashMap<&'a str, Scanner<'a>>);

impl<'a> Scanners<'a> {
    pub fn new(
        languages: impl IntoIterator<Item = &'a Arc<Language>>,
        rules: &'a [Arc<Rule>],
    ) -> Result<Self, Diagnostic> {
        let used: HashMap<&str, &Arc<Language>> =
            languages.into_iter().map(|language| (language.name(), language)).collect();
        let compile = |(name, language): (&'a str, &'a Arc<Language>)| Ok((name, Scanner::new(language, rules)?));
        used.into_par_iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn of(&self, language: &Language) -> &Scanner<'a> {
        &self.0[language.name()]
    }
}

pub fn discover(subjects: &[Subject], rules: &[Arc<Rule>], names: &Names) -> Result<Vec<Discovered>, Diagnostic> {
    let scanners = Scanners::new(subjects.iter().map(|subject| &subject.language), rules)?;
    subjects.par_iter().map(|subject| scanners.of(&subject.language).mutants_in_suite(&subject.source, names)).collect()
}

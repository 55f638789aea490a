//! A run as people and other programs read it, one file for each format.

pub mod gate;
mod github;
mod gitlab;
mod html;
mod json;
mod junit;
mod markdown;
pub mod progress;
pub mod rules;
mod sarif;
mod stryker;
mod suggestions;
pub mod text;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::mutant::{Judged, Mutant, Status, Tally};
use crate::source::{Diff, Source};
use crate::store::Results;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Html,
    Stryker,
    Markdown,
    Sarif,
    Junit,
    Github,
    Gitlab,
}

/// Results, with their sources as they were tested.
pub struct Report<'a> {
    pub results: &'a Results,
    sources: HashMap<&'a str, &'a Source>,
    accepted: HashSet<&'a str>,
    /// The project's folder, from the top of its repository.
    pub prefix: PathBuf,
}

impl<'a> Report<'a> {
    pub fn new(results: &'a Results, sources: &'a [Arc<Source>]) -> Self {
        let accepted = results.run.accepted.iter().map(|id| &**id).collect();
        Self {
            results,
            accepted,
            prefix: PathBuf::new(),
            sources: sources.iter().map(|source| (&*source.path, &**source)).collect(),
        }
    }

    pub fn render(&self, format: Format) -> Vec<u8> {
        match format {
            Format::Text => text::whole(self).into_bytes(),
            Format::Json => self.results.to_json(),
            Format::Html => html::render(self),
            Format::Stryker => stryker::render(self),
            Format::Markdown => markdown::render(self).into_bytes(),
            Format::Sarif => sarif::render(self),
            Format::Junit => junit::render(self).into_bytes(),
            Format::Github => github::render(self).into_bytes(),
            Format::Gitlab => gitlab::render(self),
        }
    }

    pub fn source(&self, file: &str) -> Option<&'a Source> {
        self.sources.get(file).copied()
    }

    pub fn diff(&self, mutant: &Mutant) -> Diff {
        diff(mutant, self.source(&mutant.file))
    }

    pub fn undetected(&self) -> impl Iterator<Item = &'a Judged> + use<'a> {
        self.results.mutants.iter().filter(|judged| judged.status().is_undetected())
    }

    pub fn is_accepted(&self, mutant: &Mutant) -> bool {
        self.accepted.contains(&*mutant.id)
    }

    /// Undetected, and not in `mutate.accepted`.
    pub fn new_survivors(&self) -> impl Iterator<Item = &'a Judged> {
        self.undetected().filter(|judged| !self.is_accepted(&judged.mutant))
    }

    /// Code hosts know files by this.
    fn path_in_repository(&self, file: &str) -> String {
        path_clean::clean(self.prefix.join(file)).to_string_lossy().into_owned()
    }

    /// The line and column, from 1 and in UTF-16 units, of a mutant's start and of what follows its end.
    fn extent(&self, mutant: &Mutant) -> [(usize, usize); 2] {
        let Some(source) = self.source(&mutant.file).filter(|source| source.bytes.get(mutant.span().range()).is_some())
        else {
            return [(mutant.line, mutant.column), (mutant.line, mutant.column + 1)];
        };
        [mutant.start_byte, mutant.end_byte]
            .map(|offset| (source.line_of(offset), source.line_before(offset).encode_utf16().count() + 1))
    }

    /// What an annotation says of an undetected mutant.
    fn message(&self, judged: &Judged) -> String {
        let what = if judged.status() == Status::Uncovered {
            "No test runs this code"
        } else {
            "No test fails with this change"
        };
        format!(
            "{} {what} (mutant {}):\n{}",
            judged.mutant.hint,
            judged.mutant.id,
            self.diff(&judged.mutant).to_string().trim_end()
        )
    }

    pub fn by_file(&self) -> BTreeMap<&'a str, Vec<&'a Judged>> {
        let mut files: BTreeMap<&str, Vec<&Judged>> = BTreeMap::new();
        self.results.mutants.iter().for_each(|judged| files.entry(&judged.mutant.file).or_default().push(judged));
        files
    }
}

/// With the lines around the edit where the source is at hand.
pub fn diff(mutant: &Mutant, source: Option<&Source>) -> Diff {
    match source.filter(|source| source.bytes.get(mutant.span().range()).is_some()) {
        Some(source) => Diff::new(source, mutant.span(), &mutant.replacement),
        None => Diff::between("", &mutant.original, &mutant.replacement, ""),
    }
}

fn tally<'a>(mutants: impl IntoIterator<Item = &'a &'a Judged>) -> Tally {
    mutants.into_iter().map(|judged| judged.status()).collect()
}

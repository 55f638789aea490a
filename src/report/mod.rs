//! A run as people and other programs read it, one file for each format.

mod finding;
pub mod gate;
mod github;
mod gitlab;
mod html;
mod json;
mod junit;
mod markdown;
pub mod progress;
pub mod round;
pub mod rules;
mod sarif;
mod stryker;
pub mod text;
mod unchecked;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::explain::{self, Finding};
use crate::mutant::{Judged, Mutant, Tally};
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
    /// Best first, and accepted ones last.
    pub findings: Vec<Finding<'a>>,
    /// The text lists every undetected mutant, and not findings.
    pub lists_all: bool,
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
            findings: explain::findings(results),
            lists_all: false,
            accepted,
            prefix: PathBuf::new(),
            sources: sources.iter().map(|source| (&*source.path, &**source)).collect(),
        }
    }

    pub fn render(&self, format: Format) -> Vec<u8> {
        match format {
            Format::Text => text::whole(self).into_bytes(),
            Format::Json => self.results.to_json(Some(&self.findings)),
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

    /// The findings whose mutants are not in `mutate.accepted`.
    pub fn new_findings(&self) -> &[Finding<'a>] {
        &self.findings[..self.findings.partition_point(|finding| !finding.is_accepted)]
    }

    pub fn finding_of(&self, judged: &Judged) -> Option<&Finding<'a>> {
        self.findings.iter().find(|finding| finding.mutants().any(|member| member.mutant.id == judged.mutant.id))
    }

    /// A file's path from the top of the repository, by which code hosts know it.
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

    pub fn by_file(&self) -> BTreeMap<&'a str, Vec<&'a Judged>> {
        let mut files: BTreeMap<&str, Vec<&Judged>> = BTreeMap::new();
        for judged in &self.results.mutants {
            files.entry(&judged.mutant.file).or_default().push(judged);
        }
        files
    }
}

/// A mutant's diff. It has the whole lines of the edit if the source is at hand.
pub fn diff(mutant: &Mutant, source: Option<&Source>) -> Diff {
    match source.filter(|source| source.bytes.get(mutant.span().range()).is_some()) {
        Some(source) => Diff::new(source, mutant.span(), &mutant.replacement),
        None => Diff::between("", &mutant.original, &mutant.replacement, ""),
    }
}

/// What to do about one mutant. For a detected one, that is its rule's hint.
fn advice(judged: &Judged) -> String {
    if judged.status().is_undetected() { explain::advice(&[judged]) } else { judged.mutant.hint.clone() }
}

fn tally<'a>(mutants: impl IntoIterator<Item = &'a &'a Judged>) -> Tally {
    mutants.into_iter().map(|judged| judged.status()).collect()
}

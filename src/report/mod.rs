//! A run as people and other programs read it, one file for each format.

pub mod gate;
mod leads;
pub mod progress;
pub mod rules;
pub mod text;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::mutant::{Judged, Mutant, Tally};
use crate::source::{Diff, Source};
use crate::store::Results;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Results, with their sources as they were tested.
pub struct Report<'a> {
    pub results: &'a Results,
    sources: HashMap<&'a str, &'a Source>,
}

impl<'a> Report<'a> {
    pub fn new(results: &'a Results, sources: &'a [Arc<Source>]) -> Self {
        Self { results, sources: sources.iter().map(|source| (&*source.path, &**source)).collect() }
    }

    pub fn render(&self, format: Format) -> Vec<u8> {
        match format {
            Format::Text => text::whole(self).into_bytes(),
            Format::Json => self.results.to_json(),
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

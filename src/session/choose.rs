//! Chooses the mutants of a run, from the settings and the options of the command line.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::Project;
use crate::config::Suite;
use crate::discover::files::{self, Files};
use crate::discover::{self, Discovered, Names, Subject, ready};
use crate::execute::Observer;
use crate::language::Language;
use crate::mutant::{Event, Judged, Mutant, Status};
use crate::rule::Choice;
use crate::select::changed::Changes;
use crate::select::ignore::{Ignores, function_globs, is_in_function};
use crate::select::patch::Patch;
use crate::select::{self, PathScope, ShardChoice};
use crate::source::{Diagnostic, counted};
use crate::store::accepted::Accepted;
use crate::store::{RunFacts, Sample, Shard, SkipCause, fingerprint};

/// The options that narrow a run to some mutants.
#[derive(Default)]
pub struct Selection {
    pub paths: Vec<PathScope>,
    /// Globs for the files to take, and for those to leave out.
    pub files: Vec<String>,
    pub excludes: Vec<String>,
    /// The names of Cargo packages.
    pub packages: Vec<String>,
    pub functions: Vec<String>,
    pub patch: Option<Patch>,
    pub changed: bool,
    pub base: Option<String>,
    pub rules: Vec<String>,
    /// Whole ids, or their beginnings.
    pub ids: Vec<String>,
    pub survivors: bool,
    pub ready_made: Option<PathBuf>,
    pub sample: Option<usize>,
    pub seed: u64,
    pub shard: Option<ShardChoice>,
}

impl Selection {
    /// Whether it takes only some files or lines.
    fn narrows_scope(&self) -> bool {
        let has_globs = !(self.files.is_empty() && self.excludes.is_empty() && self.packages.is_empty());
        !self.paths.is_empty() || has_globs || self.changed || self.patch.is_some()
    }

    /// Whether it names mutants of an earlier run.
    pub fn retests(&self) -> bool {
        self.survivors || !self.ids.is_empty()
    }
}

/// The chosen mutants of one suite.
pub struct SuitePart<'a> {
    pub suite: &'a Suite,
    pub languages: Vec<Arc<Language>>,
    /// The files in scope that have mutants, in this shard or any other.
    pub subjects: Vec<Subject>,
    pub mutants: Vec<Judged>,
}

impl SuitePart<'_> {
    /// How many of its mutants are to be tested.
    pub fn pending(&self) -> usize {
        self.mutants.iter().filter(|judged| judged.status() == Status::Pending).count()
    }
}

/// The chosen mutants of all suites.
pub struct Chosen<'a> {
    pub parts: Vec<SuitePart<'a>>,
    pub facts: RunFacts,
}

impl Chosen<'_> {
    pub fn mutants(&self) -> impl Iterator<Item = &Judged> {
        self.parts.iter().flat_map(|part| &part.mutants)
    }

    fn retain(&mut self, mut keep: impl FnMut(&Judged) -> bool) {
        for part in &mut self.parts {
            part.mutants.retain(&mut keep);
        }
    }

    fn testable(&self) -> impl Iterator<Item = &Mutant> {
        self.mutants().filter(|judged| judged.status() == Status::Pending).map(|judged| &judged.mutant)
    }
}

impl Project {
    /// The source files of each suite.
    pub fn files(&self) -> Result<Vec<Files>, Diagnostic> {
        let find = |suite: &Suite| {
            if suite.sources.is_empty() {
                return Err(self.missing(suite, "sources", "[\"src/**/*.cpp\"]"));
            }
            files::find(&self.settings.dir, suite, &self.catalogue.languages)
        };
        self.settings.suites.iter().map(find).collect()
    }

    pub fn read(&self, files: &Files, wanted: impl Fn(&str) -> bool + Sync) -> Result<Vec<Subject>, Diagnostic> {
        let dir = &self.settings.dir;
        files
            .par_iter()
            .filter(|(path, _)| wanted(path))
            .map(|(path, language)| Subject::read(dir, path, language))
            .collect()
    }

    /// Finds the mutants of each suite, marks the ignored ones, and keeps those that the selection asks for.
    pub fn choose(&self, selection: &Selection, observer: Observer) -> Result<Chosen<'_>, Diagnostic> {
        let note = |text: &str| observer(Event::Note(text));
        let files = self.files()?;
        let all_files: Files =
            files.iter().flatten().map(|(path, language)| (path.clone(), language.clone())).collect();
        let changes =
            selection.changed.then(|| Changes::since(&self.settings.dir, selection.base.as_deref())).transpose()?;
        let mut scopes = vec![self.path_scope(&selection.paths, &all_files)?];
        scopes.extend(changes.as_ref().map(|changes| self.changed_scope(changes, &all_files)).transpose()?);
        scopes.push(self.glob_scope(selection, &all_files)?);
        scopes.extend(
            selection.patch.as_ref().map(|patch| patch.scope(&self.settings.dir, all_files.keys())).transpose()?,
        );
        let in_scope = |file: &str| scopes.iter().all(|scope| scope.has_file(file));
        let mut ready_made = selection
            .ready_made
            .as_ref()
            .map(|folder| ready::load(folder, &self.read(&all_files, |_| true)?))
            .transpose()?;

        let mut chosen = Chosen { parts: Vec::new(), facts: RunFacts::default() };
        let mut known_ids = HashSet::new();
        let (mut all_ignores, mut seen_files) = (Vec::new(), HashSet::new());
        for (suite, files) in self.settings.suites.iter().zip(&files) {
            let mut ignores = Ignores::new(&self.settings.dir, &suite.ignore, &self.catalogue)?;
            let subjects = self.read(files, in_scope)?;
            let found = match &mut ready_made {
                Some(ready_made) => subjects.iter().map(|subject| ready_made.take(&subject.source.path)).collect(),
                None => discover::discover(
                    &subjects,
                    &self.rules(suite, selection)?,
                    &Names::of_files(&self.settings.dir, files),
                )?,
            };
            chosen.facts.unparsed_lines += report_gaps(&subjects, &found, selection.rules.is_empty(), &note);
            let mut languages: Vec<_> = self.catalogue.languages.iter().cloned().collect();
            languages.retain(|language| files.values().any(|used| Arc::ptr_eq(used, language)));
            let mut part = SuitePart { suite, languages, subjects: Vec::new(), mutants: Vec::new() };
            for (subject, Discovered { mut mutants, skipped, .. }) in subjects.into_iter().zip(found) {
                // Two suites may share a file.
                if seen_files.insert(subject.source.path.clone()) {
                    chosen.facts.skipped.extend(skipped);
                }
                ignores.apply(&subject, &mut mutants);
                for Judged { mutant, .. } in &mut mutants {
                    mutant.suite = suite.name.clone();
                    if !known_ids.insert(mutant.id.clone()) {
                        mutant.id = discover::id_in_suite(&mutant.id, suite.name.as_deref().unwrap_or(&mutant.file));
                        known_ids.insert(mutant.id.clone());
                    }
                }
                mutants.retain(|Judged { mutant, .. }| {
                    scopes.iter().all(|scope| scope.has_line(&mutant.file, mutant.line))
                });
                if !mutants.is_empty() {
                    part.subjects.push(subject);
                }
                part.mutants.append(&mut mutants);
            }
            chosen.parts.push(part);
            all_ignores.push(ignores);
        }
        let sees_all_mutants = !selection.narrows_scope() && selection.rules.is_empty();
        if sees_all_mutants && ready_made.is_none() && self.has_all_suites && self.config.is_some() {
            for place in Ignores::idle(&all_ignores) {
                note(&format!("{}: this [[ignore]] matches no mutant", place.file_and_line()));
            }
        }
        if let Some(ready_made) = ready_made {
            chosen.parts[0].mutants.extend(ready_made.without_source);
        } else if selection.rules.is_empty() {
            let is_gone = |file: &str| {
                if all_files.contains_key(file) { in_scope(file) } else { !self.settings.dir.join(file).exists() }
            };
            let entries = Accepted::read(&self.settings.dir)?.entries.into_iter();
            let is_ours = |rule: &str| rule != ready::RULE;
            chosen.facts.gone = entries
                .filter(|entry| is_ours(&entry.rule) && is_gone(&entry.file) && !known_ids.contains(&entry.id))
                .map(|entry| entry.id)
                .collect();
        }
        if let Some(changes) = changes.filter(|_| chosen.mutants().next().is_none()) {
            note(&self.explain_empty_diff(&changes, &all_files, all_files.keys().any(|file| in_scope(file))));
        }
        if selection.patch.is_some() && chosen.mutants().next().is_none() {
            note("nothing to mutate: the diff adds no line of a source that a rule applies to");
        }
        self.narrow(&mut chosen, selection, &known_ids, &note)?;
        Ok(chosen)
    }

    fn rules(&self, suite: &Suite, selection: &Selection) -> Result<Vec<Arc<crate::rule::Rule>>, Diagnostic> {
        let configured = self.catalogue.choose(&suite.rules)?;
        let only_drops = selection.rules.iter().all(|name| name.starts_with(['-', '!']));
        let named = selection.rules.iter().map(|name| (name.clone(), None));
        if selection.rules.is_empty() {
            Ok(configured)
        } else if only_drops {
            self.catalogue.choose(&Choice(suite.rules.0.iter().cloned().chain(named).collect()))
        } else {
            self.catalogue.choose(&Choice(named.collect()))
        }
    }

    /// Applies the options that pick among mutants: functions, ids, survivors, the sample and the shard.
    fn narrow(
        &self,
        chosen: &mut Chosen,
        selection: &Selection,
        known_ids: &HashSet<Arc<str>>,
        note: &dyn Fn(&str),
    ) -> Result<(), Diagnostic> {
        if !selection.functions.is_empty() {
            // A function's name holds no PHP namespace.
            let bare = |glob: &String| glob.rsplit('\\').next().unwrap_or(glob).to_owned().into();
            let globs = function_globs(&Vec::from_iter(selection.functions.iter().map(bare)))?;
            let is_chosen = |judged: &Judged| is_in_function(&globs, &judged.mutant);
            if !chosen.mutants().any(is_chosen) && !selection.changed && selection.patch.is_none() {
                let known = chosen.mutants().filter_map(|judged| judged.mutant.function.as_deref());
                return Err(Diagnostic::unknown("function", &selection.functions[0], BTreeSet::from_iter(known)));
            }
            chosen.retain(is_chosen);
        }
        if !selection.ids.is_empty() {
            let ids: Vec<Arc<str>> = selection
                .ids
                .iter()
                .map(|id| select::find_id(id, chosen.mutants().map(|judged| &judged.mutant.id)))
                .collect::<Result<_, _>>()?;
            chosen.retain(|judged| ids.contains(&judged.mutant.id));
        }
        if selection.survivors {
            let survivors = self.store.survivors()?;
            chosen.retain(|judged| survivors.contains(&judged.mutant.id));
            let lost = survivors.iter().filter(|id| !known_ids.contains(*id)).count();
            if survivors.is_empty() {
                note("the last run left no survivors");
            } else if lost > 0 && !selection.narrows_scope() && selection.rules.is_empty() {
                note(&format!(
                    "the code of {} has changed; `mutate run --changed` tests what is there now",
                    counted(lost, "survivor")
                ));
            }
        }
        if let Some(size) = selection.sample {
            let (population, ids) =
                (chosen.testable().count(), select::sample(chosen.testable(), size, selection.seed));
            chosen.facts.sample = Some(Sample { size: ids.len(), population, seed: selection.seed });
            chosen.retain(|judged| ids.contains(&judged.mutant.id));
        }
        if let Some(shard) = selection.shard {
            let (sources, settings) = self.shard_hashes(chosen);
            chosen.facts.shard = Some(Shard {
                index: shard.index,
                count: shard.count,
                total: chosen.mutants().count(),
                sources,
                settings,
            });
            // Ignored mutants cost nothing, so they are counted apart, and each shard gets an even share of the others.
            let mut dealt = [0, 0];
            chosen.retain(|judged| {
                let position = &mut dealt[usize::from(judged.status() == Status::Pending)];
                *position += 1;
                shard.holds(*position - 1)
            });
        }
        Ok(())
    }

    /// Hashes of all the code, tests included, and of the settings with the mutants that they choose.
    fn shard_hashes(&self, chosen: &Chosen) -> (String, String) {
        let dir = &self.settings.dir;
        let subjects =
            chosen.parts.iter().flat_map(|part| &part.subjects).map(|subject| dir.join(&*subject.source.path));
        let code: BTreeSet<PathBuf> =
            files::walk(dir).filter(|path| self.catalogue.languages.of(path).is_some()).chain(subjects).collect();
        let (mut sources, mut settings) = (blake3::Hasher::new(), blake3::Hasher::new());
        for path in code {
            sources
                .update(files::relative(dir, &path).as_bytes())
                .update(blake3::hash(&std::fs::read(path).unwrap_or_default()).as_bytes());
        }
        settings.update(env!("CARGO_PKG_VERSION").as_bytes());
        for part in &chosen.parts {
            settings.update(fingerprint::settings(part.suite).as_bytes());
        }
        for judged in chosen.mutants() {
            settings.update(judged.mutant.id.as_bytes()).update(judged.status().name().as_bytes());
        }
        let short = |hasher: blake3::Hasher| hasher.finalize().to_hex()[..32].to_owned();
        (short(sources), short(settings))
    }
}

/// Tells what gave no mutants, and returns the number of lines that do not parse.
fn report_gaps(subjects: &[Subject], found: &[Discovered], has_all_rules: bool, note: &dyn Fn(&str)) -> usize {
    let mut regions = Vec::new();
    for (Subject { source, .. }, found) in subjects.iter().zip(found) {
        let unparsed = found.skipped.iter().filter(|region| region.cause == SkipCause::Unparsed);
        regions.extend(unparsed.map(|region| (&source.path, region.line, region.lines)));
        for line in found.idle_suppressions.iter().filter(|_| has_all_rules) {
            note(&format!("{}:{line}: this suppression matches no mutant", source.path));
        }
    }
    let lines = regions.iter().map(|(.., count)| count).sum();
    regions.sort_by_key(|(.., count)| std::cmp::Reverse(*count));
    if let Some((file, line, _)) = regions.first() {
        note(&format!(
            "skipped {} that could not be parsed, on {}; the largest begins at {file}:{line}",
            counted(regions.len(), "region"),
            counted(lines, "line")
        ));
    }
    lines
}

//! Ready-made mutants, which a person or a language model wrote as a diff or as a changed copy of a file or a function.
//! Only those that are one edit to one source are valid.

mod patch;
mod places;
pub mod reply;
mod tokens;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::identity::{Draft, Namer};
use super::{Discovered, Scanners, Subject, read_source};
use crate::language::{Language, QuerySet};
use crate::mutant::{Judged, Mutant, Status, Verdict};
use crate::source::{Diagnostic, Source, Span, abridge};
use tokens::Parsed;

pub const RULE: &str = "ready-made";

/// Below this share of common tokens, a text is no copy of anything.
const LEAST_LIKENESS: f64 = 0.4;

/// A ready-made mutant that has proved to be one edit to one of the sources.
pub struct ValidMutant {
    pub span: Span,
    pub replacement: String,
    /// The same for any two mutants that differ only in formatting and comments.
    pub token_hash: blake3::Hash,
}

/// The source that a text is a mutant of, if any, and the mutant or why it is none.
pub type Validated = (Option<usize>, Result<ValidMutant, String>);

/// Finds the source that a text is a mutant of, and checks that it makes exactly one edit.
pub struct Validator<'a> {
    scanners: Scanners<'a>,
    declarations: HashMap<&'a str, QuerySet>,
    subjects: &'a [Subject],
    originals: Vec<Parsed>,
}

impl<'a> Validator<'a> {
    pub fn new(subjects: &'a [Subject]) -> Result<Self, Diagnostic> {
        let mut declarations = HashMap::new();
        for language in subjects.iter().map(|subject| &subject.language) {
            if !declarations.contains_key(language.name()) {
                let queries: Vec<_> =
                    language.spec.declarations.iter().map(|query| language.query_text(query)).collect();
                declarations.insert(language.name(), QuerySet::new(&language.grammar, &queries)?);
            }
        }
        let scanners = Scanners::new(subjects.iter().map(|subject| &subject.language), &[])?;
        let mut validator = Self { scanners, declarations, subjects, originals: Vec::new() };
        validator.originals =
            subjects.par_iter().map(|subject| validator.parse(&subject.language, subject.source.clone())).collect();
        Ok(validator)
    }

    fn parse(&self, language: &Language, source: Arc<Source>) -> Parsed {
        Parsed::new(language, source, self.scanners.of(language), &self.declarations[language.name()])
    }

    /// A piece of code, in the surroundings that make it parse if any do.
    fn parse_piece(&self, language: &Language, code: &[u8]) -> (Parsed, Span) {
        let (before, whole, after) = super::examples::as_file(language, code).unwrap_or_else(|| {
            let (before, after) =
                language.spec.fragments.first().and_then(|text| text.split_once("{}")).unwrap_or_default();
            let before = if code.trim_ascii_start().starts_with(before.trim().as_bytes()) { "" } else { before };
            (before.len(), [before.as_bytes(), code, after.as_bytes()].concat(), after.len())
        });
        let span = Span::new(before, whole.len() - after);
        (self.parse(language, Arc::new(Source::new("", whole))), span)
    }

    /// The extent of the innermost function at `line` of the first source.
    pub fn function_at(&self, line: usize) -> Option<Span> {
        let Parsed { source, .. } = &self.originals[0];
        self.originals[0]
            .functions()
            .filter(|span| (source.line_of(span.start)..=source.line_of(span.end - 1)).contains(&line))
            .last()
    }

    /// Checks one text. `name` is the file that it came from, and `within` is the function that it is known to copy.
    pub fn validate(&self, name: &Path, text: &[u8], within: Option<Span>) -> Validated {
        let text = text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text);
        let applied =
            if patch::is_patch(text) { patch::apply(text, self.subjects) } else { self.place_copy(name, text, within) };
        match applied {
            Ok((subject, content)) => (Some(subject), self.compare(subject, content)),
            Err((subject, reason)) => (subject, Err(reason)),
        }
    }

    /// The source that `text` is most like, whole or in one function, with `text` in that place.
    fn place_copy(
        &self,
        name: &Path,
        text: &[u8],
        within: Option<Span>,
    ) -> Result<(usize, Vec<u8>), (Option<usize>, String)> {
        let is_named = self.subjects.iter().any(|subject| subject.language.owns(name));
        let mut pieces: HashMap<&str, (Parsed, Span)> = HashMap::new();
        let mut best: Option<(f64, usize, Option<Span>)> = None;
        for (index, (Subject { language, source }, original)) in self.subjects.iter().zip(&self.originals).enumerate() {
            if is_named && !language.owns(name) {
                continue;
            }
            let (piece, span) = &*pieces.entry(language.name()).or_insert_with(|| self.parse_piece(language, text));
            let (words, lone) = (piece.words(*span), piece.lone_function());
            let same_name = |function: Span| lone.is_some_and(|lone| piece.name_of(lone) == original.name_of(function));
            let is_namesake = name
                .to_string_lossy()
                .contains(&*Path::new(&*source.path).file_stem().unwrap_or_default().to_string_lossy());
            let functions = original
                .functions()
                .filter(|function| within.is_none_or(|wanted| wanted == *function || wanted == source.whole()));
            let functions = functions.filter(|_| piece.outermost().count() <= 1).map(Some);
            for function in [None].into_iter().chain(functions) {
                let likeness = tokens::likeness(&words, &original.words(function.unwrap_or(source.whole())));
                let keeps_name = function.map_or_else(|| original.functions().any(same_name), same_name);
                let rank =
                    likeness + if keeps_name { LEAST_LIKENESS } else { 0.0 } + if is_namesake { 1e-6 } else { 0.0 };
                if rank >= LEAST_LIKENESS && best.is_none_or(|(best, ..)| rank > best) {
                    best = Some((rank, index, function));
                }
            }
        }
        let Some((_, index, function)) = best else {
            return Err((None, "it is no copy of a source file or of one of its functions".into()));
        };
        let Some(function) = function else { return Ok((index, text.to_vec())) };
        let (original, (piece, span)) = (&self.originals[index], &pieces[self.subjects[index].language.name()]);
        if let Some(reason) = piece.new_declaration(*span, original) {
            return Err((Some(index), reason));
        }
        let copy = piece.source.slice(piece.lone_function().filter(|_| !piece.has_errors).unwrap_or(*span));
        let bytes = &original.source.bytes;
        Ok((index, [&bytes[..function.start], copy, &bytes[function.end..]].concat()))
    }

    fn compare(&self, subject: usize, content: Vec<u8>) -> Result<ValidMutant, String> {
        let original = &self.originals[subject];
        let changed = self.parse(&self.subjects[subject].language, Arc::new(Source::new("", content)));
        if let Some(reason) = changed.new_declaration(changed.source.whole(), original) {
            return Err(reason);
        }
        // If only the mutant fails to parse, its signatures cannot be compared, and the build will refuse it if need
        // be.
        if (original.has_errors || !changed.has_errors)
            && let Some(header) = changed.new_header(original)
        {
            return Err(format!("it changes a signature, or adds a function: {}", abridge(header, 80)));
        }
        let (span, replacement) = places::single_edit(original, &changed)?;
        let replacement = String::from_utf8(replacement).map_err(|_| "its change is not UTF-8 text")?;
        Ok(ValidMutant { span, replacement, token_hash: changed.token_hash(&original.source.path) })
    }
}

/// The mutants of a folder. Those that are not valid are `ignored`, with the reason.
pub struct ReadyMade {
    by_file: HashMap<Arc<str>, Vec<Judged>>,
    /// Ignored files that belong to no source.
    pub without_source: Vec<Judged>,
}

impl ReadyMade {
    pub fn take(&mut self, file: &str) -> Discovered {
        Discovered { mutants: self.by_file.remove(file).unwrap_or_default(), ..Discovered::default() }
    }
}

pub fn load(folder: &Path, subjects: &[Subject]) -> Result<ReadyMade, Diagnostic> {
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(visible)
        .collect::<Result<Vec<_>, _>>();
    let mut files: Vec<_> = entries
        .map_err(|error| Diagnostic::new(format!("--mutants: {error}")))?
        .into_iter()
        .map(walkdir::DirEntry::into_path)
        .collect();
    files.retain(|path| path.is_file());
    if files.is_empty() {
        return Err(Diagnostic::new(format!("--mutants: {} holds no file", folder.display())));
    }
    let validator = Validator::new(subjects)?;
    let validate = |path: &Path| match read_source(path, "it") {
        Ok(text) => validator.validate(path, &reply::unfenced(text), None),
        Err(error) => (None, Err(error.to_string())),
    };
    let validated: Vec<Validated> = files.par_iter().map(|path| validate(path)).collect();

    let mut ready = ReadyMade { by_file: HashMap::new(), without_source: Vec::new() };
    let mut first_names = HashMap::new();
    for (path, (subject, outcome)) in files.iter().zip(validated) {
        let name = path
            .strip_prefix(folder)
            .ok()
            .filter(|rest| !rest.as_os_str().is_empty())
            .unwrap_or(path)
            .to_string_lossy();
        let hint = format!("Write a test that fails with the change in {name}.");
        let outcome =
            outcome.and_then(|valid| match first_names.entry(valid.token_hash).or_insert_with(|| name.clone()) {
                first if *first != name => Err(format!("it is a duplicate of {first}")),
                _ => Ok(valid),
            });
        let original = subject.map(|index| &validator.originals[index]);
        let judged = match (outcome, original) {
            (Ok(ValidMutant { span, replacement, token_hash }), Some(original)) => {
                let mut mutant = Namer::new(&original.source, &original.outline).name(Draft {
                    span,
                    replacement,
                    rule: RULE.into(),
                    hint,
                });
                if ready
                    .by_file
                    .get(&mutant.file)
                    .is_some_and(|others| others.iter().any(|other| other.mutant.id == mutant.id))
                {
                    mutant.id = super::id_in_suite(&mutant.id, &token_hash.to_hex());
                }
                Judged { mutant, verdict: Verdict::default() }
            }
            (outcome, _) => {
                let file = original.map_or(name.as_ref().into(), |original| original.source.path.clone());
                Judged {
                    mutant: no_edit(file, &name, hint),
                    verdict: Verdict::because(
                        Status::Ignored,
                        format!("{name}: {}", outcome.err().unwrap_or_default()),
                    ),
                }
            }
        };
        if original.is_some() {
            ready.by_file.entry(judged.mutant.file.clone()).or_default().push(judged);
        } else {
            ready.without_source.push(judged);
        }
    }
    for mutants in ready.by_file.values_mut() {
        mutants.sort_by(|one, other| one.mutant.order().cmp(&other.mutant.order()));
    }
    Ok(ready)
}

fn no_edit(file: Arc<str>, name: &str, hint: String) -> Mutant {
    let (id, rule) = (super::id_in_suite(RULE, name), RULE.into());
    Mutant { id, file, line: 1, column: 1, rule, hint, ..Mutant::default() }
}

//! Which files a suite's `sources` and `exclude` name.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{Glob, GlobBuilder, GlobSet};
use path_clean::PathClean;

use crate::config::{Placed, Suite};
use crate::language::{Language, Languages, has_extension};
use crate::sandbox::is_build_folder;
use crate::source::{Diagnostic, nearest};

/// Paths relative to the project's folder.
pub type Files = BTreeMap<String, Arc<Language>>;

/// A glob, and the folder or file before its first wildcard.
struct Pattern<'a> {
    written: &'a Placed<String>,
    base: PathBuf,
    /// For what lies below `base`; `None` takes it all.
    below: Option<GlobSet>,
}

impl<'a> Pattern<'a> {
    fn new(dir: &Path, written: &'a Placed<String>) -> Result<Self, Diagnostic> {
        let path = Path::new(&written.value).clean();
        // A name that exists is that name, whatever brackets it holds.
        let is_literal =
            |base: &&Path| dir.join(base).exists() || !base.to_string_lossy().contains(['*', '?', '[', '{']);
        let base = path.ancestors().find(is_literal).unwrap_or(Path::new(""));
        let rest = path.strip_prefix(base).unwrap_or(&path).to_string_lossy();
        let below = (!rest.is_empty()).then(|| glob_set([&*rest])).transpose().map_err(|error| {
            Diagnostic::new(format!("`{}` is not a valid glob: {}", written.value, error.kind()))
                .at(written.place.as_ref())
        })?;
        Ok(Self { written, base: dir.join(base).clean(), below })
    }

    fn matches(&self, path: &Path) -> bool {
        path.strip_prefix(&self.base).is_ok_and(|rest| self.below.as_ref().is_none_or(|glob| glob.is_match(rest)))
    }
}

fn glob_set<'a>(globs: impl IntoIterator<Item = &'a str>) -> Result<GlobSet, globset::Error> {
    let glob = |text| GlobBuilder::new(text).literal_separator(true).build();
    GlobSet::new(globs.into_iter().map(glob).collect::<Result<Vec<Glob>, _>>()?)
}

/// The files at or below `base` that are neither hidden, ignored by git, nor build output.
pub fn walk(base: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_wanted = |entry: &ignore::DirEntry| {
        entry.depth() == 0 || !entry.file_type().is_some_and(|kind| kind.is_dir()) || !is_build_folder(entry.path())
    };
    walker(base)
        .filter_entry(is_wanted)
        .build()
        .flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.is_file())
}

/// A walk that passes over what is hidden, and what the project has git ignore.
pub fn walker(base: &Path) -> ignore::WalkBuilder {
    let mut builder = ignore::WalkBuilder::new(base);
    // A user's global ignore file would make one machine's mutants differ from another's.
    builder.require_git(false).git_global(false).ignore(false);
    builder
}

pub fn find(dir: &Path, suite: &Suite, languages: &Languages) -> Result<Files, Diagnostic> {
    let patterns = |globs| -> Result<Vec<Pattern>, Diagnostic> {
        <[_]>::iter(globs).map(|glob| Pattern::new(dir, glob)).collect()
    };
    let (sources, excludes) = (patterns(&suite.sources)?, patterns(&suite.exclude)?);
    let mut skips = BTreeMap::new();
    for language in languages.iter() {
        let globs = glob_set(language.spec.skip.iter().map(String::as_str));
        skips.insert(
            language.name(),
            globs.map_err(|error| Diagnostic::new(format!("{}: {error}", language.document.name)))?,
        );
    }

    let is_excluded = |path: &Path| path.ancestors().any(|part| excludes.iter().any(|exclude| exclude.matches(part)));
    let mut found = BTreeMap::new();
    let mut unmatched = Vec::new();
    for pattern in &sources {
        let mut matched = false;
        for path in walk(&pattern.base).filter(|path| pattern.matches(path)) {
            let Some(language) = languages.of(&path) else { continue };
            matched = true;
            // Only the path below the glob's base can make a file be skipped, so `tests/helpers/` can be mutated if it
            // is named.
            let is_skipped = skips[language.name()].is_match(path.strip_prefix(&pattern.base).unwrap_or(&path));
            if !is_excluded(&path) && !is_skipped && !is_unused_document(dir, pattern, &path, language) {
                found.insert(path, language.clone());
            }
        }
        if !matched {
            unmatched.push(pattern);
        }
    }
    // A glob may match nothing if another for the same folder does match: `R/*.r` beside `R/*.R` is no typo.
    let has_matching_sibling = |pattern: &Pattern| {
        let is_unmatched = |other: &Pattern| unmatched.iter().any(|unmatched| std::ptr::eq(*unmatched, other));
        pattern.below.is_some() && sources.iter().any(|other| other.base == pattern.base && !is_unmatched(other))
    };
    if let Some(pattern) = unmatched.iter().find(|pattern| !has_matching_sibling(pattern)) {
        return Err(matches_nothing(dir, pattern, languages));
    }
    let named: BTreeSet<PathBuf> = sources.iter().map(|pattern| pattern.base.clone()).collect();
    super::modules::follow(&mut found, &named, |path, language| {
        let is_skipped = |below: &Path| skips[language.name()].is_match(below);
        language.owns(path)
            && !is_excluded(path)
            && path.strip_prefix(&suite.root).is_ok_and(|below| !is_skipped(below))
    });
    if found.is_empty() {
        return Err(Diagnostic::new("`sources` matches nothing but excluded, test or vendored files")
            .at(suite.sources.first().and_then(|glob| glob.place.as_ref()))
            .help("check `exclude`; a test or vendor folder is mutated only if a glob begins with its name"));
    }
    super::headers::assign(dir, &mut found, languages);
    Ok(without_aliases(dir, found))
}

/// A folder may hold documents that no test runs, such as a README. One counts only if the glob ends in its
/// extension, or if some code of the project names it.
fn is_unused_document(dir: &Path, pattern: &Pattern, path: &Path, language: &Language) -> bool {
    if !language.is_document(path) {
        return false;
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    // A comment that names the document does not run it, so the name must end a string.
    let names_it = |code: Vec<u8>| {
        memchr::memmem::find_iter(&code, name).any(|at| matches!(code.get(at + name.len()), Some(b'"' | b'\'')))
    };
    let mut code_files = walk(dir).filter(|file| has_extension(file, &language.spec.extensions));
    !pattern.written.value.contains(&*extension) && !code_files.any(|file| std::fs::read(file).is_ok_and(names_it))
}

/// One name for each file: its real one, if that is among them.
fn without_aliases(dir: &Path, found: BTreeMap<PathBuf, Arc<Language>>) -> Files {
    let mut real: Vec<_> =
        found.into_iter().filter_map(|(path, language)| Some((path.canonicalize().ok()?, path, language))).collect();
    real.sort_by_key(|(real, path, _)| real != path);
    let mut seen = HashSet::new();
    real.into_iter()
        .filter(|(real, ..)| seen.insert(real.clone()))
        .map(|(_, path, language)| (relative(dir, &path), language))
        .collect()
}

pub fn relative(dir: &Path, path: &Path) -> String {
    pathdiff::diff_paths(path, dir).unwrap_or_else(|| path.to_owned()).to_string_lossy().into_owned()
}

fn matches_nothing(dir: &Path, pattern: &Pattern, languages: &Languages) -> Diagnostic {
    let written = &pattern.written.value;
    let candidates: Vec<String> =
        walk(dir).filter(|path| languages.of(path).is_some()).take(5000).map(|path| relative(dir, &path)).collect();
    let help = match nearest(written, candidates.iter().map(String::as_str)) {
        _ if walk(&pattern.base).any(|path| pattern.matches(&path)) => {
            let known = languages.iter().flat_map(|language| {
                let documents = language.spec.documents.iter().flat_map(|documents| &documents.extensions);
                language.spec.extensions.iter().chain(&language.spec.headers).chain(documents)
            });
            format!(
                "its files are in no known language; the known extensions are {}",
                known.cloned().collect::<Vec<_>>().join(" ")
            )
        }
        Some(path) => {
            format!("paths start at {}, and leave out what git ignores; the nearest source is `{path}`", dir.display())
        }
        None => format!("{} holds no source file that git does not ignore", dir.display()),
    };
    Diagnostic::new(format!("`{written}` matches no source file")).at(pattern.written.place.as_ref()).help(help)
}

/// Makes a glob with no slash name a file or a folder at any depth, as it does for git and cargo-mutants.
pub fn at_any_depth(glob: &str) -> String {
    if glob.contains('/') { glob.to_owned() } else { format!("**/{glob}") }
}

/// A test of whether one of the globs names a path.
pub fn matcher<'a>(dir: &Path, globs: &'a [Placed<String>]) -> Result<impl Fn(&Path) -> bool + use<'a>, Diagnostic> {
    let patterns: Vec<Pattern> = globs.iter().map(|glob| Pattern::new(dir, glob)).collect::<Result<_, _>>()?;
    Ok(move |path: &Path| patterns.iter().any(|pattern| pattern.matches(path)))
}

/// The files that globs name, whether or not git ignores them.
pub fn expand(dir: &Path, globs: &[Placed<String>]) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut paths = Vec::new();
    for glob in globs {
        let pattern = Pattern::new(dir, glob)?;
        let all = walkdir::WalkDir::new(&pattern.base)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .map(walkdir::DirEntry::into_path);
        let is_wanted = |path: &PathBuf| {
            path.is_file()
                && pattern.matches(path)
                && (*path == pattern.base || path.extension() == Some("toml".as_ref()))
        };
        let before = paths.len();
        paths.extend(all.filter(is_wanted));
        if paths.len() == before {
            return Err(Diagnostic::new(format!("`{}` matches no file", glob.value))
                .at(glob.place.as_ref())
                .help(format!("paths start at {}", dir.display())));
        }
    }
    Ok(paths)
}

//! Kinds of project. Each guesses the settings of a project that has no `mutate.toml`, and knows what its build needs.

pub mod cargo;
mod cmake;
pub mod composer;
mod guess;
mod make;
mod meson;
mod native;
mod peers;
mod r;
pub mod sources;

use std::path::{Path, PathBuf};

pub use guess::{Guess, Guesses};

use crate::process::CommandLine;
use crate::source::Diagnostic;

/// Projects in sub-folders are looked for down to this depth.
const DEEPEST: usize = 3;

/// A confined copy of a project, in which a build system can be asked about it.
pub trait Probe {
    /// Runs a command in the copy of `dir`. Returns its output if it succeeds.
    fn run(&mut self, dir: &Path, command: &CommandLine) -> Option<String>;

    /// Where we can read the copy of a file that the project or a command knows by this path.
    fn copy_of(&self, path: &Path) -> PathBuf;

    /// The file of the project that a command knows by this path.
    fn original_of(&self, path: &Path) -> PathBuf;

    /// Undoes all that commands have done.
    fn reset(&mut self);

    /// A file that outlasts the run, in which to keep what was learnt of `dir`.
    fn cache_file(&self, dir: &Path) -> Option<PathBuf>;
}

/// One kind of project, such as a Cargo workspace or an R package.
trait Kind: Sync {
    /// The name of its suite. A repository gets one suite for each name and folder.
    fn name(&self) -> &'static str;

    /// Whether `dir` has the files that mark a project of this kind.
    fn is_in(&self, dir: &Path) -> bool;

    /// `None` if the project has nothing to mutate.
    fn guess(&self, dir: &Path, probe: &mut dyn Probe) -> Result<Option<Guess>, Diagnostic>;

    /// Files and folders outside `dir` that its build needs.
    fn dependencies(&self, _dir: &Path) -> Vec<PathBuf> {
        Vec::new()
    }
}

static KINDS: [&dyn Kind; 4] = [&cargo::Cargo, &r::R, &composer::Composer, &native::Native];

/// Files and folders outside `dir` that any project in it needs.
pub fn dependencies(dir: &Path) -> Vec<PathBuf> {
    KINDS.iter().flat_map(|kind| kind.dependencies(dir)).collect()
}

/// Whether `dir` is the top folder of a project.
fn is_in(dir: &Path) -> bool {
    KINDS.iter().any(|kind| kind.is_in(dir))
}

/// Whether there is a project in `dir` or in one of its sub-folders.
pub fn is_in_or_below(dir: &Path) -> bool {
    is_in(dir) || folders(dir, Vec::new()).iter().any(|folder| is_in(folder))
}

/// The folder of the project that `here` is in. If there is none, `here` may still hold some.
pub fn nearest(here: &Path) -> &Path {
    for folder in here.ancestors() {
        if is_in(folder) {
            return folder;
        }
        if folder.join(".git").exists() {
            break;
        }
    }
    here
}

/// The settings for the projects in `dir`, and for those of other kinds in its sub-folders. If there are `paths`,
/// only the sub-folders that have to do with one of them count.
pub fn guess(dir: &Path, paths: &[PathBuf], probe: &mut dyn Probe) -> Result<Guesses, Diagnostic> {
    let mut found: Vec<(&dyn Kind, PathBuf, Guess)> = Vec::new();
    for folder in folders(dir, paths.to_vec()) {
        for &kind in KINDS.iter().filter(|kind| kind.is_in(&folder)) {
            // What lies among a project's own sources is built by that project.
            let holds_it = |(other, top, _): &(&dyn Kind, PathBuf, Guess)| {
                let below = folder.strip_prefix(top);
                below.is_ok_and(|below| {
                    other.name() == kind.name() || below.starts_with("src") || below.starts_with("inst")
                })
            };
            if !found.iter().any(holds_it)
                && let Some(guess) = kind.guess(&folder, probe)?
            {
                found.push((kind, folder.clone(), guess));
            }
        }
    }
    let mut guesses = Guesses::default();
    let has_tested = found.iter().any(|(.., guess)| guess.has_tests);
    for (kind, folder, guess) in found {
        let below = crate::discover::files::relative(dir, &folder);
        if guess.has_tests || !has_tested {
            guesses.add(kind.name(), &below, guess);
        } else {
            let place = if below.is_empty() { String::new() } else { format!(" in {below}") };
            guesses.notes.push(format!("Left out: {}{place}, since no tests were found.", guess.about));
        }
    }
    Ok(guesses)
}

/// `dir`, and then its sub-folders that may hold a project of the same repository, outer before inner.
fn folders(dir: &Path, paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.require_git(false).git_global(false).max_depth(Some(DEEPEST)).sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |entry| {
        let is_related = |path: &PathBuf| path.starts_with(entry.path()) || entry.path().starts_with(path);
        entry.file_type().is_some_and(|kind| kind.is_dir())
            && (paths.is_empty() || paths.iter().any(is_related))
            && !sources::is_auxiliary_folder(&entry.file_name().to_string_lossy())
            && !entry.path().join(".git").exists()
            && !crate::sandbox::is_build_folder(entry.path())
    });
    let is_home = dirs::home_dir().is_some_and(|home| home.starts_with(dir));
    let folders = walk.build().flatten().map(ignore::DirEntry::into_path);
    folders.take(if is_home { 1 } else { usize::MAX }).collect()
}

/// A file's text, or none if it cannot be read.
fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).trim_start_matches('\u{feff}').to_owned()
}

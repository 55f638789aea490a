//! The files whose saving starts a round, and what they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::config::FILE_NAME;
use crate::discover::{MAX_FILE_BYTES, files};
use crate::framework::regex;
use crate::language::{Language, has_extension};
use crate::sandbox::{Stamp, is_build_folder};
use crate::session::Project;
use crate::store::accepted;

/// The names of what editors write beside a file as they save it, and of what tests leave when the user runs them.
static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) ~$ | ^\.?\# | ^4913$ | ___jb_\w+___$ | ^sed\w{6}$ | \.tmp\b | ^\.goutputstream- | ^\.DS_Store$
        | \.(?:sw[a-px]|kate-swp|crswap|bak|orig|save|log|o|d|gcda|gcno|pyc)$
        | ^\.phpunit\.(?:result\.)?cache$ | ^\.Rhistory$ | ^Rplots\.pdf$ | ^testthat-problems\.rds$ | \.snap\.new$",
    )
});
/// The folders in which editors keep their state.
const EDITOR_FOLDERS: [&str; 5] = [".idea", ".vscode", ".Rproj.user", ".cache", ".phpunit.cache"];
/// The folders that hold other people's code.
const FOREIGN_FOLDERS: [&str; 3] = ["vendor", "node_modules", "renv"];
/// The files that say how a project is built and tested.
static SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) ^(?:Cargo\.toml | CMakeLists\.txt | .*\.cmake | meson\.build | (?:GNU)?[Mm]akefile | .*\.mk | .*\.sh
        | DESCRIPTION | NAMESPACE | composer\.json | phpunit.*\.xml.* | infection\.json.*)$",
    )
});
/// The folders in which any file may be an input of the tests.
static TEST_FOLDER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^(?:tests?|specs?|fixtures?|test_?data|inst)$"));

/// Which files are watched.
#[derive(Clone)]
pub struct Scope {
    roots: Vec<PathBuf>,
    /// The sources and the settings, which are watched even if git ignores them.
    named: BTreeSet<PathBuf>,
    languages: Vec<Arc<Language>>,
    /// What a round writes by itself.
    outputs: Vec<PathBuf>,
}

impl Scope {
    pub fn of(project: &Project, reports: &[PathBuf]) -> Self {
        let (dir, suites) = (&project.settings.dir, &project.settings.suites);
        let mut roots = BTreeSet::from_iter(suites.iter().map(|suite| suite.root.clone()));
        roots.extend(suites.iter().flat_map(|suite| crate::project::dependencies(&suite.dir)));
        let sources = project.files().unwrap_or_default().into_iter().flatten();
        let mut named = BTreeSet::from_iter(sources.map(|(name, _)| path_clean::clean(dir.join(name))));
        named.insert(project.config.clone().unwrap_or(dir.join(FILE_NAME)));
        let mut outputs = Vec::from(reports);
        outputs.extend(std::env::var_os("MUTATE_LOG").map(PathBuf::from));
        outputs.push(dir.join(accepted::FILE_NAME));
        let absolute = |path: PathBuf| path_clean::clean(std::path::absolute(&path).unwrap_or(path));
        Self {
            roots: roots.into_iter().collect(),
            named,
            languages: project.catalogue.languages.iter().cloned().collect(),
            outputs: outputs.into_iter().map(absolute).collect(),
        }
    }

    /// Whether this is an editor's file or our own output, on which no test depends.
    pub fn is_irrelevant(&self, path: &Path) -> bool {
        let is_temporary = TEMPORARY.is_match(&path.file_name().unwrap_or_default().to_string_lossy());
        let is_editors = self.below_root(path).iter().any(|part| EDITOR_FOLDERS.iter().any(|name| part == *name));
        !self.named.contains(path) && (is_temporary || is_editors || self.outputs.iter().any(|output| output == path))
    }

    fn below_root<'p>(&self, path: &'p Path) -> &'p Path {
        self.roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path)
    }

    pub fn is_code(&self, path: &Path) -> bool {
        self.languages.iter().any(|language| has_extension(path, &language.spec.extensions) || language.is_header(path))
    }

    /// Other files are left out, since they may be where the user sends our output.
    fn is_watched(&self, path: &Path) -> bool {
        let mut folders = self.below_root(path).parent().into_iter().flatten();
        let is_input = self.is_code(path)
            || SETTINGS.is_match(&path.file_name().unwrap_or_default().to_string_lossy())
            || folders.any(|folder| TEST_FOLDER.is_match(&folder.to_string_lossy()));
        is_input && !self.is_irrelevant(path)
    }

    /// The watched files, and the folders in which one may be saved.
    pub fn list(&self) -> (BTreeSet<PathBuf>, BTreeSet<PathBuf>) {
        let mut found = self.named.clone();
        let mut folders = BTreeSet::from_iter(found.iter().filter_map(|file| Some(file.parent()?.to_owned())));
        for root in &self.roots {
            let is_own = |entry: &ignore::DirEntry| {
                let is_foreign = || FOREIGN_FOLDERS.iter().any(|name| entry.file_name() == *name);
                let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
                entry.depth() == 0 || !is_folder || !(is_foreign() || is_build_folder(entry.path()))
            };
            for entry in files::walker(root).filter_entry(is_own).build().flatten() {
                if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                    folders.insert(entry.into_path());
                } else if self.is_watched(entry.path()) {
                    found.insert(entry.into_path());
                }
            }
        }
        (found, folders)
    }
}

#[derive(Clone)]
struct File {
    stamp: Stamp,
    hash: blake3::Hash,
    /// Only the text of code is kept, to tell what a save has changed in it.
    text: Option<Arc<str>>,
}

/// The watched files at one moment.
#[derive(Default)]
pub struct Tree(BTreeMap<PathBuf, File>);

impl Tree {
    /// Reads these files, but for those that are as an `earlier` tree has them.
    pub fn read(paths: BTreeSet<PathBuf>, scope: &Scope, earlier: &Self) -> Self {
        let outputs = crate::session::plan::own_outputs();
        let read = |path: PathBuf| {
            let stamp = Stamp::of(&path.metadata().ok().filter(|file| file.is_file())?);
            if outputs.contains(&stamp.inode) {
                return None;
            }
            if let Some(known) = earlier.0.get(&path).filter(|known| known.stamp == stamp) {
                return Some((path, known.clone()));
            }
            let bytes =
                if stamp.size > MAX_FILE_BYTES { format!("{stamp:?}").into() } else { std::fs::read(&path).ok()? };
            let text = scope.is_code(&path).then(|| String::from_utf8_lossy(&bytes).into());
            Some((path, File { stamp, hash: blake3::hash(&bytes), text }))
        };
        Self(paths.into_iter().filter_map(read).collect())
    }

    /// The files that were added, removed or changed since an `earlier` tree.
    pub fn saved_since(&self, earlier: &Self) -> Vec<PathBuf> {
        let differs =
            |path: &&PathBuf| self.0.get(*path).map(|file| file.hash) != earlier.0.get(*path).map(|file| file.hash);
        BTreeSet::from_iter(self.0.keys().chain(earlier.0.keys()).filter(differs)).into_iter().cloned().collect()
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// It is empty for a file that is missing, or is no code.
    pub fn text(&self, path: &Path) -> &str {
        self.0.get(path).and_then(|file| file.text.as_deref()).unwrap_or_default()
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }
}

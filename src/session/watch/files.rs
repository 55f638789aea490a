//! The files whose saving starts a round, and what they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::config::FILE_NAME;
use crate::discover::{MAX_FILE_BYTES, files};
use crate::framework::regex;
use crate::language::{Language, has_extension};
use crate::sandbox::{Stamp, is_binary, is_build_folder};
use crate::session::Project;
use crate::store::accepted;

/// The names of what editors write beside a file, and of what test frameworks keep for themselves. No test reads these.
static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) ~$ | ^\.?\# | ^4913$ | ___jb_\w+___$ | ^sed\w{6}$ | \.tmp\.\d | ^\.goutputstream- | ^\.DS_Store$
        | \.(?:sw[a-px]|kate-swp|crswap)$
        | ^\.phpunit\.(?:result\.)?cache$ | ^\.Rhistory$ | ^Rplots\.pdf$ | ^testthat-problems\.rds$ | \.snap\.new$",
    )
});
/// Files with these extensions are mostly backups and by-products, so they start no round. A test may still read one.
const BY_PRODUCTS: [&str; 11] = ["tmp", "bak", "orig", "save", "log", "o", "d", "a", "gcda", "gcno", "pyc"];
/// A line that only `mutate` prints. A file that holds one is where the user sends our output, as with `tee`.
static OWN_OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?m)^(?:\{"version":1,"summary":|Score [\d.]+%: \d+ of |No score: |No mutants to test|reading the project|There is no mutate\.toml)"#,
    )
});
/// The name of a file at the end of a string in code.
static FILE_IN_CODE: LazyLock<Regex> = LazyLock::new(|| regex(r#"[/"']([\w.-]+\.\w+)["']"#));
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
pub struct WatchedFiles {
    roots: Vec<PathBuf>,
    /// The sources and the settings, which are watched even if git ignores them.
    named: BTreeSet<PathBuf>,
    languages: Vec<Arc<Language>>,
    /// What a round writes by itself.
    outputs: Vec<PathBuf>,
}

impl WatchedFiles {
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

    pub fn holds_own_output(&self, path: &Path) -> bool {
        !self.is_code(path) && read(path).is_some_and(|bytes| OWN_OUTPUT.is_match(&String::from_utf8_lossy(&bytes)))
    }

    fn below_root<'p>(&self, path: &'p Path) -> &'p Path {
        self.roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path)
    }

    pub fn is_code(&self, path: &Path) -> bool {
        self.languages.iter().any(|language| has_extension(path, &language.spec.extensions) || language.is_header(path))
    }

    /// Whether a file is watched even if no code names it.
    fn is_input(&self, path: &Path) -> bool {
        let mut folders = self.below_root(path).parent().into_iter().flatten();
        self.named.contains(path)
            || self.is_code(path)
            || SETTINGS.is_match(&path.file_name().unwrap_or_default().to_string_lossy())
            || folders.any(|folder| TEST_FOLDER.is_match(&folder.to_string_lossy()))
    }

    /// The files that may be watched, and the folders in which one may be saved.
    pub fn list(&self) -> (BTreeSet<PathBuf>, BTreeSet<PathBuf>) {
        let mut found = self.named.clone();
        let mut folders = BTreeSet::from_iter(found.iter().filter_map(|file| Some(file.parent()?.to_owned())));
        for root in &self.roots {
            let is_own = |entry: &ignore::DirEntry| {
                let is_foreign = || FOREIGN_FOLDERS.iter().any(|name| entry.file_name() == *name);
                let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
                entry.depth() == 0 || !is_folder || !(is_foreign() || is_build_folder(entry.path()))
            };
            for entry in files::walker(root).follow_links(true).filter_entry(is_own).build().flatten() {
                if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                    folders.insert(entry.into_path());
                } else if !self.is_irrelevant(entry.path()) && !has_extension(entry.path(), &BY_PRODUCTS) {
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
    /// The names of the files that this code mentions.
    mentions: Arc<[String]>,
}

impl File {
    fn read(path: &Path, stamp: Stamp, scope: &WatchedFiles) -> Option<Self> {
        // A file that is about to take our output is empty at first.
        if !scope.is_code(path) && (stamp.size == 0 || is_binary(path) || scope.holds_own_output(path)) {
            return None;
        }
        let bytes = read(path).unwrap_or_else(|| format!("{stamp:?}").into());
        let text: Option<Arc<str>> = scope.is_code(path).then(|| String::from_utf8_lossy(&bytes).into());
        let mentions = text.iter().flat_map(|text| FILE_IN_CODE.captures_iter(text)).map(|found| found[1].to_owned());
        Some(Self { stamp, hash: blake3::hash(&bytes), mentions: mentions.collect(), text })
    }
}

/// The content of a file, unless it is larger than any source may be.
fn read(path: &Path) -> Option<Vec<u8>> {
    path.metadata().ok().filter(|file| file.len() <= MAX_FILE_BYTES).and_then(|_| std::fs::read(path).ok())
}

/// The watched files at one moment.
#[derive(Default)]
pub struct FileStates(BTreeMap<PathBuf, File>);

impl FileStates {
    /// Reads the inputs among these files, and any other that some code names. An `earlier` tree saves reading again.
    pub fn read(paths: BTreeSet<PathBuf>, scope: &WatchedFiles, earlier: &Self) -> Self {
        let outputs = crate::session::plan::own_outputs();
        let take = |path: PathBuf| {
            let stamp = Stamp::of(&path.metadata().ok().filter(|file| file.is_file())?);
            let known = earlier.0.get(&path).filter(|known| known.stamp == stamp).cloned();
            let file = known.or_else(|| File::read(&path, stamp, scope)).filter(|_| !outputs.contains(&stamp.inode))?;
            Some((path, file))
        };
        let (inputs, others): (Vec<PathBuf>, Vec<PathBuf>) = paths.into_iter().partition(|path| scope.is_input(path));
        let mut files = BTreeMap::from_iter(inputs.into_iter().filter_map(take));
        let mentioned: BTreeSet<&str> =
            files.values().flat_map(|file| file.mentions.iter()).map(String::as_str).collect();
        let is_mentioned =
            |path: &PathBuf| mentioned.contains(&*path.file_name().unwrap_or_default().to_string_lossy());
        let data = Vec::from_iter(others.into_iter().filter(is_mentioned).filter_map(take));
        files.extend(data);
        Self(files)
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

//! The blueprint from which all the sandboxes of a suite are made.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::WalkDir;

use super::originals::Originals;
use super::snapshot::{Entry, Kind, Snapshot, Stamp};
use super::{foreign, uncopied};
use crate::process::confine::{Machine, Mechanism};
use crate::process::os::{can_overlay, machine};
use crate::source::{Doing, SystemError};

/// The ending of a file in the cache, which records that a suite's commands call a service of the machine.
const CALLS_SERVICE: &str = "calls-service";

type ChangedFiles = BTreeMap<PathBuf, Option<Entry>>;

/// What a suite asks of its sandboxes. All paths are canonical.
pub struct Requirements<'a> {
    /// The suite's own folder in the cache.
    pub folder: PathBuf,
    pub mechanism: Mechanism,
    /// The folders and files to copy.
    pub trees: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
    /// Inodes of files that lie in the project and are no part of it.
    pub ignored: Vec<(u64, u64)>,
    /// Files that will be edited, and folders in which commands start.
    pub edited: Vec<PathBuf>,
    pub no_copy: &'a dyn Fn(&Path) -> bool,
    /// Even the largest parts must be copied, but for `no_copy`.
    pub copies_all: bool,
    pub is_code: &'a dyn Fn(&Path) -> bool,
    pub has_no_build: bool,
    pub writable: Vec<PathBuf>,
    pub package_caches: Vec<PathBuf>,
    /// The most that each worker's private layer may hold.
    pub layer_bytes: u64,
}

/// All that is needed to make or repair a sandbox: the project's files, what is not copied, and the confinement.
#[derive(Clone)]
pub struct Blueprint {
    pub folder: PathBuf,
    pub mechanism: Mechanism,
    /// What each copy holds.
    pub snapshot: Snapshot,
    /// The trees of the snapshot that lie in no other.
    pub tops: Vec<PathBuf>,
    pub(super) originals: Originals,
    /// What a view shows in place of a copy.
    pub(super) uncopied: Vec<PathBuf>,
    /// Those of them that the user has not named in `no_copy`, each with a hash of its state at the start.
    pub watched: Vec<(PathBuf, u64)>,
    ignored: Vec<(u64, u64)>,
    left_out: Vec<PathBuf>,
    /// All that commands read from the project itself, with a view or without.
    in_place: Vec<PathBuf>,
    /// A view shows the copy at the project's path, and commands start there.
    pub starts_in_project: bool,
    /// Folders in which commands are likely to write.
    pub(super) open_folders: Vec<PathBuf>,
    pub(super) has_no_build: bool,
    pub writable: Vec<PathBuf>,
    pub(super) package_caches: Vec<PathBuf>,
    pub(super) layer_bytes: u64,
    pub(super) machine: Machine,
}

impl Blueprint {
    pub fn new(requirements: Requirements) -> Result<Self, SystemError> {
        let has_view = requirements.mechanism == Mechanism::Namespaces;
        let holds_edits = |path: &Path| requirements.edited.iter().any(|edited| edited.starts_with(path));
        // With no confinement, a write could reach what is not copied.
        let is_skipped = |path: &Path| {
            let is_named =
                requirements.mechanism != Mechanism::Off && (requirements.no_copy)(path) && !holds_edits(path);
            is_named || has_view && foreign::is_git_store(path)
        };
        let mut snapshot = Snapshot::take(&requirements.trees, &requirements.left_out, &is_skipped)?;
        snapshot
            .entries
            .retain(|_, entry| !requirements.ignored.contains(&entry.stamp.inode) || entry.kind != Kind::File);

        let mut large = Vec::new();
        if has_view && !requirements.copies_all {
            large = uncopied::choose(&snapshot.entries, &requirements.edited, requirements.is_code);
            // A view shows the machine as it is, so a part must hold nothing that a copy would leave out or change.
            let altered = snapshot.omitted.iter().chain(&requirements.left_out).collect::<Vec<_>>();
            large.retain(|part| !altered.iter().any(|path| path.starts_with(part)) && can_overlay(part));
        }
        let ignored = requirements.ignored.clone();
        let watched = large.par_iter().map(|part| (part.clone(), uncopied::digest(part, &ignored))).collect();
        let mut uncopied = uncopied::outermost([large, std::mem::take(&mut snapshot.skipped)].concat());
        snapshot.entries.retain(|path, _| !uncopied::is_among(&uncopied, path));
        for path in &uncopied {
            let stamp = Stamp::at(path).unwrap_or_default();
            let kind = match (has_view, stamp.is_folder()) {
                // Access rules let commands read the original through a link, and refuse to write to it.
                (false, _) => Kind::Link(path.clone()),
                (true, true) => Kind::Folder,
                (true, false) => Kind::Made(Vec::new()),
            };
            // A stand-in must never be taken for a copy of the original.
            let stamp = if kind == Kind::Folder { stamp } else { Stamp::default() };
            snapshot.entries.insert(path.clone(), Entry { kind, stamp });
        }
        let in_place = uncopied.clone();
        if !has_view {
            uncopied.clear();
        }

        let tops = uncopied::outermost(snapshot.trees.clone());
        let starts_in_project = has_view && !requirements.folder.with_extension(CALLS_SERVICE).exists();
        let blueprint = Self {
            originals: Originals::keep(requirements.folder.with_extension("originals"), &snapshot)?,
            folder: requirements.folder,
            mechanism: requirements.mechanism,
            snapshot,
            tops,
            uncopied,
            watched,
            ignored,
            left_out: requirements.left_out,
            in_place,
            starts_in_project,
            open_folders: if has_view { open_folders() } else { Vec::new() },
            has_no_build: requirements.has_no_build,
            writable: requirements.writable,
            package_caches: requirements.package_caches,
            layer_bytes: requirements.layer_bytes,
            machine: machine(),
        };
        // A test of an earlier run may have left anything in this folder.
        super::remove(&blueprint.exchange_folder())?;
        for folder in [blueprint.support(), blueprint.exchange_folder()] {
            std::fs::create_dir_all(&folder).doing("create", &folder)?;
        }
        Ok(blueprint)
    }

    pub fn has_view(&self) -> bool {
        self.mechanism == Mechanism::Namespaces
    }

    pub fn has_package_caches(&self) -> bool {
        !self.package_caches.is_empty()
    }

    /// The folder of a worker. All have paths of the same length.
    pub fn home(&self, number: usize) -> PathBuf {
        self.folder.with_extension(format!("{number:03}"))
    }

    /// Scripts that all workers' commands read.
    pub fn support(&self) -> PathBuf {
        self.folder.with_extension("support")
    }

    /// A folder in which one worker's tests leave files for the others', such as the list of what to preload.
    pub fn exchange_folder(&self) -> PathBuf {
        self.folder.with_extension("notes")
    }

    /// Records that the commands call a service. One that is given the project's path would work on the real project,
    /// so from now on commands start at the copy's own path.
    pub fn record_service(&self) -> Result<(), SystemError> {
        std::fs::write(self.folder.with_extension(CALLS_SERVICE), "").doing("write", &self.folder)
    }

    pub fn is_read_in_place(&self, path: &Path) -> bool {
        uncopied::is_among(&self.in_place, path)
    }

    /// The files and links that are not as the snapshot has them, each as it is now. A removed one has no entry.
    pub fn changed_files(&self, is_irrelevant: impl Fn(&Path) -> bool) -> Result<ChangedFiles, SystemError> {
        let is_skipped = |path: &Path| self.is_read_in_place(path) || super::is_version_control(path);
        let (before, now) =
            (&self.snapshot.entries, Snapshot::take(&self.snapshot.trees, &self.left_out, &is_skipped)?.entries);
        let stamp = |entry: Option<&Entry>| entry.filter(|entry| entry.kind != Kind::Folder).map(|entry| entry.stamp);
        let is_ours = |path: &Path| now.get(path).is_some_and(|entry| self.ignored.contains(&entry.stamp.inode));
        let changed = before.keys().chain(now.keys()).filter(|path| stamp(before.get(*path)) != stamp(now.get(*path)));
        let relevant = changed.filter(|path| !is_skipped(path) && !is_irrelevant(path) && !is_ours(path));
        Ok(relevant.map(|path| (path.clone(), now.get(path).cloned())).collect())
    }

    /// Whether a file holds what it did when the snapshot was taken, as after a save with no edit.
    pub fn has_same_content(&self, path: &Path) -> bool {
        let kept =
            self.snapshot.entries.get(path).and_then(|entry| std::fs::read(self.originals.path(path, entry)).ok());
        kept.is_some() && kept == std::fs::read(path).ok()
    }

    /// The same blueprint with these changes.
    pub fn with_files(&self, changed: ChangedFiles) -> Result<Self, SystemError> {
        let mut snapshot = self.snapshot.clone();
        for (path, entry) in changed {
            match entry {
                Some(entry) => snapshot.entries.insert(path, entry),
                None => snapshot.entries.remove(&path),
            };
        }
        let originals = Originals::keep(self.folder.with_extension("originals"), &snapshot)?;
        Ok(Self { snapshot, originals, ..self.clone() })
    }

    /// A part that was read from the project itself, and has changed since the run began.
    pub fn changed_part(&self) -> Option<&PathBuf> {
        let has_changed = |(part, digest): &&(PathBuf, u64)| uncopied::digest(part, &self.ignored) != *digest;
        self.watched.par_iter().find_first(has_changed).map(|(part, _)| part)
    }
}

/// The user's own folders, and those that the system keeps open to all, such as that of PHP's sessions.
fn open_folders() -> Vec<PathBuf> {
    let own = [dirs::home_dir(), dirs::runtime_dir(), Some(std::env::temp_dir())].into_iter().flatten();
    let walks = [("/var", 3), ("/run", 1), ("/srv", 1)]
        .map(|(top, depth)| WalkDir::new(top).max_depth(depth).same_file_system(true));
    let is_open = |entry: &walkdir::DirEntry| {
        entry.file_type().is_dir() && entry.metadata().is_ok_and(|folder| folder.mode() & 0o002 != 0)
    };
    let shared = walks.into_iter().flatten().flatten().filter(is_open).map(walkdir::DirEntry::into_path);
    own.filter_map(|folder| folder.canonicalize().ok()).chain(shared).collect()
}

//! Copies of the project, kept between runs so that builds stay incremental.
//!
//! A copy mirrors absolute paths: `/home/a/p` lies at `COPY/fs/home/a/p`. Whatever the project
//! reaches by a relative path or a link is then at the same place in the copy.

mod foreign;
mod inventory;
mod relocate;
mod snapshot;
mod watch;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

pub use foreign::is_build_folder;
pub use inventory::remove;
use inventory::{Inventory, Item, Origin};
pub use relocate::Relocation;
pub use snapshot::{Entry, Kind, Snapshot, Stamp};

use crate::process::CommandLine;
use crate::source::{Doing, SystemError, write_atomically};

const STATE_FILE: &str = "state-1";

/// Where a project's copies are.
pub fn cache_folder(project: &Path) -> Result<PathBuf, SystemError> {
    let missing = || std::io::Error::other("neither XDG_CACHE_HOME nor HOME is set");
    let cache = dirs::cache_dir().ok_or_else(missing).doing("find a cache folder for", project)?;
    let cache = fs::create_dir_all(&cache).and_then(|()| cache.canonicalize()).doing("create", &cache)?;
    Ok(cache.join("mutate").join(&blake3::hash(project.as_os_str().as_encoded_bytes()).to_hex()[..12]))
}

fn below(mirror: &Path, original: &Path) -> PathBuf {
    mirror.join(original.strip_prefix("/").unwrap_or(original))
}

/// What is remembered of a copy besides its files.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    /// What the commands and tools were when the copy was last built.
    pub recipe: String,
    pub is_set_up: bool,
    pub longest_build: Duration,
    /// Files that may hold a mutant, or have been built with one.
    edited: BTreeSet<OsString>,
}

/// What a command left in a copy.
#[derive(Clone, Copy, PartialEq)]
pub enum After {
    UnmutatedTests,
    MutatedTests,
    /// An earlier run, which may have been killed at any moment.
    EarlierRun,
}

pub struct Sandbox {
    home: PathBuf,
    mirror: PathBuf,
    snapshot: Arc<Snapshot>,
    inventory: Inventory,
    pub memory: Memory,
    /// A file had to be copied again and was no longer what the snapshot saw.
    pub has_drifted: bool,
    /// Whether something that the commands made has been lost or spoilt.
    pub is_damaged: bool,
    /// What the last repair found changed, by the paths of the originals.
    pub repaired: Vec<PathBuf>,
}

impl Sandbox {
    /// Makes or updates the copy in `home`. What it has built is dropped if `recipe` is new.
    pub fn open(
        home: &Path,
        snapshot: Arc<Snapshot>,
        recipe: &str,
        is_source: impl Fn(&Path) -> bool,
    ) -> Result<Self, SystemError> {
        let saved = fs::read(home.join(STATE_FILE))
            .ok()
            .and_then(|bytes| postcard::from_bytes::<(Memory, Vec<(OsString, Item)>)>(&bytes).ok());
        let saved = saved.filter(|(memory, _)| memory.recipe == recipe);
        if saved.is_none() {
            remove(home)?;
        }
        let (mut memory, items) = saved.unwrap_or_default();
        memory.recipe = recipe.to_owned();
        let mirror = home.join("fs");
        let inventory = Inventory::new(&mirror, items);
        let mut sandbox = Self {
            home: home.to_owned(),
            mirror,
            snapshot,
            inventory,
            memory,
            has_drifted: false,
            is_damaged: false,
            repaired: Vec::new(),
        };
        sandbox.update(is_source)?;
        Ok(sandbox)
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Where the copy of `original` is.
    pub fn path(&self, original: &Path) -> PathBuf {
        below(&self.mirror, original)
    }

    /// Text with the copy's paths turned into the project's.
    pub fn unmirrored(&self, text: &str) -> String {
        text.replace(&*self.mirror.to_string_lossy(), "")
    }

    fn original(&self, path: &Path) -> PathBuf {
        Path::new("/").join(path.strip_prefix(&self.mirror).unwrap_or(path))
    }

    fn update(&mut self, is_source: impl Fn(&Path) -> bool) -> Result<(), SystemError> {
        let is_new = self.inventory.items.is_empty();
        self.repair(After::EarlierRun)?;
        let snapshot = self.snapshot.clone();
        let is_gone = |(path, item): &(&PathBuf, &Item)| {
            item.origin.is_some() && !snapshot.entries.contains_key(&self.original(path))
        };
        let gone: Vec<PathBuf> = self.inventory.items.iter().filter(is_gone).map(|(path, _)| path.clone()).collect();
        for path in
            gone.iter().filter(|path| !snapshot.trees.iter().any(|tree| below(&self.mirror, tree).starts_with(path)))
        {
            remove(path)?;
            self.inventory.forget(path);
            self.memory.is_set_up &= is_version_control(path);
        }
        self.make_parents()?;
        let origin = |original: &Path| self.inventory.items.get(&self.path(original)).and_then(|item| item.origin);
        let mut stale: Vec<_> =
            snapshot.entries.iter().map(|(original, entry)| (original, entry, origin(original))).collect();
        stale.retain(|(_, entry, origin)| origin.is_none_or(|origin| origin.stamp != entry.stamp));
        // Oldest first, so that what was built in the project stays as fresh or as stale as it was.
        stale.sort_by_key(|(_, entry, _)| (entry.kind != Kind::Folder).then_some(entry.stamp.modified));
        for (original, entry, origin) in stale {
            self.memory.is_set_up &= is_version_control(original) || origin.is_some() && is_source(original);
            self.place(original, entry, if is_new { entry.stamp.modified.min(now()) } else { now() })?;
        }
        self.inventory.settle();
        self.is_damaged = false;
        self.save()
    }

    fn make_parents(&mut self) -> Result<(), SystemError> {
        for tree in self.snapshot.trees.clone() {
            let parent = self.path(tree.parent().unwrap_or(&tree));
            fs::create_dir_all(&parent).doing("create", &parent)?;
            for folder in parent.ancestors().take_while(|folder| folder.starts_with(&self.mirror)) {
                self.inventory.accept(folder);
            }
        }
        Ok(())
    }

    pub fn save(&self) -> Result<(), SystemError> {
        let path = self.home.join(STATE_FILE);
        let state = postcard::to_stdvec(&(&self.memory, self.inventory.saved())).map_err(std::io::Error::other);
        write_atomically(&path, &state.doing("write", &path)?)
    }

    /// Empties the copy and makes it anew.
    pub fn reset(&mut self) -> Result<(), SystemError> {
        remove(&self.mirror)?;
        self.inventory = Inventory::new(&self.mirror, Vec::new());
        self.memory.is_set_up = false;
        self.update(|_| false)
    }

    fn place(&mut self, original: &Path, entry: &Entry, modified: (i64, i64)) -> Result<(), SystemError> {
        let path = self.path(original);
        if entry.kind != Kind::Folder || !Stamp::at(&path).is_some_and(|stamp| stamp.is_folder()) {
            remove(&path)?;
        }
        let written = match &entry.kind {
            Kind::Folder => fs::create_dir_all(&path)
                .and_then(|()| fs::set_permissions(&path, PermissionsExt::from_mode(entry.stamp.mode | 0o700))),
            Kind::Link(target) => std::os::unix::fs::symlink(target, &path),
            Kind::Made(content) => fs::write(&path, content),
            Kind::Relocated => fs::read(original).and_then(|content| {
                fs::write(&path, foreign::relocate(original, &content, &self.snapshot.trees, &self.mirror))
            }),
            Kind::File => reflink_copy::reflink_or_copy(original, &path)
                .and_then(|_| File::open(&path)?.set_modified(time(modified))),
        };
        match written {
            Err(error) if snapshot::is_unavailable(&error) && File::open(original).is_err() => {}
            other => other.doing("copy", original)?,
        }
        self.has_drifted |=
            entry.kind == Kind::File && !is_version_control(original) && Stamp::at(original) != Some(entry.stamp);
        if let Some(item) = self.inventory.accept(&path) {
            item.origin = Some(Origin { stamp: entry.stamp, modified });
        }
        Ok(())
    }

    /// Notes on disk that these files are about to be edited, in case the run is killed.
    pub fn will_edit(&mut self, originals: impl IntoIterator<Item = PathBuf>) {
        self.memory.edited.extend(originals.into_iter().map(PathBuf::into_os_string));
    }

    /// Replaces a file of the project with one that is newer than anything built so far.
    pub fn write(&mut self, original: &Path, content: &[u8]) -> Result<(), SystemError> {
        let path = self.path(original);
        let mode = self.snapshot.entries.get(original).map_or(0o644, |entry| entry.stamp.mode);
        remove(&path)?;
        let mut file = File::options().write(true).create_new(true).mode(mode).open(&path).doing("write", &path)?;
        file.write_all(content).doing("write", &path)?;
        drop(file);
        self.touch(original)
    }

    pub fn touch(&mut self, original: &Path) -> Result<(), SystemError> {
        let path = self.path(original);
        let set = |when| File::open(&path).and_then(|file| file.set_modified(time(when))).doing("write", &path);
        let mut modified = now();
        set(modified)?;
        // A file system that keeps whole seconds needs a new second.
        if Stamp::at(&path).is_some_and(|stamp| stamp.modified.1 == 0) {
            std::thread::sleep(Duration::from_secs(1));
            modified = now();
            set(modified)?;
        }
        if let Some(origin) = self.inventory.accept(&path).and_then(|item| item.origin.as_mut()) {
            origin.modified = modified;
        }
        Ok(())
    }

    /// Keeps whatever `setup` or `build` has done to the copy.
    pub fn adopt(&mut self) {
        for path in self.inventory.changes() {
            self.inventory.accept(&path);
        }
    }

    /// Undoes whatever the tests have done to the copy. Returns the originals that were restored.
    pub fn repair(&mut self, after: After) -> Result<Vec<PathBuf>, SystemError> {
        let snapshot = self.snapshot.clone();
        let mut restored = Vec::new();
        self.repaired.clear();
        for path in self.inventory.changes() {
            let original = self.original(&path);
            self.repaired.push(original.clone());
            let known = self.inventory.items.get(&path).copied();
            let folder = path.parent().and_then(|folder| self.inventory.items.get(folder));
            let is_tests_own = known.as_ref().or(folder).is_some_and(|item| item.written_by_tests);
            let exists = Stamp::at(&path).is_some();
            match (known.and_then(|item| item.origin), snapshot.entries.get(&original)) {
                (Some(origin), Some(entry)) => {
                    // Its old time makes a build redo what it had made of it; a mutant must be outdone.
                    let was_edited = self.memory.edited.contains(original.as_os_str()) || origin.stamp != entry.stamp;
                    self.place(&original, entry, if was_edited { now() } else { origin.modified })?;
                    self.memory.is_set_up &= after != After::EarlierRun || was_edited && origin.stamp == entry.stamp;
                    restored.push(original);
                }
                (Some(_), None) => {}
                _ if snapshot.trees.iter().any(|tree| tree.starts_with(&original)) => {
                    if !Stamp::at(&path).is_some_and(|stamp| stamp.is_folder()) {
                        remove(&path)?;
                    }
                    fs::create_dir_all(&path).doing("create", &path)?;
                    self.inventory.accept(&path);
                }
                _ if known.is_none()
                    && !is_tests_own
                    && !(after != After::MutatedTests && foreign::is_build_output(&path)) =>
                {
                    // A folder that is gone may have become a link, so look at nothing below it.
                    if folder.is_some_and(|folder| folder.stamp.is_folder()) {
                        remove(&path)?;
                    }
                }
                _ => {
                    let is_harmless = after != After::MutatedTests
                        || is_tests_own && (exists || !known.is_some_and(|item| item.stamp.is_folder()));
                    self.is_damaged |= !is_harmless;
                    self.memory.is_set_up &= after != After::EarlierRun || exists;
                    if let Some(item) = self.inventory.accept(&path) {
                        item.written_by_tests = is_tests_own
                            || after == After::UnmutatedTests && (known.is_none() || !item.stamp.is_folder());
                    }
                }
            }
        }
        Ok(restored)
    }

    /// Commands that finish moving the build folders that were copied from the project.
    pub fn revivals(&self) -> Vec<CommandLine> {
        let relocated = self.snapshot.entries.iter().filter(|(_, entry)| entry.kind == Kind::Relocated);
        relocated.filter_map(|(original, _)| foreign::revival(&self.path(original))).collect()
    }

    /// Whether the build notices an edit to a header by itself.
    pub fn tracks_headers(&self) -> bool {
        self.inventory.items.iter().any(|(path, item)| item.origin.is_none() && foreign::tracks_headers(path))
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }
}

pub fn is_version_control(path: &Path) -> bool {
    path.components().any(|part| [".git", ".hg", ".svn", ".jj"].iter().any(|name| part.as_os_str() == *name))
}

fn now() -> (i64, i64) {
    let since = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (since.as_secs() as i64, since.subsec_nanos().into())
}

fn time((seconds, nanoseconds): (i64, i64)) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32)
}

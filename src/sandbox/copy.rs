//! One worker's copy of the project: making it, editing it, and undoing what tests do to it.
//!
//! A copy mirrors absolute paths: `/home/a/p` lies at `HOME/fs/home/a/p`. Whatever the project reaches by a
//! relative path or a link is then at the same place in the copy.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::backups::{Backups, Generation, Maker};
use super::files::{duplicate, is_folder, is_inside, make_folder, original, remove};
use super::inventory::{Inventory, Item, Origin, Saved};
use super::snapshot::{self, Entry, Kind, Stamp};
use super::{After, Blueprint, foreign};
use crate::source::{Doing, SystemError, below};

/// The time of a backdated file, in seconds and nanoseconds since 1970.
const LONG_AGO: (i64, i64) = (1_000_000_007, 0);

pub struct ProjectCopy {
    pub mirror: PathBuf,
    blueprint: Arc<Blueprint>,
    pub inventory: Inventory,
    /// The test command builds too, so what it builds is kept for the next time.
    tests_build: bool,
    /// A restored file is now newer than the edited ones, from which a build may have to generate it.
    pub outdates_edits: bool,
    /// The files that the last build with a mutant changed, each with the item that it was before.
    before_build: BTreeMap<PathBuf, Option<Item>>,
}

impl ProjectCopy {
    /// Makes the copy, or updates the one that held the `saved` items before an earlier run's first mutant.
    pub fn open(
        mirror: PathBuf,
        blueprint: Arc<Blueprint>,
        saved: Saved,
        backups: &Backups,
    ) -> Result<Self, SystemError> {
        let (is_new, inventory) = (saved.is_empty(), Inventory::new(&mirror, saved));
        let mut copy = Self {
            mirror,
            tests_build: blueprint.has_no_build,
            blueprint,
            inventory,
            before_build: BTreeMap::new(),
            outdates_edits: false,
        };
        let times = copy.drop_leftovers(backups)?;
        copy.make_parents()?;
        let blueprint = copy.blueprint.clone();
        let is_missing = |(path, _): &(&PathBuf, &Entry)| !copy.inventory.items.contains_key(&copy.path(path));
        let mut missing: Vec<_> = blueprint.snapshot.entries.iter().filter(is_missing).collect();
        // Oldest first, so that what was built in the project stays as fresh or as stale as it was.
        missing.sort_by_key(|(_, entry)| (entry.kind != Kind::Folder).then_some(entry.stamp.modified));
        for (path, entry) in missing {
            let usual = if is_new { entry.stamp.modified.min(now()) } else { now() };
            copy.place(path, entry, times.get(&copy.path(path)).copied().unwrap_or(usual))?;
        }
        copy.inventory.settle();
        let backed_up = copy.inventory.items.iter().filter(|(_, item)| item.backup.is_some());
        backups.retain(backed_up.map(|(path, _)| original(&copy.mirror, path)))?;
        Ok(copy)
    }

    pub fn path(&self, original: &Path) -> PathBuf {
        below(&self.mirror, original)
    }

    /// Changes to a newer blueprint, and copies these files anew from it. They are then newer than anything built so
    /// far.
    pub fn update(&mut self, blueprint: Arc<Blueprint>, files: &[PathBuf]) -> Result<(), SystemError> {
        self.blueprint = blueprint.clone();
        for file in files {
            let entry = blueprint.snapshot.entries.get(file).ok_or(std::io::ErrorKind::NotFound).doing("copy", file)?;
            self.require_inside(&self.path(file))?;
            self.place(file, entry, now())?;
            self.touch(file)?;
        }
        Ok(())
    }

    /// Removes all from a reused copy but the project's unchanged files, and what CMake or Cargo made of the unmutated
    /// code. What a Makefile built goes too, since it may not know all that its objects depend on.
    ///
    /// Returns the times that files of the project had before a command replaced them.
    fn drop_leftovers(&mut self, backups: &Backups) -> Result<BTreeMap<PathBuf, (i64, i64)>, SystemError> {
        let blueprint = self.blueprint.clone();
        let changes: BTreeSet<PathBuf> = self.inventory.changes().into_iter().collect();
        let items = self.inventory.items.clone();
        let stamp_now =
            |path: &Path| blueprint.snapshot.entries.get(&original(&self.mirror, path)).map(|entry| entry.stamp);
        let outdated: BTreeSet<&PathBuf> = items
            .iter()
            .filter(|(path, item)| item.origin.map(|origin| origin.stamp) != stamp_now(path))
            .map(|(path, _)| path)
            .collect();
        // CMake's cache would keep the old default of an option.
        let keeps_settings = !outdated.iter().any(|path| foreign::is_cmake_script(path));
        let is_build_folder =
            |folder: &Path| items.contains_key(&folder.join(foreign::CMAKE_CACHE)) && foreign::is_build_folder(folder);
        let mut kept: BTreeSet<&Path> = BTreeSet::new();
        for (path, item) in items.iter().filter(|(path, _)| !outdated.contains(path)) {
            let is_product = || {
                item.stamp.is_folder() && foreign::is_cargo_profile(path)
                    || foreign::is_cargo_bookkeeping(path)
                    || path.ancestors().take_while(|folder| *folder != self.mirror).any(is_build_folder)
            };
            let is_whole = !changes.contains(path) || item.backup == Some(Generation::Unmutated);
            let is_current = keeps_settings || !path.ends_with(foreign::CMAKE_CACHE);
            if is_whole && is_current && (item.maker.is_none() || is_product()) {
                kept.insert(path);
            }
        }
        let folders: BTreeSet<&Path> = kept.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        for path in items.keys().chain(&changes).collect::<BTreeSet<_>>() {
            if folders.contains(path.as_path()) {
                make_folder(path, items.get(path).map_or(0o755, |item| item.stamp.mode))?;
                if outdated.contains(path) {
                    self.inventory.items.remove(path);
                }
            } else if !kept.contains(path.as_path()) {
                if is_inside(&self.mirror, path) {
                    remove(path)?;
                }
                self.inventory.items.remove(path);
            } else if changes.contains(path) {
                self.restore_backup(path, Generation::Unmutated, backups)?;
            }
        }
        let replaced = items.iter().filter(|(path, item)| item.maker.is_some() && !outdated.contains(path));
        Ok(replaced.filter_map(|(path, item)| Some((path.clone(), item.origin?.modified))).collect())
    }

    /// Makes the folders above each tree.
    fn make_parents(&mut self) -> Result<(), SystemError> {
        let parents = self.blueprint.snapshot.trees.iter().filter_map(|tree| tree.parent().map(Path::to_owned));
        parents.collect::<Vec<_>>().iter().try_for_each(|parent| self.make_folders(parent))
    }

    /// Gives the copy this folder, and all above it.
    pub fn make_folders(&mut self, original: &Path) -> Result<(), SystemError> {
        let path = self.path(original);
        fs::create_dir_all(&path).doing("create", &path)?;
        for folder in path.ancestors().take_while(|folder| folder.starts_with(&self.mirror)) {
            self.inventory.accept(folder);
        }
        Ok(())
    }

    /// Makes room for a file. One that is a tree by itself stays, since a view has it mounted.
    fn clear(&self, original: &Path) -> Result<(), SystemError> {
        let path = self.path(original);
        if self.blueprint.tops.iter().any(|top| top == original)
            && path.symlink_metadata().is_ok_and(|file| file.is_file())
        {
            return fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).doing("write", &path);
        }
        remove(&path)
    }

    /// Puts one entry of the snapshot in the copy, and records it in the inventory.
    fn place(&mut self, original: &Path, entry: &Entry, modified: (i64, i64)) -> Result<(), SystemError> {
        let (path, blueprint) = (self.path(original), &self.blueprint);
        let content = blueprint.originals.path(original, entry);
        if entry.kind != Kind::Folder {
            self.clear(original)?;
        }
        let written = match &entry.kind {
            Kind::Folder => make_folder(&path, entry.stamp.mode).map_err(|error| error.cause),
            Kind::Link(target) => std::os::unix::fs::symlink(target, &path),
            Kind::Made(content) => fs::write(&path, content),
            Kind::Relocated => fs::read(&content).and_then(|content| {
                let mirror = if blueprint.starts_in_project { Path::new("/") } else { &self.mirror };
                fs::write(&path, foreign::relocate(original, &content, &blueprint.snapshot.trees, mirror))
            }),
            Kind::File => fs::copy(&content, &path).and_then(|_| File::open(&path)?.set_modified(time(modified))),
        };
        match written {
            Err(error) if snapshot::is_unavailable(&error) && File::open(&content).is_err() => {}
            other => other.doing("copy", original)?,
        }
        if let Some(item) = self.inventory.accept(&path) {
            item.origin = Some(Origin { stamp: entry.stamp, modified });
            item.maker = None;
            item.backup = None;
        }
        Ok(())
    }

    fn restore_backup(&mut self, path: &Path, generation: Generation, backups: &Backups) -> Result<(), SystemError> {
        remove(path)?;
        duplicate(&backups.path(generation, &original(&self.mirror, path)), path).doing("restore", path)?;
        self.inventory.accept(path);
        Ok(())
    }

    /// Replaces a file of the project with one that is newer than anything built so far.
    pub fn write(&mut self, original: &Path, content: &[u8]) -> Result<(), SystemError> {
        let path = self.path(original);
        let mode = self.blueprint.snapshot.entries.get(original).map_or(0o644, |entry| entry.stamp.mode);
        self.require_inside(&path)?;
        self.clear(original)?;
        fs::write(&path, content)
            .and_then(|()| fs::set_permissions(&path, PermissionsExt::from_mode(mode)))
            .doing("write", &path)?;
        self.touch(original)
    }

    /// A build may have put a link in place of a folder, and nothing is ever written through one.
    fn require_inside(&self, path: &Path) -> Result<(), SystemError> {
        if is_inside(&self.mirror, path) {
            return Ok(());
        }
        Err(std::io::Error::other("`setup` or `build` has removed a folder above it, or made it a link"))
            .doing("write", path)
    }

    /// Makes a file newer than anything built so far.
    pub fn touch(&mut self, original: &Path) -> Result<(), SystemError> {
        let path = self.path(original);
        if !is_inside(&self.mirror, &path) || !path.symlink_metadata().is_ok_and(|file| file.is_file()) {
            return Ok(());
        }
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

    /// Gives a file of the project another time, which it also gets back after a test has changed it.
    pub fn set_time(&mut self, original: &Path, modified: (i64, i64)) -> Result<(), SystemError> {
        let path = self.path(original);
        let is_ours = self.inventory.items.get(&path).is_some_and(|item| item.maker.is_none());
        if is_ours && is_inside(&self.mirror, &path) && path.symlink_metadata().is_ok_and(|file| file.is_file()) {
            File::open(&path).and_then(|file| file.set_modified(time(modified))).doing("write", &path)?;
            if let Some(origin) = self.inventory.accept(&path).and_then(|item| item.origin.as_mut()) {
                origin.modified = modified;
            }
        }
        Ok(())
    }

    pub fn backdate(&mut self, original: &Path) -> Result<(), SystemError> {
        let path = self.path(original);
        self.require_inside(&path)?;
        File::open(&path).and_then(|file| file.set_modified(time(LONG_AGO))).doing("write", &path)?;
        self.inventory.accept(&path);
        Ok(())
    }

    /// Keeps whatever a command has done to the copy.
    pub fn adopt(&mut self, maker: Maker, backups: &Backups) -> Result<(), SystemError> {
        for path in self.inventory.changes() {
            let before = self.inventory.items.get(&path).copied();
            let can_undo = match before {
                // What the unmutated build made is the build's to keep up to date.
                Some(item) => {
                    item.maker.is_none()
                        || item.maker == Some(Maker::Setup) && item.backup == Some(Generation::Unmutated)
                }
                None => !is_folder(&path),
            };
            let is_mutated = maker == Maker::Build && backups.generation == Generation::Latest;
            if is_mutated && can_undo && !foreign::is_build_product(&path, &self.mirror) {
                self.before_build.insert(path.clone(), before);
            }
            self.keep(&path, maker, backups)?;
        }
        Ok(())
    }

    /// Makes the present state of `path` the one that repairs go back to.
    fn keep(&mut self, path: &Path, maker: Maker, backups: &Backups) -> Result<(), SystemError> {
        if !is_inside(&self.mirror, path) {
            self.inventory.items.remove(path);
        } else if let Some(item) = self.inventory.accept(path) {
            let is_worth_it =
                maker != Maker::Tests || backups.generation == Generation::Unmutated || item.maker != Some(maker);
            let original = original(&self.mirror, path);
            item.maker = Some(maker);
            item.backup = if is_worth_it { backups.take(path, &original, maker, backups.generation)? } else { None };
        }
        Ok(())
    }

    /// Undoes whatever the tests have done to the copy. Returns what they had changed, by the paths of the
    /// originals, and whether all of it could be undone.
    pub fn repair(&mut self, after: After, backups: &mut Backups) -> Result<(Vec<PathBuf>, bool), SystemError> {
        let changes = self.inventory.changes();
        let is_built = |path: &&PathBuf| {
            is_inside(&self.mirror, path) && Stamp::at(path).is_some() && foreign::is_build_product(path, &self.mirror)
        };
        let mut built: Vec<&PathBuf> = changes.iter().filter(is_built).collect();
        self.tests_build |= after == After::UnmutatedTests && !built.is_empty();
        if !self.tests_build {
            built.clear();
        }
        let is_new = |folder: &&Path| !self.inventory.items.contains_key(*folder);
        let new_folders = built.iter().flat_map(|path| path.ancestors().skip(1).take_while(is_new));
        let kept: BTreeSet<&Path> = new_folders.chain(built.iter().map(|path| path.as_path())).collect();
        let mut is_whole = true;
        // A folder comes before what it holds, so a link in its place is gone before anything below is touched.
        for path in &changes {
            if kept.contains(path.as_path()) {
                self.keep(path, Maker::Tests, backups)?;
            } else {
                is_whole &= self.undo(path, backups)?;
                if !kept.is_empty() && foreign::is_compiled(path) {
                    self.outdate_objects(path)?;
                }
            }
        }
        Ok((changes.iter().map(|path| original(&self.mirror, path)).collect(), is_whole))
    }

    /// Undoes what the last build with a mutant did besides building, since it may have run the mutant.
    /// Returns the same as [`Self::repair`].
    pub fn undo_build(&mut self, backups: &mut Backups) -> Result<(Vec<PathBuf>, bool), SystemError> {
        let (mut changed, mut is_whole) = (Vec::new(), true);
        for (path, before) in std::mem::take(&mut self.before_build) {
            match before {
                Some(item) => self.inventory.items.insert(path.clone(), item),
                None => self.inventory.items.remove(&path),
            };
            is_whole &= self.undo(&path, backups)?;
            self.outdate_objects(&path)?;
            changed.push(original(&self.mirror, &path));
        }
        Ok((changed, is_whole))
    }

    /// Makes a restored file newer than all that was built from it while it held a mutant's output.
    fn outdate_objects(&mut self, path: &Path) -> Result<(), SystemError> {
        if self.inventory.items.get(path).is_some_and(|item| item.stamp.is_file_or_link()) {
            self.outdates_edits = true;
            self.touch(&original(&self.mirror, path))?;
        }
        Ok(())
    }

    /// Makes `path` what the inventory says it is. False if only a new copy can.
    fn undo(&mut self, path: &Path, backups: &mut Backups) -> Result<bool, SystemError> {
        let (blueprint, original) = (self.blueprint.clone(), original(&self.mirror, path));
        if !is_inside(&self.mirror, path) {
            return Ok(true);
        }
        let Some(item) = self.inventory.items.get(path).copied() else { return remove(path).map(|()| true) };
        match (item.maker, item.backup, item.origin.zip(blueprint.snapshot.entries.get(&original))) {
            (None, _, Some((origin, entry))) => self.place(&original, entry, origin.modified)?,
            (_, Some(generation), _) => self.restore_backup(path, generation, backups)?,
            _ if item.stamp.is_folder() => {
                make_folder(path, item.stamp.mode)?;
                self.inventory.accept(path);
                // Cargo's own folders are not looked into, so only a build can bring back what one held.
                return Ok(!item.is_opaque || item.maker == Some(Maker::Tests));
            }
            (maker, ..) => {
                remove(path)?;
                self.inventory.items.remove(path);
                if maker != Some(Maker::Tests) {
                    backups.wanted.insert(original.into());
                    return Ok(false);
                }
            }
        }
        // What a view had mounted here has gone with the old folder.
        let was_top = blueprint.has_view() && item.stamp.is_folder() && blueprint.tops.contains(&original);
        Ok(!was_top && blueprint.uncopied.binary_search(&original).is_err())
    }

    /// Whether the build notices an edit to a header by itself.
    pub fn tracks_headers(&self) -> bool {
        self.inventory.items.iter().any(|(path, item)| item.maker.is_some() && foreign::tracks_headers(path))
    }
}

fn now() -> (i64, i64) {
    let since = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (since.as_secs() as i64, since.subsec_nanos().into())
}

fn time((seconds, nanoseconds): (i64, i64)) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32)
}

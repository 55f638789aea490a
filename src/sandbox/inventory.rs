//! What a copy is known to hold, and how it differs from that now.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::Bound;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::foreign::is_cargo_output;
use super::snapshot::Stamp;
use super::watch::Watch;
use crate::source::{Doing, SystemError};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Item {
    pub stamp: Stamp,
    /// For one of the project's files; what the commands made has none.
    pub origin: Option<Origin>,
    /// The unmutated tests write here, so a change is no damage.
    pub written_by_tests: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Origin {
    /// The original when it was copied.
    pub stamp: Stamp,
    /// The modification time that the copy was given.
    pub modified: (i64, i64),
}

pub struct Inventory {
    top: PathBuf,
    /// By path in the copy.
    pub items: BTreeMap<PathBuf, Item>,
    watch: Watch,
    has_looked: bool,
}

impl Inventory {
    pub fn new(top: &Path, saved: Vec<(OsString, Item)>) -> Self {
        let items = saved.into_iter().map(|(path, item)| (path.into(), item)).collect();
        Self { top: top.to_owned(), items, watch: Watch::new(), has_looked: false }
    }

    pub fn saved(&self) -> Vec<(OsString, Item)> {
        self.items.iter().map(|(path, item)| (path.clone().into(), *item)).collect()
    }

    pub fn below(&self, top: &Path) -> impl Iterator<Item = &PathBuf> {
        let after = self.items.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        after.map(|(path, _)| path).take_while(move |path| path.starts_with(top))
    }

    pub fn forget(&mut self, top: &Path) {
        for path in self.below(top).cloned().collect::<Vec<_>>() {
            self.items.remove(&path);
        }
    }

    /// Takes `path` as it is now.
    pub fn accept(&mut self, path: &Path) -> Option<&mut Item> {
        let Some(stamp) = Stamp::at(path) else {
            self.items.remove(path);
            return None;
        };
        if stamp.is_folder() && !is_cargo_output(path) {
            self.watch.add(path);
        }
        let item = self.items.entry(path.to_owned()).or_insert(Item { stamp, origin: None, written_by_tests: false });
        item.stamp = stamp;
        Some(item)
    }

    /// Forgets that we ourselves touched paths, all of which have been accepted.
    pub fn settle(&mut self) {
        self.watch.touched();
    }

    /// The paths that were made, changed or removed, each folder before what it holds.
    pub fn changes(&mut self) -> Vec<PathBuf> {
        let touched = self.watch.touched().filter(|_| self.has_looked).unwrap_or_else(|| vec![self.top.clone()]);
        self.has_looked = true;
        let mut changed = BTreeSet::new();
        let mut last_top: Option<PathBuf> = None;
        for top in touched.into_iter().collect::<BTreeSet<_>>() {
            if last_top.as_ref().is_some_and(|last| top.starts_with(last)) || self.is_inside_opaque(&top) {
                continue;
            }
            let mut present = BTreeSet::new();
            let mut walk = WalkDir::new(&top).follow_root_links(false).into_iter();
            while let Some(found) = walk.next() {
                let Ok((Ok(metadata), path)) = found.map(|entry| (entry.metadata(), entry.into_path())) else {
                    continue;
                };
                if metadata.is_dir() && is_cargo_output(&path) {
                    walk.skip_current_dir();
                } else if metadata.is_dir() {
                    self.watch.add(&path);
                }
                if self.items.get(&path).is_none_or(|item| item.stamp != Stamp::of(&metadata)) {
                    changed.insert(path.clone());
                }
                present.insert(path);
            }
            changed.extend(self.below(&top).filter(|path| !present.contains(*path)).cloned());
            last_top = Some(top);
        }
        changed.into_iter().collect()
    }

    /// A folder can be watched before it shows itself to be cargo's.
    fn is_inside_opaque(&self, path: &Path) -> bool {
        path.ancestors()
            .skip(1)
            .take_while(|folder| {
                self.items.get(*folder).is_none_or(|item| item.origin.is_none()) && *folder != self.top
            })
            .any(is_cargo_output)
    }
}

/// Removes a file, a link, or a folder with all in it, read-only or not. No link is followed.
pub fn remove(path: &Path) -> Result<(), SystemError> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        return std::fs::remove_file(path).doing("remove", path);
    }
    if std::fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700)).doing("remove", &folder)?;
        let entries = std::fs::read_dir(&folder).doing("remove", &folder)?.flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    std::fs::remove_dir_all(path).doing("remove", path)
}

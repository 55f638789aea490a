//! What a copy is known to hold, and how it differs from that now.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::backups::{Generation, Maker};
use super::change_log::ChangeLog;
use super::foreign::is_cargo_profile;
use super::snapshot::Stamp;

/// An inventory as it is stored.
pub type Saved = Vec<(OsString, Item)>;

/// What is known of one file or folder in a copy.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Item {
    pub stamp: Stamp,
    /// Where it was copied from, if it is one of the project's files.
    pub origin: Option<Origin>,
    /// The command that made or changed it.
    pub maker: Option<Maker>,
    pub backup: Option<Generation>,
    /// A folder that cargo looks after, and whose content is not listed.
    pub is_opaque: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Origin {
    /// The original when it was copied.
    pub stamp: Stamp,
    /// The modification time that the copy was given.
    pub modified: (i64, i64),
}

/// The state to which a repair brings a tree back.
pub struct Inventory {
    top: PathBuf,
    /// By path in the copy.
    pub items: BTreeMap<PathBuf, Item>,
    change_log: ChangeLog,
    has_looked: bool,
    /// Changes that were only peeked at, and so must be found again.
    peeked: Vec<PathBuf>,
}

impl Inventory {
    pub fn new(top: &Path, saved: Saved) -> Self {
        let items = saved.into_iter().map(|(path, item)| (path.into(), item)).collect();
        Self { top: top.to_owned(), items, change_log: ChangeLog::new(), has_looked: false, peeked: Vec::new() }
    }

    pub fn saved(&self) -> Saved {
        self.items.iter().map(|(path, item)| (path.clone().into(), *item)).collect()
    }

    pub fn below(&self, top: &Path) -> impl Iterator<Item = &PathBuf> {
        let after = self.items.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        after.map(|(path, _)| path).take_while(move |path| path.starts_with(top))
    }

    /// Records the present state of `path`, so that it no longer counts as changed.
    pub fn accept(&mut self, path: &Path) -> Option<&mut Item> {
        let Some(stamp) = Stamp::at(path) else {
            self.items.remove(path);
            return None;
        };
        let is_opaque = stamp.is_folder() && is_cargo_profile(path);
        if stamp.is_folder() && !is_opaque {
            self.change_log.add(path);
        }
        let new = Item { stamp, origin: None, maker: None, backup: None, is_opaque };
        let item = self.items.entry(path.to_owned()).or_insert(new);
        item.stamp = stamp;
        item.is_opaque = is_opaque;
        Some(item)
    }

    /// Drops the file events so far. They were caused by `mutate` itself, and their paths have all been accepted.
    pub fn settle(&mut self) {
        self.change_log.touched();
    }

    /// The same as [`Self::changes`], for a caller that will neither accept nor undo them.
    pub fn peek(&mut self) -> Vec<PathBuf> {
        self.peeked = self.changes();
        self.peeked.clone()
    }

    /// The paths that were made, changed or removed, each folder before what it holds.
    pub fn changes(&mut self) -> Vec<PathBuf> {
        let touched = self.change_log.touched().filter(|_| self.has_looked).unwrap_or_else(|| vec![self.top.clone()]);
        self.has_looked = true;
        let mut changed = BTreeSet::new();
        let mut last_top: Option<PathBuf> = None;
        for top in touched.into_iter().chain(std::mem::take(&mut self.peeked)).collect::<BTreeSet<_>>() {
            if last_top.as_ref().is_some_and(|last| top.starts_with(last)) || self.is_inside_opaque(&top) {
                continue;
            }
            let mut present = BTreeSet::new();
            let mut walk = WalkDir::new(&top).follow_root_links(false).into_iter();
            while let Some(found) = walk.next() {
                let Ok((Ok(metadata), path)) = found.map(|entry| (entry.metadata(), entry.into_path())) else {
                    continue;
                };
                let is_opaque = metadata.is_dir() && is_cargo_profile(&path);
                if is_opaque {
                    walk.skip_current_dir();
                } else if metadata.is_dir() {
                    self.change_log.add(&path);
                }
                if self
                    .items
                    .get(&path)
                    .is_none_or(|item| (item.stamp, item.is_opaque) != (Stamp::of(&metadata), is_opaque))
                {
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
            .any(is_cargo_profile)
    }
}

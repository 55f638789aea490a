//! What commands change outside the copy, in the private layer of a view, and how a test's changes are undone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::backups::{Backups, Generation, Maker};
use super::checkpoint::{Change, Changes};
use super::files::{duplicate, is_folder, is_inside, make_folder, original, remove};
use super::inventory::Inventory;
use super::snapshot::Stamp;
use crate::process::os::View;
use crate::source::{SystemError, below};

/// Where more than this would have to be copied back, a new view is quicker.
const MOST_ENTRIES: usize = 2000;
const MOST_BYTES: u64 = 64 << 20;

pub struct Layer {
    pub view: View,
    /// The layer itself. It is only read: an overlay must be changed through the view.
    top: PathBuf,
    root: PathBuf,
    inventory: Inventory,
    /// Files that commands have put in the layer. Before Linux 6.5, inotify misses writes to them.
    files: BTreeSet<PathBuf>,
    /// The machine's files that the last build with a mutant changed.
    built_over: BTreeSet<PathBuf>,
    /// What the current repair has copied back.
    restored_entries: usize,
    restored_bytes: u64,
}

impl Layer {
    pub fn new(view: View) -> Self {
        let (top, root) = (view.layer(), view.root());
        let mut inventory = Inventory::new(&top, Vec::new());
        for path in inventory.changes() {
            inventory.accept(&path);
        }
        Self {
            view,
            top,
            root,
            inventory,
            files: BTreeSet::new(),
            built_over: BTreeSet::new(),
            restored_entries: 0,
            restored_bytes: 0,
        }
    }

    fn changes(&mut self) -> BTreeSet<PathBuf> {
        let noticed = self.inventory.changes();
        self.with_missed_writes(noticed)
    }

    /// What a repair would undo. `None` if it could not be made again afterwards.
    pub fn peek(&mut self) -> Option<Changes> {
        let noticed = self.inventory.peek();
        let change = |own: PathBuf| {
            let path = below(&self.root, &original(&self.top, &own));
            // The layer marks a removed file with a device, which the view does not show.
            let change = Change { stamp: Stamp::at(&path).and(Stamp::at(&own)), top: self.root.clone(), path };
            let hides_files = is_opaque(&own) && original(&self.top, &own).exists();
            (!hides_files).then_some((own, change))
        };
        self.with_missed_writes(noticed).into_iter().map(change).collect()
    }

    fn with_missed_writes(&self, noticed: Vec<PathBuf>) -> BTreeSet<PathBuf> {
        let mut changes: BTreeSet<PathBuf> = noticed.into_iter().collect();
        let has_changed = |path: &&PathBuf| Stamp::at(path) != self.inventory.items.get(*path).map(|item| item.stamp);
        changes.extend(self.files.iter().filter(has_changed).cloned());
        changes
    }

    fn accept(&mut self, path: &Path) {
        if self.inventory.accept(path).is_some_and(|item| item.stamp.is_file_or_link()) {
            self.files.insert(path.to_owned());
        } else {
            self.files.remove(path);
        }
    }

    /// Keeps what a command has changed, so that later ones see it.
    pub fn adopt(&mut self, maker: Maker, backups: &Backups) -> Result<(), SystemError> {
        for path in self.changes() {
            let is_mutated = maker == Maker::Build && backups.generation == Generation::Latest;
            if is_mutated
                && self.inventory.items.get(&path).is_none_or(|item| item.maker.is_none())
                && Stamp::at(&original(&self.top, &path)).is_some()
            {
                self.built_over.insert(path.clone());
            }
            self.accept(&path);
            let backup = backups.take(&path, &self.backup_name(&path), maker, Generation::Latest)?;
            if let Some(item) = self.inventory.items.get_mut(&path) {
                item.maker = Some(maker);
                item.backup = backup;
            }
        }
        Ok(())
    }

    pub fn holds_build(&self) -> bool {
        self.inventory.items.values().any(|item| item.maker == Some(Maker::Build))
    }

    /// Undoes all other changes. Returns the paths that had changed, or `None` if only a new view will do.
    pub fn repair(&mut self, backups: &mut Backups) -> Option<Vec<PathBuf>> {
        let changes = self.changes();
        self.restore_all(changes, backups)
    }

    /// Brings back the machine's files that the last build with a mutant changed or removed.
    pub fn undo_build(&mut self, backups: &mut Backups) -> Option<Vec<PathBuf>> {
        let changes = std::mem::take(&mut self.built_over);
        for path in &changes {
            self.inventory.items.remove(path);
        }
        self.restore_all(changes, backups)
    }

    fn restore_all(&mut self, changes: BTreeSet<PathBuf>, backups: &mut Backups) -> Option<Vec<PathBuf>> {
        self.restored_entries = 0;
        self.restored_bytes = 0;
        for path in &changes {
            let place = original(&self.top, path);
            if is_inside(&self.root, &below(&self.root, &place)) {
                self.restore(&place, backups)?;
            }
        }
        if !changes.is_empty() {
            for path in self.changes().iter().chain(&changes) {
                self.accept(path);
            }
        }
        Some(changes.iter().map(|path| original(&self.top, path)).collect())
    }

    /// Makes the view show at `place` what `setup` or `build` left there, or else what the machine has.
    fn restore(&mut self, place: &Path, backups: &mut Backups) -> Option<()> {
        let (own, shown) = (below(&self.top, place), below(&self.root, place));
        let known = self.inventory.items.get(&own).copied();
        let (wanted, source) = match known.filter(|item| item.maker.is_some()) {
            Some(made) => {
                (Some(made.stamp), made.backup.map(|generation| backups.path(generation, &self.backup_name(&own))))
            }
            None => (Stamp::at(place), Some(place.to_owned())),
        };
        self.restored_entries += 1;
        self.restored_bytes += wanted.map_or(0, |stamp| stamp.size);
        if wanted.is_some() && (self.restored_entries > MOST_ENTRIES || self.restored_bytes > MOST_BYTES) {
            return None;
        }
        match wanted {
            Some(stamp) if stamp.is_folder() => {
                // A folder that the view began with may have had a mount on it, which went with it.
                if known.is_some_and(|item| item.maker.is_none()) && (!is_folder(&own) || is_opaque(&own)) {
                    return None;
                }
                let has_lost_content = !is_folder(&shown) || known.is_none() && is_opaque(&own);
                if has_lost_content || Stamp::at(&shown) != wanted {
                    make_folder(&shown, stamp.mode).ok()?;
                }
                if has_lost_content {
                    for entry in place.read_dir().into_iter().flatten().flatten() {
                        self.restore(&entry.path(), backups)?;
                    }
                }
                Some(())
            }
            Some(stamp) if stamp.is_file_or_link() => {
                let Some(source) = source else {
                    backups.wanted.insert(self.backup_name(&own).into());
                    return None;
                };
                remove(&shown).ok()?;
                duplicate(&source, &shown).ok()
            }
            _ => remove(&shown).ok(),
        }
    }

    /// The name under which a file of the layer is backed up. It is relative, so no file of the copy has it.
    fn backup_name(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.top).unwrap_or(path).to_owned()
    }
}

/// An overlay marks a folder so if it was removed and made again, to hide what the machine has in it.
fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut value).is_ok() && value == *b"y"
}

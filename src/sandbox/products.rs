//! Gives one worker's copy all that another has built. Commands see both at the same path, so nothing needs changing.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::backups::Maker;
use super::copy::ProjectCopy;
use super::files::{duplicate, is_inside, make_folder, original, remove};
use super::foreign;
use super::snapshot::Stamp;
use crate::source::{Doing, SystemError};

impl ProjectCopy {
    /// The paths that a build has made or changed, as those of the originals. A folder comes before what it holds.
    fn products(&self) -> BTreeSet<PathBuf> {
        let mut products = BTreeSet::new();
        for (path, item) in self.inventory.items.iter().filter(|(_, item)| item.maker == Some(Maker::Build)) {
            let depth = if item.is_opaque { usize::MAX } else { 0 };
            let entries = WalkDir::new(path).follow_root_links(false).max_depth(depth).into_iter().flatten();
            products.extend(entries.map(|entry| original(&self.mirror, entry.path())));
        }
        products
    }

    /// Neither copy may hold an edit. The caller adopts the changes as a build's.
    pub fn take_products(&mut self, model: &Self) -> Result<(), SystemError> {
        let products = model.products();
        // Anything else may have been built from a mutant, and would now be newer than its sources.
        for extra in self.products().difference(&products).filter(|path| Stamp::at(&model.path(path)).is_none()) {
            if is_inside(&self.mirror, &self.path(extra)) {
                remove(&self.path(extra))?;
            }
        }
        for product in &products {
            let (from, to) = (model.path(product), self.path(product));
            if is_inside(&self.mirror, &to) {
                copy_product(&from, &to, &model.mirror)?;
            }
        }
        // The build goes by the times of the sources.
        for (path, item) in model.inventory.items.iter().filter(|(_, item)| item.maker.is_none()) {
            let path = original(&model.mirror, path);
            if self.inventory.items.get(&self.path(&path)).is_some_and(|own| own.stamp.modified != item.stamp.modified)
            {
                self.set_time(&path, item.stamp.modified)?;
            }
        }
        Ok(())
    }
}

fn copy_product(from: &Path, to: &Path, top: &Path) -> Result<(), SystemError> {
    let Some(stamp) = Stamp::at(from) else { return Ok(()) };
    let is_same = |own: Stamp| (own.mode, own.size, own.modified) == (stamp.mode, stamp.size, stamp.modified);
    if stamp.is_folder() {
        return make_folder(to, stamp.mode);
    }
    if !stamp.is_file_or_link() || Stamp::at(to).is_some_and(is_same) {
        return Ok(());
    }
    remove(to)?;
    if foreign::is_never_rewritten(from, top) { fs::hard_link(from, to) } else { duplicate(from, to) }
        .doing("copy", from)
}

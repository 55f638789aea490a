//! The project's files as they were when the run began. Copies are made and repaired from these, so the
//! user may go on editing.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::files::remove;
use super::snapshot::{Entry, Kind, Snapshot, Stamp, is_unavailable};
use crate::source::{Doing, SystemError};

#[derive(Clone)]
pub struct Originals {
    folder: PathBuf,
}

impl Originals {
    /// Brings `folder` up to date. A file there is named after the state of its original.
    pub fn keep(folder: PathBuf, snapshot: &Snapshot) -> Result<Self, SystemError> {
        fs::create_dir_all(&folder).doing("create", &folder)?;
        let originals = Self { folder };
        let files: Vec<_> = snapshot.entries.iter().filter(|(_, entry)| has_content(entry)).collect();
        let wanted: HashSet<PathBuf> = files.par_iter().map(|(path, entry)| originals.path(path, entry)).collect();
        for present in originals.folder.read_dir().doing("read", &originals.folder)?.flatten() {
            if !wanted.contains(&present.path()) {
                remove(&present.path())?;
            }
        }
        files.par_iter().try_for_each(|(path, entry)| {
            let kept = originals.path(path, entry);
            // A file that a crash or a full disk cut short has another size.
            if Stamp::at(&kept).is_some_and(|stamp| stamp.size == entry.stamp.size) {
                return Ok(());
            }
            remove(&kept)?;
            match fs::copy(path, &kept) {
                Err(error) if is_unavailable(&error) && fs::File::open(path).is_err() => Ok(()),
                outcome => outcome.map(drop).doing("copy", path),
            }
        })?;
        Ok(originals)
    }

    /// Where the content of a file of the project is.
    pub fn path(&self, original: &Path, entry: &Entry) -> PathBuf {
        self.folder.join(&blake3::hash(format!("{original:?}{:?}", entry.stamp).as_bytes()).to_hex()[..32])
    }
}

fn has_content(entry: &Entry) -> bool {
    matches!(entry.kind, Kind::File | Kind::Relocated)
}

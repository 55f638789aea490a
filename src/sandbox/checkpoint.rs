//! The files that a trunk has written so far, kept so that what each of its forks does to them can be undone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::{duplicate, is_inside, make_folder, remove};
use super::snapshot::Stamp;
use crate::source::{Doing, SystemError};

/// Where more than this would have to be copied back after each fork, starting afresh is quicker.
const MOST_ENTRIES: usize = 2000;
const MOST_BYTES: u64 = 64 << 20;
/// File times advance in steps of up to this, so a write within one step of the last could go unnoticed.
const CLOCK_STEP: Duration = Duration::from_millis(10);

/// A path that differs from what a repair would make it.
#[derive(PartialEq)]
pub struct Change {
    /// It is `None` for a path that was removed.
    pub stamp: Option<Stamp>,
    /// The folder through which it must be written, and its path there.
    pub top: PathBuf,
    pub path: PathBuf,
}

/// Changes by the path at which they can be read. A folder comes before what it holds.
pub type Changes = BTreeMap<PathBuf, Change>;

pub struct Checkpoint {
    folder: PathBuf,
    pub changes: Changes,
}

impl Checkpoint {
    /// Copies the changed files to `folder`. `None` if there are too many, or one is a socket or the like.
    pub fn save(folder: PathBuf, changes: Changes) -> Result<Option<Self>, SystemError> {
        let stamps = || changes.values().filter_map(|change| change.stamp);
        let is_ordinary = stamps().all(|stamp| stamp.is_folder() || stamp.is_file_or_link());
        if !is_ordinary || changes.len() > MOST_ENTRIES || stamps().map(|stamp| stamp.size).sum::<u64>() > MOST_BYTES {
            return Ok(None);
        }
        if stamps().any(|stamp| stamp.is_file_or_link()) {
            remove(&folder)?;
            make_folder(&folder, 0o700)?;
            std::thread::sleep(CLOCK_STEP);
        }
        for (number, (source, change)) in changes.iter().enumerate() {
            let is_file = change.stamp.is_some_and(|stamp| stamp.is_file_or_link());
            if is_file && duplicate(source, &folder.join(number.to_string())).is_err() {
                return Ok(None);
            }
        }
        Ok(Some(Self { folder, changes }))
    }

    /// Makes the changes again, after a repair has undone them.
    pub fn apply(&self) -> Result<(), SystemError> {
        for (number, Change { stamp, top, path }) in self.changes.values().enumerate() {
            match stamp {
                _ if !is_inside(top, path) => {}
                None => remove(path)?,
                Some(stamp) if stamp.is_folder() => make_folder(path, stamp.mode)?,
                Some(_) => {
                    remove(path)?;
                    duplicate(&self.folder.join(number.to_string()), path).doing("restore", path)?;
                }
            }
        }
        Ok(())
    }
}

/// The entry for a path that is read where it is written.
pub fn change(top: &Path, path: PathBuf) -> (PathBuf, Change) {
    (path.clone(), Change { stamp: Stamp::at(&path), top: top.to_owned(), path })
}

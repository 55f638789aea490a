//! Spare copies of what `setup` and `build` made, from which a test's damage is undone.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{duplicate, remove};
use super::snapshot::Stamp;
use crate::source::{Doing, SystemError};

/// Outputs of a build get a backup only up to this size, since more would cost more than it saves.
const LARGEST_BUILT: u64 = 1 << 20;
/// Outputs of `setup` may be larger. It runs only once, and what it makes, such as a database, is what tests tend to
/// change.
const LARGEST_SET_UP: u64 = 256 << 20;

/// Which command made a file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Maker {
    Setup,
    Build,
    /// A test command that also builds.
    Tests,
}

/// Which state of a file a backup holds. Each generation has a folder of its own.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Generation {
    /// The file as it was before any mutant. The next run starts from these.
    Unmutated,
    /// The file as the last build left it.
    Latest,
}

pub struct Backups {
    folder: PathBuf,
    /// The generation to which new backups belong.
    pub generation: Generation,
    /// Files that tests have changed when there was no backup. They get one however large they are.
    pub wanted: BTreeSet<OsString>,
}

impl Backups {
    pub fn open(folder: PathBuf, wanted: BTreeSet<OsString>) -> Result<Self, SystemError> {
        let backups = Self { folder, generation: Generation::Unmutated, wanted };
        remove(&backups.generation_folder(Generation::Latest))?;
        for folder in
            [Generation::Unmutated, Generation::Latest].map(|generation| backups.generation_folder(generation))
        {
            std::fs::create_dir_all(&folder).doing("create", &folder)?;
        }
        Ok(backups)
    }

    fn generation_folder(&self, generation: Generation) -> PathBuf {
        self.folder.join(if generation == Generation::Unmutated { "unmutated" } else { "latest" })
    }

    pub fn path(&self, generation: Generation, original: &Path) -> PathBuf {
        self.generation_folder(generation).join(&blake3::hash(original.as_os_str().as_encoded_bytes()).to_hex()[..32])
    }

    /// Backs up the file at `path`, which commands know as `original`, if that is worth it.
    pub fn take(
        &self,
        path: &Path,
        original: &Path,
        maker: Maker,
        generation: Generation,
    ) -> Result<Option<Generation>, SystemError> {
        let largest = match maker {
            _ if self.wanted.contains(original.as_os_str()) || super::foreign::is_build_log(original) => u64::MAX,
            Maker::Setup => LARGEST_SET_UP,
            Maker::Build | Maker::Tests => LARGEST_BUILT,
        };
        if !Stamp::at(path).is_some_and(|stamp| stamp.is_file_or_link() && stamp.size <= largest) {
            return Ok(None);
        }
        let backup = self.path(generation, original);
        remove(&backup)?;
        match duplicate(path, &backup) {
            Err(error) if super::snapshot::is_unavailable(&error) => Ok(None),
            outcome => outcome.map(|()| Some(generation)).doing("back up", original),
        }
    }

    /// Removes the backups of all other files.
    pub fn retain(&self, originals: impl Iterator<Item = PathBuf>) -> Result<(), SystemError> {
        let kept: BTreeSet<PathBuf> = originals.map(|original| self.path(Generation::Unmutated, &original)).collect();
        let folder = self.generation_folder(Generation::Unmutated);
        let present = folder.read_dir().doing("read", &folder)?.flatten().map(|entry| entry.path());
        present.filter(|path| !kept.contains(path)).try_for_each(|path| remove(&path))
    }
}

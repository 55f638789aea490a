//! A worker's temporary folder, which holds its `TMPDIR` and the files through which it steers the tests.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::files::{is_folder, make_folder, remove};
use crate::source::{Doing, SystemError};

const PREFIX: &str = "mutate-";
const RANDOM_LETTERS: usize = 10;
/// A file in the worker's home names the folder, so that it can be removed after a run that was killed.
const RECORD: &str = "scratch";
/// An empty folder whose absence shows that a mutant has cleared all temporary files.
const SENTINEL: &str = "intact";

pub struct Scratch {
    pub path: PathBuf,
}

impl Scratch {
    /// It is not in the cache folder: sockets need a short path, and R one without spaces.
    pub fn new(home: &Path) -> Result<Self, SystemError> {
        let temp = std::env::temp_dir();
        // The record comes first, so that no folder is ever without one.
        let make = |path: &Path| {
            fs::write(home.join(RECORD), path.as_os_str().as_encoded_bytes())?;
            fs::DirBuilder::new().mode(0o700).create(path)
        };
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).rand_bytes(RANDOM_LETTERS).disable_cleanup(true);
        let made = temp.canonicalize().and_then(|temp| builder.make_in(temp, make));
        let scratch = Self { path: made.doing("create a folder in", &temp)?.path().to_owned() };
        scratch.renew()?;
        Ok(scratch)
    }

    /// Makes the folder count as intact again. The caller must make its own files in it anew.
    pub fn renew(&self) -> Result<(), SystemError> {
        self.empty(SENTINEL).map(drop)
    }

    /// Makes `name` an empty folder. A link that a test has put in its place, or on the way to it, is removed.
    pub fn empty(&self, name: &str) -> Result<PathBuf, SystemError> {
        let mut folder = self.path.clone();
        make_folder(&folder, 0o700)?;
        for part in name.split('/') {
            folder.push(part);
            make_folder(&folder, 0o755)?;
        }
        folder.read_dir().doing("read", &folder)?.flatten().try_for_each(|entry| remove(&entry.path()))?;
        Ok(folder)
    }

    pub fn is_intact(&self) -> bool {
        is_folder(&self.path.join(SENTINEL))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove(&self.path);
    }
}

/// Removes the folders of the workers that last used the homes in a project's part of the cache.
pub fn remove_left_behind(cache: &Path) -> Result<(), SystemError> {
    for home in cache.read_dir().doing("read", cache)?.flatten() {
        let path = PathBuf::from(fs::read_to_string(home.path().join(RECORD)).unwrap_or_default());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A record that was cut short could name another folder.
        if name.starts_with(PREFIX) && name.len() == PREFIX.len() + RANDOM_LETTERS {
            remove(&path)?;
        }
    }
    Ok(())
}

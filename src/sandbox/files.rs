//! Removing and copying in folders that mutants have been in, without ever following a link.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::source::{Doing, SystemError};

/// The reverse of [`crate::source::below`].
pub fn original(mirror: &Path, path: &Path) -> PathBuf {
    Path::new("/").join(path.strip_prefix(mirror).unwrap_or(path))
}

/// Whether `path` is a real folder, and not a link to one.
pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Whether only real folders lie between `top` and `path`, so that `path` cannot be somewhere else.
pub fn is_inside(top: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).take_while(|folder| folder.starts_with(top)).all(is_folder)
}

/// Makes `path` a real folder that its owner may use, whatever it is now.
pub fn make_folder(path: &Path, mode: u32) -> Result<(), SystemError> {
    if !is_folder(path) {
        remove(path)?;
        fs::create_dir_all(path).doing("create", path)?;
    }
    let wanted = mode & 0o7777 | 0o700;
    if path.metadata().doing("read", path)?.permissions().mode() & 0o7777 != wanted {
        fs::set_permissions(path, PermissionsExt::from_mode(wanted)).doing("write", path)?;
    }
    Ok(())
}

/// Copies a link, or a file with its mode and its time. Nothing may be at `to`.
pub fn duplicate(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    if metadata.is_symlink() {
        return symlink(from.read_link()?, to);
    }
    if !metadata.is_file() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    fs::copy(from, to)?;
    File::open(to)?.set_modified(metadata.modified()?)
}

/// Removes a file, a link, or a folder with all in it, read-only or not.
pub fn remove(path: &Path) -> Result<(), SystemError> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        return fs::remove_file(path).doing("remove", path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o700)).doing("remove", &folder)?;
        let entries = fs::read_dir(&folder).doing("remove", &folder)?.flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    fs::remove_dir_all(path).doing("remove", path)
}

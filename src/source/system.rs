//! Errors of the operating system, each with the action that failed, and helpers for paths and files.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct SystemError {
    pub action: String,
    pub cause: io::Error,
}

/// Names the action and the file in an I/O error.
pub trait Doing<T> {
    fn doing(self, action: &str, path: &Path) -> Result<T, SystemError>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: &str, path: &Path) -> Result<T, SystemError> {
        self.map_err(|cause| SystemError { action: format!("{action} {}", path.display()), cause: cause.into() })
    }
}

/// The place of an absolute path in a tree that mirrors the machine.
pub fn below(mirror: &Path, original: &Path) -> PathBuf {
    mirror.join(original.strip_prefix("/").unwrap_or(original))
}

/// Replaces a file in one step, so that a crash leaves the old content or the new.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<(), SystemError> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder).doing("create", folder)?;
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)
        .doing("write", path)?;
    file.write_all(content).doing("write", path)?;
    file.persist(path).doing("write", path)?;
    Ok(())
}

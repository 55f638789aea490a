//! What macOS cannot do with files.

use std::convert::Infallible;
use std::io;
use std::path::Path;

use crate::process::os::{FileEvent, Interest};

/// A program is signed by its linker, and is killed if it has been changed since.
pub const CAN_PATCH_PROGRAMS: bool = false;

/// FSEvents reports changes only some time later, and neither it nor kqueue reports that a file was opened. So there is
/// never a queue, and the callers compare the times of files instead.
pub struct FileEvents(Infallible);

impl FileEvents {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn watch(&self, _: &Path, _: Interest) -> io::Result<i32> {
        match self.0 {}
    }

    pub fn take(&self) -> Vec<FileEvent> {
        match self.0 {}
    }
}

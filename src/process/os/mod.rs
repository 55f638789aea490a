//! All that differs between Linux and macOS. Both have the same items, and no other module names a system.
//!
//! Copying a file needs nothing here: `std::fs::copy` shares the blocks where it can, by `clonefile` on macOS and by
//! `copy_file_range` on Linux.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;

use std::ffi::OsString;
use std::path::PathBuf;

use rustix::process::Pid;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;
pub use system::confine::{
    ACCESS_RULES, Monitor, OBSERVES_CONNECTIONS, View, can_overlay, command, enter, keep_view, machine, scopes_signals,
    spawn,
};
pub use system::files::{CAN_PATCH_PROGRAMS, FileEvents};
pub use system::processes::{
    Exit, adopt_orphans, all_processes, children, offset, open_files, own_program, physical_memory, resident_bytes,
    shared_mappings, stalled, status, worked, written_bytes,
};

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("mutate runs on Linux and macOS. On Windows, use WSL.");

pub struct ProcessStatus {
    pub parent: Option<Pid>,
    /// When it started, in the system's own unit. This tells it from a later process with the same id.
    pub started: u64,
    /// It has not ended yet.
    pub is_running: bool,
    pub threads: u64,
}

/// One descriptor of a process.
pub struct OpenFile {
    pub descriptor: i32,
    /// The path of a file or a device. For a pipe, a socket or the like, it is a name that is no absolute path.
    pub target: PathBuf,
    pub is_regular: bool,
    pub is_writable: bool,
}

/// What [`FileEvents`] is to report of a file, or of the files in a folder.
#[derive(Clone, Copy)]
pub enum Interest {
    Changes,
    Opens,
    /// Both reading and changing.
    Uses,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FileAction {
    Opened,
    Read,
    Created,
    Written,
    ClosedAfterWriting,
    /// It was removed or renamed, or its mode or time was changed.
    Altered,
    /// The watch has ended, since its file is gone.
    Unwatched,
    /// Some events were lost.
    Overflow,
}

pub struct FileEvent {
    pub watch: i32,
    /// The file in a watched folder. It is `None` for the watched path itself.
    pub name: Option<OsString>,
    pub action: FileAction,
}

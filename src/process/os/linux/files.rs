//! What is done to files, as inotify reports it.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::process::os::{FileAction, FileEvent, Interest};

/// A program still runs after a path in it has been replaced.
pub const CAN_PATCH_PROGRAMS: bool = true;

const ACTIONS: [(ReadFlags, FileAction); 8] = [
    (ReadFlags::QUEUE_OVERFLOW, FileAction::Overflow),
    (ReadFlags::IGNORED, FileAction::Unwatched),
    (ReadFlags::OPEN, FileAction::Opened),
    (ReadFlags::ACCESS, FileAction::Read),
    (ReadFlags::CLOSE_NOWRITE, FileAction::Read),
    (ReadFlags::CREATE, FileAction::Created),
    (ReadFlags::MODIFY, FileAction::Written),
    (ReadFlags::CLOSE_WRITE, FileAction::ClosedAfterWriting),
];

/// A queue in which each event stands by the time that its system call returns.
pub struct FileEvents(OwnedFd);

impl FileEvents {
    /// Returns `None` if the system has no such queue to give.
    pub fn new() -> Option<Self> {
        inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Self)
    }

    /// Returns the number that the events of this path will have.
    pub fn watch(&self, path: &Path, interest: Interest) -> io::Result<i32> {
        let reading = WatchFlags::OPEN | WatchFlags::ACCESS | WatchFlags::CLOSE_NOWRITE;
        let flags = match interest {
            Interest::Changes => (WatchFlags::ALL_EVENTS - reading) | WatchFlags::DONT_FOLLOW,
            // Equal events in a row are merged into one, so each close is asked for too.
            Interest::Opens => WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE,
            Interest::Uses => WatchFlags::ALL_EVENTS - WatchFlags::OPEN,
        };
        Ok(inotify::add_watch(&self.0, path, flags)?)
    }

    /// The events since the last call.
    pub fn take(&self) -> Vec<FileEvent> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut reader, mut events) = (inotify::Reader::new(&self.0, &mut buffer), Vec::new());
        while let Ok(event) = reader.next() {
            let known = ACTIONS.iter().find(|(flag, _)| event.events().contains(*flag));
            events.push(FileEvent {
                watch: event.wd(),
                name: event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).to_owned()),
                action: known.map_or(FileAction::Altered, |(_, action)| *action),
            });
        }
        events
    }
}

//! Tells whether tests keep state in the folders that the user has made `writable`, which no worker restores.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use walkdir::WalkDir;

/// With more files than this, the tests are taken to keep state there.
const MOST_ENTRIES: usize = 5000;

pub struct OutsideFiles {
    /// It is `None` if they cannot all be watched.
    events: Option<OwnedFd>,
    seen: Cell<ReadFlags>,
}

impl OutsideFiles {
    pub fn watch(writable: &[PathBuf]) -> Self {
        let entries: Vec<_> = writable.iter().flat_map(WalkDir::new).flatten().take(MOST_ENTRIES).collect();
        let wanted = WatchFlags::ALL_EVENTS - WatchFlags::OPEN;
        let watches_all = |events: &OwnedFd| {
            let mut watched = entries.iter().filter(|entry| entry.depth() == 0 || entry.file_type().is_dir());
            entries.len() < MOST_ENTRIES && watched.all(|entry| inotify::add_watch(events, entry.path(), wanted).is_ok())
        };
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().filter(watches_all);
        let is_unknown = events.is_none() && !writable.is_empty();
        Self { events, seen: Cell::new(if is_unknown { ReadFlags::QUEUE_OVERFLOW } else { ReadFlags::empty() }) }
    }

    /// Files that are only read cannot change a later test. Nor can those that are only written, such as a log.
    pub fn hold_state(&self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        if let Some(events) = &self.events {
            let mut reader = inotify::Reader::new(events, &mut buffer);
            while let Ok(event) = reader.next() {
                // What happens in a new folder is not seen.
                let is_new_folder = event.events().contains(ReadFlags::CREATE | ReadFlags::ISDIR);
                self.seen.update(|seen| seen | if is_new_folder { ReadFlags::QUEUE_OVERFLOW } else { event.events() });
            }
        }
        let seen = self.seen.get();
        let reading = ReadFlags::ACCESS | ReadFlags::CLOSE_NOWRITE | ReadFlags::ISDIR;
        let writing = ReadFlags::MODIFY | ReadFlags::CREATE | ReadFlags::CLOSE_WRITE;
        // A file that is made and left empty is a marker, which tests can look for without opening it.
        let is_log = writing.contains(seen) && seen.contains(ReadFlags::MODIFY);
        !reading.contains(seen) && !is_log
    }
}

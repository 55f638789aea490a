//! Tells whether tests keep state in the folders that the user has made `writable`, which no worker restores.

use std::collections::HashMap;
use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use walkdir::{DirEntry, WalkDir};

use super::Blueprint;

/// With more files than this, the tests are taken to keep state there.
const MOST_ENTRIES: usize = 5000;

pub struct OutsideFiles {
    events: Option<OwnedFd>,
    /// They could not all be watched.
    is_unknown: bool,
    /// What has been done to each file, by the watch of its folder and its name. The folder itself has no name.
    uses: HashMap<(i32, Option<CString>), ReadFlags>,
}

impl OutsideFiles {
    pub fn watch(blueprint: &Blueprint) -> Self {
        let is_ours = |entry: &DirEntry| blueprint.folder.parent() == Some(entry.path());
        let walks = blueprint
            .writable
            .iter()
            .flat_map(|top| WalkDir::new(top).into_iter().filter_entry(|entry| !is_ours(entry)));
        let entries: Vec<DirEntry> = walks.flatten().take(MOST_ENTRIES).collect();
        let wanted = WatchFlags::ALL_EVENTS - WatchFlags::OPEN;
        let watches_all = |events: &OwnedFd| {
            let mut watched = entries.iter().filter(|entry| entry.depth() == 0 || entry.file_type().is_dir());
            entries.len() < MOST_ENTRIES
                && watched.all(|entry| inotify::add_watch(events, entry.path(), wanted).is_ok())
        };
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().filter(watches_all);
        Self { is_unknown: events.is_none() && !entries.is_empty(), events, uses: HashMap::new() }
    }

    /// A file that is only read cannot change a later test. Nor can one that is only written, such as a log.
    pub fn hold_state(&mut self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        if let Some(events) = &self.events {
            let mut reader = inotify::Reader::new(events, &mut buffer);
            while let Ok(event) = reader.next() {
                let file = (event.wd(), event.file_name().map(ToOwned::to_owned));
                *self.uses.entry(file).or_insert(ReadFlags::empty()) |= event.events();
            }
        }
        let reading = ReadFlags::ACCESS | ReadFlags::CLOSE_NOWRITE | ReadFlags::ISDIR;
        let writing = ReadFlags::MODIFY | ReadFlags::CREATE | ReadFlags::CLOSE_WRITE;
        let holds_state = |((folder, _), &used): (&(i32, _), &ReadFlags)| {
            // Tests can find a file without opening it: in a listing, or as a marker that is made and left empty.
            let is_listed = used.contains(ReadFlags::CREATE) && self.uses.contains_key(&(*folder, None));
            let is_log = writing.contains(used) && used.contains(ReadFlags::MODIFY) && !is_listed;
            !reading.contains(used) && !is_log
        };
        self.is_unknown || self.uses.iter().any(holds_state)
    }
}

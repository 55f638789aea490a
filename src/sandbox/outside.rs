//! Tells whether tests keep state in the folders that the user has made `writable`, which no worker restores.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;

use walkdir::{DirEntry, WalkDir};

use super::Blueprint;
use crate::process::os::{FileAction, FileEvents, Interest};

/// With more files than this, the tests are taken to keep state there.
const MOST_ENTRIES: usize = 5000;

pub struct OutsideFiles {
    events: Option<FileEvents>,
    /// The folders could not all be watched, so the tests are taken to keep state in them.
    is_unknown: bool,
    /// What has been done to each file, by the watch of its folder and its name. The folder itself has no name.
    uses: HashMap<(i32, Option<OsString>), HashSet<FileAction>>,
}

impl OutsideFiles {
    pub fn watch(blueprint: &Blueprint) -> Self {
        let is_ours = |entry: &DirEntry| blueprint.folder.parent() == Some(entry.path());
        let walks = blueprint
            .writable
            .iter()
            .flat_map(|top| WalkDir::new(top).into_iter().filter_entry(|entry| !is_ours(entry)));
        let entries: Vec<DirEntry> = walks.flatten().take(MOST_ENTRIES).collect();
        let watches_all = |events: &FileEvents| {
            let mut watched = entries.iter().filter(|entry| entry.depth() == 0 || entry.file_type().is_dir());
            entries.len() < MOST_ENTRIES && watched.all(|entry| events.watch(entry.path(), Interest::Uses).is_ok())
        };
        let events = FileEvents::new().filter(watches_all);
        Self { is_unknown: events.is_none() && !entries.is_empty(), events, uses: HashMap::new() }
    }

    /// Whether the tests have used a file in a way that could change a later test. A file that is only read cannot, and
    /// nor can one that is only written, such as a log.
    pub fn hold_state(&mut self) -> bool {
        use FileAction::{ClosedAfterWriting, Created, Read, Written};
        for event in self.events.iter().flat_map(FileEvents::take) {
            self.uses.entry((event.watch, event.name)).or_default().insert(event.action);
        }
        let holds_state = |((folder, _), used): (&(i32, _), &HashSet<FileAction>)| {
            let is_only = |actions: &[FileAction]| used.iter().all(|action| actions.contains(action));
            // Tests can find a file without opening it: in a listing, or as a marker that is made and left empty.
            let is_listed = used.contains(&Created) && self.uses.contains_key(&(*folder, None));
            let is_log = is_only(&[Created, Written, ClosedAfterWriting]) && used.contains(&Written) && !is_listed;
            !is_only(&[Read]) && !is_log
        };
        self.is_unknown || self.uses.iter().any(holds_state)
    }
}

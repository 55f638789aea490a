//! Counts how often some files are opened. That finds the sources that tests read as data, and the code that a build compiles.

use std::collections::HashMap;
use std::fs::{File, FileTimes};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::process::os::{FileAction, FileEvents, Interest};

/// The count of a file that may have been opened any number of times.
const UNKNOWN: usize = usize::MAX;

pub enum OpenCounter {
    /// The system reports each opening. `files` has the position of each file, by its watch.
    Events { events: FileEvents, files: HashMap<i32, usize>, count: usize },
    /// A file's access time tells only whether it was read. It is `None` if its file system keeps no such time.
    AccessTimes(Vec<Option<PathBuf>>),
}

impl OpenCounter {
    /// If the system has no events, this sets the files' access times, which also moves their change times.
    pub fn new(paths: &[PathBuf]) -> Self {
        let Some(events) = FileEvents::new() else {
            let marked = |path: &PathBuf| mark_unread(path).is_ok_and(|is_marked| is_marked).then(|| path.clone());
            return Self::AccessTimes(paths.iter().map(marked).collect());
        };
        let watch = |(file, path): (usize, &PathBuf)| Some((events.watch(path, Interest::Opens).ok()?, file));
        Self::Events { files: paths.iter().enumerate().filter_map(watch).collect(), events, count: paths.len() }
    }

    /// How often each file was opened. Where that is not known, it is `usize::MAX`.
    pub fn finish(self) -> Vec<usize> {
        match self {
            Self::AccessTimes(paths) => {
                paths.iter().map(|path| if path.as_deref().is_some_and(is_unread) { 0 } else { UNKNOWN }).collect()
            }
            Self::Events { events, files, count } => {
                let mut counts = vec![UNKNOWN; count];
                for &file in files.values() {
                    counts[file] = 0;
                }
                for event in events.take() {
                    match (event.action, files.get(&event.watch)) {
                        (FileAction::Overflow, _) => counts.fill(UNKNOWN),
                        (FileAction::Opened, Some(&file)) => counts[file] = counts[file].saturating_add(1),
                        _ => {}
                    }
                }
                counts
            }
        }
    }
}

/// File systems record a read only while the access time is older than the modification time.
fn long_ago() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1)
}

fn is_unread(path: &Path) -> bool {
    path.metadata().and_then(|file| file.accessed()).is_ok_and(|time| time == long_ago())
}

/// Returns false if a trial shows that reading the file would not move its access time.
fn mark_unread(path: &Path) -> io::Result<bool> {
    let (mut file, times) = (File::open(path)?, FileTimes::new().set_accessed(long_ago()));
    file.set_times(times)?;
    file.read_exact(&mut [0])?;
    let records_reads = !is_unread(path);
    file.set_times(times)?;
    Ok(records_reads)
}

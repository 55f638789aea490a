//! Counts how often some files of a copy are opened, to find the sources that tests read as data.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

pub struct OpenCounter {
    events: Option<OwnedFd>,
    /// The position of each file, by its watch.
    files: HashMap<i32, usize>,
    count: usize,
}

impl OpenCounter {
    pub fn new(paths: &[PathBuf]) -> Self {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        // Equal events in a row are merged into one, so each close is asked for too.
        let flags = WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
        let watch = |(file, path)| Some((inotify::add_watch(events.as_ref()?, path, flags).ok()?, file));
        Self { files: paths.iter().enumerate().filter_map(watch).collect(), events, count: paths.len() }
    }

    /// How often each file was opened since the last call. Where that is not known, it is `usize::MAX`.
    pub fn take(&mut self) -> Vec<usize> {
        let mut counts = vec![usize::MAX; self.count];
        let Some(events) = &self.events else { return counts };
        self.files.values().for_each(|&file| counts[file] = 0);
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(events, &mut buffer);
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                counts.fill(usize::MAX);
            } else if let Some(&file) = self.files.get(&event.wd()) {
                counts[file] = counts[file].saturating_add(event.events().contains(ReadFlags::OPEN).into());
            }
        }
        counts
    }
}

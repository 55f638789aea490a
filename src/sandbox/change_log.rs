//! Tells which paths of a copy were touched, from the system's file events, so that a repair need not read the whole
//! copy.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::process::os::{FileAction, FileEvents, Interest};

pub struct ChangeLog {
    /// It is `None` if the system has no events to give, or has refused to watch more folders.
    events: Option<FileEvents>,
    folders: HashMap<i32, PathBuf>,
}

impl ChangeLog {
    pub fn new() -> Self {
        Self { events: FileEvents::new(), folders: HashMap::new() }
    }

    pub fn add(&mut self, folder: &Path) {
        let Some(events) = &self.events else { return };
        match events.watch(folder, Interest::Changes) {
            Ok(watch) => {
                self.folders.insert(watch, folder.to_owned());
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(_) => self.events = None,
        }
    }

    /// The paths touched since the last call, or `None` if any might have been.
    pub fn touched(&mut self) -> Option<Vec<PathBuf>> {
        let (mut paths, mut is_complete) = (Vec::new(), true);
        for event in self.events.as_ref()?.take() {
            is_complete &= event.action != FileAction::Overflow;
            let Some(folder) = self.folders.get(&event.watch) else { continue };
            paths.push(event.name.map_or(folder.clone(), |name| folder.join(name)));
            if event.action == FileAction::Unwatched {
                self.folders.remove(&event.watch);
            }
        }
        is_complete.then_some(paths)
    }
}

//! Which paths of a copy were touched, at a cost that follows the changes and not the copy's size.

use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub use linux::Watch;

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::{Path, PathBuf};

    pub struct Watch {
        /// `None` once the system has refused to watch more.
        events: Option<OwnedFd>,
        folders: HashMap<i32, PathBuf>,
    }

    impl Watch {
        pub fn new() -> Self {
            Self { events: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(), folders: HashMap::new() }
        }

        pub fn add(&mut self, folder: &Path) {
            let Some(events) = &self.events else { return };
            let changes = WatchFlags::CREATE
                | WatchFlags::DELETE
                | WatchFlags::MOVE
                | WatchFlags::ATTRIB
                | WatchFlags::CLOSE_WRITE
                | WatchFlags::MODIFY;
            match inotify::add_watch(
                events,
                folder,
                changes | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF | WatchFlags::DONT_FOLLOW,
            ) {
                Ok(id) => drop(self.folders.insert(id, folder.to_owned())),
                Err(Errno::NOENT) => {}
                Err(_) => self.events = None,
            }
        }

        /// The paths touched since the last call, or `None` if any might have been.
        pub fn touched(&mut self) -> Option<Vec<PathBuf>> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut reader = inotify::Reader::new(self.events.as_ref()?, &mut buffer);
            let (mut paths, mut complete) = (Vec::new(), true);
            while let Ok(event) = reader.next() {
                complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                let Some(folder) = self.folders.get(&event.wd()) else { continue };
                paths.push(
                    event.file_name().map_or(folder.clone(), |name| folder.join(OsStr::from_bytes(name.to_bytes()))),
                );
                if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                }
            }
            complete.then_some(paths)
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub struct Watch;

#[cfg(not(target_os = "linux"))]
impl Watch {
    pub fn new() -> Self {
        Self
    }

    pub fn add(&mut self, _: &Path) {}

    pub fn touched(&mut self) -> Option<Vec<PathBuf>> {
        None
    }
}

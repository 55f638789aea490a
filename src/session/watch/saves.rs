//! A thread that reads the watched files again whenever the system reports a change among them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use notify::{EventKindMask, PathOp, RecommendedWatcher, Watcher};
use tokio::sync::watch;

use super::files::{FileStates, WatchedFiles};
use crate::source::SystemError;

/// An editor saves in several steps, so the files are read only after this long with no event.
const QUIET_TIME: Duration = Duration::from_millis(40);
/// A program that writes all the time puts that off at most so often.
const MOST_WAITS: usize = 25;

pub struct Saves {
    /// It changes only when the content of a watched file does.
    trees: watch::Receiver<Arc<FileStates>>,
    reader: Arc<Mutex<Reader>>,
}

struct Reader {
    scope: WatchedFiles,
    watcher: RecommendedWatcher,
    /// The files as they were last read, whether their content had changed or not.
    last: Arc<FileStates>,
    trees: watch::Sender<Arc<FileStates>>,
}

fn cannot_watch(cause: notify::Error) -> SystemError {
    SystemError { action: "watch the project's files".into(), cause: std::io::Error::other(cause) }
}

impl Saves {
    pub fn start(scope: WatchedFiles) -> Result<Self, SystemError> {
        let (sender, events) = mpsc::channel();
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(sender, config).map_err(cannot_watch)?;
        let (sender, trees) = watch::channel(Arc::default());
        let mut reader = Reader { scope, watcher, last: Arc::default(), trees: sender };
        reader.read()?;
        let reader = Arc::new(Mutex::new(reader));
        let shared = Arc::downgrade(&reader);
        std::thread::spawn(move || {
            while let (Ok(event), Some(reader)) = (events.recv(), shared.upgrade()) {
                let paths = event.map(|event| event.paths).unwrap_or_default();
                let is_irrelevant = |path: &PathBuf| reader.lock().expect("no panic").scope.is_irrelevant(path);
                if paths.is_empty() || !paths.iter().all(is_irrelevant) {
                    wait_until_quiet(&events);
                    let outcome = reader.lock().expect("no panic").read();
                    tracing::debug!(?paths, ?outcome, "the watched files were read");
                }
            }
        });
        Ok(Self { trees, reader })
    }

    /// Takes the scope of settings that have been read again.
    pub fn set_watched(&self, scope: WatchedFiles) -> Result<(), SystemError> {
        let mut reader = self.reader.lock().expect("no panic");
        reader.scope = scope;
        reader.read()
    }

    pub fn latest(&self) -> Arc<FileStates> {
        self.trees.borrow().clone()
    }

    /// Waits for a tree that is wanted. It may be the latest.
    pub async fn until(&self, mut is_wanted: impl FnMut(&Arc<FileStates>) -> bool) -> Arc<FileStates> {
        self.trees.clone().wait_for(|tree| is_wanted(tree)).await.expect("the reader holds the sender").clone()
    }
}

fn wait_until_quiet<T>(events: &mpsc::Receiver<T>) {
    for _ in 0..MOST_WAITS {
        std::thread::sleep(QUIET_TIME);
        if events.try_iter().count() == 0 {
            return;
        }
    }
}

impl Reader {
    fn read(&mut self) -> Result<(), SystemError> {
        let (mut files, folders) = self.scope.list();
        // A folder that was removed and made again has lost its watch, though its name is known.
        let watched =
            BTreeSet::from_iter(self.watcher.watched_paths().map_err(cannot_watch)?.into_iter().map(|one| one.path));
        let new = Vec::from_iter(
            folders.difference(&watched).filter(|folder| folder.is_dir()).map(PathOp::watch_non_recursive),
        );
        let mut outcome = Ok(());
        if !new.is_empty() {
            outcome = self.watcher.update_paths(new).map_err(|error| cannot_watch(error.source));
            // A file may have come to a new folder before its watch did.
            files = self.scope.list().0;
        }
        self.last = Arc::new(FileStates::read(files, &self.scope, &self.last));
        if !self.last.saved_since(&self.trees.borrow()).is_empty() {
            self.trees.send_replace(self.last.clone());
        }
        outcome
    }
}

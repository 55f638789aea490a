//! The folder that holds the copies of all projects, and the limit on its size.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use walkdir::WalkDir;

use super::files::remove;
use super::scratch::remove_left_behind;
use crate::source::{Diagnostic, Doing, SystemError};

const LIMIT_VARIABLE: &str = "MUTATE_CACHE_LIMIT";
const USUAL_LIMIT: ByteSize = ByteSize::gib(4);
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// The length of the hash that names a project's folder.
const NAME_LENGTH: usize = 12;

pub struct Cache {
    pub folder: PathBuf,
}

/// One project's folder in the cache.
pub struct Stored {
    pub folder: PathBuf,
    pub project: Option<PathBuf>,
    pub bytes: u64,
    pub unused: Duration,
}

/// Keeps other runs, and all pruning, away from a project's folder.
pub struct Claim {
    pub folder: PathBuf,
    _lock: File,
}

pub fn limit() -> Result<ByteSize, Diagnostic> {
    let Ok(text) = std::env::var(LIMIT_VARIABLE) else { return Ok(USUAL_LIMIT) };
    text.parse().map_err(|_| {
        Diagnostic::new(format!("{LIMIT_VARIABLE} is `{text}`, which is not a size")).help("write one such as 10GiB")
    })
}

/// Locks a folder itself, which cannot be removed by accident as a lock file in it can.
pub fn lock_folder(folder: &Path, on_wait: impl Fn()) -> Result<File, SystemError> {
    let file = File::open(folder).doing("lock", folder)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            on_wait();
            file.lock().doing("lock", folder)?;
        }
        Err(TryLockError::Error(error)) => return Err(error).doing("lock", folder),
    }
    Ok(file)
}

impl Cache {
    pub fn open() -> Result<Self, SystemError> {
        let missing = || std::io::Error::other("neither XDG_CACHE_HOME nor HOME is set");
        // On macOS, `dirs` passes over the variable.
        let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = chosen
            .or_else(dirs::cache_dir)
            .ok_or_else(missing)
            .doing("find a cache folder for", Path::new("mutate"))?;
        let folder = folder.join("mutate");
        Ok(Self { folder: fs::create_dir_all(&folder).and_then(|()| folder.canonicalize()).doing("create", &folder)? })
    }

    pub fn folder_of(&self, project: &Path) -> PathBuf {
        self.folder.join(&blake3::hash(project.as_os_str().as_encoded_bytes()).to_hex()[..NAME_LENGTH])
    }

    pub fn claim(&self, project: &Path) -> Result<Claim, SystemError> {
        let folder = self.folder_of(project);
        loop {
            fs::create_dir_all(&folder).doing("create", &folder)?;
            let lock = lock_folder(&folder, || {})?;
            // Another run may have pruned the folder while this one waited for it.
            if folder.metadata().is_ok_and(|now| lock.metadata().is_ok_and(|locked| locked.ino() == now.ino())) {
                remove_left_behind(&folder)?;
                remove(&folder.join("size"))?;
                fs::write(folder.join("project"), project.as_os_str().as_encoded_bytes()).doing("write", &folder)?;
                return Ok(Claim { folder, _lock: lock });
            }
        }
    }

    /// The most recently used come first.
    pub fn list(&self) -> Result<Vec<Stored>, SystemError> {
        let entries = self.folder.read_dir().doing("read", &self.folder)?.flatten();
        let is_ours = |entry: &fs::DirEntry| {
            let name = entry.file_name();
            let is_hash = name.len() == NAME_LENGTH && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit);
            is_hash && entry.file_type().is_ok_and(|kind| kind.is_dir())
        };
        let mut all: Vec<Stored> = entries.filter(is_ours).map(|entry| Stored::read(entry.path())).collect();
        all.sort_by_key(|stored| stored.unused);
        Ok(all)
    }

    /// Removes the copies of projects that are gone or long unused, and then the oldest until the rest fit.
    pub fn prune(&self, limit: ByteSize) -> Result<(), SystemError> {
        let mut total = 0;
        for stored in self.list()? {
            let is_gone = stored.project.as_ref().is_some_and(|project| !project.is_dir());
            let is_unwanted = is_gone || stored.unused > LONGEST_UNUSED || total + stored.bytes > limit.as_u64();
            if !(is_unwanted && stored.remove()?) {
                total += stored.bytes;
            }
        }
        Ok(())
    }
}

impl Claim {
    /// Returns the folder's size, and records it so that pruning need not measure it again.
    pub fn release(self) -> Result<ByteSize, SystemError> {
        let bytes = size(&self.folder);
        fs::write(self.folder.join("size"), bytes.to_string()).doing("write", &self.folder)?;
        Ok(ByteSize(bytes))
    }
}

impl Stored {
    fn read(folder: PathBuf) -> Self {
        let text = |name: &str| fs::read_to_string(folder.join(name)).ok().filter(|text| !text.is_empty());
        let used = folder.join("project").metadata().or_else(|_| folder.metadata()).and_then(|file| file.modified());
        Self {
            project: text("project").map(PathBuf::from),
            bytes: text("size").and_then(|bytes| bytes.parse().ok()).unwrap_or_else(|| size(&folder)),
            unused: used.ok().and_then(|used| SystemTime::now().duration_since(used).ok()).unwrap_or_default(),
            folder,
        }
    }

    /// Removes the folder. Returns false, and leaves it, if a run is using it.
    pub fn remove(&self) -> Result<bool, SystemError> {
        let Ok(lock) = File::open(&self.folder) else { return Ok(true) };
        if lock.try_lock().is_err() {
            return Ok(false);
        }
        remove_left_behind(&self.folder)?;
        remove(&self.folder).map(|()| true)
    }
}

/// The room that a folder takes on disk. A file with several names counts once.
fn size(folder: &Path) -> u64 {
    let mut seen = std::collections::HashSet::new();
    let files = WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.filter(|file| file.nlink() == 1 || seen.insert(file.ino())).map(|file| file.blocks() * 512).sum()
}

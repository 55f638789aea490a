//! The project as it is when a run begins: every file that a copy must hold.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use path_clean::PathClean;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::foreign;
use crate::source::{Doing, SystemError};

/// Links into these folders name the system, not the project, and stay as they are.
const SYSTEM: [&str; 19] = [
    "/Applications",
    "/Library",
    "/System",
    "/bin",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/nix",
    "/opt/homebrew",
    "/private/etc",
    "/proc",
    "/run",
    "/sbin",
    "/sys",
    "/usr/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/share",
];

/// Enough of a file's metadata to see any change. The change time cannot be set back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub mode: u32,
    pub size: u64,
    pub modified: (i64, i64),
    pub changed: (i64, i64),
    pub inode: (u64, u64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        if metadata.is_dir() {
            return Self { mode: metadata.mode(), ..Self::default() };
        }
        Self {
            mode: metadata.mode(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            inode: (metadata.dev(), metadata.ino()),
        }
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(|metadata| Self::of(&metadata))
    }

    pub fn is_folder(&self) -> bool {
        rustix::fs::FileType::from_raw_mode(self.mode as _).is_dir()
    }

    pub fn is_file_or_link(&self) -> bool {
        let kind = rustix::fs::FileType::from_raw_mode(self.mode as _);
        kind.is_file() || kind.is_symlink()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Folder,
    File,
    /// A file that names the project's folders by their absolute paths.
    Relocated,
    /// A file that only the copies have.
    Made(Vec<u8>),
    /// A symbolic link, with the target that it has in a copy.
    Link(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub stamp: Stamp,
}

#[derive(Clone)]
pub struct Snapshot {
    pub began: SystemTime,
    /// The folders and files that are copied: the root first, then what it links to or depends on.
    pub trees: Vec<PathBuf>,
    /// By absolute path.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// What commands must find, though it is not listed.
    pub skipped: Vec<PathBuf>,
    /// Other tools' output, which a copy goes without.
    pub omitted: Vec<PathBuf>,
}

impl Snapshot {
    /// All paths must be canonical.
    pub fn take(
        trees: &[PathBuf],
        left_out: &[PathBuf],
        is_skipped: &dyn Fn(&Path) -> bool,
    ) -> Result<Self, SystemError> {
        let (entries, skipped, omitted) = Default::default();
        let mut snapshot = Self { began: SystemTime::now(), trees: Vec::new(), entries, skipped, omitted };
        let mut waiting: Vec<PathBuf> = trees.iter().rev().cloned().collect();
        while let Some(tree) = waiting.pop() {
            if !snapshot.entries.contains_key(&tree) {
                snapshot.trees.push(tree.clone());
                snapshot.add_tree(&tree, left_out, is_skipped, &mut waiting)?;
            }
        }
        Ok(snapshot)
    }

    fn add_tree(
        &mut self,
        tree: &Path,
        left_out: &[PathBuf],
        is_skipped: &dyn Fn(&Path) -> bool,
        linked: &mut Vec<PathBuf>,
    ) -> Result<(), SystemError> {
        let mut filter = foreign::Filter::default();
        let (mut skipped, mut omitted) = (Vec::new(), Vec::new());
        let wanted = |entry: &walkdir::DirEntry| {
            let path = entry.path();
            if left_out.iter().any(|left_out| left_out == path) {
                return false;
            }
            if !entry.path_is_symlink() && is_skipped(path) {
                skipped.push(path.to_owned());
                return false;
            }
            let is_wanted = filter.wants(entry);
            if !is_wanted && !super::is_version_control(path) {
                omitted.push(path.to_owned());
            }
            is_wanted
        };
        for found in WalkDir::new(tree).into_iter().filter_entry(wanted) {
            let (metadata, path) = match found.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok(found) => found,
                // What is gone by now, or closed to the user, is so for the tests too.
                Err(error) if error.io_error().is_some_and(is_unavailable) => continue,
                Err(error) => return Err(error).doing("read", tree),
            };
            let stamp = Stamp::of(&metadata);
            let kind = if metadata.is_dir() {
                let made = foreign::made_files(&path).map(|(path, kind)| (path, Entry { kind, stamp }));
                self.entries.extend(made);
                Kind::Folder
            } else if metadata.is_symlink() {
                Kind::Link(self.link_target(&path, linked)?)
            } else if !metadata.is_file() {
                continue;
            } else if foreign::names_project_paths(&path) {
                Kind::Relocated
            } else {
                Kind::File
            };
            self.entries.insert(path, Entry { kind, stamp });
        }
        self.skipped.append(&mut skipped);
        self.omitted.append(&mut omitted);
        Ok(())
    }

    /// The target that a link gets in a copy. It is relative unless it names the system, and since a copy mirrors
    /// absolute paths, it can never lead out. A target that must be copied too is added to `linked`.
    fn link_target(&self, link: &Path, linked: &mut Vec<PathBuf>) -> Result<PathBuf, SystemError> {
        let written = link.read_link().doing("read", link)?;
        let folder = link.parent().unwrap_or(link);
        let spelled = folder.join(&written).clean();
        let target = link.canonicalize().unwrap_or_else(|_| spelled.clone());
        let is_ours = |path: &Path| self.trees.iter().any(|tree| path.starts_with(tree));
        let is_program = target.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
            && target.parent().is_some_and(|folder| folder.ends_with("bin"))
            && foreign::is_binary(&target);
        if !is_ours(&target) {
            if is_program || SYSTEM.iter().any(|folder| target.starts_with(folder)) {
                return Ok(target);
            }
            if target.exists() && !self.trees[0].starts_with(&target) {
                linked.push(target.clone());
            }
        }
        let kept = if is_ours(&spelled) && spelled.symlink_metadata().is_ok() { &spelled } else { &target };
        let relative = pathdiff::diff_paths(kept, folder).unwrap_or_default();
        Ok(if relative.as_os_str().is_empty() { ".".into() } else { relative })
    }
}

pub(super) fn is_unavailable(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
}

//! Gives one worker the programs that another has built, so that it need not build them too.
//!
//! The two have folders whose paths are equally long, so one path can replace the other in a binary.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memchr::memmem;
use walkdir::WalkDir;

use super::foreign::is_binary;
use super::remove;
use crate::source::{Doing, SystemError};

/// Fewer bytes than this would be found in any large file by chance.
const PIECE: usize = 6;

/// Pairs of one worker's folder and the other's, their copies first.
pub struct Relocation(Vec<(String, String)>);

impl Relocation {
    pub fn new(folders: &[(PathBuf, PathBuf)]) -> Option<Self> {
        let pair = |(from, to): &(PathBuf, PathBuf)| {
            Some((from.to_str()?.to_owned(), to.to_str()?.to_owned())).filter(|(from, to)| from.len() == to.len())
        };
        folders.iter().map(pair).collect::<Option<_>>().map(Self)
    }

    pub fn text(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }

    /// Copies the binaries that were made since then. False if one still names the first worker's copy.
    pub fn binaries(&self, since: SystemTime) -> Result<bool, SystemError> {
        for found in self.0.iter().flat_map(|(from, _)| WalkDir::new(from)).flatten() {
            let Ok(metadata) = found.metadata() else { continue };
            if !metadata.is_file() || metadata.modified().is_ok_and(|time| time < since) {
                continue;
            }
            // Tests run programs and shared libraries. A later build makes its own objects.
            let is_loaded = metadata.mode() & 0o100 != 0 || found.file_name().to_string_lossy().contains(".so");
            if !is_loaded || !is_binary(found.path()) {
                continue;
            }
            let mut bytes = fs::read(found.path()).doing("read", found.path())?;
            let Some(path) = found.path().to_str().filter(|_| self.patch(&mut bytes)) else { return Ok(false) };
            let path = PathBuf::from(self.text(path));
            if path.ancestors().skip(1).any(Path::is_symlink) {
                return Ok(false);
            }
            remove(&path)?;
            fs::create_dir_all(path.parent().unwrap_or(&path))
                .and_then(|()| fs::write(&path, bytes))
                .and_then(|()| fs::set_permissions(&path, metadata.permissions()))
                .doing("write", &path)?;
        }
        Ok(true)
    }

    /// Replaces the first worker's paths in a binary. Returns false if a piece with that worker's number is left, as
    /// when an optimiser has cut the string up.
    fn patch(&self, bytes: &mut [u8]) -> bool {
        for (from, to) in &self.0 {
            for start in memmem::find_iter(bytes, from).collect::<Vec<_>>() {
                bytes[start..start + to.len()].copy_from_slice(to.as_bytes());
            }
        }
        let [from, to] = [&self.0[0].0, &self.0[0].1].map(|home| format!("{home}/").into_bytes());
        let last_difference = from.iter().zip(&to).rposition(|(one, other)| one != other).unwrap_or(0);
        let pieces = [&from[last_difference.saturating_sub(PIECE - 1)..=last_difference], &from[last_difference..]];
        pieces.iter().all(|piece| memmem::find(bytes, piece).is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_in_pieces_cannot_be_moved() {
        let relocation = Relocation::new(&[("/c/copy001/fs".into(), "/c/copy002/fs".into())]).unwrap();
        let mut whole = *b"\0/c/copy001/fs/a\0";
        assert!(relocation.patch(&mut whole));
        assert_eq!(&whole, b"\0/c/copy002/fs/a\0");
        assert!(!relocation.patch(&mut b"/c/co\x48\xb8py001/fs/a".to_vec()));
        assert!(!relocation.patch(&mut b"/c/copy00\x48\xb81/fs/a".to_vec()));
        assert!(Relocation::new(&[("/c/copy999".into(), "/c/copy1000".into())]).is_none());
    }
}

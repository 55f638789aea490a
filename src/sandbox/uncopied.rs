//! Large parts of a project that a view shows through its overlay, so that they need no copy.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::snapshot::{Entry, Kind, Stamp};
use crate::language::has_extension;

/// A number of files and their bytes.
#[derive(Clone, Copy, Default)]
struct Weight(u64, u64);

impl Weight {
    fn exceeds(self, limit: Self) -> bool {
        self.0 > limit.0 || self.1 > limit.1
    }
}

/// A project up to this size is copied whole.
const COPIED: Weight = Weight(5000, 128 << 20);
/// Parts above the first size are left out first. If that is not enough, smaller ones without code follow.
const PARTS: [Weight; 3] = [Weight(2000, 32 << 20), Weight(200, 4 << 20), Weight(20, 1 << 20)];

/// The folders and files to leave out. None of them is or holds one of `needed`.
pub fn choose(entries: &BTreeMap<PathBuf, Entry>, needed: &[PathBuf], is_code: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let needed: std::collections::HashSet<&Path> = needed.iter().flat_map(|path| path.ancestors()).collect();
    let mut chosen: Vec<PathBuf> = Vec::new();
    let mut rest: Vec<(&PathBuf, &Entry)> = entries.iter().collect();
    for (round, part) in PARTS.into_iter().enumerate() {
        if !Weight(rest.len() as u64, rest.iter().map(|(_, entry)| entry.stamp.size).sum()).exceeds(COPIED) {
            break;
        }
        // In reverse order a folder comes after all that it holds, so its sum is complete by then.
        let mut sums: BTreeMap<&Path, (Weight, bool)> = BTreeMap::new();
        for (path, entry) in rest.iter().rev() {
            let (inner, holds_code) = sums.remove(path.as_path()).unwrap_or_default();
            let mut weight = Weight(inner.0 + 1, inner.1 + entry.stamp.size);
            let holds_code = holds_code || is_code(path);
            let is_free = !needed.contains(path.as_path()) && matches!(entry.kind, Kind::Folder | Kind::File);
            if weight.exceeds(part) && is_free && (round == 0 || !holds_code) {
                chosen.push(path.to_path_buf());
                weight = Weight::default();
            }
            let (sum, has_code) = sums.entry(path.parent().unwrap_or(path)).or_default();
            *sum = Weight(sum.0 + weight.0, sum.1 + weight.1);
            *has_code |= holds_code;
        }
        chosen = outermost(chosen);
        rest.retain(|(path, _)| !is_among(&chosen, path));
    }
    chosen
}

/// Sorts the paths, and drops those that lie in another.
pub fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}

/// Whether `path` lies in one of `tops`, as [`outermost`] returns them.
pub fn is_among(tops: &[PathBuf], path: &Path) -> bool {
    let after = tops.partition_point(|top| top.as_path() <= path);
    after > 0 && path.starts_with(&tops[after - 1])
}

/// A hash of the state of all in `top`, but for the files with the `ignored` inodes.
pub fn digest(top: &Path, ignored: &[(u64, u64)]) -> u64 {
    let hash = |entry: walkdir::DirEntry| {
        let stamp = Stamp::of(&entry.metadata().ok()?);
        let mut hasher = DefaultHasher::new();
        (entry.path().as_os_str(), stamp).hash(&mut hasher);
        (!ignored.contains(&stamp.inode)).then(|| hasher.finish())
    };
    // A running application writes to its log all the time, and an editor to the repository.
    let matters =
        |entry: &walkdir::DirEntry| !has_extension(entry.path(), &["log"]) && !super::is_version_control(entry.path());
    let entries = WalkDir::new(top).into_iter().flatten().filter(matters);
    entries.filter_map(hash).fold(0, u64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project(files: impl Iterator<Item = (String, u64)>) -> BTreeMap<PathBuf, Entry> {
        let mut entries = BTreeMap::new();
        for (path, size) in files {
            for folder in Path::new(&path).ancestors().skip(1).take_while(|folder| folder.starts_with("/p")) {
                entries.insert(folder.to_owned(), Entry { kind: Kind::Folder, stamp: Stamp::default() });
            }
            entries.insert(path.into(), Entry { kind: Kind::File, stamp: Stamp { size, ..Stamp::default() } });
        }
        entries
    }

    #[test]
    fn only_the_heavy_parts_of_a_large_project_are_left_out() {
        let code = || (0..300).map(|number| (format!("/p/tests/{number}.c"), 10)).chain([("/p/a.c".to_owned(), 10)]);
        let chosen = |others: Vec<(String, u64)>| {
            choose(&project(code().chain(others)), &["/p/a.c".into()], |path| path.extension().is_some())
        };
        assert_eq!(chosen(vec![("/p/small".into(), 100 << 20)]), [] as [PathBuf; 0]);
        assert_eq!(chosen(vec![("/p/tests/large".into(), 5 << 30)]), [Path::new("/p/tests/large")]);
        let nested = (0..6000).map(|number| (format!("/p/data/{}/{number}", number % 100), 0)).collect();
        assert_eq!(chosen(nested), [Path::new("/p/data")]);
        let spread = (0..6000).map(|number| (format!("/p/d{}/{number}", number % 6), 0)).collect();
        assert_eq!(chosen(spread), (0..6).map(|number| PathBuf::from(format!("/p/d{number}"))).collect::<Vec<_>>());
    }
}

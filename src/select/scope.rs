//! A scope: the files, and the lines in them, whose mutants a run takes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use path_clean::PathClean;

use crate::source::Diagnostic;

pub type Lines = RangeInclusive<usize>;

pub const ALL_LINES: Lines = 1..=usize::MAX;

/// A `PATH[:LINE[-LINE]]` argument.
#[derive(Clone, Debug)]
pub struct PathScope {
    /// Absolute.
    pub path: PathBuf,
    pub lines: Lines,
}

impl PathScope {
    pub fn parse(argument: &str, here: &Path) -> Result<Self, Diagnostic> {
        let whole = |path: &str| Self { path: here.join(path).clean(), lines: ALL_LINES };
        let Some((mut path, mut numbers)) = argument.rsplit_once(':').filter(|_| !here.join(argument).exists()) else {
            return Ok(whole(argument));
        };
        // A location copied from our output ends in a column.
        if let Some(split) = path.rsplit_once(':').filter(|_| !here.join(path).exists()) {
            (path, numbers) = split;
        }
        let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
        match (first.parse(), last.parse()) {
            (Ok(first), Ok(last)) if 1 <= first && first <= last => Ok(Self { lines: first..=last, ..whole(path) }),
            _ => Err(Diagnostic::new(format!("`{numbers}` in `{argument}` is not a line or a range of lines"))
                .help("lines count from 1: write PATH:12 or PATH:12-40")),
        }
    }

    pub fn covers(&self, file: &Path) -> bool {
        let real = || Some(file.canonicalize().ok()?.starts_with(self.path.canonicalize().ok()?));
        file.starts_with(&self.path) || real() == Some(true)
    }
}

/// The wanted lines of each wanted file, by its path in the project.
#[derive(Clone, Debug, Default)]
pub struct Scope(BTreeMap<String, Vec<Lines>>);

impl Scope {
    pub fn whole<'a>(files: impl IntoIterator<Item = &'a String>) -> Self {
        Self(files.into_iter().map(|file| (file.clone(), vec![ALL_LINES])).collect())
    }

    pub fn add(&mut self, file: &str, lines: Lines) {
        let ranges = self.0.entry(file.to_owned()).or_default();
        ranges.push(lines);
    }

    pub fn has_file(&self, file: &str) -> bool {
        self.0.contains_key(file)
    }

    pub fn has_line(&self, file: &str, line: usize) -> bool {
        self.0.get(file).is_some_and(|ranges| ranges.iter().any(|range| range.contains(&line)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(argument: &str) -> Option<(String, Lines)> {
        PathScope::parse(argument, Path::new("/nowhere"))
            .ok()
            .map(|scope| (scope.path.display().to_string(), scope.lines))
    }

    #[test]
    fn arguments_name_lines_ranges_and_locations() {
        assert_eq!(parsed("./a.R"), Some(("/nowhere/a.R".into(), ALL_LINES)));
        assert_eq!(parsed("a.R:1"), Some(("/nowhere/a.R".into(), 1..=1)));
        assert_eq!(parsed("../a.R:3-9"), Some(("/a.R".into(), 3..=9)));
        assert_eq!(parsed("a.R:3:14"), Some(("/nowhere/a.R".into(), 3..=3)));
        assert_eq!(parsed("a:b.R:3:14"), Some(("/nowhere/a:b.R".into(), 3..=3)));
        for bad in ["a.R:0", "a.R:9-3", "a.R:x", "a.R:"] {
            assert_eq!(parsed(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_scope_holds_only_its_lines() {
        let mut scope = Scope::default();
        scope.add("a", 2..=3);
        scope.add("a", 7..=7);
        let held: Vec<usize> = (1..9).filter(|&line| scope.has_line("a", line)).collect();
        assert_eq!(held, [2, 3, 7]);
        assert!(scope.has_file("a") && !scope.has_file("b") && !scope.has_line("b", 2));
    }

    #[test]
    fn a_folder_covers_what_is_below_it() {
        let temp = tempfile::tempdir().unwrap();
        let dir = temp.path();
        std::fs::create_dir(dir.join("src")).unwrap();
        std::fs::write(dir.join("src/a:1"), "").unwrap();
        std::os::unix::fs::symlink("src", dir.join("link")).unwrap();
        let covers = |argument: &str, file: &str| PathScope::parse(argument, dir).unwrap().covers(&dir.join(file));
        assert!(
            covers("src", "src/new")
                && covers("link", "src/a:1")
                && !covers("src/a:1", "src")
                && !covers("src", "srcs/a")
        );
        assert_eq!(PathScope::parse("src/a:1", dir).unwrap().lines, ALL_LINES);
        assert_eq!(PathScope::parse("src/a:1:5", dir).unwrap().lines, 5..=5);
        assert!(Scope::whole(&["a".to_owned()]).has_line("a", 1));
    }
}

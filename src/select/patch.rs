//! The lines that a unified diff adds or changes.

use std::collections::BTreeMap;
use std::path::Path;

use diffy::Line;
use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};

use super::scope::Scope;
use crate::source::Diagnostic;

/// The number and the text of each added line, by the path that the diff gives its file.
pub struct Patch(BTreeMap<String, Vec<(usize, Vec<u8>)>>);

impl Patch {
    /// `-` is the standard input.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let error = |cause: &dyn std::fmt::Display| {
            Diagnostic::new(format!("--in-diff: cannot read {}: {cause}", path.display()))
        };
        let bytes =
            std::fs::read(if path == "-" { Path::new("/dev/stdin") } else { path }).map_err(|cause| error(&cause))?;
        let (bytes, mut files) = (bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes), BTreeMap::new());
        let is_from_git = bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"diff --git "));
        let options = if is_from_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
        for file in PatchSet::parse_bytes(bytes, options).take_while(|_| !bytes.trim_ascii().is_empty()) {
            let file = file.map_err(|cause| error(&cause).help("give it the output of `git diff` or `diff -u`"))?;
            let name = match file.operation() {
                FileOperation::Delete(_) => continue,
                FileOperation::Create(name) | FileOperation::Modify { modified: name, .. } => name,
                FileOperation::Rename { to, .. } | FileOperation::Copy { to, .. } => to,
            };
            let added: &mut Vec<_> = files.entry(String::from_utf8_lossy(name).trim_end().to_owned()).or_default();
            for hunk in file.patch().as_text().iter().flat_map(|patch| patch.hunks()) {
                let new_lines = hunk.lines().iter().filter(|line| !matches!(line, Line::Delete(_)));
                for (number, line) in (hunk.new_range().start()..).zip(new_lines) {
                    if let Line::Insert(text) = line {
                        added.push((number, text.to_vec()));
                    }
                }
            }
        }
        Ok(Self(files))
    }

    /// The added lines of those `files` of the project in `dir` that the diff names.
    pub fn scope<'a>(&self, dir: &Path, files: impl Iterator<Item = &'a String>) -> Result<Scope, Diagnostic> {
        // Its paths start at the repository or at the project, and may have a prefix such as `b/`.
        let top = super::repository_top(dir);
        let mut by_path = BTreeMap::new();
        for (name, added) in &self.0 {
            let bare = name.split_once('/').map_or(&**name, |(_, rest)| rest);
            let mut paths = [top.join(name), top.join(bare), dir.join(name), dir.join(bare)].into_iter();
            by_path.extend(paths.find(|path| path.is_file()).map(|path| (path_clean::clean(path), added)));
        }
        let mut scope = Scope::default();
        for file in files {
            let Some(added) = by_path.get(&path_clean::clean(dir.join(file))) else { continue };
            let bytes = std::fs::read(dir.join(file)).unwrap_or_default();
            let lines = Vec::from_iter(bytes.split(|&byte| byte == b'\n'));
            for (number, text) in *added {
                if lines.get(number.wrapping_sub(1)).is_none_or(|line| line.trim_ascii_end() != text.trim_ascii_end()) {
                    let problem = format!("--in-diff: line {number} of {file} is not what the diff makes it");
                    return Err(Diagnostic::new(problem).help("make the diff again, from the files as they are now"));
                }
                scope.add(file, *number..=*number);
            }
        }
        Ok(scope)
    }
}

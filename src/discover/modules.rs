//! Follows declarations of modules, which can lead out of the source folders, or show that a file is test code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use path_clean::PathClean;

use crate::language::Language;

/// One file's declaration of a module that has a file of its own.
struct Declaration {
    from: PathBuf,
    file: PathBuf,
    has_own_path: bool,
    is_for_tests: bool,
}

/// Adds to `found` the modules that are given by a path, and theirs, if `may_add` agrees. Removes those that only
/// tests use. The files in `named` were asked for one by one, so they stay, and lead nowhere.
pub fn follow(
    found: &mut BTreeMap<PathBuf, Arc<Language>>,
    named: &BTreeSet<PathBuf>,
    may_add: impl Fn(&Path, &Language) -> bool,
) {
    let mut all = Vec::new();
    let mut waiting: Vec<(PathBuf, bool)> = found.keys().map(|path| (path.clone(), false)).collect();
    while let Some((path, was_added)) = waiting.pop() {
        let language = found[&path].clone();
        for declaration in declarations(&path, &language) {
            let leads_out = (declaration.has_own_path || was_added) && !named.contains(&path);
            if leads_out && !found.contains_key(&declaration.file) && may_add(&declaration.file, &language) {
                found.insert(declaration.file.clone(), language.clone());
                waiting.push((declaration.file.clone(), true));
            }
            all.push(declaration);
        }
    }
    // The modules of a test module are test code too, so this repeats until it finds no more.
    let mut test_files: BTreeSet<&PathBuf> = BTreeSet::new();
    loop {
        let (by_tests, by_code): (Vec<_>, Vec<_>) =
            all.iter().partition(|declared| declared.is_for_tests || test_files.contains(&declared.from));
        let used: BTreeSet<&PathBuf> = by_code.iter().map(|declared| &declared.file).collect();
        let before = test_files.len();
        test_files.extend(by_tests.iter().map(|declared| &declared.file).filter(|file| !used.contains(file)));
        if test_files.len() == before {
            break;
        }
    }
    found.retain(|path, _| !test_files.contains(path) || named.contains(path));
}

fn declarations(path: &Path, language: &Language) -> Vec<Declaration> {
    let (Some(spec), Some(folder), Some(stem)) = (&language.spec.modules, path.parent(), path.file_stem()) else {
        return Vec::new();
    };
    let code = super::read_source(path, "").unwrap_or_default();
    let mut declarations = Vec::new();
    for groups in spec.declaration.captures_iter(&code) {
        let whole = groups.get_match().as_bytes();
        let name = String::from_utf8_lossy(groups.name("name").map_or(&[], |name| name.as_bytes()));
        let usual = |file: &String| file.replace("@{stem}", &stem.to_string_lossy()).replace("@{name}", &name);
        let mut files: Vec<String> = spec
            .path
            .captures_iter(whole)
            .filter_map(|path| String::from_utf8(path.get(1)?.as_bytes().into()).ok())
            .collect();
        let has_own_path = !files.is_empty();
        if !has_own_path {
            files.extend(spec.files.iter().map(usual).find(|file| folder.join(file).is_file()));
        }
        for file in files.iter().map(|file| folder.join(file).clean()).filter(|file| file.is_file()) {
            let is_for_tests = spec.for_tests.is_match(whole);
            declarations.push(Declaration { from: path.to_owned(), file, has_own_path, is_for_tests });
        }
    }
    declarations
}

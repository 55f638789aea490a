//! Which files are a project's own, and globs that name them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::discover::files;
use crate::framework::regex;
use crate::language::has_extension;

/// Whether a folder of this name holds tests, examples, tools or the code of others.
pub fn is_auxiliary_folder(name: &str) -> bool {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?ix-u) ^(?: (?:[\w-]+[-_])?(?:unit)?test(?:s|ing|suite)? | tests?[-_][\w-]+ | testdata | fixtures? | (?:[\w-]+[-_])?examples?
            | samples? | demos? | (?:[\w-]+[-_])?bench(?:es|marks?)? | perf | (?:[\w-]+[-_])?fuzz[\w-]* | docs? | tools? | scripts? | xtask | cmake
            | (?:third|3rd)[-_]?party | vendor(?:ed)? | extern(?:als?)? | deps? | dependencies | contrib | subprojects
            | submodules | node_modules | renv | packrat | revdep )$",
        )
    });
    NAMES.is_match(name)
}

/// Globs for the extensions that occur in each of the folders.
pub fn globs_for_folders(dir: &Path, folders: &[impl AsRef<str>], extensions: &[&str]) -> Vec<String> {
    let mut globs = BTreeSet::new();
    for folder in folders.iter().map(|folder| folder.as_ref().trim_start_matches("./").trim_end_matches('/')) {
        let prefix = if ["", "."].contains(&folder) { String::new() } else { format!("{folder}/") };
        for path in files::walk(&dir.join(folder)).filter(|path| has_extension(path, extensions)) {
            let extension = path.extension().unwrap_or_default().to_string_lossy();
            globs.insert(if path == dir.join(folder) {
                folder.to_owned()
            } else {
                format!("{prefix}**/*.{extension}")
            });
        }
    }
    globs.into_iter().collect()
}

/// The widest globs that name the `wanted` files and none of the `others`, so that they also name files to come.
/// All paths are relative.
pub fn globs_for_files(wanted: &BTreeSet<PathBuf>, others: &[PathBuf]) -> Vec<String> {
    let candidates = |path: &Path| {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let folders = Vec::from_iter(path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()));
        let mut globs = Vec::from_iter(folders.iter().rev().map(|folder| folder.join(format!("**/*.{extension}"))));
        globs.push(path.with_file_name(format!("*.{extension}")));
        globs
    };
    let too_wide: BTreeSet<PathBuf> = others.iter().flat_map(|path| candidates(path)).collect();
    let mut chosen: BTreeMap<PathBuf, Vec<&PathBuf>> = BTreeMap::new();
    for path in wanted {
        let glob = candidates(path).into_iter().find(|glob| !too_wide.contains(glob));
        chosen.entry(glob.unwrap_or_else(|| path.clone())).or_default().push(path);
    }
    // In the top folder, a new file is as likely to be a test.
    let at_top = |glob: &Path| glob.components().count() == 1;
    let names = chosen.iter().flat_map(|(glob, paths)| if at_top(glob) { paths.clone() } else { vec![glob] });
    names.map(|name| name.to_string_lossy().into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_are_as_wide_as_the_other_files_allow() {
        let wanted = ["a.c", "include/p/a.h", "src/a.c", "src/b.c", "lib/a.c", "lib/deep/b.c"].map(PathBuf::from);
        let others = ["src/gen/x.c", "lib/main.c"].map(PathBuf::from);
        let expected = ["a.c", "include/**/*.h", "lib/a.c", "lib/deep/**/*.c", "src/*.c"];
        assert_eq!(globs_for_files(&wanted.into(), &others), expected);
    }
}

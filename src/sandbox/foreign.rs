//! What other tools keep inside a project, and what becomes of it in a copy.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use memchr::memmem;

use super::snapshot::Kind;
use crate::language::{Languages, has_extension};
use crate::process::CommandLine;

pub const CMAKE_CACHE: &str = "CMakeCache.txt";
/// What a separate CMake build folder holds that configuring it again would not bring back.
const CMAKE_INPUTS: [&str; 5] = [CMAKE_CACHE, "_deps", "generators", "vcpkg_installed", "conan_toolchain.cmake"];
/// What CMake writes among the sources when it builds in place.
const CMAKE_OUTPUTS: [&str; 6] =
    ["CMakeFiles", "CTestTestfile.cmake", "Testing", "build.ninja", ".ninja_deps", ".ninja_log"];

/// Whether this is Cargo's `target` folder, which is too large to be copied whole.
pub fn is_cargo_output(folder: &Path) -> bool {
    folder.join(".rustc_info.json").exists()
        || std::fs::read(folder.join("CACHEDIR.TAG")).is_ok_and(|tag| memmem::find(&tag, b"created by cargo").is_some())
}

pub fn is_cmake_output(folder: &Path) -> bool {
    folder.join(CMAKE_CACHE).exists() && !folder.join("CMakeLists.txt").exists() && !folder.join("mutate.toml").exists()
}

/// Whether a CMake build folder is still at the path that its files name.
pub fn was_configured_here(folder: &Path) -> bool {
    let cache = std::fs::read(folder.join(CMAKE_CACHE)).unwrap_or_default();
    cmake_value(&cache, "CMAKE_CACHEFILE_DIR:INTERNAL").is_some_and(|configured| Path::new(&configured) == folder)
}

/// rustc replaces its libraries and these parts of its incremental state, and never writes to them, so copies can
/// share one file. It does write to others, such as the bitcode of an optimised build.
pub fn is_never_rewritten(path: &Path, top: &Path) -> bool {
    let is_state = |folder: &Path| folder.ends_with("incremental") && folder.parent().is_some_and(is_cargo_profile);
    let is_library = has_extension(path, &["rlib", "rmeta"]) && path.ancestors().nth(2).is_some_and(is_cargo_profile);
    let is_replaced =
        has_extension(path, &["o"]) || path.ends_with("dep-graph.bin") || path.ends_with("query-cache.bin");
    is_library || is_replaced && path.ancestors().take_while(|folder| *folder != top).any(is_state)
}

pub fn is_build_folder(folder: &Path) -> bool {
    is_cargo_output(folder) || is_cmake_output(folder)
}

/// Whether this is a folder such as `target/debug`. Cargo checks by itself that what it holds is up to date.
pub fn is_cargo_profile(folder: &Path) -> bool {
    folder.join(".fingerprint").exists() || folder.join(".cargo-lock").exists()
}

/// Whether this is one of the files that Cargo writes beside its profiles.
pub fn is_cargo_bookkeeping(path: &Path) -> bool {
    path.ends_with(".rustc_info.json") || path.ends_with("CACHEDIR.TAG")
}

fn is_object(path: &Path) -> bool {
    has_extension(path, &["o", "d"])
}

pub fn is_cmake_script(path: &Path) -> bool {
    has_extension(path, &["cmake"]) || ["CMakeLists.txt", "CMakePresets.json"].iter().any(|name| path.ends_with(name))
}

/// Whether a compiler may read this file, which a build may have generated.
pub fn is_compiled(path: &Path) -> bool {
    static LANGUAGES: LazyLock<Languages> = LazyLock::new(Languages::built_in);
    let is_compiled_language = LANGUAGES.of(path).is_some_and(|language| language.spec.build_failure.is_some());
    is_compiled_language || has_extension(path, &["inc", "def"])
}

/// Whether this is one of Ninja's logs, without which it builds everything again.
pub fn is_build_log(path: &Path) -> bool {
    path.ends_with(".ninja_log") || path.ends_with(".ninja_deps")
}

/// Whether a command made this by building, and not by running tests. It lies below `top`.
pub fn is_build_product(path: &Path, top: &Path) -> bool {
    if super::files::is_folder(path) {
        return is_cargo_profile(path);
    }
    let folders = || path.ancestors().skip(1).take_while(|folder| *folder != top);
    let is_generated = || {
        has_extension(path, &["a", "cmake", "ninja"])
            || is_compiled(path)
            || path.ends_with(CMAKE_CACHE)
            || path.ends_with("Makefile")
            || folders().any(|folder| folder.ends_with("CMakeFiles") || folder.ends_with("_deps"))
            || path.is_file() && is_binary(path)
    };
    // Without its lock file, cargo would ask the registry again for each mutant.
    path.ends_with("Cargo.lock")
        || is_object(path)
        || is_build_log(path)
        || is_cargo_bookkeeping(path)
        || folders().any(is_cmake_output) && is_generated()
}

/// Whether this is one of the large parts of a repository, which git only ever adds to.
pub fn is_git_store(path: &Path) -> bool {
    [".git/objects", ".git/lfs", ".git/modules"].iter().any(|store| path.ends_with(store))
}

/// Whether the build has recorded which headers each object depends on.
pub fn tracks_headers(path: &Path) -> bool {
    has_extension(path, &["d"]) || path.ends_with(".ninja_deps") || path.ends_with("CMakeFiles")
}

pub fn is_binary(path: &Path) -> bool {
    let mut start = [0; 4];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(&start, b"\x7fELF" | b"\xcf\xfa\xed\xfe")
}

/// Decides, in the order of a walk, what is copied.
#[derive(Default)]
pub struct Filter {
    cmake_outputs: Vec<PathBuf>,
    built_in_place: Vec<PathBuf>,
}

impl Filter {
    pub fn wants(&mut self, entry: &walkdir::DirEntry) -> bool {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
        let folder = path.parent().unwrap_or(path);
        let in_cmake_output = |folder: &Path| self.cmake_outputs.iter().any(|output| output == folder);
        let unwanted = name == ".mutate"
            // In a worktree, `.git` is a file that leads to the user's repository.
            || name == ".git" && !entry.file_type().is_dir()
            || ["objects", "lfs", "modules", "worktrees", "index.lock"].contains(&&*name) && folder.ends_with(".git")
            || in_cmake_output(folder) && !CMAKE_INPUTS.contains(&&*name)
            || folder.ends_with("_deps") && folder.parent().is_some_and(in_cmake_output) && !name.ends_with("-src")
            || CMAKE_OUTPUTS.contains(&&*name) && self.built_in_place.iter().any(|top| path.starts_with(top));
        if unwanted || !entry.file_type().is_dir() {
            return !unwanted;
        }
        if path.join(CMAKE_CACHE).exists() {
            if is_cmake_output(path) {
                self.cmake_outputs.push(path.to_owned());
            } else {
                self.built_in_place.push(path.to_owned());
            }
        }
        entry.depth() == 0 || !is_cargo_output(path)
    }
}

/// The files that only a copy has in `folder`. Its repository reads the objects of the original, so that `git describe`
/// works in a build.
pub fn made_files(folder: &Path) -> impl Iterator<Item = (PathBuf, Kind)> + use<> {
    let files = folder.ends_with(".git").then(|| {
        let objects = folder.join("objects");
        let alternates = Kind::Made(objects.as_os_str().as_encoded_bytes().to_vec());
        [(objects.join("info/alternates"), alternates), (objects.join("info"), Kind::Folder), (objects, Kind::Folder)]
    });
    files.into_iter().flatten()
}

pub fn names_project_paths(file: &Path) -> bool {
    let is_autoloader = file.parent().is_some_and(|folder| folder.ends_with("composer"))
        && file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"autoload_"));
    is_autoloader || file.ends_with(CMAKE_CACHE)
}

/// The content of `file` with each path in one of `trees` moved below `mirror`.
pub fn relocate(file: &Path, content: &[u8], trees: &[PathBuf], mirror: &Path) -> Vec<u8> {
    let mut moves: Vec<(PathBuf, PathBuf)> =
        trees.iter().map(|tree| (tree.clone(), crate::source::below(mirror, tree))).collect();
    // The cache knows the project by the path that it had when it was configured.
    if let Some(configured) = cmake_value(content, "CMAKE_CACHEFILE_DIR:INTERNAL")
        && let Some(tree) = trees.iter().find(|tree| file.starts_with(tree))
    {
        let depth = file.strip_prefix(tree).map_or(0, |rest| rest.components().count() - 1);
        let then = Path::new(&configured).ancestors().nth(depth).filter(|then| then.parent().is_some());
        moves.extend(then.map(|then| (then.to_owned(), crate::source::below(mirror, tree))));
    }
    let olds: Vec<String> = moves.iter().map(|(old, _)| regex::escape(&old.to_string_lossy())).collect();
    let pattern = format!(r#"(?m)([='";]|-[IL])({})([/'";\r]|$)"#, olds.join("|"));
    let Ok(pattern) = regex::bytes::Regex::new(&pattern) else { return content.to_vec() };
    let moved = |found: &regex::bytes::Captures| {
        let new = moves.iter().find(|(old, _)| old.as_os_str().as_encoded_bytes() == &found[2]);
        [&found[1], new.map_or(&found[2], |(_, new)| new.as_os_str().as_encoded_bytes()), &found[3]].concat()
    };
    pattern.replace_all(content, moved).into_owned()
}

fn cmake_value(cache: &[u8], key: &str) -> Option<String> {
    String::from_utf8_lossy(cache).lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.to_owned()))
}

/// The command that makes a copied CMake cache a working build folder again.
/// The command sees `file` as `seen`.
pub fn reconfigure_command(file: &Path, seen: &Path) -> Option<CommandLine> {
    let folder = file.parent().filter(|_| file.ends_with(CMAKE_CACHE))?;
    let program =
        cmake_value(&std::fs::read(file).ok()?, "CMAKE_COMMAND:INTERNAL").filter(|path| Path::new(path).exists());
    let mut words = vec![program.unwrap_or("cmake".into()), seen.parent()?.to_string_lossy().into_owned()];
    if folder.join("_deps").exists() {
        words.push("-DFETCHCONTENT_FULLY_DISCONNECTED=ON".to_owned());
    }
    Some(CommandLine::Words(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_share_no_file_that_rustc_writes_in_place() {
        let top = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(top.path().join("debug/.fingerprint")).unwrap();
        let is_shared = |name| is_never_rewritten(&top.path().join("debug/incremental/a-1/s-2").join(name), top.path());
        let names = ["x.o", "dep-graph.bin", "x.pre-lto.bc", "thin-lto-past-keys.bin"];
        assert_eq!(names.map(is_shared), [true, true, false, false]);
    }
}

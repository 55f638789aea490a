//! Starts a new copy from what the user has built, so that its first build has little left to do.
//!
//! Commands see the copy at the project's own path, and files keep their times, so Cargo and CMake check what is up
//! to date just as they do for the user. The user's files are only read.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use walkdir::WalkDir;

use super::files::{duplicate, is_inside, remove};
use super::{Blueprint, Kind, foreign};
use crate::source::{Doing, SystemError, below};

/// A larger build would not stay in the cache.
const MOST_BYTES: u64 = 4 << 30;

/// Copies the project's build folders below `mirror`. Of Cargo's profiles, it takes `debug` and any that `build` names.
pub fn copy_builds(blueprint: &Blueprint, mirror: &Path, build: &str) -> Result<(), SystemError> {
    let omitted = &blueprint.snapshot.omitted;
    for target in omitted.iter().filter(|folder| foreign::is_cargo_output(folder)) {
        let is_wanted = |profile: &Path| {
            let mut names = profile.strip_prefix(target).unwrap_or(profile).iter().map(|name| name.to_string_lossy());
            names.all(|name| name == "debug" || build.contains(&*name)) && foreign::is_cargo_profile(profile)
        };
        let folders = WalkDir::new(target).min_depth(1).max_depth(2).into_iter().flatten();
        for profile in folders.map(walkdir::DirEntry::into_path).filter(|folder| is_wanted(folder)) {
            // Cargo holds this lock while it builds.
            let Ok(lock) = File::open(profile.join(".cargo-lock")) else { continue };
            if lock.try_lock_shared().is_ok() {
                copy_whole_or_nothing(&current_cargo_parts(&profile), blueprint, mirror)?;
            }
        }
    }
    let is_cache = |path: &&PathBuf| path.ends_with(foreign::CMAKE_CACHE);
    for folder in blueprint.snapshot.entries.keys().filter(is_cache).filter_map(|cache| cache.parent()) {
        if foreign::is_cmake_output(folder) && foreign::was_configured_here(folder) {
            let parts: Vec<PathBuf> = omitted.iter().filter(|part| part.starts_with(folder)).cloned().collect();
            copy_whole_or_nothing(&parts, blueprint, mirror)?;
        }
    }
    Ok(())
}

/// The project's files that are newer than their times say, each with the time at which it came to be as it is.
/// `cp -p` and `mv` put an old file in place of a newer one, and no build notices.
pub fn backdated_files(blueprint: &Blueprint) -> Vec<(&Path, (i64, i64))> {
    let mut moved: HashMap<&Path, (i64, i64)> = HashMap::new();
    let mut files = Vec::new();
    for (path, entry) in &blueprint.snapshot.entries {
        let above = path.parent().and_then(|folder| moved.get(folder)).copied().unwrap_or_default();
        if entry.kind == Kind::File && entry.stamp.changed.max(above) > entry.stamp.modified {
            files.push((path.as_path(), entry.stamp.changed.max(above)));
        } else if entry.kind == Kind::Folder
            && let Ok(folder) = path.metadata()
        {
            let (changed, modified) = ((folder.ctime(), folder.ctime_nsec()), (folder.mtime(), folder.mtime_nsec()));
            moved.insert(path, if changed > modified { changed.max(above) } else { above });
        }
    }
    files
}

/// A build that has changed since the project was read may be of newer sources, so nothing of it is kept.
fn copy_whole_or_nothing(parts: &[PathBuf], blueprint: &Blueprint, mirror: &Path) -> Result<(), SystemError> {
    let entries = parts.iter().flat_map(|part| WalkDir::new(part).follow_root_links(false)).flatten();
    let (folders, files): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.file_type().is_dir());
    let bytes: u64 = files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    if bytes > MOST_BYTES {
        return Ok(());
    }
    let parents = parts.iter().filter_map(|part| part.parent());
    for folder in parents.chain(folders.iter().map(|folder| folder.path())).map(|folder| below(mirror, folder)) {
        fs::create_dir_all(&folder).doing("create", &folder)?;
    }
    let copy = |file: &walkdir::DirEntry| {
        let path = below(mirror, file.path());
        is_inside(mirror, &path)
            && duplicate(file.path(), &path).is_ok()
            && modified(file.path()).is_some_and(|time| time <= blueprint.snapshot.began)
    };
    if !files.par_iter().all(copy) {
        parts.iter().try_for_each(|part| remove(&below(mirror, part)))?;
    }
    Ok(())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().and_then(|file| file.modified()).ok()
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The `HASH` of a name such as `libserde-HASH.rlib`, which all files of one of Cargo's units share.
fn unit_hash(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.split('.').next()?.rsplit_once('-').map(|(_, hash)| hash)
}

/// One compilation or one run of a build script, as Cargo has recorded it.
struct Unit {
    folder: PathBuf,
    /// The package, and the kind and name of the target.
    name: String,
    fingerprint: u64,
    dependencies: Vec<u64>,
    ended: SystemTime,
}

impl Unit {
    fn read(record: &Path) -> Option<Self> {
        let (folder, file) = (record.parent()?, record.with_extension(""));
        let json: serde_json::Value = serde_json::from_slice(&fs::read(record).ok()?).ok()?;
        let package = folder.file_name()?.to_str()?.rsplit_once('-')?.0;
        Some(Self {
            folder: folder.to_owned(),
            name: format!("{package} {}", file.file_name()?.to_str()?),
            fingerprint: u64::from_str_radix(&fs::read_to_string(&file).ok()?, 16).ok()?.swap_bytes(),
            dependencies: json["deps"].as_array()?.iter().filter_map(|dependency| dependency[3].as_u64()).collect(),
            ended: modified(&file)?,
        })
    }
}

/// The parts of a profile that are worth copying: the latest build of each target, with all that it depends on. Cargo
/// never removes anything, so most of an old `target` is of no use. Whatever is missed is merely built again.
fn current_cargo_parts(profile: &Path) -> Vec<PathBuf> {
    let outputs: Vec<PathBuf> =
        ["deps", "examples", "build", ".fingerprint"].iter().flat_map(|name| children(&profile.join(name))).collect();
    // `cargo check` leaves neither a library nor a program.
    let is_code = |path: &&PathBuf| {
        path.extension().is_some_and(|extension| extension == "rlib")
            || path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o100 != 0)
    };
    let built: HashSet<&str> = outputs.iter().filter(is_code).filter_map(|path| unit_hash(path)).collect();
    let records = children(&profile.join(".fingerprint")).flat_map(|folder| children(&folder));
    let mut units: Vec<Unit> = records
        .filter(|record| record.extension().is_some_and(|extension| extension == "json"))
        .filter_map(|record| Unit::read(&record))
        .collect();
    units.sort_by_key(|unit| unit.ended);
    let by_fingerprint: HashMap<u64, &Unit> = units.iter().map(|unit| (unit.fingerprint, unit)).collect();
    let compiled = units.iter().filter(|unit| unit_hash(&unit.folder).is_some_and(|hash| built.contains(hash)));
    let latest: HashMap<&str, &Unit> = compiled.map(|unit| (unit.name.as_str(), unit)).collect();

    let (mut waiting, mut wanted) = (Vec::from_iter(latest.into_values()), HashSet::new());
    let mut periods = Vec::new();
    while let Some(unit) = waiting.pop() {
        if wanted.insert(unit_hash(&unit.folder)) {
            waiting.extend(unit.dependencies.iter().filter_map(|fingerprint| by_fingerprint.get(fingerprint)));
            periods.extend(modified(&unit.folder.join("invoked.timestamp")).map(|began| began..=unit.ended));
        }
    }
    // Only its time tells which unit a folder of incremental state belongs to.
    let is_current =
        |folder: &PathBuf| periods.iter().any(|period| modified(folder).is_some_and(|time| period.contains(&time)));
    let incremental = children(&profile.join("incremental")).filter(is_current);
    // A program that was built in another place may have that place built in.
    for rule in outputs.iter().filter(|path| path.extension().is_some_and(|extension| extension == "d")) {
        let is_from_here = || {
            fs::read_to_string(rule).is_ok_and(|text| text.replace("\\ ", " ").starts_with(&*profile.to_string_lossy()))
        };
        if wanted.contains(&unit_hash(rule)) && !is_from_here() {
            return Vec::new();
        }
    }
    outputs.iter().filter(|path| wanted.contains(&unit_hash(path))).cloned().chain(incremental).collect()
}

//! A command as a wrapper script noted it: a folder with the files `dir`, `argv` and `env`.

use std::path::{Path, PathBuf};

use super::Job;

/// Cargo's job server, whose descriptors a later run would not have.
const TRANSIENT_VARIABLES: [&str; 3] = ["CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"];

/// The folders in `folder`, by name.
pub fn notes(folder: &Path) -> Vec<PathBuf> {
    let mut notes: Vec<PathBuf> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    notes.sort();
    notes
}

pub fn read(note: &Path, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(note.join(name)).ok()?).into_owned())
}

/// `base` with the noted command, folder and variables.
pub fn job(note: &Path, base: &Job) -> Option<Job> {
    let argv = read(note, "argv")?.split_terminator('\0').map(str::to_owned).collect();
    let mut job = Job { argv, dir: read(note, "dir")?.trim_end_matches('\n').into(), ..base.clone() };
    for (name, value) in read(note, "env")?.split_terminator('\0').filter_map(|pair| pair.split_once('=')) {
        if !TRANSIENT_VARIABLES.contains(&name)
            && !value.contains('\u{fffd}')
            && job.variable(name).as_deref() != Some(value)
        {
            job.set(name, value);
        }
    }
    Some(job)
}

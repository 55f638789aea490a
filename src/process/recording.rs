//! A command as a wrapper script recorded it: a folder with the files `dir`, `argv` and `env`.

use std::path::{Path, PathBuf};

use super::Job;

/// These variables name the descriptors of Cargo's job server, which a later run would not have.
const TRANSIENT_VARIABLES: [&str; 3] = ["CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"];

/// The folders of the commands that were recorded in `folder`, sorted by name.
pub fn recordings(folder: &Path) -> Vec<PathBuf> {
    let mut recordings: Vec<PathBuf> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    recordings.sort();
    recordings
}

pub fn read(recorded: &Path, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(recorded.join(name)).ok()?).into_owned())
}

/// `base` with the recorded command, folder and variables.
pub fn job(recorded: &Path, base: &Job) -> Option<Job> {
    let argv = read(recorded, "argv")?.split_terminator('\0').map(str::to_owned).collect();
    let mut job = Job { argv, dir: read(recorded, "dir")?.trim_end_matches('\n').into(), ..base.clone() };
    for (name, value) in read(recorded, "env")?.split_terminator('\0').filter_map(|pair| pair.split_once('=')) {
        if !TRANSIENT_VARIABLES.contains(&name)
            && !value.contains('\u{fffd}')
            && job.variable(name).as_deref() != Some(value)
        {
            job.set(name, value);
        }
    }
    Some(job)
}

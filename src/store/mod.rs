//! What is kept in the project's `.mutate/` folder, and the files that users keep themselves.

pub mod accepted;
pub mod fingerprint;
mod journal;
mod results;
mod timings;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use journal::Journal;
pub use results::{
    FindingPlace, Gate, Results, Round, RunFacts, Sample, Shard, SkipCause, Skipped, TestRecord, Thresholds, VERSION,
};
pub use timings::Timings;

use crate::mutant::Judged;
use crate::source::{Diagnostic, Doing, Source, SystemError, write_atomically};

/// The end of a log says why the tests failed; the rest would only fill the disk.
const LOG_BYTES: usize = 32 << 10;
/// The name of a file that shows that another command waits for the project's lock.
const WAITING: &str = "waiting";

/// The `.mutate/` folder of one project.
#[derive(Clone)]
pub struct Store {
    pub project: PathBuf,
    pub dir: PathBuf,
}

impl Store {
    pub fn new(project: &Path) -> Self {
        Self { project: project.to_owned(), dir: project.join(".mutate") }
    }

    /// Keeps other runs out of the project until the file is dropped.
    pub fn lock(&self, on_wait: impl Fn()) -> Result<File, SystemError> {
        let ask_for_it = || {
            // A watcher keeps the lock while it stands by, and gives it up when it sees this file.
            let _ = fs::write(self.dir.join(WAITING), "");
            on_wait();
        };
        let lock = crate::sandbox::cache::lock_folder(&self.project, ask_for_it)?;
        crate::sandbox::remove(&self.dir.join(WAITING))?;
        self.make_folders()?;
        Ok(lock)
    }

    /// Whether another command waits for the lock.
    pub fn is_awaited(&self) -> bool {
        self.dir.join(WAITING).exists() || !self.dir.exists()
    }

    /// Makes the folders if they are missing. The user may remove them at any time, as `git clean` does.
    fn make_folders(&self) -> Result<(), SystemError> {
        for folder in ["logs", "sources"].map(|name| self.dir.join(name)) {
            fs::create_dir_all(&folder).doing("create", &folder)?;
        }
        write_atomically(&self.dir.join(".gitignore"), b"*\n")
    }

    fn log_path(&self, id: &str) -> PathBuf {
        self.dir.join("logs").join(plain_name(id))
    }

    pub fn write_log(&self, id: &str, log: &str) -> Result<(), SystemError> {
        let path = self.log_path(id);
        let end = &log[log.ceil_char_boundary(log.len().saturating_sub(LOG_BYTES))..];
        if fs::write(&path, end).is_err() {
            self.make_folders()?;
            fs::write(&path, end).doing("write", &path)?;
        }
        Ok(())
    }

    pub fn read_log(&self, id: &str) -> Option<String> {
        fs::read_to_string(self.log_path(id)).ok()
    }

    /// Keeps a run as the last one, with its sources as they were tested.
    pub fn save(&self, results: &Results, sources: &[Arc<Source>]) -> Result<(), SystemError> {
        self.make_folders()?;
        let folder = self.dir.join("sources");
        for source in sources {
            let path = folder.join(source.hash());
            if !path.exists() {
                write_atomically(&path, &source.bytes)?;
            }
        }
        write_atomically(&self.dir.join("last.json"), &results.to_json(None::<()>))?;
        let wanted: BTreeSet<&str> = results.run.files.values().map(String::as_str).collect();
        for entry in fs::read_dir(&folder).doing("read", &folder)?.flatten() {
            if !entry.file_name().to_str().is_some_and(|name| wanted.contains(name)) {
                fs::remove_file(entry.path()).doing("remove", &entry.path())?;
            }
        }
        Ok(())
    }

    /// Stores the seconds that each activity took. They stay out of the results, which are the same from run to run.
    pub fn save_timings(&self, laps: &[(&str, std::time::Duration)]) -> Result<(), SystemError> {
        let lines: String =
            laps.iter().map(|(activity, time)| format!("{:.3}\t{activity}\n", time.as_secs_f64())).collect();
        write_atomically(&self.dir.join("timings.tsv"), lines.as_bytes())
    }

    pub fn last_run(&self) -> Result<Results, Diagnostic> {
        let path = self.dir.join("last.json");
        if !path.exists() {
            return Err(no_run());
        }
        Results::read(&path)
    }

    /// The files of a run as they were tested, where they can still be found.
    pub fn sources(&self, results: &Results) -> Vec<Arc<Source>> {
        let find = |(path, hash): (&Arc<str>, &String)| {
            let places = [self.dir.join("sources").join(plain_name(hash)), self.project.join(&**path)];
            let files = places.into_iter().filter(|place| place.is_file()).filter_map(|place| fs::read(place).ok());
            files.map(|bytes| Source::new(path, bytes)).find(|source| source.hash() == *hash).map(Arc::new)
        };
        results.run.files.iter().filter_map(find).collect()
    }

    /// The ids that `--survivors` retests.
    pub fn survivors(&self) -> Result<BTreeSet<Arc<str>>, Diagnostic> {
        let list = fs::read_to_string(self.dir.join("survivors")).map_err(|_| no_run())?;
        Ok(list.lines().map(Arc::from).collect())
    }

    /// Stores the ids of the undetected mutants. A run that retests a few mutants, or is cut short, only `amends` the
    /// list.
    pub fn save_survivors(&self, mutants: &[Judged], amends: bool) -> Result<(), SystemError> {
        let mut ids = if amends { self.survivors().unwrap_or_default() } else { BTreeSet::new() };
        for judged in mutants.iter().filter(|judged| judged.status() != crate::mutant::Status::Pending) {
            if judged.status().is_undetected() {
                ids.insert(judged.mutant.id.clone());
            } else {
                ids.remove(&judged.mutant.id);
            }
        }
        write_atomically(
            &self.dir.join("survivors"),
            ids.iter().flat_map(|id| [&**id, "\n"]).collect::<String>().as_bytes(),
        )
    }
}

fn no_run() -> Diagnostic {
    Diagnostic::new("this project has no run yet").help("start with `mutate run`")
}

/// Ids and hashes may come from someone's JSON, so they never get to be paths.
fn plain_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

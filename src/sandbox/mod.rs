//! The place in which one worker runs commands. It is a confined copy of the project, which is repaired after each run
//! of tests.

mod backups;
mod blueprint;
pub mod cache;
mod change_log;
mod checkpoint;
mod copy;
mod files;
mod foreign;
mod inventory;
mod layer;
mod opens;
mod originals;
mod outside;
mod products;
mod relocate;
mod scratch;
mod snapshot;
mod uncopied;
mod warm;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use backups::Maker;
use backups::{Backups, Generation};
pub use blueprint::{Blueprint, Requirements};
use checkpoint::{Changes, Checkpoint};
use copy::ProjectCopy;
pub use files::remove;
pub use foreign::{is_binary, is_build_folder};
use inventory::Saved;
use layer::Layer;
pub use opens::OpenCounter;
pub use outside::OutsideFiles;
pub use relocate::Relocation;
use scratch::Scratch;
pub use snapshot::{Entry, Kind, Snapshot, Stamp};

use crate::process::confine::{Confinement, Mechanism};
use crate::process::os::View;
use crate::process::{CommandLine, Job, Usage};
use crate::source::{Doing, SystemError, write_atomically};

const STATE_FILE: &str = "state-2";
/// Git sets these for its hooks, and they would lead a test to the user's repository.
const GIT_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"];

/// What is known of a copy's builds. It is stored with the copy between runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BuildHistory {
    /// What the commands and tools were when the copy was last built.
    build_fingerprint: String,
    pub longest_build: Duration,
    pub largest_build: Usage,
}

/// Which tests a repair comes after.
#[derive(Clone, Copy, PartialEq)]
pub enum After {
    UnmutatedTests,
    MutatedTests,
}

/// What commands may reach besides their sandbox.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Isolated,
    /// The network and the machine's sockets.
    Network,
    /// Those, and the user's package caches. No mutant ever has this.
    Downloads,
}

/// One worker's copy of the project, with its private layer, its temporary folder and the means to repair them.
pub struct Sandbox {
    home: PathBuf,
    pub blueprint: Arc<Blueprint>,
    copy: ProjectCopy,
    layer: Option<Layer>,
    backups: Backups,
    checkpoint: Option<Checkpoint>,
    pub scratch: Scratch,
    pub build_history: BuildHistory,
    /// The copy holds what an earlier run built.
    pub is_reused: bool,
    /// This run has given it what the user had built.
    pub is_seeded: bool,
    /// A command has changed something that cannot be repaired, so the sandbox must be reset.
    pub is_damaged: bool,
    /// What the last repair found changed, by the paths of the originals.
    pub repaired: Vec<PathBuf>,
}

impl Sandbox {
    /// Makes or updates a worker's copy. What it has built is dropped if `build_fingerprint` is new.
    pub fn open(blueprint: Arc<Blueprint>, number: usize, build_fingerprint: &str) -> Result<Self, SystemError> {
        let home = blueprint.home(number);
        // Builds hold the paths at which they saw the files.
        let build_fingerprint = format!("{build_fingerprint} {}", blueprint.starts_in_project);
        let state = fs::read(home.join(STATE_FILE)).ok();
        let state =
            state.and_then(|bytes| postcard::from_bytes::<(BuildHistory, BTreeSet<OsString>, Saved)>(&bytes).ok());
        let state = state.filter(|(build_history, ..)| build_history.build_fingerprint == build_fingerprint);
        // Until it is saved again, the state no longer describes the copy.
        remove(&if state.is_some() { home.join(STATE_FILE) } else { home.clone() })?;
        let is_reused = state.is_some();
        let (build_history, wanted, saved) = state.unwrap_or_default();
        let backups = Backups::open(home.join("backups"), wanted)?;
        let mut sandbox = Self {
            scratch: Scratch::new(&home)?,
            copy: ProjectCopy::open(home.join("fs"), blueprint.clone(), saved, &backups)?,
            home,
            blueprint,
            layer: None,
            checkpoint: None,
            backups,
            build_history: BuildHistory { build_fingerprint, ..build_history },
            is_reused,
            is_seeded: false,
            is_damaged: false,
            repaired: Vec::new(),
        };
        sandbox.open_view()?;
        Ok(sandbox)
    }

    fn open_view(&mut self) -> Result<(), SystemError> {
        let blueprint = &self.blueprint;
        if !blueprint.has_view() {
            return Ok(());
        }
        let ours = [self.scratch.path.clone(), blueprint.support(), blueprint.exchange_folder()];
        let mounted = ours.iter().cloned().chain([self.copy.mirror.clone()]);
        for folder in mounted.filter(|folder| uncopied::is_among(&blueprint.tops, folder)) {
            self.copy.make_folders(&folder)?;
        }
        let mut written = blueprint.open_folders.clone();
        written.push(self.copy.mirror.clone());
        written.extend(blueprint.tops.iter().filter(|top| top.is_dir()).chain(&ours).cloned());
        self.layer = Some(Layer::new(View::start(&self.home.join("stage"), &written, blueprint.layer_bytes)?));
        Ok(())
    }

    /// The confinement for a supervisor of this sandbox. It is of no use after a reset.
    pub fn confinement(&self, access: Access) -> Option<Confinement> {
        let blueprint = &self.blueprint;
        let caches = blueprint.package_caches.iter().filter(|_| access == Access::Downloads);
        let mut copies = vec![(self.copy.mirror.clone(), self.copy.mirror.clone())];
        let mut uncopied: Vec<_> = blueprint.uncopied.iter().map(|part| (part.clone(), part.clone())).collect();
        if blueprint.starts_in_project {
            copies.clear();
        } else {
            uncopied.extend(blueprint.uncopied.iter().map(|part| (part.clone(), self.path(part))));
        }
        if blueprint.has_view() {
            copies.splice(..0, blueprint.tops.iter().map(|top| (self.path(top), top.clone())));
        }
        (blueprint.mechanism != Mechanism::Off).then(|| Confinement {
            view: self.layer.as_ref().map(|layer| layer.view.address()),
            copies,
            uncopied,
            writable: blueprint.writable.iter().chain(caches).cloned().collect(),
            scratch: vec![self.scratch.path.clone(), blueprint.exchange_folder()],
            support: vec![blueprint.support()],
            has_network: access != Access::Isolated,
            refuses_services: blueprint.starts_in_project,
            machine: blueprint.machine.clone(),
        })
    }

    /// A job that starts in the copy of `dir`, has `temp` as its `TMPDIR`, and in which git finds only the copy.
    pub fn job(&self, command: &CommandLine, dir: &Path, temp: &Path) -> Job {
        let mut job = Job { argv: command.argv(), dir: self.seen(dir), ..Job::default() };
        job.env.extend(GIT_VARIABLES.map(|name| (name.to_owned(), None)));
        job.set("GIT_CEILING_DIRECTORIES", self.mirror());
        job.set("TMPDIR", temp);
        job
    }

    /// The folder that holds the copy.
    pub fn mirror(&self) -> &Path {
        &self.copy.mirror
    }

    /// Where the copy of `original` is.
    pub fn path(&self, original: &Path) -> PathBuf {
        self.copy.path(original)
    }

    /// Where commands see the copy of `original`.
    pub fn seen(&self, original: &Path) -> PathBuf {
        if self.blueprint.starts_in_project { original.to_owned() } else { self.path(original) }
    }

    /// Where we find the file of the copy that commands see at this path.
    pub fn behind(&self, seen: &Path) -> PathBuf {
        if seen.starts_with(self.mirror()) { seen.to_owned() } else { self.path(seen) }
    }

    /// The folder in which commands see all that is copied.
    pub fn seen_top(&self) -> PathBuf {
        let tops = &self.blueprint.tops;
        let common = tops[0].ancestors().find(|folder| tops.iter().all(|top| top.starts_with(folder)));
        self.seen(common.unwrap_or(Path::new("/")))
    }

    /// A folder on each file system that commands can fill, as they see it.
    pub fn disks(&self) -> Vec<PathBuf> {
        let layer = self.layer.as_ref().map(|_| PathBuf::from("/"));
        [self.seen(&self.blueprint.snapshot.trees[0]), self.scratch.path.clone()].into_iter().chain(layer).collect()
    }

    /// Text with the copy's paths turned into the project's.
    pub fn unmirrored(&self, text: &str) -> String {
        text.replace(&*self.copy.mirror.to_string_lossy(), "")
    }

    /// Records the copy as it is before any mutant, for the next run to go back to.
    pub fn save(&mut self) -> Result<(), SystemError> {
        if self.is_damaged {
            return Ok(());
        }
        let path = self.home.join(STATE_FILE);
        let state = postcard::to_stdvec(&(&self.build_history, &self.backups.wanted, self.copy.inventory.saved()));
        write_atomically(&path, &state.map_err(std::io::Error::other).doing("write", &path)?)
    }

    /// Declares that mutants will be built from now on, so that later backups are not kept for the next run.
    pub fn expect_mutants(&mut self) {
        self.backups.generation = Generation::Latest;
    }

    /// Keeps the next run from using anything that this one has built.
    pub fn discard(&self) -> Result<(), SystemError> {
        remove(&self.home.join(STATE_FILE))
    }

    /// Makes the copy and the view anew. No command may be running.
    pub fn reset(&mut self) -> Result<(), SystemError> {
        self.discard()?;
        self.layer = None;
        remove(&self.copy.mirror)?;
        self.copy = ProjectCopy::open(self.copy.mirror.clone(), self.blueprint.clone(), Vec::new(), &self.backups)?;
        self.open_view()?;
        self.is_damaged = false;
        self.is_reused = false;
        self.is_seeded = false;
        Ok(())
    }

    /// Changes to a newer blueprint, and copies these files anew from it. No test may be running.
    pub fn update(&mut self, blueprint: Arc<Blueprint>, files: &[PathBuf]) -> Result<(), SystemError> {
        self.blueprint = blueprint.clone();
        self.copy.update(blueprint, files)
    }

    /// Replaces a file of the project with one that is newer than anything built so far.
    pub fn write(&mut self, original: &Path, content: &[u8]) -> Result<(), SystemError> {
        self.copy.write(original, content)
    }

    pub fn touch(&mut self, original: &Path) -> Result<(), SystemError> {
        self.copy.touch(original)
    }

    /// Starts to count how often commands open these files of the project.
    pub fn count_opens(&mut self, originals: impl Iterator<Item = impl AsRef<Path>>) -> OpenCounter {
        let paths = Vec::from_iter(originals.map(|original| self.path(original.as_ref())));
        let inventory = &mut self.copy.inventory;
        let is_unchanged = |path: &&PathBuf| inventory.items.get(*path).map(|item| item.stamp) == Stamp::at(path);
        let unchanged = Vec::from_iter(paths.iter().filter(is_unchanged));
        let counter = OpenCounter::new(&paths);
        // The counter may have set their times, which must not be taken for a test's doing.
        for path in unchanged {
            inventory.accept(path);
        }
        counter
    }

    /// Gives a file a fixed time long ago, so that a cache of compiled scripts takes it for settled.
    pub fn backdate(&mut self, original: &Path) -> Result<(), SystemError> {
        self.copy.backdate(original)
    }

    /// Gives a new copy what the user has built, as if `build` had made it.
    pub fn start_from_users_build(&mut self, build: &str) -> Result<(), SystemError> {
        if self.is_reused || !self.blueprint.starts_in_project {
            return Ok(());
        }
        warm::copy_builds(&self.blueprint, &self.copy.mirror, build)?;
        self.adopt(Maker::Build)?;
        self.is_seeded = self.copy.inventory.items.values().any(|item| item.maker == Some(Maker::Build));
        if self.is_seeded {
            for (file, time) in warm::backdated_files(&self.blueprint.clone()) {
                self.copy.set_time(file, time)?;
            }
        }
        Ok(())
    }

    /// Takes over what another worker has built of the unmutated code. False if that build also changed something
    /// outside its copy, so that it must be run here too.
    pub fn take_build(&mut self, model: &Self) -> Result<bool, SystemError> {
        self.copy.take_products(&model.copy)?;
        self.adopt(Maker::Build)?;
        self.build_history.longest_build = model.build_history.longest_build;
        self.build_history.largest_build = model.build_history.largest_build;
        Ok(model.layer.as_ref().is_some_and(|layer| !layer.holds_build()))
    }

    /// Keeps whatever `setup` or `build` has done.
    pub fn adopt(&mut self, maker: Maker) -> Result<(), SystemError> {
        self.copy.adopt(maker, &self.backups)?;
        self.layer.as_mut().map_or(Ok(()), |layer| layer.adopt(maker, &self.backups))
    }

    /// Undoes whatever the tests have done, or finds that only a reset can.
    pub fn repair(&mut self, after: After) -> Result<(), SystemError> {
        let (changed, is_whole) = self.copy.repair(after, &mut self.backups)?;
        self.repaired = changed;
        self.is_damaged |= !is_whole;
        if let Some(layer) = &mut self.layer {
            match layer.repair(&mut self.backups) {
                Some(changed) => self.repaired.extend(changed),
                None => self.is_damaged = true,
            }
        }
        Ok(())
    }

    /// What the tests have changed in the copy, in the private layer and in their temporary folder.
    fn changes(&mut self) -> Option<Changes> {
        let mut changes = self.layer.as_mut().map_or(Some(Changes::new()), Layer::peek)?;
        let (mirror, temp) = (self.copy.mirror.clone(), self.scratch.path.join("tmp"));
        changes.extend(self.copy.inventory.peek().into_iter().map(|path| checkpoint::change(&mirror, path)));
        let temporary = walkdir::WalkDir::new(&temp).follow_root_links(false).into_iter().flatten();
        changes.extend(temporary.map(|entry| checkpoint::change(&temp, entry.into_path())));
        Some(changes)
    }

    /// Whether the tests have left nothing but their empty temporary folder.
    pub fn is_untouched(&mut self) -> bool {
        self.changes().is_some_and(|changes| changes.len() == 1)
    }

    /// Remembers what the tests have changed so far. False if it could not be brought back.
    pub fn save_checkpoint(&mut self) -> Result<bool, SystemError> {
        if !self.is_at_checkpoint() {
            self.checkpoint = match self.changes() {
                Some(changes) => Checkpoint::save(self.home.join("checkpoint"), changes)?,
                None => None,
            };
        }
        Ok(self.checkpoint.is_some())
    }

    pub fn is_at_checkpoint(&mut self) -> bool {
        let changes = self.changes();
        self.checkpoint.as_ref().is_some_and(|checkpoint| Some(&checkpoint.changes) == changes.as_ref())
    }

    /// Brings back what was saved, after a repair. False if that cannot be done again.
    pub fn return_to_checkpoint(&mut self) -> Result<bool, SystemError> {
        let Some(mut checkpoint) = self.checkpoint.take() else { return Ok(false) };
        checkpoint.apply()?;
        // The files are new ones, so their stamps differ from those that were saved.
        let changes = self.changes().unwrap_or_default();
        if changes.keys().eq(checkpoint.changes.keys()) {
            checkpoint.changes = changes;
            self.checkpoint = Some(checkpoint);
            return Ok(true);
        }
        self.save_checkpoint()
    }

    /// Undoes what the last build with a mutant did besides building, ahead of the next.
    pub fn undo_build(&mut self) -> Result<(), SystemError> {
        let (changed, is_whole) = self.copy.undo_build(&mut self.backups)?;
        self.repaired = changed;
        if !is_whole {
            self.is_damaged = true;
        } else if let Some(layer) = &mut self.layer {
            self.is_damaged |= layer.undo_build(&mut self.backups).is_none();
        }
        Ok(())
    }

    /// Whether the edited files must be written again, to be newer than what a repair has restored.
    pub fn take_outdated_edits(&mut self) -> bool {
        std::mem::take(&mut self.copy.outdates_edits)
    }

    /// Gives the copy a folder that the project lacks.
    pub fn make_folder(&mut self, original: &Path) -> Result<(), SystemError> {
        self.copy.make_folders(original)
    }

    /// Commands that finish moving the build folders that were copied from the project.
    pub fn reconfigure_commands(&self) -> Vec<CommandLine> {
        let relocated = self.blueprint.snapshot.entries.iter().filter(|(_, entry)| entry.kind == Kind::Relocated);
        relocated
            .filter_map(|(original, _)| foreign::reconfigure_command(&self.path(original), &self.seen(original)))
            .collect()
    }

    /// Whether the build notices an edit to a header by itself.
    pub fn tracks_headers(&self) -> bool {
        self.copy.tracks_headers()
    }
}

pub fn is_version_control(path: &Path) -> bool {
    path.components().any(|part| [".git", ".hg", ".svn", ".jj"].iter().any(|name| part.as_os_str() == *name))
}

//! `mutate run --watch`: one round for all mutants, and then one for each save.

mod files;
mod history;
mod round;
mod saves;

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use files::{FileStates, WatchedFiles};
use history::History;
use saves::Saves;

use super::{Project, RunOptions, Selection};
use crate::execute::RunError;
use crate::mutant::Event;
use crate::process::{Interrupt, scheduler};
use crate::source::{Diagnostic, Source};
use crate::store::Results;

/// Who is told of the rounds.
pub trait Viewer {
    /// Reads the settings. It also returns the files that the reports of each round go to.
    fn open_project(&self) -> Result<(Project, Vec<PathBuf>), Diagnostic>;

    /// A round begins. No file has been saved before the first.
    fn begin(&self, saved: &[String]);

    fn observe(&self, event: Event);

    fn show(&self, project: &Project, results: &Results, sources: &[Arc<Source>]) -> Result<(), RunError>;

    /// A round has no result, so the watcher waits for the next save.
    fn fail(&self, error: &RunError);
}

struct Watcher<'a> {
    viewer: &'a dyn Viewer,
    selection: &'a Selection,
    options: &'a RunOptions,
    saves: Saves,
    /// The files as they were when the current or the last round began.
    tree: RefCell<Arc<FileStates>>,
    /// That round has a result, or has failed.
    has_ended: std::cell::Cell<bool>,
    history: RefCell<History>,
}

/// Goes on until it is interrupted. Only a mistake in the command line or in the first settings ends it sooner.
pub fn watch(
    viewer: &dyn Viewer,
    selection: &Selection,
    options: &RunOptions,
    interrupt: &Interrupt,
) -> Result<(), RunError> {
    let (project, reports) = viewer.open_project()?;
    let scope = WatchedFiles::of(&project, &reports);
    let saves = Saves::start(scope.clone())?;
    let tree = RefCell::new(saves.latest());
    let watcher =
        Watcher { viewer, selection, options, saves, tree, has_ended: false.into(), history: RefCell::default() };
    let mut opened = Ok((project, scope));
    let mut opened_at = watcher.saves.latest();
    viewer.begin(&[]);
    for attempt in 0.. {
        let outcome = match &opened {
            Ok((project, scope)) => watcher.run_rounds(project, scope, interrupt),
            Err(_) => Ok(()),
        };
        match outcome {
            Err(error @ (RunError::Usage(_) | RunError::System(_))) if attempt == 0 => return Err(error),
            Err(RunError::Overtaken) | Ok(()) => {}
            Err(error) => watcher.fail(&error),
        }
        let Some(tree) = scheduler()?.block_on(interrupt.guard(watcher.next_tree())) else { break };
        watcher.begin(tree.clone());
        // A new file may be a source, and any that is no code may hold settings.
        let is_edited_code = |path: &PathBuf| tree.has(path) && opened_at.has(path) && !tree.text(path).is_empty();
        if opened.is_err() || !tree.saved_since(&opened_at).iter().all(is_edited_code) {
            opened = watcher.reopen().inspect_err(|error| watcher.fail(error));
            opened_at = watcher.tree.borrow().clone();
        }
    }
    Ok(())
}

impl Watcher<'_> {
    fn reopen(&self) -> Result<(Project, WatchedFiles), RunError> {
        let (project, reports) = self.viewer.open_project()?;
        let scope = WatchedFiles::of(&project, &reports);
        self.saves.set_watched(scope.clone())?;
        self.begin(self.saves.latest());
        Ok((project, scope))
    }

    fn is_overtaken_by(&self, tree: &Arc<FileStates>) -> bool {
        !Arc::ptr_eq(tree, &self.tree.borrow())
    }

    /// The files for the next round: those of a round that could not be finished, or else those after the next save.
    async fn next_tree(&self) -> Arc<FileStates> {
        self.saves.until(|tree| !self.has_ended.get() || self.is_overtaken_by(tree)).await
    }

    fn begin(&self, tree: Arc<FileStates>) {
        let before = self.tree.replace(tree.clone());
        if !Arc::ptr_eq(&before, &tree) {
            self.viewer.begin(&names(&tree.saved_since(&before)));
        }
        self.has_ended.set(false);
    }

    fn fail(&self, error: &RunError) {
        // A file that was read halfway through a save is no news.
        if !self.is_overtaken_by(&self.saves.latest()) {
            self.viewer.fail(error);
            self.has_ended.set(true);
        }
    }
}

/// Paths as the user would type them.
fn names(paths: &[PathBuf]) -> Vec<String> {
    let here = std::env::current_dir().unwrap_or_default();
    paths.iter().map(|path| crate::discover::files::relative(&here, path)).collect()
}

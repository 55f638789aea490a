//! What `mutate run --watch` prints.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use super::options::Output;
use super::peers::Loggers;
use super::{note, print, print_data, print_error, report};
use crate::execute::RunError;
use crate::mutant::Event;
use crate::report::progress::Progress;
use crate::report::{Format, Report, round, text};
use crate::session::{Overrides, Project, Selection, Viewer};
use crate::source::{Diagnostic, Source, counted, printable_line};
use crate::store::Results;

const WAITING: &str = "Waiting for a save. Ctrl-C ends the watch.";

pub struct Terminal<'a> {
    pub overrides: &'a Overrides,
    pub selection: &'a Selection,
    pub loggers: &'a Loggers,
    pub format: Output,
    pub lists_all: bool,
    /// The progress of the round that is under way, and whether that is the first.
    pub progress: RefCell<Option<(Progress, bool)>>,
}

impl Terminal<'_> {
    fn reports(&self, project: &Project) -> Result<Vec<(Format, Option<PathBuf>)>, Diagnostic> {
        let mut reports = report::configured(&project.settings)?;
        self.loggers.apply(&mut reports);
        Ok(reports)
    }
}

impl Viewer for Terminal<'_> {
    fn open_project(&self) -> Result<(Project, Vec<PathBuf>), Diagnostic> {
        let project = Project::open(self.overrides, &self.selection.paths)?;
        if let (Some(assumed), None) = (&project.assumed, &*self.progress.borrow()) {
            note(assumed);
        }
        let files = self.reports(&project)?.into_iter().filter_map(|(_, file)| file).collect();
        Ok((project, files))
    }

    fn begin(&self, saved: &[String]) {
        let stopped = self.progress.take();
        if let Some((progress, _)) = &stopped {
            progress.clear();
        }
        let again = if stopped.is_some() { ", so the round starts again" } else { "" };
        match saved {
            [] => {}
            [file] => note(&format!("\n{} has changed{again}.", printable_line(file))),
            [file, others @ ..] => {
                note(&format!(
                    "\n{} and {} have changed{again}.",
                    printable_line(file),
                    counted(others.len(), "other file")
                ));
            }
        }
        let is_first = saved.is_empty() || stopped.is_some_and(|(_, is_first)| is_first);
        self.progress.replace(Some((Progress::new(false, Default::default()), is_first)));
    }

    fn observe(&self, event: Event) {
        // The steps of a round would fill a log if each round named them.
        if let Some((progress, is_first)) = &*self.progress.borrow()
            && (*is_first || progress.is_drawn() || !matches!(event, Event::Phase(_)))
        {
            progress.handle(event);
        }
    }

    fn show(&self, project: &Project, results: &Results, sources: &[Arc<Source>]) -> Result<(), RunError> {
        if let Some((progress, _)) = self.progress.take() {
            progress.finish();
        }
        let mut report = Report::new(results, sources);
        report.lists_all = self.lists_all;
        // The reports come first, so that whoever follows the output finds them written.
        report::write_all(&project.store, results, self.reports(project)?, self.format, self.lists_all)?;
        match (self.format, results.run.round.as_ref().filter(|round| round.number > 1)) {
            (Output::Json, _) => print_data(&report.render(Format::Json))?,
            (Output::Text, Some(changes)) => print(&round::text(&report, changes))?,
            (Output::Text, None) => print(&text::whole(&report))?,
        }
        note(WAITING);
        Ok(())
    }

    fn fail(&self, error: &RunError) {
        if let Some((progress, _)) = self.progress.take() {
            progress.clear();
        }
        print_error(error);
        note(WAITING);
    }
}

//! What a traced run of the unmutated suite has shown, and what follows from it for each mutant.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::linking::{LibraryObject, library_objects, may_drop_object};
use super::{Judge, Ledger, Worker};
use crate::engine::{Assignment, MutantId, Test, TestId};
use crate::instrument::{Schema, TraceEvent};
use crate::language::has_extension;
use crate::mutant::{Method, Status, Verdict};
use crate::sandbox::OpenCounter;
use crate::source::SystemError;

const READ_AS_DATA: &str = "a test may read this code as text, and would not see a switched mutant there";
const PULLS_OBJECT: &str = "the edit may change what the linker takes from a library";

#[derive(Default)]
pub struct Coverage {
    /// The tests in the order in which the suite runs them. It is empty if they cannot be told apart.
    pub tests: Vec<Test>,
    /// The units that the suite runs, in a test or outside.
    pub reached: HashSet<usize>,
    by_unit: HashMap<usize, Arc<[TestId]>>,
    /// The files and the functions whose text the tests read.
    pub read_files: HashSet<Arc<str>>,
    read_functions: HashSet<String>,
    library_objects: Vec<LibraryObject>,
}

impl Coverage {
    /// Each test comes with the units that it runs.
    pub fn new(tests: Vec<(Test, HashSet<usize>)>, reached: HashSet<usize>, worker: &Worker, schema: &Schema) -> Self {
        let mut by_unit: HashMap<usize, Vec<TestId>> = HashMap::new();
        for (index, (_, units)) in tests.iter().enumerate() {
            units.iter().for_each(|&unit| by_unit.entry(unit).or_default().push(TestId(index)));
        }
        Self {
            tests: tests.into_iter().map(|(test, _)| test).collect(),
            reached,
            by_unit: by_unit.into_iter().map(|(unit, tests)| (unit, tests.into())).collect(),
            read_files: HashSet::new(),
            read_functions: read_functions(worker, schema),
            library_objects: if schema.switching.spec.links_by_name {
                library_objects(worker.sandbox.mirror())
            } else {
                Vec::new()
            },
        }
    }

    /// Why a mutant may matter without its code being run.
    pub fn doubt(&self, ledger: &Ledger, index: usize) -> Option<&'static str> {
        let mutant = &ledger.mutants[index];
        let is_read = |function: &Arc<str>| self.read_functions.contains(&**function);
        if self.read_files.contains(&mutant.file) || mutant.function.as_ref().is_some_and(is_read) {
            return Some(READ_AS_DATA);
        }
        let source = &ledger.plan.targets[&mutant.file].subject.source;
        may_drop_object(&self.library_objects, mutant, &source.bytes).then_some(PULLS_OBJECT)
    }

    /// Judges the mutants whose code no test runs, and returns the others.
    pub fn settle_uncovered(
        &self,
        judge: &Judge,
        schema: &Schema,
        mutants: Vec<usize>,
    ) -> Result<Vec<usize>, SystemError> {
        let ledger = judge.ledger;
        ledger.loaded.borrow_mut().extend(self.reached.iter().map(|&unit| (schema.file_of(unit).clone(), true)));
        let mut others = Vec::new();
        for index in mutants {
            let mutant = &ledger.mutants[index];
            if schema.placements[&index].probe.is_none_or(|probe| self.reached.contains(&probe)) {
                others.push(index);
            } else if let Some(doubt) = self.doubt(ledger, index) {
                judge.decline([index], doubt);
            } else {
                let reason = match ledger.is_loaded(&mutant.file) {
                    Some(true) => "no test runs this code",
                    _ => "no test runs this code; the tests may not even load this file",
                };
                let verdict = Verdict { reached: Some(0), ..Verdict::because(Status::Uncovered, reason) };
                judge.propose(index, Method::Coverage, verdict.into())?;
            }
        }
        Ok(others)
    }

    pub fn assignment(&self, judge: &Judge, schema: &Schema, index: usize) -> Assignment {
        let mutant = &judge.ledger.mutants[index];
        let source = &judge.ledger.plan.targets[&mutant.file].subject.source;
        let covering = schema.placements[&index].probe.and_then(|probe| self.by_unit.get(&probe));
        let history = judge.ledger.journal.borrow().history(mutant).map(|verdict| verdict.killed_by.clone());
        Assignment {
            mutant: MutantId(index),
            covering: covering.cloned().unwrap_or_default(),
            history: history.unwrap_or_default(),
            line: source.text(source.line_span(mutant.line)).into_owned(),
            doubt: self.doubt(judge.ledger, index),
        }
    }
}

/// Starts counting how often the schema's files are opened in a worker's copy.
pub fn count_opens(worker: &Worker, schema: &Schema) -> OpenCounter {
    let path = |file: &Arc<str>| worker.sandbox.path(&worker.plan.targets[file].path);
    OpenCounter::new(&schema.files().map(path).collect::<Vec<_>>())
}

/// The files that were opened more often than they were loaded as code.
pub fn read_files(worker: &Worker, schema: &Schema, opens: Vec<usize>, events: &[TraceEvent]) -> HashSet<Arc<str>> {
    let mut loads: HashMap<&PathBuf, usize> = HashMap::new();
    for event in events {
        if let TraceEvent::Load(path) = event {
            *loads.entry(path).or_default() += 1;
        }
    }
    let is_read = |(file, opens): &(&Arc<str>, usize)| {
        *opens > loads.get(&worker.sandbox.seen(&worker.plan.targets[*file].path)).copied().unwrap_or(0)
    };
    schema.files().zip(opens).filter(is_read).map(|(file, _)| file.clone()).collect()
}

/// The names of the functions whose code any file of the project asks for, in a language that keeps it.
fn read_functions(worker: &Worker, schema: &Schema) -> HashSet<String> {
    let (Some(pattern), Some(file)) = (&schema.switching.spec.reflection, schema.files().next()) else {
        return HashSet::new();
    };
    let extensions = &worker.plan.targets[file].subject.language.spec.extensions;
    let mut names = HashSet::new();
    for path in worker.plan.blueprint.snapshot.entries.keys().filter(|path| has_extension(path, extensions)) {
        let code = std::fs::read(path).unwrap_or_default();
        let named = pattern.captures_iter(&code).filter_map(|found| found.get(1));
        names.extend(named.map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned()));
    }
    names
}

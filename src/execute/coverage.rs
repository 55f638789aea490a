//! What a traced run of the unmutated suite has shown, and what follows from it for each mutant.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::linking::{LibraryObject, library_objects, may_drop_object};
use super::{Judge, Ledger, Worker};
use crate::engine::{Assignment, MutantId, Test, TestId};
use crate::explain::is_proved_same;
use crate::instrument::{Schema, TraceEvent};
use crate::language::has_extension;
use crate::mutant::{Method, Status, Verdict};
use crate::observe::Observations;
use crate::sandbox::OpenCounter;
use crate::source::SystemError;

const READ_AS_DATA: &str = "a test may read this code as text, and would not see a switched mutant there";
const PULLS_OBJECT: &str = "the edit may change what the linker takes from a library";

/// Which tests run which units, and what else the tests do with the code.
#[derive(Default)]
pub struct Coverage {
    /// The tests in the order in which the suite runs them. It is empty if they cannot be told apart.
    pub tests: Vec<Test>,
    /// The units that the suite runs, in a test or outside.
    pub reached: HashSet<usize>,
    /// Those of them that an interpreter runs before the first test.
    pub at_load_time: HashSet<usize>,
    by_unit: HashMap<usize, Arc<[TestId]>>,
    /// The files and the functions whose text the tests read.
    pub read_files: HashSet<Arc<str>>,
    read_functions: HashSet<String>,
    library_objects: Vec<LibraryObject>,
    /// The values of the same run, if it observed any.
    pub observations: Observations,
}

impl Coverage {
    /// Each test comes with the units that it runs.
    pub fn new(tests: Vec<(Test, HashSet<usize>)>, reached: HashSet<usize>, worker: &Worker, schema: &Schema) -> Self {
        let mut by_unit: HashMap<usize, Vec<TestId>> = HashMap::new();
        for (index, (_, units)) in tests.iter().enumerate() {
            for &unit in units {
                by_unit.entry(unit).or_default().push(TestId(index));
            }
        }
        Self {
            tests: tests.into_iter().map(|(test, _)| test).collect(),
            reached,
            at_load_time: HashSet::new(),
            by_unit: by_unit.into_iter().map(|(unit, tests)| (unit, tests.into())).collect(),
            read_files: HashSet::new(),
            observations: Observations::default(),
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

    /// Whether the suite runs a mutant's code, or may.
    pub fn is_reached(&self, schema: &Schema, index: usize) -> bool {
        schema.placements[&index].probe.is_none_or(|probe| self.reached.contains(&probe))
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
            if self.is_reached(schema, index) {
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

    /// The tests that run a mutant's code, in order.
    pub fn covering(&self, schema: &Schema, index: usize) -> Arc<[TestId]> {
        schema.placements[&index].probe.and_then(|probe| self.by_unit.get(&probe)).cloned().unwrap_or_default()
    }

    /// Judges the mutants that the observed values show to change nothing.
    pub fn settle_unchanged(&self, judge: &Judge, schema: &Schema, mutants: Vec<usize>) -> Result<(), SystemError> {
        let is_same = |&index: &usize| {
            schema.context(index).is_some_and(|(context, observation_plan)| {
                is_proved_same(&context, &observation_plan, &self.observations)
            })
        };
        for index in mutants.into_iter().filter(is_same) {
            let (covering, mut verdict) = (self.covering(schema, index), Verdict::new(Status::Survived));
            verdict.set_reach(covering.iter().map(|test| &self.tests[test.0].name), judge.ledger.plan.matrix);
            judge.propose(index, Method::Values, verdict.into())?;
        }
        Ok(())
    }

    pub fn assignment(&self, judge: &Judge, schema: &Schema, index: usize) -> Assignment {
        let mutant = &judge.ledger.mutants[index];
        let source = &judge.ledger.plan.targets[&mutant.file].subject.source;
        let history = judge.ledger.journal.borrow().history(mutant).map(|verdict| verdict.killed_by.clone());
        Assignment {
            mutant: MutantId(index),
            covering: self.covering(schema, index),
            runs_at_load_time: schema.placements[&index].probe.is_some_and(|probe| self.at_load_time.contains(&probe)),
            history: history.unwrap_or_default(),
            line: source.text(source.line_span(mutant.line)).into_owned(),
            doubt: self.doubt(judge.ledger, index),
        }
    }
}

/// Starts counting how often the schema's files are opened in a worker's copy.
pub fn count_opens(worker: &mut Worker, schema: &Schema) -> OpenCounter {
    let targets = &worker.plan.targets;
    worker.sandbox.count_opens(schema.files().map(|file| &targets[file].path))
}

/// The samples among events. Each belongs to the test that ends after it, unless it came before that test began.
pub fn read_observations<'a>(events: impl DoubleEndedIterator<Item = &'a TraceEvent>) -> Observations {
    let (mut samples, mut test) = (Vec::new(), None);
    for event in events.rev() {
        match event {
            TraceEvent::End { name, .. } => test = Some(Arc::from(name.as_str())),
            TraceEvent::Begin => test = None,
            TraceEvent::Value(unit, sample) => samples.push((*unit, sample, test.clone())),
            _ => {}
        }
    }
    let mut observations = Observations::default();
    for (unit, sample, test) in samples.into_iter().rev() {
        observations.add(unit, sample, test.as_ref());
    }
    observations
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
    for path in worker.sandbox.blueprint.snapshot.entries.keys().filter(|path| has_extension(path, extensions)) {
        let code = std::fs::read(path).unwrap_or_default();
        let named = pattern.captures_iter(&code).filter_map(|found| found.get(1));
        names.extend(named.map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned()));
    }
    names
}

//! A copy that is built with all mutants in it, and its tests.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use super::reach::Test;
use super::worker::Trial;
use super::{Baseline, Harness, Outcome, Ruling, RunError, Worker, write_script};
use crate::mutant::Status;
use crate::process::{End, Finished, Job};
use crate::runner::selector::{FirstRun, Listed, Program, Selector};
use crate::sandbox::After;
use crate::switch::diagnostics::{Complaint, complaints};
use crate::switch::{Control, Rendered, Schema};

/// Names beyond this many bytes would not fit in one argument.
const MAX_SELECTION_BYTES: usize = 100 << 10;

/// Puts the switched or probed files in the worker's copy.
pub fn install(worker: &mut Worker, schema: &Schema, control: &Control) -> Result<Vec<Option<Rendered>>, RunError> {
    worker.restore()?;
    // Under one name from run to run, since the build may name its output after it.
    if let Some((variable, script)) = &schema.switching.spec.compiler_wrapper
        && worker.job(&worker.test_command().value).variable(variable).is_none()
    {
        let path = worker.sandbox.home().join("compiler");
        write_script(&path, script)?;
        worker.wrapper = Some((variable.clone(), path));
    }
    let rendered = schema.render(control);
    for (file, text) in schema.files().zip(&rendered) {
        if let Some(text) = text {
            worker.edit(&worker.plan.targets[file], text.text.as_slice().into())?;
        }
    }
    Ok(rendered)
}

/// Builds what is in the copy. If it fails, returns the errors that lie in the schema's files.
pub async fn build(
    worker: &mut Worker<'_>,
    schema: &Schema<'_>,
) -> Result<Option<(Finished, Vec<Complaint>)>, RunError> {
    let spec = &schema.switching.spec;
    let marks = spec.diagnostic_lines.as_ref().map(|pattern| pattern.text.clone());
    let adjust = |job: &mut Job| (job.marks, job.timeout) = (marks.clone(), job.timeout.map(|limit| limit * 5));
    let built = match worker.build_with(adjust).await? {
        Some(built) => built,
        // The test command does the building.
        None => {
            let mut job = worker.test_job(true)?;
            job.timeout = Some(Duration::from_secs(60) + worker.sandbox.memory.longest_build * 10);
            adjust(&mut job);
            worker.test(&job, After::UnmutatedTests).await?.finished
        }
    };
    let paths: Vec<_> = schema.files().map(|file| worker.sandbox.path(&worker.plan.targets[file].path)).collect();
    let found = complaints(spec, &built.marks, &paths.iter().map(AsRef::as_ref).collect::<Vec<&Path>>());
    Ok((!built.succeeded()).then_some((built, found)))
}

pub struct Switched<'a> {
    schema: &'a Schema<'a>,
    baseline: &'a Baseline,
    control: Control,
    selector: Option<&'static dyn Selector>,
    /// If there are none, the test command is run as it is.
    programs: Vec<Program>,
    /// Each with the position of its program.
    pub tests: Vec<(usize, Listed)>,
    /// The units that the whole suite runs, once for each process.
    pub hits: Vec<usize>,
    /// The units that its programs run when they are started directly.
    pub replayed: HashSet<usize>,
    /// How long the listing of a program took.
    pub startup: Duration,
}

impl<'a> Switched<'a> {
    /// Runs the built tests with no mutant on. `None` if they do not pass so.
    pub async fn open(
        worker: &mut Worker<'_>,
        schema: &'a Schema<'a>,
        baseline: &'a Baseline,
        control: Control,
    ) -> Result<Option<Self>, RunError> {
        let selector = worker.plan.runner.and_then(|runner| runner.selector());
        let mut switched = Self {
            schema,
            baseline,
            control,
            selector,
            programs: Vec::new(),
            tests: Vec::new(),
            hits: Vec::new(),
            replayed: HashSet::new(),
            startup: Duration::ZERO,
        };
        let (test, folder) = (&worker.test_command().value, worker.empty("programs")?);
        let mut usual = worker.test_job(!worker.plan.matrix)?;
        usual.memory = Some(baseline.memory);
        let mut job = Job { timeout: Some(baseline.limit * 4), ..usual.clone() };
        selector.iter().try_for_each(|selector| selector.record(test, &mut job, &folder))?;
        let mut trial = switched.traced(worker, &job).await?;
        if baseline.verdict(&trial).status != Status::Survived && job.argv != usual.argv {
            switched.selector = None;
            trial = switched.traced(worker, &Job { timeout: job.timeout, ..usual.clone() }).await?;
        }
        if baseline.verdict(&trial).status != Status::Survived {
            return Ok(None);
        }
        switched.hits = switched.control.hits()?;
        switched.control.activate(&[])?;
        let first = FirstRun {
            test,
            job: usual,
            endings: baseline.endings,
            marks: &trial.finished.marks,
            unswitched_marks: &baseline.marks,
            folder: &folder,
        };
        switched.programs = switched.selector.map(|selector| selector.programs(&first)).unwrap_or_default();
        switched.list(worker).await?;
        Ok(Some(switched))
    }

    async fn traced(&mut self, worker: &mut Worker<'_>, job: &Job) -> Result<Trial, RunError> {
        self.control.start_trace()?;
        Ok(worker.test(job, After::UnmutatedTests).await?)
    }

    async fn list(&mut self, worker: &mut Worker<'_>) -> Result<(), RunError> {
        for (number, program) in self.programs.iter_mut().enumerate() {
            let mut listed = None;
            if let Some((lister, selector)) = program.lister.as_ref().zip(self.selector) {
                let finished = worker
                    .test(&Job { timeout: Some(self.baseline.limit), ..lister.clone() }, After::UnmutatedTests)
                    .await?
                    .finished;
                self.startup = self.startup.max(finished.elapsed);
                listed =
                    Some(selector.listed(&finished.marks)).filter(|tests| finished.succeeded() && !tests.is_empty());
            }
            program.lister.take_if(|_| listed.is_none());
            let mut seen = HashSet::new();
            let tests = listed.unwrap_or_else(|| vec![Listed { key: String::new(), name: program.name.clone() }]);
            self.tests
                .extend(tests.into_iter().filter(|test| seen.insert(test.key.clone())).map(|test| (number, test)));
        }
        Ok(())
    }

    /// Goes back to the whole test command.
    pub fn forget_programs(&mut self) {
        (self.programs, self.tests) = Default::default();
    }

    /// Runs one test in a process of its own, so that it computes for itself whatever is cached.
    pub async fn survey(&mut self, worker: &mut Worker<'_>, test: usize) -> Result<Test, RunError> {
        self.control.start_trace()?;
        let (outcome, cost) = self.run_tests(worker, Some(&[test]), self.baseline.limit).await?;
        Ok(Test {
            name: self.tests[test].1.name.clone(),
            cost,
            probes: self.control.hits()?,
            stands_alone: matches!(outcome, Outcome::Passed),
        })
    }

    /// The time of these tests with no mutant, if they pass.
    pub async fn time(
        &mut self,
        worker: &mut Worker<'_>,
        tests: Option<&[usize]>,
    ) -> Result<Option<Duration>, RunError> {
        // The test command as it is has been traced already.
        if self.programs.is_empty() {
            self.control.activate(&[])?;
            self.replayed.extend(&self.hits);
        } else {
            self.control.start_trace()?;
        }
        let (outcome, time) = self.run_tests(worker, tests, self.baseline.limit * 2).await?;
        self.replayed.extend(self.control.hits()?);
        Ok(matches!(outcome, Outcome::Passed).then_some(time))
    }

    async fn run_tests(
        &mut self,
        worker: &mut Worker<'_>,
        tests: Option<&[usize]>,
        limit: Duration,
    ) -> Result<(Outcome, Duration), RunError> {
        if worker.sandbox.is_damaged && worker.build().await?.is_some_and(|built| !built.succeeded()) {
            return Ok((Outcome::Doubtful, Duration::ZERO));
        }
        let (mut outcome, mut time) = (Outcome::Passed, Duration::ZERO);
        for (mut program, is_one_test) in self.steps(worker, tests)? {
            (program.job.timeout, program.job.seeks_proof) = (Some(limit), true);
            program.job.stop.take_if(|_| worker.plan.matrix);
            let trial = worker.test_only(&program.job).await?;
            time += trial.finished.elapsed;
            outcome = match (outcome, self.outcome(&program, is_one_test, trial)) {
                (earlier, Outcome::Passed) => earlier,
                (Outcome::Failed(mut earlier), Outcome::Failed(later) | Outcome::Hung(later)) => {
                    earlier.verdict.killed_by.extend(later.verdict.killed_by);
                    Outcome::Failed(earlier)
                }
                (_, later) => later,
            };
            if !(matches!(outcome, Outcome::Passed) || worker.plan.matrix && matches!(outcome, Outcome::Failed(_))) {
                break;
            }
        }
        worker.tidy(After::MutatedTests)?;
        Ok((outcome, time))
    }

    /// The programs to run, narrowed to the tests.
    fn steps(&self, worker: &Worker, tests: Option<&[usize]>) -> Result<Vec<(Program, bool)>, RunError> {
        if self.programs.is_empty() {
            let job = Job { memory: Some(self.baseline.memory), ..worker.test_job(!worker.plan.matrix)? };
            return Ok(vec![(
                Program { job, lister: None, name: "".into(), endings: self.baseline.endings, is_meant_to_fail: false },
                false,
            )]);
        }
        worker.empty("runner")?;
        let whole = |program: &Program| (Program { lister: None, ..program.clone() }, program.lister.is_none());
        let Some(tests) = tests else { return Ok(self.programs.iter().map(whole).collect()) };
        let narrowed = |group: &[usize]| {
            let (mut program, is_one_test) = whole(&self.programs[self.tests[group[0]].0]);
            let keys: Vec<&str> = group.iter().map(|&test| self.tests[test].1.key.as_str()).collect();
            if let Some(selector) = self
                .selector
                .filter(|_| !is_one_test && keys.iter().map(|key| key.len() + 1).sum::<usize>() < MAX_SELECTION_BYTES)
            {
                selector.select(&mut program.job, &keys);
                program.endings = program.endings.min(1);
            }
            (program, is_one_test)
        };
        Ok(tests.chunk_by(|&one, &other| self.tests[one].0 == self.tests[other].0).map(narrowed).collect())
    }

    fn outcome(&self, program: &Program, is_one_test: bool, mut trial: Trial) -> Outcome {
        if program.is_meant_to_fail && matches!(trial.finished.end, End::Exited(_) | End::Signalled(_)) {
            trial.finished.end = End::Exited(trial.finished.succeeded().into());
        }
        let mut verdict = self.baseline.verdict_with(&trial, program.endings);
        let Finished { output: log, end, .. } = trial.finished;
        if is_one_test {
            verdict.killed_by = vec![program.name.clone()];
        }
        match verdict.status {
            Status::Survived => Outcome::Passed,
            _ if self.schema.switching.spec.doubt.as_ref().is_some_and(|doubt| doubt.is_match(log.as_bytes())) => {
                Outcome::Doubtful
            }
            _ if end == End::TimedOut => Outcome::Hung(Ruling { verdict, log }),
            Status::Killed | Status::Timeout => Outcome::Failed(Ruling { verdict, log }),
            _ => Outcome::Doubtful,
        }
    }
}

impl Harness for Switched<'_> {
    async fn run(
        &mut self,
        worker: &mut Worker<'_>,
        mutants: &[usize],
        tests: Option<&[usize]>,
        limit: Duration,
    ) -> Result<Outcome, RunError> {
        let arms: Vec<_> = mutants.iter().flat_map(|mutant| self.schema.seats[mutant].arms()).collect();
        self.control.activate(&arms)?;
        Ok(self.run_tests(worker, tests, limit).await?.0)
    }
}

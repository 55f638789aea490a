//! A copy that is built with all mutants in it, and its tests.

mod open;
mod survey;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use super::legacy::Change;
use super::worker::Trial;
use super::{Baseline, Harness, Limit, Outcome, Ruling, RunError, Worker};
use crate::mutant::Status;
use crate::process::{End, Finished, Job};
use crate::runner::selector::{Listed, Program, Selector};
use crate::sandbox::After;
use crate::switch::{Control, Schema, Stack};

/// Names beyond this many bytes would not fit in one argument.
const MAX_SELECTION_BYTES: usize = 100 << 10;
/// A stack must be this large to be seen filling.
const LEAST_LARGE_STACK: u64 = 96 << 20;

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
    /// The files that the last run left.
    files: Vec<Change>,
}

impl Switched<'_> {
    async fn run_tests(
        &mut self,
        worker: &mut Worker<'_>,
        tests: Option<&[usize]>,
        limit: Limit,
    ) -> Result<(Outcome, Duration), RunError> {
        // Without its control file, a switched program fails whichever mutant is on.
        if !self.control.is_in_place()
            || worker.sandbox.is_damaged && worker.build().await?.is_some_and(|built| !built.succeeded())
        {
            return Ok((Outcome::Doubtful, Duration::ZERO));
        }
        let (mut outcome, mut time) = (Outcome::Passed, Duration::ZERO);
        for (mut program, is_one_test) in self.steps(worker, tests)? {
            self.baseline.impose(limit, &mut program.job);
            program.job.stop.take_if(|_| worker.plan.matrix);
            let trial = worker.test_only(&program.job).await?;
            time += trial.finished.elapsed;
            let is_switchs_fault = self.may_be_large_frames(worker, &program.job, &trial.finished).await?;
            let latest = if is_switchs_fault { Outcome::Doubtful } else { self.outcome(&program, is_one_test, trial) };
            outcome = match (outcome, latest) {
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
        let temporary =
            worker.folder("tmp").read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name().into());
        let mut paths: Vec<PathBuf> = temporary.collect();
        if !self.control.is_in_place() {
            outcome = Outcome::Doubtful;
        }
        worker.tidy(After::MutatedTests)?;
        paths.append(&mut worker.sandbox.repaired);
        let is_new = |path: &PathBuf| !worker.plan.blueprint.snapshot.entries.contains_key(path);
        let change =
            |path: PathBuf| Change { place: path.display().to_string(), fills: is_new(&path), is_in_memory: false };
        self.files = paths.into_iter().map(change).collect();
        Ok((outcome, time))
    }

    /// An overflow is the mutant's own if it also fills a stack that has grown as much as any function.
    async fn may_be_large_frames(
        &self,
        worker: &mut Worker<'_>,
        job: &Job,
        first: &Finished,
    ) -> Result<bool, RunError> {
        let overflows =
            |stack: &Stack, run: &Finished| !run.succeeded() && stack.overflow.is_match(run.output.as_bytes());
        let Some(stack) = self.schema.switching.spec.stack.as_ref().filter(|stack| overflows(stack, first)) else {
            return Ok(false);
        };
        let usual = job.variable(&stack.variable).and_then(|bytes| bytes.parse().ok()).unwrap_or(stack.usual_bytes);
        let bytes = usual.saturating_mul(self.schema.growth()).max(LEAST_LARGE_STACK);
        let mut job = job.clone();
        self.baseline.impose(self.baseline.full(1), &mut job);
        job.set(&stack.variable, bytes.to_string());
        let second = worker.test_only(&job).await?.finished;
        // The main thread, and one whose size the code sets, take no notice of the variable.
        Ok(!overflows(stack, &second) || second.peak_memory < first.peak_memory + bytes / 3)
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
            _ if end == End::NotFound => Outcome::Doubtful,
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
        limit: Limit,
    ) -> Result<Outcome, RunError> {
        let arms: Vec<_> = mutants.iter().flat_map(|mutant| self.schema.seats[mutant].arms()).collect();
        self.control.activate(&arms)?;
        Ok(self.run_tests(worker, tests, limit).await?.0)
    }
}

//! Learns how a switched build's tests are run, or takes that over from another worker.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{ProgramsRun, Switched};
use crate::engine::{Outcome, Report, Run};
use crate::execute::{Judge, RunError, Worker, coverage};
use crate::framework::selector::{FirstRun, Listed};
use crate::instrument::{Schema, Switches};
use crate::process::{End, Job};
use crate::sandbox::{After, Maker, Relocation};

impl<'a> Switched<'a> {
    /// Finds the programs that the test command starts.
    pub async fn open(
        worker: &mut Worker<'_>,
        schema: &'a Schema<'a>,
        judge: &Judge<'_>,
        switches: Switches,
    ) -> Result<Self, RunError> {
        let baseline = &judge.baseline;
        let mut switched = Self {
            schema,
            baseline: baseline.clone(),
            switches,
            selector: worker.plan.runner.and_then(|runner| runner.selector()),
            programs: Vec::new(),
            tests: Vec::new(),
            command_hits: None,
            suite: None,
            startup: Duration::ZERO,
            suite_times: baseline.suite_times(worker, Duration::ZERO, baseline.time * 4),
            costs: Vec::new(),
            is_observed: false,
        };
        let Some(selector) = switched.selector else { return Ok(switched) };
        let (test, folder) = (&worker.test_command().value, worker.empty("programs")?);
        let job = Job { memory: Some(baseline.memory), ..worker.test_job(!worker.plan.matrix)? };
        let mut kept_lines = baseline.kept_lines.clone();
        if selector.changes_command() {
            let Some(recorded) = judge.retry_unmutated(async || switched.record(worker).await).await? else {
                switched.selector = None;
                return Ok(switched);
            };
            kept_lines = recorded;
            switched.command_hits = Some(switched.switches.hits(schema)?);
        }
        switched.switches.activate(&[])?;
        if let Some(describing) = selector.describe(test, job.clone(), &folder) {
            worker.test(&Job { timeout: Some(baseline.limit), ..describing }, After::UnmutatedTests).await?;
        }
        let (endings, unswitched_lines) = (baseline.endings, &baseline.kept_lines);
        let (kept_lines, folder, locate) = (&kept_lines, &folder, &|path: &Path| worker.sandbox.behind(path));
        switched.programs =
            selector.programs(&FirstRun { test, job, endings, kept_lines, unswitched_lines, folder, locate });
        switched.list(worker).await?;
        Ok(switched)
    }

    /// The same for another worker, with this one's programs, which were built after `since`.
    /// Gives `switches` back if they cannot be moved there.
    pub fn copy_to(
        &self,
        worker: &mut Worker<'_>,
        relocation: &Relocation,
        since: SystemTime,
        switches: Switches,
    ) -> Result<Result<Self, Switches>, RunError> {
        let is_moved = relocation.binaries(since)?;
        worker.sandbox.adopt(Maker::Build)?;
        if !is_moved {
            return Ok(Err(switches));
        }
        let mut programs = self.programs.clone();
        for job in programs.iter_mut().flat_map(|program| program.lister.iter_mut().chain([&mut program.job])) {
            for text in job.argv.iter_mut().chain(job.env.values_mut().flatten()) {
                *text = relocation.text(text);
            }
            job.dir = relocation.text(&job.dir.to_string_lossy()).into();
            job.disks = worker.sandbox.disks();
            worker.set_worker_variables(job);
        }
        let (tests, command_hits) = (self.tests.clone(), self.command_hits.clone());
        Ok(Ok(Self { programs, tests, command_hits, ..self.without_programs(switches) }))
    }

    /// Holds the switches of a worker that has yet to make its own build.
    pub fn without_programs(&self, switches: Switches) -> Self {
        let (programs, tests, costs) = Default::default();
        Self {
            switches,
            programs,
            tests,
            command_hits: None,
            suite: None,
            costs,
            baseline: self.baseline.clone(),
            ..*self
        }
    }

    /// Runs the whole suite with every unit traced and all work counted. False if it does not pass.
    pub async fn trace_suite(&mut self, worker: &mut Worker<'_>, judge: &Judge<'_>) -> Result<bool, RunError> {
        let mut attempt = async || {
            let opens = coverage::count_opens(worker, self.schema);
            self.switches.clear_limits()?;
            self.switches.start_trace()?;
            let ran = self.run_tests(worker, &Run::unmutated(None), &[]).await?;
            Ok(match ran.outcome {
                Outcome::Passed => Ok(ProgramsRun { opens: opens.finish(), ..ran }),
                other => Err(other.into_failure()),
            })
        };
        let ran = judge.retry_unmutated(&mut attempt).await?;
        self.suite = ran;
        self.switches.set_limits(&self.switches.measured_limits(self.schema)?)?;
        Ok(self.suite.is_some())
    }

    /// The same, but if the programs do not pass when they are started directly, the whole test command must do.
    pub async fn trace_or_fall_back(&mut self, worker: &mut Worker<'_>, judge: &Judge<'_>) -> Result<bool, RunError> {
        if self.trace_suite(worker, judge).await? || self.programs.is_empty() {
            return Ok(self.suite.is_some());
        }
        (self.programs, self.tests) = Default::default();
        self.trace_suite(worker, judge).await
    }

    /// The units that the suite runs, once for each process.
    pub fn suite_hits(&self) -> impl Iterator<Item = usize> {
        self.suite.iter().flat_map(|suite| &suite.programs).flat_map(|program| &program.hits).copied()
    }

    pub fn reached(&self) -> HashSet<usize> {
        self.suite_hits().collect()
    }

    /// Runs the test command with every unit traced, and has it record the programs that it starts. Returns the
    /// kept lines of its output.
    async fn record(&mut self, worker: &mut Worker<'_>) -> Result<Result<Vec<String>, Report>, RunError> {
        let (mut job, folder) = (worker.test_job(!worker.plan.matrix)?, worker.empty("programs")?);
        job.timeout = Some(self.baseline.limit * 4);
        job.memory = Some(self.baseline.memory);
        if let Some(selector) = self.selector {
            selector.record(&worker.test_command().value, &mut job, &folder)?;
        }
        self.switches.start_trace()?;
        let test_run = worker.test(&job, After::UnmutatedTests).await?;
        let kept_lines = test_run.finished.kept_lines.clone();
        Ok(match self.baseline.outcome(worker, test_run, self.baseline.endings) {
            Outcome::Passed => Ok(kept_lines),
            other => Err(other.into_failure()),
        })
    }

    pub async fn list(&mut self, worker: &mut Worker<'_>) -> Result<(), RunError> {
        for (number, program) in self.programs.iter_mut().enumerate() {
            let mut listed = None;
            if let Some((lister, selector)) = program.lister.as_ref().zip(program.selector(self.selector)) {
                let job = Job { timeout: Some(self.baseline.limit), ..lister.clone() };
                let finished = worker.test(&job, After::UnmutatedTests).await?.finished;
                self.startup = self.startup.max(finished.elapsed);
                // Catch2 2 exits with the number of its tests.
                let has_ended = matches!(finished.end, End::Exited(_));
                listed = Some(selector.listed(&finished.kept_lines)).filter(|tests| has_ended && !tests.is_empty());
            }
            if listed.is_none() {
                program.lister = None;
            }
            let mut seen = HashSet::new();
            let tests = listed.unwrap_or_else(|| vec![Listed { key: String::new(), name: program.name.clone() }]);
            self.tests
                .extend(tests.into_iter().filter(|test| seen.insert(test.key.clone())).map(|test| (number, test)));
        }
        Ok(())
    }
}

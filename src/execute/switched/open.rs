//! Learns how a switched build's tests are run, or takes that over from another worker.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::Switched;
use crate::engine::{Outcome, Report, Run};
use crate::execute::{Judge, RunError, Worker};
use crate::framework::selector::{FirstRun, Listed};
use crate::instrument::{Schema, Switches};
use crate::process::Job;
use crate::sandbox::{After, Maker, Relocation};

impl<'a> Switched<'a> {
    /// Runs the built tests with no mutant on. `None` if they do not pass so.
    pub async fn open(
        worker: &mut Worker<'_>,
        schema: &'a Schema<'a>,
        judge: &'a Judge<'_>,
        switches: Switches,
    ) -> Result<Option<Self>, RunError> {
        let baseline = judge.baseline;
        let selector = worker.plan.runner.and_then(|runner| runner.selector());
        let mut switched = Self {
            schema,
            baseline,
            switches,
            selector,
            programs: Vec::new(),
            tests: Vec::new(),
            hits: Vec::new(),
            limits: Vec::new(),
            replayed: HashSet::new(),
            startup: Duration::ZERO,
            pace: baseline.pace(worker, Duration::ZERO, baseline.time * 2),
            costs: Vec::new(),
            program_hits: Vec::new(),
        };
        let (test, folder) = (&worker.test_command().value, worker.folder("programs"));
        let usual = Job { memory: Some(baseline.memory), ..worker.test_job(!worker.plan.matrix)? };
        let mut marks = judge.insist(async || switched.traced(worker).await).await?;
        if marks.is_none() && switched.selector.take().is_some_and(|selector| selector.changes_command()) {
            marks = judge.insist(async || switched.traced(worker).await).await?;
        }
        let Some(marks) = marks else { return Ok(None) };
        switched.limits = switched.switches.measured_limits(schema)?;
        switched.switches.set_limits(&switched.limits)?;
        switched.hits = switched.switches.hits()?;
        switched.switches.activate(&[])?;
        let first = FirstRun {
            test,
            job: usual,
            endings: baseline.endings,
            marks: &marks,
            unswitched_marks: &baseline.marks,
            folder: &folder,
        };
        switched.programs = switched.selector.map(|selector| selector.programs(&first)).unwrap_or_default();
        switched.list(worker).await?;
        Ok(Some(switched))
    }

    /// The same for another worker, with this one's programs, which were built after `since`.
    /// Gives `switches` back unless they pass there and run the very same code.
    pub async fn copy_to(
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
            job.argv.iter_mut().chain(job.env.values_mut().flatten()).for_each(|text| *text = relocation.text(text));
            job.dir = relocation.text(&job.dir.to_string_lossy()).into();
            job.disks = worker.sandbox.disks();
            worker.sign(job);
        }
        switches.set_limits(&self.limits)?;
        let (tests, hits, limits) = (self.tests.clone(), self.hits.clone(), self.limits.clone());
        let (replayed, costs, program_hits) = Default::default();
        let mut copy = Self { switches, programs, tests, hits, replayed, limits, costs, program_hits, ..*self };
        copy.switches.start_trace()?;
        let ran = copy.run_tests(worker, &Run::unmutated(None)).await?;
        let is_same = HashSet::<&usize>::from_iter(&self.hits) == ran.hits.iter().flatten().collect();
        Ok(if matches!(ran.outcome, Outcome::Passed) && is_same { Ok(copy) } else { Err(copy.switches) })
    }

    /// Runs the test command with every unit traced, and has it note the programs that it starts. Returns the
    /// marked lines of its output.
    async fn traced(&mut self, worker: &mut Worker<'_>) -> Result<Result<Vec<String>, Report>, RunError> {
        let (mut job, folder) = (worker.test_job(!worker.plan.matrix)?, worker.empty("programs")?);
        (job.timeout, job.memory) = (Some(self.baseline.limit * 4), Some(self.baseline.memory));
        if let Some(selector) = self.selector {
            selector.record(&worker.test_command().value, &mut job, &folder)?;
        }
        self.switches.start_trace()?;
        let trial = worker.test(&job, After::UnmutatedTests).await?;
        let marks = trial.finished.marks.clone();
        Ok(match self.baseline.outcome(worker, trial, self.baseline.endings) {
            Outcome::Passed => Ok(marks),
            other => Err(other.into_failure()),
        })
    }

    async fn list(&mut self, worker: &mut Worker<'_>) -> Result<(), RunError> {
        for (number, program) in self.programs.iter_mut().enumerate() {
            let mut listed = None;
            if let Some((lister, selector)) = program.lister.as_ref().zip(self.selector) {
                let job = Job { timeout: Some(self.baseline.limit), ..lister.clone() };
                let finished = worker.test(&job, After::UnmutatedTests).await?.finished;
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
}

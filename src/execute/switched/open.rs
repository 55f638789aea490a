//! Learns how a switched build's tests are run, or takes that over from another worker.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::Switched;
use crate::engine::{Outcome, Report, Run};
use crate::execute::worker::Trial;
use crate::execute::{Judge, RunError, Worker};
use crate::framework::selector::{FirstRun, Listed};
use crate::instrument::{Schema, Switches};
use crate::mutant::Status;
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
            last_hits: Vec::new(),
            has_left_files: false,
        };
        let (test, folder) = (&worker.test_command().value, worker.folder("programs"));
        let usual = Job { memory: Some(baseline.memory), ..worker.test_job(!worker.plan.matrix)? };
        let mut trial = judge.insist(async || switched.traced(worker).await).await?;
        if trial.is_none() && switched.selector.take().is_some_and(|selector| selector.changes_command()) {
            trial = judge.insist(async || switched.traced(worker).await).await?;
        }
        let Some(trial) = trial else { return Ok(None) };
        let limits = switched.switches.measured_limits(schema)?;
        switched.switches.set_limits(&limits)?;
        switched.limits = limits;
        switched.hits = switched.switches.hits()?;
        switched.switches.activate(&[])?;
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
        let (tests, hits, replayed) = (self.tests.clone(), self.hits.clone(), HashSet::new());
        switches.set_limits(&self.limits)?;
        let (limits, costs, program_hits, last_hits) = (self.limits.clone(), Vec::new(), Vec::new(), Vec::new());
        let mut copy =
            Self { switches, programs, tests, hits, replayed, limits, costs, program_hits, last_hits, ..*self };
        copy.switches.start_trace()?;
        let (outcome, _) = copy.run_tests(worker, &Run::unmutated(None)).await?;
        let [ours, theirs]: [HashSet<&usize>; 2] =
            [self.hits.iter().collect(), copy.last_hits.iter().flatten().collect()];
        Ok(if matches!(outcome, Outcome::Passed) && ours == theirs { Ok(copy) } else { Err(copy.switches) })
    }

    /// Runs the test command with every unit traced, and has it note the programs that it starts.
    async fn traced(&mut self, worker: &mut Worker<'_>) -> Result<Result<Trial, Report>, RunError> {
        let (mut job, folder) = (
            Job {
                timeout: Some(self.baseline.limit * 4),
                memory: Some(self.baseline.memory),
                ..worker.test_job(!worker.plan.matrix)?
            },
            worker.empty("programs")?,
        );
        self.selector
            .iter()
            .try_for_each(|selector| selector.record(&worker.test_command().value, &mut job, &folder))?;
        self.switches.start_trace()?;
        let trial = worker.test(&job, After::UnmutatedTests).await?;
        let verdict = self.baseline.verdict(&trial, self.baseline.endings);
        Ok(if verdict.status == Status::Survived {
            Ok(trial)
        } else {
            Err(Report { verdict, log: trial.finished.output })
        })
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
}

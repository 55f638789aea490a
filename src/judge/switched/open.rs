//! Learns how a switched build's tests are run, or takes that over from another worker.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::Switched;
use crate::judge::worker::Trial;
use crate::judge::{Baseline, Outcome, RunError, Worker};
use crate::mutant::Status;
use crate::process::Job;
use crate::runner::selector::{FirstRun, Listed};
use crate::sandbox::{After, Maker, Relocation};
use crate::switch::{Control, Schema};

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
            files: Vec::new(),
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

    /// The same for another worker, with this one's programs, which were built after `since`.
    /// Gives `control` back unless they pass there and run the very same code.
    pub async fn twin(
        &self,
        worker: &mut Worker<'_>,
        relocation: &Relocation,
        since: SystemTime,
        control: Control,
    ) -> Result<Result<Self, Control>, RunError> {
        let is_moved = relocation.binaries(since)?;
        worker.sandbox.adopt(Maker::Build)?;
        if !is_moved {
            return Ok(Err(control));
        }
        let mut programs = self.programs.clone();
        for job in programs.iter_mut().flat_map(|program| program.lister.iter_mut().chain([&mut program.job])) {
            job.argv.iter_mut().chain(job.env.values_mut().flatten()).for_each(|text| *text = relocation.text(text));
            job.dir = relocation.text(&job.dir.to_string_lossy()).into();
            job.disks = worker.sandbox.disks();
            worker.sign(job);
        }
        let (tests, hits, replayed) = (self.tests.clone(), self.hits.clone(), HashSet::new());
        let mut twin = Self { control, programs, tests, hits, replayed, files: Vec::new(), ..*self };
        twin.control.start_trace()?;
        let (outcome, _) = twin.run_tests(worker, None, self.baseline.full(2)).await?;
        let [ours, theirs] = [self.hits.clone(), twin.control.hits()?].map(HashSet::<usize>::from_iter);
        Ok(if matches!(outcome, Outcome::Passed) && ours == theirs { Ok(twin) } else { Err(twin.control) })
    }

    async fn traced(&mut self, worker: &mut Worker<'_>, job: &Job) -> Result<Trial, RunError> {
        self.control.start_trace()?;
        worker.test(job, After::UnmutatedTests).await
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

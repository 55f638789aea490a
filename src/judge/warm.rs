//! Tests run in forks of a process that holds the framework, so that no mutant pays for its start.
//!
//! The early parent holds nothing of the project, and its children are the test command in all but
//! their beginning. The late parent holds as much as it can; it declines the mutants that it cannot
//! put in place, and never has the last word on a survivor.
//!
//! A request is a file of `WORD<tab>VALUE` lines:
//!
//! - each mutated `file`, and `loading` if the mutated code may run as the project is loaded;
//! - each wanted `test` and its `group`;
//! - the `trace` to write, and `survey` to trace what each test holds and changes too;
//! - `surveyed` once a survey has noted what of the framework the tests use;
//! - `brief` if compiling hot code would not pay;
//! - `hasty` if the child may skip its exit, since only the runner's evidence is read. Any other
//!   child is made an orphan, whose exit status counts.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::survey::Survey;
use super::worker::Trial;
use super::{Baseline, Harness, Limit, Outcome, Ruling, RunError, Target, Worker, vet};
use crate::mutant::{Mutant, Status};
use crate::process::{End, Finished, Job, Role};
use crate::sandbox::After;
use crate::source::Doing;
use crate::switch::Control;

const EARLY: usize = 0;
const LATE: usize = 1;
/// After so many failures of unmutated tests, the late parent is taken to be their cause.
const MAX_LATE_FAILURES: usize = 3;
const HASTY: &str = "hasty\t\n";
/// Tests that take less than this are run without a just-in-time compiler.
const BRIEF: Duration = Duration::from_secs(2);

pub struct Warm<'a> {
    baseline: &'a Baseline,
    mutants: &'a [Mutant],
    /// The folder of each parent, and the job for its forks.
    parents: Vec<(PathBuf, Job)>,
    late_failures: usize,
    was_declined: bool,
    pub survey: Survey,
    /// Mutants of code that may run as the project is loaded.
    pub at_load_time: HashSet<usize>,
}

impl<'a> Warm<'a> {
    /// Starts the early parent, or says why there can be none.
    pub async fn start(
        worker: &mut Worker<'_>,
        baseline: &'a Baseline,
        mutants: &'a [Mutant],
    ) -> Result<Result<Self, String>, RunError> {
        let mut warm = Self {
            baseline,
            mutants,
            parents: Vec::new(),
            late_failures: 0,
            was_declined: false,
            survey: Survey::default(),
            at_load_time: HashSet::new(),
        };
        worker.restore()?;
        worker.empty("warm")?;
        Ok(warm.add_parent(worker).await?.map(|()| warm))
    }

    async fn add_parent(&mut self, worker: &mut Worker<'_>) -> Result<Result<(), String>, RunError> {
        let (test, folder) = (&worker.test_command().value, worker.empty(&format!("warm/{}", self.parents.len()))?);
        let mut job = worker.test_job(!worker.plan.matrix)?;
        if !worker.plan.runner.map_or(Ok(false), |runner| runner.warm(test, &mut job, &folder))? {
            return Ok(Err("the test command is not a plain call of the runner".into()));
        }
        job.set("MUTATE_WARM", &folder);
        job.set("MUTATE_PRELOAD", worker.plan.blueprint.notes().join("preload"));
        job.set("MUTATE_COPY", worker.sandbox.seen_top());
        job.env.insert("MUTATE_LATE".into(), (self.parents.len() == LATE).then(|| "1".into()));
        worker.parents.push(worker.start_supervisor(worker.access)?);
        let parent = Job { role: Role::Parent(folder.clone()), timeout: Some(self.baseline.limit * 2), ..job.clone() };
        let started = worker.parents[self.parents.len()].run(&parent).await?;
        worker.tidy(After::UnmutatedTests)?;
        if started.end != End::Ready {
            let words = started.output.lines().last().filter(|_| started.marks.is_empty());
            return Ok(Err(words.unwrap_or("the runner did not wait to be forked").to_owned()));
        }
        let fork = Job {
            argv: job.argv,
            marks: job.marks,
            memory: Some(self.baseline.memory),
            cap: job.cap,
            disks: job.disks,
            ..Job::default()
        };
        self.parents.push((folder, fork));
        Ok(Ok(()))
    }

    /// Adds the late parent if there can be one.
    pub async fn add_late_parent(&mut self, worker: &mut Worker<'_>) -> Result<(), RunError> {
        self.add_parent(worker).await.map(drop)
    }

    pub fn drop_late_parent(&mut self) {
        self.parents.truncate(LATE);
    }

    /// `None` if the tests do not pass.
    pub async fn time_whole(&mut self, worker: &mut Worker<'_>) -> Result<Option<Duration>, RunError> {
        let trial = self.try_tests(worker, String::new(), None, self.baseline.full(1)).await?;
        Ok((self.baseline.verdict(&trial).status == Status::Survived).then_some(trial.finished.elapsed))
    }

    /// Asks for all tests by name, as a selection would. `None` if they do not pass so.
    pub async fn time_each(&mut self, worker: &mut Worker<'_>, control: &Control) -> Result<Option<Survey>, RunError> {
        let (all, request) =
            (Vec::from_iter(0..self.survey.tests.len()), format!("trace\t{}\n", control.trace.display()));
        let trial = self.try_tests(worker, request, Some(&all), self.baseline.full(2)).await?;
        let passes = self.baseline.verdict(&trial).status == Status::Survived;
        Ok(passes.then_some(Survey::read(control.events()?, trial.finished.elapsed)))
    }

    /// What it takes to run the cheapest test.
    pub async fn time_start(&mut self, worker: &mut Worker<'_>) -> Result<Duration, RunError> {
        let cheapest = Vec::from_iter((0..self.survey.tests.len()).min_by_key(|&test| self.survey.tests[test].cost));
        Ok(self.try_tests(worker, String::new(), Some(&cheapest), self.baseline.full(1)).await?.finished.elapsed)
    }

    /// What the early parent's children take to load the project.
    fn loading_time(&self) -> Duration {
        self.survey.whole.saturating_sub(self.survey.tests.iter().map(|test| test.cost).sum())
    }

    /// `request` names the mutated files. Tests that are asked for by name go to the late parent first.
    async fn try_tests(
        &mut self,
        worker: &mut Worker<'_>,
        mut request: String,
        tests: Option<&[usize]>,
        limit: Limit,
    ) -> Result<Trial, RunError> {
        let Some(tests) = tests else { return self.fork(worker, EARLY, &request, limit).await };
        let is_unmutated = request.is_empty();
        let groups: BTreeSet<&String> = tests.iter().map(|&test| &self.survey.groups[test]).collect();
        request.extend(tests.iter().map(|&test| format!("test\t{}\n", self.survey.tests[test].name)));
        request.extend(groups.into_iter().map(|group| format!("group\t{group}\n")));
        request += HASTY;
        if self.parents.len() > LATE {
            let trial = self.fork(worker, LATE, &request, limit).await?;
            self.was_declined = trial.finished.end == End::Declined;
            let has_failed = self.baseline.verdict(&trial).status != Status::Survived;
            self.late_failures += usize::from(is_unmutated && has_failed);
            if self.late_failures >= MAX_LATE_FAILURES {
                self.drop_late_parent();
            }
            if !self.was_declined {
                return Ok(trial);
            }
        }
        self.fork(worker, EARLY, &request, self.baseline.extended(limit, self.loading_time() * 3)).await
    }

    async fn fork(
        &self,
        worker: &mut Worker<'_>,
        level: usize,
        request: &str,
        limit: Limit,
    ) -> Result<Trial, RunError> {
        if worker.parents.len() <= level || !worker.sandbox.scratch.is_intact() {
            return Ok(worker.trial(Finished::bare(End::Declined)));
        }
        let (folder, job) = &self.parents[level];
        let path = folder.join("request");
        let brief = if self.baseline.time < BRIEF { "brief\t\n" } else { "" };
        let surveyed = if self.survey.tests.is_empty() { "" } else { "surveyed\t\n" };
        std::fs::write(&path, format!("{brief}{surveyed}{request}")).doing("write", &path)?;
        worker.empty("runner")?;
        let mut job = Job { role: Role::Fork { is_orphan: !request.ends_with(HASTY) }, ..job.clone() };
        self.baseline.impose(limit, &mut job);
        let finished = worker.parents[level].run(&job).await?;
        let trial = worker.trial(finished);
        worker.tidy(After::MutatedTests)?;
        Ok(trial)
    }

    /// Runs all tests with the probes that are in the copy. Returns their time, if they pass and are
    /// as many as in a fresh process.
    pub async fn trace(&self, worker: &mut Worker<'_>, trace: &Path) -> Result<Option<Duration>, RunError> {
        let trial =
            self.fork(worker, EARLY, &format!("survey\t\ntrace\t{}\n", trace.display()), self.baseline.full(4)).await?;
        let is_complete = trial.evidence.as_ref().is_some_and(|evidence| evidence.tests == self.baseline.tests);
        Ok((is_complete && self.baseline.verdict(&trial).status == Status::Survived).then_some(trial.finished.elapsed))
    }
}

impl Harness for Warm<'_> {
    fn extra_start(&self) -> Duration {
        if self.was_declined { self.loading_time() } else { Duration::ZERO }
    }

    /// Breaks the file on purpose.
    async fn loads(&mut self, worker: &mut Worker<'_>, target: &Target) -> Result<bool, RunError> {
        if self.parents.is_empty() || worker.sandbox.is_damaged {
            return Ok(false);
        }
        worker.restore()?;
        worker.edit(target, target.broken().into())?;
        let request = format!("file\t{}\n", worker.sandbox.seen(&target.path).display());
        let trial = self.try_tests(worker, request, None, self.baseline.full(1)).await?;
        Ok(trial.finished.end != End::Declined && self.baseline.verdict(&trial).status != Status::Survived)
    }

    async fn run(
        &mut self,
        worker: &mut Worker<'_>,
        mutants: &[usize],
        tests: Option<&[usize]>,
        limit: Limit,
    ) -> Result<Outcome, RunError> {
        if worker.sandbox.is_damaged || !worker.sandbox.scratch.is_intact() {
            let levels = std::mem::take(&mut self.parents).len();
            worker.stop_parents().await;
            worker.sandbox.scratch.renew()?;
            worker.build_unmutated().await?;
            while self.parents.len() < levels && self.add_parent(worker).await?.is_ok() {}
        }
        if self.parents.is_empty() {
            return Ok(Outcome::Doubtful);
        }
        worker.restore_others(|file| mutants.iter().any(|&index| self.mutants[index].file == *file))?;
        let mut request = String::new();
        for (file, (content, _)) in vet::applied(worker, self.mutants, mutants, |index| self.mutants[index].span()) {
            let target = &worker.plan.targets[file];
            worker.edit(target, content.into())?;
            request += &format!("file\t{}\n", worker.sandbox.seen(&target.path).display());
        }
        request.extend(mutants.iter().any(|mutant| self.at_load_time.contains(mutant)).then_some("loading\t\n"));
        let trial = self.try_tests(worker, request, tests, limit).await?;
        let ruling = Ruling { verdict: self.baseline.verdict(&trial), log: trial.finished.output };
        Ok(match (trial.finished.end, ruling.verdict.status) {
            (End::Declined, _) | (_, Status::Unviable) => Outcome::Doubtful,
            (End::TimedOut, _) => Outcome::Hung(ruling),
            (_, Status::Survived) => Outcome::Passed,
            _ => Outcome::Failed(ruling),
        })
    }
}

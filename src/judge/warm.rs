//! Tests run in forks of a process that holds the framework, so that no mutant pays for its start.
//!
//! The early parent holds nothing of the project, and its children are the test command in all but
//! their beginning. The late parent holds as much as it can; it declines the mutants that it cannot
//! put in place, and never has the last word on a survivor.
//!
//! A request is a file of `WORD<tab>VALUE` lines: each mutated `file`, each wanted `test` and its
//! `group`, the `trace` to write, `brief` if compiling hot code would not pay, and `hasty` if the
//! child may skip its exit.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::reach::Test;
use super::worker::Trial;
use super::{Baseline, Harness, Outcome, Ruling, RunError, Worker, vet};
use crate::mutant::{Mutant, Status};
use crate::process::{End, Job, Role, Supervisor};
use crate::sandbox::After;
use crate::source::Doing;
use crate::switch::TraceEvent;

const EARLY: usize = 0;
const LATE: usize = 1;
/// After so many failures of unmutated tests, the late parent is taken to be their cause.
const MAX_LATE_FAILURES: usize = 3;
/// What a child prints before it skips its exit.
const HASTY_END: &str = "mutate: done";

/// Tests that take less than this are run without a just-in-time compiler.
const BRIEF: Duration = Duration::from_secs(2);

/// What a traced run has shown.
#[derive(Clone, Default)]
pub struct Survey {
    pub tests: Vec<Test>,
    groups: Vec<String>,
    /// Probes passed as the project was loaded.
    pub shared: HashSet<usize>,
    pub whole: Duration,
}

pub struct Warm<'a> {
    baseline: &'a Baseline,
    mutants: &'a [Mutant],
    /// The folder of each parent, and the job for its forks.
    parents: Vec<(PathBuf, Job)>,
    late_failures: usize,
    pub survey: Survey,
    /// Mutants of code that runs as the project is loaded.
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
        job.set("MUTATE_PACKAGES", format!("{}packages", worker.plan.home.display()));
        job.set("MUTATE_COPY", worker.sandbox.home());
        job.env.insert("MUTATE_LATE".into(), (self.parents.len() == LATE).then(|| "1".into()));
        worker.parents.push(Supervisor::start()?);
        let parent = Job { role: Role::Parent(folder.clone()), timeout: Some(self.baseline.limit * 2), ..job.clone() };
        let started = worker.parents[self.parents.len()].run(&parent).await?;
        worker.tidy(After::UnmutatedTests)?;
        if started.end != End::Ready {
            let words = started.output.lines().last().filter(|_| started.marks.is_empty());
            return Ok(Err(words.unwrap_or("the runner did not wait to be forked").to_owned()));
        }
        let fork = Job {
            role: Role::Fork,
            argv: job.argv,
            marks: job.marks,
            memory: Some(self.baseline.memory),
            seeks_proof: true,
            ..Job::default()
        };
        self.parents.push((folder, fork));
        Ok(Ok(()))
    }

    /// Adds the late parent if there can be one. Returns what it then takes to run the cheapest test.
    pub async fn add_late_parent(&mut self, worker: &mut Worker<'_>) -> Result<Duration, RunError> {
        let _ = self.add_parent(worker).await?;
        let cheapest: Vec<usize> =
            (0..self.survey.tests.len()).min_by_key(|&test| self.survey.tests[test].cost).into_iter().collect();
        Ok(self.try_tests(worker, String::new(), Some(&cheapest), true, self.baseline.limit).await?.finished.elapsed)
    }

    /// `request` names the mutated files.
    async fn try_tests(
        &mut self,
        worker: &mut Worker<'_>,
        mut request: String,
        tests: Option<&[usize]>,
        may_be_late: bool,
        limit: Duration,
    ) -> Result<Trial, RunError> {
        let (is_unmutated, wanted) = (request.is_empty(), || tests.into_iter().flatten());
        request.extend(wanted().map(|&test| format!("test\t{}\n", self.survey.tests[test].name)));
        request.extend(
            wanted()
                .map(|&test| &self.survey.groups[test])
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(|group| format!("group\t{group}\n")),
        );
        request.extend(tests.map(|_| "hasty\t\n"));
        if tests.is_some() && may_be_late && self.parents.len() > LATE {
            let trial = self.fork(worker, LATE, &request, limit).await?;
            let has_failed = self.baseline.verdict(&trial).status != Status::Survived;
            self.late_failures += usize::from(is_unmutated && has_failed);
            if self.late_failures >= MAX_LATE_FAILURES {
                self.parents.truncate(LATE);
            }
            if trial.finished.end != End::Declined {
                return Ok(trial);
            }
        }
        self.fork(worker, EARLY, &request, limit).await
    }

    async fn fork(
        &self,
        worker: &mut Worker<'_>,
        level: usize,
        request: &str,
        limit: Duration,
    ) -> Result<Trial, RunError> {
        let (folder, job) = &self.parents[level];
        let path = folder.join("request");
        let brief = if self.baseline.time < BRIEF { "brief\t\n" } else { "" };
        std::fs::write(&path, format!("{brief}{request}")).doing("write", &path)?;
        worker.empty("runner")?;
        let finished = worker.parents[level].run(&Job { timeout: Some(limit), ..job.clone() }).await?;
        let mut trial = worker.trial(finished);
        // The runner's evidence tells how it went. Any other failure shows when the survivor is confirmed.
        if matches!(trial.finished.end, End::Signalled(_)) && trial.finished.output.trim_end().ends_with(HASTY_END) {
            trial.finished.end = End::Exited(0);
        }
        worker.tidy(After::MutatedTests)?;
        Ok(trial)
    }

    /// Runs all tests with the probes that are in the copy. Returns their time, if they pass and are
    /// as many as in a fresh process.
    pub async fn trace(&self, worker: &mut Worker<'_>, trace: &Path) -> Result<Option<Duration>, RunError> {
        let trial = self.fork(worker, EARLY, &format!("trace\t{}\n", trace.display()), self.baseline.limit * 4).await?;
        let is_complete = trial.evidence.as_ref().is_some_and(|evidence| evidence.tests == self.baseline.tests);
        Ok((is_complete && self.baseline.verdict(&trial).status == Status::Survived).then_some(trial.finished.elapsed))
    }
}

impl Survey {
    pub fn read(events: Vec<TraceEvent>, whole: Duration) -> Self {
        let mut survey = Self { whole, ..Self::default() };
        let mut positions: HashMap<String, usize> = HashMap::new();
        let mut fixtures: HashMap<String, Vec<usize>> = HashMap::new();
        let (mut current, mut between) = (None::<usize>, Vec::new());
        for event in events {
            match (event, current) {
                (TraceEvent::Hit(probe), Some(test)) => survey.tests[test].probes.push(probe),
                (TraceEvent::Hit(probe), None) => between.push(probe),
                (TraceEvent::Loaded, _) => survey.shared.extend(between.drain(..)),
                (TraceEvent::Begin(group, name), _) => {
                    fixtures.entry(group.clone()).or_default().append(&mut between);
                    current = Some(*positions.entry(name.clone()).or_insert_with(|| {
                        survey.tests.push(Test {
                            name: name.into(),
                            cost: Duration::ZERO,
                            probes: Vec::new(),
                            stands_alone: true,
                        });
                        survey.groups.push(group);
                        survey.tests.len() - 1
                    }));
                }
                (TraceEvent::End(time), _) => {
                    current.take().into_iter().for_each(|test| survey.tests[test].cost += time)
                }
            }
        }
        survey.shared.extend(between);
        for (test, group) in survey.tests.iter_mut().zip(&survey.groups) {
            test.probes.extend(&fixtures[group]);
        }
        survey
    }
}

impl Harness for Warm<'_> {
    fn is_selection_quicker(&self) -> bool {
        self.parents.len() > LATE
    }

    async fn run(
        &mut self,
        worker: &mut Worker<'_>,
        mutants: &[usize],
        tests: Option<&[usize]>,
        limit: Duration,
    ) -> Result<Outcome, RunError> {
        if worker.sandbox.is_damaged {
            let levels = std::mem::take(&mut self.parents).len();
            worker.stop_parents().await;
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
            request += &format!("file\t{}\n", worker.sandbox.path(&target.path).display());
        }
        let may_be_late = !mutants.iter().any(|mutant| self.at_load_time.contains(mutant));
        let trial = self.try_tests(worker, request, tests, may_be_late, limit).await?;
        let ruling = Ruling { verdict: self.baseline.verdict(&trial), log: trial.finished.output };
        Ok(match (trial.finished.end, ruling.verdict.status) {
            (End::Declined, _) | (_, Status::Unviable) => Outcome::Doubtful,
            (End::TimedOut, _) => Outcome::Hung(ruling),
            (_, Status::Survived) => Outcome::Passed,
            _ => Outcome::Failed(ruling),
        })
    }
}

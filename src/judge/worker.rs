//! One copy of the project, and the commands run in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{Plan, RunError, Target};
use crate::config::{Placed, cores};
use crate::language::has_extension;
use crate::process::{CommandLine, End, Finished, Job, Supervisor, physical_memory};
use crate::runner::Evidence;
use crate::sandbox::{self, After, Relocation, Sandbox};
use crate::source::{Diagnostic, Doing, SystemError};

/// Git sets these for its hooks, and they would lead a test to the user's repository.
const GIT_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"];

const WORKER_VARIABLES: [&str; 2] = ["MUTATE_WORKER", "TEST_TOKEN"];

/// One run of the tests.
pub struct Trial {
    pub finished: Finished,
    /// With a runner.
    pub evidence: Option<Evidence>,
    /// The test command had building to do, and it failed.
    pub did_not_build: bool,
}

pub struct Worker<'a> {
    pub plan: &'a Plan,
    pub number: usize,
    pub sandbox: Sandbox,
    pub supervisor: Supervisor,
    /// For what runs beside the tests.
    pub assistant: Option<Supervisor>,
    /// For the parents of warm forks.
    pub parents: Vec<Supervisor>,
    temp: TempDir,
    /// Files that differ from the project's, with what they hold now.
    edits: BTreeMap<Arc<str>, Arc<[u8]>>,
    /// While the edits are in place, a variable that names a script to compile through.
    pub wrapper: Option<(String, PathBuf)>,
    tracks_headers: Option<bool>,
    /// Failures since the tests last passed here, any of which might be the machine's fault.
    pub failure_streak: usize,
    /// Spent on tests that did not end.
    pub hung_time: Duration,
}

impl<'a> Worker<'a> {
    pub fn open_sandbox(plan: &Plan, number: usize) -> Result<Sandbox, SystemError> {
        let home = plan.beside_homes(&format!("{number:03}"));
        let is_target = |path: &Path| plan.targets.values().any(|target| target.path == path);
        let mut sandbox = Sandbox::open(&home, plan.snapshot.clone(), &plan.recipe, is_target)?;
        sandbox.will_edit(plan.targets.values().map(|target| target.path.clone()));
        sandbox.save()?;
        Ok(sandbox)
    }

    pub fn new(plan: &'a Plan, number: usize, sandbox: Sandbox) -> Result<Self, SystemError> {
        // Not in the cache folder: sockets need a short path, and R one without spaces.
        let temp =
            tempfile::Builder::new().prefix("mutate-").tempdir().doing("create a folder in", &std::env::temp_dir())?;
        let supervisor = Supervisor::start()?;
        let mut worker = Self {
            plan,
            number,
            sandbox,
            supervisor,
            assistant: None,
            parents: Vec::new(),
            temp,
            edits: BTreeMap::new(),
            wrapper: None,
            tracks_headers: None,
            failure_streak: 0,
            hung_time: Duration::ZERO,
        };
        worker.empty("tmp")?;
        worker.rewrite(plan.targets.values())?;
        Ok(worker)
    }

    /// Ends all its processes, and leaves the copy ready for the next run.
    pub async fn close(mut self) {
        self.stop().await;
        if self.sandbox.is_damaged {
            self.sandbox.memory.recipe.clear();
        }
        // Without this state, the next run only has more to repair.
        let _ = self.sandbox.save();
        let _ = sandbox::remove(self.temp.path());
    }

    async fn stop(&mut self) {
        self.supervisor.stop().await;
        if let Some(assistant) = &mut self.assistant {
            assistant.stop().await;
        }
        self.stop_parents().await;
    }

    pub async fn stop_parents(&mut self) {
        while let Some(parent) = self.parents.last_mut() {
            parent.stop().await;
            self.parents.pop();
        }
    }

    /// A folder of this worker's, outside the copy.
    pub fn folder(&self, name: &str) -> PathBuf {
        self.temp.path().join(name)
    }

    /// How to turn this worker's paths into another's.
    pub fn relocation(&self, other: &Worker) -> Option<Relocation> {
        let [from, to] = [self, other].map(|worker| [worker.sandbox.home().to_owned(), worker.temp.path().to_owned()]);
        Relocation::new(&from.into_iter().zip(to).collect::<Vec<_>>())
    }

    pub fn empty(&self, name: &str) -> Result<PathBuf, SystemError> {
        let folder = self.folder(name);
        match fs::read_dir(&folder) {
            Ok(entries) => entries.flatten().try_for_each(|entry| sandbox::remove(&entry.path()))?,
            Err(_) => sandbox::remove(&folder).and_then(|()| fs::create_dir_all(&folder).doing("create", &folder))?,
        }
        Ok(folder)
    }

    pub fn job(&self, command: &CommandLine) -> Job {
        let suite = &self.plan.suite;
        let mut job = Job { argv: command.argv(), dir: self.sandbox.path(&suite.dir), ..Job::default() };
        job.env.extend(GIT_VARIABLES.map(|name| (name.to_owned(), None)));
        job.set("GIT_CEILING_DIRECTORIES", self.sandbox.home());
        job.set("TMPDIR", self.folder("tmp"));
        if job.variable("CMAKE_BUILD_PARALLEL_LEVEL").is_none() {
            job.set("CMAKE_BUILD_PARALLEL_LEVEL", cores().to_string());
        }
        job.env.extend(suite.env.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        self.wrapper.iter().for_each(|(name, script)| job.set(name, script));
        self.sign(&mut job);
        for (name, folder) in self.plan.languages.iter().flat_map(|language| &language.spec.output_variables) {
            if !job.variable(name).is_some_and(|value| Path::new(&value).is_relative() && !value.contains("..")) {
                job.set(name, folder);
            }
        }
        job
    }

    /// Tells a job which worker it runs in.
    pub fn sign(&self, job: &mut Job) {
        WORKER_VARIABLES.iter().for_each(|name| job.set(name, self.number.to_string()));
    }

    /// There is a build, and no command builds the worker's number into it.
    pub fn builds_like_all(&self) -> bool {
        let suite = &self.plan.suite;
        let commands: String =
            suite.setup.iter().chain(&suite.build).map(|command| command.value.to_string()).collect();
        suite.build.is_some() && !WORKER_VARIABLES.iter().any(|name| commands.contains(name))
    }

    /// Puts `content` in place of a target's own.
    pub fn edit(&mut self, target: &Target, content: Arc<[u8]>) -> Result<(), SystemError> {
        if self.edits.get(&target.subject.source.path) != Some(&content) {
            self.write(target, &content)?;
            self.edits.insert(target.subject.source.path.clone(), content);
        }
        Ok(())
    }

    /// Restores all files but those that are about to be edited anyway.
    pub fn restore_others(&mut self, is_next: impl Fn(&Arc<str>) -> bool) -> Result<(), SystemError> {
        let kept = self.edits.extract_if(.., |file, _| is_next(file)).collect();
        self.restore()?;
        self.edits = kept;
        Ok(())
    }

    pub fn restore(&mut self) -> Result<(), SystemError> {
        let plan = self.plan;
        self.wrapper = None;
        std::mem::take(&mut self.edits)
            .keys()
            .map(|file| &plan.targets[file])
            .try_for_each(|target| self.write(target, &target.subject.source.bytes))
    }

    fn write(&mut self, target: &Target, content: &[u8]) -> Result<(), SystemError> {
        self.sandbox.write(&target.path, content)?;
        let language = &target.subject.language;
        if language.is_header(&target.path)
            && !*self.tracks_headers.get_or_insert_with(|| self.sandbox.tracks_headers())
        {
            let snapshot = self.sandbox.snapshot().clone();
            let is_unit = |(path, entry): &(&PathBuf, &sandbox::Entry)| {
                entry.kind == sandbox::Kind::File && has_extension(path, &language.spec.extensions)
            };
            snapshot.entries.iter().filter(is_unit).try_for_each(|(path, _)| self.sandbox.touch(path))?;
        }
        Ok(())
    }

    /// Makes files that were copied from the project hold what they should: the sources as they
    /// were read, whatever the user has done to them since, or our edit.
    fn rewrite(&mut self, targets: impl Iterator<Item = &'a Target>) -> Result<(), SystemError> {
        for target in targets {
            let edit = self.edits.get(&target.subject.source.path).cloned();
            let wanted = edit.as_deref().unwrap_or(&target.subject.source.bytes);
            if !fs::read(self.sandbox.path(&target.path)).is_ok_and(|held| held == wanted) {
                self.write(target, wanted)?;
            }
        }
        Ok(())
    }

    /// Runs `setup` unless the copy has had it. An old copy that it fails in is made anew.
    pub async fn set_up(&mut self) -> Result<(), RunError> {
        if self.sandbox.memory.is_set_up {
            return Ok(());
        }
        let mut outcome = self.try_set_up().await;
        if outcome.is_err() && !self.sandbox.memory.longest_build.is_zero() {
            self.sandbox.reset()?;
            self.rewrite(self.plan.targets.values())?;
            outcome = self.try_set_up().await;
        }
        self.sandbox.memory.is_set_up = outcome.is_ok();
        outcome
    }

    async fn try_set_up(&mut self) -> Result<(), RunError> {
        // A stale build folder that the commands never use must not stop the run.
        for command in self.sandbox.revivals() {
            self.supervisor.run(&self.job(&command)).await?;
        }
        let outcome = match &self.plan.suite.setup {
            Some(setup) => {
                let finished = self.supervisor.run(&self.job(&setup.value)).await?;
                self.require("setup", setup, &finished)
            }
            None => Ok(()),
        };
        self.sandbox.adopt();
        outcome
    }

    /// An error unless a command succeeded on the unmutated code.
    pub fn require(&self, key: &str, command: &Placed<CommandLine>, finished: &Finished) -> Result<(), RunError> {
        let output = self.sandbox.unmirrored(&finished.output);
        let last_words = output.lines().last().unwrap_or_default();
        let is_shells_complaint = last_words.starts_with("sh:") && output.lines().count() < 500;
        match finished.end {
            End::Exited(0) => Ok(()),
            End::NotFound | End::Exited(126 | 127) if finished.end == End::NotFound || is_shells_complaint => {
                let help = format!(
                    "install it or correct its name; commands start in a copy of {}",
                    self.plan.suite.dir.display()
                );
                let problem = format!("the `{key}` command names a program that cannot be run: {last_words}");
                Err(Diagnostic::new(problem).at(command.place.as_ref()).help(help).into())
            }
            ref end => {
                Err(RunError::untrusted(format!("with no mutation, `{key}` ({}) {end}", command.value), &output))
            }
        }
    }

    /// `None` if there is nothing to build. `change` may adjust the job.
    pub async fn build_with(&mut self, change: impl FnOnce(&mut Job)) -> Result<Option<Finished>, RunError> {
        if self.sandbox.is_damaged {
            // `setup` must never see a mutant.
            let (edits, wrapper) = (std::mem::take(&mut self.edits), self.wrapper.take());
            self.sandbox.reset()?;
            self.rewrite(self.plan.targets.values())?;
            self.set_up().await?;
            (self.edits, self.wrapper) = (edits, wrapper);
            self.rewrite(self.plan.targets.values())?;
        }
        let Some(build) = &self.plan.suite.build else { return Ok(None) };
        let mut job = self.job(&build.value);
        // A mutant can send the compiler into an endless evaluation.
        job.timeout = Some(Duration::from_secs(60) + self.sandbox.memory.longest_build * 10);
        job.memory = Some(physical_memory() / 4 * 3);
        change(&mut job);
        let finished = self.supervisor.run(&job).await?;
        self.sandbox.adopt();
        Ok(Some(finished))
    }

    pub async fn build(&mut self) -> Result<Option<Finished>, RunError> {
        self.build_with(|_| {}).await
    }

    pub async fn build_unmutated(&mut self) -> Result<(), RunError> {
        self.restore()?;
        let started = Instant::now();
        self.set_up().await?;
        let built = self.build_with(|job| (job.timeout, job.memory) = (None, None)).await?;
        self.sandbox.memory.longest_build = self.sandbox.memory.longest_build.max(started.elapsed());
        self.tracks_headers = None;
        match (&self.plan.suite.build, built) {
            (Some(command), Some(finished)) => self.require("build", command, &finished),
            _ => Ok(()),
        }
    }

    pub fn test_command(&self) -> &'a Placed<CommandLine> {
        self.plan.suite.test.as_ref().expect("a suite that runs has a test command")
    }

    /// The job for the test command, with the runner's additions.
    pub fn test_job(&self, fail_fast: bool) -> Result<Job, SystemError> {
        let command = &self.test_command().value;
        let mut job = self.job(command);
        if let Some(runner) = self.plan.runner {
            runner.prepare(command, &mut job, &self.empty("runner")?, fail_fast)?;
        }
        let failures = self.plan.languages.iter().filter_map(|language| language.spec.build_failure.as_ref());
        let patterns: Vec<String> =
            job.marks.take().into_iter().chain(failures.map(|pattern| pattern.text.clone())).collect();
        job.marks = (!patterns.is_empty()).then(|| patterns.join("|"));
        Ok(job)
    }

    /// Runs tests, and undoes what they did to the copy.
    pub async fn test(&mut self, job: &Job, after: After) -> Result<Trial, SystemError> {
        let trial = self.test_only(job).await?;
        self.tidy(after)?;
        Ok(trial)
    }

    /// Runs tests, and leaves the copy as they did.
    pub async fn test_only(&mut self, job: &Job) -> Result<Trial, SystemError> {
        let finished = self.supervisor.run(job).await?;
        Ok(self.trial(finished))
    }

    pub fn trial(&mut self, finished: Finished) -> Trial {
        if matches!(finished.end, End::TimedOut | End::Endless) {
            self.hung_time += finished.elapsed;
        }
        let evidence = self.plan.runner.map(|runner| runner.evidence(&finished.marks, &self.folder("runner")));
        let mut failures = self.plan.languages.iter().filter_map(|language| language.spec.build_failure.as_ref());
        let did_not_build = failures.any(|pattern| finished.marks.iter().any(|line| pattern.is_match(line.as_bytes())));
        Trial { finished, evidence, did_not_build }
    }

    pub fn tidy(&mut self, after: After) -> Result<(), SystemError> {
        self.empty("tmp")?;
        let restored = self.sandbox.repair(after)?;
        self.rewrite(self.plan.targets.values().filter(|target| restored.contains(&target.path)))
    }

    pub fn assistant(&mut self) -> Result<&mut Supervisor, SystemError> {
        match &mut self.assistant {
            Some(assistant) => Ok(assistant),
            absent => Ok(absent.insert(Supervisor::start()?)),
        }
    }
}

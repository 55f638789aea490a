//! One copy of the project, and the commands run in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Plan, RunError, Target, fault};
use crate::config::{Placed, cores};
use crate::framework::{self, Evidence};
use crate::language::has_extension;
use crate::process::confine::{Attempts, Mechanism};
use crate::process::{CommandLine, Finished, Job, Supervisor, Usage, free_bytes, physical_memory};
use crate::sandbox::{self, Access, After, Relocation, Sandbox};
use crate::source::{Doing, SystemError};

/// These tell a command the number of its worker.
pub const WORKER_VARIABLES: [&str; 2] = ["MUTATE_WORKER", TOKEN];
/// Symfony and Laravel add this to the name of the test database, as they do for ParaTest.
const TOKEN: &str = "TEST_TOKEN";

/// With less free than this, a failure may be the disk's doing.
const LEAST_FREE_BYTES: u64 = 256 << 10;

/// One run of the tests.
pub struct TestRun {
    pub finished: Finished,
    /// What the runner read from the run, if there is a runner.
    pub evidence: Option<Evidence>,
    /// The test command had building to do, and it failed.
    pub did_not_build: bool,
}

/// One sandbox, with the supervisors that run commands in it and the edits that it holds.
pub struct Worker<'a> {
    pub plan: &'a Plan,
    pub number: usize,
    pub sandbox: Sandbox,
    /// There is one supervisor for each kind of access that commands have had.
    supervisors: Vec<(Access, Supervisor)>,
    /// What the tests may reach.
    pub access: Access,
    /// What the unmutated commands have tried beyond their confinement.
    pub attempts: Attempts,
    /// The cap on the tests' threads and writes, once the baseline has shown what they use.
    pub cap: Option<Usage>,
    /// Its commands see `TEST_TOKEN`. A lone worker does without it where the database that it would name is missing.
    pub has_token: bool,
    /// The supervisor for the syntax check, which runs beside the tests.
    pub syntax_checker: Option<Supervisor>,
    /// The supervisor for the fork server and its children.
    pub server: Option<Supervisor>,
    pub(super) is_set_up: bool,
    temp_in_copy: Option<PathBuf>,
    /// The warnings that builds are not to take for errors.
    pub(super) demoted_warnings: BTreeSet<String>,
    /// The unmutated tests make no sanitizer report, so one may end them.
    pub halts_on_reports: bool,
    /// The unmutated tests print no line that the runner takes for a failure, so one may end them.
    pub stops_at_failures: bool,
    /// Files that differ from the project's, with what they hold now.
    pub(super) edits: BTreeMap<Arc<str>, Arc<[u8]>>,
    /// While the edits are in place, a variable that names a script to compile through.
    pub wrapper: Option<(String, PathBuf)>,
    pub(super) tracks_headers: Option<bool>,
    /// The tests that failed in the last baseline run, if any did.
    pub failed_unmutated: Option<Vec<Arc<str>>>,
    /// Those of them that the runner has named.
    pub failed_names: Vec<Arc<str>>,
    /// Under `--watch`, the files of tests that `setup` and the fork server have not read. Only those can be replaced
    /// between two rounds.
    pub replaceable: Vec<PathBuf>,
}

impl<'a> Worker<'a> {
    pub fn open_sandbox(plan: &Plan, number: usize) -> Result<Sandbox, SystemError> {
        Sandbox::open(plan.blueprint.clone(), number, &plan.build_fingerprint)
    }

    pub fn new(plan: &'a Plan, number: usize, sandbox: Sandbox) -> Result<Self, SystemError> {
        let worker = Self {
            plan,
            number,
            sandbox,
            supervisors: Vec::new(),
            access: Access::Isolated,
            attempts: Attempts::default(),
            cap: None,
            has_token: true,
            syntax_checker: None,
            server: None,
            is_set_up: false,
            temp_in_copy: None,
            demoted_warnings: BTreeSet::new(),
            halts_on_reports: true,
            stops_at_failures: false,
            edits: BTreeMap::new(),
            wrapper: None,
            tracks_headers: None,
            failed_unmutated: None,
            failed_names: Vec::new(),
            replaceable: Vec::new(),
        };
        worker.empty("tmp")?;
        Ok(worker)
    }

    /// Ends all its processes. If the copy `is_suspect`, the next run makes a new one.
    pub async fn close(mut self, is_suspect: bool) {
        self.stop().await;
        if is_suspect {
            // If this fails, the next run still undoes all changes that it can see.
            let _ = self.sandbox.discard();
        }
    }

    /// Ends all its processes. Later commands get new supervisors.
    pub async fn stop(&mut self) {
        while let Some((_, supervisor)) = self.supervisors.last_mut() {
            supervisor.stop().await;
            self.supervisors.pop();
        }
        if let Some(syntax_checker) = &mut self.syntax_checker {
            syntax_checker.stop().await;
            self.syntax_checker = None;
        }
        self.stop_server().await;
    }

    /// Makes the sandbox anew. The next build runs `setup`, and puts the edits back.
    pub(super) async fn reset(&mut self) -> Result<(), SystemError> {
        self.stop().await;
        self.is_set_up = false;
        self.sandbox.reset()?;
        self.keep_temp_in_copy(self.temp_in_copy.is_some())?;
        self.empty("tmp").map(drop)
    }

    pub fn start_supervisor(&self, access: Access) -> Result<Supervisor, SystemError> {
        let mut confinement = self.sandbox.confinement(access);
        if let Some(confinement) = &mut confinement {
            confinement.machine.sockets.extend(self.attempts.outside.iter().map(PathBuf::from));
        }
        Supervisor::start(confinement.as_ref())
    }

    /// Runs a command, and leaves the sandbox as it did.
    pub async fn run(&mut self, job: &Job, access: Access) -> Result<Finished, SystemError> {
        let position =
            self.supervisors.iter().position(|(known, _)| *known == access).unwrap_or(self.supervisors.len());
        if position == self.supervisors.len() {
            self.supervisors.push((access, self.start_supervisor(access)?));
        }
        let mut job = std::borrow::Cow::Borrowed(job);
        if !self.demoted_warnings.is_empty() {
            self.pass_demotions(job.to_mut());
        }
        let mut finished = self.supervisors[position].1.run(&job).await?;
        tracing::debug!(worker = self.number, command = job.argv[0], time = ?finished.elapsed, end = %finished.end);
        if job.is_observed {
            let caches = self.plan.languages.iter().flat_map(|language| &language.spec.package_caches);
            for name in caches.flat_map(|cache| &cache.optional) {
                finished.attempts.refused_writes.retain(|path| !Path::new(path).ends_with(name));
            }
            self.attempts.add(&finished.attempts);
        }
        Ok(finished)
    }

    /// Does `work`, after which the files that it has opened are no longer replaceable.
    pub async fn reading_early<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> T) -> T {
        if self.replaceable.is_empty() {
            return work(self).await;
        }
        let counter = self.sandbox.count_opens(self.replaceable.iter());
        let outcome = work(self).await;
        let mut opens = counter.finish().into_iter();
        self.replaceable.retain(|_| opens.next() == Some(0));
        outcome
    }

    /// This worker's share of the room on its fullest disk.
    pub fn free_share(&self) -> u64 {
        self.fullest_disk().1 / self.plan.suite.jobs as u64
    }

    fn fullest_disk(&self) -> (&Path, u64) {
        let free = |folder| (folder, free_bytes(folder).unwrap_or(u64::MAX));
        std::cmp::min_by_key(free(self.sandbox.mirror()), free(&self.sandbox.scratch.path), |(_, bytes)| *bytes)
    }

    pub async fn stop_server(&mut self) {
        if let Some(server) = &mut self.server {
            server.stop().await;
            self.server = None;
        }
    }

    /// A folder of this worker's, outside the copy.
    pub fn folder(&self, name: &str) -> PathBuf {
        self.sandbox.scratch.path.join(name)
    }

    /// How to turn this worker's paths into another's.
    pub fn relocation(&self, other: &Worker) -> Option<Relocation> {
        let [from, to] =
            [self, other].map(|worker| [worker.sandbox.mirror().to_owned(), worker.sandbox.scratch.path.clone()]);
        Relocation::new(&from.into_iter().zip(to).collect::<Vec<_>>())
    }

    /// Makes one of this worker's folders empty, and returns its path.
    pub fn empty(&self, name: &str) -> Result<PathBuf, SystemError> {
        self.sandbox.scratch.empty(name)
    }

    /// The job for one of the suite's commands, with all the variables that it gets.
    pub fn job(&self, command: &CommandLine) -> Job {
        let suite = &self.plan.suite;
        let temp = self.temp_in_copy.as_ref().map_or_else(|| self.folder("tmp"), |folder| self.sandbox.seen(folder));
        let mut job =
            Job { cap: self.cap, disks: self.sandbox.disks(), ..self.sandbox.job(command, &suite.dir, &temp) };
        // Most jobs get a lower limit. This one keeps any other from taking the machine down.
        job.memory = Some(physical_memory() / 4 * 3);
        if self.plan.blueprint.mechanism != Mechanism::Off {
            // A compiler cache may be read. What it would store is refused, or lost with the private layer.
            for name in ["CCACHE_READONLY", "CCACHE_NOSTATS"] {
                job.set(name, "1");
            }
            job.set("CCACHE_TEMPDIR", self.folder("tmp"));
        }
        if job.variable("CMAKE_BUILD_PARALLEL_LEVEL").is_none() {
            job.set("CMAKE_BUILD_PARALLEL_LEVEL", cores().to_string());
        }
        job.env.extend(suite.env.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        if let Some((name, script)) = &self.wrapper {
            job.set(name, script);
        }
        self.set_worker_variables(&mut job);
        for (name, folder) in self.plan.languages.iter().flat_map(|language| &language.spec.output_variables) {
            if !job.variable(name).is_some_and(|value| Path::new(&value).is_relative() && !value.contains("..")) {
                job.set(name, folder);
            }
        }
        job
    }

    /// Tells a job which worker it runs in.
    pub fn set_worker_variables(&self, job: &mut Job) {
        for name in &WORKER_VARIABLES {
            job.set(name, self.number.to_string());
        }
        if !self.has_token {
            job.env.insert(TOKEN.into(), std::env::var(TOKEN).ok());
        }
    }

    /// Puts `content` in place of a target's own.
    pub fn edit(&mut self, target: &Target, content: Arc<[u8]>) -> Result<(), SystemError> {
        if self.edits.get(&target.subject.source.path) != Some(&content) {
            self.write(target, &content)?;
            self.edits.insert(target.subject.source.path.clone(), content);
        }
        Ok(())
    }

    /// The same for a text that stays for many runs. It is backdated where no build could be misled by that.
    pub fn edit_for_many_runs(&mut self, target: &Target, content: &Arc<[u8]>) -> Result<(), SystemError> {
        if !self.edits.get(&target.subject.source.path).is_some_and(|current| Arc::ptr_eq(current, content)) {
            self.write(target, content)?;
            self.edits.insert(target.subject.source.path.clone(), content.clone());
            if self.plan.suite.build.is_none() {
                self.sandbox.backdate(&target.path)?;
            }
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

    /// Takes all edits out of the copy.
    pub fn restore(&mut self) -> Result<(), SystemError> {
        let plan = self.plan;
        self.wrapper = None;
        std::mem::take(&mut self.edits)
            .keys()
            .map(|file| &plan.targets[file])
            .try_for_each(|target| self.write(target, &target.subject.source.bytes))
    }

    /// Writes a file in the copy. After a header, all sources are touched, unless the build tracks headers by itself.
    pub(super) fn write(&mut self, target: &Target, content: &[u8]) -> Result<(), SystemError> {
        self.sandbox.write(&target.path, self.with_demotions(target, content).as_deref().unwrap_or(content))?;
        let language = &target.subject.language;
        if language.is_header(&target.path)
            && !*self.tracks_headers.get_or_insert_with(|| self.sandbox.tracks_headers())
        {
            let snapshot = &self.plan.blueprint.snapshot;
            let is_unit = |(path, entry): &(&PathBuf, &sandbox::Entry)| {
                entry.kind == sandbox::Kind::File && has_extension(path, &language.spec.extensions)
            };
            snapshot.entries.iter().filter(is_unit).try_for_each(|(path, _)| self.sandbox.touch(path))?;
        }
        Ok(())
    }

    /// Makes files that were copied from the project hold what they should: the sources as they
    /// were read, whatever the user has done to them since, or our edit.
    pub(super) fn rewrite(&mut self, targets: impl Iterator<Item = &'a Target>) -> Result<(), SystemError> {
        for target in targets {
            let edit = self.edits.get(&target.subject.source.path).cloned();
            let wanted = edit.as_deref().unwrap_or(&target.subject.source.bytes);
            if !fs::read(self.sandbox.path(&target.path)).is_ok_and(|current| current == wanted) {
                self.write(target, wanted)?;
            }
        }
        Ok(())
    }

    pub(super) fn rewrite_repaired(&mut self) -> Result<(), SystemError> {
        let targets = self.plan.targets.values();
        let repaired: Vec<_> = targets.filter(|target| self.sandbox.repaired.contains(&target.path)).collect();
        self.rewrite(repaired.into_iter())?;
        if self.sandbox.take_outdated_edits() { self.write_edits() } else { Ok(()) }
    }

    pub(super) fn write_edits(&mut self) -> Result<(), SystemError> {
        let plan = self.plan;
        self.edits.clone().iter().try_for_each(|(file, content)| self.write(&plan.targets[file], content))
    }

    /// Moves `TMPDIR` into the copy, or out again. In a view, a file can be renamed from one to the other only so.
    pub fn keep_temp_in_copy(&mut self, is_wanted: bool) -> Result<(), SystemError> {
        self.temp_in_copy = is_wanted.then(|| self.plan.suite.root.join(".mutate/tmp"));
        self.temp_in_copy.as_ref().map_or(Ok(()), |folder| self.sandbox.make_folder(folder))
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
        if !self.stops_at_failures {
            job.stop = None;
        }
        let sanitizers = self.plan.languages.iter().filter_map(|language| language.spec.sanitizer.as_ref());
        for sanitizer in sanitizers.filter(|_| self.halts_on_reports) {
            // A later option wins, so the user's own come last.
            let options = [Some(sanitizer.option.clone()), job.variable(&sanitizer.variable)];
            job.set(&sanitizer.variable, options.into_iter().flatten().collect::<Vec<_>>().join(":"));
        }
        let failures = self.plan.languages.iter().filter_map(|language| language.spec.build_failure.as_ref());
        let patterns: Vec<String> =
            job.keep_pattern.take().into_iter().chain(failures.map(|pattern| pattern.text.clone())).collect();
        job.keep_pattern = (!patterns.is_empty()).then(|| patterns.join("|"));
        Ok(job)
    }

    /// Runs tests, and undoes what they did. If they could not be compiled for a fault of the machine, they are
    /// tried again in a new copy.
    pub async fn test(&mut self, job: &Job, after: After) -> Result<TestRun, RunError> {
        let mut cause = String::new();
        for _ in 0..fault::TRIES {
            let mut test_run = self.test_only(job).await?;
            self.clean_up(after)?;
            while test_run.did_not_build && self.demote_warnings(&test_run.finished.output)? {
                test_run = self.test_only(job).await?;
                self.clean_up(after)?;
            }
            match fault::of_building_tests(&test_run.finished, test_run.did_not_build).filter(|_| self.plan.compiles())
            {
                Some(latest) => cause = latest,
                None => return Ok(test_run),
            }
            self.sandbox.is_damaged = true;
            self.sandbox.discard()?;
        }
        Err(fault::lasting(cause).into())
    }

    /// Runs tests, and leaves the sandbox as they did.
    pub async fn test_only(&mut self, job: &Job) -> Result<TestRun, RunError> {
        if self.sandbox.is_damaged {
            self.build().await?;
        }
        let finished = self.run(job, self.access).await?;
        Ok(self.test_run(finished))
    }

    pub fn test_run(&self, finished: Finished) -> TestRun {
        let evidence = self.plan.runner.map(|runner| framework::evidence(runner, &finished, &self.folder("runner")));
        let mut failures = self.plan.languages.iter().filter_map(|language| language.spec.build_failure.as_ref());
        let did_not_build =
            failures.any(|pattern| finished.kept_lines.iter().any(|line| pattern.is_match(line.as_bytes())));
        TestRun { finished, evidence, did_not_build }
    }

    /// Undoes what the tests have done to the sandbox, and fails if the disk is full.
    pub fn clean_up(&mut self, after: After) -> Result<(), SystemError> {
        self.empty("tmp")?;
        self.sandbox.repair(after)?;
        self.rewrite_repaired()?;
        // Tests fail on a full disk whatever the code.
        match self.fullest_disk() {
            (folder, ..LEAST_FREE_BYTES) => Err(rustix::io::Errno::NOSPC).doing("go on testing in", folder),
            _ => Ok(()),
        }
    }

    /// The supervisor for syntax checks, which is started when it is first needed.
    pub fn syntax_checker(&mut self) -> Result<&mut Supervisor, SystemError> {
        if self.syntax_checker.is_none() {
            self.syntax_checker = Some(self.start_supervisor(Access::Isolated)?);
        }
        Ok(self.syntax_checker.as_mut().expect("it was just started"))
    }
}

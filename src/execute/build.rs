//! Runs `setup` and `build` in a worker's sandbox, and tries again where the machine is at fault.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

use super::diagnosis::likely_cause;
use super::{RunError, Worker, fault};
use crate::config::Placed;
use crate::process::{CommandLine, End, Finished, Job, Usage};
use crate::sandbox::{Access, After, Maker};
use crate::source::Diagnostic;

/// The file of a compiler's `FILE:LINE:COLUMN`.
static PLACE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([^\s/:]+):\d+:\d+").expect("a valid regex"));

impl Worker<'_> {
    /// Runs `setup` and `build` on the unmutated code. Only these may fill the user's package caches.
    pub async fn prepare(&mut self) -> Result<(), RunError> {
        let mut outcome = self.first_build().await;
        // An error in the user's code is no reason to build everything again. Any other may be an old build's doing.
        if (self.sandbox.is_reused || self.sandbox.is_seeded)
            && self.attempts.service.is_none()
            && matches!(&outcome, Err(RunError::Untrusted { output, .. }) if !self.blames_project(output))
        {
            self.reset().await?;
            outcome = self.first_build().await;
        }
        self.require_no_service()?;
        if !matches!(outcome, Err(RunError::System(_))) {
            self.sandbox.save()?;
        }
        outcome
    }

    /// Runs `setup` alone, ahead of [`Self::take_build`]. If it fails, it is run again there.
    pub async fn set_up_early(&mut self) -> Result<(), RunError> {
        match self.set_up().await {
            Err(error @ RunError::System(_)) => Err(error),
            _ => Ok(()),
        }
    }

    /// The same as [`Self::prepare`], but from what another worker has built.
    pub async fn take_build(&mut self, model: &Worker<'_>) -> Result<(), RunError> {
        if self.is_set_up && self.sandbox.take_build(&model.sandbox)? { Ok(()) } else { self.prepare().await }
    }

    /// The run must start again if a command that knows the copy by the project's path has called a service.
    pub fn require_no_service(&self) -> Result<(), RunError> {
        if self.attempts.service.is_some() && self.plan.blueprint.starts_in_project {
            self.plan.blueprint.record_service()?;
            return Err(RunError::NeedsOwnPath);
        }
        Ok(())
    }

    /// Whether the output of a build points to a line in one of the project's files.
    fn blames_project(&self, output: &str) -> bool {
        let names: Vec<&str> = PLACE.captures_iter(output).filter_map(|found| Some(found.get(1)?.as_str())).collect();
        self.sandbox.blueprint.snapshot.entries.keys().any(|path| names.iter().any(|name| path.ends_with(name)))
    }

    async fn first_build(&mut self) -> Result<(), RunError> {
        let started = Instant::now();
        let observed = |job: &mut Job| (job.timeout, job.memory, job.cap, job.is_observed) = (None, None, None, true);
        let built = self.build_as(Access::Downloads, observed).await?;
        if let Some((command, built)) = self.plan.suite.build.as_ref().zip(built) {
            self.sandbox.build_history.largest_build = self.sandbox.build_history.largest_build.max(built.usage);
            self.require("build", command, &built)?;
        } else if self.plan.tests_build() && self.sandbox.blueprint.has_package_caches() {
            // The baseline will tell whether the tests pass. This run only fetches what they need.
            self.run(&Job { is_observed: true, ..self.test_job(true)? }, Access::Downloads).await?;
            self.clean_up(After::UnmutatedTests)?;
        }
        self.sandbox.build_history.longest_build = self.sandbox.build_history.longest_build.max(started.elapsed());
        self.tracks_headers = None;
        Ok(())
    }

    /// Runs `setup`, which must never see a mutant. Returns the cause if the machine failed it.
    async fn set_up(&mut self) -> Result<Option<String>, RunError> {
        self.reading_early(Self::run_setup).await
    }

    async fn run_setup(&mut self) -> Result<Option<String>, RunError> {
        let (edits, wrapper) = (std::mem::take(&mut self.edits), self.wrapper.take());
        self.rewrite(self.plan.targets.values())?;
        // A stale build folder that the commands never use must not stop the run.
        for command in self.sandbox.reconfigure_commands() {
            self.run(&self.job(&command), Access::Downloads).await?;
        }
        let mut cause = None;
        if let Some(setup) = &self.plan.suite.setup {
            let job = Job { is_observed: true, cap: None, memory: None, ..self.job(&setup.value) };
            let finished = self.run(&job, Access::Downloads).await?;
            cause = fault::of_build(&finished);
            if cause.is_none() {
                self.sandbox.adopt(Maker::Setup)?;
                self.require("setup", setup, &finished)?;
            }
        } else {
            self.sandbox.adopt(Maker::Setup)?;
        }
        self.is_set_up = cause.is_none();
        self.edits = edits;
        self.wrapper = wrapper;
        self.write_edits()?;
        Ok(cause)
    }

    /// The beginning of a sentence that names the tests which failed in the last baseline run, if any is known.
    pub fn failing_tests(&self) -> String {
        const MOST: usize = 5;
        let names = &self.failed_names[..self.failed_names.len().min(MOST)];
        let more = self.failed_names.len().checked_sub(MOST + 1).map(|more| format!(" and {} more", more + 1));
        let verb = if names.len() == 1 { "fails" } else { "fail" };
        if names.is_empty() {
            String::new()
        } else {
            format!("{}{} {verb}: ", names.join(", "), more.unwrap_or_default())
        }
    }

    /// An error unless a command succeeded on the unmutated code.
    pub fn require(&self, key: &str, command: &Placed<CommandLine>, finished: &Finished) -> Result<(), RunError> {
        let output = self.sandbox.unmirrored(&finished.output);
        let last_words = output.lines().last().unwrap_or_default();
        let is_shell_error = last_words.starts_with("sh:") && output.lines().count() < 500;
        if finished.succeeded() {
            return Ok(());
        }
        let cause = likely_cause(&self.plan.suite.dir, &output);
        match finished.end {
            End::NotFound | End::Exited(126 | 127) if finished.end == End::NotFound || is_shell_error => {
                let help = cause.unwrap_or_else(|| {
                    format!(
                        "install it or correct its name; commands start in a copy of {}",
                        self.plan.suite.dir.display()
                    )
                });
                let problem = format!("the `{key}` command names a program that cannot be run: {last_words}");
                Err(Diagnostic::new(problem).at(command.place.as_ref()).help(help).into())
            }
            ref end => {
                let refusal = finished.attempts.refusal().map(|text| format!(". {text}")).unwrap_or_default();
                let cause = cause.map(|sentence| format!("\n  help: {sentence}")).unwrap_or_default();
                let failing = if key == "test" { self.failing_tests() } else { String::new() };
                let problem = format!("with no mutation, {failing}`{key}` ({}) {end}{refusal}{cause}", command.value);
                Err(RunError::untrusted(problem, &output))
            }
        }
    }

    /// Builds what is in the copy. Returns `None` if there is no `build` command. `change` may adjust the job.
    pub async fn build_with(&mut self, change: impl Fn(&mut Job)) -> Result<Option<Finished>, RunError> {
        self.build_as(Access::Network, change).await
    }

    /// A build that the machine failed may have left files cut short, so it is tried again in a new copy.
    async fn build_as(&mut self, access: Access, change: impl Fn(&mut Job)) -> Result<Option<Finished>, RunError> {
        let mut cause = String::new();
        for _ in 0..fault::TRIES {
            match self.try_build(access, &change).await? {
                Ok(built) => return Ok(built),
                Err(latest) => cause = latest,
            }
            self.sandbox.is_damaged = true;
            self.sandbox.discard()?;
        }
        Err(fault::lasting(cause).into())
    }

    /// The inner error is the cause of a fault of the machine.
    async fn try_build(
        &mut self,
        access: Access,
        change: impl Fn(&mut Job),
    ) -> Result<Result<Option<Finished>, String>, RunError> {
        self.sandbox.undo_build()?;
        self.rewrite_repaired()?;
        if self.sandbox.is_damaged {
            self.reset().await?;
        }
        if !self.is_set_up
            && let Some(cause) = self.set_up().await?
        {
            return Ok(Err(cause));
        }
        let Some(build) = &self.plan.suite.build else { return Ok(Ok(None)) };
        let mut job = self.job(&build.value);
        // A mutant can send the compiler into an endless evaluation.
        job.timeout = Some(Duration::from_secs(60) + self.sandbox.build_history.longest_build * 10);
        // A build with all mutants in it writes far more than the first, and may start a compiler for each file.
        let usual = Usage { threads: 4096, written_bytes: self.free_share().min(8 << 30) };
        job.cap = Some(usual.max(self.sandbox.build_history.largest_build.cap(0)));
        change(&mut job);
        let mut finished = self.run(&job, access).await?;
        if fault::is_shortage(&finished) {
            finished = self.run(&job, access).await?;
        }
        while !finished.succeeded() && fault::of_build(&finished).is_none() && self.demote_warnings(&finished.output)? {
            finished = self.run(&job, access).await?;
        }
        if let Some(cause) = fault::of_build(&finished) {
            return Ok(Err(cause));
        }
        self.sandbox.adopt(Maker::Build)?;
        // What a build that was cut off has left cannot be trusted.
        self.sandbox.is_damaged |= matches!(finished.end, End::TooMuchWritten | End::TooManyProcesses);
        Ok(Ok(Some(finished)))
    }

    pub async fn build(&mut self) -> Result<Option<Finished>, RunError> {
        self.build_with(|_| {}).await
    }

    pub async fn build_unmutated(&mut self) -> Result<(), RunError> {
        self.restore()?;
        let built = self.build_with(|job| (job.timeout, job.memory, job.cap) = (None, None, None)).await?;
        match (&self.plan.suite.build, built) {
            (Some(command), Some(finished)) => self.require("build", command, &finished),
            _ => Ok(()),
        }
    }
}

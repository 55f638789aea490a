//! The unmutated run: what a pass looks like, and the limits that follow from it.

use std::time::Duration;

use super::worker::Trial;
use super::{DOES_NOT_BUILD, RunError, Worker};
use crate::mutant::{Status, Verdict};
use crate::process::{End, Job, Usage, physical_memory};
use crate::sandbox::After;

/// What every run of tests is allowed on top of a multiple of its usual time.
pub const SPARE_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Baseline {
    pub time: Duration,
    /// Tests that take longer are run again with `limit`.
    pub patience: Duration,
    pub limit: Duration,
    pub memory: u64,
    pub usage: Usage,
    pub endings: usize,
    pub tests: usize,
    pub marks: Vec<String>,
    /// Passing tests print what looks like a failed build, so such lines prove nothing.
    prints_build_failures: bool,
}

/// When a shortcut gives up a run of tests.
#[derive(Clone, Copy)]
pub enum Limit {
    /// By the clock. The tests are then examined for a loop that cannot end.
    Patience(Duration),
    /// On a processor. Tests that sleep or wait have at least as long as in the plain loop.
    Work(Duration),
}

/// The error for a control run that fails.
pub fn broke(output: &str) -> RunError {
    let problem = "the unmutated code passed at the start and fails now, so something else broke: \
                   a service, the disk, or tests that collide or fail at random";
    RunError::untrusted(problem, output)
}

impl Baseline {
    /// Runs the tests of a copy that is built and unmutated.
    pub async fn measure(worker: &mut Worker<'_>, stops_outside: bool) -> Result<Self, RunError> {
        let (suite, command) = (&worker.plan.suite, worker.test_command());
        let mut job = worker.test_job(true)?;
        // A test command that builds does so from nothing this once.
        let builds = worker.plan.tests_build();
        job.timeout = suite.timeout.filter(|_| !builds);
        (job.is_observed, job.stops_outside) = (true, stops_outside);
        job.memory = suite.memory;
        let Trial { finished, evidence, did_not_build } = worker.test(&job, After::UnmutatedTests).await?;
        worker.require("test", command, &finished)?;
        let problem = match (&evidence, worker.plan.runner) {
            (Some(evidence), _) if evidence.has_failed => Some("has a failing test, although it exits 0".to_owned()),
            (Some(evidence), Some(runner)) if evidence.endings == 0 => Some(format!(
                "runs no test, or ends before {} prints its summary; if it starts another framework, leave out `runner`",
                runner.name()
            )),
            (Some(evidence), _) if evidence.tests == 0 => Some("runs no test".to_owned()),
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(RunError::untrusted(
                format!("with no mutation, `test` ({}) {problem}", command.value),
                &finished.output,
            ));
        }
        worker.last_control = (std::time::Instant::now(), finished.elapsed);
        // The next run may find everything built, but its mutants will not.
        let memory = &mut worker.sandbox.memory;
        memory.longest_build = memory.longest_build.max(if builds { finished.elapsed } else { Duration::ZERO });
        let time = if builds { memory.longest_build } else { finished.elapsed };
        let usual_memory = (physical_memory() / (2 * suite.jobs as u64)).clamp(256 << 20, 2 << 30);
        Ok(Self {
            time,
            patience: suite.timeout.unwrap_or(SPARE_TIME / 6 + time * 2),
            limit: suite.timeout.unwrap_or(SPARE_TIME + time * 5),
            memory: suite.memory.unwrap_or(usual_memory.max(finished.peak_memory * 4)),
            usage: finished.usage,
            endings: evidence.as_ref().map_or(0, |evidence| evidence.endings),
            tests: evidence.map_or(0, |evidence| evidence.tests),
            marks: finished.marks,
            prints_build_failures: did_not_build,
        })
    }

    /// The more generous of two.
    pub fn widened(self, other: Self) -> Self {
        let memory = self.memory.max(other.memory);
        let endings = self.endings.min(other.endings);
        let usage = self.usage.max(other.usage);
        Self { memory, usage, endings, ..if self.time > other.time { self } else { other } }
    }

    /// So many times the plain loop's limit.
    pub fn full(&self, times: u32) -> Limit {
        Limit::Work(self.limit * times)
    }

    pub fn impose(&self, limit: Limit, job: &mut Job) {
        (job.timeout, job.work_limit, job.proof_horizon) = match limit {
            Limit::Patience(time) => (Some(time), None, Some(self.limit)),
            Limit::Work(time) => (Some(time.max(self.limit)), Some(time), None),
        };
    }

    /// The same limit for tests that have more to do, as far as the plain loop would allow.
    pub fn extended(&self, limit: Limit, extra: Duration) -> Limit {
        let longer = |time: Duration| (time + extra).min(time.max(self.limit));
        match limit {
            Limit::Patience(time) => Limit::Patience(longer(time)),
            Limit::Work(time) => Limit::Work(longer(time)),
        }
    }

    /// What a run of the whole test command says of the mutant that was in place.
    pub fn verdict(&self, trial: &Trial) -> Verdict {
        self.verdict_with(trial, self.endings)
    }

    /// The same for a run that should print so many closing summaries.
    pub fn verdict_with(&self, trial: &Trial, endings: usize) -> Verdict {
        let killed = |reason: &str| Verdict::because(Status::Killed, reason);
        let evidence = trial.evidence.clone().unwrap_or_default();
        let verdict = match &trial.finished.end {
            End::Exited(0) if evidence.has_failed => Verdict::new(Status::Killed),
            End::Exited(0) if evidence.endings < endings => killed("the tests ended before the runner finished"),
            End::Exited(0) => return Verdict::new(Status::Survived),
            End::Exited(_) if trial.did_not_build && !self.prints_build_failures => {
                Verdict::because(Status::Unviable, DOES_NOT_BUILD)
            }
            End::Exited(_) | End::Stopped => Verdict::new(Status::Killed),
            End::TimedOut => Verdict::new(Status::Timeout),
            End::Endless => Verdict::because(Status::Timeout, format!("the tests {}", End::Endless)),
            end => killed(&format!("the tests {end}")),
        };
        Verdict { killed_by: evidence.failures, ..verdict }
    }

    /// Shows that the tests still pass with no mutation, so that the failures before were the mutants'.
    pub async fn control(&self, worker: &mut Worker<'_>) -> Result<(), RunError> {
        worker.build_unmutated().await.map_err(|error| match error {
            RunError::Untrusted { output, .. } => broke(&output),
            other => other,
        })?;
        let trial = self.trial(worker, After::UnmutatedTests).await?;
        if self.verdict(&trial).status != Status::Survived {
            return Err(broke(&format!(
                "{}\n(the tests {})",
                worker.sandbox.unmirrored(&trial.finished.output),
                trial.finished.end
            )));
        }
        Ok(())
    }

    /// Runs the whole test command, and once more if it did not end.
    pub async fn trial(&self, worker: &mut Worker<'_>, after: After) -> Result<Trial, RunError> {
        let trial = self.attempt(worker, after, self.patience).await?;
        if trial.finished.end != End::TimedOut {
            return Ok(trial);
        }
        self.attempt(worker, after, self.limit).await
    }

    async fn attempt(&self, worker: &mut Worker<'_>, after: After, timeout: Duration) -> Result<Trial, RunError> {
        let mut job = worker.test_job(!worker.plan.matrix)?;
        (job.timeout, job.memory) = (Some(timeout), Some(self.memory));
        worker.test(&job, after).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Finished;
    use crate::runner::Evidence;

    fn baseline(seconds: u64, memory: u64, endings: usize) -> Baseline {
        let time = Duration::from_secs(seconds);
        Baseline {
            time,
            patience: time,
            limit: time,
            memory,
            usage: Usage::default(),
            endings,
            tests: 1,
            marks: Vec::new(),
            prints_build_failures: false,
        }
    }

    fn trial(end: End, endings: usize, has_failed: bool, did_not_build: bool) -> Trial {
        let finished = Finished::bare(end);
        Trial {
            finished,
            evidence: Some(Evidence { endings, tests: 1, has_failed, failures: vec!["t".into()] }),
            did_not_build,
        }
    }

    #[test]
    fn only_a_whole_green_run_is_survival() {
        for (trial, status, reason) in [
            (trial(End::Exited(0), 2, false, false), Status::Survived, ""),
            (trial(End::Exited(0), 3, false, true), Status::Survived, ""),
            (trial(End::Exited(0), 1, false, false), Status::Killed, "the tests ended before the runner finished"),
            (trial(End::Exited(0), 2, true, true), Status::Killed, ""),
            (trial(End::Exited(1), 2, false, false), Status::Killed, ""),
            (trial(End::Exited(1), 0, false, true), Status::Unviable, "it does not build"),
            (trial(End::Stopped, 0, false, false), Status::Killed, ""),
            (trial(End::Signalled(11), 0, false, false), Status::Killed, "the tests died of signal 11"),
            (trial(End::TimedOut, 0, false, false), Status::Timeout, ""),
            (
                trial(End::Endless, 0, false, false),
                Status::Timeout,
                "the tests went into a loop or a wait that cannot end in time",
            ),
        ] {
            let verdict = baseline(1, 1, 2).verdict(&trial);
            assert_eq!((verdict.status, verdict.reason.unwrap_or_default().as_str()), (status, reason));
            assert_eq!(verdict.killed_by.is_empty(), status == Status::Survived);
        }
    }

    #[test]
    fn tests_that_always_print_build_errors_still_kill() {
        let noisy = Baseline { prints_build_failures: true, ..baseline(1, 1, 0) };
        assert_eq!(noisy.verdict(&trial(End::Exited(1), 0, false, true)).status, Status::Killed);
    }

    #[test]
    fn the_most_generous_limits_hold() {
        for widened in [baseline(1, 9, 1).widened(baseline(2, 5, 3)), baseline(2, 5, 3).widened(baseline(1, 9, 1))] {
            assert_eq!((widened.limit.as_secs(), widened.memory, widened.endings), (2, 9, 1));
        }
    }
}

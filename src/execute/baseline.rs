//! The baseline is the first run of the unmutated tests. It shows what a pass looks like, and the limits follow from
//! it.

use std::sync::Arc;
use std::time::Duration;

use super::diagnosis::likely_cause;
use super::plan::DOES_NOT_BUILD;
use super::worker::TestRun;
use super::{Plan, RunError, Worker};
use crate::engine::{Limit, Outcome, Report, Run, blamed_tests};
use crate::instrument::Switches;
use crate::mutant::{Status, Verdict};
use crate::process::{End, Job, Usage, physical_memory};
use crate::sandbox::After;

/// A run with a short limit may take this many times as long as it usually does.
const SHORT_LIMIT_FACTOR: u32 = 3;
/// It has this much more, since a framework is slow to report a failure.
const SHORT_LIMIT_MARGIN: Duration = Duration::from_millis(60);
/// What every run of tests is allowed on top of a multiple of its usual time.
const SPARE_TIME: Duration = Duration::from_secs(3);

/// What the unmutated tests did, and the limits for runs with a mutant.
#[derive(Clone, Debug, Default)]
pub struct Baseline {
    pub time: Duration,
    /// Tests that take longer are run again with `limit`.
    pub short_limit: Duration,
    pub limit: Duration,
    pub memory: u64,
    pub usage: Usage,
    /// How many closing summaries the framework printed. A run that prints fewer has ended early.
    pub endings: usize,
    pub tests: usize,
    pub kept_lines: Vec<String>,
    /// The tests that failed before the run that passed.
    pub flaky_tests: Vec<Arc<str>>,
    /// The tests can change things that no worker restores.
    pub has_outside_access: bool,
    /// Passing tests print what looks like a failed build, so such lines prove nothing.
    pub prints_build_failures: bool,
}

/// How long the instrumented tests take, and the limits that follow from that.
#[derive(Clone, Copy, Default)]
pub struct SuiteTimes {
    pub startup: Duration,
    pub whole: Duration,
    limit: Duration,
    /// A `timeout` that the user has set is the only limit.
    limits_work: bool,
}

impl SuiteTimes {
    /// Gives a job its limits. `usual` is what its tests take with no mutant.
    pub fn apply_limits(&self, run: &Run, usual: Duration, switches: &Switches, job: &mut Job) {
        let short = (usual + self.startup) * SHORT_LIMIT_FACTOR + SHORT_LIMIT_MARGIN;
        job.timeout = Some(if run.limit == Limit::Full { self.limit } else { short.min(self.limit) });
        job.stops_at_overrun = run.limit == Limit::Search;
        job.overruns = (self.limits_work && run.mutant.is_some()).then(|| switches.overruns.clone());
    }
}

fn usual_memory(plan: &Plan) -> u64 {
    (physical_memory() / (2 * plan.suite.jobs as u64)).clamp(256 << 20, 2 << 30)
}

/// The error for a control run that fails.
pub fn control_run_error(output: &str) -> RunError {
    let problem = "the unmutated code passed at the start and fails now, so something else broke: \
                   a service, the disk, or tests that collide";
    RunError::untrusted(problem, output)
}

impl Baseline {
    /// Stands in for the baseline while that is still running. It has no real time limit, so the caller must impose
    /// one.
    pub fn unknown(plan: &Plan) -> Self {
        let time = Duration::from_secs(24 * 60 * 60);
        Self { time, limit: time, memory: plan.suite.memory.unwrap_or(usual_memory(plan)), ..Self::default() }
    }

    /// Runs the tests of a copy that is built and unmutated.
    pub async fn measure(worker: &mut Worker<'_>, stops_outside: bool) -> Result<Self, RunError> {
        let (suite, command) = (&worker.plan.suite, worker.test_command());
        let mut job = worker.test_job(true)?;
        // A test command that builds does so from nothing this once.
        let builds = worker.plan.tests_build();
        job.timeout = suite.timeout.filter(|_| !builds);
        job.is_observed = true;
        job.stops_outside = stops_outside;
        job.memory = suite.memory;
        let TestRun { finished, evidence, did_not_build } = worker.test(&job, After::UnmutatedTests).await?;
        worker.failed_names = evidence.iter().flat_map(|evidence| evidence.failures.clone()).collect();
        if !finished.succeeded() || evidence.as_ref().is_some_and(|evidence| evidence.has_failed) {
            let killed_by = worker.failed_names.clone();
            worker.failed_unmutated = Some(blamed_tests(&Verdict { killed_by, ..Verdict::default() }));
        }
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
            let cause = likely_cause(&suite.dir, &finished.output).map(|sentence| format!("\n  help: {sentence}"));
            let (failing, cause) = (worker.failing_tests(), cause.unwrap_or_default());
            let problem = format!("with no mutation, {failing}`test` ({}) {problem}{cause}", command.value);
            return Err(RunError::untrusted(problem, &finished.output));
        }
        // The next run may find everything built, but its mutants will not.
        let history = &mut worker.sandbox.build_history;
        history.longest_build = history.longest_build.max(if builds { finished.elapsed } else { Duration::ZERO });
        let time = if builds { history.longest_build } else { finished.elapsed };
        Ok(Self {
            time,
            short_limit: suite.timeout.unwrap_or(SPARE_TIME / 6 + time * 2),
            limit: suite.timeout.unwrap_or((SPARE_TIME + time * 5).max(suite.min_timeout)),
            memory: suite.memory.unwrap_or(usual_memory(worker.plan).max(finished.peak_memory * 4)),
            usage: finished.usage,
            endings: evidence.as_ref().map_or(0, |evidence| evidence.endings),
            tests: evidence.map_or(0, |evidence| evidence.tests),
            kept_lines: finished.kept_lines,
            flaky_tests: Vec::new(),
            has_outside_access: false,
            prints_build_failures: did_not_build,
        })
    }

    /// Joins two baselines into one with the more generous limits.
    pub fn widened(self, other: Self) -> Self {
        let memory = self.memory.max(other.memory);
        let endings = self.endings.min(other.endings);
        let usage = self.usage.max(other.usage);
        Self { memory, usage, endings, ..if self.time > other.time { self } else { other } }
    }

    /// The times for instrumented tests. A mutant is allowed as much more time as instrumenting has slowed them.
    pub fn suite_times(&self, worker: &Worker, startup: Duration, whole: Duration) -> SuiteTimes {
        let slowdown = whole.div_duration_f64(self.time.max(Duration::from_millis(1))).clamp(1.0, 20.0);
        SuiteTimes {
            startup,
            whole,
            limit: self.limit.mul_f64(slowdown),
            limits_work: worker.plan.suite.timeout.is_none(),
        }
    }

    /// What a run says of the mutant that was in place. It should have printed this many closing summaries.
    pub fn verdict(&self, test_run: &TestRun, endings: usize) -> Verdict {
        let killed = |reason: &str| Verdict::because(Status::Killed, reason);
        let evidence = test_run.evidence.clone().unwrap_or_default();
        let verdict = match &test_run.finished.end {
            End::Exited(0) if evidence.has_failed => Verdict::new(Status::Killed),
            End::Exited(0) if evidence.endings < endings => killed("the tests ended before the runner finished"),
            End::Exited(0) => return Verdict::new(Status::Survived),
            End::Exited(_) if test_run.did_not_build && !self.prints_build_failures => {
                Verdict::because(Status::Unviable, DOES_NOT_BUILD)
            }
            End::Exited(_) | End::Stopped => Verdict::new(Status::Killed),
            End::TimedOut => Verdict::new(Status::Timeout),
            End::Overworked => Verdict::because(Status::Timeout, format!("the tests {}", End::Overworked)),
            end => killed(&format!("the tests {end}")),
        };
        Verdict { killed_by: evidence.failures, ..verdict }
    }

    /// The same as an outcome for the engine.
    pub fn outcome(&self, worker: &Worker, test_run: TestRun, endings: usize) -> Outcome {
        let report =
            Report::new(self.verdict(&test_run, endings), worker.sandbox.unmirrored(&test_run.finished.output));
        match (report.verdict.status, test_run.finished.end) {
            (Status::Survived, _) => Outcome::Passed,
            (Status::Unviable, _) => Outcome::Decided(report),
            (_, End::TimedOut) => Outcome::TimedOut(report),
            (_, End::Overworked) => Outcome::Overworked(report),
            _ => Outcome::Failed(report),
        }
    }

    /// Runs the whole test command on what is in the copy.
    pub async fn test(&self, worker: &mut Worker<'_>, limit: Limit, after: After) -> Result<Outcome, RunError> {
        let mut job = worker.test_job(!worker.plan.matrix)?;
        job.timeout = Some(if limit == Limit::Full { self.limit } else { self.short_limit });
        job.memory = Some(self.memory);
        let test_run = worker.test(&job, after).await?;
        Ok(self.outcome(worker, test_run, self.endings))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::framework::Evidence;
    use crate::process::Finished;

    fn baseline(seconds: u64, memory: u64, endings: usize) -> Baseline {
        let time = Duration::from_secs(seconds);
        Baseline { time, short_limit: time, limit: time, memory, endings, tests: 1, ..Baseline::default() }
    }

    fn test_run(end: End, endings: usize, has_failed: bool, did_not_build: bool) -> TestRun {
        let finished = Finished::bare(end);
        TestRun {
            finished,
            evidence: Some(Evidence { endings, tests: 1, has_failed, failures: vec!["t".into()] }),
            did_not_build,
        }
    }

    #[test]
    fn only_a_whole_green_run_is_survival() {
        for (test_run, status, reason) in [
            (test_run(End::Exited(0), 2, false, false), Status::Survived, ""),
            (test_run(End::Exited(0), 3, false, true), Status::Survived, ""),
            (test_run(End::Exited(0), 1, false, false), Status::Killed, "the tests ended before the runner finished"),
            (test_run(End::Exited(0), 2, true, true), Status::Killed, ""),
            (test_run(End::Exited(1), 2, false, false), Status::Killed, ""),
            (test_run(End::Exited(1), 0, false, true), Status::Unviable, "it does not build"),
            (test_run(End::Stopped, 0, false, false), Status::Killed, ""),
            (test_run(End::Signalled(11), 0, false, false), Status::Killed, "the tests died of signal 11"),
            (test_run(End::TimedOut, 0, false, false), Status::Timeout, ""),
            (
                test_run(End::Overworked, 0, false, false),
                Status::Timeout,
                "the tests ran a loop or a call over 100 times as often as they do unmutated",
            ),
        ] {
            let verdict = baseline(1, 1, 2).verdict(&test_run, 2);
            assert_eq!((verdict.status, verdict.reason.unwrap_or_default().as_str()), (status, reason));
            assert_eq!(verdict.killed_by.is_empty(), status == Status::Survived);
        }
    }

    #[test]
    fn tests_that_always_print_build_errors_still_kill() {
        let noisy = Baseline { prints_build_failures: true, ..baseline(1, 1, 0) };
        assert_eq!(noisy.verdict(&test_run(End::Exited(1), 0, false, true), 0).status, Status::Killed);
    }

    #[test]
    fn the_most_generous_limits_hold() {
        for widened in [baseline(1, 9, 1).widened(baseline(2, 5, 3)), baseline(2, 5, 3).widened(baseline(1, 9, 1))] {
            assert_eq!((widened.limit.as_secs(), widened.memory, widened.endings), (2, 9, 1));
        }
    }
}

//! The executor for compiled languages: a new process for each run of a build that holds all mutants.

mod observe;
mod open;
mod prepare;
mod standby;
mod survey;

use std::rc::Rc;
use std::time::Duration;

pub use prepare::judge;
pub use standby::stand_by;

use super::baseline::SuiteTimes;
use super::worker::TestRun;
use super::{Baseline, Executor, RunError, Worker};
use crate::engine::{Outcome, Run, Task, TestId};
use crate::framework;
use crate::framework::selector::{Listed, Program, Selector};
use crate::instrument::{Schema, Stack, Switches};
use crate::process::{End, Finished, Job};
use crate::sandbox::After;

const FAILS_AND_SKIPS: &str = "a test fails and is skipped, which only the test command can judge";
const SWITCH_MAY_FAIL: &str = "the switch might have caused the failure";
/// Names beyond this many bytes would not fit in one argument.
const MAX_SELECTION_BYTES: usize = 100 << 10;
/// A stack must be this large to be seen filling.
const LEAST_LARGE_STACK: u64 = 96 << 20;

/// One worker's switched build, with the test programs that it has made.
pub struct Switched<'a> {
    schema: &'a Schema<'a>,
    baseline: Rc<Baseline>,
    switches: Switches,
    selector: Option<&'static dyn Selector>,
    /// The programs that the test command starts. If there are none, the command is run as it is.
    programs: Vec<Program>,
    /// The tests, each with the position of its program.
    pub tests: Vec<(usize, Listed)>,
    /// The units that the test command runs, once for each process, if it had to be run to find its programs.
    command_hits: Option<Vec<usize>>,
    /// A traced run of the whole suite, which has passed.
    suite: Option<ProgramsRun>,
    /// How long the listing of a program took.
    pub startup: Duration,
    suite_times: SuiteTimes,
    /// What each test takes with no mutant, where that is known.
    costs: Vec<Duration>,
    /// What its programs try beyond their confinement is to be recorded.
    is_observed: bool,
}

/// What came of running the programs.
struct ProgramsRun {
    outcome: Outcome,
    time: Duration,
    /// In a traced run, what each program did.
    programs: Vec<Traced>,
    /// How often each of the schema's files was opened, if that was counted.
    opens: Vec<usize>,
    has_left_files: bool,
}

/// What one program did in a traced run.
struct Traced {
    /// The units that it ran, once for each process, in the order of their numbers.
    hits: Vec<usize>,
    time: Duration,
}

impl Executor for Switched<'_> {
    async fn perform(&mut self, worker: &mut Worker<'_>, task: &Task) -> Result<Outcome, RunError> {
        let Task::Run(run) = task else { unreachable!("a switched build has no trunk") };
        if !self.switches.is_in_place() {
            return Ok(Outcome::Declined(SWITCH_MAY_FAIL));
        }
        self.switches.activate(&run.mutant.map(|mutant| self.schema.arms(mutant.0)).unwrap_or_default())?;
        let probe = run.mutant.and_then(|mutant| self.schema.placements[&mutant.0].probe);
        Ok(self.run_tests(worker, run, probe.as_slice()).await?.outcome)
    }
}

impl Switched<'_> {
    /// Runs the programs in turn, with the switches as they are, until one fails. If there are `units`, only what
    /// they lead to matters.
    async fn run_tests(
        &mut self,
        worker: &mut Worker<'_>,
        run: &Run,
        units: &[usize],
    ) -> Result<ProgramsRun, RunError> {
        let (time, programs, opens, has_left_files) = Default::default();
        let mut ran = ProgramsRun { outcome: Outcome::Passed, time, programs, opens, has_left_files };
        if worker.sandbox.is_damaged && worker.build().await?.is_some_and(|built| !built.succeeded()) {
            return Ok(ProgramsRun { outcome: Outcome::Declined(SWITCH_MAY_FAIL), ..ran });
        }
        let cost = |tests: &Vec<TestId>| tests.iter().filter_map(|test| self.costs.get(test.0)).sum();
        let usual = run.only.as_ref().map_or(self.suite_times.whole, cost);
        let may_skip = run.only.is_none() && !units.is_empty();
        worker.empty("runner")?;
        for (number, tests) in self.steps(run.only.as_deref()) {
            // A program that neither runs those units nor finds a file changed by them passes as it did unmutated.
            let traced = self.independent_programs().get(number).filter(|_| may_skip && !ran.has_left_files);
            if traced.is_some_and(|traced| units.iter().all(|unit| traced.hits.binary_search(unit).is_err())) {
                continue;
            }
            let (mut program, is_one_test) = self.program(worker, number, tests)?;
            program.job.stops_at_once = run.is_first;
            program.job.is_observed = self.is_observed;
            self.suite_times.apply_limits(run, usual, &self.switches, &mut program.job);
            if let Some(limit) = program.limit.filter(|_| run.mutant.is_some()) {
                program.job.timeout = program.job.timeout.min(Some(limit));
            }
            if worker.plan.matrix {
                program.job.stop = None;
            }
            let test_run = worker.test_only(&program.job).await?;
            ran.time += test_run.finished.elapsed;
            ran.has_left_files |= !worker.sandbox.is_untouched();
            if self.switches.is_tracing() {
                let mut hits = self.switches.hits(self.schema)?;
                hits.sort_unstable();
                ran.programs.push(Traced { hits, time: test_run.finished.elapsed });
            }
            let latest = if self.may_be_large_frames(worker, &program.job, &test_run.finished).await? {
                Outcome::Declined(SWITCH_MAY_FAIL)
            } else {
                self.outcome(worker, &program, is_one_test, test_run)
            };
            match (&mut ran.outcome, latest) {
                (_, Outcome::Passed) => {}
                (Outcome::Failed(earlier), later) => {
                    earlier.verdict.killed_by.extend(later.into_failure().verdict.killed_by)
                }
                (_, later) => ran.outcome = later,
            }
            if !(matches!(ran.outcome, Outcome::Passed)
                || worker.plan.matrix && matches!(ran.outcome, Outcome::Failed(_)))
            {
                break;
            }
        }
        // Without its file of switches, a program fails whichever mutant is on.
        if !self.switches.is_in_place() {
            ran.outcome = Outcome::Declined(SWITCH_MAY_FAIL);
        }
        worker.clean_up(After::MutatedTests)?;
        Ok(ran)
    }

    /// Whether a stack overflow may be due to the larger frames of switched functions. It is the mutant's own if it
    /// also fills a stack that has grown as much as any function.
    async fn may_be_large_frames(
        &self,
        worker: &mut Worker<'_>,
        job: &Job,
        first: &Finished,
    ) -> Result<bool, RunError> {
        let overflows =
            |stack: &Stack, run: &Finished| !run.succeeded() && stack.overflow.is_match(run.output.as_bytes());
        let Some(stack) = self.schema.switching.spec.stack.as_ref().filter(|stack| overflows(stack, first)) else {
            return Ok(false);
        };
        let usual = job.variable(&stack.variable).and_then(|bytes| bytes.parse().ok()).unwrap_or(stack.usual_bytes);
        let bytes = usual.saturating_mul(self.schema.growth()).max(LEAST_LARGE_STACK);
        let mut job = job.clone();
        self.suite_times.apply_limits(&Run::unmutated(None), Duration::ZERO, &self.switches, &mut job);
        job.set(&stack.variable, bytes.to_string());
        let second = worker.test_only(&job).await?.finished;
        // The main thread, and one whose size the code sets, take no notice of the variable.
        Ok(!overflows(stack, &second) || second.peak_memory < first.peak_memory + bytes / 3)
    }

    /// What each program did in the suite. It is empty if one may affect the next, through a file or a service.
    fn independent_programs(&self) -> &[Traced] {
        let suite = self.suite.as_ref().filter(|suite| !suite.has_left_files && !self.baseline.has_outside_access);
        suite.map_or(&[], |suite| &suite.programs)
    }

    /// The position of each program to run, with those of the tests that are in it.
    fn steps<'t>(&self, tests: Option<&'t [TestId]>) -> Vec<(usize, Option<&'t [TestId]>)> {
        match tests.filter(|_| !self.programs.is_empty()) {
            Some(tests) => {
                let groups = tests.chunk_by(|one, other| self.tests[one.0].0 == self.tests[other.0].0);
                groups.map(|group| (self.tests[group[0].0].0, Some(group))).collect()
            }
            None => (0..self.programs.len().max(1)).map(|number| (number, None)).collect(),
        }
    }

    /// A program narrowed to some of its tests, and whether it is one test by itself.
    fn program(&self, worker: &Worker, number: usize, tests: Option<&[TestId]>) -> Result<(Program, bool), RunError> {
        let Some(whole) = self.programs.get(number) else {
            let job = Job { memory: Some(self.baseline.memory), ..worker.test_job(!worker.plan.matrix)? };
            return Ok((Program::new(job, "", self.baseline.endings), false));
        };
        let (mut program, is_one_test) = (whole.clone(), whole.lister.is_none());
        let keys: Vec<&str> = tests.unwrap_or_default().iter().map(|test| self.tests[test.0].1.key.as_str()).collect();
        let fits = keys.iter().map(|key| key.len() + 1).sum::<usize>() < MAX_SELECTION_BYTES;
        if let Some(selector) = program.selector(self.selector).filter(|_| tests.is_some() && !is_one_test && fits) {
            selector.select(&mut program.job, &keys);
            program.endings = program.endings.min(1);
        }
        Ok((program, is_one_test))
    }

    fn outcome(&self, worker: &Worker, program: &Program, is_one_test: bool, mut test_run: TestRun) -> Outcome {
        if program.is_meant_to_fail && matches!(test_run.finished.end, End::Exited(_) | End::Signalled(_)) {
            test_run.finished.end = End::Exited(test_run.finished.succeeded().into());
        }
        if let Some(framework) = program.framework {
            test_run.evidence = Some(framework::evidence(framework, &test_run.finished, &worker.folder("runner")));
        }
        if program.skip_status.is_some_and(|status| test_run.finished.end == End::Exited(status)) {
            test_run.finished.end = End::Exited(0);
        }
        // A runner that only starts programs goes by their exit status, whatever they print.
        if let Some(evidence) = test_run.evidence.as_mut().filter(|_| program.framework.is_some()) {
            evidence.has_failed = false;
        }
        let is_missing = test_run.finished.end == End::NotFound;
        let is_skipped =
            program.skip_message.is_some_and(|skip_message| test_run.finished.output.contains(skip_message));
        match self.baseline.outcome(worker, test_run, program.endings) {
            Outcome::Failed(_) if is_skipped => Outcome::Declined(FAILS_AND_SKIPS),
            Outcome::Decided(_) => Outcome::Declined(SWITCH_MAY_FAIL),
            _ if is_missing => Outcome::Declined(SWITCH_MAY_FAIL),
            Outcome::Failed(mut report) if is_one_test => {
                report.verdict.killed_by = vec![program.name.clone()];
                Outcome::Failed(report)
            }
            other => other,
        }
    }
}

//! Instruments an interpreted language, surveys its suite, and shares the mutants out among the stages.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use futures_util::future::try_join_all;

use super::{Forks, Survey};
use crate::engine::{Assignment, Outcome, Stage, Test};
use crate::execute::coverage::{self, Coverage};
use crate::execute::explain::explain;
use crate::execute::{Baseline, Judge, Ledger, RunError, Worker, in_each, instrument, plain, viability};
use crate::instrument::{Schema, Switches, units_in};
use crate::mutant::Method;
use crate::process::Job;
use crate::sandbox::After;
use crate::source::counted;

/// The search for files that cannot be instrumented may take one run of the tests for every this many mutants.
const MUTANTS_FOR_A_RUN: usize = 8;

const AT_LOAD_TIME: &str = "the code runs before the first test";
const BEFORE_SERVER: &str = "the code is loaded before the test framework";
const MAY_NOT_LOAD: &str = "the tests may not load the file";
const NO_SERVER: &str = "the test command cannot be forked";

/// Surveys the suite in one worker while another runs the baseline. `None` if anything goes wrong, since the usual
/// survey will then find the cause.
pub async fn survey_early(ledger: &Ledger<'_>, worker: &mut Worker<'_>, mut schema: Schema<'_>) -> Option<Survey> {
    schema.arrange();
    survey_with_values(ledger, &Baseline::unknown(ledger.plan).into(), worker, &schema).await.ok()?
}

/// A survey that also observes values. It has a server of its own, so that no mutant is run with that code.
async fn survey_with_values(
    ledger: &Ledger<'_>,
    baseline: &Rc<Baseline>,
    worker: &mut Worker<'_>,
    schema: &Schema<'_>,
) -> Result<Option<Survey>, RunError> {
    let Ok(mut forks) = Forks::start(worker, ledger, baseline, schema, true).await? else { return Ok(None) };
    let survey = forks.survey(worker).await?;
    Ok(survey
        .inspect_err(|report| tracing::debug!(output = report.log, "the tests fail while values are observed"))
        .ok())
}

/// Judges the mutants of an interpreted language in forks. If the tests cannot be forked, it still records coverage,
/// and leaves the covered mutants to the plain loop.
pub async fn judge(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    mut schema: Schema<'_>,
    early: Option<Survey>,
) -> Result<(), RunError> {
    let ledger = judge.ledger;
    ledger.phase("finding the tests that reach each mutant");
    schema.arrange();
    let reached = early.iter().flat_map(|survey| &survey.coverage.reached);
    let have_run = reached.map(|&unit| schema.file_of(unit).clone()).collect();
    viability::check_syntax(judge, workers, &mut schema, &have_run).await?;
    let can_fork = ledger.plan.may_fork();
    let mut refusal = if can_fork { try_forks(judge, workers, &schema, early).await? } else { Some(String::new()) };
    if refusal.is_none() {
        return Ok(());
    }
    let mut coverage = coverage_without_forks(judge, &mut workers[0], &schema, true).await?;
    if coverage.is_none() {
        coverage = coverage_without_forks(judge, &mut workers[0], &schema, false).await?;
    }
    if coverage.is_none() {
        coverage = find_instrumentable_files(judge, &mut workers[0], &mut schema).await?;
        if can_fork {
            refusal = try_forks(judge, workers, &schema, None).await?;
        }
    }
    if let Some(refusal) = refusal {
        if !refusal.is_empty() {
            ledger.note(&format!("using a fresh process for each mutant, since forking is not possible: {refusal}"));
        }
        let (coverage, mutants) = (coverage.unwrap_or_default(), members(judge, &schema));
        let covered = coverage.settle_uncovered(judge, &schema, mutants.clone())?;
        judge.decline(covered.into_iter().filter(|_| can_fork), NO_SERVER);
        ledger.lap("reach");
        // The plain loop takes them now, while what was observed is at hand.
        workers.iter_mut().try_for_each(Worker::restore)?;
        plain::judge_some(judge, workers, members(judge, &schema)).await?;
        explain(ledger, &schema, &coverage, &mutants)?;
    }
    Ok(())
}

/// The schema's mutants that have no verdict yet, in order.
fn members(judge: &Judge, schema: &Schema) -> Vec<usize> {
    judge.pending().into_iter().filter(|index| schema.placements.contains_key(index)).collect()
}

/// Judges what forks can. If there can be none, returns the reason.
async fn try_forks(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    schema: &Schema<'_>,
    early: Option<Survey>,
) -> Result<Option<String>, RunError> {
    let observed = match early {
        Some(survey) => Some(survey),
        None => survey_with_values(judge.ledger, &judge.baseline, &mut workers[0], schema).await?,
    };
    let mut survey = observed.and_then(|survey| survey.compared_with(&judge.baseline, &workers[0]));
    let start = async |worker: &mut Worker| Forks::start(worker, judge.ledger, &judge.baseline, schema, false).await;
    let refusal = match in_each(workers, start).await?.into_iter().collect::<Result<Vec<_>, String>>() {
        Ok(mut executors) => {
            // A test may notice that values are observed, by the text of an error for one.
            if survey.is_none() {
                let made = judge.retry_unmutated(async || executors[0].survey(&mut workers[0]).await).await?;
                survey = made.and_then(|survey| survey.compared_with(&judge.baseline, &workers[0]));
            }
            match survey.map(Rc::new) {
                Some(survey) => {
                    for executor in &mut executors {
                        executor.switches.set_limits(&survey.limits)?;
                        executor.survey = survey.clone();
                    }
                    judge.ledger.lap("reach");
                    run_stages(judge, workers, &mut executors).await?;
                    None
                }
                None => Some("the tests behave differently in a fork".to_owned()),
            }
        }
        Err(refusal) => Some(refusal),
    };
    for worker in workers {
        worker.stop_server().await;
    }
    Ok(refusal)
}

/// First the trunk takes all that it can. Then the server takes the rest, and what the trunk has declined.
pub async fn run_stages(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    executors: &mut [Forks<'_>],
) -> Result<(), RunError> {
    let (ledger, schema, survey) = (judge.ledger, executors[0].schema, executors[0].survey.clone());
    let coverage = &survey.coverage;
    let mutants = members(judge, schema);
    let mut covered = coverage.settle_uncovered(judge, schema, mutants.clone())?;
    // What was loaded before the server has not been observed, and a test that uses a service may have been skipped.
    let is_observed = |&index: &usize| !executors[0].opened_before_server.contains(&ledger.mutants[index].file);
    covered.retain(|index| {
        is_observed(index) && executors[0].needs_edit(*index).is_none() && !judge.baseline.has_outside_access
    });
    coverage.settle_unchanged(judge, schema, covered)?;
    let mut for_trunk = Vec::new();
    for index in members(judge, schema) {
        let assignment = coverage.assignment(judge, schema, index);
        let too_early = (assignment.runs_at_load_time || assignment.covering.is_empty()).then_some(AT_LOAD_TIME);
        match executors[0].needs_edit(index).or(too_early).or(survey.no_trunk) {
            Some(reason) => judge.decline([index], reason),
            None => for_trunk.push(assignment),
        }
    }
    // Tracing has slowed the survey, and the engine weighs tests against forks.
    let whole = survey.suite_times.whole.min(judge.baseline.time);
    let untraced = |test: &Test| Test {
        cost: test.cost.mul_f64(whole.div_duration_f64(survey.suite_times.whole)),
        ..test.clone()
    };
    let tests = coverage.tests.iter().map(untraced).collect();
    let stage = Stage { method: Method::ForkServer, tests, startup: survey.suite_times.startup, whole };
    if !for_trunk.is_empty() {
        let timings = workers.iter_mut().zip(executors.iter_mut()).map(|(worker, executor)| executor.time_fork(worker));
        let startup = try_join_all(timings).await?.into_iter().min().unwrap_or_default();
        judge
            .run_stage(Stage { method: Method::Fork, startup, ..stage.clone() }, for_trunk, workers, executors)
            .await?;
        for (worker, executor) in workers.iter_mut().zip(executors.iter_mut()) {
            executor.end_trunk(worker).await?;
        }
        ledger.lap("forks of the trunk");
    }

    let (too_early, rest): (Vec<usize>, Vec<usize>) =
        members(judge, schema).into_iter().partition(|&index| executors[0].precedes_server(index));
    judge.decline(too_early, BEFORE_SERVER);
    // A doubted mutant is now edited for real. Only the plain loop can tell a survivor from a file that is never loaded.
    let assignment = |index: usize| {
        let doubt = (ledger.is_loaded(&ledger.mutants[index].file) != Some(true)).then_some(MAY_NOT_LOAD);
        Assignment { doubt, ..coverage.assignment(judge, schema, index) }
    };
    judge.run_stage(stage, rest.into_iter().map(assignment).collect(), workers, executors).await?;
    explain(ledger, schema, coverage, &mutants)?;
    ledger.lap("forks of the server");
    Ok(())
}

/// What the user's own commands run of the instrumented code, if the tests pass with it.
async fn coverage_without_forks(
    judge: &Judge<'_>,
    worker: &mut Worker<'_>,
    schema: &Schema<'_>,
    observes: bool,
) -> Result<Option<Coverage>, RunError> {
    let mut switches = Switches::new(&worker.empty("switch")?, schema)?;
    instrument::install(worker, schema, &switches, observes)?;
    if worker.build().await?.is_some_and(|built| !built.succeeded()) {
        return Ok(None);
    }
    let mut attempt = async || {
        switches.start_trace()?;
        let opens = coverage::count_opens(worker, schema);
        let (timeout, memory) = (Some(judge.baseline.limit * 4), Some(judge.baseline.memory));
        let job = Job { timeout, memory, ..worker.test_job(true)? };
        let test_run = worker.test(&job, After::UnmutatedTests).await?;
        match judge.baseline.outcome(worker, test_run, judge.baseline.endings) {
            Outcome::Passed => {}
            other => return Ok(Err(other.into_failure())),
        }
        let (opens, events) = (opens.finish(), switches.events()?);
        let mut coverage = Coverage::new(Vec::new(), units_in(&events), worker, schema);
        coverage.observations = coverage::read_observations(events.iter());
        if schema.switching.spec.traces_loads && !events.is_empty() {
            coverage.read_files = coverage::read_files(worker, schema, opens, &events);
        }
        Ok(Ok(coverage))
    };
    // A failure may be the observer's doing, and then says nothing of flaky tests.
    if observes { Ok(attempt().await?.ok()) } else { judge.retry_unmutated(attempt).await }
}

/// A test may read a source file, and so fail when it is instrumented. This finds the files that can be, by
/// halving, and returns the coverage of those.
async fn find_instrumentable_files(
    judge: &Judge<'_>,
    worker: &mut Worker<'_>,
    schema: &mut Schema<'_>,
) -> Result<Option<Coverage>, RunError> {
    let halves = |files: Range<usize>| {
        let middle = files.start.midpoint(files.end);
        [files.start..middle, middle..files.end].into_iter().filter(move |half| !half.is_empty() && *half != files)
    };
    let all = 0..schema.files().count();
    let (mut waiting, mut instrumented, mut coverage) = (VecDeque::from_iter(halves(all)), Vec::new(), None);
    for _ in 0..schema.members().count() / MUTANTS_FOR_A_RUN {
        let Some(files) = waiting.pop_front() else { break };
        schema.instrument_only(|file| instrumented.contains(&file) || files.contains(&file));
        match coverage_without_forks(judge, worker, schema, false).await? {
            Some(found) => {
                instrumented.extend(files);
                coverage = Some(found);
            }
            None => waiting.extend(halves(files)),
        }
    }
    schema.instrument_only(|file| instrumented.contains(&file));
    worker.restore()?;
    let spared = counted(schema.files().count() - instrumented.len(), "file");
    judge.ledger.note(&format!("the tests fail with the code instrumented, so coverage is not recorded in {spared}"));
    Ok(coverage)
}

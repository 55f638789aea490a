//! Instruments an interpreted language, surveys its suite, and shares the mutants out among the stages.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::{Forks, HeadStart, Survey};
use crate::engine::{Outcome, Report, Run, Stage, Test, TestId};
use crate::execute::baseline::Pace;
use crate::execute::coverage::{self, Coverage};
use crate::execute::{Judge, RunError, Worker, in_each, instrument, share, viability};
use crate::instrument::{Schema, Switches, TraceEvent, units_in};
use crate::mutant::{Method, Status, Verdict};
use crate::process::Job;
use crate::sandbox::After;
use crate::source::counted;

/// Looking for the files that cannot be instrumented may take one run of the tests for so many mutants.
const MUTANTS_FOR_A_RUN: usize = 8;

const NO_SWITCH: &str = "the edit cannot be put behind a switch";
const AT_LOAD_TIME: &str = "the code runs before the first test";
const BEFORE_SERVER: &str = "the code is loaded before the test framework";
const OUTSIDE_ACCESS: &str = "the tests use things outside their sandbox, which a fork does not copy";
const NO_SERVER: &str = "the test command cannot be forked";

/// What the survey has shown that only the sharing out needs.
struct Findings {
    coverage: Coverage,
    /// The units that run before the first test.
    at_load_time: HashSet<usize>,
    head_start: HeadStart,
    /// Why a trunk cannot be forked.
    no_trunk: Option<&'static str>,
}

pub async fn judge(judge: &Judge<'_>, workers: &mut [Worker<'_>], mut schema: Schema<'_>) -> Result<(), RunError> {
    let ledger = judge.ledger;
    ledger.phase("finding the tests that reach each mutant");
    schema.arrange();
    check_syntax(judge, workers, &mut schema).await?;
    // The user's build may turn the sources into something else, which only the plain loop would redo.
    let can_fork = ledger.plan.runner.is_some() && !ledger.plan.suite.has_own_build;
    let mut refusal = if can_fork { try_forks(judge, workers, &schema).await? } else { Some(String::new()) };
    if refusal.is_none() {
        return Ok(());
    }
    let mut coverage = cover_afresh(judge, &mut workers[0], &schema).await?;
    if coverage.is_none() {
        coverage = spare_files(judge, &mut workers[0], &mut schema).await?;
        if can_fork {
            refusal = try_forks(judge, workers, &schema).await?;
        }
    }
    if let Some(refusal) = refusal {
        if !refusal.is_empty() {
            ledger.note(&format!("using a fresh process for each mutant, since forking is not possible: {refusal}"));
        }
        let covered = coverage.unwrap_or_default().settle_uncovered(judge, &schema, members(judge, &schema))?;
        judge.decline(covered.into_iter().filter(|_| can_fork), NO_SERVER);
        ledger.lap("reach");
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
) -> Result<Option<String>, RunError> {
    let start = async |worker: &mut Worker| {
        let forks = Forks::start(worker, judge.ledger, judge.baseline, schema).await?;
        Ok(match forks {
            Ok(mut forks) if worker.number == 1 => match survey(judge, worker, &mut forks).await? {
                Some(surveyed) => Ok((forks, Some(surveyed))),
                None => Err("the tests behave differently in a fork".to_owned()),
            },
            other => other.map(|forks| (forks, None)),
        })
    };
    let started: Result<Vec<_>, String> = in_each(workers, start).await?.into_iter().collect();
    let refusal = match started {
        Ok(started) => {
            let (mut executors, surveys): (Vec<_>, Vec<_>) = started.into_iter().unzip();
            let (survey, findings) = surveys.into_iter().flatten().next().expect("the first worker's survey");
            judge.ledger.lap("reach");
            run_stages(judge, workers, &mut executors, survey, findings).await?;
            None
        }
        Err(refusal) => Some(refusal),
    };
    for worker in workers {
        worker.stop_server().await;
    }
    Ok(refusal)
}

/// First the trunk takes all that it can. Then the server takes the rest, and what the trunk has declined.
async fn run_stages(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    executors: &mut [Forks<'_>],
    mut survey: Survey,
    Findings { coverage, at_load_time, head_start, no_trunk }: Findings,
) -> Result<(), RunError> {
    let (ledger, schema) = (judge.ledger, executors[0].schema);
    coverage.settle_uncovered(judge, schema, members(judge, schema))?;
    let is_too_early = |index: usize, is_edited: bool| match schema.placements[&index].probe {
        _ if is_edited => head_start.opened.contains(&ledger.mutants[index].file),
        probe => probe.is_some_and(|probe| head_start.hits.contains(&probe)),
    };
    let mut for_trunk = Vec::new();
    for index in members(judge, schema) {
        let (placement, assignment) = (schema.placements[&index], coverage.assignment(judge, schema, index));
        if let Some(reason) = assignment.doubt.or(placement.switch.is_none().then_some(NO_SWITCH)) {
            survey.edited.insert(index);
            judge.decline([index], reason);
        } else if assignment.covering.is_empty() || placement.probe.is_some_and(|probe| at_load_time.contains(&probe)) {
            judge.decline([index], AT_LOAD_TIME);
        } else if let Some(reason) = no_trunk {
            judge.decline([index], reason);
        } else {
            for_trunk.push(assignment);
        }
    }
    let survey = Arc::new(survey);
    for executor in executors.iter_mut() {
        executor.switches.set_limits(&survey.limits)?;
        executor.survey = survey.clone();
    }
    // Tracing has slowed the survey, and the engine weighs tests against forks.
    let Pace { startup, whole: traced, .. } = survey.pace;
    let whole = traced.min(judge.baseline.time);
    let untraced = |test: &Test| Test { cost: test.cost.mul_f64(whole.div_duration_f64(traced)), ..test.clone() };
    let stage = Stage { method: Method::Fork, tests: survey.tests.iter().map(untraced).collect(), startup, whole };
    if !for_trunk.is_empty() {
        judge.run_stage(stage.clone(), for_trunk, workers, executors).await?;
        for (worker, executor) in workers.iter_mut().zip(executors.iter_mut()) {
            executor.end_trunk(worker).await?;
        }
        ledger.lap("forks of the trunk");
    }

    let (too_early, rest): (Vec<usize>, Vec<usize>) =
        members(judge, schema).into_iter().partition(|&index| is_too_early(index, survey.edited.contains(&index)));
    judge.decline(too_early, BEFORE_SERVER);
    let assignment = |index| crate::engine::Assignment { doubt: None, ..coverage.assignment(judge, schema, index) };
    let stage = Stage { method: Method::ForkServer, ..stage };
    judge.run_stage(stage, rest.into_iter().map(assignment).collect(), workers, executors).await?;
    ledger.lap("forks of the server");
    Ok(())
}

/// Runs the unmutated suite in a trunk, with every unit traced. `None` if it does not pass so.
async fn survey(
    judge: &Judge<'_>,
    worker: &mut Worker<'_>,
    forks: &mut Forks<'_>,
) -> Result<Option<(Survey, Findings)>, RunError> {
    let (schema, baseline) = (forks.schema, judge.baseline);
    let head_start = std::mem::take(&mut forks.head_start);
    let as_failure = |outcome| if let Outcome::Failed(report) = outcome { report } else { Report::default() };
    let attempt = async || {
        forks.end_trunk(worker).await?;
        let mut opens = coverage::count_opens(worker, schema);
        let (arrival, loading, load_time) = forks.move_trunk(worker, Some(0), "survey\n").await?;
        let no_trunk = match arrival {
            Outcome::Passed => baseline.has_outside_access.then_some(OUTSIDE_ACCESS),
            Outcome::Declined(reason) => Some(reason),
            other => return Ok(Err(as_failure(other))),
        };
        if !schema.switching.spec.traces_loads {
            opens.take();
        }
        let mut limits = forks.switches.measured_limits(schema)?;
        let (ending, events, time) = forks.move_trunk(worker, None, "survey\n").await?;
        if !matches!(ending, Outcome::Passed) {
            return Ok(Err(as_failure(ending)));
        }
        limits.iter_mut().zip(forks.switches.measured_limits(schema)?).for_each(|(limit, more)| *limit += more);
        let read_files = coverage::read_files(worker, schema, opens.take(), &events);
        Ok(Ok((units_in(&loading), events, read_files, no_trunk, limits, (load_time, time))))
    };
    let Some((at_load_time, events, read_files, no_trunk, limits, (load_time, time))) = judge.insist(attempt).await?
    else {
        return Ok(None);
    };
    let (at_load_time, (tests, groups)) = (&at_load_time | &head_start.hits, read_tests(&events));
    // What runs fewer tests than the user's command does is another suite.
    if forks.tests_run != baseline.tests || tests.is_empty() {
        return Ok(None);
    }
    let mut coverage = Coverage::new(tests, &units_in(&events) | &at_load_time, worker, schema);
    coverage.read_files = read_files;

    let pace = baseline.pace(worker, Duration::ZERO, load_time + time);
    let mut survey = Survey { tests: coverage.tests.clone(), groups, limits, pace, edited: HashSet::new() };
    forks.switches.set_limits(&survey.limits)?;
    // A fork for one quick test shows what any fork costs, in copied pages above all.
    let (tests, groups) = (survey.tests.clone(), survey.groups.clone());
    let mut by_cost = Vec::from_iter((0..tests.len()).filter(|&test| *tests[test].name != groups[test]));
    by_cost.sort_by_key(|&test| tests[test].cost);
    let quick = by_cost.get(by_cost.len() / 8).map(|&test| TestId(test));
    forks.survey = Arc::new(Survey { tests, groups, pace, ..Survey::default() });
    survey.pace.startup = load_time;
    if no_trunk.is_none() && matches!(forks.move_trunk(worker, Some(0), "").await?.0, Outcome::Passed) {
        let run = Run::unmutated(Some(Vec::from_iter(quick)));
        survey.pace.startup = forks.run(worker, &run).await?.1.min(forks.run(worker, &run).await?.1);
    }
    forks.end_trunk(worker).await?;
    Ok(Some((survey, Findings { coverage, at_load_time, head_start, no_trunk })))
}

/// Each test of a trace with the units that it runs, and its group. What runs between two tests prepares the
/// fixtures of a group, and counts for the tests of that group from then on.
fn read_tests(events: &[TraceEvent]) -> (Vec<(Test, HashSet<usize>)>, Vec<String>) {
    let (mut tests, mut groups) = (Vec::new(), Vec::new());
    let mut fixtures: HashMap<&String, HashSet<usize>> = HashMap::new();
    let (mut before, mut during) = (HashSet::new(), HashSet::new());
    for event in events {
        match event {
            TraceEvent::Hit(unit) => drop(during.insert(*unit)),
            TraceEvent::Begin => before.extend(during.drain()),
            TraceEvent::End { time, group, name, text } => {
                let shared = fixtures.entry(group).or_default();
                shared.extend(before.drain());
                let test = Test { name: name.as_str().into(), text: text.clone(), cost: *time, passes_alone: false };
                tests.push((test, &std::mem::take(&mut during) | shared));
                groups.push(group.clone());
            }
            TraceEvent::Load(_) | TraceEvent::Fail(_) | TraceEvent::Stop => {}
        }
    }
    (tests, groups)
}

/// Judges the mutants that the language's checker refuses. One check of an instrumented file clears all its arms.
async fn check_syntax(judge: &Judge<'_>, workers: &mut [Worker<'_>], schema: &mut Schema<'_>) -> Result<(), RunError> {
    let (ledger, plan) = (judge.ledger, judge.ledger.plan);
    let refused = refused_files(workers, schema).await?;
    let is_foreign = |index: &usize| plan.foreign_rules.contains(&ledger.mutants[*index].rule);
    let is_unchecked = |index: &usize| {
        is_foreign(index) || schema.placements[index].switch.is_none() || refused.contains(&ledger.mutants[*index].file)
    };
    // Two foreign edits could mend each other's syntax.
    let (foreign, mut own): (Vec<usize>, Vec<usize>) = schema.members().filter(is_unchecked).partition(is_foreign);
    own.sort_by_key(|&index| &ledger.mutants[index].file);
    let files = own.chunk_by(|&one, &other| ledger.mutants[one].file == ledger.mutants[other].file);
    let batches = files.flat_map(|file| viability::batches(ledger.mutants, file, |index| ledger.mutants[index].span()));
    let batches = RefCell::new(batches.chain(foreign.into_iter().map(|index| vec![index])).collect());
    let check = async |worker: &mut &mut Worker, batch: Vec<usize>| {
        for index in viability::by_check(worker, ledger.mutants, batch).await? {
            judge.propose(index, Method::Compiler, Verdict::because(Status::Unviable, "it does not parse").into())?;
        }
        Ok(())
    };
    share(&mut *workers, &batches, check).await?;
    let unviable: Vec<usize> = schema.members().filter(|&index| !judge.is_pending(index)).collect();
    unviable.into_iter().for_each(|index| schema.remove(index));
    schema.arrange();
    if !refused.is_empty() {
        let refused = refused_files(workers, schema).await?;
        let files: Vec<Arc<str>> = schema.files().cloned().collect();
        schema.instrument_only(|file| !refused.contains(&files[file]));
    }
    ledger.lap("checking syntax");
    Ok(())
}

/// The files whose instrumented text the language's checker refuses.
async fn refused_files(workers: &mut [Worker<'_>], schema: &Schema<'_>) -> Result<BTreeSet<Arc<str>>, RunError> {
    let switches = Switches::new(&workers[0].empty("switch")?, schema)?;
    let texts = schema.files().zip(schema.render(&switches)).filter_map(|(file, text)| Some((file, text?.text)));
    let (texts, refused) = (RefCell::new(texts.collect()), RefCell::new(BTreeSet::new()));
    let check = async |worker: &mut &mut Worker, (file, text): (&Arc<str>, Vec<u8>)| {
        let target = &worker.plan.targets[file];
        if viability::begin_check(worker, target, &text).await?
            && let Some(complaint) = viability::finish_check(worker, target).await?
        {
            tracing::debug!(%file, complaint, "the instrumented file does not parse");
            refused.borrow_mut().insert(file.clone());
        }
        Ok(())
    };
    share(workers, &texts, check).await?;
    Ok(refused.take())
}

/// What the user's own commands run of the instrumented code, if the tests pass with it.
async fn cover_afresh(
    judge: &Judge<'_>,
    worker: &mut Worker<'_>,
    schema: &Schema<'_>,
) -> Result<Option<Coverage>, RunError> {
    let mut switches = Switches::new(&worker.empty("switch")?, schema)?;
    instrument::install(worker, schema, &switches)?;
    if worker.build().await?.is_some_and(|built| !built.succeeded()) {
        return Ok(None);
    }
    let attempt = async || {
        switches.start_trace()?;
        let mut opens = coverage::count_opens(worker, schema);
        let job = Job { timeout: Some(judge.baseline.limit * 4), ..worker.test_job(true)? };
        let trial = worker.test(&job, After::UnmutatedTests).await?;
        let verdict = judge.baseline.verdict(&trial, judge.baseline.endings);
        if verdict.status != Status::Survived {
            return Ok(Err(Report { verdict, log: trial.finished.output }));
        }
        let (opens, events) = (opens.take(), switches.events()?);
        let mut coverage = Coverage::new(Vec::new(), units_in(&events), worker, schema);
        if schema.switching.spec.traces_loads && !events.is_empty() {
            coverage.read_files = coverage::read_files(worker, schema, opens, &events);
        }
        Ok(Ok(coverage))
    };
    judge.insist(attempt).await
}

/// A test may read a source file, and so fail when it is instrumented. This finds the files that can be, by
/// halving, and returns the coverage of those.
async fn spare_files(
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
        match cover_afresh(judge, worker, schema).await? {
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

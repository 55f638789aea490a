//! Makes one build for many mutants of a compiled language, gives it to all workers, and runs the stage.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use futures_util::future::try_join_all;

use super::Switched;
use super::observe::observe;
use super::survey::survey;
use crate::engine::Stage;
use crate::execute::{Judge, Plan, RunError, Worker, distribute, instrument, uncompiled, viability};
use crate::instrument::{Schema, Switches};
use crate::mutant::Method;
use crate::process::os::CAN_PATCH_PROGRAMS;
use crate::sandbox::{Kind, OpenCounter};
use crate::source::SystemError;

/// Switching is given up after this many failed builds.
const MAX_ROUNDS: usize = 24;

/// If switching makes a test command that also builds this many times slower, editing is quicker.
const SLOWER: u32 = 2;

const OUTSIDE: &str = "the code is outside functions or is evaluated by the compiler";
const FAILS_BEHIND_SWITCH: &str = "the edit does not compile behind a switch";

/// Judges the schema's mutants, in as few builds as will hold them. Returns whether a build has shown which code it
/// does not compile.
pub async fn judge(judge: &Judge<'_>, workers: &mut [Worker<'_>], mut schema: Schema<'_>) -> Result<bool, RunError> {
    let (ledger, mut is_marked) = (judge.ledger, false);
    schema.find_mentions(&other_files(ledger.plan, &schema));
    check_const_edits(judge, workers, &mut schema).await?;
    while schema.members().next().is_some() && !ledger.is_out_of_time() {
        ledger.phase("building all mutants at once");
        let failure = match judge_one_build(judge, workers, &mut schema).await? {
            Attempt::Done { has_markers } => {
                is_marked |= has_markers;
                None
            }
            Attempt::Again => None,
            Attempt::TestsFail if schema.keep_constants() => continue,
            // A doctest is compiled only as it is run.
            Attempt::TestsFail | Attempt::BuildFails if schema.keep_all_const() => continue,
            // Tests may read line numbers, which can be kept at the price of vaguer errors.
            Attempt::TestsFail if schema.switching.spec.line.is_some() && !schema.keeps_lines => {
                schema.keeps_lines = true;
                let changes_lines = |index: &usize| {
                    ledger.mutants[*index].original.matches('\n').count()
                        != ledger.mutants[*index].replacement.matches('\n').count()
                };
                let moving: Vec<usize> = schema.members().filter(changes_lines).collect();
                for &index in &moving {
                    schema.remove(index);
                }
                judge.decline(moving, "the edit moves lines, whose numbers the tests may read");
                continue;
            }
            Attempt::TestsFail => Some("the tests fail with the switch in place"),
            Attempt::BuildFails => Some("the build fails with the switch in place"),
            Attempt::NothingRuns => Some("the tests run nothing of the code"),
        };
        if let Some(reason) = failure {
            judge.decline(schema.members(), reason);
            break;
        }
    }
    Ok(is_marked)
}

/// The project's files that are not in the schema.
fn other_files<'a>(plan: &'a Plan, schema: &Schema) -> Vec<&'a Path> {
    let own: HashSet<&PathBuf> = schema.files().map(|file| &plan.targets[file].path).collect();
    let entries = plan.blueprint.snapshot.entries.iter();
    let others = entries.filter(|(path, entry)| entry.kind == Kind::File && !own.contains(path));
    others.map(|(path, _)| path.as_path()).collect()
}

/// What came of one switched build and its stage.
pub enum Attempt {
    Done {
        has_markers: bool,
    },
    /// The schema has changed, and must be built again.
    Again,
    BuildFails,
    TestsFail,
    NothingRuns,
}

/// Judges as many mutants as fit in one build, and removes them from the schema.
async fn judge_one_build(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    schema: &mut Schema<'_>,
) -> Result<Attempt, RunError> {
    let mut all_switches = new_switches(workers, schema)?;
    let (began, markers) = (SystemTime::now(), OpenCounter::new(&all_switches[0].markers));
    if !build_schema(judge, &mut workers[0], schema, &all_switches[0]).await? {
        return Ok(Attempt::BuildFails);
    }
    if schema.placements.is_empty() {
        return Ok(Attempt::Done { has_markers: false });
    }
    let build_hits = all_switches[0].hits(schema)?;
    let placed: Vec<usize> =
        judge.pending().into_iter().filter(|index| schema.placements.contains_key(index)).collect();
    let first = Switched::open(&mut workers[0], schema, judge, all_switches.remove(0)).await?;
    let opened = open(judge, workers, first, all_switches, began).await?;
    judge.ledger.lap("building");
    let Some(mut executors) = opened else { return Ok(Attempt::TestsFail) };
    let initialisers = schema.const_initialisers(&executors[0].switches.early_hits);
    if !initialisers.is_empty() {
        schema.keep_const_at(&initialisers);
        return Ok(Attempt::Again);
    }
    let outcome = run_stage(judge, workers, &mut executors, &placed, &build_hits, Some(markers)).await?;
    if matches!(outcome, Attempt::Done { .. }) {
        for index in placed {
            schema.remove(index);
        }
    }
    Ok(outcome)
}

pub fn new_switches(workers: &[Worker], schema: &Schema) -> Result<Vec<Switches>, SystemError> {
    workers.iter().map(|worker| Switches::new(&worker.empty("switch")?, schema)).collect()
}

/// Builds in the first worker, dropping what the compiler refuses, until the build succeeds.
pub async fn build_schema(
    judge: &Judge<'_>,
    worker: &mut Worker<'_>,
    schema: &mut Schema<'_>,
    switches: &Switches,
) -> Result<bool, RunError> {
    for round in 0..MAX_ROUNDS {
        judge.decline(schema.arrange(), if round == 0 { OUTSIDE } else { FAILS_BEHIND_SWITCH });
        if schema.placements.is_empty() {
            return Ok(true);
        }
        let rendered = instrument::install(worker, schema, switches, true)?;
        let (built, diagnostics) = instrument::build(worker, schema).await?;
        if schema.keep_constants_warned_of(&built.kept_lines) {
            continue;
        }
        if built.succeeded() {
            let doubted =
                schema.doubted_by_warnings(&built.kept_lines, &rendered, &instrument::seen_files(worker, schema));
            if doubted.is_empty() {
                return Ok(true);
            }
            for &index in &doubted {
                schema.remove(index);
            }
            judge.decline(doubted, OUTSIDE);
            continue;
        }
        judge.ledger.store.write_log("switch", &built.output)?;
        tracing::debug!(round, errors = built.kept_lines.join("\n"), "the switched build fails");
        if schema.keep_const_refused(&built.kept_lines, &rendered, &diagnostics) {
            continue;
        }
        let rejections = schema.learn(&rendered, &diagnostics);
        for (index, message) in rejections.unviable {
            let log = format!("error{}{message}", if message.starts_with([':', '[']) { "" } else { ": " });
            judge.propose(index, Method::Compiler, viability::does_not_build(log))?;
        }
        judge.decline(rejections.unswitchable, FAILS_BEHIND_SWITCH);
        if !rejections.is_progress && !schema.abandon(&diagnostics) {
            break;
        }
    }
    Ok(false)
}

/// An arm may do what its const function must not. Such mutants are built as they are, many at a time.
async fn check_const_edits(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    schema: &mut Schema<'_>,
) -> Result<(), RunError> {
    let (ledger, risky) = (judge.ledger, schema.edits_in_const_functions());
    if ledger.plan.suite.build.is_none() {
        for &index in &risky {
            schema.remove(index);
        }
        judge.decline(risky, "only a build can tell whether the edit compiles, and there is no `build` command");
        return Ok(());
    }
    let batches = RefCell::new(viability::batches(ledger.mutants, &risky, |index| schema.extent(index)).into());
    let check = async |worker: &mut &mut Worker, batch: Vec<usize>| {
        let refused = viability::by_build(worker, schema, ledger.mutants, batch).await?;
        Ok(refused.into_iter().try_for_each(|(index, report)| judge.propose(index, Method::Compiler, report))?)
    };
    distribute(workers, &batches, check).await?;
    for index in risky.into_iter().filter(|&index| !judge.is_pending(index)) {
        schema.remove(index);
    }
    Ok(())
}

/// Gives each worker the build that the first has made since `began`, or else has it make its own.
/// `None` if the tests fail with the switch in place.
pub async fn open<'a>(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    first_executor: Switched<'a>,
    other_switches: Vec<Switches>,
    began: SystemTime,
) -> Result<Option<Vec<Switched<'a>>>, RunError> {
    let (first, others) = workers.split_first_mut().expect("at least one worker");
    let schema = first_executor.schema;
    let mut executors = vec![first_executor];
    let mut are_copies = vec![false];
    for (worker, switches) in others.iter_mut().zip(other_switches) {
        instrument::install(worker, schema, &switches, true)?;
        let copied = match first.relocation(worker).filter(|_| worker.plan.can_share_build && CAN_PATCH_PROGRAMS) {
            Some(relocation) => executors[0].copy_to(worker, &relocation, began, switches)?,
            None => Err(switches),
        };
        are_copies.push(copied.is_ok());
        executors.push(copied.unwrap_or_else(|switches| executors[0].without_programs(switches)));
    }
    let trace = async |((worker, executor), is_copy): ((&mut Worker, &mut Switched), &bool)| match worker.number {
        1 => executor.trace_or_fall_back(worker, judge).await,
        _ => Ok(*is_copy && executor.trace_suite(worker, judge).await?),
    };
    if !try_join_all(workers.iter_mut().zip(&mut executors).zip(&are_copies).map(trace)).await?[0] {
        return Ok(None);
    }

    // A copy is of use only if its programs pass there, and run the very same code.
    let (reached, has_programs) = (executors[0].reached(), !executors[0].programs.is_empty());
    let settle = async |(worker, executor): (&mut Worker, Switched<'a>)| {
        if executor.suite.is_some() && executor.reached() == reached && executor.programs.is_empty() != has_programs {
            return Ok::<_, RunError>(Some(executor));
        }
        // The sources must be newer than what was copied.
        instrument::install(worker, schema, &executor.switches, true)?;
        if !instrument::build(worker, schema).await?.0.succeeded() {
            return Ok(None);
        }
        let mut executor = Switched::open(worker, schema, judge, executor.switches).await?;
        Ok(executor.trace_or_fall_back(worker, judge).await?.then_some(executor))
    };
    let settled = try_join_all(workers.iter_mut().zip(executors).map(settle)).await?;
    let Some(mut executors) = settled.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    if executors.iter().any(|executor| executor.tests != executors[0].tests) {
        for (worker, executor) in workers.iter_mut().zip(&mut executors) {
            (executor.programs, executor.tests) = Default::default();
            if !executor.trace_suite(worker, judge).await? {
                return Ok(None);
            }
        }
    }
    Ok(Some(executors))
}

/// Surveys the tests of a finished build, judges the `placed` mutants, and explains those that go undetected. `markers`
/// have counted since before the build, if it is the first with this schema.
pub async fn run_stage(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    executors: &mut [Switched<'_>],
    placed: &[usize],
    build_hits: &[usize],
    markers: Option<OpenCounter>,
) -> Result<Attempt, RunError> {
    let (ledger, schema) = (judge.ledger, executors[0].schema);
    let replayed = executors[0].reached();
    let command_hits = executors[0].command_hits.clone().unwrap_or_else(|| executors[0].suite_hits().collect());
    if command_hits.is_empty() && ledger.plan.suite.build.is_none() {
        return Ok(Attempt::NothingRuns);
    }

    ledger.phase("finding the tests that reach each mutant");
    let coverage = survey(judge, workers, executors, placed.len()).await?;
    ledger.lap("reach");
    let suite_times = executors[0].suite_times;
    ledger.timings.add("(one run of the tests)", judge.baseline.time);
    ledger.timings.add("(one run with the switch)", suite_times.whole);

    let uncompiled = markers.and_then(|markers| uncompiled::find(schema, judge, markers, judge.pending()));
    let mut has_markers = uncompiled.is_some();
    for (index, verdict) in uncompiled.into_iter().flatten() {
        // Code that is not compiled may still be read as text. It is then judged, and looked at again if it survives.
        match coverage.doubt(ledger, index) {
            Some(_) => has_markers = false,
            None => judge.propose(index, Method::Compiler, verdict.into())?,
        }
    }

    // Code that the build runs, such as a generator, would have to be built again for each mutant.
    let mut runs: HashMap<usize, isize> = HashMap::new();
    for &unit in build_hits {
        *runs.entry(unit).or_default() += 1;
    }
    if ledger.plan.suite.build.is_none() {
        for &unit in &command_hits {
            *runs.entry(unit).or_default() -= 1;
        }
    }
    // So would code that only runs as the test command compiles, such as a macro in a doctest.
    runs.extend(command_hits.iter().filter(|unit| !replayed.contains(unit)).map(|&unit| (unit, 1)));
    let is_built_with = |index: &usize| {
        schema.placements[index].probe.is_some_and(|probe| runs.get(&probe).is_some_and(|&count| count > 0))
    };
    let (at_build_time, placed): (Vec<usize>, Vec<usize>) =
        placed.iter().copied().filter(|&index| judge.is_pending(index)).partition(is_built_with);
    judge.decline(at_build_time, "the code is run during the build");
    let mut covered = coverage.settle_uncovered(judge, schema, placed.clone())?;
    // A test command that compiles from nothing each time pays for all the switches in every run.
    if ledger.plan.tests_build() && executors[0].programs.is_empty() && suite_times.whole > judge.baseline.time * SLOWER
    {
        judge.decline(
            std::mem::take(&mut covered),
            "the test command compiles the code again in each run; give `build` apart from it",
        );
    }
    let assignments = covered.into_iter().map(|index| coverage.assignment(judge, schema, index)).collect();
    let stage = Stage {
        method: Method::Switch,
        tests: coverage.tests.clone(),
        startup: suite_times.startup,
        whole: suite_times.whole,
    };
    judge.run_stage(stage, assignments, workers, executors).await?;
    ledger.lap("tests");
    observe(judge, workers, executors, coverage, &placed).await?;
    Ok(Attempt::Done { has_markers })
}

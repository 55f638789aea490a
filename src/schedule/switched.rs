//! One build for the mutants of a compiled language, on all workers.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, SystemTime};

use futures_util::future::try_join_all;

use super::selective::Round;
use super::{Ledger, Leftovers, share};
use crate::judge::reach::{Reach, Test, quick_tests};
use crate::judge::switched::Switched;
use crate::judge::{Baseline, Ruling, RunError, Worker, instrument, vet};
use crate::mutant::Status;
use crate::switch::{Control, Schema};

/// Builds that may fail before switching is given up.
const MAX_ROUNDS: usize = 24;
/// Finding each test's reach may always take this long.
const SURVEY_ALLOWANCE: Duration = Duration::from_secs(2);

const OUTSIDE: &str = "the code is outside functions or is evaluated by the compiler";
const MISFIT: &str = "the edit does not compile behind a switch";

pub async fn run(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    baseline: &Baseline,
    mut schema: Schema<'_>,
    order: &[usize],
    left: &mut Leftovers,
) -> Result<(), RunError> {
    let thawed = schema.thawed_edits();
    vet(ledger, workers, &mut schema, thawed, left).await?;
    while schema.members().next().is_some() && !ledger.is_out_of_time() {
        ledger.phase("building all mutants at once");
        let failure = match wave(ledger, workers, baseline, &mut schema, order, left).await? {
            Wave::Done => None,
            // A doctest is compiled only as it is run.
            Wave::TestsFail | Wave::BuildFails if schema.freeze_all() => continue,
            // Tests may read line numbers, which can be kept at the price of vaguer errors.
            Wave::TestsFail if schema.switching.spec.line.is_some() && !schema.keeps_lines => {
                schema.keeps_lines = true;
                let changes_lines = |index: &usize| {
                    ledger.mutants[*index].original.matches('\n').count()
                        != ledger.mutants[*index].replacement.matches('\n').count()
                };
                let moving: Vec<usize> = schema.members().filter(changes_lines).collect();
                moving.iter().for_each(|&index| schema.remove(index));
                left.add("the edit moves lines, whose numbers the tests may read", moving);
                continue;
            }
            Wave::TestsFail => Some("the tests fail with the switch in place"),
            Wave::BuildFails => Some("the build fails with the switch in place"),
            Wave::NothingRuns => Some("the tests run nothing of the code"),
        };
        if let Some(reason) = failure {
            left.add(reason, schema.members());
            break;
        }
    }
    Ok(())
}

enum Wave {
    Done,
    BuildFails,
    TestsFail,
    NothingRuns,
}

/// Judges as many mutants as fit in one build, and removes them from the schema.
async fn wave(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    baseline: &Baseline,
    schema: &mut Schema<'_>,
    order: &[usize],
    left: &mut Leftovers,
) -> Result<Wave, RunError> {
    let controls = workers.iter().map(|worker| Control::new(&worker.empty("switch")?, schema));
    let controls = controls.collect::<Result<Vec<_>, _>>()?;
    let began = SystemTime::now();
    if !fit(ledger, workers, schema, &controls[0], left).await? {
        return Ok(Wave::BuildFails);
    }
    if schema.seats.is_empty() {
        return Ok(Wave::Done);
    }
    let build_hits = controls[0].hits()?;
    let seated: Vec<usize> = order.iter().copied().filter(|index| schema.seats.contains_key(index)).collect();
    let opened = open(workers, baseline, schema, controls, began).await?;
    ledger.lap("building");
    let Some(harnesses) = opened else { return Ok(Wave::TestsFail) };
    let outcome = judge(ledger, workers, baseline, schema, harnesses, (&seated, &build_hits), left).await?;
    if matches!(outcome, Wave::Done) {
        seated.into_iter().for_each(|index| schema.remove(index));
    }
    Ok(outcome)
}

/// Builds in the first worker, dropping what the compiler refuses, until the build succeeds.
async fn fit(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    schema: &mut Schema<'_>,
    control: &Control,
    left: &mut Leftovers,
) -> Result<bool, RunError> {
    for round in 0..MAX_ROUNDS {
        left.add(if round == 0 { OUTSIDE } else { MISFIT }, schema.arrange());
        if schema.seats.is_empty() {
            return Ok(true);
        }
        let rendered = instrument::install(&mut workers[0], schema, control)?;
        let Some((built, complaints)) = instrument::build(&mut workers[0], schema).await? else { return Ok(true) };
        ledger.store.write_log("switch", &built.output)?;
        if schema.freeze_refused(&built.marks) {
            continue;
        }
        let findings = schema.learn(&rendered, &complaints);
        for (index, message) in findings.unviable {
            let log = format!("error{}{message}", if message.starts_with([':', '[']) { "" } else { ": " });
            ledger.record(index, Ruling::does_not_build(log))?;
        }
        left.add(MISFIT, findings.misfits);
        if !findings.is_progress && !schema.abandon(&complaints) {
            break;
        }
    }
    Ok(false)
}

/// Builds mutants as they are, many at a time, and drops those that the build refuses.
async fn vet(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    schema: &mut Schema<'_>,
    risky: Vec<usize>,
    left: &mut Leftovers,
) -> Result<(), RunError> {
    if ledger.plan.suite.build.is_none() {
        risky.iter().for_each(|&index| schema.remove(index));
        left.add("only a build can tell whether the edit compiles, and there is no `build` command", risky);
        return Ok(());
    }
    let batches = RefCell::new(vet::batches(ledger.mutants, &risky, |index| schema.extent(index)).into());
    let vet = async |worker: &mut &mut Worker, batch: Vec<usize>| {
        let refused = vet::by_build(worker, schema, ledger.mutants, batch).await?;
        Ok(refused.into_iter().try_for_each(|(index, ruling)| ledger.record(index, ruling))?)
    };
    share(workers, &batches, vet).await?;
    risky.into_iter().filter(|&index| ledger.status(index) != Status::Pending).for_each(|index| schema.remove(index));
    Ok(())
}

/// Gives each worker the build that the first has made since `began`, or else has it make its own.
/// `None` if the tests fail with the switch in place.
async fn open<'a>(
    workers: &mut [Worker<'_>],
    baseline: &'a Baseline,
    schema: &'a Schema<'a>,
    mut controls: Vec<Control>,
    began: SystemTime,
) -> Result<Option<Vec<Switched<'a>>>, RunError> {
    let (first, others) = workers.split_first_mut().expect("at least one worker");
    let Some(model) = Switched::open(first, schema, baseline, controls.remove(0)).await? else { return Ok(None) };
    let open = async |(worker, mut control): (&mut Worker, Control)| {
        instrument::install(worker, schema, &control)?;
        if let Some(relocation) = first.relocation(worker).filter(|_| worker.plan.can_share_build) {
            match model.twin(worker, &relocation, began, control).await? {
                Ok(twin) => return Ok(Some(twin)),
                Err(unused) => control = unused,
            }
            // The sources must be newer than what was copied.
            instrument::install(worker, schema, &control)?;
        }
        if instrument::build(worker, schema).await?.is_some() {
            return Ok(None);
        }
        Switched::open(worker, schema, baseline, control).await
    };
    let others = try_join_all(others.iter_mut().zip(controls).map(open)).await?;
    Ok([Some(model)].into_iter().chain(others).collect())
}

async fn judge(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    baseline: &Baseline,
    schema: &Schema<'_>,
    mut harnesses: Vec<Switched<'_>>,
    (seated, build_hits): (&[usize], &[usize]),
    left: &mut Leftovers,
) -> Result<Wave, RunError> {
    if harnesses[0].hits.is_empty() && ledger.plan.suite.build.is_none() {
        return Ok(Wave::NothingRuns);
    }

    ledger.phase("finding the tests that reach each mutant");
    let Some(reach) = survey(ledger, workers, &mut harnesses, seated.len()).await? else { return Ok(Wave::TestsFail) };
    ledger.lap("reach");
    ledger.loaded.borrow_mut().extend(harnesses[0].hits.iter().map(|&unit| (schema.file_of(unit).clone(), true)));
    ledger.timings.add("(one run of the tests)", baseline.time);
    ledger.timings.add("(one run with the switch)", reach.whole);

    // Code that the build runs, such as a generator, would have to be built again for each mutant.
    let mut runs: HashMap<usize, isize> = HashMap::new();
    build_hits.iter().for_each(|&unit| *runs.entry(unit).or_default() += 1);
    if ledger.plan.suite.build.is_none() {
        harnesses[0].hits.iter().for_each(|&unit| *runs.entry(unit).or_default() -= 1);
    }
    // So would code that only runs as the test command compiles, such as a macro in a doctest.
    runs.extend(harnesses[0].hits.iter().filter(|unit| !harnesses[0].replayed.contains(unit)).map(|&unit| (unit, 1)));
    let is_built_with =
        |index: &usize| schema.seats[index].probe.is_some_and(|probe| runs.get(&probe).is_some_and(|&count| count > 0));
    let (at_build_time, seated): (Vec<usize>, Vec<usize>) = seated.iter().copied().partition(is_built_with);
    left.add("the code is run during the build", at_build_time);
    let extent = |index: usize| schema.switched_span(index);
    let round = Round::new(ledger, &reach, baseline, &schema.seats, &extent);
    left.add("the switch might have caused the failure", round.run(workers, &mut harnesses, seated).await?);
    Ok(Wave::Done)
}

/// Times the suite, and runs each test alone unless that costs more than it would save.
async fn survey(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    harnesses: &mut [Switched<'_>],
    mutants: usize,
) -> Result<Option<Reach>, RunError> {
    let anywhere: HashSet<usize> = harnesses.iter().flat_map(|harness| harness.hits.iter().copied()).collect();
    let time = async |harnesses: &mut [Switched<'_>], workers: &mut [Worker<'_>]| {
        let times =
            try_join_all(harnesses.iter_mut().zip(workers).map(|(harness, worker)| harness.time(worker, None))).await?;
        Ok::<_, RunError>(times.into_iter().collect::<Option<Vec<_>>>().and_then(|times| times.into_iter().max()))
    };
    let mut whole =
        time(harnesses, workers).await?.filter(|_| harnesses.iter().all(|harness| harness.tests == harnesses[0].tests));
    if whole.is_none() {
        harnesses.iter_mut().for_each(Switched::forget_programs);
        whole = time(harnesses, workers).await?;
    }
    let Some(whole) = whole else { return Ok(None) };

    let count = harnesses[0].tests.len();
    let is_worth_it =
        harnesses[0].startup * count as u32 <= SURVEY_ALLOWANCE.max(whole * mutants as u32 / 3) || ledger.plan.matrix;
    let count = if is_worth_it && !anywhere.is_empty() { count } else { 0 };
    // `None` stands for the run that watches all tests, which is the longest and so goes first.
    let waiting: VecDeque<Option<usize>> =
        (count > 1).then_some(None).into_iter().chain((0..count).map(Some)).collect();
    let (tests, changes) = (RefCell::new(vec![Test::default(); count]), RefCell::new(Vec::new()));
    let survey = async |(worker, harness): &mut (&mut Worker, &mut Switched), task: Option<usize>| {
        match task {
            Some(number) => {
                let test = harness.survey(worker, number).await?;
                tests.borrow_mut()[number] = test;
            }
            None => drop(changes.replace(harness.watch(worker).await?)),
        }
        Ok(())
    };
    share(workers.iter_mut().zip(harnesses.iter_mut()), &RefCell::new(waiting), survey).await?;
    let mut tests = tests.take();
    changes.take().into_iter().for_each(|(number, change)| tests[number].changes.push(change));
    let (startup, mut quick) = quick_tests(&tests);
    quick.retain(|&index| !harnesses[0].is_program(index));
    for (_, test) in tests.iter_mut().enumerate().filter(|(index, _)| !harnesses[0].is_program(*index)) {
        test.cost = test.cost.saturating_sub(startup);
    }
    if let Some(together) = harnesses[0].time(&mut workers[0], Some(&quick)).await? {
        quick.iter().for_each(|&index| tests[index].cost = together.saturating_sub(startup) / quick.len() as u32);
    }
    Ok(Some(Reach::new(tests, whole, startup, anywhere, HashSet::new())))
}

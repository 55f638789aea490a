//! One build for the mutants of a compiled language, on all workers.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::future::try_join_all;

use super::selective::Round;
use super::{Ledger, Leftovers, in_each};
use crate::judge::reach::{Reach, Test, quick_tests};
use crate::judge::switched::{self, Switched};
use crate::judge::{Baseline, Ruling, RunError, Worker, vet};
use crate::mutant::{Status, Verdict};
use crate::switch::{Control, Schema, Strictness};

/// Builds that may fail before switching is given up.
const MAX_ROUNDS: usize = 24;
/// Finding each test's reach may always take this long.
const SURVEY_ALLOWANCE: Duration = Duration::from_secs(2);

const OUTSIDE: &str = "are outside functions or are evaluated by the compiler";
const MISFIT: &str = "do not compile behind a switch";

pub async fn run(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    baseline: &Baseline,
    mut schema: Schema<'_>,
    order: &[usize],
    left: &mut Leftovers,
) -> Result<(), RunError> {
    while schema.members().next().is_some() && !ledger.is_out_of_time() {
        ledger.phase("building all mutants at once");
        let failure = match wave(ledger, workers, baseline, &mut schema, order, left).await? {
            Wave::Done => None,
            // Tests may read line numbers, which can be kept at the price of vaguer errors.
            Wave::TestsFail if schema.switching.spec.line.is_some() && !schema.keeps_lines => {
                schema.keeps_lines = true;
                let changes_lines = |index: &usize| {
                    ledger.mutants[*index].original.matches('\n').count()
                        != ledger.mutants[*index].replacement.matches('\n').count()
                };
                let moving: Vec<usize> = schema.members().filter(changes_lines).collect();
                moving.iter().for_each(|&index| schema.remove(index));
                left.add("move lines, whose numbers the tests may read", moving);
                continue;
            }
            Wave::TestsFail => Some("are in a build whose tests fail with the switch in it"),
            Wave::BuildFails => Some("are in a build that fails with the switch in it"),
            Wave::NothingRuns => Some("are in code of which the tests run nothing"),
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
    if !fit(ledger, workers, schema, &controls[0], left).await? {
        return Ok(Wave::BuildFails);
    }
    if schema.seats.is_empty() {
        return Ok(Wave::Done);
    }
    let build_hits = controls[0].hits()?;
    let seated: Vec<usize> = order.iter().copied().filter(|index| schema.seats.contains_key(index)).collect();
    let outcome = build_and_judge(ledger, workers, baseline, schema, controls, (&seated, &build_hits), left).await?;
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
        let rendered = switched::install(&mut workers[0], schema, control)?;
        let Some((built, complaints)) = switched::build(&mut workers[0], schema).await? else { return Ok(true) };
        ledger.store.write_log("switch", &built.output)?;
        let was_lenient = schema.strictness == Strictness::Lenient;
        let findings = schema.learn(&rendered, &complaints);
        for (index, message) in findings.unviable {
            ledger.record(
                index,
                Ruling {
                    verdict: Verdict::because(Status::Unviable, "it does not build"),
                    log: format!("error{}{message}", if message.starts_with([':', '[']) { "" } else { ": " }),
                },
            )?;
        }
        left.add(MISFIT, findings.misfits);
        if was_lenient && schema.strictness != Strictness::Lenient {
            vet_warnings(ledger, workers, schema).await?;
        } else if !findings.is_progress && !schema.abandon(&complaints) {
            break;
        }
    }
    Ok(false)
}

/// Where warnings are errors, a mutant that leaves a variable unused is unviable, though its arm compiles.
async fn vet_warnings(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    schema: &mut Schema<'_>,
) -> Result<(), RunError> {
    ledger
        .phase("warnings are errors in this build, so checking the mutants for them, one for each function at a time");
    let risky: Vec<usize> = schema.members().filter(|&index| schema.may_hide_warning(index)).collect();
    let batches = RefCell::new(vet::batches(ledger.mutants, &risky, |index| schema.extent(index), usize::MAX));
    let vet = async |worker: &mut Worker| {
        let mut refused = Vec::new();
        loop {
            let Some(batch) = batches.borrow_mut().pop() else { return Ok(refused) };
            refused.extend(vet::by_build(worker, schema, ledger.mutants, batch).await?);
        }
    };
    for (index, ruling) in in_each(workers, vet).await?.into_iter().flatten() {
        schema.remove(index);
        ledger.record(index, ruling)?;
    }
    Ok(())
}

async fn build_and_judge(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    baseline: &Baseline,
    schema: &Schema<'_>,
    controls: Vec<Control>,
    (seated, build_hits): (&[usize], &[usize]),
    left: &mut Leftovers,
) -> Result<Wave, RunError> {
    let open = async |(worker, control): (&mut Worker, Control)| {
        if worker.number > 1 {
            switched::install(worker, schema, &control)?;
            if switched::build(worker, schema).await?.is_some() {
                return Ok(None);
            }
        }
        Switched::open(worker, schema, baseline, control).await
    };
    let opened = try_join_all(workers.iter_mut().zip(controls).map(open)).await?;
    ledger.lap("building");
    let Some(mut harnesses) = opened.into_iter().collect::<Option<Vec<Switched>>>() else { return Ok(Wave::TestsFail) };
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
    left.add("run during the build", at_build_time);
    let extent = |index: usize| schema.switched_span(index);
    let round = Round { ledger, reach: &reach, baseline, seats: &schema.seats, extent: &extent };
    left.add("failed in a way that the switch might cause", round.run(workers, &mut harnesses, seated).await?);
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
    let waiting = RefCell::new(0..if is_worth_it && !anywhere.is_empty() { count } else { 0 });
    let survey = async |(worker, harness): (&mut Worker, &mut Switched)| {
        let mut tests = Vec::new();
        loop {
            let Some(number) = waiting.borrow_mut().next() else { return Ok::<_, RunError>(tests) };
            tests.push((number, harness.survey(worker, number).await?));
        }
    };
    let mut tests: Vec<(usize, Test)> =
        try_join_all(workers.iter_mut().zip(harnesses.iter_mut()).map(survey)).await?.into_iter().flatten().collect();
    tests.sort_by_key(|(number, _)| *number);
    let mut tests: Vec<Test> = tests.into_iter().map(|(_, test)| test).collect();
    let (startup, quick) = quick_tests(&tests);
    tests.iter_mut().for_each(|test| test.cost = test.cost.saturating_sub(startup));
    if let Some(together) = harnesses[0].time(&mut workers[0], Some(&quick)).await? {
        quick.iter().for_each(|&index| tests[index].cost = together.saturating_sub(startup) / quick.len() as u32);
    }
    Ok(Some(Reach::new(tests, whole, startup, anywhere, HashSet::new())))
}

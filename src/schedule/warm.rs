//! Reach and warm forks for the mutants of an interpreted language, on all workers.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::selective::{Round, drop_unreached};
use super::{Ledger, Leftovers, in_each};
use crate::judge::reach::Reach;
use crate::judge::warm::{Survey, Warm};
use crate::judge::{Baseline, RunError, Worker, switched, vet};
use crate::mutant::{Status, Verdict};
use crate::process::Job;
use crate::sandbox::After;
use crate::switch::{Control, Schema, Seat};

pub async fn run(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    baseline: &Baseline,
    mut schema: Schema<'_>,
    order: &[usize],
    left: &mut Leftovers,
) -> Result<(), RunError> {
    ledger.phase("finding the tests that reach each mutant");
    schema.arrange();
    // The user's build may turn the sources into something else, which only the plain loop would redo.
    let can_be_warm = ledger.plan.runner.is_some() && !ledger.plan.suite.has_own_build;
    let order = drop_unparsable(ledger, workers, order).await?;
    let last = workers.len();
    let explore = async |worker: &mut Worker| {
        let fresh = if worker.number == 1 { fresh_reach(worker, baseline, &schema).await? } else { None };
        let warm = if can_be_warm { Warm::start(worker, baseline, ledger.mutants).await? } else { Err(String::new()) };
        let survey = match &warm {
            Ok(warm) if worker.number == last => warm_reach(worker, warm, &schema).await?,
            _ => None,
        };
        Ok((warm, (fresh, survey)))
    };
    let (harnesses, mut findings): (Vec<_>, Vec<_>) = in_each(workers, explore).await?.into_iter().unzip();
    let Some(anywhere) = findings[0].0.take() else {
        left.add("are in code whose tests fail with probes in it", order);
        return stop(workers).await;
    };

    ledger.loaded.borrow_mut().extend(anywhere.iter().map(|&probe| (schema.file_of(probe).clone(), true)));

    // A file that a fresh process runs and a fork does not was loaded before the fork.
    let sees_all = |survey: &Survey| {
        let seen: HashSet<_> = survey
            .tests
            .iter()
            .flat_map(|test| &test.probes)
            .chain(&survey.shared)
            .map(|&probe| schema.file_of(probe))
            .collect();
        anywhere.iter().all(|&probe| seen.contains(&schema.file_of(probe)))
    };
    let survey = findings[last - 1].1.take().filter(sees_all);
    let warmed = match (harnesses.into_iter().collect::<Result<Vec<Warm>, String>>(), survey) {
        (Ok(mut harnesses), Some(survey)) => {
            Ok((warm_up(workers, &mut harnesses, &survey, &schema).await?, harnesses, survey))
        }
        (Ok(_), None) => Err("the tests behave differently in a fork".to_owned()),
        (Err(reason), _) => Err(reason),
    };
    ledger.lap("reach");
    match warmed {
        Ok((startup, mut harnesses, Survey { tests, shared, whole, .. })) => {
            let reach = Reach::new(tests, whole, startup, anywhere, shared);
            let round = Round {
                ledger,
                reach: &reach,
                baseline,
                seats: &schema.seats,
                extent: &|index| ledger.mutants[index].span(),
            };
            left.add(
                "are in files that the tests may not load, or could not be forked",
                round.run(workers, &mut harnesses, order).await?,
            );
        }
        Err(reason) => {
            if !reason.is_empty() {
                ledger.note(&format!("using a fresh process for each mutant, since forking is not possible: {reason}"));
            }
            drop_unreached(
                ledger,
                &Reach::new(Vec::new(), baseline.time, Duration::ZERO, anywhere, HashSet::new()),
                &schema.seats,
                order,
            )?;
        }
    }
    stop(workers).await
}

async fn stop(workers: &mut [Worker<'_>]) -> Result<(), RunError> {
    for worker in workers {
        worker.stop_parents().await;
    }
    Ok(())
}

/// Records the mutants that the language's checker refuses, and returns the others.
async fn drop_unparsable(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    order: &[usize],
) -> Result<Vec<usize>, RunError> {
    let mut by_file = order.to_vec();
    by_file.sort_by_key(|&index| &ledger.mutants[index].file);
    let files = by_file.chunk_by(|&one, &other| ledger.mutants[one].file == ledger.mutants[other].file);
    // Two foreign edits could mend each other's syntax.
    let batches = |file: &[usize]| {
        let (foreign, own): (Vec<usize>, Vec<usize>) =
            file.iter().partition(|&&index| ledger.plan.foreign_rules.contains(&ledger.mutants[index].rule));
        vet::batches(ledger.mutants, &own, |index| ledger.mutants[index].span(), usize::MAX)
            .into_iter()
            .chain(foreign.into_iter().map(|index| vec![index]))
    };
    let batches = RefCell::new(files.flat_map(batches));
    let check = async |worker: &mut Worker| loop {
        let Some(batch) = batches.borrow_mut().next() else { return Ok(()) };
        for index in vet::by_check(worker, ledger.mutants, batch).await? {
            ledger.record(index, Verdict::because(Status::Unviable, "it does not parse").into())?;
        }
    };
    in_each(workers, check).await?;
    ledger.lap("checking syntax");
    Ok(order.iter().copied().filter(|&index| ledger.status(index) == Status::Pending).collect())
}

/// The probes that the user's own commands pass, if the tests pass with them.
async fn fresh_reach(
    worker: &mut Worker<'_>,
    baseline: &Baseline,
    schema: &Schema<'_>,
) -> Result<Option<HashSet<usize>>, RunError> {
    let control = Control::new(&worker.empty("switch")?, schema)?;
    switched::install(worker, schema, &control)?;
    if worker.build().await?.is_some_and(|built| !built.succeeded()) {
        return Ok(None);
    }
    let job = Job { timeout: Some(baseline.limit * 4), ..worker.test_job(true)? };
    let passes = baseline.verdict(&worker.test(&job, After::UnmutatedTests).await?).status == Status::Survived;
    Ok(passes.then_some(control.hits()?.into_iter().collect()))
}

async fn warm_reach(worker: &mut Worker<'_>, warm: &Warm<'_>, schema: &Schema<'_>) -> Result<Option<Survey>, RunError> {
    let control = Control::new(&worker.empty("switch")?, schema)?;
    switched::install(worker, schema, &control)?;
    let whole = warm.trace(worker, &control.trace).await?;
    worker.restore()?;
    let events = control.events()?;
    Ok(whole.map(|whole| Survey::read(events, whole)))
}

/// Starts the late parents. Returns the time that a fork takes before its tests.
async fn warm_up(
    workers: &mut [Worker<'_>],
    harnesses: &mut [Warm<'_>],
    survey: &Survey,
    schema: &Schema<'_>,
) -> Result<Duration, RunError> {
    let is_shared = |seat: &Seat| seat.probe.is_some_and(|probe| survey.shared.contains(&probe));
    let at_load_time: HashSet<usize> =
        schema.seats.iter().filter(|(_, seat)| is_shared(seat)).map(|(&index, _)| index).collect();
    let prepare = async |(worker, warm): (&mut Worker, &mut Warm)| {
        (warm.survey, warm.at_load_time) = (survey.clone(), at_load_time.clone());
        warm.add_late_parent(worker).await
    };
    Ok(try_join_all(workers.iter_mut().zip(harnesses).map(prepare)).await?.into_iter().min().unwrap_or_default())
}

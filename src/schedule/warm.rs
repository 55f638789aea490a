//! Reach and warm forks for the mutants of an interpreted language, on all workers.

use std::cell::RefCell;
use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::selective::{Round, drop_unreached};
use super::{Ledger, Leftovers, in_each, share};
use crate::judge::reach::Reach;
use crate::judge::survey::Survey;
use crate::judge::warm::Warm;
use crate::judge::{Baseline, RunError, Worker, instrument, vet};
use crate::mutant::{Mutant, Status, Verdict};
use crate::process::Job;
use crate::sandbox::After;
use crate::source::counted;
use crate::switch::{Control, Schema};

const MUTANTS_FOR_A_RUN: usize = 8;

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
    let anywhere = match findings[0].0.take() {
        Some(anywhere) => anywhere,
        None => {
            let anywhere = spare_files(ledger, &mut workers[0], baseline, &mut schema, order.len()).await?;
            if let Ok(warm) = &harnesses[last - 1] {
                findings[last - 1].1 = warm_reach(&mut workers[last - 1], warm, &schema).await?;
            }
            anywhere
        }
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
    let differs = || "the tests behave differently in a fork".to_owned();
    let warmed = match (harnesses.into_iter().collect::<Result<Vec<Warm>, String>>(), survey) {
        (Ok(mut harnesses), Some(survey)) => {
            let survey = warm_up(workers, &mut harnesses, survey, &schema, ledger.mutants).await?;
            survey.map(|survey| (survey, harnesses)).ok_or_else(differs)
        }
        (Ok(_), None) => Err(differs()),
        (Err(reason), _) => Err(reason),
    };
    ledger.lap("reach");
    match warmed {
        Ok((Survey { tests, shared, whole, startup, .. }, mut harnesses)) => {
            let reach = Reach::new(tests, whole, startup, anywhere, shared);
            let extent = |index: usize| ledger.mutants[index].span();
            let round = Round::new(ledger, &reach, baseline, &schema.seats, &extent);
            left.add(
                "the tests may not load the file, or could not be forked",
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
        vet::batches(ledger.mutants, &own, |index| ledger.mutants[index].span())
            .into_iter()
            .chain(foreign.into_iter().map(|index| vec![index]))
    };
    let batches = RefCell::new(files.flat_map(batches).collect());
    let check = async |worker: &mut &mut Worker, batch: Vec<usize>| {
        for index in vet::by_check(worker, ledger.mutants, batch).await? {
            ledger.record(index, Verdict::because(Status::Unviable, "it does not parse").into())?;
        }
        Ok(())
    };
    share(workers, &batches, check).await?;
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
    instrument::install(worker, schema, &control)?;
    if worker.build().await?.is_some_and(|built| !built.succeeded()) {
        return Ok(None);
    }
    let job = Job { timeout: Some(baseline.limit * 4), ..worker.test_job(true)? };
    let passes = baseline.verdict(&worker.test(&job, After::UnmutatedTests).await?).status == Status::Survived;
    Ok(passes.then_some(control.hits()?.into_iter().collect()))
}

/// A test may read a source file, and so fail for its probes. Finds the files that can have them, and returns
/// the probes that are then passed. The tests may be run once for every few mutants.
async fn spare_files(
    ledger: &Ledger<'_>,
    worker: &mut Worker<'_>,
    baseline: &Baseline,
    schema: &mut Schema<'_>,
    mutants: usize,
) -> Result<HashSet<usize>, RunError> {
    let halves = |files: Range<usize>| {
        let middle = files.start.midpoint(files.end);
        [files.start..middle, middle..files.end].into_iter().filter(move |half| !half.is_empty() && *half != files)
    };
    let all = 0..schema.files().count();
    let (mut waiting, mut probed, mut passed) = (VecDeque::from_iter(halves(all)), Vec::new(), HashSet::new());
    for _ in 0..mutants / MUTANTS_FOR_A_RUN {
        let Some(files) = waiting.pop_front() else { break };
        schema.probe_only(|file| probed.contains(&file) || files.contains(&file));
        match fresh_reach(worker, baseline, schema).await? {
            Some(hits) => (probed, passed) = (probed.into_iter().chain(files).collect(), hits),
            None => waiting.extend(halves(files)),
        }
    }
    schema.probe_only(|file| probed.contains(&file));
    worker.restore()?;
    let spared = counted(schema.files().count() - probed.len(), "file");
    ledger.note(&format!("the tests fail with probes in the code, so reach is not recorded in {spared}"));
    Ok(passed)
}

async fn warm_reach(worker: &mut Worker<'_>, warm: &Warm<'_>, schema: &Schema<'_>) -> Result<Option<Survey>, RunError> {
    let control = Control::new(&worker.empty("switch")?, schema)?;
    instrument::install(worker, schema, &control)?;
    let whole = warm.trace(worker, &control.trace).await?;
    worker.restore()?;
    let events = control.events()?;
    Ok(whole.map(|whole| Survey::read(events, whole)))
}

/// Starts the late parents, and times the tests as they will be run: with no probes in the way. `None` if
/// they fail in the second fork of the parent that made the survey.
async fn warm_up(
    workers: &mut [Worker<'_>],
    harnesses: &mut [Warm<'_>],
    mut survey: Survey,
    schema: &Schema<'_>,
    mutants: &[Mutant],
) -> Result<Option<Survey>, RunError> {
    // With no probe of its own, such as a default value has, a mutant may run if anything in its file does.
    let loading: HashSet<&Arc<str>> = survey.shared.iter().map(|&probe| schema.file_of(probe)).collect();
    let may_run = |index: &usize| match schema.seats[index].probe {
        Some(probe) => survey.shared.contains(&probe),
        None => loading.contains(&mutants[*index].file) || !schema.is_probed(*index),
    };
    let at_load_time: HashSet<usize> = schema.seats.keys().copied().filter(may_run).collect();
    let last = workers.len();
    let prepare = async |(worker, warm): (&mut Worker, &mut Warm)| {
        (warm.survey, warm.at_load_time) = (survey.clone(), at_load_time.clone());
        worker.restore()?;
        warm.add_late_parent(worker).await?;
        let whole = if worker.number == last { warm.time_whole(worker).await? } else { None };
        let control = Control::new(&worker.empty("switch")?, schema)?;
        let each = if worker.number == 1 { warm.time_each(worker, &control).await? } else { None };
        Ok::<_, RunError>((whole, each))
    };
    let mut times = try_join_all(workers.iter_mut().zip(harnesses.iter_mut()).map(prepare)).await?;
    let Some(whole) = times[last - 1].0 else { return Ok(None) };
    survey.whole = whole;
    match times[0].1.take() {
        Some(timed) => survey.take_costs(&timed),
        None => harnesses.iter_mut().for_each(Warm::drop_late_parent),
    }
    harnesses.iter_mut().for_each(|warm| warm.survey = survey.clone());
    survey.startup = harnesses[0].time_start(&mut workers[0]).await?;
    Ok(Some(survey))
}

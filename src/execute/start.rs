//! The unmutated runs that begin a suite. They decide what the tests may reach, and how many workers there are.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{FusedFuture, FutureExt, join_all};
use tokio::sync::Semaphore;

use super::{Baseline, Ledger, RunError, TRIES, Worker};
use crate::config::cores;
use crate::process::confine::{Attempts, Mechanism};
use crate::process::os::OBSERVES_CONNECTIONS;
use crate::sandbox::{Access, After, OutsideFiles};

/// Tests that take less than this may miss each other by chance, so they are run side by side several times.
const QUICK_TESTS: Duration = Duration::from_millis(50);
const RUNS_OF_QUICK_TESTS: usize = 3;

/// Builds and tests the unmutated code. Returns how many of the workers can be used.
/// If one of them has nothing to do in that time, it may be given the `side_task`, which may also be cut short.
pub async fn run(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    side_task: impl AsyncFnOnce(&mut Worker<'_>),
) -> Result<(Baseline, usize), RunError> {
    let count = build(ledger, workers).await?;
    let mut outside = OutsideFiles::watch(&ledger.plan.blueprint);
    let mut outcome = test(ledger, &mut workers[..count], &mut outside, side_task).await;
    let mut sanitizers = ledger.plan.languages.iter().filter_map(|language| language.spec.sanitizer.as_ref());
    if let Err(RunError::Untrusted { output, .. }) = &outcome
        && sanitizers.any(|sanitizer| sanitizer.report.is_match(output.as_bytes()))
    {
        ledger.note("a sanitizer reports on the unmutated code already, so its reports kill no mutant");
        for worker in workers.iter_mut() {
            worker.halts_on_reports = false;
        }
        outcome = test(ledger, &mut workers[..count], &mut outside, async |_| {}).await;
    }
    workers.iter().try_for_each(Worker::require_no_service)?;
    if matches!(outcome, Err(RunError::Untrusted { .. })) && ledger.plan.blueprint.has_view() {
        workers.iter_mut().try_for_each(|worker| worker.keep_temp_in_copy(true))?;
        if let Ok(baseline) = side_by_side(&mut workers[..count], false).await {
            outcome = Ok((baseline, count));
        }
    }
    let (mut baseline, count) = outcome?;
    baseline.has_outside_access = ledger.plan.blueprint.mechanism == Mechanism::Off
        || workers[0].access != Access::Isolated
        || outside.hold_state();
    if let Some(refusal) = workers[0].attempts.refusal() {
        ledger.note(&format!("the commands pass, but not all their writes did. {refusal}"));
    }
    for worker in &mut workers[..count] {
        worker.cap = Some(baseline.usage.cap(worker.free_share()));
        // A job has the runner's `stop` pattern only while stopping is on, so it is turned on to read that. It stays on
        // unless the passing tests print a line that matches.
        worker.stops_at_failures = true;
        let stop = worker.test_job(true)?.stop.and_then(|pattern| regex::Regex::new(&pattern).ok());
        worker.stops_at_failures = stop.is_some_and(|stop| !baseline.kept_lines.iter().any(|line| stop.is_match(line)));
        worker.sandbox.save()?;
        worker.sandbox.expect_mutants();
    }
    Ok((baseline, count))
}

/// Builds the unmutated code in every worker. Returns how many of the workers can be used.
async fn build(ledger: &Ledger<'_>, workers: &mut [Worker<'_>]) -> Result<usize, RunError> {
    let (plan, count) = (ledger.plan, workers.len());
    let shares_build = plan.can_share_build && plan.blueprint.starts_in_project;
    if let Some(build) = &plan.suite.build {
        for worker in &mut workers[..if shares_build { 1 } else { count }] {
            worker.sandbox.start_from_users_build(&build.value.to_string())?;
        }
    }
    // Every command is awaited, failed or not, so that each worker is idle afterwards.
    let outcomes = if shares_build {
        let (first, others) = workers.split_first_mut().expect("at least one worker");
        let (built, set_up) = tokio::join!(first.prepare(), join_all(others.iter_mut().map(Worker::set_up_early)));
        set_up.into_iter().collect::<Result<(), _>>()?;
        match built {
            Ok(()) => join_all(others.iter_mut().map(|worker| worker.take_build(first))).await,
            failure => vec![failure],
        }
    } else {
        // A first build may use every core by itself.
        let builds = Semaphore::new((cores() / 4).max(2));
        let build = async |worker: &mut Worker| {
            let _turn = builds.acquire().await;
            worker.prepare().await
        };
        join_all(workers.iter_mut().map(build)).await
    };
    match outcomes.into_iter().collect::<Result<(), _>>() {
        Err(RunError::Untrusted { problem, .. }) if count > 1 => {
            workers[0].prepare().await?;
            note_one_worker(ledger, &problem);
            Ok(1)
        }
        other => other.map(|()| count),
    }
}

/// Runs the baseline, and decides what the tests may reach. They stay isolated unless they try to reach something
/// outside. If they do, even a pass counts for nothing, since they may have skipped what needs it.
async fn test(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    outside: &mut OutsideFiles,
    side_task: impl AsyncFnOnce(&mut Worker<'_>),
) -> Result<(Baseline, usize), RunError> {
    if ledger.plan.blueprint.mechanism == Mechanism::Off {
        return side_by_side_or_alone(ledger, workers).await;
    }
    for worker in workers.iter_mut() {
        worker.attempts.is_silent = true;
    }
    // Workers whose views hold all that the tests use cannot collide, so one of them can run the tests for all.
    let tries_one = ledger.plan.blueprint.has_view() && !ledger.plan.tests_build() && workers.len() > 1;
    let mut isolated = match workers {
        [first, second, ..] if tries_one && ledger.plan.blueprint.writable.is_empty() => {
            baseline_beside_task(first, second, side_task).await?
        }
        [first, ..] if tries_one => side_by_side(std::slice::from_mut(first), true).await,
        _ => side_by_side(workers, true).await,
    };
    if tries_one && isolated.is_ok() && workers[0].attempts.outside.is_empty() && outside.hold_state() {
        isolated = side_by_side(workers, true).await;
    } else if tries_one && workers[0].attempts.outside.is_empty() && workers[0].attempts.is_silent {
        workers[0].require_no_service()?;
        return isolated.map(|baseline| (baseline, workers.len()));
    }
    workers.iter().try_for_each(Worker::require_no_service)?;
    let mut attempts = Attempts { is_silent: true, ..Attempts::default() };
    for worker in workers.iter() {
        attempts.add(&worker.attempts);
    }
    let has_failed = matches!(isolated, Err(RunError::Untrusted { .. }));
    if attempts.outside.is_empty() && (!has_failed || attempts.is_silent) {
        return fall_back_to_one_worker(ledger, workers, isolated).await;
    }
    if attempts.outside.is_empty() && workers.len() > 1 && side_by_side(&mut workers[..1], false).await.is_ok() {
        // Under Landlock, the tests' own servers collide as they would without it.
        return fall_back_to_one_worker(ledger, workers, isolated).await;
    }
    for worker in workers.iter_mut() {
        worker.access = Access::Network;
        worker.attempts.outside = attempts.outside.clone();
        worker.stop().await;
    }
    let open = with_services(ledger, workers, &attempts).await;
    if open.is_ok() {
        let need = attempts.outside.first().map_or("fail without them".into(), |place| format!("connect to {place}"));
        ledger.note(&format!(
            "mutants can reach the network and this machine's sockets, since the unmutated tests {need}"
        ));
    }
    // A test's own server may have a port that the machine uses too, which only a loopback of its own allows.
    if !matches!(open, Err(RunError::Untrusted { .. })) || attempts.outside.is_empty() {
        return open;
    }
    for worker in workers.iter_mut() {
        worker.access = Access::Isolated;
    }
    match side_by_side_or_alone(ledger, workers).await {
        Err(RunError::Untrusted { .. }) => open,
        other => other,
    }
}

/// Workers that share a database would fail each other's tests now and then, so there is only one, unless the project
/// gives each its own.
async fn with_services(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    attempts: &Attempts,
) -> Result<(Baseline, usize), RunError> {
    let unknown = (!OBSERVES_CONNECTIONS).then_some("an address that this system does not report");
    let database = attempts.outside.iter().map(String::as_str).find(|place| is_database(place)).or(unknown);
    if let Some(place) = database.filter(|_| workers.len() > 1 && !ledger.plan.tells_workers_apart()) {
        let baseline = side_by_side(&mut workers[..1], false).await?;
        ledger.note(&format!(
            "going on with one worker, since the tests keep state in the service at {place}. \
             For more, give each worker its own database: put TEST_TOKEN or MUTATE_WORKER in its name."
        ));
        return Ok((baseline, 1));
    }
    let outcome = side_by_side_or_alone(ledger, workers).await;
    if database.is_some() && matches!(outcome, Err(RunError::Untrusted { .. })) {
        workers[0].has_token = false;
        if let Ok(baseline) = side_by_side(&mut workers[..1], false).await {
            ledger.note(
                "going on with one worker: the tests fail when TEST_TOKEN is set. For more, create the database \
                 that they name for each token, from 1 to the number of jobs.",
            );
            return Ok((baseline, 1));
        }
        workers[0].has_token = true;
    }
    outcome
}

/// Whether an address may be a database's: a usual port or socket of one, or any port of this machine but that of DNS.
fn is_database(place: &str) -> bool {
    const PORTS: [u16; 8] = [5432, 3306, 1433, 1521, 6379, 27017, 11211, 9200];
    match place.parse::<std::net::SocketAddr>() {
        Ok(address) => {
            PORTS.contains(&address.port()) || address.ip().to_canonical().is_loopback() && address.port() > 1023
        }
        Err(_) => ["PGSQL", "mysql", "maria", "redis", "mongo"].iter().any(|name| place.contains(name)),
    }
}

/// Runs the baseline in one worker and a task in another. The task is dropped if the tests fail, or if it takes
/// longer than a mutant may. The inner result is the baseline's.
async fn baseline_beside_task(
    first: &mut Worker<'_>,
    second: &mut Worker<'_>,
    task: impl AsyncFnOnce(&mut Worker<'_>),
) -> Result<Result<Baseline, RunError>, RunError> {
    let baseline = {
        let mut task = pin!(task(second).fuse());
        let mut testing = pin!(side_by_side(std::slice::from_mut(first), true));
        let baseline = tokio::select! {
            biased;
            baseline = &mut testing => baseline,
            () = &mut task => testing.await,
        };
        if let Some(passed) = baseline.as_ref().ok().filter(|_| !task.is_terminated()) {
            _ = tokio::time::timeout(passed.limit, task).await;
        }
        baseline
    };
    second.stop().await;
    second.clean_up(After::MutatedTests)?;
    second.restore()?;
    Ok(baseline)
}

async fn side_by_side_or_alone(ledger: &Ledger<'_>, workers: &mut [Worker<'_>]) -> Result<(Baseline, usize), RunError> {
    let together = side_by_side(workers, false).await;
    fall_back_to_one_worker(ledger, workers, together).await
}

/// If the tests have failed side by side, tries them in one worker.
async fn fall_back_to_one_worker(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    together: Result<Baseline, RunError>,
) -> Result<(Baseline, usize), RunError> {
    match together {
        Err(RunError::Untrusted { problem, .. }) if workers.len() > 1 => {
            let alone = side_by_side(&mut workers[..1], false).await?;
            note_one_worker(ledger, &problem);
            Ok((alone, 1))
        }
        other => other.map(|baseline| (baseline, workers.len())),
    }
}

fn note_one_worker(ledger: &Ledger, problem: &str) {
    ledger.note(&format!(
        "going on with one worker: the commands pass alone but fail side by side ({problem}). \
         They may share a port, a database or a fixed path; MUTATE_WORKER can give each its own."
    ));
}

/// Runs the baseline in all these workers at once. Tests that fail are tried again, and if they then pass they are
/// flaky, and the run goes on.
///
/// With `stops_outside`, tests are ended as they first reach outside, which they might otherwise wait for.
async fn side_by_side(workers: &mut [Worker<'_>], stops_outside: bool) -> Result<Baseline, RunError> {
    let (mut flaky_tests, mut tries) = (Vec::new(), 0);
    loop {
        let outcome = measure(workers, stops_outside).await;
        let failed = Vec::from_iter(workers.iter_mut().filter_map(|worker| worker.failed_unmutated.take()).flatten());
        let was_stopped = stops_outside && workers.iter().any(|worker| !worker.attempts.outside.is_empty());
        tries += 1;
        if !matches!(outcome, Err(RunError::Untrusted { .. })) || failed.is_empty() || was_stopped || tries == TRIES {
            return outcome.map(|baseline| Baseline { flaky_tests, ..baseline });
        }
        flaky_tests.extend(failed);
    }
}

async fn measure(workers: &mut [Worker<'_>], stops_outside: bool) -> Result<Baseline, RunError> {
    let mut rounds = Vec::new();
    loop {
        let measured = join_all(workers.iter_mut().map(|worker| Baseline::measure(worker, stops_outside))).await;
        let measured: Vec<Baseline> = measured.into_iter().collect::<Result<_, _>>()?;
        let is_quick = measured.iter().all(|baseline| baseline.time < QUICK_TESTS);
        rounds.push(measured);
        if workers.len() == 1 || !is_quick || rounds.len() == RUNS_OF_QUICK_TESTS {
            return Ok(rounds.into_iter().flatten().reduce(Baseline::widened).expect("at least one worker"));
        }
    }
}

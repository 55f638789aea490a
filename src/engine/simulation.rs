//! Drives the engine with a fake executor and a simulated clock, to see how well it uses the workers' time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

use super::*;

const STARTUP: Duration = Duration::from_millis(5);

struct Suite {
    costs: Vec<Duration>,
    /// The tests that cover each mutant, and the one among them that kills it.
    mutants: Vec<(Arc<[TestId]>, Option<TestId>)>,
}

#[derive(Default)]
struct Use {
    /// The share of the workers' time in which they had a task.
    busy: f64,
    /// The share in which they ran tests with a mutant.
    on_mutants: f64,
    /// How often each test has run.
    runs: Vec<usize>,
    final_verdicts: usize,
}

/// Runs tests until one fails. Returns the outcome and the time that it took.
fn run_tests(
    suite: &Suite,
    tests: impl Iterator<Item = usize>,
    mutant: Option<MutantId>,
    runs: &mut [usize],
) -> (Outcome, Duration) {
    let mut time = STARTUP;
    for test in tests {
        runs[test] += 1;
        time += suite.costs[test];
        if mutant.is_some_and(|mutant| suite.mutants[mutant.0].1 == Some(TestId(test))) {
            let verdict = Verdict { killed_by: vec![test.to_string().into()], ..Verdict::new(Status::Killed) };
            return (Outcome::Failed(verdict.into()), time);
        }
    }
    (Outcome::Passed, time)
}

fn simulate(suite: &Suite, method: Method, workers: usize) -> Use {
    let mutants: Vec<Mutant> = (0..suite.mutants.len()).map(|line| Mutant { line, ..Mutant::default() }).collect();
    let settings = Settings { workers, budget: None, has_outside_access: false, wants_all_killers: false };
    let mut engine = Engine::new(&mutants, settings);
    let test = |(index, &cost): (usize, _)| Test { name: index.to_string().into(), cost, ..Test::default() };
    let tests = suite.costs.iter().enumerate().map(test).collect();
    let assign =
        |index: usize| Assignment { covering: suite.mutants[index].0.clone(), ..Assignment::new(MutantId(index)) };
    let stage = Stage { method, tests, startup: STARTUP, whole: suite.costs.iter().sum() };
    engine.begin(stage, (0..mutants.len()).map(assign).collect(), Duration::ZERO);

    let (count, mut now) = (suite.costs.len(), Duration::ZERO);
    let mut used = Use { runs: vec![0; count], ..Use::default() };
    let (mut trunks, mut outcomes) = (vec![0; workers], vec![None; workers]);
    let mut endings = BinaryHeap::new();
    loop {
        for worker in 0..workers {
            if outcomes[worker].is_some() {
                continue;
            }
            let Next::Task(task) = engine.next(WorkerId(worker), now) else { continue };
            let here = trunks[worker];
            let (outcome, time) = match &task {
                Task::Advance(TestId(goal)) => {
                    trunks[worker] = *goal;
                    run_tests(suite, if here < *goal { here..*goal } else { 0..*goal }, None, &mut used.runs)
                }
                Task::Finish => run_tests(suite, here..count, None, &mut used.runs),
                Task::Run(Run { mutant, only: None, .. }) => run_tests(suite, here..count, *mutant, &mut used.runs),
                Task::Run(Run { mutant, only: Some(tests), .. }) => {
                    run_tests(suite, tests.iter().map(|test| test.0), *mutant, &mut used.runs)
                }
            };
            used.busy += time.as_secs_f64();
            if matches!(task, Task::Run(Run { mutant: Some(_), .. })) {
                used.on_mutants += time.as_secs_f64();
            }
            outcomes[worker] = Some(outcome);
            endings.push(Reverse((now + time, worker)));
        }
        let Some(Reverse((end, worker))) = endings.pop() else { break };
        now = end;
        assert!(engine.finish(WorkerId(worker), outcomes[worker].take().unwrap(), now).is_ok());
        used.final_verdicts +=
            engine.take_updates().iter().filter(|update| matches!(update, Update::Final(..))).count();
    }
    let available = now.as_secs_f64() * workers as f64;
    Use { busy: used.busy / available, on_mutants: used.on_mutants / available, ..used }
}

/// One mutant in five survives. `crowd` in a hundred are reached by the same slow test, and by no other.
fn large_suite(crowd: u8) -> Suite {
    let mut rng = Rng::with_seed(1);
    let mut costs: Vec<Duration> = (0..100).map(|_| Duration::from_millis(rng.u64(1..40))).collect();
    costs[60] = Duration::from_millis(500);
    let mutant = |_| {
        let mut covering: Vec<TestId> = (0..rng.usize(1..6)).map(|_| TestId(rng.usize(..100))).collect();
        if rng.u8(..100) < crowd {
            covering = vec![TestId(60)];
        }
        covering.sort();
        covering.dedup();
        let killer = rng.choice(covering.iter().copied()).filter(|_| rng.u8(..5) > 0);
        (covering.into(), killer)
    };
    Suite { costs, mutants: (0..10_000).map(mutant).collect() }
}

#[test]
fn sixty_four_workers_stay_busy_with_mutants() {
    for (crowd, method) in [(0, Method::Fork), (90, Method::Fork), (0, Method::Switch), (90, Method::Switch)] {
        let used = simulate(&large_suite(crowd), method, 64);
        assert_eq!(used.final_verdicts, 10_000);
        let shares = format!("{crowd} {method:?}: {} busy, {} with mutants", used.busy, used.on_mutants);
        println!("{shares}");
        assert!(used.busy > 0.9 && used.on_mutants > 0.8, "{shares}");
    }
}

#[test]
fn a_slow_test_that_reaches_no_mutant_runs_at_most_once_when_all_are_killed() {
    for (slow, expected) in [(0, 1), (2, 1), (4, 0)] {
        let mut costs = vec![Duration::from_millis(2); 5];
        costs[slow] = Duration::from_secs(3);
        let mutants = [1, 3].repeat(8).into_iter().map(|test| (Arc::from([TestId(test)]), Some(TestId(test))));
        let used = simulate(&Suite { costs, mutants: mutants.collect() }, Method::Fork, 4);
        assert_eq!((used.final_verdicts, used.runs[slow]), (16, expected), "with test {slow} slow");
    }
}

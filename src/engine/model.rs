//! Drives the engine through modelled suites with a fake executor, and compares it with the model's plain loop.
//!
//! A modelled test reads and sets flags, which stand for the state that real tests leave to each other.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::*;

const MILLISECOND: Duration = Duration::from_millis(1);

#[derive(Clone, Default)]
struct ModelTest {
    cost: Duration,
    /// It fails unless these flags are set: an order dependency.
    needs: u32,
    sets: u32,
    /// The sites that it runs.
    sites: u32,
    /// It runs its sites only if this flag is not yet set, and then sets it: a cache.
    cache: u32,
    /// It fails in one run out of this many, never twice in a row.
    flakiness: Option<u32>,
}

#[derive(Clone, Copy)]
enum Effect {
    Nothing,
    DoesNotBuild,
    Hangs,
    /// The tests in this set fail if they run the site.
    Fails(u32),
    /// The same, but only where this flag is not set. Out of order, it may seem to be killed when it is not.
    FailsUnless(u32, u32),
    /// The test that runs the site passes, but leaves these flags unset, which a later test may need.
    Withholds(u32),
}

struct Suite {
    tests: Vec<ModelTest>,
    /// The site and the effect of each mutant.
    mutants: Vec<(u32, Effect)>,
    /// While the count of tasks is in this range, every test fails.
    outage: std::ops::Range<u32>,
    /// Checkpoints at which a connection is open.
    unusable: u32,
    /// A fork from one of these checkpoints fails the last of them, as it would for the id of its process.
    fork_fails: std::ops::Range<usize>,
    /// A trunk is lost in one task out of this many.
    loss_rate: u32,
    /// A fork tells when its failure owes nothing to the trunk's seed.
    tells_independence: bool,
}

fn generate(rng: &mut Rng) -> Suite {
    let (mut tests, mut set) = (Vec::new(), 0);
    let sparse = |rng: &mut Rng| rng.u32(..256) & rng.u32(..256);
    for _ in 0..rng.usize(1..12) {
        let test = ModelTest {
            cost: MILLISECOND * [1, 3, 40, 300][rng.usize(..4)],
            needs: set & sparse(rng),
            sets: sparse(rng) & rng.u32(..256),
            sites: sparse(rng),
            cache: if rng.u8(..4) == 0 { 256 << rng.u32(..2) } else { 0 },
            flakiness: (rng.u8(..30) == 0).then(|| rng.u32(2..20)),
        };
        set |= test.sets;
        tests.push(test);
    }
    // With two flaky tests, one or the other could fail in every run.
    for test in tests.iter_mut().filter(|test| test.flakiness.is_some()).skip(1) {
        test.flakiness = None;
    }
    // A flaky test that also fails out of order, or for being forked, gives a false kill at the rate of its chance.
    let fork_fails = if rng.u8(..4) == 0 { rng.usize(..6)..rng.usize(..12) } else { 0..0 };
    for test in tests.iter_mut().skip(fork_fails.end.wrapping_sub(1)).take(1) {
        test.flakiness = None;
    }
    let flaky = tests.iter().position(|test| test.flakiness.is_some()).map_or(0, |index| 1 << index);
    let mutant = |rng: &mut Rng| {
        let effect = match rng.u8(..12) {
            0 | 1 => Effect::Nothing,
            2 => Effect::DoesNotBuild,
            3 => Effect::Hangs,
            4..=6 => Effect::FailsUnless(rng.u32(..) & !flaky, 1 << rng.u32(..8)),
            7 | 8 => Effect::Withholds(rng.u32(..256)),
            _ => Effect::Fails(rng.u32(..) & rng.u32(..)),
        };
        (1 << rng.u32(..8), effect)
    };
    let start = rng.u32(..60);
    let length = if rng.u8(..5) == 0 { rng.u32(1..12) } else { 0 };
    Suite {
        mutants: (0..rng.usize(1..12)).map(|_| mutant(rng)).collect(),
        tests,
        outage: start..start + length,
        unusable: if rng.u8(..4) == 0 { rng.u32(..) & rng.u32(..) } else { 0 },
        fork_fails,
        loss_rate: if rng.u8(..6) == 0 { 15 } else { u32::MAX },
        tells_independence: length == 0 && rng.bool(),
    }
}

enum End {
    Passed,
    Failed,
    Hung,
}

impl Suite {
    /// Runs one test on the flags, and returns the sites that it ran and how it ended.
    fn run_test(&self, index: usize, flags: &mut u32, mutant: Option<MutantId>) -> (u32, End) {
        let test = &self.tests[index];
        let sites = if *flags & test.cache == 0 { test.sites } else { 0 };
        let effect = mutant.map(|mutant| self.mutants[mutant.0]).filter(|(site, _)| sites & site != 0);
        let (mut sets, mut fails) = (test.sets | test.cache, *flags & test.needs != test.needs);
        match effect.map_or(Effect::Nothing, |(_, effect)| effect) {
            Effect::Nothing | Effect::DoesNotBuild => {}
            Effect::Hangs => return (sites, End::Hung),
            Effect::Fails(killers) => fails |= killers >> index & 1 == 1,
            Effect::FailsUnless(killers, flag) => fails |= killers >> index & 1 == 1 && *flags & flag == 0,
            Effect::Withholds(withheld) => sets &= !withheld,
        }
        *flags |= sets;
        (sites, if fails { End::Failed } else { End::Passed })
    }

    /// The verdict by definition: the whole suite in order, with nothing left to chance.
    fn plain_status(&self, mutant: MutantId) -> Status {
        if matches!(self.mutants[mutant.0].1, Effect::DoesNotBuild) {
            return Status::Unviable;
        }
        let mut flags = 0;
        for index in 0..self.tests.len() {
            match self.run_test(index, &mut flags, Some(mutant)).1 {
                End::Passed => {}
                End::Failed => return Status::Killed,
                End::Hung => return Status::Timeout,
            }
        }
        Status::Survived
    }

    fn covering(&self, mutant: MutantId) -> Arc<[TestId]> {
        let mut flags = 0;
        let covers = |&index: &usize| self.run_test(index, &mut flags, None).0 & self.mutants[mutant.0].0 != 0;
        (0..self.tests.len()).filter(covers).map(TestId).collect()
    }

    fn stage(&self, method: Method) -> Stage {
        let describe = |(index, test): (usize, &ModelTest)| Test {
            name: index.to_string().into(),
            text: String::new(),
            cost: test.cost,
            passes_alone: test.needs == 0,
        };
        let tests = self.tests.iter().enumerate().map(describe).filter(|_| method != Method::Plain).collect();
        Stage { method, tests, startup: MILLISECOND * 2, whole: self.tests.iter().map(|test| test.cost).sum() }
    }
}

/// The fake executor, and what it has stored.
struct Machine<'a> {
    suite: &'a Suite,
    rng: Rng,
    now: Duration,
    tasks: u32,
    /// Each worker's checkpoint, with the flags that the unmutated suite has set by then.
    trunks: Vec<Option<(usize, u32)>>,
    /// The mutants, and the unmutated code, with which the flaky test has failed by chance and not passed since.
    unlucky: Vec<Option<MutantId>>,
    /// The checkpoint of the fork that is running, if one is.
    forked_at: Option<usize>,
    /// It is drawn for each trunk, and decides the luck of its forks once a test has run.
    seeds: Vec<u64>,
    seed: u64,
    /// Chance may then strike any number of times in a row.
    is_truly_random: bool,
    journal: Vec<Option<Verdict>>,
}

impl Machine<'_> {
    fn run_tests(&mut self, tests: impl Iterator<Item = usize>, flags: &mut u32, mutant: Option<MutantId>) -> Outcome {
        for index in tests {
            let test = &self.suite.tests[index];
            self.now += test.cost;
            let mut fails = self.suite.outage.contains(&self.tasks);
            let forks = &self.suite.fork_fails;
            fails |= index + 1 == forks.end && self.forked_at.is_some_and(|checkpoint| forks.contains(&checkpoint));
            if let Some(rate) = test.flakiness {
                let is_spared = !self.is_truly_random && self.unlucky.contains(&mutant);
                let mut rng = match self.forked_at {
                    Some(1..) => Rng::with_seed(self.seed.wrapping_add(mutant.map_or(0, |mutant| mutant.0 as u64 + 1))),
                    _ => self.rng.fork(),
                };
                if !is_spared && rng.u32(..rate) == 0 {
                    self.unlucky.push(mutant);
                    fails = true;
                }
            }
            let killed_by = vec![index.to_string().into()];
            match if fails { End::Failed } else { self.suite.run_test(index, flags, mutant).1 } {
                End::Passed if test.flakiness.is_some() => self.unlucky.retain(|&unlucky| unlucky != mutant),
                End::Passed => {}
                End::Failed => {
                    let has_own_luck =
                        self.forked_at.is_some_and(|checkpoint| checkpoint == 0 || test.flakiness.is_none());
                    let is_independent = self.suite.tells_independence && has_own_luck;
                    let verdict = Verdict { killed_by, ..Verdict::new(Status::Killed) };
                    return Outcome::Failed(Report { is_independent, ..verdict.into() });
                }
                End::Hung => return Outcome::TimedOut(Verdict::new(Status::Timeout).into()),
            }
        }
        Outcome::Passed
    }

    fn perform(&mut self, worker: WorkerId, task: &Task, has_trunk: bool) -> Outcome {
        self.tasks += 1;
        self.now += MILLISECOND * 2;
        let (count, trunk) = (self.suite.tests.len(), self.trunks[worker.0].take());
        if has_trunk && self.rng.u32(..self.suite.loss_rate) == 0 {
            return Outcome::Lost("the trunk died");
        }
        self.forked_at = None;
        self.seed = self.seeds[worker.0];
        match task {
            Task::Advance(TestId(goal)) => {
                let (start, mut flags) = trunk.filter(|(checkpoint, _)| checkpoint < goal).unwrap_or((0, 0));
                self.seeds[worker.0] = if start == 0 { self.rng.u64(..) } else { self.seed };
                let outcome = self.run_tests(start..*goal, &mut flags, None);
                if !matches!(outcome, Outcome::Passed) {
                    return outcome;
                }
                self.trunks[worker.0] = Some((*goal, flags));
                if self.suite.unusable >> goal & 1 == 1 { Outcome::Declined("a connection is open") } else { outcome }
            }
            Task::Finish => {
                let (start, mut flags) = trunk.expect("a trunk to finish");
                self.run_tests(start..count, &mut flags, None)
            }
            Task::Run(Run { mutant, only, .. }) => {
                self.trunks[worker.0] = trunk;
                let (start, mut flags) = if has_trunk { trunk.expect("a trunk to fork") } else { (0, 0) };
                self.forked_at = has_trunk.then_some(start);
                assert!(!has_trunk || self.suite.unusable >> start & 1 == 0, "a fork at an unusable checkpoint");
                if mutant.is_some_and(|mutant| matches!(self.suite.mutants[mutant.0].1, Effect::DoesNotBuild)) {
                    return Outcome::Decided(Verdict::new(Status::Unviable).into());
                }
                match only {
                    Some(tests) => self.run_tests(tests.iter().map(|test| test.0), &mut flags, *mutant),
                    None => self.run_tests(start..count, &mut flags, *mutant),
                }
            }
        }
    }

    fn store(&mut self, engine: &mut Engine) {
        for update in engine.take_updates() {
            match update {
                Update::Final(mutant, verdict) => self.journal[mutant.0] = Some(verdict),
                Update::Withdrawn(mutant) => self.journal[mutant.0] = None,
                Update::Provisional(..) => {}
            }
        }
    }

    /// Runs a stage with the workers' tasks interleaved at random. `None` if the run ends early.
    fn run_stage(&mut self, engine: &mut Engine, method: Method, interruption: u32) -> Option<()> {
        let mut assignments = Vec::new();
        for mutant in (0..self.suite.mutants.len()).map(MutantId) {
            let covering = if method == Method::Plain { Arc::from([]) } else { self.suite.covering(mutant) };
            if engine.is_pending(mutant) && (method == Method::Plain || !covering.is_empty()) {
                assignments.push(Assignment { covering, ..Assignment::new(mutant) });
            }
        }
        engine.begin(self.suite.stage(method), assignments, self.now);
        self.trunks.fill(None);
        let mut outcomes: Vec<Option<Outcome>> = vec![None; self.trunks.len()];
        let mut is_done = vec![false; self.trunks.len()];
        while is_done.contains(&false) {
            let worker = WorkerId(self.rng.usize(..self.trunks.len()));
            if let Some(outcome) = outcomes[worker.0].take() {
                engine.finish(worker, outcome, self.now).ok()?;
            }
            if !is_done[worker.0] {
                match engine.next(worker, self.now) {
                    Next::Task(task) => outcomes[worker.0] = Some(self.perform(worker, &task, method == Method::Fork)),
                    Next::Wait => {}
                    Next::Done => is_done[worker.0] = true,
                }
            }
            self.store(engine);
            assert!(self.tasks < 20_000, "the engine does not come to an end");
            if self.tasks == interruption {
                return None;
            }
        }
        Some(())
    }

    /// One run of the program, which goes on from the journal. Returns the flaky tests, unless it ends early.
    fn run(&mut self, settings: Settings, methods: &[Method], interruption: u32) -> Option<Vec<Arc<str>>> {
        let mutants = vec![Mutant::default(); self.suite.mutants.len()];
        let mut engine = Engine::new(&mutants, settings);
        for (index, verdict) in self.journal.clone().into_iter().enumerate() {
            if let Some(verdict) = verdict {
                engine.resume(MutantId(index), verdict);
            }
        }
        for &method in methods {
            self.run_stage(&mut engine, method, interruption)?;
        }
        self.run_stage(&mut engine, Method::Plain, interruption)?;
        self.store(&mut engine);
        Some(engine.flaky_tests())
    }

    /// The mutants whose stored verdict is not the plain loop's.
    fn wrong_verdicts(&self) -> usize {
        let is_wrong = |(index, verdict): &(usize, &Option<Verdict>)| {
            verdict.as_ref().is_some_and(|verdict| verdict.status != self.suite.plain_status(MutantId(*index)))
        };
        self.journal.iter().enumerate().filter(is_wrong).count()
    }
}

fn machine(suite: &Suite, rng: Rng, workers: usize) -> Machine<'_> {
    let (trunks, journal) = (vec![None; workers], vec![None; suite.mutants.len()]);
    Machine {
        suite,
        rng,
        now: Duration::ZERO,
        tasks: 0,
        trunks,
        unlucky: Vec::new(),
        forked_at: None,
        seeds: vec![0; workers],
        seed: 0,
        is_truly_random: false,
        journal,
    }
}

fn settings(workers: usize) -> Settings {
    Settings { workers, budget: None, has_outside_access: false, wants_all_killers: false }
}

#[test]
fn every_final_verdict_equals_the_plain_loops() {
    let mut judged_by = Vec::new();
    for seed in 0..10_000 {
        let mut rng = Rng::with_seed(seed);
        let mut suite = generate(&mut rng);
        let has_outside_access = !suite.outage.is_empty();
        // An outage and a flaky test together can fail twice in a row, which the next test is about.
        for test in suite.tests.iter_mut().filter(|_| has_outside_access) {
            test.flakiness = None;
        }
        let methods: &[Method] = match rng.u8(..4) {
            0 => &[],
            1 => &[Method::Switch],
            _ if has_outside_access => &[Method::ForkServer],
            _ => &[Method::Fork, Method::ForkServer],
        };
        let settings = Settings { has_outside_access, ..settings(rng.usize(1..4)) };
        let mut machine = machine(&suite, rng.fork(), settings.workers);
        let mut flaky = None;
        for attempt in 0.. {
            let interruption = if attempt < 2 && rng.bool() { machine.tasks + rng.u32(1..40) } else { u32::MAX };
            let budget = (attempt < 2 && rng.u8(..5) == 0).then(|| machine.now + MILLISECOND * rng.u32(..2000));
            flaky = machine.run(Settings { budget, ..settings }, methods, interruption);
            assert_eq!(machine.wrong_verdicts(), 0, "seed {seed}");
            if flaky.is_some() && machine.journal.iter().all(Option::is_some) {
                break;
            }
            assert!(attempt < 6, "seed {seed} is never finished");
        }
        let is_flaky = |name: &Arc<str>| suite.tests[name.parse::<usize>().unwrap()].flakiness.is_some();
        assert!(has_outside_access || flaky.unwrap().iter().all(is_flaky), "seed {seed} blames a steady test");
        judged_by.extend(machine.journal.iter().flatten().filter_map(|verdict| verdict.judged_by));
    }
    for method in [Method::Plain, Method::Switch, Method::Fork, Method::ForkServer] {
        assert!(judged_by.iter().filter(|&&used| used == method).count() > 2000, "{method:?} is hardly tried");
    }
}

#[test]
fn a_test_that_fails_one_time_in_ten_is_named_and_gives_next_to_no_kills() {
    let first = ModelTest { cost: MILLISECOND, ..ModelTest::default() };
    let steady = ModelTest { sites: 1, ..first.clone() };
    let suite = Suite {
        tests: vec![first, steady.clone(), ModelTest { flakiness: Some(10), ..steady }],
        mutants: [(1, Effect::Nothing), (1, Effect::Fails(2))].repeat(30),
        outage: 0..0,
        unusable: 0,
        fork_fails: 0..0,
        loss_rate: u32::MAX,
        tells_independence: true,
    };
    for methods in [&[][..], &[Method::Switch], &[Method::Fork, Method::ForkServer]] {
        let (mut wrong, mut named) = (0, 0);
        for seed in 0..100 {
            let mut machine = Machine { is_truly_random: true, ..machine(&suite, Rng::with_seed(seed), 2) };
            named += usize::from(machine.run(settings(2), methods, u32::MAX) == Some(vec!["2".into()]));
            wrong += machine.wrong_verdicts();
        }
        // Believing each failure would give 300 false kills, and believing each second one 30.
        assert!(wrong <= 2 && named >= 90, "{methods:?}: {wrong} false kills, named in {named} runs of 100");
    }
}

#[test]
fn a_steady_suite_costs_two_runs_for_a_kill_and_one_for_a_survivor() {
    let suite = Suite {
        tests: vec![ModelTest { cost: MILLISECOND * 300, sites: 1, ..ModelTest::default() }],
        mutants: [(1, Effect::Nothing), (1, Effect::Fails(1))].repeat(10),
        outage: 0..0,
        unusable: 0,
        fork_fails: 0..0,
        loss_rate: u32::MAX,
        tells_independence: true,
    };
    let mut machine = machine(&suite, Rng::with_seed(0), 1);
    assert_eq!(machine.run(settings(1), &[], u32::MAX), Some(Vec::new()));
    assert_eq!(machine.tasks, 10 + 2 * 10 + 1);
}

#[test]
fn a_lasting_outage_ends_the_run_with_no_kill() {
    let suite = Suite {
        tests: vec![ModelTest { cost: MILLISECOND, sites: 1, ..ModelTest::default() }],
        mutants: vec![(1, Effect::Nothing); 20],
        outage: 5..u32::MAX,
        unusable: 0,
        fork_fails: 0..0,
        loss_rate: u32::MAX,
        tells_independence: true,
    };
    let mut machine = machine(&suite, Rng::with_seed(0), 2);
    assert_eq!(machine.run(settings(2), &[Method::Fork, Method::ForkServer], u32::MAX), None);
    assert_eq!(machine.wrong_verdicts(), 0);
}

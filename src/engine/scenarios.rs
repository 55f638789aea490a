//! The rules of evidence and of scheduling, one short story each. A script gives the outcomes, and the test reads the tasks.
//!
//! In a transcript, `m0` is a run in order with the first mutant, `m0[2]` one of the third test alone, and `control` a run
//! with no mutant. `to 2` moves the trunk. `m0 killed` is a final verdict. A task has passed unless its outcome follows it.

use std::str::SplitWhitespace;

use regex::Regex;

use super::*;

const MILLISECOND: Duration = Duration::from_millis(1);

struct Scenario {
    method: Method,
    settings: Settings,
    /// The milliseconds of each test, and of starting a run.
    costs: Vec<u32>,
    startup: u32,
    /// The covering tests of each mutant.
    covering: Vec<Vec<usize>>,
    /// The milliseconds that each task takes. By default, there is no time for spare control runs.
    task_time: u32,
    passes_alone: bool,
    doubt: Option<&'static str>,
    prepare: fn(&mut Engine),
    /// How a run with a mutant ends once the script is used up. Any other task then passes.
    otherwise: &'static str,
    /// The method of a second stage, for the mutants that the first has left.
    then: Option<Method>,
}

fn scenario(method: Method, costs: &[u32], covering: &[&[usize]]) -> Scenario {
    Scenario {
        method,
        settings: Settings { workers: 1, budget: None, has_outside_access: false, wants_all_killers: false },
        costs: costs.to_vec(),
        startup: 10,
        covering: covering.iter().map(|tests| tests.to_vec()).collect(),
        task_time: 2000,
        passes_alone: false,
        doubt: None,
        prepare: |_| {},
        otherwise: "pass",
        then: None,
    }
}

fn plain(mutants: usize) -> Scenario {
    scenario(Method::Plain, &[2000], &vec![&[][..]; mutants])
}

/// Five tests of two seconds each.
fn slow(method: Method, covering: &[&[usize]]) -> Scenario {
    scenario(method, &[2000; 5], covering)
}

/// `fail` names no test, and `fail:t1,t2` names two. `own` is a failure that is independent of the trunk's random numbers.
fn outcome(word: &str) -> Outcome {
    let (kind, names) = word.split_once(':').unwrap_or((word, ""));
    let killed_by = names.split_terminator(',').map(Arc::from).collect();
    match kind {
        "pass" => Outcome::Passed,
        "fail" => Outcome::Failed(Verdict { killed_by, ..Verdict::new(Status::Killed) }.into()),
        "own" => Outcome::Failed(Report { is_independent: true, ..outcome(&format!("fail:{names}")).into_failure() }),
        "slow" => Outcome::TimedOut(Verdict { killed_by, ..Verdict::new(Status::Timeout) }.into()),
        "overworked" => Outcome::Overworked(Verdict::new(Status::Timeout).into()),
        "unviable" => Outcome::Decided(Verdict::new(Status::Unviable).into()),
        "declined" => Outcome::Declined("declined"),
        "lost" => Outcome::Lost("lost"),
        _ => panic!("{word} is no outcome"),
    }
}

fn describe(task: &Task) -> String {
    let Task::Run(Run { mutant, only, limit, .. }) = task else {
        return if let Task::Advance(test) = task { format!("to {}", test.0) } else { "finish".into() };
    };
    let name = mutant.map_or("control".into(), |mutant| format!("m{}", mutant.0));
    let tests = only.as_ref().map(|tests| format!("{:?}", Vec::from_iter(tests.iter().map(|test| test.0))));
    let patience = if mutant.is_some() && *limit == Limit::Full { " at length" } else { "" };
    format!("{name}{}{patience}", tests.unwrap_or_default().replace(' ', ""))
}

fn describe_updates(engine: &mut Engine) -> Vec<String> {
    let describe = |update| match update {
        Update::Final(MutantId(index), Verdict { status, killed_by, fallback, .. }) => {
            let killers = if killed_by.is_empty() { String::new() } else { format!(" by {}", killed_by.join(",")) };
            Some(format!(
                "m{index} {}{killers}{}",
                status.name(),
                fallback.map(|why| format!(" ({why})")).unwrap_or_default()
            ))
        }
        Update::Withdrawn(MutantId(index)) => Some(format!("m{index} withdrawn")),
        Update::Provisional(..) => None,
    };
    engine.take_updates().into_iter().filter_map(describe).collect()
}

fn joined(lines: Vec<String>) -> String {
    let runs = lines.chunk_by(|one, next| one == next);
    Vec::from_iter(runs.map(|run| if run.len() > 1 { format!("{} ×{}", run[0], run.len()) } else { run[0].clone() }))
        .join("; ")
}

impl Scenario {
    fn stage(&self, method: Method) -> Stage {
        let test = |(index, &cost): (usize, &u32)| Test {
            name: format!("t{index}").into(),
            cost: MILLISECOND * cost,
            passes_alone: self.passes_alone,
            ..Test::default()
        };
        let tests = self.costs.iter().enumerate().map(test).filter(|_| method != Method::Plain).collect();
        Stage {
            method,
            tests,
            startup: MILLISECOND * self.startup,
            whole: MILLISECOND * self.costs.iter().sum::<u32>(),
        }
    }

    fn begin(&self, engine: &mut Engine, method: Method, now: Duration) {
        let assign = |index: usize| Assignment {
            covering: self.covering[index].iter().copied().map(TestId).filter(|_| method != Method::Plain).collect(),
            doubt: self.doubt,
            ..Assignment::new(MutantId(index))
        };
        let pending = (0..self.covering.len()).filter(|&index| engine.is_pending(MutantId(index)));
        engine.begin(self.stage(method), pending.map(assign).collect(), now);
    }

    /// Gives each worker a task, and then finishes them all. Returns false when the stage is over.
    fn take_turn(
        &self,
        engine: &mut Engine,
        script: &mut SplitWhitespace,
        now: &mut Duration,
        lines: &mut Vec<String>,
    ) -> bool {
        let mut begun = Vec::new();
        for worker in (0..self.settings.workers).map(WorkerId) {
            let next = engine.next(worker, *now);
            lines.extend(describe_updates(engine));
            assert!(next != Next::Done || begun.is_empty(), "a worker is sent home while another is busy");
            if let Next::Task(task) = next {
                let has_mutant = matches!(task, Task::Run(Run { mutant: Some(_), .. }));
                let word = script.next().unwrap_or(if has_mutant { self.otherwise } else { "pass" });
                let who = if worker.0 == 0 { String::new() } else { format!("w{}: ", worker.0) };
                lines.push(format!("{who}{} {word}", describe(&task)).replace(" pass", ""));
                begun.push((worker, outcome(word)));
            }
        }
        *now += MILLISECOND * self.task_time;
        let goes_on = !begun.is_empty();
        for (worker, outcome) in begun {
            if engine.finish(worker, outcome, *now).is_err() {
                lines.push("broken".into());
                return false;
            }
            lines.extend(describe_updates(engine));
        }
        goes_on
    }

    /// The script has the outcomes in the order in which the tasks are given out.
    fn play(&self, script: &str) -> Vec<String> {
        let mutants = Vec::from_iter((0..self.covering.len()).map(|line| Mutant { line, ..Mutant::default() }));
        let (mut engine, mut script) = (Engine::new(&mutants, self.settings), script.split_whitespace());
        (self.prepare)(&mut engine);
        let (mut lines, mut now) = (Vec::new(), Duration::from_secs(1));
        for method in [self.method].into_iter().chain(self.then) {
            self.begin(&mut engine, method, now);
            while self.take_turn(&mut engine, &mut script, &mut now, &mut lines) {
                assert!(lines.len() < 9000, "the stage does not end");
            }
        }
        let left = engine.entries.iter().enumerate().filter(|(_, entry)| entry.verdict.status == Status::Pending);
        lines.extend(left.filter_map(|(index, entry)| Some(format!("m{index} left ({})", entry.fallback?))));
        lines.extend(engine.flaky_tests().iter().map(|test| format!("{test} is flaky")));
        lines
    }

    #[track_caller]
    fn gives(&self, script: &str, expected: &str) {
        assert_eq!(joined(self.play(script)), expected);
    }

    /// The same for many mutants. Their numbers, the outcomes and the verdicts are left out.
    #[track_caller]
    fn has_shape(&self, script: &str, expected: &str) {
        let task =
            Regex::new(r"^(w\d: )?(?:(m)\d+(\[.*\])?(?: fail.*| overworked)?|(control.*|to .*|finish))$").unwrap();
        let tasks = self.play(script).into_iter().filter(|line| task.is_match(line));
        assert_eq!(joined(tasks.map(|line| task.replace(&line, "$1$2$3$4").into()).collect()), expected);
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }
}

#[test]
fn a_survivor_is_final_at_once_and_a_kill_repeats_and_awaits_a_control_run() {
    plain(2).gives("fail fail pass", "m0 fail ×2; m1; m1 survived; control; m0 killed");
    plain(2).gives("unviable overworked", "m0 unviable; m1 overworked; control; m0 unviable; m1 timeout");
}

#[test]
fn a_timeout_needs_a_second_run_with_all_the_time() {
    plain(1).gives("slow slow", "m0 slow; m0 at length slow; control; m0 timeout");
    plain(1).gives("slow pass", "m0 slow; m0 at length; m0 survived");
    plain(1).gives("fail slow fail fail", "m0 fail; m0 slow; m0 at length fail ×2; control; m0 killed");
}

#[test]
fn a_failure_that_does_not_repeat_makes_its_test_a_suspect() {
    plain(2).gives(
        "fail:a pass fail:a fail:a fail:a fail:a fail:a fail:a fail:a fail:a fail:a fail:a fail:a fail:a fail:a fail:a",
        "m0 fail:a; m0; m0 survived; m1 fail:a ×14; control; m1 killed by a",
    );
    plain(2).gives(
        "fail:a fail:a fail:a pass pass",
        "m0 fail:a ×2; m1 fail:a; m1; m1 survived; control; m0 killed by a; m0 withdrawn; m0; m0 survived",
    );
}

#[test]
fn only_the_tests_that_failed_each_time_are_the_killers() {
    plain(1).gives("fail:a,b fail:b,c", "m0 fail:a,b; m0 fail:b,c; control; m0 killed by b");
    plain(1).gives(
        "fail:a fail:b fail:c fail:d fail:e",
        "m0 fail:a; m0 fail:b; m0 fail:c; m0 fail:d; m0 fail:e; control; m0 killed by e",
    );
}

#[test]
fn a_failed_control_run_withdraws_what_awaited_it() {
    plain(1).gives(
        "fail:a fail:a fail:a pass pass",
        "m0 fail:a ×2; control fail:a; m0 withdrawn; control; m0; m0 survived; a is flaky",
    );
    plain(1).gives("fail:a fail:a fail fail slow unviable overworked", "m0 fail:a ×2; control fail; m0 withdrawn; control fail; control slow; control unviable; control overworked; broken");
    slow(Method::Switch, &[&[0]]).gives("fail fail fail fail fail fail fail", "m0 fail ×2; control fail; m0 withdrawn; control fail ×4; m0 left (the unmutated tests do not pass reliably when they are run this way)");
    slow(Method::Switch, &[&[0]])
        .gives("fail fail declined", "m0 fail ×2; control declined; m0 withdrawn; m0 left (declined)");
}

#[test]
fn a_known_flaky_test_withdraws_nothing_and_kills_only_by_failing_very_often() {
    let known = || plain(1).with(|it| it.prepare = |engine| engine.mark_flaky("a".into()));
    known().gives("fail:b fail:b fail:a pass", "m0 fail:b ×2; control fail:a; control; m0 killed by b; a is flaky");
    known().gives(&"fail:a ".repeat(35), "m0 fail:a ×35; control; m0 killed by a; a is flaky");
}

#[test]
fn with_outside_access_a_control_run_stands_between_a_failure_and_its_repeat_and_follows_a_survivor() {
    plain(2)
        .with(|it| it.settings.has_outside_access = true)
        .gives("fail pass pass fail", "m0 fail; m1; control; m1 survived; m0 fail; control; m0 killed");
    plain(1).with(|it| it.settings.has_outside_access = true).gives(
        "fail fail pass pass",
        "m0 fail; control fail; control; m0; control; m0 survived; the test command is flaky",
    );
    slow(Method::Switch, &[&[0]])
        .with(|it| it.settings.has_outside_access = true)
        .gives("fail:t0 pass fail:t0", "m0 fail:t0; control; m0 fail:t0; control; m0 killed by t0");
}

#[test]
fn the_budget_begins_no_mutant_but_finishes_one() {
    plain(3)
        .with(|it| it.settings.budget = Some(Duration::from_secs(3)))
        .gives("fail fail", "m0 fail ×2; control; m0 killed");
    let quick = scenario(Method::Plain, &[1], &[&[], &[]]).with(|it| it.task_time = 1);
    quick.with(|it| it.settings.budget = Some(MILLISECOND * 1002)).gives("fail fail", "m0 fail ×2; control; m0 killed");
}

#[test]
fn verdicts_from_before_the_stage_are_kept_and_a_failed_build_awaits_a_control_run() {
    let prepare = |engine: &mut Engine| {
        engine.resume(MutantId(0), Verdict { killed_by: vec!["a".into()], ..Verdict::new(Status::Killed) });
        engine.propose(MutantId(1), Method::Coverage, Verdict::new(Status::Uncovered).into());
        engine.propose(MutantId(2), Method::Compiler, Verdict::new(Status::Unviable).into());
        engine.decline(MutantId(3), "no switch");
    };
    plain(4)
        .with(|it| (it.prepare, it.settings.workers) = (prepare, 2))
        .gives("", "m0 killed by a; m1 uncovered; m3; m3 survived (no switch); control; m2 unviable");
    plain(4).with(|it| it.prepare = prepare).gives("pass fail:a", "m0 killed by a; m1 uncovered; m3; m3 survived (no switch); control fail:a; control; m2 unviable; m0 withdrawn; m0; m0 survived; a is flaky");
    slow(Method::Switch, &[&[], &[], &[], &[0]]).with(|it| it.prepare = prepare).gives("fail:t0 fail:t0 fail:a", "m0 killed by a; m1 uncovered; m3 fail:t0 ×2; control fail:a; m3 withdrawn; control; m2 unviable; m3; m3 survived (no switch); m0 withdrawn; m0 left (the test that killed it proved to be flaky); a is flaky");
}

#[test]
fn what_an_executor_cannot_judge_is_left_to_the_next() {
    slow(Method::Switch, &[&[0], &[0]])
        .with(|it| it.doubt = Some("doubt"))
        .gives("pass fail fail", "m0; m1 fail ×2; control; m1 killed; m0 left (doubt)");
    slow(Method::Switch, &[&[0], &[0]]).gives("declined pass", "m0 declined; m1; m1 survived; m0 left (declined)");
}

#[test]
fn a_new_process_repeats_a_late_killer_alone_if_that_passes_unmutated() {
    let switch = || slow(Method::Switch, &[&[3], &[3]]);
    switch().gives("fail:t3 fail:t3 pass fail:t3 fail", "m0 fail:t3; m0[3] fail:t3; control[3]; m1 fail:t3; m1[3] fail; control[0,1,2,3]; m0 killed by t3; m1 killed by t3");
    switch().gives("fail:t3 fail:t3 fail:t3 fail:t3 fail:t3 fail:t3", "m0 fail:t3; m0[3] fail:t3; control[3] fail:t3; m0 fail:t3; m1 fail:t3 ×2; control[0,1,2,3]; m0 killed by t3; m1 killed by t3");
    switch().gives(
        "fail:t3 pass fail:t3 fail:t3",
        "m0 fail:t3; m0[3]; m0 fail:t3 ×2; m1; m1 survived; control[0,1,2,3]; m0 killed by t3",
    );
    switch()
        .with(|it| it.passes_alone = true)
        .gives("fail:t3 fail:t3", "m0 fail:t3; m0[3] fail:t3; m1; m1 survived; control[0,1,2,3]; m0 killed by t3");
    switch()
        .with(|it| it.settings.wants_all_killers = true)
        .gives("fail:t3 fail:t3", "m0 fail:t3 ×2; m1; m1 survived; control[0,1,2,3]; m0 killed by t3");
    scenario(Method::Switch, &[20, 2000, 2000], &[&[1]])
        .gives("fail:t1 fail:t1", "m0 fail:t1 ×2; control[0,1]; m0 killed by t1");
    scenario(Method::Switch, &[21, 2000, 2000], &[&[1]])
        .gives("fail:t1 fail:t1", "m0 fail:t1; m0[1] fail:t1; control[1]; control[0,1]; m0 killed by t1");
}

#[test]
fn a_control_run_stops_at_the_last_killer_unless_that_fails() {
    let switch = || slow(Method::Switch, &[&[0]]);
    switch().gives("fail:t0 fail:t0 fail:t0", "m0 fail:t0 ×2; control[0] fail:t0; control; m0 killed by t0");
    switch()
        .with(|it| it.passes_alone = true)
        .gives("fail:t4 fail:t4", "m0 fail:t4; m0[4] fail:t4; control; m0 killed by t4");
    slow(Method::Switch, &[&[0], &[0]])
        .gives("fail fail fail:t0 fail:t0", "m0 fail ×2; m1 fail:t0 ×2; control; m0 killed; m1 killed by t0");
}

#[test]
fn spare_control_runs_look_for_flaky_tests_while_they_are_cheap() {
    let quick =
        |method, time| scenario(method, &[time, time], &[&[0]]).with(|it| (it.task_time, it.startup) = (time, 1));
    quick(Method::Plain, 1).gives("fail fail", "m0 fail ×2; control; m0 killed; control ×59");
    quick(Method::Plain, 100).gives("fail fail", "m0 fail ×2; control; m0 killed; control ×3");
    quick(Method::Plain, 1).gives("", "m0; m0 survived");
    quick(Method::Plain, 1).gives("fail pass", "m0 fail; m0; m0 survived; control ×149");
    quick(Method::Plain, 100).gives("fail pass", "m0 fail; m0; m0 survived; control ×18");
    quick(Method::Switch, 1).gives("fail:t0 fail:t0", "m0 fail:t0 ×2; control[0]; m0 killed by t0; control[0] ×59");
    quick(Method::Switch, 100).gives("fail:t0 fail:t0", "m0 fail:t0 ×2; control[0]; m0 killed by t0; control[0] ×4");
    quick(Method::Fork, 100).gives(
        "pass fail:t0 pass fail:t0",
        "to 0; m0 fail:t0; to 0; m0[0] fail:t0; control[0]; to 1; m0 killed by t0; to 0; control[0] ×5",
    );
}

#[test]
fn a_search_is_checked_and_then_repeated_in_another_trunk_at_the_killers_checkpoint() {
    let fork = || slow(Method::Fork, &[&[2]]);
    fork().gives(
        "pass fail:t2 pass pass pass fail",
        "to 0; m0[2] fail:t2; control[2]; to 0; to 2; m0[2] fail; control[2]; to 3; m0 killed by t2",
    );
    fork().gives("pass pass", "to 0; m0[2]; to 2; m0; m0 survived");
    fork().gives("pass fail:t2 fail:t2 pass fail:t2 pass pass fail:t2", "to 0; m0[2] fail:t2; control[2] fail:t2; to 2; m0 fail:t2; to 0; to 2; m0[2] fail:t2; control[2]; to 3; m0 killed by t2");
    fork().gives("pass fail:t2 pass pass pass pass fail:t3 pass pass fail:t3", "to 0; m0[2] fail:t2; control[2]; to 0; to 2; m0[2]; m0 fail:t3; to 0; to 2; m0 fail:t3; control[2,3]; to 4; m0 killed by t3");
    fork().gives("pass slow pass overworked", "to 0; m0[2] slow; to 2; m0 at length overworked; control; m0 timeout");
    fork().with(|it| it.settings.wants_all_killers = true).gives(
        "pass pass fail:t2 pass pass fail:t2",
        "to 0; to 2; m0 fail:t2; to 0; to 2; m0 fail:t2; control[2]; to 3; m0 killed by t2",
    );
    slow(Method::Fork, &[&[2], &[2]]).gives("pass fail:t2 pass fail:t2 pass pass fail pass fail", "to 0; m0[2] fail:t2; control[2]; m1[2] fail:t2; to 0; to 2; m0[2] fail; control[2]; m1[2] fail; to 3; m0 killed by t2; m1 killed by t2");
    slow(Method::Fork, &[&[2], &[2]]).gives(
        "pass fail:t2 fail fail:t2",
        "to 0; m0[2] fail:t2; control[2] fail; m1[2] fail:t2; to 2; m0; m0 survived; m1; m1 survived",
    );
}

#[test]
fn a_round_of_several_tests_is_checked_up_to_its_killer() {
    let fork = || scenario(Method::Fork, &[2000, 1, 1, 1, 2000], &[&[1, 2, 3], &[1]]);
    fork().gives("pass fail:t2 pass fail:t1 pass pass fail:t1 pass pass fail:t2", "to 0; m0[1,2,3] fail:t2; control[1,2]; m1[1] fail:t1; to 0; to 1; m0 fail:t1; m1[1]; m1; m1 survived; to 2 fail:t2; to 2; m0[2]; to 1; m0; m0 survived");
    fork().gives("pass fail:t0 pass", "to 0; m0[1,2,3] fail:t0; m1[1]; to 1; m0; m0 survived; m1; m1 survived");
    scenario(Method::Fork, &[2000, 5, 20, 80, 2000], &[&[1, 2, 3]])
        .gives("", "to 0; m0[1]; m0[2]; m0[3]; to 1; m0; m0 survived");
}

#[test]
fn a_kill_that_a_fork_finds_in_order_is_verified_from_its_checkpoint() {
    let fork = || slow(Method::Fork, &[&[1, 3]]);
    fork().gives(
        "pass pass pass fail:t3 pass pass fail:t3",
        "to 0; m0[1]; to 1; m0 fail:t3; to 0; to 3; m0[3] fail:t3; control[3]; to 4; m0 killed by t3",
    );
    fork().gives(
        "pass pass pass fail:t4 pass pass fail:t4",
        "to 0; m0[1]; to 1; m0 fail:t4; to 0; to 1; m0 fail:t4; control[1,2,3,4]; control; m0 killed by t4",
    );
    fork().gives(
        "pass pass pass fail pass pass fail",
        "to 0; m0[1]; to 1; m0 fail; to 0; to 1; m0 fail; control ×2; m0 killed",
    );
    fork().gives(
        "pass pass pass fail:t1 pass pass fail:t1 fail:t1",
        "to 0; m0[1]; to 1; m0 fail:t1; to 0; to 1; m0[1] fail:t1; control[1] fail:t1; to 0; m0[1]; m0; m0 survived",
    );
    fork().gives(
        "pass pass pass fail:t0 pass pass fail:t0",
        "to 0; m0[1]; to 1; m0 fail:t0; to 0; to 1; m0 fail:t0; control ×2; m0 killed by t0",
    );
}

#[test]
fn a_checkpoint_that_cannot_be_forked_is_avoided() {
    slow(Method::Fork, &[&[2]]).gives(
        "pass pass declined pass fail:t2 pass fail:t2",
        "to 0; m0[2]; to 2 declined; to 0; m0 fail:t2; to 0; m0 fail:t2; control[0,1,2]; to 3; m0 killed by t2",
    );
    slow(Method::Fork, &[&[2]]).gives("declined", "to 0 declined; m0 left (declined)");
}

#[test]
fn a_lost_trunk_takes_its_verdicts_along_and_too_many_end_the_stage() {
    slow(Method::Fork, &[&[2]]).gives("pass fail:t2 pass pass pass fail pass lost", "to 0; m0[2] fail:t2; control[2]; to 0; to 2; m0[2] fail; control[2]; to 3 lost; m0 withdrawn; to 0; m0[2]; to 2; m0; m0 survived");
    slow(Method::Fork, &[&[2]]).gives("lost lost lost lost lost", "to 0 lost ×5; m0 left (lost)");
    slow(Method::Fork, &[&[2]]).gives("pass fail:t2 pass pass pass fail pass fail:t2", "to 0; m0[2] fail:t2; control[2]; to 0; to 2; m0[2] fail; control[2]; to 3 fail:t2; m0 withdrawn; to 0; m0[2]; to 2; m0; m0 survived");
    slow(Method::Fork, &[&[2][..]; 199]).has_shape(&"lost ".repeat(9), "to 0 lost ×6");
    slow(Method::Fork, &[&[2][..]; 200]).has_shape(&"lost ".repeat(9), "to 0 lost ×7");
}

#[test]
fn a_fork_is_not_killed_by_a_flaky_test() {
    let fork = slow(Method::Fork, &[&[0]]).with(|it| it.prepare = |engine| engine.mark_flaky("t0".into()));
    fork.gives(
        "pass pass fail:t0",
        "to 0; m0[0]; m0 fail:t0; m0 left (a flaky test fails with it, so each run must start afresh); t0 is flaky",
    );
}

#[test]
fn a_second_trunk_is_moved_only_for_enough_work() {
    let two = |costs: &[u32], mutants| {
        scenario(Method::Fork, costs, &vec![&[1][..]; mutants]).with(|it| it.settings.workers = 2)
    };
    two(&[2000, 1], 3)
        .with(|it| it.settings.wants_all_killers = true)
        .gives("", "to 0; w1: to 0; to 1; m0; m0 survived; m1; m1 survived; m2; m2 survived");
    two(&[2000, 2000], 3)
        .with(|it| it.settings.wants_all_killers = true)
        .gives("", "to 0; w1: to 0; to 1; w1: to 1; m0; w1: m1; m0 survived; m1 survived; m2; m2 survived");
}

#[test]
fn a_verdict_is_provisional_first_and_says_how_it_was_reached_and_by_which_tests() {
    let mutants = [Mutant::default()];
    let scenario = scenario(Method::Switch, &[1, 1], &[&[1]]);
    let mut engine = Engine::new(&mutants, scenario.settings);
    scenario.begin(&mut engine, Method::Switch, Duration::ZERO);
    for is_first in [true, false] {
        assert!(
            matches!(engine.next(WorkerId(0), Duration::ZERO), Next::Task(Task::Run(run)) if run.is_first == is_first)
        );
        engine.finish(WorkerId(0), outcome("fail"), Duration::ZERO).unwrap();
    }
    let [Update::Provisional(_, Report { verdict, .. })] = &engine.take_updates()[..] else { panic!("no verdict") };
    assert_eq!((verdict.judged_by, &verdict.reached_by[..]), (Some(Method::Switch), &["t1".into()][..]));
}

#[test]
fn every_test_of_a_failure_is_blamed_and_the_steadiest_decides() {
    let known = |method| slow(method, &[&[0]]).with(|it| it.prepare = |engine| engine.mark_flaky("t1".into()));
    plain(2).gives(
        "fail:a,b pass fail:b fail:b fail:b pass",
        "m0 fail:a,b; m0; m0 survived; m1 fail:b ×3; m1; m1 survived",
    );
    plain(3).gives("fail:x fail:x fail:y fail:y pass fail:a,b fail:c pass", "m0 fail:x ×2; m1 fail:y ×2; m2; m2 survived; control fail:a,b; m0 withdrawn; m1 withdrawn; control fail:c; control; m1; m1 survived; m0; m0 survived; a is flaky; b is flaky; c is flaky");
    plain(2).gives(
        "fail:a fail:a fail:b fail:b fail:a,b fail:a,b fail:a,b fail:a,b fail:a,b",
        "m0 fail:a ×2; m1 fail:b ×2; control fail:a,b; m0 withdrawn; m1 withdrawn; control fail:a,b ×4; broken",
    );
    known(Method::Plain).gives(
        "fail:t0,t1 fail:t0,t1 fail:t1,t2 fail:t1,t2 fail:t1,t2 fail:t1,t2 fail:t1,t2",
        "m0 fail:t0,t1 ×2; control fail:t1,t2; m0 withdrawn; control fail:t1,t2 ×4; broken; t1 is flaky",
    );
    known(Method::Plain).gives(
        "fail:t1 fail:a fail:b fail:c fail:d fail:e pass",
        "m0 fail:t1; m0 fail:a; m0 fail:b; m0 fail:c; m0 fail:d; m0 fail:e; m0; m0 survived; t1 is flaky",
    );
    known(Method::Fork).gives(
        "pass pass fail:t0,t1 pass fail:t0",
        "to 0; m0[0]; m0 fail:t0,t1; to 0; m0[0] fail:t0; control[0]; to 1; m0 killed by t0; t1 is flaky",
    );
    plain(2).gives(
        "fail:a,b fail:a,b fail:b pass",
        "m0 fail:a,b ×2; m1 fail:b; m1; m1 survived; control; m0 killed by a,b",
    );
    slow(Method::Switch, &[&[0]]).gives("fail:t3,t0 fail:t3,t0", "m0 fail:t3,t0 ×2; control[0]; m0 killed by t3,t0");
}

#[test]
fn all_weak_kills_are_judged_again_in_this_stage_or_the_next() {
    let script = "fail:t0 fail:t0 fail:t0 fail:t0 overworked fail:t0 pass";
    plain(4).gives(script, "m0 fail:t0 ×2; m1 fail:t0 ×2; m2 overworked; m3 fail:t0; m3; m3 survived; control; m0 killed by t0; m1 killed by t0; m2 timeout; m0 withdrawn; m1 withdrawn; m0; m0 survived; m1; m1 survived");
    let fork = slow(Method::Fork, &[&[0], &[0]])
        .with(|it| (it.settings.wants_all_killers, it.then) = (true, Some(Method::Plain)));
    fork.gives("pass fail:t0 fail:t0 pass fail:t0", "to 0; m0 fail:t0; m1 fail:t0; to 0; m0 fail:t0; control[0]; m1; m1 survived; to 1; m0 killed by t0; m0 withdrawn; m0; m0 survived (the test that killed it proved to be flaky)");
}

#[test]
fn a_stage_that_is_given_up_leaves_only_its_open_mutants_to_the_next() {
    let two_stages = |method| slow(method, &[&[0], &[0], &[0], &[0]]).with(|it| it.then = Some(Method::ForkServer));
    two_stages(Method::Switch).gives("pass declined fail fail fail fail declined", "m0; m0 survived; m1 declined; m2 fail ×2; m3 fail ×2; control declined; m2 withdrawn; m3 withdrawn; m1; m1 survived (declined); m2; m2 survived (declined); m3; m3 survived (declined)");
    two_stages(Method::Fork).gives(
        "lost lost lost lost lost lost pass",
        "to 0 lost ×5; m0 lost; m1; m1 survived (lost); m2; m2 survived (lost); m3; m3 survived (lost); m0 left (lost)",
    );
    two_stages(Method::Switch).with(|it| it.settings.workers = 2).gives("fail fail fail fail pass pass declined pass", "m0 fail; w1: m1 fail; m0 fail; w1: m1 fail; m2; w1: m3; m2 survived; m3 survived; control declined; w1: control; m0 withdrawn; m1 withdrawn; m0; w1: m1; m0 survived (declined); m1 survived (declined)");
    two_stages(Method::Fork).with(|it| it.settings.workers = 2).gives("pass declined", "to 0; w1: to 0 declined; m0; w1: m1; m0 survived (declined); m1 survived (declined); m2; w1: m3; m2 survived (declined); m3 survived (declined)");
}

#[test]
fn what_awaited_a_failed_control_run_is_judged_again_before_the_rest() {
    let outside =
        plain(6).with(|it| (it.settings.has_outside_access, it.settings.budget) = (true, Some(Duration::MAX)));
    outside.gives("pass pass fail fail fail", "m0; m1; m2 fail; m3 fail; control fail; m0 withdrawn; m1 withdrawn; control; m3; m2; m1; m0; control; m3 survived; m2 survived; m1 survived; m0 survived; m4; m5; control; m4 survived; m5 survived; the test command is flaky");
}

#[test]
fn a_control_run_that_fails_at_a_late_checkpoint_blames_the_checkpoint() {
    let fork = || slow(Method::Fork, &[&[2]]).with(|it| it.settings.wants_all_killers = true);
    fork().gives("pass pass overworked fail:t3,t4 pass fail:t4 pass fail:t4 pass fail:t4 pass pass", "to 0; to 2; m0 overworked; control fail:t3,t4; m0 withdrawn; to 0; m0 fail:t4; to 0; m0 fail:t4; to 0; m0 fail:t4; to 0; m0; m0 survived");
    fork().gives(
        "pass pass overworked fail lost lost lost lost",
        "to 0; to 2; m0 overworked; control fail; m0 withdrawn; to 0 lost ×4; m0 left (lost)",
    );
    slow(Method::Fork, &[&[0]]).gives(
        "pass pass overworked fail:t3 pass",
        "to 0; m0[0]; m0 overworked; control fail:t3; m0 withdrawn; control; m0[0]; m0; m0 survived; t3 is flaky",
    );
    slow(Method::Fork, &[&[2]]).gives("pass pass pass lost pass", "to 0; m0[2]; to 2; m0 lost; m0 left (lost)");
    slow(Method::Fork, &[&[1], &[2], &[2]]).gives("pass pass pass pass pass overworked declined", "to 0; m0[1]; m1[2]; m2[2]; to 1; m0 overworked; to 2 declined; finish; m0 timeout; to 0; m1; m1 survived; m2; m2 survived");
    slow(Method::Fork, &[&[1], &[2]]).with(|it| it.settings.wants_all_killers = true).gives(
        "pass pass overworked declined pass",
        "to 0; to 1; m0 overworked; to 2 declined; finish; m0 timeout; to 0; m1; m1 survived",
    );
}

#[test]
fn a_trunk_confirms_a_kill_only_by_passing_its_killer() {
    let fork = slow(Method::Fork, &[&[1], &[2]]).with(|it| it.settings.wants_all_killers = true);
    fork.gives(
        "pass pass fail:t2 pass pass pass pass fail:t2 pass",
        "to 0; to 1; m0 fail:t2; to 2; m1; m1 survived; to 0; to 1; m0 fail:t2; control[1,2]; to 3; m0 killed by t2",
    );
    let fork = slow(Method::Fork, &[&[1], &[2], &[3]]);
    fork.gives("pass fail:t1 pass fail:t2 pass fail:t3 pass pass pass fail pass pass fail pass pass fail", "to 0; m0[1] fail:t1; control[1]; m1[2] fail:t2; control[2]; m2[3] fail:t3; control[3]; to 0; to 1; m0[1] fail; control[1]; to 2; m0 killed by t1; m1[2] fail; control[2]; to 3; m1 killed by t2; m2[3] fail; control[3]; to 4; m2 killed by t3");
    slow(Method::Switch, &[&[0], &[0]]).with(|it| it.passes_alone = true).gives(
        "fail:t2 fail:t2 fail:t0 fail:t0",
        "m0 fail:t2; m0[2] fail:t2; m1 fail:t0 ×2; control[0,1,2]; m0 killed by t2; m1 killed by t0",
    );
}

#[test]
fn a_killer_is_tried_first_for_the_next_mutant() {
    let fork = scenario(Method::Fork, &[9000, 20, 100, 9000], &[&[1, 2], &[1, 2]]);
    fork.gives(
        "pass pass fail:t2 pass",
        "to 0; m0[1]; m0[2] fail:t2; control[2]; m1[2]; m1[1]; to 0; to 1; m1; m1 survived; m0; m0 survived",
    );
}

#[test]
fn an_earlier_failure_in_order_takes_the_place_of_the_searchs() {
    let fork = || scenario(Method::Fork, &[9000, 2, 1, 1, 9000], &[&[1, 3]]);
    fork().gives("pass fail:t3 pass pass pass fail:t1 pass fail:t3", "to 0; m0[1,3] fail:t3; control[1,3]; to 0; to 1; m0 fail:t1; to 3; m0[3] fail:t3; control[3]; to 4; m0 killed by t3");
    fork().gives("pass fail:t1 pass pass pass pass fail:t3 pass pass fail:t3", "to 0; m0[1,3] fail:t1; control[1]; to 0; to 1; m0[1]; m0 fail:t3; to 0; to 1; m0 fail:t3; control[1,2,3]; to 4; m0 killed by t3");
    scenario(Method::Fork, &[9000, 2, 1, 1], &[&[1, 2]]).gives("pass fail:t2 pass pass pass fail:t3 pass pass fail:t2", "to 0; m0[1,2] fail:t2; control[1,2]; to 0; to 1; m0 fail:t3; to 0; to 1; m0 fail:t2; to 0; to 1; m0; m0 survived");
}

#[test]
fn a_search_is_made_only_where_it_may_save_time() {
    let searches = |costs: &[u32], covering: &[usize], mutants| {
        let lines = scenario(Method::Fork, costs, &vec![covering; mutants]).play("");
        Vec::from_iter(lines.iter().filter_map(|line| line.strip_prefix("m0[")?.strip_suffix(']'))).join(" ")
    };
    // A pass of these tests costs as much as a quarter of one start for each of 40 mutants, beyond the first 25.
    assert_eq!([searches(&[1, 99], &[0], 64), searches(&[1, 99], &[0], 65)], ["0", ""]);
    // Where passes are costly, a search may take a quarter of one, or three starts.
    assert_eq!([searches(&[20, 1], &[0], 1), searches(&[21, 1], &[0], 1)], ["0", ""]);
    assert_eq!([searches(&[40, 160], &[0], 1), searches(&[40, 159], &[0], 1)], ["0", ""]);
    // Otherwise it may take a quarter of the rest of the suite, and half of the stretch that has the covering tests.
    assert_eq!([searches(&[20, 1, 23], &[0, 1, 2], 70), searches(&[20, 1, 22], &[0, 1, 2], 70)], ["1", ""]);
    assert_eq!([searches(&[21, 1, 60], &[0, 1], 70), searches(&[20, 1, 60], &[0, 1], 70)], ["1", ""]);
    // A run in order begins with the first covering test, so searching that alone would save nothing.
    assert_eq!([searches(&[1, 60, 35], &[0, 1], 70), searches(&[1, 10, 113], &[0, 1, 2], 99)], ["", "0 1"]);
}

#[test]
fn control_runs_come_before_too_many_verdicts_or_too_much_time_are_at_stake() {
    let killed = |method, cost, mutants, time| {
        scenario(method, &[cost], &vec![&[0][..]; mutants])
            .with(|it| (it.otherwise, it.task_time) = ("overworked", time))
    };
    let outside = |it: &mut Scenario| it.settings.has_outside_access = true;
    let budget = |it: &mut Scenario| it.settings.budget = Some(Duration::MAX);
    killed(Method::Plain, 2000, 101, 300).with(budget).has_shape("", "m ×50; control; m ×41; control; m ×10; control");
    killed(Method::Switch, 9000, 300, 300).has_shape("", "m ×256; control; m ×41; control; m ×3; control");
    killed(Method::Switch, 1, 30, 100).has_shape("", "m ×4; control; m ×8; control; m ×16; control; m ×2; control");
    killed(Method::Switch, 1, 30, 100)
        .with(outside)
        .has_shape("", "m ×4; control; m ×4; control; m ×8; control; m ×8; control; m ×6; control");
    killed(Method::Switch, 2000, 9, 2000)
        .with(outside)
        .with(budget)
        .has_shape("", "m ×4; control; m ×4; control; m; control");
    killed(Method::Fork, 1, 300, 0)
        .with(|it| it.settings.wants_all_killers = true)
        .has_shape("", "to 0; m ×256; control; m ×44; control");
    killed(Method::Fork, 1, 20, 100)
        .with(|it| it.settings.wants_all_killers = true)
        .has_shape("", "to 0; m ×11; control; m ×9; control");
}

#[test]
fn mutants_enter_in_batches_that_pay_for_a_trunk() {
    let fork = |mutants| scenario(Method::Fork, &[1, 1], &vec![&[1][..]; mutants]).with(|it| it.task_time = 700);
    fork(80).has_shape("", "to 0; to 1; m ×34; to 0; to 1; m ×46");
    fork(60).has_shape("", "to 0; to 1; m ×60");
    let timed = |seconds| move |it: &mut Scenario| it.settings.budget = Some(Duration::from_secs(seconds));
    fork(60).with(timed(900)).has_shape("", "to 0; to 1; m ×34; to 0; to 1; m ×26");
    fork(60).with(timed(2)).has_shape("", "to 0; to 1; m ×12");
}

#[test]
fn a_trunk_that_stands_before_the_killer_confirms_nothing_and_repeats_no_failure_of_its_own_forks() {
    let fork = |covering| slow(Method::Fork, covering).with(|it| it.settings.wants_all_killers = true);
    fork(&[&[1], &[2]]).gives("pass pass fail:t2 pass fail:t2 pass pass fail:t2", "to 0; to 1; m0 fail:t2; to 2; m1 fail:t2; to 0; to 1; m0 fail:t2; control[1,2]; to 2; m1; m1 survived; to 3; m0 killed by t2; m0 withdrawn; m0 left (the test that killed it proved to be flaky)");
    fork(&[&[1], &[1]]).gives(
        "pass pass fail:t2 overworked",
        "to 0; to 1; m0 fail:t2; m1 overworked; control; m1 timeout; to 0; to 1; m0; m0 survived",
    );
    fork(&[&[1], &[1], &[1]]).gives("pass pass overworked lost", "to 0; to 1; m0 overworked; m1 lost; m0 withdrawn; to 1; m2; m2 survived; to 0; to 1; m0; m0 survived; m1 left (lost)");
    fork(&[&[0]]).gives(
        "pass overworked fail:t1 lost",
        "to 0; m0 overworked; control fail:t1; m0 withdrawn; control lost; to 0; control; m0; m0 survived; t1 is flaky",
    );
}

#[test]
fn a_repeat_whose_checkpoint_cannot_be_forked_is_made_in_order() {
    slow(Method::Fork, &[&[1, 3]]).gives("pass pass pass fail:t3 pass declined pass fail:t4 pass pass fail:t4", "to 0; m0[1]; to 1; m0 fail:t3; to 0; to 3 declined; to 1; m0 fail:t4; to 0; to 1; m0 fail:t4; control[1,2,3,4]; control; m0 killed by t4");
    slow(Method::Fork, &[&[1, 3], &[3]]).gives(
        "pass pass pass pass pass declined",
        "to 0; m0[1]; m1[3]; to 1; m0; m0 survived; to 3 declined; to 0; m1; m1 survived",
    );
    let fork = slow(Method::Fork, &[&[1, 3], &[3]]);
    fork.gives(
        "pass pass pass pass fail:t3 declined pass pass pass pass fail:t4 pass pass fail:t3",
        "to 0; m0[1]; m1[3]; to 1; m0 fail:t3; to 3 declined; to 0; m1; m1 survived; to 1; m0; m0 survived",
    );
}

#[test]
fn failures_before_a_pass_or_a_timeout_count_for_nothing() {
    plain(1).gives("fail:a slow fail:b fail:c fail:d fail:e fail:f", "m0 fail:a; m0 slow; m0 at length fail:b; m0 at length fail:c; m0 at length fail:d; m0 at length fail:e; m0 at length fail:f; control; m0 killed by f");
    slow(Method::Fork, &[&[2], &[2]]).gives("pass fail:t2 pass fail:t2 pass pass pass pass fail:t2", "to 0; m0[2] fail:t2; control[2]; m1[2] fail:t2; to 0; to 2; m0[2]; m0; m0 survived; m1[2] fail:t2; control[2]; to 3; m1 killed by t2");
    slow(Method::Fork, &[&[0]]).with(|it| it.passes_alone = true).gives(
        "pass fail:t0 pass fail:t0",
        "to 0; m0[0] fail:t0; to 0; m0[0] fail:t0; control[0]; to 1; m0 killed by t0",
    );
}

#[test]
fn a_worker_that_ends_its_task_after_the_stage_was_given_up_brings_no_verdict() {
    let two = slow(Method::Switch, &[&[0], &[0], &[0]]).with(|it| it.settings.workers = 2);
    two.gives("overworked fail fail fail", "m0 overworked; w1: m1 fail; m2 fail; w1: m1 fail; m2; w1: control; m2 survived; m1 killed; control; m0 timeout; m1 withdrawn; m1; m1 survived");
    let two =
        slow(Method::Fork, &[&[0], &[1]]).with(|it| (it.settings.workers, it.settings.wants_all_killers) = (2, true));
    two.gives(
        "pass pass fail pass declined",
        "to 0; w1: to 0; m0 fail; w1: to 1; to 0 declined; w1: m1; m0 left (declined); m1 left (declined)",
    );
}

#[test]
fn only_a_control_run_from_the_start_counts_as_a_pass_of_the_suite() {
    let crashing = |covering| {
        scenario(Method::Fork, &[1, 1], covering).with(|it| (it.task_time, it.startup, it.otherwise) = (1, 1, "fail"))
    };
    crashing(&[&[0]]).gives("pass pass", "to 0; m0[0]; m0 fail; to 0; m0 fail; control ×2; m0 killed; control ×59");
    crashing(&[&[1]]).gives(
        "pass pass",
        "to 0; m0[1]; to 1; m0 fail; to 0; to 1; m0 fail; control ×2; m0 killed; to 0; control ×60",
    );
}

#[test]
fn a_weak_kill_of_an_earlier_stage_is_left_to_the_plain_loop() {
    let two_stages = slow(Method::Switch, &[&[0], &[0], &[0]]).with(|it| it.then = Some(Method::ForkServer));
    two_stages.gives("fail:t0 fail:t0 fail:t0 fail:t0 declined pass fail:t0 pass", "m0 fail:t0 ×2; m1 fail:t0 ×2; m2 declined; control[0]; m0 killed by t0; m1 killed by t0; m2 fail:t0; m2; m2 survived (declined); m0 withdrawn; m1 withdrawn; m0 left (the test that killed it proved to be flaky); m1 left (the test that killed it proved to be flaky)");
}

#[test]
fn after_an_unusable_checkpoint_only_runs_in_order_count() {
    let fork = slow(Method::Fork, &[&[1, 2, 3]]);
    fork.gives("pass pass pass fail:t3 pass declined pass fail:t2 pass pass fail:t2", "to 0; m0[1]; to 1; m0 fail:t3; to 0; to 3 declined; to 1; m0 fail:t2; to 0; to 1; m0 fail:t2; control[1,2]; to 3; m0 killed by t2");
}

#[test]
fn an_independent_failure_is_repeated_in_the_same_trunk() {
    slow(Method::Fork, &[&[1]]).gives(
        "pass own:t1 pass pass fail:t1",
        "to 0; m0[1] own:t1; control[1]; to 1; m0[1] fail:t1; control[1]; to 2; m0 killed by t1",
    );
}

#[test]
fn a_test_that_fails_again_kills_although_its_run_never_ends() {
    plain(1).gives("fail:t1 slow:t1", "m0 fail:t1; m0 slow:t1; control; m0 killed by t1");
    plain(1)
        .gives("fail:t1 slow:t2 slow:t2", "m0 fail:t1; m0 slow:t2; m0 at length slow:t2; control; m0 timeout by t2");
}

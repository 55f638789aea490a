//! Test prioritisation: which tests are likeliest to kill a mutant, for what they cost. It never decides a verdict.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;

use super::task::{Assignment, Stage, TestId};
use crate::mutant::Mutant;

/// A test that killed the mutant in an earlier run is taken to be this many times likelier than any other.
const KILLED_IT: f64 = 1e6;
/// The same for a word that only this test shares with the mutant's line, such as a value that it expects.
const RARE_WORD: f64 = 200.0;
/// Words in more tests than this tell nothing.
const COMMON: usize = 64;
/// Each round of a search may cost this many times more than the one before.
const GROWTH: u32 = 4;
/// No test is taken to cost less, so that a thousand quick ones add up.
const LEAST_COST: Duration = Duration::from_micros(30);

/// Where a kill happened.
#[derive(PartialEq, Eq, Hash)]
enum Area {
    Line(Arc<str>, usize),
    Function(Arc<str>, Option<Arc<str>>),
    Anywhere,
}

/// The areas around a mutant, each with what a kill there counts for.
fn areas(mutant: &Mutant) -> [(Area, f64); 3] {
    [
        (Area::Line(mutant.file.clone(), mutant.line), 300.0),
        (Area::Function(mutant.file.clone(), mutant.function.clone()), 20.0),
        (Area::Anywhere, 2.0),
    ]
}

fn words(text: &str) -> BTreeSet<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\p{Lu}?\p{Ll}{2,}|\p{Lu}{2,}|\d{2,}").expect("a regex"));
    WORD.find_iter(text).map(|word| word.as_str().to_lowercase()).collect()
}

/// The costs of a stage's tests, and what is known of which of them kill where.
pub struct Priorities {
    startup: Duration,
    /// For each checkpoint, and for the end, the time that the suite takes to get there.
    elapsed: Vec<Duration>,
    by_name: HashMap<Arc<str>, Vec<TestId>>,
    by_word: HashMap<String, Vec<TestId>>,
    /// How often each test has killed in each area.
    kills: HashMap<Area, HashMap<TestId, f64>>,
}

impl Priorities {
    pub fn new(stage: &Stage) -> Self {
        let mut elapsed = vec![Duration::ZERO];
        let mut by_name: HashMap<Arc<str>, Vec<TestId>> = HashMap::new();
        let mut by_word: HashMap<String, Vec<TestId>> = HashMap::new();
        for (index, test) in stage.tests.iter().enumerate() {
            elapsed.push(elapsed[index] + test.cost.max(LEAST_COST));
            by_name.entry(test.name.clone()).or_default().push(TestId(index));
            for word in words(&test.text) {
                by_word.entry(word).or_default().push(TestId(index));
            }
        }
        by_word.retain(|_, tests| tests.len() <= COMMON);
        Self { startup: stage.startup, elapsed, by_name, by_word, kills: HashMap::new() }
    }

    /// The test of this name, unless several share it.
    pub fn test_named(&self, name: &str) -> Option<TestId> {
        match self.by_name.get(name)?[..] {
            [test] => Some(test),
            _ => None,
        }
    }

    /// The time of the tests from `first` to `last`, or to the end of the suite.
    pub fn cost_between(&self, first: TestId, last: Option<TestId>) -> Duration {
        let end = last.map_or(self.elapsed.len() - 1, |last| last.0 + 1);
        self.elapsed[end].saturating_sub(self.elapsed[first.0])
    }

    pub fn cost(&self, test: TestId) -> Duration {
        self.cost_between(test, Some(test))
    }

    pub fn add_kill(&mut self, mutant: &Mutant, killer: TestId) {
        for (area, _) in areas(mutant) {
            *self.kills.entry(area).or_default().entry(killer).or_default() += 1.0;
        }
    }

    /// Splits the likeliest covering tests into rounds of growing cost, which together cost at most `budget`.
    pub fn rounds(&self, mutant: &Mutant, assignment: &Assignment, budget: Duration) -> Vec<Vec<TestId>> {
        let mut rounds: Vec<Vec<TestId>> = Vec::new();
        let (mut spent, mut room, mut allowance) = (Duration::ZERO, Duration::ZERO, self.startup / 2);
        for test in self.ranked(mutant, assignment) {
            let cost = self.cost(test);
            if cost > room {
                spent += self.startup;
                room = allowance.max(cost);
                allowance = room * GROWTH;
                rounds.push(Vec::new());
            }
            spent += cost;
            room -= cost;
            match rounds.last_mut() {
                Some(round) if spent <= budget => round.push(test),
                _ => break,
            }
        }
        rounds.retain(|round| !round.is_empty());
        for round in &mut rounds {
            round.sort_unstable();
        }
        rounds
    }

    fn ranked(&self, mutant: &Mutant, assignment: &Assignment) -> Vec<TestId> {
        let mut weights: HashMap<TestId, f64> = HashMap::new();
        for test in assignment.history.iter().filter_map(|name| self.test_named(name)) {
            weights.insert(test, KILLED_IT);
        }
        let nearby: Vec<_> =
            areas(mutant).iter().filter_map(|(area, weight)| Some((self.kills.get(area)?, *weight))).collect();
        if !self.by_word.is_empty() {
            let text = format!("{} {}", assignment.line, mutant.function.as_deref().unwrap_or_default());
            for sharing in words(&text).iter().filter_map(|word| self.by_word.get(word)) {
                for &test in sharing {
                    *weights.entry(test).or_default() += RARE_WORD / sharing.len() as f64;
                }
            }
        }
        // Beside the start of a process, one quick test costs as much as another.
        let price = |test: TestId| {
            let earned = nearby.iter().filter_map(|(kills, weight)| Some(weight * kills.get(&test)?.sqrt()));
            let weight = 1.0 + weights.get(&test).unwrap_or(&0.0) + earned.sum::<f64>();
            (self.cost(test) + self.startup / 8).as_secs_f64() / weight
        };
        let mut priced: Vec<(f64, TestId)> = assignment.covering.iter().map(|&test| (price(test), test)).collect();
        priced.sort_by(|one, other| one.0.total_cmp(&other.0));
        priced.into_iter().map(|(_, test)| test).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{MutantId, Test};
    use crate::mutant::Method;

    const MILLISECOND: Duration = Duration::from_millis(1);

    /// Each test has its milliseconds and its text. Starting a run takes 8 ms.
    fn priorities(tests: &[(u32, &str)]) -> Priorities {
        let test = |(index, &(cost, text)): (usize, &(u32, &str))| Test {
            name: format!("t{}", index % 100).into(),
            text: text.into(),
            cost: MILLISECOND * cost,
            passes_alone: false,
        };
        let tests = tests.iter().enumerate().map(test).collect();
        Priorities::new(&Stage { method: Method::Fork, tests, startup: MILLISECOND * 8, whole: Duration::ZERO })
    }

    fn covered_by(count: usize) -> Assignment {
        Assignment { covering: (0..count).map(TestId).collect(), ..Assignment::new(MutantId(0)) }
    }

    fn ranked(priorities: &Priorities, assignment: &Assignment) -> Vec<usize> {
        priorities.ranked(&Mutant::stand_in("1", "a.R", "rebate"), assignment).iter().map(|test| test.0).collect()
    }

    #[test]
    fn the_last_killer_comes_first_then_the_killers_of_neighbours_then_the_cheapest() {
        let mut priorities = priorities(&[(9, ""), (8, ""), (10, ""), (10, ""), (10, ""), (5000, "")]);
        assert_eq!(ranked(&priorities, &covered_by(3)), [1, 0, 2]);
        let same_function = Mutant { line: 9, ..Mutant::stand_in("2", "a.R", "rebate") };
        priorities.add_kill(&Mutant::stand_in("3", "b.R", "other"), TestId(2));
        priorities.add_kill(&same_function, TestId(3));
        priorities.add_kill(&Mutant::stand_in("4", "a.R", "rebate"), TestId(4));
        assert_eq!(
            ranked(&priorities, &Assignment { history: vec!["t5".into()], ..covered_by(6) }),
            [5, 4, 3, 2, 1, 0]
        );
    }

    #[test]
    fn a_test_that_kills_more_often_outranks_one_that_is_a_little_cheaper() {
        let mut priorities = priorities(&[(10, ""), (12, ""), (100, "")]);
        for killer in [0, 1, 1, 2, 2, 2, 2] {
            priorities.add_kill(&Mutant::stand_in("2", "a.R", "rebate"), TestId(killer));
        }
        assert_eq!(ranked(&priorities, &covered_by(3)), [1, 0, 2]);
    }

    #[test]
    fn a_rare_word_of_the_line_or_the_function_points_to_a_test() {
        let priorities =
            priorities(&[(10, "other"), (10, "testTotal"), (10, "total"), (10, "expects 100"), (11, "Rebate")]);
        assert_eq!(ranked(&priorities, &Assignment { line: "total >= 100".into(), ..covered_by(5) }), [3, 4, 1, 2, 0]);
        for (sharing, first) in [(COMMON, 1), (COMMON + 1, 0)] {
            let priorities = self::priorities(&[vec![(9, "")], vec![(10, "rebate"); sharing]].concat());
            assert_eq!(ranked(&priorities, &covered_by(2))[0], first);
        }
    }

    #[test]
    fn rounds_grow_fourfold_and_stay_within_the_budget() {
        let priorities = priorities(&[(4, ""), (2, ""), (2, ""), (6, ""), (6, ""), (7, ""), (100, "")]);
        let rounds = |budget: u32| {
            let rounds = priorities.rounds(&Mutant::default(), &covered_by(7), MILLISECOND * budget);
            Vec::from_iter(rounds.iter().map(|round| Vec::from_iter(round.iter().map(|test| test.0))))
        };
        assert_eq!(rounds(159), [vec![1, 2], vec![0, 3, 4], vec![5], vec![6]]);
        assert_eq!(rounds(158), [vec![1, 2], vec![0, 3, 4], vec![5]]);
        assert_eq!(rounds(30), [vec![1, 2], vec![0, 3]]);
        let several = Assignment { history: vec!["t4".into(), "t3".into()], ..covered_by(6) };
        let sorted = [vec![3], vec![0, 1, 2, 4, 5]].map(|round| Vec::from_iter(round.into_iter().map(TestId)));
        assert_eq!(priorities.rounds(&Mutant::default(), &several, Duration::MAX), sorted);
        assert_eq!(rounds(9), [] as [Vec<usize>; 0]);
    }

    #[test]
    fn costs_add_up_and_a_shared_name_is_no_tests() {
        let priorities = priorities(&[(0, ""); 101]);
        assert_eq!(priorities.cost_between(TestId(1), None), Duration::from_millis(3));
        assert_eq!((priorities.test_named("t0"), priorities.test_named("t1")), (None, Some(TestId(1))));
    }
}

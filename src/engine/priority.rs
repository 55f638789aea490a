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

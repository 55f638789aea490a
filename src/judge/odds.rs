//! Which tests are likeliest to kill a mutant, for what they cost. It decides the order, never a verdict.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::reach::Reach;
use crate::mutant::Mutant;

/// How many times likelier than any test one is that has killed this mutant in an earlier run.
const KILLED_IT: f64 = 1e6;
/// The same for a word that only this test shares with the mutant's line, such as a value that it expects.
const RARE_WORD: f64 = 200.0;
/// Words in more tests than this tell nothing.
const COMMON: usize = 64;

/// Where a kill happened.
#[derive(PartialEq, Eq, Hash)]
enum Area {
    Line(Arc<str>, usize),
    Probe(usize),
    Function(Arc<str>, Option<Arc<str>>),
    Anywhere,
}

/// The areas around a mutant, each with what a kill there counts for.
fn areas(mutant: &Mutant, probe: Option<usize>) -> impl Iterator<Item = (Area, f64)> + use<> {
    let around = [
        (Area::Line(mutant.file.clone(), mutant.line), 300.0),
        (Area::Function(mutant.file.clone(), mutant.function.clone()), 20.0),
        (Area::Anywhere, 2.0),
    ];
    around.into_iter().chain(probe.map(|probe| (Area::Probe(probe), 30.0)))
}

fn words(text: &str) -> BTreeSet<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\p{Lu}?\p{Ll}{2,}|\p{Lu}{2,}|\d{2,}").expect("a regex"));
    WORD.find_iter(text).map(|word| word.as_str().to_lowercase()).collect()
}

pub struct Odds<'a> {
    reach: &'a Reach,
    by_name: HashMap<&'a str, usize>,
    by_word: HashMap<String, Vec<usize>>,
    /// How often each test has killed in each area.
    kills: RefCell<HashMap<Area, HashMap<usize, f64>>>,
}

impl<'a> Odds<'a> {
    pub fn new(reach: &'a Reach) -> Self {
        let mut by_word: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, test) in reach.tests.iter().enumerate() {
            for word in words(&format!("{} {}", test.name, test.text)) {
                by_word.entry(word).or_default().push(index);
            }
        }
        by_word.retain(|_, tests| tests.len() <= COMMON);
        let by_name = reach.tests.iter().enumerate().map(|(index, test)| (&*test.name, index)).collect();
        Self { reach, by_name, by_word, kills: RefCell::default() }
    }

    pub fn test_named(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn note_kill(&self, mutant: &Mutant, probe: Option<usize>, killer: usize) {
        let mut kills = self.kills.borrow_mut();
        areas(mutant, probe).for_each(|(area, _)| *kills.entry(area).or_default().entry(killer).or_default() += 1.0);
    }

    /// `line` is the text of the mutant's line, and `history` names the tests that have killed it before.
    pub fn rank(&self, tests: &mut [usize], mutant: &Mutant, probe: Option<usize>, line: &str, history: &[Arc<str>]) {
        let mut odds = vec![1.0; self.reach.tests.len()];
        history.iter().filter_map(|name| self.test_named(name)).for_each(|test| odds[test] += KILLED_IT);
        let kills = self.kills.borrow();
        for (area, weight) in areas(mutant, probe) {
            kills.get(&area).into_iter().flatten().for_each(|(&test, count)| odds[test] += weight * count.sqrt());
        }
        let text = format!("{line} {}", mutant.function.as_deref().unwrap_or_default());
        for sharing in words(&text).iter().filter_map(|word| self.by_word.get(word)) {
            sharing.iter().for_each(|&test| odds[test] += RARE_WORD / sharing.len() as f64);
        }
        // Beside the start of a process, one quick test costs as much as another.
        let price = |test: usize| (self.reach.tests[test].cost + self.reach.startup / 8).as_secs_f64() / odds[test];
        tests.sort_by(|&one, &other| price(one).total_cmp(&price(other)));
    }
}

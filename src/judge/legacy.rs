//! State that tests leave behind, and the earlier tests that a selection must bring along for it.
//!
//! A test that runs without them may fail where the suite would pass, or pass where it would fail.

use std::collections::HashMap;
use std::time::Duration;

use super::reach::Test;

/// A place that a test left different from how it found it: a variable, a setting or a file.
#[derive(Clone, Debug)]
pub struct Change {
    pub place: String,
    /// It held nothing before.
    pub fills: bool,
    /// The change ends with the test's program.
    pub is_in_memory: bool,
}

/// In a suite of at least so many tests, what nine in ten of them change is the framework's own.
const MANY_TESTS: usize = 8;

/// Tests whose changes are still in place when later tests run, each with the last of those.
#[derive(Default)]
pub struct Legacies(Vec<(usize, usize)>);

impl Legacies {
    /// A place that is only ever filled is most often a cache, which any test can fill for itself. Tests
    /// that change only such places, or the framework's, come along as far as `budget` allows.
    pub fn new(tests: &[Test], budget: Duration) -> Self {
        let mut places: HashMap<_, (bool, Vec<usize>)> = HashMap::new();
        let mut programs: HashMap<usize, (usize, usize)> = HashMap::new();
        for (index, test) in tests.iter().enumerate() {
            programs.entry(test.program).or_insert((index, index)).1 = index;
            for change in &test.changes {
                let place = (change.is_in_memory.then_some(test.program), change.place.as_str());
                let (only_filled, writers) = places.entry(place).or_insert((true, Vec::new()));
                *only_filled &= change.fills;
                writers.push(index);
            }
        }
        let (mut lasts_until, mut is_needed) = (vec![0; tests.len()], vec![false; tests.len()]);
        for ((program, _), (only_filled, writers)) in places {
            let (first, last) = program.map_or((0, tests.len() - 1), |program| programs[&program]);
            let count = last + 1 - first;
            let is_routine = only_filled || count >= MANY_TESTS && writers.len() * 10 >= count * 9;
            for (&writer, &next) in writers.iter().zip(writers[1..].iter().chain([&last])) {
                lasts_until[writer] = lasts_until[writer].max(next);
                is_needed[writer] |= !is_routine;
            }
        }
        let mut writers: Vec<usize> = (0..tests.len()).filter(|&index| lasts_until[index] > index).collect();
        writers.sort_by_key(|&index| tests[index].cost);
        let mut spent = Duration::ZERO;
        writers.retain(|&index| {
            spent += if is_needed[index] { Duration::ZERO } else { tests[index].cost };
            is_needed[index] || spent <= budget
        });
        Self(writers.into_iter().map(|index| (index, lasts_until[index])).collect())
    }

    /// These tests and the last to change each place before one of them, in the suite's order.
    pub fn complete(&self, tests: &[usize]) -> Vec<usize> {
        let mut tests = tests.to_vec();
        tests.sort_unstable();
        let is_inherited = |&&(writer, until): &&(usize, usize)| {
            tests.get(tests.partition_point(|&test| test <= writer)).is_some_and(|&heir| heir <= until)
        };
        let writers: Vec<usize> = self.0.iter().filter(is_inherited).map(|&(writer, _)| writer).collect();
        tests.extend(writers);
        tests.sort_unstable();
        tests.dedup();
        tests
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each test is its cost in milliseconds and the places that it changes; capitals were empty.
    fn legacies(tests: &[(u64, &str)]) -> Legacies {
        let change = |place: char| Change {
            place: place.to_lowercase().to_string(),
            fills: place.is_uppercase(),
            is_in_memory: true,
        };
        let test = |&(cost, places): &(u64, &str)| Test {
            cost: Duration::from_millis(cost),
            changes: places.chars().map(change).collect(),
            ..Test::named("".into())
        };
        Legacies::new(&tests.iter().map(test).collect::<Vec<_>>(), Duration::from_millis(10))
    }

    #[test]
    fn the_last_test_to_change_a_place_comes_along_however_slow() {
        let legacies = legacies(&[(900, "a"), (1, ""), (900, "a"), (1, "b"), (1, "")]);
        assert_eq!(legacies.complete(&[0]), [0]);
        assert_eq!(legacies.complete(&[1]), [0, 1]);
        assert_eq!(legacies.complete(&[2]), [0, 2]);
        assert_eq!(legacies.complete(&[4]), [2, 3, 4]);
    }

    #[test]
    fn a_test_that_fills_a_cache_comes_along_only_if_it_is_quick() {
        assert_eq!(legacies(&[(900, "A"), (1, "B"), (1, "")]).complete(&[2]), [1, 2]);
        assert_eq!(legacies(&[(900, "A"), (1, ""), (1, "a")]).complete(&[1]), [0, 1]);
    }

    #[test]
    fn what_all_tests_change_brings_no_slow_test_along() {
        assert_eq!(legacies(&[(900, "a"); 8]).complete(&[5]), [5]);
    }
}

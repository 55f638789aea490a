//! Where the next test should go, and which tests check nothing.

use std::collections::BTreeMap;

use super::Report;
use crate::mutant::{Judged, Mutant, Status};
use crate::source::counted;

/// The rule that replaces the whole body of a function.
const BODY_RULE: &str = "body";
const SUGGESTIONS: usize = 3;

/// A place where one test could kill several mutants.
pub struct Suggestion<'a> {
    pub first: &'a Mutant,
    pub count: usize,
    pub advice: String,
}

impl Suggestion<'_> {
    pub fn place(&self) -> String {
        let function = self.first.function.as_ref().map_or(String::new(), |name| format!(" in {name}"));
        format!("{}:{}{function}", self.first.file, self.first.line)
    }

    pub fn sentence(&self) -> String {
        format!("{} ({} undetected): {}", self.place(), self.count, self.advice)
    }
}

impl<'a> Report<'a> {
    /// Unreached code is one place for each function; survivors are one for each line.
    pub fn suggestions(&self) -> Vec<Suggestion<'a>> {
        let mut places: BTreeMap<_, Vec<&Judged>> = BTreeMap::new();
        for judged in self.new_survivors() {
            let Mutant { file, function, line, .. } = &judged.mutant;
            places
                .entry((file, function, (judged.status() == Status::Survived).then_some(line)))
                .or_default()
                .push(judged);
        }
        let suggestion = |group: Vec<&'a Judged>| {
            let sharers = |judged: &&&Judged| {
                group.iter().take(50).filter(|other| other.mutant.hint == judged.mutant.hint).count()
            };
            let advice = match group[0].status() {
                Status::Survived => group
                    .iter()
                    .take(50)
                    .rev()
                    .max_by_key(sharers)
                    .map(|judged| judged.mutant.hint.clone())
                    .unwrap_or_default(),
                _ => "No test runs this code.".to_owned(),
            };
            Suggestion { first: &group[0].mutant, count: group.len(), advice }
        };
        let mut suggestions: Vec<Suggestion> =
            places.into_values().filter(|group| group.len() > 1).map(suggestion).collect();
        suggestions.sort_by_key(|suggestion| std::cmp::Reverse(suggestion.count));
        suggestions.truncate(SUGGESTIONS);
        suggestions
    }

    /// Functions that tests run, and whose body can be replaced in every way tried with no test failing.
    pub fn unchecked_functions(&self) -> Vec<&'a Mutant> {
        let mut bodies: BTreeMap<_, Vec<&Judged>> = BTreeMap::new();
        for judged in self
            .results
            .mutants
            .iter()
            .filter(|judged| &*judged.mutant.rule == BODY_RULE && judged.status() != Status::Unviable)
        {
            bodies.entry((&judged.mutant.file, judged.mutant.start_byte)).or_default().push(judged);
        }
        bodies
            .into_values()
            .filter(|all| all.iter().all(|judged| judged.status() == Status::Survived))
            .map(|all| &all[0].mutant)
            .collect()
    }

    pub fn unchecked_names(&self) -> Vec<String> {
        let name = |mutant: &Mutant| {
            format!("{}:{} {}", mutant.file, mutant.line, mutant.function.as_deref().unwrap_or_default())
        };
        self.unchecked_functions().into_iter().map(name).collect()
    }

    /// With `--matrix`: the tests that run mutated code and kill nothing.
    pub fn idle_tests(&self) -> Vec<String> {
        let idle = self.results.run.tests.iter().filter(|(_, test)| test.reached > 0 && test.killed == 0);
        idle.map(|(name, test)| format!("{name} (runs {})", counted(test.reached, "mutant"))).collect()
    }
}

//! Functions that no test checks, and tests that check nothing.

use std::collections::BTreeMap;

use super::Report;
use crate::mutant::{Judged, Mutant, Status};
use crate::source::counted;

/// The rule that replaces the whole body of a function.
const BODY_RULE: &str = "body";

impl<'a> Report<'a> {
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

//! What each test of a switched build runs, changes and costs.

use std::collections::HashMap;
use std::time::Duration;

use super::Switched;
use crate::judge::legacy::Change;
use crate::judge::reach::Test;
use crate::judge::{Outcome, RunError, Worker};
use crate::process::Job;
use crate::sandbox::After;

impl Switched<'_> {
    /// Goes back to the whole test command.
    pub fn forget_programs(&mut self) {
        (self.programs, self.tests) = Default::default();
    }

    /// Runs one test in a process of its own, so that it computes for itself whatever is cached.
    pub async fn survey(&mut self, worker: &mut Worker<'_>, test: usize) -> Result<Test, RunError> {
        self.control.start_trace()?;
        let (outcome, cost) = self.run_tests(worker, Some(&[test]), self.baseline.full(1)).await?;
        let (program, listed) = &self.tests[test];
        Ok(Test {
            program: *program,
            cost,
            probes: self.control.hits()?,
            changes: std::mem::take(&mut self.files),
            passes_alone: Some(matches!(outcome, Outcome::Passed)),
            ..Test::named(listed.name.clone())
        })
    }

    /// Whether a test needs a process to itself.
    pub fn is_program(&self, test: usize) -> bool {
        self.programs[self.tests[test].0].lister.is_none()
    }

    /// Runs each program's tests in turn, to see which static variables each changes.
    pub async fn watch(&mut self, worker: &mut Worker<'_>) -> Result<Vec<(usize, Change)>, RunError> {
        self.control.activate(&[])?;
        let positions: HashMap<(usize, &str), usize> =
            self.tests.iter().enumerate().map(|(test, (program, listed))| ((*program, &*listed.key), test)).collect();
        let mut changes = Vec::new();
        for (number, program) in self.programs.iter().enumerate().filter(|(_, program)| program.lister.is_some()) {
            let Some(ending) = self.selector.and_then(|selector| selector.test_ending(&program.job)) else { continue };
            let (marks, timeout) = (Some(ending.to_owned()), Some(self.baseline.limit * 2));
            let job = Job { watches_statics: true, marks, timeout, ..program.job.clone() };
            let finished = worker.test(&job, After::UnmutatedTests).await?.finished;
            let ending = regex::Regex::new(ending).expect("a valid regex");
            let test_of = |line: &String| positions.get(&(number, ending.captures(line)?.get(1)?.as_str())).copied();
            let ended: Vec<Option<usize>> = finished.marks.iter().map(test_of).collect();
            changes.extend(finished.writes.iter().filter_map(|write| {
                let change = Change { place: write.address.to_string(), fills: write.fills, is_in_memory: true };
                Some(((*ended.get(write.mark)?)?, change))
            }));
        }
        Ok(changes)
    }

    /// The time of these tests with no mutant, if they pass.
    pub async fn time(
        &mut self,
        worker: &mut Worker<'_>,
        tests: Option<&[usize]>,
    ) -> Result<Option<Duration>, RunError> {
        // The test command as it is has been traced already.
        if self.programs.is_empty() {
            self.control.activate(&[])?;
            self.replayed.extend(&self.hits);
        } else {
            self.control.start_trace()?;
        }
        let (outcome, time) = self.run_tests(worker, tests, self.baseline.full(2)).await?;
        self.replayed.extend(self.control.hits()?);
        Ok(matches!(outcome, Outcome::Passed).then_some(time))
    }
}

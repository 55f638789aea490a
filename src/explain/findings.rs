//! Groups undetected mutants into findings. One finding is one test to write.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::advice;
use super::rank::weight;
use crate::mutant::{Cause, Judged, Mutant, Status};
use crate::store::{FindingPlace, Results};

/// Outside functions, mutants belong together if at most this many lines lie between them.
const NEAR_LINES: usize = 10;
/// The arms of a `match` begin at most this many lines apart.
const ARM_LINES: usize = 4;
/// One test is not asked to check more lines than this.
const MOST_STEPS: usize = 6;

pub struct Finding<'a> {
    /// In the order of their lines. There is at least one.
    pub steps: Vec<Step<'a>>,
    pub cause: Option<Cause>,
    /// The tests to start from.
    pub tests: Vec<Arc<str>>,
    /// Its mutants stand in `mutate.accepted`.
    pub is_accepted: bool,
}

/// What the test has to do about one line.
pub struct Step<'a> {
    pub line: usize,
    pub advice: String,
    pub mutants: Vec<&'a Judged>,
}

impl<'a> Finding<'a> {
    pub fn mutants(&self) -> impl Iterator<Item = &'a Judged> {
        self.steps.iter().flat_map(|step| &step.mutants).copied()
    }

    pub fn first(&self) -> &'a Mutant {
        &self.steps[0].mutants[0].mutant
    }

    pub fn line(&self) -> usize {
        self.steps[0].line
    }

    /// The advice of all its steps.
    pub fn advice(&self) -> String {
        match &self.steps[..] {
            [only] => only.advice.clone(),
            steps => Vec::from_iter(steps.iter().map(|step| format!("Line {}: {}", step.line, step.advice))).join(" "),
        }
    }
}

impl Serialize for Finding<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Written<'a> {
            file: &'a str,
            line: usize,
            function: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            cause: Option<Cause>,
            advice: String,
            tests: &'a [Arc<str>],
            mutants: Vec<&'a str>,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            accepted: bool,
        }
        let written = Written {
            file: &self.first().file,
            line: self.line(),
            function: self.first().function.as_deref(),
            cause: self.cause,
            advice: self.advice(),
            tests: &self.tests,
            mutants: self.mutants().map(|judged| &*judged.mutant.id).collect(),
            accepted: self.is_accepted,
        };
        written.serialize(serializer)
    }
}

/// Best first. Every undetected mutant is in exactly one, and accepted ones are in findings of their own, at the end.
pub fn findings(results: &Results) -> Vec<Finding<'_>> {
    let accepted: HashSet<&str> = results.run.accepted.iter().map(|id| &**id).collect();
    let mut functions: BTreeMap<_, Vec<&Judged>> = BTreeMap::new();
    for judged in &results.mutants {
        functions.entry((&judged.mutant.file, &judged.mutant.function)).or_default().push(judged);
    }
    let mut findings = Vec::new();
    for ((_, function), mutants) in &functions {
        let is_near =
            |one: &&Judged, next: &&Judged| function.is_some() || next.mutant.line <= one.mutant.line + NEAR_LINES;
        for part in mutants.chunk_by(is_near) {
            for is_accepted in [false, true] {
                let steps = steps(part, |judged| accepted.contains(&*judged.mutant.id) == is_accepted);
                findings.extend(group(steps).into_iter().map(|steps| finding(steps, part, is_accepted)));
            }
        }
    }
    findings.sort_by_cached_key(|finding| {
        (finding.is_accepted, Reverse(weight(finding)), &finding.first().file, finding.line())
    });
    findings
}

/// The findings that have gone between two results, and those that are new. One that has only grown or shrunk is neither.
pub fn changed_findings(before: &Results, after: &Results) -> [Vec<FindingPlace>; 2] {
    [(before, after), (after, before)].map(|(results, other)| {
        let undetected = other.mutants.iter().filter(|judged| judged.status().is_undetected());
        let in_other: HashSet<&str> = undetected.map(|judged| &*judged.mutant.id).collect();
        let is_only_here = |finding: &&Finding| !finding.mutants().any(|judged| in_other.contains(&*judged.mutant.id));
        let place = |finding: &Finding| FindingPlace {
            file: finding.first().file.clone(),
            line: finding.line(),
            function: finding.first().function.clone(),
            mutants: finding.mutants().map(|judged| judged.mutant.id.clone()).collect(),
        };
        findings(results).iter().filter(is_only_here).map(place).collect()
    })
}

fn lacks_input(judged: &Judged) -> bool {
    matches!(judged.cause(), Some(Cause::NotRun | Cause::NoDifference))
}

/// The undetected mutants of a function that are wanted, by the line at which a test must do something for them.
fn steps<'a>(mutants: &[&'a Judged], is_wanted: impl Fn(&Judged) -> bool) -> Vec<Step<'a>> {
    let mut lines: BTreeMap<(usize, bool), Vec<&Judged>> = BTreeMap::new();
    // Code that no test runs belongs to the line at which it begins.
    let mut start_of_uncovered = None;
    for &judged in mutants {
        let mut line = judged.observed().map_or(judged.mutant.line, |observed| observed.line);
        if judged.status() == Status::Uncovered && judged.observed().is_none() {
            line = *start_of_uncovered.get_or_insert(line);
        } else if judged.status().is_detected() || judged.status().is_undetected() {
            start_of_uncovered = None;
        }
        if judged.status().is_undetected() && is_wanted(judged) {
            lines.entry((line, lacks_input(judged))).or_default().push(judged);
        }
    }
    // Where the cause is unknown, the input that the same line lacks is the likeliest.
    let with_input: Vec<usize> = lines.keys().filter(|(_, lacks_input)| *lacks_input).map(|(line, _)| *line).collect();
    for line in with_input {
        let others = lines.get_mut(&(line, false)).into_iter();
        let unknown =
            Vec::from_iter(others.flat_map(|others| others.extract_if(.., |judged| judged.cause().is_none())));
        lines.entry((line, true)).or_default().extend(unknown);
    }
    let step = |((line, _), mutants): (_, Vec<&'a Judged>)| Step { line, advice: advice(&mutants), mutants };
    lines.into_iter().filter(|(_, mutants)| !mutants.is_empty()).map(step).collect()
}

/// Each missing input is a test of its own. The missing assertions of a function can all go in one, and so can
/// lines that no test runs and that are as close together as the arms of a `match`.
fn group(steps: Vec<Step>) -> Vec<Vec<Step>> {
    let (inputs, assertions): (Vec<Step>, Vec<Step>) = steps.into_iter().partition(|step| lacks_input(step.mutants[0]));
    let is_unexplained = |step: &Step| step.mutants.iter().all(|judged| judged.observed().is_none());
    let are_arms =
        |one: &Step, next: &Step| is_unexplained(one) && is_unexplained(next) && next.line <= one.line + ARM_LINES;
    let mut groups = runs(inputs, are_arms);
    groups.extend(runs(assertions, |_, _| true));
    groups
}

/// Splits steps wherever one does not belong with the next, or a finding is full.
fn runs<'a>(steps: Vec<Step<'a>>, belong_together: impl Fn(&Step, &Step) -> bool) -> Vec<Vec<Step<'a>>> {
    let mut groups: Vec<Vec<Step>> = Vec::new();
    for step in steps {
        match groups.last_mut() {
            Some(last) if last.len() < MOST_STEPS && belong_together(&last[last.len() - 1], &step) => last.push(step),
            _ => groups.push(vec![step]),
        }
    }
    groups
}

fn finding<'a>(steps: Vec<Step<'a>>, neighbours: &[&Judged], is_accepted: bool) -> Finding<'a> {
    let mutants = || steps.iter().flat_map(|step| &step.mutants);
    let causes = [Cause::NotRun, Cause::NoDifference, Cause::Unchecked];
    let cause = causes.into_iter().find(|&cause| mutants().any(|judged| judged.cause() == Some(cause)));
    let mut tests: Vec<Arc<str>> = Vec::new();
    for step in &steps {
        let named = step.mutants.iter().find_map(|judged| judged.observed()?.test.clone());
        // No test runs an uncovered mutant, but some may run the code before it.
        let before = neighbours.partition_point(|judged| judged.mutant.line <= step.line);
        let mut near = step.mutants.iter().chain(neighbours[..before].iter().rev().take(50));
        if let Some(test) =
            named.or_else(|| near.find_map(|judged| likeliest_test(judged))).filter(|test| !tests.contains(test))
        {
            tests.push(test);
        }
    }
    Finding { steps, cause, tests, is_accepted }
}

/// Of the tests that run a mutant, the first that is named after its function, or else the first.
fn likeliest_test(judged: &Judged) -> Option<Arc<str>> {
    let plain = |name: &str| name.replace(['_', '.', ' '], "").to_lowercase();
    let function = plain(judged.mutant.function.as_deref().unwrap_or_default().rsplit("::").next().unwrap_or_default());
    let tests = &judged.verdict.reached_by;
    tests.iter().find(|test| plain(test).contains(&function)).or(tests.first()).cloned()
}

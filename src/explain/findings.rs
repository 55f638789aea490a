//! Groups undetected mutants into findings. One finding is one test to write.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::rank::weight;
use crate::mutant::{Cause, Judged, Mutant, Observed, Status};
use crate::store::Results;

/// Outside functions, mutants belong together if at most so many lines lie between them.
const NEAR_LINES: usize = 10;
/// One test is not asked to check more lines than this.
const MOST_STEPS: usize = 6;
/// The hints of so many mutants are given for one line.
const MOST_HINTS: usize = 2;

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

fn observed(judged: &Judged) -> Option<&Observed> {
    judged.verdict.explanation.observed.as_deref()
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
        let mut line = observed(judged).map_or(judged.mutant.line, |observed| observed.line);
        if judged.status() == Status::Uncovered && observed(judged).is_none() {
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

/// Each missing input is a test of its own. The missing assertions of a function can all go in one.
fn group(steps: Vec<Step>) -> Vec<Vec<Step>> {
    let (mut groups, mut assertions): (Vec<Vec<Step>>, Vec<Vec<Step>>) = Default::default();
    for step in steps {
        match assertions.last_mut() {
            _ if lacks_input(step.mutants[0]) => groups.push(vec![step]),
            Some(last) if last.len() < MOST_STEPS => last.push(step),
            _ => assertions.push(vec![step]),
        }
    }
    groups.append(&mut assertions);
    groups
}

fn finding<'a>(steps: Vec<Step<'a>>, neighbours: &[&Judged], is_accepted: bool) -> Finding<'a> {
    let mutants = || steps.iter().flat_map(|step| &step.mutants);
    let causes = [Cause::NotRun, Cause::NoDifference, Cause::Unchecked];
    let cause = causes.into_iter().find(|&cause| mutants().any(|judged| judged.cause() == Some(cause)));
    let mut tests: Vec<Arc<str>> = Vec::new();
    for step in &steps {
        let named = step.mutants.iter().find_map(|judged| observed(judged)?.test.clone());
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

/// What to do about some undetected mutants of one line.
pub fn advice(mutants: &[&Judged]) -> String {
    let (mut wanted, mut sentences): (Vec<&str>, Vec<String>) = Default::default();
    // The longest sentence is about the whole condition, and the others are about its parts.
    let values =
        mutants.iter().filter_map(|judged| observed(judged)?.values.as_ref()).min_by_key(|text| Reverse(text.len()));
    let mut has_observation = false;
    for judged in mutants {
        let sentence = match observed(judged) {
            Some(Observed { wanted: Some(input), .. }) => {
                if !wanted.contains(&&**input) {
                    wanted.push(input);
                }
                continue;
            }
            Some(Observed { advice: Some(advice), .. }) => advice.clone(),
            _ if judged.status() == Status::Uncovered => uncovered(mutants),
            _ => judged.mutant.hint.clone(),
        };
        // What was observed of one line reads much the same for each of its mutants.
        let is_observed =
            judged.cause() == Some(Cause::Unchecked) && observed(judged).is_some_and(|it| it.advice.is_some());
        if is_observed && std::mem::replace(&mut has_observation, true) {
            continue;
        }
        if !sentences.contains(&sentence) && sentences.len() < MOST_HINTS {
            sentences.push(sentence);
        }
    }
    if !wanted.is_empty() {
        // An operand that alone decides says more than the truth of the whole.
        let is_whole = |input: &str| {
            input.starts_with("the condition")
                || input.starts_with('`') && (input.contains("&&") || input.contains("||"))
        };
        let is_implied = |input: &&str| {
            wanted.iter().filter_map(|other| other.strip_prefix("only ")).any(|part| part == *input || is_whole(input))
        };
        let inputs: Vec<&str> = wanted.iter().copied().filter(|input| !is_implied(input)).collect();
        let first = if values.is_some() { "one" } else { "a test" };
        sentences.truncate(MOST_HINTS - 1);
        sentences.insert(0, format!("Add {first} where {}.", inputs.join(", and one where ")));
    }
    // An observed assertion names its own values.
    values.filter(|_| !has_observation).cloned().into_iter().chain(sentences).collect::<Vec<_>>().join(" ")
}

fn uncovered(mutants: &[&Judged]) -> String {
    let (first, last) = (mutants[0].mutant.line, mutants[mutants.len() - 1].mutant.line);
    let lines = if last > first { format!("lines {first} to {last}") } else { "this line".into() };
    format!("No test runs {lines}. Add one that gets there, and check the outcome.")
}

//! Joins what is known of the mutants of one line into a request for one test.

use std::cmp::Reverse;

use crate::mutant::{Cause, Judged, Observed, Status};

/// A request has at most this many sentences, besides the one with the values.
const MOST_SENTENCES: usize = 2;

/// What to do about some undetected mutants of one line.
pub fn advice(mutants: &[&Judged]) -> String {
    let inputs = missing_inputs(mutants);
    // What was observed of one line reads much the same for each of its mutants, so only the first one's advice is used.
    let is_observed = |judged: &Judged| {
        judged.cause() == Some(Cause::Unchecked) && judged.observed().is_some_and(|observed| observed.advice.is_some())
    };
    let first_observed = mutants.iter().position(|judged| is_observed(judged));
    // The longest sentence is about the whole condition, and the others are about its parts.
    let values = mutants.iter().filter_map(|judged| judged.observed()?.values.clone());
    let values = values.min_by_key(|text| Reverse(text.len())).filter(|_| first_observed.is_none());

    let test = if values.is_some() { "one" } else { "a test" };
    let mut sentences = match &inputs[..] {
        [] => Vec::new(),
        [_] | [_, _] => vec![format!("Add {test} where {}.", inputs.join(", and one where "))],
        _ => vec![format!("Add a case for each of these: {}.", inputs.join("; "))],
    };
    for (index, judged) in mutants.iter().enumerate() {
        let sentence = match judged.observed() {
            Some(Observed { wanted: Some(_), .. }) => continue,
            _ if is_observed(judged) && Some(index) != first_observed => continue,
            Some(Observed { advice: Some(advice), .. }) => advice.clone(),
            _ if judged.status() == Status::Uncovered => uncovered(mutants),
            // An operand that decides by itself also tells `&&` from `||`.
            _ if &*judged.mutant.rule == "logical" && !inputs.is_empty() => continue,
            _ => judged.mutant.hint.clone(),
        };
        if !sentences.contains(&sentence) && sentences.len() < MOST_SENTENCES {
            sentences.push(sentence);
        }
    }
    Vec::from_iter(values.into_iter().chain(sentences)).join(" ")
}

/// The distinct inputs that the mutants lack, without those that another one implies.
fn missing_inputs<'a>(mutants: &[&'a Judged]) -> Vec<&'a str> {
    let mut all: Vec<&str> = Vec::new();
    for input in mutants.iter().filter_map(|judged| judged.observed()?.wanted.as_deref()) {
        if !all.contains(&input) {
            all.push(input);
        }
    }
    // An operand that alone decides says more than the truth of a chain.
    let is_chain = |input: &str| ["the condition", "&&", "||"].iter().any(|part| input.contains(part));
    let deciders =
        Vec::from_iter(all.iter().filter_map(|input| input.strip_prefix("only ")).filter(|part| !is_chain(part)));
    all.retain(|input| deciders.is_empty() || !is_chain(input) && !deciders.contains(input));
    all
}

fn uncovered(mutants: &[&Judged]) -> String {
    let (first, last) = (mutants[0].mutant.line, mutants[mutants.len() - 1].mutant.line);
    let lines = if last > first { format!("lines {first} to {last}") } else { "this line".into() };
    format!("No test runs {lines}. Add one that gets there, and check the outcome.")
}

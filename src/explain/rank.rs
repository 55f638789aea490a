//! Which findings most likely hide a bug.

use std::cmp::Reverse;

use super::Finding;
use crate::mutant::{Cause, Judged};

/// How much a mutant of a rule looks like a bug that people make and regret.
fn plausibility(rule: &str) -> u32 {
    match rule {
        "body" | "drop-throw" | "drop-stage" | "drop-operand" | "logical" | "drop-argument" => 10,
        "boundary" | "direction" | "equality" | "force-true" | "force-false" | "drop-not" | "range" => 8,
        "string" | "character" | "drop-cast" | "missing" | "visibility" => 2,
        "integer" | "float" | "boolean" | "array-item" | "regex" | "concat" | "constant" | "scalar-call" => 3,
        _ => 6,
    }
}

fn mutant_weight(judged: &Judged) -> u32 {
    // A mutant whose cause is unknown, or that changes a value to no effect, is more often equivalent.
    let certainty = match judged.cause() {
        Some(Cause::NoDifference) => 10,
        Some(Cause::NotRun) => 9,
        Some(Cause::Unchecked) | None => 7,
    };
    plausibility(&judged.mutant.rule) * certainty * 60
}

/// The best mutant counts fully, the next a half, the third a third, and so on up to eight.
/// That keeps many weak mutants from outweighing a few good ones.
pub fn weight(finding: &Finding) -> u32 {
    let mut weights: Vec<u32> = finding.mutants().map(mutant_weight).collect();
    weights.sort_by_key(|weight| Reverse(*weight));
    weights.iter().zip(1..=8).map(|(weight, place)| weight / place).sum()
}

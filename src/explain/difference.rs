//! Whether a mutant would have changed any value of the unmutated run. What the samples do not decide is unknown.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;

use super::MutantContext;
use crate::observe::{ObservationPlan, Observations, Question, Sample, Samples, Side, Value};
use crate::source::Span;

/// What the samples show about whether a mutant would have changed a value.
pub enum Difference<'a> {
    /// The condition of this unit never had this truth, so the mutant was not evaluated.
    NotRun(usize, bool),
    /// The mutant would have given the same value each time.
    Never,
    /// The mutant would have changed a value. The unit and the sample that show it are given, unless every evaluation
    /// would.
    Seen(Option<(usize, &'a Sample)>),
    Unknown,
}

pub fn difference<'a>(
    context: &MutantContext,
    observation_plan: &ObservationPlan,
    observations: &'a Observations,
) -> Difference<'a> {
    for &(unit, _, truth) in &observation_plan.guards {
        if matches!(has_had(unit, truth, observations), Difference::Never) {
            return Difference::NotRun(unit, truth);
        }
    }
    let found = answer(context, observation_plan, observations);
    // A mutant that gives the same value may still have dropped an effect.
    if matches!(found, Difference::Never) && may_drop_effect(context, &observation_plan.question) {
        Difference::Unknown
    } else {
        found
    }
}

/// Whether a condition has ever had this truth.
pub fn has_had(unit: usize, truth: bool, observations: &Observations) -> Difference<'_> {
    search(unit, observations, true, |sample| is_true(sample).map(|it| it == truth))
}

/// An assignment or a step in the code that is replaced is an effect, and any other statement of a body may be one.
fn may_drop_effect(context: &MutantContext, question: &Question) -> bool {
    static ASSIGNS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\+\+|--|<-|[^=!<>]=[^=>]").expect("a valid regex"));
    let code = context.mutant.original.trim();
    match question {
        Question::Operator(_) | Question::Operand(..) | Question::Swapped { .. } | Question::Nullable(_) => false,
        Question::Returned(units, _) if &*context.mutant.rule == "body" => {
            let results = units.iter().map(|&unit| context.points.get(unit).span.size());
            ASSIGNS.is_match(code) || results.max().unwrap_or(0) + "return ();".len() < code.len()
        }
        _ => ASSIGNS.is_match(code),
    }
}

fn answer<'a>(
    context: &MutantContext,
    observation_plan: &ObservationPlan,
    observations: &'a Observations,
) -> Difference<'a> {
    let has_had = |unit: usize, truth: bool| has_had(unit, truth, observations);
    match &observation_plan.question {
        Question::Operator(unit) | Question::Operand(unit, ..) => {
            match operation(context, &observation_plan.question, *unit, observations) {
                // A number that is only tested may change while the test's outcome does not.
                Difference::Seen(_) if observation_plan.tested_by.is_some() => Difference::Unknown,
                other => other,
            }
        }
        Question::Forced(unit, truth) => has_had(*unit, !truth),
        // The operands after this one were not evaluated, and might have decided the same.
        Question::Dropped { operand, neutral, is_last } => match has_had(*operand, !neutral) {
            Difference::Seen(_) if !is_last => Difference::Unknown,
            other => other,
        },
        Question::Swapped { left, right, neutral } => match (has_had(*left, !neutral), has_had(*right, !neutral)) {
            (_, seen @ Difference::Seen(_)) => seen,
            (Difference::Never, Difference::Never) => Difference::Never,
            _ => Difference::Unknown,
        },
        Question::Returned(units, value) => returned(context, units, value, observations),
        Question::Nullable(unit) => search(*unit, observations, false, |sample| Some(sample.left == Value::Null)),
        Question::Always => {
            let is_covered = |code: Span| code.contains(context.probe);
            let is_taken =
                |&(unit, branch, truth): &_| is_covered(branch) || matches!(has_had(unit, truth), Difference::Seen(_));
            if observation_plan.unsure.is_none_or(is_covered) && observation_plan.guards.last().is_none_or(is_taken) {
                Difference::Seen(None)
            } else {
                Difference::Unknown
            }
        }
        Question::Unknown => Difference::Unknown,
    }
}

/// Whether a mutant is sure to pass whatever the unmutated code passed. That holds for a comparison of plain numbers
/// that always gives the same result, since nothing else about it differs.
pub fn is_proved_same(
    context: &MutantContext,
    observation_plan: &ObservationPlan,
    observations: &Observations,
) -> bool {
    let (Question::Operator(unit) | Question::Operand(unit, ..)) = observation_plan.question else { return false };
    // Distances are rounded, so the nearest pairs tell for certain only on which side of the old boundary values lie.
    let are_enough =
        |samples: &Samples| !samples.is_partial || matches!(observation_plan.question, Question::Operator(_));
    context.points.get(unit).is_comparison(context.source)
        && observations.of(unit).is_some_and(|samples| are_numbers(samples) && are_enough(samples))
        && matches!(operation(context, &observation_plan.question, unit, observations), Difference::Never)
}

fn is_true(sample: &Sample) -> Option<bool> {
    if let Value::Boolean(truth) = sample.left { Some(truth) } else { None }
}

fn are_numbers(samples: &Samples) -> bool {
    let is_number = |value: &Value| value.number().is_some() || *value == Value::Missing;
    samples.all.iter().all(|sample| is_number(&sample.left) && is_number(&sample.right))
}

/// Looks for a sample that `differs`. With `are_enough`, the samples stand for all the values that were left out.
fn search<'a>(
    unit: usize,
    observations: &'a Observations,
    are_enough: bool,
    differs: impl Fn(&Sample) -> Option<bool>,
) -> Difference<'a> {
    let Some(samples) = observations.of(unit) else { return Difference::Unknown };
    let differing = || samples.all.iter().filter(|sample| differs(sample) == Some(true));
    if let Some(sample) = differing().find(|sample| sample.test.is_some()).or(differing().next()) {
        Difference::Seen(Some((unit, sample)))
    } else if (are_enough || !samples.is_partial) && samples.all.iter().all(|sample| differs(sample).is_some()) {
        Difference::Never
    } else {
        Difference::Unknown
    }
}

fn returned<'a>(
    context: &MutantContext,
    units: &[usize],
    value: &Value,
    observations: &'a Observations,
) -> Difference<'a> {
    let differs = |sample: &Sample| match (value, &sample.left) {
        // A number or a pointer is converted as it is returned.
        (Value::Boolean(truth), Value::Integer(_) | Value::Address(_)) => {
            Some(*truth != (sample.left.number()? != 0.0))
        }
        _ => sample.left.equals(value).map(|is_same| !is_same),
    };
    let mut is_known = units.iter().all(|&unit| context.points.get(unit).is_usable);
    let mut has_returned = false;
    for &unit in units.iter().filter(|&&unit| observations.of(unit).is_some()) {
        match search(unit, observations, false, differs) {
            seen @ Difference::Seen(_) => return seen,
            Difference::Never => has_returned = true,
            _ => is_known = false,
        }
    }
    if is_known && has_returned { Difference::Never } else { Difference::Unknown }
}

fn operation<'a>(
    context: &MutantContext,
    question: &Question,
    unit: usize,
    observations: &'a Observations,
) -> Difference<'a> {
    let point = context.points.get(unit);
    let (Some(operator), Some(samples)) = (point.operator, observations.of(unit)) else { return Difference::Unknown };
    let (operator, replacement) = (&*context.source.text(operator), context.mutant.replacement.trim());
    if !point.is_comparison(context.source) {
        return search(unit, observations, false, |sample| match question {
            Question::Operand(_, side, value) => changes_with_operand(operator, sample, *side, value),
            _ => changes_with_operator(operator, replacement, sample),
        });
    }
    let differs = |Sample { left, right, .. }: &Sample| {
        if *left == Value::Missing || *right == Value::Missing {
            return Some(false);
        }
        let mutated = match question {
            Question::Operand(_, Side::Left, value) => compare(operator, value, right),
            Question::Operand(_, _, value) => compare(operator, left, value),
            _ => compare(replacement, left, right),
        };
        Some(compare(operator, left, right)? != mutated?)
    };
    // The nearest pairs decide for an order. For equality they do only if no number can lie between them.
    let is_next = |value: &Value, side: Side| {
        samples.all.iter().all(|sample| {
            let old = if side == Side::Left { &sample.left } else { &sample.right };
            // A strict comparison tells a whole float from an integer.
            let is_whole = |value: &Value| match value {
                Value::Float(number) => number.fract() == 0.0 && operator.len() < "===".len(),
                _ => value.number().is_none_or(|number| number.fract() == 0.0),
            };
            let is_step = value.number().zip(old.number()).is_some_and(|(new, old)| (new - old).abs() == 1.0);
            is_step && is_whole(&sample.left) && is_whole(&sample.right)
        })
    };
    let are_enough = match question {
        Question::Operand(_, side, value) if !matches!(operator, "<" | "<=" | ">" | ">=") => is_next(value, *side),
        _ => true,
    };
    search(unit, observations, are_enough && are_numbers(samples), differs)
}

/// The result of a comparison, where all languages agree on it.
pub fn compare(operator: &str, left: &Value, right: &Value) -> Option<bool> {
    let (is_strict, are_alike) = (operator.len() == 3, std::mem::discriminant(left) == std::mem::discriminant(right));
    let is_equal = || match (left, right) {
        _ if is_strict && !are_alike => Some(false),
        (Value::Text(_), Value::Text(_)) => left.equals(right),
        _ => left.order(right).map(Ordering::is_eq),
    };
    let order = || left.order(right).or_else(|| is_equal()?.then_some(Ordering::Equal));
    match operator {
        "==" | "===" => is_equal(),
        "!=" | "!==" | "<>" => is_equal().map(|is_equal| !is_equal),
        "<" => order().map(Ordering::is_lt),
        "<=" => order().map(Ordering::is_le),
        ">" => order().map(Ordering::is_gt),
        ">=" => order().map(Ordering::is_ge),
        _ => None,
    }
}

fn changes_with_operator(old: &str, new: &str, sample: &Sample) -> Option<bool> {
    let (left, right) = (sample.left.number()?, || sample.right.number());
    match (old, new) {
        ("+=", "-=") | ("-=", "+=") => Some(left != 0.0),
        ("+", "-") | ("-", "+") => Some(right()? != 0.0),
        ("*", "/") | ("/", "*") => Some(right()? == 0.0 || left != 0.0 && right()?.abs() != 1.0),
        ("%", "*") => Some(left % right()? != left * right()?),
        ("%", "/") => Some(left % right()? != (left / right()?).trunc()),
        _ => None,
    }
}

fn changes_with_operand(operator: &str, sample: &Sample, side: Side, value: &Value) -> Option<bool> {
    let (left, new) = (sample.left.number()?, value.number()?);
    match (operator, side) {
        ("+" | "-" | "+=" | "-=", _) => Some(true),
        ("*", Side::Left) => Some(sample.right.number()? != 0.0),
        ("*", _) => Some(left != 0.0),
        ("%", Side::Right) => Some(left % sample.right.number()? != left % new),
        // Whether integers are divided with a remainder depends on the language.
        ("/", Side::Right) if matches!(sample.left, Value::Integer(_)) && left != 0.0 => {
            ((left / sample.right.number()?).trunc() != (left / new).trunc()).then_some(true)
        }
        ("/", Side::Right) => Some(left != 0.0),
        _ => None,
    }
}

//! Which of the observed values are shown for a mutant.

use std::sync::Arc;

use super::Explainer;
use crate::observe::{Point, Role, Sample, Side, Value};
use crate::source::Span;

/// This many values of an operand are shown.
const FEW: usize = 5;
/// No more operands are named in a sentence of this length.
const SENTENCE: usize = 100;

/// An operand's code, and the values of it that are shown.
pub struct Operand {
    pub code: String,
    pub values: Vec<String>,
    has_others: bool,
    /// It is a condition, whose truth the advice tells anyway.
    is_implied: bool,
}

impl Explainer<'_> {
    /// Each operand that is not a literal, with its value in a sample.
    pub(super) fn sides<'s>(&self, point: &Point, sample: &'s Sample) -> Vec<(Span, &'s Value)> {
        // A condition's second value, where there is one, is what it was before it was taken as true or false.
        let value = |side: Side| match side {
            Side::Right => &sample.right,
            Side::Value if point.role == Role::Condition && sample.right != Value::Other => &sample.right,
            _ => &sample.left,
        };
        let operands = point.operands.iter().filter(|(_, span)| self.literal(*span).is_none());
        operands.map(|&(side, span)| (span, value(side))).collect()
    }

    pub(super) fn shown(&self, point: &Point, value: &Value) -> Option<String> {
        let names =
            [&self.context.source.text(point.span), self.context.mutant.function.as_deref().unwrap_or_default()];
        if self.secrets.hides(value, &names) {
            return None;
        }
        // A byte that is compared with a character is easier to read as one.
        let has_character =
            point.operands.iter().any(|(_, span)| matches!(self.literal(*span), Some(Value::Character(_))));
        match *value {
            Value::Integer(code @ 0..128) if has_character => {
                Value::Character(code as u8 as char).show(self.context.spelling)
            }
            _ => value.show(self.context.spelling),
        }
    }

    /// All the values of each operand if they are few, and else the extremes and those nearest the other operand.
    pub(super) fn operands(&self, unit: usize) -> Vec<Operand> {
        let (point, Some(samples)) = (self.context.points.get(unit), self.observations.of(unit)) else {
            return Vec::new();
        };
        let mut operands = Vec::new();
        for (position, (span, _)) in self.sides(point, &samples.all[0]).into_iter().enumerate() {
            let value = |sample| self.sides(point, sample)[position].1;
            let mut values: Vec<(&Value, Option<f64>)> =
                samples.all.iter().map(|sample| (value(sample), gap(sample))).collect();
            values.sort_by(|(one, _), (other, _)| sort_key(one).total_cmp(&sort_key(other)));
            let nearest = |is_kept: fn(f64) -> bool| {
                let gaps =
                    (0..values.len()).filter_map(|index| Some((index, values[index].1.filter(|gap| is_kept(*gap))?)));
                gaps.min_by(|one, other| one.1.abs().total_cmp(&other.1.abs())).map(|(index, _)| index)
            };
            let last_number = values.iter().rposition(|(value, _)| value.number().is_some());
            let telling =
                [Some(0), last_number, nearest(|gap| gap < 0.0), nearest(|gap| gap == 0.0), nearest(|gap| gap > 0.0)];
            let mut chosen: Vec<(usize, String)> = Vec::new();
            let mut has_others = false;
            for index in telling.into_iter().flatten().chain(0..values.len()) {
                match self.shown(point, values[index].0) {
                    Some(text) if chosen.iter().any(|(_, known)| *known == text) => {}
                    Some(text) if chosen.len() < FEW => chosen.push((index, text)),
                    _ => has_others = true,
                }
                if has_others && chosen.len() == FEW {
                    break;
                }
            }
            chosen.sort();
            let values: Vec<String> = chosen.into_iter().map(|(_, text)| text).collect();
            if !values.is_empty() {
                let is_implied = point.role == Role::Condition && self.context.spelling.booleans.contains(&values[0]);
                operands.push(Operand { code: self.code(span), values, has_others, is_implied });
            }
        }
        operands
    }

    /// The test whose operands came nearest to each other.
    pub(super) fn closest_test(&self, unit: usize) -> Option<Arc<str>> {
        let named = self.observations.of(unit)?.all.iter().filter(|sample| sample.test.is_some());
        let distance = |sample: &Sample| gap(sample).map_or(f64::INFINITY, f64::abs);
        named.min_by(|one, other| distance(one).total_cmp(&distance(other)))?.test.clone()
    }
}

pub fn gap(sample: &Sample) -> Option<f64> {
    Some(sample.left.number()? - sample.right.number()?)
}

/// Numbers come first, in their order.
fn sort_key(value: &Value) -> f64 {
    value.number().unwrap_or(f64::INFINITY)
}

pub fn values_sentence(operands: &[Operand]) -> Option<String> {
    let mut parts: Vec<String> = Vec::new();
    let mut named: Vec<&String> = Vec::new();
    for Operand { code, values, has_others, is_implied } in operands {
        if *is_implied || named.contains(&code) || parts.iter().map(String::len).sum::<usize>() > SENTENCE {
            continue;
        }
        named.push(code);
        let mut words: Vec<&str> = values.iter().map(String::as_str).collect();
        if *has_others {
            words.push("others");
        }
        let (last, first) = words.split_last()?;
        let list = if first.is_empty() { last.to_string() } else { format!("{} and {last}", first.join(", ")) };
        parts.push(format!("{code} = {list}"));
    }
    (!parts.is_empty()).then(|| format!("Tests pass {}.", parts.join("; ")))
}

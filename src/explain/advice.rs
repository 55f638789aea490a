//! Puts what was observed of one mutant into words.

use std::collections::BTreeMap;

use super::difference::{Difference, compare, difference, has_had};
use super::seen::{Operand, gap, values_sentence};
use super::{MutantContext, Secrets};
use crate::language::spec::Pattern;
use crate::mutant::{Cause, Explanation, Observed};
use crate::observe::{ObservationPlan, Observations, Point, Question, Role, Sample, Side, Value};
use crate::source::{Span, abridge};

/// Characters of code that a sentence quotes at a time.
const QUOTED: usize = 60;
const LOOP_ADVICE: &str = "A test passes with more or fewer passes of this loop. Check what the last pass does; \
                           a pass beyond the end shows only with a sanitizer.";

/// Explains one undetected mutant from the values of the unmutated run.
pub struct Explainer<'a> {
    pub context: MutantContext<'a>,
    pub observation_plan: ObservationPlan,
    pub observations: &'a Observations,
    pub secrets: &'a Secrets,
}

impl Explainer<'_> {
    /// Finds the mutant's cause and the advice for it. If it is not covered, only a condition around it can tell
    /// anything.
    pub fn explain(&self, is_covered: bool) -> Explanation {
        let (context, question) = (&self.context, &self.observation_plan.question);
        let mut observed = Observed { line: context.mutant.line, ..Observed::default() };
        let mut shown = self.observation_plan.shown.clone();
        let difference = difference(context, &self.observation_plan, self.observations);
        let cause = match difference {
            Difference::NotRun(unit, truth) => {
                shown = context.points.parts_of(unit, context.function, context.source);
                observed.line = context.source.line_of(context.points.get(unit).span.start);
                observed.wanted = Some(self.has_truth(unit, truth));
                Some(Cause::NotRun)
            }
            _ if !is_covered => return self.unused_default().unwrap_or_default(),
            Difference::Never => {
                observed.wanted = self.wanted(question);
                Some(Cause::NoDifference)
            }
            Difference::Seen(_) => Some(Cause::Unchecked),
            Difference::Unknown => {
                observed.advice = self.near_boundary(question);
                None
            }
        };
        let operands: Vec<Operand> = shown.iter().flat_map(|&unit| self.operands(unit)).collect();
        if let Difference::Seen(differing_sample) = difference {
            observed.test = differing_sample.and_then(|(_, sample)| sample.test.clone());
            observed.advice = self.unchecked(question, differing_sample);
        } else {
            observed.test = shown.iter().find_map(|&unit| self.closest_test(unit));
            observed.values = match (question, cause) {
                (Question::Returned(_, value), Some(Cause::NoDifference)) => {
                    value.show(context.spelling).map(|value| format!("Tests get only {value} here."))
                }
                (Question::Returned(..), None) => None,
                _ => values_sentence(&operands),
            };
        }
        let seen: BTreeMap<_, _> = operands.into_iter().map(|operand| (operand.code, operand.values)).collect();
        let says_something = observed != Observed { line: context.mutant.line, ..Observed::default() };
        Explanation { cause, seen, observed: says_something.then(|| observed.into()) }
    }

    /// The condition that keeps the mutant from running, if the build and no input decides it.
    pub fn fixed_condition(&self, pattern: &Pattern<true>) -> Option<String> {
        let MutantContext { points, function, source, .. } = self.context;
        let Difference::NotRun(guard, truth) = difference(&self.context, &self.observation_plan, self.observations)
        else {
            return None;
        };
        let guard = points.get(guard).span;
        // The first operand of a chain decides it if it always cuts the chain short.
        let (unit, point) =
            points.of(function).rfind(|(_, point)| point.role == Role::Condition && point.span.start == guard.start)?;
        let is_decisive = point.span == guard || !source.text(guard).contains(if truth { "||" } else { "&&" });
        let has_never = matches!(has_had(unit, truth, self.observations), Difference::Never);
        (is_decisive && has_never && pattern.is_match(source.slice(point.span))).then(|| self.code(point.span))
    }

    fn unused_default(&self) -> Option<Explanation> {
        let MutantContext { mutant, points, function, .. } = self.context;
        let (_, point) =
            points.of(function).find(|(_, point)| point.role == Role::Default && point.span.contains(mutant.span()))?;
        let advice = format!("No test uses the default of {}. Add one that leaves it out.", self.code(point.operator?));
        let line = self.context.source.line_of(function.start);
        let observed = Some(Observed { line, advice: Some(advice), ..Observed::default() }.into());
        Some(Explanation { cause: Some(Cause::NotRun), observed, ..Explanation::default() })
    }

    pub(super) fn code(&self, span: Span) -> String {
        abridge(self.context.source.slice(span), QUOTED)
    }

    fn quoted(&self, unit: usize) -> String {
        let point = self.context.points.get(unit);
        match self.code(point.span) {
            code if code.ends_with('…') && point.role == Role::Condition && point.chain.is_none() => {
                "the condition".into()
            }
            code => format!("`{code}`"),
        }
    }

    fn has_truth(&self, unit: usize, truth: bool) -> String {
        self.as_equation(unit, truth).unwrap_or_else(|| format!("{} is {truth}", self.quoted(unit)))
    }

    /// The same for an operand that is to decide a chain by itself.
    fn decides(&self, unit: usize, truth: bool) -> String {
        self.as_equation(unit, truth).unwrap_or_else(|| format!("only {}", self.has_truth(unit, truth)))
    }

    /// A comparison with a literal that is to be equal reads as it does for the mutants of that literal.
    fn as_equation(&self, unit: usize, truth: bool) -> Option<String> {
        let (source, span) = (self.context.source, self.context.points.get(unit).span);
        let (_, point) = self
            .context
            .points
            .of(self.context.function)
            .find(|(_, point)| point.span == span && point.is_comparison(source))?;
        let [(_, left), (_, right)] = point.operands[..] else { return None };
        let is_equal = source.slice(point.operator?).starts_with(if truth { b"==" } else { b"!=" });
        (is_equal && self.literal(right).is_some()).then(|| format!("{} is {}", self.code(left), self.code(right)))
    }

    /// Arithmetic within a comparison is checked by inputs on each side of its boundary.
    fn near_boundary(&self, question: &Question) -> Option<String> {
        let is_arithmetic = matches!(question, Question::Operator(_) | Question::Operand(..));
        let has_gaps = |unit: &usize| self.observations.of(*unit).is_some_and(|samples| gap(&samples.all[0]).is_some());
        let unit = self.observation_plan.tested_by.filter(|unit| is_arithmetic && has_gaps(unit))?;
        Some(format!("Add tests where {} only just holds, and only just fails.", self.quoted(unit)))
    }

    pub(super) fn literal(&self, span: Span) -> Option<Value> {
        Value::of_literal(&self.context.source.text(span), self.context.spelling)
    }

    /// The input that would tell a mutant from the original, as the end of "Add one where".
    fn wanted(&self, question: &Question) -> Option<String> {
        let points = self.context.points;
        Some(match question {
            Question::Operator(unit) | Question::Operand(unit, ..) => {
                self.wanted_operands(question, points.get(*unit))?
            }
            Question::Forced(unit, truth) => self.has_truth(*unit, !truth),
            Question::Dropped { operand, neutral, .. } => self.decides(*operand, !neutral),
            Question::Swapped { left, neutral, .. } => self.decides(*left, !neutral),
            Question::Returned(units, value) => {
                let is_body = &*self.context.mutant.rule == "body";
                let what = if is_body { "the result".into() } else { self.quoted(units[0]) };
                match value {
                    Value::Boolean(truth) if !is_body => self.has_truth(units[0], !truth),
                    Value::Boolean(truth) => format!("{what} is {}", !truth),
                    _ => format!("{what} is not {}", value.show(self.context.spelling)?),
                }
            }
            Question::Nullable(unit) => format!("{} is {}", self.quoted(*unit), self.context.spelling.null),
            Question::Always | Question::Unknown => return None,
        })
    }

    fn wanted_operands(&self, question: &Question, point: &Point) -> Option<String> {
        let operator = self.code(point.operator?);
        let [(_, left), (_, right)] = point.operands[..] else {
            return Some(format!("{} is not 0", self.code(point.operands[0].1)));
        };
        let (subject, other) = if self.literal(left).is_some() { (right, left) } else { (left, right) };
        let (name, limit) = (self.code(subject), self.code(other));
        let [is, is_not] = if self.literal(other).is_some() { ["is", "is not"] } else { ["equals", "differs from"] };
        Some(match (question, &*operator) {
            (Question::Operator(_), "+" | "-") => format!("{} is not 0", self.code(right)),
            (Question::Operator(_), "*" | "/") if self.literal(other).is_none() => {
                format!("{name} and {limit} are not 0 or 1")
            }
            (_, "*" | "/") => format!("{name} is not 0 or 1"),
            (Question::Operator(_), "%") => {
                format!("{name} % {limit} differs from {name} {} {limit}", self.context.mutant.replacement.trim())
            }
            (_, "%") => format!("{name} is above {limit}"),
            (Question::Operand(_, side, new), _) => {
                // The results differ either at the old literal or at the new one.
                let old = self.literal(other)?;
                let result = |value: &Value, limit: &Value| match side {
                    Side::Left => compare(&operator, limit, value),
                    _ => compare(&operator, value, limit),
                };
                let value =
                    if result(&old, &old) != result(&old, new) { limit } else { new.show(self.context.spelling)? };
                format!("{name} is {value}")
            }
            _ if &*self.context.mutant.rule == "direction" => format!("{name} {is_not} {limit}"),
            _ => format!("{name} {is} {limit}"),
        })
    }

    /// What to assert, where the rule's hint would ask for a test that exists.
    fn unchecked(&self, question: &Question, differing_sample: Option<(usize, &Sample)>) -> Option<String> {
        let Some((unit, sample)) = differing_sample else {
            let advice = "A test gets here, and passes without this error too. Assert on the error's type and message.";
            return (&*self.context.mutant.rule == "drop-throw").then(|| advice.to_owned());
        };
        let point = self.context.points.get(unit);
        let is_its_loop = |(_, around): (usize, &Point)| around.is_loop && around.span.contains(point.span);
        Some(match question {
            Question::Returned(..) => {
                let value =
                    self.shown(point, &sample.left).map_or("a result".into(), |value| format!("the result {value}"));
                let place = if &*self.context.mutant.rule == "body" { "from this function" } else { "here" };
                format!("A test gets {value} {place}, and no assertion depends on it. Check it.")
            }
            Question::Nullable(_) => {
                format!(
                    "A test has {} {}. Assert on what it gives then.",
                    self.quoted(unit),
                    self.context.spelling.null
                )
            }
            _ if self.context.points.of(self.context.function).any(is_its_loop) => LOOP_ADVICE.into(),
            _ if point.role == Role::Condition => {
                let fact = self.has_truth(unit, sample.left == Value::Boolean(true));
                format!("In a test, {fact}, and no assertion depends on that. Check a result for which it matters.")
            }
            _ => {
                let named = self.sides(point, sample).into_iter();
                let named = named
                    .filter_map(|(span, value)| Some(format!("{} = {}", self.code(span), self.shown(point, value)?)));
                let values = Vec::from_iter(named).join(" and ");
                let with = if values.is_empty() { String::new() } else { format!(" with {values}") };
                format!(
                    "A test gets here{with}, and passes with another value of {}. Check a result for which it matters.",
                    self.quoted(unit)
                )
            }
        })
    }
}

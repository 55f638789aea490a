//! What must be known of the unmutated run to tell whether a mutant changes a value.

use super::{Point, Points, Role, Side, Spelling, Value};
use crate::mutant::Mutant;
use crate::source::{Source, Span};

/// The mutants of these rules give another value, or take another path, whenever they are evaluated.
const ALWAYS_DIFFERENT: [&str; 9] = [
    "equality",
    "drop-not",
    "negate-operand",
    "instanceof",
    "membership",
    "increment",
    "drop-throw",
    "drop-return",
    "array-item",
];
/// So do these, but in a condition it is the condition's value that counts.
const LITERALS: [&str; 6] = ["integer", "float", "boolean", "string", "character", "missing"];
/// The operands of at most this many comparisons are shown for one condition.
const SHOWN_COMPARISONS: usize = 3;

/// How a mutant changes the code, which decides what to look for in the samples. Each number is the unit of a point.
#[derive(Debug)]
pub enum Question {
    /// The operator of an operation is replaced.
    Operator(usize),
    /// One operand of an operation, a literal, is replaced by another.
    Operand(usize, Side, Value),
    /// A condition is given this truth.
    Forced(usize, bool),
    /// An operand of `&&` or `||` is dropped. That changes nothing while it has the `neutral` truth.
    Dropped {
        operand: usize,
        neutral: bool,
        is_last: bool,
    },
    /// `&&` and `||` are swapped.
    Swapped {
        left: usize,
        right: usize,
        neutral: bool,
    },
    /// These results of a function are replaced by one value.
    Returned(Vec<usize>, Value),
    /// A test for null is dropped.
    Nullable(usize),
    /// It is enough that the code is evaluated.
    Always,
    Unknown,
}

/// The points to observe for one mutant, and what to ask of their samples.
pub struct ObservationPlan {
    pub question: Question,
    /// The conditions around the mutant, outermost first: each with the branch that holds it, and that branch's truth.
    pub guards: Vec<(usize, Span, bool)>,
    /// The innermost code around the mutant that may not be evaluated.
    pub unsure: Option<Span>,
    /// The comparison or the condition around a mutant that is no part of its own point.
    pub tested_by: Option<usize>,
    /// The points whose values are shown.
    pub shown: Vec<usize>,
}

impl ObservationPlan {
    /// The units of all the points that it is about.
    pub fn units(&self) -> Vec<usize> {
        let mut units = match &self.question {
            Question::Operator(unit) | Question::Operand(unit, ..) | Question::Forced(unit, _) => vec![*unit],
            Question::Dropped { operand: unit, .. } | Question::Nullable(unit) => vec![*unit],
            Question::Swapped { left, right, .. } => vec![*left, *right],
            Question::Returned(units, _) => units.clone(),
            Question::Always | Question::Unknown => Vec::new(),
        };
        units.extend(self.guards.iter().map(|(unit, ..)| unit).chain(&self.shown));
        units
    }
}

impl Point {
    pub fn is_comparison(&self, source: &Source) -> bool {
        let is_comparing = |operator: Span| matches!(source.slice(operator), [b'<' | b'>' | b'=' | b'!', ..]);
        self.role == Role::Operation && self.operator.is_some_and(is_comparing)
    }

    /// Whether it is an operand of `&&`, and not of `||`.
    fn is_conjunct(&self, source: &Source) -> bool {
        self.operator.is_some_and(|operator| matches!(source.slice(operator), [b'&' | b'a' | b'A', ..]))
    }
}

impl Points {
    /// Plans what to observe for a mutant. `function` is the innermost one around it.
    pub fn observation_plan(
        &self,
        mutant: &Mutant,
        function: Span,
        source: &Source,
        spelling: &Spelling,
    ) -> ObservationPlan {
        let span = mutant.span();
        let question = self.question(mutant, function, source, spelling);
        // The edit that drops an operand also takes its operator, which is outside the branch.
        let span = if let Question::Dropped { operand, .. } = question { self.get(operand).span } else { span };
        let mut guards = Vec::new();
        for (unit, point) in self.of(function) {
            let around = point.branches.iter().filter(|(branch, _)| branch.contains(span));
            guards.extend(around.map(|&(branch, truth)| (unit, branch, truth)));
        }
        guards.sort_by_key(|(_, branch, _)| branch.outer_first());
        let tests = |(_, point): &(usize, &Point)| {
            point.span.contains(span) && (point.role == Role::Condition || point.is_comparison(source))
        };
        let tested_by = match &question {
            Question::Operator(unit) | Question::Operand(unit, ..) if self.get(*unit).is_comparison(source) => None,
            Question::Operator(_) | Question::Operand(..) | Question::Unknown => {
                self.of(function).rfind(tests).map(|(unit, _)| unit)
            }
            _ => None,
        };
        let mut shown = match &question {
            Question::Operator(unit) | Question::Operand(unit, ..) | Question::Nullable(unit) => vec![*unit],
            Question::Forced(unit, _) | Question::Dropped { operand: unit, .. } => {
                self.parts_of(*unit, function, source)
            }
            Question::Swapped { left, right, .. } => {
                [left, right].iter().flat_map(|unit| self.parts_of(**unit, function, source)).collect()
            }
            Question::Returned(units, _) => units.iter().copied().take(SHOWN_COMPARISONS).collect(),
            Question::Always | Question::Unknown => {
                let is_around =
                    |(_, point): &(usize, &Point)| point.role == Role::Operation && point.span.contains(span);
                self.of(function).rfind(is_around).map(|(unit, _)| unit).into_iter().collect()
            }
        };
        shown.extend(tested_by.filter(|unit| self.get(*unit).role == Role::Operation && !shown.contains(unit)));
        let unsure = self.unsure_in(function).iter().filter(|unsure| unsure.contains(span));
        ObservationPlan {
            question,
            guards,
            unsure: unsure.min_by_key(|unsure| unsure.size()).copied(),
            tested_by,
            shown,
        }
    }

    /// The comparisons and the plain operands that make up a condition.
    pub fn parts_of(&self, condition: usize, function: Span, source: &Source) -> Vec<usize> {
        let whole = self.get(condition).span;
        let is_part = |(_, point): &(usize, &Point)| {
            whole.contains(point.span) && (point.role == Role::Condition || point.is_comparison(source))
        };
        let parts: Vec<(usize, &Point)> = self.of(function).filter(is_part).collect();
        let is_innermost =
            |index: &usize| parts.get(index + 1).is_none_or(|next| !parts[*index].1.span.contains(next.1.span));
        (0..parts.len()).filter(is_innermost).map(|index| parts[index].0).take(SHOWN_COMPARISONS).collect()
    }

    fn question(&self, mutant: &Mutant, function: Span, source: &Source, spelling: &Spelling) -> Question {
        let (span, rule) = (mutant.span(), &*mutant.rule);
        let with_role = |role: Role| self.of(function).filter(move |(_, point)| point.role == role);
        let at = |role: Role| with_role(role).find(|(_, point)| point.span == span).map(|(unit, _)| unit);
        let code = mutant.replacement.trim().trim_start_matches("return ").trim_end_matches(';');
        let replacement = Value::of_literal(code, spelling);
        let has_operator =
            |(_, point): &(usize, &Point)| point.operator.is_some_and(|operator| span.contains(operator));
        let is_in_chain = |chain: Option<Span>| {
            with_role(Role::Condition).any(|(_, point)| Some(point.span) == chain && point.chain.is_some())
        };
        let question = match (rule, replacement) {
            ("boundary" | "direction" | "arithmetic" | "compound", _) => {
                with_role(Role::Operation).find(has_operator).map(|(unit, _)| Question::Operator(unit))
            }
            ("force-true" | "force-false" | "loop-never", Some(Value::Boolean(truth))) => {
                at(Role::Condition).map(|unit| Question::Forced(unit, truth))
            }
            ("drop-operand", _) => {
                let is_dropped = |(_, point): &(usize, &Point)| span.contains(point.span);
                with_role(Role::Condition).filter(has_operator).find(is_dropped).map(|(operand, point)| {
                    let is_last =
                        point.chain.is_some_and(|chain| chain.end == point.span.end) && !is_in_chain(point.chain);
                    Question::Dropped { operand, neutral: point.is_conjunct(source), is_last }
                })
            }
            // Within a longer chain, the other operator would also bind other operands.
            ("logical", _) => match with_role(Role::Condition).filter(has_operator).collect::<Vec<_>>()[..] {
                [(left, point), (right, _)] if !is_in_chain(point.chain) => {
                    Some(Question::Swapped { left, right, neutral: point.is_conjunct(source) })
                }
                _ => None,
            },
            ("return-value", Some(value)) => at(Role::Returned).map(|unit| Question::Returned(vec![unit], value)),
            ("body", Some(value)) => {
                Some(Question::Returned(with_role(Role::Returned).map(|(unit, _)| unit).collect(), value))
            }
            ("nullsafe", _) => with_role(Role::Nullable).find(has_operator).map(|(unit, _)| Question::Nullable(unit)),
            ("coalesce", _) => with_role(Role::Nullable)
                .find(|(_, point)| point.chain == Some(span) && source.text(point.span) == mutant.replacement)
                .map(|(unit, _)| Question::Nullable(unit)),
            _ if LITERALS.contains(&rule) => self.literal_question(mutant, function, source, spelling),
            _ => ALWAYS_DIFFERENT.contains(&rule).then_some(Question::Always),
        };
        question.unwrap_or(Question::Unknown)
    }

    fn literal_question(
        &self,
        mutant: &Mutant,
        function: Span,
        source: &Source,
        spelling: &Spelling,
    ) -> Option<Question> {
        let span = mutant.span();
        let mut around = self.of(function).filter(|(_, point)| point.span.contains(span));
        for (unit, point) in around.clone().filter(|(_, point)| point.role == Role::Operation) {
            for &(side, operand) in point.operands.iter().filter(|(_, operand)| operand.contains(span)) {
                // A sign may stand before the literal.
                let edited = source.text(Span::new(operand.start, span.start)) + mutant.replacement.as_str();
                if let Some(value) = Value::of_literal(&edited, spelling).filter(|_| operand.end == span.end) {
                    return Some(Question::Operand(unit, side, value));
                }
            }
        }
        let is_tested = around.any(|(_, point)| point.role == Role::Condition || point.is_comparison(source));
        (!is_tested).then_some(Question::Always)
    }
}

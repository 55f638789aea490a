//! The observation points of one file.

use std::collections::HashMap;
use std::ops::Range;

use tree_sitter::Tree;

use super::{Observing, Role};
use crate::discover::Outline;
use crate::source::{Source, Span, SpanSet};

/// Which operand of a point a value belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Left,
    Right,
    /// The only part of its point that is observed.
    Value,
}

impl Side {
    /// The name of the observer's function for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::Right => "right",
            Self::Value => "value",
        }
    }
}

/// An observation point: an expression whose values may explain a mutant.
#[derive(Debug)]
pub struct Point {
    pub span: Span,
    pub role: Role,
    /// The position of its `[[point]]` table in `observe.toml`.
    pub kind: usize,
    /// The expressions to wrap.
    pub operands: Vec<(Side, Span)>,
    pub operator: Option<Span>,
    /// The expression of which it is an operand.
    pub chain: Option<Span>,
    /// The code that runs only if it has this truth.
    pub branches: Vec<(Span, bool)>,
    /// It is the condition of a loop that may run past the end of an array unnoticed.
    pub is_loop: bool,
    /// It can be wrapped with no change of meaning.
    pub is_usable: bool,
    /// A mutant needs its values.
    pub is_needed: bool,
    function: Span,
}

#[derive(Default)]
pub struct Points {
    /// By function, and then outer before inner.
    pub all: Vec<Point>,
    /// The unit number of the first.
    pub first_unit: usize,
    /// For each function, its points and the code that may not be evaluated.
    functions: HashMap<Span, (Range<usize>, Vec<Span>)>,
}

impl Points {
    /// `is_sound` tells whether code may be instrumented at all.
    pub fn new(
        source: &Source,
        tree: &Tree,
        outline: &Outline,
        observing: &Observing,
        is_sound: impl Fn(Span) -> bool,
    ) -> Self {
        let (spec, mut points) = (&observing.spec, Self::default());
        let mut unobserved: HashMap<Span, Vec<Span>> = HashMap::new();
        observing.queries.run(tree.root_node(), &source.bytes, |found| {
            let Some(span) = found.span("scope") else { return };
            let Some(function) = outline.function_at(span) else { return };
            let role = match found.owner.checked_sub(spec.point.len()) {
                None => spec.point[found.owner].role,
                Some(0) => return unobserved.entry(function.span).or_default().push(span),
                Some(_) => return points.functions.entry(function.span).or_default().1.push(span),
            };
            let operands = match (found.span("left"), found.span("right")) {
                (Some(left), Some(right)) => vec![(Side::Left, left), (Side::Right, right)],
                (_, right) => vec![(Side::Value, right.unwrap_or(span))],
            };
            let branches = [("when_true", true), ("when_false", false)].into_iter();
            let returns = function.returns.filter(|_| role == Role::Returned).zip(spec.unobserved_returns.as_ref());
            points.all.push(Point {
                span,
                role,
                kind: found.owner,
                operands,
                operator: found.span("operator"),
                chain: found.span("chain"),
                branches: branches.filter_map(|(name, truth)| Some((found.span(name)?, truth))).collect(),
                is_usable: spec.point[found.owner].wrap.is_some()
                    && is_sound(span)
                    && !returns.is_some_and(|(name, types)| types.is_match(source.slice(name))),
                is_loop: found.span("loop").is_some(),
                is_needed: false,
                function: function.span,
            });
        });
        points.all.sort_by_key(|point| (point.function, point.span.outer_first(), point.role, point.kind));
        // A condition is matched once for each of its branches.
        points.all.dedup_by(|next, kept| {
            let is_same = (next.span, next.role) == (kept.span, kept.role);
            if is_same {
                kept.branches.append(&mut next.branches);
            }
            is_same
        });
        let unobserved: HashMap<Span, SpanSet> =
            unobserved.into_iter().map(|(function, spans)| (function, SpanSet::new(spans))).collect();
        for (index, point) in points.all.iter_mut().enumerate() {
            point.is_usable &= !unobserved.get(&point.function).is_some_and(|spans| spans.contains(point.span));
            let range = &mut points.functions.entry(point.function).or_default().0;
            *range = if range.end == 0 { index } else { range.start }..index + 1;
        }
        points
    }

    /// The points of a function, outer before inner, each with its unit.
    pub fn of(&self, function: Span) -> impl DoubleEndedIterator<Item = (usize, &Point)> + Clone {
        let range = self.functions.get(&function).map_or(0..0, |(range, _)| range.clone());
        range.map(|index| (self.first_unit + index, &self.all[index]))
    }

    pub fn unsure_in(&self, function: Span) -> &[Span] {
        self.functions.get(&function).map_or(&[], |(_, spans)| spans)
    }

    pub fn get(&self, unit: usize) -> &Point {
        &self.all[unit - self.first_unit]
    }

    /// The points to wrap, each with its unit.
    pub fn needed(&self) -> impl Iterator<Item = (usize, &Point)> {
        (self.first_unit..).zip(&self.all).filter(|(_, point)| point.is_needed && point.is_usable)
    }
}

//! Byte ranges, and sets of them.

use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }

    pub fn size(self) -> usize {
        self.end - self.start
    }

    pub fn contains(self, other: Span) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn joined(self, other: Span) -> Span {
        Span::new(self.start.min(other.start), self.end.max(other.end))
    }

    /// A sort key that puts a span before those that it contains.
    pub fn outer_first(self) -> (usize, std::cmp::Reverse<usize>) {
        (self.start, std::cmp::Reverse(self.end))
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self::new(range.start, range.end)
    }
}

/// Sorted spans that do not overlap.
#[derive(Debug, Default)]
pub struct SpanSet(Vec<Span>);

impl SpanSet {
    pub fn new(mut spans: Vec<Span>) -> Self {
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                *kept = kept.joined(*next);
            }
            overlaps
        });
        Self(spans)
    }

    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    pub fn contains(&self, span: Span) -> bool {
        let after = self.0.partition_point(|member| member.start <= span.start);
        after > 0 && self.0[after - 1].contains(span)
    }

    pub fn overlaps(&self, span: Span) -> bool {
        let first = self.0.partition_point(|member| member.end <= span.start);
        self.0.get(first).is_some_and(|member| member.start < span.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_spans_merge_and_neighbours_stay_apart() {
        let set = SpanSet::new(vec![Span::new(5, 9), Span::new(1, 5), Span::new(2, 3)]);
        assert_eq!(set.spans(), [Span::new(1, 5), Span::new(5, 9)]);
        assert!(set.contains(Span::new(1, 5)) && set.contains(Span::new(5, 6)));
        assert!(!set.contains(Span::new(4, 6)) && !set.contains(Span::new(0, 1)));
        assert!(set.overlaps(Span::new(0, 2)) && set.overlaps(Span::new(8, 12)));
        assert!(!set.overlaps(Span::new(0, 1)) && !set.overlaps(Span::new(9, 12)));
    }
}

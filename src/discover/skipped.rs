//! The code that has no mutants because it cannot be read.

use super::Outline;
use super::matches::Matches;
use crate::source::{Source, Span, SpanSet};
use crate::store::{SkipCause, Skipped};

/// The regions that do not parse, then the macros. Those that `is_no_subject` would have had no mutants anyway.
pub fn skipped(
    source: &Source,
    outline: &Outline,
    matches: &Matches,
    is_no_subject: impl Fn(Span) -> bool,
) -> Vec<Skipped> {
    let mut parsed = matches.parsed_again.clone();
    parsed.sort_unstable();
    let has_parsed_part = |whole: Span| {
        parsed.get(parsed.partition_point(|part| part.start <= whole.start)).is_some_and(|part| whole.contains(*part))
    };
    let macros = matches.macros.iter().copied().filter(|&span| !has_parsed_part(span) && !is_no_subject(span));
    let mut regions = by_lines(source, &outline.errors, SkipCause::Unparsed);
    regions.extend(by_lines(source, &SpanSet::new(macros.collect()), SkipCause::Macro));
    regions
}

/// Spans on neighbouring lines make one region.
fn by_lines(source: &Source, spans: &SpanSet, cause: SkipCause) -> Vec<Skipped> {
    let mut regions: Vec<Skipped> = Vec::new();
    for span in spans.spans() {
        let (line, last) = (source.line_of(span.start), source.line_of(span.end.saturating_sub(1).max(span.start)));
        match regions.last_mut() {
            Some(region) if line <= region.line + region.lines => region.lines = last + 1 - region.line,
            _ => regions.push(Skipped { file: source.path.clone(), line, lines: last + 1 - line, cause }),
        }
    }
    regions
}

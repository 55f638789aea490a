//! The lines that one edit changes, cut down for a reader.

use std::fmt;

use super::{Source, Span, printable};

/// Bytes of a long line that are kept on each side of the edit.
const MARGIN: usize = 120;
/// Each side of a diff is cut down to about this many lines.
const MAX_LINES: usize = 6;

/// A removed or an added line, in three parts so that the changed one can be highlighted.
#[derive(Debug, PartialEq)]
pub struct DiffLine {
    pub sign: char,
    pub before: String,
    pub changed: String,
    pub after: String,
}

#[derive(Debug, Default)]
pub struct Diff {
    pub lines: Vec<DiffLine>,
}

impl Diff {
    pub fn new(source: &Source, span: Span, replacement: &str) -> Self {
        let first = source.line_span(source.line_of(span.start));
        let last = source.line_span(source.line_of(span.end));
        let start = first.start.max(span.start.saturating_sub(MARGIN)).min(span.start);
        let end = last.end.min(span.end + MARGIN).max(span.end);
        let cut = |was_cut: bool| if was_cut { "…" } else { "" };
        let before = format!("{}{}", cut(start > first.start), source.text(Span::new(start, span.start)));
        let after = format!("{}{}", source.text(Span::new(span.end, end)), cut(end < last.end));
        Self::between(&before, &source.text(span), replacement, &after)
    }

    pub fn between(before: &str, original: &str, replacement: &str, after: &str) -> Self {
        let mut removed = side('-', before, original, after);
        let mut added = side('+', before, replacement, after);
        let same = |old: &DiffLine, new: &DiffLine| old.text() == new.text();
        let leading = removed.iter().zip(&added).take_while(|(old, new)| same(old, new)).count();
        removed.drain(..leading);
        added.drain(..leading);
        while removed.last().zip(added.last()).is_some_and(|(old, new)| same(old, new)) {
            removed.pop();
            added.pop();
        }
        if !removed.is_empty() {
            added.retain(|line| !line.text().trim().is_empty());
        }
        let mut diff = Self { lines: shortened(removed).chain(shortened(added)).collect() };
        diff.dedent();
        diff
    }

    fn dedent(&mut self) {
        let indent = |text: String| text.find(|c| c != ' ' && c != '\t');
        let shared = self.lines.iter().filter(|line| !line.is_gap()).filter_map(|line| indent(line.text())).min();
        for line in self.lines.iter_mut().filter(|line| !line.is_gap()) {
            let mut left = shared.unwrap_or(0);
            for part in [&mut line.before, &mut line.changed, &mut line.after] {
                let blank = part.len() - part.trim_start_matches([' ', '\t']).len();
                left -= part.drain(..left.min(blank)).count();
            }
        }
    }
}

impl DiffLine {
    pub fn text(&self) -> String {
        format!("{}{}{}", self.before, self.changed, self.after)
    }

    fn is_gap(&self) -> bool {
        self.before.starts_with('⋮')
    }
}

/// The removed or the added lines of a diff.
fn side(sign: char, before: &str, middle: &str, after: &str) -> Vec<DiffLine> {
    let line = |changed: &str| DiffLine {
        sign,
        before: String::new(),
        changed: match changed.char_indices().nth(MARGIN * 4) {
            Some((cut, _)) => format!("{}…", &changed[..cut]),
            None => changed.to_owned(),
        },
        after: String::new(),
    };
    let mut lines: Vec<DiffLine> = printable(middle).split('\n').map(line).collect();
    let last = lines.len() - 1;
    lines[0].before = printable(before);
    lines[last].after = printable(after);
    lines
}

fn shortened(mut lines: Vec<DiffLine>) -> impl Iterator<Item = DiffLine> {
    if lines.len() > MAX_LINES + 1 {
        let hidden = MAX_LINES - 1..lines.len() - 1;
        let gap = DiffLine {
            sign: lines[0].sign,
            before: format!("⋮ {} more lines", hidden.len()),
            changed: String::new(),
            after: String::new(),
        };
        lines.splice(hidden, [gap]);
    }
    lines.into_iter()
}

impl fmt::Display for Diff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(out, "{} {}", line.sign, line.text()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(text: &str, original: &str, replacement: &str) -> String {
        let start = text.find(original).unwrap();
        let span = Span::new(start, start + original.len());
        Diff::new(&Source::new("a", text.into()), span, replacement).to_string()
    }

    #[test]
    fn shows_whole_lines_without_their_indent() {
        assert_eq!(diff("f {\r\n    if (a > b)\r\n}", ">", ">="), "- if (a > b)\n+ if (a >= b)\n");
    }

    #[test]
    fn a_deleted_line_has_no_added_side() {
        assert_eq!(diff("a\n  b();\nc\n", "b();", ""), "- b();\n");
    }

    #[test]
    fn long_edits_and_long_lines_are_cut() {
        let body = format!("{{\n{}}}", "x;\n".repeat(40));
        assert!(diff(&body, &body, "{}").contains("⋮ 36 more lines"));
        let sum = format!("{0} - {0}", "1+".repeat(5000));
        assert!(diff(&sum, "-", "+").len() < 600);
    }
}

//! Gives each edit of a file its id and its position.

use std::collections::HashMap;
use std::sync::Arc;

use super::Outline;
use crate::mutant::Mutant;
use crate::source::{Source, Span};

/// Hexadecimal digits: enough that a million mutants are unlikely to share one.
const ID_LENGTH: usize = 12;
/// Bytes of the line, on each side of the edit's start, that go into its id.
const CONTEXT: usize = 80;

pub struct Draft {
    pub span: Span,
    pub replacement: String,
    pub rule: Arc<str>,
    pub hint: String,
}

/// Takes the edits of one file in order of position.
pub struct Namer<'a> {
    source: &'a Source,
    outline: &'a Outline,
    alike: HashMap<[u8; 16], u32>,
    /// The last offset and its column, so that a long line is counted once.
    counted: (usize, usize),
}

impl<'a> Namer<'a> {
    pub fn new(source: &'a Source, outline: &'a Outline) -> Self {
        Self { source, outline, alike: HashMap::new(), counted: (0, 1) }
    }

    pub fn name(&mut self, draft: Draft) -> Mutant {
        let line = self.source.line_of(draft.span.start);
        let function = self.outline.named_function_at(draft.span);
        Mutant {
            id: self.id(&draft, line),
            file: self.source.path.clone(),
            line,
            column: self.column(line, draft.span.start),
            function: function.and_then(|function| function.qualified.clone()),
            rule: draft.rule,
            start_byte: draft.span.start,
            end_byte: draft.span.end,
            original: self.source.text(draft.span).into_owned(),
            replacement: draft.replacement,
            hint: draft.hint,
            suite: None,
        }
    }

    fn column(&mut self, line: usize, offset: usize) -> usize {
        let start = self.source.line_span(line).start.min(offset);
        let (from, column) = if (start..=offset).contains(&self.counted.0) { self.counted } else { (start, 1) };
        self.counted = (offset, column + self.source.text(Span::new(from, offset)).chars().count());
        self.counted.1
    }

    /// Made of the function, the code of the line and the edit, so that no other change moves it.
    fn id(&mut self, draft: &Draft, line: usize) -> Arc<str> {
        let function = self.outline.named_function_at(draft.span);
        let bounds = function.map_or(self.source.whole(), |function| function.span);
        let (line, at) = (self.source.line_span(line), draft.span.start);
        let start = line.start.max(bounds.start).max(at.saturating_sub(CONTEXT)).min(at);
        let mut end = line.end.min(bounds.end).min(at + CONTEXT).max(at);
        let comments = self.outline.comments.spans();
        if let Some(comment) = comments.get(comments.partition_point(|comment| comment.start < at)) {
            end = end.min(comment.start);
        }
        let parts = [
            self.source.path.as_bytes(),
            function.and_then(|function| function.qualified.as_deref()).unwrap_or_default().as_bytes(),
            function.and_then(|function| function.signature).map_or(&[], |span| self.source.slice(span)),
            &self.source.bytes[start..at],
            &self.source.bytes[at..end],
            draft.rule.as_bytes(),
            draft.replacement.as_bytes(),
        ];
        let mut key = Vec::with_capacity(256);
        for part in parts {
            key.extend(part.iter().filter(|byte| !byte.is_ascii_whitespace()).take(1024));
            key.push(b'\n');
        }
        let mut hash = blake3::hash(&key);
        let earlier = self.alike.entry(*hash.as_bytes().first_chunk().expect("32 bytes")).or_default();
        if *earlier > 0 {
            key.extend(earlier.to_le_bytes());
            hash = blake3::hash(&key);
        }
        *earlier += 1;
        hash.to_hex()[..ID_LENGTH].into()
    }
}

/// The id of a mutant for a second suite that tests the same file.
pub fn id_in_suite(id: &str, suite: &str) -> Arc<str> {
    blake3::hash(format!("{id} {suite}").as_bytes()).to_hex()[..ID_LENGTH].into()
}

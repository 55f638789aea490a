//! Gives each edit of a file its id and its position.

use std::collections::HashMap;
use std::sync::Arc;

use super::Outline;
use crate::mutant::Mutant;
use crate::source::{Source, Span};

/// An id has this many hexadecimal digits, so that even a million mutants are unlikely to share one.
const ID_LENGTH: usize = 12;
/// Bytes of the line, on each side of the edit's start, that go into its id.
const CONTEXT: usize = 80;

/// An edit that has no id yet.
pub struct Draft {
    pub span: Span,
    pub replacement: String,
    pub rule: Arc<str>,
    pub hint: String,
}

/// Turns the drafts of one file into mutants. It must be given them in order of position.
pub struct Namer<'a> {
    source: &'a Source,
    outline: &'a Outline,
    /// How many edits so far have had each hash. Those that look alike are told apart by their order.
    alike: HashMap<[u8; 16], u32>,
    /// The last offset and its column, so that a long line is counted once.
    counted: (usize, usize),
}

impl<'a> Namer<'a> {
    pub fn new(source: &'a Source, outline: &'a Outline) -> Self {
        Self { source, outline, alike: HashMap::new(), counted: (0, 1) }
    }

    pub fn name(&mut self, draft: Draft) -> Mutant {
        let id = self.id(&draft, self.outline);
        self.place(draft, id)
    }

    pub fn place(&mut self, draft: Draft, id: Arc<str>) -> Mutant {
        let line = self.source.line_of(draft.span.start);
        Mutant {
            id,
            file: self.source.path.clone(),
            line,
            column: self.column(line, draft.span.start),
            function: self.outline.name_at(draft.span),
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

    /// An id is a hash of the function's name, the code of the line and the edit, so that no change elsewhere alters
    /// it.
    pub fn id(&mut self, draft: &Draft, outline: &Outline) -> Arc<str> {
        let function = outline.named_function_at(draft.span);
        let bounds = function.map_or(self.source.whole(), |function| function.span);
        let (bytes, at) = (&self.source.bytes, draft.span.start);
        let mut start = bounds.start.max(at.saturating_sub(CONTEXT)).min(at);
        let mut end = bounds.end.min(at + CONTEXT).max(at);
        // Only LF ends a line here, since ids must stay the same in every version.
        start += memchr::memrchr(b'\n', &bytes[start..at]).unwrap_or(0);
        end = memchr::memchr(b'\n', &bytes[at..end]).map_or(end, |length| at + length);
        let comments = outline.comments.spans();
        if let Some(comment) = comments.get(comments.partition_point(|comment| comment.start < at)) {
            end = end.min(comment.start);
        }
        let parts = [
            self.source.path.as_bytes(),
            function.and_then(|function| function.name_in_id.as_deref()).unwrap_or_default().as_bytes(),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::discover::Scanner;
    use crate::language::Languages;

    /// The mutants that turn each `>` into `>=`.
    fn named(path: &str, text: &str) -> Vec<Mutant> {
        let languages = Languages::built_in();
        let (language, source) = (languages.named("r").unwrap(), Source::new(path, text.into()));
        let outline = Scanner::new(language, &[]).unwrap().outline(&source, &language.parse(&source.bytes));
        let mut namer = Namer::new(&source, &outline);
        let draft = |at| Draft {
            span: Span::new(at, at + 1),
            replacement: ">=".into(),
            rule: "boundary".into(),
            hint: String::new(),
        };
        text.match_indices('>').map(|(at, _)| namer.name(draft(at))).collect()
    }

    fn last_id(path: &str, text: &str) -> Arc<str> {
        named(path, text).pop().unwrap().id
    }

    /// Users commit ids in `mutate.accepted`, so these may never change.
    #[test]
    fn ids_are_fixed() {
        let long =
            format!("f <- function(a) {{\n  {0} > {0}\n  a > 1\n  a > 1\n  a > 1\n}}\n", "a+b+".repeat(40) + "c");
        assert_eq!(
            named("a.R", &long).iter().map(|mutant| &*mutant.id).collect::<Vec<_>>(),
            ["9fe9bdb06d39", "1f7e90a1c5de", "d303cc1876d9", "51193487d9ae"]
        );
        assert_eq!(&*id_in_suite("1", "php"), "977d6c7610cc");
    }

    #[test]
    fn an_id_depends_on_its_own_code_alone() {
        let id = last_id("a.R", "f <- function(a) a > 1");
        for same in ["\n\nf <- function( a )  a>1 # why", "g <- function(a) a > 1; f <- function(a) a > 1; h()"] {
            assert_eq!(last_id("a.R", same), id, "{same}");
        }
        for other in
            ["g <- function(a) a > 1", "f <- function(a, b) a > 1", "f <- function(a) a > 2", "f <- function(a) b > 1"]
        {
            assert_ne!(last_id("a.R", other), id, "{other}");
        }
        assert_eq!(last_id("a.R", "# above\na > 1 # beside"), last_id("a.R", "a > 1"));
        assert_ne!(last_id("b.R", "f <- function(a) a > 1"), id);
    }

    #[test]
    fn columns_count_characters() {
        let places: Vec<_> = named("a.R", "\u{feff}'é' > a & b > c\n\td > e")
            .iter()
            .map(|mutant| (mutant.line, mutant.column))
            .collect();
        assert_eq!(places, [(1, 5), (1, 13), (2, 4)]);
    }
}

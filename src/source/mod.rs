//! Source text as bytes: files, spans, edits, and errors that point into a file.

mod diagnostic;
mod diff;
mod span;
mod system;

use std::borrow::Cow;
use std::sync::Arc;

pub use diagnostic::{Diagnostic, Document, Place, nearest};
pub use diff::{Diff, DiffLine};
pub use span::{Span, SpanSet};
pub use system::{Doing, SystemError, below, write_atomically};

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// A file's bytes, in whatever encoding it was saved, with an index of its lines.
#[derive(Debug)]
pub struct Source {
    /// Relative to the project's folder.
    pub path: Arc<str>,
    pub bytes: Vec<u8>,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(path: &str, bytes: Vec<u8>) -> Self {
        let first = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        let later = memchr::memchr_iter(line_end(&bytes), &bytes).map(|newline| newline + 1);
        let line_starts = std::iter::once(first).chain(later).collect();
        Self { path: path.into(), bytes, line_starts }
    }

    pub fn hash(&self) -> String {
        blake3::hash(&self.bytes).to_hex()[..32].to_owned()
    }

    pub fn slice(&self, span: Span) -> &[u8] {
        &self.bytes[span.range()]
    }

    pub fn text(&self, span: Span) -> Cow<'_, str> {
        String::from_utf8_lossy(self.slice(span))
    }

    /// The span of the whole file, without a byte order mark.
    pub fn whole(&self) -> Span {
        Span::new(self.line_starts[0], self.bytes.len())
    }

    pub fn line_count(&self) -> usize {
        self.line_of(self.bytes.len().saturating_sub(1))
    }

    /// The line that holds `offset`, from 1.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset).max(1)
    }

    /// A line without its line ending; empty past the end of the file.
    pub fn line_span(&self, line: usize) -> Span {
        let start = self.line_starts.get(line - 1).map_or(self.bytes.len(), |&start| start);
        let end = self.line_starts.get(line).map_or(self.bytes.len(), |next| next - 1);
        Span::new(start, end - usize::from(self.bytes[start..end].ends_with(b"\r")))
    }

    /// The text between the start of the line and `offset`.
    pub fn line_before(&self, offset: usize) -> Cow<'_, str> {
        let start = self.line_span(self.line_of(offset)).start.min(offset);
        self.text(Span::new(start, offset))
    }

    /// The file with `replacement` in place of `span`.
    pub fn edited(&self, span: Span, replacement: &str) -> Vec<u8> {
        [&self.bytes[..span.start], replacement.as_bytes(), &self.bytes[span.end..]].concat()
    }
}

/// The byte that ends a file's lines: LF, or CR in a file that has no LF.
pub fn line_end(bytes: &[u8]) -> u8 {
    if bytes.contains(&b'\n') || !bytes.contains(&b'\r') { b'\n' } else { b'\r' }
}

/// Code on one line, cut to `limit` characters, for use inside a sentence.
pub fn abridge(code: &[u8], limit: usize) -> String {
    let head = &code[..code.len().min(limit * 8)];
    let text = String::from_utf8_lossy(head);
    let mut line = String::with_capacity(head.len());
    for word in text.split_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    let cut = line.char_indices().nth(limit).map(|(offset, _)| offset);
    if cut.is_some() || head.len() < code.len() {
        line.truncate(cut.unwrap_or(line.len()));
        line.push('…');
    }
    line
}

/// Text with its control characters made visible, so that it cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let visible = |character: char| match character {
        '\n' | '\t' => character,
        '\0'..='\x1f' => char::from_u32(0x2400 + character as u32).unwrap_or('\u{fffd}'),
        '\x7f'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ => character,
    };
    text.replace("\r\n", "\n").chars().map(visible).collect()
}

/// [`printable`] for a name or a sentence, which must also stay on its line.
pub fn printable_line(text: &str) -> String {
    printable(text).replace('\n', "␊")
}

/// A Markdown fence that `code` cannot close.
pub fn fence_for(code: &str) -> String {
    "`".repeat(code.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1)
}

/// Writes a number with its noun, as in "1 file" and "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_leave_out_the_bom_and_line_endings() {
        let source = Source::new("a", b"\xEF\xBB\xBFab\r\ncd\n".to_vec());
        assert_eq!(source.text(source.line_span(1)), "ab");
        assert_eq!(source.text(source.line_span(2)), "cd");
        assert_eq!(source.text(source.line_span(9)), "");
        assert_eq!((source.line_of(0), source.line_of(6), source.line_of(7)), (1, 1, 2));
        assert_eq!(source.line_count(), 2);
    }

    #[test]
    fn abridged_code_is_one_short_line() {
        assert_eq!(abridge(b"a +\n    b", 10), "a + b");
        assert_eq!(abridge("ééééé".as_bytes(), 3), "ééé…");
    }

    #[test]
    fn escapes_become_visible() {
        assert_eq!(printable("\x1b[2J\r\n\tx\r"), "␛[2J\n\tx␍");
        assert_eq!(printable_line("a\nb"), "a␊b");
    }
}

//! Captures a command's output in bounded memory: its start, its end, and the lines that match a pattern.

use regex::bytes::Regex;

const HEAD_BYTES: usize = 32 << 10;
const TAIL_BYTES: usize = 96 << 10;
const LINE_BYTES: usize = 4 << 10;
const KEPT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Capture<'a> {
    pattern: Option<&'a Regex>,
    head: Vec<u8>,
    tail: Vec<u8>,
    total: usize,
    line: Vec<u8>,
    kept_lines: Vec<String>,
    kept_bytes: usize,
}

impl<'a> Capture<'a> {
    pub fn new(pattern: Option<&'a Regex>) -> Self {
        Self { pattern, ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        keep_last(&mut self.tail, TAIL_BYTES, 2);
        if self.pattern.is_some() {
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', bytes) {
                self.line.extend(&bytes[start..end]);
                self.end_line();
                start = end + 1;
            }
            self.line.extend(&bytes[start..]);
            keep_last(&mut self.line, LINE_BYTES, 2);
        }
    }

    fn end_line(&mut self) {
        keep_last(&mut self.line, LINE_BYTES, 1);
        if self.line.contains(&0x1b) {
            self.line = anstream::adapter::strip_bytes(&self.line).into_vec();
        }
        if self.kept_bytes < KEPT_BYTES && self.pattern.is_some_and(|pattern| pattern.is_match(&self.line)) {
            self.kept_bytes += self.line.len() + size_of::<String>();
            self.kept_lines.push(String::from_utf8_lossy(&self.line).trim_end().to_owned());
        }
        self.line.clear();
    }

    pub fn kept_lines(&self) -> &[String] {
        &self.kept_lines
    }

    /// The output and the kept lines.
    pub fn finish(mut self) -> (String, Vec<String>) {
        self.end_line();
        keep_last(&mut self.tail, TAIL_BYTES, 1);
        let dropped = self.total - self.head.len() - self.tail.len();
        if dropped > 0 {
            self.head.extend(format!("\n[{dropped} bytes left out]\n").bytes());
        }
        self.head.extend(self.tail);
        let text = String::from_utf8_lossy(&self.head);
        (anstream::adapter::strip_str(&text).to_string(), self.kept_lines)
    }
}

/// Cuts `bytes` to its last `size` once it has grown to `slack` times that.
fn keep_last(bytes: &mut Vec<u8>, size: usize, slack: usize) {
    if bytes.len() > size * slack {
        bytes.drain(..bytes.len() - size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_outlives_a_flood() {
        let pattern = Regex::new("^done").unwrap();
        let mut capture = Capture::new(Some(&pattern));
        capture.push(&[0xff; 1 << 20]);
        capture.push(b"\n\x1b[32mdo");
        capture.push(b"ne: 3\x1b[0m\r\n");
        capture.push(&[b'x'; 1 << 20]);
        let (output, kept_lines) = capture.finish();
        assert_eq!(kept_lines, ["done: 3"]);
        assert!(output.len() < 200 << 10 && output.contains("bytes left out"));
    }
}

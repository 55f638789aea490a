//! Unified diffs as people and models write them, with line numbers and counts that may be wrong.

use std::path::Path;

use crate::discover::Subject;
use crate::source::{Source, Span};

#[derive(Default)]
struct Hunk<'a> {
    stated_line: usize,
    /// Each with its sign.
    lines: Vec<(u8, &'a [u8])>,
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.trim_ascii_end().split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line))
}

pub fn is_patch(text: &[u8]) -> bool {
    lines(text).any(|line| line.starts_with(b"@@ ") || line == b"@@" || line.starts_with(b"+++ "))
}

/// The source that the diff applies to, and its content afterwards.
pub fn apply(text: &[u8], subjects: &[Subject]) -> Result<(usize, Vec<u8>), (Option<usize>, String)> {
    let (mut names, mut hunks) = (Vec::new(), Vec::<Hunk>::new());
    let mut rest = lines(text).peekable();
    while let Some(line) = rest.next() {
        if let Some(new) = line.starts_with(b"--- ").then(|| rest.next_if(|next| next.starts_with(b"+++ "))).flatten() {
            names.push([line, new].map(|header| {
                String::from_utf8_lossy(&header[4..])
                    .split('\t')
                    .next()
                    .unwrap_or_default()
                    .trim_matches(['"', ' '])
                    .to_owned()
            }));
            hunks.push(Hunk::default());
        } else if line.starts_with(b"@@") {
            let number = String::from_utf8_lossy(line)
                .split(|c: char| !c.is_ascii_digit())
                .find_map(|digits| digits.parse().ok());
            hunks.push(Hunk { stated_line: number.unwrap_or(0), lines: Vec::new() });
        } else if line == b"-- " {
            break;
        } else if let Some(hunk) = hunks.last_mut().filter(|_| !line.starts_with(b"\\")) {
            hunk.lines.push(match line.split_first() {
                Some((&sign @ (b'+' | b'-' | b' '), content)) => (sign, content),
                _ => (b' ', line),
            });
        }
    }
    if names.len() > 1 {
        return Err((None, "it changes more than one place: its diff is of several files".into()));
    }
    hunks.retain(|hunk| hunk.lines.iter().any(|(sign, _)| *sign != b' '));
    let shared_parts = |index: &usize| {
        let parts = |path: &str| Path::new(path).iter().rev().map(ToOwned::to_owned).collect::<Vec<_>>();
        let ours = parts(&subjects[*index].source.path);
        names
            .iter()
            .flatten()
            .map(|name| parts(name).iter().zip(&ours).take_while(|(one, other)| one == other).count())
            .max()
            .unwrap_or(0)
    };
    let closest = (0..subjects.len()).map(|index| shared_parts(&index)).max().unwrap_or(0);
    let named: Vec<usize> = (0..subjects.len()).filter(|index| shared_parts(index) == closest).collect();
    let applied = named.iter().find_map(|&index| Some((index, patched(&subjects[index].source, &hunks)?)));
    applied.ok_or_else(|| {
        (
            named.first().copied().filter(|_| closest > 0),
            "its diff does not apply to any source file as it is now".into(),
        )
    })
}

fn patched(source: &Source, hunks: &[Hunk]) -> Option<Vec<u8>> {
    let (mut content, mut copied) = (Vec::new(), 0);
    for hunk in hunks {
        let old: Vec<&[u8]> =
            hunk.lines.iter().filter(|(sign, _)| *sign != b'+').map(|(_, text)| text.trim_ascii()).collect();
        let fits = |first: &usize| {
            (*first..).zip(&old).all(|(line, text)| source.slice(source.line_span(line)).trim_ascii() == *text)
        };
        let stated = hunk.stated_line + usize::from(old.is_empty());
        let mut line = (1..=source.line_count() + 1).filter(fits).min_by_key(|first| first.abs_diff(stated))?;
        content.extend(source.bytes.get(copied..source.line_span(line).start)?);
        for (sign, text) in &hunk.lines {
            let whole = Span::new(source.line_span(line).start, source.line_span(line + 1).start);
            match sign {
                b'+' => content.extend(text.iter().chain(b"\n")),
                b' ' => content.extend(source.slice(whole)),
                _ => {}
            }
            line += usize::from(*sign != b'+');
        }
        copied = source.line_span(line).start;
    }
    content.extend(&source.bytes[copied..]);
    Some(content)
}

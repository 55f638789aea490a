//! Whether two versions of a file differ in exactly one place, and the edit that makes the second.

use std::ops::Range;

use super::tokens::Parsed;
use crate::discover::splice;
use crate::source::Span;

/// Changes that spread over more tokens than this are not looked into.
const MAX_SPREAD: usize = 4000;
/// This many unchanged tokens set two changes apart.
const PARTING_GAP: usize = 3;

struct Hunk {
    old: Range<usize>,
    new: Range<usize>,
}

pub fn single_edit(original: &Parsed, changed: &Parsed) -> Result<(Span, Vec<u8>), String> {
    let (old, new) = (texts(original), texts(changed));
    let head = old.iter().zip(&new).take_while(|(one, other)| one == other).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(one, other)| one == other).count();
    let whole = Hunk { old: head..old.len() - tail, new: head..new.len() - tail };
    if whole.old.is_empty() && whole.new.is_empty() {
        return Err("it changes nothing but formatting and comments".into());
    }
    let line =
        |token: usize| original.source.line_of(original.tokens.get(token).map_or(usize::MAX, |token| token.start));
    let several = |last: usize| format!("it changes more than one place: lines {} and {}", line(head), line(last));
    if whole.old.len().min(whole.new.len()) > MAX_SPREAD {
        return Err(several(whole.old.end - 1));
    }
    let hunks = hunks(&old, &new, &whole);
    let nesting = |tokens: &[&[u8]]| {
        tokens
            .iter()
            .map(|token| {
                i32::from(matches!(*token, b"(" | b"[" | b"{")) - i32::from(matches!(*token, b")" | b"]" | b"}"))
            })
            .sum::<i32>()
    };
    let opened = |hunk: &Hunk| nesting(&new[hunk.new.clone()]) - nesting(&old[hunk.old.clone()]);
    let mut open = 0;
    for [first, second] in hunks.array_windows() {
        open += opened(first);
        let gap = &old[first.old.end..second.old.start];
        let swaps =
            old[first.old.clone()] == new[second.new.clone()] && old[second.old.clone()] == new[first.new.clone()];
        let closes = open != 0 && opened(second) != 0;
        let both_substitute = [first, second].iter().all(|hunk| hunk.old.len() == 1 && hunk.new.len() == 1);
        let on_two_lines =
            !first.old.is_empty() && !second.old.is_empty() && line(first.old.end - 1) != line(second.old.start);
        let is_near = gap.len() < PARTING_GAP && !gap.contains(&&b";"[..]) && !both_substitute && !on_two_lines;
        if !(is_near || closes || swaps) {
            return Err(several(second.old.start));
        }
    }
    Ok(edit(original, changed, &whole))
}

fn texts(parsed: &Parsed) -> Vec<&[u8]> {
    parsed.tokens.iter().map(|&token| parsed.source.slice(token)).collect()
}

fn hunks(old: &[&[u8]], new: &[&[u8]], whole: &Hunk) -> Vec<Hunk> {
    let lines = |tokens: &[&[u8]]| tokens.iter().map(|token| format!("{}\n", token.escape_ascii())).collect::<String>();
    let (old_lines, new_lines) = (lines(&old[whole.old.clone()]), lines(&new[whole.new.clone()]));
    let patch = diffy::DiffOptions::new().set_context_len(old.len() + new.len()).create_patch(&old_lines, &new_lines);
    let (mut at_old, mut at_new) = (whole.old.start, whole.new.start);
    let mut hunks: Vec<Hunk> = Vec::new();
    for line in patch.hunks().iter().flat_map(diffy::Hunk::lines) {
        let (from_old, from_new) = (at_old, at_new);
        at_old += usize::from(!matches!(line, diffy::Line::Insert(_)));
        at_new += usize::from(!matches!(line, diffy::Line::Delete(_)));
        match hunks.last_mut() {
            _ if matches!(line, diffy::Line::Context(_)) => {}
            Some(last) if (last.old.end, last.new.end) == (from_old, from_new) => {
                (last.old.end, last.new.end) = (at_old, at_new)
            }
            _ => hunks.push(Hunk { old: from_old..at_old, new: from_new..at_new }),
        }
    }
    hunks
}

/// The changed tokens alone, or with the space around them where that may matter.
fn edit(original: &Parsed, changed: &Parsed, hunk: &Hunk) -> (Span, Vec<u8>) {
    let wide = |parsed: &Parsed, range: &Range<usize>| {
        let (whole, before) = (parsed.source.whole(), range.start.checked_sub(1));
        Span::new(
            before.map_or(whole.start, |before| parsed.tokens[before].end),
            parsed.tokens.get(range.end).map_or(whole.end, |after| after.start),
        )
    };
    let tight = |parsed: &Parsed, range: &Range<usize>| {
        let (tokens, around) = (&parsed.tokens[range.clone()], wide(parsed, range));
        let span = tokens.first()?.joined(*tokens.last()?);
        let breaks = [Span::new(around.start, span.start), Span::new(span.end, around.end)]
            .map(|gap| parsed.source.slice(gap).contains(&b'\n'));
        Some((span, breaks))
    };
    match (tight(original, &hunk.old), tight(changed, &hunk.new)) {
        (Some((old, breaks)), Some((new, new_breaks))) if breaks == new_breaks => {
            splice::fit(&original.source.bytes, old, changed.source.slice(new).to_vec())
        }
        _ => {
            let (old, new) = (wide(original, &hunk.old), changed.source.slice(wide(changed, &hunk.new)));
            Some(splice::trimmed(&original.source.bytes, old, new))
                .filter(|(_, text)| str::from_utf8(text).is_ok())
                .unwrap_or((old, new.to_vec()))
        }
    }
}

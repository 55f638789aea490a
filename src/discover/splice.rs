//! Fits a replacement into the code around it, so that no tokens run together and no spaces are left over.

use crate::source::Span;

/// The edit with the spaces that it needs, and without those that a deletion would strand.
pub fn fit(text: &[u8], mut span: Span, mut replacement: Vec<u8>) -> (Span, Vec<u8>) {
    if replacement.is_empty() {
        span = with_stranded_space(text, span);
    }
    let (before, original, after) = (&text[..span.start], &text[span.range()], &text[span.end..]);
    // A joint that the original had as well is known to be read apart.
    let needs_space = |left: &[u8], right: &[u8], old_left: &[u8], old_right: &[u8]| {
        joint(left, right).is_some() && joint(left, right) != joint(old_left, old_right)
    };
    if replacement.is_empty() {
        if joint(before, after).is_some() {
            replacement.push(b' ');
        }
        return (span, replacement);
    }
    if needs_space(&replacement, after, original, after) {
        replacement.push(b' ');
    }
    if needs_space(before, &replacement, before, original) {
        replacement.insert(0, b' ');
    }
    (span, replacement)
}

fn with_stranded_space(text: &[u8], span: Span) -> Span {
    let is_blank = |byte: &&u8| matches!(**byte, b' ' | b'\t');
    let start = span.start - text[..span.start].iter().rev().take_while(is_blank).count();
    let end = span.end + text[span.end..].iter().take_while(is_blank).count();
    let opens = text[..start].last().is_none_or(|byte| b"([\n".contains(byte));
    let closes = text.get(span.end).is_none_or(|byte| b")];,\r\n".contains(byte));
    match (opens, closes) {
        (false, true) if b"{,;".contains(&text[start - 1]) => span,
        (false, true) => Span::new(start, span.end),
        _ if opens || start < span.start => Span::new(span.start, end),
        _ => span,
    }
}

/// How the end of `left` and the start of `right` could be read as one token.
fn joint(left: &[u8], right: &[u8]) -> Option<(u8, u8)> {
    let (&last, &first) = (left.last()?, right.first()?);
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
    let is_quote = |byte: u8| byte == b'"' || byte == b'\'';
    let is_operator = |byte: u8| b"+-*/%<>=!&|^.?:~".contains(&byte);
    let ends_in_number = || left.iter().rev().take_while(|byte| is_word(**byte)).last().is_some_and(u8::is_ascii_digit);
    match (last, first) {
        _ if (is_word(last) || is_quote(last)) && (is_word(first) || is_quote(first)) => Some((b'a', b'a')),
        _ if is_operator(last) && is_operator(first) => Some((last, first)),
        (b'.', b'0'..=b'9') => Some((b'.', b'0')),
        (_, b'.') if ends_in_number() => Some((b'0', b'.')),
        (b'e' | b'E', b'+' | b'-') if ends_in_number() => Some((b'e', b'+')),
        _ => None,
    }
}

/// The smallest form of an edit, which is the same for any two edits that give the same file.
pub fn canonical(text: &[u8], span: Span, replacement: &[u8]) -> (Span, Vec<u8>) {
    let (mut span, mut inserted) = trimmed(text, span, replacement);
    while span.start > 0 && (inserted.is_empty() != (span.size() == 0)) {
        let last = inserted.last().copied().unwrap_or(text[span.end - 1]);
        if text[span.start - 1] != last {
            break;
        }
        span = Span::new(span.start - 1, span.end - 1);
        if !inserted.is_empty() {
            inserted.rotate_right(1);
        }
    }
    (span, inserted)
}

/// The edit without the bytes that it leaves as they are.
pub fn trimmed(text: &[u8], span: Span, replacement: &[u8]) -> (Span, Vec<u8>) {
    let original = &text[span.range()];
    let head = original.iter().zip(replacement).take_while(|(old, new)| old == new).count();
    let tails = original[head..].iter().rev().zip(replacement[head..].iter().rev());
    let tail = tails.take_while(|(old, new)| old == new).count();
    (Span::new(span.start + head, span.end - tail), replacement[head..replacement.len() - tail].to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spliced(marked: &str, replacement: &str) -> String {
        let (start, end) = (marked.find('«').unwrap(), marked.find('»').unwrap() - '«'.len_utf8());
        let text = marked.replace(['«', '»'], "");
        let (span, replacement) = fit(text.as_bytes(), Span::new(start, end), replacement.into());
        format!("{}{}{}", &text[..span.start], String::from_utf8(replacement).unwrap(), &text[span.end..])
    }

    #[test]
    fn tokens_never_glue() {
        for (marked, replacement, expected) in [
            ("a«+»-b", "-", "a- -b"),
            ("a«*»*p", "/", "a/ *p"),
            ("«0x1d»+1", "0x1e", "0x1e +1"),
            ("0x1e«*»1", "+", "0x1e +1"),
            ("1«+»2", ".", "1 . 2"),
            ("x«>»-1", "<", "x< -1"),
            ("x<«0»", "-1", "x< -1"),
            ("return«!»x", "", "return x"),
            ("a+«-»+b", "", "a+ +b"),
            ("return«(x)»;", "\"\"", "return \"\";"),
        ] {
            assert_eq!(spliced(marked, replacement), expected);
        }
    }

    #[test]
    fn no_space_is_added_or_left_without_need() {
        for (marked, replacement, expected) in [
            ("a«>»b", ">=", "a>=b"),
            ("«0»..5", "1", "1..5"),
            ("a«+=»-b", "-=", "a-=-b"),
            ("size«+»1", "-", "size-1"),
            ("(a «&& b»)", "", "(a)"),
            ("(«a &&» b)", "", "(b)"),
            ("if «a &&» b", "", "if b"),
            ("return «!»x", "", "return x"),
        ] {
            assert_eq!(spliced(marked, replacement), expected);
        }
    }

    #[test]
    fn edits_with_one_result_have_one_form() {
        let text = b"a && a && a";
        assert_eq!(canonical(text, Span::new(0, 5), b""), canonical(text, Span::new(6, 11), b""));
        assert_eq!(canonical(b"xx", Span::new(0, 1), b"xx"), canonical(b"xx", Span::new(1, 2), b"xx"));
        assert_ne!(canonical(text, Span::new(2, 4), b"||"), canonical(text, Span::new(7, 9), b"||"));
    }
}

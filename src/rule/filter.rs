//! The filters that a template can put a capture through.

use crate::source::Diagnostic;

#[derive(Clone, Debug)]
pub enum Filter {
    /// Puts the code in parentheses, unless it binds as tightly without.
    Group,
    /// Takes away the parentheses around the code.
    Bare,
    /// Adds to a number, and keeps its radix and its suffix.
    Add(i64),
    /// Changes the character of a quoted literal to a near one.
    Other,
    /// Gives up to this many expressions of the named type.
    Values(usize),
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["group"] => Ok(Self::Group),
            ["bare"] => Ok(Self::Bare),
            ["other"] => Ok(Self::Other),
            ["values"] => Ok(Self::Values(usize::MAX)),
            ["values", count] if let Ok(count) = count.parse() => Ok(Self::Values(count)),
            ["add", amount] if let Ok(amount) = amount.parse() => Ok(Self::Add(amount)),
            _ => Err(Diagnostic::unknown("filter", text, ["group", "bare", "other", "values", "add 1"])),
        }
    }

    pub fn apply(&self, text: &[u8], values_of: impl Fn(&[u8]) -> Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        let changed = |change: &dyn Fn(&str) -> Option<String>| {
            str::from_utf8(text).ok().and_then(change).map(String::into_bytes).into_iter().collect()
        };
        match self {
            Self::Group if binds_tightly(text) => vec![text.to_vec()],
            Self::Group => vec![[b"(", text, b")"].concat()],
            Self::Bare => vec![
                text.strip_prefix(b"(").and_then(|rest| rest.strip_suffix(b")")).unwrap_or(text).trim_ascii().to_vec(),
            ],
            Self::Add(amount) => changed(&|number| add(number, *amount)),
            Self::Other => changed(&other_character),
            Self::Values(count) => values_of(text).into_iter().take(*count).collect(),
        }
    }
}

/// Whether code needs no parentheses as an operand: it is in brackets, or is a name with any calls, indexes and
/// members.
fn binds_tightly(code: &[u8]) -> bool {
    let mut depth = 0;
    let mut quote = None;
    let mut bytes = code.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => {
                bytes.next();
            }
            (Some(open), _) => quote = (byte != open).then_some(open),
            (_, b'"' | b'\'') => quote = Some(byte),
            (_, b'(' | b'[') => depth += 1,
            (_, b')' | b']') => depth -= 1,
            _ if depth > 0 || byte.is_ascii_alphanumeric() || b"_$".contains(&byte) => {}
            // A dot before `$` or a quote joins strings; before a name it selects a member.
            (_, b'.') if bytes.peek().is_some_and(u8::is_ascii_alphabetic) => {}
            (_, b'-') if bytes.next_if_eq(&b'>').is_some() => {}
            (_, b':') if bytes.next_if_eq(&b':').is_some() => {}
            _ => return false,
        }
    }
    quote.is_none()
}

fn add(literal: &str, amount: i64) -> Option<String> {
    let (sign, unsigned) = literal.strip_prefix('-').map_or((1, literal), |rest| (-1, rest));
    let (radix, prefix_length) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, 2),
        [b'0', b'b' | b'B', ..] => (2, 2),
        [b'0', b'o' | b'O', ..] => (8, 2),
        [b'0', rest @ ..] if rest.first().is_some_and(u8::is_ascii_digit) && !unsigned.contains(['8', '9', '.']) => {
            (8, 1)
        }
        _ => (10, 0),
    };
    let (prefix, body) = unsigned.split_at(prefix_length);
    let digits_end = |is_digit: &dyn Fn(char) -> bool| {
        body[..body.find(|c| !is_digit(c) && c != '_' && c != '\'').unwrap_or(body.len())].trim_end_matches('_').len()
    };
    let (digits, suffix) = body.split_at(digits_end(&|c| c.is_digit(radix)));
    let clean = |digits: &str| digits.replace(['_', '\''], "");
    if radix == 10 && suffix.starts_with(['.', 'e', 'E']) {
        let (digits, suffix) = body.split_at(digits_end(&|c| c.is_ascii_digit() || ".eE+-".contains(c)));
        let value = sign as f64 * clean(digits).parse::<f64>().ok()?;
        let sum = ((value + amount as f64) * 1e12).round() / 1e12;
        return (sum.is_finite() && value.abs() < 1e15).then(|| format!("{sum:?}{suffix}"));
    }
    if suffix.contains(['.', 'p', 'P']) {
        return None;
    }
    let sum = (sign * i128::from_str_radix(&clean(digits), radix).ok()?).checked_add(amount.into())?;
    let (size, width) = (sum.unsigned_abs(), clean(digits).len());
    let digits = match radix {
        2 => format!("{size:0width$b}"),
        8 => format!("{size:0width$o}"),
        16 if digits.contains(|c: char| c.is_ascii_lowercase()) => format!("{size:0width$x}"),
        16 => format!("{size:0width$X}"),
        _ => size.to_string(),
    };
    Some(format!("{}{prefix}{digits}{suffix}", if sum < 0 { "-" } else { "" }))
}

fn other_character(literal: &str) -> Option<String> {
    let open = literal.find(['\'', '"'])? + 1;
    let close = literal.len().checked_sub(1).filter(|&close| close > open)?;
    let other = match literal.as_bytes()[open..close] {
        [letter @ b'a'..=b'z'] => letter.to_ascii_uppercase(),
        [letter @ b'A'..=b'Z'] => letter.to_ascii_lowercase(),
        [digit @ b'0'..=b'8'] => digit + 1,
        [b'9'] => b'8',
        _ => b'x',
    };
    Some(format!("{}{}{}", &literal[..open], other as char, literal.get(close..)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_radix_and_suffix() {
        for (literal, amount, expected) in [
            ("9", 1, "10"),
            ("0", -1, "-1"),
            ("-1", 1, "0"),
            ("0xfeu", 1, "0xffu"),
            ("0x0F", 1, "0x10"),
            ("0b011", 1, "0b100"),
            ("0777", 1, "01000"),
            ("1'000ULL", -1, "999ULL"),
            ("1_000_usize", 1, "1001_usize"),
            ("5L", 1, "6L"),
            ("0.1f", 1, "1.1f"),
            (".5", -1, "-0.5"),
            ("1e3", 1, "1001.0"),
            ("2.5_f64", 1, "3.5_f64"),
        ] {
            assert_eq!(add(literal, amount).as_deref(), Some(expected), "{literal}");
        }
        assert_eq!((add("1e300", 1), add("0x1.8p3", 1), add("x", 1)), (None, None, None));
    }

    #[test]
    fn only_loose_code_is_grouped() {
        for code in ["a", "$a->b(c + d)[0]", "(a || b)", "std::f(\")\")", "a.b", "'x y'"] {
            assert!(binds_tightly(code.as_bytes()), "{code}");
        }
        for code in ["a + b", "(a)+(b)", "1:n", "-a", "$a.$b", "f(\"(\") + g(\")\")"] {
            assert!(!binds_tightly(code.as_bytes()), "{code}");
        }
    }
}

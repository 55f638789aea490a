//! A value as a runtime reports it, or as a literal spells it.

use std::cmp::Ordering;

use super::Spelling;

/// Runtimes report at most this many bytes of a string.
const TEXT_BYTES: usize = 64;
/// A longer string is shown cut short.
const SHOWN_CHARACTERS: usize = 30;
/// Runtimes compare numbers as floats, which are exact below this.
const EXACT: f64 = (1u64 << 53) as f64;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer(i128),
    Float(f64),
    /// A float of 32 bits, which is printed with fewer digits.
    Single(f32),
    Boolean(bool),
    Character(char),
    Text(Vec<u8>),
    /// A pointer. It can be compared, and is never shown.
    Address(u64),
    Null,
    /// R's `NA`.
    Missing,
    /// An empty array.
    Empty,
    /// Anything that could only be looked at by running the user's code.
    Other,
}

impl Value {
    /// Reads a letter for the kind and hexadecimal bytes, as `docs/runtime.md` describes them.
    pub fn decode(text: &str) -> Self {
        let (kind, digits) = text.split_at_checked(1).unwrap_or_default();
        let bytes = hex::decode(digits).unwrap_or_default();
        match (kind, <[u8; 8]>::try_from(&bytes[..])) {
            ("i", Ok(word)) => Self::Integer(i64::from_ne_bytes(word).into()),
            ("u", Ok(word)) => Self::Integer(u64::from_ne_bytes(word).into()),
            ("f", Ok(word)) => Self::Float(f64::from_ne_bytes(word)),
            ("g", Ok(word)) => Self::Single(f64::from_ne_bytes(word) as f32),
            ("p", Ok(word)) => Self::Address(u64::from_ne_bytes(word)),
            ("c", Ok(word)) => {
                let code = i64::from_ne_bytes(word);
                u32::try_from(code).ok().and_then(char::from_u32).map_or(Self::Integer(code.into()), Self::Character)
            }
            ("b", _) => Self::Boolean(bytes.iter().any(|&byte| byte != 0)),
            ("s", _) => Self::Text(bytes),
            ("z", _) => Self::Null,
            ("n", _) => Self::Missing,
            ("e", _) => Self::Empty,
            _ => Self::Other,
        }
    }

    /// The value of a plain literal.
    pub fn of_literal(code: &str, spelling: &Spelling) -> Option<Self> {
        let code = code.trim();
        if let Some(truth) = spelling.booleans.iter().position(|word| word.eq_ignore_ascii_case(code)) {
            return Some(Self::Boolean(truth == 1));
        }
        let escapes =
            [(r"'\n'", '\n'), (r"'\t'", '\t'), (r"'\r'", '\r'), (r"'\0'", '\0'), (r"'\\'", '\\'), (r"'\''", '\'')];
        if let Some((_, character)) =
            escapes.iter().find(|(text, _)| spelling.has_characters && *text == code.trim_start_matches('b'))
        {
            return Some(Self::Character(*character));
        }
        let quoted = |quote: char| {
            let inner = code.trim_start_matches('b').strip_prefix(quote)?.strip_suffix(quote)?;
            (!inner.contains([quote, '\\', '$'])).then_some(inner)
        };
        match (code, quoted('\''), quoted('"')) {
            _ if spelling.null.eq_ignore_ascii_case(code) => Some(Self::Null),
            ("NA", ..) => Some(Self::Missing),
            ("[]", ..) => Some(Self::Empty),
            (_, Some(inner), _) if spelling.has_characters => inner.parse().ok().map(Self::Character),
            (_, Some(inner), _) | (_, _, Some(inner)) => Some(Self::Text(inner.into())),
            _ => number(code),
        }
    }

    /// Its place among numbers, if runtimes can tell it from its neighbours.
    pub fn number(&self) -> Option<f64> {
        let number = match *self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => return Some(float).filter(|float| float.is_finite()),
            Self::Single(float) => return Some(f64::from(float)).filter(|float| float.is_finite()),
            Self::Character(character) => f64::from(character as u32),
            Self::Address(address) => address as f64,
            _ => return None,
        };
        (number.abs() < EXACT).then_some(number)
    }

    pub fn order(&self, other: &Self) -> Option<Ordering> {
        self.number()?.partial_cmp(&other.number()?)
    }

    /// Whether two values are the same, where that is known.
    pub fn equals(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Text(one), Self::Text(other)) => (one.len().min(other.len()) < TEXT_BYTES).then(|| one == other),
            (Self::Boolean(one), Self::Boolean(other)) => Some(one == other),
            (Self::Null, Self::Null) | (Self::Missing, Self::Missing) | (Self::Empty, Self::Empty) => Some(true),
            // A number may stand for a null pointer.
            (Self::Null, Self::Integer(0)) | (Self::Integer(0), Self::Null) => None,
            (Self::Null | Self::Missing | Self::Empty, _) | (_, Self::Null | Self::Missing | Self::Empty) => {
                Some(false)
            }
            _ => self.order(other).map(Ordering::is_eq),
        }
    }

    /// As the language prints it. Some values cannot be shown.
    pub fn show(&self, spelling: &Spelling) -> Option<String> {
        let float = |text: String| match text.strip_suffix(".0") {
            Some(whole) if !spelling.marks_floats => whole.to_owned(),
            _ => text,
        };
        Some(match self {
            Self::Integer(integer) => integer.to_string(),
            Self::Float(number) => {
                let rounded: f64 = format!("{number:.*e}", spelling.digits - 1).parse().unwrap_or(*number);
                // A number that would round to a much shorter one may be just beside a boundary.
                let shorter: f64 = format!("{number:.*e}", spelling.digits - 3).parse().unwrap_or(*number);
                let is_telling = shorter == rounded || rounded.fract() == 0.0;
                float(format!("{:?}", if is_telling { *number } else { rounded }))
            }
            Self::Single(number) => float(format!("{number:?}")),
            Self::Boolean(truth) => spelling.booleans[usize::from(*truth)].clone(),
            Self::Character(character) => format!("{character:?}"),
            Self::Text(bytes) => {
                let text = String::from_utf8_lossy(bytes);
                let head: String = text.chars().take(SHOWN_CHARACTERS).collect();
                format!("{head:?}{}", if head.len() < text.len() { "…" } else { "" })
            }
            Self::Null => spelling.null.clone(),
            Self::Missing => "NA".into(),
            Self::Empty => "[]".into(),
            Self::Address(_) | Self::Other => return None,
        })
    }
}

/// A number with any sign, radix, separators and suffix.
fn number(code: &str) -> Option<Value> {
    let (sign, code) = code.strip_prefix('-').map_or((1, code), |rest| (-1, rest.trim_start()));
    let code = code.replace(['_', '\''], "").to_ascii_lowercase();
    let (radix, digits) = match code.as_bytes() {
        [b'0', b'x', ..] => (16, &code[2..]),
        [b'0', b'b', ..] => (2, &code[2..]),
        [b'0', b'o', ..] => (8, &code[2..]),
        // Languages do not agree on what a leading zero means.
        [b'0', b'0'..=b'9', ..] => return None,
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (10, &code[..]),
        _ => return None,
    };
    let is_suffix = |letter: char| "iulz".contains(letter) || radix == 10 && letter == 'f';
    let (digits, suffix) = digits.split_at(digits.find(is_suffix).unwrap_or(digits.len()));
    if !suffix.chars().all(|letter| letter.is_ascii_alphanumeric()) {
        return None;
    }
    match (i128::from_str_radix(digits, radix), suffix) {
        (Ok(integer), _) if !suffix.starts_with('f') => Some(Value::Integer(sign * integer)),
        (_, "f" | "f32") => Some(Value::Single(sign as f32 * digits.parse::<f32>().ok()?)),
        _ if radix == 10 => Some(Value::Float(sign as f64 * digits.parse::<f64>().ok()?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelling() -> Spelling {
        let booleans = ["false".into(), "true".into()];
        Spelling { booleans, null: "None".into(), has_characters: true, marks_floats: true, digits: 7 }
    }

    #[test]
    fn literals_are_read_and_other_code_is_not() {
        let shown = |code: &str| Value::of_literal(code, &spelling())?.show(&spelling());
        for (code, expected) in [
            ("1_000usize", "1000"),
            ("-0xfeU", "-254"),
            ("5L", "5"),
            ("0.1f", "0.1"),
            ("1e3", "1000.0"),
            ("1.23456789", "1.234568"),
            ("0.99999999", "0.99999999"),
            ("1700000123.0", "1700000123.0"),
            ("2_f64", "2.0"),
            ("b'x'", "'x'"),
            (r"b'\n'", r"'\n'"),
            ("TRUE", "true"),
            ("\"a b\"", "\"a b\""),
        ] {
            assert_eq!(shown(code).as_deref(), Some(expected), "{code}");
        }
        for code in ["010", "1 + n", "1u + n", "inf", "\"a\" + \"b\"", "\"$name\"", "'\\x41'", "n"] {
            assert_eq!(shown(code), None, "{code}");
        }
    }

    #[test]
    fn a_long_string_is_cut_and_its_escapes_stay_text() {
        let value = Value::decode(&format!("s1b0a{}", "61".repeat(62)));
        assert_eq!(value.show(&spelling()).unwrap(), format!("\"\\u{{1b}}\\n{}\"…", "a".repeat(28)));
        assert_eq!((value.equals(&value), value.equals(&Value::Text("a".into()))), (None, Some(false)));
    }

    #[test]
    fn integers_that_a_float_cannot_hold_have_no_order() {
        assert_eq!(Value::Integer(1 << 53).order(&Value::Integer(1)), None);
        assert_eq!(Value::Integer(2).order(&Value::Float(2.5)), Some(Ordering::Less));
    }
}

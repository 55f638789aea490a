//! Finds constants that only number the cases of an enumeration. Any distinct numbers would do, so no test
//! can tell if one of them changes.

use crate::source::{Source, Span};

/// Picks from the values of a file's constants those that form a series, such as 0, 1, 2 or 1, 2, 4.
pub fn enumerated(source: &Source, mut values: Vec<Span>) -> Vec<Span> {
    values.sort_unstable();
    values.dedup();
    let numbers: Vec<(Span, Option<u64>)> = values.into_iter().map(|span| (span, number(&source.text(span)))).collect();
    let follows = |(_, before): &(Span, Option<u64>), (_, after): &(Span, Option<u64>)| match (*before, *after) {
        (Some(before), Some(after)) => {
            before.checked_add(1) == Some(after) || before.is_power_of_two() && before.checked_mul(2) == Some(after)
        }
        _ => false,
    };
    // Two numbers may follow each other by chance, unless they are 0 and 1.
    let is_series = |run: &&[(Span, Option<u64>)]| run.len() > 2 || run.len() == 2 && run[0].1 == Some(0);
    numbers.chunk_by(follows).filter(is_series).flatten().map(|(span, _)| *span).collect()
}

fn number(literal: &str) -> Option<u64> {
    let (radix, rest) = match literal.split_at_checked(2) {
        Some(("0x" | "0X", rest)) => (16, rest),
        Some(("0b" | "0B", rest)) => (2, rest),
        _ => (10, literal),
    };
    let digits: String = rest.chars().filter(|&c| c != '_').take_while(|c| c.is_digit(radix)).collect();
    u64::from_str_radix(&digits, radix).ok()
}

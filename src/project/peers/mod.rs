//! The settings of other mutation testers, carried over into ours.

pub mod cargo_mutants;
pub mod infection;

use super::Guess;

/// An `[[ignore]]` table. Keys with no value are left out.
fn ignore(keys: &[(&str, Option<toml::Value>)], reason: &str) -> toml::Table {
    let given = keys.iter().filter_map(|(key, value)| Some((key.to_string(), value.clone()?)));
    given.chain([("reason".to_owned(), reason.into())]).collect()
}

/// Says where settings came from, and which of them have no counterpart.
fn conclude(guess: &mut Guess, file: &str, left: &[String]) {
    guess.about += &format!(" with {file}");
    if !left.is_empty() {
        guess.notes.push(format!("Not carried over from {file}: {}.", left.join(", ")));
    }
}

/// Sets `min_timeout`. Another tool's limit is for the tests of one mutant, and ours is for the whole suite, so theirs
/// can only be a lower bound.
fn set_least_timeout(guess: &mut Guess, seconds: Option<f64>) {
    if let Some(seconds) = seconds.filter(|&seconds| seconds > 0.0) {
        guess.set("min_timeout", format!("{}s", seconds.ceil()));
    }
}

//! Which observed values must not be shown, since they look like secrets or come from the environment.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::observe::Value;

/// Text shorter than this may be part of a variable by chance, so it is hidden only if it is a variable's whole value.
const LEAST_PART: usize = 6;
/// A number with fewer digits may equal a variable by chance, so it is hidden only if the project itself sets that.
const LEAST_NUMBER: usize = 4;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid regex")
}

/// No value is shown of code with these words.
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i:passw|passphrase|passcode|pwd|secret|credential|getenv)|_SERVER",
        r"|(?:(?:\b|_)(?i:pin|otp|cvv|env)|Pin|Otp|Cvv|Env)(?:[^a-z]|$)",
    ))
});
/// No string is shown of code with these words. Its numbers are more often a kind of token or a length.
static SECRET_TEXT_NAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)token|(?:api|access|private|signing|app|licen[cs]e).?key|auth(?:[^o]|ori|$)|bearer|salt|nonce|signature|cookie|session|dsn",
    )
});
static SECRET_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i:passw|secret|s3cr|(?:token|key|pwd)\W*[=:]|bearer |basic )|-----BEGIN|://[^/ ]*:[^/ ]*@",
        r"|\b(?:AKIA|ASIA|AIza|eyJ|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sprw]k[-_]|hf_|npm_)\w",
    ))
});
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"[A-Za-z0-9+/=_-]{16,}"));
/// A value in a file of variables, or in PHPUnit's configuration.
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(?m)^\s*(?:export\s+)?\w+\s*=\s*["']?([^"'\r\n]+)|<(?:env|server)\s[^>]*\bvalue=["']([^"']+)"#)
});

pub struct Secrets {
    /// The value of each variable, and whether the project sets it.
    variables: Vec<(String, bool)>,
}

impl Secrets {
    /// The commands get `env` on top of this process's variables, and frameworks read more from files in `dir`.
    pub fn new(env: &BTreeMap<String, String>, dir: &Path) -> Self {
        let inherited = std::env::vars_os().map(|(_, value)| (value.to_string_lossy().into_owned(), false));
        let mut variables: Vec<(String, bool)> =
            inherited.chain(env.values().map(|value| (value.clone(), true))).collect();
        let folders = [dir.to_owned()].into_iter().chain(dirs::home_dir());
        for entry in folders.flat_map(std::fs::read_dir).flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if [".env", ".Renviron", "phpunit."].iter().any(|start| name.starts_with(start)) && entry.path().is_file() {
                let bytes = std::fs::read(entry.path()).unwrap_or_default();
                for groups in ASSIGNED.captures_iter(&String::from_utf8_lossy(&bytes)) {
                    variables
                        .extend(groups.get(1).or(groups.get(2)).map(|value| (value.as_str().trim().to_owned(), true)));
                }
            }
        }
        Self { variables }
    }

    /// Whether a value must not be shown. `names` is the code that it belongs to.
    pub fn hides(&self, value: &Value, names: &[&str]) -> bool {
        let is_named = |pattern: &Regex| names.iter().any(|name| pattern.is_match(name));
        let text = match value {
            Value::Text(bytes) if !bytes.is_empty() => String::from_utf8_lossy(bytes),
            Value::Integer(_) | Value::Float(_) | Value::Single(_) | Value::Character(_) => {
                let is_number = |text: &str| match value {
                    Value::Integer(integer) => text.parse() == Ok(*integer),
                    Value::Float(float) => text.parse() == Ok(*float),
                    _ => text.parse().ok().is_some_and(|number| Some(number) == value.number()),
                };
                let is_it = |(variable, is_own): &(String, bool)| {
                    (*is_own || variable.len() >= LEAST_NUMBER) && is_number(variable)
                };
                return is_named(&SECRET_NAME) || self.variables.iter().any(is_it);
            }
            _ => return false,
        };
        let is_random = |word: regex::Match| {
            let has = |is_kind: fn(&char) -> bool| word.as_str().chars().any(|character| is_kind(&character));
            has(char::is_ascii_digit) && has(char::is_ascii_alphabetic) || word.len() >= 32
        };
        // The text has been cut short, so it may hold only the start of a variable.
        let is_variable = |(variable, _): &(String, bool)| {
            *variable == text
                || variable.len() >= LEAST_PART
                    && text.contains(&variable[..variable.floor_char_boundary(LEAST_PART * 2)])
                || text.len() >= LEAST_PART && variable.contains(text.trim_end_matches('\u{fffd}'))
        };
        is_named(&SECRET_NAME)
            || is_named(&SECRET_TEXT_NAME)
            || SECRET_TEXT.is_match(&text)
            || LONG_WORD.find_iter(&text).any(is_random)
            || self.variables.iter().any(is_variable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_variables_are_hidden_and_ordinary_values_are_not() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(".env.testing"), "export DB_USER='marigold'\nLIMIT=7\n").unwrap();
        std::fs::write(folder.path().join("phpunit.xml"), "<php><env name=\"A\" value=\"from-xml\"/></php>").unwrap();
        let secrets = Secrets::new(
            &BTreeMap::from(
                [("REGION", "north-pole-9"), ("PHRASE", "legal winner thank year wave"), ("ID", "1098765432109876543")]
                    .map(|(name, value)| (name.into(), value.into())),
            ),
            folder.path(),
        );
        let hides = |text: &str, name: &str| secrets.hides(&Value::Text(text.into()), &[name]);
        for text in
            ["marigold", "from-xml", "in north-pole-9!", "north-pole", "sk_live_a", "x9Qz81LmPq02Wv7K", "pg://a:b@c"]
        {
            assert!(hides(text, "$x"), "{text}");
        }
        for text in ["gold", "", "hello world", "2027-01-02", "internationalisation"] {
            assert!(!hides(text, "$author"), "{text}");
        }
        assert!(hides("abc", "$apiKey === $given") && hides("abc", "getenv('A')"));
        assert!(hides("to: legal winner thank year", "$x"));
        let hides = |number, name: &str| secrets.hides(&Value::Integer(number), &[name]);
        assert!(hides(1098765432109876543, "$n") && hides(4711, "$userPin") && !hides(4711, "$spinning"));
        assert_eq!([hides(7, "$n"), hides(4321, "$pin"), hides(8, "$token->kind")], [true, true, false]);
    }
}

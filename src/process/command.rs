//! A command as the user wrote it.

use std::fmt;
use std::path::Path;

use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};

use super::Job;

/// A string for `sh -c`, or a list of words that runs without a shell.
#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

impl CommandLine {
    pub fn of(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Words(words.into_iter().map(Into::into).collect())
    }

    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Shell(script) => vec!["sh".into(), "-c".into(), script.clone()],
            Self::Words(words) => words.clone(),
        }
    }

    /// Every word, with shell operators as words of their own only where spaces set them apart.
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Shell(script) => shlex::split(script).unwrap_or_default(),
            Self::Words(words) => words.clone(),
        }
    }

    /// The words of a command that needs nothing from a shell.
    pub fn simple_words(&self) -> Option<Vec<String>> {
        match self {
            Self::Shell(script) => simple_words(script),
            Self::Words(words) => Some(words.clone()),
        }
    }

    /// Makes the job start the program itself, if the command is `[cd DIR &&] [NAME=VALUE...] PROGRAM...`.
    pub fn run_directly(&self, job: &mut Job) -> bool {
        let (folder, words) = match self {
            Self::Shell(script) => {
                match script.split_once("&&").and_then(|(first, rest)| Some((simple_words(first)?, rest))) {
                    Some((first, rest)) if first.len() == 2 && first[0] == "cd" => {
                        (Some(first[1].clone()), simple_words(rest))
                    }
                    _ => (None, simple_words(script)),
                }
            }
            Self::Words(words) => (None, Some(words.clone())),
        };
        let is_setting = |word: &String| word.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
        let Some(mut words) = words.filter(|words| !words.iter().all(is_setting)) else { return false };
        job.argv = words.split_off(words.iter().take_while(|word| is_setting(word)).count());
        for (name, value) in words.iter().filter_map(|word| word.split_once('=')) {
            job.set(name, value);
        }
        job.dir.extend(folder);
        true
    }

    /// The command with more arguments, if it ends in a plain call of `program`.
    pub fn with_arguments(&self, program: &str, arguments: &[&str]) -> Option<Self> {
        let words = match self {
            Self::Shell(script) => simple_words(script.rsplit_once("&&").map_or(script, |split| split.1))?,
            Self::Words(words) => words.clone(),
        };
        let calls = |word: &String| !word.contains(' ') && names_program(word, program);
        let position = words.iter().position(calls)?;
        if words[position..].iter().any(|word| word == "--") {
            return None;
        }
        Some(match self {
            Self::Shell(script) => {
                Self::Shell(format!("{} {}", script.trim_end(), shlex::try_join(arguments.iter().copied()).ok()?))
            }
            Self::Words(_) => Self::Words(words.into_iter().chain(arguments.iter().map(|&word| word.into())).collect()),
        })
    }
}

/// Whether a word is the name or the path of `program`. Symfony's wrapper `simple-phpunit` counts as `phpunit`.
pub fn names_program(word: &str, program: &str) -> bool {
    Path::new(word).file_stem().is_some_and(|stem| stem == program || stem == &*format!("simple-{program}"))
}

/// A word as a shell must be given it. A flag such as `-DTESTS=ON` needs no quotes.
fn quoted(word: &str) -> std::borrow::Cow<'_, str> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_=./,:+".contains(character);
    if word.starts_with('-') && word.chars().all(is_plain) {
        word.into()
    } else {
        shlex::try_quote(word).unwrap_or_default()
    }
}

fn simple_words(script: &str) -> Option<Vec<String>> {
    let (mut quote, mut word_start) = (None, ' ');
    for character in script.trim().chars() {
        if word_start == ' ' || character == ' ' && quote.is_none() {
            word_start = character;
        }
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (Some('"'), '$' | '`' | '\\') => return None,
            // No file begins as a flag does, so the shell leaves `--filter=A.*` as it is.
            (None, '*' | '?') if word_start == '-' => {}
            (None, _) if "|&;<>()$`\\*?[#~{!\n".contains(character) => return None,
            _ => {}
        }
    }
    shlex::split(script).filter(|words| !words.is_empty())
}

impl From<&str> for CommandLine {
    fn from(script: &str) -> Self {
        Self::Shell(script.to_owned())
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(script) => out.write_str(script),
            Self::Words(words) => out.write_str(&Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ")),
        }
    }
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a command is a string, such as \"make test\", or a list of strings")]
        enum Written {
            Shell(String),
            Words(Vec<String>),
        }
        match Written::deserialize(deserializer)? {
            Written::Shell(script) if !script.trim().is_empty() => Ok(Self::Shell(script)),
            Written::Words(words) if !words.is_empty() => Ok(Self::Words(words)),
            _ => Err(de::Error::custom("the command is empty: write one, or leave the key out")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_go_only_where_the_program_will_get_them() {
        let extended = |script: &str| {
            CommandLine::from(script).with_arguments("ctest", &["-V", "a b"]).map(|line| line.to_string())
        };
        assert_eq!(extended("cd b && ctest -R 'a|b'\n").unwrap(), "cd b && ctest -R 'a|b' -V 'a b'");
        assert_eq!(extended("ctest --label=a.*").unwrap(), "ctest --label=a.* -V 'a b'");
        for script in [
            "ctest -R a*",
            "ctest | tee log",
            "ctest && echo ok",
            "./run-tests",
            "sh -c 'cd b && ctest'",
            "ctest # all",
        ] {
            assert_eq!(extended(script), None, "{script}");
        }
    }
}

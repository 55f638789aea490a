//! `infection.json5`.

mod mutators;

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{conclude, set_least_timeout};
use crate::discover::files;
use crate::framework::regex;
use crate::project::Guess;
use crate::project::composer::{add_arguments, globs_for_paths};
use crate::source::{Diagnostic, Document};

const NAMES: [&str; 4] = ["infection.json5", "infection.json", "infection.json5.dist", "infection.json.dist"];

pub fn file(dir: &Path) -> Option<PathBuf> {
    NAMES.iter().map(|name| dir.join(name)).find(|path| path.is_file())
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

pub fn carry_over(dir: &Path, guess: &mut Guess) -> Result<(), Diagnostic> {
    let Some(path) = file(dir) else { return Ok(()) };
    let (document, name) = (Document::read(&path)?, files::relative(dir, &path));
    let settings: serde_json::Map<String, Value> = json5::from_str(&document.text)
        .map_err(|error| Diagnostic::new(format!("cannot read {}: {error}", document.name)))?;
    if let Some(source) = settings.get("source") {
        set_sources(dir, source, guess);
    }
    let mut left = Vec::new();
    for (key, value) in &settings {
        match (key.as_str(), value) {
            ("source" | "$schema" | "tmpDir" | "dotsPerRow" | "ignoreMsiWithNoMutations", _) => {}
            ("testFramework", Value::String(name)) if name == "phpunit" || name == "pest" => {}
            ("timeout", _) => set_least_timeout(guess, value.as_f64()),
            ("threads", Value::String(count)) => guess.set("jobs", count.as_str()),
            ("threads", Value::Number(count)) => guess.set("jobs", count.as_f64().unwrap_or(1.0) as i64),
            ("minMsi", Value::Number(score)) => guess.set("min_score", score.as_f64().unwrap_or_default()),
            ("minCoveredMsi", Value::Number(score)) => {
                guess.set("min_covered_score", score.as_f64().unwrap_or_default())
            }
            ("testFrameworkOptions" | "testFrameworkExtraArgs", Value::String(options)) => {
                set_test_options(options, guess)
            }
            ("phpUnit", _) => set_phpunit(dir, value, guess),
            ("initialTestsPhpOptions", _) => {}
            ("logs", Value::Object(logs)) => set_reports(logs, guess, &mut left),
            ("mutators", Value::Object(chosen)) => mutators::carry_over(dir, &name, chosen, guess, &mut left),
            _ => left.push(key.clone()),
        }
    }
    set_php_options(settings.get("initialTestsPhpOptions").and_then(Value::as_str).unwrap_or_default(), guess);
    conclude(guess, &name, &left);
    if guess.keys.contains_key("min_score") || guess.keys.contains_key("min_covered_score") {
        guess
            .notes
            .push("Infection's gate is kept, but the mutants are not the same, so the score will differ.".into());
    }
    Ok(())
}

fn set_sources(dir: &Path, source: &Value, guess: &mut Guess) {
    let (folders, excludes) = (strings(&source["directories"]), strings(&source["excludes"]));
    let sources = globs_for_paths(dir, &folders);
    if !sources.is_empty() {
        guess.set("sources", sources);
        guess.keys.remove("exclude");
    }
    let folders = folders.iter().map(|folder| folder.trim_end_matches('/'));
    let excluded = folders.flat_map(|folder| excludes.iter().flat_map(move |exclude| exclusions(dir, folder, exclude)));
    guess.set_list("exclude", excluded.collect());
}

/// Infection looks for an exclude anywhere in the path below a source folder, as text or as a regex.
fn exclusions(dir: &Path, folder: &str, exclude: &str) -> Vec<String> {
    let delimited = [('/', '/'), ('{', '}'), ('#', '#'), ('~', '~')].into_iter().find_map(|(open, close)| {
        let (pattern, flags) = exclude.strip_prefix(open)?.rsplit_once(close)?;
        flags
            .chars()
            .all(|flag| "imsxu".contains(flag))
            .then(|| if flags.is_empty() { pattern.to_owned() } else { format!("(?{flags}){pattern}") })
    });
    let base = dir.join(folder);
    let Some(pattern) = delimited.and_then(|pattern| regex::Regex::new(&pattern).ok()) else {
        let exclude = exclude.trim_matches('/');
        return vec![if base.join(exclude).exists() {
            format!("{folder}/{exclude}")
        } else {
            format!("{folder}/**/*{exclude}*")
        }];
    };
    let paths = files::walk(&base).map(|path| files::relative(&base, &path));
    let mut matching =
        Vec::from_iter(paths.filter(|path| pattern.is_match(path)).map(|path| format!("{folder}/{path}")));
    matching.sort();
    matching
}

fn test_command(guess: &Guess) -> String {
    guess.keys.get("test").and_then(toml::Value::as_str).unwrap_or_default().to_owned()
}

/// These take the place of the same options in Composer's script, since PHPUnit warns of one that is repeated.
fn set_test_options(options: &str, guess: &mut Guess) {
    let mut test = test_command(guess);
    for groups in regex(r"(--[\w-]+)[= ][^-]").captures_iter(options) {
        test = regex(&format!(r" {}[= ]\S+", &groups[1])).replace_all(&test, "").into_owned();
    }
    guess.set("test", test);
    add_arguments(guess, options);
}

fn set_phpunit(dir: &Path, settings: &Value, guess: &mut Guess) {
    let quoted = |path: &str| shlex::try_quote(path).unwrap_or_default().into_owned();
    if let Some(program) = settings["customPath"].as_str().filter(|path| dir.join(path).is_file()) {
        let program = quoted(&format!("./{}", path_clean::clean(program).display()));
        guess.set("test", regex(r"\S*phpunit\b").replace(&test_command(guess), regex::NoExpand(&program)).into_owned());
    }
    if let Some(folder) = settings["configDir"].as_str().filter(|folder| path_clean::clean(folder) != Path::new(".")) {
        // The folder and the bootstrap were only guessed for want of a config.
        guess.set("test", regex(r"(?: --bootstrap \S+)? tests?$").replace(&test_command(guess), "").into_owned());
        add_arguments(guess, &format!("--configuration {}", quoted(folder)));
    }
}

/// Options that load a coverage driver are of no use here.
fn set_php_options(options: &str, guess: &mut Guess) {
    let options = regex(r"-d ?\S*(?:xdebug|pcov)\S*").replace_all(options, "");
    let test = test_command(guess);
    let Some(program) = regex(r"\S*(?:phpunit|pest)\b").find(&test).filter(|_| !options.trim().is_empty()) else {
        return;
    };
    // PHP takes a script by its path.
    let path = which::which(program.as_str()).ok().filter(|_| !program.as_str().contains('/'));
    let path = path.map_or(program.as_str().to_owned(), |path| path.to_string_lossy().into_owned());
    let before = &test[..program.start()];
    let php = if before.contains("php ") { "" } else { "php " };
    guess.set("test", format!("{before}{php}{} {path}{}", options.trim(), &test[program.end()..]));
}

/// Infection's other logs have formats of its own, and a program that reads them would not read ours.
fn set_reports(logs: &serde_json::Map<String, Value>, guess: &mut Guess, left: &mut Vec<String>) {
    for (format, value) in logs {
        match (format.as_str(), value) {
            ("github", Value::Bool(true)) => {
                guess.reports.insert(format.clone(), "-".into());
            }
            ("github", _) => {}
            // The text goes to stdout in any case.
            ("text", Value::String(file)) if file.starts_with("php://") => {}
            ("html" | "text" | "gitlab", Value::String(file)) if !file.starts_with("php://") => {
                guess.reports.insert(format.clone(), file.as_str().into());
            }
            _ => left.push(format!("logs.{format}")),
        }
    }
}

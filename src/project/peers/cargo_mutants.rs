//! `.cargo/mutants.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::{conclude, ignore, set_least_timeout};
use crate::discover::files;
use crate::process::CommandLine;
use crate::project::{Guess, cargo};
use crate::source::{Diagnostic, Document};

const FILE: &str = ".cargo/mutants.toml";
/// These say how to copy and to compile, which needs no setting here.
const NEEDLESS: [&str; 5] = ["cap_lints", "copy_vcs", "copy_target", "gitignore", "skip_calls_defaults"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    examine_globs: Vec<String>,
    exclude_globs: Vec<String>,
    exclude_re: Vec<String>,
    skip_calls: Vec<String>,
    features: Vec<String>,
    all_features: bool,
    no_default_features: bool,
    profile: Option<String>,
    test_tool: Option<String>,
    test_package: Vec<String>,
    test_workspace: bool,
    additional_cargo_args: Vec<String>,
    additional_cargo_test_args: Vec<String>,
    minimum_test_timeout: Option<f64>,
    #[serde(flatten)]
    others: BTreeMap<String, toml::Value>,
}

pub fn carry_over(dir: &Path, guess: &mut Guess) -> Result<(), Diagnostic> {
    if !dir.join(FILE).is_file() {
        return Ok(());
    }
    let settings: Settings = Document::read(&dir.join(FILE))?.parse_toml()?;
    let at_any_depth = |globs: &[String]| globs.iter().map(|glob| files::at_any_depth(glob)).collect();
    guess.set_list("sources", examined(dir, at_any_depth(&settings.examine_globs))?);
    guess.set_list("exclude", at_any_depth(&settings.exclude_globs));
    for pattern in &settings.exclude_re {
        let keys = [("cargo_mutants", Some(pattern.as_str().into()))];
        guess.ignores.push(ignore(&keys, &format!("exclude_re in {FILE}")));
    }
    for name in &settings.skip_calls {
        let keys = [("call", Some(name.as_str().into()))];
        guess.ignores.push(ignore(&keys, &format!("skip_calls in {FILE}")));
    }
    set_commands(dir, &settings, guess);
    set_least_timeout(guess, settings.minimum_test_timeout);
    let left = Vec::from_iter(settings.others.into_keys().filter(|key| !NEEDLESS.contains(&key.as_str())));
    conclude(guess, FILE, &left);
    Ok(())
}

/// Those of the globs that match a file, since cargo-mutants lets the others pass. If none does, all are kept, and
/// the run says so.
fn examined(dir: &Path, globs: Vec<String>) -> Result<Vec<String>, Diagnostic> {
    let mut matching = Vec::new();
    for glob in &globs {
        for candidate in [glob.clone(), format!("{glob}/**")] {
            let globs = [candidate.clone().into()];
            let matches = files::matcher(dir, &globs)?;
            if files::walk(dir).any(|path| matches(&path)) {
                matching.push(candidate);
                break;
            }
        }
    }
    Ok(if matching.is_empty() { globs } else { matching })
}

fn set_commands(dir: &Path, settings: &Settings, guess: &mut Guess) {
    let is_nextest = settings.test_tool.as_deref().or(guess.keys["runner"].as_str()) == Some("nextest");
    let runner = if is_nextest { "nextest" } else { "cargo" };
    guess.set_runner(runner, dir, None);
    let mut arguments = Vec::new();
    if !settings.features.is_empty() {
        arguments.extend(["--features".to_owned(), settings.features.join(",")]);
    }
    if settings.all_features {
        arguments.push("--all-features".to_owned());
    }
    if settings.no_default_features {
        arguments.push("--no-default-features".to_owned());
    }
    if let Some(profile) = &settings.profile {
        arguments.extend([if is_nextest { "--cargo-profile" } else { "--profile" }.to_owned(), profile.clone()]);
    }
    for package in settings.test_package.iter().filter(|_| !settings.test_workspace) {
        arguments.extend(["-p".to_owned(), package.clone()]);
    }
    let mut parts = settings.additional_cargo_test_args.splitn(2, |word| word == "--");
    arguments.extend(settings.additional_cargo_args.iter().chain(parts.next().unwrap_or_default()).cloned());
    let usual = guess.keys["test"].as_str().unwrap_or_default();
    let test = cargo::with_arguments(&CommandLine::from(usual), &arguments, parts.next().unwrap_or_default());
    guess.set_runner(runner, dir, test);
}

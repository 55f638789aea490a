//! The programs that `cargo test` starts, run directly.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::regex;
use super::selector::{FirstRun, Listed, Program, Selector};
use crate::language::support_file;
use crate::process::{CommandLine, Job, recording};
use crate::source::{Doing, SystemError, counted};

pub struct Libtest;

const THREADS: &str = "RUST_TEST_THREADS";
const FLAGS_WITH_VALUES: [&str; 6] = ["--test-threads", "--color", "--format", "--logfile", "--shuffle-seed", "-Z"];

pub const DOCTEST: &str = r"^test (?<item>.+ - .*\(line )(?<line>\d+)\)(?: - should panic)? \.\.\. ok";
static DOCTESTS: LazyLock<Regex> = LazyLock::new(|| regex(DOCTEST));

impl Selector for Libtest {
    fn record(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<(), SystemError> {
        record_after("test", test, job, folder)
    }

    fn changes_command(&self) -> bool {
        true
    }

    fn keeps_programs(&self) -> bool {
        true
    }

    fn programs(&self, first: &FirstRun) -> Vec<Program> {
        let (doctests, others): (Vec<PathBuf>, Vec<PathBuf>) =
            recordings(first).into_iter().partition(|recorded| recorded.join("program").exists());
        let mut doctests: Vec<(String, PathBuf)> = doctest_names(first, &doctests).into_iter().zip(doctests).collect();
        doctests.sort();
        let doctests = doctests.iter().map(|(name, recorded)| program(recorded, first, Some(name)));
        others
            .iter()
            .map(|recorded| program(recorded, first, None))
            .chain(doctests)
            .collect::<Option<_>>()
            .unwrap_or_default()
    }

    fn listed(&self, kept_lines: &[String]) -> Vec<Listed> {
        kept_lines.iter().filter_map(|line| line.strip_suffix(": test")).map(Listed::named).collect()
    }

    /// The user's filters have chosen what was listed, so they give way to the names.
    fn select(&self, job: &mut Job, keys: &[&str]) {
        // The workers use all cores already, and a selection is known to pass only in the order that it ran in.
        if job.variable(THREADS).is_none() {
            job.set(THREADS, "1");
        }
        let mut given = job.argv.split_off(1).into_iter();
        while let Some(word) = given.next() {
            if FLAGS_WITH_VALUES.contains(&word.as_str()) {
                job.argv.extend([word].into_iter().chain(given.next()));
            } else if word == "--skip" {
                given.next();
            } else if word.starts_with('-') && word != "--exact" && !word.starts_with("--skip=") {
                job.argv.push(word);
            }
        }
        job.argv.extend(["--exact"].iter().chain(keys).map(|&word| word.to_owned()));
    }
}

/// Has cargo start each program through a script that records how. The option for that goes after the `subcommand`.
pub fn record_after(subcommand: &str, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<(), SystemError> {
    let Some(mut words) = test.simple_words().filter(|words| words[0] == "cargo") else { return Ok(()) };
    let Some(position) = words.iter().take(4).position(|word| word == subcommand) else { return Ok(()) };
    let (script, recordings) = (folder.join("record.sh"), folder.join("programs"));
    std::fs::write(&script, support_file("rust/record.sh"))
        .and_then(|()| std::fs::create_dir(recordings))
        .doing("write", &script)?;
    let runner = toml::Value::from(vec!["sh", &script.to_string_lossy()]);
    words.splice(position + 1..position + 1, ["--config".to_owned(), format!("target.'cfg(all())'.runner = {runner}")]);
    job.argv = words;
    Ok(())
}

/// The folder of each program that was recorded, in the order in which they ended.
pub fn recordings(first: &FirstRun) -> Vec<PathBuf> {
    let order = recording::read(first.folder, "programs.order").unwrap_or_default();
    order.lines().map(|name| first.folder.join("programs").join(name)).collect()
}

pub fn program(recorded: &Path, first: &FirstRun, doctest: Option<&str>) -> Option<Program> {
    let read = |name: &str| recording::read(recorded, name);
    let mut job = recording::job(recorded, &first.job)?;
    job.env.insert(THREADS.into(), first.job.variable(THREADS));
    // Printing a backtrace takes far longer than most tests.
    if job.variable("RUST_BACKTRACE").is_some_and(|value| value != "0") {
        job.env
            .entry("RUST_LIB_BACKTRACE".into())
            .or_insert(std::env::var("RUST_LIB_BACKTRACE").ok().or(Some("1".into())));
        job.set("RUST_BACKTRACE", "0");
    }
    let output = read("output")?;
    let has_harness = output.lines().any(|line| line.starts_with("test result: "));
    let file = Path::new(&job.argv[0]).file_name()?.to_string_lossy();
    let name = doctest.unwrap_or(file.rsplit_once('-').map_or(&*file, |(name, _)| name)).to_owned();
    let lister = (has_harness && doctest.is_none()).then(|| Job {
        argv: [&job.argv[..], &["--list".into()]].concat(),
        keep_pattern: Some(": test$".into()),
        ..job.clone()
    });
    job.stop = has_harness.then(|| r" \.\.\. FAILED$".to_owned());
    let is_meant_to_fail = read("status")?.trim() != "0";
    Some(Program { lister, is_meant_to_fail, ..Program::new(job, &name, has_harness.into()) })
}

/// What the output calls a doctest, as far as its line number, and that number.
type Doctest = (String, usize);

fn doctests_in<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<Doctest> {
    let found = lines.into_iter().filter_map(|line| DOCTESTS.captures(line));
    found.filter_map(|groups| Some((groups["item"].to_owned(), groups["line"].parse().ok()?))).collect()
}

/// The name of each recorded program of doctests, with the line number of the user's file.
fn doctest_names(first: &FirstRun, recordings: &[PathBuf]) -> Vec<String> {
    let mut unclaimed = doctests_in(first.kept_lines.iter().map(String::as_str));
    let (mut switched, mut real) = (unclaimed.clone(), doctests_in(first.unswitched_lines.iter().map(String::as_str)));
    switched.sort();
    real.sort();
    let moved: BTreeMap<Doctest, Doctest> = switched.into_iter().zip(real).collect();
    let mut by_program: Vec<Vec<Doctest>> =
        recordings.iter().map(|recorded| doctests_of(recorded, &unclaimed)).collect();
    unclaimed.retain(|test| !by_program.iter().flatten().any(|claimed| claimed == test));
    // A doctest with a `main` of its own does not tell its name. These were printed in the order in which they ended.
    for (tests, test) in by_program.iter_mut().filter(|tests| tests.is_empty()).zip(unclaimed) {
        tests.push(test);
    }
    let name = |tests: Vec<Doctest>| {
        let Some((item, line)) = tests.iter().min().map(|test| moved.get(test).unwrap_or(test)) else {
            return "a doctest".to_owned();
        };
        match tests.len() - 1 {
            0 => format!("{item}{line})"),
            others => format!("{item}{line}) and the {} merged with it", counted(others, "doctest")),
        }
    };
    by_program.into_iter().map(name).collect()
}

/// Merged doctests print their names. For any other, rustdoc names a function after its file and its line.
fn doctests_of(recorded: &Path, all: &[Doctest]) -> Vec<Doctest> {
    let merged = doctests_in(recording::read(recorded, "output").unwrap_or_default().lines());
    if !merged.is_empty() {
        return merged;
    }
    let program = std::fs::read(recorded.join("program")).unwrap_or_default();
    let Some(start) = memchr::memmem::rfind(&program, b"_doctest_main_") else { return Vec::new() };
    let is_it = |(item, line): &&Doctest| {
        let file = item.split(" - ").next().unwrap_or_default().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        program[start..].starts_with(format!("_doctest_main_{file}_{line}_").as_bytes())
    };
    all.iter().find(is_it).into_iter().cloned().collect()
}

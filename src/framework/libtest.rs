//! The programs that `cargo test` starts, run directly.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::regex;
use super::selector::{FirstRun, Listed, Program, Selector};
use crate::language::support_file;
use crate::process::{CommandLine, Job, recording};
use crate::source::{Doing, SystemError};

pub struct Libtest;

const THREADS: &str = "RUST_TEST_THREADS";
const FLAGS_WITH_VALUES: [&str; 6] = ["--test-threads", "--color", "--format", "--logfile", "--shuffle-seed", "-Z"];

pub const DOCTEST: &str = r"^test (?<item>.+ - .*\(line )(?<line>\d+)\)(?: - should panic)? \.\.\. ok";
static DOCTESTS: LazyLock<Regex> = LazyLock::new(|| regex(DOCTEST));

impl Selector for Libtest {
    fn record(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<(), SystemError> {
        let Some(mut words) = test.simple_words().filter(|words| words[0] == "cargo") else { return Ok(()) };
        let Some(position) = words.iter().take(3).position(|word| word == "test") else { return Ok(()) };
        let (script, notes) = (folder.join("record.sh"), folder.join("programs"));
        std::fs::write(&script, support_file("rust/record.sh"))
            .and_then(|()| std::fs::create_dir(notes))
            .doing("write", &script)?;
        let runner = toml::Value::from(vec!["sh", &script.to_string_lossy()]);
        words.splice(
            position + 1..position + 1,
            ["--config".to_owned(), format!("target.'cfg(all())'.runner = {runner}")],
        );
        job.argv = words;
        // One at a time, so that doctests run in the order in which their names are printed.
        job.set(THREADS, "1");
        Ok(())
    }

    fn changes_command(&self) -> bool {
        true
    }

    fn programs(&self, first: &FirstRun) -> Vec<Program> {
        let notes = recording::notes(&first.folder.join("programs"));
        let mut doctests = doctest_names(first).into_iter();
        notes.iter().map(|note| program(note, first, &mut doctests)).collect::<Option<_>>().unwrap_or_default()
    }

    fn listed(&self, marks: &[String]) -> Vec<Listed> {
        marks
            .iter()
            .filter_map(|line| line.strip_suffix(": test"))
            .map(|name| Listed { key: name.to_owned(), name: name.into() })
            .collect()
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

fn program(note: &Path, first: &FirstRun, doctests: &mut impl Iterator<Item = String>) -> Option<Program> {
    let read = |name: &str| recording::read(note, name);
    let mut job = recording::job(note, &first.job)?;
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
    let is_doctest = note.join("program").exists();
    let name = if is_doctest {
        let count = if has_harness { output.lines().filter(|line| DOCTESTS.is_match(line)).count() } else { 1 };
        let names: Vec<String> = doctests.take(count).collect();
        let others = if count > 1 {
            format!(" and the {} merged with it", crate::source::counted(count - 1, "doctest"))
        } else {
            String::new()
        };
        format!("{}{others}", names.first().map_or("a doctest", String::as_str))
    } else {
        let file = Path::new(&job.argv[0]).file_name()?.to_string_lossy();
        file.rsplit_once('-').map_or(&*file, |(name, _)| name).to_owned()
    };
    let lister = (has_harness && !is_doctest).then(|| Job {
        argv: [&job.argv[..], &["--list".into()]].concat(),
        marks: Some(": test$".into()),
        ..job.clone()
    });
    job.stop = has_harness.then(|| r" \.\.\. FAILED$".to_owned());
    let is_meant_to_fail = read("status")?.trim() != "0";
    Some(Program { lister, is_meant_to_fail, ..Program::new(job, &name, has_harness.into()) })
}

/// The doctests in the order in which they ran, with the line numbers of the user's files.
fn doctest_names(first: &FirstRun) -> Vec<String> {
    let parse = |marks: &[String]| -> Vec<(String, usize)> {
        marks
            .iter()
            .filter_map(|line| DOCTESTS.captures(line))
            .filter_map(|groups| Some((groups["item"].to_owned(), groups["line"].parse().ok()?)))
            .collect()
    };
    let ran = parse(first.marks);
    let (mut switched, mut real) = (ran.clone(), parse(first.unswitched_marks));
    switched.sort();
    real.sort();
    let moved: BTreeMap<_, _> = switched.into_iter().zip(real).collect();
    ran.iter().map(|test| moved.get(test).unwrap_or(test)).map(|(item, line)| format!("{item}{line})")).collect()
}

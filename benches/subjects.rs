//! Speed and exactness on real projects: `cargo bench --bench subjects -- [CHECK...] DIR[:SAMPLE]...`
//!
//! Each DIR holds a project with a `mutate.toml`. The default run is timed on all mutants. The checks are
//! `plain` (on SAMPLE mutants, if that is given), `peer` (cargo-mutants), `switch`, `shell`, `equivalence` and
//! `confinement` (on SAMPLE mutants too), and all are made if none is named.

mod common;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use common::{MUTATE, mutate, sh, shell_loop};
use serde_json::Value;

const CHECKS: [&str; 7] = ["default", "plain", "peer", "switch", "shell", "equivalence", "confinement"];
/// How many mutants the slow checks take.
const SPREAD: usize = 30;
/// How often the tests are run to time them with and without the switch.
const REPEATS: usize = 10;

fn class(mutant: &Value) -> String {
    mutant["status"].as_str().expect("a status").replace("timeout", "killed").replace("uncovered", "survived")
}

fn spread<'a>(mutants: impl Iterator<Item = &'a Value> + Clone) -> Vec<Value> {
    mutants.clone().step_by((mutants.count() / SPREAD).max(1)).take(SPREAD).cloned().collect()
}

fn report_differences(against: &str, ours: &[Value], theirs: impl IntoIterator<Item = String>) {
    let differing: Vec<_> = ours.iter().zip(theirs).filter(|(mutant, verdict)| class(mutant) != *verdict).collect();
    println!("  {} of {} verdicts equal those of {against}", ours.len() - differing.len(), ours.len());
    for (mutant, verdict) in differing {
        println!(
            "    {} {}:{} is {} and there {verdict}",
            mutant["id"], mutant["file"], mutant["line"], mutant["status"]
        );
    }
}

/// Of the last run: each activity and its seconds.
fn timings(dir: &Path) -> Vec<(String, f64)> {
    let table = fs::read_to_string(dir.join(".mutate/timings.tsv")).expect("timings");
    let rows = table.lines().filter_map(|row| row.split_once('\t'));
    rows.map(|(seconds, activity)| (activity.to_owned(), seconds.parse().expect("seconds"))).collect()
}

/// How many mutants inside functions the shortcuts could not judge. Unviable ones among them count too.
fn report_leftovers(dir: &Path, mutants: &[Value]) {
    let (_, json) = sh(dir, &format!("'{MUTATE}' report json"));
    let results: Value = serde_json::from_str(&json).expect("JSON");
    let left: u64 =
        results["run"]["plain_loop"].as_object().into_iter().flatten().filter_map(|(_, count)| count.as_u64()).sum();
    let tested = || mutants.iter().filter(|mutant| class(mutant) != "ignored");
    let outside = tested().filter(|mutant| mutant["function"].is_null()).count() as u64;
    let viable = tested().filter(|mutant| !mutant["function"].is_null() && class(mutant) != "unviable").count();
    println!(
        "  {left} went to the plain loop; {} of {viable} viable mutants inside functions",
        left.saturating_sub(outside)
    );
}

/// A run with no runner, and perhaps another test command.
fn with_config(dir: &Path, config: &toml::Table, test: Option<&str>, arguments: &str) -> Vec<Value> {
    let mut changed = config.clone();
    changed.remove("runner");
    changed.extend(test.map(|test| ("test".into(), test.into())));
    let file = tempfile::NamedTempFile::new_in(dir).expect("a temporary file");
    fs::write(&file, changed.to_string()).expect("a config");
    mutate(dir, &format!("run --config {} {arguments}", file.path().display())).1
}

/// With no runner, the same command is timed with and without the switch. Compiling doctests would hide the difference.
fn switch(dir: &Path, config: &toml::Table, is_crate: bool) {
    let once = if is_crate { "cargo test --tests" } else { config["test"].as_str().expect("a test command") };
    let test = [once; REPEATS].join(" && ");
    let timed = |arguments: &str| -> HashMap<String, f64> {
        with_config(dir, config, Some(&test), arguments);
        timings(dir).into_iter().collect()
    };
    // Enough to get past the baseline, and to begin the switched build.
    let budget = 5.0 + 2.0 * timed("-j1 --plain --sample 1")["the baseline"];
    let times = timed(&format!("-j1 --no-cache --budget {budget:.0}s"));
    let [without, with] =
        ["(one run of the tests)", "(one run with the switch)"].map(|name| times[name] / REPEATS as f64);
    println!("  the tests take {with:.3} s with the switch and {without:.3} s without");
}

/// The same run from cold with `confine = false`, and then confined.
fn confinement(dir: &Path, config: &toml::Table, sample: &str) {
    let timed = |confine: bool| {
        let mut changed = config.clone();
        changed.insert("confine".into(), confine.into());
        let file = tempfile::NamedTempFile::new_in(dir).expect("a temporary file");
        fs::write(&file, changed.to_string()).expect("a config");
        sh(dir, &format!("'{MUTATE}' clean"));
        mutate(dir, &format!("run -j2 --config {} {sample}", file.path().display()))
    };
    let ((free_seconds, free), (seconds, confined)) = (timed(false), timed(true));
    let cost = 100.0 * (seconds / free_seconds - 1.0);
    println!("{}: {seconds:.1} s confined and {free_seconds:.1} s not, {cost:+.1}%", dir.display());
    report_differences("a run that is not confined", &confined, free.iter().map(class));
}

fn subject(dir: &Path, sample: &str, wants: impl Fn(&str) -> bool) {
    let config: toml::Table =
        fs::read_to_string(dir.join("mutate.toml")).expect("a mutate.toml").parse().expect("TOML");
    if wants("confinement") {
        confinement(dir, &config, sample);
    }
    if !CHECKS.iter().any(|check| *check != "confinement" && wants(check)) {
        return;
    }
    let is_crate = dir.join("Cargo.toml").exists();
    // Crates start from cold, as cargo-mutants does. Other projects have their dependencies built.
    if is_crate {
        sh(dir, &format!("'{MUTATE}' clean"));
    } else if config.contains_key("build") {
        mutate(dir, "run --plain -j2 --sample 2");
    }
    sh(dir, "rm -f .mutate/journal.jsonl");
    let (seconds, mutants) = mutate(dir, "run -j2 --no-cache");
    let rate = mutants.len() as f64 / seconds;
    let unviable =
        100.0 * mutants.iter().filter(|mutant| class(mutant) == "unviable").count() as f64 / mutants.len() as f64;
    println!(
        "{}: {} mutants in {seconds:.1} s, {rate:.1} a second, {unviable:.1}% unviable",
        dir.display(),
        mutants.len()
    );
    println!(
        "  {}",
        timings(dir)
            .iter()
            .map(|(activity, seconds)| format!("{seconds:.1} s {activity}"))
            .collect::<Vec<_>>()
            .join("; ")
    );
    report_leftovers(dir, &mutants);

    if wants("plain") {
        let (plain_seconds, plain) = mutate(dir, &format!("run -j2 --plain --no-cache {sample}"));
        let plain_rate = plain.len() as f64 / plain_seconds;
        println!(
            "  {:.1} times as fast as --plain ({plain_rate:.2} a second, {plain_seconds:.0} s)",
            rate / plain_rate
        );
        let by_id: HashMap<&Value, &Value> = mutants.iter().map(|mutant| (&mutant["id"], mutant)).collect();
        let ours: Vec<Value> = plain.iter().map(|mutant| by_id[&mutant["id"]].clone()).collect();
        report_differences("--plain", &ours, plain.iter().map(class));
    }
    if wants("switch") && config.contains_key("build") {
        switch(dir, &config, is_crate);
    }
    if wants("peer") && is_crate {
        peer(dir, rate, &mutants);
    }
    if wants("shell") {
        shell(dir, &config, &spread(mutants.iter()));
    }
    if wants("equivalence") && config.contains_key("build") {
        equivalence(dir, &config, &mutants);
    }
}

fn peer(dir: &Path, rate: f64, mutants: &[Value]) {
    let out = tempfile::tempdir().expect("a temporary folder");
    let (seconds, _) = sh(dir, &format!("cargo mutants -j2 -o {} || [ $? -lt 4 ]", out.path().display()));
    let names = |kind: &str| {
        fs::read_to_string(out.path().join(format!("mutants.out/{kind}.txt"))).expect("cargo-mutants' lists")
    };
    let viable = ["caught", "missed", "timeout"].map(names).concat();
    let their_rate = (viable.lines().count() + names("unviable").lines().count()) as f64 / seconds;
    println!("  {:.1} times as fast as cargo-mutants ({their_rate:.2} a second, {seconds:.0} s)", rate / their_rate);
    let line = |mutant: &Value| format!("{}:{}", mutant["file"].as_str().expect("a file"), mutant["line"]);
    let ours: HashSet<String> = mutants.iter().filter(|mutant| class(mutant) != "unviable").map(line).collect();
    let theirs: HashSet<String> =
        viable.lines().map(|name| name.split(':').take(2).collect::<Vec<_>>().join(":")).collect();
    println!(
        "  {} of its {} lines with a viable mutant have one of ours",
        theirs.intersection(&ours).count(),
        theirs.len()
    );
}

/// An independent loop, in a copy.
fn shell(dir: &Path, config: &toml::Table, mutants: &[Value]) {
    let copy = tempfile::tempdir().expect("a temporary folder");
    let command = |key: &str| config.get(key).and_then(toml::Value::as_str).unwrap_or("true");
    sh(dir, &format!("cp -a . {0} && cd {0} && {1}", copy.path().display(), command("setup")));
    let env: String = config
        .get("env")
        .and_then(toml::Value::as_table)
        .into_iter()
        .flatten()
        .map(|(name, value)| format!("{name}={value} "))
        .collect();
    let test = format!(
        "ulimit -v 8000000; {env}timeout -s KILL 8 sh -c {}",
        shlex::try_quote(command("test")).expect("a command")
    );
    report_differences("a shell loop", mutants, shell_loop(copy.path(), mutants, command("build"), &test).1);
}

/// With tests that notice nothing, every mutant is offered to the proof, the killed ones too.
fn equivalence(dir: &Path, config: &toml::Table, mutants: &[Value]) {
    let groups = ["killed", "survived"]
        .map(|wanted| (wanted, spread(mutants.iter().filter(move |mutant| class(mutant) == wanted))));
    let ids: Vec<&str> =
        groups.iter().flat_map(|(_, group)| group).filter_map(|mutant| mutant["id"].as_str()).collect();
    let blind = Some("! grep -rqs --include='*.cpp' mutate_canary .");
    let proved = with_config(dir, config, blind, &format!("-j2 --prove-equivalent --id {}", ids.join(",")));
    for (wanted, group) in &groups {
        let found = proved
            .iter()
            .filter(|mutant| mutant["status"] == "equivalent" && group.iter().any(|other| other["id"] == mutant["id"]));
        println!("  {} of {} {wanted} mutants are proved equivalent", found.count(), group.len());
    }
}

fn main() {
    let (checks, subjects): (Vec<String>, Vec<String>) = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .partition(|word| CHECKS.contains(&word.as_str()));
    if subjects.is_empty() {
        eprintln!("name the projects to measure: docs/speed.md says how");
    }
    for word in subjects {
        let (dir, sample) = word
            .split_once(':')
            .map_or((word.as_str(), String::new()), |(dir, size)| (dir, format!("--sample {size}")));
        subject(Path::new(dir), &sample, |check| checks.is_empty() || checks.iter().any(|named| named == check));
    }
}

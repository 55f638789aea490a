//! Speed and exactness on real projects: `cargo bench --bench subjects -- [CHECK...] DIR[:SAMPLE]...`
//!
//! Each DIR holds a project with a `mutate.toml`. A default run is timed from cold, on SAMPLE mutants if that is given.
//! The checks are `loop` (a shell loop), `cargo-mutants`, `cargo-gamma`, `plain` (the same mutants with
//! `--plain`), `switch`, `equivalence` and `confinement`. All are made if none is named.

mod common;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use common::{MUTATE, mutate, sh, shell_loop};
use serde_json::Value;

const CHECKS: [&str; 8] =
    ["default", "loop", "cargo-mutants", "cargo-gamma", "plain", "switch", "equivalence", "confinement"];
/// How many mutants the slow checks take.
const SPREAD: usize = 16;
/// A mutant that takes the loop so many seconds is a timeout.
const LOOP_LIMIT: f64 = 15.0;
/// cargo-mutants is timed on one in so many of its mutants.
const PEER_SHARDS: usize = 4;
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
    sh(dir, &format!("'{MUTATE}' clean"));
    let (seconds, mutants) = mutate(dir, &format!("run -j2 {sample}"));
    let rate = mutants.len() as f64 / seconds;
    let in_plain_loop = mutants.iter().filter(|mutant| mutant["judged_by"] == "plain").count();
    println!(
        "{}: {} mutants in {seconds:.1} s, {in_plain_loop} of them in the plain loop",
        dir.display(),
        mutants.len()
    );
    let split = timings(dir).into_iter().filter(|(_, seconds)| *seconds >= 0.05);
    println!("  {}", Vec::from_iter(split.map(|(activity, seconds)| format!("{seconds:.1} s {activity}"))).join("; "));

    if wants("loop") {
        shell(dir, &config, &mutants, seconds);
    }
    if wants("plain") {
        let (plain_seconds, plain) = mutate(dir, &format!("run -j2 --plain {sample}"));
        println!("  {:.1} times as fast as --plain", plain_seconds / seconds);
        report_differences("--plain", &mutants, plain.iter().map(class));
    }
    if wants("switch") && config.contains_key("build") {
        switch(dir, &config, is_crate);
    }
    let peers: [(&str, Peer); 2] = [("cargo-mutants", cargo_mutants), ("cargo-gamma", cargo_gamma)];
    for (name, run) in peers.into_iter().filter(|(name, _)| is_crate && wants(name)) {
        let (count, their_seconds) = run(dir);
        let ratio = rate * their_seconds / count as f64;
        println!("  {ratio:.1} times as fast as {name} ({count} mutants in {their_seconds:.0} s)");
    }
    if wants("equivalence") && config.contains_key("build") {
        equivalence(dir, &config, &mutants);
    }
}

/// Runs a peer, and returns how many mutants it has and its seconds for all of them.
type Peer = fn(&Path) -> (usize, f64);

fn cargo_mutants(dir: &Path) -> (usize, f64) {
    let out = tempfile::tempdir().expect("a temporary folder");
    let shard = format!("--shard 0/{PEER_SHARDS} --sharding round-robin");
    let (seconds, _) = sh(dir, &format!("cargo mutants -j2 {shard} -o {} || [ $? -lt 4 ]", out.path().display()));
    let json = fs::read(out.path().join("mutants.out/outcomes.json")).expect("cargo-mutants' results");
    let json: Value = serde_json::from_slice(&json).expect("JSON");
    let outcomes = json["outcomes"].as_array().expect("outcomes, the baseline's first");
    let phases = outcomes[0]["phase_results"].as_array().expect("phases");
    // Each of its workers makes a first build.
    let start: f64 = 2.0 * phases.iter().filter_map(|phase| phase["duration"].as_f64()).sum::<f64>();
    let count = sh(dir, "cargo mutants --list").1.lines().count();
    let start = start.min(seconds);
    (count, start + (seconds - start) * count as f64 / (outcomes.len() - 1) as f64)
}

fn cargo_gamma(dir: &Path) -> (usize, f64) {
    let copy = tempfile::tempdir().expect("a temporary folder");
    sh(dir, &format!("cp -a . {}", copy.path().display()));
    let (seconds, _) = sh(copy.path(), "cargo gamma run --jobs 2 --minimum-test-timeout 1 --no-relaunch");
    let count = sh(copy.path(), "cargo gamma list mutants; cargo gamma clean >&2").1.lines().count();
    (count, seconds)
}

/// An independent loop of edit, build and test in a copy, as if on two workers. Timeouts are left out.
fn shell(dir: &Path, config: &toml::Table, mutants: &[Value], our_seconds: f64) {
    let copy = tempfile::tempdir().expect("a temporary folder");
    let command = |key: &str| config.get(key).and_then(toml::Value::as_str).unwrap_or("true");
    sh(dir, &format!("cp -a . {}", copy.path().display()));
    let (first_build, _) = sh(copy.path(), &format!("{} && {}", command("setup"), command("build")));
    let variables = config.get("env").and_then(toml::Value::as_table).into_iter().flatten();
    let env: String = variables.map(|(name, value)| format!("{name}={value} ")).collect();
    let test = shlex::try_quote(command("test")).expect("a command");
    let test = format!("ulimit -v 8000000; {env}timeout -s KILL {LOOP_LIMIT} sh -c {test}");
    let some = spread(mutants.iter().filter(|mutant| mutant["status"] != "timeout" && mutant["status"] != "ignored"));
    let runs = some.chunks(1).map(|mutant| shell_loop(copy.path(), mutant, command("build"), &test));
    let (mut times, verdicts): (Vec<f64>, Vec<Vec<String>>) = runs.unzip();
    times.retain(|&seconds| seconds < LOOP_LIMIT);
    let each = times.iter().sum::<f64>() / times.len() as f64;
    let whole = first_build + each * mutants.len() as f64 / 2.0;
    println!("  {:.1} times as fast as the loop ({each:.2} s a mutant)", whole / our_seconds);
    report_differences("the loop", &some, verdicts.concat());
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

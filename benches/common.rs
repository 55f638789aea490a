//! Running and timing `mutate`, and the bare shell loop that it is measured against.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;

pub const MUTATE: &str = env!("CARGO_BIN_EXE_mutate");

/// The seconds that a shell script takes, and its stdout.
pub fn sh(dir: &Path, script: &str) -> (f64, String) {
    let started = Instant::now();
    let output =
        Command::new("sh").args(["-c", script]).current_dir(dir).stdin(Stdio::null()).output().expect("sh runs");
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    (started.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The seconds that a command of `mutate` takes, and its mutants.
pub fn mutate(dir: &Path, arguments: &str) -> (f64, Vec<Value>) {
    let (seconds, json) = sh(dir, &format!("'{MUTATE}' {arguments} --format json"));
    let mut json: Value = serde_json::from_str(&json).expect("JSON");
    (seconds, serde_json::from_value(json["mutants"].take()).expect("a list of mutants"))
}

/// Judges mutants in `dir` itself, with nothing but `cp` and the commands.
/// Returns the seconds, and `survived`, `killed` or `unviable` for each.
pub fn shell_loop(dir: &Path, mutants: &[Value], build: &str, test: &str) -> (f64, Vec<String>) {
    let scratch = tempfile::tempdir().expect("a temporary folder");
    let mut script = String::new();
    for (number, mutant) in mutants.iter().enumerate() {
        let file = mutant["file"].as_str().expect("a file");
        let [start, end] = ["start_byte", "end_byte"].map(|key| mutant[key].as_u64().expect("an offset") as usize);
        let original = fs::read(dir.join(file)).expect("the source");
        let mutated =
            [&original[..start], mutant["replacement"].as_str().expect("text").as_bytes(), &original[end..]].concat();
        let [before, after] = [("original", original), ("mutant", mutated)].map(|(name, content)| {
            let path = scratch.path().join(format!("{name}{number}"));
            fs::write(&path, content).expect("a scratch file");
            path.display().to_string()
        });
        script += &format!(
            "cp {after} {file}; if ! ({build}) >/dev/null 2>&1; then echo unviable; \
             elif ({test}) >/dev/null 2>&1; then echo survived; else echo killed; fi; cp {before} {file}\n"
        );
    }
    fs::write(scratch.path().join("loop"), script).expect("a scratch file");
    let (seconds, verdicts) = sh(dir, &format!("sh {}/loop", scratch.path().display()));
    (seconds, verdicts.lines().map(str::to_owned).collect())
}

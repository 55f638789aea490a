//! Times `mutate run --watch` from the save of a test to its result, and follows its memory over many rounds.
//!
//! cargo bench --bench watch -- PROJECT TEST_FILE NEW_VERSION OWN_COMMAND [ROUNDS]
//!
//! In a copy of the project, the test file takes turns between NEW_VERSION and its own text. OWN_COMMAND builds and runs
//! that file by itself, which is the least that any tool must wait for.

#[allow(dead_code, reason = "each benchmark uses a part of it")]
mod common;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use common::{MUTATE, sh};
use mutate::process::os::resident_bytes;
use rustix::process::{Pid, Signal, kill_process};

/// A person needs longer than this to write a test, and the workers get ready meanwhile.
const THINKING_TIME: Duration = Duration::from_secs(10);

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let [project, test_file, new_version, own_command, rest @ ..] = &arguments[..] else {
        return eprintln!("give PROJECT TEST_FILE NEW_VERSION OWN_COMMAND [ROUNDS]");
    };
    let rounds: usize = rest.first().map_or(10, |count| count.parse().expect("a number of rounds"));
    let copy = tempfile::tempdir().expect("a temporary folder");
    sh(Path::new(project), &format!("cp -R . '{}'", copy.path().display()));
    let test_file = copy.path().join(test_file);
    let versions = [Path::new(new_version), &test_file].map(|path| fs::read(path).expect("a test file"));
    let save = |round: usize| fs::write(&test_file, &versions[round % 2]).expect("a writable copy");

    let run_alone = |round: usize| {
        save(round);
        sh(copy.path(), own_command).0
    };
    let own = median((0..6).map(run_alone).collect());

    let mut command = Command::new(MUTATE);
    command.args(["run", "--watch", "--format", "json", "-j2"]).current_dir(copy.path());
    let mut watcher = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("mutate starts");
    let mut results = BufReader::new(watcher.stdout.take().expect("stdout is piped")).lines();
    results.next().expect("a first result").expect("text");
    std::thread::sleep(THINKING_TIME);
    let (mut additions, mut megabytes) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        let started = Instant::now();
        save(round);
        results.next().expect("a result").expect("text");
        if round % 2 == 0 {
            additions.push(started.elapsed().as_secs_f64());
        }
        megabytes.push(resident_bytes(Pid::from_child(&watcher)) >> 20);
    }
    kill_process(Pid::from_child(&watcher), Signal::INT).expect("the watcher is running");
    watcher.wait().expect("the watcher ends");
    println!(
        "the test file by itself: {own:.2} s; from saving the new version to its result: {:.2} s",
        median(additions)
    );
    let samples = [0, rounds / 4, rounds / 2, rounds - 1]
        .map(|round| format!("{} MB after round {}", megabytes[round], round + 1));
    println!("{}", samples.join(", "));
}

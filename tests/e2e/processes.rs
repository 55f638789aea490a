//! Hangs and runaways end, and nothing that a test started is left.

use rustix::process::Signal;

use crate::support::{Project, Ran, signal, wait_until};

/// Leaves a process that ignores TERM, has its own session, and holds the output pipe.
const STRAY: &str = r#"setsid sh -c 'trap "" TERM; echo $$ >>$OUT/pids; exec sleep 120' & until grep -qsx $! $OUT/pids; do sleep 0.01; done"#;

fn strays(project: &Project) -> usize {
    assert!(project.count("pids") > 0);
    project.processes()
}

#[test]
fn no_process_outlives_a_normal_exit_or_a_timeout() {
    needs!("php", "setsid");
    let project = Project::price(&format!("{STRAY}; cat; php test.php || sleep 120"));
    project.run("--rule comparison --timeout 1s").judged(">=", "<=", "timeout").judged(">=", ">", "survived");
    assert_eq!(strays(&project), 0);
}

#[test]
fn no_process_outlives_an_interrupt_or_a_kill() {
    needs!("setsid");
    for (sent, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::KILL, -1)] {
        let project = Project::price(&format!("{STRAY}; sleep 120"));
        let (before, child) = (project.state(), project.spawn("run -j2"));
        wait_until(|| project.count("pids") == 1);
        signal(&child, sent);
        Ran::from(child.wait_with_output().unwrap()).exits(code);
        wait_until(|| sent != Signal::KILL || strays(&project) == 0);
        assert!(strays(&project) == 0 && project.state() == before);
    }
}

#[test]
fn runaway_memory_and_output_are_capped() {
    needs!("php");
    // The text with all switches holds that mutant too, so the run that measures coverage also takes this branch.
    let eat =
        r#"php -d memory_limit=-1 -r 'for ($a = []; count($a) < 1500; usleep(1000)) $a[] = str_repeat("x", 1 << 20);'"#;
    let project = Project::price(&format!(
        "if grep -q 'total <= 100' price.php; then {eat} && touch $OUT/uncapped; fi; head -c 3000000 /dev/zero | tr '\\0' '\\377'; php test.php"
    ));
    project.append("mutate.toml", "memory = '200MiB'\n");
    let ran = project.run("--rule comparison").judged(">=", "<=", "killed").judged(">=", ">", "survived");
    assert!(ran.mutant(">=", "<=")["reason"].as_str().unwrap().contains("memory"));
    assert!(!project.outside("uncapped").exists());
    assert!(project.sh("du -sk .mutate | cut -f1").trim().parse::<u32>().unwrap() < 1000);
}

#[test]
fn a_second_run_waits_for_the_first_even_if_the_state_was_removed() {
    needs!("php");
    let project = Project::price("echo >>$OUT/runs; until [ -e $OUT/go ]; do sleep 0.02; done; php test.php");
    let first = project.spawn("run --format json");
    wait_until(|| project.count("runs") > 0);
    project.sh("rm -rf .mutate");
    let mut second = project.spawn("run --format json");
    let mut notice = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(second.stderr.as_mut().unwrap()), &mut notice).unwrap();
    assert!(notice.contains("waiting"), "{notice}");
    project.sh("touch $OUT/go");
    for child in [first, second] {
        Ran::from(child.wait_with_output().unwrap()).exits(0).has_weak_verdicts();
    }
}

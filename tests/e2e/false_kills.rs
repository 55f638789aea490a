//! A failure that is not the mutant's doing is never a kill.

use rustix::process::Signal;

use crate::support::{Project, signal, wait_until};

/// Counts the runs of the tests in `$N`.
const COUNTED: &str = "echo >>$OUT/runs; N=$(wc -l <$OUT/runs)";

#[test]
fn a_red_suite_gives_no_verdict() {
    Project::price("echo the database is down; false").mutate("run").exits(3).says("the database is down");
}

#[test]
fn what_does_not_compile_is_unviable_with_or_without_a_build_command() {
    needs!("g++");
    let project = Project::new(&[(
        "a.cpp",
        "const char* rest(const char* s, int n) { return n + s; }\nint main() { return *rest(\"ab\", 1) != 'b'; }\n",
    )]);
    for commands in ["--build 'g++ a.cpp' --test ./a.out", "--test 'g++ a.cpp && ./a.out'"] {
        project.agreed(&format!("a.cpp {commands}")).judged("+", "-", "unviable").judged("'b'", "'B'", "killed");
    }
}

#[test]
fn what_does_not_parse_is_unviable() {
    needs!("php", "Rscript");
    let rule =
        "[[rule]]\nid = 'break'\nsummary = 's'\nhint = 'h'\nquery = '\">\" @target'\nreplace = ['> 1 >', '> )']\n";
    let config =
        "sources = ['a.*']\nrule_files = ['own']\nrules = ['break', 'direction']\ntest = 'php a.php && Rscript a.R'";
    let files = [
        ("own/php/x.toml", rule),
        ("own/r/x.toml", rule),
        ("a.php", "<?php exit(2 > 1 ? 0 : 1);"),
        ("a.R", "x <- 2 > 1\nstopifnot(x)\n"),
        ("mutate.toml", config),
    ];
    let ran = Project::new(&files).run("");
    assert_eq!((ran.count("unviable"), ran.count("killed")), (4, 2));
}

#[test]
fn tests_that_collide_get_one_worker() {
    needs!("php");
    let project = Project::price("mkdir $OUT/port || exit 1; sleep 0.1; php test.php; s=$?; rmdir $OUT/port; exit $s");
    project.run("").says("one worker").has_weak_verdicts();
}

#[test]
fn a_timeout_counts_only_when_it_happens_again() {
    needs!("php");
    let project = Project::price("grep -q 'total > 100' price.php && mkdir $OUT/once && sleep 30; php test.php");
    project.run("--rule comparison").judged(">=", ">", "survived");
    assert!(project.outside("once").exists());
}

#[test]
fn a_suspended_run_has_no_timeouts() {
    needs!("php");
    let project = Project::price(&format!("{COUNTED}; sleep 0.05; php test.php"));
    let child = project.spawn("run --format json -j1 --timeout 1s");
    wait_until(|| project.count("runs") >= 4);
    signal(&child, Signal::STOP);
    std::thread::sleep(std::time::Duration::from_millis(2200));
    signal(&child, Signal::CONT);
    crate::support::Ran::from(child.wait_with_output().unwrap()).exits(0).has_weak_verdicts();
}

#[test]
fn nothing_but_timeouts_is_no_score() {
    let project = Project::price("cmp -s price.php original || sleep 30");
    project.sh("cp price.php original");
    project.mutate("run --plain -j4 --timeout 150ms").exits(3).says("ran out of time");
}

#[test]
fn kills_after_the_machine_broke_are_not_kept() {
    needs!("php");
    let project = Project::price(&format!("{COUNTED}; [ $N -lt 5 -o -e $OUT/mended ] && php test.php"));
    project.mutate("run -j1").exits(3).says("fails now");
    project.sh("touch $OUT/mended");
    assert_eq!(project.run("").has_weak_verdicts().distinct("cached"), ["false"]);
}

#[test]
fn a_damaged_copy_is_put_right() {
    needs!("php");
    for damage in
        ["rm snapshot", "echo wrong >snapshot; touch litter", "rm built", "case $PWD in $OUT/*) rm -rf \"$PWD\";; esac"]
    {
        let project = Project::price(&format!(
            "grep -q right snapshot && [ -e built -a ! -e litter ] || exit 1; php test.php || {{ {damage}; exit 1; }}"
        ));
        project.write("snapshot", "right");
        project.append("mutate.toml", "setup = 'touch built'\n");
        project.run("").has_weak_verdicts();
    }
}

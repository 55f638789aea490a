//! Stored verdicts only resume an unfinished run, and only those that a control run has followed.

use rustix::process::Signal;

use crate::support::{Project, Ran, STRONG_TEST, WEAK_TEST, signal, wait_until};

/// The tests hang at the mutant `$total - 11` while the file `$OUT/hang` exists.
const HANG: &str =
    "grep -q -e '- 11' price.php && ! grep -q -e '- 10' price.php && [ -e $OUT/hang ] && touch $OUT/stuck && sleep 60";
const RUN: &str = "run --format json -j1 --timeout 1m";

fn interrupted(project: &Project, sent: Signal) -> Ran {
    project.sh("rm -f $OUT/stuck .mutate/journal.jsonl; touch $OUT/hang");
    let child = project.spawn(RUN);
    wait_until(|| project.outside("stuck").exists());
    signal(&child, sent);
    let ran = child.wait_with_output().unwrap().into();
    project.sh("rm $OUT/hang");
    ran
}

#[test]
fn a_finished_run_is_judged_afresh() {
    needs!("php");
    let project = Project::price("sh test.sh");
    project.write("test.sh", "cp $OUT/hidden.php . && php hidden.php");
    for (test, status) in [(WEAK_TEST, "survived"), (STRONG_TEST, "killed"), (WEAK_TEST, "survived")] {
        project.write("../hidden.php", test);
        assert_eq!(project.run("").judged(">=", ">", status).distinct("cached"), ["false"]);
    }
}

#[test]
fn a_run_is_resumed_only_if_nothing_is_seen_to_have_changed() {
    needs!("php");
    let mut project = Project::price(&format!("{HANG}; [ ! -e $OUT/down ] && checker test.php"));
    project.write("data", "a");
    project.append("mutate.toml", "reports = { html = 'out/page.html' }\n");
    project.sh("mkdir $OUT/bin; printf '#!/bin/sh\\nexec php \"$@\"' >$OUT/bin/checker; chmod +x $OUT/bin/checker");
    project
        .env
        .insert("PATH".into(), format!("{}:{}", project.outside("bin").display(), std::env::var("PATH").unwrap()));
    let is_resumed = |project: &Project, flags: &str| {
        project.mutate(&format!("{RUN} {flags}")).exits(0).has_weak_verdicts().distinct("cached") == ["false", "true"]
    };
    for (change, flags, resumes) in [
        ("echo 'min_score = 1' >>mutate.toml", "", true),
        ("echo >>test.php", "", false),
        ("cp -p data $OUT/old; printf b >data; touch -r $OUT/old data", "", false),
        ("touch new-file", "", false),
        ("echo \"env = { A = '1' }\" >>mutate.toml", "", false),
        ("echo >>$OUT/bin/checker", "", false),
        (":", "--no-cache", false),
        (":", "--plain", false),
    ] {
        interrupted(&project, Signal::INT).exits(130);
        project.sh(change);
        assert_eq!(is_resumed(&project, flags), resumes, "{change} {flags}");
    }
    interrupted(&project, Signal::INT);
    project.env.insert("NAMED_NOWHERE".into(), "1".into());
    assert!(!is_resumed(&project, ""));

    interrupted(&project, Signal::INT);
    project.sh("touch $OUT/down");
    project.mutate(RUN).exits(3);
}

#[test]
fn kills_are_kept_only_once_a_control_run_has_passed() {
    needs!("php");
    // The service goes down after the baseline, so every mutant fails until the run is interrupted.
    let outage = "[ -e $OUT/hang ] && ! cmp -s price.php $OUT/original && touch $OUT/down";
    let project = Project::price(&format!("{HANG}; {outage}; [ ! -e $OUT/down ] && php test.php"));
    project.sh("cp price.php $OUT/original");
    project.sh("touch $OUT/hang");
    let child = project.spawn(RUN);
    wait_until(|| project.outside("down").exists());
    wait_until(|| project.outside("stuck").exists() || project.processes() == 0);
    signal(&child, Signal::INT);
    let ran = Ran::from(child.wait_with_output().unwrap());
    // On a slow machine, a control run finds the outage first.
    assert!(ran.code == 3 || ran.distinct("status") == ["pending"], "{}", ran.stdout);
    project.sh("rm $OUT/hang $OUT/down");
    assert_eq!(project.mutate(RUN).exits(0).has_weak_verdicts().distinct("cached"), ["false"]);
}

#[test]
fn a_run_resumes_however_it_ended() {
    needs!("php");
    for sent in [Signal::INT, Signal::KILL] {
        let project = Project::price(&format!("[ ! -e litter ] || exit 1; touch litter; {HANG}; php test.php"));
        interrupted(&project, sent);
        project.append(".mutate/journal.jsonl", "{\"id\":\"torn");
        assert_eq!(project.mutate(RUN).exits(0).has_weak_verdicts().distinct("cached"), ["false", "true"]);
        assert_eq!(project.mutate(RUN).exits(0).distinct("cached"), ["false"]);
    }
}

#[test]
fn an_edit_that_keeps_size_and_time_reaches_the_copy() {
    needs!("php");
    let project = Project::price("php test.php");
    project.run("--rule boundary").judged(">=", ">", "survived");
    project.sh(
        "cp -p test.php $OUT/old; sed 's/(150) === 140/(100) ===  90/' $OUT/old >test.php; touch -r $OUT/old test.php",
    );
    project.run("--rule boundary").judged(">=", ">", "killed");
}

#[test]
fn single_mutants_are_retested_without_losing_the_other_survivors() {
    needs!("php");
    let project = Project::price("php test.php");
    project.mutate("run --survivors").exits(2).says("no run yet");
    let id = project.run("").mutant(">=", ">")["id"].as_str().unwrap().to_owned();
    assert_eq!(project.run(&format!("--id {id}")).values("cached"), ["false"]);
    assert_eq!(project.run("--survivors").values("status"), ["survived"; 3]);
    project.mutate("run --id 0123456789ab").exits(2).says("no mutant");
}

//! Stored verdicts are reused only when nothing has changed, and outlive any end of a run.

use rustix::process::Signal;

use crate::support::{Project, signal, wait_until};

#[test]
fn any_change_that_could_matter_is_tested_again() {
    needs!("php");
    let mut project = Project::price("echo $SHOP >>$OUT/runs; checker test.php");
    project.write("data", "a");
    project.sh("mkdir $OUT/bin; printf '#!/bin/sh\\nexec php \"$@\"' >$OUT/bin/checker; chmod +x $OUT/bin/checker");
    project
        .env
        .insert("PATH".into(), format!("{}:{}", project.outside("bin").display(), std::env::var("PATH").unwrap()));
    let cached = |project: &Project| project.run("--rule comparison").distinct("cached");
    assert_eq!(cached(&project), ["false"]);
    for change in [
        "echo >>test.php",
        "cp -p data $OUT/old; printf b >data; touch -r $OUT/old data",
        "touch new-file",
        "rm new-file data",
        "echo \"env = { A = '1' }\" >>mutate.toml",
        "echo \"timeout = '1m'\" >>mutate.toml",
        "echo >>$OUT/bin/checker",
    ] {
        let runs = project.count("runs");
        assert_eq!((cached(&project), project.count("runs")), (vec!["true".into()], runs));
        project.sh(change);
        assert_eq!(cached(&project), ["false"], "{change}");
    }
    project.sh("touch test.php; echo 'min_score = 1' >>mutate.toml");
    assert_eq!(cached(&project), ["true"]);
    project.env.insert("SHOP".into(), "other".into());
    assert_eq!(cached(&project), ["false"]);
    for flag in ["--no-cache", "--plain"] {
        assert_eq!(project.run(&format!("--rule comparison {flag}")).distinct("cached"), ["false"]);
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
fn a_run_resumes_however_it_ended() {
    needs!("php");
    for sent in [Signal::INT, Signal::KILL] {
        let project = Project::price(
            "echo >>$OUT/runs; [ $(wc -l <$OUT/runs) != 8 ] || { touch $OUT/stuck litter; sleep 60; }; [ ! -e litter ] && php test.php",
        );
        let mut child = project.spawn("run -j1 --timeout 1m");
        wait_until(|| project.outside("stuck").exists());
        signal(&child, sent);
        child.wait().unwrap();
        project.append(".mutate/journal.jsonl", "{\"id\":\"torn");
        assert_eq!(project.run("-j1 --timeout 1m").has_weak_verdicts().distinct("cached"), ["false", "true"]);
        assert_eq!(project.run("--timeout 1m").distinct("cached"), ["true"]);
    }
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

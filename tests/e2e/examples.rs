//! Each example misses the bug that it is there to show, until its added tests are in.

use crate::support::{GTEST, Project};

fn check(name: &str, tests: &str, original: &str, replacement: &str) {
    let project = Project::example(name);
    let before = project.state();
    let weak = project.run("").judged(original, replacement, "survived").never_says("forking is not possible");
    assert_eq!((weak.count("uncovered"), project.state() == before), (0, true));
    project.sh(&format!("cp added/* {tests}"));
    let strong = project.run("--survivors --min-score 100").judged(original, replacement, "killed");
    assert_eq!(strong.mutants().len(), weak.count("survived"));
}

#[test]
#[ignore = "slow"]
fn vowels() {
    needs!("g++", GTEST);
    check("cpp-vowels", "tests", "'i'", "'I'");
}

#[test]
fn cmake() {
    needs!("cmake", "g++");
    check("cpp-cmake", "tests", "400", "401");
}

#[test]
#[ignore = "slow"]
fn r_script() {
    needs!("Rscript");
    check("r-bonus", "tests", ">", ">=");
}

#[test]
#[ignore = "slow"]
fn r_package() {
    needs!("Rscript");
    check("r-outliers", "tests/testthat", "3", "4");
}

#[test]
fn php() {
    needs!("phpunit", "composer");
    check("php-discount", "tests", ">=", ">");
}

#[test]
#[ignore = "slow"]
fn rust() {
    check("rust-shipping", "tests", ">=", ">");
}

#[test]
fn projects_run_with_no_config() {
    needs!("phpunit", "composer", "cmake");
    for (name, runner) in [("php-discount", "phpunit"), ("cpp-cmake", "ctest")] {
        let project = Project::example(name);
        project.sh("rm mutate.toml");
        let ran = project.run("--rule body --sample 1");
        assert_eq!(ran.count("killed"), 1);
        project.mutate("init").exits(0).says(&format!("runner = \"{runner}\""));
        assert_eq!(project.list("--rule body --sample 1").values("id"), ran.values("id"));
        project.mutate("init").exits(2).says("exists already");
    }
}

#[test]
#[ignore = "slow"]
fn five_ready_made_vowel_mutants_score_40_and_then_100() {
    needs!("g++", GTEST);
    let project = Project::example("cpp-vowels");
    assert_eq!(project.run("--mutants mutants").json()["summary"]["score"], 40.0);
    project.sh("cp added/* tests");
    assert_eq!(project.run("--mutants mutants").count("killed"), 5);
}

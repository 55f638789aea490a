//! A test that fails by chance gives no kills. Chance is played by a count of runs, so these tests are steady.

use serde_json::json;

use crate::state::testthat;
use crate::support::{PRICE, Project};

/// A shell command that fails in the runs whose number meets `condition`.
fn fails_when(condition: &str) -> String {
    format!("echo >>$OUT/runs; n=$(wc -l <$OUT/runs); [ $(({condition})) = 0 ] && php test.php")
}

#[test]
fn a_failure_that_does_not_repeat_is_no_kill() {
    needs!("php");
    // The command fails the first time that it meets a mutant of `>= 100`, some of which truly survive.
    let test = "seen=$OUT/seen-$(cksum <price.php | tr -d ' '); \
        if ! grep -q '>= 100' price.php && [ ! -e $seen ]; then touch $seen; exit 1; fi; php test.php";
    for mode in ["", "--plain"] {
        Project::price(test).run(&format!("-j1 {mode}")).has_weak_verdicts();
    }
}

#[test]
fn a_baseline_that_fails_and_then_passes_is_marked_and_its_kills_need_more_evidence() {
    needs!("php");
    // The later failures come three in a row, which would be a kill from a steady suite.
    let project = Project::price(&fails_when("n == 1 || (n > 2 && n < 6)"));
    let ran = project.run("-j1 --plain --rule boundary").judged(">=", ">", "survived");
    assert_eq!(ran.json()["run"]["flaky_tests"], json!(["the test command"]));
    project.mutate("report text").exits(0).says("Flaky: the test command failed with no mutation");
}

#[test]
fn a_flaky_test_is_named_and_a_steady_one_still_kills_with_phpunit() {
    needs!("phpunit");
    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testFlaky() { price(1); file_put_contents(getenv('OUT') . '/runs', '.', FILE_APPEND);\n\
            $this->assertNotSame(0, filesize(getenv('OUT') . '/runs') % 3); }\n\
        function testPrice() { $this->assertSame([50, 140], [price(50), price(150)]); } }";
    let project = Project::new(&[
        ("price.php", PRICE),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['price.php']\nrunner = 'phpunit'\ntest = 'phpunit --bootstrap price.php tests'"),
    ])
    .sharing();
    let ran = project.run("-j1").was_quick().has_weak_verdicts();
    assert_eq!(ran.json()["run"]["flaky_tests"], json!(["ATest::testFlaky"]));
    assert_eq!(ran.distinct("killed_by"), [r#"["ATest::testPrice"]"#, "null"]);
}

#[test]
fn the_debug_log_has_each_run_of_a_mutant_and_its_verdict() {
    needs!("php");
    let mut project = Project::price("php test.php");
    let path = project.outside("debug.log");
    project.env.insert("MUTATE_LOG".into(), path.display().to_string());
    let ran = project.run("--rule direction");
    assert_eq!(ran.json()["run"]["flaky_tests"], json!([]));
    let (log, id) = (std::fs::read_to_string(path).unwrap(), ran.values("id").remove(0));
    let events = log.lines().filter(|line| line.contains(&id)).filter_map(|line| line.split_whitespace().nth(1));
    assert_eq!(events.collect::<Vec<_>>(), ["run", "run", "final"], "{log}");
}

#[test]
fn a_failure_in_r_is_repeated_in_another_trunk_only_if_it_has_drawn_shared_random_numbers() {
    needs!("Rscript");
    for (code, has_new_trunk) in [("stats::runif(1)", true), ("NULL", false)] {
        let tests = format!(
            "test_that('seeds', {{ stats::runif(1); succeed() }})\ntest_that('kills', {{ {code}; expect_true(yes()) }})\n"
        );
        let mut project = testthat("yes <- function() { TRUE }\n", &tests);
        let path = project.outside("debug.log");
        project.env.insert("MUTATE_LOG".into(), path.display().to_string());
        // With every killer wanted, there is no search, so both failures come from the same checkpoint.
        project.run("-j1 --matrix --rule boolean").judged_by("TRUE", "FALSE", "killed", "fork");
        let log = std::fs::read_to_string(path).unwrap();
        let parts = Vec::from_iter(log.split("outcome=killed"));
        assert_eq!((parts.len(), parts[1].contains("the trunk advances")), (3, has_new_trunk), "{log}");
    }
}

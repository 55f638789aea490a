//! R projects that have no `mutate.toml`, in each of their layouts.

use serde_json::json;

use crate::support::{Project, Ran};

const CODE: &str = "big <- function(x) x >= 10\nquits <- function(x) if (x > 5) base::quit() else x\n";
const RULES: &str = "--rule boundary,direction";

fn package(files: &[(&str, &str)]) -> Project {
    let description = "Package: pay\nVersion: 1.0\nTitle: Pay\nDescription: Pay.\n";
    Project::new(
        &[&[("DESCRIPTION", description), ("NAMESPACE", "export(big, quits)\n"), ("R/pay.R", CODE)], files].concat(),
    )
}

#[track_caller]
fn has_true_verdicts(ran: Ran, killer: &str) -> Ran {
    assert_eq!(ran.mutant(">=", "<=")["killed_by"], json!([killer]), "{}", ran.stderr);
    ran.was_quick().judged(">=", ">", "survived")
}

#[test]
fn tinytest() {
    needs!("Rscript", "/usr/lib/R/site-library/tinytest");
    let project = package(&[
        ("tests/tinytest.R", "if (requireNamespace('tinytest')) tinytest::test_package('pay')\n"),
        ("inst/tinytest/test_big.R", "expect_true(big(50))\nexpect_false(big(1))\n"),
        ("inst/tinytest/test_quits.R", "expect_equal(quits(1), 1)\n"),
    ]);
    has_true_verdicts(project.agreed(RULES), "test_big.R").judged(">", "<", "killed");
}

#[test]
fn each_plain_script_has_a_process_of_its_own() {
    needs!("Rscript");
    let project = package(&[
        ("tests/a.R", "library(pay)\nleft <- 1\nstopifnot(quits(1) == 1)\nq('no')\nstop('never')\n"),
        (
            "tests/b.R",
            "library(pay)\nstopifnot(!exists('left'), file.exists('a.R'))\nif (sys.nframe() == 0 && !big(50)) quit(status = 1)\n",
        ),
    ]);
    has_true_verdicts(project.agreed(RULES), "b.R").judged(">", "<", "killed");
}

#[test]
fn what_testthat_r_prepares_and_passes_holds() {
    needs!("Rscript");
    let project = package(&[
        (
            "tests/testthat.R",
            "library(testthat)\nlibrary(pay)\noptions(large = 50)\ntest_check('pay', filter = 'big')\n",
        ),
        ("tests/testthat/test-big.R", "test_that('big', expect_true(big(getOption('large'))))\n"),
        ("tests/testthat/test-live.R", "test_that('live', stop('no network'))\n"),
    ]);
    has_true_verdicts(project.run(RULES), "test-big.R: big");
    project.write("tests/boundary.R", "stopifnot(pay::big(10))\n");
    project.run("--rule boundary --function big").judged(">=", ">", "killed");
}

#[test]
fn scripts_with_no_description() {
    needs!("Rscript");
    let test = "source('pay.R')\nstopifnot(big(large))\n";
    let project = Project::new(&[("pay.R", CODE), ("analysis.R", "x <- 1 > 2\n"), ("tests/check.R", test)]);
    project.write(".Rprofile", "source('.settings.R')\n");
    project.write(".settings.R", "large <- 50\n");
    assert_eq!(has_true_verdicts(project.run(RULES), "check.R").distinct("file"), ["pay.R"]);
    project.write("tests/check.R", "library(nosuchpackage)\n");
    project.mutate("run -j1").exits(3).says("check.R fails").says("install.packages(\"nosuchpackage\")");
}

#[test]
#[ignore = "needs the renv that .ci/current installs"]
fn renv() {
    let test = "library(only.here)\nsource('../R/pay.R')\nstopifnot(big(fifty()))\n";
    let mut project = Project::new(&[("R/pay.R", CODE), ("tests/check.R", test)]);
    project.env.insert("RENV_CONFIG_AUTOLOADER_ENABLED".into(), "true".into());
    project.env.insert("RENV_CONFIG_REPOS_OVERRIDE".into(), format!("file://{}", project.outside("none").display()));
    project.write("../p/DESCRIPTION", "Package: only.here\nVersion: 1.0\nTitle: a\nDescription: a\nLicense: MIT\n");
    project.write("../p/NAMESPACE", "export(fifty)\n");
    project.write("../p/R/a.R", "fifty <- function() 50\n");
    project.sh("Rscript -e 'renv::init(bare = TRUE)' && Rscript -e 'install.packages(\"../p\", repos = NULL)'");
    assert_eq!(has_true_verdicts(project.run(RULES), "check.R").distinct("file"), ["R/pay.R"]);
}

//! With a runner, exit status 0 is believed only if the tests ran, finished and passed.

use crate::support::{GTEST, Project};

#[test]
fn gtest() {
    needs!("g++", GTEST);
    let project = Project::new(&[
        ("a.cpp", "#include <cstdlib>\nint check(int a) { if (a > 5) std::exit(0); return a; }\n"),
        ("t.cpp", "#include <gtest/gtest.h>\nint check(int);\nTEST(A, B) { EXPECT_EQ(check(1), 1); }\n"),
        (
            "mutate.toml",
            "sources = ['a.cpp']\nrunner = 'gtest'\nbuild = 'g++ a.cpp t.o -lgtest -lgtest_main -o t'\ntest = './t'\nrules = ['direction']",
        ),
    ]);
    project.sh("g++ -c t.cpp");
    project.run("").judged(">", "<", "killed");
    project.run("--test './t >/dev/null'").judged(">", "<", "killed");
    for test in ["./t --gtest_filter=Nothing", "./t --gtest_nonsense"] {
        project.mutate(&format!("run --test '{test}'")).exits(3).says("runs no test");
    }
}

#[test]
fn ctest() {
    needs!("cmake", "g++");
    let project = Project::example("cpp-cmake");
    project.mutate("run -j1 --test 'ctest --test-dir build -R nothing'").exits(3).says("runs no test");
    let ran = project.run("--rule integer --test 'ctest --test-dir build -R year'");
    assert_eq!(ran.mutant("365", "364")["killed_by"], serde_json::json!(["common_year"]));
    assert_eq!(ran.mutant("400", "401")["reached_by"], serde_json::json!(["leap_years"]));
}

#[test]
fn cargo() {
    let library = "pub fn check(a: u8) { if a > 5 { std::process::exit(0); } }\n#[test]\nfn works() { check(1); }\n";
    let project = Project::new(&[("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'"), ("src/lib.rs", library)]);
    project.agreed("").judged(">", "<", "killed");
    project.mutate("run --runner cargo --test 'cargo test nothing'").exits(3).says("runs no test");
}

#[test]
fn phpunit() {
    needs!("phpunit");
    let test = "<?php require __DIR__ . '/../a.php';\nclass ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testRisky() {}\nfunction testA() { $this->assertSame(2, check(1)); } }";
    let source = "<?php function check($a) { if ($a > 5) die('x'); return $a + 1; }";
    let project = Project::new(&[
        ("a.php", source),
        ("tests/ATest.php", test),
        ("mutate.toml", "sources = ['a.php']\nrunner = 'phpunit'"),
    ]);
    project.agreed("").judged(">", "<", "killed").judged("+", "-", "killed");
    project.mutate("run --test 'phpunit --filter nothing tests'").exits(3);
}

#[test]
fn testthat() {
    needs!("Rscript");
    let source = "check <- function(a) {\n  if (a > 5) quit()\n  on.exit(if (a >= 0) warning('late'))\n  if (a == 1) a + 1 else stop('no')\n}\n";
    let test = "local_edition(3)\nsource('a.R')\ntest_that('a', { x <- check(1); expect_true(is.numeric(x)) })\ntest_that('b', { expect_snapshot(suppressWarnings(check(1))) })\n";
    let config = "sources = ['a.R']\nrunner = 'testthat'\nrules = ['direction', 'equality', 'arithmetic']\ntest = '''Rscript -e 'testthat::test_file(\"test-a.R\")' '''";
    let project = Project::new(&[("a.R", source), ("test-a.R", test), ("mutate.toml", config)]);
    project.sh("NOT_CRAN=true CI=false Rscript -e 'testthat::test_file(\"test-a.R\")'");
    project.run("").judged(">", "<", "killed").judged("==", "!=", "killed").judged("+", "-", "killed");
    project.mutate(r#"run -j1 --test "Rscript -e 'testthat::test_dir(\".\", filter = \"nothing\")'""#).exits(3);
}

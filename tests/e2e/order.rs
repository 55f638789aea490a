//! Tests that share state give the verdicts of the whole suite, though only some of them are run.

use crate::support::{GTEST, Project, Ran};

/// In each suite a slow test sets `factor` from 2 to 1, and the next multiplies by it. Dividing by it
/// would fail that test if it ran alone, but passes the suite.
fn is_not_fooled(project: &Project, arguments: &str) -> Ran {
    let ran = project.run(&format!("--rule arithmetic {arguments}")).was_quick();
    ran.judged("*", "/", "survived").judged("+", "-", "killed")
}

#[test]
fn a_global_variable_in_gtest() {
    needs!("g++", GTEST);
    let tests = "#include <gtest/gtest.h>\n#include <unistd.h>\nextern int factor; int scale(int), next(int);\n\
        TEST(A, Sets) { factor = 1; usleep(60000); }\nTEST(A, Scales) { EXPECT_EQ(scale(4), 4 * factor); }\n\
        TEST(A, Next) { EXPECT_EQ(next(1), 2); }\n";
    let project = Project::new(&[
        ("a.cpp", "int factor = 2;\nint scale(int a) { return a * factor; }\nint next(int a) { return a + 1; }\n"),
        ("t.cpp", tests),
        (
            "mutate.toml",
            "sources = ['a.cpp']\nrunner = 'gtest'\nbuild = 'g++ a.cpp t.o -lgtest -lgtest_main -o t'\ntest = './t'",
        ),
    ]);
    project.sh("g++ -c t.cpp");
    is_not_fooled(&project, "");
}

#[test]
fn a_file_in_ctest() {
    needs!("g++", "cmake", "ctest");
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(a CXX)\nenable_testing()\nadd_executable(t src/a.cpp t.cpp)\n\
        add_test(NAME sets COMMAND sh -c \"echo 1 >../factor\")\nadd_test(NAME scales COMMAND t)\nadd_test(NAME next COMMAND t next)\n";
    let test = "#include <cstdio>\nint scale(int, int), next(int);\nint main(int count, char**) {\n\
        int factor = std::getc(std::fopen(\"../factor\", \"r\")) - '0';\n\
        return count > 1 ? next(1) != 2 : scale(4, factor) != 4 * factor; }\n";
    let source = "int scale(int a, int factor) { return a * factor; }\nint next(int a) { return a + 1; }\n";
    is_not_fooled(
        &Project::new(&[("CMakeLists.txt", lists), ("src/a.cpp", source), ("t.cpp", test), ("factor", "2")]),
        "",
    );
}

#[test]
fn a_static_in_rust_tests_on_one_thread() {
    let library = "use std::sync::atomic::{AtomicI32, Ordering::SeqCst};\nstatic FACTOR: AtomicI32 = AtomicI32::new(2);\n\
        pub fn scale(a: i32) -> i32 { a * FACTOR.load(SeqCst) }\npub fn next(a: i32) -> i32 { a + 1 }\n\
        #[test] fn a_sets() { FACTOR.store(1, SeqCst); std::thread::sleep(std::time::Duration::from_millis(60)); }\n\
        #[test] fn b_scales() { assert_eq!(scale(4), 4 * FACTOR.load(SeqCst)); }\n#[test] fn c_next() { assert_eq!(next(1), 2); }\n";
    let project = Project::new(&[("src/lib.rs", library), ("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n")]);
    is_not_fooled(&project, "--test 'cargo test --lib -- --test-threads=1'");
}

#[test]
fn a_static_property_or_variable_in_phpunit() {
    needs!("phpunit");
    let tests = "<?php\nclass ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testSets() { Settings::factor(1); usleep(60000); $this->assertTrue(true); }\n\
        function testScales() { $this->assertEquals(4 * Settings::factor(), A::scale(4)); }\n\
        function testNext() { $this->assertSame(2, A::next(1)); }\n}\n";
    for store in [
        "private static $all = ['factor' => 2]; static function factor($new = null) { return self::$all['factor'] = $new ?? self::$all['factor']; }",
        "static function factor($new = null) { static $factor = 2; return $factor = $new ?? $factor; }",
    ] {
        let project = Project::new(&[
            (
                "A.php",
                "<?php class A { static function scale($a) { return $a * Settings::factor(); } static function next($a) { return $a + 1; } }",
            ),
            (
                "boot.php",
                &format!(
                    "<?php class Settings {{ {store} }} spl_autoload_register(fn ($name) => $name === 'A' && require 'A.php');"
                ),
            ),
            ("tests/ATest.php", tests),
            ("mutate.toml", "sources = ['A.php']\nrunner = 'phpunit'\ntest = 'phpunit --bootstrap boot.php tests'"),
        ]);
        is_not_fooled(&project, "");
    }
}

#[test]
fn an_option_or_an_environment_in_testthat() {
    needs!("Rscript");
    for (set, get) in [("options(factor = 1)", "getOption('factor')"), ("state$factor <- 1", "state$factor")] {
        let source = format!(
            "state <- list2env(list(factor = 2))\n.onLoad <- function(...) options(factor = 2)\nfactor <- function() {get}\n\
             scale <- function(a) a * factor()\nsucc <- function(a) a + 1\n"
        );
        let uses =
            "test_that('scales', expect_equal(scale(4), 4 * factor()))\ntest_that('next', expect_equal(succ(1), 2))\n";
        let project = Project::new(&[
            ("DESCRIPTION", "Package: order\nVersion: 1.0\n"),
            ("NAMESPACE", ""),
            ("R/a.R", &source),
            ("tests/testthat/test-a.R", &format!("test_that('sets', {{ {set}; Sys.sleep(0.1); succeed() }})\n")),
            ("tests/testthat/test-b.R", uses),
        ]);
        is_not_fooled(&project, "");
    }
}

#[test]
fn survivors_that_undo_each_other_are_killed_by_a_slow_test() {
    needs!("g++", GTEST);
    let idle: String = (0..40).map(|number| format!("spare[{number}] = 1;\n")).collect();
    let source = format!("int depth, spare[40];\nvoid visit() {{\ndepth += 1;\n{idle}depth -= 1;\n}}\n");
    let tests = "#include <gtest/gtest.h>\n#include <unistd.h>\nextern int depth; void visit();\nTEST(A, Visits) { visit(); }\n\
        TEST(A, Level) { usleep(150000); EXPECT_EQ(depth, 0); }\n";
    let project = Project::new(&[
        ("a.cpp", &source),
        ("t.cpp", tests),
        (
            "mutate.toml",
            "sources = ['a.cpp']\nrunner = 'gtest'\nbuild = 'g++ a.cpp t.o -lgtest -lgtest_main -o t'\ntest = './t'",
        ),
    ]);
    project.sh("g++ -c t.cpp");
    let ran =
        project.run("--rule delete-assignment").judged("depth += 1", "", "killed").judged("depth -= 1", "", "killed");
    assert_eq!(ran.count("survived"), 40);
}

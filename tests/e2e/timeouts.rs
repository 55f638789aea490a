//! A loop is ended by the work that it does, and a wait by the clock.

use crate::support::{GTEST, Project, Ran};
use crate::switch::{cpp, rust};

fn is_overworked(ran: &Ran, original: &str, replacement: &str) -> bool {
    let mutant = ran.mutant(original, replacement);
    mutant["status"] == "timeout"
        && mutant["reason"].as_str().is_some_and(|reason| reason.contains("100 times as often"))
}

#[test]
fn cpp_loops_with_and_without_braces() {
    needs!("g++");
    let source = "int digits(int n) { int count = 0; while (n > 0) { n /= 10; count = count % 9 + 1; } return count; }\n\
        int halve(int n) { for (; n >= 1; n /= 2) continue; return n; }\n";
    let test = "int digits(int), halve(int); int main() { return digits(42) != 2 || halve(9) != 0; }";
    let project = cpp("g++ a.cpp t.cpp -o t", &[("a.cpp", source), ("t.cpp", test)]);
    let ran = project.run("--rule boundary,compound,integer a.cpp:1").was_quick();
    assert!(is_overworked(&ran, ">", ">="), "{}", ran.stdout);
    assert!(is_overworked(&project.run("--rule integer a.cpp:2"), "1", "0"));
}

#[test]
fn a_loop_that_goes_over_its_limit_and_ends_is_no_timeout() {
    needs!("g++");
    let source = "int turns(bool few) { int count = 0; for (int n = !few ? 1000000 : 1; n; --n) { count = 1; } return count; }\n";
    // The suite then goes on for longer than a loop may.
    let test = "#include <ctime>\nint turns(bool);\n\
        int main() { int count = turns(true); while (std::clock() < CLOCKS_PER_SEC * 2 / 5); return count != 1; }";
    let project = cpp("g++ a.cpp t.cpp -o t", &[("a.cpp", source), ("t.cpp", test)]);
    project.run("--rule drop-not").judged_by("!", "", "survived", "switch");
}

#[test]
fn a_timeout_that_the_user_sets_is_the_only_limit() {
    needs!("g++");
    let source =
        "#include <ctime>\nint wait(bool hurry) { if (!hurry) while (std::clock() < CLOCKS_PER_SEC) {} return 1; }\n";
    let project = cpp(
        "g++ a.cpp t.cpp -o t",
        &[("a.cpp", source), ("t.cpp", "int wait(bool); int main() { return wait(true) != 1; }")],
    );
    assert!(is_overworked(&project.run("--rule drop-not"), "!", ""));
    project.run("--rule drop-not --timeout 20s").judged_by("!", "", "survived", "switch");
}

#[test]
fn a_deadlock_runs_out_of_time_and_a_long_wait_does_not() {
    needs!("g++");
    let source = "#include <mutex>\n#include <thread>\n#include <unistd.h>\nstatic std::mutex lock;\n\
        void touch() { lock.lock(); lock.unlock(); }\nvoid rest(bool hurry) { std::thread([=] { if (!hurry) usleep(700000); }).join(); }\n";
    let test = "void touch(), rest(bool); int main() { touch(); touch(); rest(true); }";
    let project = cpp("g++ a.cpp t.cpp -o t", &[("a.cpp", source), ("t.cpp", test)]);
    project.run("--rule drop-not,delete-call").judged("!", "", "survived").judged("lock.unlock()", "", "timeout");
}

#[test]
fn rust_loops_where_unsafe_code_is_allowed_and_where_it_is_not() {
    for lint in ["", "#![forbid(unsafe_code)]\n"] {
        let library = "pub fn digits(mut n: u64) -> u64 { let mut count = 0; while n > 0 { n /= 10; count += 1; } count }\n\
            #[test] fn all() { assert_eq!(digits(42), 2); }\n";
        let ran = rust("2024", &format!("{lint}{library}")).run("--rule boundary").was_quick();
        assert!(is_overworked(&ran, ">", ">="), "{}", ran.stdout);
    }
}

#[test]
fn loops_and_calls_under_phpunit() {
    needs!("phpunit");
    let source = "<?php function digits($n) { $count = 0; while ($n > 0) { $n = intdiv($n, 10); $count++; } return $count; }\n\
        function tree($depth) { return $depth === 0 ? 1 : tree($depth - 1) + tree($depth - 1); }\n\
        function leaves($few) { return tree(!$few ? 60 : 1); }\n";
    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase { function testAll() { require 'src/a.php';\n\
        $this->assertSame([2, 2], [digits(42), leaves(true)]); } }";
    let project = Project::new(&[
        ("src/a.php", source),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['src']\nrunner = 'phpunit'\nrules = ['boundary', 'drop-not', 'equality']"),
    ]);
    let ran = project.run("");
    assert!(is_overworked(&ran, ">", ">=") && is_overworked(&ran, "!", ""), "{}", ran.stdout);
}

#[test]
fn a_loop_under_testthat() {
    needs!("Rscript");
    let project = Project::new(&[
        ("DESCRIPTION", "Package: loops\nVersion: 1.0\n"),
        ("NAMESPACE", ""),
        ("R/a.R", "digits <- function(n) { count <- 0; while (n > 0) { n <- n %/% 10; count <- count + 1 }; count }\n"),
        ("tests/testthat/test-a.R", "test_that('digits', expect_equal(digits(42), 2))\n"),
    ]);
    let ran = project.run("--rule boundary");
    assert!(is_overworked(&ran, ">", ">="), "{}", ran.stdout);
}

/// The slow test gives the plain loop a limit of over 8 s, and the quick one by itself has little over 3 s.
#[test]
fn a_quick_test_may_wait_as_long_as_in_the_plain_loop() {
    needs!("g++", GTEST, "phpunit");
    let tests = "#include <gtest/gtest.h>\nint seconds(bool);\n\
        TEST(A, Quick) { sleep(seconds(true)); }\nTEST(A, Slow) { sleep(1); }";
    let project = cpp(
        "g++ a.cpp t.cpp -lgtest -lgtest_main -o t",
        &[("a.cpp", "int seconds(bool hurry) { return !hurry ? 4 : 0; }\n"), ("t.cpp", tests)],
    );
    project.run("--runner gtest --rule drop-not").was_quick().judged("!", "", "survived");

    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testQuick() { require 'src/a.php'; $this->assertSame(0, sleep(seconds(true))); }\n\
        function testSlow() { $this->assertSame(0, sleep(1)); } }";
    let project = Project::new(&[
        ("src/a.php", "<?php function seconds($hurry) { return !$hurry ? 4 : 0; }"),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['src']\nrunner = 'phpunit'\nrules = ['drop-not']"),
    ]);
    project.run("").was_quick().judged("!", "", "survived");
}

#[test]
fn a_loop_that_an_edited_constant_makes_endless() {
    needs!("phpunit");
    let source =
        "<?php const STEP = 1; function total($n) { for ($i = 0; $i < $n; $i += STEP) { $sum = $i; } return $sum; }";
    let tests = "<?php require 'src/a.php'; class ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testAll() { $this->assertSame(2, total(3)); } }";
    let project = Project::new(&[
        ("src/a.php", source),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['src']\nrunner = 'phpunit'\nrules = ['integer']"),
    ]);
    let ran = project.run("");
    assert!(is_overworked(&ran, "1", "0"), "{}", ran.stdout);
}

#[test]
fn a_recursion_that_slows_down_as_it_deepens() {
    needs!("phpunit");
    let source = "<?php function down($n, $step) { if ($step > 50) str_repeat('x', $step * 100); return $n === 0 ? 0 : down($n - 1, $step + 1); }";
    let tests = "<?php require 'src/a.php'; class ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testAll() { for ($i = 0; $i < 3000; $i++) down(0, 0); $this->assertSame(0, down(3, 0)); } }";
    let project = Project::new(&[
        ("src/a.php", source),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['src']\nrunner = 'phpunit'\nrules = ['arithmetic']"),
    ]);
    let ran = project.run("");
    assert!(is_overworked(&ran, "-", "+"), "{}", ran.stdout);
}

#[test]
fn one_long_search_among_many_short_ones_is_no_timeout() {
    needs!("g++");
    let source = "void work(int);\n\
        int find(int n) { int found = 0; for (int i = 0; i < n; ++i) { if (i == 0) { found = 1; break; } work(i); } return found; }\n";
    let test = "#include <ctime>\nint find(int);\nvoid work(int i) { while (std::clock() < i) {} }\n\
        int main() { for (int i = 0; i < 99999; ++i) find(1); return find(500000) != 1; }";
    let project = cpp("g++ a.cpp t.cpp -o t", &[("a.cpp", source), ("t.cpp", test)]);
    project.run("--rule break-continue").judged_by("break", "continue", "survived", "switch");
}

//! Each kind of state that tests leave to each other gives the plain loop's verdicts, by the quickest exact method.

use crate::support::{GTEST, Project};

/// `A::step` adds 10, and nothing checks that alone. `A::check` is there for a later test to kill.
const SOURCE: &str = "<?php class A {\n\
    static function step($n) { return $n + 10; }\n\
    static function scale($n, $by) { return $n * $by; }\n\
    static function spare() { return 30; }\n}\n";

/// A suite whose first test keeps `A::step(0)` and a factor of 1 with `put`, and whose last reads them with `get`.
/// Only the last test can kill the mutants of `step`, and dividing by the factor passes only after the first.
fn phpunit(bootstrap: &str, put: &str, get: &str) -> Project {
    let tests = format!(
        "<?php class ATest extends PHPUnit\\Framework\\TestCase {{\n\
         function put($key, $value) {{ {put}; }}\nfunction get($key) {{ return (int) ({get}); }}\n\
         function testKeeps() {{ $this->put('step', A::step(0)); $this->put('factor', 1); $this->assertIsInt(A::spare()); }}\n\
         function testWaits() {{ usleep(40000); $this->assertTrue(true); }}\n\
         function testScales() {{ $by = $this->get('factor') ?: 2; $this->assertEquals(4 * $by, A::scale(4, $by)); $this->put('factor', 5); }}\n\
         function testReads() {{ usleep(40000); $this->assertSame(10, $this->get('step')); }}\n}}\n"
    );
    Project::new(&[
        ("A.php", SOURCE),
        ("boot.php", &format!("<?php require 'A.php'; {bootstrap}")),
        ("tests/ATest.php", &tests),
        ("data/step", ""),
        ("mutate.toml", "sources = ['A.php']\nrunner = 'phpunit'\ntest = 'phpunit --bootstrap boot.php tests'"),
    ])
}

fn is_exact(project: &Project, method: &str) {
    project
        .run("--rule arithmetic,integer")
        .judged_by("10", "11", "killed", method)
        .judged_by("*", "/", "survived", method)
        .judged_by("30", "31", "survived", method);
}

#[test]
fn state_in_memory_is_forked_with_phpunit() {
    needs!("phpunit");
    let singleton = "final class S { private $all = []; static function one() { static $one; return $one ??= new self; }\n\
        function at($key, $value = null) { return $this->all[$key] = $value ?? $this->all[$key] ?? 0; } }";
    is_exact(&phpunit(singleton, "S::one()->at($key, $value)", "S::one()->at($key)"), "fork");
    is_exact(&phpunit("", "putenv(\"KEPT_$key=$value\")", "getenv(\"KEPT_$key\")"), "fork");
}

fn database(address: &str) -> Project {
    let bootstrap = format!(
        "final class Db {{ static $db; }} Db::$db = new PDO('sqlite:{address}');\n\
         Db::$db->exec('pragma synchronous = off; create table t (k primary key, v)');"
    );
    let put = "Db::$db->exec(\"replace into t values ('$key', $value)\")";
    phpunit(&bootstrap, put, "Db::$db->query(\"select v from t where k = '$key'\")->fetchColumn()")
}

#[test]
fn a_database_in_memory_is_forked_and_an_open_one_on_disk_is_not_with_phpunit() {
    needs!("phpunit");
    is_exact(&database(":memory:"), "fork");
    database(":memory:").agreed("--rule arithmetic,integer");
    let on_disk = database("data/db");
    is_exact(&on_disk, "fork-server");
    let fallback = "the tests keep a connection or a file open, which forks would share";
    assert_eq!(on_disk.run("--rule arithmetic").distinct("fallback"), [fallback]);
}

#[test]
fn files_are_brought_back_after_each_fork_with_phpunit() {
    needs!("phpunit");
    for folder in ["'data'", "sys_get_temp_dir() . '/new/deep'"] {
        let put = format!("@mkdir({folder}, 0777, true); file_put_contents({folder} . \"/$key\", $value)");
        is_exact(&phpunit("", &put, &format!("@file_get_contents({folder} . \"/$key\")")), "fork");
    }
}

#[test]
fn a_file_outside_the_project_is_brought_back_too_with_phpunit() {
    needs!("phpunit");
    let project = phpunit(
        "",
        "file_put_contents(getenv('OUT') . \"/$key\", $value)",
        "@file_get_contents(getenv('OUT') . \"/$key\")",
    );
    is_exact(&project, "fork");
    assert!(!project.outside("step").exists());
    // Once such writes are real, they cannot be undone.
    project.append("boot.php", "@unlink(getenv('OUT') . '/step'); @unlink(getenv('OUT') . '/factor');");
    project.sharing().run("--rule integer -j1").judged_by("10", "11", "killed", "fork-server");
}

#[test]
fn a_process_that_one_class_keeps_is_not_shared_by_forks_with_phpunit() {
    needs!("phpunit");
    let tests = "<?php class BTest extends PHPUnit\\Framework\\TestCase { static $cat, $pipes;\n\
        static function setUpBeforeClass(): void { self::$cat = proc_open(['cat'], [['pipe', 'r'], ['pipe', 'w']], self::$pipes); }\n\
        function testSends() { $this->assertSame(2, fwrite(self::$pipes[0], \"7\\n\")); }\n\
        function testReceives() { $this->assertSame(17, A::step((int) fgets(self::$pipes[1]))); } }";
    let project = phpunit("", "", "0");
    project.sh("rm tests/ATest.php");
    project.write("tests/BTest.php", tests);
    project.agreed("--rule arithmetic,integer").judged_by("10", "11", "killed", "fork");
}

#[test]
fn code_that_runs_in_other_tests_from_run_to_run_is_still_killed_with_phpunit() {
    needs!("phpunit");
    // Whichever test comes first fills the cache, and only the last one checks it.
    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase { static $kept;\n\
        function testMay() { getmypid() % 4 < 2 && self::$kept = A::step(0); $this->assertTrue(true); }\n\
        function testChecks() { $this->assertSame(10, self::$kept ??= A::step(0)); } }";
    let project = phpunit("", "", "0");
    project.write("tests/ATest.php", tests);
    let ran = project.run("A.php:2 --rule arithmetic,integer");
    assert_eq!(ran.distinct("status"), ["killed"]);
}

#[test]
fn the_last_yield_and_a_static_variable_are_edited_for_real_with_phpunit() {
    needs!("phpunit");
    let source = "<?php function items() { yield 20; }\nfunction next_id() { static $id = 40; return $id + 50; }\n";
    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testAll() { $this->assertSame([[20], 90], [iterator_to_array(items()), next_id()]); } }";
    let project = phpunit("", "", "0");
    project.write("A.php", source);
    project.write("tests/ATest.php", tests);
    let ran = project.agreed("").judged_by("20", "21", "killed", "fork");
    assert!(ran.mutants().iter().any(|mutant| mutant["line"] == 1 && mutant["judged_by"] == "fork-server"));
    ran.judged_by("40", "41", "killed", "fork-server").judged_by("50", "51", "killed", "fork");
}

pub fn testthat(source: &str, tests: &str) -> Project {
    let files = [("DESCRIPTION", "Package: state\nVersion: 1.0\n"), ("NAMESPACE", "")];
    Project::new(&[&files[..], &[("R/a.R", source), ("tests/testthat/test-a.R", tests)]].concat())
}

#[test]
fn a_seeded_generator_and_a_temporary_file_are_forked_with_testthat() {
    needs!("Rscript");
    let source = "draw <- function() stats::runif(20)\nlabel <- function() 30\nspare <- function() 40\n";
    let tests = "set.seed(1); expected <- stats::runif(21)[[21]]; set.seed(1)\npath <- tempfile()\n\
        test_that('draws', { expect_true(all(draw() < 1)); writeLines(format(label()), path) })\n\
        test_that('spare', { expect_true(spare() > 0); cat('more\\n', file = path, append = TRUE) })\n\
        test_that('goes on', { expect_equal(stats::runif(1), expected); expect_equal(readLines(path), c('30', 'more')) })\n";
    let ran = testthat(source, tests).run("--rule integer");
    let ran = ran.judged_by("20", "21", "killed", "fork").judged_by("30", "31", "killed", "fork");
    ran.judged_by("40", "41", "survived", "fork");
}

#[test]
fn a_function_whose_text_is_tested_is_edited_for_real_with_testthat() {
    needs!("Rscript");
    let tests = "test_that('text', expect_true(any(grepl('* 20', deparse(never_run), fixed = TRUE))))\n\
        test_that('other', expect_equal(other(), 30))\n";
    let ran = testthat("never_run <- function(x) x * 20\nother <- function() 30\n", tests).run("--rule integer");
    ran.judged_by("20", "21", "killed", "fork-server").judged_by("30", "31", "killed", "fork");
}

#[test]
fn a_singleton_on_the_heap_and_a_call_that_links_an_object() {
    needs!("g++", "ar", GTEST);
    let source = "#include <vector>\nvoid enrol();\nstd::vector<int>& kept() { static auto* all = new std::vector<int>; return *all; }\n\
        void keep() { kept().push_back(20); }\nvoid start() { enrol(); }\n";
    let tests = "#include <gtest/gtest.h>\nstd::vector<int>& kept(); void keep(), start(); int enrolled;\n\
        TEST(A, Keeps) { keep(); start(); }\nTEST(A, Reads) { for (int n : kept()) EXPECT_EQ(n, 20); EXPECT_EQ(enrolled, 1); }\n";
    let project = Project::new(&[
        ("a.cpp", source),
        ("t.cpp", tests),
        ("more.cpp", "extern int enrolled; static int once = ++enrolled; void enrol() {}\n"),
        (
            "mutate.toml",
            "sources = ['a.cpp']\nrunner = 'gtest'\nbuild = 'g++ a.cpp t.o more.a -lgtest -lgtest_main -o t'\ntest = './t'",
        ),
    ]);
    project.sh("g++ -c t.cpp more.cpp && ar rcs more.a more.o");
    let ran = project.run("--rule integer,delete-call");
    ran.judged_by("20", "21", "killed", "switch").judged_by("enrol()", "", "killed", "plain");
}

#[test]
fn a_test_that_fails_for_being_forked_kills_nothing_with_phpunit() {
    needs!("phpunit");
    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase { static $id;\n\
        function testNotes() { self::$id = getmypid(); $this->assertTrue(true); }\n\
        function testSame() { A::spare(); $this->assertSame(self::$id, getmypid()); }\n\
        function testStep() { $this->assertSame(10, A::step(0)); } }";
    let project = phpunit("", "", "0");
    project.write("tests/ATest.php", tests);
    let ran = project.agreed("--rule integer").judged_by("30", "31", "survived", "fork");
    assert_eq!(ran.json()["run"]["flaky_tests"], serde_json::json!([]));
}

#[test]
fn code_that_is_captured_and_never_run_is_killed_with_testthat() {
    needs!("Rscript");
    let source = "label <- function(x = 1 + 20) deparse(substitute(x))\nrule <- function(code) deparse(substitute(code))\n\
        adult <- function() { rule(if (age) { age + 30 }) }\n";
    let tests = "test_that('text', { expect_match(label(), '1 + 20', fixed = TRUE, all = FALSE)\n\
        expect_match(adult(), 'age + 30', fixed = TRUE, all = FALSE) })\n";
    testthat(source, tests).run("--rule integer").was_quick().judged("20", "21", "killed").judged("30", "31", "killed");
}

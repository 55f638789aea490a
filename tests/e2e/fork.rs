//! Forks give the verdicts of the plain loop.

use serde_json::json;

use crate::support::{Project, Ran};

fn was_forked(ran: Ran) -> Ran {
    assert!(ran.values("judged_by").iter().any(|method| method.starts_with("fork")), "{}", ran.stderr);
    ran
}

const SHOP: &str = r#"<?php
class Shop {
    const LIMIT = 10;
    public static $open = 0;
    public $fee = 20;
    static function tax() { static $rate; return $rate ??= 30; }
    static function sizes() { return [[40]]; }
    function total($a = 50) { self::$open++; $sum = $a + $this->fee; self::$open--; return $sum; }
    function basket() { return ['items' => 60]; }
    function alone() { return 70; }
    function stock($db) { $db->exec('insert into t values (1)'); return 80; }
    function never() { return 90; } function label() { return [self::class]; }
    function spin($n) { while ($n) { $n = $n >> 8; } return $n; }
}
"#;

const SHOP_TEST: &str = r#"<?php
class ShopTest extends PHPUnit\Framework\TestCase {
    function testWarms() { $this->assertIsInt(Shop::tax()); (new Shop)->label(); }
    function testTotal() { $this->assertSame(70, (new Shop)->total()); }
    function testClosed() { $this->assertSame([0, 10], [Shop::$open, Shop::LIMIT]); }
    function testTax() { $this->assertSame(30, Shop::tax()); }
    static function sizes() { return PROVIDER; }
    /** @dataProvider sizes */ #[PHPUnit\Framework\Attributes\DataProvider('sizes')]
    function testSize($size) { $this->assertSame(40, $size); }
    function testBasket() { $this->assertTrue(true); return (new Shop)->basket(); }
    /** @depends testBasket */ #[PHPUnit\Framework\Attributes\Depends('testBasket')]
    function testItems($basket) { $this->assertSame(60, $basket['items']); }
    /** @runInSeparateProcess */ #[PHPUnit\Framework\Attributes\RunInSeparateProcess]
    function testAlone() { $this->assertSame(70, (new Shop)->alone()); }
    function testStock() { $db = DATABASE; (new Shop)->stock($db); $this->assertEquals(1, $db->query('select count(*) from t')->fetchColumn()); }
    function testSpin() { $this->assertSame(0, (new Shop)->spin(1)); }
    /** @group broken */ #[PHPUnit\Framework\Attributes\Group('broken')]
    function testBroken() { $this->fail(); }
}
"#;

fn shop(provider: &str, database: &str) -> Project {
    let bootstrap = format!(
        "<?php spl_autoload_register(function ($name) {{ if ($name === 'Shop') require __DIR__ . '/Shop.php'; }});\n\
         final class Db {{ static $db; }} Db::$db = new PDO({database}); Db::$db->exec('create table t (n)');"
    );
    Project::new(&[
        ("Shop.php", SHOP),
        ("boot.php", &bootstrap),
        ("tests/ShopTest.php", &SHOP_TEST.replace("PROVIDER", provider).replace("DATABASE", "Db::$db")),
        (
            "phpunit.xml",
            "<phpunit bootstrap='boot.php'><testsuites><testsuite name='a'><directory>tests</directory></testsuite></testsuites></phpunit>",
        ),
        (
            "mutate.toml",
            "sources = ['Shop.php']\nrunner = 'phpunit'\ntest = 'phpunit --exclude-group broken'\ntimeout = '1s'\nrules = ['integer', 'increment', 'bitwise']",
        ),
    ])
}

#[test]
fn phpunit_with_shared_state_providers_dependencies_isolation_and_a_database() {
    needs!("phpunit");
    for (provider, database) in
        [("Shop::sizes()", "'sqlite:' . tempnam(sys_get_temp_dir(), 'db')"), ("[[40]]", "'sqlite::memory:'")]
    {
        let mut ran = was_forked(shop(provider, database).agreed(""))
            .judged("--", "++", "killed")
            .judged("80", "81", "survived")
            .judged("90", "91", "uncovered");
        for number in [10, 20, 30, 50, 60, 70] {
            ran = ran.judged(&number.to_string(), &(number + 1).to_string(), "killed");
        }
        assert_eq!(ran.mutant("80", "81")["reached_by"], json!(["ShopTest::testStock"]));
    }
}

#[test]
fn without_a_fork_each_mutant_gets_a_fresh_process() {
    needs!("phpunit");
    let project = shop("[[40]]", "'sqlite::memory:'");
    project.write("run.sh", "phpunit --exclude-group broken");
    let no_pcntl = format!(
        "php -d disable_functions=pcntl_fork {} --exclude-group broken",
        which::which("phpunit").unwrap().display()
    );
    for (test, reason) in [("sh run.sh", "not a plain call"), (&no_pcntl, "pcntl")] {
        let ran = project.run(&format!("Shop.php:9-12 --test '{test}'")).says("fresh process").says(reason);
        ran.judged("60", "61", "killed").judged("90", "91", "uncovered");
    }
}

#[test]
fn phpunit_tests_that_kill_nothing_are_named() {
    needs!("phpunit");
    let ran = shop("[[40]]", "'sqlite::memory:'").mutate("run --matrix --rule integer,body Shop.php:6-12").exits(0);
    ran.says("kill nothing\n  ShopTest::testBasket")
        .never_says("testTotal")
        .says("replaced unnoticed\n  Shop.php:12 Shop::label");
}

const PACKAGE: &str = r#"limit <- 10
double <- function(x) x * 20
captured <- list(double = double)
make <- function() 30
made <- make()
cache <- new.env()
rate <- function() { if (is.null(cache$rate)) cache$rate <- 40; cache$rate }
format.money <- function(x, ...) paste(unclass(x) + 50)
methods::setGeneric("area", function(x) standardGeneric("area"))
methods::setMethod("area", "numeric", function(x) x + 60)
Counter <- R6::R6Class("Counter", public = list(start = function() 70))
label <- function(x) deparse(substitute(x))
labelled <- function() label(if (y) 80)
default <- function(x = 90) x
shown <- function() 100
for_setup <- function() 110
never <- function() 120
loose <- function() 130
"#;

#[test]
#[ignore = "slow, and run by .ci/current"]
fn testthat_with_load_time_code_classes_snapshots_and_setup_files() {
    needs!("Rscript");
    let tests = "test_that('warms', { expect_true(is.numeric(rate()) && loose() > 0) })\n\
        test_that('values', { expect_equal(c(limit, captured$double(1), made, default()), c(10, 20, 30, 90)) })\n\
        test_that('cached', { expect_equal(rate(), 40) })\n\
        test_that('classes', { expect_equal(c(format(structure(0, class = 'money')), area(0), Counter$new()$start()), c('50', '60', '70')) })\n\
        test_that('quoted', { expect_match(labelled(), '80') })\n\
        test_that('shown', { expect_snapshot(shown()) })\n\
        test_that('prepared', { expect_equal(prepared, 110) })\n";
    for helper in ["helper", "setup"] {
        let project = Project::new(&[
            ("DESCRIPTION", "Package: shop\nVersion: 1.0\nImports: methods, R6\nConfig/testthat/edition: 3\n"),
            ("NAMESPACE", "import(methods)\nS3method(format, money)\n"),
            ("R/a.R", PACKAGE),
            ("tests/testthat/test-a.R", tests),
            ("tests/testthat/_snaps/a.md", "# shown\n\n    Code\n      shown()\n    Output\n      [1] 100\n\n"),
            (&format!("tests/testthat/{helper}-a.R"), "prepared <- for_setup()\n"),
            ("mutate.toml", "sources = ['R']\nrunner = 'testthat'\nrule_files = ['up.toml']\nrules = ['integer']"),
            (
                "up.toml",
                "language = 'r'\n[[rule]]\nid = 'up'\nsummary = 's'\nhint = 'h'\nquery = '(float) @target'\nreplace = ['@{target|add 1}']",
            ),
        ]);
        let mut ran = was_forked(project.run(if helper == "helper" { "--rule up" } else { "" }));
        for number in (10..=110).step_by(10) {
            ran = ran.judged(&number.to_string(), &(number + 1).to_string(), "killed");
        }
        let ran = ran.judged("120", "121", "uncovered").judged("130", "131", "survived");
        assert_eq!(ran.mutant("130", "131")["reached_by"], json!(["test-a.R: warms"]));
    }
}

#[test]
fn code_that_runs_before_testthat_is_loaded_is_not_forked() {
    needs!("Rscript");
    let project = Project::example("r-bonus");
    project.write("tests/test-bonus.R", project.read("tests/test-bonus.R").replace("source(\"../bonus.R\")", ""));
    for (call, method) in [("", "fork"), ("bonus(1);", "plain")] {
        project.write("run.R", format!("source('bonus.R'); {call} testthat::test_dir('tests')\n"));
        let ran = project.run("--rule comparison --test \"Rscript -e 'source(\\\"run.R\\\")'\"");
        ran.judged_by(">", "<", "killed", method).judged(">", ">=", "survived");
    }
}

#[test]
fn an_r_package_with_cpp() {
    needs!("Rscript", "g++", "make");
    let project = Project::new(&[
        ("DESCRIPTION", "Package: fast\nVersion: 1.0\nTitle: Fast\nDescription: Fast.\n"),
        ("NAMESPACE", "useDynLib(fast)\n"),
        ("R/a.R", "big <- function(x) .C('big', as.integer(x), PACKAGE = 'fast')[[1]] == 1L\n"),
        ("src/a.h", "inline int limit() { return 5; }\n"),
        ("src/a.cpp", "#include \"a.h\"\nextern \"C\" void big(int* x) { *x = *x > limit() + 2; }\n"),
        ("tests/testthat/test-a.R", "test_that('big', { expect_true(big(8)); expect_false(big(1)) })\n"),
    ]);
    was_forked(project.run("--rule boundary,equality,integer"))
        .was_quick()
        .judged("5", "6", "killed")
        .judged(">", ">=", "survived")
        .judged("==", "!=", "killed");
}

#[test]
fn r_functions_in_classes_and_closures_are_mutated_without_loading_again() {
    needs!("Rscript");
    let source = "Counter <- R6::R6Class('Counter', public = list(step = function(x, by = 10) { x + by + 20 }))\n\
        methods::setGeneric('area', function(x) standardGeneric('area'))\n\
        methods::setMethod('area', 'numeric', function(x) x + 30)\n\
        hidden <- local({ inner <- function(x) x[, 1] * 40; function(x) inner(x) + 50 })\n";
    let copied = "slow <- function(x) x + 60\nquick <- compiler::cmpfun(slow)\nsize <- function(n = 70) { n }\nusual <- size()\n";
    let tests = "test_that('r6', expect_equal(Counter$new()$step(0), 30))\ntest_that('s4', expect_equal(area(0), 30))\n\
        test_that('closure', expect_equal(hidden(matrix(1)), 90))\n\
        test_that('copies', { expect_equal(quick(0), slow(0)); expect_equal(size(), usual) })\n";
    let project = Project::new(&[
        ("DESCRIPTION", "Package: kinds\nVersion: 1.0\nImports: methods, R6\n"),
        ("NAMESPACE", "import(methods)\n"),
        ("R/a.R", source),
        ("R/b.R", copied),
        ("tests/testthat/test-a.R", tests),
        ("mutate.toml", "sources = ['R']\nrunner = 'testthat'"),
    ]);
    let ran = was_forked(project.run("R/a.R --rule integer,arithmetic"));
    assert!(ran.count("killed") > 15 && ran.count("killed") == ran.mutants().len());
    assert_eq!(ran.distinct("judged_by"), ["fork"]);
    was_forked(project.run("R/b.R --rule integer")).judged("60", "61", "survived").judged("70", "71", "survived");
}

#[test]
fn a_file_that_a_test_reads_goes_without_probes() {
    needs!("phpunit");
    let steps: String = (1..=9).map(|number| format!("$a += {number}0; ")).collect();
    let read = "<?php class Read { static function never() { return 5; } }";
    let tests = format!(
        "<?php class ATest extends PHPUnit\\Framework\\TestCase {{\n\
         function testText() {{ $this->assertSame('{read}', file_get_contents('src/Read.php')); }}\n\
         function testSum() {{ require 'src/Sum.php'; $this->assertSame(450, Sum::all(0)); }}\n}}\n"
    );
    let project = Project::new(&[
        ("src/Read.php", read),
        (
            "src/Sum.php",
            &format!(
                "<?php class Sum {{ static function all($a) {{ {steps} return $a; }} function never() {{ return 7; }} }}"
            ),
        ),
        ("tests/ATest.php", &tests),
        ("mutate.toml", "sources = ['src']\nrunner = 'phpunit'\nrules = ['integer']"),
    ]);
    let ran = project.agreed("").says("coverage is not recorded in 1 file").was_quick();
    ran.judged("5", "6", "killed").judged("7", "8", "uncovered");
}

#[test]
fn phpunit_may_end_the_process_that_it_was_forked_from() {
    needs!("phpunit");
    // Once `price` is wrong, the test ends the process that it was forked from.
    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase { function testPrice() { require 'price.php';\n\
        $is_right = price(50) === 50 && price(150) === 140;\n\
        if (!$is_right && class_exists('MutateServer', false) && str_contains(file_get_contents('/proc/' . posix_getppid() . '/comm'), 'php')) posix_kill(posix_getppid(), SIGKILL);\n\
        $this->assertTrue($is_right); } }";
    let project = Project::new(&[
        ("price.php", crate::support::PRICE),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['price.php']\nrunner = 'phpunit'"),
    ]);
    project.run("").has_weak_verdicts();
}

#[test]
fn each_fork_reads_phpunits_script_from_its_start() {
    needs!("phpunit");
    // With opcache, only the first would read it at all.
    let test = format!("php -d opcache.enable=0 {}", which::which("phpunit").unwrap().display());
    let project = Project::example("php-discount");
    was_forked(project.agreed(&format!("--rule boundary,direction --test '{test}'"))).was_quick();
}

#[test]
fn an_r_script_that_is_read_on_after_the_fork_is_not_forked() {
    needs!("Rscript");
    let project = Project::example("r-bonus");
    project.write("run.R", format!("library(testthat)\n{}test_dir('tests')\n", "# A long comment.\n".repeat(999)));
    let ran = project.run("--rule comparison,integer --test 'Rscript run.R'");
    ran.judged_by(">", "<", "killed", "plain").judged(">", ">=", "survived");
}

/// Expects `price` to be loaded already.
const PRICE_TEST: &str = "<?php class ATest extends PHPUnit\\Framework\\TestCase {\n\
    function testPrice() { $this->assertSame([50, 140], [price(50), price(150)]); } }";

#[test]
fn a_source_that_is_loaded_before_phpunit_is_mutated_in_a_fork() {
    needs!("phpunit");
    // As Composer's script does with the files that a project lists.
    let script = format!("<?php require 'price.php'; require {:?};", which::which("phpunit").unwrap());
    let project = Project::new(&[
        ("price.php", crate::support::PRICE),
        ("tests/ATest.php", PRICE_TEST),
        ("bin/phpunit", &script),
        ("mutate.toml", "sources = ['price.php']\nrunner = 'phpunit'\ntest = 'php bin/phpunit tests'"),
    ]);
    was_forked(project.run("")).was_quick().has_weak_verdicts();
}

#[test]
fn forks_that_load_the_project_themselves_start_with_phpunits_classes() {
    needs!("phpunit");
    let bootstrap = "<?php require 'price.php'; $isHeld = class_exists('PHPUnit\\Framework\\Constraint\\IsIdentical', false);\n\
        file_put_contents(getenv('OUT') . ($isHeld ? '/held' : '/fresh'), \"\\n\", FILE_APPEND);";
    let project = Project::new(&[
        ("price.php", crate::support::PRICE),
        ("tests/ATest.php", PRICE_TEST),
        ("boot.php", bootstrap),
        ("mutate.toml", "sources = ['price.php']\nrunner = 'phpunit'\ntest = 'phpunit --bootstrap boot.php tests'"),
    ]);
    project.append("mutate.toml", "\nconfine = false");
    let ran = was_forked(project.run("")).was_quick().has_weak_verdicts();
    assert!(project.count("held") >= ran.mutants().len());
}

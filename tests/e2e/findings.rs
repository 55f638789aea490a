//! Why mutants survive, the values that tests used, and the findings that follow from them.

use serde_json::{Value, json};

use crate::support::{GTEST, Project, Ran};

fn finding_of(ran: &Ran, mutant: &Value) -> Value {
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    findings.into_iter().find(|finding| finding["mutants"].as_array().unwrap().contains(&mutant["id"])).unwrap()
}

/// Each project has the same three functions. Its first test checks `price` of 50 and of 150, its second calls `fee`
/// of 7 and checks nothing, and its third passes every number up to 300 but 200 to `is_late`. `unused` is not called.
#[track_caller]
fn assert_causes(ran: &Ran, sigil: &str, tests: [&str; 2]) {
    let boundary = ran.mutant(">=", ">");
    assert_eq!(boundary["cause"], "no_difference", "{boundary}\n{}", ran.stderr);
    assert_eq!(boundary["seen"], json!({ format!("{sigil}total"): ["50", "150"] }));
    let finding = finding_of(ran, &boundary);
    assert_eq!(finding, finding_of(ran, &ran.mutant("100", "101")));
    assert_eq!(
        finding["advice"],
        format!(
            "Tests pass {sigil}total = 50 and 150. Add one where {sigil}total is 100, and one where {sigil}total is 99."
        )
    );
    assert_eq!(finding["tests"], json!([tests[0]]));

    let product = ran.mutant("*", "/");
    assert_eq!((&product["cause"], &product["seen"]), (&json!("unchecked"), &json!({ format!("{sigil}days"): ["7"] })));
    assert_eq!(finding_of(ran, &product)["tests"], json!([tests[1]]));

    let late = ran.mutant("<", "<=");
    assert_eq!(late["cause"], "no_difference");
    let hours = late["seen"][format!("{sigil}hour")].as_array().unwrap().clone();
    assert!(hours.len() <= 5 && ["0", "199", "201", "300"].iter().all(|hour| hours.contains(&json!(hour))), "{late}");

    let unused = finding_of(ran, &ran.mutant("41", "42"));
    assert_eq!(unused["cause"], "not_run");
    assert!(unused["advice"].as_str().unwrap().starts_with("No test calls "));
    assert_eq!(unused, finding_of(ran, &ran.mutant("43", "44")));

    let mut undetected = Vec::from_iter(
        ran.mutants()
            .into_iter()
            .filter(|mutant| mutant["status"] == "survived" || mutant["status"] == "uncovered")
            .map(|mutant| mutant["id"].to_string()),
    );
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    let mut found = Vec::from_iter(
        findings.iter().flat_map(|finding| finding["mutants"].as_array().unwrap()).map(Value::to_string),
    );
    undetected.sort();
    found.sort();
    assert_eq!(found, undetected);
}

const RULES: &str = "rules = ['boundary', 'integer', 'arithmetic']\n";

fn php(source: &str, tests: &str) -> Project {
    let config =
        format!("sources = ['a.php']\nrunner = 'phpunit'\ntest = 'phpunit --bootstrap a.php ATest.php'\n{RULES}");
    let test = format!("<?php\nclass ATest extends PHPUnit\\Framework\\TestCase {{\n{tests}}}\n");
    Project::new(&[("a.php", &format!("<?php\n{source}")), ("ATest.php", &test), ("mutate.toml", &config)])
}

fn r(source: &str, tests: &str) -> Project {
    let config = format!(
        "sources = ['a.R']\nrunner = 'testthat'\ntest = '''Rscript -e 'testthat::test_dir(\"tests\")' '''\n{RULES}"
    );
    Project::new(&[
        ("a.R", source),
        ("tests/test-a.R", &format!("source('../a.R')\n{tests}")),
        ("mutate.toml", &config),
    ])
}

fn rust(source: &str) -> Project {
    let manifest =
        "[package]\nname = 'a'\nedition = '2021'\n[lib]\ndoctest = false\n[features]\nextra = []\n[workspace]\n";
    let config = format!("sources = ['src']\nrunner = 'cargo'\n{RULES}");
    Project::new(&[("Cargo.toml", manifest), ("src/lib.rs", source), ("mutate.toml", &config)])
}

#[test]
fn survivors_of_phpunit_have_causes_and_values() {
    needs!("phpunit");
    let project = php(
        "function price($total) { if ($total >= 100) { return 9; } return $total; }\n\
         function fee($days) { return $days * 3; }\n\
         function is_late($hour) { return !($hour < 200); }\n\
         function unused($a) {\n  if ($a) { return 41; }\n  return 43;\n}\n",
        "function testFee() { $this->assertNotNull(fee(7)); }\n\
         function testPrice() { $this->assertSame([50, 9], [price(50), price(150)]); }\n\
         function testLate() { foreach (range(0, 300) as $h) { $h == 200 || $this->assertSame($h > 200, is_late($h)); } }\n",
    );
    let ran = project.agreed("").judged_by(">=", ">", "survived", "values").judged("200", "199", "killed");
    assert_causes(&ran, "$", ["ATest::testPrice", "ATest::testFee"]);
    project.run("");
    let text = project.mutate("report text").exits(0).stdout;
    assert!(text.contains("a.php:2  price   3 mutants, no input tells them apart\n"), "{text}");
    assert!(text.contains("  Closest: ATest::testPrice (ATest.php:4)\n"), "{text}");
    let id = ran.mutant(">=", ">")["id"].as_str().unwrap().to_owned();
    project.mutate(&format!("show {id}")).exits(0).says("$total = 50, 150");
    for format in ["html", "markdown", "github", "gitlab", "sarif", "junit", "stryker"] {
        project.mutate(&format!("report {format}")).exits(0).says("total = 50 and 150. Add one where");
    }
}

#[test]
fn survivors_of_testthat_have_causes_and_values() {
    needs!("Rscript");
    let project = r(
        "price <- function(total) if (total >= 100) 9 else total\nfee <- function(days) days * 3\n\
         is_late <- function(hour) !(hour < 200)\nunused <- function(a) {\n  if (a) return(41)\n  43\n}\n",
        "test_that('fee', expect_type(fee(7), 'double'))\n\
         test_that('price', expect_equal(c(price(50), price(150)), c(50, 9)))\n\
         test_that('late', { h <- setdiff(0:300, 200); expect_equal(is_late(h), h > 200) })\n",
    );
    let ran = project.run("").judged("200", "199", "killed");
    assert_causes(&ran, "", ["test-a.R: price", "test-a.R: fee"]);
    assert_eq!(ran.json()["run"]["test_places"]["test-a.R: price"], "tests/test-a.R:3");
}

#[test]
fn rust_survivors_have_causes_and_values_and_what_is_not_compiled_is_ignored() {
    let project = rust(
        "#![forbid(unsafe_code)]\n#![deny(warnings)]\n\
         pub fn price(total: u32) -> u32 { if total >= 100 { 9 } else { total } }\n\
         pub fn fee(days: u64) -> u64 { days * 3 }\npub fn is_late(hour: i16) -> bool { !(hour < 200) }\n\
         pub fn unused(a: bool) -> u8 {\n  if a { return 41; }\n  43\n}\n\
         pub fn is_new(name: &String, old: Vec<u8>) -> bool { name > &String::new() && old > Vec::new() }\n\
         pub struct S;\nimpl S {\n  #[cfg(windows)]\n  /// Elsewhere.\n  pub fn f() -> u8 { 51 }\n  #[cfg(unix)]\n  pub fn f() -> u8 { 53 }\n}\n\
         pub fn g(a: u8) -> u8 {\n  #[cfg(feature = \"extra\")]\n  let a = a + 55;\n  if cfg!(windows) && a > 0 { return 67; }\n  match a {\n    #[cfg(windows)]\n    57 => a,\n    _ => a,\n  }\n}\n\
         macro_rules! cfg_if { (if #[cfg($c:meta)] { $($a:item)* } else { $($b:item)* }) => { $(#[cfg($c)] $a)* $(#[cfg(not($c))] $b)* } }\n\
         cfg_if! { if #[cfg(unix)] { pub const D: bool = true; } else { pub fn h() -> u8 { 65 } } }\n\
         #[cfg(windows)]\nconst C: u8 = 59;\n#[cfg(feature = \"extra\")]\nmod extra;\n\
         #[test]\nfn fees() { fee(7); g(0); assert!(is_new(&\"a\".into(), vec![1])); }\n\
         #[test]\nfn prices() { assert_eq!([price(50), price(150)], [50, 9]); }\n\
         #[test]\nfn late() { for h in (0..=300).filter(|h| *h != 200) { assert_eq!(is_late(h), h > 200); } }\n",
    );
    project.write("src/extra.rs", "pub fn f() -> u8 { 61 }\n");
    project.write("src/stray.rs", "pub fn f() -> u8 { 63 }\n");
    let ran = project.run("").was_quick().judged("53", "54", "uncovered");
    assert_causes(&ran, "", ["prices", "fees"]);
    assert_eq!(ran.mutant(">", ">=")["seen"]["name"], json!(["\"a\""]));
    assert_eq!(ran.mutant("67", "68")["reason"], "this build never runs it: it is behind `cfg!(windows)`");
    let (windows, extra) = ("it is behind `#[cfg(windows)]`", "it is behind `#[cfg(feature = \"extra\")]`");
    let stray = "no module or target of the build includes its file";
    for (number, cause) in [
        (51, windows),
        (55, extra),
        (57, windows),
        (59, windows),
        (61, extra),
        (63, stray),
        (65, "it is behind the `else` of a `cfg_if!`"),
    ] {
        let mutant = ran.mutant(&number.to_string(), &(number + 1).to_string());
        let expected = format!("this build does not compile it: {cause}");
        assert_eq!([&mutant["status"], &mutant["reason"]], ["ignored", &expected], "{number}");
    }
}

#[test]
fn cpp_survivors_have_causes_and_values_with_both_compilers() {
    needs!("g++", "clang++", GTEST);
    let source = "#include <cstdlib>\n#include <string>\n\
        int price(int total) { if (total >= 100) return 9; return total; }\n\
        long fee(long days) { return days * 3; }\nbool is_late(unsigned hour) { return !(hour < 200); }\n\
        int unused(bool a) {\n  if (a) return 41;\n  return 43;\n}\n\
        struct Odd { unsigned bits : 3; static const int most = sizeof(char); typedef char traits_type;\n\
          const char* data() const { std::abort(); } size_t size() const { std::abort(); } operator int() const { return bits; } };\n\
        enum class Kind { A, B };\n\
        bool is_odd(const std::string& name, int* p) { Odd odd{true}; Kind k{}; return name > \"a\" && odd.bits > odd.bits - Odd::most && odd > 0 && p != 0 && k < Kind::B; }\n";
    let tests = "#include <gtest/gtest.h>\nint price(int); long fee(long); bool is_late(unsigned); bool is_odd(const std::string&, int*);\n\
        TEST(A, Fee) { int n; fee(7); EXPECT_TRUE(is_odd(\"b\", &n)); }\n\
        TEST(A, Price) { EXPECT_EQ(price(50), 50); EXPECT_EQ(price(150), 9); }\n\
        TEST(A, Late) { for (unsigned h = 0; h <= 300; ++h) { if (h != 200) { EXPECT_EQ(is_late(h), h > 200); } } }\n";
    let project = Project::new(&[("a.cpp", source), ("t.cpp", tests)]);
    project.sh("g++ -c t.cpp");
    for compiler in ["g++ -std=c++11", "clang++ -std=c++20"] {
        let build = format!("{compiler} -Wall -Wextra -Werror a.cpp t.o -lgtest -lgtest_main -o t");
        project.write(
            "mutate.toml",
            format!("sources = ['a.cpp']\nrunner = 'gtest'\nbuild = '{build}'\ntest = './t'\n{RULES}"),
        );
        let ran = project.run("").was_quick();
        assert_causes(&ran, "", ["A.Price", "A.Fee"]);
        assert_eq!(ran.mutant(">", ">=")["seen"]["name"], json!(["\"b\""]));
        assert_eq!(ran.json()["run"]["test_places"]["A.Price"], "t.cpp:4");
    }
}

#[test]
fn branches_that_the_preprocessor_drops_are_ignored_in_the_plain_loop_too() {
    needs!("g++");
    let source = "int f(int a) {\n#ifdef _WIN32 // Elsewhere.\n  return 11;\n#elif 1 > 2\n  return 13;\n#else\n\
                  #if 1\n  if (a) return 15;\n#else\n  a = 17;\n#endif\n  return a;\n#endif\n}\n";
    // Only the test command compiles the mutated code.
    let config = "sources = ['a.cpp', 'b.cpp']\nbuild = 'g++ -c t.cpp'\ntest = 'g++ a.cpp t.o -o t && ./t'\nrules = ['integer']\n";
    let test = "int f(int); int main() { return f(0); }\n";
    let project =
        Project::new(&[("a.cpp", source), ("b.cpp", "int b = 19;"), ("t.cpp", test), ("mutate.toml", config)]);
    let ran = project.agreed("").judged("15", "16", "survived");
    let reason = |number: u8| ran.mutant(&number.to_string(), &(number + 1).to_string())["reason"].clone();
    let causes = [
        "it is behind `#ifdef _WIN32`",
        "it is behind `#elif 1 > 2`",
        "it is behind the `#else` of `#if 1`",
        "no module or target of the build includes its file",
    ];
    assert_eq!([11, 13, 17, 19].map(reason), causes.map(|cause| format!("this build does not compile it: {cause}")));
}

#[test]
fn observing_runs_no_code_of_the_user_and_shows_no_secret() {
    needs!("phpunit");
    let project = php(
        "class Spy { static $calls = 0; function __toString() { self::$calls++; return 'b'; } function __destruct() { self::$calls += 8; } }\n\
         function after($word) { return $word > 'a'; }\nfunction &first(array &$all) { return $all[0]; }\n\
         function allows($password) { return $password < 'z'; }\n",
        "function testAll() { $this->assertTrue(after(new Spy())); $this->assertSame(9, Spy::$calls);\n\
           foreach ([getenv('REGION'), 'sk_live_abc', \"b</script>\\e[2J\", str_repeat('b ', 99)] as $word) { $this->assertTrue(after($word)); }\n\
           $all = ['a']; $this->assertTrue(allows(first($all))); }\n",
    );
    project.append("mutate.toml", "env = { REGION = 'north-pole' }\n");
    let ran = project.run("--rule boundary");
    let long = format!("\"{}\"…", "b ".repeat(15));
    assert_eq!(ran.mutant(">", ">=")["seen"], json!({ "$word": ["\"b</script>\\u{1b}[2J\"", long] }));
    assert_eq!([&ran.mutant(">", ">=")["cause"], &ran.mutant("<", "<=")["seen"]], [&Value::Null; 2]);
}

#[test]
fn observing_forces_no_promise_and_keeps_a_result_invisible() {
    needs!("Rscript");
    let project = r(
        "f <- function(a, b) {\n  if (a > 1 && b < 5) cat('big')\n  quiet(a)\n}\nquiet <- function(a) invisible(a)\n\
         if (!exists('nchar')) nchar <- function(x) 11\nif (!exists('no_such')) no_such <- function(x) 13\n",
        "test_that('f', expect_invisible(f(0, stop('forced'))))\n",
    );
    let ran = project.run("--rule boundary,integer,return-value").judged("11", "12", "ignored");
    assert_eq!(ran.mutant("13", "14")["cause"], "not_run");
    assert_eq!(ran.mutant(">", ">=")["seen"], json!({ "a": ["0"] }));
    let skipped = ran.mutant("<", "<=");
    assert_eq!([&skipped["status"], &skipped["cause"]], ["survived", "not_run"]);
}

#[test]
fn a_branch_is_one_finding_with_its_condition_and_an_unused_polyfill_is_ignored() {
    needs!("php");
    let project = Project::price("php test.php");
    project.append(
        "price.php",
        "function check($n) {\n  if ($n < 0) {\n    $n = $n * 2;\n    throw new Exception();\n  }\n}\ncheck(5);\n\
         if (!function_exists('strlen')) { function strlen($a) { return 21; } }\n\
         if (!function_exists('helper')) { function helper($a) { return 23; } }\n",
    );
    let ran = project.run("--rule integer,force-false,drop-throw").judged("21", "22", "ignored").judged(
        "23",
        "24",
        "uncovered",
    );
    let finding = finding_of(&ran, &ran.mutant("throw new Exception()", ""));
    assert_eq!(finding, finding_of(&ran, &ran.mutant("$n < 0", "false")));
    assert_eq!((&finding["line"], &finding["cause"]), (&json!(9), &json!("not_run")));
    assert!(
        finding["advice"]
            .as_str()
            .unwrap()
            .starts_with("Tests pass $n = 5. Add a case for each of these: `$n < 0` is true;")
    );
}

#[test]
fn the_text_of_a_large_run_is_short_and_begins_with_the_best() {
    needs!("php");
    let project = Project::price("php test.php");
    for number in 0..200 {
        project.append("price.php", &format!("function label{number}() {{ return 'a'; }}\n"));
    }
    let text =
        project.mutate("run -j2 --rule boundary,string").exits(0).says("more findings. `mutate report html`").stdout;
    assert!((10_000..=12_000).contains(&text.len()), "{}", text.len());
    assert_eq!(text.lines().nth(2), Some("price.php:3  price   1 mutant, no input tells it apart"));
    assert_eq!(project.mutate("report text --all").exits(0).stdout.matches(" uncovered in label").count(), 200);
}

#[test]
fn an_r_expression_in_parentheses_goes_on_after_a_line_break() {
    needs!("Rscript");
    let project = r(
        "f <- function(a) {\n  if (a > 9\n      || a < 0) return(0)\n  sapply(a, function(x) x * 3\n    + 0 * x)\n}\n",
        "test_that('f', expect_lt(f(5), 16))\n",
    );
    // Sources that are loaded before the first test are switched.
    project.sh("echo \"source('../a.R')\" >tests/helper.R && sed -i 1d tests/test-a.R");
    let ran = project.run("").judged_by("3", "4", "killed", "fork").judged_by("9", "10", "survived", "values");
    assert_eq!(ran.mutant("<", "<=")["seen"], json!({ "a": ["5"] }));
}

#[test]
fn values_of_phpunit_settle_only_what_they_prove() {
    needs!("phpunit");
    let project = php(
        "function grow(&$n) { return $n = 10; }\nfunction late($n) { return $n > grow($n); }\n\
         function tiny($p) { return $p > 1; }\nfunction strict($x) { return $x === 50; }\n\
         function name($users) { return $users['a']?->name ?? 'nobody'; }\nif (file_exists('no-such')) { function f() { return 31; } }\n",
        "function testAll() { $this->assertFalse(late(0)); $this->assertSame('nobody', name([]));\n\
           foreach ([...range(0, -20), 1e-20] as $p) { $this->assertFalse(tiny($p)); }\n\
           foreach ([...range(1, 20), 51.0, 51] as $x) { $this->assertFalse(strict($x)); } }\n",
    );
    let ran = project.agreed("--rule boundary,integer,nullsafe").judged("31", "32", "uncovered");
    let ran = ran.judged(">", ">=", "killed").judged("1", "0", "killed").judged("50", "51", "killed");
    assert_eq!(ran.mutant("50", "49")["seen"]["$x"][0], "1");
}

//! `mutate run --watch`, followed as an editor or an agent would follow it.

use std::io::{BufRead, BufReader, Read};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{GTEST, PRICE, Project, STRONG_TEST, WEAK_TEST, signal, wait_until};

struct Watcher {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    std::thread::spawn(move || {
        BufReader::new(stream).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    lines
}

fn next(lines: &Receiver<String>) -> String {
    lines.recv_timeout(Duration::from_secs(120)).expect("a line")
}

impl Watcher {
    fn start(project: &Project, arguments: &str) -> Self {
        let mut child = project.spawn(&format!("run --watch -j2 {arguments}"));
        let (stdout, stderr) = (lines_of(child.stdout.take().unwrap()), lines_of(child.stderr.take().unwrap()));
        Self { child, stdout, stderr }
    }

    /// The next result, which must have this number and be for these files.
    #[track_caller]
    fn round(&self, number: usize, saved: &[&str]) -> Value {
        let result: Value = serde_json::from_str(&next(&self.stdout)).unwrap();
        assert_eq!(
            (&result["run"]["round"]["number"], &result["run"]["round"]["saved"]),
            (&json!(number), &json!(saved))
        );
        result
    }

    fn error(&self) -> String {
        std::iter::repeat_with(|| next(&self.stderr)).find(|line| line.starts_with("error:")).unwrap()
    }

    /// The text of the next round, up to the line that begins so.
    fn text_until(&self, start: &str) -> Vec<String> {
        let mut lines = vec![next(&self.stdout)];
        while !lines[lines.len() - 1].starts_with(start) {
            lines.push(next(&self.stdout));
        }
        lines
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        signal(&self.child, Signal::INT);
        let code = self.child.wait().unwrap().code();
        assert!(std::thread::panicking() || code == Some(130), "{code:?}");
    }
}

/// Each mutant's status, with a star if it is an earlier one.
fn verdicts(result: &Value) -> String {
    let word = |mutant: &Value| {
        format!("{}{}", mutant["status"].as_str().unwrap(), if mutant["cached"] == true { "*" } else { "" })
    };
    Vec::from_iter(result["mutants"].as_array().unwrap().iter().map(word)).join(" ")
}

/// How many findings have gone, and how many are new.
fn changes(result: &Value) -> [usize; 2] {
    ["gone", "new"].map(|key| result["run"]["round"][key].as_array().unwrap().len())
}

fn php_tests(methods: &str) -> String {
    format!(
        "<?php\nrequire_once __DIR__ . '/../a.php';\nclass ATest extends PHPUnit\\Framework\\TestCase {{\n    \
         function testBig() {{\n        $this->assertTrue(big(9));\n    }}\n    \
         function testLate() {{\n        $this->assertTrue(late('z'));\n    }}\n{methods}}}\n"
    )
}

#[test]
fn each_save_judges_what_it_concerns() {
    needs!("phpunit");
    let source =
        "<?php\nfunction big($a) {\n    return $a > 5;\n}\nfunction late($name) {\n    return $name > 'm';\n}\n";
    let config = "sources = ['a.php']\nrunner = 'phpunit'\n[reports]\njson = 'tests/result.json'";
    let mut project = Project::new(&[("a.php", source), ("tests/ATest.php", &php_tests("")), ("mutate.toml", config)]);
    let log = project.outside("log");
    project.env.insert("MUTATE_LOG".into(), log.display().to_string());
    let standbys = || std::fs::read_to_string(&log).unwrap().matches("standing by").count();
    let watcher = Watcher::start(&project, "--format json --rule boundary");
    assert_eq!(verdicts(&watcher.round(1, &[])), "survived survived");
    wait_until(|| standbys() == 1);

    // No round is started by an editor's files, by a save with no edit, or by the report that the round has written.
    for name in ["tests/.ATest.php.swp", "tests/ATest.php~", "tests/4913", "tests/#ATest.php#", "a.php.tmp.1"] {
        project.write(name, "<?php (");
    }
    project.write("a.php", source);
    let edge = |expected: &str| {
        php_tests(&format!("    function testEdge() {{\n        $this->assert{expected}(big(5));\n    }}\n"))
    };
    project.write("tests/ATest.php", edge("True"));
    assert!(watcher.error().contains("ATest::testEdge fails"));

    project.write("tests/ATest.php", edge("False"));
    let result = watcher.round(2, &["tests/ATest.php"]);
    assert_eq!((verdicts(&result).as_str(), changes(&result)), ("killed survived*", [1, 0]));
    assert_eq!(result["mutants"][0]["killed_by"], json!(["ATest::testEdge"]));
    assert_eq!(serde_json::from_str::<Value>(&project.read("tests/result.json")).unwrap(), result);

    project.write("tests/ATest.php", php_tests(""));
    let result = watcher.round(3, &["tests/ATest.php"]);
    assert_eq!((verdicts(&result).as_str(), changes(&result), standbys()), ("survived survived*", [0, 1], 1));

    // Another command gets the project, although the watcher was standing by.
    project.mutate("accept").exits(0).says("2 added");
    project.write("a.php", &source[..source.len() - 12]);
    assert!(watcher.error().contains("with no mutation"));
    project.write("a.php", source.replace("<?php\n", "<?php\n\n").replace("> 'm'", ">= 'z'"));
    let result = watcher.round(4, &["a.php"]);
    assert_eq!((verdicts(&result).as_str(), changes(&result)), ("survived* killed", [1, 0]));
    assert_eq!(result["findings"][0]["line"], 4);
}

#[test]
fn a_saved_test_meets_what_setup_makes_of_it_and_the_data_as_it_is_now() {
    needs!("phpunit");
    let source =
        "<?php\nfunction big($a) {\n    return $a > 'k';\n}\nfunction late($name) {\n    return $name > 'm';\n}\n";
    let edge =
        "    function testEdge() {\n        $this->assertFalse(big(file_get_contents('tests/in.log')));\n    }\n";
    let tests = |methods: &str| php_tests(methods).replace("big(9)", "big('z')");
    for config in ["setup = 'rm -rf made && cp -R tests made'\ntest = 'phpunit made'", ""] {
        let config = format!("sources = ['a.php']\nrunner = 'phpunit'\n{config}");
        let files = [("a.php", source), ("tests/ATest.php", &tests("")), ("mutate.toml", &config)];
        let project = Project::new(&files);
        project.write("tests/in.log", if config.contains("setup") { "k" } else { "a" });
        let watcher = Watcher::start(&project, "--format json --rule boundary");
        let first = watcher.round(1, &[]);
        // This is what `tee` would write.
        project.write("tests/piped.json", first.to_string().replacen('{', "{\"version\":1,\"summary\":0,", 1));
        if !config.contains("setup") {
            project.write("tests/in.log", "k");
        }
        project.write("tests/ATest.php", tests(edge));
        assert_eq!(verdicts(&watcher.round(2, &["tests/ATest.php"])), "killed survived*", "{config}");
    }
}

#[test]
fn a_build_that_misses_an_included_test_is_made_anew() {
    needs!("g++", "make", GTEST);
    let project = Project::new(&[
        ("big.cpp", "bool big(int a) { return a > 5; }\n"),
        ("tests/all.cpp", "#include <gtest/gtest.h>\nbool big(int);\n#include \"part.cpp\"\n"),
        ("tests/part.cpp", "TEST(Big, Far) { if (!big(9)) abort(); }\n"),
        ("Makefile", "t: big.o tests/all.o\n\tg++ $^ -lgtest -lgtest_main -o t\n"),
        ("mutate.toml", "sources = ['big.cpp']\nbuild = 'make'\ntest = './t'\nrunner = 'gtest'"),
    ]);
    let watcher = Watcher::start(&project, "--format json --rule boundary");
    assert_eq!(verdicts(&watcher.round(1, &[])), "survived");
    project.append("tests/part.cpp", "TEST(Big, Edge) { if (big(5)) abort(); }\n");
    assert_eq!(verdicts(&watcher.round(2, &["tests/part.cpp"])), "killed");
}

#[test]
fn a_save_during_a_round_restarts_it() {
    needs!("php");
    let project = Project::price("echo >>$OUT/runs; php test.php");
    project.write("test.php", "<?php sleep(600);");
    let watcher = Watcher::start(&project, "--rule boundary");
    wait_until(|| project.count("runs") > 0);
    project.write("test.php", WEAK_TEST);
    assert_eq!(watcher.text_until("Score").pop().unwrap(), "Score 0.0%: 0 of 1 mutant detected");

    project.write("test.php", STRONG_TEST);
    let text = watcher.text_until("Round");
    let expected = [
        "Gone",
        "  price.php:3  price   1 mutant",
        "",
        "Score 100.0%: 1 of 1 mutant detected",
        "Round 2: 1 mutant newly detected, and 0 newly undetected. Judged 1 mutant, and kept 0 earlier verdicts.",
    ];
    assert_eq!(text[text.len() - 5..], expected);
    drop(watcher);
    assert_eq!((project.processes(), project.read("price.php").as_str()), (0, PRICE));
}

#[test]
fn a_switched_build_stays_and_takes_a_saved_test() {
    let source = "pub fn big(a: u32) -> bool {\n    a > 5\n}\npub fn old(age: u32) -> bool {\n    age > 65\n}\n";
    let tests = "#[test]\nfn far() {\n    assert!(a::big(9) && a::old(90));\n}\n";
    let manifest = "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'\n[lib]\ndoctest = false\n";
    let project = Project::new(&[("Cargo.toml", manifest), ("src/lib.rs", source), ("tests/all.rs", tests)]);
    let watcher = Watcher::start(&project, "--format json --rule boundary");
    assert_eq!(verdicts(&watcher.round(1, &[])), "survived survived");

    project.append("tests/all.rs", "#[test]\nfn edge() {\n    assert!(!a::big(5));\n}\n");
    assert_eq!(verdicts(&watcher.round(2, &["tests/all.rs"])), "killed survived*");

    // A test beside the code is a saved test too, and no edit of a function.
    project.append("src/lib.rs", "#[test]\nfn inline() {\n    assert!(!old(65));\n}\n");
    assert_eq!(verdicts(&watcher.round(3, &["src/lib.rs"])), "killed* killed");
}

//! Loops and waits that cannot end are proved so, and those that are only slow are left to finish.

use crate::support::{GTEST, Project, Ran};
use crate::switch::{cpp, rust};

fn is_proved(ran: &Ran, original: &str, replacement: &str) -> bool {
    let mutant = ran.mutant(original, replacement);
    mutant["status"] == "timeout" && mutant["reason"].as_str().is_some_and(|reason| reason.contains("cannot end"))
}

#[test]
fn a_loop_that_repeats_itself_is_proved_and_one_that_watches_the_clock_is_not() {
    needs!("g++");
    let source = "#include <ctime>\nint wait(bool hurry) { std::clock_t end = std::clock() + CLOCKS_PER_SEC / 2; if (!hurry) while (std::clock() < end); return 1; }\n\
        int digits(int n) { int count = 0; while (n) { n /= 10; count = count % 9 + 1; } return count; }\n";
    let project = cpp(
        "g++ a.cpp t.cpp -o t",
        &[
            ("a.cpp", source),
            ("t.cpp", "int wait(bool), digits(int); int main() { return wait(true) != 1 || digits(42) != 2; }"),
        ],
    );
    let ran = project.run("--rule drop-not,delete-assignment,loop-never").judged("!", "", "survived");
    assert!(is_proved(&ran, "n /= 10", ""));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_loop_that_seldom_reads_a_coarse_clock_is_not_endless() {
    needs!("g++");
    let source = "int seconds(bool hurry) { return !hurry ? 2 : 0; }\n";
    let test = format!(
        "#include <ctime>\nint seconds(bool);\nint main() {{ long end = time(0) + seconds(true); while (time(0) < end) {{ {} }} }}",
        "asm(\"pause\");".repeat(50)
    );
    let project = cpp("g++ a.cpp t.cpp -o t", &[("a.cpp", source), ("t.cpp", &test)]);
    project.run("--rule drop-not").judged("!", "", "survived");
}

#[test]
fn a_deadlock_is_proved_and_a_long_wait_is_not() {
    needs!("g++");
    let source = "#include <mutex>\n#include <thread>\n#include <unistd.h>\nstatic std::mutex lock;\n\
        void touch() { lock.lock(); lock.unlock(); }\nvoid rest(bool hurry) { std::thread([=] { if (!hurry) usleep(700000); }).join(); }\n";
    let test = "void touch(), rest(bool); int main() { touch(); touch(); rest(true); }";
    let project = cpp("g++ a.cpp t.cpp -o t", &[("a.cpp", source), ("t.cpp", test)]);
    let ran = project.run("--rule drop-not,delete-call").judged("!", "", "survived");
    assert!(is_proved(&ran, "lock.unlock()", ""));
}

#[test]
fn threads_that_spin_for_each_other_are_not_endless() {
    needs!("g++");
    let source = "long work(bool hurry) { return !hurry ? 2000000 : 1; }\n";
    // Each would wait for ever if the other stood still.
    let test = "#include <atomic>\n#include <thread>\nlong work(bool); std::atomic<int> turn;\n\
        int main() { int turns = work(true) > 1 ? 50 : 0; auto play = [=](int me) { for (int left = turns; left--;) {\n\
            while (turn != me); for (volatile long step = work(true); step; step = step - 1); turn = 1 - me; } };\n\
        std::thread other(play, 1); play(0); other.join(); }";
    let project = cpp("g++ a.cpp t.cpp -o t", &[("a.cpp", source), ("t.cpp", test)]);
    project.run("--rule drop-not").judged("!", "", "survived");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn cpp_loops_that_count() {
    needs!("g++");
    let source = "int digits(int n) { int count = 0; while (n > 0) { n /= 10; count++; } return count; }\n\
        long sum(long n) { long total = 0; for (long i = 1; i <= n; i += 1) total = total ^ i * i; return total; }\n\
        int up(bool slow) { volatile long i = 0, n = slow ? 1 : 100000000; while (i != n) i = i + 1; return 1; }\n\
        int wraps(bool late) { volatile int i = late ? 2147483647 : 2047483647; while (i > 0) i = 1u + i; return 1; }\n\
        int run(bool a, bool b) { return up(!a) && wraps(!b); }\n";
    let test = "int digits(int), run(bool, bool); long sum(long);\n\
        int main() { return digits(42) != 2 || sum(2) != 5 || !run(false, false); }";
    for flags in ["", "-O1"] {
        let project = cpp(&format!("g++ {flags} a.cpp t.cpp -o t"), &[("a.cpp", source), ("t.cpp", test)]);
        let ran = project.run("a.cpp:1-2 --rule boundary,compound");
        assert!(is_proved(&ran, ">", ">=") && is_proved(&ran, "+=", "-="), "{}", ran.stdout);
        assert_eq!(project.run("a.cpp:5 --rule drop-not").count("survived"), 2);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn rust_loops_that_count_with_overflow_checks() {
    let library = "pub fn digits(mut n: u64) -> usize { let mut count = 0; while n > 0 { n /= 10; count += 1; } count }\n\
        pub fn slow(quick: bool) -> bool { let mut n = if !quick { 60_000_000_u64 } else { 1 }; while n != 0 { n -= 1; } true }\n\
        #[test] fn all() { assert!(digits(42) == 2 && slow(true)); }\n";
    let ran = rust("2024", library).run("--rule boundary,drop-not").judged("!", "", "survived");
    assert!(is_proved(&ran, ">", ">="), "{}", ran.stdout);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn php_loops_that_count() {
    needs!("phpunit");
    let source = "<?php function digits($n) { $count = 0; while ($n > 0) { $n = intdiv($n, 10); $count++; } return $count; }\n\
        function sum($n) { $total = 0; for ($i = 1; $i <= $n; $i += 1) { $total = $total + 1; } return $total; }\n\
        function slow($quick) { for ($k = !$quick ? 50000000 : 1; $k; --$k); return true; }\n";
    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase { function testAll() { require 'src/a.php';\n\
        $this->assertSame([2, 2, true], [digits(42), sum(2), slow(true)]); } }";
    let project = Project::new(&[
        ("src/a.php", source),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['src']\nrunner = 'phpunit'\nrules = ['boundary', 'compound', 'drop-not']"),
    ]);
    let ran = project.run("").judged("!", "", "survived");
    assert!(is_proved(&ran, ">", ">=") && is_proved(&ran, "+=", "-="), "{}", ran.stdout);
}

#[test]
fn a_php_loop_that_repeats_itself() {
    needs!("phpunit");
    // `fmod` may use the x87 unit, which cannot be followed step by step.
    let source = "<?php function skip($words) { while ($words) { $rest = fmod(count($words), 0.3); array_pop($words); } return 1; }";
    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testSkip() { require 'src/a.php'; $this->assertSame(1, skip(['a'])); } }";
    let project = Project::new(&[
        ("src/a.php", source),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['src']\nrunner = 'phpunit'\nrules = ['delete-call']"),
    ]);
    let ran = project.run("");
    assert!(is_proved(&ran, "array_pop($words)", ""), "{}", ran.stdout);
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
    project.run("--runner gtest --rule drop-not").never_says("plain loop").judged("!", "", "survived");

    let tests = "<?php class ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testQuick() { require 'src/a.php'; $this->assertSame(0, sleep(seconds(true))); }\n\
        function testSlow() { $this->assertSame(0, sleep(1)); } }";
    let project = Project::new(&[
        ("src/a.php", "<?php function seconds($hurry) { return !$hurry ? 4 : 0; }"),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['src']\nrunner = 'phpunit'\nrules = ['drop-not']"),
    ]);
    project.run("").never_says("plain loop").judged("!", "", "survived");
}

//! A small run builds and runs little, whatever the size of the project.

use crate::support::{GTEST, Project};
use crate::switch::cpp;

/// Writes a script that notes each of its calls in `$OUT/name`, and then runs its arguments.
fn counting_script(project: &Project, name: &str) -> String {
    let path = project.outside(&format!("{name}.sh")).display().to_string();
    project.write(&path, format!("#!/bin/sh\necho \"$*\" >>\"$OUT/{name}\"\nexec \"$@\"\n"));
    project.sh(&format!("chmod +x {path}"));
    path
}

/// How many of the noted calls hold `text`.
fn calls(project: &Project, name: &str, text: &str) -> usize {
    std::fs::read_to_string(project.outside(name)).unwrap().lines().filter(|call| call.contains(text)).count()
}

fn crate_with_dependency() -> Project {
    let mut project = Project::new(&[
        ("Cargo.toml", "[package]\nname = 'top'\nedition = '2021'\n[dependencies]\nbase = { path = 'base' }\n"),
        (
            "src/lib.rs",
            "pub fn big(a: u8) -> bool { a > base::LIMIT }\n#[test]\nfn works() { assert!(big(9) && !big(1)); }\n",
        ),
        ("base/Cargo.toml", "[package]\nname = 'base'\nedition = '2021'\n[workspace]\n"),
        ("base/src/lib.rs", "pub const LIMIT: u8 = 5;\n"),
        ("mutate.toml", "sources = ['src']\nrunner = 'cargo'\nrules = ['comparison']\n"),
    ]);
    project.append("Cargo.toml", "[workspace]\nexclude = ['base']\n");
    project.env.insert("RUSTC_WRAPPER".into(), counting_script(&project, "rustc"));
    project.sharing()
}

#[test]
fn a_dependency_is_built_once_for_all_workers() {
    let project = crate_with_dependency();
    project.run("--plain").judged(">", ">=", "survived").judged(">", "<", "killed");
    assert_eq!(calls(&project, "rustc", "--crate-name base"), 1);
}

#[test]
fn what_the_user_has_built_with_cargo_is_used_and_left_alone() {
    let project = crate_with_dependency();
    project.sh("cargo test");
    let before = project.state();
    project.run("").judged(">", ">=", "survived").judged(">", "<", "killed");
    assert_eq!(calls(&project, "rustc", "--crate-name base"), 1);
    assert!(project.state() == before);

    // An edit since the user's last build counts, even if the file seems to be older.
    project.mutate("clean").exits(0);
    project.write("base/src/lib.rs", "pub const LIMIT: u8 = 1;\n");
    project.sh("touch -d 2001-01-01 base/src/lib.rs");
    project.run("").judged(">", ">=", "killed");
}

#[test]
fn a_build_from_before_the_project_was_moved_is_not_used() {
    let mut project = crate_with_dependency();
    project
        .append("src/lib.rs", "#[test]\nfn is_here() { std::fs::read_dir(env!(\"CARGO_MANIFEST_DIR\")).unwrap(); }\n");
    project.sh("cargo test && mv $PWD $OUT/moved && touch $OUT/moved/new");
    project.dir = project.dir.with_file_name("moved");
    project.run("").judged(">", "<", "killed");
}

/// One program of its own for each test, as `ctest` sees them. `more` goes at the end of `CMakeLists.txt`.
fn cmake_project(more: &str) -> Project {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(a CXX)\nenable_testing()\n\
        add_executable(t a.cpp t.cpp)\nadd_executable(other other.cpp)\n\
        add_test(NAME other COMMAND other)\nadd_test(NAME big COMMAND t)\n";
    let other = "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n\
        int main() { return chdir(getenv(\"OUT\")) || fputs(\"run\\n\", fopen(\"other\", \"a\")) < 0; }\n";
    Project::new(&[
        ("CMakeLists.txt", &format!("{lists}{more}")),
        ("a.cpp", "bool big(int a) { return a > 5; }\n"),
        (
            "t.cpp",
            "#include <stdio.h>\nbool big(int);\nint main() { puts(big(5) ? \"wrong\" : \"\"); return !big(9); }\n",
        ),
        ("other.cpp", other),
        ("mutate.toml", "sources = ['a.cpp']\nrunner = 'ctest'\n"),
    ])
    .sharing()
}

#[test]
fn what_the_user_has_built_with_cmake_is_used() {
    needs!("cmake", "g++");
    let project = cmake_project("");
    let launcher = counting_script(&project, "compiler");
    project.sh(&format!("cmake -S . -B build -DCMAKE_CXX_COMPILER_LAUNCHER={launcher} && cmake --build build"));
    let before = project.state();
    project.run("").was_quick().judged(">", ">=", "survived").judged(">", "<", "killed");
    assert_eq!(calls(&project, "compiler", "other.cpp"), 1);
    assert!(project.state() == before);
}

#[test]
fn a_program_of_ctest_that_reaches_no_mutant_is_not_run_for_any() {
    needs!("cmake", "g++");
    let project = cmake_project("");
    let ran = project.run("-j1 --rule comparison,return").was_quick();
    assert_eq!(ran.mutant(">", "<")["killed_by"], serde_json::json!(["big"]));
    // The baseline, the traced run and the control run have it.
    assert_eq!(project.count("other"), 3);
}

#[test]
fn the_pass_criteria_of_ctest_hold() {
    needs!("cmake", "g++");
    let project = cmake_project("set_tests_properties(big PROPERTIES FAIL_REGULAR_EXPRESSION wrong)\n");
    project.run("--rule boundary").judged_by(">", ">=", "killed", "switch");
}

#[test]
fn gtest_is_stopped_at_its_first_failed_assertion() {
    needs!("cmake", "g++", GTEST);
    let tests = "#include <gtest/gtest.h>\nint twice(int);\n\
        TEST(A, Many) { for (int i = 0; i < 3000000; ++i) EXPECT_EQ(twice(i), i + i); }";
    let lists = "project(a CXX)\nenable_testing()\nadd_test(NAME many COMMAND ${CMAKE_SOURCE_DIR}/t)\n";
    let files = [("a.cpp", "int twice(int n) { return n * 2; }\n"), ("t.cpp", tests), ("CMakeLists.txt", lists)];
    let project = cpp("g++ a.cpp t.o -lgtest -lgtest_main -o t", &files);
    project.sh("g++ -c t.cpp && cmake -S . -B build");
    for (arguments, killer) in [
        ("--runner gtest", "A.Many"),
        ("--runner ctest --test 'ctest --test-dir build'", "A.Many"),
        ("--runner ctest --test 'ctest --test-dir build' --plain", "many"),
    ] {
        let mutant = project.run(&format!("--rule arithmetic {arguments}")).mutant("*", "/");
        assert_eq!((&mutant["status"], &mutant["killed_by"][0]), (&"killed".into(), &killer.into()), "{arguments}");
    }
}

#[test]
fn a_line_that_only_looks_like_a_failed_assertion_kills_nothing() {
    needs!("cmake", "g++");
    let project = cmake_project("");
    let test = "#include <stdio.h>\n#include <unistd.h>\nbool big(int);\n\
        int main() { if (big(5)) { puts(\"probe:1: Failure\"); fflush(stdout); usleep(100000); } }\n";
    project.write("t.cpp", test);
    project.agreed("--rule boundary").judged_by(">", ">=", "survived", "switch");
}

#[test]
fn globals_that_the_compiler_initialises_stay_so() {
    needs!("g++");
    let header = "struct Config { bool quiet = false; };\nconstexpr int base() { return 0; }\n";
    let test = "#include \"a.cpp\"\nextern Config config; extern int offset;\n\
        int early = config.quiet + offset;\nint main() { return early; }";
    let globals = "#include \"a.cpp\"\nConfig config;\nint offset = base();\n";
    let project = cpp("g++ t.cpp g.cpp -o t", &[("a.cpp", header), ("t.cpp", test), ("g.cpp", globals)]);
    project.run("--rule boolean,integer").judged("false", "true", "killed").judged("0", "1", "killed");
}

#[test]
fn a_test_that_reaches_no_mutant_runs_three_times_when_all_are_killed() {
    needs!("phpunit");
    let tests = "<?php require 'src/a.php'; class ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testOther() { usleep(300000); $this->assertSame(4, file_put_contents(getenv('OUT') . '/other', \"run\\n\", FILE_APPEND)); }\n\
        function testBig() { $this->assertSame([false, true], [big(5), big(6)]); } }";
    let project = Project::new(&[
        ("src/a.php", "<?php function big($a) { return $a > 5; }"),
        ("tests/ATest.php", tests),
        ("mutate.toml", "sources = ['src']\nrunner = 'phpunit'\nrules = ['comparison', 'integer']"),
    ])
    .sharing();
    let ran = project.run("");
    assert_eq!((ran.distinct("status"), ran.distinct("judged_by")), (vec!["killed".into()], vec!["fork".into()]));
    assert_eq!(project.count("other"), 3);
}

#[test]
fn constexpr_functions_and_defaults_are_switched_unless_the_compiler_evaluates_them() {
    needs!("g++");
    let header = "constexpr int clamp(int n) { return n > 10 ? 10 : n; }\n\
        inline constexpr int width(int n) { return n + 1; }\n\
        struct Box { int size = 3; bool fits(int n, bool tight = true) const; };\n";
    let test = "#include \"a.cpp\"\nstatic_assert(width(1) == 2);\n\
        bool Box::fits(int n, bool tight) const { return n + tight <= size; }\n\
        int main(int count, char**) { return clamp(count + 20) != 10 || clamp(count) != 1 || Box().fits(3); }";
    let project = cpp("g++ -std=c++17 t.cpp -o t", &[("a.cpp", header), ("t.cpp", test)]);
    project
        .agreed("--rule comparison,arithmetic,boolean")
        .judged_by(">", "<", "killed", "switch")
        .judged_by(">", ">=", "survived", "switch")
        .judged_by("true", "false", "killed", "switch")
        .judged("+", "-", "unviable");
    project.run("--rule integer a.cpp:3").judged_by("3", "4", "killed", "switch").judged("3", "2", "survived");
}

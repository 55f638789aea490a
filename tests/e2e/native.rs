//! Projects in C and C++ that have no `mutate.toml`, and the frameworks that are found in their test programs.

use serde_json::json;

use crate::support::{Project, Ran};

/// The mutant `> → <` makes it exit early with status 0, which only a framework's missing summary shows.
const LIBRARY: &str =
    "#include <stdlib.h>\nint big(int a) { return a >= 10; }\nint quits(int a) { if (a > 5) exit(0); return a; }\n";
const DECLARATIONS: &str = "extern \"C\" { int big(int); int quits(int); }\n";
const PLAIN_TEST: &str = "int big(int);\nint main(void) { return big(50) && !big(1) ? 0 : 1; }\n";
const RULES: &str = "--rule boundary,direction";

#[track_caller]
fn is_split(ran: Ran, killer: &str) -> Ran {
    assert_eq!(ran.mutant(">=", "<=")["killed_by"], json!([killer]), "{}", ran.stderr);
    assert_eq!(ran.mutant(">=", ">")["reached_by"], json!([killer]), "{}", ran.stderr);
    ran.was_quick().judged(">=", ">", "survived").judged(">", "<", "killed")
}

/// Compiles the tests once, and runs them by themselves and behind `ctest`.
fn check_framework(runner: &str, tests: &str, libraries: &str, killer: &str) -> Project {
    let lists = format!(
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(p a.c)\nenable_testing()\n\
         add_executable(t t.o)\nset_target_properties(t PROPERTIES LINKER_LANGUAGE C)\n\
         target_link_libraries(t p {libraries} stdc++ m)\nadd_test(NAME all COMMAND t)\n"
    );
    let project =
        Project::new(&[("a.c", LIBRARY), ("t.cpp", &format!("{DECLARATIONS}{tests}")), ("CMakeLists.txt", &lists)]);
    project.sh("g++ -c t.cpp");
    let commands = format!("--build 'gcc a.c t.o {libraries} -lstdc++ -lm -o t' --test ./t");
    let alone = is_split(project.agreed(&format!("a.c {RULES} --runner {runner} {commands}")), killer);
    assert_eq!(alone.json()["run"]["test_places"][killer].as_str().map(|place| &place[..6]), Some("t.cpp:"));
    is_split(project.run(RULES), killer);
    project
}

const CATCH_TESTS: &str = "TEST_CASE(\"a, [b]\") { CHECK(big(50)); }\nTEST_CASE(\"quits\") { CHECK(quits(1) == 1); }\n\
    TEST_CASE(\"hidden\", \"[.]\") { CHECK(big(10)); }\n";

#[test]
fn catch2() {
    needs!("cmake", "g++", "/usr/lib/libCatch2WithMain.a");
    check_framework("catch2", &format!("#include <catch2/catch.hpp>\n{CATCH_TESTS}"), "-lCatch2WithMain", "a, [b]");
}

#[test]
#[ignore = "needs the Catch2 3 that .ci/current installs"]
fn catch2_3() {
    let tests = format!("#include <catch2/catch_test_macros.hpp>\n{CATCH_TESTS}");
    check_framework("catch2", &tests, "-lCatch2Main -lCatch2", "a, [b]");
}

#[test]
#[ignore = "slow, and run by .ci/current"]
fn doctest_behind_meson_too() {
    needs!("cmake", "meson", "g++", "/usr/include/doctest/doctest.h");
    let tests = "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>\n\
        TEST_CASE(\"a, b\") { CHECK(big(50)); }\nTEST_CASE(\"quits\") { CHECK(quits(1) == 1); }\n\
        TEST_CASE(\"skipped\" * doctest::skip()) { CHECK(big(10)); }\n";
    let project = check_framework("doctest", tests, "", "a, b");
    project.sh("rm CMakeLists.txt");
    project.write("meson_options.txt", "option('tests', type: 'boolean', value: false)\n");
    project.write(
        "meson.build",
        "project('p', 'c')\np = static_library('p', 'a.c')\nif get_option('tests')\n\
         test('all', executable('t', objects: 't.o', link_with: p, link_args: ['-lstdc++', '-lm'], build_by_default: false))\nendif\n",
    );
    is_split(project.agreed(RULES).says("-Dtests=true"), "a, b");
}

#[test]
fn boost() {
    needs!("cmake", "g++", "/usr/include/boost/test/unit_test.hpp");
    let tests = "#define BOOST_TEST_MODULE m\n#define BOOST_TEST_DYN_LINK\n#include <boost/test/unit_test.hpp>\n\
        BOOST_AUTO_TEST_SUITE(s)\nBOOST_AUTO_TEST_CASE(large) { BOOST_CHECK(big(50)); }\n\
        BOOST_AUTO_TEST_CASE(off, *boost::unit_test::disabled()) { BOOST_CHECK(big(10)); }\nBOOST_AUTO_TEST_SUITE_END()\n\
        BOOST_AUTO_TEST_CASE(early) { BOOST_CHECK(quits(1) == 1); }\n";
    check_framework("boost", tests, "-lboost_unit_test_framework", "s/large");
}

#[test]
fn cmake_gives_its_own_sources_its_option_and_its_preset() {
    needs!("cmake", "gcc");
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\noption(P_TESTS \"\" OFF)\noption(P_DOCS \"\" ON)\n\
        file(WRITE ${CMAKE_SOURCE_DIR}/written \"\")\nif(P_DOCS)\nfind_package(NoSuchTool REQUIRED)\nendif()\n\
        add_library(p big.c zip/zip.c)\nadd_executable(latest_version show.c)\nadd_executable(p_fuzzer big_fuzzer.c)\n\
        if(P_TESTS)\nenable_testing()\nadd_executable(check EXCLUDE_FROM_ALL big-test.c)\ntarget_link_libraries(check p)\n\
        add_test(NAME check COMMAND check)\nendif()\n";
    let (other, main) = ("int other(int a) { return a >= 1; }\n", "int main(int n, char **v) { return n >= 2; }\n");
    let project = Project::new(&[
        ("CMakeLists.txt", lists),
        ("big.c", "#include \"limit.h\"\nint big(int a) { return a >= limit(); }\n"),
        ("limit.h", "static int limit(void) { return 5 + 5; }\n"),
        ("big-test.c", PLAIN_TEST),
        ("big_fuzzer.c", main),
        ("show.c", main),
        ("unused.c", other),
        ("zip/zip.c", other),
        ("zip/LICENSE", ""),
    ]);
    let before = project.state();
    let ran = project.run(RULES).says("cmake -S . -B build -DP_DOCS=OFF -DP_TESTS=ON").was_quick();
    ran.judged(">=", ">", "survived").judged(">=", "<=", "killed");
    assert_eq!(project.list("").distinct("file"), ["big.c", "limit.h"]);
    assert!(project.state() == before, "configuring has changed the project");

    let presets = json!({ "version": 3, "configurePresets": [
        { "name": "base", "hidden": true, "binaryDir": "${sourceDir}/out/${presetName}" },
        { "name": "other", "inherits": "base" },
        { "name": "mine", "inherits": "base", "cacheVariables": { "P_TESTS": "ON", "P_DOCS": "OFF" } },
    ] });
    project.write("CMakePresets.json", presets.to_string());
    project.sh("cmake --preset mine");
    project.mutate("init").exits(0).says("setup = \"cmake --preset mine\"").says("ctest --test-dir out/mine");
}

#[test]
fn make_builds_apart_from_its_tests() {
    needs!("make", "gcc");
    for (makefile, commands) in [
        ("check: t\n\t./t\nt: a.o tests/t.c\n\t$(CC) $^ -o $@\n", "make t && make check"),
        ("test:\n\t$(CC) a.c tests/t.c -o t && ./t\n\trm t\n", "cc a.c tests/t.c -o t && make test CC=true"),
        ("test:\n\t@echo Running # all\n\tgcc a.c tests/t.c -o t\n\t./t\n", "gcc a.c tests/t.c -o t && ./t"),
        ("t: a.o tests/t.c\n\t$(CC) $^ -o $@\ntest:\n\t./t\n", "make && make test"),
    ] {
        let project = Project::new(&[("a.c", LIBRARY), ("tests/t.c", PLAIN_TEST), ("Makefile", makefile)]);
        let ran =
            project.run(RULES).says(commands).was_quick().judged(">=", ">", "survived").judged(">=", "<=", "killed");
        assert_eq!(ran.distinct("file"), ["a.c"]);
    }
}

#[test]
fn a_red_baseline_names_its_tests_and_its_likely_cause() {
    needs!("cmake", "gcc");
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(p a.c)\nenable_testing()\nadd_test(NAME reads COMMAND cat data/x)\n";
    let modules = "[submodule \"data\"]\n\tpath = data\n";
    let project = Project::new(&[("a.c", LIBRARY), ("CMakeLists.txt", lists), (".gitmodules", modules)]);
    project.mutate("run -j1").exits(3).says("with no mutation, reads fails").says("The submodule data is empty");
}

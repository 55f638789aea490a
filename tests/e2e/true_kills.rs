//! What only a strict build or a sanitizer objects to is still judged as the tests would.

use crate::support::{GTEST, Project};
use crate::switch::{cpp, rust};

#[test]
fn warnings_as_errors_change_no_cpp_verdict() {
    needs!("g++", "clang++");
    let source = "\u{feff}static int low(int a) { return a & 1; }\nint f(int a, int b) { int c = a * 2; if (b > 0 && low(a)) return c; return __LINE__; }\n";
    let files = [("a.cpp", source), ("t.cpp", "int f(int, int);\nint main() { return f(3, 1) != 6 || f(3, 0) != 2; }")];
    for compiler in ["g++", "clang++"] {
        let lenient = cpp(&format!("{compiler} a.cpp t.cpp -o t"), &files).run("");
        let strict = cpp(&format!("{compiler} -Wall -Wextra -Werror a.cpp t.cpp -o t"), &files).agreed("");
        assert_eq!(strict.values("status"), lenient.values("status"), "{compiler}");
        strict.judged("&& low(a)", "", "survived");
    }
}

#[test]
fn denied_lints_change_no_rust_verdict() {
    let code = "pub fn both(a: bool, b: u8) -> bool { a && b > 2 }\n#[test] fn works() { assert!(both(true, 9) && !both(true, 0)); }\n";
    for (attribute, flags) in [
        ("#![deny(unsafe_code, unused_variables)]", ""),
        ("#![forbid(unused)]", ""),
        ("", "-D unused_variables"),
        ("", "-D warnings"),
    ] {
        let mut project = rust("2021", &format!("{attribute}\n{code}"));
        project.env.insert("RUSTFLAGS".into(), flags.into());
        let arguments = "--rule logic --test 'cargo test --lib'";
        project.agreed(arguments).judged("a &&", "", "survived").judged("&& b > 2", "", "killed");
    }
}

#[test]
fn a_sanitizers_report_is_a_kill_unless_the_unmutated_code_has_one() {
    needs!("g++");
    let source = "int less(int a) { return a - 2; }\n";
    for (argument, status) in [("2147483647", "killed"), ("2147483647), less(-2147483647", "survived")] {
        let test = format!("int less(int);\nint main() {{ less({argument}); }}");
        let project = cpp("g++ -fsanitize=undefined a.cpp t.cpp -o t", &[("a.cpp", source), ("t.cpp", &test)]);
        let ran = project.agreed("--rule arithmetic").judged("-", "+", status);
        assert_eq!(ran.stderr.contains("sanitizer"), status == "survived");
    }
}

#[test]
fn tests_that_crash_as_the_build_lists_them_kill() {
    needs!("cmake", "g++", GTEST);
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(p CXX)\nenable_testing()\ninclude(GoogleTest)\n\
        add_executable(t src/a.cpp tests/t.cpp)\ntarget_link_libraries(t gtest gtest_main pthread)\ngtest_discover_tests(t)\n";
    let test = "#include <gtest/gtest.h>\nint checked(int);\nstatic int five = checked(5);\nTEST(A, B) { EXPECT_EQ(five, 5); }";
    let source = "int checked(int n) { if (n < 0) throw 1; return n; }";
    let project = Project::new(&[("CMakeLists.txt", lists), ("src/a.cpp", source), ("tests/t.cpp", test)]);
    project.agreed("--rule comparison").judged("<", ">", "killed").judged("<", "<=", "survived");
}

#[test]
fn tests_that_reject_what_a_macro_expands_to_kill() {
    let library = "use proc_macro::TokenStream;\n#[proc_macro]\npub fn answer(input: TokenStream) -> TokenStream {\n\
        if !input.is_empty() { return input; }\n (\"fn answer() {}\".to_owned() + \" \").parse().unwrap()\n}\n";
    let project = rust("2021", library);
    project.append("Cargo.toml", "[lib]\nproc-macro = true\n");
    project.write("tests/t.rs", "a::answer!();\n#[test] fn works() { answer() }");
    project.write("../mutants/broken.rs", library.replace("!input.is_empty()", "input"));
    project.agreed("").judged("!", "", "killed");
    assert_eq!(project.run("--mutants ../mutants").values("status"), ["unviable"]);
}

#[test]
fn testthat_may_compare_encodings() {
    needs!("Rscript");
    let test = "test_that('utf8', { local_edition(3); latin <- iconv('\\u00e9', 'UTF-8', 'latin1')\n\
        expect_identical(norm(latin), '\\u00e9', ignore_encoding = FALSE) })\n";
    let project = Project::new(&[
        ("DESCRIPTION", "Package: texts\nVersion: 1.0\n"),
        ("NAMESPACE", ""),
        ("R/a.R", "norm <- function(x) { x <- enc2utf8(x); x }\n"),
        ("tests/testthat/test-a.R", test),
    ]);
    project.run("--rule delete-assignment").judged_by("x <- enc2utf8(x)", "NULL", "killed", "fork");
}

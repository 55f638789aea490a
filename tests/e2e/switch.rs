//! One build for all mutants gives the verdicts of the plain loop.

use serde_json::json;

use crate::support::{GTEST, Project, Ran};

pub fn cpp(build: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::new(files);
    project.write(
        "mutate.toml",
        format!("sources = ['a.*']\nwritable = ['..']\nbuild = '''echo >>$OUT/builds; {build}'''\ntest = './t'\n"),
    );
    project
}

pub fn rust(edition: &str, library: &str) -> Project {
    let project = Project::new(&[("src/lib.rs", library), ("mutate.toml", "sources = ['src']\nrunner = 'cargo'\n")]);
    project
        .write("Cargo.toml", format!("[package]\nname = 'a'\nedition = '{edition}'\n[profile.dev]\ndebug = false\n"));
    project
}

fn all_fit(ran: Ran) -> Ran {
    ran.never_says("plain loop")
}

const TRICKY: &str = r#"#include "a.h"
#define NAME(x) #x
static int made = 0;
struct Guard { int& n; explicit Guard(int& n) : n(n) { ++n; } ~Guard() { --n; } };
double half(bool whole, int n) { return whole ? n : n / 2.0; }
int named() { return __builtin_strlen(NAME(1 + 2)); }
int scoped(int n) { Guard guard(made); const int size = 2; char room[size]; return made + n * int(sizeof room); }
int jump(int n) { again: if (n > 10) return n; n += 7; goto again; }
int pick(int n) { switch (n) { case 1: n *= 3; case 2: return n; } return -1; }
constexpr int twice(int n) { return n * 2; }
static_assert(twice(2) == 4, "");
int off(int n) {
#ifdef NEVER
  n = n + 40;
#endif
  return n;
}
"#;

#[test]
fn cpp_with_macros_templates_labels_and_constant_evaluation() {
    needs!("g++");
    let header = "#pragma once\ntemplate <class T> T most(T a, T b) { return a < b ? b : a; }\n";
    let test = "#include \"a.h\"\ndouble half(bool, int); int named(), scoped(int), jump(int), pick(int), off(int);\n\
        int main() { return !(half(false, 3) == 1.5 && named() == 5 && scoped(2) == 5 && jump(1) == 15 && pick(1) == 3 && most(1, 2) == 2 && off(1) == 1); }";
    let project = cpp("g++ a.cpp t.cpp -o t", &[("a.cpp", TRICKY), ("a.h", header), ("t.cpp", test)]);
    let ran = project.agreed("--timeout 500ms").judged("40", "41", "ignored").says("evaluated by the compiler");
    assert!(project.count("builds") < ran.mutants().len() * 3 / 2);
}

#[test]
fn cpp_with_warnings_as_errors_in_a_shared_library_with_threads() {
    needs!("g++", "clang++");
    let source = "static int low(int a) { return a & 1; }\nint f(int a, unsigned b) { int c = a * 2; if (b > 0 && low(a)) return c; return 7; }\n";
    let test = "#include <pthread.h>\nint f(int, unsigned);\nvoid* go(void*) { return (void*)(long)f(3, 1); }\n\
        int main() { pthread_t t; void* r; pthread_create(&t, 0, go, 0); pthread_join(t, &r); return (long)r != 6; }";
    for compiler in ["g++ -O2", "clang++ -std=c++11"] {
        let build = format!(
            "{compiler} -Wall -Wextra -Wshadow -pedantic -Werror -shared -fPIC a.cpp -o liba.so && g++ t.o -L. -la -Wl,-rpath,. -o t"
        );
        let project = cpp(&build, &[("a.cpp", source), ("t.cpp", test)]);
        project.sh("g++ -c t.cpp");
        project.agreed("").never_says("with the switch in place").judged("&& low(a)", "", "survived");
    }
}

#[test]
fn cpp_tests_that_see_line_numbers_or_copies() {
    needs!("g++");
    let lines = "int f(int a) {\n  if (a > 1) return a + 2;\n  return __LINE__;\n}\n";
    let project = cpp(
        "g++ a.cpp t.cpp -o t",
        &[("a.cpp", lines), ("t.cpp", "int f(int); int main() { return f(0) != 3 || f(2) != 4; }")],
    );
    project.agreed("").never_says("with the switch in place");
    let counted = "struct S { int copies = 0, n = 0; S() {} S(const S& o) : copies(o.copies + 1), n(o.n) {} };\n";
    project.write("s.h", counted);
    project.write("a.cpp", "#include \"s.h\"\nS make(int a) { int b = a + 1; S s; s.n = b * 2; return s; }\n");
    project.write("t.cpp", "#include \"s.h\"\nS make(int); int main() { S s = make(1); return s.copies != 0; }");
    assert_eq!(project.agreed("").count("killed"), 0);
}

#[test]
fn code_that_the_build_runs_is_built_again() {
    needs!("g++");
    let source = "int size(int a) { return a * 4 + 1; }\nint other(int a) { return a - 1; }\n";
    let generator = "#include <cstdio>\nint size(int); int main() { std::printf(\"#define SIZE %d\\n\", size(2)); }";
    let test = "#include \"size.h\"\nint other(int); int main() { return SIZE != 9 || other(3) != 2; }";
    let project = cpp(
        "g++ -c a.cpp && g++ a.o gen.o -o gen && ./gen >size.h && g++ a.o t.cpp -o t",
        &[("a.cpp", source), ("gen.cpp", generator), ("t.cpp", test)],
    );
    project.sh("g++ -c gen.cpp");
    project.agreed("--rule arithmetic,integer").says("run during the build").judged("4", "5", "killed");
}

const SHARED_STATE: &str = "static int depth = 0, stock = 0;\n\
    int enter(int a) { depth += 1; int b = a * 2; depth -= 1; return b; }\n\
    int level() { return depth; }\n\
    void fill() { stock = 5; }\n\
    int take() { return stock - 1; }\n\
    static int slow(int a) { return a + 3; }\n\
    int cached() { static int value = slow(4); return value; }\n\
    int unused(int a) { return a / 8; }\n";

#[test]
fn gtest_tests_that_depend_on_each_other() {
    needs!("g++", GTEST);
    let tests = "#include <gtest/gtest.h>\n#include <unistd.h>\nint enter(int), level(), take(), cached(); void fill();\n\
        TEST(A, Enters) { EXPECT_EQ(enter(2), 4); }\nTEST(A, Warms) { cached(); }\nTEST(A, Fills) { fill(); }\n\
        TEST(B, Level) { EXPECT_EQ(level(), 0); }\nTEST(B, Takes) { EXPECT_EQ(take(), 4); }\nTEST(B, Cached) { EXPECT_EQ(cached(), 7); }\n\
        TEST(C, Slow) { usleep(260000); }\nTEST(C, Broken) { FAIL(); }\n";
    let project = cpp("g++ a.cpp t.o -lgtest -lgtest_main -o t", &[("a.cpp", SHARED_STATE), ("t.cpp", tests)]);
    project.sh("g++ -c t.cpp");
    let rules = "--runner gtest --rule delete-assignment,arithmetic";
    let ran = all_fit(project.agreed(&format!("{rules} --test './t --gtest_filter=-C.Broken'")));
    let ran = ran.judged("depth -= 1", "", "killed").judged("+", "-", "killed").judged("/", "*", "uncovered");
    assert_eq!(
        (&ran.mutant("*", "/")["reached_by"], &ran.mutant("*", "/")["killed_by"]),
        (&json!(["A.Enters"]), &json!(["A.Enters"]))
    );
    let matrix = project.mutate(&format!("run --matrix {rules} --test './t --gtest_filter=-C.*'")).exits(0);
    matrix.says("kill nothing\n  A.Fills (runs 1 mutant)\n  A.Warms").never_says("A.Enters");
}

#[test]
fn rust_with_inference_temporaries_and_doctests() {
    let library = "#![no_std]\n#![forbid(unsafe_code)]\n\
        /// ```\n/// assert_eq!(a::width(), 8);\n/// ```\n\
        pub fn width() -> usize { let mut n = Default::default(); n = 1u64.max(n); core::mem::size_of_val(&n) }\n\
        /// ```should_panic\n/// a::check(9);\n/// ```\n\
        pub fn check(n: u8) { if n > 5 { panic!(); } }\n\
        pub mod inner { pub async fn late(n: u8) -> bool { n == 1 } pub const fn next(n: u8) -> u8 { n - 1 } }\n\
        pub fn part(n: u8) -> u8 { let d = 1; n / d }\n\
        pub fn odd(v: &[u8]) -> impl Iterator<Item = &u8> { v.iter().filter(|n| **n % 3 != 0) }\n\
        #[cfg(windows)] pub fn other(n: u8) -> u8 { n * 7 }\n\
        #[test] fn works() { assert_eq!((part(4), odd(&[1, 3]).count()), (4, 1)); }\n";
    for (edition, sample) in [("2021", ""), ("2024", "src/lib.rs:10")] {
        let ran = rust(edition, library)
            .agreed(&format!("--rule comparison,integer,delete-assignment,force-false {sample}"))
            .judged(">", "<", "killed");
        assert!(
            ran.mutant(">", "<")["killed_by"][0].as_str().unwrap().starts_with("src/lib.rs - check (line 7)"),
            "{}",
            ran.stdout
        );
        if sample.is_empty() {
            ran.judged("n = 1u64.max(n);", "{}", "unviable").judged("7", "8", "ignored").judged(
                "==",
                "!=",
                "uncovered",
            );
        }
    }
}

#[test]
fn rust_with_denied_warnings_in_a_workspace() {
    let project = rust("2021", "#![deny(warnings)]\npub fn both(a: bool, b: u8) -> bool { a && b > 0 }\n");
    project.append("Cargo.toml", "[workspace]\nmembers = ['user']\n");
    project
        .write("user/Cargo.toml", "[package]\nname = 'user'\nedition = '2018'\n[dependencies]\na = { path = '..' }\n");
    project.write("user/src/lib.rs", "#[test] fn works() { assert!(a::both(true, 1) && !a::both(false, 1)); }\n");
    project.agreed("--test 'cargo test --workspace --lib'").judged("a &&", "", "killed").judged("&&", "||", "killed");
}

/// A seeded function of arithmetic, conditions and a loop, in syntax that C++ and Rust share.
fn generated(seed: u64, declare: &str) -> String {
    let mut state = seed;
    let mut pick = |choices: &[&'static str]| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        choices[(state >> 33) as usize % choices.len()]
    };
    let mut term = || format!("{} {} {}", pick(&["a", "b", "c"]), pick(&["+", "-", "*", "&"]), pick(&["a", "2", "3"]));
    format!(
        "{declare} c = a + b; if (({}) > b && a != 2) {{ c += {}; }} else {{ c = {}; }} while (c > 9) {{ c /= 2; }} return {};",
        term(),
        term(),
        term(),
        term()
    )
}

#[test]
#[ignore = "slow"]
fn generated_programs() {
    needs!("g++");
    let (inputs, sample) = ("f(1, 2) * 10000 + f(5, -3) * 100 + f(2, 7)", "--sample 12 --timeout 1s");
    for seed in [1, 2] {
        let project =
            cpp("g++ a.cpp t.o -o t", &[("a.cpp", &format!("int f(int a, int b) {{ {} }}\n", generated(seed, "int")))]);
        project.write(
            "t.cpp",
            format!("#include <cstdio>\nint f(int, int); int main() {{ std::printf(\"%d\", {inputs}); }}"),
        );
        let expected = project.sh("g++ -c t.cpp && g++ a.cpp t.o -o t && ./t");
        all_fit(project.agreed(&format!("{sample} --test '[ $(./t) = {expected} ]'")));
        if seed == 1 {
            let library = format!(
                "pub fn f(a: i32, b: i32) -> i32 {{ {} }}\n#[test] fn t() {{ assert_eq!({inputs}, {expected}); }}",
                generated(seed, "let mut")
            );
            all_fit(rust("2021", &library).agreed(&format!("{sample} --test 'cargo test --lib'")));
        }
    }
}

#[test]
fn a_macro_that_only_a_doctest_expands_is_built_again() {
    let library = "/// ```\n/// assert_eq!(a::six!(), 6);\n/// ```\n#[proc_macro]\n\
        pub fn six(_: proc_macro::TokenStream) -> proc_macro::TokenStream { (2 * 3).to_string().parse().unwrap() }\n";
    let project = rust("2021", library);
    project.append("Cargo.toml", "[lib]\nproc-macro = true\n");
    project.run("--rule arithmetic").judged("*", "/", "killed");
}

#[test]
fn the_first_workers_build_serves_the_second_in_its_own_folder() {
    needs!("g++");
    let test = "#include <cstdlib>\n#include <cstring>\nint f(int);\n\
        int main() { return std::strcmp(HERE, std::getenv(\"PWD\")) != 0 || f(2) != 7; }";
    let project = cpp(
        r#"g++ -shared -fPIC a.cpp -o liba.so && g++ -DHERE="\"$PWD\"" t.cpp -L. -la -Wl,-rpath,$PWD -o t"#,
        &[("a.cpp", "int f(int a) { return a > 0 ? a * 3 + 1 : 0; }\n"), ("t.cpp", test)],
    );
    all_fit(project.run("")).judged(">", ">=", "survived").judged("*", "/", "killed");
    // The original has been built once, and so have the mutants.
    assert_eq!(project.count("builds"), 2);

    project.write("t.cpp", "#include <cstdlib>\nint f(int); int main() { return N != std::atoi(std::getenv(\"TEST_TOKEN\")) || f(2) != 7; }");
    all_fit(project.run("--build 'g++ -DN=$TEST_TOKEN a.cpp t.cpp -o t'")).judged(">", ">=", "survived");
}

#[test]
fn a_const_fn_is_switched_unless_the_compiler_evaluates_it() {
    let library = "pub const fn free(n: u8) -> u8 { inner(n) + 10 }\nconst fn inner(n: u8) -> u8 { n * 20 }\n\
        pub const fn named() -> u8 { leaf() }\nconst fn leaf() -> u8 { 30 }\npub const NAMED: u8 = named();\n\
        pub const fn by_test() -> u8 { 40 }\npub const fn text() -> String { String::new() }\n";
    let test = "const BY_TEST: u8 = a::by_test();\n\
        #[test] fn works() { assert_eq!((a::free(1), a::NAMED, BY_TEST, a::text().len()), (30, 30, 40, 0)); }\n";
    let project = rust("2021", library);
    project.write("tests/a.rs", test);
    let ran = project.agreed("--test 'cargo test --test a' --rule integer,body src/lib.rs:1-7");
    ran.judged("30", "31", "killed").judged("40", "41", "killed").judged(
        "String::new()",
        "\"mutant\".into()",
        "unviable",
    );
    all_fit(project.run("--no-cache --rule integer,arithmetic src/lib.rs:1-2")).judged("20", "21", "killed");

    project.write(
        "src/lib.rs",
        "/// ```\n/// const N: u8 = a::n();\n/// assert_eq!(N, 50);\n/// ```\npub const fn n() -> u8 { 50 }\n",
    );
    project.run("--test 'cargo test --doc' --rule integer").judged("50", "51", "killed");
}

#[test]
fn rust_edits_that_are_switched_in_small_pieces() {
    let library = "struct Wrap(u8);\npub fn part(n: u8) -> u8 { let d = Wrap(1); n / d.0 }\n\
        pub fn rest(v: &[u8]) -> impl Iterator<Item = &u8> { v.iter().skip(10) }\n\
        pub fn size(s: &str) -> usize { let n = s.len() + 20; match n { 0 => 30, _ => n } }\n\
        pub fn down(n: u32) -> u32 { if n < 40 { 7 } else { down(n / 2).max(n) } }\n\
        #[test] fn works() { assert_eq!((part(4), rest(&[0; 11]).count(), size(\"\"), down(90)), (4, 1, 20, 90)); }\n";
    let ran = all_fit(rust("2021", library).agreed("--test 'cargo test --lib' --rule integer,force-false"));
    ran.judged("1", "0", "unviable")
        .judged("10", "11", "killed")
        .judged("30", "31", "uncovered")
        .judged("n < 40", "false", "killed");
}

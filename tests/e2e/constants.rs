//! Constants outside functions share the one build, wherever that gives the verdicts of the plain loop.

use crate::support::Project;
use crate::switch::{cpp, rust};

const HEADER: &str = "#pragma once
namespace a {
constexpr int LIMIT = 10;
constexpr int UNUSED = 20;
constexpr int ROOM = 3;
constexpr int CASE = 40;
constexpr int BASE = 50;
struct Box { static constexpr int WIDE = 60; int wide() const { return WIDE; } };
struct Late { int late() const { return LATE; } static const int LATE = 70; };
struct Other { static constexpr int WIDE = 0; };
int byte(int);
}
extern const int SHARED;
";
const SOURCE: &str = "#include \"a.h\"
static const unsigned char BYTES[] = {80, 255};
const int SHARED = 90;
int a::byte(int n) { return BYTES[n]; }
";
const TEST: &str = "#include \"a.h\"
extern const int DERIVED;
static const int EARLY = DERIVED;
const int DERIVED = a::BASE + 1;
int main(int n, char**) {
  int room[a::ROOM] = {1, 2, 3};
  switch (n) { case a::CASE: return 1; }
  return !(a::LIMIT == 10 && room[0] == 1 && a::Box().wide() == 60 && a::Late().late() == 70 && a::byte(0) == 80
    && SHARED == 90 && (EARLY == 0 || EARLY == 51));
}
";

#[test]
fn cpp_constants_are_switched_unless_the_compiler_needs_them() {
    needs!("g++", "clang++");
    let files = [("a.h", HEADER), ("a.cpp", SOURCE), ("t.cpp", TEST)];
    let project = cpp("g++ -std=c++17 a.cpp t.cpp -o t", &files);
    let ran = project.agreed("--rule integer");
    ran.judged("255", "256", "unviable")
        .judged_by("3", "2", "unviable", "plain")
        .judged_by("40", "41", "survived", "plain")
        .judged_by("50", "51", "killed", "plain")
        .judged("70", "71", "killed")
        .judged_by("90", "91", "killed", "plain");

    let test = "#include \"a.h\"\nint main() { return !(a::LIMIT == 10 && a::Box().wide() == 60 && a::Late().late() == 70 && a::byte(0) == 80); }";
    for compiler in ["g++ -std=c++11", "clang++ -std=c++17"] {
        let project = cpp(&format!("{compiler} -Wall -Wextra -Werror a.cpp t.cpp -o t"), &files);
        project.write("t.cpp", test);
        project
            .run("--rule integer a.h:3-4 a.h:8-9 a.cpp:2")
            .judged_by("10", "11", "killed", "switch")
            .judged("20", "21", "uncovered")
            .judged_by("60", "61", "killed", "switch")
            .judged_by("70", "71", "killed", "switch")
            .judged_by("80", "81", "killed", "switch")
            .judged_by("255", "254", "survived", "switch");
    }
}

#[test]
fn cpp_constants_that_a_call_would_quietly_change() {
    needs!("g++");
    let header = "#define BYTE(x) Byte{x}.value\nstruct Byte { unsigned char value; };\nstruct Link { int timeout; int wait() const; };\n\
        struct Base { static constexpr int TRIES = 0; };\ntemplate <class T> int tries() { return T::TRIES; }\n";
    let cases = [
        ("constexpr int MOST = 255;\nint f() { return BYTE(MOST); }", "f() != 255"),
        (
            "static const int timeout = 30;\nint Link::wait() const { return timeout; }\nint f() { return timeout; }",
            "Link{30}.wait() != 30",
        ),
        ("struct Policy : Base { static constexpr int TRIES = 5; };\nint f() { return tries<Policy>(); }", "f() > 5"),
        (
            "constexpr int ROOM = 7;\n#ifdef ROOM\nint f() { return 0; }\n#else\nint f() { return ROOM; }\n#endif",
            "f() > 7",
        ),
    ];
    for (source, failure) in cases {
        let (source, test) = (
            format!("#include \"b.h\"\n{source}\n"),
            format!("#include \"a.cpp\"\nint main() {{ return {failure}; }}"),
        );
        cpp("g++ t.cpp -o t", &[("b.h", header), ("a.cpp", &source), ("t.cpp", &test)])
            .agreed("--rule integer a.cpp:2");
    }
}

#[test]
fn c_tables_and_static_variables_are_switched() {
    needs!("gcc");
    let source = "static const int DAYS[2] = {31, 28};\nstatic const char *names[] = {\"jan\", \"feb\"};\n\
        static int next = 5;\nstatic const char TEXT[] = \"abc\";\n\
        int f(int n) { return DAYS[n] + *names[n] + next++ + (int)sizeof TEXT; }\n";
    let test = "int f(int);\nint main(void) { return !(f(0) == 146 && f(0) == 147); }\n";
    let project = Project::new(&[("a.c", source), ("t.c", test)]);
    project
        .agreed("a.c:1-4 --test ./t --build 'gcc -std=c89 -Wall -Wextra -Werror -pedantic a.c t.c -o t'")
        .judged_by("31", "32", "killed", "switch")
        .judged_by("28", "29", "survived", "switch")
        .judged_by("5", "6", "killed", "switch");
}

#[test]
fn a_function_with_a_macro_that_does_not_parse_is_switched_whole() {
    needs!("g++");
    let source = "#define WHEN(x) if (x)\nint f(int n) {\n  int sum = 10;\n  WHEN(n) WHEN(sum) for (int i = 0; i < n; i++) sum += 2;\n\
        WHEN(n > 99) {} else sum += 30;\n  return sum;\n}\n";
    let project =
        cpp("g++ a.cpp t.cpp -o t", &[("a.cpp", source), ("t.cpp", "int f(int); int main() { return f(1) != 42; }")]);
    project.agreed("--rule integer").was_quick().judged("10", "11", "killed");
}

const LIBRARY: &str = r#"#![deny(warnings)]
mod user;
const STEP: u8 = 10;
const TWICE: u8 = STEP * 2;
pub(crate) static TABLE: [u8; 2] = [30, 40];
const DIVISOR: u8 = 1;
const SHOWN: usize = 50;
const NESTED: u8 = 90;
const CAFÉ: u8 = 100;
pub fn accented() -> u8 { CAFÉ }
pub const TESTED: u8 = 60;
pub const UNUSED: u8 = 70;
pub struct Unit;
impl Unit {
    const SIZE: u8 = 80;
    pub fn size() -> u8 { Self::SIZE }
}
pub fn twice(n: u8) -> bool { matches!(n, TWICE) }
pub fn divided(n: u8) -> u8 { n / DIVISOR }
pub fn shown() -> String { format!("{:0SHOWN$}", 7) }
pub fn nested(n: u8) -> u8 { fn inner() -> u8 { NESTED } inner() + n / NESTED }
pub use user::first;
"#;

#[test]
fn rust_constants_are_switched_where_all_their_mentions_are() {
    let project = rust("2021", LIBRARY);
    project.write("src/user.rs", "use crate::TABLE;\npub fn first() -> u8 { TABLE[0] }\n");
    project.write(
        "tests/a.rs",
        "#[test] fn works() {\n  assert_eq!((a::twice(20), a::first(), a::divided(4), a::Unit::size()), (true, 30, 4, 80));\n\
         assert_eq!((a::shown().len(), a::TESTED, a::nested(0), a::accented()), (50, 60, 90, 100));\n}\n",
    );
    project
        .agreed("--test 'cargo test --test a' --rule integer")
        .judged_by("10", "11", "killed", "switch")
        .judged_by("30", "31", "killed", "switch")
        .judged_by("40", "41", "survived", "switch")
        .judged_by("80", "81", "killed", "switch")
        .judged_by("90", "91", "killed", "switch")
        .judged("70", "71", "uncovered")
        .judged("1", "0", "unviable")
        .judged_by("50", "51", "killed", "plain")
        .judged_by("60", "61", "killed", "plain");
}

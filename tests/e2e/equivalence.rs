//! `--prove-equivalent` finds equivalent mutants, and never one that a test could kill.

use crate::support::{Project, Ran};

fn statuses(ran: &Ran) -> Vec<String> {
    ran.values("function")
        .iter()
        .zip(ran.values("status"))
        .map(|(function, status)| format!("{function} {status}"))
        .collect()
}

#[test]
fn cpp() {
    needs!("g++", "clang++");
    let header = "#include <cassert>\n\
        inline int same(int a) { return a < 0 ? -a + 0 : a; }\n\
        inline bool inlined(int a) { return a > 5; }\n\
        template <class T> T generic(T a) { return a < 0 ? -a : a; }\n\
        static int checked(int a) { bool ok = a > 1; assert(ok); (void)ok; return a; }\n";
    let test =
        "#include \"a.h\"\nint main() { return same(2) != 2 || !inlined(9) || generic(2) != 2 || checked(7) != 7; }";
    for compiler in ["g++", "clang++ -DNDEBUG"] {
        let project = Project::new(&[("a.h", header), ("t.cpp", test)]);
        let ran =
            project.run(&format!("a.h --rule boundary --build '{compiler} t.cpp -o t' --test ./t --prove-equivalent"));
        assert_eq!(
            statuses(&ran),
            ["same equivalent", "inlined survived", "generic survived", "checked survived"],
            "{compiler}"
        );
    }
}

#[test]
fn rust() {
    let library = "pub fn same(a: u8, v: &[u8]) -> u8 { (if a > 9 { 9u8 } else { a }) ^ v[0] }\n\
        #[inline] pub fn inlined(a: u8) -> bool { a > 5 }\n\
        pub fn generic<T: PartialOrd>(a: T, b: T) -> T { if a > b { return a; } b }\n\
        macro_rules! m { () => { pub fn in_macro<T: PartialOrd>(a: T, b: T) -> bool { a > b } } } m!();\n\
        pub fn checked(a: u8) -> u8 { let ok = a > 1; debug_assert!(ok); a }\n\
        #[test] fn t() { assert!(same(1, &[0]) == 1 && inlined(9) && generic(1, 2) == 2 && checked(7) == 7); }\n";
    let project = Project::new(&[("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'"), ("src/lib.rs", library)]);
    let ran = project.run("--rule boundary --prove-equivalent");
    assert_eq!(
        statuses(&ran),
        ["same equivalent", "inlined survived", "generic survived", "m::in_macro survived", "checked survived"]
    );
    assert_eq!(project.run("--rule boundary --prove-equivalent").values("status"), ran.values("status"));
}

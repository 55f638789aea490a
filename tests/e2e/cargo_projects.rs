//! Cargo projects that have no `mutate.toml`, and the settings and flags of cargo-mutants.

use serde_json::json;

use crate::support::{Project, System};

const LIBRARY: &str =
    "pub fn big(a: u8) -> bool { a >= 10 }\n#[test]\nfn large() { assert!(big(50)); }\n#[test]\nfn idle() {}\n";
const RULES: &str = "--rule boundary,direction";

fn manifest(name: &str, more: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n[lib]\ndoctest = false\n{more}")
}

#[test]
fn nextest() {
    needs!("cargo-nextest");
    let project =
        Project::new(&[("Cargo.toml", &manifest("a", "")), ("src/lib.rs", LIBRARY), (".config/nextest.toml", "")]);
    let ran = project.agreed(RULES).says("cargo nextest run").was_quick().judged(">=", ">", "survived");
    assert_eq!([&ran.mutant(">=", "<=")["killed_by"], &ran.mutant(">=", ">")["reached_by"]], [&json!(["large"]); 2]);
}

#[test]
fn packages_and_features_are_chosen_as_in_cargo_and_hold_for_the_survivors() {
    let project = Project::new(&[
        ("Cargo.toml", "[workspace]\nmembers = ['crates/*', 'xtask']\nresolver = '2'"),
        ("xtask/Cargo.toml", &manifest("xtask", "")),
        ("xtask/src/lib.rs", LIBRARY),
        ("crates/a/Cargo.toml", &manifest("a", "[features]\nextra = []")),
        ("crates/a/src/lib.rs", &format!("#![cfg(feature = \"extra\")]\n{LIBRARY}")),
        ("crates/b/Cargo.toml", &manifest("b", "")),
        ("crates/b/src/lib.rs", "pub fn f(a: u8) -> bool { a > 1 }\n#[test]\nfn red() { panic!() }\n"),
    ]);
    let ran = project.run(&format!("-p a -F extra {RULES}")).judged(">=", "<=", "killed");
    assert_eq!(ran.distinct("file"), ["crates/a/src/lib.rs"]);
    project.run("--survivors").judged(">=", ">", "survived");
    project.mutate("list -p c").exits(2).says("unknown package `c`");
    project.mutate("init").exits(0).says("test = \"cargo test --workspace --exclude xtask\"");
}

#[test]
fn what_the_package_names_above_itself_is_copied_along() {
    let library = "#![doc = include_str!(\"../../NOTES.md\")]\npub fn big(a: u8) -> bool { a >= helper::TEN }\n#[test]\nfn large() { assert!(big(50)); }\n";
    let mut project = Project::new(&[
        ("Cargo.toml", &manifest("a", "[dependencies]\nhelper = '0.1'")),
        ("src/lib.rs", library),
        (".cargo/config.toml", "[patch.crates-io]\nhelper = { path = '../helper' }\n[net]\noffline = true\n"),
        ("../NOTES.md", "Notes"),
        ("../helper/Cargo.toml", &manifest("helper", "")),
        ("../helper/src/lib.rs", "pub const TEN: u8 = 10;"),
    ]);
    // Without namespaces, the copy has another path, and so nothing above it.
    project.system = System { has_namespaces: false, ..System::default() };
    project.run(RULES).was_quick().judged(">=", ">", "survived").judged(">=", "<=", "killed");
}

#[test]
fn the_settings_of_cargo_mutants_are_carried_over() {
    let library = "pub struct P(u8);\n\
        impl std::fmt::Debug for P { fn fmt(&self, f: &mut Formatter) -> Result { out(f, self.0 > 1) } }\n\
        impl std::fmt::Display for P { fn fmt(&self, f: &mut Formatter) -> Result { out(f, self.0 > 2) } }\n\
        fn near(a: u8) -> bool { a < 3 || a > 4 && note(a > 5) }\n";
    let settings = "exclude_globs = ['gen.rs']\nexclude_re = ['impl Debug', 'replace < with .* in near']\nfeatures = ['extra']\n\
        additional_cargo_test_args = ['--lib', '--', '--skip', 'slow']\nminimum_test_timeout = 40\nerror_values = ['E']\ncap_lints = true\nskip_calls = ['note']";
    let project = Project::new(&[
        ("Cargo.toml", &manifest("a", "")),
        ("src/lib.rs", library),
        ("src/gen.rs", LIBRARY),
        (".cargo/mutants.toml", settings),
    ]);
    let guessed = project.list("--rule boundary");
    assert_eq!(guessed.values("status"), ["ignored", "null", "ignored", "null", "ignored"]);
    project.mutate("init").exits(0).says("Not carried over from .cargo/mutants.toml: error_values.");
    let written: toml::Table = project.read("mutate.toml").parse().unwrap();
    let expected =
        ["cargo test --features extra --lib --no-run", "cargo test --features extra --lib -- --skip slow", "40s"];
    assert_eq!(["build", "test", "min_timeout"].map(|key| written[key].as_str().unwrap()), expected);
    assert_eq!(project.list("--rule boundary").stdout, guessed.stdout);
}

//! The mutant must be what the tests load, and the user's files must stay as they are.

use crate::support::{PRICE, Project, WEAK_TEST};

const LIBRARY: &str = "[package]\nname = 'lib'\nversion = '0.1.0'\nedition = '2021'\n";
const BIG: &str = "pub fn big(a: u8) -> bool { a > 5 }\n#[test]\nfn works() { assert!(big(9) && !big(1)); }\n";

#[test]
fn a_configured_cmake_folder_is_built_in_the_copy() {
    needs!("cmake", "ninja", "g++");
    let project = Project::example("cpp-cmake");
    project.sh("cmake -S . -B build -G Ninja && ninja -C build");
    project.write(
        "mutate.toml",
        "sources = ['**/calendar.cpp']\nbuild = 'ninja -C build'\ntest = 'ctest --test-dir build'",
    );
    let before = project.state();
    project.run("--rule integer").judged("365", "364", "killed").judged("366", "367", "survived");
    assert!(project.state() == before);
}

#[test]
fn links_lead_to_the_copy() {
    needs!("php");
    let project = Project::price("php test.php");
    project.write(
        "../shared/vendor/autoload.php",
        "<?php require __DIR__ . '/shop/price.php'; file_put_contents(__DIR__ . '/litter', 'x');",
    );
    project.write("test.php", WEAK_TEST.replace("/price.php", "/vendor/autoload.php"));
    project.sh("ln -s $OUT/shared/vendor vendor && ln -s \"$PWD\" $OUT/shared/vendor/shop");
    project.run("").has_weak_verdicts();
    assert!(!project.outside("shared/vendor/litter").exists());
}

#[test]
fn tests_of_an_installed_r_package_give_no_verdict() {
    needs!("Rscript");
    let mut project = Project::example("r-outliers");
    project.sh("mkdir $OUT/library && R CMD INSTALL --no-test-load -l $OUT/library .");
    project.env.insert("R_LIBS".into(), project.outside("library").display().to_string());
    project.mutate("run --test 'cd tests && Rscript testthat.R'").exits(3).says("installed copy");
}

#[test]
fn a_file_that_nothing_loads_is_uncovered() {
    needs!("php");
    let project = Project::price("php test.php");
    project.write("unused.php", "<?php\nconst LIMIT = 1 > 2;\n");
    project.write("mutate.toml", project.read("mutate.toml").replace("'price.php'", "'price.php', 'unused.php'"));
    let ran = project.run("").judged(">", ">=", "uncovered").judged(">=", ">", "survived");
    assert!(ran.mutant(">", ">=")["reason"].as_str().unwrap().contains("never load"));
}

#[test]
fn each_worker_has_its_own_cargo_target() {
    let mut project = Project::new(&[("Cargo.toml", LIBRARY), ("src/lib.rs", BIG)]);
    project.env.insert("CARGO_TARGET_DIR".into(), project.outside("shared-target").display().to_string());
    project.run("--rule comparison").judged(">", ">=", "survived").judged(">", "<", "killed");
    assert!(!project.outside("shared-target").exists());
}

#[test]
fn a_workspace_member_brings_its_workspace_and_its_dependencies() {
    let member = "[package]\nname = 'app'\nversion = '0.1.0'\nedition.workspace = true\n[dependencies]\nlib = { path = '../../lib' }\n";
    let workspace = "[workspace]\nmembers = ['app']\nresolver = '2'\n[workspace.package]\nedition = '2021'\n";
    let app = "pub fn small(a: u8) -> bool { !lib::big(a) }\n#[test]\nfn works() { assert!(small(1)); }\n";
    let files = [
        ("Cargo.toml", member),
        ("src/lib.rs", app),
        ("../Cargo.toml", workspace),
        ("../../lib/Cargo.toml", LIBRARY),
        ("../../lib/src/lib.rs", BIG),
    ];
    Project::named("space/app", &files).run("").judged("!", "", "killed");
}

#[test]
fn make_sees_every_edit_even_of_a_header_that_it_does_not_track() {
    needs!("make", "g++");
    let project = Project::new(&[
        ("a.h", "inline bool big(int a) { return a > 5; }\n"),
        ("b.cpp", "bool small(int a) { return a < 3; }\n"),
        (
            "t.cpp",
            "#include \"a.h\"\nbool small(int);\nint main() { return !(big(9) && !big(1) && small(1) && !small(9)); }\n",
        ),
        ("Makefile", "t: t.o b.o\n\tg++ t.o b.o -o t\n"),
        ("mutate.toml", "sources = ['a.h', 'b.cpp']\nbuild = 'make'\ntest = './t'\nrules = ['comparison', 'integer']"),
    ]);
    project.sh("make");
    let ran = project.agreed("-j1");
    assert_eq!((ran.count("killed"), ran.count("survived")), (2, 6));
}

#[test]
fn odd_files_and_odd_names_are_no_obstacle() {
    needs!("php", "git");
    let test = WEAK_TEST
        .replace("/price.php", "/s [1]/prix é+'.php")
        .replace("'.php'", "\\'.php'")
        .replace("exit(", "exit(file_get_contents('.env') === 'x' && ");
    let config = "sources = ['s [1]/*.php']\ntest = 'git log -1 && php test.php'";
    let project = Project::named(
        "a b+(c)'é",
        &[
            ("s [1]/prix é+'.php", PRICE),
            ("s [1]/made.php", PRICE),
            ("test.php", &test),
            (".env", "x"),
            (".gitignore", ".env\nmade.php\n"),
            ("mutate.toml", config),
        ],
    );
    project.sh("ln -s nowhere dangling; ln -s . loop; mkfifo fifo; touch \"$(printf 'bad\\377')\"; git init -q; git commit -q --allow-empty -m first; chmod -R a-w 's [1]'");
    let before = project.state();
    project.run("").has_weak_verdicts();
    assert!(project.state() == before && !project.sh("chmod -R u+w 's [1]'; git status --short").contains(".mutate"));
}

#[test]
fn root_brings_files_from_above() {
    needs!("php");
    let config = "sources = ['price.php']\nroot = '..'\ntest = 'cat ../data && php test.php'";
    Project::named(
        "top/inner",
        &[("price.php", PRICE), ("test.php", WEAK_TEST), ("../data", ""), ("mutate.toml", config)],
    )
    .run("")
    .has_weak_verdicts();
}

#[test]
fn only_the_mutated_bytes_change() {
    needs!("php");
    let project = Project::price("cksum <price.php >>$OUT/sums; php test.php");
    let source =
        [b"\xEF\xBB\xBF", PRICE.replace('\n', "\r\n").replace("    ", "\t").as_bytes(), b"// caf\xE9\r\n"].concat();
    project.write("price.php", &source);
    for mutant in project.run("--plain").has_weak_verdicts().mutants() {
        let [start, end] = ["start_byte", "end_byte"].map(|key| mutant[key].as_u64().unwrap() as usize);
        project.write(
            "expected",
            [&source[..start], mutant["replacement"].as_str().unwrap().as_bytes(), &source[end..]].concat(),
        );
        project.sh("grep -qx \"$(cksum <expected)\" $OUT/sums");
    }
}

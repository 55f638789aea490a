//! No verdict comes from a copy that an earlier mutant, an earlier run or the machine has spoilt.

use crate::support::{Project, System};

const BIG: &str = "bool big(int a) { return a > 5; }\n";
const MAIN: &str = "bool big(int);\nint main() { return !(big(9) && !big(1)); }\n";

fn compiled(settings: &str) -> Project {
    let config = format!("sources = ['a.cpp']\nrules = ['comparison']\n{settings}");
    Project::new(&[("a.cpp", BIG), ("t.cpp", MAIN), ("mutate.toml", &config)])
}

#[test]
fn a_depfile_does_not_outlive_the_switch() {
    needs!("make", "g++");
    let project = compiled("build = 'make'\ntest = './t'");
    project.write("Makefile", "t: a.o t.o\n\tg++ a.o t.o -o t\n%.o: %.cpp\n\tg++ -MMD -c $<\n-include *.d\n");
    for _ in 0..2 {
        project.run("-j1").judged(">", ">=", "survived").judged(">", "<", "killed");
    }
}

#[test]
fn a_cmake_build_stays_incremental_and_takes_an_options_new_default() {
    needs!("cmake", "ninja", "g++");
    let project = compiled("setup = 'cmake -B b -G Ninja'\nbuild = 'ninja -C b >>$OUT/built'\ntest = 'b/t'").sharing();
    project.write("t.cpp", MAIN.replace("big(1)", "big(SMALL)"));
    let set_default = |small: u8| {
        let option = format!("set(SMALL {small} CACHE STRING \"\")\nadd_compile_definitions(SMALL=${{SMALL}})");
        project.write(
            "CMakeLists.txt",
            format!("cmake_minimum_required(VERSION 3.16)\nproject(p CXX)\n{option}\nadd_executable(t a.cpp t.cpp)\n"),
        );
    };
    set_default(1);
    for _ in 0..2 {
        project.run("-j1").judged(">", ">=", "survived").judged(">", "<", "killed");
    }
    assert_eq!(project.sh("grep -c t.cpp.o $OUT/built"), "1\n");
    set_default(5);
    project.run("-j1").judged(">", ">=", "killed");
}

#[test]
fn what_a_build_with_a_mutant_spoils_is_undone() {
    needs!("php");
    let project = Project::price("[ $(wc -l <rows) = 1 -a -e ../letter -a ! -e litter ] && php test.php");
    project.write("../letter", "");
    project.append(
        "mutate.toml",
        "setup = 'echo >rows'\nbuild = 'php test.php || { echo >>rows; touch litter; rm ../letter; }'\n",
    );
    project.agreed("").has_weak_verdicts();
}

#[test]
fn no_object_keeps_what_a_mutated_generator_wrote() {
    needs!("make", "g++");
    let generator = "#include <cstdio>\nint main() {\n  int spare = 4 * 5;\n  std::printf(\"%d\", 3 + 2);\n  spare = spare - 1;\n}\n";
    // The table is written only if it differs, so its time says nothing of the last build.
    let makefile = "t: t.o\n\tgcc t.o -o t\nt.o: table.inc\ntable.inc: a\n\t./a >new; cmp -s new $@ || cp new $@\n";
    for commands in ["build = 'make'\ntest = './t'", "test = 'make && ./t'"] {
        for is_checked_in in [false, true] {
            let project = Project::new(&[("a.cpp", generator), ("Makefile", makefile)]);
            project.write("t.cpp", "int main() { return 5 !=\n#include \"table.inc\"\n; }");
            project.write("mutate.toml", format!("sources = ['a.cpp']\nrules = ['arithmetic']\n{commands}"));
            if is_checked_in {
                project.write("table.inc", "5");
            }
            project.run("-j1 --plain").judged("+", "-", "killed").judged("-", "+", "survived");
        }
    }
}

#[test]
fn an_object_does_not_outlive_a_file_that_it_depends_on() {
    needs!("make", "g++");
    let project = compiled("build = 'make'\ntest = './t'");
    project.write("Makefile", "t: a.o t.o\n\tg++ a.o t.o -o t\n");
    project.write("t.cpp", format!("#include \"../small.h\"\n{}", MAIN.replace("big(1)", "big(SMALL)")));
    for (small, status) in [(1, "survived"), (5, "killed")] {
        project.write("../small.h", format!("#define SMALL {small}\n"));
        project.run("-j1").judged(">", ">=", status);
    }
}

#[test]
fn what_tests_do_to_the_files_of_setup_and_build_is_undone() {
    needs!("php");
    let project = Project::price(
        "[ $(wc -l <rows) = 1 -a $(wc -l <large) = 0 ] || exit 1; echo >>rows; echo >>large; php test.php || { rm rows; exit 1; }",
    );
    project.append("mutate.toml", "setup = 'echo >>rows'\nbuild = '[ -e large ] || head -c 3M /dev/zero >large'\n");
    for _ in 0..2 {
        project.agreed("").has_weak_verdicts();
    }
}

#[test]
fn a_test_command_that_builds_keeps_its_lock_file() {
    let project =
        crate::switch::rust("2021", "pub fn big(a: u8) -> bool { a > 5 }\n#[test] fn works() { assert!(big(9)); }\n");
    let test = "[ -e Cargo.lock ] || echo >>$OUT/resolved; cargo test --lib";
    project.write("mutate.toml", format!("sources = ['src']\nwritable = ['..']\ntest = '{test}'"));
    project.run("-j1 --plain --rule comparison").judged(">", "<", "killed");
    assert_eq!(project.count("resolved"), 1);
}

#[test]
fn setup_sees_each_runs_surroundings() {
    needs!("php");
    let project = Project::price("php made.php");
    project.append("mutate.toml", "setup = '[ -e made.php ] || cp $OUT/test.php made.php'\n");
    for (test, status) in [(crate::support::WEAK_TEST, "survived"), (crate::support::STRONG_TEST, "killed")] {
        project.write("../test.php", test);
        project.run("").judged(">=", ">", status);
    }
}

#[test]
fn a_build_that_the_machine_fails_is_tried_again_and_a_lasting_fault_ends_the_run() {
    needs!("g++");
    let killed = "echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 1";
    let full = "echo 'a.cpp:1:1: fatal error: error writing to a.s: No space left on device'; exit 1";
    for (fault, cause) in [(killed, "Killed signal"), (full, "No space left"), ("kill -9 $$", "killed")] {
        for settings in ["build = 'sh build'\ntest = './a.out'", "test = 'sh build && ./a.out'"] {
            if cause == "killed" && !settings.starts_with("build") {
                continue;
            }
            let project = compiled(settings).sharing();
            let build = |when: &str| format!("if grep -q '>=' a.cpp && {when}; then {fault}; fi; g++ a.cpp t.cpp");
            project.write("build", build("mkdir $OUT/once"));
            project.run("--plain").judged(">", ">=", "survived");
            project.write("build", build("true"));
            project.mutate("run --plain").exits(4).says(cause);
        }
    }
}

#[test]
fn a_script_that_builds_the_workers_number_in_is_run_by_each_worker() {
    needs!("g++");
    for (script, command) in [("build.sh", "sh build.sh"), ("../build.sh", "sh $OUT/build.sh")] {
        let project = compiled("writable = ['../seen']\n");
        project.sh("mkdir $OUT/seen");
        // The name is split, so that only the script mentions it.
        project.append(
            "mutate.toml",
            &format!("build = '{}'\ntest = ['sh', '-c', 'T=TEST_; ./a.out $(printenv ${{T}}TOKEN)']", command),
        );
        project.write(script, "g++ -DWORKER=$TEST_TOKEN a.cpp t.cpp");
        let main = "#include <cstdio>\n#include <cstdlib>\n#include <string>\nbool big(int);\nint main(int, char** words) {\n\
            if (atoi(words[1]) != WORKER) fopen((getenv(\"OUT\") + std::string(\"/seen/mixed\")).c_str(), \"w\");\n return !big(9); }";
        project.write("t.cpp", main);
        project.run("").judged(">", "<", "killed");
        assert!(!project.outside("seen/mixed").exists(), "{script}");
    }
}

#[test]
fn a_command_may_name_the_project_by_its_absolute_path() {
    needs!("php");
    for system in System::both() {
        let mut project = Project::price("true");
        project.system = system;
        for mode in ["", "--plain"] {
            let ran =
                project.mutate(&format!("run --format json {mode} --test 'php {}/test.php'", project.dir.display()));
            if system.has_namespaces {
                ran.exits(0).has_weak_verdicts();
            } else {
                ran.exits(3).says("use relative paths");
            }
        }
    }
}

#[test]
fn the_cache_drops_what_is_gone_old_or_over_its_limit() {
    needs!("php");
    let mut project = Project::price("php test.php");
    project.write("ballast", vec![1; 1 << 20]);
    project.sh("for name in gone old older kept; do cp -R . ../$name; done");
    let run_in =
        |project: &Project, name: &str| drop(project.run(&format!("--rule boundary --config ../{name}/mutate.toml")));
    let held = |project: &Project| {
        let listing = project.mutate("clean --dry-run").exits(0).stdout;
        listing.lines().map(|line| line.rsplit('/').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    ["older", "old", "gone", "kept"].iter().for_each(|name| run_in(&project, name));
    assert_eq!(held(&project), ["kept", "gone", "old", "older"]);
    project.sh("rm -r ../gone; touch -d '40 days ago' $(grep -l '/older$' $OUT/cache/mutate/*/project)");
    run_in(&project, "project");
    assert_eq!(held(&project), ["project", "kept", "old"]);
    project.env.insert("MUTATE_CACHE_LIMIT".into(), "5.5MiB".into());
    run_in(&project, "project");
    assert_eq!(held(&project), ["project", "kept"]);
    project.mutate("clean").exits(0).says("mutate clean --all");
    assert_eq!(held(&project), ["kept"]);
    project.mutate("clean --all").exits(0);
    assert_eq!(project.sh("ls $OUT/cache/mutate"), "");
}

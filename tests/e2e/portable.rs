//! The paths that macOS takes, on a Linux that is refused namespaces, inotify, pidfds and the subreaper.

use object::{Object, ObjectSymbol};

use crate::support::{PRICE, Project, REPOSITORY, System};

const LIKE_MACOS: System =
    System { has_namespaces: false, has_landlock: true, has_events: false, has_subreaper: true, drops_root: false };

fn like_macos(mut project: Project) -> Project {
    project.system = LIKE_MACOS;
    project
}

#[test]
fn access_times_show_what_is_compiled_and_what_is_read_as_text() {
    needs!("gcc");
    let project = like_macos(Project::new(&[
        (
            "big.c",
            "int big(int a) { return a > 5; }\nint idle(int a) { return a > 7; }\n#ifdef OTHER\nint other(int a) { return a > 6; }\n#endif\n",
        ),
        ("read.c", "int unused(int a) { return a < 9; }\n"),
        ("main.c", "int big(int);\nint main(void) { return big(5) || !big(6); }\n"),
        (
            "mutate.toml",
            "sources = ['big.c', 'read.c']\nbuild = 'gcc *.c -o t'\ntest = './t && grep -q \"a < 9\" read.c'",
        ),
    ]));
    let ran = project.run("--rule boundary");
    assert_eq!(ran.values("status"), ["killed", "uncovered", "ignored", "killed"]);
    assert_eq!(ran.values("judged_by"), ["switch", "coverage", "compiler", "plain"]);
}

#[test]
fn r_and_php_are_still_forked() {
    needs!("Rscript", "phpunit", "composer");
    let ran = like_macos(Project::example("r-outliers")).run("--rule body");
    assert_eq!((ran.distinct("status"), ran.distinct("judged_by")), (vec!["killed".into()], vec!["fork".into()]));
    like_macos(Project::example("php-discount")).run("--rule boundary").judged_by(">=", ">", "survived", "fork-server");
}

#[test]
fn orphans_are_ended_and_files_restored_without_a_subreaper() {
    needs!("php");
    // One orphan stays in the session. The other leaves it, and is seen only while its parent lives.
    let test = "test ! -e left && touch left && (sleep 60 &) && (setsid sleep 60 & sleep 0.1) && php test.php";
    let mut project = Project::price(test);
    project.system = System { has_subreaper: false, ..LIKE_MACOS };
    let ran = project.run("--rule boundary,body");
    assert_eq!((ran.count("survived"), ran.count("killed"), project.processes()), (1, 1, 0));
    assert_eq!(project.read("price.php"), PRICE);
}

/// Apple's linker refuses any symbol that no library defines, even a weak one.
#[test]
fn the_c_runtime_needs_only_what_macos_has() {
    needs!("clang");
    let mut runtime = std::fs::read_to_string(format!("{REPOSITORY}/grammars/cpp/runtime/switch.h")).unwrap();
    runtime =
        regex::Regex::new(r"@\{(switches|trace|limits|overruns)\}").unwrap().replace_all(&runtime, "\"$1\"").into();
    runtime = regex::Regex::new(r"@\{\w+\}").unwrap().replace_all(&runtime, "1").into();
    let code = "#include \"switch.h\"\nint f(void) { MUTATE_COUNT(0); return MUTATE_OFF(0); }\n";
    let project = Project::new(&[("switch.h", &runtime), ("a.c", code)]);
    project.sh("clang -x c++ -nostdinc++ -target arm64-apple-macos11 -Wall -Werror -fno-stack-protector -c a.c");
    let bytes = std::fs::read(project.dir.join("a.o")).unwrap();
    let object = object::File::parse(&*bytes).unwrap();
    let mut needed = Vec::from_iter(object.symbols().filter(|one| one.is_undefined()).map(|one| one.name().unwrap()));
    needed.sort();
    let of_libsystem =
        "__Unwind_Backtrace __Unwind_GetRegionStart _bzero _close _dlsym _open _pread _pthread_main_np _write";
    assert_eq!(needed.join(" "), of_libsystem);
}

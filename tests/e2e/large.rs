//! The user may edit during a run, and the large parts of a project are not copied.

use crate::support::{Project, Ran, STRONG_TEST, System, wait_until};

/// The fourth run of the tests waits for the file `go`.
const PAUSE: &str = "echo >>$OUT/runs; [ $(wc -l <$OUT/runs) != 4 ] || until [ -e $OUT/go ]; do sleep 0.02; done";

fn run_with_edit(project: &Project, edit: impl Fn()) -> Ran {
    let child = project.spawn("run --format json -j1 --timeout 1m");
    wait_until(|| project.count("runs") == 4);
    edit();
    project.write("../go", "");
    Ran::from(child.wait_with_output().unwrap()).exits(0)
}

fn with_data(test: &str) -> Project {
    let project = Project::price(test);
    project.sh("mkdir -p data/many; truncate -s 200M huge; cd data/many; seq 6000 | xargs touch; echo right >7");
    project
}

fn cached_kilobytes_and_files(project: &Project) -> (u64, u64) {
    let number = |script: &str| project.sh(script).trim().parse().unwrap();
    (number("du -sk --apparent-size $OUT/cache | cut -f1"), number("find $OUT/cache | wc -l"))
}

#[test]
fn verdicts_belong_to_the_files_as_they_were_at_the_start() {
    needs!("php");
    for system in System::both() {
        // Each kill removes the test, which must come back as it was and not as it is.
        let mut project =
            Project::price(&format!("{PAUSE}; [ ! -e new ] && php test.php || {{ rm test.php; exit 1; }}"));
        project.system = system;
        let edit = || {
            [("test.php", STRONG_TEST), ("price.php", "<?php half"), ("new", "")]
                .iter()
                .for_each(|(name, text)| project.write(name, text))
        };
        run_with_edit(&project, edit).has_weak_verdicts();
    }
}

#[test]
fn large_parts_are_read_in_place_and_still_protected() {
    needs!("php");
    for system in System::all().filter(|system| system.has_namespaces) {
        let checks = "grep -q right data/many/7 && [ -e data/many/8 -a -s huge -a ! -e data/many/new ] || exit 1";
        let mut project = with_data(&format!(
            "{checks}; php test.php || {{ cd data/many; echo wrong >7; rm 8; touch new; exit 1; }}"
        ));
        project.system = system;
        project.run("").has_weak_verdicts();
        assert_eq!(project.sh("cat data/many/7 data/many/8; ls data/many | wc -l"), "right\n6000\n");
        let (kilobytes, files) = cached_kilobytes_and_files(&project);
        assert!(kilobytes < 2000 && files < 100, "{kilobytes} kB in {files} files");
    }
}

#[test]
fn a_change_to_a_large_part_starts_the_run_again_with_whole_copies() {
    needs!("php");
    let project = with_data(&format!("{PAUSE}; grep -q right data/many/7 || exit 0; php test.php || exit 1"));
    project.write("mutate.toml", project.read("mutate.toml").replace("exit 0", "exec php data/many/7"));
    let strong = STRONG_TEST.replace("__DIR__ . '/", "'");
    let ran = run_with_edit(&project, || project.write("data/many/7", &strong)).says("starting again");
    assert_eq!(ran.count("survived"), 0);
}

#[test]
fn tests_that_rename_a_folder_in_a_large_part_get_whole_copies() {
    needs!("php");
    let project = with_data("php -r 'exit(rename(\"data/many\", \"data/moved\") ? 0 : 1);' && php test.php");
    project.run("--rule boundary").says("whole copies").judged(">=", ">", "survived");
}

#[test]
fn a_large_part_with_a_mount_below_it_is_copied() {
    needs!("php", "unshare");
    let mut project =
        with_data("grep -q mounted data/many/disk/file && php test.php || { rm data/many/disk/file; exit 1; }");
    project.sh("mkdir data/many/disk");
    let script = "mount -t tmpfs disk data/many/disk && echo mounted >data/many/disk/file && \"$@\" && [ -e data/many/disk/file ]";
    project.wrapper = ["unshare", "-Urm", "sh", "-c", script, "sh"].map(Into::into).into();
    project.run("").has_weak_verdicts();
    assert!(cached_kilobytes_and_files(&project).1 > 6000);
}

#[test]
fn a_stand_in_is_never_taken_for_a_copy() {
    needs!("php");
    let project = Project::price("[ -s huge ] && php test.php");
    project.sh("truncate -s 40M huge; truncate -s 100M other");
    project.run("--rule boundary").judged(">=", ">", "survived");
    project.sh("rm other");
    project.run("--rule boundary").judged(">=", ">", "survived");
}

#[test]
fn a_large_part_comes_back_after_a_mutant_has_moved_its_folder() {
    needs!("php");
    with_data("grep -q right data/many/7 && php test.php || { mv data moved; exit 1; }").run("").has_weak_verdicts();
}

#[test]
fn what_no_copy_names_can_be_read_and_is_not_held() {
    needs!("php");
    for system in System::both() {
        let mut project =
            with_data("grep -q right data/many/7 && php test.php || { echo wrong >data/many/7; exit 1; }");
        project.append("mutate.toml", "no_copy = ['data/**', 'hu*']\n");
        project.system = system;
        project.run("").has_weak_verdicts();
        assert_eq!(project.read("data/many/7"), "right\n");
        let (kilobytes, files) = cached_kilobytes_and_files(&project);
        assert!(kilobytes < 2000 && files < 100, "{kilobytes} kB in {files} files");
    }
}

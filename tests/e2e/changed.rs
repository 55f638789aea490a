//! `--changed`, in repositories as they really are.

use crate::support::{PRICE, Project, STRONG_TEST};

const LINES: &str = "a > 1\nb > 2\nc > 3\nd > 4\ne > 5\nf > 6\n";

fn repository(name: &str) -> Project {
    let project = Project::named(
        name,
        &[("a.R", LINES), ("mutate.toml", "sources = ['**/*.R']\ntest = 'true'\nrules = ['boundary']")],
    );
    project.sh("cd $OUT/top; git init -qb main; git add -A; git commit -qm first; git checkout -qb work");
    project
}

fn changed(project: &Project, arguments: &str) -> Vec<String> {
    let ran = project.list(&format!("--changed {arguments}"));
    ran.values("file").iter().zip(ran.values("line")).map(|(file, line)| format!("{file}:{line}")).collect()
}

#[test]
fn committed_staged_unstaged_and_untracked_lines_count() {
    needs!("git");
    let project = repository("top/sub");
    project.sh("git checkout -q main; sed -i s/6/60/ a.R; git commit -qam theirs; git checkout -q work");
    project.sh("sed -i s/1/10/ a.R; git commit -qam ours; sed -i s/3/30/ a.R; git add a.R; sed -i 's/5/50/; /^b/d' a.R; echo 'g > 7' >new.R");
    let before = project.sh("cksum ../.git/index");
    assert_eq!(changed(&project, ""), ["a.R:1", "a.R:2", "a.R:4", "new.R:1"]);
    assert_eq!(changed(&project, "--base HEAD a.R"), ["a.R:2", "a.R:4"]);
    assert_eq!(project.sh("cksum ../.git/index"), before);
}

#[test]
fn odd_entries_and_settings_mislead_nothing() {
    needs!("git");
    let project = repository("top");
    project.write("gone.R", "z > 9\n");
    project.write("data.bin", [0, 1, 2]);
    project.sh("git add -A; git commit -qm more; git branch -f main; git rm -q gone.R; git mv a.R 'é \"b\".R'; printf '\\0\\3' >data.bin");
    project.write(
        "é \"b\".R",
        LINES.replace("b > 2\n", "b > 2\nx <- '\n++ b/other.R\n@@ -1 +1,9 @@\n'\n").replace('5', "50"),
    );
    for setting in [
        "diff.noprefix true",
        "diff.mnemonicPrefix true",
        "diff.renames false",
        "diff.interHunkContext 9",
        "color.ui always",
        "diff.external false",
    ] {
        project.sh(&format!("git config {setting}"));
        assert_eq!(changed(&project, ""), ["é \"b\".R:9"], "{setting}");
    }
}

#[test]
fn with_no_commit_every_line_is_new() {
    needs!("git");
    let project = Project::new(&[
        ("a.R", "a > 1\n"),
        ("b.R", "b > 1\n"),
        ("mutate.toml", "sources = ['*.R']\nrules = ['boundary']"),
    ]);
    project.mutate("list --changed").exits(2).says("git");
    project.sh("git init -q; git add a.R");
    assert_eq!(changed(&project, ""), ["a.R:1", "b.R:1"]);
}

#[test]
fn a_shallow_clone_is_told_what_to_fetch() {
    needs!("git");
    let mut project = repository("top");
    project.sh("sed -i s/2/20/ a.R; git commit -qam ours; git clone -q --depth 1 --branch work file://$PWD ../clone");
    project.dir = project.outside("clone");
    project.mutate("run --changed").exits(2).says("git fetch");
    let told = project.mutate("run --changed --base origin/main").exits(2).stderr;
    project.sh(told.split('`').find(|part| part.starts_with("git fetch")).unwrap());
    assert_eq!(changed(&project, ""), ["a.R:2"]);
}

#[test]
fn the_loop_of_an_agent_or_an_infection_user() {
    needs!("git", "php");
    let project = Project::price("php test.php");
    project.write("price.php", PRICE.replace(">= 100", "> 120"));
    project.sh("git init -qb main; git add -A; git commit -qm first; git update-ref refs/remotes/origin/main HEAD");
    project.mutate("run --changed --min-score 100").exits(0).says("no source line has changed");
    project.write("price.php", PRICE);
    let infection =
        "run --git-diff-lines --git-diff-base=origin/main --threads=max --show-mutations --filter=price.php";
    project
        .mutate(&format!("{infection} --min-msi=90"))
        .exits(1)
        .says("price.php:3  price   3 mutants")
        .never_says("price.php:4");
    project.mutate(&format!("{infection} --min-covered-msi=40")).exits(0);
    project.sh("git commit -qam second; git update-ref refs/remotes/origin/main HEAD");
    project.write("test.php", STRONG_TEST);
    project.mutate("run --changed").exits(0).says("only tests have changed").says("--survivors");
    assert_eq!(project.run("--survivors").values("status"), ["killed"; 3]);
}

//! Settings, usage, and what a person sees.

use crate::support::{PRICE, Project, REPOSITORY, WEAK_TEST};

#[test]
fn mistakes_show_their_place_and_their_mend() {
    let project = Project::price("true");
    for (text, place, mend) in [
        ("sources = ['price.php']\ntets = 'true'", "mutate.toml:2:1", "did you mean `test`?"),
        ("sources = 'price.php'", "mutate.toml:1:11", "square brackets"),
        ("sources = ['price.php', 'scr/*.php']\ntest = 'true'", "mutate.toml:1:25", "matches no source file"),
        ("sources = ['[.php']\ntest = 'true'", "mutate.toml:1:12", "not a valid glob"),
        ("sources = ['price.php']\ntest = 'no-such-program'", "mutate.toml:2:8", "install it"),
        ("sources = ['price.php']\ntest = 'true'\nbuild = ['no-such-program']", "mutate.toml:3:9", "install it"),
        ("sources = ['price.php']\nrunner = 'phpunti'", "mutate.toml:2:10", "`phpunit`"),
        ("sources = ['price.php']\ntest = 'true'\nrules = ['boundry']", "mutate.toml:3:10", "`boundary`"),
        ("sources = ['price.php']\ntest = 'true'\n[reports]\nhtlm = 'a'", "mutate.toml:4:1", "`html`"),
        ("sources = ['price.php']\n[[ignore]]\nreason = 'why'", "mutate.toml:2:1", "add `file`"),
        ("sources = ['price.php']\ntest = 'true'\n[[ignore]]\ncode = 'f('", "mutate.toml:4:8", "not a valid regex"),
        ("sources = ['price.php']\ntest = 'true'\n[[ignore]]\nfile = '[a'", "mutate.toml:4:9", "not a valid glob"),
        (
            "sources = ['price.php']\ntest = 'true'\n[[ignore]]\nfunction = ['{a']",
            "mutate.toml:4:14",
            "not a valid glob",
        ),
        ("sources = ['price.php']\ntest = 'true'\n[[ignore]]\nrules = ['boundry']", "mutate.toml:4:11", "`boundary`"),
        ("timeout = 30", "mutate.toml:1:11", "\"30s\""),
        ("jobs = 0", "mutate.toml:1:8", "\"max\""),
        ("min_score = 101", "mutate.toml:1:13", "0 to 100"),
        ("test = 3", "mutate.toml:1:8", "a command is a string"),
        ("sources = ['price.php']", "mutate.toml", "missing key `test`"),
        ("[[suite]]\ntest = 'true'", "mutate.toml:1:1", "no `name`"),
        ("root = 'nowhere'", "mutate.toml:1:8", "cannot open"),
    ] {
        project.write("mutate.toml", text);
        project.mutate("run").exits(2).says(place).says(mend);
    }
}

#[test]
fn the_example_config_loads_with_every_key_switched_on() {
    let example = std::fs::read_to_string(format!("{REPOSITORY}/mutate.toml.example")).unwrap();
    let project = Project::new(&[
        ("src/a.cpp", "bool f(int a) { return a > 1; }"),
        ("include/a.h", ""),
        ("mutate.toml", &example),
    ]);
    assert!(!project.list("").mutants().is_empty());
    let all: String = example
        .lines()
        .map(|line| format!("{}\n", line.strip_prefix("#").filter(|rest| !rest.starts_with(' ')).unwrap_or(line)))
        .collect();
    let keys: toml::Table = all.parse().unwrap();
    let schema = project.mutate("init --schema").json();
    for key in schema["properties"].as_object().unwrap().keys().filter(|key| *key != "name") {
        assert!(keys.contains_key(key), "the example lacks {key}");
    }
}

#[test]
fn a_config_as_windows_saves_it_is_the_same() {
    let project = Project::price("true");
    let clean = project.list("").stdout;
    project.write("mutate.toml", format!("\u{feff}{}", project.read("mutate.toml").replace('\n', "\r\n")));
    assert_eq!(project.list("").stdout, clean);
}

#[test]
fn suites_share_defaults_and_keep_their_own_gates() {
    needs!("php", "Rscript");
    let config = "rules = ['boundary']\nenv = { LIMIT = '100' }\n\
        [[suite]]\nname = 'php'\nsources = ['price.php']\ntest = ['php', 'test.php']\n\
        [[suite]]\nname = 'r'\nsources = ['r']\ndir = 'r'\nmin_score = 100\n\
        test = '''Rscript -e 'source(\"a.R\"); stopifnot(!big(as.numeric(Sys.getenv(\"LIMIT\"))))' '''";
    let project = Project::new(&[
        ("price.php", PRICE),
        ("test.php", WEAK_TEST),
        ("r/a.R", "big <- function(x) x > 100\n"),
        ("mutate.toml", config),
    ]);
    let ran = project.run("");
    assert_eq!(
        (ran.values("suite"), ran.values("status")),
        (vec!["php".into(), "r".into()], vec!["survived".into(), "killed".into()])
    );
    assert_eq!(project.run("--suite r").values("file"), ["r/a.R"]);
    project.mutate("run --min-score 100").exits(1).says("50.0%");
}

#[test]
fn flags_stand_in_for_the_file() {
    needs!("php");
    let project = Project::new(&[("price.php", PRICE), ("test.php", WEAK_TEST)]);
    project.mutate("run").exits(2).says("mutate init");
    project.run("price.php --test 'php test.php'").has_weak_verdicts();
    project.mutate("run price.php --test 'php typo.php'").exits(3);
    project.write("test.php", crate::support::STRONG_TEST);
    assert_eq!(project.run("--survivors").values("status"), ["killed"; 3]);
    assert_eq!(project.list("price.php:4-5").distinct("line"), ["4"]);
    project.mutate("list prize.php").exits(2).says("price.php");
    project.mutate("init").exits(0).says("test = \"php test.php\"");
}

#[test]
fn commands_see_their_worker_and_a_private_temp_folder() {
    needs!("php");
    let project = Project::price(
        r#"echo "$MUTATE_WORKER $TEST_TOKEN $TMPDIR $(ls -A "$TMPDIR")" >>$OUT/seen; touch "$TMPDIR/litter"; php test.php"#,
    );
    project.append("mutate.toml", "setup = 'echo >>$OUT/setups'\n");
    project.run("").has_weak_verdicts();
    project.run("--no-cache");
    let seen = project.sh("sort -u $OUT/seen");
    assert!(
        seen.lines().all(|line| (line.starts_with("1 1 /") || line.starts_with("2 2 /")) && !line.contains("litter")),
        "{seen}"
    );
    assert_eq!((seen.lines().count(), project.count("setups")), (4, 4));
}

#[test]
fn text_output_leads_to_the_next_test() {
    needs!("php");
    let project = Project::price("php test.php || { echo wrong price; exit 1; }");
    let id = project.list("").mutant(">=", ">")["id"].as_str().unwrap().to_owned();
    let block = format!(
        "price.php:3:16 survived in price [boundary {id}]\n  - if ($total >= 100) {{\n  + if ($total > 100) {{\n  Tests pass $total = 50 and 150. Add one where $total is 100.\n"
    );
    project.mutate("run --all").exits(0).says(&block).says("Score ").never_says("\x1b");
    project.mutate(&format!("show {}", &id[..6])).exits(0).says(&block);
    let killed = project.list("").mutant("-", "+")["id"].as_str().unwrap().to_owned();
    project.mutate(&format!("show {killed}")).says("killed").says("wrong price");
    project.mutate("show ffffffffffff").exits(2);
    project.mutate("completions bash").exits(0).says("--changed");
    project.mutate("clean").exits(0);
    assert_eq!(project.sh("ls -A . $OUT/cache/mutate | grep -c -e '^.mutate$' -e '^[0-9a-f]*$'").trim(), "1");
}

#[test]
fn a_terminal_gets_a_bar_and_colours_unless_they_are_refused() {
    needs!("php", "script");
    let project = Project::price("sleep 0.05; php test.php");
    let in_terminal = |env: &str| {
        project.sh(&format!(
            "env -u NO_COLOR TERM=xterm {env} script -qec '{} run --no-cache' /dev/null",
            env!("CARGO_BIN_EXE_mutate")
        ))
    };
    let coloured = in_terminal("");
    assert!(
        coloured.contains("\x1b[31m") && coloured.contains(" left ") && coloured.contains("killed, "),
        "{coloured}"
    );
    assert!(!in_terminal("NO_COLOR=1").contains("\x1b[3"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let project = Project::new(&[]);
    project.write("huge.R", vec![b' '; 17 << 20]);
    project.mutate("list huge.R").exits(2).says("16 MiB");
    project.write("wide.R", b"\xFF\xFEx\0");
    project.mutate("list wide.R").exits(2).says("UTF-16");
    project.write("dense.R", "x[2]>2\n".repeat(40_000));
    project.mutate("list dense.R").exits(2).says("250000 mutants");
}

#[test]
fn init_takes_what_infection_was_told() {
    let infection = "{ // ours\n source: { directories: ['app'], excludes: ['Legacy', '/Kernel\\\\.php$/'], },\n minMsi: 70, minCoveredMsi: 85.5 }";
    let files = [
        ("composer.json", "{}"),
        ("infection.json5", infection),
        ("app/A.php", PRICE),
        ("app/Kernel.php", PRICE),
        ("app/Legacy/B.php", PRICE),
        ("src/C.php", PRICE),
    ];
    let project = Project::new(&files);
    project.mutate("init").exits(0).says("min_score = 70").says("min_covered_score = 85.5");
    assert_eq!(project.list("").distinct("file"), ["app/A.php"]);
    project.mutate("init --agents").exits(0).says("mutate run --changed").says("equivalent");
}

#[test]
fn ignore_tables_match_by_all_their_keys() {
    let config = "rules = ['boundary', 'equality']\n\
        [[ignore]]\nfunction = 'debug*'\nrules = ['comparison']\nreason = 'by name'\n\
        [[ignore]]\nfile = 'old'\ncode = '\\$size'\nrules = 'boundary'\nreason = 'by line'\n\
        [[ignore]]\nfunction = 'nowhere'\nreason = 'idle'\n\
        [[suite]]\nname = 'new'\nsources = ['a.php']\n\
        [[suite.ignore]]\nfunction = 'A::f'\nreason = 'in the suite'\n\
        [[suite]]\nname = 'old'\nsources = ['old']";
    let code = "<?php class A {\nfunction debugInfo() { g($a > 1); }\nfunction f() { g($size > 1, $size == 2);\ng($a > 1); } }";
    let project = Project::new(&[("mutate.toml", config), ("a.php", code), ("old/b.php", code)]);
    let listed = project.list("").says("mutate.toml:11: this [[ignore]] matches no mutant");
    let expected = ["by name", "in the suite", "in the suite", "in the suite", "by name", "by line", "null", "null"];
    assert_eq!(listed.values("reason"), expected);
    assert_eq!((listed.count("ignored"), listed.stderr.matches("matches no mutant").count()), (6, 1));
    project.list("a.php").never_says("matches no mutant");
    project.list("--suite new").never_says("matches no mutant");
}

#[test]
fn functions_globs_and_diffs_narrow_a_run() {
    let code = "<?php class A {\nfunction f($a) { g($a > 1); }\nfunction h($a) { g($a > 2); } }\n";
    let config = "sources = ['src']\nrules = ['boundary']";
    let project = Project::new(&[("mutate.toml", config), ("src/a.php", code), ("src/old/b c.php", code)]);
    let places = |arguments: &str| {
        let listed = project.list(arguments);
        Vec::from_iter(
            listed.values("file").iter().zip(listed.values("line")).map(|(file, line)| format!("{file}:{line}")),
        )
    };
    assert_eq!(places("--function 'A::h' --exclude old"), ["src/a.php:3"]);
    assert_eq!(places("--function 'f*' -f 'src/old/*'"), ["src/old/b c.php:2"]);
    project.mutate("list --function hh").exits(2).says("did you mean `A::h`");
    project.mutate("list --exclude '*.php'").exits(2).says("leave no source");

    project.sh("git init -q && git add . && git commit -qm a && cp -r src ../old && sed -i 's/> 2/> 3/' src/old/*");
    project
        .sh("git diff >../git.diff; git diff --no-prefix -U0 >../bare.diff; diff -ru ../old src >../plain.diff || :");
    project.sh("sed 's/$/\r/' ../git.diff >../windows.diff; : >../empty.diff");
    for diff in ["git", "bare", "plain", "windows"] {
        assert_eq!(places(&format!("--in-diff ../{diff}.diff")), ["src/old/b c.php:3"], "{diff}");
    }
    assert_eq!(places("--in-diff ../empty.diff"), [] as [&str; 0]);
    project.mutate("list --in-diff mutate.toml").exits(2).says("git diff");
    project.sh("git checkout -q .");
    project.mutate("list --in-diff ../git.diff").exits(2).says("make the diff again");
}

#[test]
fn each_project_of_a_repository_gets_a_suite() {
    needs!("phpunit", "make", "gcc");
    let test = "<?php require __DIR__ . '/../src/price.php';\n\
        class PriceTest extends PHPUnit\\Framework\\TestCase { function testA() { $this->assertSame(140, price(150)); } }";
    let project = Project::new(&[
        (
            "web/phpunit.xml",
            "<phpunit><testsuites><testsuite name='a'><directory>tests</directory></testsuite></testsuites></phpunit>",
        ),
        ("web/src/price.php", PRICE),
        ("web/tests/PriceTest.php", test),
        ("core/Makefile", "check: t\n\t./t\nt: a.c test.c\n\tcc a.c test.c -o t\n"),
        ("core/a.c", "int big(int a) { return a > 9; }\n"),
        ("core/test.c", "int big(int);\nint main(void) { return !big(50); }\n"),
        ("examples/shop/phpunit.xml", "<phpunit/>"),
        ("examples/shop/src/price.php", PRICE),
    ]);
    assert_eq!(project.run("core --rule direction").distinct("file"), ["core/a.c"]);
    let ran = project.run("--rule direction").was_quick();
    assert_eq!([ran.values("suite"), ran.values("status")], [["core", "web"], ["killed", "killed"]]);
    project.mutate("init").exits(0);
    assert_eq!(project.list("--rule direction").values("id"), ran.values("id"));
}

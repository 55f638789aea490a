//! What `mutate` itself costs, as ratios within one run: `cargo bench --bench cost`.

mod common;

use std::fs;
use std::path::Path;
use std::time::Instant;

use common::{MUTATE, mutate, sh, shell_loop};
use mutate::language::Languages;
use tempfile::TempDir;

const SMALL_FUNCTION: &str = "f§ <- function(a, b) if (a > b) a + 2 else b\n";

fn report(what: &str, measured: f64, target: &str) {
    println!("{what:<68} {measured:>7.2}   target {target}");
}

/// A project that is removed with its copies.
struct Project(TempDir);

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().expect("a temporary folder"));
        files.iter().for_each(|(name, text)| fs::write(project.dir().join(name), text).expect("a file"));
        project
    }

    fn dir(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        sh(self.dir(), &format!("'{MUTATE}' clean"));
    }
}

fn functions(count: usize, form: &str) -> String {
    (0..count).map(|number| form.replace('§', &number.to_string())).collect()
}

/// Tests that take 100 ms, and notice about half of the mutants.
fn scheduling() {
    const TEST: &str = "sleep 0.1; ! grep -q -e TRUE -e FALSE -e NULL -e '>=' -e quit a.R";
    let config = format!("sources = ['a.R']\ntest = \"{TEST}\"\n");
    let project = Project::new(&[("a.R", &functions(15, SMALL_FUNCTION)), ("mutate.toml", &config)]);
    let dir = project.dir();
    let (one, mutants) = mutate(dir, "run --plain -j1");
    let (bare, _) = shell_loop(dir, &mutants, "true", TEST);
    report("one worker / a bare shell loop", one / bare, "at most 1.1");
    let (two, _) = mutate(dir, "run --plain -j2");
    report("one worker / two workers", one / two, "at least 1.8");

    let each = || {
        let (few, some) = mutate(dir, "run --plain -j2 a.R:1");
        (mutate(dir, "run --plain -j2").0 - few) / (mutants.len() - some.len()) as f64
    };
    let without = each();
    sh(dir, "mkdir vendor; cd vendor; for d in $(seq 2000); do mkdir $d; for f in $(seq 25); do : >$d/$f; done; done");
    mutate(dir, "run --plain -j2 a.R:1");
    report("time for each mutant with 50,000 other files / without", each() / without, "about 1");
}

fn listing() {
    let languages = Languages::built_in();
    let forms = [
        (
            "a.cpp",
            "",
            "// Adds up what is over the limit.\nint sum§(const std::vector<int>& items, const Options& options) {\n  Total total = start(options);\n  for (const auto& item : items) {\n    if (item > options.limit) total.add(convert(item, options.unit));\n  }\n  return total.value();\n}\n",
        ),
        (
            "a.R",
            "",
            "# Adds up what is over the limit.\nsum§ <- function(items, options) {\n  total <- start(options)\n  for (item in items) {\n    if (item > options$limit) total <- add(total, convert(item, options$unit))\n  }\n  value(total)\n}\n",
        ),
        (
            "a.php",
            "<?php\n",
            "// Adds up what is over the limit.\nfunction sum§(array $items, Options $options): int {\n  $total = start($options);\n  foreach ($items as $item) {\n    if ($item > $options->limit) $total->add(convert($item, $options->unit));\n  }\n  return $total->value();\n}\n",
        ),
        (
            "a.rs",
            "",
            "/// Adds up what is over the limit.\npub fn sum§(items: &[u32], options: &Options) -> u32 {\n  let mut total = start(options);\n  for item in items {\n    if *item > options.limit { total.add(convert(item, options.unit)); }\n  }\n  total.value()\n}\n",
        ),
    ];
    for (name, start, form) in forms {
        let list = |count: usize| {
            let text = format!("{start}{}", functions(count, form));
            let project = Project::new(&[(name, &text)]);
            let times =
                (0..3).map(|_| sh(project.dir(), &format!("'{MUTATE}' list {name} --format json >/dev/null")).0);
            (times.fold(f64::MAX, f64::min), text)
        };
        let ((small, _), (large, text)) = (list(1_200), list(12_000));
        let started = Instant::now();
        let mut parser = tree_sitter::Parser::new();
        parser.set_language(&languages.of(Path::new(name)).expect("a language").grammar).expect("a grammar");
        drop(parser.parse(&text, None));
        let parse = started.elapsed().as_secs_f64();
        report(&format!("{name}: listing ten times the source / once"), large / small, "at most 12");
        report(&format!("{name}: listing / a bare parse"), large / parse, "at most 4");
    }
}

fn memory() {
    let project = Project::new(&[("a.R", &functions(11_112, SMALL_FUNCTION))]);
    let peak = |arguments: &str| {
        let script =
            format!("/usr/bin/time -f %M -o .peak '{MUTATE}' {arguments} --format json >/dev/null && cat .peak");
        sh(project.dir(), &script).1.trim().parse::<f64>().expect("kilobytes") / 1024.0
    };
    let count = mutate(project.dir(), "list a.R").1.len();
    report(&format!("MB to list {count} mutants"), peak("list a.R"), "under 300");
    report(
        &format!("MB to run {count} mutants that no test reaches"),
        peak("run a.R --test 'Rscript a.R'"),
        "under 300",
    );
}

fn changed_lines() {
    let source = functions(20, "int f§(int a) { return a > § ? a + 2 : a; }\n");
    let test =
        format!("{}int main() {{ return 0{}; }}", functions(20, "int f§(int);\n"), functions(20, " || f§(99) != 101"));
    let (build, run) = ("g++ -include string a.cpp t.cpp -o t", "sleep 0.1; ./t");
    let config = format!("sources = ['a.cpp']\nbuild = '{build}'\ntest = '{run}'\n");
    let project = Project::new(&[("a.cpp", &source), ("t.cpp", &test), ("mutate.toml", &config)]);
    let dir = project.dir();
    sh(dir, "git init -qb main; git add -A; git -c user.name=a -c user.email=a commit -qm first");
    mutate(dir, "run -j2");
    sh(dir, "sed -i 's/a > 7 ?/a >= 8 ?/' a.cpp");
    let (changed, mutants) = mutate(dir, "run -j2 --changed");
    let (own, _) = shell_loop(dir, &mutants, build, run);
    let cycle = own / mutants.len() as f64;
    report(
        "a one-function change: cycles beyond its mutants' on two workers",
        (changed - own / 2.0) / cycle,
        "at most 2",
    );
}

/// A run of one mutant, in projects with much beside their code.
fn large_projects() {
    for (what, script) in [
        ("nothing else", "true"),
        ("5 GB of data", "for f in 1 2 3 4 5; do fallocate -l 1G data/$f; done"),
        ("200,000 files", "for d in $(seq 400); do mkdir data/$d; (cd data/$d; seq 500 | xargs touch); done"),
    ] {
        let config = "sources = ['a.R']\ntest = 'Rscript a.R'";
        let project = Project::new(&[("a.R", "x <- 2 > 1\nstopifnot(x)\n"), ("mutate.toml", config)]);
        sh(project.dir(), &format!("mkdir data; {script}"));
        let (seconds, mutants) = mutate(project.dir(), "run --plain --rule direction");
        assert!(mutants.len() == 1 && mutants[0]["status"] == "killed");
        report(&format!("seconds for one mutant beside {what}"), seconds, "no copying");
        let listing = sh(project.dir(), &format!("'{MUTATE}' clean --dry-run")).1;
        println!(
            "  its copies: {}",
            listing.lines().next().unwrap_or_default().split("kept").next().unwrap_or_default().trim()
        );
    }
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(&str, fn()); 5] = [
        ("scheduling", scheduling),
        ("listing", listing),
        ("memory", memory),
        ("changed", changed_lines),
        ("large", large_projects),
    ];
    parts
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
        .for_each(|(_, part)| part());
}

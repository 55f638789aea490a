//! Projects in C or C++ whose Makefile has a `check` or a `test` target.
//!
//! Such a target both builds and tests. A dry run shows how to do the two apart, so that one build serves many runs.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use path_clean::PathClean;
use regex::Regex;

use super::native::{Build, Target, is_translation_unit};
use super::{Probe, text_of};
use crate::framework::regex;
use crate::process::CommandLine;

static COMPILER: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:ccache +)?(?:\S*[/-])?(?:g?cc|[cg]\+\+|clang(?:\+\+)?|c[89]9|ar|ranlib)(?:-[\d.]+)? ")
});

static ARCHIVER: LazyLock<Regex> = LazyLock::new(|| regex(r"^\S*\bar "));

fn makefiles(dir: &Path) -> String {
    ["GNUmakefile", "makefile", "Makefile", "Makefile.in"].map(|name| text_of(&dir.join(name))).join("\n")
}

fn test_target(dir: &Path) -> Option<&'static str> {
    let text = makefiles(dir);
    let has_rule =
        |name: &&str| regex(&format!(r"(?m)^(?:[\w./-]+ +)*{name}(?: +[\w./-]+)* *:(?:[^=]|$)")).is_match(&text);
    // Where there are both, `check` is often a linter.
    let usual = ["test", "check", "tests"].into_iter().find(has_rule);
    usual.or(dir.join("Makefile.am").exists().then_some("check"))
}

pub fn is_in(dir: &Path) -> bool {
    // Projects in the other languages have such a Makefile only to call their own tools.
    let is_other = ["Cargo.toml", "DESCRIPTION", "composer.json"].iter().any(|name| dir.join(name).exists());
    let is_part =
        dir.parent().is_some_and(|above| dir.join("Makefile.am").exists() && above.join("Makefile.am").exists());
    let is_tests = super::sources::is_auxiliary_folder(&dir.file_name().unwrap_or_default().to_string_lossy());
    let is_below_project = is_tests && dir.parent().is_some_and(|above| test_target(above).is_some());
    !is_other && !is_part && !is_below_project && test_target(dir).is_some()
}

pub fn describe(dir: &Path, probe: &mut dyn Probe) -> Build {
    let target = test_target(dir).unwrap_or("check");
    let test = Some(CommandLine::of(["make", target]));
    let mut build = Build { system: "Make".into(), test, has_tests: true, ..Build::default() };
    if !["GNUmakefile", "makefile", "Makefile"].iter().any(|name| dir.join(name).exists()) {
        let has_script = dir.join("configure").exists();
        build.setup = Some(if has_script { "./configure" } else { "autoreconf -i && ./configure" }.into());
    }
    if dir.join("Makefile.am").exists() {
        build.build = Some("make check TESTS=".into());
        return build;
    }
    if let Some(setup) = &build.setup {
        probe.run(dir, setup);
    }
    let mut dry_run = |arguments: &[&str]| {
        let command = CommandLine::of(["make", "-n", "--no-print-directory"].iter().chain(arguments).copied());
        probe.run(dir, &command).map(|output| steps(&output))
    };
    let all = dry_run(&["-B", target]).unwrap_or_default();
    let by_default = dry_run(&["-B"]).unwrap_or_default();
    let (for_tests, for_default) = (targets(dir, &all), targets(dir, &by_default));
    let sources = |targets: &[Target]| BTreeSet::from_iter(targets.iter().flat_map(|target| target.sources.clone()));
    // Some test targets take it for granted that `make` has been run. Where they do not, it does no harm.
    let needs_default = by_default.iter().any(|step| is_compiling(step))
        && by_default != all
        && (!is_flat(&all) || sources(&for_tests).is_disjoint(&sources(&for_default)));
    if is_flat(&all) && (is_flat(&by_default) || !needs_default) {
        build.targets = for_tests.into_iter().chain(for_default.into_iter().filter(|_| needs_default)).collect();
    }
    let split = is_flat(&all).then(|| split_build_from_test(dir, target, &all, &mut dry_run)).flatten();
    let (own, test) = split.unzip();
    let commands = Vec::from_iter(needs_default.then(|| "make".to_owned()).into_iter().chain(own));
    build.build = (!commands.is_empty()).then(|| CommandLine::Shell(commands.join(" && ")));
    Build { test: test.or(build.test), ..build }
}

/// A command that does all the compiling among the steps of `target`, and one that does the rest.
fn split_build_from_test(
    dir: &Path,
    target: &str,
    all: &[String],
    dry_run: &mut dyn FnMut(&[&str]) -> Option<Vec<String>>,
) -> Option<(String, CommandLine)> {
    let (compiling, others): (Vec<&String>, Vec<&String>) = all.iter().partition(|step| is_compiling(step));
    let programs = Vec::from_iter(compiling.iter().filter_map(|step| linked_program(step)));
    let names = Vec::from_iter(programs.iter().map(String::as_str));
    if names.is_empty() || BTreeSet::from_iter(&names).len() < names.len() {
        return None;
    }
    let compiles_nothing = |steps: Vec<String>| !steps.iter().any(|step| is_compiling(step));
    let makes_all = |steps: Vec<String>| {
        compiling.iter().all(|step| steps.contains(step)) && !steps.iter().any(|step| runs_any(step, &names))
    };
    let taken_as_built = Vec::from_iter(names.iter().flat_map(|name| ["-o", name]).chain([target]));
    // A step that removes or makes files may have to come between the compiling steps.
    let is_safe = |step: &String| is_compiling(step) || runs_any(step, &names) || step.starts_with("echo ");
    let removes = |step: &String| step.starts_with("rm ");
    let last_run = all.iter().rposition(|step| !removes(step))?;
    if !all[..last_run].iter().any(removes)
        && dry_run(&taken_as_built).is_some_and(compiles_nothing)
        && dry_run(&[&["-B"], &names[..]].concat()).is_some_and(makes_all)
    {
        return Some((
            CommandLine::of([&["make"], &names[..]].concat()).to_string(),
            CommandLine::of(["make", target]),
        ));
    }

    // The recipe itself compiles and runs. The compiling steps are taken out of it, and `true` stands in for them.
    let joined = |steps: Vec<&String>| Vec::from_iter(steps.into_iter().map(String::as_str)).join(" && ");
    let is_whole = |step: &&String| !step.contains(['#', ';', '|']);
    if !all[..=last_run].iter().all(is_safe) || !compiling.iter().all(is_whole) {
        return None;
    }
    let skipping = [target, "CC=true", "CXX=true"];
    if dry_run(&[&["-B"], &skipping[..]].concat()).is_some_and(compiles_nothing) {
        return Some((joined(compiling), CommandLine::Shell(format!("make {}", skipping.join(" ")))));
    }
    // Make would give the programs its exported variables, and may be told to ignore a failure.
    let runs = Vec::from_iter(others.into_iter().filter(|step| runs_any(step, &names)));
    let is_plain = !regex(r"(?m)\bexport\b|\.EXPORT_ALL|\.IGNORE|^\t@?-|^\s*-?include\b").is_match(&makefiles(dir));
    (is_plain && !runs.is_empty() && runs.iter().all(is_whole))
        .then(|| (joined(compiling), CommandLine::Shell(joined(runs))))
}

fn is_compiling(step: &str) -> bool {
    COMPILER.is_match(step)
}

/// Whether all steps are taken in the top folder. Those of a sub-folder's Makefile name files from there.
fn is_flat(steps: &[String]) -> bool {
    static DESCENDS: LazyLock<Regex> = LazyLock::new(|| regex(r"^\(?cd |\bmake\b.* -C"));
    !steps.iter().any(|step| DESCENDS.is_match(step))
}

/// The commands of a dry run, one for each step.
fn steps(output: &str) -> Vec<String> {
    let lines = output.replace("\\\n", " ");
    let steps = lines.lines().filter(|line| !line.starts_with("make: ")).flat_map(|line| line.split(" && "));
    steps.map(|step| step.trim().to_owned()).filter(|step| !step.is_empty()).collect()
}

/// The program that a compiler's command line links.
fn linked_program(step: &str) -> Option<String> {
    let words = CommandLine::from(step).words();
    let output = words.windows(2).find(|pair| pair[0] == "-o").map(|pair| pair[1].clone());
    output.filter(|_| !words.iter().any(|word| word == "-c"))
}

/// Whether a step is one plain call of one of the programs.
fn runs_any(step: &str, programs: &[&str]) -> bool {
    let words = CommandLine::from(step).simple_words().unwrap_or_default();
    words
        .first()
        .is_some_and(|word| programs.iter().any(|program| Path::new(word).clean() == Path::new(program).clean()))
}

/// One target for each step that compiles. It counts as a library's if its object goes into one.
fn targets(dir: &Path, steps: &[String]) -> Vec<Target> {
    let words = |step: &String| CommandLine::from(step.as_str()).words();
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_owned();
    let makes_library = |step: &&String| step.contains(" -shared") || ARCHIVER.is_match(step);
    let archived =
        BTreeSet::from_iter(steps.iter().filter(makes_library).flat_map(words).map(|word| stem(word.as_ref())));
    let target = |step: &String| {
        let paths = words(step).into_iter().map(|word| dir.join(word).clean());
        let sources = Vec::from_iter(paths.filter(|path| is_translation_unit(path)));
        Target { name: String::new(), is_library: sources.iter().all(|path| archived.contains(&stem(path))), sources }
    };
    steps.iter().filter(|step| is_compiling(step)).map(target).collect()
}

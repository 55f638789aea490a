//! Projects in C or C++ whose Makefile has a `check` or a `test` target.
//!
//! Such a target both builds and tests. A dry run shows how to do the two apart, so that one build serves many runs.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use path_clean::PathClean;
use regex::Regex;

use super::native::{Build, Target, UNITS};
use super::{Probe, text_of};
use crate::framework::regex;
use crate::language::has_extension;
use crate::process::CommandLine;

static COMPILER: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?:ccache +)?(?:\S*[/-])?(?:g?cc|[cg]\+\+|clang(?:\+\+)?|c[89]9|ar|ranlib)(?:-[\d.]+)? ")
});

fn test_target(dir: &Path) -> Option<&'static str> {
    let text = ["GNUmakefile", "makefile", "Makefile", "Makefile.in"].map(|name| text_of(&dir.join(name))).join("\n");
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
    let (compiling, others): (Vec<&String>, Vec<&String>) = all.iter().partition(|step| COMPILER.is_match(step));
    let programs = Vec::from_iter(compiling.iter().filter_map(|step| linked_program(step)));
    let names = Vec::from_iter(programs.iter().map(String::as_str));
    // The steps of a sub-folder's Makefile name files from there.
    let is_flat = !others.iter().any(|step| step.starts_with("cd ") || regex(r"^\S*make\b").is_match(step));
    if is_flat {
        build.targets = compiling.iter().map(|step| compiled_by(dir, step)).collect();
    }
    if programs.is_empty() || !is_flat {
        return build;
    }

    let taken_as_built = Vec::from_iter(names.iter().flat_map(|name| ["-o", name]).chain([target]));
    let leaves_no_compiling = |steps: Vec<String>| !steps.iter().any(|step| COMPILER.is_match(step));
    let makes_all = |steps: Vec<String>| {
        compiling.iter().all(|step| steps.contains(step)) && !steps.iter().any(|step| runs_any(step, &names))
    };
    let is_plain = |step: &&String| runs_any(step, &names) || step.starts_with("echo ");
    if dry_run(&taken_as_built).is_some_and(leaves_no_compiling)
        && dry_run(&[&["-B"], &names[..]].concat()).is_some_and(makes_all)
    {
        build.build = Some(CommandLine::of([&["make"], &names[..]].concat()));
    } else if BTreeSet::from_iter(&names).len() == names.len() && !others.is_empty() && others.iter().all(is_plain) {
        // The recipe itself compiles and runs, so its steps are taken out of it.
        let joined =
            |steps: &[&String]| CommandLine::Shell(Vec::from_iter(steps.iter().map(|step| step.as_str())).join(" && "));
        (build.build, build.test) = (Some(joined(&compiling)), Some(joined(&others)));
    }
    build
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

fn compiled_by(dir: &Path, step: &str) -> Target {
    let paths = CommandLine::from(step).words().into_iter().map(|word| dir.join(word).clean());
    Target {
        name: String::new(),
        is_library: false,
        sources: paths.filter(|path| has_extension(path, &UNITS)).collect(),
    }
}

//! Projects in C and C++. Their build system says what is compiled, and this picks the project's own code from that.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::sources::{globs_for_files, is_auxiliary_folder};
use super::{Guess, Kind, Probe, cmake, make, meson, text_of};
use crate::discover::{files, headers};
use crate::framework::{Defaults, regex};
use crate::language::{Language, Languages, has_extension};
use crate::process::CommandLine;
use crate::source::{Diagnostic, write_atomically};

/// The descriptors of C and C++, which say what their files are called and how they include each other.
static LANGUAGES: LazyLock<[Arc<Language>; 2]> = LazyLock::new(|| {
    let languages = Languages::built_in();
    ["c", "cpp"].map(|name| languages.named(name).expect("a built-in language").clone())
});

/// The names of files and targets that test, measure or show the code.
static AUXILIARY: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i-u:(?:^|[-_.])(?:(?:unit|self|x|run)?test(?:s|er|ing|suite)?|bench(?:marks?)?|fuzz(?:er|ing)?|examples?|demo|samples?)\d*(?:[-_.]|$))|[a-z]Tests?$|[^ae]test$|^Test[A-Z]",
    )
});
/// The names of test frameworks that projects keep a copy of.
static FRAMEWORK: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i-u)^(?:catch2?|doctest|g(?:test|mock)|unity|greatest|acutest|m(?:in)?unit|[cu]test|cmocka|nanobench|snitch)(?:[-_]?(?:main|withmain|all|amalgamated|internals|fixture\w*|memory|config|fwd))?$",
    )
});
static MAIN: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^(?:int\s+|auto\s+)?main\s*\(|LLVMFuzzerTestOneInput"));

/// The extensions of all files of C and C++, headers included.
pub fn extensions() -> Vec<&'static str> {
    let lists = LANGUAGES.iter().flat_map(|language| [&language.spec.extensions, &language.spec.headers]);
    lists.flatten().map(String::as_str).collect()
}

/// Whether a file is compiled by itself, as a header is not.
pub fn is_translation_unit(path: &Path) -> bool {
    LANGUAGES.iter().any(|language| has_extension(path, &language.spec.extensions))
}

/// The regex for an `#include`, whose first group is the name of the header.
fn include_pattern() -> &'static regex::bytes::Regex {
    let [c, _] = &*LANGUAGES;
    &c.spec.shared_headers.as_ref().expect("C shares its headers with C++").include
}

/// What a build system has told of a project.
#[derive(Default, Serialize, Deserialize)]
pub struct Build {
    pub system: String,
    pub setup: Option<CommandLine>,
    pub build: Option<CommandLine>,
    pub test: Option<CommandLine>,
    pub runner: Option<String>,
    /// The project has tests, or may have some that could not be looked for.
    pub has_tests: bool,
    pub targets: Vec<Target>,
}

/// A library or a program that the build makes.
#[derive(Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub is_library: bool,
    /// Absolute paths in the project.
    pub sources: Vec<PathBuf>,
}

impl Target {
    pub fn is_auxiliary(&self) -> bool {
        AUXILIARY.is_match(&self.name) || FRAMEWORK.is_match(&self.name)
    }
}

pub struct Native;

impl Kind for Native {
    fn name(&self) -> &'static str {
        "native"
    }

    fn is_in(&self, dir: &Path) -> bool {
        cmake::is_in(dir) || meson::is_in(dir) || make::is_in(dir)
    }

    fn guess(&self, dir: &Path, probe: &mut dyn Probe) -> Result<Option<Guess>, Diagnostic> {
        let all = Vec::from_iter(files::walk(dir));
        let is_code = |path: &&PathBuf| LANGUAGES.iter().any(|language| language.owns(path));
        let code = Vec::from_iter(all.iter().filter(is_code).cloned());
        if code.iter().all(|path| is_foreign(dir, path, false)) {
            return Ok(None);
        }
        let build = describe(dir, &all, probe);
        let mut own = own_files(dir, &code, &build.targets, true);
        if own.is_empty() {
            own = own_files(dir, &code, &build.targets, false);
        }
        let relative = |path: &PathBuf| PathBuf::from(files::relative(dir, path));
        let others = Vec::from_iter(code.iter().filter(|path| !own.contains(*path)).map(relative));
        let sources = globs_for_files(&own.iter().map(relative).collect(), &others);
        let mut guess = Guess::new(&format!("a {} project", build.system), sources);
        guess.has_tests = build.has_tests;
        if let Some(runner) = build.runner {
            guess.set("runner", runner);
        }
        guess.set_commands(Defaults { setup: build.setup, build: build.build, test: build.test });
        Ok((!own.is_empty()).then_some(guess))
    }
}

/// Asks each build system in turn until one has tests. The answer holds until a file comes or goes, or one of the
/// build system's own changes.
fn describe(dir: &Path, all: &[PathBuf], probe: &mut dyn Probe) -> Build {
    let (cache_file, state) = (probe.cache_file(dir), state_of(dir, all));
    let recorded = cache_file.as_ref().and_then(|path| serde_json::from_str::<(u64, Build)>(&text_of(path)).ok());
    if let Some((_, build)) = recorded.filter(|(recorded_state, _)| *recorded_state == state) {
        return build;
    }
    type System = (fn(&Path) -> bool, fn(&Path, &mut dyn Probe) -> Build);
    let systems: [System; 3] =
        [(cmake::is_in, cmake::describe), (meson::is_in, meson::describe), (make::is_in, make::describe)];
    let mut first = None;
    for (_, describe) in systems.into_iter().filter(|(is_in, _)| is_in(dir)) {
        let build = describe(dir, probe);
        if build.has_tests && !build.targets.is_empty() {
            if let Some((path, text)) = cache_file.zip(serde_json::to_vec(&(state, &build)).ok()) {
                // Without the file, the next run only asks again.
                let _ = write_atomically(&path, &text);
            }
            return build;
        }
        first.get_or_insert(build);
        probe.reset();
    }
    first.unwrap_or_default()
}

fn state_of(dir: &Path, all: &[PathBuf]) -> u64 {
    let describes =
        regex(r"(?:CMakeLists\.txt|\.cmake|Presets\.json|meson[._]\w+(?:\.txt)?|[Mm]akefile[\w.]*|\.mk|configure)$");
    let mut descriptions =
        Vec::from_iter(all.iter().filter(|path| describes.is_match(&path.to_string_lossy())).cloned());
    descriptions.extend([dir.join("CMakeUserPresets.json"), dir.join("Makefile")]);
    descriptions.extend(cmake::caches(dir).into_iter().chain(meson::command_lines(dir)));
    let texts = BTreeSet::from_iter(descriptions.iter().map(|path| (path, text_of(path))));
    let mut hasher = DefaultHasher::new();
    (env!("MUTATE_BUILD"), BTreeSet::from_iter(all), texts).hash(&mut hasher);
    hasher.finish()
}

/// Whether a file lies among tests or the code of others. A folder with its own licence may be taken for that too.
fn is_foreign(dir: &Path, path: &Path, minds_licences: bool) -> bool {
    let licences = ["LICENSE", "LICENSE.txt", "LICENSE.md", "COPYING"].into_iter().filter(|_| minds_licences);
    let is_foreign_folder = |folder: &Path| {
        is_auxiliary_folder(&folder.file_name().unwrap_or_default().to_string_lossy())
            || licences.clone().chain([".git"]).any(|name| folder.join(name).exists())
    };
    FRAMEWORK.is_match(&stem(path))
        || path.ancestors().skip(1).take_while(|folder| *folder != dir).any(is_foreign_folder)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The sources of the project's libraries, those of its programs but for their `main`, and the headers that they use.
fn own_files(dir: &Path, code: &[PathBuf], targets: &[Target], minds_licences: bool) -> BTreeSet<PathBuf> {
    let sources_of = |is_wanted: &dyn Fn(&Target) -> bool| -> BTreeSet<PathBuf> {
        targets.iter().filter(|target| is_wanted(target)).flat_map(|target| target.sources.clone()).collect()
    };
    let with_headers = |files: BTreeSet<PathBuf>| {
        let included = headers::included(Vec::from_iter(files.clone()), code.to_vec(), include_pattern());
        BTreeSet::from_iter(files.into_iter().chain(included))
    };
    let in_libraries = with_headers(sources_of(&|target| target.is_library && !target.is_auxiliary()));
    let compiled = with_headers(sources_of(&|_| true));
    let is_used = |path: &&PathBuf| compiled.is_empty() || compiled.contains(*path);
    let is_own = |path: &&PathBuf| {
        !is_foreign(dir, path, minds_licences)
            && (in_libraries.contains(*path) || !AUXILIARY.is_match(&stem(path)) && framework_in(path).is_none())
    };
    let is_part =
        |path: &&PathBuf| in_libraries.contains(*path) || !is_translation_unit(path) || !MAIN.is_match(&text_of(path));
    let own = Vec::from_iter(code.iter().filter(is_used).filter(is_own));
    let parts = BTreeSet::from_iter(own.iter().copied().filter(is_part).cloned());
    // A program that is all in one file is tested by being run.
    if parts.is_empty() { own.into_iter().cloned().collect() } else { parts }
}

/// The runner for the framework that a file includes.
pub fn framework_in(path: &Path) -> Option<&'static str> {
    let frameworks = [("gtest", "gtest/"), ("gtest", "gmock/"), ("catch2", "catch2/"), ("catch2", "catch.hpp")];
    let others = [("catch2", "catch_amalgamated"), ("doctest", "doctest.h"), ("boost", "boost/test/")];
    let text = std::fs::read(path).unwrap_or_default();
    let named = |groups: regex::bytes::Captures| {
        let header = String::from_utf8_lossy(&groups[1]).into_owned();
        frameworks.into_iter().chain(others).find(|(_, part)| header.contains(part)).map(|(runner, _)| runner)
    };
    include_pattern().captures_iter(&text).find_map(named)
}

/// A name for a new build folder that the project does not use.
pub fn fresh_folder(dir: &Path) -> &'static str {
    if dir.join("build").symlink_metadata().is_ok() { "build-mutate" } else { "build" }
}

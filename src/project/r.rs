//! R packages, and folders of scripts with tests beside them.

use std::path::{Path, PathBuf};

use super::native;
use super::sources::globs_for_folders;
use super::{Guess, Kind, Probe, text_of};
use crate::discover::files;
use crate::framework::r::{package_name, quoted, rscript};
use crate::framework::regex;
use crate::framework::rscript::source_each;
use crate::language::has_extension;
use crate::source::Diagnostic;

pub struct R;

/// The R files directly in a folder.
fn scripts(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
    let mut scripts = Vec::from_iter(paths.filter(|path| has_extension(path, &["R", "r"])));
    scripts.sort();
    scripts
}

fn test_folder(dir: &Path) -> Option<&'static str> {
    let folders = ["tests/testthat", "inst/tinytest", "tests/tinytest", "tests", "test"];
    folders.into_iter().find(|folder| !scripts(&dir.join(folder)).is_empty())
}

impl Kind for R {
    fn name(&self) -> &'static str {
        "r"
    }

    fn is_in(&self, dir: &Path) -> bool {
        package_name(dir).is_some() || test_folder(dir).is_some()
    }

    fn guess(&self, dir: &Path, _: &mut dyn Probe) -> Result<Option<Guess>, Diagnostic> {
        let folder = test_folder(dir);
        let tests: String =
            folder.iter().flat_map(|folder| scripts(&dir.join(folder))).map(|path| text_of(&path)).collect();
        let beside = scripts_beside(dir, folder);
        let runner = match folder {
            // `tests/testthat.R` is then one script among the others, as it is for `R CMD check`.
            Some("tests/testthat") if !beside.is_empty() && dir.join("tests/testthat.R").exists() => "rscript",
            Some(folder)
                if package_name(dir).is_none()
                    && sources_from_top(dir, folder, &tests)
                    && !tests.contains("tinytest") =>
            {
                "rscript"
            }
            Some("tests/testthat") | None => "testthat",
            Some(folder) if folder.ends_with("tinytest") || tests.contains("tinytest") => "tinytest",
            _ if package_name(dir).is_none() && tests.contains("test_that(") => "testthat",
            _ => "rscript",
        };
        let mut guess = match (package_name(dir), folder) {
            (None, Some(folder)) => of_scripts(dir, folder, runner, &tests),
            _ => of_package(dir, runner),
        };
        if runner != "rscript" && !beside.is_empty() {
            guess.notes.push(format!("These tests are not run: {}.", beside.join(", ")));
        }
        Ok((!guess.strings("sources").is_empty()).then_some(Guess { has_tests: folder.is_some(), ..guess }))
    }
}

/// The scripts in a package's `tests` that are tests by themselves, beside those of a framework in `folder`.
fn scripts_beside(dir: &Path, folder: Option<&str>) -> Vec<String> {
    let is_starter = regex(r"\b(?:test_check|test_package|test_dir|run_test_dir|spell_check_test|expect_lint_free)\(");
    let paths =
        scripts(&dir.join("tests")).into_iter().filter(|_| package_name(dir).is_some() && folder != Some("tests"));
    paths.filter(|path| !is_starter.is_match(&text_of(path))).map(|path| files::relative(dir, &path)).collect()
}

/// Whether the tests name what they source from the project's folder, which a framework would leave for their own.
fn sources_from_top(dir: &Path, folder: &str, tests: &str) -> bool {
    let is_from_top =
        |groups: regex::Captures| dir.join(&groups[1]).is_file() && !dir.join(folder).join(&groups[1]).exists();
    regex(r#"\bsource\(\s*["']([^"']+)"#).captures_iter(tests).any(is_from_top)
}

fn of_package(dir: &Path, runner: &str) -> Guess {
    let mut sources = globs_for_folders(dir, &["R"], &["R", "r"]);
    sources.extend(globs_for_folders(dir, &["src"], &native::extensions()));
    let mut guess = Guess::new("an R package", sources);
    // These are the tests that testthat compiles, and the table that registers routines with R.
    let is_other = |path: &PathBuf| {
        let name = files::relative(dir, path);
        name.starts_with("src/test-") || name.ends_with("init.c") && text_of(path).contains("R_registerRoutines")
    };
    let mut others = Vec::from_iter(files::walk(&dir.join("src")).filter(is_other));
    let folders = dir.join("src").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    others.extend(folders.filter(|folder| folder.is_dir() && is_borrowed(folder)));
    others.sort();
    guess.set_list("exclude", others.iter().map(|path| files::relative(dir, path)).collect());
    guess.set_runner(runner, dir, None);
    guess
}

/// Whether a folder in `src` holds a library of others, by its name or by a licence of its own.
fn is_borrowed(folder: &Path) -> bool {
    let is_licence = |path: PathBuf| regex("(?i)/(?:licen[sc]e|copying)[^/]*$").is_match(&path.to_string_lossy());
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    ["lib", "libs"].contains(&&*name)
        || super::sources::is_auxiliary_folder(&name)
        || files::walk(folder).any(is_licence)
}

/// `tests` is the text of all the tests in `folder`.
fn of_scripts(dir: &Path, folder: &str, runner: &str, tests: &str) -> Guess {
    // A script that no test names may be an analysis, which is of no use to mutate.
    let is_named = |path: &PathBuf| tests.contains(&*path.file_name().unwrap_or_default().to_string_lossy());
    let others =
        ["", "src", "lib", "scripts", "code", "functions"].iter().flat_map(|folder| scripts(&dir.join(folder)));
    let starts_tests = |path: &PathBuf| regex(r"\b(?:test_dir|test_file|run_test_dir)\(").is_match(&text_of(path));
    let mut others = Vec::from_iter(others.filter(|path| !starts_tests(path)));
    let has_folder = !scripts(&dir.join("R")).is_empty();
    if has_folder || others.iter().any(is_named) {
        others.retain(is_named);
    }
    let mut sources = globs_for_folders(dir, &["R"], &["R", "r"]);
    sources.extend(others.iter().map(|path| files::relative(dir, path)));
    let mut guess = Guess::new("R scripts", sources);

    let mut code = String::new();
    if !regex(r"(?m)^[^#\n]*(?:\b(?:sys\.)?source\(|, *source\b|load_all|box::use)").is_match(tests) {
        let own = scripts(&dir.join("R")).into_iter().chain(others).map(|path| quoted(&files::relative(dir, &path)));
        let list = if has_folder {
            r#"Sys.glob("R/*.[Rr]")"#.to_owned()
        } else {
            format!("c({})", Vec::from_iter(own).join(", "))
        };
        code = format!("for (.file in {list}) base::source(.file); ");
    }
    code += &match runner {
        "testthat" => format!("testthat::test_dir({})", quoted(folder)),
        "tinytest" => format!("stopifnot(tinytest::all_pass(tinytest::run_test_dir({})))", quoted(folder)),
        _ => source_each(folder, !sources_from_top(dir, folder, tests) && regex(r#"["']\.\.[/"']"#).is_match(tests)),
    };
    guess.set_runner(runner, dir, Some(rscript(&code)));
    guess
}

//! testthat, and R packages. A start-up file adds our reporter to whatever the command runs.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::places::Naming;
use super::{Defaults, Evidence, Runner, detected, read_marks, regex, source_globs};
use crate::process::{CommandLine, Job};
use crate::source::{Diagnostic, Doing, SystemError};

pub struct Testthat;

const STATUS_REPORTER: &str = include_str!("status.R");

/// testthat's own words, for `R CMD check`, which drops the start-up file, and for `test_that()` in a bare script.
static MARKS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?<ending>\[ FAIL (?:0|(?<failed>\d+)) \| WARN \d+ \| SKIP \d+ \| PASS (?<tests>\d+) \])|^(?<ending2>Test passed)",
    )
});
static STATUS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?<ending>end (?<tests>\d+))|^(?<failed>fail (?<failure>.*))"));

impl Runner for Testthat {
    fn name(&self) -> &'static str {
        "testthat"
    }

    fn detect(&self, dir: &Path) -> Result<Option<toml::Table>, Diagnostic> {
        let sources = source_globs(dir, &["R"], &["R", "r"]);
        if sources.is_empty() || !dir.join("DESCRIPTION").exists() && !dir.join("tests/testthat").exists() {
            return Ok(None);
        }
        let mut keys = detected(self, dir, sources);
        if dir.join("inst/tinytest").exists() {
            keys.remove("runner");
            keys.insert(
                "test".into(),
                r#"Rscript -e 'pkgload::load_all(); stopifnot(tinytest::all_pass(tinytest::test_all()))'"#.into(),
            );
        }
        Ok(Some(keys))
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let is_package = dir.join("DESCRIPTION").exists();
        let loads_package = test.is_none_or(|test| {
            ["test_local", "devtools::test", "load_all"].iter().any(|call| test.to_string().contains(call))
        });
        let compiles = is_package && loads_package && dir.join("src").is_dir();
        let test = match (is_package, dir.join("tests/testthat").is_dir()) {
            (true, _) => "Rscript -e 'testthat::test_local()'",
            (false, true) => r#"Rscript -e 'testthat::test_dir("tests/testthat")'"#,
            (false, false) if dir.join("tests").is_dir() => r#"Rscript -e 'testthat::test_dir("tests")'"#,
            (false, false) => r#"Rscript -e 'testthat::test_dir(".")'"#,
        };
        Defaults {
            setup: None,
            build: compiles.then(|| "Rscript -e 'pkgbuild::compile_dll()'".into()),
            test: Some(test.into()),
        }
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError> {
        let startup = scratch.join("testthat.R");
        std::fs::write(&startup, STATUS_REPORTER).doing("write", &startup)?;
        job.argv = test.argv();
        job.marks = Some(MARKS.as_str().to_owned());
        // R sources this file even under --vanilla, and the user's .Rprofile still applies.
        job.set("R_TESTS", startup);
        job.set("MUTATE_STATUS", scratch.join("status"));
        job.set("MUTATE_FAIL_FAST", fail_fast.to_string());
        job.set("TESTTHAT_PARALLEL", "false");
        if job.variable("NOT_CRAN").is_none() {
            job.set("NOT_CRAN", "true");
        }
        Ok(())
    }

    fn fork_server(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<bool, SystemError> {
        let startup = folder.join("server.R");
        let hooks = concat!(include_str!("preload.R"), include_str!("hooks.R"));
        let runtime = "eval(parse(file.path(Sys.getenv('MUTATE_SERVER'), 'fork.R')))";
        let code = format!("{STATUS_REPORTER}local({{\n{runtime}\n{hooks}}}, new.env(parent = baseenv()))\n");
        std::fs::write(&startup, code).doing("write", &startup)?;
        job.set("R_TESTS", startup);
        // The cli package would start a thread for its progress bars, and a fork does not copy threads.
        job.set("CLI_NO_THREAD", "1");
        Ok(test.run_directly(job) && Path::new(&job.argv[0]).ends_with("Rscript"))
    }

    fn naming(&self) -> Naming {
        Naming {
            name: r"^(?<group>.*?)\.[Rr]: (?<name>.*?)(?: \(\d+\))?$",
            definition: r#"\b(?:test_that|it)\(\s*["'](?<name>.*?)["']\s*,"#,
        }
    }

    fn evidence(&self, marks: &[String], scratch: &Path) -> Evidence {
        match std::fs::read(scratch.join("status")) {
            Ok(status) => {
                read_marks(&STATUS, &String::from_utf8_lossy(&status).lines().map(str::to_owned).collect::<Vec<_>>())
            }
            Err(_) => {
                let mut evidence = read_marks(&MARKS, marks);
                evidence.tests += marks.iter().filter(|line| line.starts_with("Test passed")).count();
                evidence
            }
        }
    }
}

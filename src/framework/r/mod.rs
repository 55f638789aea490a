//! What the runners for R have in common. A start-up file adds their hooks to whatever the command runs.

pub mod entry;
pub mod files;

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{Evidence, read_kept_lines, regex};
use crate::process::{CommandLine, Job};
use crate::source::{Doing, SystemError};

/// Loads a package as `library()` would show it, with its exports alone.
pub const LOAD_PACKAGE: &str = "pkgload::load_all(export_all = FALSE, helpers = FALSE, attach_testthat = FALSE)";

static STATUS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?<ending>end (?<tests>\d+))|^(?<failed>fail (?<failure>.*))"));

/// A string as R code.
pub fn quoted(text: &str) -> String {
    format!("{text:?}")
}

pub fn rscript(code: &str) -> CommandLine {
    if code.contains('\'') {
        CommandLine::of(["Rscript", "-e", code])
    } else {
        CommandLine::Shell(format!("Rscript -e '{code}'"))
    }
}

/// The name of the package in `dir`, if there is one.
pub fn package_name(dir: &Path) -> Option<String> {
    let description = std::fs::read(dir.join("DESCRIPTION")).ok()?;
    Some(regex(r"(?m)^\W*Package:\s*([\w.]+)").captures(&String::from_utf8_lossy(&description))?[1].to_owned())
}

/// The build of a package's compiled code, if it has any and the tests load the package from its sources.
pub fn compile(dir: &Path, test: Option<&CommandLine>) -> Option<CommandLine> {
    let loads = |test: &CommandLine| {
        ["test_local", "devtools::test", "load_all"].iter().any(|call| test.to_string().contains(call))
    };
    let has_code = dir.join("DESCRIPTION").exists() && dir.join("src").is_dir();
    (has_code && test.is_none_or(loads)).then(|| rscript("pkgbuild::compile_dll()"))
}

/// Has R run `status` as it starts, which writes what really happened to a file in `scratch`.
pub fn prepare(status: &str, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError> {
    let startup = scratch.join("startup.R");
    std::fs::write(&startup, status).doing("write", &startup)?;
    // R sources this file even under --vanilla, and the user's .Rprofile still applies.
    job.set("R_TESTS", startup);
    job.set("MUTATE_STATUS", scratch.join("status"));
    job.set("MUTATE_FAIL_FAST", fail_fast.to_string());
    if job.variable("NOT_CRAN").is_none() {
        job.set("NOT_CRAN", "true");
    }
    Ok(())
}

/// Has R run `hooks` too, beside the fork runtime.
pub fn fork_server(
    status: &str,
    hooks: &str,
    test: &CommandLine,
    job: &mut Job,
    folder: &Path,
) -> Result<bool, SystemError> {
    let (startup, preload) = (folder.join("server.R"), include_str!("preload.R"));
    let runtime = "eval(parse(file.path(Sys.getenv('MUTATE_SERVER'), 'fork.R')))";
    let code = format!("{status}local({{\n{runtime}\n{preload}{hooks}}}, new.env(parent = baseenv()))\n");
    std::fs::write(&startup, code).doing("write", &startup)?;
    job.set("R_TESTS", startup);
    // The cli package would start a thread for its progress bars, and a fork does not copy threads.
    job.set("CLI_NO_THREAD", "1");
    Ok(test.run_directly(job) && Path::new(&job.argv[0]).ends_with("Rscript"))
}

/// What the status file says, if one was written.
pub fn evidence(scratch: &Path) -> Option<Evidence> {
    let status = std::fs::read(scratch.join("status")).ok()?;
    Some(read_kept_lines(&STATUS, &Vec::from_iter(String::from_utf8_lossy(&status).lines().map(str::to_owned))))
}

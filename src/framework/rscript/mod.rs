//! Plain R scripts, such as a package's `tests/*.R`. A script fails by an error.

use std::path::Path;

use super::places::Naming;
use super::{Defaults, Evidence, Runner, r};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct RScript;

fn status() -> String {
    format!("local({{\n{}{}}})\n", r::FILE_STATUS, include_str!("status.R"))
}

/// R code that runs each script in a folder, from there or from the project's folder.
pub fn source_each(folder: &str, changes_folder: bool) -> String {
    let (pattern, chdir) = (r::quoted(&format!("{folder}/*.[Rr]")), if changes_folder { "chdir = TRUE, " } else { "" });
    format!("for (.file in Sys.glob({pattern})) source(.file, {chdir}print.eval = TRUE)")
}

impl Runner for RScript {
    fn name(&self) -> &'static str {
        "rscript"
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let load = r::package_name(dir).map(|_| format!("{}; ", r::LOAD_PACKAGE)).unwrap_or_default();
        let usual = r::rscript(&(load + &source_each("tests", true)));
        Defaults { setup: None, build: r::compile(dir, test), test: Some(usual) }
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError> {
        job.argv = test.argv();
        r::prepare(&status(), job, scratch, fail_fast)
    }

    fn fork_server(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<bool, SystemError> {
        r::fork_server(&status(), r::FILE_HOOKS, test, job, folder)
    }

    fn evidence(&self, _: &[String], scratch: &Path) -> Evidence {
        r::evidence(scratch).unwrap_or_default()
    }

    fn naming(&self) -> Naming {
        Naming::NONE
    }
}

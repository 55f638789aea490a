//! Runners for R whose tests are whole files.

use std::path::Path;

use crate::framework::places::Naming;
use crate::framework::{Defaults, Evidence, Runner};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct FileRunner {
    pub name: &'static str,
    /// R code that has each file of tests go through `run_file`, which `file_status.R` defines.
    pub status: &'static str,
    pub defaults: fn(&Path, Option<&CommandLine>) -> Defaults,
}

impl FileRunner {
    fn startup(&self) -> String {
        format!("local({{\n{}{}}})\n", include_str!("file_status.R"), self.status)
    }
}

impl Runner for FileRunner {
    fn name(&self) -> &'static str {
        self.name
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        (self.defaults)(dir, test)
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, scratch: &Path, fail_fast: bool) -> Result<(), SystemError> {
        job.argv = test.argv();
        super::prepare(&self.startup(), job, scratch, fail_fast)
    }

    fn fork_server(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<bool, SystemError> {
        super::fork_server(&self.startup(), include_str!("file_hooks.R"), test, job, folder)
    }

    fn evidence(&self, _: &[String], scratch: &Path) -> Evidence {
        super::evidence(scratch).unwrap_or_default()
    }

    fn naming(&self) -> Naming {
        Naming::NONE
    }
}

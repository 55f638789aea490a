//! tinytest. Each of its files is one test.

use std::path::Path;

use super::places::Naming;
use super::r::entry::Entry;
use super::{Defaults, Evidence, Runner, r};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct Tinytest;

fn status() -> String {
    format!("local({{\n{}{}}})\n", r::FILE_STATUS, include_str!("status.R"))
}

impl Runner for Tinytest {
    fn name(&self) -> &'static str {
        "tinytest"
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let Some(package) = r::package_name(dir) else {
            let folder =
                ["inst/tinytest", "tests/tinytest", "tests", "test"].into_iter().find(|name| dir.join(name).is_dir());
            let code =
                format!("stopifnot(tinytest::all_pass(tinytest::run_test_dir({})))", r::quoted(folder.unwrap_or(".")));
            return Defaults { test: Some(r::rscript(&code)), ..Defaults::default() };
        };
        let entry = Entry::read(dir, "test_package", &["tinytest", &package]);
        let named = entry.arguments.iter().find(|(name, _)| name == "testdir");
        let name = named.map_or("tinytest", |(_, value)| value.trim_matches(['"', '\'']));
        // The script runs in `tests`, and looks there before it looks in the installed package.
        let folder =
            if dir.join("tests").join(name).is_dir() { format!("tests/{name}") } else { format!("inst/{name}") };
        let mut arguments = vec![r::quoted(&package), r::quoted(&folder), "at_home = TRUE".to_owned()];
        arguments.extend(entry.arguments(|name| !["pkgname", "testdir", "at_home", "ncpu", "lib.loc"].contains(&name)));
        let (load, before) = (r::LOAD_PACKAGE, &entry.preparations);
        let code = format!("{load}; {before}tinytest::test_package({})", arguments.join(", "));
        Defaults { setup: None, build: r::compile(dir, test), test: Some(r::rscript(&code)) }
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

//! The runner for tinytest. Each of its files counts as one test.

use std::path::Path;

use super::r::entry::Entry;
use super::r::files::FileRunner;
use super::{Defaults, r};
use crate::process::CommandLine;

pub static TINYTEST: FileRunner = FileRunner { name: "tinytest", status: include_str!("status.R"), defaults };

fn defaults(dir: &Path, test: Option<&CommandLine>) -> Defaults {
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
    let folder = if dir.join("tests").join(name).is_dir() { format!("tests/{name}") } else { format!("inst/{name}") };
    let mut arguments = vec![r::quoted(&package), r::quoted(&folder), "at_home = TRUE".to_owned()];
    arguments.extend(entry.arguments(|name| !["pkgname", "testdir", "at_home", "ncpu", "lib.loc"].contains(&name)));
    let (load, before) = (r::LOAD_PACKAGE, &entry.preparations);
    let code = format!("{load}; {before}tinytest::test_package({})", arguments.join(", "));
    Defaults { setup: None, build: r::compile(dir, test), test: Some(r::rscript(&code)) }
}

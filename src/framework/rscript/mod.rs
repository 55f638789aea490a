//! Plain R scripts, such as a package's `tests/*.R`. A script fails by an error.

use std::path::Path;

use super::r::files::FileRunner;
use super::{Defaults, r};
use crate::process::CommandLine;

pub static RSCRIPT: FileRunner = FileRunner { name: "rscript", status: include_str!("status.R"), defaults };

/// R code that runs each script in a folder, from there or from the project's folder.
pub fn source_each(folder: &str, changes_folder: bool) -> String {
    let (pattern, chdir) = (r::quoted(&format!("{folder}/*.[Rr]")), if changes_folder { "chdir = TRUE, " } else { "" });
    format!("for (.file in Sys.glob({pattern})) source(.file, {chdir}print.eval = TRUE)")
}

fn defaults(dir: &Path, test: Option<&CommandLine>) -> Defaults {
    let load = r::package_name(dir).map(|_| format!("{}; ", r::LOAD_PACKAGE)).unwrap_or_default();
    let usual = r::rscript(&(load + &source_each("tests", true)));
    Defaults { setup: None, build: r::compile(dir, test), test: Some(usual) }
}

//! `mutate rules`

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, note, print_data};
use crate::discover::run_examples;
use crate::report::rules;
use crate::session::{Overrides, Project};
use crate::source::counted;

#[derive(clap::Args)]
pub struct Args {
    /// "test" runs the examples of every rule, the project's own included
    #[arg(value_parser = ["test"])]
    action: Option<String>,
    /// What goes to stdout; "markdown" is the reference, with the examples
    #[arg(long, value_enum, default_value = "text")]
    format: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Markdown,
}

pub fn run(args: &Args, config: Option<PathBuf>) -> Result<Exit> {
    let project = Project::open(&Overrides { config, ..Overrides::default() }, &[])?;
    let all = &project.catalogue.rules;
    if args.action.is_none() {
        let render = match args.format {
            Output::Text => rules::list,
            Output::Json => rules::json,
            Output::Markdown => rules::reference,
        };
        print_data(render(all).as_bytes())?;
        return Ok(Exit::Success);
    }
    let (count, failures) = run_examples(all)?;
    for failure in &failures {
        note(&format!("{failure}\n"));
    }
    print_data(
        format!("{}: {} passed, {} failed\n", counted(count, "example"), count - failures.len(), failures.len())
            .as_bytes(),
    )?;
    Ok(if failures.is_empty() { Exit::Success } else { Exit::GateMissed })
}

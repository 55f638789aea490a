//! `mutate merge`

use std::path::PathBuf;

use anyhow::Result;

use super::options::{Gates, Output};
use super::{Exit, note, report};
use crate::report::Report;
use crate::session::{Overrides, Project, merge, project_folder};
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// The JSON result of each shard
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What goes to stdout
    #[arg(long, value_enum, default_value = "text")]
    format: Output,
    /// List every undetected mutant in the text, and not findings
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    gates: Gates,
}

pub fn run(args: &Args, config: Option<PathBuf>) -> Result<Exit> {
    let mut results = merge(&args.files)?;
    results.run.apply_thresholds((&args.gates).into());
    let store = Store::new(&project_folder(config.as_deref())?);
    let reports = report::configured(&Project::open(&Overrides { config, ..Overrides::default() }, &[])?.settings)?;
    let _lock = store.lock(|| note("another run is using this project; waiting for it to end"))?;
    let sources = store.sources(&results);
    store.save_survivors(&results.mutants, false)?;
    store.save(&results, &sources)?;
    report::write_all(&store, &results, reports, args.format, args.all)?;
    super::run::conclude(Report::new(&results, &sources), args.format, args.all)
}

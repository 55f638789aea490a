//! `mutate show`

use std::path::PathBuf;

use anyhow::Result;

use super::options::Output;
use super::{Exit, print, print_data};
use crate::mutant::Status;
use crate::report::{Report, text};
use crate::select::find_id;
use crate::session::project_folder;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// The mutant's id, or its first characters
    id: String,
    /// What goes to stdout
    #[arg(long, value_enum, default_value = "text")]
    format: Output,
}

pub fn run(args: &Args, config: Option<PathBuf>) -> Result<Exit> {
    let store = Store::new(&project_folder(config.as_deref())?);
    let results = store.last_run()?;
    let ids = results.mutants.iter().map(|judged| &judged.mutant.id);
    let id = find_id(&args.id, ids).map_err(|error| {
        error.help("`show` knows the mutants of the last run; `mutate run --id ID` tests any other")
    })?;
    let sources = store.sources(&results);
    let report = Report::new(&results, &sources);
    for judged in results.mutants.iter().filter(|judged| judged.mutant.id == id) {
        let log = store.read_log(&id).filter(|_| !matches!(judged.status(), Status::Pending | Status::Ignored));
        match args.format {
            Output::Text => print(&text::shown(&report, judged, log.as_deref()))?,
            Output::Json => {
                let mut json = serde_json::to_value(judged)?;
                json["diff"] = report.diff(&judged.mutant).to_string().into();
                json["finding"] = serde_json::to_value(report.finding_of(judged))?;
                json["log"] = log.into();
                print_data(format!("{json}\n").as_bytes())?;
            }
        }
    }
    Ok(Exit::Success)
}

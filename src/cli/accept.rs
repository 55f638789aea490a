//! `mutate accept`

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, note, print};
use crate::mutant::{Mutant, Status};
use crate::report::Report;
use crate::select::find_id;
use crate::session::project_folder;
use crate::source::{abridge, counted};
use crate::store::Store;
use crate::store::accepted::{Accepted, FILE_NAME};

#[derive(clap::Args)]
pub struct Args {
    /// Only these mutants [default: all that are undetected]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Why they are accepted
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
}

pub fn run(args: &Args, config: Option<PathBuf>) -> Result<Exit> {
    let store = Store::new(&project_folder(config.as_deref())?);
    let _lock = store.lock(|| note("another run is using this project; waiting for it to end"))?;
    // The results are read only now, since the run that was waited for has replaced them.
    let mut results = store.last_run()?;
    if !args.ids.is_empty() {
        let ids = args
            .ids
            .iter()
            .map(|id| find_id(id, results.mutants.iter().map(|judged| &judged.mutant.id)))
            .collect::<Result<Vec<_>, _>>()?;
        results.mutants.retain(|judged| ids.contains(&judged.mutant.id));
    }
    let sources = store.sources(&results);
    let report = Report::new(&results, &sources);
    let code = |mutant: &Mutant| {
        report
            .source(&mutant.file)
            .map_or(String::new(), |source| abridge(source.slice(source.line_span(mutant.line)), 100))
    };
    let mut accepted = Accepted::read(&store.project)?;
    let (added, dropped) = accepted.update(&results, &args.reason, code);
    accepted.write(&store.project)?;
    print(&format!(
        "{FILE_NAME} holds {}: {added} added, {dropped} dropped as killed or gone.\n",
        counted(accepted.entries.len(), "mutant")
    ))?;
    match results.tally().count(Status::Pending) {
        0 => {}
        pending => note(&format!("note: {} of the last run could not be accepted", counted(pending, "pending mutant"))),
    }
    Ok(Exit::Success)
}

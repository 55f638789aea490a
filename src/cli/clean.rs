//! `mutate clean`

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;

use super::{Exit, note, print};
use crate::sandbox::{self, cache};
use crate::session::project_folder;
use crate::source::printable_line;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// Remove the copies of all other projects too
    #[arg(long)]
    all: bool,
    /// Only show what the copies take, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args, config: Option<PathBuf>) -> Result<Exit> {
    let (store, cache, limit) =
        (Store::new(&project_folder(config.as_deref())?), cache::Cache::open()?, cache::limit()?);
    let on_wait = || note("another run is using this project; waiting for it to end");
    let _lock = (!args.dry_run).then(|| store.lock(on_wait)).transpose()?;
    let (mut freed, mut kept) = (0, 0);
    for stored in cache.list()? {
        let is_chosen = !args.dry_run && (args.all || stored.folder == cache.folder_of(&store.project));
        let is_removed = is_chosen && stored.remove()?;
        let fate = match (is_removed, is_chosen) {
            (true, _) => "removed",
            (false, true) => "in use",
            (false, false) => "kept",
        };
        if is_removed {
            freed += stored.bytes;
        } else {
            kept += stored.bytes;
        }
        let project = printable_line(&stored.project.unwrap_or(stored.folder).to_string_lossy());
        print(&format!("{:>10}  {fate:<7}  {project}\n", ByteSize(stored.bytes).to_string()))?;
    }
    if !args.dry_run {
        sandbox::remove(&store.dir)?;
        note(&format!("Removed the stored state of {}, and {} of copies.", store.project.display(), ByteSize(freed)));
    }
    if kept > 0 || args.dry_run {
        let folder = cache.folder.display();
        note(&format!("{folder} holds {} of at most {limit}. `mutate clean --all` frees all of it.", ByteSize(kept)));
    }
    Ok(Exit::Success)
}

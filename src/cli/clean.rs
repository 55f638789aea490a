//! `mutate clean`

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, note};
use crate::sandbox;
use crate::session::project_folder;
use crate::store::Store;

pub fn run(config: Option<PathBuf>) -> Result<Exit> {
    let store = Store::new(&project_folder(config.as_deref())?);
    let _lock = store.lock(|| note("another run is using this project; waiting for it to end"))?;
    sandbox::remove(&sandbox::cache_folder(&store.project)?)?;
    sandbox::remove(&store.dir)?;
    note(&format!("Removed the copies and the stored state of {}.", store.project.display()));
    Ok(Exit::Success)
}

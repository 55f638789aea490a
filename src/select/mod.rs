//! Which of the mutants a run tests: by path and line, by change, by sample and by shard.

pub mod changed;
pub mod ignore;
mod part;
pub mod patch;
mod peer_name;
mod scope;

pub use part::{ShardChoice, sample, spread};
pub use scope::{Lines, PathScope, Scope};

use std::path::Path;
use std::sync::Arc;

use crate::source::Diagnostic;

/// The top folder of the repository that holds `dir`, or else `dir` itself.
pub fn repository_top(dir: &Path) -> &Path {
    dir.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(dir)
}

/// The one id that begins with `prefix`.
pub fn find_id<'a>(prefix: &str, ids: impl Iterator<Item = &'a Arc<str>>) -> Result<Arc<str>, Diagnostic> {
    let mut matching = ids.filter(|id| id.starts_with(prefix));
    match (matching.next(), matching.next()) {
        (Some(id), None) => Ok(id.clone()),
        (Some(one), Some(other)) => {
            Err(Diagnostic::new(format!("`{prefix}` begins several ids, such as {one} and {other}")))
        }
        (None, _) => Err(Diagnostic::new(format!("no mutant has the id `{prefix}`"))
            .help("an id changes when its own line does; `mutate list` shows the current ones")),
    }
}

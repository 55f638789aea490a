//! A sandbox for single commands, outside any run.

use std::path::Path;
use std::sync::Arc;

use crate::process::{CommandLine, Finished, Supervisor, scheduler};
use crate::sandbox::{Access, Blueprint, Sandbox};
use crate::source::SystemError;

/// A sandbox that needs no suite and no worker. Build systems are asked about a project in one.
pub struct StandaloneSandbox {
    pub sandbox: Sandbox,
    runtime: tokio::runtime::Runtime,
}

impl StandaloneSandbox {
    pub fn open(blueprint: Blueprint) -> Result<Self, SystemError> {
        Ok(Self { sandbox: Sandbox::open(Arc::new(blueprint), 1, "")?, runtime: scheduler()? })
    }

    /// Runs a command in the copy of `dir`, with the rights that `setup` has.
    pub fn run(&mut self, dir: &Path, command: &CommandLine) -> Result<Finished, SystemError> {
        let mut job = self.sandbox.job(command, dir, &self.sandbox.scratch.empty("tmp")?);
        job.set("LC_ALL", "C.UTF-8");
        self.runtime.block_on(async {
            let mut supervisor = Supervisor::start(self.sandbox.confinement(Access::Downloads).as_ref())?;
            let finished = supervisor.run(&job).await;
            supervisor.stop().await;
            finished
        })
    }
}

impl Drop for StandaloneSandbox {
    fn drop(&mut self) {
        // What is left of the copy goes when the cache is pruned.
        let _ = crate::sandbox::remove(self.sandbox.mirror());
    }
}

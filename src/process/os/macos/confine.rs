//! Confinement by `sandbox-exec`. macOS has no namespaces, so there is never a view, and nothing observes a command.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::process::Job;
use crate::process::confine::{Attempts, Confinement, Machine, ViewAddress};
use crate::process::os::seatbelt;
use crate::source::{Doing, SystemError};

/// The name of what confines commands that have no view.
pub const ACCESS_RULES: &str = "sandbox-exec";
pub const OBSERVES_CONNECTIONS: bool = false;

pub fn enter(_: &Confinement) -> io::Result<()> {
    Ok(())
}

/// The command that starts a job's program, without its arguments.
pub fn command(confinement: &Confinement, job: &Job) -> io::Result<Command> {
    // `sandbox-exec` would report a missing program by an exit status, which looks like a failed test.
    let program = which::which_in(job.program(), job.variable("PATH"), &job.dir);
    let program = program.map_err(|_| io::Error::from(rustix::io::Errno::NOENT))?;
    let mut command = Command::new("/usr/bin/sandbox-exec");
    command.args(seatbelt::arguments(confinement, job.is_observed)).arg(program);
    Ok(command)
}

pub fn spawn(_: &Confinement, command: &mut Command, _is_observed: bool) -> io::Result<(Child, Option<Monitor>)> {
    Ok((command.spawn()?, None))
}

pub fn scopes_signals() -> bool {
    true
}

/// With no monitor, nothing has to tell the machine's services from a test's own.
pub fn machine() -> Machine {
    Machine::default()
}

pub fn can_overlay(_: &Path) -> bool {
    false
}

pub fn keep_view() -> io::Result<()> {
    Err(io::Error::other("macOS has none"))
}

pub struct Monitor(Infallible);

impl Monitor {
    pub fn attempts(&self) -> Attempts {
        match self.0 {}
    }
}

pub struct View(Infallible);

impl View {
    pub fn start(stage: &Path, _written: &[PathBuf], _bytes: u64) -> Result<Self, SystemError> {
        Err(io::Error::other("macOS has none")).doing("set up namespaces in", stage)
    }

    pub fn address(&self) -> ViewAddress {
        match self.0 {}
    }

    pub fn layer(&self) -> PathBuf {
        match self.0 {}
    }

    pub fn root(&self) -> PathBuf {
        match self.0 {}
    }
}

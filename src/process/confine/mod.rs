//! Keeps commands from changing, signalling or reaching anything but their own.
//!
//! With namespaces, commands see the machine through an overlay ([`View`]) in which the copy lies at the
//! project's own path. Where namespaces are forbidden, Landlock refuses every write outside the copy.

mod calls;
mod landlock;
mod machine;
mod mounts;
mod namespaces;
mod syscalls;
mod view;

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use serde::{Deserialize, Serialize};

pub use landlock::scopes_signals;
pub use machine::Machine;
pub use mounts::can_overlay;
pub use syscalls::{Attempts, Monitor};
pub use view::{KEEP_VIEW, View, keep_view};

use super::{Job, Supervisor};
use crate::source::SystemError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mechanism {
    Namespaces,
    Landlock,
    /// The user has turned confinement off.
    Off,
}

/// What the commands of one supervisor may see and change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Confinement {
    /// Without a view, Landlock confines the commands.
    pub view: Option<view::Address>,
    /// Each folder or file of the copy, with the path at which a view shows it. It may have two.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// Each original that the copy does not hold, with a place at which a view shows it through its overlay.
    pub uncopied: Vec<(PathBuf, PathBuf)>,
    /// The user's paths that commands really change.
    pub writable: Vec<PathBuf>,
    /// Our folders that commands really change.
    pub scratch: Vec<PathBuf>,
    /// Our folders that commands only read.
    pub support: Vec<PathBuf>,
    /// Whether commands reach the network and the machine's sockets.
    pub has_network: bool,
    /// An observed command may not call the machine's services, even if it has the network.
    pub refuses_services: bool,
    pub machine: Machine,
}

impl Confinement {
    /// Confines this process, which is a supervisor that has started no thread yet.
    pub(super) fn enter(&self) -> io::Result<()> {
        if let Some(view) = &self.view {
            namespaces::enter(view, self)?;
        }
        drop_capabilities();
        Ok(())
    }

    /// Starts a command. A monitor comes with it if its system calls must be refused or `is_observed`.
    pub(super) fn spawn(&self, command: &mut Command, is_observed: bool) -> io::Result<(Child, Option<Monitor>)> {
        let uses_landlock = self.view.is_none();
        if !uses_landlock && !is_observed {
            return Ok((command.spawn()?, None));
        }
        let watched = syscalls::Watched {
            connections: !self.has_network || self.refuses_services,
            writes: uses_landlock && is_observed,
            metadata: uses_landlock,
        };
        // Landlock and seccomp bind only the thread that asks for them, so the supervisor stays free.
        let restricted = || {
            if uses_landlock {
                landlock::restrict(self).map_err(io::Error::other)?;
            }
            let listener = match watched.listen() {
                // The namespaces isolate the command even if it cannot be observed.
                Err(_) if !uses_landlock => None,
                other => other.map_err(|error| io::Error::other(format!("seccomp: {error}")))?,
            };
            Ok::<_, io::Error>((command.spawn()?, listener))
        };
        let (child, listener) =
            std::thread::scope(|scope| scope.spawn(restricted).join().expect("starting a command does not panic"))?;
        Ok((child, listener.map(|listener| Monitor::start(listener, self.clone())).transpose()?))
    }

    fn can_change(&self, path: &std::path::Path) -> bool {
        self.changeable().any(|folder| path.starts_with(folder))
    }

    /// The real paths that commands may change.
    fn changeable(&self) -> impl Iterator<Item = &PathBuf> {
        self.copies.iter().map(|(copy, _)| copy).chain(&self.writable).chain(&self.scratch)
    }
}

/// Root's commands keep the powers that ordinary programs use on files and on their own processes.
fn drop_capabilities() {
    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::KILL
        | CapabilitySet::SETGID
        | CapabilitySet::SETUID
        | CapabilitySet::SETFCAP
        | CapabilitySet::NET_BIND_SERVICE
        | CapabilitySet::SYS_CHROOT
        | CapabilitySet::AUDIT_WRITE;
    for capability in CapabilitySet::all().difference(kept).iter() {
        // This fails for an ordinary user, who has none to drop.
        let _ = remove_capability_from_bounding_set(capability);
    }
}

impl Mechanism {
    /// The strongest mechanism under which a command runs here, or why neither works.
    pub async fn find(scratch: &std::path::Path) -> Result<Self, String> {
        let with_namespaces = async {
            let view = View::start(scratch, &[], 1 << 28)?;
            try_command(Confinement { view: Some(view.address()), ..Confinement::default() }).await
        };
        let Err(namespaces) = with_namespaces.await else { return Ok(Self::Namespaces) };
        let Err(landlock) = try_command(Confinement::default()).await else { return Ok(Self::Landlock) };
        Err(format!("namespaces are not available ({}), nor is Landlock ({})", namespaces.cause, landlock.cause))
    }
}

async fn try_command(confinement: Confinement) -> Result<(), SystemError> {
    let mut supervisor = Supervisor::start(Some(&confinement))?;
    let job = Job { argv: vec!["/bin/sh".into(), "-c".into(), ":".into()], dir: "/".into(), ..Job::default() };
    let finished = supervisor.run(&job).await;
    supervisor.stop().await;
    match finished? {
        finished if finished.succeeded() => Ok(()),
        finished => Err(SystemError { action: "run a shell".into(), cause: io::Error::other(finished.output) }),
    }
}

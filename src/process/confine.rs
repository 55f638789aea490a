//! Keeps commands from changing, signalling or reaching anything but their own.
//!
//! With Linux's namespaces, commands see the machine through an overlay ([`View`]) in which the copy lies at the
//! project's own path. Elsewhere, the kernel's access rules refuse every write outside the copy.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::os::{ACCESS_RULES, View};
use super::{Job, Supervisor};
use crate::source::SystemError;

/// The first argument that turns the binary into the keeper of a view.
pub const KEEP_VIEW: &str = "__keep-view";

/// The means by which commands are confined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mechanism {
    Namespaces,
    /// Landlock on Linux, and `sandbox-exec` on macOS.
    AccessRules,
    /// The user has turned confinement off.
    Off,
}

/// What the commands of one supervisor may see and change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Confinement {
    /// Without a view, access rules confine the commands.
    pub view: Option<ViewAddress>,
    /// Each folder or file of the copy, with the path at which a view shows it. It may have two.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// Each original that the copy does not hold, with a place at which a view shows it through its overlay.
    pub uncopied: Vec<(PathBuf, PathBuf)>,
    /// The user's paths that commands really change.
    pub writable: Vec<PathBuf>,
    /// Folders of `mutate` that commands really change.
    pub scratch: Vec<PathBuf>,
    /// Folders of `mutate` that commands only read.
    pub support: Vec<PathBuf>,
    /// Whether commands reach the network and the machine's sockets.
    pub has_network: bool,
    /// An observed command may not call the machine's services, even if it has the network.
    pub refuses_services: bool,
    pub machine: Machine,
}

impl Confinement {
    pub fn can_change(&self, path: &Path) -> bool {
        self.changeable().any(|folder| path.starts_with(folder))
    }

    /// The real paths that commands may change.
    pub(super) fn changeable(&self) -> impl Iterator<Item = &PathBuf> {
        self.copies.iter().map(|(copy, _)| copy).chain(&self.writable).chain(&self.scratch)
    }
}

/// How a supervisor finds a view.
#[derive(Clone, Serialize, Deserialize)]
pub struct ViewAddress {
    pub keeper: u32,
    pub root: PathBuf,
}

/// The ports and sockets on which the machine's own services listen.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Machine {
    pub ports: BTreeSet<u16>,
    /// The paths of Unix sockets. An abstract one begins with `@`.
    pub sockets: BTreeSet<PathBuf>,
    /// A socket that is older than this cannot be a test's own.
    pub seen_at: Option<SystemTime>,
}

/// What a command tried beyond its confinement.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempts {
    /// Addresses on the network, and of the machine's services.
    pub outside: BTreeSet<String>,
    /// The first of them that is a service on this machine, and so can open the files that it is told of.
    pub service: Option<String>,
    /// The command was observed, and connected to nothing at all.
    pub is_silent: bool,
    pub refused_writes: BTreeSet<String>,
}

impl Attempts {
    pub fn add(&mut self, other: &Self) {
        self.outside.extend(other.outside.iter().cloned());
        self.refused_writes.extend(other.refused_writes.iter().cloned());
        self.service = self.service.take().or(other.service.clone());
        self.is_silent &= other.is_silent;
    }

    /// What to tell the user of the refused writes, if there were any.
    pub fn refusal(&self) -> Option<String> {
        let paths: Vec<&str> = self.refused_writes.iter().take(5).map(String::as_str).collect();
        (!paths.is_empty()).then(|| {
            format!(
                "This system forbids namespaces, so writes outside the copy are refused: {}. \
                 To let every mutant change such a place, add its folder to `writable` in mutate.toml",
                paths.join(", ")
            )
        })
    }
}

impl Mechanism {
    /// The strongest mechanism under which a command runs here, or why neither works.
    pub async fn find(scratch: &Path) -> Result<Self, String> {
        let with_namespaces = async {
            let view = View::start(scratch, &[], 1 << 28)?;
            try_command(Confinement { view: Some(view.address()), ..Confinement::default() }).await
        };
        let Err(namespaces) = with_namespaces.await else { return Ok(Self::Namespaces) };
        let Err(rules) = try_command(Confinement::default()).await else { return Ok(Self::AccessRules) };
        Err(format!("namespaces are not available ({}), nor is {ACCESS_RULES} ({})", namespaces.cause, rules.cause))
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

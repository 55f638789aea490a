//! What a process holds that a fork does not copy. Its children would share it with each other, or lack it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use procfs::process::{FDPermissions, FDTarget, MMPermissions, Process};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entanglement {
    Threads,
    Processes,
    Descriptor,
    SharedMemory,
}

impl Entanglement {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Threads => "the tests run threads, which a fork does not copy",
            Self::Processes => "the tests keep another process running, which forks would share",
            Self::Descriptor => "the tests keep a connection or a file open, which forks would share",
            Self::SharedMemory => "the tests use shared memory, which a fork does not copy",
        }
    }
}

#[derive(Default)]
pub struct Holdings {
    /// It is zero if the process could not be examined.
    threads: usize,
    /// What its descriptors lead to. Files that it only reads are left out, since runtimes look after their offsets.
    descriptors: BTreeSet<PathBuf>,
    /// The addresses of its shared, writable mappings.
    mappings: BTreeSet<u64>,
}

impl Holdings {
    pub fn of(process: Pid) -> Self {
        Self::read(process).unwrap_or_default()
    }

    fn read(id: Pid) -> procfs::ProcResult<Self> {
        let process = Process::new(id.as_raw_pid())?;
        let mut descriptors = BTreeSet::new();
        for descriptor in process.fd()?.flatten() {
            let link = PathBuf::from(format!("/proc/{}/fd/{}", id.as_raw_pid(), descriptor.fd));
            let is_harmless = match &descriptor.target {
                FDTarget::Path(path) if path.starts_with("/dev") => !path.starts_with("/dev/shm"),
                FDTarget::Path(path) => {
                    is_ours(path) || link.is_file() && !descriptor.mode().contains(FDPermissions::WRITE)
                }
                _ => false,
            };
            if !is_harmless {
                descriptors.extend(link.read_link());
            }
        }
        let shared = MMPermissions::SHARED | MMPermissions::WRITE;
        let mappings = process.maps()?.into_iter().filter(|map| map.perms.contains(shared)).map(|map| map.address.0);
        Ok(Self { threads: process.tasks()?.count(), descriptors, mappings: mappings.collect() })
    }

    /// What a trunk holds that its server did not.
    pub fn beyond(&self, server: &Self, has_processes: bool) -> Option<Entanglement> {
        if self.threads != 1 {
            Some(Entanglement::Threads)
        } else if has_processes {
            Some(Entanglement::Processes)
        } else if !self.descriptors.is_subset(&server.descriptors) {
            Some(Entanglement::Descriptor)
        } else if !self.mappings.is_subset(&server.mappings) {
            Some(Entanglement::SharedMemory)
        } else {
            None
        }
    }
}

/// Whether a process is still running, and is no child of the server.
pub fn is_running_apart(process: Pid, server: Option<Pid>) -> bool {
    let status = Process::new(process.as_raw_pid()).and_then(|process| process.stat());
    status.is_ok_and(|status| !matches!(status.state, 'Z' | 'X') && Pid::from_raw(status.ppid) != server)
}

/// Whether this is one of the FIFOs through which a trunk is asked to fork.
fn is_ours(path: &Path) -> bool {
    path.ends_with("trunk.ask") || path.ends_with("trunk.answer")
}

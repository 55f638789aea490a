//! What a process holds that a fork does not copy. Its children would share it with each other, or lack it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::os::{self, OpenFile};

/// Something that a trunk holds, and that keeps a fork of it from being exact.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ForkObstacle {
    Threads,
    Processes,
    Descriptor,
    SharedMemory,
}

impl ForkObstacle {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Threads => "the tests run threads, which a fork does not copy",
            Self::Processes => "the tests keep another process running, which forks would share",
            Self::Descriptor => "the tests keep a connection or a file open, which forks would share",
            Self::SharedMemory => "the tests use shared memory, which a fork does not copy",
        }
    }
}

/// The threads, descriptors and shared memory of a process at one moment.
#[derive(Default)]
pub struct Resources {
    /// It is zero if the process could not be examined.
    threads: u64,
    /// What its descriptors lead to. Files that it only reads are left out, since their offsets are looked after.
    descriptors: BTreeSet<PathBuf>,
    /// The addresses of its shared, writable mappings.
    mappings: BTreeSet<u64>,
}

impl Resources {
    pub fn of(process: Pid) -> Self {
        Self::read(process).unwrap_or_default()
    }

    fn read(process: Pid) -> Option<Self> {
        let files = os::open_files(process)?.into_iter();
        Some(Self {
            threads: os::status(process)?.threads,
            descriptors: files.filter(|file| !is_harmless(file)).map(|file| file.target).collect(),
            mappings: os::shared_mappings(process)?.into_iter().collect(),
        })
    }

    /// Finds something that this trunk holds and its server did not, so that the tests must have opened it.
    pub fn fork_obstacle(&self, server: &Self, has_processes: bool) -> Option<ForkObstacle> {
        if self.threads != 1 {
            Some(ForkObstacle::Threads)
        } else if has_processes {
            Some(ForkObstacle::Processes)
        } else if !self.descriptors.is_subset(&server.descriptors) {
            Some(ForkObstacle::Descriptor)
        } else if !self.mappings.is_subset(&server.mappings) {
            Some(ForkObstacle::SharedMemory)
        } else {
            None
        }
    }
}

/// Whether a process is still running, and is no child of the server.
pub fn is_running_apart(process: Pid, server: Option<Pid>) -> bool {
    os::status(process).is_some_and(|status| status.is_running && status.parent != server)
}

fn is_harmless(file: &OpenFile) -> bool {
    let path = &file.target;
    if path.starts_with("/dev") {
        return !path.starts_with("/dev/shm");
    }
    // A trunk is asked to fork through these two FIFOs.
    path.ends_with("trunk.ask") || path.ends_with("trunk.answer") || file.is_regular && !file.is_writable
}

//! How many threads a command runs and how much it writes, so that a runaway can be ended.

use std::path::PathBuf;

use rustix::process::{Pid, getpid};
use serde::{Deserialize, Serialize};

use super::os;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// The threads of all its processes at one time.
    pub threads: u64,
    pub written_bytes: u64,
}

impl Usage {
    pub fn max(self, other: Self) -> Self {
        Self { threads: self.threads.max(other.threads), written_bytes: self.written_bytes.max(other.written_bytes) }
    }

    /// The cap for a command that uses this much with no mutation, if it may count on this many free bytes.
    pub fn cap(self, free_bytes: u64) -> Self {
        let usual = Self { threads: 512, written_bytes: (free_bytes / 2).clamp(16 << 20, 1 << 30) };
        usual.max(Self { threads: self.threads * 4, written_bytes: self.written_bytes * 4 })
    }
}

/// Measures the peak usage of the command that is running.
pub struct Meter {
    /// A folder on each file system that the command may fill, with its free bytes at the start.
    disks: Vec<(PathBuf, u64)>,
    written_before: u64,
    pub peak: Usage,
}

impl Meter {
    pub fn start(disks: &[PathBuf]) -> Self {
        let disks = disks.iter().filter_map(|folder| Some((folder.clone(), free_bytes(folder)?))).collect();
        Self { disks, written_before: os::written_bytes(getpid()), peak: Usage::default() }
    }

    /// Takes a reading of the processes that are left. Those that this one has waited for count as its own.
    pub fn read(&mut self, processes: &[Pid]) {
        let threads = processes.iter().filter_map(|&pid| os::status(pid)).map(|status| status.threads);
        let written_bytes = processes.iter().copied().map(os::written_bytes).sum::<u64>()
            + os::written_bytes(getpid()).saturating_sub(self.written_before);
        self.peak = self.peak.max(Usage { threads: threads.sum(), written_bytes });
    }

    /// Whether the command has written more than `bytes` to disk. Its output, and files that it has deleted again,
    /// count as written but fill no disk, so free space must have shrunk too.
    pub fn has_filled(&self, bytes: u64) -> bool {
        let has_shrunk =
            |(folder, before): &(PathBuf, u64)| free_bytes(folder).is_some_and(|now| now + bytes / 2 < *before);
        self.peak.written_bytes > bytes && self.disks.iter().any(has_shrunk)
    }
}

pub fn free_bytes(folder: &std::path::Path) -> Option<u64> {
    rustix::fs::statvfs(folder).ok().map(|disk| disk.f_bavail * disk.f_frsize)
}

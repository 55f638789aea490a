//! What Linux tells of processes, through `/proc`.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use procfs::process::{FDPermissions, MMPermissions, Process};
use rustix::process::{Pid, PidfdFlags};

use crate::process::os::{OpenFile, ProcessStatus};

/// Makes orphans children of this process, and not of init. Returns false if the system refuses.
pub fn adopt_orphans() -> bool {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_ok()
}

/// A descriptor that becomes readable when a process ends.
pub struct Exit(OwnedFd);

impl Exit {
    pub fn watch(pid: Pid) -> Option<Self> {
        rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok().map(Self)
    }

    /// On Linux, only the parent learns how a process ended.
    pub fn status(&self) -> Option<ExitStatus> {
        None
    }
}

impl AsFd for Exit {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// This binary, even if it has been replaced on disk since it started.
pub fn own_program() -> std::io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// The machine's memory, or the container's limit if that is lower.
pub fn physical_memory() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = system.totalram * u64::from(system.mem_unit);
    let allowed = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
    allowed.and_then(|text| text.trim().parse().ok()).map_or(installed, |limit: u64| limit.min(installed))
}

fn open(pid: Pid) -> Option<Process> {
    Process::new(pid.as_raw_pid()).ok()
}

fn threads(pid: Pid) -> impl Iterator<Item = procfs::process::Task> {
    open(pid).and_then(|process| process.tasks().ok()).into_iter().flatten().flatten()
}

pub fn all_processes() -> Vec<Pid> {
    procfs::process::all_processes().into_iter().flatten().flatten().filter_map(|one| Pid::from_raw(one.pid)).collect()
}

pub fn children(pid: Pid) -> Vec<Pid> {
    let children = threads(pid).flat_map(|thread| thread.children().unwrap_or_default());
    children.filter_map(|child| Pid::from_raw(child as i32)).collect()
}

pub fn status(pid: Pid) -> Option<ProcessStatus> {
    let stat = open(pid)?.stat().ok()?;
    Some(ProcessStatus {
        parent: Pid::from_raw(stat.ppid),
        started: stat.starttime,
        is_running: !matches!(stat.state, 'Z' | 'X'),
        threads: stat.num_threads as u64,
    })
}

pub fn resident_bytes(pid: Pid) -> u64 {
    open(pid).and_then(|process| process.statm().ok()).map_or(0, |pages| pages.resident * procfs::page_size())
}

/// The longest that any thread of the process has been ready to run without a processor.
pub fn stalled(pid: Pid) -> Duration {
    let waits = threads(pid).filter_map(|thread| thread.schedstat().ok()).map(|times| times.run_delay);
    Duration::from_nanos(waits.max().unwrap_or(0))
}

/// The processor time of the process, and of the children that it has waited for.
pub fn worked(pid: Pid) -> Duration {
    let stat = open(pid).and_then(|process| process.stat().ok());
    let ticks = stat.map_or(0, |stat| stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64);
    Duration::from_millis(ticks * 1000 / procfs::ticks_per_second())
}

/// What the process has written, together with the children that it has waited for.
pub fn written_bytes(pid: Pid) -> u64 {
    open(pid).and_then(|process| process.io().ok()).map_or(0, |io| io.wchar.max(io.write_bytes))
}

pub fn open_files(pid: Pid) -> Option<Vec<OpenFile>> {
    let describe = |file: procfs::process::FDInfo| {
        let link = PathBuf::from(format!("/proc/{}/fd/{}", pid.as_raw_pid(), file.fd));
        Some(OpenFile {
            descriptor: file.fd,
            target: link.read_link().ok()?,
            is_regular: link.is_file(),
            is_writable: file.mode().contains(FDPermissions::WRITE),
        })
    };
    Some(open(pid)?.fd().ok()?.flatten().filter_map(describe).collect())
}

/// Where the next read of an open file would begin.
pub fn offset(pid: Pid, descriptor: i32) -> Option<u64> {
    let text = std::fs::read_to_string(format!("/proc/{}/fdinfo/{descriptor}", pid.as_raw_pid())).ok()?;
    text.lines().next()?.strip_prefix("pos:")?.trim().parse().ok()
}

/// The addresses of the writable memory that a fork would share and not copy.
pub fn shared_mappings(pid: Pid) -> Option<Vec<u64>> {
    let shared = MMPermissions::SHARED | MMPermissions::WRITE;
    let mappings = open(pid)?.maps().ok()?.into_iter();
    Some(mappings.filter(|mapping| mapping.perms.contains(shared)).map(|mapping| mapping.address.0).collect())
}

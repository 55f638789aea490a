//! What the system knows of this process's descendants. Only Linux can name them all.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::Pid;

/// Makes orphans children of this process, not of init.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// A descriptor that becomes readable when the process ends.
#[cfg(target_os = "linux")]
pub fn exit_notice(pid: Pid) -> Option<OwnedFd> {
    rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
pub fn exit_notice(_: Pid) -> Option<OwnedFd> {
    None
}

/// This binary, even if it has been replaced on disk since it started.
pub fn own_program() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

#[cfg(target_os = "linux")]
pub fn physical_memory() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = system.totalram as u64 * u64::from(system.mem_unit);
    let allowed = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
    allowed.and_then(|text| text.trim().parse().ok()).map_or(installed, |limit: u64| limit.min(installed))
}

#[cfg(not(target_os = "linux"))]
pub fn physical_memory() -> u64 {
    8 << 30
}

fn threads(pid: Pid) -> impl Iterator<Item = PathBuf> {
    let listing = std::fs::read_dir(format!("/proc/{}/task", pid.as_raw_pid()));
    listing.into_iter().flatten().flatten().map(|entry| entry.path())
}

fn numbers(path: PathBuf) -> Vec<u64> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

pub fn descendants() -> Vec<Pid> {
    let mut found = vec![rustix::process::getpid()];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        let children = threads(parent).flat_map(|thread| numbers(thread.join("children")));
        found.extend(children.filter_map(|child| Pid::from_raw(child as i32)));
        next += 1;
    }
    found.split_off(1)
}

pub fn resident_bytes(pid: Pid) -> u64 {
    let pages = numbers(format!("/proc/{}/statm", pid.as_raw_pid()).into());
    pages.get(1).map_or(0, |resident| resident * rustix::param::page_size() as u64)
}

/// The longest that any thread of the process has been ready to run without a processor.
pub fn stalled(pid: Pid) -> Duration {
    let waits = threads(pid).filter_map(|thread| numbers(thread.join("schedstat")).get(1).copied());
    Duration::from_nanos(waits.max().unwrap_or(0))
}

/// The processor time of the process, and of the children that it has waited for.
pub fn worked(pid: Pid) -> Duration {
    let status = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    // The name of the program comes before, in brackets, and may hold anything.
    let fields = String::from_utf8_lossy(status.rsplit(|&byte| byte == b')').next().unwrap_or_default());
    let ticks: u64 = fields.split_whitespace().skip(11).take(4).filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

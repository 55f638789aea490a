//! Proves that a command cannot end in time, so that nobody has to wait for its timeout.
//!
//! `cycle` shows that a thread repeats itself, and `drift` that it only counts. That ends the matter if all
//! other threads wait for something that only it could do. If all wait so, they are deadlocked. Whatever
//! cannot be shown in these ways, such as a loop that allocates, is left to the clock.

mod cycle;
#[cfg(target_arch = "x86_64")]
mod drift;
mod held;
mod mappings;
#[cfg(target_arch = "x86_64")]
mod steps;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use held::{Held, system_call};
use libc::pid_t;
use mappings::Mappings;

/// A wait that ends later than this, and than the time limit, cannot matter to any test.
const FAR_SECONDS: i64 = 45;
/// PHP always catches SIGPROF, which saves no test: its time limit is fatal, and a profiler only takes note.
const TIMER_SIGNALS: [i32; 2] = [libc::SIGALRM, libc::SIGVTALRM];

#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn outlasts(processes: &[pid_t], limit: Duration) -> bool {
    let threads = |pid: pid_t| {
        fs::read_dir(format!("/proc/{pid}/task"))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(move |entry| Some((pid, entry.file_name().to_str()?.parse().ok()?)))
    };
    let busy = || -> Vec<(pid_t, pid_t)> {
        processes
            .iter()
            .flat_map(|&pid| threads(pid))
            .filter(|&(_, tid)| waits_for_others(tid, limit) != Some(true))
            .collect()
    };
    let spinning = busy();
    if processes.iter().any(|&pid| has_timer(pid) != Some(false)) {
        return false;
    }
    if spinning.is_empty() {
        // Threads that wake each other in turn can all be found waiting, but not without having run in between.
        let runs = || -> Option<Vec<String>> {
            let all = processes.iter().flat_map(|&pid| threads(pid));
            all.map(|(_, tid)| fs::read_to_string(format!("/proc/{tid}/schedstat")).ok()).collect()
        };
        let before = runs().filter(|runs| !runs.is_empty() && runs.iter().all(|run| !run.starts_with("0 ")));
        let is_apart = processes.iter().all(|&pid| Mappings::of(pid).is_some_and(|mappings| !mappings.writes_shared));
        return is_apart && before.is_some() && busy().is_empty() && runs() == before;
    }
    let Some(held) = spinning.iter().map(|&(_, tid)| Held::new(tid)).collect::<Option<Vec<Held>>>() else {
        return false;
    };
    // One thread at a time is watched, so of several it must be known that none changes what another reads.
    let go_on = || matches!(&held[..], [thread] if cycle::repeats(thread) == Some(true));
    #[cfg(target_arch = "x86_64")]
    let go_on = || {
        let laps: Option<Vec<_>> = held.iter().map(|thread| steps::lasting(thread, limit)).collect();
        laps.is_some_and(|laps| drift::are_apart(&laps)) || go_on()
    };
    go_on() && busy() == spinning
}

fn has_timer(pid: pid_t) -> Option<bool> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let caught = u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigCgt:"))?.trim(), 16).ok()?;
    let has_posix_timer = fs::read(format!("/proc/{pid}/timers")).is_ok_and(|timers| !timers.is_empty());
    Some(has_posix_timer || TIMER_SIGNALS.iter().any(|signal| caught >> (signal - 1) & 1 == 1))
}

fn waits_for_others(tid: pid_t, limit: Duration) -> Option<bool> {
    let (call, arguments) = system_call(tid)?;
    if call != libc::SYS_futex {
        return Some(call == libc::SYS_wait4 || call == libc::SYS_waitid);
    }
    let (operation, deadline) = (*arguments.get(1)? as i32, *arguments.get(3)?);
    let mut seconds = [0; 8];
    if deadline != 0 {
        File::open(format!("/proc/{tid}/mem")).ok()?.read_exact_at(&mut seconds, deadline).ok()?;
    }
    let is_monotonic = operation & !libc::FUTEX_PRIVATE_FLAG == libc::FUTEX_WAIT_BITSET;
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).tv_sec;
    Some(
        deadline == 0
            || is_monotonic && i64::from_ne_bytes(seconds) > now + FAR_SECONDS.max(limit.as_secs() as i64 + 1),
    )
}

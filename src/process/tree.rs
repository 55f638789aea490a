//! The descendants of a supervisor, and how they are ended.

use std::collections::{HashMap, HashSet};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitOptions};

use super::os;

/// The time between TERM and KILL.
const GRACE: Duration = Duration::from_millis(250);

static ADOPTS_ORPHANS: LazyLock<bool> = LazyLock::new(os::adopt_orphans);
/// The descendants that the last search found, each with the time at which it started.
static KNOWN: LazyLock<Mutex<HashMap<Pid, u64>>> = LazyLock::new(Mutex::default);

/// Whether a descendant whose parent ends becomes a child of this process. The first call asks the system for that.
pub fn adopts_orphans() -> bool {
    *ADOPTS_ORPHANS
}

pub fn is_running(pid: Pid) -> bool {
    os::status(pid).is_some_and(|status| status.is_running)
}

/// Every descendant but the `spared`.
pub fn descendants(spared: &[Pid]) -> Vec<Pid> {
    let mut found = if adopts_orphans() { with_offspring(vec![process::getpid()]) } else { search_all_processes() };
    found.retain(|pid| *pid != process::getpid() && !spared.contains(pid));
    found
}

/// These processes and all their descendants.
fn with_offspring(mut found: Vec<Pid>) -> Vec<Pid> {
    let mut seen: HashSet<Pid> = found.iter().copied().collect();
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(os::children(parent).into_iter().filter(|&child| seen.insert(child)));
        next += 1;
    }
    found
}

/// An orphan that went to init is still in our session, or else it was seen before its parent ended.
fn search_all_processes() -> Vec<Pid> {
    let (own, mut known) = (process::getpid(), KNOWN.lock().expect("no panic"));
    // Only a process that leads a session has given it its id, so the user's own session never matches.
    let is_ours = |&pid: &Pid| {
        // SAFETY: the call has no pointers. That of `rustix` cannot return the session 0 of a kernel's thread.
        pid == own
            || unsafe { libc::getsid(pid.as_raw_pid()) } == own.as_raw_pid()
            || known.get(&pid).is_some_and(|&started| os::status(pid).is_some_and(|now| now.started == started))
    };
    let found = with_offspring(os::all_processes().into_iter().filter(is_ours).collect());
    let running = |pid: Pid| os::status(pid).filter(|status| status.is_running).map(|status| (pid, status.started));
    *known = found.into_iter().filter_map(running).collect();
    known.keys().copied().collect()
}

/// Kills a runaway command at once, with no TERM before. All its processes are stopped first, so that none can fork
/// meanwhile.
pub fn freeze_and_kill(spared: &[Pid]) {
    let mut stopped = HashSet::new();
    loop {
        let running: Vec<Pid> = descendants(spared).into_iter().filter(|pid| !stopped.contains(pid)).collect();
        if running.is_empty() {
            break;
        }
        for &pid in &running {
            // A group is stopped in one step, which no fork can slip through. It exists only if this process made it.
            let _ = process::kill_process_group(pid, Signal::STOP);
            let _ = process::kill_process(pid, Signal::STOP);
        }
        stopped.extend(running);
    }
    for pid in descendants(spared) {
        let _ = process::kill_process(pid, Signal::KILL);
    }
}

/// Ends every descendant but the `spared`, and waits until they are gone.
pub fn end_all(spared: &[Pid]) {
    let started = Instant::now();
    let mut has_warned = false;
    loop {
        let has_children = match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => true,
            Err(_) => false,
        };
        if !has_children && adopts_orphans() {
            return;
        }
        let left = descendants(spared);
        let is_done = left.is_empty() && !(has_children && spared.is_empty());
        // A process of another user, or one stuck in the kernel, is beyond our reach.
        if is_done || started.elapsed() > GRACE * 40 {
            return;
        }
        let is_overdue = started.elapsed() > GRACE;
        if is_overdue || !has_warned {
            for pid in left {
                let _ = process::kill_process(pid, if is_overdue { Signal::KILL } else { Signal::TERM });
            }
            has_warned = true;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
}

//! Proves that a command cannot end in time, so that nobody has to wait for its timeout.
//!
//! A thread that returns to the very same registers and memory, with no system call in between, will
//! do so for ever; `drift` shows the like of one that counts. That ends the matter if all other threads
//! wait for something that only it could do. If all wait so, they are deadlocked. Whatever cannot be
//! shown in these ways, such as a loop that allocates, is left to the clock.

#[cfg(target_arch = "x86_64")]
mod drift;
mod held;
#[cfg(target_arch = "x86_64")]
mod steps;

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use held::Held;
use libc::{c_long, pid_t};

/// How long one thread is watched for a state that it has been in.
const EFFORT: Duration = Duration::from_millis(100);
/// More writable memory than this takes too long to compare.
const MAX_MEMORY: u64 = 96 << 20;
/// A wait that ends later than this cannot matter to any test.
const FAR_SECONDS: i64 = 45;
/// PHP always catches SIGPROF, which saves no test: its time limit is fatal, and a profiler only takes note.
const TIMER_SIGNALS: [i32; 2] = [libc::SIGALRM, libc::SIGVTALRM];

pub fn outlasts(processes: &[pid_t], limit: Duration) -> bool {
    let threads = |pid: pid_t| {
        fs::read_dir(format!("/proc/{pid}/task"))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(move |entry| Some((pid, entry.file_name().to_str()?.parse().ok()?)))
    };
    let busy = || -> Vec<(pid_t, pid_t)> {
        processes.iter().flat_map(|&pid| threads(pid)).filter(|&(_, tid)| waits_for_others(tid) != Some(true)).collect()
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
    let counts_on = matches!(&held[..], [thread] if counts_past(thread, limit) == Some(true));
    (counts_on || held.iter().all(|thread| cycles(thread) == Some(true))) && busy() == spinning
}

fn has_timer(pid: pid_t) -> Option<bool> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let caught = u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigCgt:"))?.trim(), 16).ok()?;
    let has_posix_timer = fs::read(format!("/proc/{pid}/timers")).is_ok_and(|timers| !timers.is_empty());
    Some(has_posix_timer || TIMER_SIGNALS.iter().any(|signal| caught >> (signal - 1) & 1 == 1))
}

/// The system call that a blocked thread is in, its arguments, and last its instruction pointer.
fn system_call(tid: pid_t) -> Option<(c_long, Vec<u64>)> {
    let text = fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
    let mut words = text.split_whitespace();
    Some((
        words.next()?.parse().ok()?,
        words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect(),
    ))
}

fn waits_for_others(tid: pid_t) -> Option<bool> {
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
    Some(deadline == 0 || is_monotonic && i64::from_ne_bytes(seconds) > now + FAR_SECONDS)
}

#[derive(Default)]
struct Mappings {
    writable: Vec<Range<u64>>,
    /// What another process or the kernel could change.
    shared: Vec<Range<u64>>,
    writes_shared: bool,
    /// The code that reads the clock without a system call.
    clock: Range<u64>,
}

impl Mappings {
    fn of(tid: pid_t) -> Option<Self> {
        let mut mappings = Self::default();
        for line in fs::read_to_string(format!("/proc/{tid}/maps")).ok()?.lines() {
            let (range, rest) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            match rest.as_bytes() {
                _ if line.ends_with("[vdso]") => mappings.clock = range,
                _ if line.contains("[vvar") => mappings.shared.push(range),
                [_, b'w', _, b'p', ..] => mappings.writable.push(range),
                [_, access, _, b's', ..] => {
                    mappings.writes_shared |= *access == b'w';
                    mappings.shared.push(range);
                }
                _ => {}
            }
        }
        Some(mappings)
    }
}

/// Stops the thread at random moments, until two of them find it in the same state.
fn cycles(thread: &Held) -> Option<bool> {
    let Mappings { writable, writes_shared, clock, .. } = Mappings::of(thread.0)?;
    if writes_shared || writable.iter().map(|range| range.end - range.start).sum::<u64>() > MAX_MEMORY {
        return None;
    }
    let memory = thread.memory()?;
    let (started, mut bytes, mut last) = (Instant::now(), Vec::new(), None);
    let mut seen: HashMap<blake3::Hash, Option<blake3::Hash>> = HashMap::new();
    while started.elapsed() < EFFORT {
        thread.run_briefly()?;
        let (call, place) = system_call(thread.0)?;
        if call != -1 || clock.contains(place.last()?) {
            return None;
        }
        let registers = blake3::hash(&thread.registers()?);
        // A thread that was not given the processor has the same state too.
        if last.replace(registers) == Some(registers) {
            continue;
        }
        let Some(earlier) = seen.get_mut(&registers) else {
            seen.insert(registers, None);
            continue;
        };
        let mut hasher = blake3::Hasher::new();
        for range in &writable {
            bytes.resize((range.end - range.start) as usize, 0);
            memory.read_exact_at(&mut bytes, range.start).ok()?;
            hasher.update(&bytes);
        }
        if earlier.replace(hasher.finalize()) == Some(hasher.finalize()) {
            return Some(true);
        }
    }
    Some(false)
}

/// Follows the thread for ever more steps, since what first looks like its loop may be an inner one.
#[cfg(target_arch = "x86_64")]
fn counts_past(thread: &Held, limit: Duration) -> Option<bool> {
    /// More than any processor manages in one thread.
    const INSTRUCTIONS_PER_NANOSECOND: u128 = 30;
    /// About a tenth of a second's worth.
    const MAX_STEPS: usize = 4096;
    // A step would wait for as long as a system call does.
    system_call(thread.0).filter(|&(call, _)| call == -1)?;
    let mut stepper = steps::Stepper::new(thread, Mappings::of(thread.0)?.shared)?;
    let mut steps = Vec::new();
    while steps.len() < MAX_STEPS {
        steps.push(stepper.step()?);
        let lap = steps.len().is_power_of_two().then(|| drift::lap(&steps)).flatten();
        if lap.is_some_and(|lap| drift::lasts(&steps, lap, limit.as_nanos() * INSTRUCTIONS_PER_NANOSECOND)) {
            return Some(true);
        }
    }
    Some(false)
}

#[cfg(not(target_arch = "x86_64"))]
fn counts_past(_: &Held, _: Duration) -> Option<bool> {
    None
}

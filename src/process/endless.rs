//! Proves that a command can never end, so that nobody has to wait for its timeout.
//!
//! A thread that returns to the very same registers and memory, with no system call in between, will
//! do so for ever. That ends the matter if all other threads wait for something that only it could do.
//! If all wait so, they are deadlocked. Whatever cannot be shown in these ways, such as a loop that
//! counts or allocates, is left to the clock.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use libc::{c_long, c_void, pid_t};

/// How long one thread is watched.
const EFFORT: Duration = Duration::from_millis(100);
/// More writable memory than this takes too long to compare.
const MAX_MEMORY: u64 = 96 << 20;
/// A wait that ends later than this cannot matter to any test.
const FAR_SECONDS: i64 = 45;
/// The register set of x86's wide vectors; elsewhere asking for it fails, which does no harm.
const EXTENDED_STATE: i32 = 0x202;
const TIMER_SIGNALS: [i32; 3] = [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF];

pub fn is_endless(processes: &[pid_t]) -> bool {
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
        let is_apart = processes.iter().all(|&pid| mappings(pid).is_some());
        return is_apart && before.is_some() && busy().is_empty() && runs() == before;
    }
    let Some(held) = spinning.iter().map(|&(_, tid)| Held::new(tid)).collect::<Option<Vec<Held>>>() else {
        return false;
    };
    held.iter().all(|thread| thread.cycles() == Some(true)) && busy() == spinning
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

/// The writable memory, and the code that reads the clock without a system call.
fn mappings(tid: pid_t) -> Option<(Vec<Range<u64>>, Range<u64>)> {
    let (mut writable, mut clock) = (Vec::new(), 0..0);
    for line in fs::read_to_string(format!("/proc/{tid}/maps")).ok()?.lines() {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        match rest.as_bytes() {
            _ if line.ends_with("[vdso]") => clock = range,
            [_, b'w', _, b'p', ..] => writable.push(range),
            // Another process could change shared memory.
            [_, b'w', ..] => return None,
            _ => {}
        }
    }
    (writable.iter().map(|range| range.end - range.start).sum::<u64>() <= MAX_MEMORY).then_some((writable, clock))
}

/// One of our descendants' threads, stopped until this is dropped.
struct Held(pid_t);

impl Held {
    fn new(tid: pid_t) -> Option<Self> {
        let held = Self(tid);
        held.ask(libc::PTRACE_SEIZE as _, 0, libc::PTRACE_O_TRACESYSGOOD as *mut c_void)?;
        held.stop().map(|()| held)
    }

    fn ask(&self, request: c_long, address: usize, data: *mut c_void) -> Option<()> {
        // SAFETY: only GETREGSET writes through `data`, and its caller passes a live buffer.
        (unsafe { libc::syscall(libc::SYS_ptrace, request, self.0 as c_long, address, data) } == 0).then_some(())
    }

    /// `None` if it stopped for any reason but our asking: a system call, a signal or its end.
    fn stop(&self) -> Option<()> {
        self.ask(libc::PTRACE_INTERRUPT as _, 0, std::ptr::null_mut())?;
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        let waited = unsafe { libc::waitpid(self.0, &mut status, libc::__WALL) };
        (waited == self.0 && libc::WIFSTOPPED(status) && status >> 16 == libc::PTRACE_EVENT_STOP).then_some(())
    }

    /// The general registers, and the floating-point and vector ones.
    fn registers(&self) -> Option<Vec<u8>> {
        let sets = [libc::NT_PRSTATUS, libc::NT_PRFPREG, EXTENDED_STATE].map(|set| {
            let mut bytes = vec![0_u8; 16 << 10];
            let mut buffer = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
            self.ask(libc::PTRACE_GETREGSET as _, set as usize, (&raw mut buffer).cast())?;
            bytes.truncate(buffer.iov_len);
            Some(bytes)
        });
        sets[0].is_some().then(|| sets.into_iter().flatten().flatten().collect())
    }

    /// Stops the thread at random moments, until two of them find it in the same state.
    fn cycles(&self) -> Option<bool> {
        let (writable, clock) = mappings(self.0)?;
        let memory = File::open(format!("/proc/{}/mem", self.0)).ok()?;
        let (started, mut bytes, mut last) = (Instant::now(), Vec::new(), None);
        let mut seen: HashMap<blake3::Hash, Option<blake3::Hash>> = HashMap::new();
        while started.elapsed() < EFFORT {
            self.ask(libc::PTRACE_SYSCALL as _, 0, std::ptr::null_mut())?;
            std::thread::sleep(Duration::from_micros(10));
            self.stop()?;
            let (call, place) = system_call(self.0)?;
            if call != -1 || clock.contains(place.last()?) {
                return None;
            }
            let registers = blake3::hash(&self.registers()?);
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
}

impl Drop for Held {
    fn drop(&mut self) {
        self.ask(libc::PTRACE_DETACH as _, 0, std::ptr::null_mut());
    }
}

//! Watches a program's global and static variables, to learn which of its tests change them.
//!
//! The system stops the program each time that it prints, so a line that ends a test is read
//! together with the memory as that test left it.

use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

/// Of larger tables and buffers, only so much is compared after each test.
const MAX_BYTES: u64 = 1 << 20;
const MAX_WRITES: usize = 200_000;
const WORD: usize = 8;
/// Linux's `F_SETSIG`.
const SET_SIGNAL: i32 = 10;

/// A word of static memory that has changed since the marked line before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    /// The position of the marked line that came next.
    pub mark: usize,
    pub address: u64,
    /// The bytes that changed were zero.
    pub fills: bool,
}

/// Has the command stopped after each write to the pipe that `output` reads.
pub fn stop_at_output(command: &mut Command, output: &PipeReader) {
    let output = output.as_raw_fd();
    let arm = move || {
        // SAFETY: both calls are safe between fork and exec, and take no pointers.
        let set = |what: i32, value: i32| unsafe { libc::fcntl(output, what, value) } == 0;
        let is_armed = set(libc::F_SETOWN, rustix::process::getpid().as_raw_pid())
            && set(SET_SIGNAL, libc::SIGSTOP)
            && set(libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK);
        if is_armed { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    if cfg!(target_os = "linux") {
        // Lazy binding would show as a change in the first test to call each library function.
        command.env("LD_BIND_NOW", "1");
        // SAFETY: `arm` allocates nothing and takes no lock.
        unsafe { command.pre_exec(arm) };
    }
}

#[derive(Default)]
pub struct Statics {
    /// Each range of addresses with what it last held.
    ranges: Option<Vec<(u64, Vec<u8>)>>,
    marks: usize,
    pub writes: Vec<Write>,
}

impl Statics {
    /// Looks at the stopped program, which has printed so many marked lines.
    pub fn look(&mut self, pid: Pid, marks: usize) {
        let is_first = self.ranges.is_none();
        let earlier_marks = std::mem::replace(&mut self.marks, marks);
        if !is_first && marks == earlier_marks {
            return;
        }
        let folder = format!("/proc/{}", pid.as_raw_pid());
        let Ok(memory) = File::open(format!("{folder}/mem")) else { return };
        let ranges = self.ranges.get_or_insert_with(|| {
            let maps = fs::read_to_string(format!("{folder}/maps")).unwrap_or_default();
            static_ranges(&maps)
                .map(|range| (range.start, vec![0; (range.end - range.start).min(MAX_BYTES) as usize]))
                .collect()
        });
        for (start, before) in ranges {
            let mut now = vec![0; before.len()];
            if memory.read_exact_at(&mut now, *start).is_err() || now == *before {
                continue;
            }
            let words = (*start..).step_by(WORD).zip(before.chunks(WORD).zip(now.chunks(WORD)));
            let write = |(address, (old, new)): (u64, (&[u8], &[u8]))| {
                let fills = old.iter().zip(new).all(|(old, new)| old == new || *old == 0);
                (old != new && !is_first).then_some(Write { mark: earlier_marks, address, fills })
            };
            self.writes.extend(words.filter_map(write).take(MAX_WRITES - self.writes.len()));
            *before = now;
        }
    }
}

/// The writable parts of the program and of libraries that are not the system's, each with the zeroed part after it.
fn static_ranges(maps: &str) -> impl Iterator<Item = Range<u64>> {
    let mut last_end = 0;
    maps.lines().filter_map(move |line| {
        let fields: Vec<&str> = line.splitn(6, ' ').collect();
        let (start, end) = fields.first()?.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let file = fields.get(5).map_or("", |file| file.trim());
        let is_ours = file.starts_with('/') && !["/usr/lib", "/lib"].iter().any(|folder| file.starts_with(folder));
        let is_static = *fields.get(1)? == "rw-p" && (is_ours || file.is_empty() && range.start == last_end);
        last_end = if is_static && is_ours { range.end } else { 0 };
        is_static.then_some(range)
    })
}

//! A thread that returns to the very same registers and memory, with no system call in between, will do so for ever.

use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use super::held::Held;
use super::mappings::Mappings;

/// How long the thread is watched.
const EFFORT: Duration = Duration::from_millis(100);
/// More memory than this takes too long to compare, and more addresses too long to look through.
const MAX_MEMORY: u64 = 96 << 20;
const MAX_ADDRESSES: u64 = 4 << 30;
/// A breakpoint on x86, and no instruction on Arm.
const TRAP: u8 = 0xCC;
/// In an entry of `pagemap`, the bits of a page that is in memory or in swap.
const IN_USE: u64 = 3 << 62;

/// Stops the thread at random moments, until two of them find it in the same state.
pub fn repeats(thread: &Held) -> Option<bool> {
    let Mappings { writable, writes_shared, clock, .. } = Mappings::of(thread.0)?;
    if writes_shared || size(&writable) > MAX_ADDRESSES {
        return None;
    }
    // The clock is no part of the state. Whoever reads it now stops; the command is about to be ended anyway.
    thread.memory()?.write_all_at(&vec![TRAP; (clock.end - clock.start) as usize], clock.start).ok()?;
    let (started, mut last) = (Instant::now(), None);
    let (mut seen, mut states) = (HashSet::new(), HashSet::new());
    while started.elapsed() < EFFORT {
        thread.run_briefly()?;
        thread.is_outside_kernel().then_some(())?;
        let registers = blake3::hash(&thread.registers()?);
        // A thread that was not given the processor has the same state too.
        let has_moved = last.replace(registers) != Some(registers);
        if has_moved && !seen.insert(registers) && !states.insert((registers, hash_memory(thread, &writable)?)) {
            return Some(true);
        }
    }
    Some(false)
}

fn size(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// Leaves out the pages that have never been touched.
fn hash_memory(thread: &Held, writable: &[Range<u64>]) -> Option<blake3::Hash> {
    let (page, map) = (rustix::param::page_size() as u64, File::open(format!("/proc/{}/pagemap", thread.0)).ok()?);
    let (mut used, mut bytes) = (Vec::new(), Vec::new());
    for range in writable {
        bytes.resize(((range.end - range.start) / page * 8) as usize, 0);
        map.read_exact_at(&mut bytes, range.start / page * 8).ok()?;
        let is_used = |entry: &[u8; 8]| u64::from_ne_bytes(*entry) & IN_USE != 0;
        let mut start = range.start;
        for alike in bytes.as_chunks().0.chunk_by(|one, next| is_used(one) == is_used(next)) {
            let end = start + alike.len() as u64 * page;
            used.extend(is_used(&alike[0]).then_some(start..end));
            start = end;
        }
    }
    let (memory, mut hasher) = (thread.memory().filter(|_| size(&used) <= MAX_MEMORY)?, blake3::Hasher::new());
    for range in used {
        bytes.resize((range.end - range.start) as usize, 0);
        memory.read_exact_at(&mut bytes, range.start).ok()?;
        hasher.update(&range.start.to_ne_bytes()).update(&bytes);
    }
    Some(hasher.finalize())
}

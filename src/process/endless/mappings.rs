//! A process's memory, by who can change it.

use std::ops::Range;

#[derive(Default)]
pub struct Mappings {
    /// What only the command's own processes can write.
    pub writable: Vec<Range<u64>>,
    /// What a stranger or the kernel could change.
    pub shared: Vec<Range<u64>>,
    pub writes_shared: bool,
    /// The code that reads the clock without a system call.
    pub clock: Range<u64>,
}

impl Mappings {
    pub fn of(tid: libc::pid_t) -> Option<Self> {
        let mut mappings = Self::default();
        for line in std::fs::read_to_string(format!("/proc/{tid}/maps")).ok()?.lines() {
            let (range, rest) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            // Shared memory with no name, such as opcache's, passes only from parent to child.
            let is_own = rest.as_bytes()[3] == b'p' || line.ends_with("/dev/zero (deleted)");
            let is_writable = rest.as_bytes()[1] == b'w';
            if line.ends_with("[vdso]") {
                mappings.clock = range;
            } else if !is_own || line.contains("[vvar") {
                mappings.writes_shared |= is_writable;
                mappings.shared.push(range);
            } else if is_writable {
                mappings.writable.push(range);
            }
        }
        Some(mappings)
    }
}

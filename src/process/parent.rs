//! The supervisor's end of the line to a process that forks on request.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

/// A parent that takes longer than this over a fork is taken for dead.
const FORK_TIME: Duration = Duration::from_secs(30);

pub struct Parent {
    /// Shared by the parent and all its children.
    pub output: PipeReader,
    pub processes: Vec<Pid>,
    ask: File,
    answer: File,
    is_dead: bool,
}

impl Parent {
    pub fn new(folder: &Path, output: PipeReader) -> io::Result<Self> {
        let open = |name: &str| {
            let path = std::ffi::CString::new(folder.join(name).into_os_string().into_encoded_bytes())?;
            // SAFETY: the path is a C string that outlives the call. A failure shows when it is opened.
            unsafe { libc::mkfifo(path.as_ptr(), 0o600) };
            // Open both ways, so that neither side waits for the other.
            File::options().read(true).write(true).open(folder.join(name))
        };
        Ok(Self { output, processes: Vec::new(), ask: open("ask")?, answer: open("answer")?, is_dead: false })
    }

    /// An answer is one short write, so it arrives whole.
    fn answer(&mut self, wait: Duration) -> Option<String> {
        let ready =
            poll(&mut [PollFd::new(&self.answer, PollFlags::IN)], Timespec::try_from(wait).ok().as_ref()).ok()?;
        let mut line = [0; 64];
        let length = (ready > 0).then(|| self.answer.read(&mut line).ok())??;
        Some(String::from_utf8_lossy(&line[..length]).trim().to_owned())
    }

    pub fn is_ready(&mut self) -> bool {
        self.answer(Duration::ZERO).is_some()
    }

    pub fn fork(&mut self) -> Option<Pid> {
        let started = Instant::now();
        self.ask.write_all(b"\n").ok().filter(|()| !self.is_dead)?;
        while !self.is_dead {
            if let Some(answer) = self.answer(Duration::from_millis(100)) {
                return Pid::from_raw(answer.parse().ok()?);
            }
            let has_ended = rustix::process::wait(rustix::process::WaitOptions::NOHANG)
                .map_or(true, |ended| ended.is_some_and(|(pid, _)| self.processes.contains(&pid)));
            self.is_dead = has_ended || started.elapsed() > FORK_TIME;
        }
        None
    }
}

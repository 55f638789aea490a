//! The supervisor's end of the FIFOs to the processes that fork on request. `docs/runtime.md` has the protocol.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

use super::sharing::Resources;
use super::{os, tree};

/// A parent that takes longer than this over an answer is taken for dead.
const ANSWER_TIME: Duration = Duration::from_secs(30);

/// The two processes of a worker that can fork: the fork server, and the trunk if there is one.
pub struct Parents {
    /// The server, the trunk and all their children write to this.
    pub output: PipeReader,
    pub server: Parent,
    pub trunk: Parent,
    /// What the server holds. It was opened before any code of the project ran.
    pub resources: Resources,
}

impl Parents {
    pub fn new(folder: &Path, rewinds_files: bool, output: PipeReader) -> io::Result<Self> {
        let (server, trunk) =
            (Parent::new(folder, "server", rewinds_files)?, Parent::new(folder, "trunk", rewinds_files)?);
        Ok(Self { output, server, trunk, resources: Resources::default() })
    }

    pub fn processes(&self) -> Vec<Pid> {
        let of_trunk = self.trunk.processes.iter().filter(|_| self.trunk.id.is_some());
        self.server.processes.iter().chain(of_trunk).copied().collect()
    }
}

/// A process that waits for requests to fork, with the FIFOs through which it is asked.
pub struct Parent {
    /// The process that is waiting for a request, if there is one.
    pub id: Option<Pid>,
    /// That process, and any that it has started.
    pub processes: Vec<Pid>,
    pub answers: File,
    requests: File,
    /// The process puts the offsets of its open files back by itself.
    rewinds_files: bool,
    /// Otherwise, these are the descriptors of its files, and where each stood when it began to wait.
    offsets: Vec<(i32, Option<u64>)>,
}

impl Parent {
    fn new(folder: &Path, name: &str, rewinds_files: bool) -> io::Result<Self> {
        let open = |end: &str| {
            let path = folder.join(format!("{name}.{end}"));
            let text = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
            // SAFETY: the path is a C string that outlives the call. A failure shows when it is opened.
            unsafe { libc::mkfifo(text.as_ptr(), 0o600) };
            // It is opened both ways, so that neither side waits for the other.
            File::options().read(true).write(true).open(path)
        };
        let (requests, answers) = (open("ask")?, open("answer")?);
        Ok(Self { id: None, processes: Vec::new(), requests, answers, rewinds_files, offsets: Vec::new() })
    }

    /// Records that the process `id` now waits for requests.
    pub fn begin_waiting(&mut self, id: Pid, processes: Vec<Pid>) {
        self.id = Some(id);
        self.processes = processes;
        if !self.rewinds_files {
            let files = os::open_files(id).unwrap_or_default().into_iter().filter(|file| file.is_regular);
            self.offsets = files.map(|file| (file.descriptor, os::offset(id, file.descriptor))).collect();
        }
    }

    /// Empties both FIFOs of the lines that a process which has died has left in them.
    pub fn clear(&mut self) {
        while read_line(&self.requests, Duration::ZERO).or(read_line(&self.answers, Duration::ZERO)).is_some() {}
    }

    pub fn is_ready(&mut self) -> bool {
        read_line(&self.answers, Duration::ZERO).is_some()
    }

    /// Asks for a fork, and returns the id of the child.
    pub fn fork(&mut self) -> Option<Pid> {
        self.ask(self.id?, "fork\n")
    }

    /// Lets a trunk go on with its tests.
    pub fn resume(&mut self, trunk: Pid) -> Option<Pid> {
        self.ask(trunk, "resume\n")
    }

    fn ask(&mut self, parent: Pid, request: &str) -> Option<Pid> {
        // A child that reads on in an open file, such as a long script, moves the offset for all.
        if self.offsets.iter().any(|&(descriptor, offset)| os::offset(parent, descriptor) != offset) {
            return None;
        }
        self.requests.write_all(request.as_bytes()).ok()?;
        Pid::from_raw(self.answer(parent)?.parse().ok()?)
    }

    /// Waits until the process tells how its last child has ended.
    pub fn status_of_child(&mut self) -> Option<ExitStatus> {
        Some(ExitStatus::from_raw(self.answer(self.id?)?.strip_prefix("ended ")?.parse().ok()?))
    }

    fn answer(&mut self, parent: Pid) -> Option<String> {
        let started = Instant::now();
        while started.elapsed() < ANSWER_TIME {
            if let Some(answer) = read_line(&self.answers, Duration::from_millis(20)) {
                return Some(answer);
            }
            if !tree::is_running(parent) {
                break;
            }
        }
        None
    }
}

/// A line is one short write, so it arrives whole.
fn read_line(mut fifo: &File, wait: Duration) -> Option<String> {
    if poll(&mut [PollFd::new(fifo, PollFlags::IN)], Timespec::try_from(wait).ok().as_ref()).ok()? == 0 {
        return None;
    }
    let (mut line, mut byte) = (String::new(), [0]);
    while fifo.read_exact(&mut byte).is_ok() && byte != *b"\n" {
        line.push(byte[0].into());
    }
    Some(line)
}

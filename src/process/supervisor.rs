//! The process that runs one command at a time and ends all that it started.

use std::collections::HashMap;
use std::io::{self, BufRead, PipeReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use regex::bytes::Regex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

use super::capture::Capture;
use super::{End, Finished, Job, tree};

/// The first argument that turns the binary into a supervisor.
pub const SUPERVISE: &str = "__supervise";

/// How often memory and the clock are read. Exits and output are noticed at once.
const TICK: Duration = Duration::from_millis(25);
/// The time between TERM and KILL.
const GRACE: Duration = Duration::from_millis(250);

/// Answers each job on stdin with its result on stdout, until stdin closes.
pub fn supervise() -> io::Result<()> {
    // Outside the terminal's reach, Ctrl-C and Ctrl-Z touch neither the command nor its clock.
    let _ = process::setsid();
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), ..process::getrlimit(Resource::Core) });
    tree::adopt_orphans();
    let mut patterns: HashMap<String, Regex> = HashMap::new();
    for request in io::stdin().lock().lines() {
        let job: Job = serde_json::from_str(&request?)?;
        if let Some(pattern) = job.marks.as_ref().filter(|pattern| !patterns.contains_key(*pattern)) {
            patterns.insert(pattern.clone(), Regex::new(pattern).map_err(io::Error::other)?);
        }
        let mut watch = Watch::new(&job, job.marks.as_ref().map(|pattern| &patterns[pattern]));
        let end = watch.run().unwrap_or_else(|error| Some(End::Broken(error.to_string())));
        let Some(end) = end else { break };
        let (output, marks) = watch.capture.finish();
        let finished = Finished { end, elapsed: watch.elapsed, peak_memory: watch.peak_memory, output, marks };
        let mut reply = serde_json::to_vec(&finished)?;
        reply.push(b'\n');
        io::stdout().write_all(&reply)?;
    }
    Ok(())
}

struct Watch<'a> {
    job: &'a Job,
    capture: Capture<'a>,
    elapsed: Duration,
    last_tick: Instant,
    stalls: HashMap<Pid, Duration>,
    peak_memory: u64,
}

impl<'a> Watch<'a> {
    fn new(job: &'a Job, marks: Option<&'a Regex>) -> Self {
        let capture = Capture::new(marks);
        Self {
            job,
            capture,
            elapsed: Duration::ZERO,
            last_tick: Instant::now(),
            stalls: HashMap::new(),
            peak_memory: 0,
        }
    }

    /// `None` if the order to stop came first.
    fn run(&mut self) -> io::Result<Option<End>> {
        let (mut output, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&output, true)?;
        let mut child = match spawn(self.job, writer) {
            Ok(child) => child,
            Err(error) if is_missing_program(&error) => {
                self.capture.push(format!("{}: {error}\n", self.job.argv[0]).as_bytes());
                return Ok(Some(End::NotFound));
            }
            Err(error) => return Err(error),
        };
        self.last_tick = Instant::now();
        let end = self.wait(&mut child, &mut output);
        self.elapsed += self.last_tick.elapsed().min(TICK * 4);
        end_all(Pid::from_child(&child));
        while self.read(&mut output).is_some_and(|count| count > 0) {}
        end
    }

    fn wait(&mut self, child: &mut Child, output: &mut PipeReader) -> io::Result<Option<End>> {
        let exit = tree::exit_notice(Pid::from_child(child));
        let pause = Timespec::try_from(if exit.is_some() { TICK } else { TICK / 10 }).expect("a short time");
        let orders = io::stdin();
        let mut output_is_open = true;
        loop {
            let mut watched = vec![PollFd::new(&orders, PollFlags::IN)];
            watched.extend(exit.iter().map(|exit| PollFd::new(exit, PollFlags::IN)));
            if output_is_open {
                watched.push(PollFd::new(output, PollFlags::IN));
            }
            rustix::io::retry_on_intr(|| poll(&mut watched, Some(&pause)))?;
            if !watched[0].revents().is_empty() {
                return Ok(None);
            }
            output_is_open = output_is_open && self.read(output) != Some(0);
            if let Some(status) = child.try_wait()? {
                return Ok(status.code().map(End::Exited).or(status.signal().map(End::Signalled)));
            }
            if self.last_tick.elapsed() >= TICK
                && let Some(end) = self.tick()
            {
                return Ok(Some(end));
            }
        }
    }

    /// The number of bytes read, or `None` if there are none yet.
    fn read(&mut self, output: &mut PipeReader) -> Option<usize> {
        let mut buffer = [0; 1 << 16];
        let count = output.read(&mut buffer).ok()?;
        self.capture.push(&buffer[..count]);
        Some(count)
    }

    fn tick(&mut self) -> Option<End> {
        // A long gap means that the whole machine, or this process, stood still.
        let passed = self.last_tick.elapsed().min(TICK * 4);
        self.last_tick = Instant::now();
        let processes = tree::descendants();
        let stalls: HashMap<Pid, Duration> = processes.iter().map(|&pid| (pid, tree::stalled(pid))).collect();
        let since_last =
            |(pid, total): (&Pid, &Duration)| total.saturating_sub(self.stalls.get(pid).copied().unwrap_or_default());
        let stalled = stalls.iter().map(since_last).max().unwrap_or_default();
        self.stalls = stalls;
        self.elapsed += passed.saturating_sub(stalled).max(passed / 10);

        let memory = processes.into_iter().map(tree::resident_bytes).sum();
        self.peak_memory = self.peak_memory.max(memory);
        if self.job.memory.is_some_and(|limit| memory > limit) {
            return Some(End::OutOfMemory);
        }
        self.job.timeout.is_some_and(|limit| self.elapsed > limit).then_some(End::TimedOut)
    }
}

fn spawn(job: &Job, output: io::PipeWriter) -> io::Result<Child> {
    let program = &job.argv[0];
    let mut command = Command::new(if program.contains('/') { job.dir.join(program) } else { program.into() });
    command.args(&job.argv[1..]).current_dir(&job.dir).env("PWD", &job.dir).process_group(0);
    for (name, value) in &job.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()
}

fn is_missing_program(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::ACCESS | Errno::NOEXEC | Errno::NOTDIR))
}

/// Ends every descendant. Orphans come to this process, so none is left once it has no child.
fn end_all(group: Pid) {
    let started = Instant::now();
    let mut warned = false;
    if !cfg!(target_os = "linux") {
        let _ = process::kill_process_group(group, Signal::KILL);
    }
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        let overdue = started.elapsed() > GRACE;
        if overdue || !warned {
            warned = true;
            for pid in tree::descendants() {
                let _ = process::kill_process(pid, if overdue { Signal::KILL } else { Signal::TERM });
            }
        }
        // A process of another user, or one stuck in the kernel, is beyond our reach.
        if started.elapsed() > GRACE * 40 {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

//! The process that runs one command at a time and ends all that it started.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, PipeReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use regex::bytes::Regex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

use super::capture::Capture;
use super::confine::{Confinement, Monitor};
use super::parent::{Parent, Parents};
use super::sharing::{Holdings, is_running_apart};
use super::usage::Meter;
use super::{End, Finished, Job, Role, tree};

/// The first argument that turns the binary into a supervisor.
pub const SUPERVISE: &str = "__supervise";

/// How often memory and the clock are read. Exits and output are noticed at once.
const TICK: Duration = Duration::from_millis(20);
/// The time between TERM and KILL.
const GRACE: Duration = Duration::from_millis(250);

/// A loop or a call must stay over its limit on work for this much processor time.
const LEAST_OVERWORK: Duration = Duration::from_millis(250);

/// Reads its confinement from stdin, and then answers each job there with its result, until stdin closes.
pub fn supervise() -> io::Result<()> {
    // Outside the terminal's reach, Ctrl-C and Ctrl-Z touch neither the command nor its clock.
    let _ = process::setsid();
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), ..process::getrlimit(Resource::Core) });
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let confinement: Option<Confinement> = serde_json::from_str(&line)?;
    if let Some(Err(error)) = confinement.as_ref().map(Confinement::enter) {
        // The error answers the first job.
        io::stdin().read_line(&mut line)?;
        return reply(&Finished::bare(End::Broken(error.to_string())));
    }
    tree::adopt_orphans();
    let outcome = serve(confinement.as_ref());
    end_all(None, &[]);
    outcome
}

fn reply(finished: &Finished) -> io::Result<()> {
    let mut line = serde_json::to_vec(finished)?;
    line.push(b'\n');
    io::stdout().write_all(&line)
}

fn serve(confinement: Option<&Confinement>) -> io::Result<()> {
    let mut patterns: HashMap<String, Regex> = HashMap::new();
    let mut parents = None;
    for request in io::stdin().lock().lines() {
        let job: Job = serde_json::from_str(&request?)?;
        for pattern in job.marks.iter().chain(&job.stop) {
            if !patterns.contains_key(pattern) {
                patterns.insert(pattern.clone(), Regex::new(pattern).map_err(io::Error::other)?);
            }
        }
        let compiled = |pattern: &Option<String>| pattern.as_ref().map(|pattern| &patterns[pattern]);
        let mut watch = Watch::new(&job, compiled(&job.marks), compiled(&job.stop));
        let end = watch.run(&mut parents, confinement).unwrap_or_else(|error| Some(End::Broken(error.to_string())));
        let Some(end) = end else { break };
        let (output, marks) = watch.capture.finish();
        let finished = Finished {
            end,
            elapsed: watch.elapsed,
            peak_memory: watch.peak_memory,
            usage: watch.meter.peak,
            attempts: watch.monitor.as_ref().map(Monitor::attempts).unwrap_or_default(),
            output,
            marks,
        };
        reply(&finished)?;
    }
    Ok(())
}

struct Watch<'a> {
    job: &'a Job,
    capture: Capture<'a>,
    stop: Option<&'a Regex>,
    /// How many marked lines have been looked at.
    marks_seen: usize,
    /// How many of those match the pattern at which to stop.
    stops_seen: usize,
    elapsed: Duration,
    last_tick: Instant,
    /// The processes of the server and the trunk, which outlive the job.
    spared: Vec<Pid>,
    stalls: HashMap<Pid, Duration>,
    peak_memory: u64,
    meter: Meter,
    monitor: Option<Monitor>,
    /// The processor time at the first overrun, and the size of the file of overruns at the last tick.
    overrun: Option<(Duration, u64)>,
}

impl<'a> Watch<'a> {
    fn new(job: &'a Job, marks: Option<&'a Regex>, stop: Option<&'a Regex>) -> Self {
        let capture = Capture::new(marks);
        Self {
            job,
            capture,
            stop,
            marks_seen: 0,
            stops_seen: 0,
            elapsed: Duration::ZERO,
            last_tick: Instant::now(),
            spared: Vec::new(),
            stalls: HashMap::new(),
            peak_memory: 0,
            meter: Meter::start(&job.disks),
            monitor: None,
            overrun: None,
        }
    }

    /// `None` if the order to stop came first.
    fn run(&mut self, parents: &mut Option<Parents>, confinement: Option<&Confinement>) -> io::Result<Option<End>> {
        match (&self.job.role, parents.as_mut()) {
            (Role::Trunk, Some(parents)) => self.run_trunk(parents),
            (Role::EndTrunk, Some(parents)) => {
                (parents.trunk.id, self.spared) = (None, parents.server.processes.clone());
                self.conclude(None, &parents.output);
                parents.trunk.clear();
                Ok(Some(End::Ready))
            }
            (Role::Fork { .. }, Some(parents)) => self.run_fork(parents),
            (Role::Trunk | Role::EndTrunk | Role::Fork { .. }, None) => Ok(Some(End::Declined)),
            (Role::Command | Role::Server(_), _) => self.run_command(parents, confinement),
        }
    }

    fn run_fork(&mut self, parents: &mut Parents) -> io::Result<Option<End>> {
        self.spared = parents.processes();
        let parent = if parents.trunk.id.is_some() { &mut parents.trunk } else { &mut parents.server };
        let Some(child) = parent.fork() else { return Ok(Some(End::Declined)) };
        let end = self.wait(child, &parents.output, None);
        self.conclude(None, &parents.output);
        end
    }

    fn run_trunk(&mut self, parents: &mut Parents) -> io::Result<Option<End>> {
        self.spared = parents.server.processes.clone();
        let trunk = match parents.trunk.id.take() {
            Some(trunk) => parents.trunk.resume(trunk),
            None => parents.server.fork(),
        };
        let Some(trunk) = trunk else { return Ok(Some(End::Declined)) };
        let mut end = self.wait(trunk, &parents.output, Some(&mut parents.trunk));
        if let Ok(Some(End::Ready)) = end {
            (parents.trunk.id, parents.trunk.processes) = (Some(trunk), others(&self.spared));
            self.spared = parents.processes();
            // The process between the server and the trunk may not have ended yet.
            let is_the_tests = |&process: &Pid| process != trunk && is_running_apart(process, parents.server.id);
            let has_processes = parents.trunk.processes.iter().any(is_the_tests);
            let entanglement = Holdings::of(trunk).beyond(&parents.holdings, has_processes);
            end = Ok(Some(entanglement.map_or(End::Ready, End::Entangled)));
        }
        self.conclude(None, &parents.output);
        end
    }

    fn run_command(
        &mut self,
        parents: &mut Option<Parents>,
        confinement: Option<&Confinement>,
    ) -> io::Result<Option<End>> {
        if parents.take().is_some() {
            end_all(None, &[]);
        }
        let (output, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&output, true)?;
        let mut waiting = match &self.job.role {
            Role::Server(folder) => Some(Parents::new(folder, output.try_clone()?)?),
            _ => None,
        };
        let child = match spawn(self.job, writer, confinement) {
            Ok((child, monitor)) => {
                self.monitor = monitor;
                Pid::from_child(&child)
            }
            Err(error) if is_missing_program(&error) => {
                self.capture.push(format!("{}: {error}\n", self.job.argv[0]).as_bytes());
                return Ok(Some(End::NotFound));
            }
            Err(error) => return Err(error),
        };
        self.last_tick = Instant::now();
        let end = self.wait(child, &output, waiting.as_mut().map(|parents| &mut parents.server));
        if let (Ok(Some(End::Ready)), Some(mut ready)) = (&end, waiting) {
            self.spared = tree::descendants();
            (ready.server.id, ready.server.processes) = (Some(child), self.spared.clone());
            ready.holdings = Holdings::of(child);
            *parents = Some(ready);
        }
        self.conclude(Some(child), &output);
        end
    }

    fn conclude(&mut self, group: Option<Pid>, output: &PipeReader) {
        self.elapsed += self.last_tick.elapsed().min(TICK * 4);
        end_all(group, &self.spared);
        if self.job.is_observed {
            self.meter.read(&[]);
        }
        self.drain(output);
    }

    fn drain(&mut self, output: &PipeReader) {
        while self.read(output).is_some_and(|count| count > 0) {}
    }

    fn wait(&mut self, child: Pid, output: &PipeReader, mut parent: Option<&mut Parent>) -> io::Result<Option<End>> {
        let exit = tree::exit_notice(child);
        let pause = Timespec::try_from(if exit.is_some() { TICK } else { TICK / 100 }).expect("a short time");
        let orders = io::stdin();
        let mut output_is_open = true;
        loop {
            let mut watched = vec![PollFd::new(&orders, PollFlags::IN)];
            watched.extend(exit.iter().map(|exit| PollFd::new(exit, PollFlags::IN)));
            watched.extend(parent.iter().map(|parent| PollFd::new(&parent.answers, PollFlags::IN)));
            watched.extend(output_is_open.then(|| PollFd::new(output, PollFlags::IN)));
            rustix::io::retry_on_intr(|| poll(&mut watched, Some(&pause)))?;
            if !watched[0].revents().is_empty() {
                return Ok(None);
            }
            let has_exited = exit.is_some() && !watched[1].revents().is_empty();
            output_is_open = output_is_open && self.read(output) != Some(0);
            if matches!(self.job.role, Role::Fork { is_orphan: false })
                && (has_exited || process::test_kill_process(child).is_err())
            {
                return Ok(Some(End::Exited(0)));
            }
            // An orphan is no child of ours until the process between has gone.
            if let Ok(Some((_, status))) = process::waitpid(Some(child), WaitOptions::NOHANG) {
                return Ok(status.exit_status().map(End::Exited).or(status.terminating_signal().map(End::Signalled)));
            }
            if parent.as_mut().is_some_and(|parent| parent.is_ready()) {
                return Ok(Some(End::Ready));
            }
            if self.job.stops_at_once && self.printed_stops() > 0 {
                return Ok(Some(End::Stopped));
            }
            if self.last_tick.elapsed() >= TICK
                && let Some(end) = self.tick()
            {
                return Ok(Some(end));
            }
        }
    }

    /// The number of bytes read, or `None` if there are none yet.
    fn read(&mut self, mut output: &PipeReader) -> Option<usize> {
        let mut buffer = [0; 1 << 16];
        let count = output.read(&mut buffer).ok()?;
        self.capture.push(&buffer[..count]);
        Some(count)
    }

    fn tick(&mut self) -> Option<End> {
        // A long gap means that the whole machine, or this process, stood still.
        let passed = self.last_tick.elapsed().min(TICK * 4);
        self.last_tick = Instant::now();
        let processes = others(&self.spared);
        if self.job.stops_outside && self.monitor.as_ref().is_some_and(|monitor| !monitor.attempts().outside.is_empty())
        {
            return Some(End::Stopped);
        }
        self.meter.read(&processes);
        if self.job.cap.is_some_and(|cap| self.meter.peak.threads > cap.threads) {
            freeze_and_kill(&self.spared);
            return Some(End::TooManyProcesses);
        }
        if self.job.cap.is_some_and(|cap| self.meter.has_filled(cap.written_bytes)) {
            freeze_and_kill(&self.spared);
            return Some(End::TooMuchWritten);
        }
        let stalls: HashMap<Pid, Duration> = processes.iter().map(|&pid| (pid, tree::stalled(pid))).collect();
        let since_last =
            |(pid, total): (&Pid, &Duration)| total.saturating_sub(self.stalls.get(pid).copied().unwrap_or_default());
        let stalled = stalls.iter().map(since_last).max().unwrap_or_default();
        self.stalls = stalls;
        self.elapsed += passed.saturating_sub(stalled).max(passed / 10);

        // As a rule only at a tick, so that a command that is about to end can say why it failed.
        if self.printed_stops() > self.job.doubtful_stops {
            return Some(End::Stopped);
        }
        let memory = processes.iter().copied().map(tree::resident_bytes).sum();
        self.peak_memory = self.peak_memory.max(memory);
        if self.job.memory.is_some_and(|limit| memory > limit) {
            return Some(End::OutOfMemory);
        }
        if self.is_overworked(&processes) {
            return Some(End::Overworked);
        }
        // A short limit must leave the time in which a loop proves to be over its own.
        let spare = if self.overrun.is_some() { LEAST_OVERWORK * 2 } else { Duration::ZERO };
        self.job.timeout.filter(|&limit| self.elapsed > limit + spare).map(|_| End::TimedOut)
    }

    fn printed_stops(&mut self) -> usize {
        let fresh = &self.capture.marks()[std::mem::replace(&mut self.marks_seen, self.capture.marks().len())..];
        let is_stop = |line: &&String| self.stop.is_some_and(|stop| stop.is_match(line.as_bytes()));
        self.stops_seen += fresh.iter().filter(is_stop).count();
        self.stops_seen
    }

    /// A loop that went over its limit and has since ended does not count, however long the other tests take.
    fn is_overworked(&mut self, processes: &[Pid]) -> bool {
        let size = self.job.overruns.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
        if size == 0 || self.job.stops_at_overrun {
            return size > 0;
        }
        let worked: Duration = processes.iter().copied().map(tree::worked).sum();
        let (first, last_size) = self.overrun.unwrap_or((worked, size));
        self.overrun = Some((first.min(worked), size));
        size > last_size && worked >= first + LEAST_OVERWORK
    }
}

fn spawn(job: &Job, output: io::PipeWriter, confinement: Option<&Confinement>) -> io::Result<(Child, Option<Monitor>)> {
    let program = &job.argv[0];
    let mut command = Command::new(if program.contains('/') { job.dir.join(program) } else { program.into() });
    command.args(&job.argv[1..]).current_dir(&job.dir).env("PWD", &job.dir).process_group(0);
    for (name, value) in &job.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    match confinement {
        Some(confinement) => confinement.spawn(&mut command, job.is_observed),
        None => Ok((command.spawn()?, None)),
    }
}

fn is_missing_program(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::ACCESS | Errno::NOEXEC | Errno::NOTDIR))
}

fn others(spared: &[Pid]) -> Vec<Pid> {
    tree::descendants().into_iter().filter(|pid| !spared.contains(pid)).collect()
}

/// Ends a runaway with no time of grace. All its processes are stopped first, so that none can fork meanwhile.
fn freeze_and_kill(spared: &[Pid]) {
    let mut stopped = HashSet::new();
    loop {
        let running: Vec<Pid> = others(spared).into_iter().filter(|pid| !stopped.contains(pid)).collect();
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
    for pid in others(spared) {
        let _ = process::kill_process(pid, Signal::KILL);
    }
}

/// Ends every descendant but the `spared`. Orphans come to this process, so none escapes.
fn end_all(group: Option<Pid>, spared: &[Pid]) {
    let started = Instant::now();
    let mut warned = false;
    if let Some(group) = group.filter(|_| !cfg!(target_os = "linux")) {
        let _ = process::kill_process_group(group, Signal::KILL);
    }
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        let left = others(spared);
        // A process of another user, or one stuck in the kernel, is beyond our reach.
        if left.is_empty() && !spared.is_empty() || started.elapsed() > GRACE * 40 {
            return;
        }
        let overdue = started.elapsed() > GRACE;
        if overdue || !std::mem::replace(&mut warned, true) {
            left.into_iter()
                .for_each(|pid| _ = process::kill_process(pid, if overdue { Signal::KILL } else { Signal::TERM }));
        }
        std::thread::sleep(Duration::from_micros(100));
    }
}

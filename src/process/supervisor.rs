//! The process that runs one command at a time and ends all that it started.

use std::collections::HashMap;
use std::io::{self, BufRead, PipeReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use regex::bytes::Regex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, Resource, Rlimit, WaitOptions};

use super::capture::Capture;
use super::confine::Confinement;
use super::os::{self, Monitor};
use super::parent::{Parent, Parents};
use super::sharing::{Resources, is_running_apart};
use super::tree::{self, descendants, end_all, freeze_and_kill};
use super::usage::Meter;
use super::{End, ExitStatusFrom, Finished, Job, Role};

/// The first argument that turns the binary into a supervisor.
pub const SUPERVISE: &str = "__supervise";

/// How often memory and the clock are read. Exits and output are noticed at once.
const TICK: Duration = Duration::from_millis(20);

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
    if let Some(Err(error)) = confinement.as_ref().map(os::enter) {
        // The error answers the first job.
        io::stdin().read_line(&mut line)?;
        return reply(&Finished::bare(End::Broken(error.to_string())));
    }
    // This must be settled before the first command starts.
    tree::adopts_orphans();
    let outcome = serve(confinement.as_ref());
    end_all(&[]);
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
        for pattern in job.keep_pattern.iter().chain(&job.stop) {
            if !patterns.contains_key(pattern) {
                patterns.insert(pattern.clone(), Regex::new(pattern).map_err(io::Error::other)?);
            }
        }
        let compiled = |pattern: &Option<String>| pattern.as_ref().map(|pattern| &patterns[pattern]);
        let mut running = Supervision::new(&job, compiled(&job.keep_pattern), compiled(&job.stop));
        let end = running.run(&mut parents, confinement).unwrap_or_else(|error| Some(End::Broken(error.to_string())));
        let Some(end) = end else { break };
        let (output, kept_lines) = running.capture.finish();
        let finished = Finished {
            end,
            elapsed: running.elapsed,
            peak_memory: running.peak_memory,
            usage: running.meter.peak,
            attempts: running.monitor.as_ref().map(Monitor::attempts).unwrap_or_default(),
            output,
            kept_lines,
        };
        reply(&finished)?;
    }
    Ok(())
}

/// One job while it runs.
struct Supervision<'a> {
    job: &'a Job,
    capture: Capture<'a>,
    stop: Option<&'a Regex>,
    /// How many kept lines have been looked at.
    lines_seen: usize,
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

impl<'a> Supervision<'a> {
    fn new(job: &'a Job, keep_pattern: Option<&'a Regex>, stop: Option<&'a Regex>) -> Self {
        let capture = Capture::new(keep_pattern);
        Self {
            job,
            capture,
            stop,
            lines_seen: 0,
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

    /// Does the job. Returns `None` if the supervisor's input closed first, which is the order to stop.
    fn run(&mut self, parents: &mut Option<Parents>, confinement: Option<&Confinement>) -> io::Result<Option<End>> {
        match (&self.job.role, parents.as_mut()) {
            (Role::Trunk, Some(parents)) => self.run_trunk(parents),
            (Role::EndTrunk, Some(parents)) => {
                parents.trunk.id = None;
                self.spared = parents.server.processes.clone();
                self.conclude(&parents.output);
                parents.trunk.clear();
                Ok(Some(End::Ready))
            }
            (Role::Fork(status), Some(parents)) => self.run_fork(parents, *status),
            (Role::Trunk | Role::EndTrunk | Role::Fork(_), None) => Ok(Some(End::Declined)),
            (Role::Command | Role::Server { .. }, _) => self.run_command(parents, confinement),
        }
    }

    fn run_fork(&mut self, parents: &mut Parents, status: ExitStatusFrom) -> io::Result<Option<End>> {
        self.spared = parents.processes();
        let parent = if parents.trunk.id.is_some() { &mut parents.trunk } else { &mut parents.server };
        let Some(child) = parent.fork() else { return Ok(Some(End::Declined)) };
        let mut end = self.wait(child, &parents.output, None)?;
        let has_exited = end == Some(End::Exited(0));
        if status == ExitStatusFrom::Parent && has_exited {
            end = Some(parent.status_of_child().and_then(end_with).unwrap_or(End::Declined));
        }
        self.conclude(&parents.output);
        // The parent also reports on a child that had to be ended.
        if status == ExitStatusFrom::Parent && !has_exited && end.is_some() {
            parent.status_of_child();
        }
        Ok(end)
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
            parents.trunk.begin_waiting(trunk, descendants(&self.spared));
            self.spared = parents.processes();
            // The process between the server and the trunk may not have ended yet.
            let was_started_by_tests =
                |&process: &Pid| process != trunk && is_running_apart(process, parents.server.id);
            let has_processes = parents.trunk.processes.iter().any(was_started_by_tests);
            let obstacle = Resources::of(trunk).fork_obstacle(&parents.resources, has_processes);
            end = Ok(Some(obstacle.map_or(End::Ready, End::Unforkable)));
        }
        self.conclude(&parents.output);
        end
    }

    fn run_command(
        &mut self,
        parents: &mut Option<Parents>,
        confinement: Option<&Confinement>,
    ) -> io::Result<Option<End>> {
        if parents.take().is_some() {
            end_all(&[]);
        }
        let (output, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&output, true)?;
        let mut waiting = match &self.job.role {
            Role::Server { folder, rewinds_files } => Some(Parents::new(folder, *rewinds_files, output.try_clone()?)?),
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
            self.spared = descendants(&[]);
            ready.server.begin_waiting(child, self.spared.clone());
            ready.resources = Resources::of(child);
            *parents = Some(ready);
        }
        self.conclude(&output);
        end
    }

    /// Stops the clock, ends what the job has left running, and reads the rest of its output.
    fn conclude(&mut self, output: &PipeReader) {
        self.elapsed += self.last_tick.elapsed().min(TICK * 4);
        end_all(&self.spared);
        if self.job.is_observed {
            self.meter.read(&[]);
        }
        self.drain(output);
    }

    fn drain(&mut self, output: &PipeReader) {
        while self.read(output).is_some_and(|count| count > 0) {}
    }

    /// Waits until `child` ends, goes over a limit, or says as a `parent` that it is ready to fork.
    fn wait(&mut self, child: Pid, output: &PipeReader, mut parent: Option<&mut Parent>) -> io::Result<Option<End>> {
        let exit = os::Exit::watch(child);
        let pause = Timespec::try_from(if exit.is_some() { TICK } else { TICK / 100 }).expect("a short time");
        let orders = io::stdin();
        let mut output_is_open = true;
        loop {
            let mut watched = vec![PollFd::new(&orders, PollFlags::IN)];
            watched.extend(exit.iter().map(|exit| PollFd::new(exit, PollFlags::IN)));
            watched.extend(parent.iter().map(|parent| PollFd::new(&parent.answers, PollFlags::IN)));
            if output_is_open {
                watched.push(PollFd::new(output, PollFlags::IN));
            }
            rustix::io::retry_on_intr(|| poll(&mut watched, Some(&pause)))?;
            if !watched[0].revents().is_empty() {
                return Ok(None);
            }
            let has_exited = exit.is_some() && !watched[1].revents().is_empty();
            output_is_open = output_is_open && self.read(output) != Some(0);
            if matches!(self.job.role, Role::Fork(ExitStatusFrom::Nowhere | ExitStatusFrom::Parent))
                && (has_exited || process::test_kill_process(child).is_err())
            {
                return Ok(Some(End::Exited(0)));
            }
            if let Some(end) = end_of(child, exit.as_ref(), has_exited) {
                return Ok(Some(end));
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

    /// Advances the job's clock and checks its limits. Returns the way to end it, if it is over one.
    fn tick(&mut self) -> Option<End> {
        // A long gap means that the whole machine, or this process, stood still.
        let passed = self.last_tick.elapsed().min(TICK * 4);
        self.last_tick = Instant::now();
        let processes = descendants(&self.spared);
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
        let stalls: HashMap<Pid, Duration> = processes.iter().map(|&pid| (pid, os::stalled(pid))).collect();
        let since_last =
            |(pid, total): (&Pid, &Duration)| total.saturating_sub(self.stalls.get(pid).copied().unwrap_or_default());
        let stalled = stalls.iter().map(since_last).max().unwrap_or_default();
        self.stalls = stalls;
        self.elapsed += passed.saturating_sub(stalled).max(passed / 10);

        // This is checked only at a tick, so that a command that is about to end can still say why it failed.
        if self.printed_stops() > self.job.tolerated_stops {
            return Some(End::Stopped);
        }
        let memory = processes.iter().copied().map(os::resident_bytes).sum();
        self.peak_memory = self.peak_memory.max(memory);
        if self.job.memory.is_some_and(|limit| memory > limit) {
            return Some(End::OutOfMemory);
        }
        if self.is_overworked(&processes) {
            return Some(End::Overworked);
        }
        // A loop that has overrun gets a little more time, so that it ends as overworked and not as timed out.
        let spare = if self.overrun.is_some() { LEAST_OVERWORK * 2 } else { Duration::ZERO };
        self.job.timeout.filter(|&limit| self.elapsed > limit + spare).map(|_| End::TimedOut)
    }

    /// How many lines so far have matched the job's `stop`.
    fn printed_stops(&mut self) -> usize {
        let fresh = &self.capture.kept_lines()[self.lines_seen..];
        self.lines_seen += fresh.len();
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
        let worked: Duration = processes.iter().copied().map(os::worked).sum();
        let (first, last_size) = self.overrun.unwrap_or((worked, size));
        self.overrun = Some((first.min(worked), size));
        size > last_size && worked >= first + LEAST_OVERWORK
    }
}

/// How a process has ended, if it has.
fn end_of(child: Pid, exit: Option<&os::Exit>, has_exited: bool) -> Option<End> {
    let status = match process::waitpid(Some(child), WaitOptions::NOHANG) {
        Ok(found) => ExitStatusExt::from_raw(found?.1.as_raw()),
        // An orphan is no child of ours until the process between has gone.
        Err(_) if tree::adopts_orphans() => return None,
        Err(_) if !has_exited && (exit.is_some() || tree::is_running(child)) => return None,
        Err(_) => match exit.and_then(os::Exit::status) {
            Some(status) => status,
            // Its status is lost, so its run shows nothing.
            None => return Some(End::Declined),
        },
    };
    end_with(status)
}

fn end_with(status: ExitStatus) -> Option<End> {
    status.code().map(End::Exited).or(status.signal().map(End::Signalled))
}

fn spawn(job: &Job, output: io::PipeWriter, confinement: Option<&Confinement>) -> io::Result<(Child, Option<Monitor>)> {
    let mut command = match confinement {
        Some(confinement) => os::command(confinement, job)?,
        None => Command::new(job.program()),
    };
    command.args(&job.argv[1..]).current_dir(&job.dir).env("PWD", &job.dir).process_group(0);
    for (name, value) in &job.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    match confinement {
        Some(confinement) => os::spawn(confinement, &mut command, job.is_observed),
        None => Ok((command.spawn()?, None)),
    }
}

fn is_missing_program(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::ACCESS | Errno::NOEXEC | Errno::NOTDIR))
}

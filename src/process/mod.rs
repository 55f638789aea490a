//! Running the user's commands, with deadlines, memory caps and no process left behind.
//!
//! Each worker talks to a supervisor: this binary started again in a session of its own. It keeps track
//! of every process that its commands start, and ends them all when its input closes, which also
//! happens when `mutate` is killed outright.

mod capture;
mod command;
pub mod confine;
pub mod os;
mod parent;
pub mod recording;
mod sharing;
mod signals;
mod supervisor;
mod tree;
mod usage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout};

pub use command::{CommandLine, names_program};
pub use os::physical_memory;
pub use sharing::ForkObstacle;
pub use signals::Interrupt;
pub use supervisor::{SUPERVISE, supervise};
pub use usage::{Usage, free_bytes};

use self::confine::{Attempts, Confinement};
use crate::source::{Doing, SystemError};

/// A command for a supervisor to run, with its limits and the output to keep.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub role: Role,
    pub argv: Vec<String>,
    pub dir: PathBuf,
    /// Changes to the inherited variables. `None` unsets one.
    pub env: BTreeMap<String, Option<String>>,
    pub timeout: Option<Duration>,
    /// A file to which the command adds for as long as a loop or a call is over its limit on work.
    pub overruns: Option<PathBuf>,
    /// The command is ended as soon as it adds to `overruns`.
    pub stops_at_overrun: bool,
    /// The limit on the resident bytes of the command and all its descendants.
    pub memory: Option<u64>,
    /// The most threads that it may run, and bytes that it may write.
    pub cap: Option<Usage>,
    /// A folder on each file system that it writes to.
    pub disks: Vec<PathBuf>,
    /// The supervisor records what the command tries beyond its confinement.
    pub is_observed: bool,
    /// The command is ended once it is observed to reach the network or a service.
    pub stops_outside: bool,
    /// Long output is cut in the middle, but lines that match this regex are always kept, in [`Finished::kept_lines`].
    pub keep_pattern: Option<String>,
    /// A kept line that matches this regex means that the command has failed, so it is ended.
    pub stop: Option<String>,
    /// A command that passes might print this many lines that match `stop`, so it is ended only after more.
    pub tolerated_stops: usize,
    /// The command is ended at the very first line that matches `stop`, with no time to say why it failed. The failure
    /// must then be repeated.
    pub stops_at_once: bool,
}

/// What a job is for: a plain command, or one step in the life of a fork server.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Command,
    /// A process that stays, and forks on request. It talks through FIFOs in `folder`. Unless it `rewinds_files` after
    /// each child, it is not forked again once a child has read on in one of its open files.
    Server { folder: PathBuf, rewinds_files: bool },
    /// Lets the trunk run until it waits at a checkpoint or ends. The server forks one if there is none.
    Trunk,
    /// Ends the trunk, if there is one.
    EndTrunk,
    /// A child of the trunk, or else of the server, watched as if it were a command.
    Fork(ExitStatusFrom),
}

/// How the supervisor learns the exit status of a fork, which is no child of its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExitStatusFrom {
    /// It does not, and the status counts as 0.
    Nowhere,
    /// The fork is made an orphan, at the price of a second fork, and so comes to the supervisor.
    Adoption,
    /// The process that has forked tells it.
    Parent,
}

impl Job {
    pub fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        self.env.insert(name.to_owned(), Some(value.as_ref().to_string_lossy().into_owned()));
    }

    /// The program to start. A relative path begins at the job's folder, and a bare name is looked for on the `PATH`.
    pub fn program(&self) -> PathBuf {
        if self.argv[0].contains('/') { self.dir.join(&self.argv[0]) } else { self.argv[0].as_str().into() }
    }

    /// The value that the command will see.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned().unwrap_or_else(|| std::env::var(name).ok())
    }
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// It has gone on past a limit on work.
    Overworked,
    OutOfMemory,
    TooManyProcesses,
    TooMuchWritten,
    /// It printed the line at which it was to be stopped.
    Stopped,
    /// The server or the trunk is waiting for requests.
    Ready,
    /// The trunk is waiting, but holds something that its forks would share or lack.
    Unforkable(ForkObstacle),
    /// The server or the trunk would not or could not fork.
    Declined,
    /// The program does not exist or cannot be executed.
    NotFound,
    /// The machine could not run it: no processes, descriptors or memory left.
    Broken(String),
}

impl std::fmt::Display for End {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            End::Exited(code) => write!(out, "exited with status {code}"),
            End::Signalled(signal) => write!(out, "died of signal {signal}"),
            End::TimedOut => write!(out, "did not end in time"),
            End::Overworked => write!(out, "ran a loop or a call over 100 times as often as they do unmutated"),
            End::OutOfMemory => write!(out, "went over the memory limit"),
            End::TooManyProcesses => write!(out, "started too many processes"),
            End::TooMuchWritten => write!(out, "wrote too much to disk"),
            End::Stopped => write!(out, "failed"),
            End::Ready | End::Unforkable(_) => write!(out, "is waiting"),
            End::NotFound | End::Declined => write!(out, "could not be started"),
            End::Broken(cause) => write!(out, "could not be run: {cause}"),
        }
    }
}

/// What a supervisor reports when a job has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub end: End,
    /// The time that the command took, less what it spent waiting for a processor.
    pub elapsed: Duration,
    pub peak_memory: u64,
    pub usage: Usage,
    pub attempts: Attempts,
    /// The start and the end of stdout and stderr together.
    pub output: String,
    /// The lines of output that matched [`Job::keep_pattern`].
    pub kept_lines: Vec<String>,
}

impl Finished {
    /// The report for a job that ended in this way, with no output and no use of resources.
    pub fn bare(end: End) -> Self {
        Self {
            end,
            elapsed: Duration::ZERO,
            peak_memory: 0,
            usage: Usage::default(),
            attempts: Attempts::default(),
            output: String::new(),
            kept_lines: Vec::new(),
        }
    }

    pub fn succeeded(&self) -> bool {
        self.end == End::Exited(0)
    }
}

/// The workers only wait for processes, so one thread runs them all.
pub fn scheduler() -> Result<tokio::runtime::Runtime, SystemError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| SystemError { action: "start the scheduler".into(), cause })
}

/// The handle on a supervisor process, which runs one job at a time.
pub struct Supervisor {
    child: Child,
    replies: BufReader<ChildStdout>,
    /// The serialised confinement, which is sent ahead of the first job.
    unsent: Vec<u8>,
}

impl Supervisor {
    /// Without a confinement, its commands have the user's full rights.
    pub fn start(confinement: Option<&Confinement>) -> Result<Self, SystemError> {
        let mut unsent = serde_json::to_vec(&confinement).doing("start", Path::new("mutate"))?;
        unsent.push(b'\n');
        let program = os::own_program().doing("find", Path::new("mutate"))?;
        let mut child = tokio::process::Command::new(&program)
            .arg0("mutate")
            .arg(SUPERVISE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .doing("start", &program)?;
        let replies = BufReader::new(child.stdout.take().expect("stdout is piped"));
        Ok(Self { child, replies, unsent })
    }

    pub async fn run(&mut self, job: &Job) -> Result<Finished, SystemError> {
        self.begin(job).await?;
        self.finish().await
    }

    pub async fn begin(&mut self, job: &Job) -> Result<(), SystemError> {
        let program = Path::new(&job.argv[0]);
        let mut request = std::mem::take(&mut self.unsent);
        serde_json::to_writer(&mut request, job).doing("start", program)?;
        request.push(b'\n');
        let requests = self.child.stdin.as_mut().expect("stdin is piped");
        requests.write_all(&request).await.doing("start", program)
    }

    /// Waits for the job that was begun.
    pub async fn finish(&mut self) -> Result<Finished, SystemError> {
        let failed = |cause| SystemError { action: "run a command".into(), cause };
        let mut reply = String::new();
        self.replies.read_line(&mut reply).await.map_err(failed)?;
        let finished: Finished = serde_json::from_str(&reply)
            .map_err(|_| failed(std::io::Error::other("the process that watched it was killed")))?;
        match finished.end {
            End::Broken(cause) => Err(failed(std::io::Error::other(cause))),
            _ => Ok(finished),
        }
    }

    /// Ends whatever is running, and returns when no process of it is left.
    pub async fn stop(&mut self) {
        drop(self.child.stdin.take());
        let _ = tokio::io::copy(&mut self.replies, &mut tokio::io::sink()).await;
        let _ = self.child.wait().await;
    }
}

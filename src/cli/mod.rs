//! The command line, one file for each subcommand.

mod accept;
mod clean;
mod init;
mod list;
mod merge;
mod options;
mod peers;
mod propose;
mod report;
mod rules;
mod run;
mod show;
mod watch;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::execute::RunError;
use crate::process;
use crate::source::{Diagnostic, Doing, SystemError};

/// Finds the bugs that your tests would miss, in C, C++, R, PHP and Rust.
#[derive(Parser)]
#[command(name = "mutate", version, max_term_width = 100, args_override_self = true)]
struct Cli {
    /// The settings to use, in place of the nearest mutate.toml
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Test the mutants of all sources, or of these paths
    Run(Box<run::Args>),
    /// List the mutants, and run nothing
    List(Box<list::Args>),
    /// Show one mutant of the last run: its diff, verdict, tests and log
    Show(show::Args),
    /// Write a mutate.toml for the project in this folder
    Init(init::Args),
    /// Write the last run in another format
    Report(report::Args),
    /// Record the last run's undetected mutants in mutate.accepted
    Accept(accept::Args),
    /// Join the JSON results of shards into one run
    Merge(merge::Args),
    /// Ask a command, such as a language model's CLI, for mutants of a function
    Propose(propose::Args),
    /// List the rules, or run their examples
    Rules(rules::Args),
    /// Remove this project's copies and stored state, and show what other projects' copies take
    Clean(clean::Args),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
}

#[derive(Clone, Copy)]
enum Exit {
    Success,
    GateMissed,
    Usage,
    Untrusted,
    System,
    Interrupted(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::GateMissed => 1,
            Exit::Usage => 2,
            Exit::Untrusted => 3,
            Exit::System => 4,
            Exit::Interrupted(code) => code,
        })
    }
}

/// `MUTATE_LOG` names a file for the debug log, which has a line for each run of tests and each verdict.
fn start_log() -> anyhow::Result<()> {
    let Some(path) = std::env::var_os("MUTATE_LOG").filter(|path| !path.is_empty()) else { return Ok(()) };
    let file = std::fs::File::create(&path).doing("write the debug log", path.as_ref())?;
    let log = tracing_subscriber::fmt().with_writer(file).with_max_level(tracing::Level::DEBUG).with_level(false);
    log.with_target(false).with_timer(tracing_subscriber::fmt::time::uptime()).init();
    Ok(())
}

pub fn main() -> ExitCode {
    let helper = match std::env::args_os().nth(1) {
        Some(first) if first == process::SUPERVISE => Some(process::supervise()),
        Some(first) if first == process::confine::KEEP_VIEW => Some(process::os::keep_view()),
        _ => None,
    };
    if let Some(outcome) = helper {
        return outcome.map_or(Exit::System, |()| Exit::Success).into();
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let Some(advice) = peers::advice(&error) else { error.exit() };
            note(&format!("error: {advice}"));
            return Exit::Usage.into();
        }
    };
    let Ok(outcome) =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| start_log().and_then(|()| dispatch(cli))))
    else {
        return Exit::System.into();
    };
    let exit = outcome.unwrap_or_else(|error| {
        print_error(&error);
        match error.downcast_ref::<RunError>() {
            Some(RunError::Untrusted { .. } | RunError::NeedsCopies(_)) => Exit::Untrusted,
            Some(RunError::Usage(_)) => Exit::Usage,
            None if error.is::<Diagnostic>() => Exit::Usage,
            _ => Exit::System,
        }
    });
    exit.into()
}

fn dispatch(Cli { config, command }: Cli) -> Result<Exit> {
    match command {
        Command::Run(args) => run::run(*args, config),
        Command::List(args) => list::run(*args, config),
        Command::Show(args) => show::run(&args, config),
        Command::Init(args) => init::run(&args, config),
        Command::Report(args) => report::run(&args, config),
        Command::Accept(args) => accept::run(&args, config),
        Command::Merge(args) => merge::run(&args, config),
        Command::Propose(args) => propose::run(&args, config),
        Command::Rules(args) => rules::run(&args, config),
        Command::Clean(args) => clean::run(&args, config),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mutate", &mut script);
            print_data(&script)?;
            Ok(Exit::Success)
        }
        Command::Man { folder } => {
            std::fs::create_dir_all(&folder).doing("create", &folder)?;
            clap_mangen::generate_to(Cli::command(), &folder).doing("write the man pages into", &folder)?;
            Ok(Exit::Success)
        }
    }
}

/// Prints text, with its colours if stdout wants them.
fn print(text: &str) -> Result<(), SystemError> {
    write_out(anstream::stdout(), text.as_bytes())
}

fn print_data(bytes: &[u8]) -> Result<(), SystemError> {
    write_out(io::stdout(), bytes)
}

/// A reader that has seen enough, such as `head`, is no failure.
fn write_out(mut out: impl Write, bytes: &[u8]) -> Result<(), SystemError> {
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(SystemError { action: "write the output".into(), cause })
        }
        _ => Ok(()),
    }
}

fn print_error(error: &dyn std::fmt::Display) {
    let red = anstyle::AnsiColor::Red.on_default().bold();
    let _ = writeln!(anstream::stderr(), "{red}error:{red:#} {error}");
}

fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", crate::source::printable(text));
}

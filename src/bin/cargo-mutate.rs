//! `cargo mutate`, which hands over to the `mutate` that is installed beside it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let mut arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    // Cargo passes the name of its subcommand first.
    if arguments.first().is_some_and(|first| first == "mutate") {
        arguments.remove(0);
    }
    if means_run(&arguments) {
        arguments.insert(0, "run".into());
    }
    let error = match std::env::current_exe() {
        Ok(own_path) => Command::new(own_path.with_file_name("mutate")).args(arguments).exec(),
        Err(error) => error,
    };
    eprintln!("error: cannot start the `mutate` beside cargo-mutate: {error}");
    ExitCode::from(4)
}

/// No subcommand means `run`, except with the flags that ask about the tool itself.
fn means_run(arguments: &[OsString]) -> bool {
    let Some(first) = arguments.first() else { return true };
    let first = first.to_string_lossy();
    first.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&&*first)
}

//! Confinement by namespaces, or else by Landlock. seccomp observes the commands.

mod calls;
mod landlock;
mod machine;
mod mounts;
mod namespaces;
mod syscalls;
mod view;

use std::io;
use std::process::{Child, Command};

use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

pub use landlock::scopes_signals;
pub use machine::machine;
pub use mounts::can_overlay;
pub use syscalls::Monitor;
pub use view::{View, keep_view};

use crate::process::Job;
use crate::process::confine::Confinement;

/// The name of what confines commands that have no view.
pub const ACCESS_RULES: &str = "Landlock";
pub const OBSERVES_CONNECTIONS: bool = true;

/// Confines this process, which is a supervisor that has started no thread yet.
pub fn enter(confinement: &Confinement) -> io::Result<()> {
    if let Some(view) = &confinement.view {
        namespaces::enter(view, confinement)?;
    }
    drop_capabilities();
    Ok(())
}

/// The command that starts a job's program, without its arguments.
pub fn command(_: &Confinement, job: &Job) -> io::Result<Command> {
    Ok(Command::new(job.program()))
}

/// Starts a command. A monitor comes with it if its system calls must be refused or `is_observed`.
pub fn spawn(
    confinement: &Confinement,
    command: &mut Command,
    is_observed: bool,
) -> io::Result<(Child, Option<Monitor>)> {
    let uses_landlock = confinement.view.is_none();
    if !uses_landlock && !is_observed {
        return Ok((command.spawn()?, None));
    }
    let watched = syscalls::Watched {
        connections: !confinement.has_network || confinement.refuses_services,
        writes: uses_landlock && is_observed,
        metadata: uses_landlock,
    };
    // Landlock and seccomp bind only the thread that asks for them, so the supervisor stays free.
    let restricted = || {
        if uses_landlock {
            landlock::restrict(confinement).map_err(io::Error::other)?;
        }
        let listener = match watched.listen() {
            // The namespaces isolate the command even if it cannot be observed.
            Err(_) if !uses_landlock => None,
            other => other.map_err(|error| io::Error::other(format!("seccomp: {error}")))?,
        };
        Ok::<_, io::Error>((command.spawn()?, listener))
    };
    let (child, listener) =
        std::thread::scope(|scope| scope.spawn(restricted).join().expect("starting a command does not panic"))?;
    Ok((child, listener.map(|listener| Monitor::start(listener, confinement.clone())).transpose()?))
}

/// Root's commands keep the powers that ordinary programs use on files and on their own processes.
fn drop_capabilities() {
    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::KILL
        | CapabilitySet::SETGID
        | CapabilitySet::SETUID
        | CapabilitySet::SETFCAP
        | CapabilitySet::NET_BIND_SERVICE
        | CapabilitySet::SYS_CHROOT
        | CapabilitySet::AUDIT_WRITE;
    for capability in CapabilitySet::all().difference(kept).iter() {
        // This fails for an ordinary user, who has none to drop.
        let _ = remove_capability_from_bounding_set(capability);
    }
}

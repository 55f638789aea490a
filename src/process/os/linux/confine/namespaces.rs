//! Moves a supervisor into a worker's view, as the first process of a PID namespace.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::machine::socket_files;
use super::mounts::{bind, bind_read_only};
use crate::process::confine::{Confinement, ViewAddress};
use crate::source::below;

/// Root could change the kernel's settings through these parts of `/proc`.
const KERNEL_SETTINGS: [&str; 5] = ["sys", "sysrq-trigger", "irq", "bus", "fs"];

/// Returns in a new process. The one that called it waits for that, and exits.
pub fn enter(view: &ViewAddress, confinement: &Confinement) -> io::Result<()> {
    let names = if confinement.has_network { &["user", "mnt"][..] } else { &["user", "mnt", "net"] };
    let open = |name| File::open(format!("/proc/{}/ns/{name}", view.keeper));
    for namespace in names.iter().map(open).collect::<io::Result<Vec<File>>>()? {
        move_into_link_name_space(namespace.as_fd(), None)?;
    }
    // SAFETY: the table of descriptors is not among what is unshared.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC) }?;
    mount_real_paths(&view.root, confinement)?;
    let outer_id = process::getpid();
    continue_in_child()?;

    let proc = view.root.join("proc");
    mount("proc", &proc, "proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None)?;
    // Tests name shared things after their process id, so each worker should count from another number.
    let first_id = 1000 + outer_id.as_raw_pid() % 29 * 1000;
    let _ = fs::write(proc.join("sys/kernel/ns_last_pid"), first_id.to_string());
    if process::geteuid().is_root() {
        for path in KERNEL_SETTINGS.map(|name| proc.join(name)).iter().filter(|path| path.exists()) {
            bind_read_only(path, path)?;
        }
    }
    process::chdir(&view.root)?;
    process::pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(process::chdir("/")?)
}

/// Puts what commands really change, and the sockets that they may reach, on top of the overlays.
fn mount_real_paths(root: &Path, confinement: &Confinement) -> io::Result<()> {
    // The copy will hide these, so they are set aside first.
    let aside = root.with_file_name("aside");
    let place_aside = |number: usize| aside.join(number.to_string());
    for (number, (path, _)) in confinement.uncopied.iter().enumerate() {
        let (shown, place) = (below(root, path), place_aside(number));
        fs::create_dir_all(if shown.is_dir() { &place } else { &aside })?;
        if !place.exists() {
            File::create(&place)?;
        }
        bind(&shown, &place)?;
    }
    for socket in socket_files(&confinement.machine, confinement.has_network) {
        // A service may have ended since, or begun after the view was made.
        let _ = bind(&socket, &below(root, &socket));
    }
    for path in &confinement.writable {
        bind(path, &below(root, path))?;
    }
    for (copy, place) in &confinement.copies {
        bind(copy, &below(root, place))?;
    }
    for (number, (_, path)) in confinement.uncopied.iter().enumerate() {
        bind(&place_aside(number), &below(root, path))?;
    }
    for path in &confinement.support {
        bind_read_only(path, &below(root, path))?;
    }
    confinement.scratch.iter().try_for_each(|path| bind(path, &below(root, path)))
}

/// Only a child can be in a new PID namespace. When that child ends, the kernel ends all others in it.
fn continue_in_child() -> io::Result<()> {
    // SAFETY: this process has one thread, so the child may do anything.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?),
        child => {
            rustix::io::retry_on_intr(|| process::waitpid(Pid::from_raw(child), WaitOptions::empty()))?;
            std::process::exit(0)
        }
    }
}

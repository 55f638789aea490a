//! Sees where commands connect and write, through seccomp's notifications.
//!
//! That tells from the baseline whether tests need the network, and names the writes that Landlock refuses.
//! The monitor also refuses what Landlock cannot: changes to a file's metadata, and calls to the machine's
//! servers, which Landlock cannot tell from a test's own.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

use libc::{c_long, seccomp_notif, seccomp_notif_resp, sock_filter};
use rustix::event::{PollFd, PollFlags, poll};

use super::calls::{Address, Call, METADATA_CHANGES, WRITES, WRITING};
use super::machine::{is_name_service, is_socket};
use crate::process::confine::{Attempts, Confinement};

/// No more than this many places of each kind are recorded.
const MOST: usize = 20;
/// Programs log to these if they can, and do just as well without.
const LOGS: [&str; 2] = ["/dev/log", "/run/systemd/journal"];
/// These only look up the names of hosts, and port 53 does the same.
const RESOLVERS: [&str; 2] = ["/run/systemd/resolve", "/run/avahi-daemon"];

/// The kinds of system call that wait for the monitor's answer.
#[derive(Clone, Copy)]
pub struct Watched {
    pub connections: bool,
    pub writes: bool,
    pub metadata: bool,
}

impl Watched {
    /// Makes these calls of this thread and its descendants wait for an answer on the returned descriptor.
    pub fn listen(self) -> io::Result<Option<OwnedFd>> {
        // Each call comes with the argument that must have one of these bits set, if it has one.
        let mut calls: Vec<(c_long, Option<(usize, u32)>)> = Vec::new();
        if self.connections {
            calls.extend([
                (libc::SYS_connect, None),
                (libc::SYS_sendto, Some((5, u32::MAX))),
                (libc::SYS_sendmsg, None),
            ]);
        }
        if self.writes {
            calls.extend(WRITES.iter().map(|call| (call.number, call.open_flags.map(|flags| (flags, WRITING)))));
        }
        if self.metadata {
            calls.extend(METADATA_CHANGES.iter().map(|call| (call.number, None)));
        }
        if calls.is_empty() {
            return Ok(None);
        }
        let mut filter = compile(&calls);
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true)?;
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the program outlives the call, and what the call returns is a new descriptor.
        match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) } {
            -1 => Err(io::Error::last_os_error()),
            listener => Ok(Some(unsafe { OwnedFd::from_raw_fd(listener as i32) })),
        }
    }
}

/// The filter in classic BPF. A jump gives the number of instructions to skip if its test holds, and if not.
fn compile(calls: &[(c_long, Option<(usize, u32)>)]) -> Vec<sock_filter> {
    let instruction = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let [notify, allow] =
        [libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_ALLOW].map(|action| instruction(libc::BPF_RET, action, 0, 0));
    let mut filter = vec![load(std::mem::offset_of!(libc::seccomp_data, nr))];
    for &(number, condition) in calls {
        let body = match condition {
            None => vec![notify],
            Some((argument, bits)) => {
                let offset = std::mem::offset_of!(libc::seccomp_data, args) + 8 * argument;
                vec![load(offset), instruction(libc::BPF_JMP | libc::BPF_JSET, bits, 0, 1), notify, allow]
            }
        };
        filter.push(instruction(libc::BPF_JMP | libc::BPF_JEQ, number as u32, 0, body.len() as u8));
        filter.extend(body);
    }
    filter.push(allow);
    filter
}

/// A thread that answers a command's notifications until its last process has ended.
pub struct Monitor(Arc<Mutex<Attempts>>);

impl Monitor {
    pub fn start(listener: OwnedFd, confinement: Confinement) -> io::Result<Self> {
        let attempts = Arc::new(Mutex::new(Attempts { is_silent: true, ..Attempts::default() }));
        let recorded = attempts.clone();
        std::thread::Builder::new().spawn(move || {
            while is_notified(&listener) {
                answer(&listener, |call| is_allowed(call, &confinement, &mut recorded.lock().expect("no panic")));
            }
        })?;
        Ok(Self(attempts))
    }

    pub fn attempts(&self) -> Attempts {
        self.0.lock().expect("no panic").clone()
    }
}

fn is_notified(listener: &OwnedFd) -> bool {
    let mut watched = [PollFd::new(listener, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut watched, None)).is_ok() && !watched[0].revents().contains(PollFlags::HUP)
}

/// Both requests fail only if the caller has been killed meanwhile.
fn answer(listener: &OwnedFd, is_allowed: impl FnOnce(&Call) -> bool) {
    // SAFETY: the kernel wants a notification of all zeroes, which it fills in.
    let mut notification: seccomp_notif = unsafe { std::mem::zeroed() };
    if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification) } != 0 {
        return;
    }
    let (error, flags) =
        if is_allowed(&Call(notification)) { (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE) } else { (-libc::EACCES, 0) };
    let response = seccomp_notif_resp { id: notification.id, val: 0, error, flags: flags as u32 };
    // SAFETY: the response outlives the call.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
}

/// Decides whether a system call may go on, and records in `attempts` what it tried beyond the confinement.
fn is_allowed(call: &Call, confinement: &Confinement, attempts: &mut Attempts) -> bool {
    let (write, change) = (call.among(WRITES), call.among(METADATA_CHANGES));
    let Some(file_call) = write.or(change) else {
        return call.address().is_none_or(|address| may_connect(&address, confinement, attempts));
    };
    let Some(path) = call.file(file_call).filter(|path| !confinement.can_change(path)) else { return true };
    // `mkdir -p` tries to make each folder on its way, and takes one that exists for success.
    let is_harmless =
        write.is_some_and(|call| call.open_flags.is_none() && call.number != libc::SYS_unlinkat) && path.is_dir();
    if !is_harmless && attempts.refused_writes.len() < MOST {
        attempts.refused_writes.insert(path.display().to_string());
    }
    change.is_none() || path.symlink_metadata().is_err()
}

fn may_connect(address: &Address, confinement: &Confinement, attempts: &mut Attempts) -> bool {
    let machine = &confinement.machine;
    let (place, is_service) = match address {
        // The C library connects to port 0 to sort addresses, and sends nothing.
        Address::Internet(address) if address.port() == 0 => return true,
        Address::Internet(address) => {
            attempts.is_silent = false;
            let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
            if is_local && !machine.ports.contains(&address.port()) {
                return true;
            }
            (address.to_string(), is_local && address.port() != 53)
        }
        Address::Abstract(name) if machine.sockets.contains(name) => (name.display().to_string(), true),
        Address::Abstract(_) => return true,
        Address::File(path) => {
            // Under Landlock, a test can make a socket only where it can write.
            let is_old = path.metadata().and_then(|file| file.modified()).ok() < machine.seen_at;
            let is_own = confinement.can_change(path) || confinement.view.is_some() && !is_old;
            if is_own || !is_socket(path) || is_name_service(path) {
                return true;
            }
            if LOGS.iter().any(|log| path.starts_with(log)) {
                return confinement.has_network;
            }
            (path.display().to_string(), !RESOLVERS.iter().any(|resolver| path.starts_with(resolver)))
        }
    };
    if is_service {
        attempts.service.get_or_insert(place.clone());
    }
    if confinement.has_network {
        return !(is_service && confinement.refuses_services);
    }
    if attempts.outside.len() < MOST {
        attempts.outside.insert(place);
    }
    // In a view the address leads nowhere, or to a server of the test's own.
    confinement.view.is_some()
}

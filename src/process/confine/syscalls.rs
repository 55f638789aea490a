//! Sees where commands connect and write, through seccomp's notifications.
//!
//! That tells from the baseline whether tests need the network, and names the writes that Landlock refuses.
//! Landlock cannot tell a test's own server from the machine's, so there the monitor also refuses connections.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use libc::{c_long, seccomp_notif, seccomp_notif_resp, sock_filter};
use rustix::event::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};

use super::Confinement;
use super::machine::{is_name_service, is_socket};

/// No more than this many places of each kind are noted.
const MOST: usize = 20;
/// Programs log to these if they can, and do just as well without.
const LOGS: [&str; 2] = ["/dev/log", "/run/systemd/journal"];
const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;

/// A call that changes a file: its number, and which arguments hold the folder, the path and the flags.
type FileCall = (c_long, Option<usize>, usize, Option<usize>);

const FILE_CALLS: &[FileCall] = &[
    (libc::SYS_openat, Some(0), 1, Some(2)),
    (libc::SYS_mkdirat, Some(0), 1, None),
    (libc::SYS_unlinkat, Some(0), 1, None),
    (libc::SYS_symlinkat, Some(1), 2, None),
    (libc::SYS_renameat2, Some(2), 3, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, None, 0, Some(1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, None, 0, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, None, 0, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, None, 0, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, None, 1, None),
];

/// What a command tried beyond its confinement.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempts {
    /// Addresses on the network, and of the machine's services.
    pub outside: BTreeSet<String>,
    /// It was observed, and connected to nothing at all.
    pub is_silent: bool,
    pub refused_writes: BTreeSet<String>,
}

impl Attempts {
    pub fn add(&mut self, other: &Self) {
        self.outside.extend(other.outside.iter().cloned());
        self.refused_writes.extend(other.refused_writes.iter().cloned());
        self.is_silent &= other.is_silent;
    }

    /// What to tell the user of the refused writes, if there were any.
    pub fn refusal(&self) -> Option<String> {
        let paths: Vec<&str> = self.refused_writes.iter().take(5).map(String::as_str).collect();
        (!paths.is_empty()).then(|| {
            format!(
                "This system forbids namespaces, so writes outside the copy are refused: {}. \
                 To let every mutant change such a place, add its folder to `writable` in mutate.toml",
                paths.join(", ")
            )
        })
    }
}

#[derive(Clone, Copy)]
pub struct Watched {
    pub connections: bool,
    pub writes: bool,
}

impl Watched {
    /// Makes these calls of this thread and its descendants wait for an answer on the returned descriptor.
    pub fn listen(self) -> io::Result<Option<OwnedFd>> {
        // Each call comes with the argument that must have one of these bits set, if it has one.
        let mut calls: Vec<(c_long, Option<(usize, u32)>)> = Vec::new();
        if self.connections {
            calls.extend([(libc::SYS_connect, None), (libc::SYS_sendto, Some((5, u32::MAX))), (libc::SYS_sendmsg, None)]);
        }
        if self.writes {
            calls.extend(FILE_CALLS.iter().map(|&(number, .., flags)| (number, flags.map(|flags| (flags, WRITING)))));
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
        let noted = attempts.clone();
        std::thread::Builder::new().spawn(move || {
            while is_notified(&listener) {
                answer(&listener, |call| call.is_allowed(&confinement, &mut noted.lock().expect("no panic")));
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

/// A system call whose thread is waiting.
struct Call(seccomp_notif);

impl Call {
    fn is_allowed(&self, confinement: &Confinement, attempts: &mut Attempts) -> bool {
        if let Some(call) = FILE_CALLS.iter().find(|call| call.0 == c_long::from(self.0.data.nr)) {
            let refused = self.refused_write(call, confinement).filter(|_| attempts.refused_writes.len() < MOST);
            attempts.refused_writes.extend(refused.map(|path| path.display().to_string()));
            return true;
        }
        let Some(address) = self.address() else { return true };
        attempts.is_silent &= address.starts_with(&(libc::AF_UNIX as u16).to_ne_bytes());
        let Some(place) = self.outside(&address, confinement) else { return true };
        if attempts.outside.len() < MOST && !LOGS.iter().any(|log| place.starts_with(log)) {
            attempts.outside.insert(place);
        }
        // In a view the address leads nowhere, or to a server of the test's own.
        confinement.view.is_some()
    }

    /// Up to `size` bytes of the caller's memory.
    fn read(&self, address: u64, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        let count = File::open(format!("/proc/{}/mem", self.0.pid)).ok()?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(count);
        Some(bytes)
    }

    /// The socket address that the call names.
    fn address(&self) -> Option<Vec<u8>> {
        let arguments = self.0.data.args;
        let (start, size) = match c_long::from(self.0.data.nr) {
            libc::SYS_connect => (arguments[1], arguments[2] as u32),
            libc::SYS_sendto => (arguments[4], arguments[5] as u32),
            _ => {
                let header = self.read(arguments[1], 12)?;
                (u64::from_ne_bytes(*header.first_chunk()?), u32::from_ne_bytes(*header.get(8..)?.first_chunk()?))
            }
        };
        self.read(start, size.min(128) as usize).filter(|address| address.len() > 2)
    }

    /// The address as text, if it is not one that the tests themselves could be listening on.
    fn outside(&self, address: &[u8], confinement: &Confinement) -> Option<String> {
        let (family, rest) = address.split_first_chunk()?;
        let host = match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?).to_canonical(),
            libc::AF_UNIX => return self.outside_socket(rest, confinement).map(|path| path.display().to_string()),
            _ => return None,
        };
        let port = u16::from_be_bytes(*rest.first_chunk()?);
        let is_own = (host.is_loopback() || host.is_unspecified()) && !confinement.machine.ports.contains(&port);
        // The C library connects to port 0 to sort addresses, and sends nothing.
        (!is_own && port != 0).then(|| SocketAddr::new(host, port).to_string())
    }

    fn outside_socket(&self, name: &[u8], confinement: &Confinement) -> Option<PathBuf> {
        if let [0, name @ ..] = name {
            let name: Vec<u8> = [&[0], name].concat().iter().map(|&byte| if byte == 0 { b'@' } else { byte }).collect();
            return confinement.machine.sockets.get(Path::new(OsStr::from_bytes(&name))).cloned();
        }
        let path = self.resolve(libc::AT_FDCWD, name)?.canonicalize().ok()?;
        let is_old = path.metadata().ok()?.modified().ok() < confinement.machine.seen_at;
        let is_changeable = confinement.changeable().any(|folder| path.starts_with(folder));
        // Under Landlock, a test can make a socket only where it can write.
        let is_machines = !is_changeable && (is_old || confinement.view.is_none());
        (is_socket(&path) && is_machines && !is_name_service(&path)).then_some(path)
    }

    /// A C string as an absolute path. A relative one starts at the caller's descriptor `folder`.
    fn resolve(&self, folder: i32, name: &[u8]) -> Option<PathBuf> {
        let start = if folder == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{folder}") };
        let start = std::fs::read_link(format!("/proc/{}/{start}", self.0.pid)).unwrap_or_default();
        Some(start.join(OsStr::from_bytes(name.split(|&byte| byte == 0).next()?)))
    }

    fn refused_write(&self, &(number, folder, path, flags): &FileCall, confinement: &Confinement) -> Option<PathBuf> {
        let arguments = self.0.data.args;
        let folder = folder.map_or(libc::AT_FDCWD, |folder| arguments[folder] as i32);
        let named = self.resolve(folder, &self.read(arguments[path], libc::PATH_MAX as usize)?)?;
        let is_device = named.starts_with("/proc") || named.starts_with("/dev") && !named.starts_with("/dev/shm");
        let followed = named.canonicalize().ok().filter(|_| flags.is_some());
        let path = followed.or_else(|| Some(named.parent()?.canonicalize().ok()?.join(named.file_name()?)))?;
        // `mkdir -p` tries to make each folder on its way, and takes one that exists for success.
        let is_idle = flags.is_none() && number != libc::SYS_unlinkat && path.is_dir();
        let is_changeable = confinement.changeable().any(|folder| path.starts_with(folder));
        (!is_device && !is_idle && !is_changeable).then_some(path)
    }
}

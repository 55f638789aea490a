//! What a system call that waits for the monitor is about: the file that it changes, or the address that it calls.

use std::ffi::OsStr;
use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{c_long, seccomp_notif};

/// The flags with which `open` may change a file.
pub const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;
/// Its number is the same on all processors, but `libc` lacks it on some.
const SYS_FCHMODAT2: c_long = 452;

/// Whether a call acts on a link, or on what the link points to.
#[derive(Clone, Copy)]
pub enum Link {
    Itself,
    Followed,
    /// Followed unless this argument has `AT_SYMLINK_NOFOLLOW`.
    ByFlags(usize),
}

/// A call that changes a file, with the positions of its arguments.
pub struct FileCall {
    pub number: c_long,
    /// The descriptor at which a relative path starts. With no path, it is the file itself.
    descriptor: Option<usize>,
    path: Option<usize>,
    link: Link,
    pub open_flags: Option<usize>,
}

const fn call(number: c_long, descriptor: Option<usize>, path: Option<usize>, link: Link) -> FileCall {
    FileCall { number, descriptor, path, link, open_flags: None }
}

/// Landlock refuses these. They are only observed, to name the path.
pub const WRITES: &[FileCall] = &[
    FileCall { open_flags: Some(2), ..call(libc::SYS_openat, Some(0), Some(1), Link::Followed) },
    call(libc::SYS_mkdirat, Some(0), Some(1), Link::Itself),
    call(libc::SYS_unlinkat, Some(0), Some(1), Link::Itself),
    call(libc::SYS_symlinkat, Some(1), Some(2), Link::Itself),
    call(libc::SYS_renameat2, Some(2), Some(3), Link::Itself),
    #[cfg(target_arch = "x86_64")]
    FileCall { open_flags: Some(1), ..call(libc::SYS_open, None, Some(0), Link::Followed) },
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_mkdir, None, Some(0), Link::Itself),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_unlink, None, Some(0), Link::Itself),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_rmdir, None, Some(0), Link::Itself),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_rename, None, Some(1), Link::Itself),
];

/// Landlock lets these through, so the monitor refuses them: changes of mode, owner, time and attributes, and
/// before Linux 6.2 of size.
pub const METADATA_CHANGES: &[FileCall] = &[
    call(libc::SYS_fchmodat, Some(0), Some(1), Link::Followed),
    call(SYS_FCHMODAT2, Some(0), Some(1), Link::ByFlags(3)),
    call(libc::SYS_fchmod, Some(0), None, Link::Followed),
    call(libc::SYS_fchownat, Some(0), Some(1), Link::ByFlags(4)),
    call(libc::SYS_fchown, Some(0), None, Link::Followed),
    call(libc::SYS_utimensat, Some(0), Some(1), Link::ByFlags(3)),
    call(libc::SYS_truncate, None, Some(0), Link::Followed),
    call(libc::SYS_setxattr, None, Some(0), Link::Followed),
    call(libc::SYS_removexattr, None, Some(0), Link::Followed),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_chmod, None, Some(0), Link::Followed),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_chown, None, Some(0), Link::Followed),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_lchown, None, Some(0), Link::Itself),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_utime, None, Some(0), Link::Followed),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_utimes, None, Some(0), Link::Followed),
];

pub enum Address {
    Internet(SocketAddr),
    /// The real path of a Unix socket.
    File(PathBuf),
    /// An abstract Unix socket, spelled as in `/proc/net/unix`.
    Abstract(PathBuf),
}

/// A system call whose thread is waiting.
pub struct Call(pub seccomp_notif);

impl Call {
    pub fn among(&self, calls: &'static [FileCall]) -> Option<&'static FileCall> {
        calls.iter().find(|call| call.number == c_long::from(self.0.data.nr))
    }

    /// Up to `size` bytes of the caller's memory.
    fn read(&self, address: u64, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        let count = File::open(format!("/proc/{}/mem", self.0.pid)).ok()?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(count);
        Some(bytes)
    }

    /// The address that a `connect`, `sendto` or `sendmsg` names.
    pub fn address(&self) -> Option<Address> {
        let arguments = self.0.data.args;
        let (start, size) = match c_long::from(self.0.data.nr) {
            libc::SYS_connect => (arguments[1], arguments[2] as u32),
            libc::SYS_sendto => (arguments[4], arguments[5] as u32),
            _ => {
                let header = self.read(arguments[1], 12)?;
                (u64::from_ne_bytes(*header.first_chunk()?), u32::from_ne_bytes(*header.get(8..)?.first_chunk()?))
            }
        };
        let bytes = self.read(start, size.min(128) as usize)?;
        let (family, rest) = bytes.split_first_chunk()?;
        let host = match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_INET, _) => IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?),
            (libc::AF_INET6, _) => IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?).to_canonical(),
            (libc::AF_UNIX, [0, ..]) => {
                let name: Vec<u8> = rest.iter().map(|&byte| if byte == 0 { b'@' } else { byte }).collect();
                return Some(Address::Abstract(OsStr::from_bytes(&name).into()));
            }
            (libc::AF_UNIX, _) => return self.resolve(libc::AT_FDCWD, rest)?.canonicalize().ok().map(Address::File),
            _ => return None,
        };
        Some(Address::Internet(SocketAddr::new(host, u16::from_be_bytes(*rest.first_chunk()?))))
    }

    /// A C string as an absolute path. A relative one starts at the caller's `descriptor`.
    fn resolve(&self, descriptor: i32, name: &[u8]) -> Option<PathBuf> {
        let name = Path::new(OsStr::from_bytes(name.split(|&byte| byte == 0).next()?));
        let own = PathBuf::from(format!("/proc/{}", self.0.pid));
        if let Ok(rest) = name.strip_prefix("/proc/self") {
            return Some(own.join(rest));
        }
        if name.is_absolute() {
            return Some(name.to_owned());
        }
        let start = if descriptor == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{descriptor}") };
        let start = own.join(start).read_link().ok().filter(|start| start.is_absolute())?;
        Some(if name.as_os_str().is_empty() { start } else { start.join(name) })
    }

    /// The real path of the file that the call would change.
    pub fn file(&self, call: &FileCall) -> Option<PathBuf> {
        let arguments = self.0.data.args;
        let descriptor = call.descriptor.map_or(libc::AT_FDCWD, |position| arguments[position] as i32);
        let name = match call.path.map(|position| arguments[position]) {
            None | Some(0) => Vec::new(),
            Some(address) => self.read(address, libc::PATH_MAX as usize)?,
        };
        let named = self.resolve(descriptor, &name)?;
        if named.starts_with("/dev") && !named.starts_with("/dev/shm") {
            return None;
        }
        let follows = match call.link {
            Link::Itself => false,
            Link::Followed => true,
            Link::ByFlags(position) => arguments[position] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
        };
        let followed = named.canonicalize().ok().filter(|_| follows);
        let path = followed.or_else(|| Some(named.parent()?.canonicalize().ok()?.join(named.file_name()?)))?;
        (!path.starts_with("/proc")).then_some(path)
    }
}

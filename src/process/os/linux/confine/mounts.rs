//! The machine's mounts, and the calls that make new ones.

use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use regex::bytes::{Captures, Regex};
use rustix::mount::mount_bind_recursive;

/// Files on these change behind an overlay's back, or have owners that it cannot keep.
const REMOTE: [&str; 9] = ["nfs", "cifs", "smb", "9p", "fuse", "virtiofs", "ceph", "lustre", "afs"];
/// The devices that programs use without changing the machine. A name may go on, as `nvidia0` does.
const DEVICES: [&str; 9] = ["null", "zero", "full", "random", "urandom", "nvidia", "dri", "kfd", "kvm"];

/// Each mount point with the type of its file system, in the order of mounting.
pub struct Mounts(Vec<(PathBuf, String)>);

impl Mounts {
    pub fn read() -> io::Result<Self> {
        let table = std::fs::read("/proc/self/mounts")?;
        let escape = Regex::new(r"\\([0-3][0-7]{2})").expect("a valid regex");
        let octal = |found: &Captures| [found[1].iter().fold(0, |byte, digit| byte * 8 + (digit - b'0'))];
        let mount = |line: &[u8]| {
            let mut fields = line.split(|&byte| byte == b' ').skip(1);
            let point = OsString::from_vec(escape.replace_all(fields.next()?, octal).into_owned());
            Some((point.into(), String::from_utf8_lossy(fields.next()?).into_owned()))
        };
        Ok(Self(table.split(|&byte| byte == b'\n').filter_map(mount).collect()))
    }

    pub fn has_any_below(&self, folder: &Path) -> bool {
        self.0.iter().any(|(point, _)| point != folder && point.starts_with(folder))
    }

    /// The type of the file system that holds `path`.
    pub fn kind(&self, path: &Path) -> &str {
        let around = self.0.iter().filter(|(point, _)| path.starts_with(point));
        around.max_by_key(|(point, _)| point.as_os_str().len()).map_or("", |(_, kind)| kind)
    }
}

/// Whether one overlay can show all of `folder` faithfully.
pub fn can_overlay(folder: &Path) -> bool {
    Mounts::read().is_ok_and(|mounts| {
        !mounts.has_any_below(folder) && !REMOTE.iter().any(|kind| mounts.kind(folder).starts_with(kind))
    })
}

pub fn devices() -> impl Iterator<Item = PathBuf> {
    let entries = Path::new("/dev").read_dir().into_iter().flatten().flatten();
    let is_harmless = |name: &str| name == "tty" || DEVICES.iter().any(|device| name.starts_with(device));
    entries.filter(move |entry| is_harmless(&entry.file_name().to_string_lossy())).map(|entry| entry.path())
}

/// Shows `source`, with the mounts below it, at `target` too.
pub fn bind(source: &Path, target: &Path) -> io::Result<()> {
    mount_bind_recursive(source, target)
        .map_err(|error| io::Error::other(format!("cannot mount {}: {error}", source.display())))
}

pub fn bind_read_only(source: &Path, target: &Path) -> io::Result<()> {
    bind(source, target)?;
    let path = CString::new(target.as_os_str().as_bytes())?;
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: both pointers outlive the call, and the size is that of the structure.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &change,
            size_of_val(&change),
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

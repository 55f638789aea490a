//! One worker's view of the machine: every file is there, and every change goes to a private layer in memory.
//!
//! A keeper process owns the user, mount and network namespaces of the view. It mounts a tmpfs on a stage
//! folder, with two trees that mirror absolute paths: `layer` holds the changes, and `root` shows the result.
//! An ordinary user cannot put an overlay on a folder that has mounts below it. Such a folder is rebuilt in
//! the layer, and each of its subfolders gets an overlay of its own.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use serde::{Deserialize, Serialize};

use super::mounts::{Mounts, bind, bind_read_only, devices};
use crate::process::confine::{KEEP_VIEW, ViewAddress};
use crate::process::os::own_program;
use crate::source::{Doing, SystemError, below};

/// In a rebuilt folder, files up to this size are copied and larger ones are read-only.
const LARGEST_COPY: u64 = 256 << 10;

/// What the keeper is told on its stdin. The fields are the arguments of [`View::start`].
#[derive(Serialize, Deserialize)]
struct ViewRequest {
    stage: PathBuf,
    written: Vec<PathBuf>,
    bytes: u64,
}

/// The handle on a keeper process. The view lasts until this is dropped.
pub struct View {
    keeper: Child,
    stage: PathBuf,
}

impl View {
    /// The layer may hold this many `bytes`. `written` are folders in which commands are likely to write.
    pub fn start(stage: &Path, written: &[PathBuf], bytes: u64) -> Result<Self, SystemError> {
        let start = || {
            fs::create_dir_all(stage)?;
            let mut command = Command::new(own_program()?);
            command.arg0("mutate").arg(KEEP_VIEW).process_group(0).current_dir("/");
            let keeper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
            let mut view = Self { keeper, stage: stage.to_owned() };
            let mut replies = BufReader::new(view.keeper.stdout.take().expect("stdout is piped"));
            await_step(&mut replies)?;
            map_ids(view.keeper.id())?;
            let request =
                serde_json::to_string(&ViewRequest { stage: stage.to_owned(), written: written.to_vec(), bytes })?;
            writeln!(view.keeper.stdin.as_ref().expect("stdin is piped"), "{request}")?;
            await_step(&mut replies)?;
            Ok::<_, io::Error>(view)
        };
        start().doing("set up namespaces in", stage)
    }

    pub fn address(&self) -> ViewAddress {
        ViewAddress { keeper: self.keeper.id(), root: self.stage.join("root") }
    }

    /// Where this process can read the changes.
    pub fn layer(&self) -> PathBuf {
        self.reach("layer")
    }

    /// Where this process can change the view. An absolute link below it leads to the real machine.
    pub fn root(&self) -> PathBuf {
        self.reach("root")
    }

    fn reach(&self, name: &str) -> PathBuf {
        below(Path::new(&format!("/proc/{}/root", self.keeper.id())), &self.stage).join(name)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // Waiting closes the keeper's input, which ends it.
        let _ = self.keeper.wait();
    }
}

/// The keeper answers each step with an empty line, or with its error.
fn await_step(replies: &mut impl BufRead) -> io::Result<()> {
    let mut reply = String::new();
    replies.read_line(&mut reply)?;
    match reply.as_str() {
        "\n" => Ok(()),
        "" => Err(io::Error::other("the system ended the attempt")),
        error => Err(io::Error::other(error.trim().to_owned())),
    }
}

/// Every id stays what it is. Root may map all of them, and anyone else only their own.
fn map_ids(keeper: u32) -> io::Result<()> {
    for (name, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        let same = |range: &str| {
            let numbers: Vec<&str> = range.split_whitespace().collect();
            format!("{0} {0} {1}\n", numbers[0], numbers[2])
        };
        let all: String = fs::read_to_string(format!("/proc/self/{name}"))?.lines().map(same).collect();
        if fs::write(format!("/proc/{keeper}/{name}"), all).is_err() {
            fs::write(format!("/proc/{keeper}/setgroups"), "deny")?;
            fs::write(format!("/proc/{keeper}/{name}"), format!("{own} {own} 1\n"))?;
        }
    }
    Ok(())
}

/// Makes a view, and keeps it until stdin closes.
pub fn keep_view() -> io::Result<()> {
    let report = |outcome: io::Result<()>| {
        writeln!(io::stdout(), "{}", outcome.as_ref().err().map(ToString::to_string).unwrap_or_default())?;
        outcome
    };
    // SAFETY: the table of descriptors is not among what is unshared.
    let unshared = unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWNET) };
    report(unshared.map_err(Into::into))?;
    let mut request = String::new();
    io::stdin().read_line(&mut request)?;
    report(build(&serde_json::from_str(&request)?).and_then(|()| start_loopback()))?;
    io::stdin().read_to_end(&mut Vec::new()).map(drop)
}

fn build(request: &ViewRequest) -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let mounts = Mounts::read()?;
    let size = CString::new(format!("size={}", request.bytes))?;
    mount("mutate", &request.stage, "tmpfs", MountFlags::empty(), size.as_c_str())?;
    let [layer, root, work] = ["layer", "root", "work"].map(|name| request.stage.join(name));
    [&layer, &root, &work].into_iter().try_for_each(fs::create_dir)?;
    mount_bind(&layer, &root)?;
    Builder { mounts, layer, root, work, overlays: 0, written: &request.written }.rebuild(Path::new("/"))
}

struct Builder<'a> {
    mounts: Mounts,
    layer: PathBuf,
    root: PathBuf,
    work: PathBuf,
    overlays: usize,
    written: &'a [PathBuf],
}

impl Builder<'_> {
    /// Makes the entries of a folder again in the layer.
    fn rebuild(&mut self, folder: &Path) -> io::Result<()> {
        // A folder that the user may enter but not list still leads to the places that matter.
        let on_the_way =
            self.written.iter().flat_map(|path| path.ancestors()).filter(|path| path.parent() == Some(folder));
        let listed = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for path in listed.chain(on_the_way.map(Path::to_owned)).collect::<std::collections::BTreeSet<_>>() {
            // What is gone by now, or closed to the user, is so for the commands too.
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let (own, shown) = (below(&self.layer, &path), below(&self.root, &path));
            if metadata.is_dir() {
                self.add_folder(&path)?;
            } else if let Ok(target) = path.read_link() {
                symlink(target, own)?;
            } else if metadata.is_file() && metadata.size() <= LARGEST_COPY {
                if fs::copy(&path, &own).is_ok() {
                    File::open(&own)?.set_modified(metadata.modified()?)?;
                }
            } else if metadata.is_file() {
                File::create(own)?;
                bind_read_only(&path, &shown)?;
            } else if super::machine::is_socket(&path) {
                // Nobody listens on this one. It shows that a command tried to reach the machine's.
                rustix::fs::mknodat(rustix::fs::CWD, &own, rustix::fs::FileType::Socket, 0o777.into(), 0)?;
                let epoch = rustix::fs::Timespec::default();
                let times = rustix::fs::Timestamps { last_access: epoch, last_modification: epoch };
                rustix::fs::utimensat(rustix::fs::CWD, &own, &times, rustix::fs::AtFlags::empty())?;
            }
        }
        Ok(())
    }

    fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        self.copy_folder(folder);
        let shown = below(&self.root, folder);
        if folder == Path::new("/proc") {
            // Each supervisor mounts its own.
            Ok(())
        } else if folder == Path::new("/dev") {
            self.add_devices()
        } else if folder == Path::new("/sys") {
            bind_read_only(folder, &shown)
        } else if self.mounts.has_any_below(folder) {
            self.rebuild(folder)
        } else if self.overlay(folder).is_ok() || folder.symlink_metadata().is_err() {
            Ok(())
        } else {
            bind_read_only(folder, &shown)
        }
    }

    /// Makes an empty folder in the layer that is like the machine's, as far as the user may.
    fn copy_folder(&self, folder: &Path) {
        let own = below(&self.layer, folder);
        if let (Ok(metadata), Ok(())) = (folder.metadata(), fs::create_dir(&own)) {
            // If the user must own it, the owner's rights must not be less than everyone's.
            let is_alike = std::os::unix::fs::chown(&own, Some(metadata.uid()), Some(metadata.gid())).is_ok();
            let mode = metadata.mode() | if is_alike { 0 } else { 0o700 };
            let _ = fs::set_permissions(&own, PermissionsExt::from_mode(mode));
        }
    }

    fn overlay(&mut self, folder: &Path) -> io::Result<()> {
        // An overlay cannot copy up another user's folder, such as `/var/tmp`, so those are made beforehand.
        for written in self.written.iter().filter(|path| path.starts_with(folder)) {
            let way: Vec<&Path> = written.ancestors().take_while(|path| *path != folder).collect();
            for path in way.into_iter().rev() {
                self.copy_folder(path);
            }
        }
        self.overlays += 1;
        let work = self.work.join(self.overlays.to_string());
        fs::create_dir(&work)?;
        // Descriptors stand for the paths, in which a comma or a colon would end an option.
        let open = |path: &Path| File::options().read(true).custom_flags(libc::O_PATH).open(path);
        let parts = [open(folder)?, open(&below(&self.layer, folder))?, open(&work)?];
        let [lower, upper, work] = parts.each_ref().map(|part| format!("/proc/self/fd/{}", part.as_raw_fd()));
        let options = CString::new(format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr"))?;
        Ok(mount("mutate", below(&self.root, folder), "overlay", MountFlags::empty(), options.as_c_str())?)
    }

    /// Leaves out disks, the user's terminals and all else that could harm the machine.
    fn add_devices(&mut self) -> io::Result<()> {
        for device in devices() {
            let own = below(&self.layer, &device);
            if device.is_dir() {
                fs::create_dir(own)?;
            } else {
                File::create(own)?;
            }
            bind(&device, &below(&self.root, &device))?;
        }
        let dev = self.root.join("dev");
        for (name, target) in
            [("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("fd", "/proc/self/fd"), ("ptmx", "pts/ptmx")]
        {
            symlink(target, dev.join(name))?;
        }
        fs::create_dir(dev.join("pts"))?;
        mount("devpts", dev.join("pts"), "devpts", MountFlags::empty(), c"newinstance,ptmxmode=0666")?;
        if Path::new("/dev/shm").is_dir() { self.add_folder(Path::new("/dev/shm")) } else { Ok(()) }
    }
}

/// A new network namespace has a loopback interface, but it is down.
fn start_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes are a valid request, and it outlives the call.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

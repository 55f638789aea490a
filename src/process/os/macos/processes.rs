//! What macOS tells of processes, through libproc and kqueue. `<sys/proc_info.h>` declares the structures.

use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::ptr;
use std::time::Duration;

use libc::{c_int, c_void};
use rustix::process::Pid;

use crate::process::os::{OpenFile, ProcessStatus};

/// The `libc` crate lacks these constants, and the structure after them.
const PROC_PIDREGIONINFO: c_int = 7;
const PROC_PIDFDVNODEPATHINFO: c_int = 2;
/// The kernel's own flag for a file that is open for writing.
const FWRITE: u32 = 2;

/// This is `vnode_fdinfowithpath`, with the fields of its `proc_fileinfo` in place.
#[repr(C)]
struct VnodeInfo {
    open_flags: u32,
    _status: u32,
    offset: libc::off_t,
    _kind: i32,
    _guard_flags: u32,
    vnode: libc::vnode_info_path,
}

/// macOS has no subreaper, so orphans go to launchd.
pub fn adopt_orphans() -> bool {
    false
}

/// A kqueue that becomes readable when a process ends.
pub struct Exit(OwnedFd);

impl Exit {
    pub fn watch(pid: Pid) -> Option<Self> {
        let request = libc::kevent {
            ident: pid.as_raw_pid() as usize,
            filter: libc::EVFILT_PROC,
            flags: libc::EV_ADD,
            // The kernel gives the status to any process that may signal this one, and not only to its parent.
            fflags: libc::NOTE_EXIT | libc::NOTE_EXITSTATUS,
            data: 0,
            udata: ptr::null_mut(),
        };
        // SAFETY: the descriptor is new, and the one request outlives the call.
        unsafe {
            let queue = OwnedFd::from_raw_fd(Some(libc::kqueue()).filter(|&queue| queue >= 0)?);
            (libc::kevent(queue.as_raw_fd(), &request, 1, ptr::null_mut(), 0, ptr::null()) == 0).then_some(Self(queue))
        }
    }

    /// How the process ended, if it has. This is told only once.
    pub fn status(&self) -> Option<ExitStatus> {
        let (mut event, no_wait) = (MaybeUninit::<libc::kevent>::zeroed(), libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: there is room for one event, and all zeroes are a valid one.
        unsafe {
            let count = libc::kevent(self.0.as_raw_fd(), ptr::null(), 0, event.as_mut_ptr(), 1, &no_wait);
            (count == 1).then(|| ExitStatus::from_raw(event.assume_init().data as i32 & 0xffff))
        }
    }
}

impl AsFd for Exit {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn own_program() -> std::io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn physical_memory() -> u64 {
    // SAFETY: the call has no pointers.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    pages.max(0) as u64 * rustix::param::page_size() as u64
}

/// Has a call of libproc fill one structure. The call returns the number of bytes that it has written.
///
/// # Safety
/// `T` must be the plain structure that the call writes.
unsafe fn one<T>(call: impl FnOnce(*mut c_void, c_int) -> c_int) -> Option<T> {
    let (mut value, size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as c_int);
    (call(value.as_mut_ptr().cast(), size) == size).then(|| unsafe { value.assume_init() })
}

/// The same for a call that fills a list, and returns the number of entries. It is repeated until there is room to spare.
///
/// # Safety
/// `T` must be the plain structure that the call writes.
unsafe fn many<T>(call: impl Fn(*mut c_void, c_int) -> c_int) -> Option<Vec<T>> {
    let mut room = 256;
    loop {
        let mut list = Vec::<T>::with_capacity(room);
        let count = usize::try_from(call(list.as_mut_ptr().cast(), (room * size_of::<T>()) as c_int)).ok()?;
        if count < room {
            unsafe { list.set_len(count) };
            return Some(list);
        }
        room *= 4;
    }
}

pub fn all_processes() -> Vec<Pid> {
    // SAFETY: the call writes process ids.
    let ids = unsafe { many(|list, size| libc::proc_listallpids(list, size)) };
    ids.into_iter().flatten().filter_map(Pid::from_raw).collect()
}

pub fn children(pid: Pid) -> Vec<Pid> {
    // SAFETY: the call writes process ids.
    let ids = unsafe { many(|list, size| libc::proc_listchildpids(pid.as_raw_pid(), list, size)) };
    ids.into_iter().flatten().filter_map(Pid::from_raw).collect()
}

/// A process that has ended has no task, so it has no status either.
pub fn status(pid: Pid) -> Option<ProcessStatus> {
    // SAFETY: this is the structure of that flavour.
    let info: libc::proc_taskallinfo =
        unsafe { one(|info, size| libc::proc_pidinfo(pid.as_raw_pid(), libc::PROC_PIDTASKALLINFO, 0, info, size)) }?;
    Some(ProcessStatus {
        parent: Pid::from_raw(info.pbsd.pbi_ppid as i32),
        started: info.pbsd.pbi_start_tvsec * 1_000_000 + info.pbsd.pbi_start_tvusec,
        is_running: info.pbsd.pbi_status != libc::SZOMB,
        threads: info.ptinfo.pti_threadnum as u64,
    })
}

fn usage(pid: Pid) -> Option<libc::rusage_info_v4> {
    let mut info = MaybeUninit::<libc::rusage_info_v4>::zeroed();
    // SAFETY: this is the structure of that flavour. The parameter's type has one pointer too many.
    unsafe {
        let result = libc::proc_pid_rusage(pid.as_raw_pid(), libc::RUSAGE_INFO_V4, info.as_mut_ptr().cast());
        (result == 0).then(|| info.assume_init())
    }
}

/// The times of a process are in ticks of Mach's clock, which are not nanoseconds on Apple's own processors.
#[allow(deprecated, reason = "the `libc` crate would have us take a second crate for this one call")]
fn time_of(ticks: u64) -> Duration {
    let mut rate = libc::mach_timebase_info { numer: 1, denom: 1 };
    // SAFETY: the structure outlives the call.
    unsafe { libc::mach_timebase_info(&mut rate) };
    Duration::from_nanos(ticks) * rate.numer / rate.denom
}

/// The footprint also counts the pages that macOS has compressed.
pub fn resident_bytes(pid: Pid) -> u64 {
    usage(pid).map_or(0, |usage| usage.ri_phys_footprint)
}

/// How long the threads of the process have been ready to run without a processor. Only their sum is known.
pub fn stalled(pid: Pid) -> Duration {
    time_of(
        usage(pid).map_or(0, |usage| usage.ri_runnable_time.saturating_sub(usage.ri_user_time + usage.ri_system_time)),
    )
}

/// The processor time of the process, and of the children that it has waited for.
pub fn worked(pid: Pid) -> Duration {
    let Some(usage) = usage(pid) else { return Duration::ZERO };
    time_of(usage.ri_user_time + usage.ri_system_time + usage.ri_child_user_time + usage.ri_child_system_time)
}

/// What the process itself has written.
pub fn written_bytes(pid: Pid) -> u64 {
    usage(pid).map_or(0, |usage| usage.ri_logical_writes.max(usage.ri_diskio_byteswritten))
}

fn vnode(pid: Pid, descriptor: i32) -> Option<VnodeInfo> {
    // SAFETY: this is the structure of that flavour.
    unsafe { one(|info, size| libc::proc_pidfdinfo(pid.as_raw_pid(), descriptor, PROC_PIDFDVNODEPATHINFO, info, size)) }
}

pub fn open_files(pid: Pid) -> Option<Vec<OpenFile>> {
    let entry = size_of::<libc::proc_fdinfo>() as c_int;
    // SAFETY: this is the structure of that flavour.
    let files: Vec<libc::proc_fdinfo> = unsafe {
        many(|list, size| libc::proc_pidinfo(pid.as_raw_pid(), libc::PROC_PIDLISTFDS, 0, list, size) / entry)
    }?;
    let describe = |file: &libc::proc_fdinfo| {
        let descriptor = file.proc_fd;
        let Some(info) = vnode(pid, descriptor) else {
            let target = format!("descriptor {descriptor} of type {}", file.proc_fdtype).into();
            return OpenFile { descriptor, target, is_regular: false, is_writable: true };
        };
        let path = Vec::from_iter(info.vnode.vip_path.as_flattened().iter().map(|&byte| byte as u8));
        OpenFile {
            descriptor,
            target: OsStr::from_bytes(CStr::from_bytes_until_nul(&path).unwrap_or_default().to_bytes()).into(),
            is_regular: info.vnode.vip_vi.vi_stat.vst_mode & libc::S_IFMT == libc::S_IFREG,
            is_writable: info.open_flags & FWRITE != 0,
        }
    };
    // A call that fails writes no entry, and every command has its standard streams.
    (!files.is_empty()).then(|| files.iter().map(describe).collect())
}

/// Where the next read of an open file would begin.
pub fn offset(pid: Pid, descriptor: i32) -> Option<u64> {
    vnode(pid, descriptor).map(|info| info.offset as u64)
}

/// The addresses of the writable memory that a fork would share and not copy.
pub fn shared_mappings(pid: Pid) -> Option<Vec<u64>> {
    // SAFETY: this is the structure of that flavour. The call describes the first region at or above an address.
    let region = |address: u64| unsafe {
        one::<libc::proc_regioninfo>(|info, size| {
            libc::proc_pidinfo(pid.as_raw_pid(), PROC_PIDREGIONINFO, address, info, size)
        })
    };
    let regions = std::iter::successors(Some(region(0)?), |last| region(last.pri_address + last.pri_size));
    let is_shared = |region: &libc::proc_regioninfo| {
        region.pri_inheritance == libc::VM_INHERIT_SHARE as u32 && region.pri_protection & libc::PROT_WRITE as u32 != 0
    };
    Some(regions.filter(is_shared).map(|region| region.pri_address).collect())
}

//! One of our descendants' threads, stopped so that it can be examined and run on a little.

use std::fs::{self, File};

use libc::{c_long, c_void, pid_t};

/// The register set of x86's wide vectors; elsewhere asking for it fails, which does no harm.
const EXTENDED_STATE: i32 = 0x202;

/// The system call that a blocked thread is in, or -1, and its arguments.
pub fn system_call(tid: pid_t) -> Option<(c_long, Vec<u64>)> {
    let text = fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
    let mut words = text.split_whitespace();
    Some((
        words.next()?.parse().ok()?,
        words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect(),
    ))
}

/// It runs freely again when this is dropped.
pub struct Held(pub pid_t);

impl Held {
    pub fn new(tid: pid_t) -> Option<Self> {
        let held = Self(tid);
        held.ask(libc::PTRACE_SEIZE as _, 0, libc::PTRACE_O_TRACESYSGOOD as *mut c_void)?;
        held.stop().map(|()| held)
    }

    fn ask(&self, request: c_long, address: usize, data: *mut c_void) -> Option<()> {
        // SAFETY: only GETREGSET writes through `data`, and its caller passes a live buffer.
        (unsafe { libc::syscall(libc::SYS_ptrace, request, self.0 as c_long, address, data) } == 0).then_some(())
    }

    /// The signal and the event that it stops for. `None` if it ends.
    fn wait(&self) -> Option<(i32, i32)> {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        let waited = unsafe { libc::waitpid(self.0, &mut status, libc::__WALL) };
        (waited == self.0 && libc::WIFSTOPPED(status)).then_some((libc::WSTOPSIG(status), status >> 16))
    }

    /// `None` if it stopped for any reason but our asking: a system call, a signal or its end.
    fn stop(&self) -> Option<()> {
        self.ask(libc::PTRACE_INTERRUPT as _, 0, std::ptr::null_mut())?;
        (self.wait()?.1 == libc::PTRACE_EVENT_STOP).then_some(())
    }

    pub fn run_briefly(&self) -> Option<()> {
        self.ask(libc::PTRACE_SYSCALL as _, 0, std::ptr::null_mut())?;
        std::thread::sleep(std::time::Duration::from_micros(10));
        self.stop()
    }

    pub fn memory(&self) -> Option<File> {
        File::options().read(true).write(true).open(format!("/proc/{}/mem", self.0)).ok()
    }

    pub fn is_outside_kernel(&self) -> bool {
        system_call(self.0).is_some_and(|(call, _)| call == -1)
    }

    /// Returns how many bytes the set has.
    fn read_set(&self, set: i32, into: &mut [u8]) -> Option<usize> {
        let mut buffer = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        self.ask(libc::PTRACE_GETREGSET as _, set as usize, (&raw mut buffer).cast()).map(|()| buffer.iov_len)
    }

    /// The general registers, and the floating-point and vector ones.
    pub fn registers(&self) -> Option<Vec<u8>> {
        let sets = [libc::NT_PRSTATUS, libc::NT_PRFPREG, EXTENDED_STATE].map(|set| {
            let mut bytes = vec![0_u8; 16 << 10];
            let size = self.read_set(set, &mut bytes)?;
            bytes.truncate(size);
            Some(bytes)
        });
        sets[0].is_some().then(|| sets.into_iter().flatten().flatten().collect())
    }
}

#[cfg(target_arch = "x86_64")]
impl Held {
    /// `None` for a 32-bit program.
    pub fn general_registers(&self) -> Option<libc::user_regs_struct> {
        let mut bytes = [0; size_of::<libc::user_regs_struct>()];
        let is_whole = self.read_set(libc::NT_PRSTATUS, &mut bytes)? == bytes.len();
        // SAFETY: the struct holds only integers, so any bytes are a value of it.
        is_whole.then(|| unsafe { bytes.as_ptr().cast::<libc::user_regs_struct>().read_unaligned() })
    }

    /// Runs one instruction.
    pub fn step(&self) -> Option<()> {
        self.ask(libc::PTRACE_SINGLESTEP as _, 0, std::ptr::null_mut())?;
        (self.wait()? == (libc::SIGTRAP, 0)).then_some(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.ask(libc::PTRACE_DETACH as _, 0, std::ptr::null_mut());
    }
}

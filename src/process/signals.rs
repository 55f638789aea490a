//! Handles SIGINT, which Ctrl-C sends, and SIGTERM.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The first signal cancels the work that waits for it. A second one, or one that nothing waits
/// for, ends the process at once; the supervisors then clean up by themselves.
#[derive(Default)]
pub struct Interrupt {
    token: CancellationToken,
    is_awaited: AtomicBool,
    exit_code: AtomicU8,
}

impl Interrupt {
    pub fn listen() -> io::Result<Arc<Self>> {
        let interrupt = Arc::new(Self::default());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let _context = runtime.enter();
        let (mut int, mut term) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let shared = interrupt.clone();
        let listen = async move {
            loop {
                let code: u8 = tokio::select! { _ = int.recv() => 130, _ = term.recv() => 143 };
                if shared.exit_code.swap(code, Ordering::SeqCst) != 0 || !shared.is_awaited.load(Ordering::SeqCst) {
                    std::process::exit(code.into());
                }
                shared.token.cancel();
            }
        };
        std::thread::Builder::new().spawn(move || runtime.block_on(listen))?;
        Ok(interrupt)
    }

    /// Does `work` until it ends or a signal comes. Returns `None` if the signal came first.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.is_awaited.store(true, Ordering::SeqCst);
        self.token.run_until_cancelled(work).await
    }

    pub fn exit_code(&self) -> Option<u8> {
        Some(self.exit_code.load(Ordering::SeqCst)).filter(|&code| code != 0)
    }
}

//! Ctrl-C ends the work at hand, which then removes what it had begun to write.

use std::ffi::c_int;
use std::io;
use std::time::Duration;

use crate::Session;
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::sync::watch;

/// Work that is stuck, as on a pipe that nobody reads, never hears of the signal.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Holds the number of the last signal.
pub(crate) struct Interrupts(watch::Receiver<c_int>);

impl Interrupts {
    /// Listens on a thread of its own, since those of the runtime may all be busy. Unless it `is_shell`, the
    /// process ends soon after a signal in any case.
    pub(crate) fn listen(session: Session, is_shell: bool) -> io::Result<Self> {
        let (sender, receiver) = watch::channel(SIGINT);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let mut signals = {
            let _entered = runtime.enter();
            signals(is_shell)?
        };
        std::thread::Builder::new().spawn(move || {
            while let (Some(()), index, _) =
                runtime.block_on(futures::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))))
            {
                let signal = [SIGINT, SIGTERM][index];
                sender.send_replace(signal);
                session.cancel();
                if !is_shell {
                    std::thread::sleep(GRACE_PERIOD);
                    die_of(signal);
                }
            }
        })?;
        Ok(Self(receiver))
    }

    /// Forgets the signals so far.
    pub(crate) fn reset(&mut self) {
        self.0.mark_unchanged();
    }

    /// Gives the signal's number as the error if one comes before the work has succeeded, or has come since the last
    /// reset.
    pub(crate) async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, c_int> {
        let mut signals = self.0.clone();
        tokio::select! {
            biased;
            Ok(()) = signals.changed() => Err(*signals.borrow()),
            outcome = work => Ok(outcome),
        }
    }

    /// The signal that has come since the last reset, if any.
    pub(crate) fn received(&self) -> Option<c_int> {
        self.0.has_changed().unwrap_or(false).then(|| *self.0.borrow())
    }
}

/// A shell stops its loop or script only if the command died of the signal. An exit status of 130 is not enough.
pub(crate) fn die_of(signal: c_int) -> ! {
    // This returns only where the system cannot raise the signal.
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}

#[cfg(unix)]
fn signals(is_shell: bool) -> io::Result<Vec<tokio::signal::unix::Signal>> {
    use tokio::signal::unix::{SignalKind, signal};
    [SignalKind::interrupt()].into_iter().chain((!is_shell).then(SignalKind::terminate)).map(signal).collect()
}

#[cfg(windows)]
fn signals(_: bool) -> io::Result<Vec<tokio::signal::windows::CtrlC>> {
    Ok(vec![tokio::signal::windows::ctrl_c()?])
}

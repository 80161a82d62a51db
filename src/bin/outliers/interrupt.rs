//! Ctrl-C ends the work at hand, which then removes what it had begun to write.

use std::io;
use std::time::Duration;

use tokio::sync::watch;

/// As shells report a process that Ctrl-C ended.
pub const STATUS: u8 = 130;

/// Work that is stuck, as on a pipe that nobody reads, never hears of the signal.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Interrupts(watch::Receiver<()>);

impl Interrupts {
    /// Listens on a thread of its own, since those of the runtime may all be busy. Unless it `is_shell`, the
    /// process ends soon after a signal in any case.
    pub fn listen(is_shell: bool) -> io::Result<Self> {
        let (sender, receiver) = watch::channel(());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let mut signals = {
            let _entered = runtime.enter();
            signals(is_shell)?
        };
        std::thread::Builder::new().spawn(move || {
            while runtime
                .block_on(futures::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))))
                .0
                .is_some()
            {
                sender.send_replace(());
                if !is_shell {
                    std::thread::sleep(PATIENCE);
                    std::process::exit(STATUS.into());
                }
            }
        })?;
        Ok(Self(receiver))
    }

    /// Forgets the signals so far.
    pub fn reset(&mut self) {
        self.0.mark_unchanged();
    }

    /// `None` if a signal comes first, or has come since the last reset.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut signals = self.0.clone();
        tokio::select! {
            biased;
            Ok(()) = signals.changed() => None,
            outcome = work => Some(outcome),
        }
    }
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

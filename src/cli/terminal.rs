//! Standard output and standard error, which may be a terminal that they share with a progress bar.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::{Progress, Session, visible};
use indicatif::{ProgressBar, ProgressStyle};

const WAIT: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

/// The bar of the work at hand. It is taken away for good once results appear.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn bar() -> MutexGuard<'static, Option<ProgressBar>> {
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn remove_bar() {
    bar().take().filter(|bar| bar.length().is_some()).inspect(|bar| bar.finish_and_clear());
}

/// Returns the width of standard output, if it is a terminal.
pub(crate) fn terminal_width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

pub(crate) fn tell(message: impl Display) {
    // A message that nobody can read is no reason to stop.
    let write = || drop(writeln!(io::stderr(), "{}", visible(&message.to_string())));
    match bar().as_ref().filter(|bar| bar.length().is_some()) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// While this lives, work that takes over a second shows a bar.
pub(crate) struct Watching {
    _ends_the_thread: mpsc::Sender<()>,
}

impl Watching {
    pub(crate) fn start(session: &Session) -> Option<Self> {
        io::stderr().is_terminal().then_some(())?;
        let (sender, receiver) = mpsc::channel();
        let (session, start) = (session.clone(), Instant::now());
        *bar() = Some(ProgressBar::no_length());
        let watch = move || {
            while receiver.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                bar().as_ref().filter(|_| start.elapsed() > WAIT).inspect(|bar| draw(bar, session.progress()));
            }
        };
        std::thread::Builder::new().spawn(watch).ok().map(|_| Self { _ends_the_thread: sender })
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        remove_bar();
    }
}

fn draw(bar: &ProgressBar, progress: Progress) {
    let (template, share) = match progress {
        Progress::Reading(share) => ("{spinner} Reading {wide_bar} {percent:>3}% {elapsed}", share),
        Progress::Running(share) => ("{spinner} Running {wide_bar} {percent:>3}% {elapsed}", share),
        Progress::Searching(share) => ("{spinner} Searching for neighbours {wide_bar} {percent:>3}% {elapsed}", share),
        Progress::Unknown => ("{spinner} Running {elapsed}", 0.0),
    };
    ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
    bar.update(|state| {
        state.set_len(STEPS);
        state.set_pos((share * STEPS as f64) as u64);
    });
}

/// Standard output. On a terminal it spells out control characters, so each write must be whole text.
#[derive(Default)]
pub(crate) struct Results {
    /// Whether whoever read the results has had enough.
    pub is_closed: bool,
}

impl Write for Results {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut out = io::stdout().lock();
        // A pipe may lead to the terminal too.
        remove_bar();
        let written = if out.is_terminal() {
            out.write_all(visible(&String::from_utf8_lossy(bytes)).as_bytes())
        } else {
            out.write_all(bytes)
        };
        self.noted(written).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.noted(io::stdout().flush())
    }
}

impl Results {
    fn noted(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        outcome.inspect_err(|error| self.is_closed = error.kind() == io::ErrorKind::BrokenPipe)
    }
}

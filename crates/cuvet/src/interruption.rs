//! Ctrl-C and the like end a check at once, with a report of what it has found.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, thread};

use cuvet_check::Session;
use cuvet_report::{Config, Gap, Reason, Report};
use signal_hook::iterator::Signals;

use crate::supervisor::heeded_interruptions;

/// Prints the report that an interruption would leave.
type LastWords = Box<dyn FnOnce() + Send>;

pub(crate) struct Interruption {
    has_come: Arc<AtomicBool>,
    last_words: Arc<Mutex<Option<LastWords>>>,
}

impl Interruption {
    /// From now on this process dies of such a signal only after its last words.
    pub(crate) fn watch() -> io::Result<Self> {
        let (has_come, last_words) = (Arc::<AtomicBool>::default(), Arc::<Mutex<Option<LastWords>>>::default());
        heeded_interruptions()
            .try_for_each(|signal| signal_hook::flag::register(signal, has_come.clone()).map(drop))?;
        let (mut signals, words) = (Signals::new(heeded_interruptions())?, last_words.clone());
        thread::Builder::new().spawn(move || {
            let Some(signal) = signals.forever().next() else { return };
            let mut words = words.lock().unwrap_or_else(PoisonError::into_inner);
            words.take().into_iter().for_each(|print| print());
            _ = signal_hook::low_level::emulate_default_handler(signal);
        })?;
        Ok(Self { has_come, last_words })
    }

    pub(crate) fn prepare(&self, last_words: impl FnOnce() + Send + 'static) {
        self.replace(Some(Box::new(last_words)));
    }

    /// For work that has ended, and is about to be reported.
    pub(crate) fn finish(&self) {
        self.replace(None);
    }

    /// After an interruption it does not return. The signal has reached the program and the compilers too, so whatever
    /// the work has made of their deaths is void.
    fn replace(&self, last_words: Option<LastWords>) {
        while self.has_come.load(Ordering::SeqCst) {
            thread::park();
        }
        *self.last_words.lock().unwrap_or_else(PoisonError::into_inner) = last_words;
    }
}

pub(crate) fn cut_short(mut report: Report) -> Report {
    report.push_gap(Gap::new(Reason::NotRun, "the rest", "cuvet was interrupted"));
    report
}

/// Gives what the session has found by then, less what is silenced.
pub(crate) fn findings_of(session: &Session, config: &Config) -> impl FnOnce() -> Report + Send + use<> {
    let (observer, config) = (session.observer(), config.clone());
    move || {
        let mut report = observer();
        report.silence(&config);
        report
    }
}

//! Follows each failed call until it is known whether the program has recovered from it.
//!
//! Whether a program tests a returned status cannot be seen, but its next calls can. It *checks* a failure if it fetches
//! the error with `cudaGetLastError` or `cudaPeekAtLastError`, and *prints* it if it asks for the error's name or
//! description. A program that prints an error and does not do the work in another way has only gone on without it.
//!
//! A math library has no call that fetches its error. Its failure counts as handled if the program asks for the name or
//! description of that status and then succeeds, or if another call computes what was not supported.

use std::collections::{BTreeMap, BTreeSet};

use cuvet_device::memory::Memory;
use cuvet_device::{CudaError, Event, EventKind, LibraryStatus};
use cuvet_ir::address_map::HOST_VISIBLE;

/// What a call is to do, as far as that bears on recovery.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum Intent {
    #[default]
    Other,
    Launch(LaunchIntent),
    /// `source` is the first address of the allocation that holds `from`.
    Copy {
        to: u64,
        from: u64,
        source: Option<u64>,
    },
    /// The call is a step towards memory that the program can use.
    Allocate,
    /// The call makes a tensor map, which only a kernel can use.
    Describe,
    Synchronize,
    /// With the kernels that were launched into the capture.
    EndCapture(BTreeSet<u64>),
    Check(CudaError),
    /// The call gives an error's name or description.
    Print(CudaError),
    /// A math library is to compute something. `output` is the address of the result, where that is known.
    LibraryWork {
        output: Option<u64>,
    },
    /// The call gives the name or description of a math library's status.
    PrintStatus(LibraryStatus),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct LaunchIntent {
    pub(crate) kernel: u64,
    /// Unlike `<<<>>>`, the call gives the program its status.
    pub(crate) returns_status: bool,
    parameters: Vec<u8>,
    /// The first address of each allocation that the parameters point into. If there is none, the results may be anywhere.
    buffers: BTreeSet<u64>,
}

impl LaunchIntent {
    pub(crate) fn new(kernel: u64, returns_status: bool, parameters: &[u8], memory: &Memory) -> Self {
        let words = parameters.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let buffers = words.filter_map(|word| Some(memory.find(word)?.address())).collect();
        Self { kernel, returns_status, parameters: parameters.into(), buffers }
    }

    fn may_write(&self, is_it: impl FnMut(&u64) -> bool) -> bool {
        self.buffers.is_empty() || self.buffers.iter().any(is_it)
    }
}

/// A call, whether it has failed or not.
pub(crate) struct Attempt {
    pub(crate) thread: u32,
    pub(crate) return_address: u64,
    pub(crate) intent: Intent,
}

struct Failed {
    attempt: Attempt,
    error: CudaError,
    /// `LaunchRefused` or `CallFailed`.
    event: Event,
    count: usize,
    is_checked: bool,
    is_printed: bool,
    /// It was checked before another call failed, so what is printed now is the other's error.
    is_superseded: bool,
    /// Other launches have done its work.
    is_replaced: bool,
    /// The program has gone on to use what the launch would have written.
    is_missed: bool,
    /// Those of a broken capture that have not been launched since.
    lost_kernels: BTreeSet<u64>,
}

/// What a later call shows of a failure.
enum Outcome {
    Open,
    Recovered,
    Unrecovered,
    /// No later call can show more. The exit status decides.
    Closed,
}

impl Failed {
    fn breaks_capture(&self) -> bool {
        self.error.is_about_capture() && self.loses_work()
    }

    fn loses_work(&self) -> bool {
        !matches!(self.event.kind, EventKind::CallFailed { loses_work: false, .. })
    }

    fn library_status(&self) -> Option<LibraryStatus> {
        if let EventKind::CallFailed { refusal, .. } = &self.event.kind { refusal.status } else { None }
    }

    fn follow_library(&mut self, status: LibraryStatus, next: &Intent, has_succeeded: bool) -> Outcome {
        match next {
            &Intent::PrintStatus(printed) => self.is_printed |= printed == status && !self.is_superseded,
            Intent::LibraryWork { output: Some(_) }
                if has_succeeded && *next == self.attempt.intent && self.error == CudaError::NOT_SUPPORTED =>
            {
                return Outcome::Recovered;
            }
            _ => {}
        }
        Outcome::Open
    }

    fn follow(&mut self, next: &Attempt, has_succeeded: bool) -> Outcome {
        let is_same_thread = next.thread == self.attempt.thread;
        if let Some(status) = self.library_status() {
            return if is_same_thread {
                self.follow_library(status, &next.intent, has_succeeded)
            } else {
                Outcome::Open
            };
        }
        match (&self.attempt.intent, &next.intent) {
            (_, &Intent::Check(error)) => self.is_checked |= is_same_thread && error != CudaError::SUCCESS,
            (_, &Intent::Print(error)) => {
                self.is_printed |= is_same_thread && !self.is_superseded && error != CudaError::SUCCESS
            }
            _ if self.breaks_capture() => self.follow_capture(&next.intent, has_succeeded),
            (Intent::Launch(_), _) if !has_succeeded => {}
            (Intent::Launch(refused), _) => return self.follow_launch(&refused.clone(), &next.intent, is_same_thread),
            _ if !is_same_thread => {}
            (Intent::Copy { .. }, same) if has_succeeded && *same == self.attempt.intent => return Outcome::Recovered,
            // A loop that tries smaller values comes back to the same call.
            _ if !self.loses_work() && next.return_address == self.attempt.return_address => {
                return if has_succeeded { Outcome::Recovered } else { Outcome::Open };
            }
            (Intent::Describe, Intent::Launch(_)) => self.is_missed = true,
            (Intent::Describe, _) => {}
            _ => return Outcome::Closed,
        }
        Outcome::Open
    }

    fn follow_capture(&mut self, next: &Intent, has_succeeded: bool) {
        match next {
            Intent::EndCapture(kernels) if !has_succeeded && !self.is_replaced => self.lost_kernels.extend(kernels),
            Intent::Launch(launch) if has_succeeded && self.lost_kernels.remove(&launch.kernel) => {
                self.is_replaced = self.lost_kernels.is_empty();
            }
            _ => {}
        }
    }

    fn follow_launch(&mut self, refused: &LaunchIntent, next: &Intent, is_same_thread: bool) -> Outcome {
        match next {
            Intent::Launch(next) => {
                let (is_same_kernel, is_handled) = (next.kernel == refused.kernel, self.is_checked && !self.is_printed);
                let shared = refused.buffers.intersection(&next.buffers).count();
                let is_repeat = (self.is_checked || refused.returns_status) && next.parameters == refused.parameters;
                let is_variant = is_handled && (shared > 0 || refused.buffers.is_empty());
                // The next step of a pipeline shares one buffer too, and has others of its own.
                let has_same_memory = shared > 1 || (shared == 1 && refused.buffers == next.buffers);
                if is_same_kernel && (is_repeat || is_variant) {
                    return Outcome::Recovered;
                } else if is_handled && !self.is_missed && has_same_memory {
                    self.is_replaced = true;
                    return Outcome::Closed;
                } else if !self.is_checked && is_same_thread {
                    return Outcome::Unrecovered;
                }
                self.is_missed |= shared > 0 || refused.buffers.is_empty();
            }
            &Intent::Copy { source: Some(source), .. } if refused.may_write(|&buffer| buffer == source) => {
                return Outcome::Unrecovered;
            }
            // The host can read managed and pinned memory with no copy.
            Intent::Synchronize => {
                self.is_missed |= self.is_checked && refused.may_write(|buffer| HOST_VISIBLE.contains(buffer));
            }
            _ => {}
        }
        Outcome::Open
    }

    /// Whether it counts as recovered from if the program succeeds.
    fn is_handled(&self) -> bool {
        if self.library_status().is_some() {
            return self.is_printed;
        } else if !self.loses_work() {
            // Memory that the program has failed to get is an error wherever it is used.
            let lacks_memory = self.error == CudaError::MEMORY_ALLOCATION || self.attempt.intent == Intent::Allocate;
            let is_unused = self.attempt.intent == Intent::Describe && !self.is_missed;
            return self.is_checked || self.is_printed || lacks_memory || is_unused;
        }
        self.is_replaced || (self.is_checked && !self.is_printed && !self.is_missed && self.lost_kernels.is_empty())
    }

    fn settle(mut self, has_recovered: bool) -> impl Iterator<Item = Event> {
        if let EventKind::LaunchRefused { is_recovered, .. } | EventKind::CallFailed { is_recovered, .. } =
            &mut self.event.kind
        {
            *is_recovered = has_recovered;
        }
        std::iter::repeat_n(self.event, self.count)
    }
}

/// Each method gives the events of the failures that it settles.
#[derive(Default)]
pub(crate) struct Failures {
    open: Vec<Failed>,
    /// They wait for the exit status.
    handled: Vec<Failed>,
    has_lost_work: bool,
    /// By kernel, the arguments of its last launch that has succeeded.
    last_arguments: BTreeMap<u64, Vec<u8>>,
}

impl Failures {
    pub(crate) fn follow(&mut self, next: &Attempt, has_succeeded: bool) -> Vec<Event> {
        let mut settled = Vec::new();
        if let (Intent::Launch(launch), true) = (&next.intent, has_succeeded) {
            self.last_arguments.entry(launch.kernel).or_default().clone_from(&launch.parameters);
        }
        for mut failed in std::mem::take(&mut self.open) {
            let outcome = failed.follow(next, has_succeeded);
            // A search for the best shape tries the same work again, and may end on a shape that is too large.
            let is_done = matches!(&failed.attempt.intent, Intent::Launch(refused)
                if self.last_arguments.get(&refused.kernel) == Some(&refused.parameters));
            match outcome {
                Outcome::Open if is_done && failed.is_checked => {
                    self.handled.push(Failed { is_replaced: true, ..failed });
                }
                Outcome::Open => self.open.push(failed),
                Outcome::Recovered => settled.extend(failed.settle(true)),
                Outcome::Closed if failed.is_handled() => self.handled.push(failed),
                Outcome::Closed | Outcome::Unrecovered => settled.extend(self.give_up(failed)),
            }
        }
        settled
    }

    fn give_up(&mut self, failed: Failed) -> impl Iterator<Item = Event> + use<> {
        self.has_lost_work |= failed.loses_work();
        failed.settle(false)
    }

    pub(crate) fn add(&mut self, attempt: Attempt, error: CudaError, event: Event) -> Vec<Event> {
        let lost_kernels =
            if let Intent::EndCapture(kernels) = &attempt.intent { kernels.clone() } else { BTreeSet::new() };
        self.open.iter_mut().for_each(|old| old.is_superseded = old.is_checked || old.library_status().is_some());
        let (is_checked, is_printed, is_superseded, is_replaced, is_missed) = Default::default();
        let mut new = Failed {
            attempt,
            error,
            event,
            count: 1,
            is_checked,
            is_printed,
            is_superseded,
            is_replaced,
            is_missed,
            lost_kernels,
        };
        // A program that goes on to launch the graph has not noticed that its capture is broken.
        let is_sequel = new.loses_work() && !new.breaks_capture();
        let captures: Vec<_> =
            self.open.extract_if(.., |old| is_sequel && old.breaks_capture() && !old.is_replaced).collect();
        let settled = captures.into_iter().flat_map(|capture| self.give_up(capture)).collect();
        // A loop's failures are one, so that the list stays short.
        match self.open.iter_mut().find(|old| old.error == error && old.event.site == new.event.site) {
            Some(old) => {
                (new.count, new.event) = (old.count + 1, old.event.clone());
                *old = new;
            }
            None => self.open.push(new),
        }
        settled
    }

    /// For a process that has issued this many launches in all. A mishap is a kernel's fault or the like, which explains
    /// an exit status by itself.
    pub(crate) fn end(&mut self, has_succeeded: bool, has_mishap: bool, launches: u64) -> Vec<Event> {
        let mut settled = Vec::new();
        for mut failed in std::mem::take(&mut self.handled).into_iter().chain(std::mem::take(&mut self.open)) {
            // Memory that was never allocated may be why other work has failed.
            let is_suspect = !failed.loses_work() && !failed.is_checked && (has_mishap || self.has_lost_work);
            if failed.is_handled() && (has_succeeded || has_mishap) && !is_suspect {
                settled.extend(failed.settle(true));
                continue;
            } else if failed.is_handled() && failed.loses_work() {
                // Any other error explains the exit status better, and so comes first.
                failed.event.launches = launches;
            }
            settled.extend(self.give_up(failed));
        }
        settled
    }

    pub(crate) fn has_lost_work(&self) -> bool {
        self.has_lost_work
    }
}

//! Shares a pass over much memory among host threads.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Scope};

/// Gives what `work` makes of each number below `count`, in order. Each should be worth starting a thread for.
pub(super) fn map<T: Send + Sync>(count: usize, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (next, results) = (AtomicUsize::new(0), (0..count).map(|_| OnceLock::new()).collect::<Vec<_>>());
    let take_turns = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        numbers.take_while(|&number| number < count).for_each(|number| _ = results[number].set(work(number)));
    };
    thread::scope(|scope| fan_out(scope, threads.min(count), &take_turns));
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// Runs `work` on so many threads, this one among them. Each new one starts others, so that none waits for all to start.
fn fan_out<'scope>(scope: &'scope Scope<'scope, '_>, mut threads: usize, work: &'scope (impl Fn() + Sync)) {
    while threads > 1 {
        let half = threads / 2;
        // Without the thread it is only slower.
        let _ = thread::Builder::new().spawn_scoped(scope, move || fan_out(scope, half, work));
        threads -= half;
    }
    work();
}

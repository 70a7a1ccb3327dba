//! Shares work among host threads.
//!
//! The threads are kept, since a new one often starts on a busy core. Each caller has a pool to itself: launches may wait
//! for each other, so none may wait for another's threads.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

static IDLE: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());

/// Runs `work` on this thread, and on up to `threads - 1` others at once.
pub fn run(threads: usize, work: impl Fn() + Sync) {
    let helpers = threads.saturating_sub(1);
    let take = || {
        let idle = IDLE.lock().pop().filter(|pool| pool.current_num_threads() >= helpers);
        idle.or_else(|| ThreadPoolBuilder::new().num_threads(helpers).build().ok())
    };
    // Without a pool it is only slower.
    let Some(pool) = (helpers > 0).then(take).flatten() else { return work() };
    pool.in_place_scope(|scope| {
        scope.spawn_broadcast(|_, thread| {
            if thread.index() < helpers {
                work();
            }
        });
        work();
    });
    IDLE.lock().push(pool);
}

/// Gives what `work` makes of each number below `count`, in order. Each should be worth waking a thread for.
pub(crate) fn map<T: Send + Sync>(count: usize, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (next, results) = (AtomicUsize::new(0), (0..count).map(|_| OnceLock::new()).collect::<Vec<_>>());
    run(threads.min(count), || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        numbers.take_while(|&number| number < count).for_each(|number| _ = results[number].set(work(number)));
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn callers_that_wait_for_each_other_all_get_their_threads() {
        let (all, arrivals) = (Barrier::new(3 * 4), AtomicUsize::new(0));
        run(3, || {
            run(4, || {
                all.wait();
                arrivals.fetch_add(1, Relaxed);
            });
        });
        run(2, || _ = arrivals.fetch_add(100, Relaxed));
        assert_eq!(arrivals.into_inner(), 212);
    }
}

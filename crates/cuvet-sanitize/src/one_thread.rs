//! State of an observer whose replay runs on one host thread.

use std::cell::RefCell;

use parking_lot::ReentrantMutex;

/// Only the thread that has made it can use it, which takes no atomic instruction.
pub(crate) struct OneThread<T>(ReentrantMutex<RefCell<T>>);

impl<T: Default> Default for OneThread<T> {
    fn default() -> Self {
        let state = ReentrantMutex::default();
        // The owner of a reentrant lock takes it again by counting.
        std::mem::forget(state.lock());
        Self(state)
    }
}

impl<T> OneThread<T> {
    #[inline(always)]
    pub(crate) fn with<R>(&self, act: impl FnOnce(&mut T) -> R) -> R {
        let state = self.0.try_lock().expect("the replay runs on the thread that has made its observer");
        act(&mut state.borrow_mut())
    }

    pub(crate) fn into_inner(self) -> T {
        self.0.into_inner().into_inner()
    }
}

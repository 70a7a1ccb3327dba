//! Results that are worked out once, by whichever thread asks first.

use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub struct Memo<K, V>(Mutex<FxHashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    /// Threads that ask for other keys do not wait for `make`.
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(make).clone()
    }

    pub fn retain(&self, keep: impl Fn(&V) -> bool) {
        self.0.lock().retain(|_, cell| cell.get().is_none_or(&keep));
    }
}

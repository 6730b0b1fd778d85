//! A thread-safe cache of values that are costly to read or compute.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A map from keys to values that is never locked while a value is being computed, so that a
/// low-priority thread cannot delay the start of a session.
pub struct Cache<K, V>(Mutex<BTreeMap<K, V>>);

impl<K: Ord, V: Clone> Default for Cache<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V> fmt::Debug for Cache<K, V> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Cache").finish_non_exhaustive()
    }
}

impl<K: Ord, V: Clone> Cache<K, V> {
    /// Creates an empty cache.
    pub fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn lock_entries(&self) -> MutexGuard<'_, BTreeMap<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a clone of the value cached for `key`, if any.
    pub fn get(&self, key: &K) -> Option<V> {
        self.lock_entries().get(key).cloned()
    }

    /// Returns the cached keys in ascending order.
    pub fn keys(&self) -> Vec<K>
    where
        K: Clone,
    {
        self.lock_entries().keys().cloned().collect()
    }

    /// Returns the value cached for `key`, or calls `compute` and caches its result.
    ///
    /// Concurrent callers with the same `key` may each call `compute`.
    pub fn get_or_insert_with(&self, key: K, compute: impl FnOnce() -> V) -> V {
        self.get(&key)
            .unwrap_or_else(|| self.insert(key, compute()))
    }

    /// Caches `value` for `key`, replacing any earlier value, and returns `value`.
    pub fn insert(&self, key: K, value: V) -> V {
        // The binding drops the replaced value only after the lock has been released.
        let _replaced = self.lock_entries().insert(key, value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_computed_once_and_without_the_lock() {
        let cache = Cache::new();
        assert_eq!(
            cache.get_or_insert_with("b", || cache.insert("a", 1) + 1),
            2
        );
        assert_eq!(cache.get_or_insert_with("b", || 9), 2);
        assert_eq!(cache.keys(), ["a", "b"]);
    }
}

//! Caches the objections that were last displayed on a command line for each subject.
//!
//! A command line cannot send the objections back with its override, and the override must not
//! apply to an objection that has arisen since they were displayed.

use operant_board::Micros;
use operant_lab::admission::Objection;
use operant_session::log::SubjectId;
use std::collections::HashMap;

const REFUSAL_LIFETIME: Micros = Micros::from_secs(900);

/// The latest refusal of each subject. The parameter exists for tests.
pub(super) struct RefusalCache<T = Objection>(HashMap<SubjectId, CachedRefusal<T>>);

struct CachedRefusal<T> {
    displayed_at: Micros,
    objections: Vec<T>,
}

impl<T> Default for RefusalCache<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone> RefusalCache<T> {
    /// Records that `objections` were displayed for `subject` at `now`.
    pub(super) fn insert(&mut self, subject: SubjectId, objections: Vec<T>, now: Micros) {
        self.0.insert(
            subject,
            CachedRefusal {
                displayed_at: now,
                objections,
            },
        );
    }

    /// Returns the objections that were displayed for `subject`, unless they have expired by `now`.
    pub(super) fn get_objections(&self, subject: &SubjectId, now: Micros) -> Option<Vec<T>> {
        let refusal = self.0.get(subject)?;
        if now - refusal.displayed_at >= REFUSAL_LIFETIME {
            return None;
        }
        Some(refusal.objections.clone())
    }

    /// Discards the refusal of `subject`, if there is one.
    pub(super) fn remove(&mut self, subject: &SubjectId) {
        self.0.remove(subject);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_lasts_fifteen_minutes_or_until_it_is_removed() {
        let subject: SubjectId = "R1".parse().unwrap();
        let mut cache = RefusalCache::default();
        cache.insert(subject.clone(), vec!["underweight"], Micros::from_secs(100));

        assert_eq!(
            cache.get_objections(&subject, Micros::from_secs(999)),
            Some(vec!["underweight"])
        );
        assert_eq!(
            cache.get_objections(&subject, Micros::from_secs(1000)),
            None
        );
        cache.remove(&subject);
        assert_eq!(cache.get_objections(&subject, Micros::from_secs(100)), None);
    }
}

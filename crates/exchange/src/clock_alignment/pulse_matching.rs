//! Pairs the sync pulses in a log with those in an external recording.
//!
//! The pulses come at random intervals, so two consecutive intervals that agree suggest a *seed*
//! pair. Each seed is extended in both directions while the clocks' offset is tracked, and the
//! longest convincing run wins. Either train may lack pulses, and the recording may have stray ones.

use itertools::Itertools;

/// The largest error in a pulse's time: two frames of slow video.
pub(super) const MAX_TOLERANCE_S: f64 = 0.15;
/// Fewer pulses than this can match by chance.
pub(super) const MIN_PULSE_COUNT: usize = 8;
/// The largest relative difference between the clocks' rates. Video labelled 30 Hz may be 29.97 Hz.
const MAX_DRIFT: f64 = 2e-3;
/// The span of matches after which the drift can be estimated.
const MIN_DRIFT_SPAN_S: f64 = MAX_TOLERANCE_S / MAX_DRIFT;
/// The number by which misses may exceed matches before a run is abandoned.
const MAX_EXCESS_MISSES: usize = 3;
/// The share of the pulses that must match, where both trains were running.
const MIN_MATCHED_PERCENT: usize = 80;

/// One pulse's time by each clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct PulsePair {
    pub logged_s: f64,
    pub recorded_s: f64,
}

impl PulsePair {
    /// Returns how far the recorder's clock is ahead of the log's.
    pub(super) fn offset_s(self) -> f64 {
        self.recorded_s - self.logged_s
    }
}

/// A pulse's time, and the two intervals that follow it.
struct IntervalSignature {
    time_s: f64,
    first_interval_s: f64,
    second_interval_s: f64,
}

/// Two trains of pulses, each in ascending order.
pub(super) struct PulseMatcher<'a> {
    pub logged_times: &'a [f64],
    pub recorded_times: &'a [f64],
    /// The largest difference between two intervals or times that are taken as equal.
    pub tolerance_s: f64,
}

impl PulseMatcher<'_> {
    /// Returns the pulses that both trains have, in order, or none if the trains are unrelated.
    pub(super) fn find_pairs(&self) -> Vec<PulsePair> {
        let mut logged_signatures = compute_signatures(self.logged_times);
        logged_signatures.sort_by(|a, b| a.first_interval_s.total_cmp(&b.first_interval_s));

        let mut best_pairs = Vec::<PulsePair>::new();
        for (index, recorded) in compute_signatures(self.recorded_times).iter().enumerate() {
            let is_paired = best_pairs
                .binary_search_by(|pair| pair.recorded_s.total_cmp(&recorded.time_s))
                .is_ok();
            if is_paired {
                continue;
            }
            for logged in self.find_similar_signatures(&logged_signatures, recorded) {
                let seed = PulsePair {
                    logged_s: logged.time_s,
                    recorded_s: recorded.time_s,
                };
                let (earlier_times, later_times) = self.recorded_times.split_at(index);
                let mut pairs = self.extend_from_seed(seed, earlier_times.iter().rev());
                pairs.reverse();
                pairs.extend(self.extend_from_seed(seed, later_times.iter()));
                if pairs.len() > best_pairs.len() && self.is_convincing(&pairs) {
                    best_pairs = pairs;
                }
            }
        }
        best_pairs
    }

    /// Returns those of `signatures`, which are sorted by first interval, that match `target`.
    fn find_similar_signatures<'s>(
        &self,
        signatures: &'s [IntervalSignature],
        target: &IntervalSignature,
    ) -> impl Iterator<Item = &'s IntervalSignature> {
        let min_interval_s = target.first_interval_s - self.tolerance_s;
        let max_interval_s = target.first_interval_s + self.tolerance_s;
        let start =
            signatures.partition_point(|signature| signature.first_interval_s < min_interval_s);
        signatures[start..]
            .iter()
            .take_while(move |signature| signature.first_interval_s <= max_interval_s)
            .filter(|signature| {
                (signature.second_interval_s - target.second_interval_s).abs() <= self.tolerance_s
            })
    }

    /// Pairs `recorded_times`, which lead away from `seed`, until misses far outnumber matches.
    fn extend_from_seed<'t>(
        &self,
        seed: PulsePair,
        recorded_times: impl Iterator<Item = &'t f64>,
    ) -> Vec<PulsePair> {
        let mut pairs = Vec::<PulsePair>::new();
        let Some(&last_logged_s) = self.logged_times.last() else {
            return pairs;
        };
        let mut miss_count = 0;
        let mut last_match_s = seed.recorded_s;
        // The offset is an exponential moving average, so that one stray pulse cannot derail it.
        let mut offset_s = seed.offset_s();
        for &recorded_s in recorded_times {
            let matched_span_s = last_match_s - seed.recorded_s;
            let drift = if matched_span_s.abs() > MIN_DRIFT_SPAN_S {
                (offset_s - seed.offset_s()) / matched_span_s
            } else {
                0.0
            };
            let drift_uncertainty = MAX_DRIFT.min(self.tolerance_s / matched_span_s.abs());
            let elapsed_s = recorded_s - last_match_s;
            let drift_correction_s = drift * elapsed_s;
            let margin_s = self.tolerance_s + elapsed_s.abs() * drift_uncertainty;
            let expected_s = recorded_s - offset_s - drift_correction_s;
            if miss_count > MAX_EXCESS_MISSES + pairs.len() || expected_s > last_logged_s + margin_s
            {
                break;
            }

            let index = self
                .logged_times
                .partition_point(|&time_s| time_s < expected_s - margin_s);
            if let Some(&logged_s) = self.logged_times.get(index)
                && logged_s <= expected_s + margin_s
                && pairs.last().is_none_or(|pair| pair.logged_s != logged_s)
            {
                last_match_s = recorded_s;
                offset_s = offset_s + drift_correction_s + (expected_s - logged_s) / 2.0;
                pairs.push(PulsePair {
                    logged_s,
                    recorded_s,
                });
            } else {
                miss_count += 1;
            }
        }
        pairs
    }

    /// Returns whether `pairs` has most of the sparser train's pulses where both were running.
    fn is_convincing(&self, pairs: &[PulsePair]) -> bool {
        let Some(first_pair) = pairs.first() else {
            return false;
        };
        let offset_s = first_pair.offset_s();
        let recorded_count = count_overlapping(self.recorded_times, self.logged_times, offset_s);
        let logged_count = count_overlapping(self.logged_times, self.recorded_times, -offset_s);
        // A few pulses at the very ends of two long trains sometimes agree by chance.
        let shorter_length = self.logged_times.len().min(self.recorded_times.len());
        let min_pair_count = MIN_PULSE_COUNT.max(shorter_length.min(3 * MIN_PULSE_COUNT) / 2);
        pairs.len() >= min_pair_count
            && pairs.len() * 100 >= recorded_count.min(logged_count) * MIN_MATCHED_PERCENT
    }
}

fn compute_signatures(times: &[f64]) -> Vec<IntervalSignature> {
    times
        .array_windows()
        .map(|&[first, second, third]| IntervalSignature {
            time_s: first,
            first_interval_s: second - first,
            second_interval_s: third - second,
        })
        .collect_vec()
}

/// Returns how many of `times` are within the span of `other_times` shifted by `shift_s`.
fn count_overlapping(times: &[f64], other_times: &[f64], shift_s: f64) -> usize {
    let start_s = other_times[0] + shift_s;
    let end_s = other_times[other_times.len() - 1] + shift_s;
    times.partition_point(|&time_s| time_s <= end_s)
        - times.partition_point(|&time_s| time_s < start_s)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOGGED_TIMES: [f64; 12] = [
        0.0, 1.0, 3.5, 5.0, 9.0, 11.0, 14.0, 15.2, 20.0, 22.7, 26.0, 27.8,
    ];

    fn find_pairs(recorded_times: &[f64]) -> Vec<PulsePair> {
        let matcher = PulseMatcher {
            logged_times: &LOGGED_TIMES,
            recorded_times,
            tolerance_s: MAX_TOLERANCE_S,
        };
        matcher.find_pairs()
    }

    #[test]
    fn a_shifted_train_matches_despite_a_missing_pulse() {
        let mut recorded_times = LOGGED_TIMES.map(|time_s| time_s + 100.0).to_vec();
        recorded_times.remove(1);
        let pairs = find_pairs(&recorded_times);
        assert_eq!(pairs.len(), 11);
        assert_eq!(pairs[1].logged_s, 3.5);
        assert_eq!(pairs[1].recorded_s, 103.5);
    }

    #[test]
    fn a_train_in_another_unit_does_not_match() {
        assert!(find_pairs(&LOGGED_TIMES.map(|time_s| time_s * 30.0)).is_empty());
    }
}

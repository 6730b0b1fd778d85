//! The division of a session's clock into bins of equal width.

use super::interval::Interval;
use anyhow::{Result, ensure};
use operant_board::Micros;
use operant_protocol::query::MAX_BINS;

/// A session that ends this near to a bin's edge is taken to end at the edge.
const SESSION_END_TOLERANCE: Micros = Micros(1_000);

/// The part of a bin that was observed before the session ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PartialBin {
    pub observed_s: f64,
    pub observed_fraction: f64,
}

/// Consecutive bins. The last also has everything after it, so that the bins sum to the whole.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeBins {
    pub count: usize,
    start: Micros,
    width: Micros,
    /// The clock's reading at the session's end, if it is known.
    session_end_clock: Option<Micros>,
}

impl TimeBins {
    /// One bin that has the whole session.
    pub(super) const SINGLE: Self = Self {
        count: 1,
        start: Micros::ZERO,
        width: Micros::NEVER,
        session_end_clock: None,
    };

    /// Returns the bins of a session whose clock stopped at `end`. Fails if they are too many.
    pub(super) fn from_session(width: Micros, end: Micros) -> Result<Self> {
        let count = (end - compute_edge_tolerance(width))
            .0
            .div_ceil(width.0)
            .max(1);
        Ok(Self {
            count: validate_bin_count(count)?,
            start: Micros::ZERO,
            width,
            session_end_clock: Some(end),
        })
    }

    /// Returns the bins from the one that has `first` to the one that has `last`.
    pub(super) fn from_times(width: Micros, first: Micros, last: Micros) -> Result<Self> {
        let start = Micros(first.0 / width.0 * width.0);
        Ok(Self {
            count: validate_bin_count(((last - start).0 / width.0).saturating_add(1))?,
            start,
            width,
            session_end_clock: None,
        })
    }

    /// Returns the index of the bin that has the reading `clock`.
    pub(super) fn find_index(&self, clock: Micros) -> usize {
        let index = (clock - self.start).0 / self.width.0;
        index.min(self.count as u64 - 1) as usize
    }

    /// Returns the readings of the clock that are in the bin at `index`.
    pub(super) fn get_interval(&self, index: usize) -> Interval {
        let start = self.start + Micros(index as u64 * self.width.0);
        if index + 1 == self.count {
            return Interval::new(start, Micros::NEVER);
        }
        Interval::new(start, start + self.width)
    }

    /// Returns how much of the bin at `index` was observed, if the session ended inside it.
    pub(super) fn get_partial_bin(&self, index: usize) -> Option<PartialBin> {
        let observed = self.session_end_clock? - self.get_interval(index).start;
        if observed >= self.width - compute_edge_tolerance(self.width) {
            return None;
        }
        Some(PartialBin {
            observed_s: observed.as_secs_f64(),
            observed_fraction: observed.0 as f64 / self.width.0 as f64,
        })
    }
}

/// Returns the tolerance at the edges of bins of `width`, which is at most 1% of a bin.
fn compute_edge_tolerance(width: Micros) -> Micros {
    SESSION_END_TOLERANCE.min(Micros(width.0 / 100))
}

fn validate_bin_count(count: u64) -> Result<usize> {
    ensure!(
        count <= MAX_BINS,
        "a session can have at most {MAX_BINS} bins: make them longer"
    );
    Ok(count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDTH: Micros = Micros::from_secs(10);

    #[test]
    fn a_session_that_ends_microseconds_from_an_edge_has_only_whole_bins() {
        for end in [19_999_995, 20_000_000, 20_000_005] {
            let bins = TimeBins::from_session(WIDTH, Micros(end)).unwrap();
            assert_eq!(bins.count, 2);
            assert_eq!(bins.get_partial_bin(1), None);
            assert_eq!(bins.find_index(Micros(end)), 1);
        }
    }

    #[test]
    fn only_the_bin_that_the_session_ends_inside_is_partial() {
        let bins = TimeBins::from_session(WIDTH, Micros::from_secs(25)).unwrap();
        let expected = PartialBin {
            observed_s: 5.0,
            observed_fraction: 0.5,
        };
        assert_eq!(bins.get_partial_bin(1), None);
        assert_eq!(bins.get_partial_bin(2), Some(expected));
    }
}

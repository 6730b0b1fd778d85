//! Generates the pulses of the sync line, whose random intervals identify them in a recording.

use crate::{Micros, PulseTrain, SYNC_LINE, SyncConfig};
use oorandom::Rand32;

/// A seeded source of sync pulses.
pub(crate) struct SyncGenerator {
    config: SyncConfig,
    rng: Rand32,
}

impl SyncGenerator {
    pub(crate) fn new(config: SyncConfig) -> Self {
        Self {
            config,
            rng: Rand32::new(config.seed),
        }
    }

    /// Returns a train of one sync pulse.
    #[inline(always)]
    pub(crate) fn make_pulse(&self) -> PulseTrain {
        PulseTrain {
            line: SYNC_LINE,
            pulse_count: 1,
            width_us: self.config.width_us,
            ..PulseTrain::default()
        }
    }

    /// Draws the time from the end of one pulse to the start of the next. The interval between
    /// their starts is uniform between 0.1 and 1.9 times the mean.
    #[inline(always)]
    pub(crate) fn draw_gap(&mut self) -> Micros {
        let tenth_of_mean = self.config.mean_interval_us / 10;
        let interval_us = tenth_of_mean + self.rng.rand_range(0..(tenth_of_mean * 18).max(1));
        interval_us.saturating_sub(self.config.width_us).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_exclude_the_pulse_width() {
        let mut generator = SyncGenerator::new(SyncConfig {
            mean_interval_us: 100,
            width_us: 4,
            seed: 1,
        });
        let gaps: [Micros; 2000] = core::array::from_fn(|_| generator.draw_gap());
        assert_eq!(gaps.iter().min(), Some(&Micros(6)));
        assert_eq!(gaps.iter().max(), Some(&Micros(185)));
    }
}

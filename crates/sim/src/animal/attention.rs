//! Decides whether a virtual animal locates a light in one of several holes.
//!
//! It fails more often if the light is brief, and less often with practice.

use super::AnimalParameters;
use operant_board::{InputSet, Micros};

/// The mean time that a practised animal takes to notice a light.
const MEAN_DETECTION_TIME_S: f64 = 0.35;
/// The probability of a lapse that a naive animal has beyond a practised one's.
const NAIVE_LAPSE_PROBABILITY: f64 = 0.4;
/// The number of lights over which what remains to be learnt falls by a factor of e.
const LEARNING_CONSTANT_LIGHTS: f64 = 400.0;

/// An animal's practice at locating lights, and the timing of the latest light.
#[derive(Clone, Debug)]
pub(super) struct Attention {
    /// A stream of its own, so that a mistake changes none of the animal's other choices.
    rng: fastrand::Rng,
    light_count: u32,
    light_onset_time: Micros,
    /// The duration of the latest light; `None` while it is on.
    light_duration: Option<Micros>,
}

impl Attention {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(!seed),
            light_count: 0,
            light_onset_time: Micros::ZERO,
            light_duration: None,
        }
    }

    pub(super) fn handle_light_onset(&mut self, now: Micros) {
        self.light_onset_time = now;
        self.light_duration = None;
    }

    pub(super) fn handle_light_offset(&mut self, now: Micros) {
        self.light_duration = Some(now - self.light_onset_time);
    }

    /// Returns what the animal takes `offer` to be: itself, a guess among `holes`, or nothing.
    ///
    /// Only an offer of one hole among several can be misperceived.
    pub(super) fn perceive_offer(
        &mut self,
        offer: InputSet,
        holes: InputSet,
        parameters: &AnimalParameters,
    ) -> InputSet {
        let hole_count = holes.iter().count();
        if offer.iter().count() != 1 || offer & holes != offer || hole_count < 2 {
            return offer;
        }
        self.light_count += 1;
        if self.rng.f64() < self.compute_detection_probability(parameters) {
            return offer;
        }
        // If the light is already out, half of the failures are omissions.
        if self.light_duration.is_some() && self.rng.bool() {
            return InputSet::EMPTY;
        }
        let guess_index = self.rng.usize(..hole_count);
        holes.iter().skip(guess_index).take(1).collect()
    }

    fn compute_detection_probability(&self, parameters: &AnimalParameters) -> f64 {
        let inexperience = libm::exp(-f64::from(self.light_count) / LEARNING_CONSTANT_LIGHTS);
        let detection_time_s =
            MEAN_DETECTION_TIME_S * (1.0 + 2.0 * inexperience) / parameters.detection_speed;
        let miss_probability = match self.light_duration {
            Some(duration) => libm::exp(-duration.as_secs_f64() / detection_time_s),
            None => 0.0,
        };
        let lapse_probability = parameters.lapse_probability
            + NAIVE_LAPSE_PROBABILITY * inexperience / parameters.detection_speed.max(1.0);
        (1.0 - miss_probability) * (1.0 - lapse_probability)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brief_light_is_detected_less_often_than_one_that_stays_on() {
        let parameters = AnimalParameters::default();
        let mut attention = Attention::new(1);
        attention.handle_light_onset(Micros::from_secs(1));
        let steady = attention.compute_detection_probability(&parameters);
        assert!((steady - 0.56).abs() < 1e-12);

        // A naive animal's mean detection time is 1.05 s.
        attention.handle_light_offset(Micros::from_millis(2050));
        let brief = attention.compute_detection_probability(&parameters);
        assert!((brief / steady - (1.0 - (-1.0_f64).exp())).abs() < 1e-12);
    }
}

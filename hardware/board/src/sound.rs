//! Synthesises tones, white noise and clicks, one sample at a time.
//!
//! The method is direct digital synthesis: a `u32` phase accumulator, in which 2^32 is one cycle,
//! indexes a sine table. Samples and gains are Q15 fixed-point numbers. Only [`Sound::new`] uses
//! floating point at run time, and only the PC calls it.

use crate::MAX_SOUNDS;
use serde::{Deserialize, Serialize};

/// The sample rate, which is the processor's clock divided by 2048.
pub const SAMPLE_RATE_HZ: f64 = 97_656.25;
/// The length of a click, which is 0.1 ms.
const CLICK_SAMPLES: u32 = 10;
/// The largest Q15 number, which stands for 1.
const FULL_SCALE: i32 = 32_767;
const FULL_CYCLE: f64 = 4_294_967_296.0;
const QUARTER_CYCLE: u32 = 1 << 30;
/// The phase at which a ramp is complete. A ramp is half a cycle of a raised cosine.
const RAMP_END_PHASE: u32 = 1 << 31;

/// The shape of a sound's signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Waveform {
    /// A sine wave.
    #[default]
    Tone,
    /// White noise.
    Noise,
    /// One rectangular click in each cycle.
    Clicks,
}

/// The fixed-point parameters from which the board synthesises one sound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sound {
    wave: Waveform,
    /// The increment of the signal's phase for each sample.
    step: u32,
    amplitude: u16,
    /// The increment of the ramp's phase for each sample.
    ramp_step: u32,
}

impl Sound {
    /// Creates a sound whose `amplitude` is a fraction of full scale, and which takes
    /// `ramp_seconds` to turn on or off. Clicks are not ramped.
    pub fn new(wave: Waveform, frequency_hz: f64, amplitude: f64, ramp_seconds: f64) -> Self {
        let ramp_samples = if wave == Waveform::Clicks {
            1.0
        } else {
            (ramp_seconds * SAMPLE_RATE_HZ).max(1.0)
        };
        Self {
            wave,
            step: (frequency_hz / SAMPLE_RATE_HZ * FULL_CYCLE + 0.5) as u32,
            amplitude: (amplitude.min(1.0) * f64::from(FULL_SCALE) + 0.5) as u16,
            ramp_step: (f64::from(RAMP_END_PHASE) / ramp_samples) as u32,
        }
    }
}

/// One cycle of a sine wave in 256 points, followed by its first point again.
static SINE_TABLE: [i16; 257] = {
    let mut table = [0; 257];
    let mut index = 0;
    while index < table.len() {
        // The series converges fastest near 0, so this uses sin(x + π) = -sin(x).
        let sine = compute_taylor_sine((index as f64 - 128.0) * core::f64::consts::TAU / 256.0);
        table[index] = (-sine * FULL_SCALE as f64 - 0.5f64.copysign(sine)) as i16;
        index += 1;
    }
    table
};

/// Returns the sine of `x` radians from its Taylor series, because `f64::sin` is not `const`.
const fn compute_taylor_sine(x: f64) -> f64 {
    let mut sum = 0.0;
    let mut term = x;
    let mut power = 1.0;
    while power < 30.0 {
        sum += term;
        term = -term * x * x / ((power + 1.0) * (power + 2.0));
        power += 2.0;
    }
    sum
}

/// Returns the Q15 sine of `phase`, by linear interpolation in [`SINE_TABLE`].
fn interpolate_sine(phase: u32) -> i32 {
    let index = (phase >> 24) as usize;
    let fraction = ((phase >> 9) & 0x7fff) as i32;
    let start = i32::from(SINE_TABLE[index]);
    let end = i32::from(SINE_TABLE[index + 1]);
    start + (((end - start) * fraction) >> 15)
}

/// Returns the rounded product of two Q15 numbers.
#[inline(always)]
fn multiply_q15(left: i32, right: i32) -> i32 {
    (left * right + (1 << 14)) >> 15
}

/// The playback state of one sound.
#[derive(Clone, Copy, Debug, Default)]
struct Voice {
    sound: Sound,
    phase: u32,
    /// From 0 when silent to [`RAMP_END_PHASE`] when fully on.
    ramp_phase: u32,
}

impl Voice {
    /// Returns the next sample, ramping up if `is_on` and otherwise down.
    fn next_sample(&mut self, is_on: bool, noise_state: &mut u32) -> i32 {
        let sound = self.sound;
        if self.ramp_phase == 0 {
            self.phase = 0;
        }
        self.ramp_phase = if is_on {
            self.ramp_phase
                .saturating_add(sound.ramp_step)
                .min(RAMP_END_PHASE)
        } else {
            self.ramp_phase.saturating_sub(sound.ramp_step)
        };
        let signal = match sound.wave {
            Waveform::Tone => interpolate_sine(self.phase),
            Waveform::Clicks => {
                i32::from(self.phase < sound.step.saturating_mul(CLICK_SAMPLES)) * FULL_SCALE
            }
            Waveform::Noise => {
                // This is xorshift32 (Marsaglia 2003, "Xorshift RNGs").
                *noise_state ^= *noise_state << 13;
                *noise_state ^= *noise_state >> 17;
                *noise_state ^= *noise_state << 5;
                *noise_state as i32 >> 16
            }
        };
        self.phase = self.phase.wrapping_add(sound.step);
        let ramp_gain = match self.ramp_phase {
            RAMP_END_PHASE => FULL_SCALE,
            // This is (1 - cos(ramp_phase)) / 2.
            ramp_phase => (FULL_SCALE - interpolate_sine(ramp_phase + QUARTER_CYCLE)) / 2,
        };
        multiply_q15(signal, multiply_q15(sound.amplitude.into(), ramp_gain))
    }
}

/// Mixes a session's sounds.
#[derive(Debug, Default)]
pub struct Mixer {
    voices: [Voice; MAX_SOUNDS],
    /// A bit for each voice that has not ramped down to silence.
    audible_mask: u8,
    noise_state: u32,
}

impl Mixer {
    /// Creates a mixer of `sounds`, with all of them off.
    pub fn new(sounds: &[Option<Sound>; MAX_SOUNDS]) -> Self {
        Self {
            voices: sounds.map(|sound| Voice {
                sound: sound.unwrap_or_default(),
                ..Voice::default()
            }),
            audible_mask: 0,
            noise_state: 1,
        }
    }

    /// Returns the next sample, clipped to 16 bits. `on_mask` has a bit for each sound that is on.
    pub fn next_sample(&mut self, on_mask: u8) -> i16 {
        let mut unmixed_mask = self.audible_mask | on_mask;
        let mut sum = 0;
        for (index, voice) in self.voices.iter_mut().enumerate() {
            if unmixed_mask == 0 {
                break;
            }
            let bit = 1 << index;
            if unmixed_mask & bit != 0 {
                sum += voice.next_sample(on_mask & bit != 0, &mut self.noise_state);
                self.audible_mask =
                    (self.audible_mask & !bit) | (u8::from(voice.ramp_phase > 0) << index);
                unmixed_mask &= !bit;
            }
        }
        sum.clamp(i16::MIN.into(), i16::MAX.into()) as i16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tone_at_a_quarter_of_the_sample_rate_repeats_every_four_samples() {
        let mut sounds = [None; MAX_SOUNDS];
        sounds[1] = Some(Sound::new(Waveform::Tone, SAMPLE_RATE_HZ / 4.0, 0.5, 0.0));
        let mut mixer = Mixer::new(&sounds);
        let samples = [0b10, 0b10, 0b10, 0b10, 0b10, 0].map(|on_mask| mixer.next_sample(on_mask));
        assert_eq!(samples, [0, 16_384, 0, -16_383, 0, 0]);
    }
}

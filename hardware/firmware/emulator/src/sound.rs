//! The trial of the sounds, which analyses the samples decoded from the amplifier's three pins.

use crate::host::{Host, make_lever_config};
use crate::measurement::Measurement;
use crate::pico::{MS, Nanos, Pico, US};
use anyhow::{Context, Result, bail, ensure};
use operant_board::MAX_WIRED_OUTPUTS;
use operant_board::sound::{Sound, Waveform};

/// The delay from a sound's timestamp to its start, as the manual gives it.
const LATENCY: Nanos = 2 * MS;
const RAMP_DURATION: Nanos = 5 * MS;
/// The peak of every sound, which is half of full scale.
const EXPECTED_PEAK: f64 = 16_384.0;
/// The frequencies of sounds 0 to 2.
const TONE_FREQUENCIES_HZ: [f64; 3] = [1_000.0, 8_000.0, 32_000.0];
const NOISE_INDEX: usize = 3;
const CLICKS_INDEX: usize = 4;
const CLICK_RATE_HZ: f64 = 100.0;

#[derive(Clone, Copy)]
struct Sample {
    /// Nanoseconds since the sound should have started.
    time: i64,
    value: f64,
}

/// Measures the frequency, level, onset and ramp of tones, and checks noise and clicks.
pub fn measure_sounds(pico: Pico) -> Result<Vec<Measurement>> {
    let mut config = make_lever_config();
    for (index, frequency_hz) in TONE_FREQUENCIES_HZ.into_iter().enumerate() {
        config.sounds[index] = Some(make_sound(Waveform::Tone, frequency_hz));
    }
    config.sounds[NOISE_INDEX] = Some(make_sound(Waveform::Noise, 0.0));
    config.sounds[CLICKS_INDEX] = Some(make_sound(Waveform::Clicks, CLICK_RATE_HZ));
    let mut host = Host::connect(pico)?;
    host.open_stream(config)?;
    host.pico.write_command("record")?;

    let mut frequency_error_ppm = 0.0_f64;
    let mut level_error_db = 0.0_f64;
    let mut onset_error = 0;
    for (index, frequency_hz) in TONE_FREQUENCIES_HZ.into_iter().enumerate() {
        let mut samples = play_sound(&mut host, index, 100 * MS)?;
        onset_error = onset_error.max(compute_onset_error(&samples)?);
        check_ramp(&samples)?;
        samples.retain(|sample| sample.time > (RAMP_DURATION + MS) as i64);
        let crossings = find_rising_crossings(&samples, 0.0);
        frequency_error_ppm = frequency_error_ppm.max(compute_error_ppm(&crossings, frequency_hz));
        level_error_db = level_error_db.max(compute_level_error_db(&samples));
    }

    let noise = play_sound(&mut host, NOISE_INDEX, 100 * MS)?;
    onset_error = onset_error.max(compute_onset_error(&noise)?);

    for _ in 0..20 {
        let click = play_sound(&mut host, CLICKS_INDEX, 2_300 * US)?;
        onset_error = onset_error.max(compute_onset_error(&click)?);
    }
    let clicks = play_sound(&mut host, CLICKS_INDEX, 105 * MS)?;
    let click_times = find_rising_crossings(&clicks, EXPECTED_PEAK / 2.0);
    ensure!(
        click_times.len() == 11 && compute_error_ppm(&click_times, CLICK_RATE_HZ) < 200.0,
        "expected 11 clicks at {CLICK_RATE_HZ} Hz, but they are at {click_times:?} ns"
    );

    Ok(vec![
        Measurement::new(
            "error of a tone's frequency, 1 to 32 kHz",
            frequency_error_ppm,
            50.0,
            "ppm",
        ),
        Measurement::new("error of its level", level_error_db, 0.1, "dB"),
        Measurement::from_duration(
            "first sample, from 2 ms after the stamp",
            onset_error,
            100 * US,
        ),
        Measurement::new(
            "noise's greatest correlation with itself",
            compute_max_autocorrelation(&noise) * 100.0,
            4.0,
            "%",
        ),
    ])
}

fn make_sound(waveform: Waveform, frequency_hz: f64) -> Sound {
    Sound::new(waveform, frequency_hz, 0.5, RAMP_DURATION as f64 / 1e9)
}

/// Plays the sound at `index` for `duration`, and returns its samples up to the ramp down. Output 1
/// is held at the same time, to show when the sound's line is on.
fn play_sound(host: &mut Host, index: usize, duration: Nanos) -> Result<Vec<Sample>> {
    host.pico.audio_samples.clear();
    host.hold_outputs(1 | (1 << (MAX_WIRED_OUTPUTS + index)))?;
    host.run_for(duration)?;
    host.hold_outputs(0)?;
    host.run_for(15 * MS)?;
    let [.., on_time, off_time] = host.pico.find_output_edges(0)[..] else {
        bail!("output 1 did not turn on and off");
    };

    let silence_time = off_time + LATENCY + RAMP_DURATION + 50 * US;
    let mut has_silence = false;
    let mut samples = Vec::new();
    for sample in &host.pico.audio_samples {
        if sample.time < off_time + LATENCY {
            samples.push(Sample {
                time: sample.time as i64 - (on_time + LATENCY) as i64,
                value: sample.value.into(),
            });
        } else if sample.time > silence_time {
            ensure!(
                sample.value == 0,
                "sound {index} continues after its ramp down"
            );
            has_silence = true;
        }
    }
    ensure!(
        has_silence,
        "no samples follow the ramp down of sound {index}"
    );
    Ok(samples)
}

/// Returns how far the first non-zero sample is from the expected start. Fails if there is none.
fn compute_onset_error(samples: &[Sample]) -> Result<Nanos> {
    let first = samples
        .iter()
        .find(|sample| sample.value != 0.0)
        .context("a sound is silent")?;
    Ok(first.time.unsigned_abs())
}

/// Checks the envelope at a fifth and at a half of the raised-cosine ramp.
fn check_ramp(samples: &[Sample]) -> Result<()> {
    let early_gain = find_peak(samples, 0, MS) / EXPECTED_PEAK;
    let middle_gain = find_peak(samples, 2 * MS, 2_500 * US) / EXPECTED_PEAK;
    ensure!(
        early_gain < 0.11 && (0.35..0.52).contains(&middle_gain),
        "the ramp's gain is {early_gain} at 1 ms and {middle_gain} at 2.5 ms"
    );
    Ok(())
}

fn find_peak(samples: &[Sample], start: Nanos, end: Nanos) -> f64 {
    samples
        .iter()
        .filter(|sample| (start as i64..end as i64).contains(&sample.time))
        .map(|sample| sample.value.abs())
        .fold(0.0, f64::max)
}

/// Returns the time of each upward crossing of `level`, by linear interpolation.
fn find_rising_crossings(samples: &[Sample], level: f64) -> Vec<f64> {
    let mut times = Vec::new();
    for [before, after] in samples.array_windows() {
        if before.value < level && after.value >= level {
            let interval = (after.time - before.time) as f64;
            times.push(
                before.time as f64
                    + interval * (level - before.value) / (after.value - before.value),
            );
        }
    }
    times
}

/// Returns the error of the frequency of `crossings` from `expected_hz`, in parts per million.
fn compute_error_ppm(crossings: &[f64], expected_hz: f64) -> f64 {
    let cycle_count = crossings.len() - 1;
    let measured_hz = cycle_count as f64 * 1e9 / (crossings[cycle_count] - crossings[0]);
    (measured_hz / expected_hz - 1.0).abs() * 1e6
}

/// Returns the error of a tone's power, which for a sine wave is half the square of its peak.
fn compute_level_error_db(samples: &[Sample]) -> f64 {
    let power = sum_lagged_products(samples, 0) / samples.len() as f64;
    (10.0 * (2.0 * power / EXPECTED_PEAK / EXPECTED_PEAK).log10()).abs()
}

/// Returns the largest magnitude of the normalised autocorrelation at lags of 1 to 19 samples.
fn compute_max_autocorrelation(samples: &[Sample]) -> f64 {
    let energy = sum_lagged_products(samples, 0);
    (1..20)
        .map(|lag| (sum_lagged_products(samples, lag) / energy).abs())
        .fold(0.0, f64::max)
}

fn sum_lagged_products(samples: &[Sample], lag: usize) -> f64 {
    samples
        .iter()
        .zip(&samples[lag..])
        .map(|(earlier, later)| earlier.value * later.value)
        .sum()
}

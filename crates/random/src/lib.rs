//! Seeded randomness that is the same on every platform and in every release.
//!
//! A [`SeededRng`] is a named sequence of random numbers, and a [`ShuffledSampler`] draws from one
//! without replacement. Stored sessions are replayed from their seeds, so no output may ever change.
//! The generator's library guarantees only its raw output, so the conversions are implemented here.

use rand_core::Rng;
use rand_pcg::Pcg64Mcg;
use sha2::{Digest, Sha256};
use std::sync::Arc;

/// A reproducible sequence of random numbers, from O'Neill's (2014) PCG XSL-RR 128/64 (MCG).
#[derive(Clone, Debug)]
pub struct SeededRng(Pcg64Mcg);

impl SeededRng {
    /// Creates the generator for the item of `kind` that is called `name`, in a session with `seed`.
    ///
    /// Each item has its own, so adding a schedule or a draw does not change the others' values.
    pub fn new(seed: u64, kind: &str, name: &str) -> Self {
        let digest = Sha256::digest(format!("{seed}/{kind}/{name}"));
        let state_bytes: [u8; 16] = std::array::from_fn(|index| digest[index]);
        Self(Pcg64Mcg::new(u128::from_le_bytes(state_bytes)))
    }

    /// Returns the seed of the sync pulses in stream `stream_number` of a session with `seed`.
    pub fn derive_sync_seed(seed: u64, stream_number: u32) -> u64 {
        Self::new(seed, "sync", &stream_number.to_string()).next_u64()
    }

    /// Returns 64 random bits, which can seed another generator.
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Returns a uniform sample from (0, 1], whose logarithm is therefore finite.
    pub fn sample_nonzero_uniform(&mut self) -> f64 {
        let mantissa = self.0.next_u64() >> (u64::BITS - f64::MANTISSA_DIGITS);
        (mantissa + 1) as f64 / (1u64 << f64::MANTISSA_DIGITS) as f64
    }

    /// Returns a standard normal sample, by the method of Box and Muller (1958).
    pub fn sample_standard_normal(&mut self) -> f64 {
        let radius = libm::sqrt(-2.0 * libm::log(self.sample_nonzero_uniform()));
        let angle = std::f64::consts::TAU * self.sample_nonzero_uniform();
        radius * libm::cos(angle)
    }

    /// Returns a uniform sample from `0..bound`, by Lemire's (2019) multiplication without rejection.
    pub fn sample_index(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Shuffles `items` in place with the Fisher-Yates algorithm.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.sample_index(last + 1));
        }
    }
}

/// Samples each index of `0..size` once, in a random order, before repeating any.
#[derive(Clone, Debug)]
pub struct ShuffledSampler {
    /// The generator that is used for shuffling, from which callers may also draw directly.
    pub rng: SeededRng,
    /// The current permutation. It is shared, because the engine is cloned for every prediction.
    order: Arc<[usize]>,
    drawn_count: usize,
}

impl ShuffledSampler {
    /// Creates a sampler that shuffles with `rng`; the size is given at each draw.
    pub fn new(rng: SeededRng) -> Self {
        Self {
            rng,
            order: Arc::default(),
            drawn_count: 0,
        }
    }

    /// Returns the next index in `0..size`, reshuffling when all are used or `size` changes.
    ///
    /// Panics if `size` is zero.
    pub fn next_shuffled_index(&mut self, size: usize) -> usize {
        if self.drawn_count >= size || self.order.len() != size {
            let mut order: Vec<_> = (0..size).collect();
            self.rng.shuffle(&mut order);
            self.order = order.into();
            self.drawn_count = 0;
        }
        let index = self.next_sequential_index(size);
        self.order[index]
    }

    /// Returns the next index in `0..size` in ascending order, wrapping to zero.
    ///
    /// Panics if `size` is zero.
    pub fn next_sequential_index(&mut self, size: usize) -> usize {
        let index = self.drawn_count % size;
        self.drawn_count = index + 1;
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are PCG XSL-RR 128/64 (MCG) of the seed's digest, computed independently.
    #[test]
    fn a_named_generator_has_fixed_output() {
        let mut rng = SeededRng::new(1, "schedule", "left");
        let expected = [0x7c47328e829573ea, 0xb307939470cbd3c9, 0xb47325bd650da064];
        assert_eq!([rng.next_u64(), rng.next_u64(), rng.next_u64()], expected);
        assert_ne!(
            SeededRng::new(1, "schedule", "right").next_u64(),
            expected[0]
        );
    }

    #[test]
    fn a_sampler_returns_every_index_once_in_each_pass() {
        let mut sampler = ShuffledSampler::new(SeededRng::new(1, "draw", "side"));
        let mut passes = Vec::new();
        for _ in 0..20 {
            let mut pass: Vec<usize> = (0..6).map(|_| sampler.next_shuffled_index(6)).collect();
            passes.push(pass.clone());
            pass.sort_unstable();
            assert_eq!(pass, [0, 1, 2, 3, 4, 5]);
        }
        assert!(passes.iter().any(|pass| *pass != passes[0]));
    }
}

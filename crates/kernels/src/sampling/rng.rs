//! Seeded random choices. They use only the generator's raw output, which is stable across releases of `rand`.

use std::collections::HashSet;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// A reproducible random number generator.
pub struct SeededRng(Xoshiro256PlusPlus);

impl SeededRng {
    /// Each `stream` of one seed is independent, so threads need not share a generator.
    pub fn new(seed: u64, stream: u64) -> Self {
        let start = Xoshiro256PlusPlus::seed_from_u64(seed).next_u64();
        Self(Xoshiro256PlusPlus::seed_from_u64(start.wrapping_add(stream)))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        ((u128::from(self.0.next_u64()) * limit as u128) >> 64) as usize
    }

    /// Returns a uniform number that is at least 0 and less than 1.
    pub fn fraction(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Draws `count` distinct numbers below `limit` by Floyd's algorithm, or returns them all if there are no more.
    pub fn distinct(&mut self, count: usize, limit: usize) -> Vec<usize> {
        if count >= limit {
            return (0..limit).collect();
        }
        let mut taken = HashSet::with_capacity(count);
        let draw = |last| {
            let drawn = self.below(last + 1);
            let chosen = if taken.contains(&drawn) { last } else { drawn };
            taken.insert(chosen);
            chosen
        };
        (limit - count..limit).map(draw).collect()
    }
}

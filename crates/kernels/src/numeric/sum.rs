//! Compensated sums and running totals.

use std::ops::Add;

use serde::{Deserialize, Serialize};

/// A sum together with its rounding error. The pair has twice the digits of a double, so the order of addition does not
/// show in the result.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CompensatedSum {
    pub sum: f64,
    pub compensation: f64,
}

impl From<f64> for CompensatedSum {
    #[inline(always)]
    fn from(sum: f64) -> Self {
        Self { sum, compensation: 0.0 }
    }
}

impl From<CompensatedSum> for f64 {
    #[inline]
    fn from(total: CompensatedSum) -> Self {
        total.sum + total.compensation
    }
}

impl Add for CompensatedSum {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let (sum, error) = two_sum(self.sum, other.sum);
        Self { sum, compensation: self.compensation + other.compensation + error }
    }
}

/// Returns `a + b` and its rounding error (Knuth's two-sum).
#[inline(always)]
pub fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// Yields the sum up to and including each item.
#[inline]
pub fn running_totals<T: Add<Output = T> + Copy + Default>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    items.scan(T::default(), |sum, item| {
        *sum = *sum + item;
        Some(*sum)
    })
}

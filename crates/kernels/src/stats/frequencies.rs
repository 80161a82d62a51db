//! Counts how often each whole number of a short range occurs.

use serde::{Deserialize, Serialize};

use crate::numeric::native::{Interval, NativeNumeric};
use crate::numeric::scalar::{Bounds, Scalar};
use crate::numeric::scan::keep_in;

/// The partial state of `ColumnStats::frequencies`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Frequencies<T: NativeNumeric> {
    range: Interval<T>,
    counts: Vec<u64>,
    has_fractions: bool,
}

impl<T: NativeNumeric> Frequencies<T> {
    pub fn new(first: Scalar, width: usize) -> Self {
        let range = Interval::of(Bounds { lower: first, upper: first + Scalar::Float(width as f64 - 1.0) });
        Self { range, counts: vec![0; width], has_fractions: false }
    }

    pub fn add(&mut self, values: &[T], scratch: &mut Vec<T>) {
        if self.has_fractions {
            return;
        }
        keep_in(values, self.range, scratch).iter().for_each(|&value| self.add_repeated(value, 1));
    }

    #[inline(always)]
    pub fn add_repeated(&mut self, value: T, repeats: u64) {
        let offset = value.minus(self.range.lower);
        match self.counts.get_mut(offset as usize).filter(|_| offset as u32 as f64 == offset) {
            Some(count) => *count += repeats,
            None => self.has_fractions |= self.range.holds(value),
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.has_fractions |= other.has_fractions;
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
    }

    pub fn finish(self) -> Option<Vec<u64>> {
        (!self.has_fractions).then_some(self.counts)
    }
}

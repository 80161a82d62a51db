//! Passes over values that are not in memory. Each pass is an empty state, filled in by whoever has the values.

use serde::{Deserialize, Serialize};

use super::column_stats::{ColumnStats, StatResult};
use super::multipass::{FirstPass, MultiPassStats, PartialStates};
use super::sample_select::Sampler;
use crate::numeric::moments::Moments;
use crate::numeric::native::NativeNumeric;

/// The serialisable partial state of one pass. `First` is the first pass, which counts the values and may collect a
/// sample and the moments. `Later` is a later pass, which computes the pending requests.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub enum PassState<T: NativeNumeric> {
    First {
        count: u64,
        #[serde(skip)]
        sampler: Sampler,
        #[serde(with = "crate::numeric::serde_native")]
        sample: Vec<T>,
        draws_sample: bool,
        moments: Option<Box<Moments>>,
    },
    Later(PartialStates<T>),
}

impl<T: NativeNumeric> PassState<T> {
    /// Adds `values`, which must be finite.
    pub fn add(&mut self, values: &[T]) {
        match self {
            Self::First { count, sampler, sample, draws_sample, moments } => {
                *count += values.len() as u64;
                if *draws_sample {
                    sampler.draw(values, |value| sample.push(value));
                }
                moments.iter_mut().for_each(|moments| **moments = moments.merge(Moments::of(values)));
            }
            Self::Later(partial_states) => partial_states.add(values),
        }
    }

    /// Merges in another partial state of the same pass.
    pub fn merge(&mut self, other: Self) {
        match (self, other) {
            (
                Self::First { count, sample, moments, .. },
                Self::First { count: more, sample: drawn, moments: other, .. },
            ) => {
                *count += more;
                sample.extend(drawn);
                moments.iter_mut().zip(other).for_each(|(moments, other)| **moments = moments.merge(*other));
            }
            (Self::Later(partial_states), Self::Later(other)) => partial_states.merge(other),
            _ => unreachable!("both are copies of one state"),
        }
    }
}

/// Estimates the peak memory in bytes of one rule's passes over `count` values of `width` bytes each.
pub fn bytes_of_passes(count: u64, width: usize) -> usize {
    // This covers the sample, its copies, and the values that are collected in the brackets.
    width * (count / 64 + 400 * count.isqrt()).min(2 * count) as usize
}

/// The driver of a multi-pass fit whose values are elsewhere. `attempt` hands out an empty `PassState`, the caller adds
/// all values to it, and `take` receives it back.
pub struct PassDriver<T: NativeNumeric> {
    rounds: Option<MultiPassStats<'static, T>>,
    draws_sample: bool,
    folds_moments: bool,
}

impl<T: NativeNumeric> PassDriver<T> {
    pub fn new(draws_sample: bool, folds_moments: bool) -> Self {
        Self { rounds: None, draws_sample, folds_moments }
    }

    /// Returns the result of `fit`, or else an empty state that must be filled and given to `take` before the next
    /// attempt.
    pub fn attempt<R>(&mut self, fit: impl FnOnce(&mut dyn ColumnStats) -> StatResult<R>) -> Result<R, PassState<T>> {
        match &mut self.rounds {
            Some(rounds) => fit(rounds).map_err(|_| PassState::Later(rounds.empty_state())),
            None => Err(PassState::First {
                count: 0,
                sampler: Sampler::default(),
                sample: Vec::new(),
                draws_sample: self.draws_sample,
                moments: self.folds_moments.then(Box::default),
            }),
        }
    }

    pub fn take(&mut self, filled: PassState<T>) {
        match filled {
            PassState::First { count, sample, moments, .. } => {
                self.rounds = Some(MultiPassStats::new(FirstPass {
                    chunks: Vec::new(),
                    count,
                    sample,
                    moments: moments.map(|moments| *moments),
                }));
            }
            PassState::Later(partial_states) => {
                if let Some(rounds) = &mut self.rounds {
                    rounds.take(partial_states);
                }
            }
        }
    }
}

//! Rounds over values that are not at hand. Each is a step: a blank state that whoever has the values fills in.

use serde::{Deserialize, Serialize};

use super::column_stats::{ColumnStats, StatResult};
use super::multipass::{FirstPass, MultiPassStats, PartialStates};
use super::sample_select::Sampler;
use crate::numeric::moments::Moments;
use crate::numeric::native::NativeNumeric;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub enum PassState<T: NativeNumeric> {
    Open {
        count: u64,
        #[serde(skip)]
        sampler: Sampler,
        #[serde(with = "crate::numeric::serde_native")]
        sample: Vec<T>,
        draws_sample: bool,
        moments: Option<Box<Moments>>,
    },
    Round(PartialStates<T>),
}

impl<T: NativeNumeric> PassState<T> {
    /// Of finite values.
    pub fn add(&mut self, values: &[T]) {
        match self {
            Self::Open { count, sampler, sample, draws_sample, moments } => {
                *count += values.len() as u64;
                if *draws_sample {
                    sampler.draw(values, |value| sample.push(value));
                }
                moments.iter_mut().for_each(|moments| **moments = moments.merge(Moments::of(values)));
            }
            Self::Round(tallies) => tallies.add(values),
        }
    }

    /// With another copy of the same step.
    pub fn merge(&mut self, other: Self) {
        match (self, other) {
            (
                Self::Open { count, sample, moments, .. },
                Self::Open { count: more, sample: drawn, moments: other, .. },
            ) => {
                *count += more;
                sample.extend(drawn);
                moments.iter_mut().zip(other).for_each(|(moments, other)| **moments = moments.merge(*other));
            }
            (Self::Round(tallies), Self::Round(other)) => tallies.merge(other),
            _ => unreachable!("both are copies of one step"),
        }
    }
}

/// Roughly the most bytes that the steps over `count` values take for one rule, in values of `width` bytes.
pub fn bytes_of_passes(count: u64, width: usize) -> usize {
    // The sample and its copies, and what the brackets that it gives hold.
    width * (count / 64 + 400 * count.isqrt()).min(2 * count) as usize
}

pub struct PassDriver<T: NativeNumeric> {
    rounds: Option<MultiPassStats<'static, T>>,
    draws_sample: bool,
    folds_moments: bool,
}

impl<T: NativeNumeric> PassDriver<T> {
    pub fn new(draws_sample: bool, folds_moments: bool) -> Self {
        Self { rounds: None, draws_sample, folds_moments }
    }

    /// What `fit` makes of the facts, or else the step that must be filled and taken before it is tried again.
    pub fn attempt<R>(&mut self, fit: impl FnOnce(&mut dyn ColumnStats) -> StatResult<R>) -> Result<R, PassState<T>> {
        match &mut self.rounds {
            Some(rounds) => fit(rounds).map_err(|_| PassState::Round(rounds.blank())),
            None => Err(PassState::Open {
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
            PassState::Open { count, sample, moments, .. } => {
                self.rounds = Some(MultiPassStats::new(FirstPass {
                    chunks: Vec::new(),
                    count,
                    sample,
                    moments: moments.map(|moments| *moments),
                }));
            }
            PassState::Round(tallies) => {
                if let Some(rounds) = &mut self.rounds {
                    rounds.take(tallies);
                }
            }
        }
    }
}

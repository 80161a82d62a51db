//! Statistics of many values in chunks, computed in passes.
//!
//! A pass folds every chunk, in parallel, into a small partial state for each pending request. The states merge in any
//! order, so nothing depends on how the values are partitioned.

use std::convert::identity;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::column_stats::{ColumnStats, Pending, Ranked, StatResult, run_passes};
use super::frequencies::Frequencies;
use super::sample_select::{Brackets, FIRST_REACH};
use super::slice::{Center, SliceStats};
use crate::cancel::{CancellationToken, Cancelled};
use crate::numeric::moments::{Moments, sum_of_cubes};
use crate::numeric::native::{Interval, NativeNumeric};
use crate::numeric::scalar::{Bounds, Scalar};
use crate::numeric::scan::{count_in, gather_distinct, keep_in};

/// What was collected while the values were first read.
pub struct FirstPass<'a, T> {
    /// The values, all finite. They may be left out if only `count` and `moments` are requested, or if the caller runs
    /// the passes itself.
    pub chunks: Vec<&'a [T]>,
    pub count: u64,
    pub sample: Vec<T>,
    pub moments: Option<Moments>,
}

#[derive(Clone, PartialEq)]
enum StatRequest {
    Count(Bounds),
    Moments(Bounds),
    Ranked(Vec<u64>),
    RankedDistances(Scalar, Vec<u64>),
    Sorted(Bounds),
    Distinct(usize),
    Frequencies(Scalar, usize),
    Cubes(Scalar, f64),
    Medcouple(Scalar),
}

/// The partial state of one request during a pass.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
enum PartialState<T: NativeNumeric> {
    Count(Interval<T>, u64),
    Moments(Interval<T>, Box<Moments>),
    Ranked(Brackets<T>),
    RankedDistances(Center<T>, Brackets<T::Distance>),
    Values(Interval<T>, #[serde(with = "crate::numeric::serde_native")] Vec<T>),
    Distinct(usize, #[serde(with = "crate::numeric::serde_native")] Vec<T>),
    Frequencies(Frequencies<T>),
    Cubes(Scalar, f64, f64),
}

/// The partial states of all pending requests.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct PartialStates<T: NativeNumeric> {
    each: Vec<PartialState<T>>,
    #[serde(skip)]
    scratch: (Vec<T>, Vec<T::Distance>),
}

impl<T: NativeNumeric> PartialStates<T> {
    pub fn add(&mut self, values: &[T]) {
        for block in values.chunks(4096) {
            self.each.iter_mut().for_each(|partial_state| partial_state.add(block, &mut self.scratch));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.each.iter_mut().zip(other.each).for_each(|(total, part)| total.merge(part));
    }
}

/// The results of completed requests, grouped by result type.
#[derive(Default)]
struct Answers {
    counts: Vec<(StatRequest, u64)>,
    moments: Vec<(StatRequest, Moments)>,
    values: Vec<(StatRequest, Vec<Scalar>)>,
    floats: Vec<(StatRequest, f64)>,
    frequencies: Vec<(StatRequest, Option<Vec<u64>>)>,
}

/// An implementation of `ColumnStats` that batches requests and computes each batch in one pass over the values.
///
/// 1. It starts from a `FirstPass`, which gives the count, a sample and possibly the moments.
/// 2. A request returns its cached result if there is one. Otherwise it is recorded and returns `Pending`.
/// 3. `empty_state` creates an empty partial state for each pending request. Requests for ranks use the sample to bracket the
///    values that they need.
/// 4. A pass adds every chunk to a copy of those states and merges the copies.
/// 5. `take` caches the results, and the fit runs again from step 2. If a bracket missed its rank, the request is
///    repeated with brackets eight times as wide.
///
/// `run_to_completion` runs this loop over chunks in memory. With a `PassDriver`, the caller performs step 4.
pub struct MultiPassStats<'a, T> {
    opening: FirstPass<'a, T>,
    open: Vec<StatRequest>,
    answers: Answers,
    reach: f64,
}

impl<'a, T: NativeNumeric> MultiPassStats<'a, T> {
    pub fn new(opening: FirstPass<'a, T>) -> Self {
        let moments = opening.moments.map(|moments| (StatRequest::Moments(Bounds::ALL), moments));
        let answers = Answers { moments: moments.into_iter().collect(), ..Answers::default() };
        Self { opening, open: Vec::new(), answers, reach: FIRST_REACH }
    }

    /// Runs `fit` again after each pass, until none of its requests is pending.
    pub fn run_to_completion<R>(
        &mut self,
        cancellation: &CancellationToken,
        mut fit: impl FnMut(&mut dyn ColumnStats) -> StatResult<R>,
    ) -> Result<R, Cancelled> {
        let results =
            run_passes(std::slice::from_mut(self), |_, stats| Ok(fit(stats)), |_, stats| stats[0].round(cancellation));
        Ok(results?.swap_remove(0))
    }

    fn round(&mut self, cancellation: &CancellationToken) -> Result<(), Cancelled> {
        let (mut totals, chunks) = (self.empty_state(), &self.opening.chunks);
        let share = chunks.len().div_ceil(4 * rayon::current_num_threads()).max(1);
        let part = |chunks: &[&[T]]| {
            let mut partial_states = totals.clone();
            chunks
                .iter()
                .try_for_each(|chunk| cancellation.check().map(|()| partial_states.add(chunk)))
                .map(|()| partial_states)
        };
        let parts: Vec<PartialStates<T>> = chunks.par_chunks(share).map(part).collect::<Result<_, _>>()?;
        parts.into_iter().for_each(|part| totals.merge(part));
        self.take(totals);
        Ok(())
    }

    pub fn empty_state(&self) -> PartialStates<T> {
        PartialStates {
            each: self.open.par_iter().map(|stat_request| self.partial_state(stat_request)).collect(),
            scratch: Default::default(),
        }
    }

    /// Caches the results in `totals`, which are the states from `empty_state` after all values have been added.
    pub fn take(&mut self, totals: PartialStates<T>) {
        for (stat_request, total) in std::mem::take(&mut self.open).into_iter().zip(totals.each) {
            if self.record(stat_request, total).is_none() {
                // The fit will repeat the request, with wider brackets. Those that extend past the sample cannot miss.
                self.reach *= 8.0;
            }
        }
    }

    fn partial_state(&self, stat_request: &StatRequest) -> PartialState<T> {
        let FirstPass { count, sample, .. } = &self.opening;
        match stat_request {
            StatRequest::Count(span) => PartialState::Count(Interval::of(*span), 0),
            StatRequest::Moments(span) => PartialState::Moments(Interval::of(*span), Box::default()),
            StatRequest::Ranked(ranks) => {
                PartialState::Ranked(Brackets::around(ranks, *count, sample.clone(), self.reach))
            }
            StatRequest::RankedDistances(median, ranks) => {
                let (center, mut distances) = (Center::new(*median), Vec::new());
                center.distances(sample, &mut distances);
                PartialState::RankedDistances(center, Brackets::around(ranks, *count, distances, self.reach))
            }
            StatRequest::Sorted(span) => PartialState::Values(Interval::of(*span), Vec::new()),
            StatRequest::Distinct(most) => PartialState::Distinct(*most, Vec::new()),
            StatRequest::Frequencies(first, width) => PartialState::Frequencies(Frequencies::new(*first, *width)),
            StatRequest::Cubes(center, spread) => PartialState::Cubes(*center, *spread, 0.0),
            StatRequest::Medcouple(_) => PartialState::Values(Interval::of(Bounds::ALL), Vec::new()),
        }
    }

    /// Caches the result of a request. Returns `None` if the pass did not find it.
    fn record(&mut self, stat_request: StatRequest, total: PartialState<T>) -> Option<()> {
        let answers = &mut self.answers;
        match total {
            PartialState::Count(_, count) => answers.counts.push((stat_request, count)),
            PartialState::Distinct(_, seen) => answers.counts.push((stat_request, seen.len() as u64)),
            PartialState::Frequencies(counts) => answers.frequencies.push((stat_request, counts.finish())),
            PartialState::Cubes(_, _, sum) => answers.floats.push((stat_request, sum)),
            PartialState::Moments(_, moments) => answers.moments.push((stat_request, *moments)),
            PartialState::Ranked(brackets) => {
                answers.values.push((stat_request, brackets.finish()?.into_iter().map(T::real).collect()));
            }
            PartialState::RankedDistances(center, brackets) => {
                answers
                    .values
                    .push((stat_request, brackets.finish()?.into_iter().map(|found| center.real(found)).collect()));
            }
            PartialState::Values(_, values) => match stat_request {
                StatRequest::Medcouple(median) => {
                    answers.floats.push((stat_request, SliceStats::new(values).medcouple(median).ok()?))
                }
                _ => answers.values.push((stat_request, SliceStats::new(values).sorted(Bounds::ALL).ok()?)),
            },
        }
        Some(())
    }
}

impl<T: NativeNumeric> PartialState<T> {
    fn add(&mut self, values: &[T], (kept, distances): &mut (Vec<T>, Vec<T::Distance>)) {
        match self {
            Self::Count(interval, count) => *count += count_in(values, *interval),
            Self::Moments(interval, moments) => {
                **moments = moments.merge(Moments::of(keep_in(values, *interval, kept)))
            }
            Self::Distinct(most, seen) => gather_distinct(values, seen, *most),
            Self::Frequencies(counts) => counts.add(values, kept),
            Self::Cubes(center, spread, sum) => *sum += sum_of_cubes(values, *center, *spread),
            Self::Ranked(brackets) => brackets.add(values),
            Self::RankedDistances(center, brackets) => {
                center.distances(values, distances);
                brackets.add(distances);
            }
            Self::Values(interval, collected) => collected.extend(keep_in(values, *interval, kept)),
        }
    }

    fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Count(_, count), Self::Count(_, other)) => *count += other,
            (Self::Moments(_, moments), Self::Moments(_, other)) => **moments = moments.merge(*other),
            (Self::Ranked(brackets), Self::Ranked(other)) => brackets.merge(other),
            (Self::RankedDistances(_, brackets), Self::RankedDistances(_, other)) => brackets.merge(other),
            (Self::Values(_, values), Self::Values(_, other)) => values.extend(other),
            (Self::Distinct(most, seen), Self::Distinct(_, other)) => gather_distinct(&other, seen, *most),
            (Self::Frequencies(counts), Self::Frequencies(other)) => counts.merge(other),
            (Self::Cubes(_, _, sum), Self::Cubes(_, _, other)) => *sum += other,
            _ => unreachable!("both are clones of one partial state"),
        }
    }
}

fn ask<A: Clone>(known: &[(StatRequest, A)], open: &mut Vec<StatRequest>, stat_request: StatRequest) -> StatResult<A> {
    if let Some((_, answer)) = known.iter().find(|(asked, _)| *asked == stat_request) {
        return Ok(answer.clone());
    }
    if !open.contains(&stat_request) {
        open.push(stat_request);
    }
    Err(Pending)
}

impl<T: NativeNumeric> ColumnStats for MultiPassStats<'_, T> {
    fn is_exact(&self) -> bool {
        T::EXACT
    }

    fn count(&self) -> u64 {
        self.opening.count
    }

    fn count_in(&mut self, span: Bounds) -> StatResult<u64> {
        ask(&self.answers.counts, &mut self.open, StatRequest::Count(span))
    }

    fn moments(&mut self, span: Bounds) -> StatResult<Moments> {
        ask(&self.answers.moments, &mut self.open, StatRequest::Moments(span))
    }

    fn ranked(&mut self, ranks: &[u64]) -> StatResult<Ranked> {
        self.ranked_all(ranks).map(|values| Ranked::of(&values, identity))
    }

    fn ranked_all(&mut self, ranks: &[u64]) -> StatResult<Vec<Scalar>> {
        ask(&self.answers.values, &mut self.open, StatRequest::Ranked(ranks.to_vec()))
    }

    fn ranked_distances(&mut self, median: Scalar, ranks: &[u64]) -> StatResult<Ranked> {
        ask(&self.answers.values, &mut self.open, StatRequest::RankedDistances(median, ranks.to_vec()))
            .map(|values| Ranked::of(&values, identity))
    }

    fn sorted(&mut self, span: Bounds) -> StatResult<Vec<Scalar>> {
        ask(&self.answers.values, &mut self.open, StatRequest::Sorted(span))
    }

    fn distinct(&mut self, most: usize) -> StatResult<Option<usize>> {
        Ok(Some(ask(&self.answers.counts, &mut self.open, StatRequest::Distinct(most))? as usize)
            .filter(|&distinct| distinct <= most))
    }

    fn frequencies(&mut self, first: Scalar, width: usize) -> StatResult<Option<Vec<u64>>> {
        ask(&self.answers.frequencies, &mut self.open, StatRequest::Frequencies(first, width))
    }

    fn third_moment(&mut self, center: Scalar, spread: f64) -> StatResult<f64> {
        ask(&self.answers.floats, &mut self.open, StatRequest::Cubes(center, spread))
    }

    fn medcouple(&mut self, median: Scalar) -> StatResult<f64> {
        ask(&self.answers.floats, &mut self.open, StatRequest::Medcouple(median))
    }
}

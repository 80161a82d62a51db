//! Finds cycles whose shape is unlike all others (discords), by their distance to a bounded set of references.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::GAP_STEPS;
use super::robust::{differences, in_quadrature, interpolate, mean, median, moving_mean, running_sums, spread, usual};
use crate::simd::vectorised;

/// Fewer cycles do not show which shapes are usual.
const MIN_CYCLES: f64 = 20.0;
/// A shape is one cycle, within these limits, which bound the time and the size of a model.
const ROWS: RangeInclusive<usize> = 64..=2048;
/// A shape is described by the means of this many parts, and by the size of the jumps in this many.
const OUTLINE_PARTS: usize = 32;
const TEXTURE_PARTS: usize = 8;
/// With this weight, the texture counts about as much as the outline.
const TEXTURE_WEIGHT: f64 = 3.0;
/// This many shapes are judged in the length of one.
const STRIDES: usize = 8;
/// This keeps the time linear in the rows.
const MAX_REFERENCES: usize = 512;

#[derive(Clone)]
pub struct Shapes {
    /// The number of rows in a shape.
    pub rows: u32,
    /// An outline that varies less than this is not magnified.
    pub outline_floor: f64,
    /// This is added to the size of the jumps before its logarithm is taken.
    pub texture_floor: f64,
    /// A list for each feature, with its value in every reference.
    pub references: Vec<Vec<f64>>,
    /// The time at which each reference starts.
    pub times: Vec<f64>,
    /// The usual distance and its deviation.
    pub usual: (f64, f64),
}

/// Returns the length of a shape for a cycle of `cycle_rows`, if a series of `count` rows is long enough.
pub(super) fn rows_per_shape(cycle_rows: f64, count: usize) -> Option<usize> {
    let is_long = count as f64 >= MIN_CYCLES * cycle_rows.max(*ROWS.start() as f64);
    is_long.then(|| (cycle_rows.round_ties_even() as usize).clamp(*ROWS.start(), *ROWS.end()))
}

impl Shapes {
    /// Returns `None` if gaps break too many shapes.
    pub(super) fn fit(times: &[f64], values: &[f64], rows: usize, step: f64, floor: f64) -> Option<Self> {
        /// The multiples of the golden ratio spread the references over every phase, whatever the period is.
        const GOLDEN: f64 = 0.618_033_988_749_894_9;
        /// The floors are these shares of the series' spread and of its mean jump.
        const OUTLINE_SHARE: f64 = 0.1;
        const TEXTURE_SHARE: f64 = 0.3;
        /// Exact repeats would have no deviation at all.
        const MIN_DEVIATION: f64 = 0.02;
        let start = |index: usize| ((index as f64 * GOLDEN).fract() * (values.len() - rows) as f64) as usize;
        let mut starts: Vec<usize> =
            (0..MAX_REFERENCES).map(start).filter(|&start| is_unbroken(&times[start..][..rows], step)).collect();
        starts.sort_unstable();
        starts.dedup();
        (starts.len() >= MAX_REFERENCES / 2 && starts[starts.len() - 1] - starts[0] >= 3 * rows).then_some(())?;
        let center = median(values.iter().copied());
        let mut shapes = Self {
            rows: rows as u32,
            outline_floor: OUTLINE_SHARE * spread(&Vec::from_iter(values.iter().map(|value| value - center)), floor)
                + floor,
            texture_floor: TEXTURE_SHARE * mean(values.windows(2).map(|pair| (pair[1] - pair[0]).abs())) + floor,
            references: Vec::new(),
            times: starts.iter().map(|&start| times[start]).collect(),
            usual: (0.0, 1.0),
        };
        let sums = Sums::new(values);
        let features: Vec<Vec<f64>> = starts.iter().map(|&start| shapes.features(&sums, start)).collect();
        shapes.references =
            (0..features[0].len()).map(|index| features.iter().map(|own| own[index]).collect()).collect();
        Some(Self { usual: usual(&shapes.distances(times, values, step)?, MIN_DEVIATION), ..shapes })
    }

    pub(super) fn is_valid(&self) -> bool {
        ROWS.contains(&(self.rows as usize)) && self.references.iter().all(|feature| feature.len() == self.times.len())
    }

    fn features(&self, sums: &Sums, start: usize) -> Vec<f64> {
        let parts = |sums: &[f64], count: usize| {
            let edge = |part: usize| start + part * self.rows as usize / count;
            let mean = |part: usize| (sums[edge(part + 1)] - sums[edge(part)]) / (edge(part + 1) - edge(part)) as f64;
            Vec::from_iter((0..count).map(mean))
        };
        let outline = parts(&sums.values, OUTLINE_PARTS);
        let center = mean(outline.iter().copied());
        let size = in_quadrature(mean(outline.iter().map(|part| (part - center).powi(2))).sqrt(), self.outline_floor);
        let texture =
            parts(&sums.jumps, TEXTURE_PARTS).into_iter().map(|part| TEXTURE_WEIGHT * (part + self.texture_floor).ln());
        outline.into_iter().map(|part| (part - center) / size).chain(texture).collect()
    }

    /// Returns, for each row, how far the shapes around it are from the nearest references that they do not overlap.
    pub(super) fn distances(&self, times: &[f64], values: &[f64], step: f64) -> Option<Vec<f64>> {
        let (rows, sums) = (self.rows as usize, Sums::new(values));
        let last = values.len().checked_sub(rows)?;
        let starts = (0..last).step_by(rows / STRIDES).chain([last]);
        let starts: Vec<usize> = starts.filter(|&start| is_unbroken(&times[start..][..rows], step)).collect();
        starts.first()?;
        let distance = |&start: &usize| {
            let (features, mut squares) = (self.features(&sums, start), vec![0.0; self.times.len()]);
            vectorised(
                #[inline(always)]
                || {
                    for (own, others) in features.iter().zip(&self.references) {
                        squares.iter_mut().zip(others).for_each(|(sum, other)| *sum += (own - other).powi(2));
                    }
                },
            );
            let apart =
                squares.iter().zip(&self.times).filter(|(_, time)| (times[start] - **time).abs() >= rows as f64 * step);
            (apart.map(|(&square, _)| square).fold(f64::INFINITY, f64::min) / OUTLINE_PARTS as f64).sqrt()
        };
        let distances: Vec<f64> = starts.par_iter().with_min_len(256).map(distance).collect();
        let middles: Vec<f64> = starts.iter().map(|start| (start + rows / 2) as f64).collect();
        let smoothed = moving_mean(distances, (STRIDES - 1).min(starts.len()));
        Some(interpolate((0..values.len()).map(|row| row as f64), &middles, &smoothed))
    }
}

/// The running sums of the values and of the sizes of their jumps.
struct Sums {
    values: Vec<f64>,
    jumps: Vec<f64>,
}

impl Sums {
    fn new(values: &[f64]) -> Self {
        let jumps = running_sums(differences(values).into_iter().map(f64::abs));
        Self { values: running_sums(values.iter().map(|value| value - values[0])), jumps }
    }
}

fn is_unbroken(times: &[f64], step: f64) -> bool {
    ((times[times.len() - 1] - times[0]) / step - (times.len() - 1) as f64).abs() < GAP_STEPS
}

//! The sums that a mean and a covariance are made of.

use std::ops::Add;

use rayon::prelude::*;

use crate::cancel::{CancellationToken, Cancelled};
use crate::features::FeatureMatrix;
use crate::numeric::sum::{CompensatedSum, two_sum};
use crate::simd::vectorised;

/// The number of rows that are processed together.
pub const BLOCK: usize = 64;

/// Returns the offset of row `column` in a packed lower triangle without its diagonal.
pub fn row_start(column: usize) -> usize {
    column * column.saturating_sub(1) / 2
}

/// An accumulator for sums of products. `f64` is faster, and `CompensatedSum` is for rows whose order is not fixed:
/// where columns are nearly collinear, the last digits of a sum decide several digits of a distance.
pub trait Sum: Copy + Send + From<f64> + Add<Output = Self> {
    fn dot(a: &[f64; BLOCK], b: &[f64; BLOCK]) -> Self;
}

impl Sum for f64 {
    #[inline(always)]
    fn dot(a: &[f64; BLOCK], b: &[f64; BLOCK]) -> Self {
        dot(a, b)
    }
}

impl Sum for CompensatedSum {
    #[inline(always)]
    fn dot(a: &[f64; BLOCK], b: &[f64; BLOCK]) -> Self {
        let (mut sums, mut carries) = ([0.0; 8], [0.0; 8]);
        for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
            for lane in 0..8 {
                let (sum, error) = two_sum(sums[lane], a[lane] * b[lane]);
                (sums[lane], carries[lane]) = (sum, carries[lane] + error);
            }
        }
        (0..8).fold(Self::default(), |total, lane| total + Self { sum: sums[lane], compensation: carries[lane] })
    }
}

/// Sums the rows `members`, measured from `origin`. The result holds each column's sum, then the lower triangle of the
/// sums of products, and last the number of members.
pub fn sums<S: Sum>(
    points: &FeatureMatrix,
    members: &[u32],
    origin: &[f64],
    cancellation: &CancellationToken,
) -> Result<Vec<S>, Cancelled> {
    let width = points.width();
    let mut sums = sum_in_stretches(
        members.len(),
        width + row_start(width + 1),
        cancellation,
        #[inline(always)]
        |first, end, block, sums: &mut [S]| {
            block.resize(width, [0.0; BLOCK]);
            for ((lanes, values), origin) in block.iter_mut().zip(&points.columns).zip(origin) {
                lanes
                    .iter_mut()
                    .zip(&members[first..end])
                    .for_each(|(lane, &row)| *lane = values[row as usize] - origin);
                lanes[end - first..].fill(0.0);
            }
            let (totals, products) = sums.split_at_mut(width);
            for (column, lanes) in block.iter().enumerate() {
                totals[column] = totals[column] + S::dot(lanes, &[1.0; BLOCK]);
                products[row_start(column + 1)..]
                    .iter_mut()
                    .zip(&block[..=column])
                    .for_each(|(sum, other)| *sum = *sum + S::dot(lanes, other));
            }
        },
    )?;
    sums.push((members.len() as f64).into());
    Ok(sums)
}

/// Returns the mean, and the lower triangle of the covariance with its diagonal.
pub fn moments(mut sums: Vec<f64>, origin: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let count = sums.pop().unwrap_or(1.0);
    sums.iter_mut().for_each(|sum| *sum /= count);
    let mut covariance = sums.split_off(origin.len());
    for (column, mean) in sums.iter().enumerate() {
        covariance[row_start(column + 1)..]
            .iter_mut()
            .zip(&sums[..=column])
            .for_each(|(product, other)| *product -= mean * other);
    }
    (sums.iter().zip(origin).map(|(mean, origin)| mean + origin).collect(), covariance)
}

/// Accumulates `length` sums over `count` rows by calling `add` on each block. The division of the work depends only on
/// `count`, so the sums have the same bits on any number of threads.
pub fn sum_in_stretches<S: Sum>(
    count: usize,
    length: usize,
    cancellation: &CancellationToken,
    add: impl Fn(usize, usize, &mut Vec<[f64; BLOCK]>, &mut [S]) + Sync,
) -> Result<Vec<S>, Cancelled> {
    let stretch = count.div_ceil(16 * BLOCK).max(16) * BLOCK;
    let sum = |number: usize| {
        let (mut sums, mut scratch) = (vec![S::from(0.0); length], Vec::new());
        for first in (number * stretch..count.min((number + 1) * stretch)).step_by(BLOCK) {
            cancellation.check()?;
            vectorised(
                #[inline(always)]
                || add(first, count.min(first + BLOCK), &mut scratch, &mut sums),
            );
        }
        Ok(sums)
    };
    let parts: Vec<Vec<S>> = (0..count.div_ceil(stretch)).into_par_iter().map(sum).collect::<Result<_, _>>()?;
    Ok((0..length).map(|index| parts.iter().fold(S::from(0.0), |sum, part| sum + part[index])).collect())
}

#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7])) + rest
}

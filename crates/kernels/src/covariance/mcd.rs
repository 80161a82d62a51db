//! The minimum covariance determinant, by the FAST-MCD of Rousseeuw and Van Driessen (1999), then
//! corrected and reweighted as in scikit-learn.

use rayon::prelude::*;
use statrs::function::gamma::gamma_lr;

use super::ldl::Covariance;
use crate::cancel::{CancellationToken, Cancelled};
use crate::features::FeatureMatrix;
use crate::numeric::native::NativeNumeric;
use crate::sampling::rng::SeededRng;

/// The number of rows on which the initial estimates are compared, unless the number of columns calls for more.
const SAMPLE: usize = 1500;
const MAX_STARTS: usize = 40;
const FINALISTS: usize = 5;
const MAX_STEPS: usize = 30;
/// The approximate number of multiplications that each stage may spend, so that wide tables try fewer starts and steps.
const BUDGET: usize = 4_000_000_000;
/// The fraction of normally distributed rows that the reweighted estimate is taken from.
const KEPT: f64 = 0.975;

/// Fits the robust covariance. The points must be standardised around their medians, be in hash order, and have more
/// rows than columns. `refit` fits all rows within a squared distance of a given estimate, or returns `None` if there
/// are none.
pub fn fit(
    points: &FeatureMatrix,
    seed: u64,
    cancellation: &CancellationToken,
    refit: impl FnOnce(&Covariance, f64) -> Result<Option<Covariance>, Cancelled>,
) -> Result<Covariance, Cancelled> {
    let (count, width) = (points.len(), points.width());
    let size = count.min(SAMPLE.max(5 * width));
    let sample = points.select(&(0..size).map(|index| (index * count / size) as u32).collect::<Vec<_>>());
    let affordable_steps = |rows: usize| BUDGET / (rows * width * width);
    let start = |number: usize| {
        let first = match number {
            0 => Covariance::sphere(width),
            _ => {
                let rows = SeededRng::new(seed, number as u64).distinct(width + 1, size);
                Covariance::fit(
                    &sample,
                    &rows.into_iter().map(|row| row as u32).collect::<Vec<_>>(),
                    0.0,
                    cancellation,
                )?
            }
        };
        concentrate(&sample, &first, 2, cancellation)
    };
    let starts = (affordable_steps(size) / 10).clamp(1, MAX_STARTS);
    let mut finalists = tightest((0..starts).into_par_iter().map(start).collect::<Result<_, _>>()?, FINALISTS);
    if starts > 1 {
        finalists = tightest(
            finalists
                .par_iter()
                .map(|finalist| concentrate(&sample, finalist, MAX_STEPS, cancellation))
                .collect::<Result<_, _>>()?,
            1,
        );
    }
    let mut raw = concentrate(points, &finalists[0], affordable_steps(count).clamp(2, MAX_STEPS), cancellation)?;

    let freedom = raw.rank.max(1);
    raw.scale_by(consistency(freedom, half(points) as f64 / count as f64));
    let Some(mut reweighted) = refit(&raw, chi_squared(freedom, KEPT))? else { return Ok(raw) };
    reweighted.scale_by(consistency(freedom, KEPT));
    Ok(reweighted)
}

fn half(points: &FeatureMatrix) -> usize {
    (points.len() + points.width() + 1).div_ceil(2).min(points.len())
}

fn tightest(mut candidates: Vec<Covariance>, count: usize) -> Vec<Covariance> {
    candidates.sort_by(|a, b| a.ln_determinant().total_cmp(&b.ln_determinant()));
    candidates.truncate(count);
    candidates
}

/// Runs concentration steps (C-steps): refits on the nearest half of the points for as long as the determinant shrinks.
fn concentrate(
    points: &FeatureMatrix,
    start: &Covariance,
    most_steps: usize,
    cancellation: &CancellationToken,
) -> Result<Covariance, Cancelled> {
    let step = |from: &Covariance| {
        let squares = from.squared_distances(points, cancellation)?;
        let limit = *squares.clone().select_nth_unstable_by(half(points) - 1, f64::order).1;
        Covariance::fit(points, &within(&squares, limit), 0.0, cancellation)
    };
    let mut best = step(start)?;
    for _ in 1..most_steps {
        let next = step(&best)?;
        if next.ln_determinant() > best.ln_determinant() - 1e-7 {
            break;
        }
        best = next;
    }
    Ok(best)
}

pub fn within(squares: &[f64], limit: f64) -> Vec<u32> {
    let (mut rows, mut count) = (vec![0; squares.len() + 1], 0);
    for (&square, row) in squares.iter().zip(0..) {
        rows[count] = row;
        count += usize::from(square <= limit);
    }
    rows.truncate(count);
    rows
}

/// Returns the factor that scales the covariance of the central fraction `share` of normal data to that of all of it.
fn consistency(freedom: u32, share: f64) -> f64 {
    if share >= 1.0 { 1.0 } else { share / gamma_lr(f64::from(freedom) / 2.0 + 1.0, chi_squared(freedom, share) / 2.0) }
}

/// Returns a quantile of the chi-squared distribution, for a probability from 0.5 to 0.9999.
pub fn chi_squared(freedom: u32, probability: f64) -> f64 {
    let freedom = f64::from(freedom.max(1));
    let (mut low, mut high) = (0.0, 2.0 * freedom + 30.0);
    for _ in 0..50 {
        let middle = f64::midpoint(low, high);
        if gamma_lr(freedom / 2.0, middle / 2.0) < probability { low = middle } else { high = middle }
    }
    high
}

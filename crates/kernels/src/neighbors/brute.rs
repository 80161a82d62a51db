//! Distances to the nearest of a few hundred points. Comparing with all of them is then quicker than a tree.

use rayon::prelude::*;

use super::index::UniquePoints;
use crate::cancel::{CancellationToken, Cancelled};
use crate::features::FeatureMatrix;
use crate::simd::vectorised;
use crate::stats::select::high_median;

/// This many rows are compared with a point at once.
const LANES: usize = 16;
const ROWS_PER_TASK: usize = 64 * LANES;
/// Weighted coordinates are clamped to this size, so that the sums of their squares stay finite.
const FARTHEST: f64 = 1e150;

/// Returns each row's mean distance to its `neighbours` nearest points, after the very nearest. So a row gains nothing
/// from being one of the points. With 0 neighbours, it returns the distance to the nearest.
pub fn mean_distances(
    points: &UniquePoints,
    neighbours: usize,
    rows: &FeatureMatrix,
    cancellation: &CancellationToken,
) -> Result<Vec<f64>, Cancelled> {
    let width = rows.width();
    let median =
        |column| high_median(&mut Vec::from_iter(points.coordinates.iter().copied().skip(column).step_by(width)));
    let center: Vec<f64> = (0..width).map(median).collect();
    let weighted =
        |column: usize, value: f64| ((value - center[column]) * points.weights[column]).clamp(-FARTHEST, FARTHEST);
    let mut references = Vec::new();
    for (point, &count) in points.coordinates.chunks_exact(width).zip(&points.counts) {
        let copies = std::iter::repeat_n(point, (count as usize).min(neighbours + 1));
        references
            .extend(copies.flat_map(|point| point.iter().enumerate().map(|(column, &value)| weighted(column, value))));
    }
    let mut means = vec![0.0; rows.len()];
    means.par_chunks_mut(ROWS_PER_TASK).enumerate().try_for_each(|(task, means)| {
        let (mut queries, mut nearest) = (vec![[0.0; LANES]; width], vec![[0.0; LANES]; neighbours + 1]);
        for (first, means) in (task * ROWS_PER_TASK..).step_by(LANES).zip(means.chunks_mut(LANES)) {
            for (column, (lanes, values)) in queries.iter_mut().zip(&rows.columns).enumerate() {
                lanes.iter_mut().zip(&values[first..]).for_each(|(lane, &value)| *lane = weighted(column, value));
            }
            find_nearest(&queries, &references, &mut nearest);
            let counted = &nearest[neighbours.min(1)..];
            for (lane, mean) in means.iter_mut().enumerate() {
                *mean = counted.iter().map(|squares| squares[lane].sqrt()).sum::<f64>() / counted.len() as f64;
            }
        }
        cancellation.check()
    })?;
    Ok(means)
}

/// Fills `nearest` with each query's smallest squared distances, in ascending order.
fn find_nearest(queries: &[[f64; LANES]], references: &[f64], nearest: &mut [[f64; LANES]]) {
    nearest.fill([f64::INFINITY; LANES]);
    vectorised(
        #[inline(always)]
        move || {
            for reference in references.chunks_exact(queries.len()) {
                let mut squares = [0.0; LANES];
                for (values, coordinate) in queries.iter().zip(reference) {
                    squares = std::array::from_fn(|lane| squares[lane] + (values[lane] - coordinate).powi(2));
                }
                // Each slot keeps the smaller value and passes the larger one on, which needs no branch.
                for slot in nearest.iter_mut() {
                    let held = *slot;
                    *slot =
                        std::array::from_fn(|lane| if squares[lane] < held[lane] { squares[lane] } else { held[lane] });
                    squares =
                        std::array::from_fn(|lane| if squares[lane] > held[lane] { squares[lane] } else { held[lane] });
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_point_is_skipped_and_copies_count() {
        let points = UniquePoints {
            weights: vec![2.0, 1.0],
            coordinates: vec![0.0, 0.0, 1.5, 4.0, 0.0, 20.0],
            counts: vec![1, 2, 1],
        };
        let rows = FeatureMatrix { columns: vec![vec![0.0, 1.5], vec![0.0, 4.0]] };
        assert_eq!(mean_distances(&points, 2, &rows, &CancellationToken::default()).unwrap(), [5.0, 2.5]);
    }
}

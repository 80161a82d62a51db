//! The feature matrix that multivariate detectors work on.

use std::cmp::Ordering;

use rayon::prelude::*;

use crate::numeric::native::NativeNumeric;
use crate::sampling::hash_order::spread;

/// A matrix of finite numbers, stored by column.
///
/// There is at least one column. All columns have the same length, which is below 2^32, and no value is -0.
#[derive(Clone, Debug, Default)]
pub struct FeatureMatrix {
    pub columns: Vec<Vec<f64>>,
}

/// The largest magnitude of a coordinate, chosen so that any two have a finite difference.
pub const FARTHEST: f64 = f64::MAX / 2.0;

/// Below this many values, handing work to another thread costs more than it saves.
pub const PARALLEL_VALUES: usize = 1 << 14;

impl FeatureMatrix {
    #[inline]
    pub fn len(&self) -> usize {
        self.columns[0].len()
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    #[inline]
    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        self.columns.iter().map(move |column| column[row])
    }

    /// Calls `function` with each column's index and values, in parallel, and collects the results.
    #[inline]
    pub fn each_column<R: Send>(&self, function: impl Fn(usize, &[f64]) -> R + Sync) -> Vec<R> {
        let together = (PARALLEL_VALUES / self.len().max(1)).max(1);
        self.columns
            .par_iter()
            .with_min_len(together)
            .enumerate()
            .map(|(index, column)| function(index, column))
            .collect()
    }

    #[inline]
    pub fn select(&self, rows: &[u32]) -> Self {
        Self { columns: self.each_column(|_, column| rows.iter().map(|&row| column[row as usize]).collect()) }
    }

    /// Returns at most `most` of the rows, evenly spaced.
    pub fn thinned(&self, most: usize) -> Self {
        self.select(&Vec::from_iter(spread(most, self.len()).into_iter().map(|row| row as u32)))
    }

    /// Returns the values of `rows` in row-major layout, in the given order.
    #[inline]
    pub fn by_row(&self, rows: &[u32]) -> Vec<f64> {
        let (width, mut values) = (self.width(), vec![0.0; rows.len() * self.width()]);
        values.par_chunks_mut(1024 * width).zip(rows.par_chunks(1024)).for_each(|(values, rows)| {
            for (index, column) in self.columns.iter().enumerate() {
                rows.iter()
                    .zip(values.chunks_exact_mut(width))
                    .for_each(|(&row, cells)| cells[index] = column[row as usize]);
            }
        });
        values
    }

    #[inline]
    pub fn compare(&self, a: u32, b: u32) -> Ordering {
        let orders = self.columns.iter().map(|column| column[a as usize].order(&column[b as usize]));
        orders.into_iter().find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

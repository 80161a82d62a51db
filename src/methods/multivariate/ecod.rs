//! ECOD (Li and others, 2022): how far out in each column's empirical distribution a row lies.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::moments::sum_of_cubes;
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use datafusion_outliers_kernels::numeric::scalar::Scalar;
use datafusion_outliers_kernels::rolling::sort::{Order, sortable};
use datafusion_outliers_kernels::stats::profile::Profile;
use rayon::prelude::*;

use super::auto_threshold;
use super::auto_threshold::RowScorer;
use super::detector::{CONTAMINATION, InMemoryDataset, THRESHOLD, Train, Trained, one_threshold_at_most};
use crate::format::{detectors, stored_as};
use crate::methods::method::{Method, MethodKind};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "ecod",
    outlier_is: "far out in the tails of its columns",
    options: &[&THRESHOLD, &CONTAMINATION],
    check: one_threshold_at_most,
    kind: MethodKind::Detector {
        score_is: "The sum over the columns of minus the logarithm of the row's tail probability.",
        takes_categories: false,
        train: Train::InMemory(train),
        load: auto_threshold::load::<Ecod>,
    },
};

struct Ecod(Vec<Column>);

struct Column {
    sorted: Vec<f64>,
    /// Whether the column has no skew. In that case PyOD adds both tails of a value instead of taking the thinner one.
    is_symmetric: bool,
}

/// Returns one column's term of the score, given how many training values are at most and at least the value.
#[inline(always)]
fn contribution(is_symmetric: bool, at_most: usize, at_least: usize, of_tail: impl Fn(usize) -> f64) -> f64 {
    if is_symmetric { of_tail(at_most) + of_tail(at_least) } else { of_tail(at_most.min(at_least)) }
}

/// Returns the negative log of a tail probability. The empty tail beyond all training values counts as half a value.
fn tail_surprise(tail: usize, count: usize) -> f64 {
    -((tail as f64).max(0.5) / count as f64).ln()
}

fn train(_: &OptionValues, training: &InMemoryDataset) -> Result<Trained, Cancelled> {
    let InMemoryDataset { points, cancellation, ref profiles, .. } = *training;
    let of_tails: Vec<f64> = (0..points.len() + 1)
        .into_par_iter()
        .with_min_len(4096)
        .map(|tail| tail_surprise(tail, points.len()))
        .collect();
    let together = rayon::current_num_threads();
    let fit = |(values, profile): (&Vec<f64>, &Profile)| {
        cancellation.check()?;
        let keys = values.iter().map(|&value| sortable(value - profile.median)).collect();
        let order =
            Order::by(keys, together.div_ceil(points.width()), |a, b| values[a as usize].order(&values[b as usize]));
        let (count, is_symmetric) = (values.len(), is_symmetric(values, profile));
        let of_ties = |below: usize, at_most| contribution(is_symmetric, at_most, count - below, |tail| of_tails[tail]);
        let mut sorted: Vec<f64> = (0..count).map(|below| of_ties(below, below + 1)).collect();
        order.ties.iter().for_each(|ties| sorted[ties.clone()].fill(of_ties(ties.start, ties.end)));
        // Swapping each value with its score term sorts the values and scatters the terms with one cache miss instead
        // of two.
        let mut slots = values.clone();
        sorted
            .iter_mut()
            .zip(&order.rows)
            .for_each(|(contribution, &row)| std::mem::swap(contribution, &mut slots[row as usize]));
        Ok((Column { sorted, is_symmetric }, slots))
    };
    // One column per thread is fitted at a time. Their score terms are added in column order and then freed.
    let (mut columns, mut scores) = (Vec::new(), vec![0.0; points.len()]);
    for (values, profiles) in points.columns.chunks(together).zip(profiles.chunks(together)) {
        for fitted in values.par_iter().zip(profiles).map(fit).collect::<Vec<_>>() {
            let (column, contributions) = fitted?;
            scores.iter_mut().zip(contributions).for_each(|(score, contribution)| *score += contribution);
            columns.push(column);
        }
    }
    auto_threshold::trained(Ecod(columns), scores, training)
}

fn is_symmetric(values: &[f64], profile: &Profile) -> bool {
    (sum_of_cubes(values, Scalar::Float(profile.mean), profile.deviation) / values.len() as f64).abs() < 1e-12
}

impl RowScorer for Ecod {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        let score = |row: usize| {
            cancellation.check()?;
            let contributions = rows.row(row).zip(&self.0).map(|(value, column)| {
                let below = column.sorted.partition_point(|&other| other < value);
                let ties = if column.sorted.get(below) == Some(&value) {
                    column.sorted[below..].partition_point(|&other| other <= value)
                } else {
                    0
                };
                let count = column.sorted.len();
                contribution(column.is_symmetric, below + ties, count - below, |tail| tail_surprise(tail, count))
            });
            Ok(contributions.fold(0.0, |score, contribution| score + contribution))
        };
        (0..rows.len()).into_par_iter().with_min_len(1024).map(score).collect()
    }

    fn is_valid_for(&self, width: usize) -> bool {
        self.0.len() == width && self.0.iter().all(|column| !column.sorted.is_empty())
    }
}

stored_as!(Ecod => detectors::Ecod { 0 => columns });
stored_as!(Column => detectors::EcodColumn { sorted => sorted, is_symmetric => is_symmetric });

//! Explains an outlier by comparing it with a sample of ordinary rows.
//!
//! A row's own neighbours would not do: those of an outlier are often outliers too. A regression on the sample finds the
//! cells that contradict the rest of their row, and the cells that are extreme together. A row in a gap between
//! clusters has neither, and is compared with the nearest rows of the sample.

use std::sync::OnceLock;

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::covariance::regression::{Conditional, Regression};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::neighbors::index::{NeighborIndex, Neighbour};
use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;
use datafusion_outliers_kernels::stats::profile::quantile;
use datafusion_outliers_kernels::stats::select::high_median;
use rayon::prelude::*;

use super::dataset::Dataset;
use super::detector::Detector;

const SAMPLE: usize = 1024;
/// Rows that score up to this quantile are ordinary.
const ORDINARY: DecimalLiteral = DecimalLiteral::constant(8, 1);
const COMPARED: usize = 9;
/// A cell is unusual from this many deviations, as under the z-score rule.
const UNUSUAL: f64 = 3.0;
/// A further cell is named only if it has this share of the first one's deviations. Long tails would otherwise add
/// cells that had no part in the flag.
const MATTERS: f64 = 0.25;
/// A list of more cells than this is no longer read.
const MAX_CELLS: usize = 5;

/// Why a row is an outlier. It names at least one cell, with the most unusual first, and no missing cell.
pub(crate) struct Explanation {
    /// Columns whose cells contradict the rest of the row, each with the value that the rest predicts.
    pub unexpected: Vec<(usize, f64)>,
    /// Columns whose cells agree with each other, and lie far from the center. There are none, or at least two.
    pub extreme_together: Vec<usize>,
}

/// The sampled rows that have ordinary scores.
pub(crate) struct Explainer {
    pub examples: NeighborIndex,
    /// It is fitted on first use, because most groups and stored models never explain a row.
    regression: OnceLock<Option<Regression>>,
}

impl Explainer {
    pub(crate) fn fit(rows: &dyn Dataset, detector: &dyn Detector) -> Result<Self, Cancelled> {
        let sample = rows.sample(SAMPLE)?;
        let scores = detector.score(&sample, rows.cancellation())?;
        let limit = quantile(&scores, ORDINARY, rows.cancellation())?;
        let ordinary: Vec<u32> =
            (0..sample.len() as u32).filter(|&row| scores[row as usize].min(f64::MAX) <= limit).collect();
        Ok(Self::new(NeighborIndex::of(&sample.select(&ordinary), rows.weights(|profile| profile.spread)).0))
    }

    pub(crate) fn new(examples: NeighborIndex) -> Self {
        Self { examples, regression: OnceLock::new() }
    }

    /// Explains each of the complete `rows`. `was_missing` takes a row and a column, and is false for some column.
    pub(crate) fn explain(
        &self,
        rows: &FeatureMatrix,
        was_missing: impl Fn(usize, usize) -> bool + Sync,
        cancellation: &CancellationToken,
    ) -> Result<Vec<Explanation>, Cancelled> {
        let (regression, weights) = (self.regression(cancellation)?, &self.examples.locations.weights);
        let cells = |index: usize| {
            let (missing, present): (Vec<usize>, Vec<usize>) =
                (0..rows.width()).partition(|&column| was_missing(index, column));
            (Vec::from_iter(rows.row(index)), missing, present)
        };
        let explain = |index: usize| {
            let (row, missing, present) = cells(index);
            cancellation.check().map(|()| regression.and_then(|own| by_regression(own, &row, &missing, &present)))
        };
        let mut explanations: Vec<_> = (0..rows.len()).into_par_iter().map(explain).collect::<Result<_, _>>()?;
        let unexplained: Vec<u32> =
            (0..rows.len() as u32).filter(|&row| explanations[row as usize].is_none()).collect();
        for (&index, medians) in unexplained.iter().zip(self.nearby_medians(&rows.select(&unexplained), cancellation)?)
        {
            let (row, _, present) = cells(index as usize);
            let mut columns = by_size(&present, |column| (row[column] - medians[column]).abs() * weights[column]);
            columns.truncate(1 + columns.iter().skip(1).take_while(|(_, size)| *size >= UNUSUAL).count());
            let unexpected = columns.into_iter().map(|(column, _)| (column, medians[column])).collect();
            explanations[index as usize] = Some(Explanation { unexpected, extreme_together: Vec::new() });
        }
        Ok(explanations.into_iter().flatten().collect())
    }

    fn regression(&self, cancellation: &CancellationToken) -> Result<Option<&Regression>, Cancelled> {
        if let Some(regression) = self.regression.get() {
            return Ok(regression.as_ref());
        }
        let (examples, locations) = (&self.examples, &self.examples.locations);
        // The counts of a stored model come from outside, so their sum is bounded here.
        let copies = |(place, &count): (usize, &u32)| std::iter::repeat_n(place, count as usize);
        let places: Vec<usize> = locations.counts.iter().enumerate().flat_map(copies).take(SAMPLE).collect();
        let column = |column: usize| places.iter().map(|&place| examples.at(place)[column]).collect();
        let rows = FeatureMatrix { columns: (0..examples.width()).map(column).collect() };
        let fitted = Regression::fit(&rows, &locations.weights, cancellation)?.map(|(regression, _)| regression);
        Ok(self.regression.get_or_init(|| fitted).as_ref())
    }

    /// Returns, for each row, the median of each column over the nearest examples.
    fn nearby_medians(
        &self,
        rows: &FeatureMatrix,
        cancellation: &CancellationToken,
    ) -> Result<Vec<Vec<f64>>, Cancelled> {
        let examples = &self.examples;
        let medians = |_: &[f64], nearest: &[Neighbour]| {
            let median = |column: usize| {
                high_median(&mut Vec::from_iter(nearest.iter().map(|near| examples.at(near.place as usize)[column])))
            };
            (0..examples.width()).map(median).collect()
        };
        examples.for_rows(rows, |queries| examples.nearest(queries, COMPARED, cancellation, medians))
    }
}

/// Returns the columns that matter with their sizes, largest first. The first column wins a tie.
fn by_size(columns: &[usize], size: impl Fn(usize) -> f64) -> Vec<(usize, f64)> {
    let mut sized: Vec<(usize, f64)> = columns.iter().map(|&column| (column, size(column).max(0.0))).collect();
    sized.sort_by(|a, b| b.1.total_cmp(&a.1));
    let least = MATTERS * sized.first().map_or(0.0, |(_, size)| *size);
    sized.into_iter().take_while(|(_, size)| *size >= least).take(MAX_CELLS).collect()
}

fn by_regression(regression: &Regression, row: &[f64], missing: &[usize], present: &[usize]) -> Option<Explanation> {
    let offsets = regression.offsets(row, &regression.center);
    let mut blamed = contradicting(regression, &offsets, missing, present);
    let rest: Vec<usize> = present.iter().copied().filter(|column| !blamed.contains(column)).collect();
    let extreme = by_size(&rest, |column| offsets[column].abs());
    let is_extreme = |(_, size): &&(usize, f64)| *size >= UNUSUAL / 2.0 && extreme[0].1 >= UNUSUAL;
    let mut extreme_together: Vec<usize> = extreme.iter().take_while(is_extreme).map(|(column, _)| *column).collect();
    if let [only] = extreme_together[..] {
        extreme_together.clear();
        if blamed.is_empty() {
            blamed.push(only);
        }
    }
    let predicted = regression.given(&offsets, &[missing, &blamed].concat()).offsets;
    let expected =
        |&column: &usize| (column, regression.center[column] + predicted[column] / regression.weights[column]);
    let unexpected: Vec<(usize, f64)> = blamed.iter().map(expected).collect();
    let is_usable = blamed.len() + extreme_together.len() > 0 && unexpected.iter().all(|(_, value)| value.is_finite());
    is_usable.then_some(Explanation { unexpected, extreme_together })
}

/// Returns the columns whose cells contradict the others. A wrong cell makes its partners look wrong too, so the worst is
/// set aside and the rest are judged again without it.
fn contradicting(regression: &Regression, offsets: &[f64], missing: &[usize], present: &[usize]) -> Vec<usize> {
    let at_first = regression.given(offsets, missing);
    let deviations = |given: &Conditional, column: usize| {
        let residual = given.residuals[column];
        // The other cells must leave half of its offset unexplained, because residuals grow with the values in most data.
        let contradicts = residual.abs() >= offsets[column].abs() / 2.0 && residual * at_first.residuals[column] > 0.0;
        // A column that is nearly constant among ordinary rows would make any other value look impossible.
        let damping = (2.0 * regression.variances[column].sqrt()).min(1.0);
        if contradicts { residual.abs() / (given.deviations[column] / damping).min(1.0) } else { 0.0 }
    };
    let (mut blamed, mut least) = (Vec::new(), UNUSUAL);
    while blamed.len() < MAX_CELLS {
        let given = regression.given(offsets, &[missing, &blamed].concat());
        let rest: Vec<usize> = present.iter().copied().filter(|column| !blamed.contains(column)).collect();
        match by_size(&rest, |column| deviations(&given, column)).first() {
            Some(&(column, size)) if size >= least => {
                least = least.max((MATTERS * size).min(UNUSUAL / MATTERS));
                blamed.push(column);
            }
            _ => break,
        }
    }
    // A cell that was set aside first may be right after all, once the later ones are.
    for column in blamed.clone() {
        let others: Vec<usize> = blamed.iter().copied().filter(|&other| other != column).collect();
        let given = regression.given(offsets, &[missing, &others].concat());
        if given.residuals[column].abs() < UNUSUAL * given.deviations[column] && !others.is_empty() {
            blamed = others;
        }
    }
    blamed
}

//! A sample of ordinary rows, which says what is odd about an outlier.
//!
//! A row's own neighbours would not do: those of an outlier are often outliers too.

use datafusion_outliers_kernels::cancel::{Stop, Stopped};
use datafusion_outliers_kernels::features::Points;
use datafusion_outliers_kernels::neighbors::index::{Neighbour, Places};
use datafusion_outliers_kernels::numeric::decimal::Number;
use datafusion_outliers_kernels::stats::profile::quantile;
use datafusion_outliers_kernels::stats::select::high_median;

use super::dataset::Population;
use super::detector::{Detector, Expectation};

const SAMPLE: usize = 1024;
/// Rows that score up to this quantile are ordinary.
const ORDINARY: Number = Number::constant(8, 1);
const COMPARED: usize = 9;

pub struct Examples(pub Places);

impl Examples {
    pub fn new(rows: &dyn Population, detector: &dyn Detector) -> Result<Self, Stopped> {
        let sample = rows.sample(SAMPLE)?;
        let scores = detector.score(&sample, rows.stop())?;
        let limit = quantile(&scores, ORDINARY, rows.stop())?;
        let ordinary: Vec<u32> =
            (0..sample.len() as u32).filter(|&row| scores[row as usize].min(f64::MAX) <= limit).collect();
        Ok(Self(Places::of(&sample.select(&ordinary), rows.weights(|profile| profile.spread)).0))
    }

    /// Expects of each column the median of the examples that are nearest to the row.
    pub fn expect(&self, rows: &Points, stop: &Stop) -> Result<Vec<Vec<Expectation>>, Stopped> {
        let Self(places) = self;
        let expect = |query: &[f64], nearest: &[Neighbour]| {
            let mut values = Vec::with_capacity(nearest.len());
            let of_column = |(column, (own, weight)): (usize, (&f64, &f64))| {
                values.clear();
                values.extend(nearest.iter().map(|near| places.at(near.place as usize)[column]));
                let value = high_median(&mut values);
                Expectation { value, surprise: (own - value).abs() * weight }
            };
            query.iter().zip(&places.locations.weights).enumerate().map(of_column).collect()
        };
        places.for_rows(rows, |queries| places.nearest(queries, COMPARED, stop, expect))
    }
}

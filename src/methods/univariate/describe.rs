//! The plain statistics of `outlier_summary`, and the search for a value that stands for "missing".

use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, QUARTILES, StatResult};
use serde::{Deserialize, Serialize};

use super::column_selection::categories;

/// Descriptive statistics of a column's finite values, of which there is at least one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Description {
    pub moments: Moments,
    pub quartiles: Bounds,
    pub median: Scalar,
    pub skewness: Option<f64>,
    pub markers: Markers,
}

/// A value that looks like a sentinel for missing data, such as -999.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Marker {
    pub value: Scalar,
    pub repeats: u64,
}

/// The minimum and the maximum of a column, each present only if it looks like a sentinel.
pub(crate) type Markers = [Option<Marker>; 2];

const MIN_REPEATS: u64 = 3;

impl Description {
    pub(crate) fn of(stats: &mut dyn ColumnStats) -> StatResult<Option<Self>> {
        if stats.count() == 0 {
            return Ok(None);
        }
        let (moments, quartiles, median) = (stats.moments(Bounds::ALL), stats.quantiles(QUARTILES), stats.median());
        let (markers, moments) = (markers(stats), moments?);
        let skewness = skewness(stats, &moments)?;
        Ok(Some(Self { moments, quartiles: quartiles?, median: median?, skewness, markers: markers? }))
    }
}

/// Finds the sentinels of a column. A column of a few category codes has none, since each of its values repeats.
pub(crate) fn markers(stats: &mut dyn ColumnStats) -> StatResult<Markers> {
    if stats.count() < MIN_REPEATS {
        return Ok([None; 2]);
    }
    let all = stats.moments(Bounds::ALL)?;
    let (low, high) = (marker(stats, all.min, true), marker(stats, all.max, false));
    let found = [low?, high?];
    Ok(if found.iter().any(Option::is_some) && categories(stats)?.is_none() { found } else { [None; 2] })
}

/// Returns the skewness, adjusted for the sample size as in pandas.
fn skewness(stats: &mut dyn ColumnStats, moments: &Moments) -> StatResult<Option<f64>> {
    let count = moments.count as f64;
    match moments.deviation(1).filter(|_| count > 2.0) {
        Some(deviation) if deviation > 0.0 => {
            Ok(Some(stats.third_moment(moments.mean(), deviation)? * count / ((count - 1.0) * (count - 2.0))))
        }
        constant => Ok(constant),
    }
}

/// Returns `extreme` as a sentinel if it repeats, and is either far from all other values or the only negative one.
fn marker(stats: &mut dyn ColumnStats, extreme: Scalar, is_lowest: bool) -> StatResult<Option<Marker>> {
    let repeats = stats.count_in(Bounds { lower: extreme, upper: extreme })?;
    if repeats < MIN_REPEATS {
        return Ok(None);
    }
    let others = stats.moments(if is_lowest { Bounds::above(extreme) } else { Bounds::below(extreme) })?;
    let Some(deviation) = others.deviation(1).filter(|&deviation| deviation > 0.0) else { return Ok(None) };
    let gap = if is_lowest { others.min - extreme } else { extreme - others.max }.float();
    let is_the_only_negative = extreme < Scalar::ZERO && others.min >= Scalar::ZERO;
    Ok((gap > 3.0 * deviation || is_the_only_negative).then_some(Marker { value: extreme, repeats }))
}

//! The plain statistics of `outlier_summary`, and the search for a value that stands for "missing".

use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::scalar::{Real, Span};
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts, QUARTILES};
use serde::{Deserialize, Serialize};

use super::column_selection::categories;

/// Of a column's finite values, of which there is at least one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Description {
    pub moments: Moments,
    pub quartiles: Span,
    pub median: Real,
    pub skewness: Option<f64>,
    pub markers: Markers,
}

/// A value that looks like a marker for a missing one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Marker {
    pub value: Real,
    pub repeats: u64,
}

/// The lowest and the highest value, each if it looks like a marker.
pub type Markers = [Option<Marker>; 2];

const LEAST_REPEATS: u64 = 3;

impl Description {
    pub fn of(facts: &mut dyn Facts) -> Asked<Option<Self>> {
        if facts.count() == 0 {
            return Ok(None);
        }
        let (moments, quartiles, median) = (facts.moments(Span::ALL), facts.quantiles(QUARTILES), facts.median());
        let (markers, moments) = (markers(facts), moments?);
        let skewness = skewness(facts, &moments)?;
        Ok(Some(Self { moments, quartiles: quartiles?, median: median?, skewness, markers: markers? }))
    }
}

/// Finds the markers of a column. One with a few codes has none, since each of its values repeats.
pub fn markers(facts: &mut dyn Facts) -> Asked<Markers> {
    if facts.count() < LEAST_REPEATS {
        return Ok([None; 2]);
    }
    let all = facts.moments(Span::ALL)?;
    let (low, high) = (marker(facts, all.min, true), marker(facts, all.max, false));
    let found = [low?, high?];
    Ok(if found.iter().any(Option::is_some) && categories(facts)?.is_none() { found } else { [None; 2] })
}

/// Adjusted for the sample's size, as in pandas.
fn skewness(facts: &mut dyn Facts, moments: &Moments) -> Asked<Option<f64>> {
    let count = moments.count as f64;
    match moments.deviation(1).filter(|_| count > 2.0) {
        Some(deviation) if deviation > 0.0 => {
            Ok(Some(facts.cubes(moments.mean(), deviation)? * count / ((count - 1.0) * (count - 2.0))))
        }
        constant => Ok(constant),
    }
}

/// An extreme that repeats, and is either far from all other values or the only negative one.
fn marker(facts: &mut dyn Facts, extreme: Real, is_lowest: bool) -> Asked<Option<Marker>> {
    let repeats = facts.count_in(Span { lower: extreme, upper: extreme })?;
    if repeats < LEAST_REPEATS {
        return Ok(None);
    }
    let others = facts.moments(if is_lowest { Span::above(extreme) } else { Span::below(extreme) })?;
    let Some(deviation) = others.deviation(1).filter(|&deviation| deviation > 0.0) else { return Ok(None) };
    let gap = if is_lowest { others.min - extreme } else { extreme - others.max }.float();
    let is_the_only_negative = extreme < Real::ZERO && others.min >= Real::ZERO;
    Ok((gap > 3.0 * deviation || is_the_only_negative).then_some(Marker { value: extreme, repeats }))
}

//! The location and spread of a column of finite doubles.

use super::column_stats::{ColumnStats, NORMAL_DEVIATION_RATIO, QUARTILES, StatResult};
use super::multipass::{FirstPass, MultiPassStats};
use super::sample_select::Sampler;
use super::slice::SliceStats;
use crate::cancel::{CancellationToken, Cancelled};
use crate::numeric::decimal::DecimalLiteral;
use crate::numeric::scalar::Bounds;
use crate::numeric::scan::any;

/// The interquartile range of the standard normal distribution.
const NORMAL_IQR: f64 = 1.3489795003921634;

/// Summary statistics of one column of finite doubles.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub median: f64,
    pub iqr: f64,
    /// The population standard deviation.
    pub deviation: f64,
    /// An estimate of the standard deviation that outliers do not inflate. It is 0 only for a constant column.
    pub spread: f64,
}

impl Profile {
    /// Computes the profile of `values`, which must not be empty.
    pub fn of(values: &[f64], cancellation: &CancellationToken) -> Result<Self, Cancelled> {
        ask(values, cancellation, Self::ask)
    }

    pub fn ask(stats: &mut dyn ColumnStats) -> StatResult<Self> {
        let (moments, quartiles, median) = (stats.moments(Bounds::ALL), stats.quantiles(QUARTILES), stats.median());
        let (moments, quartiles, median) = (moments?, quartiles?, median?);
        let iqr = (quartiles.upper - quartiles.lower).float();
        let spread = if iqr > 0.0 {
            iqr / NORMAL_IQR
        } else {
            round_low_bits(NORMAL_DEVIATION_RATIO * stats.mean_distance(median)?)
        };
        let deviation = round_low_bits(moments.deviation(0).unwrap_or(0.0));
        Ok(Self {
            min: moments.min.float(),
            max: moments.max.float(),
            mean: moments.mean().float(),
            median: median.float(),
            iqr,
            deviation,
            spread,
        })
    }
}

/// Rounds away the last digits, which depend on the order of summing. Columns with the same
/// values then get the same scale, and ties between distances survive it.
fn round_low_bits(sum: f64) -> f64 {
    const DROPPED: u64 = 1 << 11;
    if sum.is_normal() { f64::from_bits((sum.to_bits() + DROPPED / 2) & !(DROPPED - 1)).min(f64::MAX) } else { sum }
}

/// Runs `stat_requests` on the statistics of `values`, which must be finite and are not reordered.
pub fn ask<R>(
    values: &[f64],
    cancellation: &CancellationToken,
    mut stat_requests: impl FnMut(&mut dyn ColumnStats) -> StatResult<R>,
) -> Result<R, Cancelled> {
    const CHUNK: usize = 1 << 15;
    if values.len() <= CHUNK {
        return stat_requests(&mut SliceStats::new(values.to_vec())).map_err(|_| Cancelled);
    }
    let mut sample = Vec::new();
    Sampler::default().draw(values, |value| sample.push(value));
    let opening =
        FirstPass { chunks: values.chunks(CHUNK).collect(), count: values.len() as u64, sample, moments: None };
    MultiPassStats::new(opening).run_to_completion(cancellation, stat_requests)
}

/// Works like `ask`, but on scores, where infinity counts as the largest double.
pub fn ask_scores<R>(
    scores: &[f64],
    cancellation: &CancellationToken,
    stat_request: impl FnMut(&mut dyn ColumnStats) -> StatResult<R>,
) -> Result<R, Cancelled> {
    match any(scores, f64::is_infinite) {
        false => ask(scores, cancellation, stat_request),
        true => ask(&scores.iter().map(|score| score.min(f64::MAX)).collect::<Vec<_>>(), cancellation, stat_request),
    }
}

pub fn quantile(
    scores: &[f64],
    probability: DecimalLiteral,
    cancellation: &CancellationToken,
) -> Result<f64, Cancelled> {
    ask_scores(scores, cancellation, |stats| stats.quantiles([probability; 2])).map(|both| both.lower.float())
}

pub fn far_fence(scores: &[f64], cancellation: &CancellationToken) -> Result<f64, Cancelled> {
    ask_scores(scores, cancellation, |stats| stats.quantiles(QUARTILES)).map(far_fence_of)
}

/// Returns Tukey's far-out fence, which is three interquartile ranges above the third quartile.
pub fn far_fence_of(quartiles: Bounds) -> f64 {
    let (q1, q3) = (quartiles.lower.float(), quartiles.upper.float());
    (q3 + 3.0 * (q3 - q1)).min(f64::MAX)
}

//! Robust statistics: aggregates that give one number and flag nothing.

use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::scalar::Scalar;
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, QUARTILES, StatResult};

use super::rule::Needs;
use crate::common::types::Unit;
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

/// The declaration of a robust aggregate function.
#[derive(Debug)]
pub(crate) struct Statistic {
    pub name: &'static str,
    pub about: &'static str,
    pub options: &'static [&'static OptionSpec],
    pub unit: Unit,
    pub needs: Needs,
    /// Computes the statistic. It is called with at least one value.
    pub compute: fn(&OptionValues, &mut dyn ColumnStats) -> StatResult<Scalar>,
}

pub(crate) static STATISTICS: &[Statistic] = &[
    Statistic {
        name: "mad",
        about: "The median absolute deviation from the median, unscaled.",
        options: &[],
        unit: Unit::Distance,
        needs: Needs::Values,
        compute: |_, stats| stats.median().and_then(|median| stats.median_distance(median)),
    },
    Statistic {
        name: "iqr",
        about: "The interquartile range: the third quartile minus the first.",
        options: &[],
        unit: Unit::Distance,
        needs: Needs::Values,
        compute: |_, stats| stats.quantiles(QUARTILES).map(|quartiles| quartiles.upper - quartiles.lower),
    },
    Statistic {
        name: "quantile",
        about: "An exact quantile, interpolated linearly. By default the median.",
        options: &[&QUANTILE],
        unit: Unit::Point,
        needs: Needs::Values,
        compute: |settings, stats| stats.quantiles([settings.number(&QUANTILE); 2]).map(|both| both.lower),
    },
    Statistic {
        name: "medcouple",
        about: "A robust measure of skew, from -1 (a long lower tail) to 1 (a long upper tail).",
        options: &[],
        unit: Unit::Ratio,
        needs: Needs::Sorted,
        compute: |_, stats| stats.median().and_then(|median| stats.medcouple(median)).map(Scalar::Float),
    },
    Statistic {
        name: "trimmed_mean",
        about: "The mean without a proportion of the values at each end.",
        options: &[&PROPORTION],
        unit: Unit::Point,
        needs: Needs::Values,
        compute: |settings, stats| stats.trimmed(cut(settings, stats.count())).map(|kept| kept.mean()),
    },
    Statistic {
        name: "winsorized_mean",
        about: "The mean after a proportion of the values at each end are replaced by the nearest value that is left.",
        options: &[&PROPORTION],
        unit: Unit::Point,
        needs: Needs::Values,
        compute: winsorized_mean,
    },
];

static QUANTILE: OptionSpec =
    OptionSpec { name: "q", about: "Which quantile", allowed: Allowed::QUANTILE, default: Setting::number(5, 1) };

static PROPORTION: OptionSpec = OptionSpec {
    name: "proportion",
    about: "The share of the values taken from each end, rounded down to a whole number of values",
    allowed: Allowed::Number { holds: |share| (0.0..0.5).contains(&share), in_words: "a number from 0 to below 0.5" },
    default: Setting::number(1, 1),
};

/// Returns how many values to trim from each end. The product is computed in doubles, as in SciPy.
fn cut(settings: &OptionValues, count: u64) -> u64 {
    ((settings.number(&PROPORTION).float * count as f64) as u64).min((count - 1) / 2)
}

fn winsorized_mean(settings: &OptionValues, stats: &mut dyn ColumnStats) -> StatResult<Scalar> {
    let cut = cut(settings, stats.count());
    let kept = stats.trimmed(cut)?;
    Ok(kept.merge(Moments::repeated(kept.min, cut)).merge(Moments::repeated(kept.max, cut)).mean())
}

//! Robust statistics: aggregates that give one number and flag nothing.

use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::scalar::Real;
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts, QUARTILES};

use super::rule::Needs;
use crate::methods::options::{Allowed, Opt, Setting};
use crate::methods::values::OptionValues;

#[derive(Debug)]
pub struct Statistic {
    pub name: &'static str,
    pub about: &'static str,
    pub options: &'static [&'static Opt],
    pub unit: Unit,
    pub needs: Needs,
    /// Called with at least one value.
    pub compute: fn(&OptionValues, &mut dyn Facts) -> Asked<Real>,
}

/// What a result measures, which decides its type for a column of times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Point,
    Distance,
    Ratio,
}

pub static STATISTICS: &[Statistic] = &[
    Statistic {
        name: "mad",
        about: "The median absolute deviation from the median, unscaled.",
        options: &[],
        unit: Unit::Distance,
        needs: Needs::Values,
        compute: |_, facts| facts.median().and_then(|median| facts.median_distance(median)),
    },
    Statistic {
        name: "iqr",
        about: "The interquartile range: the third quartile minus the first.",
        options: &[],
        unit: Unit::Distance,
        needs: Needs::Values,
        compute: |_, facts| facts.quantiles(QUARTILES).map(|quartiles| quartiles.upper - quartiles.lower),
    },
    Statistic {
        name: "quantile",
        about: "An exact quantile, interpolated linearly. By default the median.",
        options: &[&QUANTILE],
        unit: Unit::Point,
        needs: Needs::Values,
        compute: |settings, facts| facts.quantiles([settings.number(&QUANTILE); 2]).map(|both| both.lower),
    },
    Statistic {
        name: "medcouple",
        about: "A robust measure of skew, from -1 (a long lower tail) to 1 (a long upper tail).",
        options: &[],
        unit: Unit::Ratio,
        needs: Needs::Sorted,
        compute: |_, facts| facts.median().and_then(|median| facts.medcouple(median)).map(Real::Float),
    },
    Statistic {
        name: "trimmed_mean",
        about: "The mean without a proportion of the values at each end.",
        options: &[&PROPORTION],
        unit: Unit::Point,
        needs: Needs::Values,
        compute: |settings, facts| facts.trimmed(cut(settings, facts.count())).map(|kept| kept.mean()),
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

static QUANTILE: Opt =
    Opt { name: "q", about: "Which quantile", allowed: Allowed::QUANTILE, default: Setting::number(5, 1) };

static PROPORTION: Opt = Opt {
    name: "proportion",
    about: "The share of the values taken from each end, rounded down to a whole number of values",
    allowed: Allowed::Number { holds: |share| (0.0..0.5).contains(&share), in_words: "a number from 0 to below 0.5" },
    default: Setting::number(1, 1),
};

/// Multiplied in doubles, as SciPy does.
fn cut(settings: &OptionValues, count: u64) -> u64 {
    ((settings.number(&PROPORTION).float * count as f64) as u64).min((count - 1) / 2)
}

fn winsorized_mean(settings: &OptionValues, facts: &mut dyn Facts) -> Asked<Real> {
    let cut = cut(settings, facts.count());
    let kept = facts.trimmed(cut)?;
    Ok(kept.merge(Moments::repeated(kept.min, cut)).merge(Moments::repeated(kept.max, cut)).mean())
}

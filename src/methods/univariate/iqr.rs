//! Tukey's fences: the whiskers of a box plot.

use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, QUARTILES, StatResult};

use super::rule::{Fit, Needs, Scale, rolling};
use crate::methods::method::{Method, MethodKind, nothing_to_check};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "iqr",
    outlier_is: "more than k interquartile ranges below the first quartile or above the third",
    options: &[&K],
    check: nothing_to_check,
    kind: MethodKind::Rule {
        needs: Needs::Values,
        fit: |settings, stats| fit(settings, stats),
        framed: Some(rolling!(fit)),
    },
};

pub(crate) static K: OptionSpec = OptionSpec {
    name: "k",
    about: "How many interquartile ranges the fences stand from the quartiles",
    allowed: Allowed::NOT_NEGATIVE,
    default: Setting::number(15, 1),
};

#[inline(always)]
pub(crate) fn fit(settings: &OptionValues, stats: &mut (impl ColumnStats + ?Sized)) -> StatResult<Option<Fit>> {
    let quartiles @ Bounds { lower: q1, upper: q3 } = stats.quantiles(QUARTILES)?;
    let reach = (q3 - q1).times(settings.number(&K));
    let scale = Scale::beyond(quartiles, [(q3 - q1).float(); 2]);
    Ok(Some(Fit { fences: Bounds { lower: q1 - reach, upper: q3 + reach }, scale: Some(scale) }))
}

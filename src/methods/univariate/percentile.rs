//! The rule that places its fences at two quantiles.

use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};

use super::rule::{Fit, Needs, rolling};
use crate::methods::method::{Method, MethodKind};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "percentile",
    outlier_is: "below the lower quantile or above the upper one",
    options: &[&LOWER, &UPPER],
    check,
    kind: MethodKind::Rule {
        needs: Needs::Values,
        fit: |settings, stats| fit(settings, stats),
        framed: Some(rolling!(fit)),
    },
};

static LOWER: OptionSpec = OptionSpec {
    name: "lower",
    about: "The quantile at which the lower fence stands",
    allowed: Allowed::QUANTILE,
    default: Setting::number(1, 2),
};

static UPPER: OptionSpec = OptionSpec {
    name: "upper",
    about: "The quantile at which the upper fence stands",
    allowed: Allowed::QUANTILE,
    default: Setting::Absent("1 - lower"),
};

#[inline(always)]
fn quantiles(settings: &OptionValues) -> [DecimalLiteral; 2] {
    let lower = settings.number(&LOWER);
    [lower, settings.given_number(&UPPER).unwrap_or_else(|| lower.complement())]
}

fn check(settings: &OptionValues) -> Result<(), String> {
    let [lower, upper] = quantiles(settings).map(|quantile| quantile.float);
    if lower < upper {
        return Ok(());
    }
    Err(format!(
        "lower must be smaller than upper, but lower is {lower} and upper is {upper}. \
         Both are quantiles, as in lower = 0.05, upper = 0.95"
    ))
}

#[inline(always)]
pub(crate) fn fit(settings: &OptionValues, stats: &mut (impl ColumnStats + ?Sized)) -> StatResult<Option<Fit>> {
    Ok(Some(Fit::fences(stats.quantiles(quantiles(settings))?)))
}

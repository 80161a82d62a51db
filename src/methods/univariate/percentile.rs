//! Fences at two quantiles.

use datafusion_outliers_kernels::numeric::decimal::Number;
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts};

use super::rule::{Fit, Needs, rolling};
use crate::methods::method::{Kind, Method};
use crate::methods::options::{Allowed, Opt, Setting};
use crate::methods::values::OptionValues;

pub static METHOD: Method = Method {
    name: "percentile",
    outlier_is: "below the lower quantile or above the upper one",
    options: &[&LOWER, &UPPER],
    check,
    kind: Kind::Rule { needs: Needs::Values, fit: |settings, facts| fit(settings, facts), framed: Some(rolling!(fit)) },
};

static LOWER: Opt = Opt {
    name: "lower",
    about: "The quantile at which the lower fence stands",
    allowed: Allowed::QUANTILE,
    default: Setting::number(1, 2),
};

static UPPER: Opt = Opt {
    name: "upper",
    about: "The quantile at which the upper fence stands",
    allowed: Allowed::QUANTILE,
    default: Setting::Absent("1 - lower"),
};

#[inline(always)]
fn quantiles(settings: &OptionValues) -> [Number; 2] {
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
pub fn fit(settings: &OptionValues, facts: &mut (impl Facts + ?Sized)) -> Asked<Option<Fit>> {
    Ok(Some(Fit::fences(facts.quantiles(quantiles(settings))?)))
}

//! Fences at two quantiles.

use super::method::{Kind, Method};
use super::options::{Allowed, Opt, Setting};
use super::rule::{Fit, Needs, rolling};
use super::values::OptionValues;
use crate::stats::facts::{Asked, Facts};
use crate::stats::number::Number;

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

//! Tukey's fences: the whiskers of a box plot.

use datafusion_outliers_kernels::numeric::scalar::Span;
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts, QUARTILES};

use super::rule::{Fit, Needs, Scale, rolling};
use crate::methods::method::{Kind, Method, nothing_to_check};
use crate::methods::options::{Allowed, Opt, Setting};
use crate::methods::values::OptionValues;

pub static METHOD: Method = Method {
    name: "iqr",
    outlier_is: "more than k interquartile ranges below the first quartile or above the third",
    options: &[&K],
    check: nothing_to_check,
    kind: Kind::Rule { needs: Needs::Values, fit: |settings, facts| fit(settings, facts), framed: Some(rolling!(fit)) },
};

pub static K: Opt = Opt {
    name: "k",
    about: "How many interquartile ranges the fences stand from the quartiles",
    allowed: Allowed::NOT_NEGATIVE,
    default: Setting::number(15, 1),
};

#[inline(always)]
pub fn fit(settings: &OptionValues, facts: &mut (impl Facts + ?Sized)) -> Asked<Option<Fit>> {
    let quartiles @ Span { lower: q1, upper: q3 } = facts.quantiles(QUARTILES)?;
    let reach = (q3 - q1).times(settings.number(&K));
    let scale = Scale::beyond(quartiles, [(q3 - q1).float(); 2]);
    Ok(Some(Fit { fences: Span { lower: q1 - reach, upper: q3 + reach }, scale: Some(scale) }))
}

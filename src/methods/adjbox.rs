//! The box plot adjusted for skew, of Hubert and Vandervieren (2008).

use super::iqr::K;
use super::settings::Settings;
use super::{Fit, Method, Needs, nothing_to_check};
use crate::stats::facts::{Asked, Facts, QUARTILES};
use crate::stats::real::{Real, Span};

pub static METHOD: Method = Method {
    name: "adjbox",
    outlier_is: "beyond box plot fences that are moved by the medcouple, so that a skewed column keeps its long tail",
    options: &[&K],
    check: nothing_to_check,
    needs: Needs::Values,
    fit,
};

fn fit(settings: &Settings, facts: &mut dyn Facts) -> Asked<Option<Fit>> {
    let (quartiles, median) = (facts.quantiles(QUARTILES), facts.median());
    let Span { lower: q1, upper: q3 } = quartiles?;
    let skew = facts.medcouple(median?)?;
    let reach = (q3 - q1).times(settings.number(&K));
    // Without skew these are the plain fences, exact for integers and decimals.
    let stretched = |rate: f64| if skew == 0.0 { reach } else { Real::Float(reach.float() * (rate * skew).exp()) };
    let (down, up) = if skew < 0.0 { (-3.0, 4.0) } else { (-4.0, 3.0) };
    Ok(Some(Fit::fences(Span { lower: q1 - stretched(down), upper: q3 + stretched(up) })))
}

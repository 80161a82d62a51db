//! The modified z-score of Iglewicz and Hoaglin (1993).

use super::options::{Allowed, Opt, Setting};
use super::settings::Settings;
use super::{Fit, Method, Needs, Standard, nothing_to_check};
use crate::stats::facts::{Asked, Facts};
use crate::stats::moments::Moments;
use crate::stats::real::{Real, Span};

pub static METHOD: Method = Method {
    name: "mad",
    outlier_is: "whose modified z-score, from the median and the median absolute deviation, is beyond threshold",
    options: &[&THRESHOLD],
    check: nothing_to_check,
    needs: Needs::Values,
    fit,
};

static THRESHOLD: Opt = Opt {
    name: "threshold",
    about: "The largest modified z-score of an inlier",
    allowed: Allowed::POSITIVE,
    default: Setting::number(35, 1),
};

/// The median absolute deviation of the standard normal distribution.
const NORMAL_MAD: f64 = 0.6744897501960817;
/// A normal distribution's standard deviation over its mean absolute deviation.
const NORMAL_DEVIATION_RATIO: f64 = 1.2533141373155;

fn fit(settings: &Settings, facts: &mut dyn Facts) -> Asked<Option<Fit>> {
    let center = facts.median()?;
    let mad = facts.median_distance(center)?.float();
    let standard = if mad > 0.0 {
        Standard { center, factor: NORMAL_MAD, spread: mad }
    } else {
        let spread = NORMAL_DEVIATION_RATIO * mean_distance(facts, center)?;
        Standard { center, factor: 1.0, spread: spread.min(f64::MAX) }
    };
    Ok(Some(Fit::standard(standard, settings.number(&THRESHOLD).float)))
}

fn mean_distance(facts: &mut dyn Facts, center: Real) -> Asked<f64> {
    let (below, above) = (facts.moments(Span::below(center)), facts.moments(Span::above(center)));
    let share = |side: Moments| match side.count {
        0 => 0.0,
        count => (side.mean() - center).float().abs() * (count as f64 / facts.count() as f64),
    };
    Ok(share(below?) + share(above?))
}

//! Distance from the mean, in standard deviations.

use super::options::{Allowed, Opt, Setting};
use super::rule::{Fit, Framed, Needs};
use super::settings::Settings;
use super::{Kind, Method, nothing_to_check};
use crate::stats::facts::{Asked, Facts};
use crate::stats::screen::Reach;

pub static METHOD: Method = Method {
    name: "zscore",
    outlier_is: "more than threshold standard deviations from the mean",
    options: &[&THRESHOLD, &DDOF],
    check: nothing_to_check,
    kind: Kind::Rule {
        needs: Needs::Moments,
        fit: |settings, facts| fit(settings, facts),
        framed: Some(Framed::Zscore),
    },
};

static THRESHOLD: Opt = Opt {
    name: "threshold",
    about: "The largest z-score of an inlier",
    allowed: Allowed::POSITIVE,
    default: Setting::number(3, 0),
};

static DDOF: Opt = Opt {
    name: "ddof",
    about: "1 for the sample deviation, as in pandas; 0 for the population's, as in NumPy and SciPy",
    allowed: Allowed::Whole { least: 0, most: 1 },
    default: Setting::number(1, 0),
};

#[inline(always)]
pub fn fit(settings: &Settings, facts: &mut (impl Facts + ?Sized)) -> Asked<Option<Fit>> {
    let Reach { deviations, ddof } = reach(settings);
    Ok(facts.mean_and_deviation(ddof)?.map(|(mean, deviation)| Fit::around(mean, 1.0, deviation, deviations)))
}

#[inline(always)]
pub fn reach(settings: &Settings) -> Reach {
    Reach { deviations: settings.number(&THRESHOLD).float, ddof: settings.whole(&DDOF) }
}

/// Whether this is the rule, and no z-score of a value among `count` can pass its threshold.
pub fn zscore_cannot_pass(settings: &Settings, count: u64) -> bool {
    settings.method == Some(&METHOD) && {
        let (Reach { deviations, ddof }, count) = (reach(settings), count as f64);
        ((count - 1.0) * (count - ddof as f64) / count).sqrt() <= deviations
    }
}

/// The summary's note for that case.
pub fn too_few_for_zscore(settings: &Settings, count: u64) -> Option<String> {
    zscore_cannot_pass(settings, count)
        .then(|| format!("no z-score among {count} values can pass {}: use method = 'mad'", reach(settings).deviations))
}

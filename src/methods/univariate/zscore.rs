//! Distance from the mean, in standard deviations.

use datafusion_outliers_kernels::rolling::prefilter::Reach;
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts};

use super::rule::{Fit, Framed, Needs, rolling};
use crate::methods::method::{Kind, Method, nothing_to_check};
use crate::methods::options::{Allowed, Opt, Setting};
use crate::methods::values::OptionValues;

pub static METHOD: Method = Method {
    name: "zscore",
    outlier_is: "more than threshold standard deviations from the mean",
    options: &[&THRESHOLD, &DDOF],
    check: nothing_to_check,
    kind: Kind::Rule {
        needs: Needs::Moments,
        fit: |settings, facts| fit(settings, facts),
        framed: Some(Framed { reach: Some(reach), ..rolling!(fit) }),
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
pub fn fit(settings: &OptionValues, facts: &mut (impl Facts + ?Sized)) -> Asked<Option<Fit>> {
    let Reach { deviations, ddof } = reach(settings);
    Ok(facts.mean_and_deviation(ddof)?.map(|(mean, deviation)| Fit::around(mean, 1.0, deviation, deviations)))
}

#[inline(always)]
pub fn reach(settings: &OptionValues) -> Reach {
    Reach { deviations: settings.number(&THRESHOLD).float, ddof: settings.whole(&DDOF) }
}

//! The z-score rule, which measures the distance from the mean in standard deviations.

use datafusion_outliers_kernels::rolling::prefilter::ZscoreLimit;
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};

use super::rule::{Fit, Needs, RollingFit, rolling};
use crate::methods::method::{Method, MethodKind, nothing_to_check};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "zscore",
    outlier_is: "more than threshold standard deviations from the mean",
    options: &[&THRESHOLD, &DDOF],
    check: nothing_to_check,
    kind: MethodKind::Rule {
        needs: Needs::Moments,
        fit: |settings, stats| fit(settings, stats),
        framed: Some(RollingFit { reach: Some(reach), ..rolling!(fit) }),
    },
};

static THRESHOLD: OptionSpec = OptionSpec {
    name: "threshold",
    about: "The largest z-score of an inlier",
    allowed: Allowed::POSITIVE,
    default: Setting::number(3, 0),
};

static DDOF: OptionSpec = OptionSpec {
    name: "ddof",
    about: "1 for the sample deviation, as in pandas; 0 for the population's, as in NumPy and SciPy",
    allowed: Allowed::Whole { least: 0, most: 1 },
    default: Setting::number(1, 0),
};

#[inline(always)]
pub(crate) fn fit(settings: &OptionValues, stats: &mut (impl ColumnStats + ?Sized)) -> StatResult<Option<Fit>> {
    let ZscoreLimit { deviations, ddof } = reach(settings);
    Ok(stats.mean_and_deviation(ddof)?.map(|(mean, deviation)| Fit::around(mean, 1.0, deviation, deviations)))
}

#[inline(always)]
pub(crate) fn reach(settings: &OptionValues) -> ZscoreLimit {
    ZscoreLimit { deviations: settings.number(&THRESHOLD).float, ddof: settings.whole(&DDOF) }
}

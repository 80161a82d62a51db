//! The modified z-score of Iglewicz and Hoaglin (1993).

use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, NORMAL_DEVIATION_RATIO, StatResult};

use super::noise::{above_noise, is_rounding_noise};
use super::rule::{Fit, Needs, rolling};
use crate::common::types::Precision;
use crate::methods::method::{Method, MethodKind, nothing_to_check};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "mad",
    outlier_is: "whose modified z-score, from the median and the median absolute deviation, is beyond threshold",
    options: &[&THRESHOLD],
    check: nothing_to_check,
    kind: MethodKind::Rule {
        needs: Needs::Values,
        fit: |settings, stats| fit(settings, stats),
        framed: Some(rolling!(fit)),
    },
};

static THRESHOLD: OptionSpec = OptionSpec {
    name: "threshold",
    about: "The largest modified z-score of an inlier",
    allowed: Allowed::POSITIVE,
    default: Setting::number(35, 1),
};

/// The median absolute deviation of the standard normal distribution.
const NORMAL_MAD: f64 = 0.6744897501960817;

#[inline(always)]
pub(crate) fn fit(settings: &OptionValues, stats: &mut (impl ColumnStats + ?Sized)) -> StatResult<Option<Fit>> {
    let center = stats.median()?;
    let mad = stats.median_distance(center)?;
    let (factor, spread) = if mad.float() == 0.0 || is_rounding_noise(mad, center, Precision::Double) {
        (1.0, above_noise(NORMAL_DEVIATION_RATIO * stats.mean_distance(center)?, center))
    } else {
        (NORMAL_MAD, mad.float())
    };
    Ok(Some(Fit::around(center, factor, spread, settings.number(&THRESHOLD).float)))
}

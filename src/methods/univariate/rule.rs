//! The types that the univariate rules share.

use std::fmt::Debug;

use arrow::datatypes::i256;
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::rolling::prefilter::ZscoreLimit;
use datafusion_outliers_kernels::rolling::window::WindowStats;
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use half::f16;
use serde::{Deserialize, Serialize};

use super::noise::is_rounding_noise;
use crate::common::types::Precision;
use crate::format::{stored_as, v2};
use crate::methods::values::OptionValues;

/// A function that fits a rule. It is called with at least one value, and returns `None` if there are still too few.
pub(crate) type FitRule = fn(&OptionValues, &mut dyn ColumnStats) -> StatResult<Option<Fit>>;

/// How a rule is fitted on a window frame. [`rolling!`] builds this from a rule's `fit` function.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RollingFit {
    pub rule: &'static dyn AnyRollingRule,
    /// The z-score limit of a rule whose fences stand some standard deviations from the mean. It lets running sums
    /// decide most rows.
    pub reach: Option<fn(&OptionValues) -> ZscoreLimit>,
}

/// A rule's `fit`, compiled for frames of one native type. It runs for every row, so it must not read its statistics
/// through `dyn`.
pub(crate) trait RollingRule<T: NativeNumeric>: Sync {
    fn fit(&self, settings: &OptionValues, frame: &mut WindowStats<T>) -> StatResult<Option<Fit>>;
}

/// A [`RollingRule`] for all native types.
pub(crate) trait AnyRollingRule:
    RollingRule<f16>
    + RollingRule<f32>
    + RollingRule<f64>
    + RollingRule<i32>
    + RollingRule<i64>
    + RollingRule<i128>
    + RollingRule<i256>
    + Debug
{
}

/// Makes a [`RollingFit`] of a function that is generic over its statistics.
macro_rules! rolling {
    ($fit:ident) => {{
        use datafusion_outliers_kernels::numeric::native::NativeNumeric;
        use datafusion_outliers_kernels::rolling::window::WindowStats;
        use $crate::methods::univariate::rule::{AnyRollingRule, RollingFit, RollingRule};

        #[derive(Debug)]
        struct Rule;

        impl<T: NativeNumeric> RollingRule<T> for Rule {
            fn fit(&self, settings: &OptionValues, frame: &mut WindowStats<T>) -> StatResult<Option<Fit>> {
                $fit(settings, frame)
            }
        }

        impl AnyRollingRule for Rule {}

        RollingFit { rule: &Rule, reach: None }
    }};
}
pub(crate) use rolling;

/// What must be accumulated during the first pass over the input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Needs {
    Count,
    /// The moments of all values, which take one pass and constant memory.
    Moments,
    /// The values themselves, which later passes read.
    Values,
    /// The values, sorted in memory.
    Sorted,
}

/// What a rule learns from a column, or from one group of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Fit {
    /// The bounds within which values are inliers.
    pub fences: Bounds,
    /// How values are scored. If it is `None`, a score is the distance beyond the fences divided by their distance
    /// apart.
    pub scale: Option<Scale>,
}

/// Turns a value into a signed score: `factor` times its distance from `zero`, over the spread on that side.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Scale {
    pub zero: Bounds,
    pub factor: f64,
    pub spreads: [f64; 2],
}

impl Scale {
    #[inline(always)]
    pub(crate) fn around(center: Scalar, factor: f64, spread: f64) -> Self {
        Self { zero: Bounds { lower: center, upper: center }, factor, spreads: [spread.min(f64::MAX); 2] }
    }

    #[inline(always)]
    pub(crate) fn beyond(zero: Bounds, spreads: [f64; 2]) -> Self {
        Self { zero, factor: 1.0, spreads: spreads.map(|spread| spread.min(f64::MAX)) }
    }
}

impl Fit {
    /// Whether the fences meet, or stand apart only by rounding noise.
    pub(crate) fn has_no_spread(&self, precision: Precision) -> bool {
        let (center, spread) = match self.scale {
            Some(Scale { zero, spreads, .. }) if zero.lower == zero.upper => (zero.lower, Scalar::Float(spreads[0])),
            Some(Scale { zero, .. }) => (zero.lower, zero.upper - zero.lower),
            None => (self.fences.lower, self.fences.upper - self.fences.lower),
        };
        self.fences.lower >= self.fences.upper || is_rounding_noise(spread, center, precision)
    }

    pub(crate) fn fences(fences: Bounds) -> Self {
        Self { fences, scale: None }
    }

    /// Fences where the score `factor * (x - center) / spread` reaches `threshold`.
    #[inline(always)]
    pub(crate) fn around(center: Scalar, factor: f64, spread: f64, threshold: f64) -> Self {
        Self {
            fences: Bounds::around(center, threshold * spread / factor),
            scale: Some(Scale::around(center, factor, spread)),
        }
    }
}

stored_as!(Fit => v2::Fit { fences => fences, scale => scale });
stored_as!(Scale => v2::ScoreScale { zero => zero, factor => factor, spreads => spreads });

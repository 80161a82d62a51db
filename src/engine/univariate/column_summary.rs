//! What a summary reports of one group of one column.

use datafusion_outliers_kernels::numeric::scalar::{Real, Span};
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts};
use serde::{Deserialize, Serialize};

use super::request::Request;
use crate::methods::univariate::describe::Description;

/// The cells of a group that no fit sees.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LeftOut {
    pub missing: u64,
    /// Infinite, or beyond a known limit.
    pub below: u64,
    pub above: u64,
}

impl LeftOut {
    pub fn plus(self, other: Self) -> Self {
        Self { missing: self.missing + other.missing, below: self.below + other.below, above: self.above + other.above }
    }
}

/// One group of one column: what it holds, or what a rule makes of it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Survey {
    pub left_out: LeftOut,
    pub description: Option<Description>,
    pub bounds: Option<Span>,
    pub fences_meet: bool,
    /// Outliers below the inliers, and above.
    pub outliers: [u64; 2],
    pub mean_of_inliers: Option<Real>,
}

impl Survey {
    pub fn describe(facts: &mut dyn Facts, left_out: LeftOut) -> Asked<Self> {
        Ok(Self { left_out, description: Description::of(facts)?, ..Self::default() })
    }

    pub fn judge(request: &Request, facts: &mut dyn Facts, left_out: LeftOut) -> Asked<Self> {
        let learned = request.learn(facts)?;
        let inliers = request.inliers(&learned);
        let (below, moments) = (facts.count_in(Span::below(inliers.lower)), facts.moments(inliers));
        let (below, moments) = (below?, moments?);
        // What the fit left out is infinite or beyond a limit, and an outlier if that side has a bound.
        let beyond = |bound: Real, count: u64| if bound.float().is_finite() { count } else { 0 };
        Ok(Self {
            bounds: request.bounds(&learned),
            fences_meet: learned.fit.is_some_and(|fit| request.has_no_spread(&fit)),
            outliers: [
                below + beyond(inliers.lower, left_out.below),
                facts.count() - below - moments.count + beyond(inliers.upper, left_out.above),
            ],
            mean_of_inliers: (moments.count > 0).then(|| moments.mean()),
            ..Self::default()
        })
    }
}

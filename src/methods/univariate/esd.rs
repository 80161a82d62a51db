//! The generalized extreme Studentized deviate test of Rosner (1983).
//!
//! Each step removes the value farthest from the mean of those that are left. The outliers are
//! the values removed up to the last step at which that distance was significant.

use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use datafusion_outliers_kernels::stats::grubbs;

use super::rule::{Fit, Needs};
use crate::methods::method::{Method, MethodKind, nothing_to_check};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "esd",
    outlier_is: "that the generalized ESD test rejects, taking the other values to be normally distributed",
    options: &[&ALPHA, &MAX_OUTLIERS],
    check: nothing_to_check,
    kind: MethodKind::Rule { needs: Needs::Values, fit, framed: None },
};

static ALPHA: OptionSpec = OptionSpec {
    name: "alpha",
    about: "The significance level",
    allowed: Allowed::Number { holds: |alpha| alpha > 0.0 && alpha < 1.0, in_words: "a number above 0 and below 1" },
    default: Setting::number(5, 2),
};

static MAX_OUTLIERS: OptionSpec = OptionSpec {
    name: "max_outliers",
    about: "How many values are tested, which is always fewer than half",
    allowed: Allowed::Whole { least: 1, most: 1_000_000 },
    default: Setting::Absent("a tenth of the values, from 3 to 10,000"),
};

/// The test statistic needs at least this many values.
const MIN_VALUES: u64 = 3;

fn fit(settings: &OptionValues, stats: &mut dyn ColumnStats) -> StatResult<Option<Fit>> {
    let count = stats.count();
    if count < MIN_VALUES {
        return Ok(None);
    }
    let wanted = settings.given_number(&MAX_OUTLIERS).map_or((count / 10).clamp(3, 10_000), |given| given.float as u64);
    let tested = wanted.min((count - 1) / 2);
    let alpha = settings.number(&ALPHA).float;
    let ends = Ends::ask(stats, tested)?;

    let mut steps = vec![ends.step(0, 0)];
    for done in 0..tested as usize {
        let Step { lows, highs, takes_low, .. } = steps[done];
        steps.push(if takes_low { ends.step(lows + 1, highs) } else { ends.step(lows, highs + 1) });
    }
    let is_significant = |step: &usize| grubbs::is_significant(steps[*step].statistic, count - *step as u64, alpha);
    let outliers = (0..tested as usize).rev().find(is_significant).map_or(0, |step| step + 1);
    Ok(Some(ends.fit(steps[outliers], alpha)))
}

/// The values that the test may remove from each end, the most extreme first.
struct Ends {
    lows: Vec<Scalar>,
    highs: Vec<Scalar>,
    core: Moments,
    /// Entry `i` holds the moments of `lows[i..]`. Moments are only ever added, because subtracting a spike would leave
    /// its rounding error behind.
    lows_left: Vec<Moments>,
    highs_left: Vec<Moments>,
}

/// The state after some values are removed from each end.
#[derive(Clone, Copy)]
struct Step {
    lows: usize,
    highs: usize,
    statistic: f64,
    takes_low: bool,
}

impl Ends {
    fn ask(stats: &mut dyn ColumnStats, tested: u64) -> StatResult<Self> {
        let inner = stats.ranked(&[tested, stats.count() - 1 - tested])?;
        let (lows, highs) = (stats.sorted(Bounds::below(inner[0])), stats.sorted(Bounds::above(inner[1])));
        let core = stats.trimmed(tested)?;
        let (mut lows, mut highs) = (lows?, highs?);
        highs.reverse();
        lows.resize(tested as usize, inner[0]);
        highs.resize(tested as usize, inner[1]);
        Ok(Self { lows_left: suffix_moments(&lows), highs_left: suffix_moments(&highs), lows, highs, core })
    }

    fn left(&self, lows: usize, highs: usize) -> Moments {
        self.core.merge(self.lows_left[lows]).merge(self.highs_left[highs])
    }

    fn step(&self, lows: usize, highs: usize) -> Step {
        let left = self.left(lows, highs);
        let mean = left.mean();
        let (down, up) = ((mean - left.min).float(), (left.max - mean).float());
        let deviation = left.deviation(1).filter(|&deviation| deviation > 0.0);
        let statistic = deviation.map_or(0.0, |deviation| down.max(up) / deviation);
        Step { lows, highs, statistic, takes_low: down > up }
    }

    /// Places the fences at the critical distance from the inliers' mean, and moves them if needed so that they
    /// separate exactly the removed values from the rest. Equal values are either all outliers or all inliers.
    fn fit(&self, last: Step, alpha: f64) -> Fit {
        let inliers = self.left(last.lows, last.highs);
        let critical = grubbs::critical_value(inliers.count.max(MIN_VALUES), alpha);
        let Fit { fences: around, scale } =
            Fit::around(inliers.mean(), 1.0, inliers.deviation(1).unwrap_or(0.0), critical);
        let mut fences = Bounds { lower: around.lower.min(inliers.min), upper: around.upper.max(inliers.max) };
        if let Some(&removed) = self.lows[..last.lows].last().filter(|&&removed| removed >= fences.lower) {
            fences.lower = inliers.min.max(removed.just_above());
        }
        if let Some(&removed) = self.highs[..last.highs].last().filter(|&&removed| removed <= fences.upper) {
            fences.upper = inliers.max.min(removed.just_below());
        }
        Fit { fences, scale }
    }
}

fn suffix_moments(values: &[Scalar]) -> Vec<Moments> {
    let mut suffixes = vec![Moments::default(); values.len() + 1];
    for (index, &value) in values.iter().enumerate().rev() {
        suffixes[index] = suffixes[index + 1].merge(Moments::repeated(value, 1));
    }
    suffixes
}

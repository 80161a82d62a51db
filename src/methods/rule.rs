//! What the rules for one column have in common.

use serde::{Deserialize, Serialize};

use super::noise::{Precision, is_rounding_noise};
use super::settings::Settings;
use crate::format::{stored_as, v2};
use crate::stats::facts::{Asked, Facts};
use crate::stats::real::{Real, Span};
use crate::stats::screen::Reach;

/// Called with at least one value. `None` if there are still too few.
pub type FitRule = fn(&Settings, &mut dyn Facts) -> Asked<Option<Fit>>;

/// The rules that can be fitted on a frame. They are named, not pointed to, so that each is compiled into the loop
/// over the rows.
#[derive(Clone, Copy, Debug)]
pub enum Framed {
    Iqr,
    Zscore,
    Mad,
    Percentile,
}

pub trait FramedWork<F> {
    type Output;

    fn with(self, rule: impl Fn(&Settings, &mut F) -> Asked<Option<Fit>> + Copy) -> Self::Output;
}

impl Framed {
    /// For a rule whose fences stand some deviations from the mean.
    pub fn reach(self, settings: &Settings) -> Option<Reach> {
        matches!(self, Self::Zscore).then(|| super::zscore::reach(settings))
    }

    pub fn run<F: Facts, W: FramedWork<F>>(self, work: W) -> W::Output {
        match self {
            Self::Iqr => work.with(super::iqr::fit),
            Self::Zscore => work.with(super::zscore::fit),
            Self::Mad => work.with(super::mad::fit),
            Self::Percentile => work.with(super::percentile::fit),
        }
    }
}

/// What must be gathered while the input is first read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Needs {
    Count,
    /// The moments of all values: one round, in constant memory.
    Moments,
    /// The values, for further rounds.
    Values,
    /// The values, sorted in memory.
    Sorted,
}

/// What a rule learns from a column, or from one group of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fit {
    /// Holds the inliers.
    pub fences: Span,
    /// Without one, a score is the distance beyond the fences, in widths of the space between them.
    pub scale: Option<Scale>,
}

/// Turns a value into a signed score: `factor` times its distance from `zero`, over the spread on that side.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scale {
    pub zero: Span,
    pub factor: f64,
    pub spreads: [f64; 2],
}

impl Scale {
    #[inline(always)]
    pub fn around(center: Real, factor: f64, spread: f64) -> Self {
        Self { zero: Span { lower: center, upper: center }, factor, spreads: [spread.min(f64::MAX); 2] }
    }

    #[inline(always)]
    pub fn beyond(zero: Span, spreads: [f64; 2]) -> Self {
        Self { zero, factor: 1.0, spreads: spreads.map(|spread| spread.min(f64::MAX)) }
    }
}

impl Fit {
    /// Whether the fences meet, or stand apart only by rounding noise.
    pub fn has_no_spread(&self, precision: Precision) -> bool {
        let (center, spread) = match self.scale {
            Some(Scale { zero, spreads, .. }) if zero.lower == zero.upper => (zero.lower, Real::Float(spreads[0])),
            Some(Scale { zero, .. }) => (zero.lower, zero.upper - zero.lower),
            None => (self.fences.lower, self.fences.upper - self.fences.lower),
        };
        self.fences.lower >= self.fences.upper || is_rounding_noise(spread, center, precision)
    }

    pub fn fences(fences: Span) -> Self {
        Self { fences, scale: None }
    }

    /// Fences where the score `factor * (x - center) / spread` reaches `threshold`.
    #[inline(always)]
    pub fn around(center: Real, factor: f64, spread: f64, threshold: f64) -> Self {
        Self {
            fences: Span::around(center, threshold * spread / factor),
            scale: Some(Scale::around(center, factor, spread)),
        }
    }
}

stored_as!(Fit => v2::Fit { fences => fences, scale => scale });
stored_as!(Scale => v2::ScoreScale { zero => zero, factor => factor, spreads => spreads });

//! The catalogue: every method, its options, and the SQL functions that derive from it.
//!
//! A new rule is one file that defines a [`Method`], and one line in [`METHODS`].

mod adjbox;
mod esd;
pub mod functions;
mod iqr;
mod mad;
pub mod options;
mod percentile;
mod range;
pub mod settings;
pub mod statistics;
mod zscore;

use crate::stats::facts::{Asked, Facts};
use crate::stats::real::{Real, Span};
use options::Opt;
use settings::Settings;

pub static METHODS: &[&Method] =
    &[&iqr::METHOD, &zscore::METHOD, &mad::METHOD, &percentile::METHOD, &adjbox::METHOD, &esd::METHOD, &range::METHOD];

#[derive(Debug)]
pub struct Method {
    /// As in `method = 'iqr'`, `is_outlier_iqr` and `iqr_bounds`.
    pub name: &'static str,
    /// Completes "an outlier is a value ...".
    pub outlier_is: &'static str,
    /// In the order in which they can be given by position.
    pub options: &'static [&'static Opt],
    /// Refuses options that are each allowed but make no sense together.
    pub check: fn(&Settings) -> Result<(), String>,
    pub needs: Needs,
    /// Called with at least one value. `None` if there are still too few.
    pub fit: fn(&Settings, &mut dyn Facts) -> Asked<Option<Fit>>,
}

/// What must be gathered while the input is first read. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Count,
    /// The moments of all values: one round, in constant memory.
    Moments,
    /// The values, for further rounds.
    Values,
}

/// What a rule learns from a column, or from one group of it.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    /// Holds the inliers.
    pub fences: Span,
    /// For rules that have a signed score.
    pub standard: Option<Standard>,
}

/// Turns `x` into the score `factor * (x - center) / spread`.
#[derive(Clone, Copy, Debug)]
pub struct Standard {
    pub center: Real,
    pub factor: f64,
    pub spread: f64,
}

impl Fit {
    fn fences(fences: Span) -> Self {
        Self { fences, standard: None }
    }

    /// Fences where the score reaches `threshold`.
    fn standard(standard: Standard, threshold: f64) -> Self {
        let fences = Span::around(standard.center, threshold * standard.spread / standard.factor);
        Self { fences, standard: Some(standard) }
    }
}

fn nothing_to_check(_: &Settings) -> Result<(), String> {
    Ok(())
}

//! The catalogue: every method, its options, and the SQL functions that derive from it.
//!
//! A new method is one file that defines a [`Method`], and one line in [`METHODS`].

mod adjbox;
mod dbscan;
pub mod description;
pub mod detector;
mod ecod;
mod ensemble;
mod esd;
pub mod examples;
pub mod functions;
mod hbos;
mod iforest;
mod iqr;
mod knn;
mod lof;
mod mad;
mod mahalanobis;
pub mod measurement;
pub mod noise;
pub mod options;
mod percentile;
pub mod population;
mod range;
mod remote;
pub mod rule;
pub mod settings;
pub mod statistics;
mod stored;
pub mod tables;
mod zscore;

pub use zscore::{too_few_for_zscore, zscore_cannot_pass};

use options::Opt;
use settings::Settings;

pub static METHODS: &[&Method] = &[
    &iqr::METHOD,
    &zscore::METHOD,
    &mad::METHOD,
    &percentile::METHOD,
    &adjbox::METHOD,
    &esd::METHOD,
    &range::METHOD,
    &ensemble::METHOD,
    &iforest::METHOD,
    &lof::METHOD,
    &knn::METHOD,
    &dbscan::METHOD,
    &mahalanobis::METHOD,
    &ecod::METHOD,
    &hbos::METHOD,
];

#[derive(Debug)]
pub struct Method {
    /// As in `method = 'iqr'` and `is_outlier_iqr`.
    pub name: &'static str,
    /// Completes "an outlier is a value ..." for a rule, and "a row ..." for a detector.
    pub outlier_is: &'static str,
    /// For a rule, in the order in which they can be given by position.
    pub options: &'static [&'static Opt],
    /// Refuses options that are each allowed but make no sense together.
    pub check: fn(&Settings) -> Result<(), String>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// Judges one column by fences.
    Rule { needs: rule::Needs, fit: rule::FitRule, framed: Option<rule::Framed> },
    /// Judges several columns together.
    Detector { score_is: &'static str, train: detector::Train, load: detector::Load },
}

impl Method {
    pub fn named(name: &str) -> Option<&'static Self> {
        METHODS.iter().copied().find(|method| method.name == name)
    }

    /// The one that is used unless `method` names another.
    pub fn default_for(columns: usize) -> &'static Self {
        if columns > 1 { &ensemble::METHOD } else { &iqr::METHOD }
    }

    /// Whether a fit needs all its rows in memory at once.
    pub fn holds_rows(&self) -> bool {
        matches!(
            self.kind,
            Kind::Rule { needs: rule::Needs::Sorted, .. } | Kind::Detector { train: detector::Train::Held(_), .. }
        )
    }

    pub fn takes_frames(&self) -> bool {
        matches!(self.kind, Kind::Rule { framed: Some(_), .. })
    }

    pub fn is_rule(&self) -> bool {
        matches!(self.kind, Kind::Rule { .. })
    }
}

impl PartialEq for Method {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

fn nothing_to_check(_: &Settings) -> Result<(), String> {
    Ok(())
}

//! The catalogue: every method, its options, and the SQL functions that derive from it.
//!
//! A new method is one file that defines a [`Method`], and one line in [`METHODS`].

mod adjbox;
pub mod choices;
pub mod dbscan;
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
pub mod mad;
mod mahalanobis;
pub mod measurement;
pub mod method;
pub mod noise;
pub mod options;
pub mod percentile;
pub mod population;
mod range;
mod remote;
pub mod rule;
pub mod settings;
pub mod statistics;
mod stored;
pub mod tables;
pub mod values;
pub mod zscore;

use method::{Kind, Method};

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

impl Method {
    pub fn named(name: &str) -> Option<&'static Self> {
        METHODS.iter().copied().find(|method| method.name == name)
    }

    /// The one that is used unless `method` names another.
    pub fn default_for(columns: usize) -> &'static Self {
        if columns > 1 { &ensemble::METHOD } else { &iqr::METHOD }
    }
}

/// Reads a function that the fit of a detector has sent to the rows.
pub fn decode_row_function(bytes: &[u8]) -> Option<Box<dyn population::RowFunction>> {
    METHODS.iter().find_map(|method| match method.kind {
        Kind::Detector { train: detector::Train::InPasses(_, decoders), .. } => {
            decoders.iter().find_map(|decode| decode(bytes))
        }
        _ => None,
    })
}

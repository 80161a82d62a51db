//! The catalogue: every method, its options, and the SQL functions that derive from it.
//!
//! A new method is one file that defines a [`Method`], and one line in [`METHODS`].

pub(crate) mod choices;
pub(crate) mod consistency;
pub(crate) mod method;
pub(crate) mod multivariate;
pub(crate) mod options;
pub(crate) mod series;
pub(crate) mod stored;
pub(crate) mod univariate;
pub(crate) mod values;

use method::{Method, MethodKind};
use multivariate::{dataset, dbscan, detector, ecod, ensemble, hbos, iforest, knn, lof, mahalanobis};
use univariate::{adjbox, auto, esd, iqr, mad, percentile, range, zscore};

pub(crate) static METHODS: &[&Method] = &[
    &auto::METHOD,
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
    &series::METHOD,
    &consistency::METHOD,
];

impl Method {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        METHODS.iter().copied().find(|method| method.name == name)
    }

    /// Returns the method that is used when a call has no `method` option.
    pub(crate) fn default_for(columns: usize, has_time: bool) -> &'static Self {
        match columns {
            _ if has_time => &series::METHOD,
            2.. => &ensemble::METHOD,
            _ => &iqr::METHOD,
        }
    }
}

/// Deserialises a row function that a detector's multi-pass fit has sent to the workers.
pub(crate) fn decode_row_function(bytes: &[u8]) -> Option<Box<dyn dataset::RowFunction>> {
    METHODS.iter().find_map(|method| match method.kind {
        MethodKind::Detector { train: detector::Train::InPasses(_, decoders), .. } => {
            decoders.iter().find_map(|decode| decode(bytes))
        }
        _ => None,
    })
}

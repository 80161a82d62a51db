//! Fitting and applying detectors.
//!
//! A `FeatureBuffer` holds one partition's columns. The fit reads them as `f64` (`RawFeatures`), prepares them, and
//! trains one `GroupModel` for each group. `Detection` applies those models to a batch.

pub(crate) mod features;
pub(crate) mod fit;
pub(crate) mod prepare;
pub(crate) mod transform;

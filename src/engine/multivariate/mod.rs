//! Fitting and applying detectors.
//!
//! A `FeatureBuffer` keeps one partition's columns. The fit reads them as doubles (`RawFeatures`), prepares them, and trains
//! one `GroupModel` for each group. `Detection` applies those to a batch.

pub mod features;
pub mod fit;
pub mod prepare;
pub mod transform;

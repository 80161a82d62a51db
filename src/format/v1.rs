//! Format version 1. It is released, so no field may be added, removed, moved or given another type.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Model {
    pub method: String,
    /// The names and values that were given to the fit. They are for people: applying the model needs none of them.
    pub options: Vec<(String, String)>,
    pub columns: Vec<Column>,
    /// Without `by` there are no keys and one group.
    pub keys: Vec<Key>,
    pub body: Body,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    /// `numbers`, `dates`, `times`, `timestamps` or `durations`. The model applies to any type of the same family.
    pub family: String,
    /// How many decimal places the column's smallest step has.
    pub decimal_places: i32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Key {
    pub name: String,
    /// The Arrow type, as text.
    pub data_type: String,
    /// Each group's value, as text.
    pub values: Vec<Option<String>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Body {
    /// An entry for each column.
    Rule(Vec<RuleColumn>),
    /// An entry for each group, which is `None` if the group had too few rows.
    Detector(Vec<Option<DetectorGroup>>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RuleColumn {
    pub tail_and_limits: TailAndLimits,
    pub groups: Vec<RuleGroup>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TailAndLimits {
    /// Whether the lower fence counts, and whether the upper one does.
    pub tails: [bool; 2],
    pub limits: Bounds,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RuleGroup {
    /// `None` if the group had too few values.
    pub fit: Option<Fit>,
    /// Those of the inliers, and those of all values within the limits.
    pub centers: [Centers; 2],
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Fit {
    pub fences: Bounds,
    pub scale: Option<ScoreScale>,
}

/// A score is `factor` times a value's distance from `zero`, divided by the spread on that side.
#[derive(Serialize, Deserialize)]
pub(crate) struct ScoreScale {
    pub zero: Bounds,
    pub factor: f64,
    pub spreads: [f64; 2],
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Centers {
    pub median: Option<Scalar>,
    pub mean: Option<Scalar>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub lower: Scalar,
    pub upper: Scalar,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Scalar {
    Float(f64),
    /// The halves of a 256-bit integer that counts 10^-18 of the column's smallest step.
    Exact {
        low: u128,
        high: i128,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DetectorGroup {
    /// For each column, the value that is subtracted before it becomes a double.
    pub origins: Vec<f64>,
    /// For each column, the value that stands in for a missing cell.
    pub medians: Vec<f64>,
    pub threshold: Threshold,
    /// The [`Points`](super::detectors::Points) that reasons compare a row with. Like the detector they stay bytes
    /// here, so that reading a model's description builds no index.
    #[serde(with = "serde_bytes")]
    pub examples: Vec<u8>,
    /// The method's struct in [`detectors`](super::detectors).
    #[serde(with = "serde_bytes")]
    pub detector: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Threshold {
    Above(f64),
    AtLeast(f64),
    /// The detector decides for each row.
    Custom,
}

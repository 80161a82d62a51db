//! What the method `series` stores, in version 2. The kernel's structs of the same names explain the fields.

use serde::{Deserialize, Serialize};

use super::v1::Scalar;

#[derive(Serialize, Deserialize)]
pub(crate) struct SeriesBody {
    pub clock: Clock,
    pub threshold: f64,
    pub columns: Vec<SeriesColumn>,
}

/// The clock by which days and weeks are found.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Clock {
    /// The times are plain numbers or durations.
    None,
    /// The times are dates, or timestamps without a time zone.
    Local,
    Zone(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SeriesColumn {
    pub groups: Vec<SeriesGroup>,
    pub pooled_markers: [Option<Scalar>; 2],
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SeriesGroup {
    /// `None` if the group had too few values.
    pub model: Option<SeriesModel>,
    /// The lowest and the highest value, where they look like markers for a missing value.
    pub markers: [Option<Scalar>; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SeriesModel {
    pub unit: f64,
    pub step: f64,
    pub baseline: Baseline,
    pub noise: Noise,
    pub shapes: Option<Shapes>,
    pub tail: Series,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub trend: Trend,
    pub seasons: Vec<Season>,
    pub growth: f64,
    pub middle: f64,
    pub least: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trend {
    pub knots: Vec<f64>,
    pub levels: Vec<f64>,
    pub slopes: [f64; 2],
    pub span: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Season {
    pub period: f64,
    pub is_on_clock: bool,
    pub is_found: bool,
    pub origin: f64,
    pub profile: Vec<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Noise {
    pub floor: f64,
    pub scale: f64,
    pub local_scale: f64,
    pub low: f64,
    pub power: f64,
    pub typical: f64,
    pub stretch_scales: [f64; 2],
    pub usual_roughness: (f64, f64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Shapes {
    pub rows: u32,
    pub outline_floor: f64,
    pub texture_floor: f64,
    pub references: Vec<Vec<f64>>,
    pub times: Vec<f64>,
    pub usual: (f64, f64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Series {
    pub times: Vec<f64>,
    pub clock: Option<Vec<f64>>,
    pub values: Vec<f64>,
}

//! Format version 2. A model is a list of parts, each with its own method, columns and keys. A rule also stores a fit
//! of all groups together, each group's size, and its markers. A detector also stores donors for missing cells,
//! the columns' limits, and the features of categories. The rest is as in version 1.

use serde::{Deserialize, Serialize};

pub(crate) use super::consistency::Consistency;
pub(crate) use super::series::{Clock, SeriesBody, SeriesColumn, SeriesGroup, SeriesModel};
use super::v1;
pub(crate) use super::v1::{Bounds, Centers, Column, Fit, Key, Scalar, ScoreScale, TailAndLimits, Threshold};

#[derive(Serialize, Deserialize)]
pub(crate) struct Model {
    /// There is at least one. Several are all rules, but for the last, which may be of the method `consistency`.
    pub parts: Vec<Part>,
}

/// One method, fitted on some columns.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub method: String,
    pub options: Vec<(String, String)>,
    pub columns: Vec<Column>,
    pub keys: Vec<Key>,
    pub body: Body,
    pub handling: Handling,
}

/// How a table function treats the columns of a part.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Handling {
    /// The values of the options `action` and `with`, which override those of `clean_outliers`.
    pub action: Option<String>,
    pub with: Option<String>,
    /// The values that stand for a missing one, by column name.
    pub missing: Vec<(String, Vec<Scalar>)>,
    /// Whether only the known limits apply to a group whose fences meet. If it is `None`, the call decides.
    pub skips_flat_groups: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Body {
    /// An entry for each column.
    Rule(Vec<RuleColumn>),
    /// An entry for each group, which is `None` if the group had too few rows.
    Detector(Vec<Option<DetectorGroup>>),
    Series(SeriesBody),
    /// An entry for each group, which is `None` if the group had too few rows.
    Consistency(Vec<Option<Consistency>>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RuleColumn {
    pub tail_and_limits: TailAndLimits,
    pub groups: Vec<RuleGroup>,
    /// The fit of all groups together, which judges unseen groups. It is `None` without keys, and after a migration.
    pub pooled: Option<RuleGroup>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RuleGroup {
    /// `None` if the group had too few values.
    pub fit: Option<Fit>,
    /// Those of the inliers, and those of all values within the limits.
    pub centers: [Centers; 2],
    /// How many values were learned from. It is `None` after a migration.
    pub rows: Option<u64>,
    /// The lowest and the highest value, where they look like markers for a missing value.
    pub markers: [Option<Scalar>; 2],
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DetectorGroup {
    pub base: v1::DetectorGroup,
    /// Without donors, as after a migration, a missing cell counts as its column's median.
    pub donors: Option<Donors>,
    /// For each column, the values beyond which a row is flagged whatever its score. The list may be empty.
    pub limits: Vec<[f64; 2]>,
    /// An entry for each column of the family `text` or `booleans`.
    pub encoders: Vec<Encoder>,
}

/// The numbers that stand for a column's categories. A category's code is 0 for false, 1 for true, and for a text the
/// upper 52 bits of the XXH3 hash (64 bits, seed 0) of its UTF-8 bytes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Encoder {
    pub column: u32,
    /// The codes in ascending order, each with its number.
    pub features: Vec<(f64, f64)>,
    /// The number of any other category.
    pub rarest: f64,
}

/// The first of an ensemble's bytes says what follows: its struct of version 1, or [`Ensemble`].
pub(crate) const CONFIRMED_ENSEMBLE: u8 = 0;
pub(crate) const ENSEMBLE: u8 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Ensemble {
    /// The members for the numeric columns, if there are any.
    pub distances: Option<super::detectors::Ensemble>,
    pub rarity: Option<Rarity>,
}

/// The ensemble's member for the columns of categories.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rarity {
    pub columns: Vec<u32>,
    /// For each of them, the number from which a row scores at least `novel_score`.
    pub novel: Vec<f64>,
    pub novel_score: f64,
    /// The mean and the deviation of the sum of the columns' numbers.
    pub usual: (f64, f64),
}

/// Complete rows, of which the nearest supplies the missing cells of a row.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Donors {
    pub columns: Vec<Vec<f64>>,
    /// What each column's differences are multiplied by.
    pub weights: Vec<f64>,
    pub regression: Option<Regression>,
}

/// A normal distribution. Its variances and the rows of its inverse covariance are those of the weighted columns.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Regression {
    pub center: Vec<f64>,
    pub weights: Vec<f64>,
    pub variances: Vec<f64>,
    pub precision: Vec<Vec<f64>>,
}

impl Model {
    pub(super) fn is_consistent(&self) -> bool {
        let Some((last, others)) = self.parts.split_last() else { return false };
        let can_follow_rules = matches!(last.body, Body::Rule(_) | Body::Consistency(_));
        others.iter().all(|part| can_follow_rules && matches!(part.body, Body::Rule(_)))
            && self.parts.iter().all(Part::is_consistent)
    }
}

impl Part {
    /// Whether all lists have the lengths that the others imply.
    fn is_consistent(&self) -> bool {
        let (width, group_count) = (self.columns.len(), self.keys.first().map_or(1, |key| key.values.len()));
        let has_all_parts = match &self.body {
            Body::Rule(columns) => {
                columns.len() == width && columns.iter().all(|column| column.groups.len() == group_count)
            }
            Body::Consistency(groups) => groups.len() == group_count,
            Body::Series(SeriesBody { columns, .. }) => {
                columns.len() == width && columns.iter().all(|column| column.groups.len() == group_count)
            }
            Body::Detector(groups) => {
                groups.len() == group_count
                    && groups.iter().flatten().all(|DetectorGroup { base, limits, .. }| {
                        [base.origins.len(), base.medians.len()] == [width; 2] && [0, width].contains(&limits.len())
                    })
            }
        };
        width > 0
            && has_all_parts
            && self.keys.iter().all(|key| key.values.len() == group_count)
            && self.columns.iter().all(|column| i8::try_from(column.decimal_places).is_ok())
    }
}

impl From<v1::Model> for Model {
    fn from(v1::Model { method, options, columns, keys, body }: v1::Model) -> Self {
        let group = |v1::RuleGroup { fit, centers }| RuleGroup { fit, centers, rows: None, markers: [None, None] };
        let column = |v1::RuleColumn { tail_and_limits, groups }| RuleColumn {
            tail_and_limits,
            groups: groups.into_iter().map(group).collect(),
            pooled: None,
        };
        let detector = |mut base: v1::DetectorGroup| {
            base.detector.splice(..0, (method == "ensemble").then_some(CONFIRMED_ENSEMBLE));
            DetectorGroup { base, donors: None, limits: Vec::new(), encoders: Vec::new() }
        };
        let body = match body {
            v1::Body::Rule(columns) => Body::Rule(columns.into_iter().map(column).collect()),
            v1::Body::Detector(groups) => Body::Detector(groups.into_iter().map(|group| group.map(detector)).collect()),
        };
        Self { parts: vec![Part { method, options, columns, keys, body, handling: Handling::default() }] }
    }
}

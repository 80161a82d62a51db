//! Converting fitted rules and detectors to and from the structs of the stored format.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion_outliers_kernels::features::FARTHEST;
use datafusion_outliers_kernels::neighbors::index::NeighborIndex;

use super::keys::stored_key;
use crate::common::types::ColumnType;
use crate::engine::groups::Groups;
use crate::engine::multivariate::prepare::Preprocessor;
use crate::engine::multivariate::transform::{Detection, GroupModel, Threshold};
use crate::engine::spec::{CallSpec, TableContext};
use crate::engine::univariate::markers::{ColumnMarkers, MarkerValues};
use crate::engine::univariate::request::{Centers, FittedRule, TailAndLimits};
use crate::format;
use crate::format::{Storable, stored_as, v1, v2};
use crate::methods::method::MethodKind;
use crate::methods::multivariate::explain::Explainer;
use crate::methods::multivariate::imputer::Imputer;

/// The largest size of a model, which is the most that one value of an Arrow binary array can hold.
const MAX_MODEL_BYTES: usize = i32::MAX as usize;

stored_as!(TailAndLimits => v2::TailAndLimits { watched => tails, limits => limits });
stored_as!(Centers => v2::Centers { median => median, mean => mean });

/// The fitted rules of one column, for all of its groups.
#[derive(Default)]
pub(crate) struct StoredColumnFit {
    pub groups: Vec<FittedRule>,
    /// The fit of all groups together, if the call has `by`.
    pub pooled: Option<FittedRule>,
    pub markers: ColumnMarkers,
}

impl StoredColumnFit {
    pub(crate) fn to_stored(&self, sides: TailAndLimits) -> v2::RuleColumn {
        let group = |learned: &FittedRule, markers: &MarkerValues| v2::RuleGroup {
            fit: learned.fit.to_stored(),
            centers: learned.centers.to_stored(),
            rows: learned.rows,
            markers: markers.to_stored(),
        };
        v2::RuleColumn {
            tail_and_limits: sides.to_stored(),
            groups: self.groups.iter().zip(&self.markers.by_group).map(|(own, markers)| group(own, markers)).collect(),
            pooled: self.pooled.as_ref().map(|pooled| group(pooled, &self.markers.pooled)),
        }
    }

    pub(crate) fn from_stored(stored: v2::RuleColumn) -> Option<(TailAndLimits, Self)> {
        let group = |v2::RuleGroup { fit, centers, rows, markers }| {
            let learned =
                FittedRule { fit: Storable::from_stored(fit)?, centers: Storable::from_stored(centers)?, rows };
            Some((learned, MarkerValues::from_stored(markers)?))
        };
        let (groups, by_group) = stored.groups.into_iter().map(group).collect::<Option<_>>()?;
        let (pooled, pooled_markers) = stored.pooled.and_then(group).unzip();
        let markers = ColumnMarkers { by_group, pooled: pooled_markers.unwrap_or_default() };
        Some((TailAndLimits::from_stored(stored.tail_and_limits)?, Self { groups, pooled, markers }))
    }
}

/// Returns the name of a column's type family. A stored column applies to any type of the same family.
pub(crate) fn type_family(column: &ColumnType) -> &'static str {
    use arrow::datatypes::DataType;
    match column.plain() {
        DataType::Date32 | DataType::Date64 => "dates",
        DataType::Timestamp(..) => "timestamps",
        DataType::Time32(_) | DataType::Time64(_) => "times",
        DataType::Duration(_) => "durations",
        DataType::Boolean => "booleans",
        text if text.is_string() => "text",
        _ => "numbers",
    }
}

impl Detection {
    pub(crate) fn into_stored(self) -> Result<Vec<Option<v2::DetectorGroup>>> {
        self.models.iter().map(|model| model.as_ref().map(GroupModel::to_stored).transpose()).collect()
    }
}

impl GroupModel {
    fn to_stored(&self) -> Result<v2::DetectorGroup> {
        let examples = self.examples.as_ref().map(|examples| examples.examples.to_stored_bytes());
        let detector = self.detector.as_ref().map(|detector| detector.save());
        let base = v1::DetectorGroup {
            origins: self.origins.to_vec(),
            medians: self.preprocessor.imputer.fills.clone(),
            threshold: match self.cut {
                Threshold::Above(score) => v2::Threshold::Above(score),
                Threshold::AtLeast(score) => v2::Threshold::AtLeast(score),
                Threshold::ByDetector => v2::Threshold::Custom,
            },
            examples: examples.transpose().map_err(unwritable)?.unwrap_or_default(),
            detector: detector.transpose().map_err(unwritable)?.unwrap_or_default(),
        };
        let Preprocessor { encoders, imputer } = &*self.preprocessor;
        let (donors, encoders) = (imputer.donors.to_stored(), encoders.to_stored());
        Ok(v2::DetectorGroup { base, donors, limits: self.limits.clone(), encoders })
    }

    /// Returns `None` unless `stored` is a valid model for the method and the columns of `spec`.
    pub(crate) fn from_stored(group: &v2::DetectorGroup, spec: &CallSpec) -> Option<Self> {
        let (MethodKind::Detector { load, .. }, width) = (spec.settings.method?.kind, spec.columns.len()) else {
            return None;
        };
        let stored = &group.base;
        let imputer = Imputer { fills: stored.medians.clone(), donors: Storable::from_stored(group.donors.clone())? };
        let preprocessor = Preprocessor { encoders: Storable::from_stored(group.encoders.clone())?, imputer };
        (stored.origins.iter().all(|value| value.abs() <= FARTHEST) && preprocessor.is_valid_for(width))
            .then_some(())?;
        let examples = match &stored.examples[..] {
            [] => None,
            bytes => {
                Some(Explainer::new(NeighborIndex::from_stored_bytes(bytes).filter(|points| points.width() == width)?))
            }
        };
        Some(Self {
            origins: stored.origins[..].into(),
            preprocessor: Arc::new(preprocessor),
            limits: group.limits.clone(),
            detector: Some(load(&stored.detector, width)?.into()),
            examples: examples.map(Arc::new),
            cut: match stored.threshold {
                v2::Threshold::Above(score) => Threshold::Above(score),
                v2::Threshold::AtLeast(score) => Threshold::AtLeast(score),
                v2::Threshold::Custom => Threshold::ByDetector,
            },
        })
    }
}

/// Encodes a model. Its groups are sorted by key, so that the bytes do not depend on the order of the rows.
pub(crate) fn model_bytes(spec: &CallSpec, groups: Option<&Groups>, mut body: v2::Body) -> Result<Vec<u8>> {
    let keys = groups.iter().flat_map(|groups| &groups.keys).zip(&spec.keys);
    let mut keys: Vec<v2::Key> = keys.map(|(values, name)| stored_key(name, values)).collect::<Result<_>>()?;
    let mut order: Vec<usize> = (0..groups.map_or(1, |groups| groups.count)).collect();
    order.sort_by(|&a, &b| keys.iter().map(|key| &key.values[a]).cmp(keys.iter().map(|key| &key.values[b])));
    keys.iter_mut().for_each(|key| reorder(&mut key.values, &order));
    match &mut body {
        v2::Body::Rule(columns) => columns.iter_mut().for_each(|column| reorder(&mut column.groups, &order)),
        v2::Body::Detector(groups) => reorder(groups, &order),
        v2::Body::Consistency(groups) => reorder(groups, &order),
        v2::Body::Series(body) => body.columns.iter_mut().for_each(|column| reorder(&mut column.groups, &order)),
    }
    let columns = spec.columns.iter().map(|column| v2::Column {
        name: column.name.clone(),
        family: type_family(&column.kind).into(),
        decimal_places: column.kind.places(),
    });
    let method = spec.settings.method.map_or("", |method| method.name).into();
    let TableContext { action, with, missing, .. } = &spec.table;
    let handling = v2::Handling {
        action: action.map(|action| action.word().into()),
        with: with.map(|with| with.word().into()),
        missing: missing.iter().map(|(name, markers)| (name.clone(), markers.to_stored())).collect(),
        skips_flat_groups: spec.function.table.map(|_| spec.chooses_columns),
    };
    let part = v2::Part { method, options: spec.settings.as_typed(), columns: columns.collect(), keys, body, handling };
    encoded(vec![part])
}

/// Joins the parts of several models into one model. A NULL model has no bytes, and is left out.
pub(crate) fn combined<'a>(models: impl Iterator<Item = &'a [u8]>) -> Result<Vec<u8>> {
    let mut parts = Vec::new();
    for model in models.filter(|model| !model.is_empty()) {
        parts.extend(format::decode(model).map_err(DataFusionError::Execution)?.parts);
    }
    if parts.is_empty() {
        return exec_err!("fit_outliers: there are no rows to learn from. Such a model would flag nothing");
    }
    match parts.iter().find(|part| !matches!(part.body, v2::Body::Rule(_) | v2::Body::Consistency(_))) {
        Some(part) => exec_err!("rules: method '{}' judges whole rows, and a rule is for one column", part.method),
        None => encoded(parts),
    }
}

fn encoded(parts: Vec<v2::Part>) -> Result<Vec<u8>> {
    let bytes = format::encode(&v2::Model { parts }).map_err(unwritable)?;
    if bytes.len() > MAX_MODEL_BYTES {
        return exec_err!(
            "fit_outliers: the model has {} bytes, and the most is {MAX_MODEL_BYTES}. Fit on a sample, or use method = \
             'ensemble'",
            bytes.len()
        );
    }
    Ok(bytes)
}

/// Rejects a model that has no fit at all for one of its columns, since it would flag nothing.
pub(crate) fn refuse_if_empty(spec: &CallSpec, body: &v2::Body) -> Result<()> {
    let unfitted = match body {
        v2::Body::Rule(columns) => columns
            .iter()
            .position(|column| column.groups.iter().chain(&column.pooled).all(|group| group.fit.is_none())),
        v2::Body::Series(body) => {
            body.columns.iter().position(|column| column.groups.iter().all(|group| group.model.is_none()))
        }
        v2::Body::Consistency(groups) => groups.iter().all(Option::is_none).then_some(0),
        v2::Body::Detector(groups) => groups.iter().all(Option::is_none).then_some(0),
    };
    unfitted.map_or(Ok(()), |column| {
        exec_err!(
            "fit_outliers: there are no rows to learn from, or too few with a value of {}. Such a model would flag \
             nothing",
            spec.columns[column].name
        )
    })
}

fn reorder<T>(items: &mut Vec<T>, order: &[usize]) {
    let mut unordered: Vec<Option<T>> = items.drain(..).map(Some).collect();
    items.extend(order.iter().filter_map(|&index| unordered[index].take()));
}

fn unwritable(cause: format::EncodeError) -> DataFusionError {
    exec_datafusion_err!("fit_outliers: the model cannot be written: {cause}")
}

//! Loads one column's time series from a stored model.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result};
use datafusion_outliers_kernels::numeric::scalar::Scalar;
use datafusion_outliers_kernels::series::SeriesModel;

use super::time::TimeColumn;
use crate::common::notices::Finding;
use crate::common::types::{cast, plain};
use crate::engine::groups::Groups;
use crate::engine::spec::CallSpec;
use crate::engine::stored::columns::pair_columns;
use crate::engine::stored::keys::StoredGroups;
use crate::engine::stored::load::{NULL_MODEL, refusal, stored_markers};
use crate::engine::stored::rules::Rescale;
use crate::engine::univariate::markers::{ColumnMarkers, MarkerValues};
use crate::format::v2::{Body, Clock};
use crate::format::{self, DAMAGED, Storable};

pub(super) struct StoredSeries {
    /// The model of each group of the call, or the reason why it has none.
    models: Vec<Result<SeriesModel, Finding>>,
    pub threshold: f64,
    pub clock: Clock,
    pub missing: Vec<Scalar>,
    pub markers: ColumnMarkers,
}

impl StoredSeries {
    /// Loads the column at `column_index` of the call. Returns `None` if the model does not have it.
    pub(super) fn load(
        models: &[&ArrayRef],
        spec: &CallSpec,
        column_index: usize,
        time: &TimeColumn,
        groups: Option<&Groups>,
    ) -> Result<Option<Self>> {
        let refuse = |problem: String| refusal(spec, problem);
        let parts = format::decode(&only_model(models, spec)?).map_err(refuse)?.parts;
        let (part, pairs) = (&parts[0], pair_columns(&parts, spec).map_err(refuse));
        let Body::Series(body) = &part.body else {
            return Err(refuse(format!("the model was fitted with method '{}', which takes no time", part.method)));
        };
        let Some(pair) = pairs?.into_iter().find(|pair| pair.in_call == column_index) else { return Ok(None) };
        if std::mem::discriminant(&body.clock) != std::mem::discriminant(&time.clock()) {
            let (own, given) = (describe(&body.clock), describe(&time.clock()));
            return Err(refuse(format!("the model was fitted on {own}, but time holds {given}. Cast it")));
        }
        let keys = groups.map_or(&[][..], |groups| &groups.keys);
        let types = Vec::from_iter(keys.iter().map(|key| key.data_type().clone()));
        let lookup = StoredGroups::new(&part.keys, &spec.keys, &types, false).map_err(refuse)?;
        let found = lookup.map_or(Ok(vec![0]), |lookup| lookup.find(keys))?;

        let (column, kind) = (&body.columns[pair.in_part], &spec.columns[column_index].kind);
        let change = Rescale::new(&part.columns[pair.in_part], kind);
        let markers = |stored| Some(MarkerValues::from_stored(stored)?.map(|marker| Some(change.value(marker?))));
        let (mut models, mut by_group) = (Vec::new(), Vec::new());
        for group in found.into_iter().map(|group| column.groups.get(group as usize)) {
            by_group.push(group.and_then(|group| markers(group.markers)).unwrap_or_default());
            models.push(match group.map(|group| group.model.clone()) {
                None => Err(Finding::UnseenGroup),
                Some(None) => Err(Finding::TooFewRows),
                Some(Some(model)) => Ok(SeriesModel::from_stored(model)
                    .filter(SeriesModel::is_valid)
                    .ok_or_else(|| refuse(DAMAGED.into()))?),
            });
        }
        Ok(Some(Self {
            models,
            threshold: body.threshold,
            clock: body.clock.clone(),
            missing: stored_markers(part, pair.in_part, kind),
            markers: ColumnMarkers { by_group, pooled: markers(column.pooled_markers).unwrap_or_default() },
        }))
    }

    pub(super) fn model_of(&self, group: usize) -> Result<&SeriesModel, Finding> {
        self.models[group].as_ref().map_err(|finding| *finding)
    }
}

fn describe(clock: &Clock) -> &'static str {
    match clock {
        Clock::None => "numbers",
        Clock::Local => "times without a time zone",
        Clock::Zone(_) => "times with a time zone",
    }
}

/// Returns the model that all rows have.
fn only_model(arrays: &[&ArrayRef], spec: &CallSpec) -> Result<Vec<u8>, DataFusionError> {
    let mut only: Option<Vec<u8>> = None;
    for array in arrays {
        let (models, mut last) = (cast(&plain(array)?, &DataType::BinaryView)?, None);
        for model in models.as_binary_view() {
            let model = model.ok_or_else(|| refusal(spec, NULL_MODEL))?;
            // Rows that share their model's memory need no comparison.
            let is_new = last.replace(std::ptr::from_ref(model)) != Some(std::ptr::from_ref(model));
            if is_new && only.get_or_insert_with(|| model.to_vec()) != model {
                return Err(refusal(
                    spec,
                    "with time, all rows must have the same model. Fit one for all groups with by",
                ));
            }
        }
    }
    Ok(only.unwrap_or_default())
}

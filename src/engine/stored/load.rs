//! Loading a stored model for the columns and the output of one call.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result};
use datafusion_outliers_kernels::cancel::CancellationToken;
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use datafusion_outliers_kernels::numeric::scalar::Scalar;

use super::keys::StoredGroups;
use super::save::{StoredColumnFit, type_family};
use crate::common::names::find_name;
use crate::common::notices::{CallCounts, Finding};
use crate::common::types::downcast_native;
use crate::engine::multivariate::transform::{Detection, GroupModel};
use crate::engine::spec::CallSpec;
use crate::engine::transform::call::Projected;
use crate::engine::transform::column::{Rows, Transform};
use crate::engine::univariate::group_params::GroupParams;
use crate::engine::univariate::markers::{ColumnMarkers, MarkerValues};
use crate::engine::univariate::multi_column::{MultiColumn, requests};
use crate::engine::univariate::request::{ColumnFit, FittedRule, TailAndLimits};
use crate::format;
use crate::format::v2::Body;
use crate::format::{DAMAGED, v2};
use crate::methods::method::{Method, MethodKind};
use crate::methods::options::listed;

/// A stored model that has been decoded and checked against a call, and can transform batches.
pub(crate) struct LoadedModel {
    pub is_detector: bool,
    transform: Projected,
    /// The lookup of the stored groups, or `None` if the model has no `by` keys.
    groups: Option<StoredGroups>,
}

impl LoadedModel {
    pub(crate) fn new(bytes: &[u8], spec: &CallSpec, key_types: &[DataType]) -> Result<Self> {
        let refusal = |problem: &str| DataFusionError::Execution(format!("{}: {problem}", spec.function.name));
        let mut stored = format::decode(bytes).map_err(|problem| refusal(&problem))?;
        let method = Method::named(&stored.method).ok_or_else(|| {
            refusal(&format!(
                "this release has no method '{}', which the model uses. Upgrade to a newer release",
                stored.method
            ))
        })?;
        if let Some(asked) = spec.settings.method.filter(|asked| *asked != method) {
            return Err(refusal(&format!(
                "the model was fitted with method '{}', not '{}'. Use is_outlier, outlier_score or the like without \
                 method",
                method.name, asked.name
            )));
        }
        spec.function.check_method(method)?;
        let chosen = choose(&mut stored, spec).map_err(|problem| refusal(&problem))?;
        let (output, spec) = (spec.function.output, &spec.narrowed(&chosen));
        check_columns(&stored, spec).map_err(|problem| refusal(&problem))?;
        let groups = StoredGroups::new(&stored.keys, &spec.keys, key_types).map_err(|problem| refusal(&problem))?;

        let moves: Vec<Rescale> = stored
            .columns
            .iter()
            .zip(&spec.columns)
            .map(|(from, to)| Rescale {
                from: from.decimal_places,
                to: to.kind.places(),
                is_exact: !to.kind.is_float(),
            })
            .collect();
        let transform: Box<dyn Transform> = match (stored.body, method.kind) {
            (Body::Rule(columns), MethodKind::Rule { .. }) => {
                let columns: Option<Vec<_>> = columns.into_iter().map(StoredColumnFit::from_stored).collect();
                Box::new(rule(spec, &columns.ok_or_else(|| refusal(DAMAGED))?, &moves)?)
            }
            (Body::Detector(groups), MethodKind::Detector { .. }) => {
                let mut of_method = spec.clone();
                of_method.settings.method = Some(method);
                let model = |stored: v2::DetectorGroup| {
                    GroupModel::from_stored(&stored, &of_method)
                        .filter(|model| model.examples.is_some())
                        .ok_or_else(|| refusal(DAMAGED))
                };
                Box::new(Detection {
                    spec: spec.clone(),
                    models: groups.into_iter().map(|group| group.map(model).transpose()).collect::<Result<_>>()?,
                    training_scores: Vec::new(),
                })
            }
            _ => return Err(refusal(DAMAGED)),
        };
        let transform = Projected { output, chosen, inner: transform };
        Ok(Self { is_detector: !method.is_rule(), transform, groups })
    }

    pub(crate) fn apply(
        &self,
        columns: &[ArrayRef],
        keys: &[ArrayRef],
        replacements: Option<&ArrayRef>,
        counts: Option<&CallCounts>,
    ) -> Result<ArrayRef> {
        let (groups, cancellation) =
            (self.groups.as_ref().map(|groups| groups.find(keys)).transpose()?, CancellationToken::default());
        self.transform.apply(&Rows {
            replacements,
            groups: groups.as_deref(),
            counts,
            ..Rows::new(columns, &cancellation)
        })
    }
}

/// The conversion from the decimal scale of a stored column to that of the column that the model is applied to.
struct Rescale {
    from: i32,
    to: i32,
    is_exact: bool,
}

impl Rescale {
    fn point(&self, point: Scalar) -> Scalar {
        point.moved(self.from, self.is_exact.then_some(self.to))
    }
}

fn rule(spec: &CallSpec, columns: &[(TailAndLimits, StoredColumnFit)], moves: &[Rescale]) -> Result<MultiColumn> {
    let sides = |index: usize| {
        let (sides, kind) = (columns.get(index)?.0, &spec.columns.get(index)?.kind);
        Some(TailAndLimits {
            limits: sides.limits.map(|limit| kind.nearest_if_float(moves[index].point(limit))),
            ..sides
        })
    };
    let mut parts = Vec::new();
    for request in requests(spec, sides)? {
        let (column, change, kind) =
            (&columns[request.column_index].1, &moves[request.column_index], &request.column.kind);
        let mut fitted =
            downcast_native!(kind.native_type, T => rule_table::<T>(&request, column, change, spec).finish(&request)?);
        if spec.function.spares_markers() {
            let moved =
                |markers: &MarkerValues| markers.map(|marker| Some(kind.nearest_if_float(change.point(marker?))));
            let ColumnMarkers { by_group, pooled } = &column.markers;
            fitted.learned.markers =
                ColumnMarkers { by_group: by_group.iter().map(moved).collect(), pooled: moved(pooled) };
        }
        parts.extend(fitted.into_transforms(kind));
    }
    Ok(MultiColumn { spec: spec.clone(), parts })
}

/// Builds the parameters of each stored group. With `by`, one more entry serves the groups that the fit never saw.
fn rule_table<T: NativeNumeric>(
    request: &ColumnFit,
    column: &StoredColumnFit,
    change: &Rescale,
    spec: &CallSpec,
) -> GroupParams<T> {
    let moved = |learned: FittedRule| learned.moved(|point| change.point(point), 10f64.powi(change.to - change.from));
    // Without a pooled fit, as in format version 1, only the known limits apply.
    let unseen = column.pooled.map(moved).unwrap_or_default();
    let unseen_finding = Some(if unseen.fit.is_some() { Finding::PooledFit } else { Finding::UnseenGroup });
    let mut table = GroupParams::default();
    for learned in column.groups.iter().copied().map(moved) {
        // A group whose values were all missing or filtered out is treated as an unseen group.
        if learned.fit.is_none() && learned.rows == Some(0) && unseen.fit.is_some() {
            table.add_with_finding(request, &unseen, unseen_finding);
        } else {
            table.add_with_finding(request, &learned, request.finding::<T>(&learned));
        }
    }
    if !spec.keys.is_empty() {
        table.add_with_finding(request, &unseen, unseen_finding);
    }
    table
}

/// Returns the indices of the call's columns that the model applies to. A table function offers all columns of its
/// table, and the model's are found by name. A treatment narrows a rule's `stored` model to the treated column.
fn choose(stored: &mut v2::Model, spec: &CallSpec) -> Result<Vec<usize>, String> {
    let index_in_call = |own: &v2::Column| find_name(&own.name, spec.columns.iter().map(|given| &given.name));
    if let (true, Body::Rule(columns)) = (spec.function.is_treatment(), &mut stored.body) {
        let kept = stored.columns.iter().position(|own| index_in_call(own).is_some());
        if kept.is_some() || spec.chooses_columns {
            *columns = Vec::from_iter(kept.map(|kept| columns.swap_remove(kept)));
            stored.columns = Vec::from_iter(kept.map(|kept| stored.columns.swap_remove(kept)));
        }
    }
    if !spec.chooses_columns {
        return Ok((0..spec.columns.len()).collect());
    }
    let absent = |own: &v2::Column| {
        format!(
            "the table has no column {}, which the model needs. Name its stand-ins in order, as in columns = [a, b]",
            own.name
        )
    };
    stored.columns.iter().map(|own| index_in_call(own).ok_or_else(|| absent(own))).collect()
}

/// Returns whether the lists are equally long, and each `given` name that is in `own` has the same position there.
fn are_in_place(own: &[&String], given: &[&String]) -> bool {
    let is_in_place = |(index, name): (usize, &&String)| {
        find_name(name, own.iter().copied()).is_none_or(|found| own[found] == own[index])
    };
    own.len() == given.len() && given.iter().enumerate().all(is_in_place)
}

/// Checks the call's columns against the model's. They may have other names than in the fit, but a name that the model
/// knows must be at the same position, and the type families must match.
fn check_columns(stored: &v2::Model, spec: &CallSpec) -> Result<(), String> {
    let pairs = || stored.columns.iter().zip(&spec.columns);
    let own: Vec<&String> = stored.columns.iter().map(|column| &column.name).collect();
    let given: Vec<&String> = spec.columns.iter().map(|column| &column.name).collect();
    if !are_in_place(&own, &given) {
        let (own, given) = (listed(own, "and"), listed(given, "and"));
        return Err(format!(
            "the model was fitted on {own}, but is given {given}. Give the same columns in the same order"
        ));
    }
    match pairs().find(|(own, given)| own.family != type_family(&given.kind) && *given.kind.plain() != DataType::Null) {
        Some((own, given)) => Err(format!(
            "the model's column {} holds {}, but {} holds {}",
            own.name,
            own.family,
            given.name,
            type_family(&given.kind)
        )),
        None => Ok(()),
    }
}

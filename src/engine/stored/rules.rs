//! Turns the stored rule of one column into the transforms of a call.

use datafusion::common::Result;
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use datafusion_outliers_kernels::numeric::scalar::Scalar;

use super::save::StoredColumnFit;
use crate::common::notices::Finding;
use crate::common::types::{ColumnType, downcast_native};
use crate::engine::spec::CallSpec;
use crate::engine::transform::column::Transform;
use crate::engine::univariate::group_params::GroupParams;
use crate::engine::univariate::markers::{ColumnMarkers, MarkerValues};
use crate::engine::univariate::multi_column::requests;
use crate::engine::univariate::request::{ColumnFit, FittedRule, TailAndLimits};
use crate::format::v2;

/// The conversion from the decimal scale of a stored column to that of the column that the model is applied to.
pub(crate) struct Rescale<'a> {
    from: i32,
    to: &'a ColumnType,
}

impl<'a> Rescale<'a> {
    pub(crate) fn new(stored: &v2::Column, to: &'a ColumnType) -> Self {
        Self { from: stored.decimal_places, to }
    }

    fn point(&self, point: Scalar) -> Scalar {
        point.moved(self.from, (!self.to.is_float()).then(|| self.to.places()))
    }

    /// Converts a limit or a marker, which must be rounded as the column's own values were.
    pub(crate) fn value(&self, value: Scalar) -> Scalar {
        self.to.nearest_if_float(self.point(value))
    }
}

/// Returns the transforms of `spec`, which has one column, in the order of its requests.
pub(super) fn transforms(
    spec: &CallSpec,
    (sides, column): &(TailAndLimits, StoredColumnFit),
    change: &Rescale,
    has_keys: bool,
) -> Result<Vec<Box<dyn Transform>>> {
    let sides = TailAndLimits { limits: sides.limits.map(|limit| change.value(limit)), ..*sides };
    let mut transforms = Vec::new();
    for request in requests(spec, |_| Some(sides))? {
        let kind = &request.column.kind;
        let mut fitted = downcast_native!(kind.native_type, T => rule_table::<T>(&request, column, change, has_keys).finish(&request)?);
        if spec.function.spares_markers() {
            let moved = |markers: &MarkerValues| markers.map(|marker| Some(change.value(marker?)));
            let ColumnMarkers { by_group, pooled } = &column.markers;
            fitted.learned.markers =
                ColumnMarkers { by_group: by_group.iter().map(moved).collect(), pooled: moved(pooled) };
        }
        transforms.extend(fitted.into_transforms(kind));
    }
    Ok(transforms)
}

/// Builds the parameters of each stored group. With `by`, one more entry serves the groups that the fit never saw.
fn rule_table<T: NativeNumeric>(
    request: &ColumnFit,
    column: &StoredColumnFit,
    change: &Rescale,
    has_keys: bool,
) -> GroupParams<T> {
    let moved =
        |learned: FittedRule| learned.moved(|point| change.point(point), 10f64.powi(change.to.places() - change.from));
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
    if has_keys {
        table.add_with_finding(request, &unseen, unseen_finding);
    }
    table
}

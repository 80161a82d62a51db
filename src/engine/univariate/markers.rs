//! Keeps table functions from capping or imputing a marker, which is a sentinel value such as -999 that stands for
//! "missing". Treating it would make it look like a real measurement.

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::common::Result;
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::numeric::scan::bitmap;
use serde::{Deserialize, Serialize};

use crate::common::types::{ColumnType, downcast_native};
use crate::engine::transform::column::{Rows, Transform, to_bits};

/// The lowest and the highest value of a group, each if it looks like a marker.
pub(crate) type MarkerValues = [Option<Scalar>; 2];

/// The markers of one column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ColumnMarkers {
    /// The markers of each group. There is a single entry if the call has no `by`.
    pub by_group: Vec<MarkerValues>,
    /// The markers of all groups together. A marker can be too rare in a small group to be found there.
    pub pooled: MarkerValues,
}

impl ColumnMarkers {
    /// Makes `treatment` leave these markers as they are, unless they lie beyond the `limits` that the user gave.
    pub(crate) fn protect(
        &self,
        column: &ColumnType,
        limits: Bounds,
        treatment: Box<dyn Transform>,
    ) -> Box<dyn Transform> {
        if self.by_group.iter().chain([&self.pooled]).flatten().all(Option::is_none) {
            return treatment;
        }
        downcast_native!(column.native_type, T => Box::new(Protected::<T> {
            column: column.clone(),
            by_group: self.by_group.iter().map(|markers| intervals(markers, limits)).collect(),
            pooled: intervals(&self.pooled, limits),
            treatment,
        }))
    }
}

/// Returns an interval that holds only the marker, for each of the two markers. It is empty if there is no marker, if
/// the marker is beyond `limits`, or if the column's type cannot hold it.
fn intervals<T: NativeNumeric>(markers: &MarkerValues, limits: Bounds) -> [Interval<T>; 2] {
    let is_allowed = |value: &Scalar| limits.lower <= *value && *value <= limits.upper;
    markers.map(|marker| {
        marker.filter(is_allowed).map_or(Interval::EMPTY, |value| Interval::of(Bounds { lower: value, upper: value }))
    })
}

/// Returns the column with NULL in place of each of the `markers`.
pub(crate) fn markers_to_nulls(column: &ColumnType, array: &ArrayRef, markers: &[Scalar]) -> Result<ArrayRef> {
    downcast_native!(column.native_type, T => {
        let mut cells = column.cells::<T>(array)?;
        for &marker in markers {
            let marker = Interval::<T>::of(Bounds { lower: marker, upper: marker });
            let others = to_bits(bitmap(&cells.values, move |value| !marker.holds(value)), cells.values.len());
            cells.nulls = NullBuffer::union(cells.nulls.as_ref(), Some(&NullBuffer::new(others)));
        }
        column.array(cells)
    })
}

struct Protected<T> {
    column: ColumnType,
    by_group: Vec<[Interval<T>; 2]>,
    pooled: [Interval<T>; 2],
    treatment: Box<dyn Transform>,
}

impl<T: NativeNumeric> Transform for Protected<T> {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let values = self.column.cells::<T>(&rows.columns[0])?.values;
        let markers = BooleanBuffer::collect_bool(values.len(), |row| {
            let own = self.by_group.get(rows.groups.map_or(0, |groups| groups[row] as usize));
            own.into_iter().flatten().chain(&self.pooled).any(|marker| marker.holds(values[row]))
        });
        self.treatment.apply(&Rows { markers: Some(&markers), ..*rows })
    }
}

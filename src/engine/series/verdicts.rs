//! What the fit of a time series keeps of each row, as an Arrow struct that can be sliced and spilled.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, ListArray, StringArray, StructArray, UInt8Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type, UInt8Type};
use datafusion::common::Result;
use datafusion_outliers_kernels::series::EventKind;

use crate::common::notices::Finding;
use crate::common::types::{ColumnType, Unit, plain_type};
use crate::engine::fit_plan::ordered::not_gathered;
use crate::engine::transform::cells::list_offsets;
use crate::engine::transform::column::{Rows, Transform};

pub(crate) const BAND_NAMES: [&str; 3] = ["expected", "lower", "upper"];
pub(crate) const EVENT_NAMES: [&str; 6] = ["column_name", "start_time", "end_time", "rows", "peak_score", "kind"];

pub(crate) fn band_fields(column: &ColumnType) -> Fields {
    BAND_NAMES.into_iter().map(|name| Field::new(name, column.measure_type(Unit::Point), true)).collect()
}

fn event_fields(time: &DataType) -> Fields {
    use DataType::{Float64, Int64, Utf8};
    let types = [Utf8, plain_type(time).clone(), plain_type(time).clone(), Int64, Float64, Utf8];
    EVENT_NAMES.into_iter().zip(types).map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(crate) fn event_field(time: &DataType) -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(event_fields(time)), true))
}

/// What became of a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    /// An inlier or a missing value.
    Ordinary,
    Unscored(Finding),
    Outlier(EventKind),
}

/// A status is stored as its index here.
const STATUSES: [Status; 8] = [
    Status::Ordinary,
    Status::Unscored(Finding::NoTime),
    Status::Unscored(Finding::TooFewRows),
    Status::Unscored(Finding::UnseenGroup),
    Status::Outlier(EventKind::Spike),
    Status::Outlier(EventKind::Dip),
    Status::Outlier(EventKind::LevelShift),
    Status::Outlier(EventKind::ChangeOfVariance),
];

impl Status {
    pub(super) fn code(self) -> u8 {
        STATUSES.iter().position(|own| *own == self).unwrap_or(0) as u8
    }
}

/// An incident, with its first and last row as indices among all rows.
pub(super) struct Incident {
    pub ends: [usize; 2],
    pub rows: usize,
    pub peak_score: f64,
    pub kind: EventKind,
}

/// Returns, for each of `count` rows, the list of the incidents that start in it. `time_of` gives some rows' times.
pub(super) fn incident_lists(
    column_name: &str,
    count: usize,
    mut incidents: Vec<Incident>,
    time_of: impl Fn(&mut dyn Iterator<Item = usize>) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    incidents.sort_by_key(|incident| incident.ends[0]);
    let ends = |side: usize| time_of(&mut incidents.iter().map(|incident| incident.ends[side]));
    let arrays: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(incidents.iter().map(|_| column_name))),
        ends(0)?,
        ends(1)?,
        Arc::new(Int64Array::from_iter_values(incidents.iter().map(|incident| incident.rows as i64))),
        Arc::new(Float64Array::from_iter_values(incidents.iter().map(|incident| incident.peak_score))),
        Arc::new(StringArray::from_iter_values(incidents.iter().map(|incident| incident.kind.name()))),
    ];
    let time = arrays[1].data_type().clone();
    let items = Arc::new(StructArray::try_new(event_fields(&time), arrays, None)?);
    let offsets = list_offsets(count, incidents.iter().map(|incident| incident.ends[0]));
    Ok(Arc::new(ListArray::try_new(event_field(&time), offsets, items, None)?))
}

/// The verdicts on some rows. A number that a row does not have is NaN.
pub(super) struct Verdicts {
    /// The expected values, the lower bounds and the upper bounds.
    pub band: [ScalarBuffer<f64>; 3],
    pub scores: ScalarBuffer<f64>,
    pub statuses: ScalarBuffer<u8>,
    /// The result of `incident_lists`.
    pub incidents: ArrayRef,
}

impl Verdicts {
    pub(super) fn into_array(self) -> Result<ArrayRef> {
        let numbers = self.band.into_iter().chain([self.scores]);
        let arrays = numbers.map(|numbers| Arc::new(Float64Array::new(numbers, None)) as ArrayRef);
        let arrays = arrays.chain([Arc::new(UInt8Array::new(self.statuses, None)), self.incidents]);
        let names = BAND_NAMES.into_iter().chain(["score", "status", "incidents"]);
        Ok(Arc::new(StructArray::try_from(Vec::from_iter(names.zip(arrays)))?))
    }

    pub(super) fn from_array(array: &ArrayRef) -> Self {
        let arrays = array.as_struct().columns();
        let numbers = |index: usize| arrays[index].as_primitive::<Float64Type>().values().clone();
        Self {
            band: [0, 1, 2].map(numbers),
            scores: numbers(3),
            statuses: arrays[4].as_primitive::<UInt8Type>().values().clone(),
            incidents: Arc::clone(&arrays[5]),
        }
    }

    /// Returns the rows that are outliers or unscored.
    pub(super) fn remarkable(&self) -> impl Iterator<Item = (usize, Status)> {
        let rows = self.statuses.iter().enumerate().filter(|(_, code)| **code != 0);
        rows.map(|(row, &code)| (row, STATUSES[usize::from(code)]))
    }

    pub(super) fn outliers(&self) -> impl Iterator<Item = (usize, EventKind)> {
        self.remarkable()
            .filter_map(|(row, status)| if let Status::Outlier(kind) = status { Some((row, kind)) } else { None })
    }
}

/// The verdicts on all rows, in the order of the input.
pub(super) struct AllVerdicts {
    pub verdicts: ArrayRef,
    /// The index of each batch's first row, keyed by the batch's `Rows::gathered_at`.
    pub starts: HashMap<(usize, usize), usize>,
}

impl Transform for AllVerdicts {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let Some(&first) = rows.gathered_at.and_then(|at| self.starts.get(&at)) else { return not_gathered() };
        Ok(self.verdicts.slice(first, rows.columns[0].len()))
    }
}

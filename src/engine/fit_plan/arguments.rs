//! Where the arguments of a call are found among the arrays that are evaluated for each batch.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;
use datafusion::common::Result;

use super::ids::GroupingId;
use crate::common::types::cast;
use crate::engine::series::time::TimeColumn;
use crate::engine::window::frame::Frame;

/// The partition-local group index of each row of a batch, for each grouping.
pub(crate) type GroupIndices = Vec<ScalarBuffer<u32>>;

/// The index of the array of each argument of one call.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arguments {
    pub columns: Vec<usize>,
    pub filter: Option<usize>,
    pub keys: Grouping,
    pub replacement: Option<usize>,
    pub model: Option<usize>,
    pub key_candidates: Option<usize>,
    pub time: Option<(usize, TimeColumn)>,
    pub frame: Option<Frame>,
}

impl Arguments {
    /// Whether the array at `index` is an argument other than a `by` key.
    pub(crate) fn contains(&self, index: usize) -> bool {
        let order = self.frame.iter().flat_map(|frame| &frame.order).map(|(key, _)| *key);
        let others = [self.filter, self.replacement, self.model, self.time.as_ref().map(|(time, _)| *time)];
        self.columns.iter().copied().chain(order).chain(others.into_iter().flatten()).any(|own| own == index)
    }
}

/// The `by` keys of one or more calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Grouping {
    /// The index of each key's array.
    pub columns: Vec<usize>,
    pub types: Vec<DataType>,
}

impl Grouping {
    pub(crate) fn push(&mut self, column: usize, data_type: DataType) {
        self.columns.push(column);
        self.types.push(data_type);
    }

    /// Picks the keys out of a batch's arrays.
    pub(crate) fn keys(&self, arrays: &[ArrayRef]) -> Vec<ArrayRef> {
        self.columns.iter().map(|&index| Arc::clone(&arrays[index])).collect()
    }
}

/// The values that one or more calls are fitted on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InputColumns {
    pub columns: Vec<usize>,
    pub filter: Option<usize>,
    pub grouping: Option<GroupingId>,
}

impl InputColumns {
    pub(crate) fn columns(&self, arrays: &[ArrayRef]) -> Vec<ArrayRef> {
        self.columns.iter().map(|&index| Arc::clone(&arrays[index])).collect()
    }

    pub(crate) fn filter(&self, arrays: &[ArrayRef]) -> Result<Option<BooleanArray>> {
        self.filter.map(|index| Ok(cast(&arrays[index], &DataType::Boolean)?.as_boolean().clone())).transpose()
    }
}

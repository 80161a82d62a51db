//! Numbering the groups of `by`: in each partition on its own, then across partitions.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::column::cast;

/// Marks a group that a partition does not have.
pub const ABSENT: u32 = u32::MAX;

/// Gives equal keys equal numbers, from 0 up. Keys are equal as in `GROUP BY`, so NULL is a group.
pub struct Numbering {
    types: Vec<DataType>,
    keys: Box<dyn GroupValues>,
    numbers: Vec<usize>,
}

impl Numbering {
    pub fn new(types: &[DataType]) -> Result<Self> {
        // Narrow dictionary keys could not number the groups of all batches together.
        let widened = |data_type: &DataType| match data_type {
            DataType::Dictionary(_, values) => DataType::Dictionary(Box::new(DataType::UInt32), values.clone()),
            other => other.clone(),
        };
        let types: Vec<DataType> = types.iter().map(widened).collect();
        let fields: Vec<Field> = types.iter().map(|data_type| Field::new("key", data_type.clone(), true)).collect();
        let keys = new_group_values(Arc::new(Schema::new(fields)), &GroupOrdering::None)?;
        Ok(Self { types, keys, numbers: Vec::new() })
    }

    pub fn number(&mut self, keys: &[ArrayRef]) -> Result<ScalarBuffer<u32>> {
        let keys: Vec<ArrayRef> =
            keys.iter().zip(&self.types).map(|(key, data_type)| cast(key, data_type)).collect::<Result<_>>()?;
        self.keys.intern(&keys, &mut self.numbers)?;
        if self.len() >= ABSENT as usize {
            return exec_err!("by has more than {} groups, the most that can be fitted", ABSENT - 1);
        }
        Ok(self.numbers.iter().map(|&number| number as u32).collect())
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn size(&self) -> usize {
        self.keys.size()
    }

    fn into_keys(mut self) -> Result<Vec<ArrayRef>> {
        if self.keys.is_empty() {
            return Ok(self.types.iter().map(arrow::array::new_empty_array).collect());
        }
        self.keys.emit(EmitTo::All)
    }
}

/// The groups of all partitions together.
pub struct Groups {
    types: Vec<DataType>,
    keys: Vec<ArrayRef>,
    pub count: usize,
    /// For each partition, the group that each of its own numbers stands for.
    pub of_partition: Vec<ScalarBuffer<u32>>,
}

impl Groups {
    pub fn merge(types: &[DataType], partitions: Vec<Numbering>) -> Result<Self> {
        let mut all = Numbering::new(types)?;
        let of_partition =
            partitions.into_iter().map(|partition| all.number(&partition.into_keys()?)).collect::<Result<_>>()?;
        Ok(Self { types: types.to_vec(), count: all.len(), keys: all.into_keys()?, of_partition })
    }

    /// The inverse of `of_partition[partition]`.
    pub fn numbers_in(&self, partition: usize) -> Vec<u32> {
        inverse(&self.of_partition[partition], self.count)
    }

    pub fn lookup(&self) -> Result<Lookup> {
        let mut numbering = Numbering::new(&self.types)?;
        let groups = inverse(&numbering.number(&self.keys)?, self.count);
        Ok(Lookup { numbering, groups })
    }
}

/// Finds the groups of rows that were not numbered during the fit.
pub struct Lookup {
    numbering: Numbering,
    groups: Vec<u32>,
}

impl Lookup {
    /// A key that the fit never saw gets the group after the last.
    pub fn groups(&mut self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        Ok(translate(&self.numbering.number(keys)?, &self.groups))
    }
}

/// A number past the end of `groups` gives the group after the last.
pub fn translate(numbers: &[u32], groups: &[u32]) -> Vec<u32> {
    numbers.iter().map(|&number| groups.get(number as usize).copied().unwrap_or(groups.len() as u32)).collect()
}

fn inverse(mapping: &[u32], length: usize) -> Vec<u32> {
    let mut inverse = vec![ABSENT; length];
    for (from, &to) in mapping.iter().enumerate() {
        inverse[to as usize] = from as u32;
    }
    inverse
}

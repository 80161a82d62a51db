//! Numbering the groups of `by`: in each partition on its own, then across partitions.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::apply::to_bits;
use super::column::{cast, plain_type};
use crate::stats::kernels::bitmap;

/// Marks a group that a partition does not have.
const ABSENT: u32 = u32::MAX;

const SMALL_KEYS: std::ops::Range<i64> = 0..1 << 21;

/// Gives equal keys equal numbers, from 0 up. Keys are equal as in `GROUP BY`, so NULL is a group.
pub struct Numbering {
    types: Vec<DataType>,
    keys: Box<dyn GroupValues>,
    numbers: Vec<usize>,
    of_small_keys: Vec<u32>,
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
        Ok(Self { types, keys, numbers: Vec::new(), of_small_keys: Vec::new() })
    }

    pub fn number(&mut self, keys: &[ArrayRef]) -> Result<ScalarBuffer<u32>> {
        let keys: Vec<ArrayRef> =
            keys.iter().zip(&self.types).map(|(key, data_type)| cast(key, data_type)).collect::<Result<_>>()?;
        match &keys[..] {
            [key] if key.data_type().is_integer() && *key.data_type() != DataType::UInt64 => self.number_integers(key),
            _ => Ok(self.hashed(&keys)?.iter().map(|&number| number as u32).collect()),
        }
    }

    /// Looks small keys up directly, which is several times faster than hashing, and hashes the rest.
    fn number_integers(&mut self, key: &ArrayRef) -> Result<ScalarBuffer<u32>> {
        let wide = cast(key, &DataType::Int64)?;
        let (values, mut numbers) = (wide.as_primitive::<Int64Type>().values(), Vec::new());
        let known = self.of_small_keys.as_slice();
        numbers.extend(
            values.iter().map(|&value| {
                usize::try_from(value).ok().and_then(|place| known.get(place)).copied().unwrap_or(ABSENT)
            }),
        );
        let mut unknown = to_bits(bitmap(&numbers, |number| number == ABSENT), numbers.len());
        if let Some(nulls) = key.nulls() {
            unknown = &unknown | &!nulls.inner();
        }
        if unknown.count_set_bits() > 0 {
            self.hashed(&[filter(key, &BooleanArray::new(unknown.clone(), None))?])?;
            for (row, &number) in unknown.set_indices().zip(&self.numbers) {
                numbers[row] = number as u32;
                if SMALL_KEYS.contains(&values[row]) && key.is_valid(row) {
                    let place = values[row] as usize;
                    self.of_small_keys.resize(self.of_small_keys.len().max(place + 1), ABSENT);
                    self.of_small_keys[place] = number as u32;
                }
            }
        }
        Ok(numbers.into())
    }

    fn hashed(&mut self, keys: &[ArrayRef]) -> Result<&[usize]> {
        self.keys.intern(keys, &mut self.numbers)?;
        if self.len() >= ABSENT as usize {
            return exec_err!("by has more than {} groups, the most that can be fitted", ABSENT - 1);
        }
        Ok(&self.numbers)
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn size(&self) -> usize {
        self.keys.size() + size_of_val(self.of_small_keys.as_slice())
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
    pub keys: Vec<ArrayRef>,
    pub count: usize,
    /// For each partition, the group that each of its own numbers stands for.
    pub of_partition: Vec<ScalarBuffer<u32>>,
}

impl Groups {
    pub fn merge(types: &[DataType], partitions: Vec<Numbering>) -> Result<Self> {
        let mut all = Numbering::new(types)?;
        let of_partition =
            partitions.into_iter().map(|partition| all.number(&partition.into_keys()?)).collect::<Result<_>>()?;
        Ok(Self { count: all.len(), keys: all.into_keys()?, of_partition })
    }

    /// The inverse of `of_partition[partition]`.
    pub fn numbers_in(&self, partition: usize) -> Vec<u32> {
        inverse(&self.of_partition[partition], self.count)
    }
}

/// Finds the groups of rows that were not numbered during the fit.
pub struct Lookup {
    numbering: Numbering,
    groups: Vec<u32>,
    count: u32,
}

impl Lookup {
    /// From each group's keys.
    pub fn new(keys: &[ArrayRef]) -> Result<Self> {
        let mut numbering = Numbering::new(&keys.iter().map(|key| key.data_type().clone()).collect::<Vec<_>>())?;
        let numbers = numbering.number(keys)?;
        Ok(Self { groups: inverse(&numbers, numbering.len()), count: numbers.len() as u32, numbering })
    }

    pub fn has_equal_keys(&self) -> bool {
        self.groups.len() < self.count as usize
    }

    /// A key that the fit never saw gets the group after the last.
    pub fn groups(&mut self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        Ok(self
            .numbering
            .number(keys)?
            .iter()
            .map(|&number| self.groups.get(number as usize).copied().unwrap_or(self.count))
            .collect())
    }
}

/// A key without its dictionary, and with one zero and one NaN, so that equal keys have equal bytes.
pub fn comparable_key(key: &ArrayRef) -> Result<ArrayRef> {
    let plain = cast(key, plain_type(key.data_type()))?;
    if !plain.data_type().is_floating() {
        return Ok(plain);
    }
    let doubles = cast(&plain, &DataType::Float64)?;
    let doubles = doubles
        .as_primitive::<Float64Type>()
        .unary::<_, Float64Type>(|key| if key.is_nan() { f64::NAN } else { key + 0.0 });
    cast(&(Arc::new(doubles) as ArrayRef), plain.data_type())
}

pub fn translate(numbers: &[u32], groups: &[u32]) -> Vec<u32> {
    numbers.iter().map(|&number| groups[number as usize]).collect()
}

fn inverse(mapping: &[u32], length: usize) -> Vec<u32> {
    let mut inverse = vec![ABSENT; length];
    for (from, &to) in mapping.iter().enumerate() {
        inverse[to as usize] = from as u32;
    }
    inverse
}

//! Assigns an index to each group of `by`, first within each partition and then across partitions.

use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema};
use datafusion::common::{HashMap, Result, exec_err};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupClustering;
use datafusion_outliers_kernels::numeric::scan::bitmap;

use super::transform::column::to_bits;
use crate::common::helpers::locked;
use crate::common::types::{cast, plain};

/// Marks a group that a partition does not have.
const ABSENT: u32 = u32::MAX;

const SMALL_KEYS: std::ops::Range<i64> = 0..1 << 21;
/// The most groups for which short strings are looked up directly. A larger map would not stay in the CPU cache.
const MAX_SHORT_TEXTS: usize = 1 << 14;

/// Gives equal keys equal numbers, from 0 up. Keys are equal as in `GROUP BY`, so NULL is a group.
pub(crate) struct GroupInterner {
    types: Vec<DataType>,
    keys: Box<dyn GroupValues>,
    numbers: Vec<usize>,
    of_small_keys: Vec<u32>,
    of_short_texts: HashMap<(u128, u128), u32>,
}

impl GroupInterner {
    pub(crate) fn new(types: &[DataType]) -> Result<Self> {
        // Narrow dictionary keys could not number the groups of all batches together.
        let widened = |data_type: &DataType| match data_type {
            DataType::Dictionary(_, values) => DataType::Dictionary(Box::new(DataType::UInt32), values.clone()),
            other => other.clone(),
        };
        let types: Vec<DataType> = types.iter().map(widened).collect();
        let fields: Vec<Field> = types.iter().map(|data_type| Field::new("key", data_type.clone(), true)).collect();
        let keys = new_group_values(Arc::new(Schema::new(fields)), &GroupClustering::None)?;
        Ok(Self { types, keys, numbers: Vec::new(), of_small_keys: Vec::new(), of_short_texts: HashMap::default() })
    }

    pub(crate) fn number(&mut self, keys: &[ArrayRef]) -> Result<ScalarBuffer<u32>> {
        let keys: Vec<ArrayRef> =
            keys.iter().zip(&self.types).map(|(key, data_type)| cast(key, data_type)).collect::<Result<_>>()?;
        match &keys[..] {
            [key] if key.data_type().is_integer() && *key.data_type() != DataType::UInt64 => self.number_integers(key),
            [key] if *key.data_type() == DataType::Utf8 && self.len() < MAX_SHORT_TEXTS => self.number_texts(key),
            _ => Ok(self.hashed(&keys)?.iter().map(|&number| number as u32).collect()),
        }
    }

    /// Looks small keys up directly, which is several times faster than hashing.
    fn number_integers(&mut self, key: &ArrayRef) -> Result<ScalarBuffer<u32>> {
        let wide = cast(key, &DataType::Int64)?;
        let (values, known) = (wide.as_primitive::<Int64Type>().values(), self.of_small_keys.as_slice());
        let number = |&value| usize::try_from(value).ok().and_then(|index| known.get(index)).copied().unwrap_or(ABSENT);
        self.number_rest(key, values.iter().map(number).collect(), |interner, row, number| {
            if SMALL_KEYS.contains(&values[row]) {
                let (known, index) = (&mut interner.of_small_keys, values[row] as usize);
                known.resize(known.len().max(index + 1), ABSENT);
                known[index] = number;
            }
        })
    }

    /// Looks short texts up as pairs of numbers, which is twice as fast as comparing their bytes.
    fn number_texts(&mut self, key: &ArrayRef) -> Result<ScalarBuffer<u32>> {
        let texts = key.as_string::<i32>();
        let number =
            |row| packed(texts, row).and_then(|text| self.of_short_texts.get(&text).copied()).unwrap_or(ABSENT);
        self.number_rest(key, (0..texts.len()).map(number).collect(), |interner, row, number| {
            interner.of_short_texts.extend(packed(texts, row).map(|text| (text, number)));
        })
    }

    /// Hashes the keys that are NULL or have no index yet, and calls `note` to remember the index of each non-NULL one.
    fn number_rest(
        &mut self,
        key: &ArrayRef,
        mut numbers: Vec<u32>,
        note: impl Fn(&mut Self, usize, u32),
    ) -> Result<ScalarBuffer<u32>> {
        let mut unknown = to_bits(bitmap(&numbers, |number| number == ABSENT), numbers.len());
        if let Some(nulls) = key.nulls() {
            unknown = &unknown | &!nulls.inner();
        }
        if unknown.count_set_bits() > 0 {
            self.hashed(&[filter(key, &BooleanArray::new(unknown.clone(), None))?])?;
            for (index, row) in unknown.set_indices().enumerate() {
                numbers[row] = self.numbers[index] as u32;
                if key.is_valid(row) {
                    note(self, row, numbers[row]);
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

    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(crate) fn size(&self) -> usize {
        self.keys.size() + size_of_val(self.of_small_keys.as_slice()) + self.of_short_texts.allocation_size()
    }

    fn into_keys(mut self) -> Result<Vec<ArrayRef>> {
        if self.keys.is_empty() {
            return Ok(self.types.iter().map(arrow::array::new_empty_array).collect());
        }
        self.keys.emit(EmitTo::All)
    }
}

/// Packs a string of up to 31 bytes and its length into two integers. Returns `None` for a longer string, or if fewer
/// than 32 bytes remain in the array's buffer.
#[inline(always)]
fn packed(texts: &StringArray, row: usize) -> Option<(u128, u128)> {
    /// A 32-byte slice of these masks keeps the first bytes of a string and clears the rest.
    static MASKS: [[u8; 32]; 2] = [[u8::MAX; 32], [0; 32]];
    let (start, length) = (texts.value_offsets()[row] as usize, texts.value_length(row) as usize);
    let bytes: &[u8; 32] = texts.value_data()[start..].first_chunk().filter(|_| length < 32)?;
    let mask = &MASKS.as_flattened()[32 - length..][..32];
    let half =
        |half: usize| u128::from_le_bytes(bytes.as_chunks().0[half]) & u128::from_le_bytes(mask.as_chunks().0[half]);
    Some((half(0), half(1) | (length as u128) << 120))
}

/// The groups of all partitions together.
pub(crate) struct Groups {
    pub keys: Vec<ArrayRef>,
    pub count: usize,
    /// The global index of each local group index, for each partition.
    pub of_partition: Vec<ScalarBuffer<u32>>,
}

impl Groups {
    pub(crate) fn merge(types: &[DataType], partitions: Vec<GroupInterner>) -> Result<Self> {
        let mut all = GroupInterner::new(types)?;
        let of_partition =
            partitions.into_iter().map(|partition| all.number(&partition.into_keys()?)).collect::<Result<_>>()?;
        Ok(Self { of_partition, ..Self::of(all)? })
    }

    /// Returns the groups of one interner that has seen all rows.
    pub(crate) fn of(all: GroupInterner) -> Result<Self> {
        Ok(Self { count: all.len(), keys: all.into_keys()?, of_partition: Vec::new() })
    }

    /// Returns the inverse of `of_partition[partition]`, with `ABSENT` for the groups that the partition lacks.
    pub(crate) fn numbers_in(&self, partition: usize) -> Vec<u32> {
        inverse(&self.of_partition[partition], self.count)
    }
}

/// Finds the groups of rows that were not indexed during the fit. Any number of threads can use it at once.
pub(crate) struct GroupLookup {
    /// The key columns, with one row for each group.
    keys: Vec<ArrayRef>,
    /// The lookups that are not in use. The pool grows to one for each concurrent thread.
    idle: Mutex<Vec<Lookup>>,
}

struct Lookup {
    interner: GroupInterner,
    groups: Vec<u32>,
}

impl GroupLookup {
    pub(crate) fn new(keys: Vec<ArrayRef>) -> Self {
        Self { keys, idle: Mutex::default() }
    }

    fn with_lookup<R>(&self, work: impl FnOnce(&mut Lookup) -> Result<R>) -> Result<R> {
        let idle = locked(&self.idle).pop();
        let mut lookup = match idle {
            Some(lookup) => lookup,
            None => {
                let types: Vec<DataType> = self.keys.iter().map(|key| key.data_type().clone()).collect();
                let mut interner = GroupInterner::new(&types)?;
                Lookup { groups: inverse(&interner.number(&self.keys)?, interner.len()), interner }
            }
        };
        let result = work(&mut lookup)?;
        locked(&self.idle).push(lookup);
        Ok(result)
    }

    pub(crate) fn has_equal_keys(&self) -> Result<bool> {
        self.with_lookup(|lookup| Ok(lookup.groups.len() < self.keys[0].len()))
    }

    /// Returns each row's group. A key that the fit never saw gets the index after the last group.
    pub(crate) fn groups(&self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let unseen = self.keys[0].len() as u32;
        self.with_lookup(|Lookup { interner, groups }| {
            Ok(interner
                .number(keys)?
                .iter()
                .map(|&number| groups.get(number as usize).copied().unwrap_or(unseen))
                .collect())
        })
    }
}

/// Decodes a dictionary key and normalises zeros and NaNs, so that equal keys have equal bytes.
pub(crate) fn comparable_key(key: &ArrayRef) -> Result<ArrayRef> {
    let plain = plain(key)?;
    if !plain.data_type().is_floating() {
        return Ok(plain);
    }
    let doubles = cast(&plain, &DataType::Float64)?;
    let doubles = doubles
        .as_primitive::<Float64Type>()
        .unary::<_, Float64Type>(|key| if key.is_nan() { f64::NAN } else { key + 0.0 });
    cast(&(Arc::new(doubles) as ArrayRef), plain.data_type())
}

pub(crate) fn translate(numbers: &[u32], groups: &[u32]) -> Vec<u32> {
    numbers.iter().map(|&number| groups[number as usize]).collect()
}

fn inverse(mapping: &[u32], length: usize) -> Vec<u32> {
    let mut inverse = vec![ABSENT; length];
    for (from, &to) in mapping.iter().enumerate() {
        inverse[to as usize] = from as u32;
    }
    inverse
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_differ_in_any_byte_or_in_length_are_told_apart() {
        let with = |index: usize, length: usize| (0..length).map(|own| if own == index { 'a' } else { '\0' }).collect();
        let mut texts: Vec<Option<String>> = vec![None];
        texts.extend((0..35).flat_map(|length| (0..=length).map(move |index| Some(with(index, length)))));
        let mut interner = GroupInterner::new(&[DataType::Utf8]).unwrap();
        let mut number = |texts: Vec<_>| interner.number(&[Arc::new(StringArray::from(texts)) as _]).unwrap().to_vec();
        let mut numbers = number(texts.clone());
        assert!(numbers.iter().copied().eq(0..texts.len() as u32));
        numbers.reverse();
        assert_eq!(number(texts.into_iter().rev().collect()), numbers);
    }
}

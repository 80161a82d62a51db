//! Numbering the runs of flagged rows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use crate::common::types::cast;
use crate::engine::transform::column::{Rows, Transform};

fn flagged(flags: &ArrayRef) -> Result<BooleanBuffer> {
    let flags = cast(flags, &DataType::Boolean)?;
    let values = flags.as_boolean().values();
    Ok(flags.nulls().map_or_else(|| values.clone(), |nulls| values & nulls.inner()))
}

/// Numbers the runs of consecutive flagged rows, starting from 1 in each of `groups`. Other rows get NULL.
pub(crate) fn episodes(flags: &ArrayRef, groups: impl Iterator<Item = Range<usize>>) -> Result<Int64Array> {
    Ok(numbered(flagged(flags)?, groups, 1))
}

fn numbered(flagged: BooleanBuffer, groups: impl Iterator<Item = Range<usize>>, first: i64) -> Int64Array {
    let mut numbers = vec![0; flagged.len()];
    for group in groups {
        let (flagged, numbers) = (flagged.slice(group.start, group.len()), &mut numbers[group]);
        // Runs are often so short that a branch for each would be mispredicted.
        let (mut number, mut last) = (first - 1, 0);
        for (numbers, word) in numbers.chunks_mut(64).zip(flagged.bit_chunks().iter_padded()) {
            let starts = word & !(word << 1 | last);
            for (bit, slot) in numbers.iter_mut().enumerate() {
                number += (starts >> bit & 1) as i64;
                *slot = number;
            }
            last = word >> 63;
        }
    }
    Int64Array::new(numbers.into(), Some(NullBuffer::new(flagged)))
}

/// Numbers the runs of one series whose batches are in order. It holds only the number of each batch's first run, keyed by
/// the batch's `Rows::gathered_at`.
pub(crate) struct EpisodesInOrder(HashMap<(usize, usize), i64>);

impl EpisodesInOrder {
    /// Takes the flags of each batch, which has at least one row.
    pub(crate) fn new<'a>(batches: impl Iterator<Item = ((usize, usize), &'a ArrayRef)>) -> Result<Self> {
        let (mut firsts, mut runs, mut is_in_run) = (HashMap::new(), 0, false);
        for (at, flags) in batches {
            let flagged = flagged(flags)?;
            let last = flagged.len() - 1;
            runs -= i64::from(is_in_run && flagged.value(0));
            firsts.insert(at, runs + 1);
            runs += (flagged.count_set_bits() - (&flagged.slice(0, last) & &flagged.slice(1, last)).count_set_bits())
                as i64;
            is_in_run = flagged.value(last);
        }
        Ok(Self(firsts))
    }
}

impl Transform for EpisodesInOrder {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let Some(&first) = rows.gathered_at.and_then(|at| self.0.get(&at)) else {
            return exec_err!("episode can be applied only to the rows that it has put in order");
        };
        Ok(Arc::new(numbered(flagged(&rows.columns[0])?, std::iter::once(0..rows.columns[0].len()), first)))
    }
}

//! Sorting rows into the order of a series: by group, and by their `ORDER BY` keys within each group.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use datafusion_outliers_kernels::features::PARALLEL_VALUES;
use datafusion_outliers_kernels::rolling::sort::sort_by_key;
use datafusion_outliers_kernels::stats::by_group::sort_by_group;
use rayon::prelude::*;

use super::frame::ordinal;
use crate::common::types::{cast, plain_type};

/// The permutation that sorts the input rows, and the boundaries of the groups in that order.
pub(crate) struct SortOrder {
    /// The index of the input row at each sorted position. It is `None` if the input was already in order.
    rows: Option<UInt32Array>,
    /// The sorted position at which each group ends, exclusively.
    ends: Vec<usize>,
}

/// Returns a number for each row that sorts as its key does and depends on no other row, if the key's type allows that.
pub(crate) fn direct_ranks(key: &ArrayRef, options: SortOptions) -> Result<Option<ScalarBuffer<i64>>> {
    let ranks: ScalarBuffer<i64> = match key.data_type() {
        _ if key.null_count() > 0 => return Ok(None),
        float if float.is_floating() => {
            cast(key, &DataType::Float64)?.as_primitive::<Float64Type>().values().iter().copied().map(ordinal).collect()
        }
        DataType::Interval(_) => return Ok(None),
        whole if whole.is_signed_integer() || whole.is_temporal() => {
            cast(key, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone()
        }
        _ => return Ok(None),
    };
    Ok(Some(if options.descending { ranks.iter().map(|rank| !rank).collect() } else { ranks }))
}

/// Returns a number for each row that sorts as the row's `keys` do. The result is empty if there are no keys.
pub(crate) fn ranks(keys: &[(ArrayRef, SortOptions)]) -> Result<ScalarBuffer<i64>> {
    match keys {
        [] => return Ok(Vec::new().into()),
        [(key, options)] if let Some(ranks) = direct_ranks(key, *options)? => return Ok(ranks),
        _ => {}
    }
    let rows = comparable(keys)?;
    let mut sorted: Vec<u32> = (0..rows.num_rows() as u32).collect();
    sort_by_key(&mut sorted, |&row| rows.row(row as usize));
    let mut ranks = vec![0; sorted.len()];
    for (rank, peers) in sorted.chunk_by(|&a, &b| rows.row(a as usize) == rows.row(b as usize)).enumerate() {
        peers.iter().for_each(|&row| ranks[row as usize] = rank as i64);
    }
    Ok(ranks.into())
}

fn comparable(keys: &[(ArrayRef, SortOptions)]) -> Result<Rows> {
    let plain = |(key, _): &(ArrayRef, SortOptions)| match plain_type(key.data_type()) {
        float if float.is_floating() => {
            Ok(Arc::new(cast(key, &DataType::Float64)?.as_primitive::<Float64Type>().unary::<_, Int64Type>(ordinal))
                as ArrayRef)
        }
        _ => Ok(Arc::clone(key)),
    };
    let arrays: Vec<ArrayRef> = keys.iter().map(plain).collect::<Result<_>>()?;
    let fields = arrays
        .iter()
        .zip(keys)
        .map(|(array, (_, options))| SortField::new_with_options(array.data_type().clone(), *options));
    Ok(RowConverter::new(fields.collect())?.convert_columns(&arrays)?)
}

impl SortOrder {
    /// Sorts `count` rows. `groups` holds each row's group index and the number of groups. Rows of equal rank are
    /// ordered by `ties`, so that the result does not depend on the order of the input.
    pub(crate) fn new(count: usize, ranks: &[i64], groups: Option<(&[u32], usize)>, ties: &[ArrayRef]) -> Result<Self> {
        let follows = |rank: i64, next: i64| (rank < next) | ((rank == next) & ties.is_empty());
        let later = ranks.get(1..).unwrap_or_default();
        let all_follow = |(ranks, later): (&[i64], &[i64])| {
            ranks.iter().zip(later).fold(true, |all, (&rank, &next)| all & follows(rank, next))
        };
        if groups.is_none() && ranks.par_chunks(PARALLEL_VALUES).zip(later.par_chunks(PARALLEL_VALUES)).all(all_follow)
        {
            return Ok(Self { rows: None, ends: vec![count] });
        }
        let (mut rows, mut ends): (Vec<u32>, _) = ((0..count as u32).collect(), vec![count]);
        if let Some((of_row, groups)) = groups {
            let starts;
            (rows, starts) = sort_by_group(&[(&rows, of_row)], groups);
            ends = starts.into_ends();
        }
        if !ranks.is_empty() {
            let rank = |row: &u32| ranks[*row as usize];
            let sort = |group: &mut [u32]| {
                if !group.is_sorted_by_key(rank) {
                    let mut ranked: Vec<(i64, u32)> = group.iter().map(|row| (rank(row), *row)).collect();
                    sort_by_key(&mut ranked, |&pair| pair);
                    group.iter_mut().zip(ranked).for_each(|(slot, (_, row))| *slot = row);
                }
                !group.is_sorted_by(|a, b| follows(rank(a), rank(b)))
            };
            if split(&mut rows, &ends).into_par_iter().map(sort).reduce(|| false, |a, b| a | b) {
                let values =
                    comparable(&ties.iter().map(|tie| (Arc::clone(tie), SortOptions::default())).collect::<Vec<_>>())?;
                let peers = split(&mut rows, &ends)
                    .into_par_iter()
                    .flat_map(|group| group.par_chunk_by_mut(|a, b| rank(a) == rank(b)));
                peers.for_each(|peers| peers.sort_by_key(|&row| values.row(row as usize)));
            }
        }
        Ok(Self { rows: Some(rows.into()), ends })
    }

    pub(crate) fn row_at(&self, index: usize) -> usize {
        self.rows.as_ref().map_or(index, |rows| rows.value(index) as usize)
    }

    pub(crate) fn sorted(&self, array: &ArrayRef) -> Result<ArrayRef> {
        self.rows.as_ref().map_or(Ok(Arc::clone(array)), |rows| Ok(take(array, rows, None)?))
    }

    /// Returns the sorted position of each input row, or `None` if the input was already in order.
    pub(crate) fn places(&self) -> Option<UInt32Array> {
        let rows = self.rows.as_ref()?.values();
        let mut places = vec![0; rows.len()];
        rows.iter().enumerate().for_each(|(index, &row)| places[row as usize] = index as u32);
        Some(places.into())
    }

    /// Returns the range of sorted positions of each group that overlaps `places`.
    pub(crate) fn groups(&self, places: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let first = self.ends.partition_point(|&end| end <= places.start);
        let groups = (first..self.ends.len())
            .map(|group| group.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[group]);
        groups.take_while(move |group| group.start < places.end)
    }
}

fn split<'a>(mut rows: &'a mut [u32], ends: &[usize]) -> Vec<&'a mut [u32]> {
    let mut start = 0;
    ends.iter().filter_map(|&end| rows.split_off_mut(..end - std::mem::replace(&mut start, end))).collect()
}

//! Fits rules on each group of a column, where both it and its key are stored as dictionary indices.
//!
//! Each thread counts the pairs of a group and a value in a table. No value is decoded but those of the dictionaries.

use std::sync::Mutex;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use datafusion::common::{HashMap, Result};
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use rayon::prelude::*;

use super::counts::{Bits, MAX_DISTINCT, results_of_counts};
use super::source::{ColumnPages, fold_parts};
use crate::common::helpers::locked;
use crate::engine::fit_plan::plan::RuleInput;
use crate::engine::groups::GroupInterner;
use crate::engine::multipass::pass::MemoryBudget;
use crate::engine::univariate::accumulator::finish_groups;
use crate::engine::univariate::group_params::FittedColumn;

/// With a larger table, counting misses the cache so often that holding the values is faster.
const MAX_CELLS: usize = 1 << 23;
/// A table with more cells than this for each row takes longer to read than the rows do.
const MAX_CELLS_PER_ROW: u64 = 2;
/// The number that stands for NULL among the values.
const NULL: usize = 0;

/// The state of one thread.
#[derive(Default)]
struct PairCounts {
    /// The count of each value's number, for each group.
    counts: Vec<Vec<u32>>,
    /// The dictionary indices of the current row group.
    keys: Vec<u32>,
    values: Vec<u32>,
}

/// Returns `None` if the pairs cannot be counted, or are too many.
pub(super) fn fit_by_group<T: NativeNumeric>(
    RuleInput { collect_spec, requests, .. }: &RuleInput,
    [values, keys]: [&dyn ColumnPages; 2],
    groups: &Mutex<GroupInterner>,
    budget: &MemoryBudget,
) -> Result<Option<Vec<FittedColumn>>> {
    let room = budget.bytes / size_of::<u32>() / rayon::current_num_threads() / 2;
    let most_cells = MAX_CELLS.min(room).min((MAX_CELLS_PER_ROW * values.rows()).max(1 << 16) as usize);
    let numbers = Mutex::new(HashMap::<Bits<T>, usize>::default());
    let add = |state: &mut PairCounts, row_group: usize| {
        budget.cancellation.check()?;
        let Some(key_entries) = keys.indices(row_group, &mut state.keys)? else { return Ok(false) };
        let Some(entries) = values.indices(row_group, &mut state.values)? else { return Ok(false) };
        if key_entries.len() * entries.len() > most_cells {
            return Ok(false);
        }
        let (of_keys, group_count) = groups_of(&key_entries, &state.keys, groups)?;
        let mut numbers = locked(&numbers);
        let mut number = |&value: &T| {
            let next = numbers.len() + 1;
            *numbers.entry(Bits(value)).or_insert(next) as u32
        };
        let of_values: Vec<u32> =
            collect_spec.column.cells::<T>(&entries)?.values.iter().map(&mut number).chain([NULL as u32]).collect();
        let width = numbers.len() + 1;
        drop(numbers);
        if width > MAX_DISTINCT || group_count * width > most_cells {
            return Ok(false);
        }
        state.counts.resize(group_count, Vec::new());
        state.counts.iter_mut().for_each(|counts| counts.resize(width, 0));
        for (&key, &value) in state.keys.iter().zip(&state.values) {
            state.counts[of_keys[key as usize] as usize][of_values[value as usize] as usize] += 1;
        }
        Ok(true)
    };
    // A count has 32 bits.
    let states = (values.rows() <= u32::MAX.into()).then(|| fold_parts(values.row_groups(), PairCounts::default, add));
    let Some(states) = states.transpose()?.flatten() else { return Ok(None) };

    // With the distinct values sorted once, those of each group are in order already. NaN has no place among them.
    let mut distinct: Vec<(T, usize)> = locked(&numbers).drain().map(|(Bits(value), number)| (value, number)).collect();
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    distinct.sort_unstable_by(|(a, _), (b, _)| is_nan(a).cmp(&is_nan(b)).then(a.order(b)));
    let results = |group: usize| {
        let mut counts = vec![0; distinct.len() + 1];
        for own in states.iter().filter_map(|state| state.counts.get(group)) {
            counts.iter_mut().zip(own).for_each(|(count, more)| *count += more);
        }
        let present =
            distinct.iter().map(|&(value, number)| (value, u64::from(counts[number]))).filter(|&(_, count)| count > 0);
        results_of_counts(collect_spec, requests, present, counts[NULL].into())
    };
    let group_count = locked(groups).len();
    let results: Vec<_> = (0..group_count).into_par_iter().map(results).collect();
    finish_groups::<T>(requests, &results).map(Some)
}

/// Returns the group of each dictionary entry and then of NULL, and the number of groups so far. An entry that no row uses
/// starts no group.
fn groups_of(entries: &ArrayRef, indices: &[u32], groups: &Mutex<GroupInterner>) -> Result<(Vec<u32>, usize)> {
    let mut is_used = vec![false; entries.len() + 1];
    indices.iter().for_each(|&index| is_used[index as usize] = true);
    let used: Vec<usize> = (0..is_used.len()).filter(|&index| is_used[index]).collect();
    let picked: UInt32Array = used.iter().map(|&index| (index < entries.len()).then_some(index as u32)).collect();
    let (mut groups, mut of_entries) = (locked(groups), vec![0; is_used.len()]);
    for (index, &group) in used.into_iter().zip(&groups.number(&[take(entries, &picked, None)?])?) {
        of_entries[index] = group;
    }
    Ok((of_entries, groups.len()))
}

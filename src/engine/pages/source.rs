//! A stored column, as a fit on its pages reads it.

use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::ArrayRef;
use datafusion::common::Result;
use rayon::prelude::*;

/// Some cells of a column, in no particular order.
pub(crate) enum Piece {
    /// Values, none of which is NULL.
    Values(ArrayRef),
    /// The entries of a dictionary, and how often each occurs.
    Counted(ArrayRef, Vec<u32>),
    Nulls(u64),
}

/// Takes a piece, and returns whether the reading should go on.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Piece) -> Result<bool>;

/// A stored column that can be read in parts, at once and repeatedly.
pub(crate) trait ColumnPages: Sync {
    fn rows(&self) -> u64;

    /// Returns `false` if some values are known to be stored without a dictionary.
    fn may_be_counted(&self) -> bool;

    fn parts(&self) -> usize;

    /// Reads one part. Returns `false` if `visit` stopped it.
    fn read(&self, part: usize, visit: Visit) -> Result<bool>;

    fn row_groups(&self) -> usize;

    /// Returns the dictionary of a row group, and puts the index of each row's entry in `indices`. A NULL gets the index
    /// after the last entry. Returns `None` if the row group is not stored so, or is too large.
    fn indices(&self, row_group: usize, indices: &mut Vec<u32>) -> Result<Option<ArrayRef>>;

    /// Reads the pages that hold some `rows` from the row `first` on.
    fn read_around(&self, first: u64, rows: u64, visit: Visit) -> Result<bool>;
}

/// Folds the numbers below `parts` into one state for each thread. Returns `None` once `add` has returned `false`.
pub(super) fn fold_parts<S: Send>(
    parts: usize,
    start: impl Fn() -> S + Sync,
    add: impl Fn(&mut S, usize) -> Result<bool> + Sync,
) -> Result<Option<Vec<S>>> {
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut state = start();
        while let Some(part) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&part| part < parts) {
            let outcome = add(&mut state, part);
            if !matches!(outcome, Ok(true)) {
                next.store(parts, Ordering::Relaxed);
                return outcome.map(|_| None);
            }
        }
        Ok(Some(state))
    };
    let states: Vec<Option<S>> = (0..rayon::current_num_threads()).into_par_iter().map(work).collect::<Result<_>>()?;
    Ok(states.into_iter().collect())
}

//! Fitting rules on the counts of a column's distinct values.

use std::hash::{Hash, Hasher};

use arrow::datatypes::{ArrowNativeType, ToByteSlice};
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::stats::counted::CountedStats;

use crate::engine::univariate::accumulator::CollectSpec;
use crate::engine::univariate::column_summary::ExcludedCounts;
use crate::engine::univariate::group_params::{GroupResult, outcomes};
use crate::engine::univariate::request::ColumnFit;

/// With more distinct values than this, answering from their counts is slower than a pass.
pub(super) const MAX_DISTINCT: usize = 1 << 17;

/// A value as a key, which is equal only to one of the same bits.
pub(super) struct Bits<T>(pub T);

impl<T: ArrowNativeType> PartialEq for Bits<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_byte_slice() == other.0.to_byte_slice()
    }
}

impl<T: ArrowNativeType> Eq for Bits<T> {}

impl<T: ArrowNativeType> Hash for Bits<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.0.to_byte_slice());
    }
}

/// Returns the result of each request for these values, of which some may be NaN, infinite or beyond the known limits.
pub(super) fn results_of_counts<T: NativeNumeric>(
    collect_spec: &CollectSpec,
    requests: &[ColumnFit],
    counts: impl Iterator<Item = (T, u64)>,
    nulls: u64,
) -> Vec<GroupResult> {
    let usable = Interval::<T>::of(collect_spec.limits.within(Bounds::FINITE));
    let (mut all, mut left_out) = (Vec::new(), ExcludedCounts { missing: nulls, ..ExcludedCounts::default() });
    for (value, repeats) in counts {
        if usable.holds(value) { all.push((value, repeats)) } else { left_out.add(Some(value), repeats, usable) }
    }
    outcomes(requests, &mut CountedStats::new(all), left_out).unwrap_or_else(|_| unreachable!("counts answer at once"))
}

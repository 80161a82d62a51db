//! Estimates the memory that a fit plan needs, and builds the errors for when the limit is too low.

use datafusion::common::{DataFusionError, Result, human_readable_size};

use super::fitted::FittedPlan;
use super::plan::{FitPlan, PlannedCall, RuleInput};
use crate::catalog::functions::Output;
use crate::engine::univariate::column_summary::ColumnSummary;
use crate::engine::univariate::request::{ColumnFit, FitOutput};
use crate::engine::{multivariate, series};
use crate::methods::METHODS;
use crate::methods::options::listed;
use crate::methods::univariate::describe::Description;
use crate::methods::univariate::rule::Needs;

impl FitPlan {
    /// Estimates the bytes that an in-memory fit needs for each row.
    pub(crate) fn bytes_per_row(&self) -> usize {
        let kept = self.rule_inputs.iter().filter(|input| input.collect_spec.keeps_values);
        kept.map(|input| input.collect_spec.width() + usize::from(input.source.grouping.is_some())).sum::<usize>()
            + self.working_bytes_per_row()
    }

    /// Estimates the bytes that the fit needs for each row, apart from the values in the column accumulators.
    pub(super) fn working_bytes_per_row(&self) -> usize {
        let sorted = self
            .rule_inputs
            .iter()
            .filter(|input| input.source.grouping.is_none())
            .map(|input| input.collect_spec.sorting_bytes);
        let detector_inputs =
            self.detector_inputs.iter().map(|input| multivariate::fit::bytes_per_row(input.source.columns.len()));
        sorted
            .chain(detector_inputs)
            .chain(self.calls.iter().flat_map(|call| &call.framed).map(|call| call.bytes_per_row()))
            .chain(self.consistency_inputs.iter().map(|input| input.bytes_per_row()))
            .chain(self.series_inputs.iter().map(|_| series::input::BYTES_PER_ROW))
            .sum()
    }

    /// Estimates the bytes of fitted state for each group.
    pub(super) fn bytes_per_group(&self) -> usize {
        let requests =
            self.rule_inputs.iter().filter(|input| input.source.grouping.is_some()).flat_map(|input| &input.requests);
        // These are the sizes of an interval with its substitutes, of exact bounds or a scale, and of a whole fit.
        let of_task = |task| match task {
            FitOutput::Flag | FitOutput::Cap | FitOutput::Null | FitOutput::Impute => 32,
            FitOutput::Score { .. } | FitOutput::Bounds | FitOutput::Statistic => 100,
            // A list of summaries is copied as it grows, and so are the rows of output by the operators after it.
            FitOutput::Judge | FitOutput::Tally => 2 * size_of::<ColumnSummary>() + 400,
            FitOutput::Describe => 2 * size_of::<ColumnSummary>() + size_of::<Description>(),
            _ => 700,
        };
        requests.map(|request| of_task(request.task)).sum()
    }

    /// Returns the name of the first function that needs all its rows in memory at once, and the part of it that does.
    pub(crate) fn requires_in_memory(&self) -> Option<(&str, String)> {
        let reason = |call: &PlannedCall| {
            let method = call.spec.settings.method.filter(|method| method.holds_rows());
            let sorts_all = |(input, request): (&RuleInput, &ColumnFit)| {
                request.needs() == Needs::Sorted && input.source.grouping.is_none()
            };
            let sorts_all = self.requests_of(call).any(sorts_all);
            match method {
                // These need only one group at a time.
                _ if call.is_ordered() && call.source.grouping.is_some() => None,
                _ if call.spec.is_series() => Some("a time series without by".into()),
                _ if call.spec.function.output == Output::Episode => Some("its sort".into()),
                _ if call.framed.is_some() => Some("a frame".into()),
                Some(method) if !method.is_rule() || sorts_all => Some(format!("method '{}'", method.name)),
                _ => sorts_all.then(|| "the medcouple".into()),
            }
        };
        self.calls.iter().find_map(|call| Some((call.spec.function.name.as_str(), reason(call)?)))
    }

    pub(crate) fn refuse_for_memory<T>(&self, bytes: usize) -> Result<T> {
        let (needed, first) =
            (human_readable_size(bytes), self.calls.first().map_or("", |call| &call.spec.function.name));
        let streaming = METHODS
            .iter()
            .filter(|method| !method.holds_rows() && (method.is_rule() || method.is_detector()))
            .map(|method| format!("'{}'", method.name));
        Err(DataFusionError::ResourcesExhausted(match self.requires_in_memory() {
            Some((function, holder)) => format!(
                "{function}: {holder} holds its columns in memory, and needs about {needed} for these rows, which is \
                 more than the memory limit leaves. Raise the limit, take fewer rows or columns at a time, or \
                 use method = {} without a frame",
                listed(streaming, "or")
            ),
            None => format!(
                "{first}: the fit needs about {needed}, which is more than the memory limit leaves. Raise the limit"
            ),
        }))
    }

    pub(crate) fn refuse_for_partition<T>(&self, rows: u64) -> Result<T> {
        let function = self.calls.iter().find(|call| call.is_ordered()).map_or("", |call| &call.spec.function.name);
        Err(DataFusionError::ResourcesExhausted(format!(
            "{function}: one group has {rows} rows, which must be in memory together and need about {}. That is more \
             than the memory limit leaves. Raise the limit, or take a shorter time or finer groups",
            human_readable_size(rows as usize * self.bytes_per_row())
        )))
    }

    pub(crate) fn refuse_for_groups<T>(&self) -> Result<T> {
        Err(DataFusionError::ResourcesExhausted(format!(
            "{}: what is learned of so many groups does not fit in the memory limit. Raise it, or \
             take fewer groups at a time",
            self.calls.first().map_or("", |call| &call.spec.function.name)
        )))
    }
}

impl FittedPlan {
    /// Estimates the size in bytes, including one group lookup for each partition.
    pub(crate) fn size(&self, partitions: usize) -> usize {
        let of_keys =
            |keys: &[arrow::array::ArrayRef]| keys.iter().map(|key| key.get_array_memory_size()).sum::<usize>();
        let sizes = self.groups.iter().map(|groups| {
            groups.count * (self.fit_plan.bytes_per_group() + 20 * partitions)
                + (1 + partitions) * of_keys(&groups.keys)
        });
        sizes.sum()
    }
}

//! The metrics that `EXPLAIN ANALYZE` shows for a fit.

use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, Time};

/// The metrics of one execution's fit, which all partitions share.
#[derive(Clone, Debug)]
pub(crate) struct FitMetrics {
    /// The time from the first read of the input until the fit is done.
    pub fit_time: Time,
    /// How often the fit has read its input.
    pub passes: Count,
    /// How many columns were fitted on their Parquet pages.
    pub page_columns: Count,
    pub spilled_bytes: Count,
    /// The peak number of bytes reserved by the fit and the buffered batches.
    pub peak_mem_used: Gauge,
}

impl FitMetrics {
    pub(crate) fn new(metrics: &ExecutionPlanMetricsSet) -> Self {
        let builder = || MetricBuilder::new(metrics);
        Self {
            fit_time: builder().subset_time("fit_time", 0),
            passes: builder().global_counter("passes"),
            page_columns: builder().global_counter("page_columns"),
            spilled_bytes: builder().spilled_bytes(0),
            peak_mem_used: builder().global_gauge("peak_mem_used"),
        }
    }
}

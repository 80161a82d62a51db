//! Fitting and judging time series.
//!
//! A `SeriesInput` is one column with its times and keys. Its fit sorts each group's rows, fits or loads the group's
//! model, and keeps a verdict for every row. All calls on that column share the verdicts, and `call` turns them into each
//! call's result.

pub(crate) mod call;
pub(crate) mod input;
mod stored;
pub(crate) mod time;
pub(crate) mod verdicts;

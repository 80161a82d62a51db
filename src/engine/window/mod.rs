//! Calls over a window frame, where each row is fitted on its neighbours.
//!
//! `FramedCall` sorts the rows into a `SortOrder`, finds each row's `Frame`, and runs the rule along the series. The
//! results are computed during the fit, and returned when the rows are replayed.

pub(crate) mod episodes;
pub(crate) mod exec;
pub(crate) mod frame;
pub(crate) mod rolling;
pub(crate) mod sort_order;
pub(crate) mod text_dates;

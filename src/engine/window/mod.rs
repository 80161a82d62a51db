//! Calls over a window frame, where each row is fitted on its neighbours.
//!
//! `FramedCall` sorts the rows into a `SortOrder`, finds each row's `Frame`, and runs the rule along the series. The
//! results are computed during the fit, and returned when the rows are replayed.

pub mod episodes;
pub mod exec;
pub mod frame;
pub mod rolling;
pub mod sort_order;
pub mod text_dates;

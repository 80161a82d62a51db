//! Fitting and applying over Arrow arrays, with no plan and no runtime.
//!
//! A [`job::Job`] is all calls over one input. Each partition feeds a [`job::Gatherer`], the
//! gatherers are fitted together, and the [`job::Fitted`] result turns batches into result columns.

mod apply;
pub mod column;
pub mod groups;
pub mod job;
mod pile;
pub mod request;

//! Fitting and applying over Arrow arrays, with no plan and no runtime.
//!
//! A [`job::Job`] is all calls over one input. Each partition feeds a [`job::Gatherer`], the
//! gatherers are fitted together, and the [`job::Fitted`] result turns batches into result columns.
//! A [`restored::Restored`] does the same from a stored model.

pub mod afar;
mod apply;
pub mod call;
pub mod column;
mod detect;
pub mod episodes;
pub mod frame;
pub mod groups;
pub mod job;
mod markers;
mod needs;
mod pile;
mod position;
mod prepare;
mod reason;
mod request;
pub mod restored;
pub mod result_type;
mod rolling;
mod rules;
mod sequence;
mod series;
mod sheet;
pub mod spec;
pub mod spool;
mod stored;
mod stored_keys;
pub mod summary;
mod survey;
mod table;
pub mod text_dates;

//! Detect and treat outliers in SQL, as an extension for [Apache DataFusion](https://datafusion.apache.org).
//!
//! After [`register_all`], a session understands queries such as:
//!
//! ```sql
//! SELECT *, is_outlier_iqr(fare_amount) FROM uber;
//! SELECT * FROM uber WHERE NOT is_outlier_mad(fare_amount, by = passenger_count);
//! SELECT avg(winsorize(fare_amount)), iqr_bounds(fare_amount) FROM uber;
//! ```
//!
//! The same functions are [expressions](expr_fn) and [methods](OutlierFrame) of a data frame, and a
//! [`Model`] fits and scores record batches with no session at all.
#![warn(missing_docs)]

// Each module imports only from those above it in this list.
mod common;

mod format;

mod methods;

mod catalog;

mod engine;

mod exec;

mod planner;

mod tables;

mod functions;

mod api;

#[cfg(feature = "files")]
mod io;

#[cfg(feature = "files")]
mod session;

#[cfg(feature = "report")]
mod report;

#[cfg(feature = "cluster")]
pub mod cluster;

#[cfg(feature = "cli")]
pub mod cli;

#[cfg(feature = "files")]
pub use common::error::UsageError;
pub use common::message::{message, visible};

pub use api::{Action, Fill, Method, Model, Options, OutlierFrame, Scale, Tail, expr_fn};
pub use functions::{SessionStateBuilderExt, on_columns_chosen, register_all};
pub use planner::udf::DOC_SECTION;
#[cfg(feature = "report")]
pub use report::{Report, ReportOptions, ReportRows};
#[cfg(feature = "files")]
pub use session::{Format, Outcome, Progress, Session, Statement, Target, table_name};

//! Fitting univariate methods, which are called rules.
//!
//! A `ColumnFit`, or request, asks for one output of one column, such as its flags. A `ColumnAccumulator` collects the
//! column's values in one partition. The fit then gives a `GroupResult` for each group, which `GroupParams` stores in
//! the form that the transform reads fastest. `FittedColumn` holds the results of all of a call's requests for one
//! column.

pub mod accumulator;
pub mod column_summary;
pub mod group_params;
pub mod markers;
pub mod multi_column;
pub mod request;
pub mod summary;

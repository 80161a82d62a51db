//! Fitting univariate methods, which are called rules.
//!
//! A `ColumnFit`, or request, asks for one output of one column, such as its flags. A `ColumnAccumulator` collects the
//! column's values in one partition. The fit then gives a `GroupResult` for each group, which `GroupParams` stores in
//! the form that the transform reads fastest. `FittedColumn` holds the results of all of a call's requests for one
//! column.

pub(crate) mod accumulator;
pub(crate) mod cells;
pub(crate) mod column_summary;
pub(crate) mod group_params;
pub(crate) mod markers;
pub(crate) mod multi_column;
pub(crate) mod request;
pub(crate) mod summary;

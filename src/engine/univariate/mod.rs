//! Fitting rules.
//!
//! A `ColumnFit` asks for one thing of one column, such as its flags. A `ColumnAccumulator` collects the column's values in
//! one partition. The fit then gives a `GroupResult` for each group, which `GroupParams` stores in the form that the
//! transform reads fastest. `FittedColumn` is what all of a call's fits have made of one column.

pub mod accumulator;
pub mod column_summary;
pub mod group_params;
pub mod markers;
pub mod multi_column;
pub mod request;
pub mod summary;

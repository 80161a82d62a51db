//! The SQL functions as data.
//!
//! A `Function` is one output of a method, such as its flag or its bounds, and the list of them follows from `METHODS`.
//! A `TableFunction` is planned as calls of such functions. `Settings` holds the options of one call, checked against
//! its function.

pub(crate) mod functions;
pub(crate) mod settings;
pub(crate) mod tables;

//! Exact statistics on plain slices. Nothing here knows of SQL, plans or Arrow arrays.

pub mod brackets;
pub mod by_group;
pub mod facts;
pub mod grubbs;
pub mod held;
pub mod kernels;
pub mod medcouple;
pub mod moments;
pub mod number;
pub mod real;
pub mod rounds;
pub mod select;
pub mod stop;
pub mod value;

//! Exact statistics on plain slices. Nothing here knows of SQL, plans or Arrow arrays.

pub mod brackets;
pub mod by_group;
pub mod density;
pub mod draws;
pub mod ellipsoid;
pub mod facts;
pub mod forest;
pub mod grubbs;
pub mod held;
pub mod kdtree;
pub mod kernels;
pub mod mcd;
pub mod medcouple;
pub mod moments;
pub mod number;
pub mod order;
pub mod places;
pub mod points;
pub mod profile;
pub mod real;
pub mod rounds;
pub mod select;
pub mod shuffle;
pub mod stop;
pub mod value;

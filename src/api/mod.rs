//! The Rust interface: expressions, data frames, and models that need no session.

pub mod expr_fn;
mod frame;
mod model;
mod options;

pub use crate::methods::choices::{Action, Fill, Method, Scale, Tail};
pub use frame::OutlierFrame;
pub use model::Model;
pub use options::Options;

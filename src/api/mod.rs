//! The Rust interface: expressions, data frames, and models that need no session.

pub mod expr_fn;
mod frame;
mod model;
mod options;

pub use frame::OutlierFrame;
pub use model::Model;
pub use options::{Action, Fill, Method, Options, Scale, Tail};

//! All calls over one input. They share its one reading, their groups and their rounds.

pub mod arguments;
mod fit;
pub mod fitted;
pub mod gatherer;
pub mod ids;
pub mod plan;

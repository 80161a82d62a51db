//! Turns SQL text into a logical plan.
//!
//! `Statement` parses a script and binds its variables. `prepare` then runs the other modules' rewrites and checks over
//! the syntax tree, and hands it to DataFusion's planner.

pub mod mixed_columns;
pub mod names;
pub mod paths;
pub mod prepare;
pub mod remedies;
pub mod spelling;
pub mod statement;
pub mod syntax;
pub mod tokens;
pub mod unsupported;

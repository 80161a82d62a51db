//! Turns SQL text into a logical plan.
//!
//! `Statement` parses a script and binds its variables. `prepare` then runs the other modules' rewrites and checks over
//! the syntax tree, and hands it to DataFusion's planner.

pub(crate) mod mixed_columns;
pub(crate) mod names;
pub(crate) mod paths;
pub(crate) mod prepare;
pub(crate) mod remedies;
pub(crate) mod spelling;
pub(crate) mod statement;
pub(crate) mod syntax;
pub(crate) mod tokens;
pub(crate) mod unsupported;
